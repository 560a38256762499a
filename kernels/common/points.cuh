// What becomes of one point: how it is loaded, which columns are derived from it, and which cell it is in.
//
// src/program/kernel/code.rs defines the job. Its expressions speak of `launch` and `row`.
//   GF_INPUTS(EACH)        EACH(number, place in the launch, stored type, whether it is scaled)
//   GF_DERIVED(EACH)       EACH(number, whether it looks up the ground, value), each after those that it uses
//   GF_AXES(EACH)          EACH(number, what is binned), the last axis first; empty if the device need not bin
//   GF_PLANES(EACH)        EACH(number, operation, the state that a point gives)
//   GF_SORT_BUFFERS(EACH)  EACH(number, words in a record, key)
//   GF_FILTER              whether a point is kept
//   GF_HOST_BINS           whether the host has found the cells, applied the filter and kept the counters
//   GF_LOCATES             whether the kernel has the coordinates, and finds each point's place from them
//   GF_SPARSE              whether only the occupied cells are stored

namespace gf {

constexpr u32 NO_CELL = ~0u;

// The integer type that holds an exact column's numerators.
template <class T, bool SCALED> struct Whole { typedef i64 Type; };
template <> struct Whole<u64, false> { typedef u64 Type; };

// A cell's place along each axis.
struct Place {
    u32 along[AXES + 1];
};

// One point in every form that an expression can ask for. The compiler drops those that none does.
struct Row {
    u64 index;
    Place place;
    // 1 if the ground has no value under it.
    u32 off_raster;
#define GF_DECLARE(N, AT, T, SCALED) \
    T stored##N;                     \
    Whole<T, SCALED>::Type whole##N; \
    double numerator##N, value##N;
    GF_INPUTS(GF_DECLARE)
#define GF_DECLARE_DERIVED(N, IS_LOOKUP, VALUE) double stored##N, numerator##N, value##N;
    GF_DERIVED(GF_DECLARE_DERIVED)
};

// The place of a finite number along one axis. It is `binner.cells` or more for one that is outside.
__device__ inline u32 locate(const AxisBinner& binner, double number) {
    const u32 edge = u32(rint(fmin(fmax((number - binner.low) * binner.per_step, 0.0), double(binner.cells))));
    return number >= binner.thresholds[edge] ? edge : edge - 1;
}

// Along one axis, the centre of the cell that holds a number, or NaN if the pass has no such cell.
__device__ inline double centre_holding(const AxisBinner& binner, double number) {
    const u32 place = locate(binner, number);
    return place < binner.cells ? binner.centres[place] : from_bits(0x7ff8ull << 48);
}

__device__ inline Row load(const Launch& launch, u64 at) {
    Row row = {};
    row.index = launch.first_index + at;
#define GF_LOAD(N, AT, T, SCALED)                                                                         \
    row.stored##N = launch.inputs[AT].at<T>(at);                                                          \
    row.numerator##N = double(row.stored##N);                                                             \
    if (SCALED) row.numerator##N = row.numerator##N * launch.inputs[AT].multiply + launch.inputs[AT].add; \
    row.value##N = SCALED ? row.numerator##N / launch.inputs[AT].divide : row.numerator##N;               \
    row.whole##N = SCALED ? i64(row.numerator##N) : i64(row.stored##N);
    GF_INPUTS(GF_LOAD)
#define GF_DERIVE(N, IS_LOOKUP, VALUE)                       \
    row.stored##N = row.numerator##N = row.value##N = VALUE; \
    row.off_raster += IS_LOOKUP && is_nan(row.value##N);
    GF_DERIVED(GF_DERIVE)
    return row;
}

// In a sparse grid the result only says whether there is a cell: it is 0 or NO_CELL.
__device__ inline u32 cell_at(const Launch& launch, const Place& place) {
    u32 cell = 0;
    bool inside = true;
#pragma unroll
    for (int axis = AXES - 1; axis >= 0; --axis) {
        inside &= place.along[axis] < launch.binners[axis].cells;
        cell = cell * u32(launch.binners[axis].cells) + place.along[axis];
    }
    return !inside ? NO_CELL : GF_SPARSE ? 0 : cell;
}

// Whether it is this window that counts a point, as `AxisBinner::counts` decides.
__device__ inline bool counts(const AxisBinner& binner, double number) {
    if (binner.is_cut[0] && !(number >= binner.thresholds[binner.margin])) return false;
    return !(binner.is_cut[1] && number >= binner.thresholds[binner.cells - binner.margin]);
}

#define GF_LOCATE(N, NUMBER) row.place.along[N] = locate(launch.binners[N], NUMBER);

// Sets the row's place and returns its cell, or returns NO_CELL with the reason counted.
#if GF_HOST_BINS && GF_LOCATES
__device__ inline u32 place(const Launch& launch, u64 at, Row& row, PassCounters&) {
    if (launch.cell_of_point[at] == NO_CELL) return NO_CELL;
    GF_AXES(GF_LOCATE)
    return cell_at(launch, row.place);
}
#elif GF_HOST_BINS
__device__ inline u32 place(const Launch& launch, u64 at, Row& row, PassCounters&) {
    const u32 cell = launch.cell_of_point[at];
#if GF_SPARSE
    u64 rest = launch.sparse.keys[cell];
#else
    u32 rest = cell;
#endif
#pragma unroll
    for (int axis = 0; axis < AXES; ++axis) {
        row.place.along[axis] = u32(rest % u32(launch.binners[axis].cells));
        rest /= u32(launch.binners[axis].cells);
    }
    return cell;
}
#else
__device__ inline u32 place(const Launch& launch, u64, Row& row, PassCounters& counters) {
#define GF_COUNTS_HERE(N, NUMBER) &&counts(launch.binners[N], NUMBER)
    const bool counts_here = true GF_AXES(GF_COUNTS_HERE);
    counters.elsewhere += !counts_here;
    if (counts_here) counters.off_raster += row.off_raster;
#define GF_FINITE(N, NUMBER) &&is_finite(NUMBER)
    if (!(true GF_AXES(GF_FINITE))) {
        counters.invalid += counts_here;
        return NO_CELL;
    }
#define GF_TRACK(N, NUMBER)                                                    \
    counters.extremes[N][0] = max(counters.extremes[N][0], key(NUMBER, true)); \
    counters.extremes[N][1] = max(counters.extremes[N][1], key(NUMBER, false));
    if (launch.track_range) {
        GF_AXES(GF_TRACK)
    }
    if (!(GF_FILTER)) {
        counters.filtered += counts_here;
        return NO_CELL;
    }
    // A bounds pass only finds the range.
    if (launch.cells == 0) return NO_CELL;
    GF_AXES(GF_LOCATE)
    // A point in the margin is outside the grid, but has a cell from which to reach it.
#define GF_WITHIN_MARGINS(N, NUMBER) &&row.place.along[N] - launch.binners[N].margin < launch.binners[N].cells - 2 * launch.binners[N].margin
    counters.outside += counts_here && !(true GF_AXES(GF_WITHIN_MARGINS));
    return cell_at(launch, row.place);
}
#endif

}  // namespace gf
