"""Numba, CuPy and torch on a real GPU.

With no GPU or without a library, these are skipped. GRIDFOLD_TEST_GPU=1 makes either a failure.
"""

import contextlib
import importlib
import runpy

import gridfold
import numpy as np
import pytest
import support
from support import BOUNDS, STATS, cloud, expect_top_and_count, tops

pytestmark = pytest.mark.filterwarnings("error:views of segments:RuntimeWarning")

#: Each is its own index, so a value from another segment shows.
RAMP = np.arange(24 * 2**16 + 123, dtype=np.float32)
#: About 3 ms, in which all the segments could be copied.
CYCLES = 5_000_000
STREAMS = ["default", "the segment's", "its own"]
SLOW_COPY = """extern "C" __global__
void slow_copy(const volatile float* from, float* to, long long n, long long cycles) {
    const long long start = clock64(), at = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    while (clock64() - start < cycles) {}
    if (at < n) to[at] = from[at];
}"""


def library(name):
    if not support.has_gpu():
        pytest.skip("there is no GPU, and Numba, CuPy and torch do not run on the emulated one")
    return importlib.import_module(name) if support.REQUIRE_GPU else pytest.importorskip(name)


@pytest.fixture(scope="module")
def cupy():
    return library("cupy")


@pytest.fixture(scope="module")
def torch():
    return library("torch")


@pytest.fixture(scope="module")
def numba():
    # numba-cuda still imports this alias, which NumPy has dropped.
    np.__dict__.setdefault("row_stack", np.vstack)
    global numba_cuda
    numba_cuda = library("numba.cuda")
    return numba_cuda


def count_and_raise(x, y, z, top, count):
    at = numba_cuda.grid(1)
    if at < x.size:
        cell = int(y[at]), int(x[at])
        numba_cuda.atomic.max(top, cell, z[at])
        numba_cuda.atomic.add(count, cell, 1.0)


@pytest.fixture(scope="module")
def numba_kernel(numba):
    return numba.jit(count_and_raise)


def free_bytes(cupy):
    cupy.cuda.Device().synchronize()
    cupy.fft.config.get_plan_cache().clear()
    cupy.get_default_memory_pool().free_all_blocks()
    return cupy.cuda.runtime.memGetInfo()[0]


@pytest.mark.parametrize("stream", STREAMS[:2])
def test_a_plain_numba_kernel(numba, numba_kernel, stream):
    """Its atomics all fall in 192 cells, so it is slower than the copies."""
    points = cloud(3_000_000)
    top, count = numba.to_device(np.zeros((12, 16))), numba.to_device(np.zeros((12, 16)))
    with gridfold.Session(device="cuda", memory="2GiB") as gpu:
        for segment in gpu.segments(points, segment=250_007):
            on = 0 if stream == "default" else numba.external_stream(segment.stream)
            numba_kernel[(len(segment) + 255) // 256, 256, on](segment["x"], segment["y"], segment["z"], top, count)
    assert gpu.held() == []
    expect_top_and_count({"top": top.copy_to_host(), "n": count.copy_to_host()}, points)


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize("protocol", ["asarray", "from_dlpack"])
def test_a_slow_cupy_kernel_never_sees_a_refill(cupy, protocol, stream):
    kernel, out, own = (
        cupy.RawKernel(SLOW_COPY, "slow_copy"),
        cupy.zeros(len(RAMP), "f4"),
        cupy.cuda.Stream(non_blocking=True),
    )
    cupy.cuda.Device().synchronize()

    def copy(segment):
        values, count = getattr(cupy, protocol)(segment["ramp"]), len(segment)
        assert (values.shape, values.dtype) == ((count,), np.float32)
        kernel(((count + 255) // 256,), (256,), (values, out[segment.first_index :], np.int64(count), np.int64(CYCLES)))

    with gridfold.Session(device="cuda") as gpu:
        for segment in gpu.segments({"ramp": RAMP}, segment=2**16):
            ours = cupy.cuda.ExternalStream(segment.stream)
            with dict(zip(STREAMS, [contextlib.nullcontext(), ours, own], strict=True))[stream]:
                copy(segment)
    np.testing.assert_array_equal(out.get(), RAMP)


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize("protocol", ["as_tensor", "from_dlpack"])
def test_slow_torch_work_never_sees_a_refill(torch, protocol, stream):
    out, own = torch.zeros(len(RAMP), device="cuda"), torch.cuda.Stream()
    torch.cuda.synchronize()

    def copy(segment):
        view = segment["ramp"]
        values = torch.as_tensor(view, device="cuda") if protocol == "as_tensor" else torch.from_dlpack(view)
        assert values.data_ptr() == view.__cuda_array_interface__["data"][0]
        torch.cuda._sleep(CYCLES)
        out[segment.first_index : segment.first_index + len(segment)].copy_(values)

    with gridfold.Session(device="cuda") as gpu:
        for segment in gpu.segments({"ramp": RAMP}, segment=2**16):
            ours = torch.cuda.ExternalStream(segment.stream)
            with torch.cuda.stream(dict(zip(STREAMS, [None, ours, own], strict=True))[stream]):
                copy(segment)
    np.testing.assert_array_equal(out.cpu().numpy(), RAMP)


def test_quick_work_waits_for_a_large_copy(torch):
    """torch ignores the stream that the array interface names, and the end of a segment is the last to arrive."""
    values = np.arange(5 * 2**23, dtype=np.int32)
    with gridfold.Session(device="cuda") as gpu:
        ends = [
            torch.as_tensor(each["v"], device="cuda")[-1].clone() for each in gpu.segments({"v": values}, segment=2**23)
        ]
    assert [end.item() for end in ends] == values[2**23 - 1 :: 2**23].tolist()


def test_batched_ffts_and_the_memory_comes_back(cupy):
    signal = np.random.default_rng(0).standard_normal(2**23, np.float32)

    def power():
        total = cupy.zeros(513)
        with gridfold.Session(device="cuda") as gpu:
            for segment in gpu.segments({"signal": signal}, segment=3 * 2**20):
                total += (abs(cupy.fft.rfft(cupy.asarray(segment["signal"]).reshape(-1, 1024))) ** 2).sum(0, "f8")
            held = sum(row.bytes for row in gpu.held() if row.place == "device")
        return total.get(), held

    # The first run loads CuPy's own kernels, which stay.
    power()
    before, (found, held) = free_bytes(cupy), power()
    np.testing.assert_allclose(found, (abs(np.fft.rfft(signal.reshape(-1, 1024).astype("f8"))) ** 2).sum(0), rtol=1e-4)
    assert held >= 24 << 20 and before - free_bytes(cupy) < 4 << 20


def test_a_job_beside_live_torch_tensors(torch):
    theirs, points = torch.arange(2**24, device="cuda"), cloud(1_000_000)
    expected = theirs.sum().item()
    gridfold.grid(points, cell=1, device="cuda")
    before, allocated = torch.cuda.mem_get_info()[0], torch.cuda.memory_allocated()
    with gridfold.Session(device="cuda", segment=2**20) as gpu:
        grid = gpu.grid(points, cell=1, bounds=BOUNDS, stats=STATS)
        during = torch.cuda.mem_get_info()[0]
    after = torch.cuda.mem_get_info()[0]
    expect_top_and_count(grid, points)
    assert before - during > 16 << 20 and before - after < 4 << 20
    assert (torch.cuda.memory_allocated(), theirs.sum().item()) == (allocated, expected)


@pytest.mark.parametrize("protocol", ["asarray", "from_dlpack"])
def test_an_array_that_is_kept_outlives_the_session(cupy, protocol):
    with pytest.warns(RuntimeWarning, match="still alive"), gridfold.Session(device="cuda") as gpu:
        for segment in gpu.segments({"ramp": RAMP}, segment=2**20):
            kept = getattr(cupy, protocol)(segment["ramp"])
    np.testing.assert_array_equal(kept.get(), RAMP[2**20 :])
    del kept
    assert gpu.held() == []


JOB = {"cell": 1, "bounds": BOUNDS, "stats": STATS}


def as_bands(array):
    return dict(zip(STATS, array, strict=True))


class OnlyInterface:
    def __init__(self, array):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__


@pytest.mark.parametrize("own_stream", [False, True])
def test_a_job_waits_for_torchs_stream_and_torch_for_the_job(torch, own_stream):
    """Each frame is written late over the one before, and its result is read late, after our own array is gone."""
    frames = [cloud(200_000, seed) for seed in range(6)]
    sources = [torch.from_numpy(np.column_stack(list(frame.values()))).cuda() for frame in frames]
    rows, copies = torch.zeros_like(sources[0]), []
    torch.cuda.synchronize()
    with gridfold.Session(device="cuda") as gpu, torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        for number, source in enumerate(sources):
            torch.cuda._sleep(CYCLES)
            rows.copy_(source)
            bands = gpu.grid(rows, **JOB).to_device()
            tensor = torch.from_dlpack(bands) if number % 2 else torch.as_tensor(bands, device="cuda")
            assert tensor.data_ptr() == bands.__cuda_array_interface__["data"][0]
            torch.cuda._sleep(CYCLES)
            copies.append(tensor.clone())
            del bands, tensor
    torch.cuda.synchronize()
    for copy, frame in zip(copies, frames, strict=True):
        expect_top_and_count(as_bands(copy.cpu().numpy()), frame)
    assert gpu.held() == []


@pytest.mark.parametrize("protocol", [lambda array: array, OnlyInterface])
def test_a_job_waits_for_cupys_stream(cupy, protocol):
    kernel, points = cupy.RawKernel(SLOW_COPY, "slow_copy"), cloud(50_000)
    source, z = cupy.asarray(points["z"], "f4"), cupy.zeros(50_000, "f4")
    with gridfold.Session(device="cuda") as gpu:
        gpu.grid(points | {"z": z}, **JOB)
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True):
            kernel((196,), (256,), (source, z, np.int64(50_000), np.int64(10 * CYCLES)))
            bands = gpu.grid(points | {"z": protocol(z)}, **JOB).to_device("float32")
            taken = cupy.from_dlpack(bands)
            assert taken.data.ptr == cupy.asarray(bands).data.ptr
            expect_top_and_count(as_bands(taken.get()), points)


def test_strides_vectors_and_complex_numbers(cupy, torch):
    points = cloud(100_000)
    features = np.random.default_rng(0).standard_normal((100_000, 64), np.float32)
    columns = {
        "x": cupy.asarray(points["x"][::-1].copy())[::-1],
        "y": torch.from_numpy(np.repeat(points["y"], 2)).cuda()[1::2],
        "f": torch.from_numpy(features).cuda(),
        "by_channel": torch.from_numpy(features[:, :3].T.copy()).cuda().T,
        "c": cupy.asarray(features).view("c8")[:, 1],
        "one": torch.ones(1, device="cuda").expand(100_000),
        "pinned": torch.from_numpy(points["z"]).pin_memory(),
    }
    expected = {
        "f": features,
        "by_channel": features[:, :3],
        "c": features[:, 2:4],
        "one": np.ones(100_000),
        "pinned": points["z"],
    }
    grid = gridfold.grid(columns, cell=1, stats={name: f"max({name})" for name in expected})
    assert grid.report["device"].startswith("cuda")
    for name, values in expected.items():
        np.testing.assert_array_equal(grid[name], tops(points, values))
    np.testing.assert_array_equal(torch.from_dlpack(grid.to_device("float32"))[:64].cpu().numpy(), grid["f"])


def test_numbas_arrays_are_read(numba):
    points = cloud(100_000)
    expect_top_and_count(gridfold.grid({name: numba.to_device(each) for name, each in points.items()}, **JOB), points)


def test_device_arrays_are_not_copied(torch):
    """A copy of the 1.5 GiB would show among the host's buffers, or the device's."""
    rows = torch.rand((2**27, 3), device="cuda")
    with gridfold.Session(device="cuda") as gpu:
        grid = gpu.grid(rows, shape=(64, 64), bounds=(0, 0, 1, 1), stats="count")
        assert sum(grid.report["memory"].values()) < 64 << 20
        assert sum(row.bytes for row in gpu.held()) < 64 << 20
    assert grid["count"].sum() == 2**27


def test_map_and_thin_give_tensors(torch):
    points = cloud(100_000)
    tensors = {name: torch.from_numpy(values).cuda() for name, values in points.items()}
    features = torch.from_dlpack(gridfold.map(tensors, ["x + y", "2 * z"], dtype="float32"))
    assert torch.equal(features, torch.stack([tensors["x"] + tensors["y"], 2 * tensors["z"]], 1).float())
    kept = torch.from_dlpack(gridfold.thin(tensors, cell=1, keep="highest"))
    assert kept.is_cuda and kept.tolist() == gridfold.thin(points, cell=1, keep="highest", device="cpu").tolist()
    with pytest.raises(gridfold.UsageError, match="`z` cannot be read where it is\n.*grad"):
        gridfold.grid(tensors | {"z": tensors["z"].clone().requires_grad_()}, cell=1)


def test_rows_of_a_signal_are_transformed(cupy):
    signal = np.random.default_rng(0).standard_normal((1000, 256), np.float32)
    with gridfold.Session(device="cuda") as gpu:
        parts = [
            cupy.fft.rfft(cupy.from_dlpack(each["signal"])).get()
            for each in gpu.segments({"signal": signal}, segment=384)
        ]
    np.testing.assert_allclose(np.concatenate(parts), np.fft.rfft(signal), atol=1e-3)


def test_the_examples_in_the_docs(cupy, numba, torch, tmp_path):
    first, *rest = support.examples("docs/python.md")
    on_a_gpu = [block for block in rest if support.needs_a_real_gpu(block)]
    (tmp_path / "example.py").write_text(first[: first.index("result.save")] + "".join(on_a_gpu))
    assert runpy.run_path(str(tmp_path / "example.py"))["gpu"].held() == []
