// What CUDA C++ takes for granted, for a host compiler. Each GPU thread is a fibre that runs until it must wait for
// others, so warps and blocks work as they do on a GPU, and atomics need no care.
#pragma once
// This keeps libstdc++'s special functions out of <math.h>. CUDA lacks them, and they take a third of a short compile.
#define _GLIBCXX_BITS_SPECFUN_H
#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include <cstdint>

struct Index {
    unsigned x, y, z;
};

namespace emulator {

// What the lanes of a warp gave to one exchange. A lane that took no part gives zero.
struct Exchange {
    unsigned long long values[32];
    // A bit for each value that is not zero.
    unsigned nonzero;
};

// What a module exports for each of its `__global__` functions.
struct Kernel {
    // Runs one thread, given the address of each argument.
    void (*call)(const void** arguments);
    // The size of each parameter, and then a zero.
    const size_t* parameter_sizes;
};

}  // namespace emulator

extern "C" {
extern Index threadIdx, blockIdx, blockDim, gridDim;
extern unsigned emulator_lane;
extern char emulator_shared[];
// Gives a value, and waits until the rest of the warp has too. All the values are then in `emulator_given`.
void emulator_exchange(unsigned long long value);
extern emulator::Exchange emulator_given;
void __syncthreads();
[[noreturn]] void __trap();
}

#ifndef EMULATOR_DRIVER
#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __shared__ static
#define __launch_bounds__(...)

namespace emulator {

template <class To, class From>
To bits(From from) {
    To to = {};
    memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

template <class T>
T from_lane(T value, unsigned lane) {
    emulator_exchange(bits<unsigned long long>(value));
    return bits<T>(emulator_given.values[lane < 32 ? lane : emulator_lane]);
}

template <class T>
struct Same {
    typedef T Type;
};

// Describes a `__global__` function to the driver.
template <auto FUNCTION, class = decltype(FUNCTION)>
struct Entry;

template <auto FUNCTION, class... Parameters>
struct Entry<FUNCTION, void (*)(Parameters...)> {
    Entry(Parameters... values) { FUNCTION(values...); }
    // The braces have the arguments taken from left to right, which a plain call does not promise.
    static void call(const void** arguments) { Entry{*static_cast<const Parameters*>(*arguments++)...}; }
    static constexpr size_t SIZES[] = {sizeof(Parameters)..., 0};
    static constexpr Kernel KERNEL = {call, SIZES};
};

}  // namespace emulator

template <class T>
T __shfl_sync(unsigned, T value, int lane) {
    return emulator::from_lane(value, lane & 31);
}

template <class T>
T __shfl_up_sync(unsigned, T value, unsigned by) {
    return emulator::from_lane(value, emulator_lane - by);
}

template <class T>
T __shfl_down_sync(unsigned, T value, unsigned by) {
    return emulator::from_lane(value, emulator_lane + by);
}

template <class T>
T __shfl_xor_sync(unsigned, T value, unsigned by) {
    return emulator::from_lane(value, emulator_lane ^ by);
}

inline void __syncwarp(unsigned = ~0u) { emulator_exchange(0); }

inline unsigned __ballot_sync(unsigned, bool vote) {
    emulator_exchange(vote);
    return emulator_given.nonzero;
}

#define EMULATOR_ATOMIC(NAME, RESULT)                          \
    template <class T>                                         \
    T NAME(T* place, typename emulator::Same<T>::Type value) { \
        const T old = *place;                                  \
        *place = RESULT;                                       \
        return old;                                            \
    }
EMULATOR_ATOMIC(atomicAdd, old + value)
EMULATOR_ATOMIC(atomicOr, old | value)
EMULATOR_ATOMIC(atomicMax, old > value ? old : value)
EMULATOR_ATOMIC(atomicMin, old < value ? old : value)
EMULATOR_ATOMIC(atomicExch, value)

template <class T>
T atomicCAS(T* place, T expected, T value) {
    return *place == expected ? atomicExch(place, value) : *place;
}

template <class T> T __ldcs(const T* place) { return *place; }

struct float3 { float x, y, z; };
inline float3 make_float3(float x, float y, float z) { return {x, y, z}; }

template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a > b ? a : b; }
inline unsigned __double2uint_rn(double value) { return unsigned(__builtin_rint(__builtin_fmin(__builtin_fmax(value, 0.0), ~0u))); }
inline int __ffs(unsigned word) { return __builtin_ffs(word); }
inline int __popc(unsigned word) { return __builtin_popcount(word); }
inline int __clz(unsigned word) { return word ? __builtin_clz(word) : 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}
inline unsigned __float_as_uint(float value) { return emulator::bits<unsigned>(value); }
inline int __float_as_int(float value) { return emulator::bits<int>(value); }
inline float __uint_as_float(unsigned word) { return emulator::bits<float>(word); }
inline float __int_as_float(int word) { return emulator::bits<float>(word); }
inline long long __double_as_longlong(double value) { return emulator::bits<long long>(value); }
inline double __longlong_as_double(long long word) { return emulator::bits<double>(word); }
#endif
