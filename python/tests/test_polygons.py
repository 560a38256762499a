"""`clip` and `zones`, against shapely and NumPy."""

import datetime
import json

import dask.array as da
import gridfold
import gridfold.dask
import numpy as np
import pyarrow.parquet as pq
import pyproj
import pytest
import rasterio
import shapefile
import shapely
from scipy import stats
from support import command, examples, python

WEST, SOUTH = 700_000, 6_600_000


def cloud(points=20_000):
    random = np.random.default_rng(0)
    x, y, z = random.random((3, points)) * 100
    return {"x": WEST + x, "y": SOUTH + y, "z": z}


def plots(count=30):
    """Discs that overlap, of which some have holes and some are in several parts."""
    random = np.random.default_rng(1)
    centres = shapely.points(random.random((count, 2)) * 100 + (WEST, SOUTH))
    discs = shapely.buffer(centres, random.uniform(3, 20, count))
    discs[::3] = shapely.difference(discs[::3], shapely.buffer(centres[::3], 2))
    discs[::4] = shapely.difference(discs[::4], shapely.box(WEST, SOUTH + 49, WEST + 100, SOUTH + 51))
    return list(discs)


def collection(geometries, properties):
    features = zip(geometries, properties, strict=True)
    return {
        "type": "FeatureCollection",
        "features": [{"type": "Feature", "geometry": shape, "properties": own} for shape, own in features],
    }


def test_a_clipped_raster_has_the_points_and_the_cells_that_shapely_finds_inside(device, tmp_path):
    points, area = cloud(), shapely.union_all(plots(8))
    grid = gridfold.grid(points, cell=2, clip=area, stats={"n": "count"}, device=device)

    is_inside = shapely.contains_xy(area, points["x"], points["y"])
    assert grid.report["points"]["used"] == is_inside.sum() > 1000
    assert grid.report["points"]["outside"] == (~is_inside).sum()
    x, y = grid.centres.values()
    edges = [np.append(centres - 1, centres[-1] + 1) for centres in (y, x)]
    expected = np.histogram2d(points["y"][is_inside], points["x"][is_inside], edges)[0]
    assert expected.sum() == is_inside.sum()
    expected[~shapely.contains_xy(area, *np.meshgrid(x, y))] = np.nan
    np.testing.assert_array_equal(grid["n"], expected)
    grid.save(tmp_path / "n.tif", dtype="u2")
    with rasterio.open(tmp_path / "n.tif") as raster:
        np.testing.assert_array_equal(raster.read(1, masked=True).astype(float).filled(np.nan)[::-1], expected)

    kept = gridfold.thin(points, cell=1e-3, clip=area, device=device)
    np.testing.assert_array_equal(kept, np.flatnonzero(is_inside))


def test_zones_have_the_statistics_that_numpy_gives_for_shapelys_points(device):
    points, zones = cloud(), plots()
    bands = {"n": "count", "density": "density", "p95": "p95(h)", "skew": "skew(h)", "std": "std(h)"}
    rows = gridfold.grid(points, zones=zones, stats=bands, derive={"h": "z * z"}, where="z > 10", device=device)

    heights = [points["z"][shapely.contains_xy(zone, points["x"], points["y"])] for zone in zones]
    heights = [z[z > 10] ** 2 for z in heights]
    np.testing.assert_array_equal(rows["n"], [len(h) for h in heights])
    np.testing.assert_allclose(rows["density"], rows["n"] / shapely.area(zones), rtol=1e-9)
    for name, function in ("p95", lambda h: np.percentile(h, 95)), ("skew", stats.skew), ("std", np.std):
        np.testing.assert_allclose(rows[name], [function(h) for h in heights], rtol=1e-9)
    assert rows.report["passes"] == 1


def test_a_shapefile_and_its_geojson_give_the_same_rows_in_every_format(tmp_path):
    zones = plots(5)
    with shapefile.Writer(tmp_path / "plots", shapefile.POLYGONM, encoding="latin1") as writer:
        for name, *kind in ("name", "C"), ("n", "N", 9), ("ha", "F", 19, 11), ("wet", "L"), ("seen", "D"):
            writer.field(name, *kind)
        for number, zone in enumerate(zones):
            rings = shapely.get_rings(shapely.get_parts(zone))
            writer.polym([[(x, y, 1) for x, y in ring.coords] for ring in rings])
            writer.record("Forêt", number, 1234.56789, number > 0, datetime.date(2024, 5, 31))
        writer.null()
        writer.record("", None, None, None, None)
    (tmp_path / "plots.prj").write_text(pyproj.CRS(2154).to_wkt("WKT1_ESRI"))
    points = cloud(2000)
    np.save(tmp_path / "in.npy", np.column_stack(list(points.values())))
    job = "grid in.npy --stat count,density --zones"
    text, _ = command(f"{job} plots.shp --crs EPSG:2154 -o - -o rows.parquet -o rows.geojson", tmp_path)

    table = pq.read_table(tmp_path / "rows.parquet")
    assert [str(kind) for kind in table.schema.types] == [
        "string",
        "int64",
        "double",
        "bool",
        "string",
        "double",
        "double",
    ]
    first, *_, last = rows = table.to_pylist()
    assert list(first.values())[:5] == ["Forêt", 0, 1234.56789, False, "2024-05-31"]
    assert list(last.values()) == [None] * 5 + [0, None]
    counts = [shapely.contains_xy(zone, points["x"], points["y"]).sum() for zone in zones]
    np.testing.assert_allclose([row["density"] for row in rows[:5]], counts / shapely.area(zones), rtol=1e-9)
    assert text.splitlines()[1].startswith(f"Forêt,0,1234.56789,false,2024-05-31,{counts[0]},")
    features = json.loads((tmp_path / "rows.geojson").read_text(encoding="utf-8"))["features"]
    assert [feature["properties"] for feature in features] == rows
    assert shapely.equals([shapely.geometry.shape(each["geometry"]) for each in features[:5]], zones).all()
    assert "Lambert" in command(f"{job} plots.shp --crs EPSG:32631 -o -", tmp_path, status=1)[1]


class Frame:
    """Like a GeoDataFrame, which has its system beside its GeoJSON."""

    def __init__(self, geojson, crs):
        self.__geo_interface__, self.crs = geojson, crs


def test_polygons_come_in_many_forms_and_a_session_sees_them_change(tmp_path):
    points, (first, second) = cloud(2000), plots(2)
    properties = [{"b": np.int64(3), "a": np.nan, "count": datetime.date(2024, 5, 31)}, {"a": np.float32(0.5)}]
    geojson = collection([first, second], properties)
    expected = [shapely.contains_xy(zone, points["x"], points["y"]).sum() for zone in (first, second)]
    path = tmp_path / "plots.geojson"
    with gridfold.Session(device="cpu") as session:
        rows = session.grid(points, zones=Frame(geojson, pyproj.CRS(2154)), crs=2154, stats="count")
        assert rows.attributes == {"b": [3, None], "a": [None, 0.5], "stored_count": ["2024-05-31", None]}
        assert rows["count"].tolist() == expected
        for zone, count in zip((first, second), expected, strict=True):
            path.write_text(shapely.to_geojson(zone))
            for form in path, zone, [zone], shapely.to_geojson(zone), shapely.geometry.mapping(zone):
                assert session.grid(points, zones=form, stats="count")["count"].tolist() == [count]
        with pytest.raises(gridfold.Error, match="plots.geojson"):
            session.grid(points, zones=path).save(path)
        with pytest.raises(gridfold.InputError, match="4326"):
            session.grid(points, zones=Frame(geojson, "EPSG:4326"), crs=2154)
        with pytest.raises(gridfold.UsageError, match="`zones` and `cell` contradict"):
            session.grid(points, zones=first, cell=1)
        with pytest.raises(gridfold.UsageError, match="`fill=` cannot be used with zones"):
            session.grid(points, zones=first, fill=1)
        with pytest.raises(gridfold.UsageError, match="__geo_interface__"):
            session.grid(points, cell=1, clip=3)


@pytest.mark.parametrize("tile", [False, 8])
@pytest.mark.parametrize("cells", [{"cell": 2}, {"shape": (9, 7)}])
def test_dask_clips_as_one_machine_does_though_some_parts_miss_the_polygons(tile, cells):
    points = cloud(4000)
    order = np.argsort(points["x"])
    parts = {name: da.from_array(values[order], 1000) for name, values in points.items()}
    job = {**cells, "stats": {"n": "count", "top": "max(z)"}, "fill": 1, "device": "cpu"}
    area = shapely.Point(WEST + 10, SOUTH + 50).buffer(25)
    expected, found = gridfold.grid(points, clip=area, **job), gridfold.dask.grid(parts, clip=area, tile=tile, **job)
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name])
    with pytest.raises(gridfold.InputError, match="longitude and latitude"):
        gridfold.dask.grid(parts, clip=shapely.box(3, 46, 4, 47), tile=tile, **job)


def test_the_example_in_the_manual(tmp_path):
    python("\n".join(examples("docs/polygons.md")), folder=tmp_path)
    assert {"plots.parquet", "site.tif"} <= {path.name for path in tmp_path.iterdir()}
