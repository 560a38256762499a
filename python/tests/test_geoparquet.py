"""GeoParquet as Arrow and GEOS write it, and text that is kept."""

import json

import gridfold
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest
import shapely

XYZ = np.random.default_rng(0).uniform(0, 100, (1000, 3))
XYZ = XYZ[XYZ[:, 0].argsort()]
CORNER = {"cell": 5, "bounds": (0, 0, 15, 100), "stats": "count, max(z), sum(index)"}


class Wkb(pa.ExtensionType):
    """Arrow writes this as Parquet's own geometry type."""

    def __init__(self, crs):
        self.crs = crs
        super().__init__(pa.binary(), "geoarrow.wkb")

    def __arrow_ext_serialize__(self):
        return json.dumps({"crs": self.crs}).encode()

    @classmethod
    def __arrow_ext_deserialize__(cls, storage, serialized):
        return cls(json.loads(serialized).get("crs"))


def expect_the_points(path):
    found, expected = gridfold.grid(path, **CORNER), gridfold.grid(XYZ, **CORNER)
    for band in ("count", "max(z)", "sum(index)"):
        np.testing.assert_array_equal(found[band], expected[band])
    return found.report["skipped"].get("outside_row_groups", 0)


@pytest.mark.parametrize("flavor", ["iso", "extended"])
@pytest.mark.parametrize("byte_order", [0, 1])
@pytest.mark.parametrize("statistics", [False, True])
def test_wkb_points_are_read_and_skipped_by_their_covering(flavor, byte_order, statistics, tmp_path):
    points = shapely.set_srid(shapely.points(XYZ), 2154)
    wkb = shapely.to_wkb(points, flavor=flavor, byte_order=byte_order, include_srid=flavor == "extended")
    edges = ["xmin", "ymin", "xmax", "ymax"]
    boxes = pa.StructArray.from_arrays(list(shapely.bounds(points).T), edges)
    place = {"encoding": "WKB", "geometry_types": [], "crs": pyproj.CRS(2154).to_json_dict()}
    place["covering"] = {"bbox": {edge: ["bbox", edge] for edge in edges}}
    geo = json.dumps({"primary_column": "place", "columns": {"place": place}})
    table = pa.table({"place": wkb, "bbox": boxes}, metadata={"geo": geo})
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=100, write_statistics=statistics)
    assert expect_the_points(tmp_path / "in.parquet") == (8 if statistics else 0)
    assert gridfold.Files(tmp_path / "in.parquet").crs == "EPSG:2154"


@pytest.mark.parametrize("crs", ["EPSG:2154", "srid:2154", pyproj.CRS(2154).to_json_dict()], ids=type)
def test_parquets_own_geometry_type_has_boxes_and_a_crs(crs, tmp_path):
    places = pa.ExtensionArray.from_storage(Wkb(crs), pa.array(shapely.to_wkb(shapely.points(XYZ), flavor="iso")))
    pq.write_table(pa.table({"place": places}), tmp_path / "in.parquet", row_group_size=100)
    assert expect_the_points(tmp_path / "in.parquet") == 8
    assert gridfold.Files(tmp_path / "in.parquet").crs == "EPSG:2154"


@pytest.mark.parametrize("kind", [pa.decimal128(12, 2), pa.uint32(), pa.float32()], ids=str)
def test_row_groups_are_skipped_by_columns_of_any_type(kind, tmp_path):
    x = pa.array(np.arange(1000, dtype="i4")).cast(kind)
    pq.write_table(pa.table({"x": x, "y": np.zeros(1000)}), tmp_path / "in.parquet", row_group_size=100)
    report = gridfold.points(tmp_path / "in.parquet", bounds=(199, 0, 301, 1), output=[])
    assert (report["kept"], report["skipped"]["outside_row_groups"]) == (102, 7)


TREES = {"tag": ["007", "", None], "x": [0.5, 0.6, 1.5], "y": [0.5] * 3, "z": [1, 2, 3], "note": ["=1", 'é,"\n', "NA"]}


@pytest.mark.parametrize("form", [dict, pa.table, pd.DataFrame, pl.DataFrame, "categories", "file"])
def test_text_is_kept_from_files_and_tables(form, tmp_path):
    if form == "file":
        pq.write_table(pa.table(TREES), points := tmp_path / "in.parquet")
    elif form == "categories":
        points = pl.DataFrame(TREES).cast({"note": pl.Categorical})
    else:
        points = form(TREES)
    gridfold.points(points, keep_text=True, output=tmp_path / "all.parquet")
    assert list(pq.read_table(tmp_path / "all.parquet").to_pydict().items()) == list(TREES.items())
    kept = gridfold.thin(points, cell=1, keep="highest", keep_text=True, output=tmp_path / "thin.csv")
    assert kept.tolist() == [1, 2]
    assert (tmp_path / "thin.csv").read_text("utf-8") == 'tag,x,y,z,note\n"",0.6,0.5,2,"é,""\n"\n,1.5,0.5,3,NA\n'
    with pytest.raises(gridfold.UsageError, match="leave out `keep_text`"):
        gridfold.points(points, keep_text=True, output=tmp_path / "all.laz")
