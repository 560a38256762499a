"""Arrays in host memory through the GPU, beside the link's limit and the usual Python loops."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from harness import Bench, Row, same


def suite(bench: Bench) -> Iterator[Row]:
    import gpu_loops

    points, few = bench.points(2e9), bench.points(2e8)
    limit = gpu_loops.link_rate() / 12 / 1e6

    def agrees_with_cpu(side: int, stat: str) -> bool:
        gpu, cpu = (bench.grid(device=device, side=side, stat=stat, points=few) for device in ("cuda", "cpu"))
        return same(gpu, cpu) if stat == "max" else bool(np.allclose(gpu, cpu, rtol=1e-12, atol=0, equal_nan=True))

    bench.ask("make", points=points, double=False, scan=False)
    usual = bench.rate(4, device="cuda", side=1024, stat="max")
    yield Row("max, f32, 1024²", usual, "the pinned-copy rate", limit, target=0.85)
    name, theirs, grids = gpu_loops.quickest(bench.arrays(few), 1024)
    ours = bench.grid(device="cuda", side=1024, stat="max", points=few)
    yield Row("max, f32, 1024²", usual, name, theirs, target=6, agrees=all(same(ours, grid) for grid in grids))
    large = bench.rate(device="cuda", side=8192, stat="max")
    yield Row("max, f32, 8192²", large, "the pinned-copy rate", limit, target=0.7, agrees=agrees_with_cpu(8192, "max"))

    for scan, side, place in ((False, 1, "one cell"), (True, 64, "scan order on 64²")):
        if scan:
            bench.ask("make", points=points, double=False, scan=True)
        for stat in ("max", "mean, std"):
            rate = bench.rate(2, device="cuda", side=side, stat=stat)
            yield Row(
                f"{stat}, f32, {place}", rate, "max on 1024²", usual, target=0.8, agrees=agrees_with_cpu(side, stat)
            )
