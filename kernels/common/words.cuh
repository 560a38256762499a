// The words that are fed to planes. A word of zero changes nothing.

namespace gf {

// Floats as integers in the same order, as in src/program/kernel/key.rs.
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

// These undo `key`. Both 0 and 1 give NaN.
__device__ inline double unkey(u32 key, bool least) {
    const u32 ordered = least ? ~key : key;
    return key <= 1 ? not_a_number() : double(__uint_as_float(ordered >> 31 ? ordered ^ 1u << 31 : ~ordered));
}

__device__ inline double unkey(u64 key, bool least) {
    const u64 ordered = least ? ~key : key;
    return key <= 1 ? not_a_number() : from_bits(ordered >> 63 ? ordered ^ 1ull << 63 : ~ordered);
}

__device__ inline u64 addend(double value) { return is_nan(value) ? 0 : to_bits(value); }

// One half of the 128-bit square.
__device__ inline u64 square(u64 value, bool high) { return high ? __umul64hi(value, value) : value * value; }
__device__ inline u64 square(i64 value, bool high) { return square(value < 0 ? 0 - u64(value) : u64(value), high); }

// An integer as a word in the same order. The end of its range that never wins is zero.
template <class T>
__device__ inline u64 whole_key(T value, bool least) {
    const u64 top = 1ull << (8 * sizeof(T) - 1), all = top | (top - 1);
    const u64 ordered = u64(value) ^ (T(-1) < T(0) ? top : 0);
    return (least ? ~ordered : ordered) & all;
}

// A pick's key. Adding zero makes -0 tie with 0.
__device__ inline u64 pick_key(double value) { return is_nan(value) ? 0 : key(value + 0.0, false); }

}  // namespace gf
