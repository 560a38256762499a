"""A sensor's frames on the CPU, one small job after another, beside NumPy."""

from __future__ import annotations

from collections.abc import Iterator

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


def suite(bench: Bench) -> Iterator[Row]:
    points = frame()
    with gridfold.Session(device="cpu") as cpu:

        def with_gridfold() -> list[Array]:
            return list(cpu.grid(points, progress=False, **JOB).values())

        ours, theirs = medians(with_gridfold, lambda: with_numpy(*points.values()))
        agrees = agree(with_gridfold(), with_numpy(*points.values()))
    work = "A frame of 120,000 points, three bands on 512²"
    yield Row(work, ours, "NumPy's `bincount` and `maximum.at`", theirs, "ms", 0.5, agrees, lower_is_better=True)
