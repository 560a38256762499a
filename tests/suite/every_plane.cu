// Every type and operation that a fold kernel has.
#include <math.h>
#include <stdint.h>
#pragma gridfold columns(z, intensity)
#pragma gridfold param(shift, 0)
#pragma gridfold table(gain)
#pragma gridfold reach(1)
#pragma gridfold plane(sum_u32, u32, add)
#pragma gridfold plane(sum_i32, i32, add)
#pragma gridfold plane(sum_i64, i64, add)
#pragma gridfold plane(sum_f32, f32, add)
#pragma gridfold plane(low_u32, u32, min)
#pragma gridfold plane(high_i32, i32, max)
#pragma gridfold plane(low_i64, i64, min)
#pragma gridfold plane(high_u64, u64, max)
#pragma gridfold plane(low_f32, f32, min)
#pragma gridfold plane(high_f64, f64, max)
#pragma gridfold plane(flags, u64, or)
#pragma gridfold plane(best, i32, pick)
#pragma gridfold plane(from_west, f64, pick) /* a comment
#pragma gridfold plane(never, u32, add) */

__device__ void fold(const Point& p, Cell cell, const Params& params) {
    const int32_t z = p.z + params.shift;
    cell.sum_u32.add(p.intensity);
    cell.sum_u32.add(100);
    cell.sum_i32.add(z);
    cell.sum_i64.add(z * 10000000000ll);
    cell.sum_f32.add(params.gain[p.intensity]);
    cell.low_u32.min(p.intensity);
    cell.high_i32.max(z);
    cell.low_i64.min(z);
    cell.high_u64.max(p.index);
    cell.low_f32.min(z < 0 ? p.z : NAN);
    cell.high_f64.max(cell.centre(0));
    cell.flags.or_(1ull << (40 + p.intensity));
    cell.best.pick(p.intensity, z);
    cell.offset(1, 0).from_west.pick(-p.z, p.index);
}
