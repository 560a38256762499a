"""Whole processes on the CPU, from files in the page cache to a compressed GeoTIFF."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import Array, Bench, Row, run, same
from surveys import side_by_side

TILE, CELL = "autzen_trim.laz", 3


def raster(path: Path) -> Array:
    """Deletes the file too, so that the next run does not wait for this one's to reach the disk."""
    import rasterio

    with rasterio.open(path) as file:
        values = np.asarray(file.read(1, masked=True).filled(np.nan))
    path.unlink()
    return values


def suite(bench: Bench) -> Iterator[Row]:
    out, report = bench.scratch / "out.tif", bench.scratch / "report.json"
    options = ["--cell", CELL, "--device", "cpu", "-o", out, "--report", report]

    def ours(source: Path) -> tuple[float, Array]:
        runs = [(bench.gridfold("grid", source, *options, repeats=1).seconds, raster(out)) for _ in range(3)]
        return min(runs, key=lambda one: one[0])

    las = side_by_side(bench, TILE, bench.points(5e7), "las")
    seconds, expected = ours(las)
    account = json.loads(report.read_text())
    millions, (left, bottom), (width, height) = (
        account["points"]["read"] / 1e6,
        account["grid"]["corner"],
        account["grid"]["shape"],
    )
    settings = {
        "binmode": "true",
        "resolution": CELL,
        "origin_x": left,
        "origin_y": bottom,
        "width": width,
        "height": height,
        "output_type": "max",
        "data_type": "float32",
        "gdalopts": "TILED=YES,COMPRESS=DEFLATE,ZLEVEL=1,NUM_THREADS=ALL_CPUS",
    }
    peers = [
        ("laspy and NumPy", [sys.executable, Path(__file__).with_name("laspy_grid.py"), las, CELL, out], 6),
        ("PDAL", ["pdal", "translate", las, out, *(f"--writers.gdal.{k}={v}" for k, v in settings.items())], 20),
    ]
    for name, command, target in peers:
        theirs = run(*command, repeats=2).seconds
        yield Row(
            "LAS to GeoTIFF",
            millions / seconds,
            name,
            millions / theirs,
            target=target,
            agrees=same(expected, raster(out)),
        )

    for point_format in (3, 6):
        laz = side_by_side(bench, TILE, bench.points(5e7), "laz", point_format)
        seconds, found = ours(laz)
        bare = min(bench.ask("bare_laz", path=laz)["seconds"] for _ in range(3))
        work = f"LAZ format {point_format} to GeoTIFF"
        yield Row(
            work,
            millions / seconds,
            "the laz crate, decoding only",
            millions / bare,
            target=0.9,
            agrees=same(expected, found),
        )

    once, ten_times = (
        bench.gridfold("grid", *[las] * copies, *options, repeats=1).peak_bytes / 2**20 for copies in (1, 10)
    )
    yield Row("Peak memory at 10× the points", ten_times, "the same at 1×", once, "MiB", 1.02, lower_is_better=True)
