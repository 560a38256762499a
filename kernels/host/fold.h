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
        // Whoever wrote to the state before has marked the cell, which spares most writes a second cache line.
        if (!is_own && __builtin_expect(*reinterpret_cast<const u32*>(&stored) == 0, 0)) mark(slot);
        stored = Op::merge(stored, state);
    }
};

// Fetches into the cache the states that a later point is likely to write to. Otherwise a large grid's time is all waiting.
struct Prefetcher {
    static constexpr int REACH[3] = {GF_REACH};
#define GF_ADD_BYTES(NAME, N, OP, LENGTH, ...) +sizeof(OP::State) * (LENGTH > 0 ? LENGTH : 1)
    static constexpr u64 CELL_BYTES = 0 GF_FOLDED(GF_ADD_BYTES);
    static constexpr u64 LINES_IN_REACH = (2 * REACH[2] + 1) * (2 * REACH[1] + 1) * ((2 * REACH[0] + 1) * CELL_BYTES / 64 + 1);
    // A kernel that can write to much more than this is likely to write to little of it.
    static constexpr bool FETCHES_NEIGHBOURS = !GF_SPARSE && LINES_IN_REACH <= 128;
    static constexpr u64 POINTS_AHEAD = FETCHES_NEIGHBOURS && LINES_IN_REACH > 8 ? 3 : 12;

    static void fetch(const void* plane, i64 first_byte, u64 bytes) {
        const u64 first = u64(plane) + first_byte;
        for (u64 line = first / 64 * 64; line < first + bytes; line += 64) {
            __builtin_prefetch(reinterpret_cast<const void*>(line), 1);
            // GCC drops a loop that does nothing but prefetch.
            asm volatile("");
        }
    }

    static void fetch_states(const Launch& launch, const void* plane, i64 slot, i64 bytes) {
        if (!FETCHES_NEIGHBOURS) return fetch(plane, slot * bytes, bytes <= 512 ? bytes : 0);
        const i64 width = launch.binners[0].cells, height = launch.binners[1].cells;
        for (int dz = -REACH[2]; dz <= REACH[2]; ++dz) {
            for (int dy = -REACH[1]; dy <= REACH[1]; ++dy) {
                fetch(plane, (slot + (dz * height + dy) * width - REACH[0]) * bytes, (2 * REACH[0] + 1) * bytes);
            }
        }
    }

    static void fetch_around(const Launch& launch, u32 slot) {
        if (slot == NO_CELL) return;
        fetch(launch.planes[GF_PRESENCE], sizeof(u32) * slot, 1);
#define GF_PREFETCH(NAME, N, OP, LENGTH, ...) fetch_states(launch, launch.planes[N], slot, sizeof(OP::State) * (LENGTH > 0 ? LENGTH : 1));
        GF_FOLDED(GF_PREFETCH)
    }
};

template <class UserFold>
inline void fold_block(const Launch& launch, void (*yield)(), UserFold user_fold) {
    const CellIndexes& block = *reinterpret_cast<const CellIndexes*>(launch.cell_of_point);
    PlaneWriter writer = {launch, yield};
    for (u64 at = 0; at < launch.points; ++at) {
        const u64 later = at + Prefetcher::POINTS_AHEAD;
        if (later < launch.points) Prefetcher::fetch_around(launch, block.cells[later]);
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
