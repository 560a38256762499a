// A table of numbers: a user's own, or the edges of a lookup's cells.

namespace gf {

// As in src/program/kernel/table.rs. An index outside it gives NaN.
struct Table {
    // The last axis varies fastest.
    const double* values;
    u64 size;
    int axes;
    int lengths[7];

    // The value at a place among all the values, whatever the shape.
    __device__ double operator[](i64 at) const { return u64(at) < size ? values[at] : not_a_number(); }

    // The value at one index for each axis, in NumPy's order.
    template <class... Indexes>
    __device__ double operator()(Indexes... indexes) const {
        constexpr int GIVEN = sizeof...(Indexes);
        static_assert(1 <= GIVEN && GIVEN <= 7, "a table takes one index for each of its axes, which are at most 7");
        const i64 along[GIVEN] = {i64(indexes)...};
        bool inside = axes == GIVEN;
        u64 at = 0;
#pragma unroll
        for (int axis = 0; axis < GIVEN; ++axis) {
            inside &= u64(along[axis]) < u64(lengths[axis]);
            at = at * u64(lengths[axis]) + u64(along[axis]);
        }
        return inside ? values[at] : not_a_number();
    }

    // The length of an axis, or 0 for an axis that the table lacks.
    __device__ int shape(int axis) const { return 0 <= axis && axis < axes ? lengths[axis] : 0; }
};

// How many of some ascending edges are at most `value`, or NaN for NaN. Evenly spaced edges need no search.
__device__ inline double edges_at_most(const Table& edges, double value) {
    if (is_nan(value)) return value;
    if (edges.size == 0 || value < edges.values[0]) return 0.0;
    u64 low = 0;
    u64 high = edges.size - 1;
    if (value >= edges.values[high]) return double(edges.size);
    const double share = (value - edges.values[low]) / (edges.values[high] - edges.values[low]);
    const u64 guess = u64(fmin(fmax(share * double(high), 0.0), double(high - 1)));
    if (edges.values[guess] <= value && value < edges.values[guess + 1]) return double(guess + 1);
    while (high - low > 1) {
        const u64 middle = (low + high) / 2;
        if (edges.values[middle] <= value) low = middle;
        else high = middle;
    }
    return double(high);
}

// Which of the cells between the edges holds `value`, or NaN for none. `is_reversed` counts from the last cell.
__device__ inline double cell_between(const Table& edges, double value, bool is_reversed) {
    const double passed = edges_at_most(edges, value);
    const double cells = double(edges.size - 1);
    if (!(1.0 <= passed && passed <= cells)) return not_a_number();
    return is_reversed ? cells - passed : passed - 1.0;
}

}  // namespace gf
