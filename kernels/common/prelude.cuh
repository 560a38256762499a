// Types and arithmetic that every kernel has. NVRTC has no standard headers, so nothing is included.

typedef unsigned char u8;
typedef signed char i8;
typedef unsigned short u16;
typedef short i16;
typedef unsigned int u32;
typedef int i32;
typedef unsigned long long u64;
typedef long long i64;
typedef float f32;
typedef double f64;

// The host states where it puts each field of a struct that it shares with a kernel. See src/util/shared_struct.rs.
#ifdef __CUDACC_RTC__
#define GF_OFFSET(STRUCT, FIELD) ((u64)__INTADDR__(&((STRUCT*)0)->FIELD))
#else
#define GF_OFFSET(STRUCT, FIELD) __builtin_offsetof(STRUCT, FIELD)
#endif
#define GF_CHECK_FIELD(STRUCT, FIELD, OFFSET, SIZE)                                  \
    static_assert(GF_OFFSET(STRUCT, FIELD) == OFFSET && sizeof(STRUCT::FIELD) == SIZE, \
                  "the host has another layout of " #STRUCT "::" #FIELD)

namespace gf {

__device__ inline u64 to_bits(double value) { return u64(__double_as_longlong(value)); }
__device__ inline double from_bits(u64 bits) { return __longlong_as_double(i64(bits)); }
__device__ inline double not_a_number() { return from_bits(0x7ff8ull << 48); }

// What follows matches src/program/expr/operators.rs to the bit.

__device__ inline bool is_nan(double value) { return value != value; }
__device__ inline bool is_finite(double value) { return fabs(value) <= 1.7976931348623157e308; }
__device__ inline bool is_true(double value) { return fabs(value) > 0.0; }
__device__ inline double fill_nan(double a, double b) { return is_nan(a) ? b : a; }
__device__ inline double lesser(double a, double b) { return b < a || is_nan(a) ? b : a; }
__device__ inline double greater(double a, double b) { return b > a || is_nan(a) ? b : a; }

__device__ inline u64 mix(u64 bits) {
    bits = (bits ^ bits >> 32) * 0xBF58476D1CE4E5B9ull;
    bits = (bits ^ bits >> 29) * 0x94D049BB133111EBull;
    return bits ^ bits >> 32;
}

__device__ inline double random(double value, double seed) {
    return is_nan(value) || is_nan(seed) ? value + seed : double(mix(to_bits(value) ^ mix(~to_bits(seed))) >> 11) / double(1ull << 53);
}

__device__ inline double modulo(double a, double b) {
    const double remainder = fmod(a, b);
    return remainder != 0.0 && (remainder < 0.0) != (b < 0.0) ? remainder + b : remainder;
}

}  // namespace gf
