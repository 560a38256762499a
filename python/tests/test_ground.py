"""`ground` on a made-up hillside, whose points laspy writes and reads."""

import dask.array
import gridfold
import laspy
import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray
from support import examples, python


def hillside():
    """Points on the plane z = x / 10, and on a roof in the middle. Also returns which are ground."""
    x, y = np.random.default_rng(0).uniform(0, 40, (2, 3000))
    is_ground = np.maximum(abs(x - 20), abs(y - 20)) > 6
    return {"x": x, "y": y, "z": x / 10 + 6 * ~is_ground}, is_ground


def test_arrays_and_tables_get_a_class_for_each_point(device):
    points, is_ground = hillside()
    classes = gridfold.ground(points, window=8, device=device)
    assert classes.dtype == np.uint8
    np.testing.assert_array_equal(classes, np.where(is_ground, 2, 1))

    table = pd.DataFrame({**points, "Classification": 6, "label": "text"})
    with gridfold.Session(device=device) as session:
        classes = session.ground(table, window=8, where="y < 30")
        assert session.last_report["passes"] >= 2
    np.testing.assert_array_equal(classes, np.where(is_ground & (points["y"] < 30), 2, 6))
    assert gridfold.ground({name: values.reshape(50, 60) for name, values in points.items()}).shape == (50, 60)


@pytest.mark.parametrize("lax", [{"window": 2}, {"slope": 20}, {"threshold": 7}, {"ground_cell": 40}])
def test_each_option_reaches_the_filter(lax):
    points, is_ground = hillside()
    classes = gridfold.ground(points, **{"window": 8, **lax})
    assert ((classes == 2) != is_ground).any()


def test_the_points_and_the_terrain_model_are_written(device, tmp_path):
    points, is_ground = hillside()
    cloud = laspy.create(point_format=3)
    cloud.x, cloud.y, cloud.z = points.values()
    cloud.write(tmp_path / "in.las")
    outputs = [tmp_path / "out/{name}.laz", tmp_path / "dtm.tif"]
    options = {"output": outputs, "window": 8, "cell": 2, "nodata": -9999, "device": device}
    assert gridfold.ground(tmp_path / "in.las", dry_run=True, **options).passes == 3
    assert [path.name for path in tmp_path.iterdir()] == ["in.las"]

    assert gridfold.ground(tmp_path / "in.las", **options)["kept"] == 3000
    np.testing.assert_array_equal(laspy.read(tmp_path / "out/in.laz").classification, 2 * is_ground)
    with rasterio.open(tmp_path / "dtm.tif") as raster:
        assert (raster.descriptions, raster.nodata) == (("dtm",), -9999)
        np.testing.assert_allclose(raster.read(1)[10, :20], np.arange(1, 40, 2) / 10, atol=0.02)


def test_mistakes_are_named_in_pythons_words(tmp_path):
    points, _ = hillside()
    with pytest.raises(gridfold.UsageError, match="degrees"):
        gridfold.ground(points, crs=4326)
    with pytest.raises(gridfold.UsageError, match="`ground_cell=`"):
        gridfold.ground(points, cell=2)
    with pytest.raises(gridfold.UsageError, match="`cell=`"):
        gridfold.ground(points, output=tmp_path / "dtm.tif")
    with pytest.raises(gridfold.UsageError, match="read only once"):
        gridfold.ground(iter([points]))


def test_the_example_in_the_manual(tmp_path):
    python("\n".join(examples("docs/ground.md")), folder=tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"classified.laz", "dtm.tif"}


def test_with_no_output_only_the_columns_that_it_reads_are_loaded():
    def fail():
        raise AssertionError("it was loaded")

    points, is_ground = hillside()
    unread = dask.array.from_delayed(dask.delayed(fail)(), (3000,), "f8")
    columns = {**points, "Classification": np.full(3000, 6), "amplitude": unread}
    dataset = xarray.Dataset({name: ("point", values) for name, values in columns.items()})
    np.testing.assert_array_equal(gridfold.ground(dataset, window=8), np.where(is_ground, 2, 6))
