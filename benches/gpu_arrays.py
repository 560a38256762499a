"""Arrays in host memory through the GPU, beside the link's limit for plain columns and an expert's Python loop."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
from harness import Bench, each_of, same
from tables import Row

SIDE = 1024
TOP = """#pragma gridfold columns(z)
#pragma gridfold plane(top, f32, max)
__device__ void fold(const Point& p, Cell cell, const Params&) { cell.top.max(p.z); }"""


def agrees_with_cpu(bench: Bench, side: int, stat: str) -> bool:
    gpu, cpu = (bench.grid(device=device, side=side, stat=stat, points=bench.points(2e8)) for device in ("cuda", "cpu"))
    return same(gpu, cpu) if stat == "max" else bool(np.allclose(gpu, cpu, rtol=1e-12, atol=0, equal_nan=True))


def link_limit(double: bool) -> float:
    """The Mpt/s at which the link carries x, y and z."""
    import gpu_loops

    return gpu_loops.link_rate() / (24 if double else 12) / 1e6


def beside_python(bench: Bench, work: str, ours: float, double: bool) -> Iterator[Row]:
    """The loops get the first of the points, and their answers are compared with ours for those."""
    import gpu_loops
    import gpu_pinned

    points = bench.points(2e8 if double else 4e8)
    columns = bench.arrays(points, double)
    peer = gpu_pinned.quickest(columns, partial(gpu_loops.pinned_loop, SIDE, columns[0].dtype))
    agrees = same(bench.grid(device="cuda", stat="max", points=points), peer.answer)
    yield Row(work, ours, peer.name, peer.rate, agrees=agrees)

    few = points // 4
    name, theirs, grids = gpu_loops.quickest([column[:few] for column in columns], SIDE)
    expected = bench.grid(device="cuda", stat="max", points=few)
    yield Row(work, ours, name, theirs, target=12 if double else 9, agrees=all(same(expected, grid) for grid in grids))


def beside_the_link(bench: Bench, double: bool, target: float) -> Iterator[Row]:
    work = f"max, {'f64' if double else 'f32'}, 1024²"
    limit = link_limit(double)
    usual = bench.rate(device="cuda", stat="max")
    yield Row(work, usual, "the link's limit", limit, target=target)
    yield from each_of(beside_python(bench, work, usual, double))
    plain = bench.rate(device="cuda", stat="max", narrow=False)
    narrow = bench.rate(device="cuda", stat="max", narrow=True)
    yield Row(f"{work}, sending cells", narrow, "sending the coordinates", plain)
    yield Row(f"{work}, sending the coordinates", plain, "the link's limit", limit, target=0.85)


def crowded_cells(bench: Bench, side: int, place: str, usual: float) -> Iterator[Row]:
    for stat in ("max", "mean, std"):
        rate = bench.rate(2, device="cuda", side=side, stat=stat)
        agrees = agrees_with_cpu(bench, side, stat)
        yield Row(f"{stat}, f32, {place}", rate, "max on 1024²", usual, target=0.8, agrees=agrees)


def suite(bench: Bench) -> Iterator[Row]:
    # Every set of points here is of one size in bytes, so the workers refill the pages that they have.
    bench.make(bench.points(2e9))
    yield from beside_the_link(bench, False, 1.1)

    large = bench.rate(2, device="cuda", side=8192, stat="max")
    agrees = agrees_with_cpu(bench, 8192, "max")
    yield Row("max, f32, 8192²", large, "the link's limit", link_limit(False), target=0.7, agrees=agrees)

    work = "A user's kernel for max, f32, 1024²"
    usual = bench.rate(2, device="cuda", stat="max")
    own = bench.rate(3, work, device="cuda", kernel=TOP)
    agrees = same(bench.grid(device="cuda", kernel=TOP), bench.grid(device="cuda", stat="max"))
    yield Row(work, own, "the built-in", usual, target=0.95, agrees=agrees)

    yield from crowded_cells(bench, 1, "one cell", usual)
    bench.make(bench.points(2e9), scan=True)
    yield from crowded_cells(bench, 64, "scan order on 64²", usual)

    bench.make(bench.points(1e9), double=True)
    yield from beside_the_link(bench, True, 1.6)
