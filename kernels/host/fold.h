// Runs a user's `fold` on the CPU, straight into the planes. Rust has binned the block, and folds the built-in planes.
//
// Where threads share the planes, each group of 16 cells has a lock. The lock is the last byte of the group's first state
// in the presence plane, so it is on a cache line that the thread needs anyway. A thread holds one lock at most, and
// keeps it until it writes to another group.
//
//   GF_SHARES_PLANES  whether other threads fold into the same planes
//   GF_BLOCK          the most points in a block

namespace gf {

// As in src/backend/binning/cell_indexes.rs.
struct CellIndexes {
    u32 cells[GF_BLOCK];
    u32 places[3][GF_BLOCK];
    i64 indexes[3][GF_BLOCK];
    bool is_kept[GF_BLOCK];
};

constexpr u32 CELLS_A_LOCK = 16;
// The states of the point this far ahead are fetched into the cache.
constexpr u64 POINTS_AHEAD = 12;

struct PlaneWriter {
    const Launch& launch;
    // Gives the processor to another thread.
    void (*yield)();
    // The first slot of the group whose lock is held.
    u32 held = NO_CELL;

    u8* presence(u32 slot) const { return static_cast<u8*>(launch.planes[GF_PRESENCE]) + sizeof(u32) * slot; }

    void unlock() {
        if (GF_SHARES_PLANES && held != NO_CELL) __atomic_store_n(presence(held) + 3, 0, __ATOMIC_RELEASE);
    }

    void lock(u32 slot) {
        const u32 group = slot / CELLS_A_LOCK * CELLS_A_LOCK;
        if (!GF_SHARES_PLANES || group == held) return;
        unlock();
        held = group;
        for (u32 tries = 1; __atomic_exchange_n(presence(group) + 3, 1, __ATOMIC_ACQUIRE); ++tries) {
            if (tries % 64 == 0) yield();
        }
    }

    void mark(u32 slot) { *presence(slot) = 1; }

    template <int N, class Op, int LENGTH>
    void put(bool is_own, u32 slot, u32 element, typename Op::State state) {
        // Without a reach, the lock of the point's own cell is held throughout.
        if (GF_CAN_MOVE) lock(slot);
        typename Op::State& stored = static_cast<typename Op::State*>(launch.planes[N])[u64(slot) * (LENGTH > 0 ? LENGTH : 1) + element];
        stored = Op::merge(stored, state);
        if (!is_own) mark(slot);
    }

    void prefetch(u32 slot) const {
        if (slot == NO_CELL) return;
        __builtin_prefetch(presence(slot), 1);
#define GF_PREFETCH(NAME, N, OP, LENGTH, ...) prefetch_states(launch.planes[N], slot, sizeof(OP::State) * (LENGTH > 0 ? LENGTH : 1));
        GF_FOLDED(GF_PREFETCH)
    }

    static void prefetch_states(const void* plane, u64 slot, u64 bytes) {
        // A kernel with a very long vector is likely to write to few of its elements.
        if (bytes > 512) return;
        const char* const first = static_cast<const char*>(plane) + slot * bytes;
        for (u64 at = 0; at < bytes; at += 64) __builtin_prefetch(first + at, 1);
        if (bytes > 16 && bytes % 64 != 0) __builtin_prefetch(first + bytes - 1, 1);
    }
};

template <class UserFold>
inline void fold_block(const Launch& launch, void (*yield)(), UserFold user_fold) {
    const CellIndexes& block = *reinterpret_cast<const CellIndexes*>(launch.cell_of_point);
    PlaneWriter writer = {launch, yield};
    for (u64 at = 0; at < launch.points; ++at) {
        if (at + POINTS_AHEAD < launch.points) writer.prefetch(block.cells[at + POINTS_AHEAD]);
        const u32 slot = block.cells[at];
        if (GF_REACHES_ALL ? !block.is_kept[at] : slot == NO_CELL) continue;
        Row row = load(launch, at);
        for (int axis = 0; axis < AXES; ++axis) {
            row.place.along[axis] = block.places[axis][at];
            if (GF_WHOLE_AXES) row.place.index[axis] = block.indexes[axis][at];
        }
        if (slot != NO_CELL) {
            writer.lock(slot);
            writer.mark(slot);
#if GF_GATHERS
            // Rust has left room for the whole block.
            const SortBuffer& buffer = launch.sort_buffers[GF_GATHERED_BUFFER];
            write_record(buffer.records + RECORD_WORDS * (*buffer.count)++, launch, row, slot);
#endif
        }
        user_fold(writer, row, slot);
    }
    writer.unlock();
}

}  // namespace gf
