"""`skew`, `kurtosis` and `entropy` against SciPy's."""

import dask.array
import gridfold
import gridfold.dask
import laspy
import numpy as np
import pytest
from scipy import stats

CELLS = 6
BANDS = "skew, kurtosis, entropy=entropy(floor(z))"


def cloud(offset):
    random = np.random.default_rng(3)
    x = random.uniform(0, CELLS, 3000)
    return {"x": x, "y": np.full_like(x, 0.5), "z": offset + random.gamma(1 + np.floor(x))}


def expect_scipys(grid, x, z):
    for cell in range(CELLS):
        values = z[np.floor(x) == cell]
        # This subtraction is exact, and spares SciPy the cancellation.
        near_zero = values - values.min()
        assert grid["skew"][0, cell] == pytest.approx(stats.skew(near_zero), abs=1e-12)
        assert grid["kurtosis"][0, cell] == pytest.approx(stats.kurtosis(near_zero), abs=1e-12)
        if "entropy" in grid:
            counts = np.unique(np.floor(values), return_counts=True)[1]
            assert grid["entropy"][0, cell] == pytest.approx(stats.entropy(counts), abs=1e-12)


@pytest.mark.parametrize("offset", [0, -1e9])
def test_floats(device, offset):
    points = cloud(offset)
    expect_scipys(gridfold.grid(points, cell=1, stats=BANDS, device=device), points["x"], points["z"])


def test_scaled_integers_near_a_billion(device, tmp_path):
    las = laspy.create(point_format=6)
    las.header.scales = [0.001] * 3
    las.header.offsets = [0, 0, 1e9]
    las.x, las.y, las.z = cloud(1e9).values()
    las.write(tmp_path / "high.las")
    grid = gridfold.grid(tmp_path / "high.las", cell=1, stats=BANDS, device=device)
    expect_scipys(grid, las.X / 1000, (las.Z.astype("i8") + 10**12) / 1000)


@pytest.mark.parametrize("bands", [BANDS, "skew, kurtosis"])
def test_dask_merges_or_makes_tiles(bands):
    points = cloud(1e9)
    lazy = {name: dask.array.from_array(column, chunks=700) for name, column in points.items()}
    grid = gridfold.dask.grid(lazy, cell=1, stats=bands, device="cpu")
    assert isinstance(grid, gridfold.Grid) == ("entropy" not in bands)
    expect_scipys({name: np.asarray(grid[name]) for name in grid}, points["x"], points["z"])


def test_accumulators_and_merges(device):
    points = cloud(1e9)
    parts = [{name: column[at::3] for name, column in points.items()} for at in range(3)]
    job = {"cell": 1, "bounds": (0, 0, CELLS, 1), "stats": "skew, kurtosis", "device": device}
    expect_scipys(gridfold.merge(gridfold.grid(part, **job) for part in parts), points["x"], points["z"])
    accumulator = gridfold.Accumulator(**job)
    for part in parts:
        accumulator.push(part)
    expect_scipys(accumulator.snapshot(), points["x"], points["z"])
