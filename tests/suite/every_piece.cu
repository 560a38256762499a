// Uses each piece of the kernel language, to show that NVRTC takes them all.
#include <cmath>
#include <cstdint>
#pragma gridfold columns(x, f[16], g[2], k)
#pragma gridfold table(t)
#pragma gridfold plane(top[16], f32, max)
#pragma gridfold plane(best[2], f64, pick)
#pragma gridfold plane(total, f32, add)
#pragma gridfold plane(flags, u32, or)
#pragma gridfold plane(least, i64, min)
#pragma gridfold gather(near, each[3])
#pragma gridfold sort(x)
#pragma gridfold finish(rise, copy[8])

#if ANY_CELL
#pragma gridfold reach(all)
#define MOVED(cell) cell
#else
#pragma gridfold reach(2, 1)
#define MOVED(cell) cell.offset(1, -1)
#endif

__device__ void fold(const Point& p, Cell cell, const Params& params) {
    const float3 place = make_float3(p.x, cell.centre(1), gf::low(cell, 0) + gf::width(cell, 0));
    for (int c = 0; c < p.f.size(); ++c) cell.top[c].max(p.f[c]);
    cell.offset(1, 1).best[p.k].pick(std::sqrt(place.x) + std::abs(place.z), p.g[p.k]);
    cell.total.add(params.t(gf::index(cell, 1), std::int32_t(place.y)));
#if ANY_CELL
    gf::at(cell, p.x, gf::cells(cell, 1) - 1).flags.or_(1);
#endif
}

__device__ void gather(gf::Points points, gf::Out out, const Params&) {
    out.near = points.centre(0) + gf::index(points, 0);
    for (const Point p : MOVED(points)) out.near += p.f[7] + p.g[1] + p.index;
    for (int at = 0; at < min(points.size(), 3); ++at) out.each[at] = points[at].x;
}

__device__ void finish(gf::Folded cell, gf::Out out, const Params&) {
    out.rise = MOVED(cell).total - cell.near + cell.flags + cell.least + cell.best[1] + cell.each[2] + cell.centre(0);
    for (int c = 0; c < 8; ++c) out.copy[c] = cell.top[c];
}
