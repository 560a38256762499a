// Folds one segment into the planes.
//
// Atomics on one address take turns, and points in scan order keep hitting one cell. So each point first folds into
// registers, neighbouring lanes with the same cell then merge, and one lane for each run touches memory. A small grid
// also has several copies, which spreads points that come in no order.

namespace gf {

// One cell's state in every plane.
struct Partial {
#define GF_STATE(N, OP, STATE) OP::State plane##N;
    GF_PLANES(GF_STATE)
};

template <int N> struct PlaneAt;
#define GF_PLANE_AT(N, OP, STATE)                                                      \
    template <> struct PlaneAt<N> {                                                    \
        __device__ static OP::State& in(Partial& partial) { return partial.plane##N; } \
    };
GF_PLANES(GF_PLANE_AT)

// Where a user's kernel writes: to registers for the point's own cell, and straight to memory for any other cell. The
// element of a vector plane is known only at run time, so that is written in memory too, unless the plane is staged.
struct PlaneWriter {
    const Launch& launch;
    Partial& partial;
    u64 copy_start;
    u32 own_slot;
    // Only with STAGES_VECTORS.
    StagedPoint* staged;
    bool has_written_own;

    template <int N, class Op, int LENGTH, int PRESENCE = GF_PRESENCE>
    __device__ void put(bool is_own, u32 slot, u32 element, typename Op::State state) {
        if constexpr (LENGTH == 0) {
            if (is_own) return merge_into<Op>(PlaneAt<N>::in(partial), state);
        } else if constexpr (StagedPlane<N>::IS_STAGED) {
            if (is_own) return merge_into<Op>(StagedPlane<N>::in(*staged)[element], state);
        }
        const u64 at = (copy_start + slot) * (LENGTH > 0 ? LENGTH : 1) + element;
        // Whoever wrote to the state before has marked the cell, which spares most writes a second trip to memory.
        const bool is_marked = commit<Op>(launch.planes[N], at, state, launch.phase);
        if (slot != own_slot) {
            if (!is_marked) commit<Max32>(launch.planes[PRESENCE], copy_start + slot, 1, launch.phase);
            return;
        }
        // The point's own cell is marked later. Only its first write can spare that, since the others may see its own.
        if (is_marked && !has_written_own) PlaneAt<PRESENCE>::in(partial) = 0;
        has_written_own = true;
    }

    template <class Op>
    __device__ static void merge_into(typename Op::State& kept, typename Op::State state) {
        kept = Op::merge(kept, state);
    }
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
        if (distance > 1 && !__ballot_sync(ALL_LANES, distance < left_in_run)) break;
#define GF_MERGE(N, OP, STATE)                                         \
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
__device__ inline void commit_counters(const Launch& launch, const PassCounters& counters) {
    commit_warp<Add64>(&launch.counters->elsewhere, counters.elsewhere);
    commit_warp<Add64>(&launch.counters->invalid, counters.invalid);
    commit_warp<Add64>(&launch.counters->filtered, counters.filtered);
    commit_warp<Add64>(&launch.counters->outside, counters.outside);
    if (RASTERS > 0) commit_warp<Add64>(&launch.counters->off_raster, counters.off_raster);
    if (GF_HOST_BINS || !launch.track_range) return;
#pragma unroll
    for (int axis = 0; axis < AXES; ++axis) {
        commit_warp<Max64>(&launch.counters->extremes[axis][0], counters.extremes[axis][0]);
        commit_warp<Max64>(&launch.counters->extremes[axis][1], counters.extremes[axis][1]);
    }
}

// Every lane calls this. Each that `gives` gets the place of a new record in a sort buffer. The host has left room for all.
template <int WORDS>
__device__ inline u64* new_record(const SortBuffer& sort_buffer, bool gives) {
    const u32 lane = threadIdx.x % WARP, giving = __ballot_sync(ALL_LANES, gives);
    if (!giving) return nullptr;
    const u64 start = __shfl_sync(ALL_LANES, lane == 0 ? atomicAdd(sort_buffer.count, u64(__popc(giving))) : 0, 0);
    return sort_buffer.records + WORDS * (start + __popc(giving & ((1u << lane) - 1)));
}

// Appends a record, as in src/backend/sort/record.rs, for each lane that has a key.
template <int WORDS>
__device__ inline void append_value(const SortBuffer& sort_buffer, u32 cell, u64 key) {
    u64* const record = new_record<WORDS>(sort_buffer, key > 1);
    if (key > 1) record[0] = WORDS == 1 ? u64(cell) << 32 | key : key;
    if (key > 1 && WORDS == 2) record[1] = cell;
}

// Appends a `Sample` of kernels/sort/samples.cuh for each lane whose value is a number.
__device__ inline void append_sample(const SortBuffer& sort_buffer, u32 cell, u64 index, double x, double y, double value) {
    u64* const record = new_record<5>(sort_buffer, !is_nan(value));
    if (is_nan(value)) return;
    record[0] = to_bits(x);
    record[1] = to_bits(y);
    record[2] = to_bits(value);
    record[3] = index;
    record[4] = u64(cell) << 32;
}

// Every lane of the warp calls this, with a cell or without, since all take part in a merge. A kernel that can write to
// any cell is also called for a point that has none in this pass, if it `has_point`.
template <class UserFold>
__device__ inline void fold_into(const Launch& launch, const Row& row, u32 cell, bool has_point, UserFold user_fold) {
    cell = slot_of(launch, row.place, cell);
    const u32 warp = (blockIdx.x * blockDim.x + threadIdx.x) / WARP;
    Partial partial = {};
    PlaneWriter writer = {launch, partial, warp % u32(launch.copies) * launch.cells, cell, nullptr, false};
#define GF_LIFT(N, OP, STATE) partial.plane##N = STATE;
    if (cell != NO_CELL) {
        GF_PLANES(GF_LIFT)
    }
    const bool is_called = GF_REACHES_ALL ? has_point : cell != NO_CELL;
    const u64 point = row.index - launch.first_index;
    if constexpr (STAGES_VECTORS) {
        fold_staged(launch, writer.copy_start, point, cell, is_called, [&](StagedPoint& staged) {
            writer.staged = &staged;
            user_fold(writer, row, cell);
        });
    } else if (is_called) {
        user_fold(writer, row, cell);
    }
    fold_vector_planes(launch, writer.copy_start, point, cell);
    const bool is_sorted = cell != NO_CELL && launch.phase == 0;
#define GF_APPEND(N, WORDS, KEY) append_value<WORDS>(launch.sort_buffers[N], cell, is_sorted ? KEY : 0);
    GF_SORT_BUFFERS(GF_APPEND)
#define GF_APPEND_SAMPLE(N, WHEN, X, Y, VALUE) append_sample(launch.sort_buffers[N], cell, row.index, X, Y, is_sorted && WHEN ? VALUE : not_a_number());
    GF_SAMPLE_BUFFERS(GF_APPEND_SAMPLE)
#if GF_GATHERS
    u64* const record = new_record<RECORD_WORDS>(launch.sort_buffers[GF_GATHERED_BUFFER], is_sorted);
    if (is_sorted) write_record(record, launch, row, cell);
#endif
#define GF_COMMIT(N, OP, STATE) commit<OP>(launch.planes[N], writer.copy_start + cell, partial.plane##N, launch.phase);
    if (merge_runs(cell, partial) && cell != NO_CELL) {
        GF_PLANES(GF_COMMIT)
    }
}

// Folds a point into its own cell, `home`, or else into each cell that is within the radius of it.
template <class UserFold>
__device__ inline void fold_around(const Launch& launch, Row& row, u32 home, bool has_point, UserFold user_fold) {
#ifdef GF_IN_RADIUS
    // The whole warp goes to the same neighbour at once, so lanes that shared a cell still do.
    const Place origin = row.place;
    u32 neighbours = 1;
    for (int axis = 0; axis < AXES; ++axis) neighbours *= 2 * launch.binners[axis].spread + 1;
    for (u32 neighbour = 0; neighbour < neighbours; ++neighbour) {
        u32 rest = neighbour;
#pragma unroll
        for (int axis = 0; axis < AXES; ++axis) {
            const u32 spread = launch.binners[axis].spread;
            const i32 by = i32(rest % (2 * spread + 1) - spread);
            row.place.along[axis] = origin.along[axis] + by;
            row.place.index[axis] = origin.index[axis] + by;
            rest /= 2 * spread + 1;
        }
        const u32 cell = home == NO_CELL ? NO_CELL : cell_at(launch, row.place);
        fold_into(launch, row, cell != NO_CELL && GF_IN_RADIUS ? cell : NO_CELL, has_point, user_fold);
    }
    row.place = origin;
#else
    fold_into(launch, row, home, has_point, user_fold);
#endif
}

// Folds a point into its zones after the first, where polygons overlap. Every lane of the warp calls this.
//
//   GF_HAS_FURTHER_ZONES  whether the point is kept and has any; it is defined only if zones may overlap
//   GF_ZONE_SEARCH        the index of the zones, and the point's coordinates
template <class UserFold>
__device__ inline void fold_into_further_zones(const Launch& launch, Row& row, UserFold user_fold) {
#ifdef GF_HAS_FURTHER_ZONES
    if (!__ballot_sync(ALL_LANES, GF_HAS_FURTHER_ZONES)) return;
    polygons::Search search(GF_ZONE_SEARCH);
    u32 zone = GF_HAS_FURTHER_ZONES ? search.next() : polygons::NONE;
    while (true) {
        if (zone != polygons::NONE) zone = search.next();
        if (!__ballot_sync(ALL_LANES, zone != polygons::NONE)) return;
        locate(launch, 0, double(zone), row.place);
        const u32 cell = zone == polygons::NONE ? NO_CELL : cell_at(launch, row.place);
        fold_into(launch, row, cell, cell != NO_CELL, user_fold);
    }
#endif
}

// Blocks must be whole warps.
template <class UserFold>
__device__ inline void fold_segment(const Launch& launch, UserFold user_fold) {
    PassCounters counters = {};
    for (u64 start = u64(blockIdx.x) * blockDim.x; start < launch.points; start += u64(gridDim.x) * blockDim.x) {
        const u64 at = start + threadIdx.x;
        // A lane past the end has no point, but it helps with the vectors of those that have.
        // This is not written with `?:`, in which NVRTC leaves unset the members that braces leave out.
        Row row = {};
        row.index = launch.first_index + at;
        if (at < launch.points) row = load(launch, at);
        const u32 home = at < launch.points ? place(launch, at, row, counters) : NO_CELL;
#if GF_WHOLE_AXES
        Images images(launch, row.place, home != NO_CELL);
        while (__ballot_sync(ALL_LANES, images.has_any)) {
            const bool has_image = images.next(launch, row.place);
            fold_around(launch, row, has_image ? cell_at(launch, row.place) : NO_CELL, has_image, user_fold);
        }
#else
        fold_around(launch, row, home, home != NO_CELL, user_fold);
        fold_into_further_zones(launch, row, user_fold);
#endif
    }
    if (launch.phase == 0) commit_counters(launch, counters);
}

}  // namespace gf
