// Makes the table of samples.cuh, and then calls an interpolator once for each cell. It comes after that interpolator:
//
//   double gf::interpolate_at(const BinnedSamples&, double distance, u32 column, u32 row)

namespace gf {

// As in src/backend/cuda/interpolate.rs.
struct Interpolating {
    // The cells that get a value, along each axis.
    u64 first[2], end[2];
    double distance;
    // The plane of the values, as keys of a maximum, and the one that shows which cells are occupied.
    u64* keys;
    u32* marks;
};

// How many samples are in the cells before this one.
__device__ inline u32 samples_before(const BinnedSamples& samples, u64 cell) {
    u64 low = 0, high = samples.count;
    while (low < high) {
        const u64 middle = (low + high) / 2;
        if (samples.records[middle].cell < cell) low = middle + 1;
        else high = middle;
    }
    return u32(low);
}

}  // namespace gf

// Gives each corner the number of samples to its left, in the row of cells just below it.
extern "C" __global__ void __launch_bounds__(256) gf_count_left(const gf::BinnedSamples samples) {
    const u64 width = samples.shape[0], corners = (width + 1) * (samples.shape[1] + 1);
    for (u64 at = u64(blockIdx.x) * blockDim.x + threadIdx.x; at < corners; at += u64(gridDim.x) * blockDim.x) {
        const u64 row = at / (width + 1), column = at - row * (width + 1), first = (row - 1) * width;
        samples.below_left[at] = row == 0 ? 0 : gf::samples_before(samples, first + column) - gf::samples_before(samples, first);
    }
}

// Adds those up along each column.
extern "C" __global__ void __launch_bounds__(256) gf_count_below(const gf::BinnedSamples samples) {
    for (u64 column = u64(blockIdx.x) * blockDim.x + threadIdx.x; column <= samples.shape[0]; column += u64(gridDim.x) * blockDim.x) {
        u32 total = 0;
        for (u32 row = 1; row <= samples.shape[1]; ++row) samples.corner(row, u32(column)) = total += samples.corner(row, u32(column));
    }
}

// A warp takes a patch of cells and not a row, so its threads read the same samples and mostly take the same branches.
extern "C" __global__ void __launch_bounds__(128, 4) gf_interpolate(const gf::BinnedSamples samples, const gf::Interpolating launch) {
    const u32 blocks_across = u32((launch.end[0] - launch.first[0] + blockDim.x - 1) / blockDim.x);
    const u64 column = launch.first[0] + u64(blockIdx.x % blocks_across) * blockDim.x + threadIdx.x;
    const u64 row = launch.first[1] + u64(blockIdx.x / blocks_across) * blockDim.y + threadIdx.y;
    if (column >= launch.end[0] || row >= launch.end[1]) return;
    const double value = gf::interpolate_at(samples, launch.distance, u32(column), u32(row));
    const u64 cell = row * samples.shape[0] + column;
    launch.keys[cell] = gf::is_nan(value) ? 0 : gf::key(value, false);
    if (!gf::is_nan(value)) launch.marks[cell] = 1;
}
