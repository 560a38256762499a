// Makes the table of samples.cuh, and then calls an interpolator for each patch of cells. It comes after that interpolator:
//
//   void gf::interpolate_patch(const BinnedSamples&, double distance, Patch&)

namespace gf {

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

// A warp takes a block of patches and not a row, so its threads read the same samples and mostly take the same branches.
extern "C" __global__ void __launch_bounds__(128, 4) gf_interpolate(const gf::BinnedSamples samples, const gf::Interpolating launch) {
    const u32 side = u32(launch.side);
    const u32 blocks_across = u32((launch.end[0] - launch.first[0] - 1) / (blockDim.x * side) + 1);
    const u32 column = u32(launch.first[0]) + (blockIdx.x % blocks_across * blockDim.x + threadIdx.x) * side;
    const u32 row = u32(launch.first[1]) + (blockIdx.x / blocks_across * blockDim.y + threadIdx.y) * side;
    gf::Patch patch = {launch, samples.shape[0], {column, row}, side, side == 1};
    if (patch.find_waiting()) gf::interpolate_patch(samples, launch.distance, patch);
}
