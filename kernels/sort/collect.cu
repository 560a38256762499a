// Brings the occupied cells of mostly empty planes together, in order.
//
// One kernel lists them as records of a key and a slot, the radix sort orders those, and another gathers their states.

namespace gf {

// As in src/backend/cuda/collect.rs.
struct Collecting {
    // A sparse grid's hash table, or null. In dense planes a slot is its own key.
    const u64* keys;
    // The plane that shows which cells are occupied, and the 32-bit words in each of its states.
    const u32* presence;
    u64 presence_words;
    u64 first_slot, end_slot;
    // Only the keys from `low` up to `high` are listed.
    u64 low, high;
    // All are counted, but only the first `room` are written.
    u64 *count, *records;
    u64 room;
};

// As in src/backend/cuda/collect.rs.
struct Gathering {
    const u64* records;
    u64 count;
    // A plane and the 32-bit words in each of its states, or null for the keys.
    const u32* plane;
    u64 words;
    u32* out;
};

}  // namespace gf

// One atomic serves a warp's 32 rounds, since a single counter would otherwise be all of the time.
extern "C" __global__ void __launch_bounds__(256) gf_collect(const gf::Collecting launch) {
    using namespace gf;
    constexpr u32 ROUNDS = 32;
    const u32 lane = threadIdx.x % WARP;
    const u64 warp = (u64(blockIdx.x) * blockDim.x + threadIdx.x) / WARP;
    const u64 warps = u64(gridDim.x) * blockDim.x / WARP;
    for (u64 start = launch.first_slot + warp * WARP * ROUNDS; start < launch.end_slot; start += warps * WARP * ROUNDS) {
        u32 found = 0;
        for (u32 round = 0; round < ROUNDS; ++round) {
            const u64 slot = start + round * WARP + lane;
            if (slot >= launch.end_slot) break;
            u32 is_occupied = 0;
            if (launch.keys) {
                // A free slot's key wraps to beyond any range.
                const u64 key = launch.keys[slot] - 1;
                is_occupied = launch.low <= key && key < launch.high;
            } else {
                for (u64 word = 0; word < launch.presence_words; ++word) is_occupied |= launch.presence[slot * launch.presence_words + word];
            }
            found |= u32(is_occupied != 0) << round;
        }
        if (!__ballot_sync(ALL_LANES, found != 0)) continue;
        u32 in_warp = 0;
        const u32 before = sum_before(__popc(found), in_warp);
        u64 next = __shfl_sync(ALL_LANES, lane == 0 ? atomicAdd(launch.count, u64(in_warp)) : 0, 0) + before;
        for (; found != 0 && next < launch.room; found &= found - 1, ++next) {
            const u64 slot = start + (__ffs(found) - 1) * WARP + lane;
            // Keys are sorted less `low`, which leaves fewer bytes to sort on.
            launch.records[2 * next] = (launch.keys ? launch.keys[slot] - 1 : slot) - launch.low;
            launch.records[2 * next + 1] = slot;
        }
    }
}

// Writes each record's state in a plane, or its key plus `low`.
extern "C" __global__ void __launch_bounds__(256) gf_gather(const gf::Gathering launch, u64 low) {
    for (u64 at = u64(blockIdx.x) * blockDim.x + threadIdx.x; at < launch.count; at += u64(gridDim.x) * blockDim.x) {
        if (!launch.plane) {
            reinterpret_cast<u64*>(launch.out)[at] = launch.records[2 * at] + low;
            continue;
        }
        const u32* const state = launch.plane + launch.records[2 * at + 1] * launch.words;
        for (u64 word = 0; word < launch.words; ++word) launch.out[at * launch.words + word] = state[word];
    }
}
