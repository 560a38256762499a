"""The loop over segments, and how long its buffers live. test_gpu.py has real kernels on real streams."""

import warnings

import gridfold
import numpy as np
import pytest
from other_library import tensor_in
from support import BOUNDS, STATS, batches, cloud, expect_top_and_count, fetch

POINTS = {**cloud(), "class": np.arange(5000).astype("u1")}


@pytest.fixture
def gpu(cuda):
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        with gridfold.Session(device=cuda) as session:
            yield session
    assert session.held() == []


@pytest.mark.parametrize("size", [None, 1999, 5000])
@pytest.mark.parametrize("form", [dict, lambda points: batches(points, 777)])
def test_every_point_arrives_in_order(gpu, size, form):
    seen = [
        (segment.first_index, len(segment), segment.columns, [fetch(column) for column in segment])
        for segment in gpu.segments(form(POINTS), segment=size)
    ]
    step = size or 5000
    assert [row[:3] for row in seen] == [(at, min(step, 5000 - at), list(POINTS)) for at in range(0, 5000, step)]
    for at, values in enumerate(POINTS.values()):
        np.testing.assert_array_equal(np.concatenate([row[3][at] for row in seen]), values, strict=True)


def test_the_default_segment_is_large_but_fits_the_limit(cuda):
    points = dict.fromkeys("xyz", np.broadcast_to(1.0, 9_000_000))
    for memory, sizes in (None, [2**23, 9_000_000 - 2**23]), ("200MiB", [2**22, 2**22, 9_000_000 - 2**23]):
        with gridfold.Session(device=cuda, memory=memory) as gpu:
            assert [len(segment) for segment in gpu.segments(points)] == sizes


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_dlpack_describes_the_same_memory(gpu, version):
    def described(view):
        capsule = view.__dlpack__(stream=2, max_version=version)
        tensor = tensor_in(capsule, version is not None)
        assert (tensor.data, tuple(tensor.device)) == (view.__cuda_array_interface__["data"][0], (2, 0))
        return tensor.ndim, list(tensor.dtype), tensor.shape[0], tensor.strides[0]

    seen = [described(view) for segment in gpu.segments(POINTS, columns=["class", "z"]) for view in segment]
    assert seen == [(1, [1, 8, 1, 0], 5000, 1), (1, [2, 64, 1, 0], 5000, 1)]


def test_the_loops_own_variable_holds_nothing(cuda):
    with warnings.catch_warnings(action="error"), gridfold.Session(device=cuda) as gpu:
        for segment in gpu.segments(POINTS, segment=1000):
            assert len(segment["x"]) == 1000
        assert {row.place for row in gpu.held()} == {"device", "pinned"}
    assert gpu.held() == []
    with pytest.raises(gridfold.UsageError, match="gone on"):
        segment["x"]


@pytest.mark.parametrize("as_capsule", [False, True])
def test_a_kept_view_keeps_its_buffer_and_closing_warns(cuda, as_capsule):
    gpu = gridfold.Session(device=cuda)
    for segment in gpu.segments(POINTS, segment=1000):
        kept = segment["z"].__dlpack__() if as_capsule else segment["z"]
    assert sum(map(len, gpu.segments(cloud(seed=1) | {"class": POINTS["class"]}, segment=1000))) == 5000
    with pytest.warns(RuntimeWarning, match="views of segments are still alive") as said:
        gpu.close()
    assert said[0].filename == __file__
    assert [row.name for row in gpu.held()] == ["staging buffers"]
    if not as_capsule:
        np.testing.assert_array_equal(fetch(kept), POINTS["z"][4000:])
    del kept
    assert gpu.held() == []


def test_a_view_of_a_refilled_buffer_is_refused(gpu):
    views = [segment["z"] for segment in gpu.segments(POINTS, segment=1000)]
    for export in fetch, lambda view: view.__dlpack__():
        with pytest.raises(gridfold.UsageError, match="refilled"):
            export(views[0])
    views.clear()


@pytest.mark.parametrize("form", [dict, lambda points: batches(points, 100)])
def test_any_way_out_of_the_loop_leaves_the_session_usable(gpu, form):
    for _ in gpu.segments(form(POINTS), segment=100):
        with pytest.raises(gridfold.UsageError, match="in the middle"):
            gpu.grid(POINTS, cell=1)
        break
    with pytest.raises(ZeroDivisionError):
        for segment in gpu.segments(form(POINTS), segment=100):
            1 / (segment.first_index - 300)
    with pytest.raises(ZeroDivisionError):
        list(gpu.segments((POINTS for at in (2, 1, 0) if 1 / at), segment=100))
    expect_top_and_count(gpu.grid(POINTS, cell=1, bounds=BOUNDS, stats=STATS), POINTS)


def test_closing_ends_an_unfinished_loop(gpu):
    loop = gpu.segments(POINTS, segment=100)
    next(loop)
    gpu.close()
    assert list(loop) == []
    with pytest.raises(gridfold.UsageError, match="closed"):
        gpu.grid(POINTS, cell=1)


def test_bad_loops(gpu):
    with pytest.raises(gridfold.UsageError, match="did you mean `class`"):
        next(gpu.segments(POINTS, columns="clas"))
    with pytest.raises(gridfold.UsageError, match="needs a GPU"):
        next(gridfold.Session(device="cpu").segments(POINTS))


ROWS = {
    "flag": np.arange(50) % 3 == 0,
    "frames": np.arange(50 * 12, dtype="f4").reshape(50, 3, 4),
    "cropped": np.arange(50 * 7, dtype=">i2").reshape(50, 7)[:, 1:-1],
    "transposed": np.arange(50 * 3, dtype="f2").reshape(3, 50).T,
    "signal": np.arange(50) * (1 + 2j),
}


def refilled(points, size):
    buffers = {name: np.empty_like(values[:size]) for name, values in points.items()}
    for start in range(0, 50, size):
        for name, values in points.items():
            buffers[name][: 50 - start] = values[start : start + size]
        yield {name: buffer[: 50 - start] for name, buffer in buffers.items()}


@pytest.mark.parametrize("size", [None, 7, 10])
@pytest.mark.parametrize(
    "form",
    [
        dict,
        lambda rows: refilled(rows, 3),
        lambda rows: refilled(rows, 20),
        lambda rows: [next(refilled(rows, 9)), {name: values[9:] for name, values in rows.items()}],
    ],
)
def test_arrays_are_cut_along_their_first_dimension(gpu, size, form):
    shown = []
    seen = [
        (segment.first_index, len(segment), segment.columns, [fetch(column) for column in segment])
        for segment in gpu.segments(form(ROWS), segment=size, progress=shown.append)
    ]
    step = size or 50
    assert [row[:3] for row in seen] == [(at, min(step, 50 - at), list(ROWS)) for at in range(0, 50, step)]
    for at, (values, dtype) in enumerate(zip(ROWS.values(), ["u1", "f4", "i2", "f4", "c16"], strict=True)):
        np.testing.assert_array_equal(np.concatenate([row[3][at] for row in seen]), values.astype(dtype), strict=True)
    assert shown[-1].points == gpu.last_report["points"]["read"] == 50


def test_rows_fit_the_limit_and_can_be_chosen(cuda):
    points = {"frames": np.broadcast_to(np.zeros(2**16, "f4"), (100, 2**16)), "f": np.arange(200.0).reshape(100, 2)}
    with gridfold.Session(device=cuda, memory="20MiB") as gpu:
        shapes = [segment["frames"].shape for segment in gpu.segments(points, columns="Frames")]
        assert len(shapes) > 1 and shapes[0] in [(16, 2**16), (32, 2**16)]
        del points["frames"]
        sums = [fetch(each["s"]) for each in gpu.segments(points, columns="s", derive={"s": "f_0 + f_1"})]
        np.testing.assert_array_equal(sums[0], points["f"].sum(axis=1))
        with pytest.raises(gridfold.UsageError, match="more than one number in a row"):
            next(gpu.segments(points, derive={"s": "f_0 + f_1"}))
        with pytest.raises(gridfold.UsageError, match=r"batch 1 are float64 of the shape \(1,\)"):
            list(gpu.segments(iter([points, {"f": points["f"][:, :1]}])))
