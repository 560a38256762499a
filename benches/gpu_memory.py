"""Device memory as the driver reports it. The card must be otherwise idle."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import Bench, Row

MIB = 2**20


def taken_during(work: Callable[[], object]) -> float:
    """The most MiB by which the card's free memory fell."""
    import cupy as cp

    before = least = int(cp.cuda.runtime.memGetInfo()[0])
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while not running.done():
            least = min(least, cp.cuda.runtime.memGetInfo()[0])
            time.sleep(0.002)
        running.result()
    return (before - least) / MIB


def suite(bench: Bench) -> Iterator[Row]:
    import cupy as cp

    points, out = bench.points(cp.cuda.runtime.memGetInfo()[1] * 1.1 / 12), bench.scratch / "many.npy"
    job = ["grid", f"synthetic:{points}", "--cell", 1, "--stat", "count,max", "-o", out]
    context = taken_during(lambda: bench.gridfold(*job, "--device", "cuda", "--dry-run", repeats=1))
    taken = taken_during(lambda: bench.gridfold(*job, "--device", "cuda", repeats=1)) - context
    ours = np.load(out)
    bench.gridfold(*job, "--device", "cpu", repeats=1)
    agrees = bool(ours[0].sum() == points and np.array_equal(ours, np.load(out)))
    work = f"Device memory beside the context, {points * 12 / 1e9:.0f} GB of points"
    yield Row(work, taken, "the planes and 64 MiB", 1e6 * 12 / MIB + 64, "MiB", 1, agrees, lower_is_better=True)
