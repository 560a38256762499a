"""The loop over segments, and how long its buffers live. test_gpu.py has real kernels on real streams."""

import ctypes
import warnings

import gridfold
import numpy as np
import pytest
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


class Tensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
    ]


@pytest.mark.parametrize(("version", "name", "offset"), [(None, b"dltensor", 0), ((1, 0), b"dltensor_versioned", 32)])
def test_dlpack_describes_the_same_memory(gpu, version, name, offset):
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )

    def described(view):
        capsule = view.__dlpack__(stream=2, max_version=version)
        tensor = Tensor.from_address(pointer(capsule, name) + offset)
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
