// The points of a cell, as a user's `gather` sees them. They are consecutive records of a run that is sorted by cell.
//
//   GF_POINTS_NUMBER  the number by which an error names an index into them

namespace gf {

// The first record of the cell `wanted`, or of a later cell.
__device__ inline u64 first_record(const CellRun& run, u64 wanted, u64 low, u64 high) {
    while (low < high) {
        const u64 middle = (low + high) / 2;
        if (cell_of_record(run.records + middle * RECORD_WORDS) < wanted) low = middle + 1;
        else high = middle;
    }
    return low;
}

// The same, for a record that is likely to be soon after `low`.
__device__ inline u64 first_record_near(const CellRun& run, u64 wanted, u64 low) {
    u64 step = 1;
    for (; low + step <= run.count && cell_of_record(run.records + (low + step - 1) * RECORD_WORDS) < wanted; step *= 2) low += step;
    return first_record(run, wanted, low, min(low + step - 1, run.count));
}

struct Points {
    Position gf_at;
    CellRun gf_run;
    u64 gf_first;
    int gf_size;

    // `first` is the first record of the position's cell, or of a later one.
    __device__ Points(const Position& position, const CellRun& run, u64 first) : gf_at(position), gf_run(run), gf_first(first) {
        gf_size = position.cell == NO_CELL ? 0 : int(first_record_near(run, u64(position.cell) + 1, first) - first);
    }

    __device__ const Position& gf_position() const { return gf_at; }

    __device__ int size() const { return gf_size; }

    __device__ bool empty() const { return gf_size == 0; }

    // An index that is outside gives another point of the run, and the job then fails.
    template <class Index>
    __device__ Point operator[](Index at) const {
        const u64 record = is_within<GF_POINTS_NUMBER>(at, gf_size, gf_at.launch->counters) ? gf_first + u64(at) : 0;
        return read_record(gf_run.records + record * RECORD_WORDS, gf_at.launch->counters);
    }

    struct Iterator {
        const u64* record;
        PassCounters* counters;
        __device__ Point operator*() const { return read_record(record, counters); }
        __device__ void operator++() { record += RECORD_WORDS; }
        __device__ bool operator!=(const Iterator& other) const { return record != other.record; }
    };

    __device__ Iterator begin() const { return {gf_run.records + gf_first * RECORD_WORDS, gf_at.launch->counters}; }

    __device__ Iterator end() const { return {begin().record + u64(gf_size) * RECORD_WORDS, nullptr}; }

    template <bool CAN_MOVE = HAS_REACH>
    __device__ Points offset(int dx, int dy = 0, int dz = 0) const {
        static_assert(CAN_MOVE, "points.offset needs `#pragma gridfold reach(N)` with a number, and not `all`");
        const Position other = gf_at.offset(dx, dy, dz);
        return Points(other, gf_run, first_record(gf_run, other.cell, 0, gf_run.count));
    }

#if GF_USES_CENTRES
    __device__ double centre(int axis) const { return gf_at.centre(axis); }
#endif
};

// Whether any cell within reach has a point. The cells of each row have consecutive numbers.
__device__ inline bool has_points_in_reach(const Points& points) {
    if (!HAS_REACH || !points.empty()) return !points.empty();
    const CellRun& run = points.gf_run;
    for (int dz = -reach_along(2); dz <= reach_along(2); ++dz) {
        for (int dy = -reach_along(1); dy <= reach_along(1); ++dy) {
            const u64 leftmost = points.gf_at.offset(-reach_along(0), dy, dz).cell;
            const u64 found = first_record(run, leftmost, 0, run.count);
            if (found < run.count && cell_of_record(run.records + found * RECORD_WORDS) <= leftmost + 2 * reach_along(0)) return true;
        }
    }
    return false;
}

}  // namespace gf
