// Where a cell's states are in the planes.
//
// In a dense grid a cell's slot is its number. In a sparse grid a cell gets a slot when it is first written to, and its
// *key* is its number in the window. The host has src/geometry/sparse_index.rs for that. A GPU has a hash table of
// keys, as long as the planes, and a cell's slot is wherever its key is in that table.

namespace gf {

// The key of a slot of a sparse grid that has a cell. A GPU's table holds each key plus one.
__device__ inline u64 key_of_slot(const Launch& launch, u32 slot) {
#ifdef GF_HOST
    return launch.sparse.keys[slot];
#else
    return launch.sparse.keys[slot] - 1;
#endif
}

#if !GF_SPARSE
__device__ inline u32 slot_of(const Launch&, const Place&, u32 cell) { return cell; }
#elif defined(GF_HOST)
inline u32 slot_of(const Launch& launch, const Place& place, u32 cell) {
    if (cell == NO_CELL) return NO_CELL;
    const u32 y = AXES > 1 ? place.along[1] : 0;
    const u32 z = AXES > 2 ? place.along[AXES - 1] : 0;
    return launch.sparse.assign(launch.sparse.index, place.along[0], y, z);
}
#else
// A table that is planned for its cells is at most two thirds full, and its longest search is then a few hundred slots.
constexpr u32 LONGEST_SEARCH = 2048;

// `cell` is what `cell_at` gave. The result is NO_CELL too if the table is full, which the counters then say.
__device__ inline u32 slot_of(const Launch& launch, const Place& place, u32 cell) {
    if (cell == NO_CELL) return NO_CELL;
    u64 key = 0;
#pragma unroll
    for (int axis = AXES - 1; axis >= 0; --axis) key = key * launch.binners[axis].cells + place.along[axis];
    // The table holds each key plus one, since zero is a free slot.
    const u64 entry = key + 1;
    volatile u64* const overflowed = &launch.counters->overflowed;
    u64 slot = __umul64hi(mix(entry), launch.cells);
    for (u32 searched = 1; searched <= LONGEST_SEARCH; ++searched) {
        // An entry never changes once it is there, so only a slot that seems free needs an atomic.
        u64 found = static_cast<volatile u64*>(launch.sparse.keys)[slot];
        if (found == 0) found = atomicCAS(&launch.sparse.keys[slot], u64(0), entry);
        if (found == 0 || found == entry) return u32(slot);
        if (searched % 16 == 0 && *overflowed) break;
        slot = slot + 1 < launch.cells ? slot + 1 : 0;
    }
    *overflowed = 1;
    return NO_CELL;
}
#endif

}  // namespace gf
