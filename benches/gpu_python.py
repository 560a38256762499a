"""The Python package on a GPU, beside the Rust library and an expert's loops."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import gridfold
import numpy as np
from harness import Array, Bench, best, each_of, rate_of, same
from tables import Row

SIDE = 1024
JOB: dict[str, Any] = {"cell": 1 / SIDE, "bounds": (0, 0, 1, 1), "stats": "max"}
#: The points are this many copies of the first of the worker's, which leaves their maxima as they were.
COPIES = 10
MIB = 2**20


def repeated(column: Array) -> Array:
    whole = np.empty((COPIES, len(column)), column.dtype)
    with ThreadPoolExecutor() as pool:
        list(pool.map(partial(np.copyto, src=column), whole))
    return whole.ravel()


def beside_rust(bench: Bench, columns: list[Array], expected: Array) -> Iterator[Row]:
    """The two take turns. This comes before any other library has opened a CUDA context here."""
    points, millions = tuple(columns), len(columns[0]) / 1e6

    def rust_from_cold() -> Array:
        bench.new.ask("fold", device="cuda", stat="max")
        bench.new.ask("close")
        return expected

    with gridfold.Session(device="cuda") as gpu:
        turns = [
            (best(lambda: gpu.grid(points, **JOB)["max"], 1), rate_of(bench.new.ask("fold", device="cuda", stat="max")))
            for _ in range(5)
        ]
    ours, theirs = millions / min(seconds for (seconds, _), _ in turns), max(rate for _, rate in turns)
    agrees = all(same(grid, expected) for (_, grid), _ in turns)
    yield Row("`Session.grid`, max, f32, 1024²", ours, "Rust", theirs, target=0.95, agrees=agrees)

    bench.new.ask("close")
    cold = [
        (best(lambda: gridfold.grid(points, device="cuda", **JOB)["max"], 1), best(rust_from_cold, 1)[0])
        for _ in range(3)
    ]
    ours, theirs = millions / min(seconds for (seconds, _), _ in cold), millions / min(seconds for _, seconds in cold)
    agrees = all(same(grid, expected) for (_, grid), _ in cold)
    yield Row("`gridfold.grid`, opening and closing the GPU", ours, "Rust", theirs, target=0.95, agrees=agrees)


def beside_numba(columns: list[Array], expected: Array) -> Iterator[Row]:
    import gpu_loops
    import gpu_pinned
    from numba import cuda

    def through_feed(feed: gpu_pinned.Feed) -> Array:
        grid = cuda.to_device(np.zeros((SIDE, SIDE), np.float32))
        for x, y, z in feed.segments():
            gpu_loops.NUMBA_KERNEL[(x.size + 255) // 256, 256](x, y, z, grid)
        return np.asarray(grid.copy_to_host())

    def through_segments(gpu: gridfold.Session, on_default_stream: bool, size: int | None = None) -> Array:
        grid = cuda.to_device(np.zeros((SIDE, SIDE), np.float32))
        for segment in gpu.segments(tuple(columns), segment=size):
            stream = 0 if on_default_stream else cuda.external_stream(segment.stream)
            gpu_loops.NUMBA_KERNEL[(len(segment) + 255) // 256, 256, stream](*segment, grid)
        return np.asarray(grid.copy_to_host())

    millions = len(columns[0]) / 1e6
    peer = gpu_pinned.quickest(columns, through_feed, cuda.device_array)
    settings = [
        ("on the segment's stream", False, None),
        ("on the default stream", True, None),
        *((f"in segments of {size:,}", False, size) for size in (2**20, 2**22, 2**26)),
    ]
    with gridfold.Session(device="cuda") as gpu:
        for how, on_default_stream, size in settings:
            seconds, grid = best(partial(through_segments, gpu, on_default_stream, size))
            agrees = same(grid, peer.answer) and same(grid, expected)
            yield Row(f"Numba max z through `segments`, {how}", millions / seconds, peer.name, peer.rate, agrees=agrees)


def beside_cupy(signal: Array) -> Iterator[Row]:
    import cupy as cp
    import gpu_pinned

    def power(pieces: Iterable[Any]) -> Array:
        total = cp.zeros(SIDE // 2 + 1)
        for piece in pieces:
            total += (abs(cp.fft.rfft(cp.asarray(piece).reshape(-1, SIDE))) ** 2).sum(0, "f8")
        return np.asarray(total.get())

    signal = signal[: len(signal) // SIDE * SIDE]
    peer = gpu_pinned.quickest([signal], lambda feed: power(piece for (piece,) in feed.segments()))
    with gridfold.Session(device="cuda") as gpu:
        seconds, found = best(lambda: power(each["v"] for each in gpu.segments({"v": signal})))
    # The transforms are in f32, and cuFFT may round them differently in batches of another size.
    agrees = bool(np.allclose(found, peer.answer, rtol=1e-6)) and not gpu.held()
    ours = len(signal) / seconds / 1e6
    yield Row("CuPy FFTs of 1,024 through `segments`", ours, peer.name, peer.rate, agrees=agrees)


def beside_torch(columns: list[Array], expected: Array) -> Iterator[Row]:
    import torch

    def taken() -> float:
        torch.cuda.synchronize()
        return float(-torch.cuda.mem_get_info()[0] / MIB)

    theirs = torch.arange(2**27, device="cuda")
    total = theirs.sum().item()
    gridfold.grid("synthetic:1k", device="cuda", **JOB)
    before = taken()
    with gridfold.Session(device="cuda", segment=2**23) as gpu:
        grid, during = gpu.grid(tuple(columns), **JOB)["max"], taken()
    after, agrees = taken(), same(grid, expected) and theirs.sum().item() == total
    work = "Memory held after a job beside 1 GiB of torch tensors"
    yield Row(work, after - before, "during it", during - before, "MiB", 0.02, agrees, lower_is_better=True)


def suite(bench: Bench) -> Iterator[Row]:
    few = bench.points(1e8)
    bench.new.ask("make", points=COPIES * few, double=False, scan=False)
    columns, expected = list(map(repeated, bench.arrays(few))), bench.grid(device="cuda", stat="max", points=few)
    yield from beside_rust(bench, columns, expected)
    bench.close()
    columns = [column[: 4 * few] for column in columns]
    yield from each_of(beside_numba(columns, expected), beside_cupy(columns[2]), beside_torch(columns, expected))
