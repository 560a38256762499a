// The value at a place in a triangle. src/terrain/tin/triangle.rs has the same arithmetic, in the same order.

namespace gf {

// A triangle is a sliver if its area is less than this share of the products that the area is made of.
constexpr double SLIVER = 1e-6;

// A number, and what its rounding lost.
struct Rounded {
    double value, lost;

    __device__ static Rounded sum(double a, double b) {
        const double sum = a + b, b_part = sum - a;
        return {sum, (a - (sum - b_part)) + (b - b_part)};
    }

    __device__ Rounded operator*(Rounded other) const {
        const double product = value * other.value;
        return {product, fma(value, other.value, -product) + (value * other.lost + lost * other.value)};
    }
};

// Twice the area between an edge and a place on its left, with twice the usual digits.
__device__ __noinline__ double accurate_weight(Place from, Place to, Place place) {
    const Rounded left = Rounded::sum(from.x, -place.x) * Rounded::sum(to.y, -place.y);
    const Rounded right = Rounded::sum(from.y, -place.y) * Rounded::sum(to.x, -place.x);
    const double weight = (left.value - right.value) + (left.lost - right.lost);
    return weight > 0.0 ? weight : 0.0;
}

__device__ inline double value_between(const Sample* one, const Sample* other, Place place) {
    const Sample* const from = place_of(one) < place_of(other) ? one : other;
    const Sample* const to = from == one ? other : one;
    const Place along = place_of(to) - place_of(from), gone = place - place_of(from);
    return from->value + (to->value - from->value) * (fabs(along.y) > fabs(along.x) ? gone.y / along.y : gone.x / along.x);
}

struct Sides {
    double a, b, c;
    __device__ bool are_inside() const { return a > 0.0 && b > 0.0 && c > 0.0; }
    __device__ bool are_outside() const { return a < 0.0 || b < 0.0 || c < 0.0; }
};

// The corners go anticlockwise.
struct Triangle {
    const Sample *a, *b, *c;

    __device__ Triangle turned() const { return {b, c, a}; }

    __device__ bool is_short(double longest) const {
        return are_within(place_of(a), place_of(b), longest) && are_within(place_of(b), place_of(c), longest) && are_within(place_of(c), place_of(a), longest);
    }

    // For each corner, the side that a place is on of the edge that faces it. None is negative if the triangle holds it.
    __device__ Sides sides(Place place) const {
        return {side(place_of(b), place_of(c), place), side(place_of(c), place_of(a), place), side(place_of(a), place_of(b), place)};
    }

    // The edge that a place is furthest beyond, or else the only edge that there is.
    __device__ Triangle facing(Place place) const {
        if (!c) return *this;
        const Sides of = sides(place);
        return of.a < of.b && of.a < of.c ? Triangle{c, b, nullptr} : of.b < of.c ? Triangle{a, c, nullptr} : Triangle{b, a, nullptr};
    }

    // The value at a place that the triangle holds. On an edge it depends on that edge alone.
    __device__ double value_at(Place place, Sides of) const {
        if (of.are_inside()) return value_inside(place);
        if (of.b == 0.0 && of.c == 0.0) return a->value;
        if (of.a == 0.0 && of.c == 0.0) return b->value;
        if (of.a == 0.0 && of.b == 0.0) return c->value;
        return value_between(of.a == 0.0 ? b : a, of.c == 0.0 ? b : c, place);
    }

    // The value at a place that is inside. It does not depend on which corner is first.
    __device__ double value_inside(Place place) const {
        Triangle own = *this;
        while (place_of(own.b) < place_of(own.a) || place_of(own.c) < place_of(own.a)) own = own.turned();
        const Place to_a = place_of(own.a) - place, to_b = place_of(own.b) - place, to_c = place_of(own.c) - place;
        double of_a = cross(to_b, to_c), of_b = cross(to_c, to_a), of_c = cross(to_a, to_b);
        if (of_a + of_b + of_c < SLIVER * (fabs(to_b.x * to_c.y) + fabs(to_c.x * to_a.y) + fabs(to_a.x * to_b.y))) {
            of_a = accurate_weight(place_of(own.b), place_of(own.c), place);
            of_b = accurate_weight(place_of(own.c), place_of(own.a), place);
            of_c = accurate_weight(place_of(own.a), place_of(own.b), place);
        }
        const double area = of_a + of_b + of_c;
        const double rise = of_b * (own.b->value - own.a->value) + of_c * (own.c->value - own.a->value);
        return area > 0.0 ? own.a->value + rise / area : own.a->value;
    }
};

}  // namespace gf
