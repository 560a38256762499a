"""A cluster gives the bits that one machine gives."""

import os
import signal
import sys
import time

import dask
import dask.array as da
import dask.dataframe as dd
import gridfold
import gridfold.dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from gridfold.dask._worker import Machines
from support import BOUNDS, batches, cloud, records

# In scan order, so that parts have different extents; and with few heights, so that picks have ties.
POINTS = dict(pd.DataFrame(cloud(6000)).sort_values("y", kind="stable").items())
POINTS = {name: values.to_numpy() for name, values in POINTS.items()}
POINTS |= {"z": POINTS["z"] // 25, "intensity": np.random.default_rng(1).integers(0, 999, 6000, "u2")}
EXACT = "count, max, first(intensity), last(intensity), max_by(intensity, z), mean(intensity), std(intensity)"
JOBS = {
    "no bounds": {"cell": 0.7},
    "bounds that cut parts off": {"cell": 0.3, "bounds": (2.1, 3, 20, 7)},
    "an origin and a filter": {"cell": (1, 0.5), "origin": (0.3, -0.1), "where": "z > 0"},
    "a shape": {"shape": (7, 9)},
    "the index": {"cell": 1, "stats": "min(index), max_by(index, z)", "first_index": 100},
    "a radius": {"cell": 1, "radius": 1.7},
    "filled holes": {"cell": 0.5, "where": "intensity < 30", "fill": 2},
    "holes filled from past the bounds": {"cell": 0.5, "where": "intensity < 30", "fill": 2, "bounds": (3, 2, 12, 9)},
    "relief": {"cell": 0.5, "where": "intensity < 90", "stats": "a=fill(max(z), 2), slope(a), hillshade(a)"},
    "voxels": {"cell": (2, 2, 1)},
    "a histogram": {"axes": "intensity", "shape": 30},
    "derived axes": {
        "cell": 1,
        "derive": {"x": "y - x", "k": "bin(intensity, e)"},
        "axes": "x,k",
        "tables": {"e": [9, 99]},
    },
    "an axis of indexes": {"cell": 1, "derive": {"run": "index / 500"}, "axes": "run"},
    "a periodic axis": {"cell": 1, "bounds": (0, 0, 16, 4), "wrap": "y", "radius": 1.2},
    "the cell's own columns": {"cell": 1, "stats": "max(cell_index), min(x - centre_x)"},
}


def expect_same(found, expected):
    assert list(found) == list(expected)
    if isinstance(found, xr.Dataset):
        assert all(dask.is_dask_collection(band) for band in found.values())
        found = found.compute()
        xr.testing.assert_identical(found, expected.to_xarray())
    else:
        assert (found.report["points"], found.report["grid"]) == (expected.report["points"], expected.report["grid"])
    for name, band in expected.items():
        assert np.asarray(found[name]).tobytes() == band.tobytes(), name


def frame(partitions=11):
    return dd.from_pandas(pd.DataFrame(POINTS).assign(label="tree"), npartitions=partitions)


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiles")
    for at, batch in enumerate(batches(POINTS, 500)):
        gridfold.thin(batch, cell=(0.1, 0.1, 0.1), output=folder / f"{at:02}.laz", crs=2154)
    return folder


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0", host="127.0.0.1") as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


@pytest.mark.parametrize("tile", [None, 8])
@pytest.mark.parametrize("job", JOBS)
def test_every_job_on_files_and_frames(job, tile, tiles):
    options = {"stats": EXACT, "device": "cpu", **JOBS[job]}
    for spread, whole in (tiles, tiles), (frame(), POINTS):
        found = gridfold.dask.grid(spread, tile=tile, **options)
        assert isinstance(found, xr.Dataset if tile else gridfold.Grid)
        expect_same(found, gridfold.grid(whole, **options))


@pytest.mark.parametrize("tile", [False, True])
def test_every_collection(tile):
    xyz = [POINTS[name] for name in "xyz"]
    uneven = {name: da.from_array(values, chunks=900 + at) for at, (name, values) in enumerate(POINTS.items())}
    options = {"cell": 1, "stats": "count, last(x)", "device": "cpu"}
    for points in (
        da.from_array(np.column_stack(xyz), chunks=(999, 1)),
        da.from_array(records(POINTS), chunks=999),
        uneven | {"z": POINTS["z"]},
        tuple(uneven[name] for name in "xyz"),
        {name: frame()[name] for name in "xyz"},
        xr.Dataset({name: ("point", values) for name, values in uneven.items()}),
    ):
        expect_same(gridfold.dask.grid(points, tile=tile, **options), gridfold.grid(POINTS, **options))


@pytest.mark.parametrize("tile", [False, 8])
def test_vectors_and_points_of_several_dimensions(tile):
    points = {"x": POINTS["x"], "y": POINTS["y"], "f": np.column_stack([POINTS["z"], POINTS["intensity"]])}
    image = {name: values.reshape(100, 60, *values.shape[1:]) for name, values in points.items()}
    options = {"cell": 1, "stats": "count, top=max(f), last(f_1)", "device": "cpu"}
    dataset = xr.Dataset(
        {"x": (("a", "b"), image["x"]), "y": (("b", "a"), image["y"].T), "f": (("a", "b", "c"), image["f"])}
    )
    for spread in (
        {name: da.from_array(values, chunks=(999, 1)[: values.ndim]) for name, values in points.items()},
        {name: da.from_array(values, chunks=33) for name, values in image.items()},
        dataset.chunk(40),
        dict(dataset.chunk(40)),
    ):
        expect_same(gridfold.dask.grid(spread, tile=tile, **options), gridfold.grid(points, **options))


@pytest.mark.parametrize("tile", [False, 8])
def test_lookups_travel_to_the_workers(client, tile, tmp_path, monkeypatch):
    """A median has no state, so that grid cannot be pickled."""
    monkeypatch.chdir(tmp_path)
    rasters = [
        gridfold.grid(POINTS, cell=2, stats={name: stat})
        for name, stat in zip("abcd", ["max", "median", "min", "sum"], strict=True)
    ]
    rasters[2].save("c.tif")
    lookup = [*rasters[:2], "c.tif", rasters[3].to_xarray()["d"]]
    options = {"cell": 1, "stats": "max(a + b + c + d), min(height)", "lookup": lookup, "ground": rasters[1]}
    expect_same(gridfold.dask.grid(frame(3), tile=tile, **options), gridfold.grid(POINTS, **options))


@pytest.mark.parametrize("stats", ["t=tin(intensity, 3), slope(t)", "tin(intensity)"])
def test_a_tin_has_no_seams(stats, tiles):
    options = {"cell": 0.5, "where": "intensity < 50", "stats": stats, "device": "cpu"}
    for spread, whole in (tiles, tiles), (frame(), POINTS):
        expect_same(gridfold.dask.grid(spread, tile=8, **options), gridfold.grid(whole, **options))


RISE = """#pragma gridfold columns(intensity)
#pragma gridfold plane(top, f64, max)
#pragma gridfold reach(2)
#pragma gridfold finish(rise)
__device__ void fold(const Point& p, Cell cell, const Params&) { cell.top.max(p.intensity); }
__device__ void finish(gf::Folded cell, gf::Out out, const Params&) { out.rise = cell.offset(1, -2).top - cell.top; }"""
CROWD = """#pragma gridfold reach(1)
#pragma gridfold gather(crowd)
__device__ void gather(gf::Points points, gf::Out out, const Params&) { out.crowd = points.offset(-1, 1).size(); }"""
MIRROR = """#pragma gridfold columns(x, y)
#pragma gridfold reach(all)
#pragma gridfold plane(n, u32, add)
__device__ void fold(const Point& p, Cell cell, const Params&) {
    gf::at(cell, 15 - int(p.x), 11 - int(p.y)).n.add(1);
}"""


@pytest.mark.parametrize(
    ("kernel", "merges"), [(RISE, False), (CROWD, False), (MIRROR, True)], ids=["finish", "gather", "at"]
)
def test_kernels_that_reach_across_tiles(compiler, kernel, merges):
    options = {"cell": 1, "bounds": BOUNDS, "kernel": kernel, "device": "cpu"}
    expected = gridfold.grid(POINTS, **options)
    expect_same(gridfold.dask.grid(frame(), tile=5, **options), expected)
    usual = gridfold.dask.grid(frame(), **options)
    assert isinstance(usual, gridfold.Grid) == merges
    expect_same(usual, expected)
    if not merges:
        with pytest.raises(gridfold.UsageError, match="no state"):
            gridfold.dask.grid(frame(), tile=False, **options)


def test_the_bounds_pass_has_no_need_of_a_kernels_table(compiler):
    kernel = """#pragma gridfold table(gain)
    #pragma gridfold plane(total, f64, add)
    __device__ void fold(const Point&, Cell cell, const Params& params) { cell.total.add(params.gain(1, 0)); }"""
    options = {"shape": (4, 3), "kernel": kernel, "tables": {"gain": [[1, 2], [3, 4]]}, "device": "cpu"}
    expect_same(gridfold.dask.grid(frame(3), **options), gridfold.grid(POINTS, **options))


@pytest.mark.parametrize("tile", [False, 3])
def test_parts_with_no_valid_point_and_tiles_with_no_part(tile):
    x = np.array([0.5, 1.5, np.nan, np.nan, 20.5, 21.5])
    spread = da.concatenate([da.from_array(np.column_stack([x, x, x]), chunks=2), da.zeros((0, 3))])
    options = {"cell": 1, "stats": "count, max", "device": "cpu"}
    expect_same(gridfold.dask.grid(spread, tile=tile, **options), gridfold.grid((x, x, x), **options))


def test_tiles_of_arrays_with_a_column_that_is_not_used():
    x, options = np.arange(8) + 0.5, {"cell": 1, "stats": "count", "device": "cpu"}
    spread = da.from_array(np.column_stack([x, x, x]), chunks=(3, 3))
    expect_same(gridfold.dask.grid(spread, tile=4, **options), gridfold.grid((x, x, x), **options))


def test_a_tile_with_no_part_knows_the_files_own_names(tmp_path):
    (path := tmp_path / "far.csv").write_text("Easting,Northing,Elevation\n0.5,0.5,3\n1.5,0.5,4\n")
    options = {"cell": 1, "bounds": (0, 0, 9, 9), "stats": "median(elevation)", "device": "cpu"}
    expect_same(gridfold.dask.grid(path, tile=3, **options), gridfold.grid(path, **options))


def test_series_with_nulls():
    whole = pd.DataFrame({"x": [0.5, 0.5, 1.5], "y": 0.5, "z": pd.array([1, None, None], "Int64")})
    spread, options = dd.from_pandas(whole, npartitions=2), {"cell": 1, "stats": "max, count", "device": "cpu"}
    expect_same(gridfold.dask.grid({name: spread[name] for name in "xyz"}, **options), gridfold.grid(whole, **options))


def test_the_bounds_of_parts_are_found_on_the_cpu_whoever_is_to_decode_them(tiles):
    with Machines({"decode": "gpu"}, None).session("cpu") as session:
        assert session.grid(tiles, cell=1).report["decoded"]["gpu"] == 0


@pytest.mark.parametrize("tile", [False, 5])
def test_a_kernel_with_reach_has_no_seams(tile, device, compiler, tmp_path):
    (tmp_path / "reach.h").write_text("#pragma gridfold reach(2)")
    (tmp_path / "spread.cu").write_text(
        '#include "reach.h"\n'
        "#pragma gridfold plane(n, u32, add)\n"
        "__device__ void fold(const Point& p, Cell cell, const Params&) { cell.offset(2, -2).n.add(1); }"
    )
    options = {"cell": 1, "kernel": tmp_path / "spread.cu"}
    found = gridfold.dask.grid(frame(3), tile=tile, device=device, **options)
    expect_same(found, gridfold.grid(POINTS, device="cpu", **options))


def test_quantiles_and_large_grids_are_lazy_tiles(tiles, client):
    options = {"cell": 1, "stats": "median(intensity), p95, distinct(z)", "device": "cpu"}
    expect_same(gridfold.dask.grid(tiles, **options), gridfold.grid(tiles, **options))
    large = gridfold.dask.grid(tiles, cell=0.0005, stats="count", device="cpu")["count"]
    assert large.nbytes > 5e9 and large.data.chunksize == (4096, 4096)
    corner = gridfold.grid(tiles, cell=0.0005, bounds=(0, 0, 0.5, 0.5), stats="count")["count"]
    assert corner.sum() > 0 and np.array_equal(large[:1000, :1000], corner)


def fatal_once(part, marker):
    if not marker.exists():
        marker.write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGKILL if os.name == "posix" else signal.SIGTERM)
    return part


@pytest.mark.parametrize("tile", [False, 8])
def test_a_worker_that_is_killed_midway_changes_nothing(tile, client, tmp_path):
    """Tiles have their bounds by the time that the marker goes, so the death comes while they are computed."""
    marker, before = tmp_path / "died", set(client.run(os.getpid).values())
    parts = [dask.delayed(pd.DataFrame)(batch) for batch in batches(POINTS, 250)]
    parts[14] = dask.delayed(fatal_once)(parts[14], marker)
    spread = dd.from_delayed(parts, meta=pd.DataFrame(POINTS)[:0])
    options = {"cell": 0.5, "bounds": BOUNDS, "stats": EXACT, "device": "cpu"}
    if tile:
        marker.touch()
    found, expected = gridfold.dask.grid(spread, tile=tile, **options), gridfold.grid(POINTS, **options)
    if tile:
        marker.unlink()
    expect_same(found, expected)
    assert int(marker.read_text()) in before
    if not tile:
        for name, grid in ("found", found), ("expected", expected):
            grid.save(tmp_path / f"{name}.tif")
        assert (tmp_path / "found.tif").read_bytes() == (tmp_path / "expected.tif").read_bytes()


def test_workers_that_see_the_same_gpus_take_one_each(monkeypatch):
    class Three:
        def run(self, *_, **__):
            return {"a": ("0", ("north", "")), "b": ("1", ("north", "")), "c": ("2", ("south", ""))}

    found = [gridfold.DeviceInfo(name, "", None) for name in ("cpu", "cuda:0", "cuda:1")]
    monkeypatch.setattr("gridfold.dask._worker.devices", lambda: found)
    assert [Machines({}, Three())._device(name) for name in "012"] == ["cuda:0", "cuda:1", "cuda:0"]
    assert Machines({"device": "cpu"}, Three())._device("1") == "cpu"
    del found[1:]
    assert [Machines({"device": device}, Three())._device("1") for device in ("auto", "cuda")] == ["cpu", "cuda"]


def held():
    return sum(
        row.bytes for session in sys.modules["gridfold.dask._worker"]._sessions.values() for row in session.held()
    )


def test_a_worker_uses_its_gpu_and_gives_it_back_when_idle(tiles, with_gpu, monkeypatch):
    for name, value in with_gpu.items():
        monkeypatch.setenv(name, value)
    own = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    with LocalCluster(**own) as cluster, Client(cluster, set_as_default=False) as client:
        found = gridfold.dask.grid(tiles, cell=1, client=client)
        expect_same(found, gridfold.grid(tiles, cell=1, device="cpu"))
        [opened] = client.run(lambda: list(sys.modules["gridfold.dask._worker"]._sessions)).values()
        assert len(opened) == 1 and "cuda:0" in opened[0]
        deadline = time.monotonic() + 60
        while any(client.run(held).values()):
            assert time.monotonic() < deadline
            time.sleep(0.2)


def test_errors_come_back_from_workers(tiles, client, tmp_path):
    (tmp_path / "short.laz").write_bytes((tiles / "00.laz").read_bytes()[:-900])
    with pytest.raises(gridfold.InputError, match="short.laz"):
        gridfold.dask.grid([tiles, tmp_path / "short.laz"], cell=1)
    for points, options, words in [
        (frame(), {"stats": "max(label)"}, "`label` is not numeric"),
        (frame(), {"stats": "max(lable)"}, "did you mean `label`"),
        (frame(), {"stats": "median", "tile": False}, "no state that merges"),
        (frame(), {"cell": 1e-6, "tile": 2}, "tiles of 2 cells"),
        ((da.zeros(3), da.zeros(4), da.zeros(3)), {}, "differ in length"),
        (POINTS, {}, "neither files"),
        (gridfold.Files(tiles, skip_bad=True), {}, "skip_bad"),
    ]:
        with pytest.raises(gridfold.UsageError, match=words):
            gridfold.dask.grid(points, **{"cell": 1, **options})
