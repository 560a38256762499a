"""The greatest of each of 64 learned features in each cell: the scatter that turns points into a pseudo-image."""

import gridfold
import numpy as np

KERNEL = """
#pragma gridfold columns(f[64])
#pragma gridfold plane(top[64], f32, max)

__device__ void fold(const Point& p, Cell cell, const Params&) {
    for (int c = 0; c < 64; ++c) cell.top[c].max(p.f[c]);
}
"""


def scatter_max(points, cell, bounds, device="auto"):
    """`[64, y, x]`, with NaN in empty cells. `points["f"]` is N × 64."""
    return gridfold.grid(points, cell=cell, bounds=bounds, stats={"top": "max(f)"}, device=device)["top"]


def scatter_max_by_kernel(points, cell, bounds, device="auto"):
    """The same, as a start for a reduction that no statistic gives."""
    return gridfold.grid(points, cell=cell, bounds=bounds, kernel=KERNEL, device=device)["top"]


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x, y = random.uniform(0, 32, (2, 20_000))
    points = {"x": x, "y": y, "f": random.standard_normal((20_000, 64), "float32")}
    image = scatter_max(points, cell=1, bounds=(0, 0, 32, 32))
    print(f"{image.shape}, with a mean of {np.nanmean(image):.2f}")
