"""Columns that a job adds, and the tables that it reads: `derive`, `lookup`, `ground`, `wrap` and `tables`."""

import tracemalloc

import gridfold
import numpy as np
import pytest
import rioxarray
import xarray as xr
from support import BOUNDS, STATS, cloud, expect_top_and_count, fetch, tops

POINTS = cloud()
TOP = gridfold.grid(POINTS, cell=1, stats={"top": "max(z)"}, device="cpu")
#: Each point's depth below the top of its cell.
DEPTH = TOP["top"][POINTS["y"].astype(int), POINTS["x"].astype(int)] - POINTS["z"]
ADDED = {"lookup": TOP, "derive": {"depth": "top - z", "layer": "bin(depth, edges)"}, "tables": {"edges": [1, 10, 50]}}
LAYER = np.digitize(DEPTH, [1, 10, 50])


def test_every_kind_of_job_takes_added_columns(device):
    job = {"cell": 1, "bounds": BOUNDS, **ADDED, "device": device}
    expected = tops(POINTS, LAYER)
    np.testing.assert_array_equal(gridfold.grid(POINTS, stats="max(layer)", **job)["max(layer)"], expected)
    assert gridfold.plan(POINTS, stats="max(layer)", **job).grid["shape"] == [16, 12]
    assert set(DEPTH[gridfold.thin(POINTS, keep="min(depth)", where="layer == 0", **job)]) == {0}
    np.testing.assert_array_equal(gridfold.map(POINTS, "layer", **ADDED, device=device), LAYER)
    with gridfold.Accumulator(stats="max(layer)", **job) as accumulator:
        accumulator.push(POINTS)
        np.testing.assert_array_equal(accumulator.snapshot()["max(layer)"], expected)


def test_segments_take_added_columns(cuda):
    with gridfold.Session(device=cuda) as gpu:
        layers = [fetch(each["layer"]) for each in gpu.segments(POINTS, columns="layer", segment=2000, **ADDED)]
    np.testing.assert_array_equal(np.concatenate(layers), LAYER)


def test_a_periodic_axis(device):
    moved = POINTS | {"x": POINTS["x"] + 16 * (np.arange(5000) % 5 - 2)}
    for wrap in "x", ["x", "y"]:
        expect_top_and_count(gridfold.grid(moved, cell=1, bounds=BOUNDS, wrap=wrap, stats=STATS, device=device), POINTS)


def saved(grid, path):
    grid.save(path, dtype="float64" if path.suffix == ".tif" else None)
    return path


RASTERS = {
    "Grid": lambda grid, _: grid,
    "GeoTIFF": lambda grid, folder: saved(grid, folder / "raster.tif"),
    "state": lambda grid, folder: str(saved(grid, folder / "raster.gridfold")),
    "DataArray": lambda grid, _: grid.to_xarray()["top"],
    "north up and transposed": lambda grid, _: grid.to_xarray(north_up=True)["top"].T,
    "labelled bands": lambda grid, _: grid.to_xarray().to_dataarray(),
    "rioxarray": lambda grid, folder: rioxarray.open_rasterio(saved(grid, folder / "raster.tif")),
}


@pytest.mark.parametrize("form", RASTERS)
def test_every_form_of_raster_follows_the_cell_rule(form, tmp_path):
    """Every point is on two edges, far from zero, and each has a cell of its own."""
    row, column = np.mgrid[:30, :40].reshape(2, -1)
    points = {"x": (6_500_003 + column) / 10, "y": (68_600_007 + row) / 10, "z": np.arange(1200.0)}
    grid = gridfold.grid(points, cell=0.1, stats={"top": "max(z)"}, crs=2154)
    raster = RASTERS[form](grid, tmp_path)
    np.testing.assert_array_equal(gridfold.map(points, "top", lookup=raster), points["z"])
    centres = points | {"x": points["x"] + 0.05, "y": points["y"] + 0.05}
    np.testing.assert_allclose(gridfold.map(centres, "height", ground=raster), 0, atol=1e-5)
    with pytest.raises(gridfold.Error, match="2154|Lambert"):
        gridfold.grid(points, cell=1, stats="max(top)", lookup=raster, crs=32631)


def test_several_rasters_and_their_names():
    centres = {"y": [0.5, 1.5], "x": np.float32([0.05, 0.15, 0.25])}
    unnamed = xr.DataArray([[1, 2, 3], [4, -9, 6]], centres, attrs={"_FillValue": -9, "scale_factor": 10})
    profile = xr.DataArray([7.0, 8.0], {"z": [5, 15]}, name="wind")
    vector = gridfold.grid({"x": [0], "y": [0], "f": [[1, 2]]}, cell=2, stats={"v": "max(f)"}).to_xarray
    both = xr.Dataset({"v": (("v_element", "y", "x"), np.arange(12).reshape(2, 2, 3))}, centres)
    points = {"x": [0.2, 0.1, 0.3], "y": [0, 1, 1], "z": [0, 10, 20]}
    for name, expected in {"band_1": [30, np.nan, np.nan], "wind": [7, 8, np.nan], "v_1": [8, 10, np.nan]}.items():
        np.testing.assert_array_equal(gridfold.map(points, name, lookup=[unnamed, profile, both]), expected)
    with pytest.raises(gridfold.UsageError, match="one centre does not tell its size"):
        gridfold.map(points, "v_1", lookup=vector())
    np.testing.assert_array_equal(gridfold.map(points, "v_1", lookup=vector(north_up=True)), [2, 2, 2])


def test_a_table_of_any_shape_is_not_copied(compiler):
    kernel = """#pragma gridfold table(t)
    __device__ double map(const Point& p, const Params& params) {
        return params.t(p.index, 2, 1) + params.t.shape(1);
    }"""
    table = np.arange(2_000_000.0).reshape(200, 100, 100)
    tracemalloc.start()
    try:
        found = gridfold.map({"z": np.zeros(3)}, kernel=kernel, tables={"t": table}, device="cpu")
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(found, table[:3, 2, 1] + 100)
    for other in table.T, table.astype("f4"):
        found = gridfold.map({"z": np.zeros(3)}, kernel=kernel, tables={"t": other}, device="cpu")
        np.testing.assert_array_equal(found, other[:3, 2, 1] + 100)


def test_a_map_of_a_list_gives_a_row_for_each_point(device, tmp_path):
    expressions, expected = (
        ["x + y", "z", "index"],
        np.column_stack([POINTS["x"] + POINTS["y"], POINTS["z"], range(5000)]),
    )
    np.save(tmp_path / "points.npy", np.column_stack(list(POINTS.values())))
    with gridfold.Session(device=device, segment=701) as session:
        for points in POINTS, tmp_path / "points.npy":
            np.testing.assert_array_equal(session.map(points, expressions), expected, strict=True)
        for out in np.empty((5000, 3), "f4"), np.empty((3, 5000)).T:
            assert session.map(iter([POINTS]), expressions, out=out) is out
            np.testing.assert_array_equal(out, expected)
        image = {name: values.reshape(50, 100) for name, values in POINTS.items()}
        np.testing.assert_array_equal(session.map(image, expressions), expected.reshape(50, 100, 3))
        assert session.map(POINTS, ["z"]).shape == (5000, 1)
        with pytest.raises(gridfold.UsageError, match=r"with the shape \(5000, 3\)"):
            session.map(POINTS, expressions, out=np.empty(15_000))


def test_an_accumulator_takes_params_and_is_cleared(device, compiler):
    kernel = """#pragma gridfold param(weight, 1.0)
    #pragma gridfold plane(total, f64, add)
    __device__ void fold(const Point&, Cell cell, const Params& params) { cell.total.add(params.weight); }"""
    with gridfold.Accumulator(cell=1, bounds=BOUNDS, kernel=kernel, params={"weight": 2}, device=device) as totals:
        totals.push(POINTS, params={"weight": 10})
        totals.push(POINTS)
        before = totals.snapshot()
        with pytest.raises(gridfold.UsageError, match="did you mean `weight`"):
            totals.push(POINTS, params={"wieght": 1})
        totals.clear()
        assert totals.snapshot()["total"].sum() == 0
        totals.push(POINTS)
        assert (before["total"].sum(), totals.snapshot()["total"].sum()) == (12 * 5000, 2 * 5000)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"derive": "r=x"}, "`derive` must be a dictionary"),
        ({"derive": {"r": 1}}, r"`derive\['r'\]` must be a string"),
        ({"lookup": np.zeros((2, 2))}, "`lookup` must be a path, a Grid or an xarray DataArray"),
        ({"lookup": xr.DataArray(np.zeros((2, 2)))}, "is no raster"),
        ({"ground": xr.DataArray(np.zeros((3, 2)), {"y": [0, 1, 3], "x": [0, 1]})}, "`y` of `ground` is not evenly"),
        ({"tables": {"t": [1j]}}, "`t` must be a path, or an array of real numbers"),
        ({"params": {"a": 1}}, "give `kernel`"),
        ({"resident": "yes"}, "`resident` must be True, False or None"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(gridfold.UsageError, match=words):
        gridfold.grid(POINTS, cell=1, **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("option", "column"), [("lookup", "top"), ("ground", "z - height")])
def test_a_changed_grid_warns_and_its_dataset_has_the_change(option, column):
    points = {"x": [0.5, 1.5], "y": [0.5, 1.5], "z": [2.0, 2.0]}
    grid = gridfold.grid(points, cell=1, stats={"top": "max(z)"})
    top = grid["top"]
    assert list(gridfold.map(points, column, **{option: grid})) == [2, 2]
    top[:] = 100
    with pytest.warns(UserWarning, match="not your changes to `top`"):
        assert list(gridfold.map(points, column, **{option: grid})) == [2, 2]
    assert list(gridfold.map(points, column, **{option: grid.to_xarray()["top"]})) == [100, 100]
