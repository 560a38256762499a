// The state behind `skew` and `kurtosis`, as in src/program/kernel/powers.rs.

namespace gf {

struct Powers {
    // The key of one of the values.
    u64 pivot;
    u64 count;
    // The sums of the first to fourth powers of each value less the pivot.
    FloatSum sums[4];
};

// The state as it would be if every value were greater by `distance`, under the same pivot.
__device__ inline Powers shifted(Powers of, FloatSum distance) {
    if (of.count == 1) {
        const FloatSum square = multiply(distance, distance);
        return {of.pivot, 1, {distance, square, multiply(square, distance), multiply(square, square)}};
    }
    const FloatSum of_count = multiply({double(of.count), 0.0}, distance);
#pragma unroll
    for (int round = 0; round < 4; ++round) {
#pragma unroll
        for (int at = 3; at >= 1; --at) {
            if (at >= round) of.sums[at] = add(of.sums[at], multiply(of.sums[at - 1], distance));
        }
        if (round == 0) of.sums[0] = add(of.sums[0], of_count);
    }
    return of;
}

// The same values' sums about another pivot.
__device__ inline Powers about(Powers of, u64 pivot) {
    return shifted(of, two_sum({unkey(of.pivot, false), -unkey(pivot, false)}));
}

}  // namespace gf
