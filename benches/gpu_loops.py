"""Python loops for max z per cell, each taking host arrays to a host grid. All but `pinned_loop` are simple ones."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import cupy as cp
import numpy as np
import torch
from gpu_pinned import Feed
from harness import Array, best

# numba-cuda still imports this alias, which NumPy has dropped.
np.__dict__.setdefault("row_stack", np.vstack)
from numba import cuda  # noqa: E402

SEGMENTS = (1_000_000, 20_000_000)


def raise_cells(x: Any, y: Any, z: Any, grid: Any) -> None:
    at, side = cuda.grid(1), grid.shape[0]
    if at < x.size:
        cuda.atomic.max(grid, (int(y[at] * side), int(x[at] * side)), z[at])


NUMBA_KERNEL = cuda.jit(raise_cells)
# Heights are not negative, so their bits are in the same order as they are.
CUPY_KERNEL = cp.ElementwiseKernel(
    "T x, T y, U bits, int32 side", "raw U grid", "atomicMax(&grid[int(y * side) * side + int(x * side)], bits)"
)


def pinned_loop(side: int, dtype: np.dtype[Any], feed: Feed) -> Array:
    grid = cp.zeros((side, side), f"u{dtype.itemsize}")
    for x, y, z in feed.segments():
        CUPY_KERNEL(x, y, z.view(grid.dtype), side, grid)
    return np.asarray(grid.get().view(dtype))


def numba_loop(columns: list[Array], side: int, segment: int) -> Array:
    grid = cuda.to_device(np.zeros((side, side), columns[0].dtype))
    buffers = [cuda.device_array(segment, column.dtype) for column in columns]
    for start in range(0, len(columns[0]), segment):
        count = min(segment, len(columns[0]) - start)
        views = [buffer[:count] for buffer in buffers]
        for view, column in zip(views, columns, strict=True):
            view.copy_to_device(column[start : start + count])
        NUMBA_KERNEL[(count + 255) // 256, 256](*views, grid)
    return np.asarray(grid.copy_to_host())


def cupy_loop(columns: list[Array], side: int, segment: int) -> Array:
    grid = cp.zeros((side, side), f"u{columns[0].itemsize}")
    for start in range(0, len(columns[0]), segment):
        x, y, z = (cp.asarray(column[start : start + segment]) for column in columns)
        CUPY_KERNEL(x, y, z.view(grid.dtype), side, grid)
    return np.asarray(grid.get().view(columns[0].dtype))


def torch_loop(columns: list[Array], side: int, segment: int) -> Array:
    tensors = [torch.from_numpy(column) for column in columns]
    grid = torch.zeros(side * side, dtype=tensors[0].dtype, device="cuda")
    for start in range(0, len(columns[0]), segment):
        x, y, z = (tensor[start : start + segment].cuda() for tensor in tensors)
        grid.scatter_reduce_(0, (y * side).long() * side + (x * side).long(), z, "amax")
    return np.asarray(grid.cpu().numpy().reshape(side, side))


LOOPS: dict[str, Callable[[list[Array], int, int], Array]] = {
    "Numba": numba_loop,
    "CuPy": cupy_loop,
    "torch": torch_loop,
}


def quickest(columns: list[Array], side: int) -> tuple[str, float, list[Array]]:
    """The name and Mpt/s of the best simple loop at its best segment size, and every loop's answer."""
    runs = {
        (name, size): best(partial(loop, columns, side, size), 2) for name, loop in LOOPS.items() for size in SEGMENTS
    }
    (name, size), (seconds, _) = min(runs.items(), key=lambda run: run[1][0])
    return (
        f"a simple {name} loop, {size // 10**6}M-point segments",
        len(columns[0]) / seconds / 1e6,
        [grid for _, grid in runs.values()],
    )


def link_rate() -> float:
    """Bytes a second from pinned memory to the device."""
    size = 256 << 20
    pinned, device = cp.cuda.alloc_pinned_memory(size), cp.cuda.alloc(size)

    def copy() -> Array:
        device.copy_from_host(pinned.ptr, size)
        return np.empty(0)

    return size / best(copy, 8)[0]
