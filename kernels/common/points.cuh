// What becomes of one point: how it is loaded, which columns are derived from it, and which cell it is in.
//
// src/program/kernel/code.rs defines the job. Its expressions speak of `launch` and `row`.
//   GF_INPUTS(EACH)        EACH(number, place in the launch, offset in a vector, stored type, whether it is scaled)
//   GF_DERIVED(EACH)       EACH(number, whether it looks up the ground, value), each after those that it uses
//   GF_AXES(EACH)          EACH(number, what is binned), the last axis first; empty if the device need not bin
//   GF_PLANES(EACH)        EACH(number, operation, the state that a point gives)
//   GF_SORT_BUFFERS(EACH)  EACH(number, words in a record, key)
//   GF_SAMPLE_BUFFERS(EACH)  EACH(number of the sort buffer, whether the point counts, x, y, value)
//   GF_FILTER              whether a point is kept
//   GF_IN_CLIP             whether a point is inside the job's clip
//   GF_HOST_BINS           whether the host has found the cells, applied the filter and kept the counters
//   GF_LOCATES             whether the kernel has the coordinates, and finds each point's place from them
//   GF_WHOLE_AXES          whether each point is first given its index along each axis of the whole grid
//   GF_SPARSE              whether only the occupied cells are stored

namespace gf {

constexpr u32 NO_CELL = ~0u;

// The integer type that holds an exact column's numerators.
template <class T, bool SCALED> struct Whole { typedef i64 Type; };
template <> struct Whole<u64, false> { typedef u64 Type; };

// Where a cell is along each axis.
struct Place {
    // Among the cells that the pass stores.
    u32 along[AXES + 1];
    // Only with GF_WHOLE_AXES: in the whole grid. On a periodic axis it is that of the image which holds the point.
    i64 index[AXES + 1];
};

// One point in every form that an expression can ask for. The compiler drops those that none does.
struct Row {
    u64 index;
    Place place;
    // 1 if the ground has no value under it.
    u32 off_raster;
#define GF_DECLARE(N, AT, OFFSET, T, SCALED) \
    T stored##N;                             \
    Whole<T, SCALED>::Type whole##N;         \
    double numerator##N, value##N;
    GF_INPUTS(GF_DECLARE)
#define GF_DECLARE_DERIVED(N, IS_LOOKUP, VALUE) double stored##N, numerator##N, value##N;
    GF_DERIVED(GF_DECLARE_DERIVED)
};

// The place of a finite number among the `cells` that a binner has the edges of. It is `cells` or more if it is outside.
__device__ inline u32 locate(const AxisBinner& binner, u64 cells, double number) {
    const u32 edge = u32(rint(fmin(fmax((number - binner.low) * binner.per_step, 0.0), double(cells))));
    return number >= binner.thresholds[edge] ? edge : edge - 1;
}

// Sets a place along one axis to that of a number.
__device__ inline void locate(const Launch& launch, int axis, double number, Place& place) {
    const AxisBinner& binner = launch.binners[axis];
#if GF_WHOLE_AXES
    const WholeAxis& whole = launch.whole_axes[axis];
    const u32 found = locate(binner, whole.cells, number);
    place.index[axis] = found < whole.cells ? found : whole.index_outside(number, (number - binner.low) * binner.per_step);
    place.along[axis] = whole.place(place.index[axis]);
#else
    place.along[axis] = locate(binner, binner.cells, number);
#endif
}

// Without GF_WHOLE_AXES, the pass must store the cell.
__device__ inline double centre_of(const Launch& launch, const Place& place, int axis) {
    return GF_WHOLE_AXES ? launch.whole_axes[axis].centre(place.index[axis]) : launch.binners[axis].centres[place.along[axis]];
}

// A cell's index in the whole grid. On a periodic axis it is that of the image within the bounds.
__device__ inline i64 index_of(const Launch& launch, const Place& place, int axis) {
    const WholeAxis& whole = launch.whole_axes[axis];
    return GF_WHOLE_AXES ? whole.wrapped(place.index[axis]) : whole.first + i32(place.along[axis]);
}

// Along one axis, the centre of the cell that holds a number, or NaN if the pass has no such cell.
__device__ inline double centre_holding(const Launch& launch, int axis, double number) {
    Place place = {};
    locate(launch, axis, number, place);
    const bool has_cell = GF_WHOLE_AXES ? place.index[axis] != NO_INDEX : place.along[axis] < launch.binners[axis].cells;
    return has_cell ? centre_of(launch, place, axis) : not_a_number();
}

// A cell's number in the whole grid, with the first axis fastest. NaN if the grid or the pass has no such cell.
__device__ inline double cell_index_of(const Launch& launch, const Place& place) {
    double number = 0.0;
#pragma unroll
    for (int axis = WHOLE_AXES - 1; axis >= 0; --axis) {
        const i64 index = index_of(launch, place, axis);
        const i64 cells = launch.whole_axes[axis].cells;
        const bool is_known = GF_WHOLE_AXES || place.along[axis] < launch.binners[axis].cells;
        number = is_known && u64(index) < u64(cells) ? number * double(cells) + double(index) : not_a_number();
    }
    return number;
}

// The same, for the cell that holds a point with these numbers along the axes.
__device__ inline double cell_index_holding(const Launch& launch, double first, double second = 0.0, double third = 0.0) {
    const double numbers[3] = {first, second, third};
    Place place = {};
#pragma unroll
    for (int axis = 0; axis < AXES; ++axis) locate(launch, axis, numbers[axis], place);
    return cell_index_of(launch, place);
}

__device__ inline Row load(const Launch& launch, u64 at) {
    Row row = {};
    row.index = launch.first_index + at;
#define GF_LOAD(N, AT, OFFSET, T, SCALED)                                                                 \
    row.stored##N = *reinterpret_cast<const T*>(launch.inputs[AT].address(at) + OFFSET);                  \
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

// The same rule, for a place that is from `WholeAxis::place`.
__device__ inline bool counts_place(const AxisBinner& binner, u32 place) {
    if (binner.is_cut[0] && i32(place) < i32(binner.margin)) return false;
    return !(binner.is_cut[1] && i32(place) >= i32(binner.cells - binner.margin));
}

#define GF_LOCATE(N, NUMBER) locate(launch, N, NUMBER, row.place);

// Sets the row's place and returns its cell, or returns NO_CELL with the reason counted.
//
// With GF_WHOLE_AXES a point can have several cells or none, so the result only says whether it is kept: it is 0 or NO_CELL.
#if GF_HOST_BINS && GF_LOCATES
__device__ inline u32 place(const Launch& launch, u64 at, Row& row, PassCounters&) {
    if (launch.cell_of_point[at] == NO_CELL) return NO_CELL;
    GF_AXES(GF_LOCATE)
    return GF_WHOLE_AXES ? 0 : cell_at(launch, row.place);
}
#elif GF_HOST_BINS
__device__ inline u32 place(const Launch& launch, u64 at, Row& row, PassCounters&) {
    const u32 cell = launch.cell_of_point[at];
    u32 rest = cell;
#pragma unroll
    for (int axis = 0; axis < AXES; ++axis) {
        row.place.along[axis] = rest % u32(launch.binners[axis].cells);
        rest /= u32(launch.binners[axis].cells);
    }
    return cell;
}
#else
__device__ inline u32 place(const Launch& launch, u64, Row& row, PassCounters& counters) {
#if GF_WHOLE_AXES
    GF_AXES(GF_LOCATE)
#define GF_COUNTS_HERE(N, NUMBER) &&counts_place(launch.binners[N], row.place.along[N])
#else
#define GF_COUNTS_HERE(N, NUMBER) &&counts(launch.binners[N], NUMBER)
#endif
    const bool counts_here = true GF_AXES(GF_COUNTS_HERE);
    counters.elsewhere += !counts_here;
    if (counts_here) counters.off_raster += row.off_raster;
#define GF_VALID(N, NUMBER) &&(GF_WHOLE_AXES ? row.place.index[N] != NO_INDEX : is_finite(NUMBER))
    if (!(true GF_AXES(GF_VALID))) {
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
    if (!(GF_IN_CLIP)) {
        counters.outside += counts_here;
        return NO_CELL;
    }
#if !GF_WHOLE_AXES
    GF_AXES(GF_LOCATE)
#endif
    // A point in the margin is outside the grid, but has a cell from which to reach it.
#define GF_WITHIN_MARGINS(N, NUMBER) &&row.place.along[N] - launch.binners[N].margin < launch.binners[N].cells - 2 * launch.binners[N].margin
    counters.outside += counts_here && !(true GF_AXES(GF_WITHIN_MARGINS));
    return GF_WHOLE_AXES ? 0 : cell_at(launch, row.place);
}
#endif

}  // namespace gf
