"""Each program in examples/python against plain NumPy, on the CPU and the GPU."""

import itertools
import runpy

import numpy as np
import pytest
from support import PROJECT

FOLDER = PROJECT / "examples/python"

pytestmark = pytest.mark.usefixtures("compiler")


def example(name):
    return runpy.run_path(str(FOLDER / f"{name}.py"))


@pytest.fixture
def random():
    return np.random.default_rng(1)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("cloud_in_cell", "100,000 particles"),
        ("histogram_4d", "(8, 12, 20, 20)"),
        ("pillar_features", "(120000, 9), at most 0.080 m"),
        ("plane_fit", "northwards is 0.10, and the noise 0.05 m"),
        ("range_image", "of (64, 1024) pixels"),
        ("ray_casting", "m² of a round room"),
        ("scatter_max", "(64, 32, 32)"),
        ("swath_majority", "cells of each class"),
        ("visibilities", "pixel 20, 5"),
    ],
)
def test_it_runs_as_a_program(name, words, capsys):
    runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")
    assert words in capsys.readouterr().out


def test_cloud_in_cell(device, random):
    box, cells = 12.0, 8
    position, mass = random.uniform(-box, 2 * box, (3, 3000)), random.uniform(1, 2, 3000)
    position[:, :3] = [0, box, -box]
    from_first_centre = position / (box / cells) - 0.5
    low = np.floor(from_first_centre).astype(int)
    expected = np.zeros((cells, cells, cells))
    for corner in itertools.product((0, 1), repeat=3):
        cell = low + np.array(corner)[:, np.newaxis]
        np.add.at(expected, tuple(cell[::-1] % cells), mass * (1 - abs(from_first_centre - cell)).prod(axis=0))
    particles = dict(zip("xyz", position, strict=True), mass=mass)
    found = example("cloud_in_cell")["cloud_in_cell"](particles, box, cells, device)
    np.testing.assert_allclose(found, expected, rtol=1e-11)


def test_pillar_features(device, random):
    """Coordinates are whole centimetres, so many points are on an edge, where dividing by the cell goes wrong."""
    centimetres = random.integers((-20, -160), (220, 160), (4000, 2)).T
    x, y = centimetres / 100
    z, intensity = random.random((2, 4000))
    column, row = centimetres // 10
    assert (np.floor(x / 0.1) != column).any()
    pillar = np.unique(row * 100 + column, return_inverse=True)[1]
    from_mean = [each - (np.bincount(pillar, each) / np.bincount(pillar))[pillar] for each in (x, y, z)]
    expected = np.column_stack([x, y, z, intensity, *from_mean, x - (column + 0.5) * 0.1, y - (row + 0.5) * 0.1])
    expected[(column < 0) | (column >= 20), 4:] = np.nan
    frame = {"x": x, "y": y, "z": z, "intensity": intensity}
    found = example("pillar_features")["pillar_features"](frame, 0.1, (0, -1.6, 2, 1.6), device)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("function", ["scatter_max", "scatter_max_by_kernel"])
def test_scatter_max(device, random, function):
    x, y = random.uniform(0, (9, 6), (1000, 2)).T
    features = random.standard_normal((1000, 64), np.float32)
    expected = np.full((7, 9, 64), np.nan)
    np.fmax.at(expected, (y.astype(int), x.astype(int)), features)
    found = example("scatter_max")[function]({"x": x, "y": y, "f": features}, 1, (0, 0, 9, 7), device)
    np.testing.assert_array_equal(found, expected.transpose(2, 0, 1))


def test_range_image(device, random):
    x, y, z, intensity = random.normal((0, 0, -2, 0), (10, 10, 2, 1), (5000, 4)).T
    distance = np.sqrt(x * x + y * y + z * z)
    column = (np.degrees(np.arctan2(y, x)) % 360 // (360 / 64)).astype(int)
    row = ((np.degrees(np.arcsin(z / distance)) + 25) // (28 / 16)).astype(int)
    nearest = np.full((16, 64), -1)
    for point in np.argsort(-distance):
        if 0 <= row[point] < 16:
            nearest[row[point], column[point]] = point
    frame = {"x": x, "y": y, "z": z, "intensity": intensity}
    image = example("range_image")["range_image"](frame, 64, 16, -25, 3, device)
    for band, values in {"distance": distance, "intensity": intensity, "point": np.arange(5000)}.items():
        np.testing.assert_array_equal(image[band], np.where(nearest < 0, np.nan, values[nearest]))


def test_ray_casting(device, random):
    """Between one crossing of an edge and the next, a ray is in one cell. The last sensor is off the map."""
    scans = [(sensor, random.uniform(-9, 9, (300, 2))) for sensor in ([0.3, 0.1], [-3.2, 2.7], [7.1, -6.3])]
    low, cell = np.array([-5, -4]), 0.5
    expected = {"hits": np.zeros((16, 20)), "misses": np.zeros((16, 20))}
    for sensor, returns in scans:
        start = (sensor - low) / cell
        for end in (returns - low) / cell:
            crossings = ((np.arange(-20, 40)[:, np.newaxis] - start) / (end - start)).ravel()
            along = np.unique([0, 1, *crossings[(crossings > 0) & (crossings < 1)]])
            cells = np.floor(start + np.outer((along[1:] + along[:-1]) / 2, end - start)).astype(int)
            for band, some in ("misses", cells[:-1]), ("hits", cells[-1:]):
                inside = some[((some >= 0) & (some < (20, 16))).all(axis=1)]
                np.add.at(expected[band], (inside[:, 1], inside[:, 0]), 1)
    found = example("ray_casting")["ray_casting"](scans, cell, (-5, -4, 5, 4), device)
    for band, counts in expected.items():
        np.testing.assert_array_equal(found[band], counts)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_visibilities(device, random, dtype):
    program = example("visibilities")
    taps = program["kaiser_bessel"](16)
    u, v = random.uniform(-130, 130, (2, 1500))
    visibility, weight = (random.normal(size=1500) + 1j * random.normal(size=1500)).astype(dtype), random.random(1500)
    (column, phase_u), (row, phase_v) = (np.divmod(((each + 100) / 10 * 16 // 1).astype(int), 16) for each in (u, v))
    padded = np.zeros((40, 40), complex)
    for j, i in itertools.product(range(7), repeat=2):
        np.add.at(padded, (row + j + 7, column + i + 7), weight * taps[phase_v, j] * taps[phase_u, i] * visibility)
    samples = {"u": u, "v": v, "visibility": visibility, "weight": weight}
    found = program["grid_visibilities"](samples, taps, 100, 20, device)
    np.testing.assert_allclose(found, padded[10:30, 10:30], atol=1e-12)


def test_histogram_4d(device, random):
    momentum_edges, energy_edges = np.geomspace(0.1, 100, 6), np.geomspace(1, 1000, 9)
    x, y = random.uniform(-1, 11, (2, 5000))
    momentum, energy = random.lognormal(2, 2.5, (2, 5000))
    momentum[:5], energy[5:13] = momentum_edges[:-1], energy_edges[:-1]
    sides = np.linspace(0, 10, 5)
    expected = np.histogramdd([energy, momentum, y, x], [energy_edges, momentum_edges, sides, sides])[0]
    particles = {"x": x, "y": y, "momentum": momentum, "energy": energy}
    found = example("histogram_4d")["histogram_4d"](particles, 10, 4, momentum_edges, energy_edges, device)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("as_dataset", [False, True])
def test_swath_majority(device, random, as_dataset):
    line, pixel = np.mgrid[:60, :80]
    lon, lat = 160 + pixel * 0.5 + line * 0.125, -14 + line * 0.5
    cover, cloudy = random.integers(0, 4, lon.shape, "uint8"), random.random(lon.shape) < 0.3
    votes = np.zeros((8, 72, 4))
    np.add.at(votes, (((lat + 20) // 5).astype(int), ((lon + 180) % 360 // 5).astype(int), cover), ~cloudy)
    swath = {"lon": lon, "lat": lat, "cover": cover, "cloudy": cloudy}
    if as_dataset:
        swath = pytest.importorskip("xarray").Dataset(
            {name: (("line", "pixel"), values) for name, values in swath.items()}
        )
    found = example("swath_majority")["swath_majority"](swath, 5, -20, 20, device)
    np.testing.assert_array_equal(found, np.where(votes.any(axis=2), votes.argmax(axis=2), np.nan))


def test_plane_fit(device, random):
    """The last cell has two points, which fix no plane."""
    x, y = np.append(random.uniform(0, (8, 6), (2000, 2)), [[8.5, 0.5], [9.5, 1.5]], axis=0).T
    z = 300 + np.sin(x) + y * y / 10 + random.normal(0, 0.1, len(x))
    slopes, residuals = np.full((2, 3, 5), np.nan), np.full(len(x), np.nan)
    for row, column in itertools.product(range(3), range(4)):
        inside = (x // 2 == column) & (y // 2 == row)
        terms = np.column_stack([x, y, np.ones_like(x)])[inside]
        plane = np.linalg.lstsq(terms, z[inside], rcond=None)[0]
        slopes[:, row, column], residuals[inside] = plane[:2], z[inside] - terms @ plane
    planes, found = example("plane_fit")["plane_fit"]({"x": x + 650_000, "y": y + 6_860_000, "z": z}, 2, device)
    np.testing.assert_allclose([planes["slope_x"], planes["slope_y"]], slopes, atol=1e-7)
    np.testing.assert_allclose(found, residuals, atol=1e-7)
