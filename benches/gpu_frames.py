"""A sensor's frames, and points that are on the GPU already, beside torch and CuPy."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from math import isqrt
from typing import Any

import cupy as cp
import gridfold
import numpy as np
import torch
from frames import CELL, JOB, SIDE, agree, frame, medians
from harness import Bench, each_of
from tables import Row

#: Resident points lie in the unit square, on a grid with this side.
LARGE = 1024
PLACE = "const int cell = int(y * side) * side + int(x * side);"
# Heights are not negative, so their bits are in the same order as they are.
CUPY_MAX = cp.ElementwiseKernel(
    "T x, T y, uint32 bits, int32 side", "raw uint32 top", f"{PLACE} atomicMax(&top[cell], bits)"
)
CUPY_SUM = cp.ElementwiseKernel(
    "T x, T y, T z, int32 side",
    "raw T total, raw uint32 count",
    f"{PLACE} atomicAdd(&total[cell], z); atomicAdd(&count[cell], 1u)",
)


def finished(work: Callable[[], Any]) -> Callable[[], Any]:
    """The same work, which returns only when the GPU is idle."""

    def work_and_wait() -> Any:
        result = work()
        torch.cuda.synchronize()
        return result

    return work_and_wait


def torch_frame(x: Any, y: Any, z: Any) -> Any:
    cells = (y * (1 / CELL)).long() * SIDE + (x * (1 / CELL)).long()
    empty = torch.full((SIDE * SIDE,), torch.nan, device="cuda")
    count = torch.zeros_like(empty).index_add_(0, cells, torch.ones_like(z))
    top = empty.scatter_reduce(0, cells, z, "amax", include_self=False)
    return torch.stack([top, torch.zeros_like(empty).index_add_(0, cells, z) / count, count])


def frames() -> Iterator[Row]:
    on_host = frame()
    on_device = {name: torch.from_numpy(column).cuda() for name, column in on_host.items()}
    with gridfold.Session(device="cuda") as gpu:
        from_host: list[Callable[[], Any]] = [
            lambda: list(gpu.grid(on_host, progress=False, **JOB).values()),
            lambda: torch_frame(*(torch.from_numpy(column).cuda() for column in on_host.values())).cpu(),
        ]
        ours, theirs = medians(*map(finished, from_host))
        agrees = agree(*(work() for work in from_host))
        yield Row("A frame, host to host", ours, "torch", theirs, "ms", 1.5, agrees, lower_is_better=True)

        from_device: list[Callable[[], Any]] = [
            lambda: torch.from_dlpack(gpu.grid(on_device, progress=False, **JOB).to_device(dtype="float32")),
            lambda: torch_frame(*on_device.values()),
        ]
        ours, theirs = medians(*map(finished, from_device))
        agrees = agree(*(work().cpu() for work in from_device))
        yield Row("A frame, device to device", ours, "torch", theirs, "ms", 1, agrees, lower_is_better=True)


def resident_points(count: int, in_scan_order: bool) -> list[Any]:
    """As the worker makes them: in no order, or in lines that cross the whole square."""
    x, y, z = (torch.rand(count, device="cuda") for _ in range(3))
    if in_scan_order:
        index, line = torch.arange(count, device="cuda"), isqrt(count) + 1
        x, y = (index % line / line).float(), (index // line / line).float()
    return [x, y, z]


def with_torch(statistic: str, x: Any, y: Any, z: Any) -> Any:
    cells = (y * LARGE).long() * LARGE + (x * LARGE).long()
    empty = torch.zeros(LARGE * LARGE, device="cuda")
    if statistic == "max":
        return empty.scatter_reduce_(0, cells, z, "amax")
    return empty.index_add_(0, cells, z) / torch.bincount(cells, minlength=LARGE * LARGE)


def with_cupy(statistic: str, x: Any, y: Any, z: Any) -> Any:
    words = cp.zeros(LARGE * LARGE, np.uint32)
    if statistic == "max":
        return CUPY_MAX(x, y, z.view(np.uint32), LARGE, words).view(np.float32)
    total, count = CUPY_SUM(x, y, z, LARGE, cp.zeros(LARGE * LARGE, np.float32), words)
    return total / count.astype(np.float32)


def with_gridfold(gpu: gridfold.Session, statistic: str, *columns: Any) -> Any:
    grid = gpu.grid(columns, cell=1 / LARGE, bounds=(0, 0, 1, 1), stats=statistic, progress=False)
    return grid.to_device(dtype="float32")


def resident(count: int, in_scan_order: bool) -> Iterator[Row]:
    tensors = resident_points(count, in_scan_order)
    arrays = [cp.from_dlpack(tensor) for tensor in tensors]
    targets = {"max": 2.0, "mean": 2.0} if in_scan_order else {"max": 0.9, "mean": 0.5}
    with gridfold.Session(device="cuda") as gpu:
        for statistic, target in targets.items():
            works = {
                "gridfold": partial(with_gridfold, gpu, statistic, *tensors),
                "torch": partial(with_torch, statistic, *tensors),
                "a CuPy atomic kernel": partial(with_cupy, statistic, *arrays),
            }
            times = medians(*map(finished, works.values()), calls=5, turns=3)
            rates = {name: count / time / 1e3 for name, time in zip(works, times, strict=True)}
            ours = rates.pop("gridfold")
            found, *others = (torch.from_dlpack(work()).cpu() for work in works.values())
            agrees = all(agree(found, other) for other in others)
            work = f"{statistic} of {count:,} resident points in {'scan' if in_scan_order else 'random'} order"
            peer = max(rates, key=rates.__getitem__)
            yield Row(f"{work}, 1024²", ours, peer, rates[peer], target=target, agrees=agrees)


def suite(bench: Bench) -> Iterator[Row]:
    count = bench.points(1e8)
    return each_of(frames(), resident(count, in_scan_order=False), resident(count, in_scan_order=True))
