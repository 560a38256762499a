"""Users' kernels on two cores, from Python, beside loops that Numba compiles."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import gridfold
import numpy as np
from harness import Array, Bench, best, each_of, example
from tables import Row

CORES = 2


@dataclass
class Work:
    """One job, as each side does it. All coordinates are from 0 up to 1."""

    name: str
    points: dict[str, Array]
    side: int
    options: dict[str, Any]
    #: Folds slices of the points' columns into a new grid. It is plain Python until Numba compiles it.
    loop: Callable[..., Array]
    #: Joins two threads' grids.
    join: np.ufunc
    #: Makes the bands of the joined grid, `[band, y, x]`.
    finish: Callable[[Array], Array]
    #: What the loop takes after the columns and the side.
    tables: tuple[Array, ...] = ()


def sum_moments(x: Array, y: Array, z: Array, side: int) -> Array:
    sums = np.zeros((side, side, 9))
    for at in range(len(x)):
        column, row = math.floor(x[at] * side), math.floor(y[at] * side)
        if 0 <= column < side and 0 <= row < side:
            u, v, w = x[at] - (column + 0.5) / side, y[at] - (row + 0.5) / side, z[at]
            for term, value in enumerate((1.0, u, v, w, u * u, u * v, v * v, u * w, v * w)):
                sums[row, column, term] += value
    return sums


def solve_planes(sums: Array) -> Array:
    side = len(sums)
    bands = np.full((5, side, side), np.nan)
    for row in range(side):
        for column in range(side):
            own = sums[row, column]
            if own[0] < 3:
                continue
            x, y, z = own[1] / own[0], own[2] / own[0], own[3] / own[0]
            xx, xy, yy = own[4] / own[0] - x * x, own[5] / own[0] - x * y, own[6] / own[0] - y * y
            xz, yz = own[7] / own[0] - x * z, own[8] / own[0] - y * z
            determinant = xx * yy - xy * xy
            if determinant > 1e-12 * (xx + yy) ** 2:
                slopes = (xz * yy - yz * xy) / determinant, (yz * xx - xz * xy) / determinant
                for band, value in enumerate(((column + 0.5) / side + x, (row + 0.5) / side + y, z, *slopes)):
                    bands[band, row, column] = value
    return bands


def convolve(u: Array, v: Array, visibility: Array, weight: Array, side: int, taps: Array) -> Array:
    """The grid has a margin, so that no tap needs a test."""
    grid = np.zeros((side + 6, side + 6), np.complex128)
    for at in range(len(u)):
        column, phase_u = divmod(math.floor(u[at] * side * len(taps)), len(taps))
        row, phase_v = divmod(math.floor(v[at] * side * len(taps)), len(taps))
        if 0 <= column < side and 0 <= row < side:
            for j in range(7):
                value = weight[at] * taps[phase_v, j] * visibility[at]
                line = grid[row + j, column : column + 7]
                for i in range(7):
                    tap = taps[phase_u, i]
                    line[i] += complex(value.real * tap, value.imag * tap)
    return grid


def raise_channels(x: Array, y: Array, f: Array, side: int) -> Array:
    top = np.full((side, side, f.shape[1]), -np.inf, np.float32)
    for at in range(len(x)):
        column, row = math.floor(x[at] * side), math.floor(y[at] * side)
        if 0 <= column < side and 0 <= row < side:
            cell, features = top[row, column], f[at]
            for channel in range(len(cell)):
                cell[channel] = features[channel] if features[channel] > cell[channel] else cell[channel]
    return top


def plane_fit(bench: Bench) -> Iterator[Row]:
    x, y, noise = np.random.default_rng(0).random((3, bench.points(2e7)))
    points = {"x": x, "y": y, "z": x - 2 * y + noise / 1000}
    options = {"kernel": example("plane_fit")["KERNEL"]}
    yield compare(bench, Work("A plane fit", points, 512, options, sum_moments, np.add, compiled(bench, solve_planes)))


def convolution(bench: Bench) -> Iterator[Row]:
    def bands(grid: Array) -> Array:
        return np.stack([grid.real[3:-3, 3:-3], grid.imag[3:-3, 3:-3]])

    u, v, real, imaginary, weight = np.random.default_rng(0).random((5, bench.points(4e6)))
    points = {"u": u, "v": v, "visibility": real + 1j * imaginary, "weight": weight}
    program = example("visibilities")
    taps = program["kaiser_bessel"](64)
    options = {"axes": "u,v", "kernel": program["KERNEL"], "tables": {"taps": taps}}
    yield compare(bench, Work("A complex 7 × 7 convolution", points, 1024, options, convolve, np.add, bands, (taps,)))


def channels(bench: Bench) -> Iterator[Row]:
    def bands(top: Array) -> Array:
        top[top == -np.inf] = np.nan
        return top.transpose(2, 0, 1)

    random = np.random.default_rng(0)
    x, y = random.random((2, bench.points(4e6)), np.float32)
    points = {"x": x, "y": y, "f": random.random((len(x), 64), np.float32)}
    ways = {"a kernel": {"kernel": example("scatter_max")["KERNEL"]}, "`max(f)`": {"stats": "max(f)"}}
    for name, options in ways.items():
        yield compare(bench, Work(f"64-channel max, as {name}", points, 256, options, raise_channels, np.fmax, bands))


def compiled(bench: Bench, function: Callable[..., Array]) -> Callable[..., Array]:
    if not bench.peers:
        return function
    import numba

    made: Callable[..., Array] = numba.njit(function, nogil=True, error_model="numpy")
    return made


def with_numba(work: Work, loop: Callable[..., Array], threads: int) -> Array:
    """Each thread has a grid of its own."""
    slices = zip(*(np.array_split(column, threads) for column in work.points.values()), strict=True)
    with ThreadPoolExecutor(threads) as pool:
        grid, *others = pool.map(lambda columns: loop(*columns, work.side, *work.tables), slices)
    for other in others:
        work.join(grid, other, out=grid)
    return work.finish(grid)


def compare(bench: Bench, work: Work) -> Row:
    """Each side has compiled by its second run. The peer's time is that of its better number of threads."""
    job = {"cell": 1 / work.side, "bounds": (0, 0, 1, 1), "progress": False, **work.options}
    name = f"{work.name}, {len(next(iter(work.points.values()))):,} points, {work.side}²"
    with gridfold.Session(device="cpu", threads=CORES) as session:
        ours, bands = best(lambda: list(session.grid(work.points, **job).values()), 4)
    if not bench.peers:
        return Row(name, ours, unit="s")
    loop = compiled(bench, work.loop)
    runs = {threads: best(partial(with_numba, work, loop, threads), 4) for threads in (1, CORES)}
    threads = min(runs, key=lambda each: runs[each][0])
    theirs, expected = runs[threads]
    agrees = bool(np.allclose(np.reshape(bands, expected.shape), expected, rtol=1e-6, atol=1e-9, equal_nan=True))
    peer = f"a Numba loop on {'one thread' if threads == 1 else f'{threads} threads'}"
    return Row(name, ours, peer, theirs, "s", target=2, agrees=agrees, lower_is_better=True)


def suite(bench: Bench) -> Iterator[Row]:
    yield from each_of(plane_fit(bench), convolution(bench), channels(bench))
