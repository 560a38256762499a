"""Parquet as Arrow writes it."""

import random
from decimal import Decimal

import gridfold
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


@pytest.mark.parametrize(
    "kind", [pa.decimal128(38, 18), pa.decimal128(18, 11), pa.decimal128(38, 30), pa.decimal256(60, 40)], ids=str
)
@pytest.mark.parametrize("as_integer", [False, True])
def test_a_decimal_is_the_nearest_float(kind, as_integer, tmp_path):
    draw = random.Random(0).randrange
    values = [Decimal(f"{draw(-(10**kind.precision) + 1, 10**kind.precision)}e-{kind.scale}") for _ in range(500)]
    values += [500000 + Decimal(tenths) / 10 for tenths in range(500)]
    table = pa.table({"x": np.arange(len(values)), "y": np.zeros(len(values)), "z": pa.array(values, kind)})
    pq.write_table(table, tmp_path / "in.parquet", store_decimal_as_integer=as_integer)
    for points in (tmp_path / "in.parquet", table):
        assert list(gridfold.grid(points, cell=1)["max(z)"][0]) == [float(value) for value in values]


def test_a_page_that_fails_its_checksum_is_damage(tmp_path):
    path, z = tmp_path / "in.parquet", np.arange(100) + 0.125
    plain = {"compression": None, "use_dictionary": False, "write_page_checksum": True}
    pq.write_table(pa.table({"x": 0 * z, "y": 0 * z, "z": z}), path, **plain)
    assert gridfold.grid(path, cell=1, stats="sum")["sum"].item() == z.sum()
    path.write_bytes(path.read_bytes().replace(z[40].tobytes(), z[41].tobytes()))
    with pytest.raises(gridfold.InputError, match=r"(?s)in\.parquet.*checksum"):
        gridfold.grid(path, cell=1, stats="sum")


def test_a_missing_time_is_nan(tmp_path):
    times = np.array([70, "NaT", 90], "datetime64[ms]")
    pq.write_table(pa.table({"x": [0, 0, 0], "y": [0, 0, 0], "time": pa.array(times)}), tmp_path / "in.parquet")
    assert gridfold.grid(tmp_path / "in.parquet", cell=1, stats="mean=mean(time)")["mean"].item() == 80


def test_the_error_for_a_column_of_text_has_its_own_lines():
    with pytest.raises(gridfold.UsageError, match="is not numeric\n  it holds <U3\n  help: "):
        gridfold.grid(np.zeros(2, [("x", "f8"), ("y", "f8"), ("z", "U3")]), cell=1)
