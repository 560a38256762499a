// Folds one segment into the planes.
//
// Atomics on one address take turns, and points in scan order keep hitting one cell. So each point first folds into
// registers, neighbouring lanes with the same cell then merge, and one lane for each run touches memory. A small grid
// also has several copies, which spreads points that come in no order.

namespace gf {

constexpr u32 WARP = 32, ALL_LANES = ~0u;

// One cell's state in every plane.
struct Partial {
#define GF_STATE(N, OP, WORD) OP::State plane##N;
    GF_PLANES(GF_STATE)
};

// `value` as it is in the lane `distance` above this one.
template <class T>
__device__ inline T from_above(const T& value, u32 distance) {
    u32 words[sizeof(T) / 4];
    memcpy(words, &value, sizeof(T));
#pragma unroll
    for (u32 at = 0; at < sizeof(T) / 4; ++at) words[at] = __shfl_down_sync(ALL_LANES, words[at], distance);
    T moved;
    memcpy(&moved, words, sizeof(T));
    return moved;
}

// Merges each run of lanes with one cell into its first lane, and says whether this lane is a first.
__device__ inline bool merge_runs(u32 cell, Partial& partial) {
    const u32 lane = threadIdx.x % WARP;
    const u32 below = __shfl_up_sync(ALL_LANES, cell, 1);
    const bool first = lane == 0 || cell != below || cell == NO_CELL;
    const u32 firsts = __ballot_sync(ALL_LANES, first);
    if (firsts == ALL_LANES) return true;

    const u32 later_firsts = firsts >> lane >> 1;
    const u32 left_in_run = later_firsts ? __ffs(later_firsts) : WARP - lane;
    for (u32 distance = 1; distance < WARP; distance *= 2) {
#define GF_MERGE(N, OP, WORD)                                         \
    const OP::State above##N = from_above(partial.plane##N, distance); \
    if (distance < left_in_run) partial.plane##N = OP::merge(partial.plane##N, above##N);
        GF_PLANES(GF_MERGE)
    }
    return first;
}

// Merges the whole warp's values into one total in device memory.
template <class Op>
__device__ inline void commit_warp(u64* total, u64 value) {
    if (!__ballot_sync(ALL_LANES, value != 0)) return;
    for (u32 distance = WARP / 2; distance > 0; distance /= 2) value = Op::merge(value, from_above(value, distance));
    if (threadIdx.x % WARP == 0) Op::commit(total, value);
}

// The host knows how many points were read, and those that were used are the rest.
__device__ inline void commit_tally(const Launch& launch, const Tally& tally) {
    commit_warp<Add64>(&launch.tally->invalid, tally.invalid);
    commit_warp<Add64>(&launch.tally->filtered, tally.filtered);
    commit_warp<Add64>(&launch.tally->outside, tally.outside);
    if (!launch.track_range) return;
#pragma unroll
    for (int axis = 0; axis < AXES; ++axis) {
        commit_warp<Max64>(&launch.tally->extremes[axis][0], tally.extremes[axis][0]);
        commit_warp<Max64>(&launch.tally->extremes[axis][1], tally.extremes[axis][1]);
    }
}

}  // namespace gf

// Blocks must be whole warps. Every lane goes round the loop, with a point or without, since all take part in a merge.
extern "C" __global__ void __launch_bounds__(256) gf_fold(const gf::Launch launch) {
    using namespace gf;
    const u32 warp = (blockIdx.x * blockDim.x + threadIdx.x) / WARP;
    const u64 copy_start = warp % u32(launch.copies) * launch.cells;
    Tally tally = {};
    for (u64 start = u64(blockIdx.x) * blockDim.x; start < launch.points; start += u64(gridDim.x) * blockDim.x) {
        u32 cell = NO_CELL;
        Partial partial = {};
        if (start + threadIdx.x < launch.points) {
            const Row row = load(launch, start + threadIdx.x);
            cell = place(launch, row, tally);
#define GF_LIFT(N, OP, WORD) partial.plane##N = OP::lift(WORD);
            if (cell != NO_CELL) {
                GF_PLANES(GF_LIFT)
            }
        }
#define GF_COMMIT(N, OP, WORD) OP::commit(static_cast<OP::State*>(launch.planes[N]) + copy_start + cell, partial.plane##N);
        if (merge_runs(cell, partial) && cell != NO_CELL) {
            GF_PLANES(GF_COMMIT)
        }
    }
    commit_tally(launch, tally);
}
