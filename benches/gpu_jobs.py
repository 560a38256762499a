"""Maps, picks, order statistics and LAS on the GPU, and how long it takes to start."""

from __future__ import annotations

import struct
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import Array, Bench, Row, best, same


def maps(bench: Bench) -> Iterator[Row]:
    import cupy as cp

    points = bench.points(2e9)
    bench.ask("make", points=points, double=False, scan=False)
    runs = [bench.ask("map", device="cuda") for _ in range(3)]
    values, out = np.ones(points, np.float32), np.ones(points, np.float32)
    theirs, _ = best(lambda: (cp.asarray(values) + 1).get(out=out), 2)
    cp.get_default_memory_pool().free_all_blocks()
    cp.get_default_pinned_memory_pool().free_all_blocks()
    ours, right = min(run["seconds"] for run in runs), all(run["right"] for run in runs) and out[-1] == 2
    yield Row(
        "x + 1 over 8 GB of f32", points / ours / 1e6, "CuPy", points / theirs / 1e6, target=4, agrees=bool(right)
    )


def picks(bench: Bench) -> Iterator[Row]:
    points, stat = bench.points(1.1e9), "max_by(index, z)"
    replayed = {"device": "cuda", "points": points, "replay": 5}
    ours, usual = bench.rate(2, stat=stat, **replayed), bench.rate(2, stat="max", **replayed)
    expected = bench.grid(device="cpu", points=points, replay=1, stat=stat) + 4 * points
    agrees = same(bench.grid(stat=stat, **replayed), expected)
    yield Row(
        "Index of the highest, 5.5×10⁹ points", ours, "max from the same source", usual, target=0.8, agrees=agrees
    )


def cupy_quantiles(columns: list[Array], side: int) -> Array:
    """One sort of cell and height together. Heights are not negative, so their bits are in order."""
    import cupy as cp

    x, y, z = (cp.asarray(column) for column in columns)
    keys = ((y * side).astype(cp.uint32) * side + (x * side).astype(cp.uint32)).astype(cp.uint64) << 32 | z.view(
        cp.uint32
    )
    del x, y, z
    keys.sort()
    starts = cp.searchsorted(keys, cp.arange(side * side + 1, dtype=cp.uint64) << 32)
    counts, grids = cp.diff(starts), []
    for fraction in (0.5, 0.95):
        rank = (counts - 1) * fraction
        at = (cp.minimum(starts[:-1] + end(rank).astype(cp.int64), len(keys) - 1) for end in (cp.floor, cp.ceil))
        below, above = (keys[place].astype(cp.uint32).view(cp.float32).astype(cp.float64) for place in at)
        grids.append(cp.where(counts > 0, below + (above - below) * (rank - cp.floor(rank)), cp.nan))
    return np.asarray(cp.stack(grids).get().reshape(2, side, side))


def quantiles(bench: Bench) -> Iterator[Row]:
    import cupy as cp

    points, work = bench.points(1e9), "median and p95, 4096²"
    job: dict[str, Any] = {"device": "cuda", "side": 4096, "points": points}
    ours, usual = bench.rate(stat="median, p95", **job), bench.rate(stat="max", **job)
    expected = bench.grid(stat="median, p95", **job)
    yield Row(work, ours, "max", usual, target=0.3)
    seconds, theirs = best(partial(cupy_quantiles, bench.arrays(points), 4096), 2)
    cp.get_default_memory_pool().free_all_blocks()
    agrees = bool(np.allclose(expected, theirs, rtol=1e-14, atol=0, equal_nan=True))
    yield Row(work, ours, "a CuPy sort", points / seconds / 1e6, target=3, agrees=agrees)
    limited = bench.rate(1, stat="median, p95", memory=2**30, save=bench.scratch / "limited.npy", **job)
    yield Row(
        f"{work}, under 1 GiB", limited, "no limit", ours, agrees=same(np.load(bench.scratch / "limited.npy"), expected)
    )


def write_las(path: Path, points: int) -> None:
    """Point format 6 over 1 km², in scan lines."""
    records, line = np.zeros(points, [("xyz", "<i4", 3), ("rest", "V18")]), int(points**0.5) + 1
    index, noise = np.arange(points), np.random.default_rng(0).integers(0, 3000, points)
    records["xyz"] = np.column_stack(
        [index % line * 99_000 // line + noise % 50, index // line * 99_000 // line, noise]
    )
    head = bytearray(375)
    struct.pack_into("<4s20x2B68xHIIBH", head, 0, b"LASF", 1, 4, 375, 375, 0, 6, 30)
    struct.pack_into("<12d", head, 131, 0.01, 0.01, 0.01, 0, 0, 0, 999, 0, 999, 0, 30, 0)
    struct.pack_into("<Q", head, 247, points)
    path.write_bytes(bytes(head) + records.tobytes())


def las(bench: Bench) -> Iterator[Row]:
    path, points, times, stat = bench.scratch / "scan.las", bench.points(3e7), 40, "count, min, max, mean, std"
    write_las(path, points)
    bare = min(bench.ask("bare_read", path=path, times=times)["seconds"] for _ in range(3))
    ours = bench.rate(device="cuda", files=[[path] * times, 1], stat=stat)
    agrees = same(*(bench.grid(device=device, files=[[path], 1], stat=stat) for device in ("cuda", "cpu")))
    yield Row(f"LAS: {stat}", ours, "only reading the bytes", points * times / bare / 1e6, target=0.7, agrees=agrees)


def start(bench: Bench) -> Iterator[Row]:
    def timed(*words: object, feed: bytes = b"") -> Array:
        subprocess.run([str(word) for word in words], input=feed, capture_output=True, check=True)
        return np.empty(0)

    job = ["grid", "synthetic:1000", "--cell", 100, "--device", "cuda", "-o", "-"]
    ours, _ = best(lambda: timed(bench.programs / "gridfold", *job), 5)
    bare, _ = best(lambda: timed(bench.worker_program(), feed=b'{"do": "bare_context"}\n'), 5)
    work, allowed = "A whole process with a cached kernel", bare * 1e3 + 50
    yield Row(work, ours * 1e3, "a bare context and 50 ms", allowed, "ms", 1, lower_is_better=True)


def suite(bench: Bench) -> Iterator[Row]:
    for part in (start, maps, picks, quantiles, las):
        yield from part(bench)
