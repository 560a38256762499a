// Exact answers to questions about places, as in src/terrain/tin/predicates.rs.
//
// Each tries floats first. If their sign is in doubt, it is worked out again in integers. A coordinate is zero or at least
// 1e-30, so it is a whole number of 2^-152. Places that are compared are less than 2^38 apart.

namespace gf {

struct Place {
    double x, y;
    __device__ Place operator-(Place other) const { return {x - other.x, y - other.y}; }
    __device__ bool operator==(Place other) const { return x == other.x && y == other.y; }
    __device__ bool operator<(Place other) const { return x < other.x || (x == other.x && y < other.y); }
};

// A few products and sums of differences err by less than this share of their terms' sizes.
constexpr double ROUNDING = 16.0 * 2.220446049250313e-16;

__device__ inline Place place_of(const Sample* sample) { return {sample->x, sample->y}; }
__device__ inline double dot(Place a, Place b) { return a.x * b.x + a.y * b.y; }
__device__ inline double cross(Place a, Place b) { return a.x * b.y - a.y * b.x; }
__device__ inline double squared_distance(Place a, Place b) { return dot(a - b, a - b); }

// An integer in two's complement. Its arithmetic wraps, which is harmless if the end result fits.
//
// It is seldom needed, so its loops are not unrolled. That would take registers from the code that is.
template <int WORDS>
struct Integer {
    u64 words[WORDS];

    // A coordinate, in units of 2^-152.
    __device__ __noinline__ static Integer of(double coordinate) {
        const u64 bits = to_bits(coordinate);
        const u64 digits = coordinate == 0.0 ? 0 : (bits << 12 >> 12) | 1ull << 52;
        const int shift = int(bits >> 52 & 0x7ff) - 1075 + 152;
        Integer size;
#pragma unroll 1
        for (int at = 0; at < WORDS; ++at) {
            const int by = shift - 64 * at;
            size.words[at] = by <= -64 || by >= 64 ? 0 : by >= 0 ? digits << by : digits >> -by;
        }
        return coordinate < 0.0 ? Integer{} - size : size;
    }

    __device__ Integer plus(const Integer& other, u64 flipped) const {
        Integer sum;
        u64 carry = flipped & 1;
#pragma unroll 1
        for (int at = 0; at < WORDS; ++at) {
            const u64 partial = words[at] + carry;
            sum.words[at] = partial + (other.words[at] ^ flipped);
            carry = (partial < carry) + (sum.words[at] < partial);
        }
        return sum;
    }

    __device__ Integer operator+(const Integer& other) const { return plus(other, 0); }
    __device__ Integer operator-(const Integer& other) const { return plus(other, ~0ull); }

    __device__ __noinline__ Integer operator*(const Integer& other) const {
        Integer product = {};
#pragma unroll 1
        for (int own = 0; own < WORDS; ++own) {
            // Ordinary coordinates have many low words of zero.
            if (words[own] == 0) continue;
            u64 carry = 0;
#pragma unroll 1
            for (int at = own; at < WORDS; ++at) {
                const u64 low = words[own] * other.words[at - own] + carry;
                carry = __umul64hi(words[own], other.words[at - own]) + (low < carry);
                product.words[at] += low;
                carry += product.words[at] < low;
            }
        }
        return product;
    }

    __device__ Integer<2 * WORDS> widened() const {
        Integer<2 * WORDS> wide;
#pragma unroll 1
        for (int at = 0; at < 2 * WORDS; ++at) wide.words[at] = at < WORDS ? words[at] : u64(i64(words[WORDS - 1]) >> 63);
        return wide;
    }

    __device__ int sign() const {
        u64 any = 0;
#pragma unroll 1
        for (int at = 0; at < WORDS; ++at) any |= words[at];
        return i64(words[WORDS - 1]) < 0 ? -1 : any != 0;
    }
};

// This holds the product of two differences, and twice as many words hold that of four.
typedef Integer<6> Product;

// The exact difference of two places.
struct Offset {
    Product x, y;
    __device__ Offset(Place to, Place from) : x(Product::of(to.x) - Product::of(from.x)), y(Product::of(to.y) - Product::of(from.y)) {}
};

// These take the offsets from `from` to `a` and to `b`. Each has its own frame, which keeps a thread's stack small.
__device__ __noinline__ Product exact_dot(Place a, Place b, Place from) {
    const Offset to_a(a, from), to_b(b, from);
    return to_a.x * to_b.x + to_a.y * to_b.y;
}

__device__ __noinline__ Product exact_cross(Place a, Place b, Place from) {
    const Offset to_a(a, from), to_b(b, from);
    return to_a.x * to_b.y - to_a.y * to_b.x;
}

__device__ __noinline__ int exact_side(Place a, Place b, Place place) { return exact_cross(a, b, place).sign(); }

// A number that is positive if `place` is left of the line from `a` to `b`, negative if it is right, and zero if it is on it.
__device__ inline double side(Place a, Place b, Place place) {
    const Place to_a = a - place, to_b = b - place;
    const double left = to_a.x * to_b.y, right = to_a.y * to_b.x;
    if (fabs(left - right) > ROUNDING * fabs(left)) return left - right;
    // No product of differences underflows, so these two are exact.
    return left == 0.0 && right == 0.0 ? 0.0 : double(exact_side(a, b, place));
}

// The sign of the length from `a` to `b`, less that from `c` to `d`.
__device__ __noinline__ int compare_lengths(Place a, Place b, Place c, Place d) {
    return (exact_dot(a, a, b) - exact_dot(c, c, d)).sign();
}

__device__ inline bool are_within(Place a, Place b, double distance) {
    const double rough = squared_distance(a, b), limit = distance * distance;
    if (fabs(rough - limit) > ROUNDING * limit) return rough < limit;
    return compare_lengths(a, b, {distance, 0.0}, {0.0, 0.0}) <= 0;
}

// The sign of `a * b - c * d`.
__device__ __noinline__ int compare_products(const Product& a, const Product& b, const Product& c, const Product& d) {
    return (a.widened() * b.widened() - c.widened() * d.widened()).sign();
}

// Whether the places are the corners of an upright rectangle. A lattice is full of those, and they need no arithmetic.
__device__ inline bool are_rectangle(Place a, Place b, Place c, Place d) {
    const auto crosses = [](Place one, Place opposite, Place third, Place fourth) {
        const Place corner = {one.x, opposite.y}, other_corner = {opposite.x, one.y};
        return (third == corner && fourth == other_corner) || (third == other_corner && fourth == corner);
    };
    return crosses(a, b, c, d) || crosses(a, c, b, d) || crosses(a, d, b, c);
}

// Whether a fourth place is in the circle through three that go anticlockwise.
//
// If it is on the circle, the last of the four in (x, y) order counts as just outside the circle through the others.
__device__ __noinline__ bool is_in_circle(Place a, Place b, Place c, Place place) {
    if (!are_rectangle(a, b, c, place)) {
        // It is inside if the edge from `a` to `b` looks wider from there than from `c`.
        const int inside = compare_products(exact_cross(a, b, place), exact_dot(a, b, c), exact_cross(a, b, c), exact_dot(a, b, place));
        if (inside != 0) return inside > 0;
    }
    if (b < a && c < a && place < a) return side(b, c, place) > 0.0;
    if (c < b && place < b) return side(c, a, place) > 0.0;
    return place < c && side(a, b, place) > 0.0;
}

}  // namespace gf
