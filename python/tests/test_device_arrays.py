"""Arrays on the GPU, in and out, on any driver. test_gpu.py has torch's and CuPy's."""

import gc
import warnings
import weakref

import gridfold
import numpy as np
import pytest
from other_library import ByDlpack, ByFirstDlpack, ByInterface, Library, tensor_in
from support import BOUNDS, STATS, batches, cloud, expect_top_and_count, fetch, tops

POINTS = cloud()
JOB = {"cell": 1, "bounds": BOUNDS, "stats": STATS}
PROTOCOLS = [ByInterface, ByDlpack, ByFirstDlpack]
LAYOUTS = {
    "contiguous": lambda values: values.astype("f4"),
    "strided": lambda values: np.repeat(values, 3)[1::3],
    "reversed": lambda values: values[::-1].copy()[::-1],
    "a channel of an image": lambda values: np.repeat(values, 2).reshape(50, 100, 2)[..., 1],
}


@pytest.fixture
def library(cuda):
    with Library() as library:
        yield library


@pytest.fixture
def gpu(cuda):
    with warnings.catch_warnings(action="error", category=RuntimeWarning), gridfold.Session(device=cuda) as session:
        yield session


def expect_bands(array, points):
    expect_top_and_count(dict(zip(STATS, fetch(array), strict=True)), points)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_columns_are_read_with_any_stride_after_their_stream(library, gpu, protocol, layout):
    for seed in range(4):
        points = cloud(seed=seed)
        on_gpu = library.upload(protocol, {name: LAYOUTS[layout](values) for name, values in points.items()})
        expect_top_and_count(gpu.grid(on_gpu, **JOB), points)


@pytest.mark.parametrize("protocol", PROTOCOLS[:2])
def test_vectors_complex_numbers_and_columns_on_the_host(library, gpu, protocol):
    features = np.random.default_rng(1).integers(0, 1000, (5000, 4)).astype("f4")
    arrays = {"f": features, "c": features.view("c8")[:, 1], "tall": POINTS["z"] > 90, "x": POINTS["x"]}
    points = library.upload(protocol, arrays) | {"y": POINTS["y"]}
    grid = gpu.grid(points, cell=1, stats={"f": "max(f)", "c": "max(c)", "tall": "max(tall)"})
    for band, values in {"f": features, "c": features[:, 2:], "tall": arrays["tall"]}.items():
        np.testing.assert_array_equal(grid[band], tops(POINTS, values))


def test_every_form_and_every_device(library, device):
    def upload(points):
        return library.upload(ByDlpack, points)

    rows = upload({"rows": np.column_stack(list(POINTS.values()))})["rows"]
    parts = [upload(part) for part in batches(POINTS, 2000)]
    for points in rows, tuple(upload(POINTS).values()), parts, iter(parts):
        expect_top_and_count(gridfold.grid(points, **JOB, device=device), POINTS)
    assert gridfold.grid(rows, **JOB).report["device"].startswith("cuda")
    nothing = library.upload(ByInterface, dict.fromkeys("xyz", np.empty(0)))
    assert gridfold.grid(nothing, **JOB, device=device)["n"].sum() == 0


def test_an_array_is_kept_while_it_is_read_and_no_longer(library, gpu):
    alive = []

    def parts():
        for part in batches(POINTS, 1000):
            on_gpu = library.upload(ByInterface, part)
            alive.append(weakref.ref(on_gpu["x"]))
            yield on_gpu

    expect_top_and_count(gpu.grid(parts(), **JOB), POINTS)
    gc.collect()
    assert [each() for each in alive] == [None] * 5


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("source", ["device arrays", "resident", "host", "cpu"])
def test_the_bands_are_one_array_that_outlives_its_session(library, source, dtype):
    points = library.upload(ByDlpack, POINTS) if source == "device arrays" else POINTS
    options = {"resident": True if source == "resident" else None, "device": "cpu" if source == "cpu" else "cuda"}
    with warnings.catch_warnings(action="error"):
        grid = gridfold.grid(points, **JOB, **options)
    bands = grid.to_device(dtype)
    assert (bands.shape, bands.dtype, bands.size, len(bands)) == ((2, 12, 16), dtype, 384, 2)
    expect_top_and_count(grid, POINTS)
    del grid
    expect_bands(bands, POINTS)


def test_a_result_stays_on_the_device_only_if_it_should(library, gpu):
    def device_bytes():
        gpu.release()
        return sum(row.bytes for row in gpu.held() if row.place == "device")

    on_gpu = library.upload(ByDlpack, POINTS)
    for points, resident, stays in (
        (POINTS, None, False),
        (POINTS, True, True),
        (on_gpu, None, True),
        (on_gpu, False, False),
    ):
        grid = gpu.grid(points, **JOB, resident=resident)
        assert (device_bytes() > 0) == stays
        expect_top_and_count(grid, POINTS)
        del grid
        assert device_bytes() == 0
        assert isinstance(gpu.map(points, "z", resident=resident), gridfold.DeviceArray) == stays
        assert isinstance(gpu.thin(points, cell=1, resident=resident), gridfold.DeviceArray) == stays


def test_each_frame_of_a_repeated_job_keeps_its_own_result(library, gpu):
    frames = [cloud(1000, seed) for seed in range(6)]
    results = [gpu.grid(library.upload(ByDlpack, frame), **JOB).to_device() for frame in frames]
    for bands, frame in zip(results, frames, strict=True):
        expect_bands(bands, frame)
    results.clear()
    del bands
    assert gpu.held()
    gpu.release()
    assert gpu.held() == []


def test_map_and_thin_answer_on_the_device(library, gpu):
    image = library.upload(ByInterface, {name: values.reshape(50, 100) for name, values in POINTS.items()})
    doubled = gpu.map(image, "2 * z", dtype="f4")
    np.testing.assert_array_equal(fetch(doubled), (2 * POINTS["z"]).astype("f4").reshape(50, 100), strict=True)
    rows = gpu.map(POINTS, ["x", "y", "z"], resident=True)
    np.testing.assert_array_equal(fetch(rows), np.column_stack(list(POINTS.values())))
    expect_top_and_count(gpu.grid(rows, **JOB), POINTS)
    out = np.empty((50, 100))
    np.testing.assert_array_equal(gpu.map(image, "z", out=out).ravel(), POINTS["z"])

    expected = gpu.thin(POINTS, cell=1, keep="highest")
    np.testing.assert_array_equal(fetch(gpu.thin(image, cell=1, keep="highest")), np.asarray(expected), strict=True)
    assert gpu.last_report["kept"] == len(expected)
    assert gpu.thin(image, cell=1, keep="centroid").centroids.keys() == set("xyz")
    assert fetch(gpu.thin(image, cell=1, where="z < 0")).shape == (0,)


def test_an_accumulator_takes_and_gives_device_arrays(library, cuda):
    with gridfold.Accumulator(**JOB, device=cuda, resident=True) as accumulator:
        for part in batches(POINTS, 1000):
            accumulator.push(library.upload(ByDlpack, part))
        bands = accumulator.snapshot().to_device()
        accumulator.clear()
    expect_bands(bands, POINTS)


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_dlpack_describes_a_result_and_keeps_it(library, gpu, version):
    bands = gpu.grid(POINTS, **JOB, resident=True).to_device("float32")
    assert bands.__dlpack_device__() == (2, 0)
    capsule = bands.__dlpack__(stream=library.stream, max_version=version)
    del bands
    gpu.release()
    tensor = tensor_in(capsule, version is not None)
    assert (tensor.shape[: tensor.ndim], tensor.strides[:3], list(tensor.dtype)) == (
        [2, 12, 16],
        [192, 16, 1],
        [2, 32, 1, 0],
    )
    values = np.empty((2, 12, 16), "f4")
    library.call("cuMemcpyDtoHAsync_v2", values.ctypes.data, tensor.data, values.nbytes, library.stream)
    expect_top_and_count(dict(zip(STATS, values, strict=True)), POINTS)
    del capsule
    assert gpu.held() == []


def test_bad_device_arrays(library, gpu):
    def refused(words, z, protocol=ByDlpack, **changes):
        array = library.upload(protocol, {"z": z})["z"]
        vars(array).update(changes) if protocol is ByDlpack else array.__cuda_array_interface__.update(changes)
        with pytest.raises(gridfold.UsageError, match=words):
            gpu.grid({"x": np.zeros(z.shape), "y": np.zeros(z.shape), "z": array}, **JOB)

    ones = np.ones(4)
    refused("`z` is on another GPU\n.*cuda:1", ones, device=(2, 1))
    refused("`z` cannot be read where it is\n.*not CUDA's", ones, device=(10, 0))
    refused("`z` cannot be read where it is\n.*16-bit", ones.astype("f2"))
    refused("`z` is on a GPU, and no one stride", np.ones((4, 4))[:, :3])
    refused("`z` cannot be read where it is\n.*mask", ones, ByInterface, mask=object())
    refused("`z` cannot be read where it is\n.*another order", ones.astype(">f8"), ByInterface)
    refused("is not(.|\n)*`z`", ones, ByInterface, data=(4096, False))
    with pytest.raises(gridfold.UsageError, match="the table `t` is on a GPU"):
        gpu.map(POINTS, "bin(z, t)", tables=library.upload(ByDlpack, {"t": ones}))
    with pytest.raises(gridfold.UsageError, match="for a result on a GPU"):
        gpu.grid(POINTS, **JOB).to_device("float16")
    with pytest.raises(gridfold.UsageError, match="leave `resident` out"):
        gpu.thin(POINTS, cell=1, keep="centroid", resident=True)
    with pytest.raises(gridfold.UsageError, match="give one of them"):
        gpu.map(POINTS, "z", out=np.empty(5000), resident=True)
