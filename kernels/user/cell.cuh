// A cell, as a user's `fold` sees it.
//
//   GF_FOLDED(EACH)  EACH(name, number of the plane, operation, length or 0, number of the name, type, kind of handle)

namespace gf {

struct CellWriter {
    PlaneWriter* writer;
    u64 index;
    // Writes are dropped where its cell is NO_CELL. For the point's own cell, that holds the slot.
    Position position;
    bool is_own;

    template <int N, class Op, int LENGTH, class... Words>
    __device__ void put(u32 element, Words... words) const {
        const u32 slot = is_own ? position.cell : slot_of(*position.launch, position.place, position.cell);
        if ((GF_REACHES_ALL || !is_own) && !position.is_inside && slot == NO_CELL) return;
        writer->put<N, Op, LENGTH>(is_own, slot, element, Op::lift(words...));
    }

    __device__ CellWriter moved_to(const Position& other) const { return {writer, index, other, false}; }
};

// One state of a cell: that of a plane, or of one element of a vector plane.
template <int N, class Op, int LENGTH>
struct StateWriter {
    CellWriter cell;
    u32 element = 0;
    bool is_in_vector = true;

    template <class... Words>
    __device__ void put(Words... words) const {
        if (is_in_vector) cell.put<N, Op, LENGTH>(element, words...);
    }
};

template <class T>
__device__ inline u64 extreme_key(T value, bool least) {
    if constexpr (IS_FLOAT<T>) return key(value, least);
    else return whole_key(value, least);
}

template <class Target, class T>
struct Adding {
    Target target;
    __device__ void add(T value) const {
        if constexpr (IS_FLOAT<T>) target.put(to_bits(value));
        else target.put(u64(value));
    }
};

template <class Target, class T>
struct Least {
    Target target;
    __device__ void min(T value) const { target.put(extreme_key(value, true)); }
};

template <class Target, class T>
struct Greatest {
    Target target;
    __device__ void max(T value) const { target.put(extreme_key(value, false)); }
};

template <class Target, class T>
struct Flags {
    Target target;
    __device__ void or_(T value) const { target.put(u64(value)); }
};

template <class Target, class T>
struct Picked {
    Target target;
    __device__ void pick(double key, T value) const {
        if (!is_nan(key)) target.put(pick_key(key), ~target.cell.index, to_bits(double(value)));
    }
};

// A vector plane, which gives a handle for each of its elements.
template <class Handle, int LENGTH, int NUMBER>
struct VectorPlane {
    Handle gf_first;

    __device__ constexpr int size() const { return LENGTH; }

    template <class Index>
    __device__ Handle operator[](Index at) const {
        const CellWriter& cell = gf_first.target.cell;
        const bool is_in = is_within<NUMBER>(at, LENGTH, cell.position.launch->counters);
        return {{cell, is_in ? u32(at) : 0, is_in}};
    }
};

// The type of a plane's member of `Cell`, and its value.
template <class Handle, int LENGTH, int NUMBER>
struct Member {
    typedef VectorPlane<Handle, LENGTH, NUMBER> Type;
    __device__ static Type of(const CellWriter& cell) { return {{{cell}}}; }
};

template <class Handle, int NUMBER>
struct Member<Handle, 0, NUMBER> {
    typedef Handle Type;
    __device__ static Type of(const CellWriter& cell) { return {{cell}}; }
};

}  // namespace gf

#define GF_MEMBER_OF_CELL(N, OP, LENGTH, NUMBER, T, KIND) gf::Member<gf::KIND<gf::StateWriter<N, gf::OP, LENGTH>, T>, LENGTH, NUMBER>

struct Cell {
    gf::CellWriter gf_target;
#define GF_HANDLE(NAME, ...) GF_MEMBER_OF_CELL(__VA_ARGS__)::Type NAME;
    GF_FOLDED(GF_HANDLE)

#define GF_AIM(NAME, ...) , NAME(GF_MEMBER_OF_CELL(__VA_ARGS__)::of(gf_target))
    __device__ explicit Cell(const gf::CellWriter& gf_target) : gf_target(gf_target) GF_FOLDED(GF_AIM) {}

    __device__ const gf::Position& gf_position() const { return gf_target.position; }

    template <bool CAN_MOVE = gf::HAS_REACH || GF_REACHES_ALL>
    __device__ Cell offset(int dx, int dy = 0, int dz = 0) const {
        static_assert(CAN_MOVE, "cell.offset needs `#pragma gridfold reach(N)`");
#if GF_REACHES_ALL
        i64 gf_indexes[3] = {dx, dy, dz};
        for (int gf_axis = 0; gf_axis < gf::AXES; ++gf_axis) gf_indexes[gf_axis] += gf_position().place.index[gf_axis];
        return Cell(gf_target.moved_to(gf_position().at(gf_indexes)));
#else
        return Cell(gf_target.moved_to(gf_position().offset(dx, dy, dz)));
#endif
    }

    // The centres are there only in a job that was planned for them.
#if GF_USES_CENTRES
    __device__ double centre(int axis) const { return gf_position().centre(axis); }
#endif
};

namespace gf {

// A float stands for the cell that holds it, and NaN for none.
template <class Index>
__device__ inline i64 whole_index(Index index) {
    if constexpr (!IS_FLOAT<decltype(+index)>) return i64(index);
    else return fabs(index) <= double(1ull << 52) ? i64(floor(index)) : NO_INDEX;
}

template <class... Indexes>
__device__ inline Cell at(const Cell& cell, Indexes... indexes) {
    static_assert(GF_REACHES_ALL && sizeof...(Indexes) > 0, "gf::at needs `#pragma gridfold reach(all)`");
    static_assert(sizeof...(Indexes) >= AXES, "gf::at needs an index for each axis of the grid");
    const i64 padded[3] = {whole_index(indexes)...};
    return Cell(cell.gf_target.moved_to(cell.gf_position().at(padded)));
}

}  // namespace gf
