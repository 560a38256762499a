// The entry point of a map, which writes one or more numbers for each point. It comes last, after any user's kernel.
//
//   GF_OUTPUTS(EACH)  EACH(number, type, a point's result)
//   GF_OUTPUT_STEP    how many numbers on the next point's result is

namespace gf {

// Converts a result to an output's type.
template <class T>
struct Output {
    // A result that has the output's own type keeps every bit.
    __device__ static T of(T result) { return result; }

    // As Rust's `as` does: an integer is cut towards zero and kept in range, and NaN becomes 0.
    template <class Other>
    __device__ static T of(Other result) {
        const double value = double(result);
        if constexpr (T(1) / 2 != 0) {
            return T(value);
        } else {
            const T least = T(-1) < T(0) ? T(1ull << (8 * sizeof(T) - 1)) : T(0);
            const T greatest = T(~least);
            if (is_nan(value)) return T(0);
            return value <= double(least) ? least : value >= double(greatest) ? greatest : T(value);
        }
    }
};

}  // namespace gf

// Returns how many of the point's look-ups in rasters found no value.
__device__ inline u32 gf_map_point(const gf::Launch& launch, u64 gf_at) {
    const gf::Row row = gf::load(launch, gf_at);
#define GF_WRITE(N, T, RESULT) static_cast<T*>(launch.outputs[N])[gf_at * GF_OUTPUT_STEP] = gf::Output<T>::of(RESULT);
    GF_OUTPUTS(GF_WRITE)
    return row.off_raster;
}

#ifdef GF_HOST
extern "C" void gf_entry(const gf::Launch* gf_launch, void (*)()) {
    for (u64 gf_at = 0; gf_at < gf_launch->points; ++gf_at) gf_map_point(*gf_launch, gf_at);
}
#else
extern "C" __global__ void __launch_bounds__(256) gf_entry(const gf::Launch gf_launch) {
    const u64 gf_stride = u64(gridDim.x) * blockDim.x;
    u64 gf_off_raster = 0;
    for (u64 gf_at = u64(blockIdx.x) * blockDim.x + threadIdx.x; gf_at < gf_launch.points; gf_at += gf_stride) {
        gf_off_raster += gf_map_point(gf_launch, gf_at);
    }
    if (gf_off_raster > 0) atomicAdd(&gf_launch.counters->off_raster, gf_off_raster);
}
#endif
