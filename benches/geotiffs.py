"""Reads GeoTIFFs, and compares the size of ours with what GDAL makes of the same values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from harness import Array, best

#: GDAL's lossless settings for floats, up to those that are far slower for little gain.
COMPRESSIONS = [
    "COMPRESS=NONE",
    "COMPRESS=PACKBITS",
    "COMPRESS=LZW",
    "COMPRESS=LERC",
    "COMPRESS=DEFLATE,ZLEVEL=1",
    "COMPRESS=DEFLATE,ZLEVEL=1,PREDICTOR=2",
    "COMPRESS=DEFLATE,ZLEVEL=1,PREDICTOR=3",
    "COMPRESS=DEFLATE,ZLEVEL=6",
    "COMPRESS=ZSTD,ZSTD_LEVEL=1",
    "COMPRESS=ZSTD,ZSTD_LEVEL=1,PREDICTOR=2",
    "COMPRESS=ZSTD,ZSTD_LEVEL=1,PREDICTOR=3",
    "COMPRESS=ZSTD,ZSTD_LEVEL=3",
]
#: Files whose sizes are within this ratio count as alike.
ALIKE = 1.05


@dataclass
class Compression:
    setting: str
    size: int
    seconds: float


def creation_options(setting: str) -> str:
    """All that a peer passes to GDAL."""
    return f"TILED=YES,NUM_THREADS=ALL_CPUS,{setting}"


def raster(path: Path) -> Array:
    import rasterio

    with rasterio.open(path) as file:
        return np.asarray(file.read(1, masked=True).filled(np.nan))


def rewriter(ours: Path) -> Callable[[str], int]:
    """A function that has GDAL write our first band under a setting, and returns that file's size."""
    import rasterio

    with rasterio.open(ours) as file:
        values = file.read(1)
        layout = {key: file.profile[key] for key in ("driver", "width", "height", "count", "dtype", "transform")}

    def write(setting: str) -> int:
        options = dict(option.split("=") for option in creation_options(setting).split(","))
        with rasterio.MemoryFile() as memory:
            with memory.open(**layout, **options) as file:
                file.write(values, 1)
            return len(memory)

    return write


def smallest_quick_deflate(ours: Path) -> tuple[int, int]:
    """The size of our raster under GDAL's deflate at level 1 with its best predictor, and that predictor."""
    write = rewriter(ours)
    return min((write(f"COMPRESS=DEFLATE,ZLEVEL=1,PREDICTOR={predictor}"), predictor) for predictor in (1, 2, 3))


def compression_like(ours: Path) -> str:
    """Writes our raster under each setting, and takes the file nearest to ours in size.

    If a quicker setting gives a file that is no larger than that one, the peer gets it instead.
    """
    write = rewriter(ours)
    tried = []
    for setting in COMPRESSIONS:
        seconds, size = best(partial(write, setting), 2)
        tried.append(Compression(setting, size, seconds))
    nearest = min(tried, key=lambda trial: abs(np.log(trial.size / ours.stat().st_size)))
    small_enough = [trial for trial in tried if trial.size <= nearest.size * ALIKE]
    return min(small_enough, key=lambda trial: trial.seconds).setting
