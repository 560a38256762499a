"""Arrays in host memory through the GPU, beside the link's limit for plain columns and the usual Python loops."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from harness import Bench, Row, same

TOP = """#pragma gridfold columns(z)
#pragma gridfold plane(top, f32, max)
__device__ void fold(const Point& p, Cell cell, const Params&) { cell.top.max(p.z); }"""


def agrees_with_cpu(bench: Bench, side: int, stat: str) -> bool:
    gpu, cpu = (bench.grid(device=device, side=side, stat=stat, points=bench.points(2e8)) for device in ("cuda", "cpu"))
    return same(gpu, cpu) if stat == "max" else bool(np.allclose(gpu, cpu, rtol=1e-12, atol=0, equal_nan=True))


def beside_the_link(bench: Bench, double: bool, over_link: float, over_python: float) -> Iterator[Row]:
    import gpu_loops

    limit, few = gpu_loops.link_rate() / (24 if double else 12) / 1e6, bench.points(1e8)
    work = f"max, {'f64' if double else 'f32'}, 1024²"
    bench.ask("make", points=bench.points(1e9 if double else 2e9), double=double, scan=False)
    usual, plain, narrow = (bench.rate(4, device="cuda", stat="max", narrow=narrow) for narrow in (None, False, True))
    yield Row(work, usual, "the link's limit", limit, target=over_link)
    yield Row(f"{work}, sending cells", narrow, "sending the coordinates", plain)
    yield Row(f"{work}, sending the coordinates", plain, "the link's limit", limit, target=0.85)
    name, theirs, grids = gpu_loops.quickest(bench.arrays(few, double), 1024)
    ours = bench.grid(device="cuda", stat="max", points=few)
    yield Row(work, usual, name, theirs, target=over_python, agrees=all(same(ours, grid) for grid in grids))
    if not double:
        large = bench.rate(device="cuda", side=8192, stat="max")
        yield Row(
            "max, f32, 8192²", large, "the link's limit", limit, target=0.7, agrees=agrees_with_cpu(bench, 8192, "max")
        )


def suite(bench: Bench) -> Iterator[Row]:
    yield from beside_the_link(bench, True, 1.6, 12)
    yield from beside_the_link(bench, False, 1.1, 9)

    usual, own = bench.rate(device="cuda", stat="max"), bench.rate(device="cuda", kernel=TOP)
    agrees = same(bench.grid(device="cuda", kernel=TOP), bench.grid(device="cuda", stat="max"))
    yield Row("A user's kernel for max, f32, 1024²", own, "the built-in", usual, target=0.95, agrees=agrees)

    for scan, side, place in ((False, 1, "one cell"), (True, 64, "scan order on 64²")):
        if scan:
            bench.ask("make", points=bench.points(2e9), double=False, scan=True)
        for stat in ("max", "mean, std"):
            rate = bench.rate(2, device="cuda", side=side, stat=stat)
            agrees = agrees_with_cpu(bench, side, stat)
            yield Row(f"{stat}, f32, {place}", rate, "max on 1024²", usual, target=0.8, agrees=agrees)
