"""A TIN and ground classes on the CPU, from a LAS file in the page cache. Each is a whole process."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import Array, Bench, each_of
from programs import run
from surveys import ign_survey, outside_a_lake, with_ponds
from tables import Row, sizes

#: 16 copies of the IGN tile have 4.6 million points, and 5.9 million cells of this size.
POINTS = 4.6e6
CELL = 1.65
LONGEST_EDGE = 200 * CELL
TIN = ("--cell", CELL, "--stat", "dtm=tin(z where classification == 2)")


def one_las(bench: Bench, tiles: str, name: str, *options: object) -> Path:
    path = bench.scratch / name
    bench.new.gridfold("points", tiles, *options, "--device", "cpu", "-o", path)
    return path


def heights_at(raster: Path, places: Array) -> Array:
    import rasterio

    with rasterio.open(raster) as file:
        return np.array([value.filled(np.nan)[0] for value in file.sample(places, masked=True)])


def share_alike(bench: Bench, las: Path, theirs: Path, shift: float) -> float:
    """The share of some cells that agree. Each peer lays its cells out in its own way, so we make its raster again.

    The peer takes each cell's height `shift` cells to the north and the west of its centre.
    """
    import rasterio

    with rasterio.open(theirs) as file:
        rows, columns = np.random.default_rng(0).integers(0, file.shape, (5000, 2)).T
        places = np.column_stack(file.xy(rows, columns))
        offset = shift * np.array(file.res) * [-1, 1]
        bounds = np.array(file.bounds) + np.tile(offset, 2)
        layout = ["--shape", f"{file.width}x{file.height}", "--bounds", ",".join(map(repr, bounds.tolist()))]
    again = bench.scratch / "again.tif"
    bench.new.gridfold("grid", las, *layout, *TIN[2:], "--device", "cpu", "-o", again)
    differences = heights_at(again, places + offset) - heights_at(theirs, places)
    return float(np.mean(np.abs(differences[np.isfinite(differences)]) < 0.01))


def tin(bench: Bench, las: Path) -> Iterator[Row]:
    ours = bench.scratch / "tin.tif"
    seconds = bench.gridfold("TIN", "grid", las, *TIN, "--device", "cpu", "-o", ours).seconds
    if not bench.peers:
        yield Row("TIN", seconds, unit="s")
        return
    out = bench.scratch / "theirs.tif"
    others = ",".join(str(code) for code in range(256) if code != 2)
    whitebox = [f"--resolution={CELL}", f"--exclude_cls={others}", f"--max_triangle_edge_length={LONGEST_EDGE}"]
    wrench = ["-r", CELL, "--filter=Classification==2", f"--threads={os.cpu_count()}"]
    peers: list[tuple[str, float, list[object]]] = [
        ("Whitebox", 0.5, ["whitebox_tools", "-r=LidarTINGridding", f"-i={las}", f"-o={out}", *whitebox]),
        ("pdal_wrench", 0, ["pdal_wrench", "to_raster_tin", "-i", las, "-o", out, *wrench]),
    ]
    for name, shift, command in peers:
        theirs = run(*command, writes=[out]).seconds
        alike = share_alike(bench, las, out, shift)
        note = f"{alike:.1%} of cells within 1 cm; {sizes(ours, out)}"
        yield Row("TIN", seconds, name, theirs, "s", 0.5, alike > 0.99, lower_is_better=True, note=note)


def classes(bench: Bench, las: Path) -> Iterator[Row]:
    """The filters differ, so each is compared with the surveyor. Both have cells of 2 m, for a sparse tile."""
    ours = bench.scratch / "ground.las"
    options = ["--ground-cell", 2, "--device", "cpu", "-o", ours]
    seconds = bench.gridfold("Ground classes", "ground", las, *options).seconds
    if not bench.peers:
        yield Row("Ground classes", seconds, unit="s")
        return
    import laspy

    out = bench.scratch / "theirs.las"
    smrf = ["smrf", "--filters.smrf.cell=2", "--writers.las.forward=all"]
    theirs = run("pdal", "translate", las, out, *smrf, writes=[out], repeats=1).seconds
    truth, found, other = (np.array(laspy.read(path).classification) == 2 for path in (las, ours, out))
    note = f"they differ from the surveyor at {np.mean(found != truth):.1%} and {np.mean(other != truth):.1%} of points"
    yield Row("Ground classes", seconds, "PDAL's SMRF", theirs, "s", 0.1, lower_is_better=True, note=note)


def lakes(bench: Bench, las: Path, bounds: tuple[float, float, float, float]) -> Iterator[Row]:
    surveys = [
        ("TIN, half in one lake", one_las(bench, str(las), "lake.las", "--where", outside_a_lake(bounds))),
        ("TIN, half in ponds", one_las(bench, with_ponds(bench, bench.points(POINTS)).listing(), "ponds.las")),
    ]
    options = [*TIN, "--device", "cpu", "-o", bench.scratch / "tin.tif"]
    usual = bench.new.gridfold("grid", las, *options, repeats=3).seconds
    for work, survey in surveys:
        seconds = bench.new.gridfold("grid", survey, *options, repeats=3).seconds
        yield Row(work, seconds, "no lake", usual, "s", 3, lower_is_better=True)


def ten_times(bench: Bench) -> Iterator[Row]:
    """From LAZ tiles and under a limit, since without one a job takes what makes it quickest."""
    jobs: list[tuple[str, str, tuple[object, ...]]] = [
        ("TIN", "grid", TIN),
        ("Ground to a raster", "ground", ("--ground-cell", 2, "--cell", CELL)),
    ]
    report = bench.scratch / "report.json"
    for name, command, options in jobs:
        words = [*options, "--memory", "128MiB", "--device", "cpu", "--report", report, "-o", bench.scratch / "tin.tif"]
        surveys = [ign_survey(bench, times * POINTS) for times in (1, 10)]
        small, large = (bench.new.gridfold(command, survey.listing(), *words) for survey in surveys)
        work = f"{name} under 128 MiB, ten times the survey"
        note = f"{json.loads(report.read_text())['passes']} passes"
        yield Row(work, large.seconds, "a tenth", small.seconds, "s", 12, lower_is_better=True, note=note)
        peaks = [process.peak_bytes / 2**20 for process in (large, small)]
        yield Row(f"{work}: resident memory", peaks[0], "a tenth", peaks[1], "MiB", 1.1, lower_is_better=True)


def suite(bench: Bench) -> Iterator[Row]:
    survey = ign_survey(bench, POINTS)
    # PDAL's SMRF refuses the return numbers of 0 that a few of the tile's points have.
    returns = [word for name in ("return_number", "number_of_returns") for word in ("--set", f"{name}=fmax({name}, 1)")]
    las = one_las(bench, survey.listing(), "ign.las", *returns)
    yield from each_of(tin(bench, las), classes(bench, las), lakes(bench, las, survey.bounds()), ten_times(bench))
