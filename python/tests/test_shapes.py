"""Arrays of several dimensions: the points' shape, vectors, complex numbers, and xarray's Datasets."""

import pickle
import tracemalloc

import dask.array as da
import gridfold
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from support import BOUNDS, STATS, batches, cloud, expect_top_and_count, tops

POINTS = cloud()
FEATURES = np.random.default_rng(1).integers(0, 1000, (5000, 3)).astype("f4")
JOB = {"cell": 1, "bounds": BOUNDS}

#: Each gives the same values in the same row-major order.
LAYOUTS = {
    "rows": lambda values: values.reshape(50, 100),
    "three dimensions": lambda values: values.reshape(10, 1, 500),
    "Fortran order": lambda values: np.asfortranarray(values.reshape(5, 10, 100)),
    "cropped": lambda values: np.pad(values.reshape(50, 100), 2)[2:-2, 2:-2],
    "flipped": lambda values: values.reshape(50, 100)[::-1].copy()[::-1],
    "a channel": lambda values: np.repeat(values, 3).reshape(50, 100, 3)[..., 1],
    "cropped and big-endian": lambda values: np.pad(values.reshape(50, 100), 1).astype(">f4")[1:-1, 1:-1],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_points_of_any_shape_are_in_row_major_order(layout, device):
    points = {name: LAYOUTS[layout](values) for name, values in POINTS.items()}
    with gridfold.Session(device=device, segment=701) as session:
        expect_top_and_count(session.grid(points, cell=1, stats=STATS), POINTS)
        np.testing.assert_array_equal(
            session.map(points, "z + index"), (POINTS["z"] + np.arange(5000)).reshape(points["z"].shape), strict=True
        )


def test_neither_shapes_nor_vectors_are_copied():
    image = np.ones((1002, 502, 6))[1:-1, 1:-1]
    points = {"x": image[..., 0], "y": image[..., 1], "f": image[..., 2:4], "c": image[..., 4:].view(complex)[..., 0]}
    tracemalloc.start()
    try:
        grid = gridfold.grid(points, cell=1, stats=["sum(f)", "sum(c)"], device="cpu")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1_000_000
    assert grid["sum(f)"].tolist() == grid["sum(c)"].tolist() == [[[500_000]], [[500_000]]]


def structured(points):
    made = np.zeros(5000, [("x", "f8"), ("y", "f8"), ("f", "f4", 3), ("matrix", "f4", (2, 2))])
    for name in "xyf":
        made[name] = points[name]
    return made


def arrow(points):
    lists = pa.FixedSizeListArray.from_arrays(points["f"].ravel(), 3)
    return pa.table({"x": points["x"], "y": points["y"], "f": pa.chunked_array([lists[:7], lists[7:]])})


VECTORS = {
    "dictionary": dict,
    "vector first": lambda points: {name: points[name] for name in "fyx"},
    "Fortran order": lambda points: points | {"f": np.asfortranarray(points["f"])},
    "image": lambda points: {name: values.reshape(50, 100, *values.shape[1:]) for name, values in points.items()},
    "columns": lambda points: {"x": points["x"], "y": points["y"], **{f"f_{c}": points["f"][:, c] for c in range(3)}},
    "generator": lambda points: batches(points, 999),
    "list": lambda points: list(batches(points, 999)),
    "structured": structured,
    "Arrow": arrow,
    "Polars": pl.DataFrame,
    "Dataset": lambda points: xr.Dataset({"f": (("c", "n"), points["f"].T), **{a: ("n", points[a]) for a in "xy"}}),
}


@pytest.mark.parametrize("form", VECTORS)
def test_a_column_with_one_more_dimension_is_a_vector(form, device):
    points = VECTORS[form]({**POINTS, "f": FEATURES})
    grid = gridfold.grid(points, **JOB, stats={"top": "max(f)", "last": "max(f_2)"}, device=device)
    assert list(grid) == ["top", "last"]
    np.testing.assert_array_equal(grid["top"], tops(POINTS, FEATURES), strict=True)
    np.testing.assert_array_equal(grid["last"], grid["top"][2])


def test_a_vector_of_bands_is_one_array_everywhere(tmp_path):
    grid = gridfold.grid({**POINTS, "f": FEATURES}, **JOB, stats={"n": "count", "top": "max(f)"})
    grid.save(tmp_path / "saved.gridfold")
    for other in (
        pickle.loads(pickle.dumps(grid)),
        gridfold.merge([grid, grid]),
        gridfold.Grid.open(tmp_path / "saved.gridfold"),
    ):
        assert list(other) == ["n", "top"]
        np.testing.assert_array_equal(other["top"], grid["top"])
    dataset = grid.to_xarray(north_up=True)
    assert (dataset["n"].dims, dataset["top"].dims) == (("y", "x"), ("top_element", "y", "x"))
    np.testing.assert_array_equal(dataset["top"], grid["top"][:, ::-1])
    np.testing.assert_array_equal(grid.plot("top_1").images[0].get_array(), grid["top"][1])
    with pytest.raises(gridfold.UsageError, match="such as `top_0`"):
        grid.plot("top")


@pytest.mark.parametrize("dtype", ["complex64", ">c16", np.clongdouble])
def test_a_complex_number_is_two_elements(dtype):
    values = (FEATURES[:, :2] - 1j * FEATURES[:, 1:]).astype(dtype)
    grid = gridfold.grid({**POINTS, "one": values[:, 0], "two": values}, **JOB, stats=["max(one)", "max(two)"])
    expected = tops(POINTS, FEATURES[:, [0, 1, 1, 2]] * [1, -1, 1, -1])
    np.testing.assert_array_equal(grid["max(two)"], expected)
    np.testing.assert_array_equal(grid["max(one)"], expected[:2])


def test_the_first_axis_settles_what_is_a_vector():
    """Two N×3 arrays could be 3N points, or N points with two vectors."""
    position = np.column_stack(list(POINTS.values()))
    points = {"Velocity": FEATURES, "position": position}

    def count(**options):
        return gridfold.grid(points, shape=1, stats="count", **options)["count"].item()

    assert count(axes="position") == count(axes="a", derive={"a": "abs(velocity)"}) == 15_000
    assert count(axes="position_1") == count(axes="b", derive={"a": "2 * velocity_0", "b": "sqrt(a)"}) == 5000
    derive = {name: f"position_{at}" for at, name in enumerate("xyz")}
    expect_top_and_count(gridfold.grid(points, cell=1, derive=derive, stats=STATS), POINTS)
    np.testing.assert_array_equal(gridfold.map(points, "position * velocity"), position * FEATURES)
    np.testing.assert_array_equal(gridfold.map(points, "position_2 * velocity_0"), position[:, 2] * FEATURES[:, 0])
    np.testing.assert_array_equal(gridfold.map({"c": np.array([3 + 4j])}, "hypot(c_0, c_1)"), [5])


def test_a_maps_kernel_settles_what_is_a_vector(compiler):
    kernel = """#pragma gridfold columns(f[3])
    __device__ double map(const Point& p, const Params&) { return p.f[0] - p.f[2]; }"""
    np.testing.assert_array_equal(gridfold.map({"f": FEATURES}, kernel=kernel), FEATURES[:, 0] - FEATURES[:, 2])


def test_a_map_writes_to_an_array_of_the_points_shape():
    image = POINTS["z"].reshape(50, 100).copy()
    for out in np.empty((50, 100)), np.empty((100, 50), "f4").T, np.empty(5000):
        assert gridfold.map({"z": image}, "z + 1", out=out) is out
        np.testing.assert_array_equal(out.reshape(50, 100), image + 1)
    with pytest.raises(gridfold.UsageError, match=r"with the shape \(50, 100\)"):
        gridfold.map({"z": image}, "z", out=np.empty((100, 50)))
    gridfold.map({"z": image}, "2 * z", out=image)
    np.testing.assert_array_equal(image.ravel(), 2 * POINTS["z"])


def test_a_dataset_broadcasts_its_coordinates(device):
    z = POINTS["z"][: 3 * 24 * 32].reshape(3, 24, 32)
    coordinates = {"x": np.arange(32) / 2, "y": np.arange(24) / 2, "time": np.arange(3).astype("datetime64[D]")}
    dataset = xr.Dataset({"z": (("y", "x"), z[0]), "later": (("time", "y", "x"), z)}, coordinates, {"crs": "EPSG:2154"})
    grid = gridfold.grid(dataset, cell=1, stats=["max", "min(index)", "max(later)"], device=device)
    assert grid.crs == "EPSG:2154"
    np.testing.assert_array_equal(grid["max(later)"], z.reshape(3, 12, 2, 16, 2).max(axis=(2, 4)))
    np.testing.assert_array_equal(grid["max"], grid["max(later)"][0])
    np.testing.assert_array_equal(grid["min(index)"], np.arange(24 * 32).reshape(24, 32)[::2, ::2])
    np.testing.assert_array_equal(gridfold.map(dataset, "x * z", device=device), (dataset.z * dataset.x).values)
    with pytest.raises(gridfold.UsageError, match=r"`time` has the dimensions \('time',\)"):
        gridfold.grid(dataset, cell=1, stats="max(time)", device=device)


def test_a_dataset_loads_only_what_the_job_names():
    def broken(_):
        raise ZeroDivisionError

    lazy = {name: ("point", da.from_array(values, 999)) for name, values in POINTS.items()}
    dataset = xr.Dataset(lazy | {"unused": ("point", da.zeros(5000).map_blocks(broken, meta=np.empty(0)))})
    expect_top_and_count(gridfold.grid(dataset, cell=1, stats=STATS), POINTS)
    for job in {"where": "Unused > 0"}, {"keep": "max(unused)"}:
        with pytest.raises(ZeroDivisionError):
            gridfold.thin(dataset, cell=1, **job)


def test_xarrays_arrays_are_matched_by_their_dimensions():
    x, y = (xr.DataArray(each, dims=("y", "x")) for each in np.meshgrid([0.5, 1.5], [0.5, 1.5]))
    z = xr.DataArray([[1, 2], [3, 4]], dims=("x", "y"))
    np.testing.assert_array_equal(gridfold.grid({"x": x, "y": y, "z": z}, cell=1)["max(z)"], [[1, 3], [2, 4]])
    np.testing.assert_array_equal(gridfold.map(xr.Dataset({"unused": x, "z": z}), "z"), z)


@pytest.mark.parametrize(("table", "remedy"), [(pl.DataFrame, "polars.Array"), (pa.table, "pyarrow.list_")])
def test_lists_of_any_length_are_told_how_to_be_a_vector(table, remedy):
    with pytest.raises(gridfold.UsageError, match=remedy):
        gridfold.grid(table({"x": [1], "y": [1], "f": [[1.0, 2.0]]}), cell=1, stats="max(f)")


def test_a_vector_that_leads_a_map_is_told_to_name_an_element():
    with pytest.raises(gridfold.UsageError, match="such as f_0"):
        gridfold.map({"z": np.ones(2), "f": np.ones((2, 3))}, "f * z")
