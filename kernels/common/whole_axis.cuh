// An axis of the whole grid, continued past its bounds. src/geometry/whole_axis.rs describes it, and has the same
// arithmetic.

namespace gf {

constexpr i64 NO_INDEX = -(1ll << 62);

struct WholeAxis {
    i64 cells;
    u64 is_periodic;
    i64 first;
    u64 periods;
    i64 lowest_period;
    double edges[3], centres[3];
    double low, width;

    // The index of a number that is outside the bounds. `steps` is roughly how many cells it is from the low end.
    __device__ i64 index_outside(double number, double steps) const {
        if (!is_finite(number) || (is_periodic && fabs(steps) >= double(1ull << 48))) return NO_INDEX;
        const double furthest = double(1ull << 52);
        const double edge = rint(fmin(fmax(steps, -furthest), furthest));
        const i64 index = i64(edge) - (number < (edges[0] + edge * edges[1]) / edges[2]);
        return 2 * index < cells ? min(index, -1ll) : max(index, cells);
    }

    // On a periodic axis, the index of a cell's image within the bounds. On any other, the index itself.
    __device__ i64 wrapped(i64 index) const {
        if (!is_periodic || u64(index) < u64(cells) || index == NO_INDEX) return index;
        // A division of 64 bits is slow, and most cells that are outside are in the next period.
        if (u64(index + cells) < u64(3 * cells)) return index < 0 ? index + cells : index - cells;
        const i64 rest = index % cells;
        return rest < 0 ? rest + cells : rest;
    }

    __device__ u32 place(i64 index) const { return u32(min(max(wrapped(index) - first, -(1ll << 30)), 1ll << 30)); }

    __device__ double centre(i64 index) const { return (centres[0] + double(index) * centres[1]) / centres[2]; }
};

}  // namespace gf
