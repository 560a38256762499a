"""An occupancy map: each return is a hit in its own cell, and a miss in every cell that its ray crossed on the way."""

import gridfold
import numpy as np

KERNEL = """
#pragma gridfold columns(x, y)
#pragma gridfold param(sensor_x, 0.0)
#pragma gridfold param(sensor_y, 0.0)
#pragma gridfold reach(all)
#pragma gridfold plane(hits, u32, add)
#pragma gridfold plane(misses, u32, add)

// The walk of Amanatides and Woo, in units of cells. Writes outside the grid are dropped.
__device__ void fold(const Point& p, Cell cell, const Params& params) {
    const double sensor[2] = {params.sensor_x, params.sensor_y}, target[2] = {p.x, p.y};
    int at[2], step[2], left[2];
    double next_edge[2], per_cell[2];
    for (int axis = 0; axis < 2; ++axis) {
        const double from = (sensor[axis] - gf::low(cell, axis)) / gf::width(cell, axis);
        const double to = (target[axis] - gf::low(cell, axis)) / gf::width(cell, axis);
        at[axis] = floor(from);
        step[axis] = to < from ? -1 : 1;
        left[axis] = fabs(floor(to) - floor(from));
        per_cell[axis] = 1 / fabs(to - from);
        next_edge[axis] = fabs(at[axis] + (step[axis] > 0) - from) * per_cell[axis];
    }
    while (left[0] + left[1] > 0) {
        gf::at(cell, at[0], at[1]).misses.add(1);
        const int axis = left[0] == 0 || (left[1] > 0 && next_edge[1] < next_edge[0]);
        at[axis] += step[axis];
        next_edge[axis] += per_cell[axis];
        --left[axis];
    }
    gf::at(cell, at[0], at[1]).hits.add(1);
}
"""


def ray_casting(scans, cell, bounds, device="auto"):
    """A `Grid` of `hits` and `misses`. Each scan is the sensor's place and its returns, which may be off the map."""
    with gridfold.Accumulator(cell=cell, bounds=bounds, kernel=KERNEL, device=device) as occupancy:
        for (x, y), returns in scans:
            occupancy.push(returns, params={"sensor_x": x, "sensor_y": y})
        return occupancy.snapshot()


if __name__ == "__main__":
    angles = np.linspace(0, 2 * np.pi, 3600)
    wall = {"x": 9 * np.cos(angles), "y": 9 * np.sin(angles)}
    seen = ray_casting([((x, 1.0), wall) for x in range(-5, 6)], cell=0.1, bounds=(-10, -10, 10, 10))
    print(f"{(seen['misses'] > seen['hits']).sum() * 0.1**2:.0f} m² of a round room are free")
