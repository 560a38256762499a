// The mean height of the points above a floor, weighted by their intensity.
#pragma gridfold columns(z, intensity)
#pragma gridfold param(floor, 0.0)
#pragma gridfold plane(weight, u64, add)
#pragma gridfold plane(total, f64, add)
#pragma gridfold band(height, total / weight)

__device__ void fold(const Point& p, Cell cell, const Params& params) {
    if (p.z < params.floor) return;
    cell.weight.add(p.intensity);
    cell.total.add(p.intensity * p.z);
}
