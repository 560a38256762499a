"""GeoTIFFs that GDAL edits, and those that it writes for `ground`."""

import gridfold
import numpy as np
import pytest
import rasterio
import tifffile

SIDE = 48
HEIGHTS = np.random.default_rng(0).integers(1, 100, (SIDE, SIDE))
IS_WEST = np.broadcast_to(np.arange(SIDE) < SIDE // 2, (SIDE, SIDE))
OPACITY = (255 * IS_WEST).astype("u1")


def write(path, values, bands=1, dtype="float32", **profile):
    """Returns the open raster."""
    place = rasterio.Affine(1, 0, 0, 0, -1, SIDE)
    raster = rasterio.open(path, "w", "GTiff", SIDE, SIDE, bands, dtype=dtype, transform=place, **profile)
    raster.write(values.astype(dtype), 1)
    return raster


def ground_under_each_cell(path):
    """As the raster has it: north first."""
    x, y = (along.ravel() + 0.5 for along in np.indices((SIDE, SIDE)))
    return gridfold.grid((x, y, 0 * x), cell=1, ground=path, stats="ground=-max(height)")["ground"][::-1]


def expect_only_the_west(path):
    found = ground_under_each_cell(path)
    np.testing.assert_array_equal(found[IS_WEST], HEIGHTS[IS_WEST])
    assert np.isnan(found[:, SIDE // 2 + 1 :]).all()


def test_editing_a_blank_tile_changes_no_other(tmp_path):
    points = {"x": [0.5, 1999.5], "y": [0.5, 1999.5], "z": [1, 2]}
    gridfold.grid(points, cell=1, stats="max, count").save(tmp_path / "out.tif")
    with rasterio.open(tmp_path / "out.tif", "r+") as raster:
        expected = raster.read()
        # The second edit is too large for the tile's place, so GDAL moves it.
        for band, (at, patch) in enumerate([(600, np.full((1, 1), -5)), (1100, HEIGHTS)]):
            span = (at, at + len(patch))
            raster.write(patch.astype(expected.dtype), band + 1, window=(span, span))
            expected[band, slice(*span), slice(*span)] = patch
    with rasterio.open(tmp_path / "out.tif") as raster:
        np.testing.assert_array_equal(raster.read(), expected)
    with tifffile.TiffFile(tmp_path / "out.tif") as raster:
        offsets = raster.pages[0].dataoffsets
        assert len(set(offsets)) == len(offsets)


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize(
    "profile",
    [
        {"compress": "zstd"},
        {"compress": "zstd", "predictor": 3},
        {"compress": "lerc"},
        {"compress": "lerc_zstd"},
        {"compress": "lerc_deflate", "dtype": "int16"},
        {"compress": "lzw", "predictor": 2, "dtype": "uint16"},
        {"compress": "lzw", "dtype": "float64", "endianness": "big"},
        {"compress": "lzw", "predictor": 3, "bands": 3},
        {"compress": "lzw", "bands": 3, "interleave": "band"},
        {"compress": "lzw", "nbits": 12, "dtype": "uint16"},
        {"compress": "packbits", "bigtiff": "yes"},
        {"compress": "deflate", "bands": 3, "interleave": "band"},
        {"nbits": 16},
        {"nbits": 16, "compress": "deflate", "predictor": 3, "bands": 2},
        {"nbits": 16, "compress": "zstd", "endianness": "big"},
        {"nbits": 12, "dtype": "uint16"},
    ],
    ids=str,
)
def test_a_ground_in_any_usual_encoding(profile, tiled, tmp_path):
    blocks = {"tiled": True, "blockxsize": 32, "blockysize": 32} if tiled else {}
    write(tmp_path / "dtm.tif", HEIGHTS, **profile, **blocks).close()
    np.testing.assert_array_equal(ground_under_each_cell(tmp_path / "dtm.tif"), HEIGHTS)


def test_lzw_with_no_end_code(tmp_path):
    path = tmp_path / "dtm.tif"
    write(path, HEIGHTS, dtype="uint8", compress="lzw", blockysize=SIDE).close()
    with tifffile.TiffFile(path, mode="r+") as raster:
        lengths = raster.pages[0].tags["StripByteCounts"]
        lengths.overwrite(lengths.value[0] - 1)
    with rasterio.open(path) as raster:
        np.testing.assert_array_equal(ground_under_each_cell(path), raster.read(1))
    with tifffile.TiffFile(path, mode="r+") as raster:
        raster.pages[0].tags["StripByteCounts"].overwrite(lengths.value[0] // 2)
    with pytest.raises(gridfold.InputError, match="ends before its last cell"):
        ground_under_each_cell(path)


def test_an_alpha_band_marks_empty_cells(tmp_path):
    with write(tmp_path / "dtm.tif", HEIGHTS, bands=2, dtype="uint8", alpha="YES") as raster:
        raster.write(OPACITY, 2)
    expect_only_the_west(tmp_path / "dtm.tif")


@pytest.mark.parametrize("is_inside", [True, False])
def test_a_mask_marks_empty_cells(is_inside, tmp_path):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=is_inside), write(tmp_path / "dtm.tif", HEIGHTS) as raster:
        raster.write_mask(OPACITY)
    assert (tmp_path / "dtm.tif.msk").exists() != is_inside
    expect_only_the_west(tmp_path / "dtm.tif")


def test_nodata_and_scale_may_be_in_a_file_beside_it(tmp_path):
    write(tmp_path / "dtm.tif", np.where(IS_WEST, 2 * HEIGHTS, -9999)).close()
    band = "<NoDataValue>-9.99900000000000E+03</NoDataValue><Scale>0.5</Scale><Description>Höhe</Description>"
    text = f'<PAMDataset><PAMRasterBand band="1">{band}</PAMRasterBand></PAMDataset>'
    (tmp_path / "dtm.tif.aux.xml").write_text(text, encoding="latin-1")
    expect_only_the_west(tmp_path / "dtm.tif")
    (tmp_path / "dtm.tif.aux.xml").write_text(text[:-20])
    with pytest.raises(gridfold.InputError, match=r"dtm\.tif\.aux\.xml is not well-formed"):
        ground_under_each_cell(tmp_path / "dtm.tif")


def test_nodata_that_float16_rounds(tmp_path):
    write(tmp_path / "dtm.tif", np.where(IS_WEST, HEIGHTS, -9999), nbits=16, nodata=-9999).close()
    expect_only_the_west(tmp_path / "dtm.tif")


@pytest.mark.parametrize("compress", ["none", "lzw"])
def test_tiles_that_are_left_out_are_empty(compress, tmp_path):
    blocks = {"tiled": True, "blockxsize": 16, "blockysize": 16, "sparse_ok": True, "compress": compress}
    write(tmp_path / "dtm.tif", np.where(IS_WEST, HEIGHTS, -9999), nodata=-9999, **blocks).close()
    expect_only_the_west(tmp_path / "dtm.tif")


def test_a_scale_beside_metadata_that_is_not_utf8(tmp_path):
    with write(tmp_path / "dtm.tif", 4 * HEIGHTS - 40, dtype="int16") as raster:
        raster.scales, raster.offsets = [0.25], [10]
        raster.update_tags(title="Gel_nde")
    path = tmp_path / "dtm.tif"
    path.write_bytes(path.read_bytes().replace(b"Gel_nde", "Gelände".encode("latin-1")))
    np.testing.assert_array_equal(ground_under_each_cell(path), HEIGHTS)


def test_a_scale_that_is_kept_with_the_vertical_system(tmp_path):
    write(tmp_path / "dtm.tif", 4 * HEIGHTS - 40, dtype="int16", crs="EPSG:32633+5773").close()
    with tifffile.TiffFile(tmp_path / "dtm.tif", mode="r+") as raster:
        raster.pages[0].tags["ModelPixelScaleTag"].overwrite((1, 1, 0.25))
        raster.pages[0].tags["ModelTiepointTag"].overwrite((0, 0, 0, 0, SIDE, 10))
    with rasterio.open(tmp_path / "dtm.tif") as raster:
        assert (raster.scales, raster.offsets) == ((0.25,), (10,))
    np.testing.assert_array_equal(ground_under_each_cell(tmp_path / "dtm.tif"), HEIGHTS)


def test_big_endian_lerc_is_refused(tmp_path):
    write(tmp_path / "dtm.tif", HEIGHTS, compress="lerc", endianness="big").close()
    with pytest.raises(gridfold.InputError, match="big-endian"):
        ground_under_each_cell(tmp_path / "dtm.tif")
