// The little of <stdint.h> and <math.h> that users' kernels expect and NVRTC lacks.

#ifdef __CUDACC_RTC__
typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned int uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)
#define M_PI 3.14159265358979323846
#define FLT_MAX 3.402823466e38f
#define DBL_MAX 1.7976931348623157e308

// What <cstdint> and <cmath> have in `std`.
namespace std {
using ::int8_t, ::uint8_t, ::int16_t, ::uint16_t, ::int32_t, ::uint32_t, ::int64_t, ::uint64_t, ::size_t;
using ::abs, ::fabs, ::fmin, ::fmax, ::fdim, ::fma, ::fmod, ::remainder, ::copysign, ::nextafter;
using ::floor, ::ceil, ::trunc, ::round, ::lround, ::llround, ::rint, ::lrint, ::llrint, ::nearbyint;
using ::sqrt, ::cbrt, ::hypot, ::pow, ::exp, ::exp2, ::expm1, ::log, ::log2, ::log10, ::log1p;
using ::sin, ::cos, ::tan, ::asin, ::acos, ::atan, ::atan2, ::sinh, ::cosh, ::tanh, ::asinh, ::acosh, ::atanh;
using ::erf, ::erfc, ::lgamma, ::tgamma, ::ldexp, ::frexp, ::modf, ::isnan, ::isinf, ::isfinite, ::signbit;
}  // namespace std
#endif
