"""A session's repeated job is not parsed again and needs no thread, and still sees whatever has changed."""

import gc
import weakref

import gridfold
import numpy as np
import pytest
from gridfold import _prepared, _specs
from support import BOUNDS, STATS, cloud, expect_top_and_count

POINTS = cloud()
JOB = {"cell": 1, "bounds": BOUNDS}
KERNEL = """#pragma gridfold param(weight, 1.0)
#pragma gridfold table(gain)
#pragma gridfold plane(total, f64, add)
__device__ void fold(const Point&, Cell cell, const Params& params) {
    cell.total.add(SIGN params.weight * params.gain[0]);
}
"""


@pytest.fixture
def parsed(monkeypatch):
    """The options of each job that has been parsed."""
    seen, parse = [], _specs.job
    monkeypatch.setattr(_specs, "job", lambda options, **rest: seen.append(options) or parse(options, **rest))
    return seen


def test_frames_are_parsed_once_and_each_has_its_own_answer(device, parsed):
    frames, shown = [cloud(2000 + 100 * seed, seed) for seed in range(6)], []
    with gridfold.Session(device=device) as session:
        grids = [session.grid(frame, **JOB, stats=dict(STATS), progress=shown.append) for frame in frames]
        assert len(parsed) == 1
        for grid, frame in zip(grids, frames, strict=True):
            expect_top_and_count(grid, frame)
        assert {each.points for each in shown} >= {len(frame["x"]) for frame in frames}
        with pytest.raises(gridfold.UsageError, match="no column named `z`"):
            session.grid({"x": [1], "y": [1]}, **JOB, stats=STATS)
        expect_top_and_count(session.grid({a: b.astype("f4") for a, b in POINTS.items()}, **JOB, stats=STATS), POINTS)


def test_options_that_are_equal_in_python_can_be_different_jobs():
    with gridfold.Session(device="cpu") as session:
        stats = {"a": "count", "b": "max"}
        assert list(session.grid(POINTS, cell=1, stats=stats)) == ["a", "b"]
        stats["a"] = stats.pop("a")
        assert list(session.grid(POINTS, cell=1, stats=stats)) == ["b", "a"]
        for cell in np.float32(0.1), float(np.float32(0.1)):
            assert session.grid(POINTS, cell=cell).report["grid"]["cell"][0] == float(str(cell))
        assert list(session.grid(POINTS, cell=1, stats=(each for each in ["count"]))) == ["count"]
        with pytest.raises(gridfold.UsageError, match="must be a number"):
            session.grid(POINTS, cell=True, stats=stats)


def test_params_and_tables_may_change_with_each_frame(device, compiler, parsed):
    gain = np.ones(1)
    with gridfold.Session(device=device) as session:
        for params in {"weight": 2}, {"weight": 3}, None, {"weight": 5}:
            gain += 1
            grid = session.grid(POINTS, **JOB, kernel=KERNEL.replace("SIGN", ""), params=params, tables={"gain": gain})
            assert grid["total"].sum() == 5000 * gain[0] * (params["weight"] if params else 1)
    assert len(parsed) == 1


@pytest.mark.parametrize("in_header", [False, True])
def test_an_edited_kernel_is_read_again(compiler, in_header, tmp_path):
    with gridfold.Session(device="cpu") as session:
        for sign in "++-":
            definition = f"#define SIGN {sign}\n"
            (tmp_path / "sign.h").write_text(definition)
            (tmp_path / "k.cu").write_text(('#include "sign.h"\n' if in_header else definition) + KERNEL)
            grid = session.grid(POINTS, **JOB, kernel=tmp_path / "k.cu", tables={"gain": [1]})
            assert grid["total"].sum() == int(f"{sign}5000")


def test_a_raster_is_read_again_only_if_it_may_have_changed(parsed, monkeypatch, tmp_path):
    def level(height):
        return gridfold.grid({**POINTS, "z": np.full(5000, height)}, cell=4, stats={"level": "max"})

    def looked_up(raster):
        return session.grid(POINTS, cell=100, stats="max(level)", lookup=raster)["max(level)"].item()

    path, first, second = tmp_path / "level.tif", level(1), level(2)
    array = first.to_xarray()["level"].copy()
    with gridfold.Session(device="cpu") as session:
        monkeypatch.setattr(_prepared, "SETTLED", 1e9)
        assert [grid.save(path) or looked_up(path) for grid in (first, second)] == [1, 2]
        monkeypatch.setattr(_prepared, "SETTLED", -1e9)
        parsed.clear()
        assert [looked_up(raster) for raster in (path, path, first, first, second)] == [2, 2, 1, 1, 2]
        assert len(parsed) == 3
        assert [looked_up(path), first.save(path) or looked_up(path)] == [2, 1]
        assert [looked_up(array), array.values.fill(7) or looked_up(array)] == [1, 7]

        assert looked_up(second) == 2
        kept = weakref.ref(second)
        del second
        parsed.clear()
        session.release()
        gc.collect()
        assert kept() is None


def test_a_repeated_job_that_grows_can_still_be_interrupted():
    def interrupt(progress):
        if 0 < progress.points < progress.total:
            raise KeyboardInterrupt

    with gridfold.Session(device="cpu") as session:
        for _ in range(5):
            session.grid(dict.fromkeys("xyz", np.ones(100)), **JOB)
        with pytest.raises(KeyboardInterrupt):
            session.grid(dict.fromkeys("xyz", np.broadcast_to(1.0, 10**10)), **JOB, progress=interrupt)
        assert session.grid(dict.fromkeys("xyz", np.ones(100)), **JOB).report["points"]["used"] == 100
