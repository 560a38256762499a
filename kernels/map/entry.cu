// The entry point of a map. It comes last, after any user's kernel. The launch's one plane is the output.
//
//   GF_MAP     a point's result
//   GF_OUTPUT  the output's type

namespace gf {

// As Rust's `as` does: an integer is cut towards zero and kept in range, and NaN becomes 0.
template <class T>
__device__ inline T narrowed(double value) {
    if constexpr (T(1) / 2 != 0) {
        return T(value);
    } else {
        const T least = T(-1) < T(0) ? T(1ull << (8 * sizeof(T) - 1)) : T(0), greatest = T(~least);
        return is_nan(value) ? T(0) : value <= double(least) ? least : value >= double(greatest) ? greatest : T(value);
    }
}

// A kernel that returns the output's own type keeps every bit.
__device__ inline GF_OUTPUT output(GF_OUTPUT value) { return value; }
template <class T>
__device__ inline GF_OUTPUT output(T value) { return narrowed<GF_OUTPUT>(double(value)); }

}  // namespace gf

__device__ inline void gf_map_point(const gf::Launch& launch, u64 gf_at) {
    const gf::Row row = gf::load(launch, gf_at);
    static_cast<GF_OUTPUT*>(launch.planes[0])[gf_at] = gf::output(GF_MAP);
}

#ifdef GF_HOST
extern "C" void gf_entry(const gf::Launch* gf_launch, void (*)(void*, u64), void*) {
    for (u64 gf_at = 0; gf_at < gf_launch->points; ++gf_at) gf_map_point(*gf_launch, gf_at);
}
#else
extern "C" __global__ void __launch_bounds__(256) gf_entry(const gf::Launch gf_launch) {
    const u64 gf_stride = u64(gridDim.x) * blockDim.x;
    for (u64 gf_at = u64(blockIdx.x) * blockDim.x + threadIdx.x; gf_at < gf_launch.points; gf_at += gf_stride) {
        gf_map_point(gf_launch, gf_at);
    }
}
#endif
