// A band's value in one cell. Each function does the same operations in the same order as its namesake in
// src/program/statistics/reading.rs or moments.rs, so that both devices give the same bits.
//
// src/program/statistics/code.rs defines the job. Its expressions speak of `cell`.
//   GF_PLANE_COUNT  how many planes there are
//   GF_NUMBER_COUNT how many of the bands' numbers are given at launch
//   GF_BANDS(EACH)  EACH(number, value, the size below which an f32 keeps its digits, whether it is of classes)

namespace gf {

__device__ inline double share(FloatSum sum, i64 count) { return count == 0 ? not_a_number() : total(sum) / double(count); }

__device__ inline double share(Wide sum, i64 count, u64 denominator) {
    if (count == 0) return not_a_number();
    const double size = quotient(magnitude(sum), Big{{u64(count)}} * denominator);
    return is_negative(sum) ? -size : size;
}

__device__ inline double variance(i64 whole_count, FloatSum sum, FloatSum squares) {
    // Eight times the square of the machine's epsilon, which is 2^-101.
    const double noise = from_bits(u64(1023 - 101) << 52);
    if (whole_count == 0) return not_a_number();
    const double count = double(whole_count);
    sum = two_sum(sum);
    squares = two_sum(squares);
    const FloatSum left = two_product(count, squares.sum);
    const FloatSum right = two_product(sum.sum, sum.sum);
    const double spread = (left.sum - right.sum) + ((left.lost - right.lost) + (count * squares.lost - 2.0 * sum.sum * sum.lost));
    return spread <= left.sum * noise ? 0.0 : spread / (count * count);
}

// The sum of squares is `low + high * 2^64`.
__device__ inline double variance(i64 count, Wide sum, Wide low, Wide high, u64 denominator) {
    if (count == 0) return not_a_number();
    const Big squares = Big{{low.low, low.high}} + Big{{0, high.low, high.high}};
    const Big scale = Big{{u64(count)}} * denominator;
    return quotient(squares * u64(count) - magnitude(sum).squared(), scale.squared());
}

// The skewness for the `power` 3, and the excess kurtosis for 4.
__device__ inline double shape(Powers of, int power) {
    const double epsilon = from_bits(u64(1023 - 52) << 52);
    const double steps = double(1ull << 50);
    if (of.count < 2) return not_a_number();
    const double count = double(of.count);
    const double mean = total(of.sums[0]) / count;
    const double mean_lost = total(add(of.sums[0], two_product(-mean, count))) / count;
    const Powers central = shifted(of, {-mean, -mean_lost});
    const double variance = total(central.sums[1]) / count;
    const double resolution = epsilon * (unkey(of.pivot, false) + mean);
    if (variance <= resolution * resolution) return not_a_number();
    const double value = power == 3 ? total(central.sums[2]) / count / (variance * sqrt(variance))
                                    : total(central.sums[3]) / count / (variance * variance) - 3.0;
    return rint(value * steps) / steps + 0.0;
}

// src/backend/cuda/finish.rs writes this.
struct Planes {
    // The area of a cell.
    double measure;
    // Is set to 1 if an extreme is met that was too large for its plane to be exact.
    u32* has_inexact_extreme;
    const void* states[GF_PLANE_COUNT];
    // C++ has no empty arrays, so this has a spare element.
    double numbers[GF_NUMBER_COUNT + 1];
};

struct CellStates {
    const Planes& planes;
    u64 slot;

    template <class State>
    __device__ State state(int plane) const { return static_cast<const State*>(planes.states[plane])[slot]; }

    // The cell's state of one element, in a plane that is a vector of this length.
    __device__ CellStates element(u64 length, u64 at) const { return {planes, slot * length + at}; }

    __device__ double checked(double extreme, bool is_said_to_be_small) const {
        if (is_said_to_be_small && fabs(extreme) >= double(1 << 24)) *planes.has_inexact_extreme = 1;
        return extreme;
    }

    // The value of a pick, or its index if it has no value.
    template <int WORDS>
    __device__ double picked(int plane) const {
        const u64* const words = static_cast<const u64*>(planes.states[plane]) + WORDS * slot;
        return words[0] == 0 ? not_a_number() : WORDS == 2 ? double(~words[1]) : from_bits(words[WORDS - 1]);
    }
};

__device__ inline double band(u32 number, const CellStates cell) {
#define GF_BAND_VALUE(N, VALUE, LIMIT, IS_CLASS) \
    if (number == N) return VALUE;
    GF_BANDS(GF_BAND_VALUE)
    return not_a_number();
}

// Whether an f32 surely keeps every stored digit of a value of a band. The host has the last word on the others.
__device__ inline bool fits_single(u32 number, double value) {
#define GF_BAND_LIMIT(N, VALUE, LIMIT, IS_CLASS) \
    if (number == N && fabs(value) < LIMIT) return true;
    GF_BANDS(GF_BAND_LIMIT)
    return double(float(value)) == value || is_nan(value);
}

__device__ inline bool is_class(u32 number) {
#define GF_BAND_IS_CLASS(N, VALUE, LIMIT, IS_CLASS) || (number == N && IS_CLASS)
    return false GF_BANDS(GF_BAND_IS_CLASS);
}

}  // namespace gf
