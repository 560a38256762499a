"""Maps, picks, order statistics and LAS on the GPU, and how long it takes to start."""

from __future__ import annotations

import struct
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import Array, Bench, best, each_of, same
from programs import Build
from tables import Row

#: The workers hold this many points. Five times as many have indexes beyond 32 bits.
POINTS = 1.1e9


def maps(bench: Bench) -> Iterator[Row]:
    import cupy as cp
    import gpu_pinned

    points = bench.points(POINTS)
    work = f"x + 1 over {points * 4 / 1e9:.2g} GB of f32"
    answer = bench.timed("map", 3, work, device="cuda")
    ours = points / answer["seconds"] / 1e6

    # The period is a prime, so that a segment in the wrong place would show.
    values = np.resize(np.arange(1_000_003, dtype=np.float32), points)
    expected = values + 1
    out = np.empty_like(values)

    def pinned_loop(feed: gpu_pinned.Feed) -> Array:
        for (segment,) in feed.segments(out):
            segment += 1
        return out

    peer = gpu_pinned.quickest([values], pinned_loop)
    yield Row(work, ours, peer.name, peer.rate, agrees=answer["right"] and np.array_equal(out, expected))

    out.fill(0)
    seconds, _ = best(lambda: (cp.asarray(values) + 1).get(out=out), 2)
    cp.get_default_memory_pool().free_all_blocks()
    cp.get_default_pinned_memory_pool().free_all_blocks()
    agrees = answer["right"] and np.array_equal(out, expected)
    yield Row(work, ours, "one line of CuPy", points / seconds / 1e6, target=4, agrees=agrees)


def picks(bench: Bench) -> Iterator[Row]:
    points = bench.points(POINTS)
    stat = "max_by(index, z)"
    replayed: dict[str, Any] = {"device": "cuda", "points": points, "replay": 5}
    ours = bench.rate(2, stat=stat, **replayed)
    usual = bench.rate(2, stat="max", **replayed)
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
    ours = bench.rate(2, stat="median, p95", **job)
    usual = bench.rate(2, stat="max", **job)
    expected = bench.grid(stat="median, p95", **job)
    yield Row(work, ours, "max", usual, target=0.3)
    seconds, theirs = best(partial(cupy_quantiles, bench.arrays(points), 4096), 2)
    cp.get_default_memory_pool().free_all_blocks()
    agrees = bool(np.allclose(expected, theirs, rtol=1e-14, atol=0, equal_nan=True))
    yield Row(work, ours, "a CuPy sort", points / seconds / 1e6, target=3, agrees=agrees)
    work += ", under 1 GiB"
    out = bench.scratch / "limited.npy"
    limited = bench.rate(1, work, stat="median, p95", memory=2**30, save=out, **job)
    yield Row(work, limited, "no limit", ours, agrees=same(np.load(out), expected))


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
    bare = min(bench.new.ask("bare_read", path=path, times=times)["seconds"] for _ in range(3))
    ours = bench.rate(3, f"LAS: {stat}", device="cuda", files=[[path] * times, 1], stat=stat)
    agrees = same(*(bench.grid(device=device, files=[[path], 1], stat=stat) for device in ("cuda", "cpu")))
    yield Row(f"LAS: {stat}", ours, "only reading the bytes", points * times / bare / 1e6, target=0.7, agrees=agrees)


def start(bench: Bench) -> Iterator[Row]:
    def seconds(*words: object, feed: bytes = b"") -> float:
        command = [str(word) for word in words]
        return best(lambda: subprocess.run(command, input=feed, capture_output=True, check=True), 1)[0]

    def small_job(build: Build) -> float:
        return seconds(
            build.folder / "gridfold", "grid", "synthetic:1000", "--cell", 100, "--device", "cuda", "-o", "-"
        )

    work = "A whole process with a cached kernel"
    ours = bench.in_turns(work, small_job, float, 5)
    bare = min(seconds(bench.new.worker_program(), feed=b'{"do": "bare_context"}\n') for _ in range(5))
    yield Row(work, ours * 1e3, "a bare context and 50 ms", bare * 1e3 + 50, "ms", 1, lower_is_better=True)


def suite(bench: Bench) -> Iterator[Row]:
    yield from each_of(start(bench))
    bench.make(bench.points(POINTS))
    yield from each_of(maps(bench), picks(bench), quantiles(bench), las(bench))
