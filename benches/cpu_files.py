"""Whole processes on the CPU, from files in the page cache to a compressed GeoTIFF."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from geotiffs import compression_like, creation_options, raster, smallest_quick_deflate
from harness import Bench, same
from programs import run
from surveys import IGN_CELL, cpu_survey, find_tile
from tables import Row, sizes

CELL = 3
#: The rasters whose sizes are compared with GDAL's: a name, a cell size for the IGN tile, and other options.
RASTERS: list[tuple[str, float, list[object]]] = [
    ("heights", IGN_CELL, ["--stat", "max(z)"]),
    ("heights, mostly empty", 1, ["--stat", "max(z)"]),
    ("mean heights", IGN_CELL, ["--stat", "mean(z)"]),
    ("filled terrain", 1, ["--stat", "min(z)", "--where", "classification == 2", "--fill", 20]),
    ("counts", IGN_CELL, ["--stat", "count"]),
    ("counts, mostly zero", 1, ["--stat", "count"]),
    ("densities", 3, ["--stat", "density"]),
]


def surface(bench: Bench, work: str, source: Path, out: Path) -> tuple[float, dict[str, Any]]:
    """Our rate in Mpt/s, and the job's report."""
    report = bench.scratch / "report.json"
    process = bench.gridfold(work, "grid", source, "--cell", CELL, "--device", "cpu", "-o", out, "--report", report)
    account = json.loads(report.read_text())
    return account["points"]["read"] / process.seconds / 1e6, account


def from_las(bench: Bench, las: Path, ours: Path) -> Iterator[Row]:
    work = "LAS to GeoTIFF"
    rate, account = surface(bench, work, las, ours)
    if not bench.peers:
        yield Row(work, rate)
        return

    compression = compression_like(ours)
    settings = {
        "binmode": "true",
        "resolution": CELL,
        "origin_x": account["grid"]["corner"][0],
        "origin_y": account["grid"]["corner"][1],
        "width": account["grid"]["shape"][0],
        "height": account["grid"]["shape"][1],
        "output_type": "max",
        "data_type": "float32",
        "gdalopts": creation_options(compression),
    }
    out = bench.scratch / "theirs.tif"
    script = Path(__file__).with_name("laspy_grid.py")
    peers = [
        ("laspy and NumPy", [sys.executable, script, las, CELL, out, creation_options(compression)], 6),
        ("PDAL", ["pdal", "translate", las, out, *(f"--writers.gdal.{k}={v}" for k, v in settings.items())], 20),
    ]
    for name, command, target in peers:
        theirs = account["points"]["read"] / run(*command, writes=[out]).seconds / 1e6
        note = f"{sizes(ours, out)} with {compression}"
        yield Row(work, rate, name, theirs, target=target, agrees=same(raster(ours), raster(out)), note=note)


def from_laz(bench: Bench, point_format: int, expected: Path) -> Iterator[Row]:
    work = f"LAZ format {point_format} to GeoTIFF"
    laz = cpu_survey(bench, bench.points(5e7), "laz", point_format)
    out = bench.scratch / "laz.tif"
    rate, account = surface(bench, work, laz, out)
    if not bench.peers:
        yield Row(work, rate)
        return
    bare = min(bench.new.ask("bare_laz", path=laz)["seconds"] for _ in range(3))
    theirs = account["points"]["read"] / bare / 1e6
    agrees = same(raster(expected), raster(out))
    yield Row(work, rate, "the laz crate, decoding only", theirs, target=0.9, agrees=agrees)


def memory(bench: Bench, las: Path) -> Iterator[Row]:
    options = ["--cell", CELL, "--device", "cpu", "-o", bench.scratch / "out.tif"]
    once = bench.new.gridfold("grid", las, *options).peak_bytes / 2**20
    ten_times = bench.gridfold("LAS ten times over", "grid", *[las] * 10, *options, repeats=1).peak_bytes / 2**20
    yield Row("Peak memory at 10× the points", ten_times, "the same at 1×", once, "MiB", 1.02, lower_is_better=True)


def file_sizes(bench: Bench) -> Iterator[Row]:
    """On one real tile, since a survey of copies would repeat itself."""
    tile = find_tile(bench, "ign_tile.laz")
    out = bench.scratch / "size.tif"
    for name, cell, options in RASTERS:
        bench.new.gridfold("grid", tile, "--cell", cell, *options, "--dtype", "f32", "--device", "cpu", "-o", out)
        work = f"GeoTIFF of {name}"
        ours = out.stat().st_size / 1024
        if not bench.peers:
            yield Row(work, ours, unit="KiB")
            continue
        size, predictor = smallest_quick_deflate(out)
        against = f"GDAL, deflate at level 1, predictor {predictor}"
        yield Row(work, ours, against, size / 1024, "KiB", 1.1, lower_is_better=True)


def suite(bench: Bench) -> Iterator[Row]:
    las = cpu_survey(bench, bench.points(5e7), "las")
    expected = bench.scratch / "las.tif"
    yield from from_las(bench, las, expected)
    for point_format in (3, 6):
        yield from from_laz(bench, point_format, expected)
    yield from memory(bench, las)
    yield from file_sizes(bench)
