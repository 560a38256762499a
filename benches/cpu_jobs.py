"""Order statistics, thinning, a very large grid and a very small job, on the CPU."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from cpu_files import TILE, raster
from harness import Array, Bench, Row, best, run
from surveys import side_by_side

MIB = 2**20


def median(bench: Bench) -> Iterator[Row]:
    from scipy.stats import binned_statistic_2d

    points, side = bench.points(1e7), 1024
    bench.ask("make", points=points, double=True, scan=False)
    x, y, z = bench.arrays(points, double=True)
    seconds, theirs = best(lambda: binned_statistic_2d(y, x, z, "median", side, [[0, 1], [0, 1]]).statistic, 1)
    ours = bench.rate(device="cpu", side=side, stat="median")
    agrees = bool(
        np.allclose(bench.grid(device="cpu", side=side, stat="median"), theirs, rtol=1e-15, atol=0, equal_nan=True)
    )
    yield Row("median, f64, 1024²", ours, "SciPy", points / seconds / 1e6, target=15, agrees=agrees)


def thinning(bench: Bench) -> Iterator[Row]:
    import laspy

    source, out, cell = side_by_side(bench, TILE, bench.points(1e7), "laz", 6), bench.scratch / "thin.laz", 3
    cloud = laspy.read(source)
    # PDAL centres a voxel on the first point. Ours are put a hair from the same place, so that no point is on an edge.
    origin = ",".join(f"{axis[0] - cell / 2 - 0.001:.3f}" for axis in (cloud.x, cloud.y, cloud.z))
    millions = len(cloud) / 1e6
    del cloud

    def kept() -> Array:
        records = np.asarray(laspy.read(out).points.array)
        out.unlink()
        return records

    options = [
        f"--filters.voxeldownsize.cell={cell}",
        "--filters.voxeldownsize.mode=first",
        "--writers.las.forward=all",
    ]
    theirs, expected = run("pdal", "translate", source, out, "voxeldownsize", *options, repeats=1), kept()
    for rule, target in (("first", 2), ("highest", 1.3)):
        ours = bench.gridfold(
            "thin",
            source,
            "--cell",
            f"{cell},{cell},{cell}",
            "--origin",
            origin,
            "--keep",
            rule,
            "--device",
            "cpu",
            "-o",
            out,
            repeats=1,
        )
        # A point exactly on an edge falls either way in PDAL, so the counts agree only nearly.
        agrees, work = abs(len(kept()) / len(expected) - 1) < 1e-3, f"Voxel thinning, {rule}, LAZ to LAZ"
        yield Row(work, millions / ours.seconds, "PDAL, first", millions / theirs.seconds, target=target, agrees=agrees)
        yield Row(work, ours.peak_bytes / MIB, "PDAL, first", theirs.peak_bytes / MIB, "MiB", 1, lower_is_better=True)


def radius(bench: Bench) -> Iterator[Row]:
    source, out = side_by_side(bench, TILE, 1, "las"), bench.scratch / "radius.tif"
    area = ["--cell", 5, "--bounds", "636000.003,848935.003,637180.003,849500.003", "--radius", 7]
    ours = bench.gridfold("grid", source, *area, "--stat", "idw", "--dtype", "f64", "-o", out)
    expected = raster(out)
    settings = {
        "resolution": 5,
        "radius": 7,
        "origin_x": 636000.003,
        "origin_y": 848935.003,
        "width": 236,
        "height": 113,
        "output_type": "idw",
    }
    theirs = run("pdal", "translate", source, out, *(f"--writers.gdal.{k}={v}" for k, v in settings.items()))
    agrees = bool(np.allclose(expected, raster(out), rtol=1e-9, equal_nan=True))
    yield Row(
        "idw within a radius, 110,000 points", ours.seconds * 1e3, "PDAL", theirs.seconds * 1e3, "ms", None, agrees
    )
    ours, started = bench.gridfold("grid", source, "--cell", 3, "-o", out), run("pdal", "--version")
    yield Row(
        "max, 110,000 points", ours.seconds * 1e3, "PDAL's start", started.seconds * 1e3, "ms", 1, lower_is_better=True
    )


def large_grid(bench: Bench) -> Iterator[Row]:
    out = bench.scratch / "large.tif"
    job = [f"synthetic:{bench.points(2e8)}", "--shape", "40000x40000", "--bounds", "0,0,1000,1000", "--memory", "1GiB"]
    ours = bench.gridfold("grid", *job, "--device", "cpu", "-o", out, repeats=1)
    out.unlink()
    work = f"40,000² to GeoTIFF under 1 GiB, in {ours.seconds:.0f} s"
    yield Row(work, ours.peak_bytes / MIB, "the limit and 128 MiB", 1024 + 128, "MiB", 1, lower_is_better=True)


def suite(bench: Bench) -> Iterator[Row]:
    for part in (median, radius, thinning, large_grid):
        yield from part(bench)
