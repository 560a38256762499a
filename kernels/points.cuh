// A launch's arguments, and what becomes of one point: how it is loaded, and which cell it is in.
//
// src/kernel/code.rs defines the job:
//   GF_INPUTS(EACH)  EACH(number, stored type, whether it is scaled)
//   GF_AXES(EACH)    EACH(number, what is binned), the last axis first
//   GF_PLANES(EACH)  EACH(number, operation, word)
//   GF_FILTER        whether a point is kept
// Their expressions speak of `row`.

namespace gf {

#define GF_ONE(...) +1
constexpr int INPUTS = 0 GF_INPUTS(GF_ONE), AXES = 0 GF_AXES(GF_ONE), PLANES = 0 GF_PLANES(GF_ONE);
constexpr u32 NO_CELL = ~0u;

// As in src/kernel/tally.rs.
struct Tally {
    u64 read, invalid, filtered, outside;
    u64 extremes[3][2];
};

// As `Decode` in src/points/column.rs, with the column itself.
struct Input {
    const void* stored;
    double multiply, add, divide;
};

// As `Marks` in src/geometry/marks.rs.
struct Ruler {
    const double* thresholds;
    double low, per_step;
    u64 cells;
};

// Every field is 8 bytes wide, in the order in which src/cuda/fold.rs writes them.
struct Launch {
    u64 points, first_index;
    Input inputs[INPUTS];
    Ruler rulers[AXES];
    // Each plane is `copies` runs of `cells` states.
    u64 cells, copies;
    u64 track_range;
    Tally* tally;
    void* planes[PLANES];
};

// The integer type that holds an exact column's numerators.
template <class T, bool SCALED> struct Whole { typedef i64 Type; };
template <> struct Whole<u64, false> { typedef u64 Type; };

// One point in every form that an expression can ask for. The compiler drops those that none does.
struct Row {
    u64 index;
#define GF_DECLARE(N, T, SCALED)       \
    T stored##N;                       \
    Whole<T, SCALED>::Type whole##N;   \
    double numerator##N, value##N;
    GF_INPUTS(GF_DECLARE)
};

__device__ inline Row load(const Launch& launch, u64 at) {
    Row row;
    row.index = launch.first_index + at;
#define GF_LOAD(N, T, SCALED)                                                                       \
    row.stored##N = static_cast<const T*>(launch.inputs[N].stored)[at];                             \
    row.numerator##N = double(row.stored##N);                                                       \
    if (SCALED) row.numerator##N = row.numerator##N * launch.inputs[N].multiply + launch.inputs[N].add; \
    row.value##N = SCALED ? row.numerator##N / launch.inputs[N].divide : row.numerator##N;          \
    row.whole##N = SCALED ? i64(row.numerator##N) : i64(row.stored##N);
    GF_INPUTS(GF_LOAD)
    return row;
}

// The place of a finite number along one axis. It is `ruler.cells` or more for one that is outside.
__device__ inline u32 locate(const Ruler& ruler, double number) {
    const u32 edge = u32(rint(fmin(fmax((number - ruler.low) * ruler.per_step, 0.0), double(ruler.cells))));
    return number >= ruler.thresholds[edge] ? edge : edge - 1;
}

// The point's cell, or NO_CELL with the reason counted.
__device__ inline u32 place(const Launch& launch, const Row& row, Tally& tally) {
#define GF_FINITE(N, NUMBER) &&is_finite(NUMBER)
    if (!(true GF_AXES(GF_FINITE))) {
        ++tally.invalid;
        return NO_CELL;
    }
#define GF_TRACK(N, NUMBER)                                                        \
    tally.extremes[N][0] = Max64::merge(tally.extremes[N][0], key(NUMBER, true));  \
    tally.extremes[N][1] = Max64::merge(tally.extremes[N][1], key(NUMBER, false));
    if (launch.track_range) {
        GF_AXES(GF_TRACK)
    }
    if (!(GF_FILTER)) {
        ++tally.filtered;
        return NO_CELL;
    }
    u32 cell = 0;
    bool inside = true;
#define GF_LOCATE(N, NUMBER)                                 \
    const u32 place##N = locate(launch.rulers[N], NUMBER);   \
    inside &= place##N < launch.rulers[N].cells;             \
    cell = cell * u32(launch.rulers[N].cells) + place##N;
    GF_AXES(GF_LOCATE)
    tally.outside += !inside;
    return inside ? cell : NO_CELL;
}

}  // namespace gf
