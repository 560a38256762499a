"""Users' kernels on a GPU, from Python: beside torch, an expert's CuPy loop, and a built-in statistic."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import gridfold
import numpy as np
from harness import Array, Bench, best, each_of, example
from tables import Row

CHANNELS = 64
PILLARS = 512
BOX = 512
#: Made-up points repeat after this many, which is more than any cache or segment holds.
PERIOD = 10**8

CLOUD_IN_CELL = """extern "C" __global__
void deposit(const float* x, const float* y, const float* z, const float* mass, long long count, int side,
             double* grid) {
    const long long point = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (point >= count) return;
    const float position[3] = {x[point], y[point], z[point]};
    int low[3];
    double share[3][2];
    for (int axis = 0; axis < 3; ++axis) {
        const double from_first_centre = double(position[axis]) * side - 0.5;
        low[axis] = floor(from_first_centre);
        share[axis][1] = from_first_centre - low[axis];
        share[axis][0] = 1 - share[axis][1];
    }
    // The side is a power of two.
    const int last = side - 1;
    const double weight = mass[point];
    for (int k = 0; k < 2; ++k)
        for (int j = 0; j < 2; ++j)
            for (int i = 0; i < 2; ++i) {
                const int cell = (((low[2] + k) & last) * side + ((low[1] + j) & last)) * side + ((low[0] + i) & last);
                atomicAdd(&grid[cell], weight * share[0][i] * share[1][j] * share[2][k]);
            }
}"""

MEDIAN = """
#pragma gridfold columns(z)
#pragma gridfold gather(middle)
#pragma gridfold sort(z)

__device__ void gather(gf::Points points, gf::Out out, const Params&) {
    const int count = points.size();
    out.middle = (points[(count - 1) / 2].z + points[count / 2].z) / 2;
}
"""


def uniform(count: int, seed: int) -> Array:
    """Numbers from 0 up to 1, in float32."""
    some = np.random.default_rng(seed).random(min(count, PERIOD), np.float32)
    return some if count <= PERIOD else np.resize(some, count)


def made_up(names: list[str], count: int) -> dict[str, Array]:
    with ThreadPoolExecutor() as pool:
        return dict(zip(names, pool.map(partial(uniform, count), range(len(names))), strict=True))


def channels(bench: Bench) -> Iterator[Row]:
    """From tensors to a tensor. Each side keeps the layout that suits it: ours has channels first, and torch's last."""
    import torch

    count = bench.points(1e7)
    x, y = torch.rand((2, count), device="cuda")
    features = torch.randn((count, CHANNELS), device="cuda")

    def with_torch(method: str) -> Any:
        cells = (y * PILLARS).long() * PILLARS + (x * PILLARS).long()
        top = torch.full((PILLARS * PILLARS, CHANNELS), -torch.inf, device="cuda")
        index = cells if method == "index_reduce" else cells[:, None].expand(-1, CHANNELS)
        getattr(top, f"{method}_")(0, index, features, "amax")
        torch.cuda.synchronize()
        return top

    def with_gridfold(gpu: gridfold.Session, how: dict[str, Any]) -> Any:
        grid = gpu.grid({"x": x, "y": y, "f": features}, cell=1 / PILLARS, bounds=(0, 0, 1, 1), progress=False, **how)
        top = torch.from_dlpack(grid.to_device("float32"))
        torch.cuda.synchronize()
        return top

    theirs, expected = best(partial(with_torch, "scatter_reduce"), 8)
    other = f"`index_reduce` does {count / best(partial(with_torch, 'index_reduce'), 8)[0] / 1e6:,.0f} Mpt/s"
    ways: dict[str, dict[str, Any]] = {
        "a kernel": {"kernel": example("scatter_max")["KERNEL"]},
        "`max(f)`": {"stats": "max(f)"},
    }
    with gridfold.Session(device="cuda") as gpu:
        for name, how in ways.items():
            ours, top = best(partial(with_gridfold, gpu, how), 8)
            agrees = torch.equal(top.masked_fill(top.isnan(), -torch.inf).reshape(CHANNELS, -1).T, expected)
            work = f"{CHANNELS}-channel max of {count:,} resident points, {PILLARS}², as {name}"
            peer = "torch's `scatter_reduce`"
            yield Row(work, count / ours / 1e6, peer, count / theirs / 1e6, target=1, agrees=agrees, note=other)


def cloud_in_cell(bench: Bench) -> Iterator[Row]:
    """From host arrays to a host grid. The peer's grids, on the device and in pinned memory, are made beforehand."""
    import cupy as cp
    import cupyx
    import gpu_pinned

    count = bench.points(1e9)
    particles = made_up(["x", "y", "z", "mass"], count)
    deposit = cp.RawKernel(CLOUD_IN_CELL, "deposit")
    on_device, on_host = cp.empty((BOX, BOX, BOX)), cupyx.empty_pinned((BOX, BOX, BOX))

    def with_cupy(feed: gpu_pinned.Feed) -> Array:
        on_device.fill(0)
        for columns in feed.segments():
            size = len(columns[0])
            deposit(((size + 255) // 256,), (256,), (*columns, np.int64(size), np.int32(BOX), on_device))
        return np.asarray(on_device.get(out=on_host))

    peer = gpu_pinned.quickest(list(particles.values()), with_cupy)
    job: dict[str, Any] = {"cell": (1 / BOX,) * 3, "bounds": (0, 0, 0, 1, 1, 1), "wrap": "x,y,z"}
    job |= {"kernel": example("cloud_in_cell")["KERNEL"], "progress": False}

    def to_numpy(gpu: gridfold.Session) -> Array:
        return np.asarray(gpu.grid(particles, **job)["deposit"])

    def to_pinned(gpu: gridfold.Session) -> Array:
        """As the peer does, it copies only the band, into memory that is there already."""
        bands = gpu.grid(particles, resident=True, **job).to_device("float64")
        return np.asarray(cp.from_dlpack(bands)[0].get(out=ours_on_host))

    ours_on_host = cupyx.empty_pinned((BOX, BOX, BOX))
    for name, way in {"a new NumPy array": to_numpy, "a pinned array, by `to_device`": to_pinned}.items():
        with gridfold.Session(device="cuda") as gpu:
            seconds, mass = best(partial(way, gpu))
        agrees = bool(np.allclose(mass, peer.answer, rtol=1e-10, atol=1e-12))
        work = f"Periodic cloud-in-cell, {count:,} f32 points from the host, {BOX}³, to {name}"
        yield Row(work, count / seconds / 1e6, peer.name, peer.rate, target=0.8, agrees=agrees)


def median(bench: Bench) -> Iterator[Row]:
    count = bench.points(1e8)
    points = made_up(["x", "y", "z"], count)
    job: dict[str, Any] = {"cell": 1 / 1024, "bounds": (0, 0, 1, 1), "progress": False}
    with gridfold.Session(device=bench.device) as session:
        theirs, expected = best(lambda: session.grid(points, stats="median", **job)["median"])
        ours, found = best(lambda: session.grid(points, kernel=MEDIAN, **job)["middle"])
    agrees = bool(np.allclose(found, expected, rtol=1e-15, atol=0, equal_nan=True))
    work = f"A user's `gather` for the median, {count:,} f32 points, 1024²"
    yield Row(work, count / ours / 1e6, "the built-in `median`", count / theirs / 1e6, target=0.7, agrees=agrees)


def suite(bench: Bench) -> Iterator[Row]:
    yield from each_of(channels(bench), median(bench), cloud_in_cell(bench))
