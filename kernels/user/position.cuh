// Where a cell is, and how a user's kernel goes from it to another. `Cell`, `gf::Folded` and `gf::Points` each have one.
//
//   GF_REACH           how far `offset` may go along each of three axes
//   GF_USES_CENTRES    1 if the kernel's text shows that it reads a centre
//   GF_DESCRIBES_GRID  1 if it shows a call of `gf::index`, `gf::low` or `gf::cells`

namespace gf {

__device__ constexpr int reach_along(int axis) {
    const int reach[3] = {GF_REACH};
    return axis < AXES ? reach[axis] : 0;
}

constexpr int declared_reach(int x, int y, int z) { return x + y + z; }
constexpr bool HAS_REACH = declared_reach(GF_REACH) > 0;

struct Position {
    const Launch* launch;
    Place place;
    // What `cell_at` gives for the place. It is NO_CELL past the edge, and beyond reach.
    u32 cell;
    // The sum of the offsets so far.
    u32 moved[3];
    // True only if the planes are dense and have every cell within reach, so that an offset needs no test of the edges.
    bool is_inside;

    // The position of a slot of the planes, for a function that is called once for each cell.
    __device__ static Position of_slot(const Launch& launch, u32 slot) {
        Position position = {&launch, {}, slot, {}, false};
        u64 rest = GF_SPARSE ? key_of_slot(launch, slot) : slot;
#pragma unroll
        for (int axis = 0; axis < AXES; ++axis) {
            const u32 cells = u32(launch.binners[axis].cells);
            // A division of 32 bits is much quicker.
            const u64 further = GF_SPARSE ? rest / cells : u32(rest) / cells;
            position.place.along[axis] = u32(rest - further * cells);
            position.place.index[axis] = launch.whole_axes[axis].wrapped(launch.whole_axes[axis].first + position.place.along[axis]);
            rest = further;
        }
        return position;
    }

    // Whether the pass stores every cell that is within this many reaches of the position.
    __device__ bool has_surroundings(int reaches) const {
        bool has_them = true;
#pragma unroll
        for (int axis = 0; axis < AXES; ++axis) {
            const u64 distance = launch->binners[axis].spread + reaches * reach_along(axis);
            has_them &= place.along[axis] - distance < launch->binners[axis].cells - 2 * distance;
        }
        return has_them;
    }

    __device__ Position offset(int dx, int dy, int dz) const {
        const int by[3] = {dx, dy, dz};
        Position other = *this;
        bool is_in_reach = true;
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) {
            other.moved[axis] += u32(by[axis]);
            is_in_reach &= other.moved[axis] + u32(reach_along(axis)) <= 2 * u32(reach_along(axis));
            if (axis < AXES) other.place.along[axis] += u32(by[axis]);
            if (axis < AXES) other.place.index[axis] += by[axis];
        }
        if (!is_in_reach) launch->counters->out_of_reach = 1;
        if (is_inside) {
            // An offset that is beyond reach stays where it is, and the job then fails.
            const u32 width = u32(launch->binners[0].cells), height = u32(launch->binners[1].cells);
            if (is_in_reach) other.cell += u32(dx) + width * (u32(dy) + height * u32(dz));
        } else {
            other.cell = is_in_reach ? cell_at(*launch, other.place) : NO_CELL;
        }
        return other;
    }

    // The cell with these indexes in the whole grid. On a periodic axis it is in the same period of the pass as this one.
    __device__ Position at(const i64 (&indexes)[3]) const {
        Position other = *this;
        bool is_in_grid = true;
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) {
            if (axis >= AXES) {
                is_in_grid &= indexes[axis] == 0;
                continue;
            }
            const WholeAxis& whole = launch->whole_axes[axis];
            const u32 to_period = place.along[axis] - whole.place(place.index[axis]);
            is_in_grid &= u64(whole.wrapped(indexes[axis])) < u64(whole.cells);
            other.place.index[axis] = indexes[axis];
            other.place.along[axis] = whole.place(indexes[axis]) + to_period;
        }
        other.cell = is_in_grid ? cell_at(*launch, other.place) : NO_CELL;
        return other;
    }

    // The test of the place is for an offset that went beyond reach from a cell that `is_inside`.
    __device__ bool is_centre_known() const { return is_inside ? cell_at(*launch, place) != NO_CELL : cell != NO_CELL; }

    // NaN for an axis that the grid lacks, or a cell that has no centre in the pass's table.
    __device__ double centre(int axis) const {
        double found = not_a_number();
#pragma unroll
        for (int each = 0; each < AXES; ++each) {
            if (each == axis && (GF_WHOLE_AXES || is_centre_known())) found = centre_of(*launch, place, each);
        }
        return found;
    }
};

// These take a `Cell`, a `gf::Folded` or a `gf::Points`. An axis that the grid lacks has one cell, and no size.

template <class AnyCell>
__device__ inline double width(const AnyCell& cell, int axis) {
    return u32(axis) < AXES ? cell.gf_position().launch->whole_axes[axis].width : not_a_number();
}

// Only a job with bounds knows the whole grid beforehand, so an unforeseen use of these must not compile.
#if GF_DESCRIBES_GRID
template <class AnyCell>
__device__ inline double low(const AnyCell& cell, int axis) {
    return u32(axis) < AXES ? cell.gf_position().launch->whole_axes[axis].low : not_a_number();
}

template <class AnyCell>
__device__ inline int cells(const AnyCell& cell, int axis) {
    return u32(axis) < AXES ? int(cell.gf_position().launch->whole_axes[axis].cells) : 1;
}

// A point that is more than 2^30 cells away gets the index of the cell there.
template <class AnyCell>
__device__ inline int index(const AnyCell& cell, int axis) {
    const Position& position = cell.gf_position();
    i64 found = 0;
#pragma unroll
    for (int each = 0; each < AXES; ++each) {
        if (each == axis) found = index_of(*position.launch, position.place, each);
    }
    return int(min(max(found, -(1ll << 30)), 1ll << 30));
}
#endif

}  // namespace gf
