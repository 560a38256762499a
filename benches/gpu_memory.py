"""Device memory as the driver reports it. The card must be otherwise idle."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import Bench, each_of
from programs import resident_bytes
from tables import Row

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


def flat(bench: Bench) -> Iterator[Row]:
    import cupy as cp

    points, out = bench.points(cp.cuda.runtime.memGetInfo()[1] * 1.1 / 12), bench.scratch / "many.npy"
    job = ["grid", f"synthetic:{points}", "--cell", 1, "--stat", "count,max(x + y + z)", "-o", out]
    context = taken_during(lambda: bench.new.gridfold(*job, "--device", "cuda", "--dry-run"))
    taken = taken_during(lambda: bench.new.gridfold(*job, "--device", "cuda")) - context
    ours = np.load(out)
    # The cloud is spread evenly, so each cell's count is within a few standard deviations of the mean.
    agrees = bool(ours[0].sum() == points and np.abs(ours[0] - points / 1e6).max() < 7 * (points / 1e6) ** 0.5 + 7)
    work = f"Device memory beside the context, {points * 12 / 1e9:.0f} GB of points"
    yield Row(work, taken, "the planes and 64 MiB", 1e6 * 12 / MIB + 64, "MiB", 1, agrees, lower_is_better=True)


def taken() -> float:
    """MiB in use on the card now."""
    import cupy as cp

    free, total = cp.cuda.runtime.memGetInfo()
    return float(total - free) / MIB


def grown(work: str, after: float, before: float, slack: float = 0, agrees: bool | None = None) -> Row:
    against = f"before, and {slack:g} MiB" if slack else "before"
    return Row(work, after, against, before + slack, "MiB", 1, agrees, lower_is_better=True)


def given_back(bench: Bench) -> Iterator[Row]:
    def host() -> float:
        assert bench.new.worker
        return resident_bytes(bench.new.worker.pid) / MIB

    idle = taken()
    bench.new.ask("memory", step={"open": 256 * MIB})
    runs = [(bench.new.ask("memory", step={"sum_array": seed})["right"], taken()) for seed in range(26)]
    yield grown(
        "The card after 26 arrays under 256 MiB, from the first",
        max(m for _, m in runs),
        runs[0][1],
        0,
        all(r for r, _ in runs),
    )
    bench.new.ask("close")

    bench.new.ask("memory", step={"open": 2**40})
    context = taken()
    planned = bench.new.ask("memory", step="hold")["planned"] / MIB
    yield Row(
        "Allocated for a job",
        taken() - context,
        "planned, and 2 MiB of rounding for each of 3",
        planned + 6,
        "MiB",
        1,
        lower_is_better=True,
    )
    bench.new.ask("close")

    bench.new.ask("memory", step={"open": 2**40})
    bench.new.ask("memory", step={"jobs": 12})
    bench.new.ask("memory", step={"sessions": 2})
    card, resident = taken(), host()
    failed = bench.new.ask("memory", step={"jobs": 204})["failed"]
    bench.new.ask("memory", step={"sessions": 20})
    yield grown("The card after 204 jobs, a third failing, and 20 sessions", taken(), card, 0, failed == 68)
    yield grown("The host after the same", host(), resident, 8)

    right = bench.new.ask("memory", step="large_result")["right"]
    bench.new.ask("close")
    yield grown("The card after a 10,000 × 10,000 × 3 result and closing", taken(), idle, 0, right)


def crowded(bench: Bench) -> Iterator[Row]:
    import cupy as cp

    out = bench.scratch / "crowded.npy"
    job = ["grid", f"synthetic:{bench.points(2e8)}", "--cell", 1, "--stat", "max,median", "--device", "cuda", "-o", out]
    alone = bench.gridfold("max and median", *job, repeats=2)
    expected = np.load(out)
    work = "max and median with 2 GiB of the card free"
    held = cp.cuda.Memory(cp.cuda.runtime.memGetInfo()[0] - 2048 * MIB)
    beside = bench.gridfold(work, *job, repeats=1)
    del held
    agrees = bool(np.array_equal(expected, np.load(out)))
    yield Row(work, beside.seconds, "with all of it", alone.seconds, "s", None, agrees)


def suite(bench: Bench) -> Iterator[Row]:
    return each_of(given_back(bench), crowded(bench), flat(bench))
