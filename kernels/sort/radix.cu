// Order statistics: a radix sort of (cell, key) records, and quantiles read from the sorted run.
//
// The sort goes a byte at a time from the lowest, so its time does not depend on how points fall into cells. Each warp
// owns one stretch of the records and keeps their order, which is what makes each pass stable.

namespace gf {

constexpr u32 WARP = 32, ALL_LANES = ~0u, DIGITS = 256, WARPS_A_BLOCK = 8;

// As in src/backend/cuda/sort.rs. A record is as in src/backend/sort/record.rs.
struct Sorting {
    const u64* from;
    u64* to;
    u64 records, words, byte;
    // For each digit, a count for each warp; then a total for each digit.
    u32* counts;
    u64 warps;
};

struct WarpRange {
    u32 lane, warp;
    u64 start, end;
    __device__ explicit WarpRange(const Sorting& sorting) {
        lane = threadIdx.x % WARP;
        warp = (blockIdx.x * blockDim.x + threadIdx.x) / WARP;
        const u64 each = (sorting.records / sorting.warps / WARP + 1) * WARP;
        start = min(warp * each, sorting.records);
        end = min(start + each, sorting.records);
    }
};

__device__ inline u32 digit_of(const Sorting& sorting, u64 record) {
    return sorting.from[record * sorting.words + sorting.byte / 8] >> (sorting.byte % 8 * 8) & (DIGITS - 1);
}

// The sum over the lanes below this one, plus `carried`, which then grows by the whole warp's sum.
__device__ inline u32 sum_before(u32 value, u32& carried) {
    u32 through = value;
    for (u32 distance = 1; distance < WARP; distance *= 2) {
        const u32 below = __shfl_up_sync(ALL_LANES, through, distance);
        if (threadIdx.x % WARP >= distance) through += below;
    }
    const u32 before = carried + through - value;
    carried += __shfl_sync(ALL_LANES, through, WARP - 1);
    return before;
}

struct Run {
    const u64* records;
    u64 length, words;

    __device__ u64 cell(u64 at) const { return words == 1 ? records[at] >> 32 : records[2 * at + 1]; }

    __device__ double value(u64 at) const {
        const u32 low = u32(records[at * words]);
        if (words == 1) return __uint_as_float(low >> 31 ? low ^ 1u << 31 : ~low);
        const u64 key = records[at * words];
        return from_bits(key >> 63 ? key ^ 1ull << 63 : ~key);
    }

    // The first record of this cell or a later one.
    __device__ u64 find(u64 wanted) const {
        u64 low = 0, high = length;
        while (low < high) {
            const u64 middle = (low + high) / 2;
            if (cell(middle) < wanted) low = middle + 1;
            else high = middle;
        }
        return low;
    }
};

}  // namespace gf

extern "C" __global__ void __launch_bounds__(256) gf_count_digits(const gf::Sorting sorting) {
    using namespace gf;
    __shared__ u32 tables[WARPS_A_BLOCK][DIGITS];
    const WarpRange range(sorting);
    u32* const counts = tables[threadIdx.x / WARP];
    for (u32 digit = range.lane; digit < DIGITS; digit += WARP) counts[digit] = 0;
    __syncwarp();
#pragma unroll 4
    for (u64 at = range.start + range.lane; at < range.end; at += WARP) atomicAdd(&counts[digit_of(sorting, at)], 1u);
    __syncwarp();
    for (u32 digit = range.lane; digit < DIGITS; digit += WARP) sorting.counts[digit * sorting.warps + range.warp] = counts[digit];
}

// One warp for each digit turns its counts into where each warp's share of it begins.
extern "C" __global__ void __launch_bounds__(256) gf_sum_digits(const gf::Sorting sorting) {
    using namespace gf;
    const u32 lane = threadIdx.x % WARP, digit = (blockIdx.x * blockDim.x + threadIdx.x) / WARP;
    u32* const counts = sorting.counts + digit * sorting.warps;
    u32 total = 0;
    for (u32 at = lane; at - lane < sorting.warps; at += WARP) {
        const u32 before = sum_before(at < sorting.warps ? counts[at] : 0, total);
        if (at < sorting.warps) counts[at] = before;
    }
    if (lane == 0) sorting.counts[DIGITS * sorting.warps + digit] = total;
}

extern "C" __global__ void __launch_bounds__(256) gf_move_records(const gf::Sorting sorting) {
    using namespace gf;
    __shared__ u32 tables[WARPS_A_BLOCK][DIGITS];
    const WarpRange range(sorting);
    u32* const next = tables[threadIdx.x / WARP];
    u32 total = 0;
    for (u32 digit = range.lane; digit < DIGITS; digit += WARP) {
        const u32 digit_start = sum_before(sorting.counts[DIGITS * sorting.warps + digit], total);
        next[digit] = digit_start + sorting.counts[digit * sorting.warps + range.warp];
    }
    for (u64 at = range.start + range.lane; at - range.lane < range.end; at += WARP) {
        const bool present = at < range.end;
        const u32 digit = present ? digit_of(sorting, at) : 0;
        // The lanes with the same digit. Older cards have no instruction for this.
        u32 alike = __ballot_sync(ALL_LANES, present);
#pragma unroll
        for (u32 bit = 1; bit < DIGITS; bit *= 2) {
            const u32 set = __ballot_sync(ALL_LANES, digit & bit);
            alike &= digit & bit ? set : ~set;
        }
        __syncwarp();
        const u32 earlier = __popc(alike & ((1u << range.lane) - 1));
        const u64 to = next[digit] + earlier;
        __syncwarp();
        if (!present) continue;
        if (earlier == 0) next[digit] += __popc(alike);
        sorting.to[to * sorting.words] = sorting.from[at * sorting.words];
        for (u64 word = 1; word < sorting.words; ++word) sorting.to[to * sorting.words + word] = sorting.from[at * sorting.words + word];
    }
}

// The same arithmetic as `quantile` in src/backend/sort/select.rs. Each result is stored as the key of a maximum.
extern "C" __global__ void __launch_bounds__(256) gf_quantile(const gf::Run run, double fraction, u64* plane, u64 cells) {
    using namespace gf;
    for (u64 cell = u64(blockIdx.x) * blockDim.x + threadIdx.x; cell < cells; cell += u64(gridDim.x) * blockDim.x) {
        const u64 first = run.find(cell), count = run.find(cell + 1) - first;
        if (count == 0) continue;
        const double rank = double(count - 1) * fraction, share = rank - floor(rank);
        const double below = run.value(first + u64(rank)), above = run.value(first + u64(ceil(rank)));
        const double between = share < 0.5 ? below + (above - below) * share : above - (above - below) * (1.0 - share);
        plane[cell] = key(below == above ? below : is_finite(below) && is_finite(above) ? between : below + above, false);
    }
}
