"""`cog`, `nodata`, `compress`, colour images, `split` and `like`, as GDAL reads the files."""

import os
import shutil
import warnings

import dask.array
import gridfold
import gridfold.dask
import numpy as np
import pytest
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rio_cogeo.cogeo import cog_validate

COLOURS = {"red": "first(z)", "green": "255 - first(z)", "blue": "0 * first(z)"}


def cloud(width=700, height=531):
    """Two thirds of the cells have a point, but none in a block that is larger than a tile."""
    random = np.random.default_rng(5)
    x, y = (along.ravel() + 0.5 for along in np.indices((width, height)))
    kept = (random.random(x.size) < 0.67) & ~((x > 190) & (x < 530) & (y > 180))
    z = random.integers(0, 256, kept.sum()).astype("f4")
    return {"x": x[kept] - 50, "y": y[kept] + 1000, "z": z, "kind": random.choice([2, 9], len(z)).astype("u1")}


def grid_of(stats, **options):
    return gridfold.grid(cloud(), cell=1, stats=stats, crs=2154, device="cpu", **options)


def north_up(grid):
    return np.stack([band[::-1] for band in grid.values()])


def read(path, **options):
    """With NaN in the cells that GDAL takes to be empty."""
    with rasterio.open(path, **options) as raster:
        return raster.read(masked=True).astype("f8").filled(np.nan)


def fours(values):
    """The four cells beneath each of an overview's, along a new last axis."""
    bands, height, width = values.shape
    padded = np.pad(values, [(0, 0), (0, height % 2), (0, width % 2)], constant_values=np.nan)
    return np.stack([padded[:, row::2, column::2] for row in (0, 1) for column in (0, 1)], axis=-1)


def means(values):
    with warnings.catch_warnings(action="ignore"):
        return np.nanmean(fours(values), axis=-1)


def expect_cog(path):
    assert cog_validate(path, strict=True, quiet=True) == (True, [], [])
    with rasterio.open(path) as raster:
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"


@pytest.mark.parametrize(("compress", "nodata"), [("deflate", None), ("zstd", -9999), ("none", -3.4028235e38)])
def test_a_cog_has_the_values_and_overviews_that_suit_them(tmp_path, compress, nodata):
    grid = grid_of({"top": "max(z)", "n": "count", "kind": "max(kind)"})
    path = tmp_path / "out.tif"
    grid.save(path, cog=True, compress=compress, nodata=nodata)
    expect_cog(path)
    with rasterio.open(path) as raster:
        assert (raster.descriptions, raster.crs.to_epsg(), raster.overviews(1)) == (("top", "n", "kind"), 2154, [2, 4])
        assert raster.profile.get("compress", "none") == compress
        np.testing.assert_equal(np.float32(raster.nodata), np.float32(nodata))
    finer = north_up(grid)
    np.testing.assert_array_equal(read(path), finer)
    for level in range(2):
        overview = read(path, overview_level=level)
        np.testing.assert_allclose(overview[:2], means(finer)[:2], rtol=1e-6)
        twos, nines = ((fours(finer)[2] == kind).sum(axis=-1) for kind in (2, 9))
        assert (overview[2][twos > nines] == 2).all() and (overview[2][nines > twos] == 9).all()
        np.testing.assert_array_equal(np.isin(overview[2], (2, 9)), twos + nines > 0)
        finer = overview


def test_overviews_average_a_hillshade_and_not_an_aspect(tmp_path):
    grid = gridfold.grid(cloud(300, 30), cell=1, stats="hillshade(count), aspect(count)")
    grid.save(tmp_path / "out.tif", cog=True, dtype="f8")
    shade, aspect = read(tmp_path / "out.tif", overview_level=0)
    np.testing.assert_allclose(shade, means(north_up(grid))[0])
    assert ((fours(north_up(grid))[1] == aspect[..., None]).any(axis=-1) | np.isnan(aspect)).all()
    assert np.isfinite(aspect).any()


def test_a_vast_sparse_cog_and_one_of_a_single_cell(tmp_path):
    points = {"x": [0.5, 69_999.5], "y": [0.5, 69_999.5], "z": [1, 2]}
    gridfold.grid(points, cell=1).save(tmp_path / "vast.tif", cog=True)
    expect_cog(tmp_path / "vast.tif")
    smallest = read(tmp_path / "vast.tif", overview_level=8)[0]
    assert (smallest[-1, 0], smallest[0, -1], np.isfinite(smallest).sum()) == (1, 2, 2)
    gridfold.grid(points, cell=1e6).save(tmp_path / "one.tif", cog=True)
    expect_cog(tmp_path / "one.tif")


def test_a_cog_that_needs_doubles_begins_again(tmp_path):
    grid = grid_of({"fine": "max(z + y / 1000)"})
    grid.save(tmp_path / "out.tif", cog=True)
    np.testing.assert_array_equal(read(tmp_path / "out.tif"), north_up(grid))


@pytest.mark.parametrize(
    ("stat", "dtype", "nodata", "stated", "empty"),
    [
        ("max", "i2", -9999, -9999, -9999),
        ("max", "u1", "none", None, 0),
        ("max", None, "none", None, np.nan),
        ("max", None, -1e300, -1e300, -1e300),
        ("count", "u1", 0, 0, 0),
    ],
)
def test_nodata(tmp_path, stat, dtype, nodata, stated, empty):
    grid = grid_of(stat)
    grid.save(tmp_path / "out.tif", dtype=dtype, nodata=nodata)
    with rasterio.open(tmp_path / "out.tif") as raster:
        assert raster.nodata == stated
        np.testing.assert_array_equal(raster.read(), np.nan_to_num(north_up(grid), nan=empty))


def test_overviews_leave_out_counts_that_are_nodata_and_never_become_nodata(tmp_path):
    grid_of({"n": "count", "sign": "2 * (max(z) > 127) - 1 + 0 * max(z)"}).save(
        tmp_path / "out.tif", dtype="i1", nodata=0, cog=True
    )
    counts, signs = read(tmp_path / "out.tif", overview_level=0)
    assert set(np.unique(counts[np.isfinite(counts)])) == {1}
    np.testing.assert_array_equal(np.abs(signs), counts)


@pytest.mark.parametrize(("cog", "dtype", "extra"), [(False, "u1", {}), (True, "u1", {}), (True, "u2", {"n": "count"})])
def test_colour_images_keep_black_and_white_and_mask_empty_cells(tmp_path, cog, dtype, extra):
    grid = grid_of(extra | COLOURS)
    path = tmp_path / "out.tif"
    grid.save(path, dtype=dtype, cog=cog)
    with rasterio.open(path) as raster:
        assert raster.colorinterp[-3:] == (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
        assert (raster.nodata, raster.mask_flag_enums[0]) == (None, [MaskFlags.per_dataset])
    colours = north_up(grid)[-3:]
    np.testing.assert_array_equal(read(path)[-3:], colours)
    if cog:
        expect_cog(path)
        np.testing.assert_array_equal(read(path, overview_level=0)[-3:], np.rint(means(colours)))
    looked_up = gridfold.grid(cloud(), like=path, lookup=path, stats="first(red)")
    np.testing.assert_array_equal(north_up(looked_up)[0], colours[0])


@pytest.mark.parametrize(
    ("stats", "options"),
    [
        ({"a<b & c": "max(z)", "n": "count", "floor": "fillnan(min(z), -1)"}, {}),
        ({"top": "max(z)", "n": "count"}, {"cog": True, "nodata": -9999, "dtype": "i2"}),
        ({"top": "max(z)"}, {"nodata": "none"}),
        ({"late": "max(if(x > 600, z + 1 / y, z) + 0 * y)"}, {}),
        (COLOURS, {"dtype": "u1"}),
    ],
)
def test_the_mosaic_of_the_squares_is_the_whole(tmp_path, stats, options):
    grid = grid_of(stats)
    (tmp_path / "first" / "views").mkdir(parents=True)
    paths = [tmp_path / "first" / name for name in ("R&D <é>/{x}_{y}.tif", "views/all.vrt", "whole.tif")]
    grid.save(*paths, split=150, **options)
    folder = shutil.move(tmp_path / "first", tmp_path / "moved")
    with rasterio.open(folder / "views/all.vrt") as mosaic, rasterio.open(folder / "whole.tif") as whole:
        for same in ("crs", "transform", "shape", "dtypes", "descriptions"):
            assert getattr(mosaic, same) == getattr(whole, same)
        np.testing.assert_array_equal(mosaic.read(), whole.read())
        np.testing.assert_array_equal(mosaic.read_masks(), whole.read_masks())
    points = cloud()
    corners = set(zip(*(points[axis] // 150 * 150 for axis in "xy"), strict=True))
    assert set(os.listdir(folder / "R&D <é>")) == {f"{x:.0f}_{y:.0f}.tif" for x, y in corners}
    with rasterio.open(folder / "R&D <é>/-150_900.tif") as square:
        assert tuple(square.bounds) == (-150, 900, 0, 1050)
    assert np.isnan(read(folder / "R&D <é>/-150_900.tif")[:, :, :100]).all()


def test_squares_of_sparse_voxels_off_the_round_numbers(tmp_path):
    points = {"x": [0.3, 2000.3], "y": [0.3, -900.0], "z": [0.5, 1.5]}
    grid = gridfold.grid(points, cell=(1, 2, 1), origin=(0.25, 0, 0), stats="count")
    grid.save(tmp_path / "{x}_{y}.tif", tmp_path / "all.vrt", split=600)
    assert sorted(os.listdir(tmp_path)) == ["0.25_0.tif", "1800.25_-1200.tif", "all.vrt"]
    np.testing.assert_array_equal(read(tmp_path / "all.vrt"), grid["count"][:, ::-1])


def test_like_takes_a_path_a_grid_or_an_array(tmp_path, device):
    points = cloud(60, 40)
    model = gridfold.grid(points, cell=(0.7, 3), bounds=(-41.3, 1001, -20, 1030), crs=2154)
    model.save(tmp_path / "model.tif")
    for like in (tmp_path / "model.tif", model, model.to_xarray(), model.to_xarray(north_up=True)["max(z)"]):
        for fold in (gridfold.grid, gridfold.dask.grid):
            grid = fold(points if fold is gridfold.grid else lazy(points), like=like, device=device)
            assert grid.report["grid"] == model.report["grid"]
            np.testing.assert_array_equal(grid["max(z)"], model["max(z)"])
        with pytest.raises(gridfold.InputError, match="EPSG:2154"):
            gridfold.grid(points, like=like, crs=32631)
    with pytest.raises(gridfold.UsageError, match="`like` and `cell`"):
        gridfold.grid(points, like=model, cell=1)


def lazy(points):
    return {name: dask.array.from_array(column, chunks=900) for name, column in points.items()}


def test_mistakes_are_in_pythons_words(tmp_path):
    grid = gridfold.grid(cloud(5, 5), cell=1)
    with pytest.raises(gridfold.UsageError, match=r"split=1000"):
        grid.save(tmp_path / "all.vrt")
    with pytest.raises(gridfold.Error, match="nodata"):
        grid.save(tmp_path / "a.tif", nodata="zero")
    with pytest.raises(TypeError, match="compression"):
        grid.save(tmp_path / "a.tif", compression="zstd")


def test_files_count_their_classes(tmp_path):
    (tmp_path / "in.csv").write_text("x,y,z,classification\n0,0,0,2\n0,0,0,2\n0,0,0,6\n0,0,0,1.5\n")
    assert gridfold.Files(tmp_path / "in.csv").count_classes() == {"classes": {2: 2, 6: 1, None: 1}, "returns": {}}
