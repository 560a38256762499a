// A cell, as a user's `finish` sees it. Each plane reads as `Reading::of_user` in src/program/statistics/reading.rs has it.
//
// GF_FOLDED is described in cell.cuh, and GF_GATHERED in out.cuh.

namespace gf {

template <class T, class State>
__device__ inline double extreme_of(State key, bool least) {
    if constexpr (IS_FLOAT<T>) return unkey(key, least);
    else return double(T((least ? ~key : key) ^ (T(-1) < T(0) ? State(1) << (8 * sizeof(T) - 1) : 0)));
}

// The number that a state holds. The kind of handle that wrote it says how to read it.
template <class T, class State>
__device__ inline double value_of(const State& state, Adding<int, T>) {
    if constexpr (IS_FLOAT<T>) return T(is_finite(state.lost) ? state.sum + state.lost : state.sum);
    else return double(T(state));
}

template <class T, class State>
__device__ inline double value_of(State state, Least<int, T>) { return extreme_of<T>(state, true); }

template <class T, class State>
__device__ inline double value_of(State state, Greatest<int, T>) { return extreme_of<T>(state, false); }

template <class T, class State>
__device__ inline double value_of(State state, Flags<int, T>) { return double(T(state)); }

template <class T, class State>
__device__ inline double value_of(const State& state, Picked<int, T>) {
    return state.words[0] == 0 ? not_a_number() : from_bits(state.words[2]);
}

// A vector plane's values in one cell.
template <class Op, int LENGTH, int NUMBER, class Kind>
struct FoldedPlane {
    typedef FoldedPlane Type;
    const typename Op::State* gf_states;
    PassCounters* gf_counters;

    __device__ static Type of(const void* plane, u64 slot, PassCounters* counters) {
        return {static_cast<const typename Op::State*>(plane) + slot * LENGTH, counters};
    }

    __device__ constexpr int size() const { return LENGTH; }

    template <class Index>
    __device__ double operator[](Index at) const {
        return value_of(gf_states[is_within<NUMBER>(at, LENGTH, gf_counters) ? int(at) : 0], Kind());
    }
};

// Any other plane has just a number. The compiler drops the reads of those that `finish` does not use.
template <class Op, int NUMBER, class Kind>
struct FoldedPlane<Op, 0, NUMBER, Kind> {
    typedef double Type;

    __device__ static double of(const void* plane, u64 slot, PassCounters*) {
        return value_of(static_cast<const typename Op::State*>(plane)[slot], Kind());
    }
};

#define GF_MEMBER_OF_FOLDED(OP, LENGTH, NUMBER, T, KIND) gf::FoldedPlane<gf::OP, LENGTH, NUMBER, gf::KIND<int, T>>

struct Folded {
    gf::Position gf_at;
#define GF_READABLE(NAME, N, ...) GF_MEMBER_OF_FOLDED(__VA_ARGS__)::Type NAME;
    GF_FOLDED(GF_READABLE)
    GF_GATHERED(GF_READABLE)

    // A cell that is beyond reach reads as the first of the planes, and the job then fails.
#define GF_READ(NAME, N, ...) \
    , NAME(GF_MEMBER_OF_FOLDED(__VA_ARGS__)::of(gf_at.launch->planes[N], gf_at.cell == gf::NO_CELL ? 0 : gf_at.cell, gf_at.launch->counters))
    __device__ explicit Folded(const gf::Position& gf_at) : gf_at(gf_at) GF_FOLDED(GF_READ) GF_GATHERED(GF_READ) {}

    __device__ const gf::Position& gf_position() const { return gf_at; }

    template <bool CAN_MOVE = gf::HAS_REACH>
    __device__ Folded offset(int dx, int dy = 0, int dz = 0) const {
        static_assert(CAN_MOVE, "in `finish`, cell.offset needs `#pragma gridfold reach(N)` with a number, and not `all`");
        return Folded(gf_at.offset(dx, dy, dz));
    }

#if GF_USES_CENTRES
    __device__ double centre(int axis) const { return gf_at.centre(axis); }
#endif
};

}  // namespace gf
