// Lists the bits that are set in a bitmap, ascending: the indexes of the points that thinning keeps.
//
// A warp takes a run of the bitmap. The first kernel counts each run's bits, and the host adds up the counts. The second
// kernel then writes each run's indexes from where that run begins.

namespace gf {

// As in src/backend/cuda/marks.rs.
constexpr u32 RUN_WORDS = 1024;

struct ListLaunch {
    const u32* bits;
    u64 runs;
    // How many bits each run has, and later how many come before it.
    u64* counts;
    u64* indexes;
};

constexpr u32 WARP = 32, ALL_LANES = ~0u;

// The sum of `count` over this lane and those below it.
__device__ inline u32 running_sum(u32 count) {
    for (u32 distance = 1; distance < WARP; distance *= 2) {
        const u32 below = __shfl_up_sync(ALL_LANES, count, distance);
        if (threadIdx.x % WARP >= distance) count += below;
    }
    return count;
}

}  // namespace gf

#define GF_FOR_EACH_RUN(RUN) \
    for (u64 RUN = (u64(blockIdx.x) * blockDim.x + threadIdx.x) / WARP; RUN < launch.runs; RUN += u64(gridDim.x) * blockDim.x / WARP)

extern "C" __global__ void __launch_bounds__(256) gf_count_marks(const gf::ListLaunch launch) {
    using namespace gf;
    const u32 lane = threadIdx.x % WARP;
    GF_FOR_EACH_RUN(run) {
        u32 count = 0;
        for (u32 word = lane; word < RUN_WORDS; word += WARP) count += __popc(launch.bits[run * RUN_WORDS + word]);
        count = running_sum(count);
        if (lane == WARP - 1) launch.counts[run] = count;
    }
}

extern "C" __global__ void __launch_bounds__(256) gf_list_marks(const gf::ListLaunch launch) {
    using namespace gf;
    GF_FOR_EACH_RUN(run) {
        u64 start = launch.counts[run];
        for (u64 word = run * RUN_WORDS + threadIdx.x % WARP; word < (run + 1) * RUN_WORDS; word += WARP) {
            u32 bits = launch.bits[word];
            const u32 end = running_sum(__popc(bits));
            u64* index = launch.indexes + start + end - __popc(bits);
            for (; bits != 0; bits &= bits - 1) *index++ = 32 * word + __ffs(bits) - 1;
            start += __shfl_sync(ALL_LANES, end, WARP - 1);
        }
    }
}
