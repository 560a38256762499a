// A cell, as a user's fold kernel sees it.
//
//   GF_HANDLES(EACH)  EACH(name, kind of handle, number of the plane, type)
//   GF_PRESENCE       the plane that marks the cells that were written to
//   GF_REACH          how far `offset` may go

namespace gf {

struct CellWriter {
    PlaneWriter* writer;
    u64 index;
    // NO_CELL past the edge, where writes are dropped.
    u32 cell;
    bool own;
    Place place;
    int moved[3];

    template <int N, class... Words>
    __device__ void put(Words... words) const {
        const u32 slot = own ? cell : slot_of(writer->launch, place, cell);
        if (!own && slot == NO_CELL) return;
        writer->put<N>(own, slot, words...);
        if (!own) writer->put<GF_PRESENCE>(false, slot, u64(1));
    }

    __device__ CellWriter shifted(int dx, int dy, int dz) const {
        CellWriter other = {writer, index, NO_CELL, false, place, {moved[0] + dx, moved[1] + dy, moved[2] + dz}};
        const int by[3] = {dx, dy, dz};
        bool in_reach = true;
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) {
            const int reach = axis < AXES ? GF_REACH : 0;
            in_reach &= -reach <= other.moved[axis] && other.moved[axis] <= reach;
            if (axis < AXES) other.place.along[axis] += by[axis];
        }
        writer->counters.out_of_reach += !in_reach;
        if (in_reach) other.cell = cell_at(writer->launch, other.place);
        return other;
    }
};

template <class T> constexpr bool IS_FLOAT = T(1) / 2 != 0;

template <class T>
__device__ inline u64 extreme_key(T value, bool least) {
    if constexpr (IS_FLOAT<T>) return key(value, least);
    else return whole_key(value, least);
}

template <int N, class T>
struct Adding {
    CellWriter target;
    __device__ void add(T value) const {
        if constexpr (IS_FLOAT<T>) target.put<N>(to_bits(value));
        else target.put<N>(u64(value));
    }
};

template <int N, class T>
struct Least {
    CellWriter target;
    __device__ void min(T value) const { target.put<N>(extreme_key(value, true)); }
};

template <int N, class T>
struct Greatest {
    CellWriter target;
    __device__ void max(T value) const { target.put<N>(extreme_key(value, false)); }
};

template <int N, class T>
struct Flags {
    CellWriter target;
    __device__ void or_(T value) const { target.put<N>(u64(value)); }
};

template <int N, class T>
struct Picked {
    CellWriter target;
    __device__ void pick(double key, T value) const {
        if (!is_nan(key)) target.put<N>(pick_key(key), ~target.index, to_bits(double(value)));
    }
};

}  // namespace gf

struct Cell {
    gf::CellWriter gf_target;
#define GF_HANDLE(NAME, KIND, N, T) gf::KIND<N, T> NAME;
    GF_HANDLES(GF_HANDLE)

#define GF_AIM(NAME, KIND, N, T) , NAME{gf_target}
    __device__ explicit Cell(const gf::CellWriter& gf_target) : gf_target(gf_target) GF_HANDLES(GF_AIM) {}

    template <int REACH = GF_REACH>
    __device__ Cell offset(int dx, int dy = 0, int dz = 0) const {
        static_assert(REACH > 0, "cell.offset needs `#pragma gridfold reach(N)`");
        return Cell(gf_target.shifted(dx, dy, dz));
    }

    // The centres are there only in a job that was planned for them.
#if GF_USES_CENTRES
    // NaN for a cell past the edge, or an axis that the grid lacks.
    __device__ double centre(int axis) const {
        const bool known = gf_target.cell != gf::NO_CELL && 0 <= axis && axis < gf::AXES;
        return known ? gf_target.writer->launch.binners[axis].centres[gf_target.place.along[axis]] : gf::from_bits(0x7ff8ull << 48);
    }
#endif
};
