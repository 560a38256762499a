"""Each kind of job, and what it returns."""

import json
import pickle
import subprocess
import sys

import gridfold
import numpy as np
import pandas as pd
import pytest
from support import BOUNDS, PROJECT, STATS, batches, cloud, expect_top_and_count

POINTS = cloud()
SCALED = """#pragma gridfold columns(z)
#pragma gridfold param(floor, 0.0)
#pragma gridfold table(gain)
#pragma gridfold plane(total, f64, add)
__device__ void fold(const Point& p, Cell cell, const Params& params) {
    if (p.z >= params.floor) cell.total.add(p.z * params.gain[1]);
}"""


def command(*words, **options):
    return subprocess.run(
        [sys.executable, "-m", "gridfold", *map(str, words)], capture_output=True, text=True, **options
    )


def test_the_command_gives_the_same_files(tmp_path):
    options = {"cell": 20, "bounds": (-100, 0, 900, 500), "origin": (5, 5), "radius": 15, "fill": 2, "crs": "EPSG:2154"}
    options |= {"where": "classification != 6", "first_index": 10}
    grid = gridfold.grid("synthetic:2k", stats=["low=min(z)", "max(index)"], **options)
    grid.save(tmp_path / "ours.tif", tmp_path / "ours.csv", dtype=np.float32)
    flags = [f"--{name.replace('_', '-')}={','.join(map(str, np.ravel(value)))}" for name, value in options.items()]
    outputs = ["-o", "theirs.tif", "-o", "theirs.csv", "--dtype", "f32", "--report", "report.json"]
    done = command("grid", "synthetic:2k", "--stat", "low=min(z),max(index)", *flags, *outputs, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    for kind in "tif", "csv":
        assert (tmp_path / f"ours.{kind}").read_bytes() == (tmp_path / f"theirs.{kind}").read_bytes()
    report = json.loads((tmp_path / "report.json").read_text())
    assert (grid.report.keys(), grid.report["points"]) == (report.keys(), report["points"])


def test_the_commands_exit_status():
    assert command("--version").stdout == f"gridfold {gridfold.__version__}\n"
    assert command("grid", "--no-such-flag").returncode == 2
    assert command("grid", "missing.laz", "--cell", "1", "-o", "-").returncode == 1


def test_a_grid_is_a_mapping_of_arrays_that_outlive_it():
    grid = gridfold.grid(POINTS, cell=1, stats={**STATS, 'a "name", odd': "min"})
    assert list(grid) == ["top", "n", 'a "name", odd'] and "n" in grid and "z" not in grid
    with pytest.raises(KeyError, match="top, n"):
        grid["tops"]
    counts = grid["n"]
    del grid
    counts *= 2
    assert counts.sum() == 2 * len(POINTS["x"])


def test_histograms_and_voxels():
    histogram = gridfold.grid(POINTS, axes="z", shape=7, stats="count")["count"]
    np.testing.assert_array_equal(histogram, np.histogram(POINTS["z"], 7)[0])
    voxels = gridfold.grid(POINTS, cell=(4, 4, 50), stats="count")["count"]
    edges = [np.arange(0, 101, 50), np.arange(0, 13, 4), np.arange(0, 17, 4)]
    np.testing.assert_array_equal(voxels, np.histogramdd([POINTS[name] for name in "zyx"], edges)[0])


def test_a_float32_cell_means_its_decimal():
    assert gridfold.grid(([0.3], [0], [1]), cell=np.float32(0.1)).report["grid"]["corner"] == [0.3, 0]


def test_xarray_and_plots():
    grid = gridfold.grid(POINTS, cell=2, stats=STATS, crs=2154)
    dataset = grid.to_xarray()
    assert dataset["top"].dims == ("y", "x") and dataset.attrs == {"crs": "EPSG:2154"}
    assert dataset["top"].sel(x=5, y=3) == grid["top"][1, 2]
    picture = grid.plot("n", cmap="gray").images[0]
    assert (list(picture.get_extent()), picture.origin) == ([0, 16, 0, 12], "lower")
    np.testing.assert_array_equal(picture.get_array(), grid["n"])
    assert gridfold.grid(POINTS, axes="z", cell=10, stats="count").plot().get_ylabel() == "count"
    with pytest.raises(gridfold.UsageError, match="voxels"):
        gridfold.grid(POINTS, cell=(4, 4, 4)).plot()


def test_ground_and_timeline(tmp_path):
    gridfold.grid({**POINTS, "z": np.full(5000, 2.0)}, cell=4).save(tmp_path / "ground.tif")
    grid = gridfold.grid(
        POINTS, cell=1, ground=tmp_path / "ground.tif", stats=["max(height)", "max"], timeline=tmp_path / "trace.json"
    )
    np.testing.assert_allclose(grid["max(height)"], grid["max"] - 2)
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


def test_saving_spares_the_input(tmp_path):
    (tmp_path / "points.csv").write_text("x,y,z\n1,2,3\n")
    with pytest.raises(gridfold.Error, match="points.csv"):
        gridfold.grid(tmp_path / "points.csv", cell=1).save(tmp_path / "points.csv")
    assert (tmp_path / "points.csv").read_text() == "x,y,z\n1,2,3\n"


def test_thinning(device):
    keep = gridfold.thin(tuple(POINTS.values()), cell=1, keep="highest", device=device)
    frame = pd.DataFrame(POINTS)
    assert keep.tolist() == sorted(frame.groupby([frame.x // 1, frame.y // 1]).z.idxmax())
    assert keep.report["kept"] == len(keep) and keep.centroids == {}
    assert type(keep + 1) is type(keep[:3]) is np.ndarray and isinstance(keep.max(), np.integer)


def test_centroids_and_written_points(tmp_path):
    frame = pd.DataFrame({"x": [0.25, 0.75, 1.5], "y": 0.5, "z": [1.0, 2, 4], "label": "tree"})
    with pytest.warns(UserWarning, match="`label` is not numeric"):
        keep = gridfold.thin(frame, cell=1, keep="centroid", output=tmp_path / "thin.csv")
    assert keep.tolist() == [0, 2] and keep.centroids["z"].tolist() == [1.5, 4]
    assert (tmp_path / "thin.csv").read_text() == "x,y,z\n0.5,0.5,1.5\n1.5,0.5,4\n"


def test_kernels_from_a_string_and_a_file(device, compiler, tmp_path):
    (tmp_path / "scaled.cu").write_text(SCALED)
    (tmp_path / "gain.txt").write_text("0, 3")
    expected = 3 * gridfold.grid(POINTS, cell=1, stats={"total": "sum(z where z >= 50)"})["total"]
    for kernel, gain in (SCALED, np.array([0, 3])), (tmp_path / "scaled.cu", tmp_path / "gain.txt"):
        grid = gridfold.grid(POINTS, cell=1, kernel=kernel, params={"floor": 50}, tables={"gain": gain}, device=device)
        np.testing.assert_array_equal(grid["total"], expected)
    with pytest.raises(gridfold.KernelError, match=r"kernel\.cu\W6"):
        gridfold.grid(POINTS, cell=1, kernel=SCALED.replace("p.z *", "p.oops *"), tables={"gain": [1]}, device=device)


def test_maps(device, compiler, tmp_path):
    x, z = POINTS["x"], POINTS["z"]
    with gridfold.Session(device=device, segment=999) as session:
        np.testing.assert_array_equal(session.map(POINTS, "z - x"), z - x)
        np.testing.assert_array_equal(session.map(POINTS, "z", dtype="u1"), z.astype("u1"))
        np.testing.assert_array_equal(session.map(POINTS, "z > 50", dtype=bool), z > 50)
        kernel = "#pragma gridfold columns(z)\n__device__ double map(const Point& p, const Params&) { return 2 * p.z; }"
        mapped = np.memmap(tmp_path / "out", "f4", "w+", shape=len(z))
        assert session.map(batches(POINTS, 700), kernel=kernel, out=mapped) is mapped
        np.testing.assert_array_equal(mapped, 2 * z)


def test_maps_onto_their_own_input(device):
    x, z = POINTS["x"], POINTS["z"]
    alone, beside, shifted = z.copy(), z.copy(), z.copy()
    gridfold.map({"z": alone}, "z + 1", out=alone, device=device)
    gridfold.map({"z": beside, "x": x}, "z - x", out=beside, device=device)
    gridfold.map({"z": shifted[:-1]}, "z", out=shifted[1:], device=device, segment=100)
    np.testing.assert_array_equal([alone[1:], beside[1:], shifted[1:]], [z[1:] + 1, (z - x)[1:], z[:-1]])


def test_types_are_spelt_as_numpy_spells_them(tmp_path):
    grid = gridfold.grid(POINTS, cell=1, stats="count")
    for dtype in "i8", "u2", "f4", "float64":
        grid.save(tmp_path / "a.npy", dtype=dtype)
        assert np.load(tmp_path / "a.npy").dtype == gridfold.map(POINTS, "z", dtype=dtype).dtype == np.dtype(dtype)
    assert gridfold.map({"z": [np.nan, 0, 2, np.inf]}, "z", dtype=bool).tolist() == [False, False, True, True]


def test_one_string_names_several_columns():
    assert gridfold.grid(POINTS, cell=4, axes="x, z", stats="count").report["grid"]["axes"] == ["x", "z"]


def test_maps_of_files_and_bad_maps(tmp_path):
    (tmp_path / "points.csv").write_text("x,y,z\n1,2,3\n4,5,6\n")
    assert gridfold.map(tmp_path / "points.csv", "x + z").tolist() == [4, 10]
    (tmp_path / "comma.csv").write_text('"row, from 0",x,y,z\n0,1,2,3\n1,4,5,6\n')
    assert gridfold.map(tmp_path / "comma.csv", "x + z").tolist() == [4, 10]
    for points, options, words in [
        (POINTS, {"out": np.empty(3)}, "room for 3"),
        (POINTS, {"out": np.broadcast_to(0.0, 5000)}, "writable"),
        (POINTS, {"kernel": SCALED}, "either"),
        (batches(POINTS, 9), {}, "give `out`"),
        (iter([{"z": (z := np.zeros(9))[::-1]}]), {"out": z}, "shares memory"),
        (POINTS, {"dtype": "f32"}, "NumPy type"),
    ]:
        with pytest.raises(gridfold.UsageError, match=words):
            gridfold.map(points, "z", **options)


def test_the_accumulator(device):
    with gridfold.Accumulator(cell=1, bounds=BOUNDS, stats=STATS, device=device) as accumulator:
        accumulator.push(POINTS)
        early = accumulator.snapshot()
        accumulator.push(dict(reversed(batch.items())) for batch in batches(cloud(seed=1), 999))
        late = accumulator.snapshot()
    assert accumulator.held() == []
    expect_top_and_count(early, POINTS)
    expect_top_and_count(late, {name: np.append(POINTS[name], cloud(seed=1)[name]) for name in "xyz"})
    with pytest.raises(gridfold.UsageError, match="closed"):
        accumulator.push(POINTS)
    with pytest.raises(gridfold.UsageError, match="bounds"):
        gridfold.Accumulator(cell=1)


def test_states_merge_from_memory_files_and_pickles(tmp_path):
    options = {"cell": 1, "stats": {**STATS, "first": "first"}, "crs": 2154}
    whole, parts = gridfold.grid(POINTS, **options), [gridfold.grid(part, **options) for part in batches(POINTS, 2499)]
    paths = [tmp_path / f"{at}.gridfold" for at in range(3)]
    for part, path in zip(parts, paths, strict=True):
        part.save(path)
    for given in parts, paths, [paths[0], *parts[1:]], pickle.loads(pickle.dumps(parts)):
        merged = gridfold.merge(given)
        np.testing.assert_array_equal(list(merged.values()), list(whole.values()))
        assert (merged.crs, merged.report["points"]) == ("EPSG:2154", whole.report["points"])
    with pytest.raises(gridfold.Error, match="cell"):
        gridfold.merge([whole, gridfold.grid(POINTS, **options | {"cell": 2})])
    with pytest.raises(gridfold.Error, match="median"):
        gridfold.grid(POINTS, cell=1, stats="median").to_bytes()
    paths[0].write_bytes(paths[0].read_bytes()[:-20])
    with pytest.raises(gridfold.InputError, match="0.gridfold"):
        gridfold.Grid.open(paths[0])


def test_a_plan_is_what_the_job_takes(device):
    options = {"cell": 0.01, "bounds": BOUNDS, "device": device, "memory": "8MiB"}
    plan, report = gridfold.plan(POINTS, **options), gridfold.grid(POINTS, **options).report
    assert (plan.memory, plan.grid, plan.passes) == (report["memory"], report["grid"], report["passes"])
    assert sum(row.bytes for row in plan.buffers) == sum(plan.memory.values())
    assert "1,600 cells of 0.01" in str(plan)
    assert gridfold.plan(POINTS, cell=1, keep="highest", device=device).grid["shape"] == [16, 12]


def test_bench(tmp_path):
    report = gridfold.bench(POINTS, segment=[100, 1000], repeats=1, device="cpu", stats="mean")
    assert {100, 1000} <= {setting["segment"] for setting in report["settings"]} and "recommended" in str(report)
    report.save(tmp_path / "sweep.json")
    assert json.loads((tmp_path / "sweep.json").read_text()) == dict(report)


def test_laz_is_decoded_where_it_is_told(cuda, tmp_path):
    gridfold.thin(POINTS, cell=0.5, output=tmp_path / "points.laz")
    for side in "cpu", "gpu":
        report = gridfold.grid(tmp_path / "points.laz", cell=1, device=cuda, decode=side).report
        assert report["decoded"][side] == report["points"]["read"] > 0


def test_devices(cuda):
    cpu, gpu, *_ = gridfold.devices()
    assert (cpu.name, cpu.problem, gpu.name, gpu.problem) == ("cpu", None, "cuda:0", None)


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"cell": None}, ValueError, "no size"),
        ({"shape": (2, 2)}, ValueError, "contradict"),
        ({"stat": "count"}, TypeError, "did you mean `stats`"),
        ({"cell": "1"}, TypeError, "`cell` must be a number"),
        ({"cell": -1}, ValueError, "positive"),
        ({"bounds": (0, 1)}, ValueError, "bounds"),
        ({"stats": {"top": max}}, TypeError, "`stats` must be a string"),
        ({"stats": "maks(z)"}, ValueError, "did you mean `max`"),
        ({"threads": 0}, ValueError, "`threads` must be a whole number from 1"),
        ({"fill": -1}, ValueError, "`fill`"),
        ({"memory": "lots"}, ValueError, "not a size"),
        ({"memory": 10}, MemoryError, "10 B"),
        ({"device": "tpu"}, ValueError, "no device named"),
        ({"device": "cuda:99"}, RuntimeError, "GPU"),
        ({"params": {"floor": 1}}, ValueError, "give `kernel`"),
        ({"kernel": PROJECT / "missing.cu"}, OSError, "missing.cu"),
        ({"crs": "the usual"}, ValueError, "not a CRS"),
        ({"checkpoint_every": 5}, ValueError, "give `checkpoint`"),
        ({"decode": "fast"}, ValueError, "no decoder"),
        ({"progress": "yes"}, TypeError, "`progress`"),
    ],
)
def test_bad_options(options, kind, words):
    with pytest.raises(kind, match=words) as raised:
        gridfold.grid(POINTS, **{"cell": 1, **options})
    assert isinstance(raised.value, gridfold.Error)
