"""Which inputs are in one coordinate system, and what PROJ, GDAL and laspy find in each output."""

import json

import gridfold
import las
import laspy
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest
import rasterio
import rioxarray  # noqa: F401 (it adds `rio` to xarray)
import tifffile
from support import command

US_FOOT = 1200 / 3937
MISSISSIPPI_IN_FEET = {1024: 1, 3072: 26995, 3076: 9003}
NAVD88_IN_FEET = {1024: 1, 3072: 26910, 4096: 5703, 4099: 9003}


def wkt(crs, form="WKT1_GDAL"):
    return pyproj.CRS(crs).to_wkt(form)


def tiles(folder, *systems):
    return [las.write(folder / f"{number}.las", crs) for number, crs in enumerate(systems)]


def raster_crs(path):
    with rasterio.Env(GTIFF_REPORT_COMPD_CS=True), rasterio.open(path) as raster:
        return pyproj.CRS(raster.crs.to_wkt())


def geoparquet(path, **column):
    column = {"encoding": "point", "geometry_types": ["Point Z"], **column}
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    table = pa.table({"geometry": [{"x": 0.5, "y": 0.5, "z": 1.0}]})
    pq.write_table(table.replace_schema_metadata({"geo": json.dumps(geo)}), path)
    return path


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (26910, wkt(26910, "WKT1_ESRI")),
        (7415, wkt(7415)),
        (7415, wkt("EPSG:28992+5709", "WKT2_2019")),
        ({1024: 1, 3072: 26910, 4096: 5103, 4099: 9001}, {1024: 1, 3072: 26910, 4096: 5703, 4099: 9001}),
        (MISSISSIPPI_IN_FEET, 2255),
        ('LOCAL_CS["Quarry",UNIT["metre",1]]', 'LOCAL_CS["Quarry",UNIT["metre",1]]'),
        (2154, None),
    ],
    ids=range(7),
)
def test_one_system_in_two_spellings_joins(first, second, tmp_path):
    paths = tiles(tmp_path, first, second)
    assert gridfold.grid(paths, cell=2, stats="count")["count"].sum() == 8
    assert gridfold.merge([gridfold.grid(path, cell=2, stats="count") for path in paths])["count"].sum() == 8


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (wkt("+proj=utm +zone=10 +datum=NAD27"), wkt("+proj=utm +zone=10 +datum=NAD83"), "their datum"),
        (wkt(5698, "WKT2_2019"), wkt(5699, "WKT2_2019"), "their vertical datum"),
        (NAVD88_IN_FEET, {**NAVD88_IN_FEET, 4099: 9001}, "their unit of height"),
        (MISSISSIPPI_IN_FEET, 26995, "their unit"),
        (26910, 26911, "their projection"),
        (26910, wkt("+proj=utm +zone=10 +ellps=GRS80"), "cannot tell"),
    ],
    ids=range(6),
)
def test_other_systems_are_refused_until_one_is_named(first, second, cause, tmp_path):
    paths = tiles(tmp_path, first, second)
    parts = [gridfold.grid(path, cell=2) for path in paths]
    for job in (lambda **crs: gridfold.grid(paths, cell=2, **crs), lambda **crs: gridfold.merge(parts, **crs)):
        with pytest.raises(gridfold.InputError, match=f"(?s){cause}.*`crs=`"):
            job()
        assert job(crs=2154).crs == "EPSG:2154"
    for number, part in enumerate(parts):
        part.save(tmp_path / f"{number}.gridfold")
    assert cause in command("merge 0.gridfold 1.gridfold -o out.tif", tmp_path, 1)[1]
    command("merge 0.gridfold 1.gridfold --crs EPSG:2154 -o out.tif", tmp_path)
    assert raster_crs(tmp_path / "out.tif").to_epsg() == 2154


def test_an_input_that_says_little_does_not_bridge_two_that_differ(tmp_path):
    with pytest.raises(gridfold.InputError, match="vertical datum"):
        gridfold.Files(tiles(tmp_path, 2154, wkt(5698), wkt(5699)))


def test_geoparquet_states_its_system(tmp_path):
    lambert, utm = (geoparquet(tmp_path / f"{n}.parquet", crs=pyproj.CRS(n).to_json_dict()) for n in (2154, 32631))
    assert gridfold.Files([lambert, *tiles(tmp_path, 2154)]).crs == "EPSG:2154"
    with pytest.raises(gridfold.InputError, match="different coordinate reference systems"):
        gridfold.Files([lambert, utm])
    assert gridfold.Files(geoparquet(tmp_path / "default.parquet")).crs == "EPSG:4326"
    assert gridfold.Files(geoparquet(tmp_path / "unknown.parquet", crs=None)).crs is None


def handed_on(source, folder):
    """The system that each output of a job has, as other libraries read it."""
    grid = gridfold.grid(source, cell=1)
    for name in ("grid.tif", "grid.parquet", "grid.gridfold"):
        grid.save(folder / name)
    gridfold.thin(source, cell=1, output=folder / "points.parquet")
    grid.to_xarray(north_up=True)["max(z)"].rio.to_raster(folder / "rio.tif")
    texts = {
        name: pq.read_metadata(folder / name).metadata[b"crs"].decode() for name in ("grid.parquet", "points.parquet")
    }
    texts |= {"Grid": grid.crs, "Files": gridfold.Files(source).crs, "xarray": grid.to_xarray().attrs["crs"]}
    texts["state"] = gridfold.Grid.open(folder / "grid.gridfold").crs
    systems = {name: pyproj.CRS(text) for name, text in texts.items()}
    return systems | {name: raster_crs(folder / name) for name in ("grid.tif", "rio.tif")}


def test_every_output_has_a_code_in_the_unit_that_was_stated(tmp_path):
    def place(crs):
        return pyproj.Transformer.from_crs(4269, crs, always_xy=True).transform(-90.2, 32.3)

    expected = np.array(place(26995)) / US_FOOT
    for name, crs in handed_on(las.write(tmp_path / "in.las", MISSISSIPPI_IN_FEET), tmp_path).items():
        assert np.allclose(place(crs), expected, rtol=0, atol=0.001), name


def test_every_output_keeps_the_vertical_part(tmp_path):
    for name, crs in handed_on(las.write(tmp_path / "in.las", NAVD88_IN_FEET), tmp_path).items():
        horizontal, vertical = crs.sub_crs_list
        assert horizontal.to_epsg() == 26910 and vertical.datum.name == "North American Vertical Datum 1988", name
        assert vertical.axis_info[0].unit_conversion_factor == pytest.approx(US_FOOT, rel=1e-9), name
    assert "in m, with heights in US ft" in command("info in.las", tmp_path)[0]
    stated = json.loads(command("info in.las --json", tmp_path)[0])["crs"]
    assert (stated["unit"], stated["vertical_unit"], stated["text"]) == ("m", "US ft", "EPSG:26910+6360")


def test_every_output_has_the_definition_of_keys_with_no_code(tmp_path):
    keys = {1024: 1, 1026: "Site grid", 2048: 4258, 3072: 32767, 3074: 32767, 3075: 1, 3076: 9001}
    keys |= {3080: 7.25, 3081: 0.0, 3082: 1234.0, 3083: -5e6, 3092: 0.9999}
    expected = pyproj.Proj("+proj=tmerc +lon_0=7.25 +x_0=1234 +y_0=-5e6 +k=0.9999 +ellps=GRS80")(8, 50)
    for name, crs in handed_on(las.write(tmp_path / "in.las", keys), tmp_path).items():
        assert np.allclose(pyproj.Proj(crs)(8, 50), expected, rtol=0, atol=0.001), name


@pytest.mark.parametrize(
    ("crs", "more"),
    [
        (wkt(26910), []),
        (wkt(26910, "WKT2_2019"), []),
        (wkt(26910, "WKT1_ESRI"), []),
        (f'COMPD_CS["Projected",{wkt(26910)}],{wkt(5703)}]', []),
        ({1024: 1, 3072: 32767}, [las.wkt_record(wkt(26910))]),
        (None, [las.record("LASF_Projection", 4224, wkt(26910, "WKT2_2019").encode() + b"\0")]),
    ],
    ids=["WKT 1", "WKT 2", "ESRI", "a misplaced bracket", "beside user-defined keys", "PDAL's record"],
)
def test_a_raster_from_wkt_has_the_key_of_its_code(crs, more, tmp_path):
    gridfold.grid(las.write(tmp_path / "in.las", crs, more), cell=1).save(tmp_path / "out.tif")
    with tifffile.TiffFile(tmp_path / "out.tif") as raster:
        assert raster.geotiff_metadata["ProjectedCSTypeGeoKey"] == 26910
    assert raster_crs(tmp_path / "out.tif").to_2d().to_epsg() == 26910


@pytest.mark.parametrize("given", ["EPSG:9377", wkt(9377, "WKT2_2019")], ids=["code", "WKT"])
@pytest.mark.parametrize("stated", [26910, wkt(26910)], ids=["LAS 1.2", "LAS 1.4"])
def test_thinning_with_a_crs_replaces_every_record_of_the_old_one(stated, given, tmp_path):
    old = pyproj.CRS(26910)
    more = [las.record("PDAL", 4225, old.to_json().encode()), las.record("liblas", 2112, old.to_wkt().encode())]
    more += [las.record("LASF_Projection", 4224, old.to_wkt().encode()), las.record("other", 7, b"kept")]
    gridfold.thin(las.write(tmp_path / "in.las", stated, more), cell=1, crs=given, output=tmp_path / "out.las")
    header = laspy.read(tmp_path / "out.las").header
    # WKT 1, PROJ's own too, does not say that this system lists its northing first.
    assert header.parse_crs() in (pyproj.CRS(9377), pyproj.CRS(wkt(9377)))
    assert {record.record_id for record in header.vlrs} == {7, 34735 if stated == 26910 else 2112}


def test_a_ground_is_compared_by_meaning(tmp_path):
    points = las.write(tmp_path / "in.las", wkt("EPSG:26910+5703", "WKT2_2019"))

    def heights(crs):
        place = {"crs": crs, "transform": rasterio.Affine(2, 0, 0, 0, -2, 2)}
        with rasterio.open(tmp_path / "dtm.tif", "w", "GTiff", 1, 1, 1, dtype="float32", **place) as raster:
            raster.write(np.ones((1, 1, 1), "f4"))
        return gridfold.grid(points, cell=2, ground=tmp_path / "dtm.tif", stats="top=max(height)")["top"].item()

    assert heights("EPSG:26910") == heights(wkt(26910, "WKT1_ESRI")) == heights("EPSG:26910+5703") == 3
    for other in ("EPSG:26710", "EPSG:26910+7968"):
        with pytest.raises(gridfold.InputError, match="datum"):
            heights(other)


@pytest.mark.parametrize("centres", [[0.5, 1.5, 2.5], [7.5]])
def test_xarray_has_nodata_and_can_be_north_up(centres, tmp_path):
    points = {"x": [0.5, 1.5], "y": [centres[0], centres[-1]], "z": [1, 2]}
    grid = gridfold.grid(points, cell=1, stats="top=max(z)", crs=2154)
    assert list(grid.to_xarray().y) == centres
    grid.save(tmp_path / "ours.tif")
    grid.to_xarray(north_up=True)["top"].rio.to_raster(tmp_path / "theirs.tif")
    with rasterio.open(tmp_path / "ours.tif") as ours, rasterio.open(tmp_path / "theirs.tif") as theirs:
        assert (theirs.transform, theirs.crs) == (ours.transform, ours.crs) and np.isnan(theirs.nodata)
        np.testing.assert_array_equal(theirs.read(), ours.read())
