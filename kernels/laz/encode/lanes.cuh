// How a warp encodes one chunk.
//
// An encoder has all the points beforehand, so far less is serial than in decoding. The warp takes 32 points at a time.
// First each lane turns one point into intervals, for every layer. Then each lane runs one layer's arithmetic coder over
// that layer's intervals. This file has the ways in which a lane learns of the points before its own.

namespace laz {

__device__ inline u32 lanes_before() { return (1u << lane()) - 1; }

__device__ inline u32 last_of(u32 lanes) { return LANES - 1 - __clz(lanes); }

// The lanes that take part and have this lane's key. None for a lane that takes no part.
__device__ inline u32 lanes_alike(bool takes_part, u32 key) {
    u32 left = __ballot_sync(ALL_LANES, takes_part), alike = 0;
#if __CUDA_ARCH__ >= 700
    alike = left & __match_any_sync(ALL_LANES, key);
#else
    while (left) {
        const bool matches = key == Spread<u32>{key}[last_of(left)];
        const u32 matching = left & __ballot_sync(ALL_LANES, matches);
        if (matches) alike = matching;
        left &= ~matching;
    }
#endif
    return takes_part ? alike : 0;
}

// The `value` of the last point that had this key. `table` keeps each key's value from one group of points to the next.
__device__ inline u32 last_with_key(bool takes_part, u32* table, u32 key, u32 value) {
    const u32 alike = lanes_alike(takes_part, key), earlier = alike & lanes_before();
    const u32 kept = table[key];
    const u32 nearest = Spread<u32>{value}[last_of(earlier)];
    __syncwarp();
    if (takes_part && lane() == last_of(alike)) table[key] = value;
    __syncwarp();
    return earlier ? nearest : kept;
}

// The `value` of the point before this one. `carried` keeps it from one group of points to the next.
__device__ inline u32 of_point_before(u32 value, u32& carried) {
    const u32 below = __shfl_up_sync(ALL_LANES, value, 1);
    const u32 before = lane() == 0 ? carried : below;
    carried = Spread<u32>{value}[LANES - 1];
    return before;
}

constexpr u32 NO_ROW = ~0u;

// For each scanner channel, the last row of the chunk that was filed under it.
struct LastRows {
    u32 rows[CHANNELS];

    __device__ static LastRows with_first_row(u32 channel) {
        LastRows last;
#pragma unroll
        for (u32 other = 0; other < CHANNELS; ++other) last.rows[other] = other == channel ? 0 : NO_ROW;
        return last;
    }

    // Files this lane's `row` under one channel, and returns the last row before it under the channel that is `asked`.
    __device__ __forceinline__ u32 exchange(u32 row, u32 filed, u32 asked) {
        const u32 first_row = row - lane();
        u32 found = NO_ROW;
#pragma unroll
        for (u32 channel = 0; channel < CHANNELS; ++channel) {
            const u32 filing = __ballot_sync(ALL_LANES, filed == channel), earlier = filing & lanes_before();
            if (asked == channel) found = earlier ? first_row + last_of(earlier) : rows[channel];
            if (filing) rows[channel] = first_row + last_of(filing);
        }
        return found;
    }
};

}  // namespace laz
