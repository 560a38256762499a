"""Arrays of 10⁹ points on the GPU, where the grid is large, mostly empty or of unknown bounds."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
from harness import Array, Bench, best, each_of, rate_of, same
from tables import Row

#: The voxels along x, y and z of the unit cube.
VOXELS = (8192, 8192, 1024)


def rate_of_max(bench: Bench, side: int) -> tuple[Row, str, float]:
    """Our row for max, and the name and rate of the max that other jobs are set beside."""
    work = f"max, {side}²"
    ours = bench.rate(3, work, device="cuda", side=side, stat="max")
    if old_seconds := bench.old_seconds(work):
        name, theirs = "the baseline's max", bench.points(1e9) / old_seconds / 1e6
        return Row(work, ours, name, theirs), name, theirs
    return Row(work, ours), "max", ours


def own_rate(bench: Bench, **work: object) -> float:
    """The best rate of a job that the baseline gets no turn at."""
    return max(rate_of(bench.new.ask("fold", device="cuda", **work)) for _ in range(3))


def no_bounds(bench: Bench) -> Iterator[Row]:
    row, against, theirs = rate_of_max(bench, 1024)
    yield row
    ours = own_rate(bench, stat="max", unbounded=True)
    agrees = same(bench.grid(device="cuda", stat="max", unbounded=True), bench.grid(device="cuda", stat="max"))
    yield Row("max, with no bounds", ours, against, theirs, target=0.6, agrees=agrees)


def moments(bench: Bench) -> Iterator[Row]:
    row, against, theirs = rate_of_max(bench, 16384)
    yield row
    yield Row("mean and std, 16384²", own_rate(bench, side=16384, stat="mean, std"), against, theirs, target=0.6)


def first_by_torch(columns: list[Array]) -> Array:
    import torch

    x, y, z = ((torch.from_numpy(column).cuda() * count).long() for column, count in zip(columns, VOXELS, strict=True))
    voxels, places = torch.unique((z * VOXELS[1] + y) * VOXELS[0] + x, return_inverse=True)
    first = torch.full((len(voxels),), len(x), device="cuda")
    first.scatter_reduce_(0, places, torch.arange(len(x), device="cuda"), "amin")
    return np.asarray(first.sort().values.cpu().numpy())


def first_in_voxels(bench: Bench) -> Iterator[Row]:
    import gridfold
    import torch

    columns = bench.arrays(bench.points(1e8))
    millions = len(columns[0]) / 1e6
    cell = tuple(1 / count for count in VOXELS)
    with gridfold.Session(device="cuda") as gpu:
        seconds, kept = best(partial(gpu.thin, tuple(columns), cell=cell, bounds=(0, 0, 0, 1, 1, 1), keep="first"))
    their_seconds, expected = best(partial(first_by_torch, columns))
    torch.cuda.empty_cache()
    work = "The first point of each voxel, mostly empty, 10⁸ points"
    agrees = bool(np.array_equal(kept, expected))
    yield Row(work, millions / seconds, "`torch.unique`", millions / their_seconds, target=3, agrees=agrees)


def suite(bench: Bench) -> Iterator[Row]:
    bench.make(bench.points(1e9))
    yield from each_of(no_bounds(bench), moments(bench), first_in_voxels(bench))
