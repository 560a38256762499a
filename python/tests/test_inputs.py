"""Every form of points gives the same grid, and bad ones a clear error."""

import decimal
import sqlite3
import tracemalloc
import weakref

import gridfold
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import BOUNDS, STATS, batches, cloud, expect_top_and_count, records

POINTS = cloud()


def rows(points):
    return np.column_stack(list(points.values()))


def each(change):
    return lambda points: {name: change(values) for name, values in points.items()}


def packed(points):
    """No field is aligned."""
    out = np.zeros(len(points["x"]), [("flag", "u1"), ("x", "<f8"), ("y", ">f4"), ("z", "<f8"), ("label", "S2")])
    for name, values in points.items():
        out[name] = values
    return out


def unevenly_chunked(points):
    cuts = {"x": 7, "y": len(points["y"]) // 2, "z": 0}
    return pa.table({name: pa.chunked_array(np.split(points[name], [cut])) for name, cut in cuts.items()})


IN_PLACE = {
    "dictionary": dict,
    "tuple": lambda points: tuple(points.values()),
    "list of columns": lambda points: list(points.values()),
    "N×3": rows,
    "N×3 in Fortran order": lambda points: np.asfortranarray(rows(points)),
    "strided": each(lambda values: np.repeat(values, 3)[::3]),
    "reversed": each(lambda values: values[::-1].copy()[::-1]),
    "float32": each(lambda values: values.astype("f4")),
    "float16": each(lambda values: values.astype("f2")),
    "big-endian": each(lambda values: values.astype(">f8")),
    "unaligned": each(lambda values: np.frombuffer(b"-" + values.tobytes(), offset=1)),
    "structured": records,
    "packed": packed,
    "list of tables": lambda points: list(batches(points, len(points["x"]) // 3)),
    "pandas": lambda points: pd.DataFrame(points).assign(label="tree"),
    "pandas on Arrow": lambda points: pd.DataFrame(points).astype("float64[pyarrow]"),
    "Polars": lambda points: pl.concat(map(pl.DataFrame, batches(points, len(points["x"]) // 3)), rechunk=False),
    "Arrow table": unevenly_chunked,
    "Arrow batch": pa.record_batch,
}
OTHERS = {
    "lists": each(list),
    "long double": each(lambda values: values.astype(np.longdouble)),
    "pandas extensions": lambda points: pd.DataFrame(points).astype({"x": "Float32", "y": "category"}),
    "Arrow decimals": each(lambda values: pa.array([decimal.Decimal(value) for value in values.tolist()])),
    "Arrow dictionaries": each(lambda values: pa.array(values).dictionary_encode()),
    "Arrow reader": lambda points: pa.table(points).to_reader(max_chunksize=999),
    "generator": lambda points: batches(points, 999),
    "generator of frames": lambda points: map(pd.DataFrame, batches(points, 999)),
    "generator of N×3": lambda points: map(rows, batches(points, 999)),
    "generator with empty batches": lambda points: (
        each(lambda values, end=end: values[:end])(points) for end in (0, None, 0)
    ),
    "generator in changing order": lambda points: (
        dict(sorted(batch.items(), reverse=at % 2 == 1)) for at, batch in enumerate(batches(points, 999))
    ),
}


@pytest.mark.parametrize("form", IN_PLACE | OTHERS)
def test_every_form(form, device):
    points = (IN_PLACE | OTHERS)[form](POINTS)
    expect_top_and_count(gridfold.grid(points, cell=1, stats=STATS, device=device, segment=701), POINTS)


@pytest.mark.parametrize("form", IN_PLACE)
def test_nothing_is_copied(form):
    points = IN_PLACE[form](cloud(1_000_000))
    arrow_before = pa.total_allocated_bytes()
    arrow = []
    tracemalloc.start()
    try:
        gridfold.grid(points, cell=1, device="cpu", progress=lambda _: arrow.append(pa.total_allocated_bytes()))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak + max(arrow) - arrow_before < 1_000_000


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", ">i2", "u4", "i4", ">u8", "i8"])
def test_integers(dtype):
    z = np.array([1, 0, 1, 1], dtype)
    assert gridfold.grid(([0, 0, 1, 1], np.broadcast_to(0, 4), z), cell=1, stats="sum")["sum"].tolist() == [[1, 2]]


@pytest.mark.parametrize(
    "z",
    [
        np.ma.array([9, 3, 4], mask=[1, 0, 0]),
        pa.array([None, 3, 4]),
        pa.array([None, 3.0, 4.0]),
        pl.Series([None, 3, 4]),
        pl.Series([None, 3.0, 4.0]),
        pd.Series([None, 3, 4], dtype="Int32"),
        pd.Series([None, 3, 4], dtype="category"),
        pd.Series([None, 3, 4], dtype="int8[pyarrow]"),
    ],
)
def test_nulls_are_skipped(z):
    grid = gridfold.grid({"x": [0, 0, 0], "y": [0, 0, 0], "z": z}, cell=1, stats=["count(z)", "sum"])
    assert (grid["count(z)"].item(), grid["sum"].item()) == (2, 7)


def test_memory_maps_and_paths(tmp_path):
    for at, batch in enumerate(batches(POINTS, 2500)):
        np.save(tmp_path / f"{at}.npy", rows(batch))
    paths = sorted(tmp_path.iterdir())
    for points in tmp_path, str(tmp_path / "*.npy"), paths, iter(paths), [np.load(p, mmap_mode="r") for p in paths]:
        expect_top_and_count(gridfold.grid(points, cell=1, stats=STATS), POINTS)


def test_options_of_reading(tmp_path):
    (tmp_path / "survey.txt").write_text("1;0,5;2,5;7\n2;0,5;2,5;oops\n")
    files = gridfold.Files(tmp_path / "survey.txt", columns="id,y,x,z", decimal="comma", skip_bad=True, crs=2154)
    assert (list(files.columns), files.points, files.crs) == (["id", "y", "x", "z"], None, "EPSG:2154")
    grid = gridfold.grid(files, cell=1)
    assert (grid["max(z)"].item(), grid.report["grid"]["corner"]) == (7, [2, 0])
    assert grid.report["skipped"]["bad_lines"][0]["count"] == 1


@pytest.mark.parametrize("bounds", [None, BOUNDS])
def test_a_generator_may_refill_one_buffer(device, bounds):
    points = cloud(400_000 if device == "cpu" else 40_000)

    def refilled():
        buffer = np.empty((len(points["x"]) // 4, 3))
        for batch in batches(points, len(buffer)):
            buffer[:] = rows(batch)
            yield buffer
            buffer[:] = np.nan

    grid = gridfold.grid(refilled(), cell=1, bounds=bounds, stats=STATS, device=device, threads=4, segment=4096)
    expect_top_and_count(grid, points)


def test_a_generator_runs_on_the_callers_thread():
    cursor = sqlite3.connect(":memory:").execute("values (0.5, 0.5, 1), (0.5, 0.5, 2), (1.5, 0.5, 3)")
    assert gridfold.grid((np.array([row]) for row in cursor), cell=1)["max(z)"].tolist() == [[2, 3]]


@pytest.mark.parametrize("good", [0, 1, 3])
def test_an_exception_in_a_generator_is_raised_and_frees_all(device, good):
    class Broken(Exception):
        pass

    alive = []

    def failing():
        for _ in range(good):
            yield (lambda array: alive.append(weakref.ref(array)) or array)(rows(POINTS))
        raise Broken("the scanner is unplugged")

    with gridfold.Session(device=device) as session:
        with pytest.raises(Broken, match="unplugged"):
            session.grid(failing(), cell=1, bounds=BOUNDS)
        assert [array() for array in alive] == [None] * good
        assert not [row for row in session.held() if "plane" in row.name]
        expect_top_and_count(session.grid(POINTS, cell=1, stats=STATS), POINTS)
    assert session.held() == []


@pytest.mark.parametrize(
    ("points", "words"),
    [
        ({"x": [1, 2], "y": [1, 2], "z": [1]}, "`z` has 1 values, but `x` has 2"),
        ({"x": [1], "y": [1], "z": ["tall"]}, "`z` is not numeric"),
        ({"x": [1], "y": [1], "z": 1}, r"`z` has the shape \(\)"),
        ({"x": [1], "y": [1], "z": [[[1, 2]]]}, r"`z` has the shape \(1, 1, 2\)"),
        ({"x": [1], "y": [1], "z": [[]]}, r"`z` has the shape \(1, 0\)"),
        ({"x": [[1, 2]], "y": [[1], [2]], "z": [[1, 2]]}, r"`x` gives the points the shape \(1, 2\)"),
        (pa.chunked_array([[1.0]]), "not of a table"),
        ({"x": [1, 2], "y": [1, 2], "z": [[1], [2, 3]]}, "`z` is not an array"),
        (pd.DataFrame({"x": [1], "y": [1], "z": ["tall"]}), "`z` is not numeric"),
        (pl.DataFrame({"x": [1], "y": [1], "z": ["tall"]}), "`z` is not numeric"),
        (pa.table({"x": [1], "y": [1], "z": ["tall"]}), "`z` is not numeric"),
        (pl.LazyFrame({"x": [1]}), "collect"),
        ({"x": [1], "y": [1], "zz": [1]}, "the columns are x, y, zz"),
        (np.zeros((3, 5)), "not N×3"),
        ([[1, 2, 3], [4, 5, 6], [7, 8, 9]], "rows or columns"),
        ([{"x": [1], "y": [1], "z": [1]}, {"x": [1], "y": [1]}], "batch 1 does not have"),
        ([1, 2, 3], "batch 0 is a int"),
        ({}, "no columns"),
        (None, "cannot be a NoneType"),
    ],
)
def test_bad_points(points, words, device):
    with pytest.raises(gridfold.UsageError, match=words):
        gridfold.grid(points, cell=1, bounds=BOUNDS, device=device)


def test_bad_batches_and_files(tmp_path):
    with pytest.raises(gridfold.InputError, match=r"batch 1\n.*does not have(.|\n)*f32"):
        gridfold.grid(iter([rows(POINTS), rows(POINTS).astype("f4")]), cell=1)
    with pytest.raises(gridfold.InputError, match="no points"):
        gridfold.grid(iter([]), cell=1)
    with pytest.raises(OSError, match="missing.laz"):
        gridfold.grid(tmp_path / "missing.laz", cell=1)


@pytest.mark.parametrize("bounds", [BOUNDS, None])
def test_a_null_changes_the_type_only_of_its_own_column(bounds):
    def reader():
        tables = [pa.table({**rows, "kind": pa.array([kind] * 2500, pa.uint8())}) for rows, kind in halves]
        return pa.concat_tables(tables).to_reader()

    halves = list(zip(batches(POINTS, 2500), [1, None], strict=True))
    expect_top_and_count(gridfold.grid(reader(), cell=1, bounds=bounds, stats=STATS), POINTS)
    with pytest.raises(gridfold.InputError, match=r"kind \(f64\)(.|\n)*nulls"):
        gridfold.grid(reader(), cell=1, bounds=bounds, stats="max(kind)")


def test_an_accumulators_files_may_spell_their_coordinates_differently(tmp_path):
    (tmp_path / "a.csv").write_text("Easting,Northing,z\n0.5,0.5,1\n")
    (tmp_path / "b.csv").write_text("x,y,z\n1.5,0.5,2\n")
    with gridfold.Accumulator(cell=1, bounds=(0, 0, 2, 1)) as accumulator:
        accumulator.push(tmp_path / "a.csv")
        accumulator.push(tmp_path / "b.csv")
        assert accumulator.snapshot()["max(z)"].tolist() == [[1, 2]]
