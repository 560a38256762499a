"""Arrays in memory on the CPU, beside Datashader and boost-histogram on the same cores."""

from __future__ import annotations

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce

import numpy as np
from harness import Array, Bench, best, same
from tables import Row

SIDE = 1024
CORES = len(os.sched_getaffinity(0))


def datashader(columns: list[Array], stat: str, threads: int) -> Array:
    """Its kernels release the GIL, so threads over slices do what Dask would, with less overhead."""
    import datashader as ds
    import pandas as pd

    canvas = ds.Canvas(SIDE, SIDE, x_range=(0, 1), y_range=(0, 1))

    def part(slices: tuple[Array, ...]) -> Array:
        frame = pd.DataFrame(dict(zip("xyz", slices, strict=True)), copy=False)
        return np.asarray(canvas.points(frame, "x", "y", ds.max("z") if stat == "max" else ds.count()))

    with ThreadPoolExecutor(threads) as pool:
        parts = pool.map(part, zip(*(np.array_split(column, threads) for column in columns), strict=True))
        return reduce(np.fmax if stat == "max" else np.add, parts)


def boost(columns: list[Array], threads: int) -> Array:
    import boost_histogram as bh

    axis = bh.axis.Regular(SIDE, 0, 1, underflow=False, overflow=False)
    return np.asarray(
        bh.Histogram(axis, axis, storage=bh.storage.Int64()).fill(columns[1], columns[0], threads=threads).view()
    )


def suite(bench: Bench) -> Iterator[Row]:
    points = bench.points(1e8)
    for scan in (False, True):
        bench.make(points, scan=scan)
        order = f"f32, {'scan' if scan else 'random'} order"
        if not bench.peers:
            for stat in ("max", "count"):
                yield Row(f"{stat}, {order}", bench.rate(6, device="cpu", side=SIDE, stat=stat))
            continue
        columns = bench.arrays(points)
        peers = [
            ("max", "Datashader", partial(datashader, columns, "max"), 4.0),
            ("count", "Datashader", partial(datashader, columns, "count"), 1.5),
            ("count", "boost-histogram", partial(boost, columns), 1.5),
        ]
        for stat, name, peer, target in peers:
            seconds, theirs = min((best(partial(peer, threads)) for threads in {1, CORES}), key=lambda run: run[0])
            ours = bench.rate(6, device="cpu", side=SIDE, stat=stat)
            agrees = same(bench.grid(device="cpu", side=SIDE, stat=stat), theirs)
            yield Row(f"{stat}, {order}", ours, name, points / seconds / 1e6, target=target, agrees=agrees)
