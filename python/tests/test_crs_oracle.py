"""Coordinate systems against PROJ: a seeded sample of the projected EPSG codes, or all with GRIDFOLD_TEST_ALL_CRS=1."""

import collections
import functools
import itertools
import math
import os
import random
import re

import gridfold
import las
import pyproj
import pytest
import rasterio

ALL = os.environ.get("GRIDFOLD_TEST_ALL_CRS", "0") != "0"
FORMS = ("WKT1_GDAL", "WKT2_2019", "WKT1_ESRI")


def sample(items, count):
    return items if ALL or len(items) <= count else random.Random(0).sample(items, count)


def codes(kind="PROJECTED_CRS"):
    return sorted(int(info.code) for info in pyproj.database.query_crs_info("EPSG", kind))


@functools.cache
def listed(code):
    return pyproj.CRS(code)


@functools.cache
def spelt(code, form):
    """None if the form cannot state this system."""
    try:
        return listed(code).to_wkt(form)
    except pyproj.exceptions.CRSError:
        return None


def without_codes(wkt):
    return re.sub(r',(ID|AUTHORITY)\["EPSG",[^\]]*\]', "", wkt)


@pytest.fixture(scope="module")
def joins(tmp_path_factory):
    """Whether two descriptions are taken for one system."""
    folder, numbers = tmp_path_factory.mktemp("crs"), itertools.count()
    tile = functools.cache(lambda crs: las.write(folder / f"{next(numbers)}.las", crs))

    def joins(first, second):
        try:
            gridfold.Files([tile(first), tile(second)])
        except gridfold.InputError as refusal:
            assert "coordinate reference system" in str(refusal) and "`crs=`" in str(refusal)
            return False
        return True

    return joins


def told_apart(a, b):
    """By datum, projection or unit. The order of the axes makes no difference to LAS."""
    units = [crs.axis_info[0].unit_conversion_factor for crs in (a, b)]
    same_datum = a.geodetic_crs.equals(b.geodetic_crs, ignore_axis_order=True) or a.datum == b.datum
    return not (same_datum and a.coordinate_operation == b.coordinate_operation and math.isclose(*units))


@pytest.mark.parametrize("keeps_codes", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_a_code_is_the_system_of_its_own_wkt(joins, form, keeps_codes):
    texts = {code: wkt for code in sample(codes(), 400) if (wkt := spelt(code, form))}
    refused = [code for code, wkt in texts.items() if not joins(code, wkt if keeps_codes else without_codes(wkt))]
    print(f"{form}: {len(texts) - len(refused)} of {len(texts)} agree; not {refused}")
    assert len(refused) <= 0.03 * len(texts), refused


def likenesses(code):
    """Systems that share one of these are the likeliest to be taken for each other."""
    crs = listed(code)
    parameters = [(item.value * item.unit_conversion_factor) for item in crs.coordinate_operation.params]
    numbers = tuple(sorted(float(f"{value:.4g}") for value in parameters if value))
    return [
        ("numbers", numbers),
        *(("all but one", crs.datum.name, numbers[:at] + numbers[at + 1 :]) for at in range(6)),
    ]


def test_systems_that_proj_tells_apart_are_never_merged(joins):
    groups = collections.defaultdict(set)
    for code in codes():
        for likeness in likenesses(code):
            groups[likeness].add(code)
    pairs = sorted({pair for group in groups.values() for pair in itertools.permutations(sorted(group), 2)})
    spellings = [
        lambda code: code,
        lambda code: spelt(code, "WKT1_ESRI"),
        lambda code: without_codes(spelt(code, "WKT2_2019")),
        lambda code: spelt(code, "WKT1_GDAL"),
    ]
    merged, tried = [], 0
    for a, b in sample(pairs, 1500):
        for one, other in itertools.combinations_with_replacement(spellings, 2):
            first, second = one(a), other(b)
            if first and second:
                tried += 1
                # ESRI's WKT loses some differences, and PROJ then does not see them either.
                if joins(first, second) and told_apart(listed(a), listed(b)):
                    merged += [(a, b)] * told_apart(pyproj.CRS(first), pyproj.CRS(second))
    print(f"{tried} pairs of descriptions were tried")
    assert tried > 10_000 and not merged, sorted(set(merged))


@pytest.mark.parametrize("kind", ["PROJECTED_CRS", "GEOGRAPHIC_2D_CRS", "GEOGRAPHIC_3D_CRS", "COMPOUND_CRS"])
def test_current_codes_are_known(kind):
    unknown = []
    for code in sample(codes(kind), 200):
        try:
            gridfold.Files("synthetic:1", crs=code)
        except gridfold.UsageError:
            unknown.append(code)
    print(f"{kind}: not known: {unknown}")
    assert len(unknown) <= 2, unknown


def test_projjson_is_read_as_its_code_is(joins):
    for code in sample(codes(), 150) + sample(codes("COMPOUND_CRS"), 30) + sample(codes("GEOGRAPHIC_2D_CRS"), 30):
        text = gridfold.Files("synthetic:1", crs=listed(code).to_json()).crs
        assert text.startswith("EPSG:") or joins(text, spelt(code, "WKT2_2019")), code
        assert not text.startswith("EPSG:") or pyproj.CRS(text).equals(listed(code), ignore_axis_order=True), code


def projected(crs, home):
    """Where `crs` puts a corner of the area of `home`, whatever the order of its axes. None if PROJ cannot say."""
    try:
        transformer = pyproj.Transformer.from_crs(home.geodetic_crs, crs)
    except pyproj.exceptions.ProjError:
        return None
    place = transformer.transform(home.area_of_use.south, home.area_of_use.west)
    return sorted(place) if all(map(math.isfinite, place)) else None


def test_a_code_in_another_unit_is_handed_on_in_that_unit(tmp_path):
    wrong = []
    in_metres = [code for code in sample(codes(), 150) if listed(code).axis_info[0].unit_name == "metre"]
    in_metres = [code for code in in_metres if projected(listed(code), listed(code))]
    for code in in_metres:
        grid = gridfold.grid(las.write(tmp_path / "in.las", {1024: 1, 3072: code, 3076: 9002}), cell=1)
        ours = pyproj.CRS(grid.crs)
        feet, metres = projected(ours, listed(code)), projected(listed(code), listed(code))
        wrong += [code] * (not feet or math.dist([0.3048 * value for value in feet], metres) > 0.001)
    print(f"{len(in_metres) - len(wrong)} of {len(in_metres)} have their projection in feet; not {wrong}")
    assert len(wrong) <= 0.01 * len(in_metres), wrong


def test_gdal_finds_the_system_of_esri_wkt_in_a_raster(tmp_path):
    wrong = []
    texts = {code: wkt for code in sample(codes(), 100) if (wkt := spelt(code, "WKT1_ESRI"))}
    for code, wkt in texts.items():
        gridfold.grid(las.write(tmp_path / "in.las", wkt), cell=1).save(tmp_path / "out.tif")
        with rasterio.open(tmp_path / "out.tif") as raster:
            found = raster.crs and pyproj.CRS(raster.crs.to_epsg() or raster.crs.to_wkt())
        wrong += [code] * (not found or told_apart(found, listed(code)) and told_apart(found, pyproj.CRS(wkt)))
    print(f"{len(texts) - len(wrong)} of {len(texts)} rasters are right; not {wrong}")
    assert len(wrong) <= 0.01 * len(texts), wrong
