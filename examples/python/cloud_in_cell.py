"""Cloud-in-cell on a periodic box: each particle's mass is shared among the eight cells whose centres surround it."""

import gridfold
import numpy as np

KERNEL = """
#pragma gridfold columns(x, y, z, mass)
#pragma gridfold reach(1)
#pragma gridfold plane(deposit, f64, add)

__device__ void fold(const Point& p, Cell cell, const Params&) {
    const double position[3] = {p.x, p.y, p.z};
    int side[3];
    double share[3][2];
    for (int axis = 0; axis < 3; ++axis) {
        const double from_centre = (position[axis] - cell.centre(axis)) / gf::width(cell, axis);
        side[axis] = from_centre < 0 ? -1 : 1;
        share[axis][0] = 1 - fabs(from_centre);
        share[axis][1] = fabs(from_centre);
    }
    for (int k = 0; k < 2; ++k)
        for (int j = 0; j < 2; ++j)
            for (int i = 0; i < 2; ++i)
                cell.offset(i * side[0], j * side[1], k * side[2])
                    .deposit.add(p.mass * share[0][i] * share[1][j] * share[2][k]);
}
"""


def cloud_in_cell(particles, box, cells, device="auto"):
    """The mass in each cell, `[z, y, x]`. Particles may have drifted out of the box."""
    cube = {"shape": (cells, cells, cells), "bounds": (0, 0, 0, box, box, box)}
    return gridfold.grid(particles, **cube, wrap="x,y,z", kernel=KERNEL, device=device)["deposit"]


if __name__ == "__main__":
    x, y, z = np.random.default_rng(0).normal(0, 30, (3, 100_000))
    mass = cloud_in_cell({"x": x, "y": y, "z": z, "mass": np.ones_like(x)}, box=100, cells=32)
    print(f"{mass.sum():,.0f} particles, and {mass.max():.1f} in the densest cell")
