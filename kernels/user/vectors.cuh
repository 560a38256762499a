// Vector columns as a user's kernel sees them, and the check of every index that a kernel gives.
//
// Each vector has a NUMBER, by which src/program/kernel/mistakes.rs finds its name for an error.

namespace gf {

template <class T> constexpr bool IS_FLOAT = T(1) / 2 != 0;

// Makes the job fail with an error that names the thing with this number.
__device__ inline void report_misuse(PassCounters* counters, u64 number) {
#ifdef GF_HOST
    counters->misused = max(counters->misused, number + 1);
#else
    atomicMax(&counters->misused, number + 1);
#endif
}

// Whether an index is within a vector. If it is not, the job will fail.
template <int NUMBER, class Index>
__device__ inline bool is_within(Index at, i64 length, PassCounters* counters) {
    // The unary plus makes an `int` of an enumerator or a `bool`.
    const bool is_in = IS_FLOAT<decltype(+at)> ? at >= 0 && at < length : u64(at) < u64(length);
    if (!is_in) report_misuse(counters, NUMBER);
    return is_in;
}

// A vector whose elements were loaded one by one. It is short, or they are not alike.
template <class T, int LENGTH, int NUMBER>
struct LoadedVector {
    PassCounters* gf_counters;
    T gf_values[LENGTH];

    __device__ constexpr int size() const { return LENGTH; }

    template <class Index>
    __device__ T operator[](Index at) const {
        return gf_values[is_within<NUMBER>(at, LENGTH, gf_counters) ? int(at) : 0];
    }
};

// A vector whose elements are read where they lie, `gf_spacing` bytes apart.
template <class T, class Stored, int LENGTH, int NUMBER>
struct StoredVector {
    PassCounters* gf_counters;
    const u8* gf_first;
    i64 gf_spacing;

    __device__ constexpr int size() const { return LENGTH; }

    template <class Index>
    __device__ T operator[](Index at) const {
        const i64 element = is_within<NUMBER>(at, LENGTH, gf_counters) ? i64(at) : 0;
#ifdef GF_HOST
        // The host puts the elements side by side, and a loop over them can then use vector instructions.
        return reinterpret_cast<const Stored*>(gf_first)[element];
#else
        return *reinterpret_cast<const Stored*>(gf_first + element * gf_spacing);
#endif
    }
};

}  // namespace gf
