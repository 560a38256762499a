"""A least-squares plane in each cell, and then each point's height above its cell's plane."""

import gridfold
import numpy as np

KERNEL = """
#pragma gridfold columns(x, y, z)
#pragma gridfold plane(sums[9], f64, add)
#pragma gridfold finish(mean_x, mean_y, mean_z, slope_x, slope_y)

// The sums are taken about the cell's centre, so that large coordinates lose no digits.
__device__ void fold(const Point& p, Cell cell, const Params&) {
    const double x = p.x - cell.centre(0), y = p.y - cell.centre(1), z = p.z;
    const double terms[9] = {1, x, y, z, x * x, x * y, y * y, x * z, y * z};
    for (int term = 0; term < 9; ++term) cell.sums[term].add(terms[term]);
}

__device__ void finish(gf::Folded cell, gf::Out out, const Params&) {
    const auto mean = [&](int term) { return cell.sums[term] / cell.sums[0]; };
    const double x = mean(1), y = mean(2), z = mean(3);
    const double xx = mean(4) - x * x, xy = mean(5) - x * y, yy = mean(6) - y * y;
    const double xz = mean(7) - x * z, yz = mean(8) - y * z;
    const double determinant = xx * yy - xy * xy;
    // Too few points, or points in a line, leave the bands NaN.
    if (cell.sums[0] < 3 || determinant <= 1e-12 * (xx + yy) * (xx + yy)) return;
    out.mean_x = cell.centre(0) + x;
    out.mean_y = cell.centre(1) + y;
    out.mean_z = z;
    out.slope_x = (xz * yy - yz * xy) / determinant;
    out.slope_y = (yz * xx - xz * xy) / determinant;
}
"""
RESIDUAL = "z - (mean_z + slope_x * (x - mean_x) + slope_y * (y - mean_y))"


def plane_fit(points, cell, device="auto"):
    """A `Grid` of the planes, and each point's residual."""
    with gridfold.Session(device=device) as session:
        planes = session.grid(points, cell=cell, kernel=KERNEL)
        return planes, session.map(points, RESIDUAL, lookup=planes)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x, y = random.uniform(0, 100, (2, 100_000))
    z = 20 * np.sin(x / 50) + 0.1 * y + random.normal(0, 0.05, len(x))
    planes, residuals = plane_fit({"x": 650_000 + x, "y": 6_860_000 + y, "z": z}, cell=2)
    print(f"the slope northwards is {np.nanmedian(planes['slope_y']):.2f}, and the noise {np.nanstd(residuals):.2f} m")
