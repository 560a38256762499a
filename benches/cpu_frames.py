"""A sensor's frames on the CPU, one small job after another, beside NumPy."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import gridfold
import numpy as np
from frames import CELL, JOB, SIDE, agree, frame, medians
from harness import Array, Bench
from tables import Row


def with_numpy(x: Array, y: Array, z: Array) -> list[Array]:
    cells = (y * np.float32(1 / CELL)).astype(np.intp) * SIDE + (x * np.float32(1 / CELL)).astype(np.intp)
    count = np.bincount(cells, minlength=SIDE * SIDE)
    top = np.full(SIDE * SIDE, -np.inf, z.dtype)
    np.maximum.at(top, cells, z)
    with np.errstate(invalid="ignore"):
        return [top, np.bincount(cells, z, SIDE * SIDE) / count, count]


def measure(has_freed_an_array: bool) -> Row:
    """NumPy's time is mostly page faults, until the process frees a large array. glibc then keeps what is freed."""
    if has_freed_an_array:
        np.ones(24 << 20, np.uint8)
    points = frame()
    with gridfold.Session(device="cpu") as cpu:

        def with_gridfold() -> list[Array]:
            return list(cpu.grid(points, progress=False, **JOB).values())

        ours, theirs = medians(with_gridfold, lambda: with_numpy(*points.values()))
        agrees = agree(with_gridfold(), with_numpy(*points.values()))
    work = f"A frame, {'once the process has freed 24 MiB' if has_freed_an_array else 'in a new process'}"
    return Row(work, ours, "NumPy's `bincount` and `maximum.at`", theirs, "ms", 0.5, agrees, lower_is_better=True)


def suite(bench: Bench) -> Iterator[Row]:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        yield from process.map(measure, [False, True])
