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
// It is seldom needed, so it works in place and its loops are not unrolled. That leaves the registers to the code that is.
template <int WORDS>
struct Integer {
    u64 words[WORDS] = {};

    // Any word, with the sign extended.
    __device__ u64 word(int at) const { return at < WORDS ? words[at] : u64(i64(words[WORDS - 1]) >> 63); }

    // Adds a coordinate, in units of 2^-152.
    __device__ __noinline__ void add(double coordinate) {
        const u64 bits = to_bits(coordinate);
        const u64 digits = coordinate == 0.0 ? 0 : (bits << 12 >> 12) | 1ull << 52;
        const u64 flipped = coordinate < 0.0 ? ~0ull : 0;
        u64 carry = flipped & 1;
#pragma unroll 1
        for (int at = 0; at < WORDS; ++at) {
            const int shift = int(bits >> 52 & 0x7ff) - 1075 + 152 - 64 * at;
            const u64 part = shift <= -64 || shift >= 64 ? 0 : shift >= 0 ? digits << shift : digits >> -shift;
            const u64 partial = words[at] + carry;
            words[at] = partial + (part ^ flipped);
            carry = (partial < carry) + (words[at] < partial);
        }
    }

    __device__ __noinline__ void add_product(const Integer<WORDS / 2>& a, const Integer<WORDS / 2>& b) {
#pragma unroll 1
        for (int own = 0; own < WORDS; ++own) {
            const u64 factor = a.word(own);
            u64 carry = 0;
            // Ordinary coordinates have many low words of zero.
#pragma unroll 1
            for (int at = own; at < WORDS && factor != 0; ++at) {
                const u64 low = factor * b.word(at - own) + carry;
                carry = __umul64hi(factor, b.word(at - own)) + (low < carry);
                words[at] += low;
                carry += words[at] < low;
            }
        }
    }

    __device__ int sign() const {
        u64 any = 0;
#pragma unroll 1
        for (int at = 0; at < WORDS; ++at) any |= words[at];
        return i64(words[WORDS - 1]) < 0 ? -1 : any != 0;
    }
};

// A sum of products of two differences. Each difference takes three words.
struct Products : Integer<6> {
    // Adds `(a - b) * (c - d)`.
    __device__ __noinline__ void add_product(double a, double b, double c, double d) {
        Integer<3> first, second;
        first.add(a);
        first.add(-b);
        second.add(c);
        second.add(-d);
        Integer<6>::add_product(first, second);
    }

    // These two take the offsets from `from` to `a` and to `b`.
    __device__ Products& add_dot(Place a, Place b, Place from) {
        add_product(a.x, from.x, b.x, from.x);
        add_product(a.y, from.y, b.y, from.y);
        return *this;
    }

    __device__ Products& add_cross(Place a, Place b, Place from) {
        add_product(a.x, from.x, b.y, from.y);
        add_product(from.y, a.y, b.x, from.x);
        return *this;
    }
};

__device__ __noinline__ int exact_side(Place a, Place b, Place place) { return Products().add_cross(a, b, place).sign(); }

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
    Products difference;
    difference.add_product(c.x, d.x, d.x, c.x);
    difference.add_product(c.y, d.y, d.y, c.y);
    return difference.add_dot(a, a, b).sign();
}

__device__ inline bool are_within(Place a, Place b, double distance) {
    const double rough = squared_distance(a, b), limit = distance * distance;
    if (fabs(rough - limit) > ROUNDING * limit) return rough < limit;
    return compare_lengths(a, b, {distance, 0.0}, {0.0, 0.0}) <= 0;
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
        Integer<12> wider;
        wider.add_product(Products().add_cross(a, b, place), Products().add_dot(a, b, c));
        wider.add_product(Products().add_cross(b, a, c), Products().add_dot(a, b, place));
        if (wider.sign() != 0) return wider.sign() > 0;
    }
    if (b < a && c < a && place < a) return side(b, c, place) > 0.0;
    if (c < b && place < b) return side(c, a, place) > 0.0;
    return place < c && side(a, b, place) > 0.0;
}

}  // namespace gf
