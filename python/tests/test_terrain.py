"""TINs against SciPy, and relief against Horn's formula."""

import gridfold
import numpy as np
import pytest
from scipy.interpolate import LinearNDInterpolator
from scipy.ndimage import correlate


def hills(points, seed):
    x, y = np.random.default_rng(seed).random((2, points)) * [[60], [40]]
    return {"x": x + 500_000, "y": y + 6_000_000, "z": 10 * np.sin(x / 9) * np.cos(y / 7)}


# A mesh serves the sparser ones, and each cell of the densest is searched for.
@pytest.mark.parametrize("points", [40, 3000, 60_000])
def test_a_tin_is_scipys(points):
    cloud = hills(points, points)
    grid = gridfold.grid(cloud, cell=0.5, stats={"tin": "tin(z)"}, device="cpu").to_xarray()
    x, y = np.meshgrid(grid.x - 500_000, grid.y - 6_000_000)
    places = np.column_stack([cloud["x"] - 500_000, cloud["y"] - 6_000_000])
    expected = LinearNDInterpolator(places, cloud["z"])(x, y)
    assert np.isfinite(expected).mean() > 0.6
    np.testing.assert_allclose(grid["tin"], expected, rtol=0, atol=1e-7)


def test_relief_follows_horns_formula():
    stats = "dtm=tin(z), slope=slope(dtm), aspect=aspect(dtm), shade=hillshade(dtm)"
    grid = gridfold.grid(hills(3000, 1), cell=0.5, stats=stats, device="cpu")
    weights = np.outer([1, 2, 1], [-1, 0, 1]) / (8 * 0.5)
    east, north = (correlate(grid["dtm"], own, mode="constant", cval=np.nan) for own in (weights, weights.T))
    slope = np.arctan(np.hypot(east, north))
    downhill = np.arctan2(-east, -north)
    light = np.cos(np.pi / 4) * np.cos(slope) + np.sin(np.pi / 4) * np.sin(slope) * np.cos(downhill - np.radians(315))
    np.testing.assert_allclose(grid["slope"], np.degrees(slope), atol=1e-9)
    np.testing.assert_allclose(grid["aspect"], np.degrees(downhill) % 360, atol=1e-6)
    np.testing.assert_allclose(grid["shade"], 1 + 254 * np.maximum(light, 0), atol=0.500001)


@pytest.mark.parametrize(("crs", "note"), [(4326, "in degrees"), ("EPSG:26918+6360", "0.3048006 times")])
def test_a_slope_in_mixed_units_has_a_note(crs, note):
    cloud = {"x": [2.0, 2.1], "y": [48.0, 48.1], "z": [1.0, 2.0]}
    notes = gridfold.grid(cloud, cell=0.1, stats="slope(max)", crs=crs, device="cpu").report["notes"]
    assert any(note in own for own in notes)
