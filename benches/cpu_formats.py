"""Each format on the CPU: max z on a 1024² grid, from a file in the page cache."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import Array, Bench, Row, best, run, same

SIDE = 1024
FIELDS = "".join(f"property float {name}\n" for name in "xyz")
PLY = "ply\nformat binary_little_endian 1.0\nelement vertex {0}\n" + FIELDS + "end_header\n"
PCD = "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH {0}\nHEIGHT 1\nPOINTS {0}\nDATA binary\n"
UNIT_SQUARE = ["--cell", 1 / SIDE, "--bounds", "0,0,1,1"]
# Projected coordinates in centimetres, as a survey has them.
WEST, SOUTH = 637_000, 851_000
SURVEY = ["--cell", 1, "--bounds", f"{WEST},{SOUTH},{WEST + SIDE},{SOUTH + SIDE}"]


class Timing:
    """The quickest of several runs of `gridfold grid`."""

    def __init__(self, bench: Bench, *words: object, repeats: int = 5) -> None:
        out, report = bench.scratch / "out.npy", bench.scratch / "report.json"
        runs = []
        for _ in range(repeats):
            out.unlink(missing_ok=True)
            report.unlink(missing_ok=True)
            process = bench.gridfold("grid", *words, "--device", "cpu", "-o", out, "--report", report, repeats=1)
            runs.append((process, json.loads(report.read_text())))
        self.process = min(process.seconds for process, _ in runs)
        self.job = min(float(account["seconds"]) for _, account in runs)
        self.mebibytes = max(process.peak_bytes for process, _ in runs) / 2**20
        self.grid: Array = np.load(out).reshape(SIDE, SIDE)


def highest(x: Array, y: Array, z: Array) -> Array:
    grid = np.full(SIDE * SIDE, np.nan)
    np.fmax.at(grid, (y - SOUTH).astype(int) * SIDE + (x - WEST).astype(int), z)
    return grid.reshape(SIDE, SIDE)


def survey(points: int) -> dict[str, Array]:
    random = np.random.default_rng(1)
    spans = {"x": (WEST, SIDE), "y": (SOUTH, SIDE), "z": (400, 200)}
    return {name: random.integers(100 * low, 100 * (low + size), points) / 100 for name, (low, size) in spans.items()}


def scaling(bench: Bench, name: str, write: Callable[[Path, int], object], *options: object) -> Iterator[Row]:
    """`write` makes a file of so many points."""
    path, timings = bench.scratch / "scaling", []
    for points in (bench.points(2e6), bench.points(2e7)):
        write(path, points)
        timings.append(Timing(bench, path, *options, repeats=3))
    path.unlink()
    small, large = timings
    work, against = f"{name} at 10× the size", "the same at 1×"
    yield Row(work, large.process, against, small.process, "s", 10, lower_is_better=True)
    yield Row(work, large.mebibytes, against, small.mebibytes, "MiB", 1.1, lower_is_better=True)


def text(bench: Bench) -> Iterator[Row]:
    import polars
    import rasterio

    def write(path: Path, points: int) -> None:
        polars.DataFrame(survey(points)).write_csv(path, float_precision=2)

    points, path, out = bench.points(2e7), bench.scratch / "points.csv", bench.scratch / "pdal.tif"
    write(path, points)
    ours, millions = Timing(bench, path, *SURVEY), points / 1e6
    schema = dict.fromkeys("xyz", polars.Float64)
    seconds, table = best(partial(polars.read_csv, path, schema=schema, quote_char=None))
    agrees = same(ours.grid, highest(*(np.asarray(table[name]) for name in "xyz")))
    work = "CSV, whole process"
    yield Row(work, millions / ours.process, "Polars, only reading", millions / seconds, target=1, agrees=agrees)

    settings = {"binmode": "true", "resolution": 1, "origin_x": WEST, "origin_y": SOUTH, "width": SIDE, "height": SIDE}
    options = [f"--writers.gdal.{key}={value}" for key, value in {**settings, "output_type": "max"}.items()]
    seconds = run("pdal", "translate", path, out, *options, repeats=1).seconds
    with rasterio.open(out) as file:
        agrees = same(ours.grid, file.read(1, masked=True).filled(np.nan)[::-1])
    yield Row(work, millions / ours.process, "PDAL", millions / seconds, target=10, agrees=agrees)
    path.unlink()
    yield from scaling(bench, "CSV", write, *SURVEY)


def binary(bench: Bench) -> Iterator[Row]:
    """Both sides are the job's own time, since a job on arrays has no process to start and no file to write."""
    points, path = bench.points(5e7), bench.scratch / "points"
    bench.ask("make", points=points, double=False, scan=False)
    rows = np.stack(bench.arrays(points), axis=1)
    expected = bench.grid(device="cpu", side=SIDE, stat="max")

    def records(header: str, path: Path, points: int) -> None:
        with path.open("wb") as file:
            file.write(header.format(points).encode())
            rows[:points].tofile(file)

    def array(order: Any, path: Path, points: int) -> None:
        with path.open("wb") as file:
            np.save(file, np.asarray(rows[:points], order=order))

    formats: list[tuple[str, Callable[[Path, int], None], list[object]]] = [
        ("PLY", partial(records, PLY), UNIT_SQUARE),
        ("PCD", partial(records, PCD), UNIT_SQUARE),
        ("NPY by row", partial(array, "C"), UNIT_SQUARE),
        ("NPY by column", partial(array, "F"), UNIT_SQUARE),
        ("Raw records", partial(records, ""), [*UNIT_SQUARE, "--raw", "x,y,z"]),
    ]
    for name, write, options in formats:
        write(path, points)
        ours = Timing(bench, path, *options)
        in_memory = max(points / bench.ask("fold", device="cpu", side=SIDE, stat="max")["seconds"] for _ in range(5))
        agrees = same(ours.grid, expected)
        yield Row(
            f"{name}, f32", points / ours.job / 1e6, "arrays in memory", in_memory / 1e6, target=0.7, agrees=agrees
        )
        path.unlink()
        yield from scaling(bench, name, write, *options)


def parquet(bench: Bench) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    def write(path: Path, points: int, compression: str = "snappy") -> None:
        table = pyarrow.table({**survey(points), "unused": np.arange(points)})
        pyarrow.parquet.write_table(table, path, compression=compression)

    points, path = bench.points(2e7), bench.scratch / "points.parquet"
    for compression in ("snappy", "zstd"):
        write(path, points, compression)
        ours, millions = Timing(bench, path, *SURVEY), points / 1e6
        reads = [partial(pyarrow.parquet.read_table, path, columns=list("xyz"), memory_map=m) for m in (False, True)]
        seconds, table = min((best(read) for read in reads), key=lambda one: one[0])
        agrees = same(ours.grid, highest(*(np.asarray(table[name]) for name in "xyz")))
        work = f"Parquet, {compression}, whole process"
        yield Row(work, millions / ours.process, "PyArrow, only reading", millions / seconds, target=0.8, agrees=agrees)
        # Planes this small stay in cache, which shows how much of the time is the reader's.
        coarse = bench.gridfold("grid", path, "--cell", 32, *SURVEY[2:], "--device", "cpu", "-o", "-", repeats=5)
        yield Row("The same into 32² cells", millions / coarse.seconds, "PyArrow, only reading", millions / seconds)
    path.unlink()
    yield from scaling(bench, "Parquet", write, *SURVEY)


def suite(bench: Bench) -> Iterator[Row]:
    for part in (text, binary, parquet):
        yield from part(bench)
