// The operations that a plane can have, as in src/kernel/op.rs, and the words that are fed to them.
//
// Each operation has a State, which is empty when all zeros, and three functions:
//   lift    the state of a cell that was given one word
//   merge   two states as one, in registers
//   commit  a merge into device memory that is safe under any concurrency

namespace gf {

// Floats as integers in the same order, as in src/kernel/key.rs.
__device__ inline u32 key(float value, bool least) {
    const u32 bits = __float_as_uint(value);
    const u32 ordered = bits >> 31 ? ~bits : bits | 1u << 31;
    return value != value ? 1 : least ? ~ordered : ordered;
}

__device__ inline u64 key(double value, bool least) {
    const u64 bits = to_bits(value);
    const u64 ordered = bits >> 63 ? ~bits : bits | 1ull << 63;
    return value != value ? 1 : least ? ~ordered : ordered;
}

__device__ inline u64 addend(double value) { return is_nan(value) ? 0 : to_bits(value); }

// One half of the 128-bit square.
__device__ inline u64 square(u64 value, bool high) { return high ? __umul64hi(value, value) : value * value; }
__device__ inline u64 square(i64 value, bool high) { return square(value < 0 ? 0 - u64(value) : u64(value), high); }

template <class T>
struct Add {
    typedef T State;
    __device__ static T lift(u64 word) { return T(word); }
    __device__ static T merge(T a, T b) { return a + b; }
    __device__ static void commit(T* cell, T state) {
        if (state) atomicAdd(cell, state);
    }
};

template <class T>
struct Max {
    typedef T State;
    __device__ static T lift(u64 word) { return T(word); }
    __device__ static T merge(T a, T b) { return a > b ? a : b; }
    // A cell only ever grows, so a plain read that is stale costs an atomic and nothing more. Most points lose here.
    __device__ static void commit(T* cell, T state) {
        if (state && state > *static_cast<volatile T*>(cell)) atomicMax(cell, state);
    }
};

typedef Add<u32> Add32;
typedef Add<u64> Add64;
typedef Max<u32> Max32;
typedef Max<u64> Max64;

struct AddWide {
    struct State {
        u64 low, high;
    };
    __device__ static State lift(u64 word) { return {word, 0}; }
    __device__ static State merge(State a, State b) {
        const u64 low = a.low + b.low;
        return {low, a.high + b.high + (low < a.low)};
    }
    // Whoever makes the low word wrap owes the carry, and can tell from what the atomic returns.
    __device__ static void commit(State* cell, State state) {
        if (state.low) state.high += atomicAdd(&cell->low, state.low) + state.low < state.low;
        if (state.high) atomicAdd(&cell->high, state.high);
    }
};

struct AddSignedWide : AddWide {
    __device__ static State lift(u64 word) { return {word, u64(i64(word) >> 63)}; }
};

struct AddFloat {
    struct State {
        double sum, lost;
    };
    __device__ static State lift(u64 word) { return {from_bits(word), 0.0}; }
    __device__ static State merge(State a, State b) {
        const double sum = a.sum + b.sum;
        const double b_part = sum - a.sum;
        return {sum, a.lost + (b.lost + ((a.sum - (sum - b_part)) + (b.sum - b_part)))};
    }
    // The atomic returns what it added to, so its rounding can be repeated here, and the loss kept.
    __device__ static void commit(State* cell, State state) {
        if (state.sum != 0.0) state.lost = merge({atomicAdd(&cell->sum, state.sum), 0.0}, state).lost;
        if (state.lost != 0.0) atomicAdd(&cell->lost, state.lost);
    }
};

struct AddSquares : AddFloat {
    __device__ static State lift(u64 word) {
        const double value = from_bits(word), product = value * value;
        return {product, fma(value, value, -product)};
    }
};

}  // namespace gf
