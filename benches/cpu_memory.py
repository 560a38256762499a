"""Peak resident memory of each command and each output on the CPU, beside the limit and 32 MiB."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from harness import Bench, each_of
from programs import Failed
from tables import Row

MIB = 2**20
LIMIT_MIB = 64
#: For the program itself, its threads and its writers.
BESIDES_MIB = 32

GRID_FORMATS = ["tif", "png", "npy", "npz", "csv", "parquet", "gridfold"]
POINT_FORMATS = ["las", "laz", "ply", "csv", "parquet", "npy"]
#: These store every cell, which is too much for a vast grid.
ARRAY_FORMATS = ["npy", "npz"]
STATISTICS = ["--stat", "max,mean,count"]


def cloud(bench: Bench, points: float) -> str:
    return f"synthetic:{bench.points(points)}"


def cell(bench: Bench, full_size: float) -> float:
    """A cell size at which a cell has as many points at any scale."""
    return float(f"{full_size / bench.scale**0.5:.3g}")


def without(formats: list[str], *left_out: str) -> list[str]:
    return [name for name in formats if name not in left_out]


def peaks(bench: Bench, name: str, formats: list[str], *job: object) -> Iterator[Row]:
    """A row for each format. One that fails does not hide the others."""
    for extension in formats:
        work = f"{name}, to .{extension}"
        out = bench.scratch / f"limited.{extension}"
        try:
            ours = bench.gridfold(work, *job, "--memory", f"{LIMIT_MIB}MiB", "-o", out, repeats=1)
        except Failed as failure:
            yield Row(work, None, note=str(failure))
            continue
        out.unlink()
        allowed = LIMIT_MIB + BESIDES_MIB
        against = f"the limit and {BESIDES_MIB} MiB"
        note = f"{ours.seconds:.1f} s"
        yield Row(work, ours.peak_bytes / MIB, against, allowed, "MiB", 1, lower_is_better=True, note=note)


def made(bench: Bench, name: str, *job: object) -> Path:
    """An input that `gridfold grid` makes with no limit."""
    path = bench.scratch / name
    bench.new.gridfold("grid", *job, "--device", "cpu", "-o", path)
    return path


def grids(bench: Bench) -> Iterator[Row]:
    grid = ["grid", cloud(bench, 4e6), "--device", "cpu", "--cell"]
    yield from peaks(bench, "grid, dense", GRID_FORMATS, *grid, cell(bench, 0.7), *STATISTICS)
    yield from peaks(bench, "grid, in windows", GRID_FORMATS, *grid, cell(bench, 0.35), *STATISTICS)
    yield from peaks(bench, "grid, sparse", without(GRID_FORMATS, *ARRAY_FORMATS), *grid, cell(bench, 0.05))
    yield from peaks(bench, "grid with --fill", GRID_FORMATS, *grid, cell(bench, 0.3), "--fill", 2)
    # A quantile has no state that can be saved.
    formats = without(GRID_FORMATS, "gridfold")
    yield from peaks(bench, "grid with a quantile", formats, *grid, cell(bench, 0.5), "--stat", "p90")


def ground(bench: Bench) -> Iterator[Row]:
    points = cloud(bench, 2e6)
    dtm = made(bench, "memory-dtm.tif", points, "--cell", cell(bench, 0.2), "--stat", "min")
    job = ["grid", points, "--device", "cpu", "--cell", cell(bench, 0.6), "--ground", dtm]
    yield from peaks(bench, "grid with --ground", GRID_FORMATS, *job, "--stat", "max(height),count")
    dtm.unlink()


def merges(bench: Bench) -> Iterator[Row]:
    fine = ["--cell", cell(bench, 0.05), *STATISTICS]
    stray_point = bench.scratch / "memory-stray.csv"
    stray_point.write_text("x,y,z\n500,20000,1\n")
    dense = made(bench, "memory-dense.gridfold", cloud(bench, 6e6), "--cell", cell(bench, 0.4), *STATISTICS)
    sparse = made(bench, "memory-sparse.gridfold", cloud(bench, 3e6), *fine)
    stray = made(bench, "memory-stray.gridfold", stray_point, *fine)
    small = made(bench, "memory-small.gridfold", cloud(bench, 5e4), *fine)
    yield from peaks(bench, "merge, dense", GRID_FORMATS, "merge", dense)
    yield from peaks(bench, "merge, sparse", without(GRID_FORMATS, *ARRAY_FORMATS), "merge", sparse)
    listed = without(GRID_FORMATS, "tif", *ARRAY_FORMATS)
    yield from peaks(bench, "merge, unevenly spread", listed, "merge", sparse, stray)
    yield from peaks(bench, "merge of 200 states", listed, "merge", sparse, *[small] * 199)
    for path in (stray_point, dense, sparse, stray, small):
        path.unlink()


def thinning(bench: Bench) -> Iterator[Row]:
    thin = ["thin", cloud(bench, 6e6), "--device", "cpu", "--cell"]
    size = cell(bench, 0.2)
    yield from peaks(bench, "thin, cells", POINT_FORMATS, *thin, size)
    yield from peaks(bench, "thin, voxels", POINT_FORMATS, *thin, f"{size},{size},{size}")
    yield from peaks(bench, "thin, centroids", POINT_FORMATS, *thin, size, "--keep", "centroid")


def suite(bench: Bench) -> Iterator[Row]:
    return each_of(grids(bench), ground(bench), merges(bench), thinning(bench))
