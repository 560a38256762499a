// What CUDA C++ takes for granted, so that a fold or map kernel builds with the system's C++ compiler.

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cstdint>

#define GF_HOST
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__

namespace gf {

template <class To, class From>
inline To same_bits(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

// kernels/fold/planes.cuh speaks of these, in functions that only a GPU calls.
template <class T> T atomicAdd(T* place, T value);
template <class T> T atomicCAS(T* place, T expected, T value);
template <class T> T atomicMax(T* place, T value);
template <class T> T atomicOr(T* place, T value);

}  // namespace gf

inline unsigned __float_as_uint(float value) { return gf::same_bits<unsigned>(value); }
inline int __float_as_int(float value) { return gf::same_bits<int>(value); }
inline float __uint_as_float(unsigned bits) { return gf::same_bits<float>(bits); }
inline float __int_as_float(int bits) { return gf::same_bits<float>(bits); }
inline long long __double_as_longlong(double value) { return gf::same_bits<long long>(value); }
inline double __longlong_as_double(long long bits) { return gf::same_bits<double>(bits); }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
template <class T> T __ldg(const T* place) { return *place; }
template <class A, class B> auto min(A a, B b) { return b < a || a != a ? b : a; }
template <class A, class B> auto max(A a, B b) { return b > a || a != a ? b : a; }

// Macros, since a C library may declare some of these names itself.
#define rsqrt(value) (1.0 / sqrt(value))
#define rsqrtf(value) (1.0f / sqrtf(value))
#define __expf expf
#define __logf logf
#define __powf powf
#define __sinf sinf
#define __cosf cosf
