// The operations that a plane can have, as in src/program/kernel/op.rs.
//
// Each operation has a State, which is empty when all zeros, and three functions:
//   lift    the state of a cell that was given one word
//   merge   two states as one, in registers
//   commit  a merge into device memory that is safe under any concurrency; it returns true only if it saw that the
//           state had been written to before

namespace gf {

struct OnePhase {
    static constexpr u32 PHASES = 1;
};

template <class T>
struct Add : OnePhase {
    typedef T State;
    __device__ static T lift(u64 word) { return T(word); }
    __device__ static T merge(T a, T b) { return a + b; }
    __device__ static bool commit(T* cell, T state) {
        if (state) atomicAdd(cell, state);
        return false;
    }
};

template <class T>
struct Max : OnePhase {
    typedef T State;
    __device__ static T lift(u64 word) { return T(word); }
    __device__ static T merge(T a, T b) { return a > b ? a : b; }
    // A cell only ever grows, so a plain read that is stale costs an atomic and nothing more. Most points lose here.
    __device__ static bool commit(T* cell, T state) {
        if (!state) return false;
        const T before = *static_cast<volatile T*>(cell);
        if (state > before) atomicMax(cell, state);
        return before != 0;
    }
};

template <class T>
struct Or : OnePhase {
    typedef T State;
    __device__ static T lift(u64 word) { return T(word); }
    __device__ static T merge(T a, T b) { return a | b; }
    __device__ static bool commit(T* cell, T state) {
        if (!state) return false;
        const T before = *static_cast<volatile T*>(cell);
        if (state & ~before) atomicOr(cell, state);
        return before != 0;
    }
};

typedef Or<u32> Or32;
typedef Or<u64> Or64;
typedef Add<u32> Add32;
typedef Add<u64> Add64;
typedef Max<u32> Max32;
typedef Max<u64> Max64;

struct AddWide : OnePhase {
    struct State {
        u64 low, high;
    };
    __device__ static State lift(u64 word) { return {word, 0}; }
    __device__ static State merge(State a, State b) {
        const u64 low = a.low + b.low;
        return {low, a.high + b.high + (low < a.low)};
    }
    // Whoever makes the low word wrap owes the carry, and can tell from what the atomic returns.
    __device__ static bool commit(State* cell, State state) {
        if (state.low) state.high += atomicAdd(&cell->low, state.low) + state.low < state.low;
        if (state.high) atomicAdd(&cell->high, state.high);
        return false;
    }
};

struct AddSignedWide : AddWide {
    __device__ static State lift(u64 word) { return {word, u64(i64(word) >> 63)}; }
};

struct AddFloat : OnePhase {
    typedef FloatSum State;
    __device__ static State lift(u64 word) { return {from_bits(word), 0.0}; }
    __device__ static State merge(State a, State b) { return add(a, b); }
    // The atomic returns what it added to, so its rounding can be repeated here, and the loss kept.
    __device__ static bool commit(State* cell, State state) {
        double before = 0.0;
        if (state.sum != 0.0) {
            before = atomicAdd(&cell->sum, state.sum);
            state.lost = merge({before, 0.0}, state).lost;
        }
        if (state.lost != 0.0) atomicAdd(&cell->lost, state.lost);
        return before != 0.0;
    }
};

struct AddSquares : AddFloat {
    __device__ static State lift(u64 word) {
        const double value = from_bits(word), product = value * value;
        return {product, fma(value, value, -product)};
    }
};

struct AddPowers : OnePhase {
    typedef Powers State;
    __device__ static State lift(u64 key) { return key > 1 ? State{key, 1, {}} : State{}; }
    __device__ static State merge(State a, State b) {
        if (a.count == 0 || b.count == 0) return b.count == 0 ? a : b;
        b = about(b, a.pivot);
        a.count += b.count;
#pragma unroll
        for (int at = 0; at < 4; ++at) a.sums[at] = add(a.sums[at], b.sums[at]);
        return a;
    }
    // The first state to reach a cell sets its pivot, which never changes afterwards. The rest is then plain sums.
    __device__ static bool commit(State* cell, State state) {
        if (state.count == 0) return false;
        u64 pivot = *static_cast<volatile u64*>(&cell->pivot);
        if (pivot == 0) pivot = atomicCAS(&cell->pivot, u64(0), state.pivot);
        if (pivot != 0) state = about(state, pivot);
        atomicAdd(&cell->count, state.count);
#pragma unroll
        for (int at = 0; at < 4; ++at) AddFloat::commit(&cell->sums[at], state.sums[at]);
        return pivot != 0;
    }
};

// The greatest key, and of those the earliest point. No atomic is wide enough for both, so a segment is folded once
// for each word, and each phase finds the words before its own settled.
template <u32 WORDS>
struct Picking {
    static constexpr u32 PHASES = WORDS;
    // The key, the complement of the index, and the value's bits if there is a third word.
    struct State {
        u64 words[WORDS];
    };
    template <class... Words>
    __device__ static State lift(Words... words) { return {{words...}}; }
    __device__ static State merge(State a, State b) {
        const bool later = b.words[0] > a.words[0] || (b.words[0] == a.words[0] && b.words[1] > a.words[1]);
        return later ? b : a;
    }
    __device__ static void commit(State* cell, State state, u64 phase) {
        volatile u64* const now = cell->words;
        const u64 key = state.words[0], earliness = state.words[1];
        if (key == 0) return;
        if (phase == 0) {
            // A new best key unseats the old winner, however early that was.
            if (key > now[0] && key > atomicMax(&cell->words[0], key)) now[1] = 0;
        } else if (key == now[0]) {
            if (phase == 1 && earliness > now[1]) atomicMax(&cell->words[1], earliness);
            if (WORDS == 3 && phase == 2 && earliness == now[1]) now[WORDS - 1] = state.words[WORDS - 1];
        }
    }
};

typedef Picking<2> PickIndex;
typedef Picking<3> Pick;

template <class Op>
__device__ inline bool commit(void* plane, u64 at, typename Op::State state, u64 phase) {
    typename Op::State* const place = static_cast<typename Op::State*>(plane) + at;
    if constexpr (Op::PHASES > 1) {
        Op::commit(place, state, phase);
        return false;
    } else {
        return phase == 0 && Op::commit(place, state);
    }
}

}  // namespace gf
