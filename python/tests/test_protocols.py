"""Points that other libraries hand over: Arrow streams, DLPack on the host, and laspy's `LasData`."""

import sys
import tracemalloc

import gridfold
import laspy
import numpy as np
import pyarrow as pa
import pyproj
import pytest
from support import BOUNDS, STATS, batches, cloud, expect_top_and_count

POINTS = cloud()


class Stream:
    """It has nothing but the protocol, as a database's result may."""

    def __init__(self, schema, parts):
        self.reader = pa.RecordBatchReader.from_batches(schema, parts)

    def __arrow_c_stream__(self, requested_schema=None):
        return self.reader.__arrow_c_stream__(requested_schema)


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


@pytest.mark.parametrize("bounds", [None, BOUNDS])
def test_an_arrow_stream_is_read_a_batch_at_a_time(device, bounds):
    held = []

    def parts():
        for part in batches(POINTS, 500):
            held.append(pa.total_allocated_bytes())
            yield pa.record_batch({**part, "label": ["a tree" * 200] * 500})

    schema = pa.record_batch({**POINTS, "label": [""] * 5000}).schema
    expect_top_and_count(
        gridfold.grid(Stream(schema, parts()), cell=1, bounds=bounds, stats=STATS, device=device), POINTS
    )
    assert len(held) == 10 and max(held) - held[0] < 3 * 500 * 1200


def test_an_empty_arrow_stream_has_its_columns():
    stream = Stream(pa.schema(dict.fromkeys("uv", pa.float32())), [])
    assert gridfold.grid(stream, axes="u", cell=1, bounds=(0, 2), stats="count(v)")["count(v)"].tolist() == [0, 0]


def test_an_arrow_stream_says_what_to_install(monkeypatch):
    stream = Stream(pa.schema({"x": pa.float32()}), [])
    monkeypatch.delitem(sys.modules, "pyarrow")
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(ImportError, match="`arrow` extra"):
        gridfold.grid(stream, cell=1)


@pytest.mark.parametrize(
    "form",
    [
        lambda points: {name: OnlyDlpack(np.repeat(values, 2)[::2]) for name, values in points.items()},
        lambda points: tuple(map(OnlyDlpack, points.values())),
        lambda points: OnlyDlpack(np.column_stack(list(points.values()))),
    ],
)
def test_dlpack_on_the_host(form):
    expect_top_and_count(gridfold.grid(form(POINTS), cell=1, stats=STATS), POINTS)


def survey(point_format, points=3000):
    """A tenth of the points are on the edges of cells of 0.1, where scaling in floats would move some."""
    random = np.random.default_rng(point_format)
    las = laspy.create(point_format=point_format, file_version="1.4" if point_format > 5 else "1.2")
    las.header.scales, las.header.offsets = [0.01, 0.01, 0.001], [650_000, 6_860_000, 100]
    las.header.add_crs(pyproj.CRS(2154))
    las.add_extra_dim(laspy.ExtraBytesParams("width", "u2", scales=[0.1], offsets=[0.0]))
    las.X, las.Y, las.Z = random.integers(0, 300, (3, points))
    las.classification = random.integers(1, 8, points)
    las.withheld = random.random(points) < 0.1
    las.width = random.integers(0, 100, points) / 10
    return las


@pytest.mark.parametrize(("point_format", "name"), [(1, "survey.las"), (6, "survey.laz")])
def test_las_data_gives_the_same_answer_as_its_file(point_format, name, device, tmp_path):
    made = survey(point_format)
    made.write(tmp_path / name)
    job = {"cell": 0.1, "stats": "count, mean(z), max(width), max(classification)", "where": "not withheld"}
    expected = gridfold.grid(tmp_path / name, **job, device=device)
    assert pyproj.CRS(expected.crs) == pyproj.CRS(2154)
    for las in made, laspy.read(tmp_path / name), [made[:1000], made[1000:]]:
        found = gridfold.grid(las, **job, device=device)
        assert (found.crs, found.report["grid"]) == (expected.crs, expected.report["grid"])
        for band in expected:
            np.testing.assert_array_equal(found[band], expected[band])


def test_las_data_is_read_as_it_now_is(tmp_path):
    """Its header still has the old box, and its CRS is in an extended record."""
    las = survey(6)
    las.update_header()
    las.evlrs = laspy.vlrs.vlrlist.VLRList(las.header.vlrs.extract("WktCoordinateSystemVlr"))
    las.X[:10] += 100_000
    moved = gridfold.grid(las, cell=10, bounds=(651_000, 6_860_000, 651_010, 6_860_010), stats="count")
    assert moved["count"].item() == 10 and pyproj.CRS(moved.crs) == pyproj.CRS(2154)
    assert gridfold.grid(las, cell=100, crs=32631).crs == "EPSG:32631"
    kept = gridfold.thin(las, cell=1, keep="first", output=tmp_path / "thin.laz")
    assert laspy.read(tmp_path / "thin.laz").points.array.tobytes() == las.points.array[kept].tobytes()
    np.testing.assert_array_equal(gridfold.map(las, "classification"), las.classification)


def test_las_data_is_not_copied():
    las = survey(6, 500_000)
    tracemalloc.start()
    try:
        assert gridfold.grid(las, cell=1, stats="count", device="cpu")["count"].sum() == 500_000
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


def test_las_data_in_batches_is_told_what_to_do():
    first, second = survey(1), survey(1)
    with pytest.raises(gridfold.UsageError, match="the file's path"):
        gridfold.grid(iter([first]), cell=1)
    second.change_scaling(scales=np.array(first.header.scales) / 10)
    with gridfold.Accumulator(shape=(1, 1), bounds=(0, 0, 1, 1)) as accumulator:
        accumulator.push(first)
        with pytest.raises(gridfold.Error, match="`x` has another scale or offset"):
            accumulator.push(second)
