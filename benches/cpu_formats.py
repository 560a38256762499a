"""Each format on the CPU: max z on a 1024² grid, from a file in the page cache."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from geotiffs import raster
from harness import Array, Bench, best, each_of, rate_of, same
from programs import run
from tables import Row, sizes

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

    def __init__(self, bench: Bench, name: str, *words: object, repeats: int = 5) -> None:
        self.out = bench.scratch / "out.npy"
        report = bench.scratch / "report.json"
        options = ["--device", "cpu", "-o", self.out, "--report", report]
        runs = []
        for _ in range(repeats):
            report.unlink(missing_ok=True)
            process = bench.gridfold(name, "grid", *words, *options, repeats=1)
            runs.append((process, json.loads(report.read_text())))
        self.process = min(process.seconds for process, _ in runs)
        self.job = min(float(account["seconds"]) for _, account in runs)
        self.mebibytes = max(process.peak_bytes for process, _ in runs) / 2**20
        self.grid: Array = np.load(self.out).reshape(SIDE, SIDE)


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
        timings.append(Timing(bench, f"{name}, {points:,} points", path, *options, repeats=3))
    path.unlink()
    small, large = timings
    work, against = f"{name} at 10× the size", "the same at 1×"
    yield Row(work, large.process, against, small.process, "s", 10, lower_is_better=True)
    yield Row(work, large.mebibytes, against, small.mebibytes, "MiB", 1.1, lower_is_better=True)


def write_csv(path: Path, points: int) -> None:
    import pyarrow
    import pyarrow.csv

    centimetres = pyarrow.decimal128(9, 2)
    table = pyarrow.table({name: pyarrow.array(values).cast(centimetres) for name, values in survey(points).items()})
    with path.open("wb") as file:
        file.write(b"x,y,z\n")
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


def text_peers(work: str, path: Path, millions: float, ours: Timing) -> Iterator[Row]:
    import polars

    schema = dict.fromkeys("xyz", polars.Float64)
    seconds, table = best(partial(polars.read_csv, path, schema=schema, quote_char=None))
    agrees = same(ours.grid, highest(*(np.asarray(table[name]) for name in "xyz")))
    yield Row(work, millions / ours.process, "Polars, only reading", millions / seconds, target=1, agrees=agrees)

    # Both sides write f64 with no compression.
    out = path.with_name("pdal.tif")
    settings = {"binmode": "true", "resolution": 1, "origin_x": WEST, "origin_y": SOUTH, "width": SIDE, "height": SIDE}
    options = [f"--writers.gdal.{key}={value}" for key, value in {**settings, "output_type": "max"}.items()]
    seconds = run("pdal", "translate", path, out, *options, writes=[out], repeats=1).seconds
    agrees = same(ours.grid, raster(out)[::-1])
    note = sizes(ours.out, out)
    yield Row(work, millions / ours.process, "PDAL", millions / seconds, target=10, agrees=agrees, note=note)


def text(bench: Bench) -> Iterator[Row]:
    work = "CSV, whole process"
    points = bench.points(2e7)
    path = bench.scratch / "points.csv"
    write_csv(path, points)
    ours = Timing(bench, work, path, *SURVEY)
    if bench.peers:
        yield from text_peers(work, path, points / 1e6, ours)
    else:
        yield Row(work, points / ours.process / 1e6)
    path.unlink()
    yield from scaling(bench, "CSV", write_csv, *SURVEY)


def binary(bench: Bench) -> Iterator[Row]:
    """Both sides are the job's own time, since a job on arrays has no process to start and no file to write."""
    points, path = bench.points(5e7), bench.scratch / "points"
    bench.make(points)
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
        work = f"{name}, f32"
        ours = Timing(bench, work, path, *options)
        in_memory = max(rate_of(bench.new.ask("fold", device="cpu", side=SIDE, stat="max")) for _ in range(5))
        agrees = same(ours.grid, expected)
        yield Row(work, points / ours.job / 1e6, "arrays in memory", in_memory, target=0.7, agrees=agrees)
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
        work = f"Parquet, {compression}, whole process"
        millions = points / 1e6
        ours = Timing(bench, work, path, *SURVEY)
        # Planes this small stay in cache, which shows how much of the time is the reader's.
        coarsely = ["--cell", 32, *SURVEY[2:], "--device", "cpu", "-o", "-"]
        coarse = bench.gridfold(f"{work}, into 32² cells", "grid", path, *coarsely, repeats=5)
        if not bench.peers:
            yield Row(work, millions / ours.process)
            yield Row("The same into 32² cells", millions / coarse.seconds)
            continue
        reads = [partial(pyarrow.parquet.read_table, path, columns=list("xyz"), memory_map=m) for m in (False, True)]
        seconds, table = min((best(read) for read in reads), key=lambda one: one[0])
        agrees = same(ours.grid, highest(*(np.asarray(table[name]) for name in "xyz")))
        yield Row(work, millions / ours.process, "PyArrow, only reading", millions / seconds, target=0.7, agrees=agrees)
        yield Row("The same into 32² cells", millions / coarse.seconds, "PyArrow, only reading", millions / seconds)
    path.unlink()
    yield from scaling(bench, "Parquet", write, *SURVEY)


def suite(bench: Bench) -> Iterator[Row]:
    return each_of(text(bench), binary(bench), parquet(bench))
