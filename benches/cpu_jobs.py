"""Order statistics, thinning, a very large grid and a very small job, on the CPU."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from geotiffs import compression_like, creation_options, raster
from harness import Bench, best, each_of
from programs import run
from surveys import cpu_survey
from tables import Row, sizes

MIB = 2**20
VOXEL = 3


def median(bench: Bench) -> Iterator[Row]:
    work = "median, f64, 1024²"
    points = bench.points(1e7)
    side = 1024
    bench.make(points, double=True)
    ours = bench.rate(device="cpu", side=side, stat="median")
    if not bench.peers:
        yield Row(work, ours)
        return

    from scipy.stats import binned_statistic_2d

    x, y, z = bench.arrays(points, double=True)
    seconds, theirs = best(lambda: binned_statistic_2d(y, x, z, "median", side, [[0, 1], [0, 1]]).statistic, 1)
    found = bench.grid(device="cpu", side=side, stat="median")
    agrees = bool(np.allclose(found, theirs, rtol=1e-15, atol=0, equal_nan=True))
    yield Row(work, ours, "SciPy", points / seconds / 1e6, target=15, agrees=agrees)


def count(path: Path) -> int:
    import laspy

    return len(laspy.read(path))


def pdal_origin(source: Path) -> str:
    """PDAL centres a voxel on the first point. Ours are put a hair from there, so that no point is on an edge."""
    import laspy

    with laspy.open(source) as file:
        first = file.read_points(1)
    return ",".join(f"{axis[0] - VOXEL / 2 - 0.001:.3f}" for axis in (first.x, first.y, first.z))


def thinning(bench: Bench) -> Iterator[Row]:
    """LAZ has no levels of compression, and both sides keep the input's point format and scale."""
    source = cpu_survey(bench, bench.points(1e7), "laz", 6)
    out = bench.scratch / "thin.laz"
    job = ["thin", source, "--cell", f"{VOXEL},{VOXEL},{VOXEL}", "--device", "cpu", "-o", out]
    targets = {"first": 2, "highest": 1.3}
    name = "Voxel thinning, {}, LAZ to LAZ"
    if not bench.peers:
        for rule in targets:
            work = name.format(rule)
            yield Row(work, bench.gridfold(work, *job, "--keep", rule, repeats=2).seconds, unit="s")
        return

    expected = bench.scratch / "pdal.laz"
    options = [
        f"--filters.voxeldownsize.cell={VOXEL}",
        "--filters.voxeldownsize.mode=first",
        "--writers.las.forward=all",
    ]
    theirs = run("pdal", "translate", source, expected, "voxeldownsize", *options, writes=[expected], repeats=2)
    millions = count(source) / 1e6
    for rule, target in targets.items():
        work = name.format(rule)
        ours = bench.gridfold(work, *job, "--keep", rule, "--origin", pdal_origin(source), repeats=2)
        row = Row(work, millions / ours.seconds, "PDAL, first", millions / theirs.seconds, target=target)
        # A point exactly on an edge falls either way in PDAL, so the counts agree only nearly.
        row.agrees = abs(count(out) / count(expected) - 1) < 1e-3
        row.note = sizes(out, expected)
        yield row
        yield Row(work, ours.peak_bytes / MIB, "PDAL, first", theirs.peak_bytes / MIB, "MiB", 1, lower_is_better=True)


def radius(bench: Bench) -> Iterator[Row]:
    work = "idw within a radius, 110,000 points"
    source = cpu_survey(bench, 1, "las")
    out = bench.scratch / "radius.tif"
    area = ["--cell", 5, "--bounds", "636000.003,848935.003,637180.003,849500.003", "--radius", 7]
    ours = bench.gridfold(work, "grid", source, *area, "--stat", "idw", "--dtype", "f64", "-o", out).seconds * 1e3
    if not bench.peers:
        yield Row(work, ours, unit="ms")
        return

    compression = compression_like(out)
    settings = {
        "resolution": 5,
        "radius": 7,
        "origin_x": 636000.003,
        "origin_y": 848935.003,
        "width": 236,
        "height": 113,
        "output_type": "idw",
        "gdalopts": creation_options(compression),
    }
    expected = bench.scratch / "pdal.tif"
    options = [f"--writers.gdal.{key}={value}" for key, value in settings.items()]
    theirs = run("pdal", "translate", source, expected, *options, writes=[expected]).seconds * 1e3
    agrees = bool(np.allclose(raster(out), raster(expected), rtol=1e-9, equal_nan=True))
    note = f"{sizes(out, expected)} with {compression}"
    yield Row(work, ours, "PDAL", theirs, "ms", agrees=agrees, note=note)


def small_job(bench: Bench) -> Iterator[Row]:
    work = "max, 110,000 points"
    source = cpu_survey(bench, 1, "las")
    ours = bench.gridfold(work, "grid", source, "--cell", 3, "-o", bench.scratch / "small.tif").seconds * 1e3
    if not bench.peers:
        yield Row(work, ours, unit="ms")
        return
    yield Row(work, ours, "PDAL's start", run("pdal", "--version").seconds * 1e3, "ms", 1, lower_is_better=True)


def large_grid(bench: Bench) -> Iterator[Row]:
    side = int(40_000 * bench.scale**0.5)
    work = f"{side:,}² to GeoTIFF under 1 GiB"
    out = bench.scratch / "large.tif"
    job = [f"synthetic:{bench.points(2e8)}", "--shape", f"{side}x{side}", "--bounds", "0,0,1000,1000"]
    ours = bench.gridfold(work, "grid", *job, "--memory", "1GiB", "--device", "cpu", "-o", out, repeats=1)
    out.unlink()
    work += f", in {ours.seconds:.0f} s"
    yield Row(work, ours.peak_bytes / MIB, "the limit and 128 MiB", 1024 + 128, "MiB", 1, lower_is_better=True)


def suite(bench: Bench) -> Iterator[Row]:
    return each_of(median(bench), radius(bench), small_job(bench), thinning(bench), large_grid(bench))
