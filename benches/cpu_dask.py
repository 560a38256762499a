"""The Python package on the CPU: beside the Rust library, on a local Dask cluster, and how soon Ctrl-C stops it."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

import gridfold
import numpy as np
from harness import Array, Bench, best, same
from tables import Row

FILES = 16


def beside_rust(bench: Bench) -> Iterator[Row]:
    count = bench.points(5e7)
    bench.make(count)
    points = tuple(bench.arrays(count))

    def fold() -> Array:
        return gridfold.grid(points, cell=1 / 1024, bounds=(0, 0, 1, 1), device="cpu")["max(z)"]

    turns = [(best(fold, 1)[0], bench.rate(1, device="cpu", stat="max")) for _ in range(8)]
    ours, theirs = count / 1e6 / min(seconds for seconds, _ in turns), max(rate for _, rate in turns)
    agrees = same(fold(), bench.grid(device="cpu", stat="max"))
    yield Row("`gridfold.grid`, max, f32, 1024²", ours, "Rust", theirs, agrees=agrees)
    bench.close()


def survey(bench: Bench) -> str:
    """LAZ tiles in a square, each 250 units a side."""
    folder, random, each = bench.scratch / "dask-tiles", np.random.default_rng(0), bench.points(6e5)
    folder.mkdir(exist_ok=True)
    for at in range(FILES):
        x, y = np.sort(random.random(each)) * 250 + at % 4 * 250, random.random(each) * 250 + at // 4 * 250
        points = {"x": x, "y": y, "z": np.hypot(x, y) / 20 + random.random(each), "n": np.arange(each)}
        if not (path := folder / f"{at:02}.laz").exists():
            gridfold.thin(points, axes="n", cell=1, keep="first", output=path)
    return str(folder)


def two_workers_beside_one(bench: Bench) -> Iterator[Row]:
    import gridfold.dask
    from distributed import Client

    tiles = survey(bench)
    millions = (gridfold.Files(tiles).points or 0) / 1e6
    jobs: dict[str, dict[str, Any]] = {
        "count, max and mean, merged": {"cell": 2, "stats": "count, max, mean", "device": "cpu"},
        "median, in tiles": {"cell": 2, "stats": "median", "device": "cpu"},
    }

    def timed(job: dict[str, Any]) -> tuple[float, Array]:
        def bands() -> Array:
            found = gridfold.dask.grid(tiles, **job)
            return np.array(list((found if isinstance(found, gridfold.Grid) else found.compute()).values()))

        return best(bands, 3)

    runs = []
    for workers in 1, 2:
        with Client(n_workers=workers, threads_per_worker=1, dashboard_address="127.0.0.1:0"):
            runs.append([timed(job) for job in jobs.values()])
    for (name, job), (one, _), (two, found) in zip(jobs.items(), *runs, strict=True):
        agrees = found.tobytes() == np.array(list(gridfold.grid(tiles, **job).values())).tobytes()
        work = f"{FILES} LAZ files on two single-thread workers: {name}"
        yield Row(work, millions / two, "one worker", millions / one, target=1.7, agrees=agrees)


def interruptions() -> Iterator[Row]:
    for stats in "max", "median":
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        due = time.perf_counter() + 1
        try:
            gridfold.grid("synthetic:20G", cell=1, stats=stats, device="cpu", memory="2GiB", progress=False)
        except KeyboardInterrupt:
            late = 1000 * (time.perf_counter() - due)
            yield Row(f"From Ctrl-C to the exception, {stats}", late, "a second", 1000, "ms", 1, lower_is_better=True)


def suite(bench: Bench) -> Iterator[Row]:
    yield from beside_rust(bench)
    if bench.peers:
        yield from two_workers_beside_one(bench)
    # A program that was started in the background ignores the signal.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    yield from interruptions()
