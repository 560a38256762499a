// Integers of 128 and 256 bits, and their quotients rounded once. So means and variances have the bits that the host's do.

namespace gf {

// A signed sum, as two's complement.
struct Wide {
    u64 low, high;
};

__device__ inline Wide widened(u32 sum) { return {sum, 0}; }
__device__ inline Wide widened(i64 sum) { return {u64(sum), u64(sum >> 63)}; }
__device__ inline Wide widened(Wide sum) { return sum; }

// An unsigned integer, its lowest word first. Nothing here is large enough to wrap.
struct Big {
    static constexpr int WORDS = 4;
    u64 words[WORDS];

    __device__ bool is_double() const { return (words[0] >> 53 | words[1] | words[2] | words[3]) == 0; }
    __device__ bool is_zero() const { return is_double() && words[0] == 0; }

    __device__ Big operator+(const Big& other) const {
        Big sum;
        bool carry = false;
#pragma unroll
        for (int at = 0; at < WORDS; ++at) {
            sum.words[at] = words[at] + other.words[at] + carry;
            carry = carry ? sum.words[at] <= words[at] : sum.words[at] < words[at];
        }
        return sum;
    }

    __device__ Big operator-(const Big& other) const {
        Big difference;
        bool borrow = false;
#pragma unroll
        for (int at = 0; at < WORDS; ++at) {
            difference.words[at] = words[at] - other.words[at] - borrow;
            borrow = borrow ? words[at] <= other.words[at] : words[at] < other.words[at];
        }
        return difference;
    }

    __device__ Big operator*(u64 factor) const {
        const Big lows = {{words[0] * factor, words[1] * factor, words[2] * factor, words[3] * factor}};
        const Big highs = {{0, __umul64hi(words[0], factor), __umul64hi(words[1], factor), __umul64hi(words[2], factor)}};
        return lows + highs;
    }

    // It must be below 2^128.
    __device__ Big squared() const { return *this * words[0] + Big{{0, words[0], words[1], 0}} * words[1]; }

    __device__ bool operator<(const Big& other) const {
        bool is_less = false;
#pragma unroll
        for (int at = 0; at < WORDS; ++at) is_less = words[at] == other.words[at] ? is_less : words[at] < other.words[at];
        return is_less;
    }
};

__device__ inline bool is_negative(Wide number) { return number.high >> 63; }

__device__ inline Big magnitude(Wide number) {
    const Big bits = {{number.low, number.high, 0, 0}};
    return is_negative(number) ? Big{{0, 0, 1, 0}} - bits : bits;
}

// Long division gives 53 bits, and the remainder says which way to round. Neither number may be zero.
__device__ __noinline__ double long_quotient(Big remainder, Big divisor) {
    // First the quotient is scaled to be from 1 up to 2.
    int exponent = 0;
    for (; remainder < divisor; --exponent) remainder = remainder + remainder;
    for (; !(remainder - divisor < divisor); ++exponent) divisor = divisor + divisor;
    u64 digits = 0;
    for (int bit = 0; bit < 53; ++bit) {
        const bool goes_in = !(remainder < divisor);
        if (goes_in) remainder = remainder - divisor;
        digits = 2 * digits + goes_in;
        remainder = remainder + remainder;
    }
    const bool is_tie = !(remainder < divisor) && !(divisor < remainder);
    digits += is_tie ? digits & 1 : divisor < remainder;
    return double(digits) * from_bits(u64(1023 + exponent - 52) << 52);
}

// The double nearest to a quotient, as `quotient` in src/util/exact.rs. The divisor is not zero.
__device__ inline double quotient(const Big& dividend, const Big& divisor) {
    if (dividend.is_double() && divisor.is_double()) return double(dividend.words[0]) / double(divisor.words[0]);
    return dividend.is_zero() ? 0.0 : long_quotient(dividend, divisor);
}

}  // namespace gf
