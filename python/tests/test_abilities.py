"""Each kind of job takes the engine's abilities from Python. tests/suite/abilities.rs checks them in depth."""

import json

import gridfold
import numpy as np
import pytest
from support import BOUNDS, cloud, fetch

POINTS = cloud()
COUNT = len(POINTS["z"])
GROUND_LEVEL = 2.0
TOP = POINTS["z"].max() - GROUND_LEVEL


def grid(files, machine, **options):
    result = gridfold.grid(files, cell=1, bounds=BOUNDS, stats={"top": "max(height)"}, **machine, **options)
    return np.nanmax(result["top"]), result.report


def thin(files, machine, **options):
    kept = gridfold.thin(files, cell=1, bounds=BOUNDS, keep="max(height)", **machine, **options)
    return POINTS["z"][kept].max() - GROUND_LEVEL, kept.report


def accumulate(files, machine, progress, **options):
    with gridfold.Accumulator(cell=1, bounds=BOUNDS, stats={"top": "max(height)"}, **machine, **options) as planes:
        planes.push(files, progress=progress)
        result = planes.snapshot()
    return np.nanmax(result["top"]), result.report


def map_heights(files, machine, **options):
    with gridfold.Session(**machine) as session:
        heights = session.map(files, "height", **options)
        assert len(heights) == COUNT
        return heights.max(), session.last_report


def segments(files, machine, **options):
    with gridfold.Session(**machine) as session:
        tops = [fetch(segment["height"]).max() for segment in session.segments(files, columns="height", **options)]
        return max(tops), session.last_report


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A tile of LAZ, a copy that fails once it is read, and level ground."""
    folder = tmp_path_factory.mktemp("site")
    gridfold.grid({**POINTS, "z": np.full(COUNT, GROUND_LEVEL)}, cell=4).save(folder / "ground.tif")
    assert len(gridfold.thin({**POINTS, "n": np.arange(COUNT)}, axes="n", cell=1, output=folder / "a.laz")) == COUNT
    damaged = bytearray((folder / "a.laz").read_bytes())
    middle = len(damaged) // 2
    (folder / "b.laz").write_bytes(damaged[:middle] + damaged[middle + 1000 :])
    return folder


@pytest.mark.parametrize("job", [grid, thin, accumulate, map_heights, segments])
def test_a_job_has_every_ability_at_once(job, cuda, site, tmp_path):
    seen = []
    files = gridfold.Files([site / "a.laz", site / "b.laz"], skip_bad=True)
    options = {"ground": site / "ground.tif", "progress": seen.append, "timeline": tmp_path / "trace.json"}
    top, report = job(files, {"device": cuda, "decode": "gpu"}, **options)
    assert top == pytest.approx(TOP)
    assert report["decoded"] == {"cpu": 0, "gpu": COUNT}
    assert report["off_ground"] == 0
    assert len(report["skipped"]["bad_files"]) == 1
    assert seen[-1].points == COUNT
    assert "kernel" in {event["name"] for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]}


def test_a_timeline_never_replaces_an_input(tmp_path):
    path = tmp_path / "points.csv"
    path.write_text("x,y,z\n1,2,3\n")
    for job in (lambda: gridfold.map(path, "z", timeline=path), lambda: gridfold.thin(path, cell=1, timeline=path)):
        with pytest.raises(gridfold.UsageError, match="replace the input"):
            job()
    assert path.read_text() == "x,y,z\n1,2,3\n"


def test_a_job_that_fails_leaves_no_report():
    with gridfold.Session(device="cpu") as session:
        assert session.last_report is None
        session.map(POINTS, "z")
        assert session.last_report["points"]["read"] == COUNT
        with pytest.raises(gridfold.UsageError):
            session.map(POINTS, "missing")
        assert session.last_report is None
