#pragma gridfold columns(z, intensity)
#pragma gridfold param(shift, 0)
#pragma gridfold table(gain)
#pragma gridfold reach(1)
#pragma gridfold plane(total, i32, add)
#pragma gridfold plane(weight, f32, add)
#pragma gridfold plane(low, i64, min)
#pragma gridfold plane(high, u32, max)
#pragma gridfold plane(flags, u64, or)
#pragma gridfold plane(from_west, f64, pick)

__device__ void fold(const Point& p, Cell cell, const Params& params) {
    cell.total.add(int(p.z + params.shift));
    cell.weight.add(params.gain[p.intensity % 2]);
    cell.low.min(int(p.z));
    cell.high.max(p.intensity);
    cell.flags.or_(1ull << (p.intensity % 50));
    cell.offset(1, 0).from_west.pick(p.intensity, p.z);
}
