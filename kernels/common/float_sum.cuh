// Floats that carry their rounding error, and so have about twice the usual digits.

namespace gf {

// A sum, and what its roundings lost.
struct FloatSum {
    double sum, lost;
};

__device__ inline double total(FloatSum of) { return is_finite(of.lost) ? of.sum + of.lost : of.sum; }

__device__ inline FloatSum two_sum(FloatSum of) {
    const double sum = of.sum + of.lost;
    const double lost_part = sum - of.sum;
    return {sum, (of.sum - (sum - lost_part)) + (of.lost - lost_part)};
}

__device__ inline FloatSum two_product(double a, double b) { return {a * b, fma(a, b, -(a * b))}; }

__device__ inline FloatSum add(FloatSum a, FloatSum b) {
    const FloatSum leading = two_sum({a.sum, b.sum});
    return {leading.sum, a.lost + (b.lost + leading.lost)};
}

__device__ inline FloatSum multiply(FloatSum a, FloatSum b) {
    const FloatSum leading = two_product(a.sum, b.sum);
    return {leading.sum, leading.lost + (a.sum * b.lost + a.lost * (b.sum + b.lost))};
}

}  // namespace gf
