// Walks through the Delaunay triangles to the one that holds a place, as src/terrain/tin/walk.rs does.

namespace gf {

// No triangle with short edges holds a place that is deeper than this in an empty circle.
__device__ inline double least_depth(double longest) { return 1.001 / 3.0 * longest * longest; }

// Where a walk ends: in a triangle; in a void on the left of the edge from `a` to `b`; or, with no edge, in a void around the
// place that was walked to.
struct Found {
    Triangle triangle;
    // Of the circle through the edge's ends that is void on its left.
    double cotangent;
};

// The apex of an edge, however large its triangle. Few cells need this, so it is kept out of the main loop.
__device__ __noinline__ const Sample* any_apex(const BinnedSamples samples, u32 column, u32 row, double radius, const Sample* from, const Sample* to) {
    return apex_of(Search(samples, column, row, radius), place_of(from), place_of(to), WHOLE_SIDE);
}

__device__ inline const Sample* any_apex(const Search& search, const Sample* from, const Sample* to) {
    return any_apex(search.samples, search.own[0], search.own[1], search.radius, from, to);
}

// The walk starts from the edge of `found` if it has one, and may end at a void that is `depth` deep. It also ends if a circle
// that is about `patience` wide is empty. `cross` is told of each edge.
template <class Cross>
__device__ inline void walk(const Search& search, Place target, double depth, double patience, Found& found, Cross cross) {
    Triangle& triangle = found.triangle;
    triangle.c = nullptr;
    // The nearest sample and its own nearest neighbour are the ends of a Delaunay edge.
#pragma unroll 1
    while (!triangle.b) {
        const Sample* const first = triangle.a;
        const double furthest = first ? 2.01 * search.radius : fmin(sqrt(depth), patience);
        const Sample* const nearest = nearest_to(search, first ? place_of(first) : target, first ? 0.0 : -1.0, furthest);
        triangle = {nearest, nearest ? first : nullptr, nullptr};
        if (!nearest) return;
    }
    const double of_edge = side(place_of(triangle.a), place_of(triangle.b), target);
    if (of_edge < 0.0) triangle = {triangle.b, triangle.a, nullptr};

    // The target is never right of the edge from `a` to `b`.
    for (bool may_turn_back = of_edge == 0.0;; may_turn_back = false) {
        cross(triangle.a, triangle.b);
        const Place a = place_of(triangle.a), b = place_of(triangle.b);
        const Angle angle = Angle::of(a, b, target);
        const bool is_well_off_the_line = angle.sine > 1e-6 * fabs(angle.cosine);
        found.cotangent = fmin(is_well_off_the_line ? (depth + angle.cosine) / angle.sine : WHOLE_SIDE, patience / sqrt(squared_distance(a, b)));
        triangle.c = apex_of(search, a, b, found.cotangent);
        if (!triangle.c && !may_turn_back) return;
        if (!triangle.c) {
            triangle = {triangle.b, triangle.a, nullptr};
            continue;
        }
        const double facing_a = side(b, place_of(triangle.c), target), facing_b = side(place_of(triangle.c), a, target);
        if (facing_a >= 0.0 && facing_b >= 0.0) return;
        triangle = facing_a < facing_b ? Triangle{triangle.c, triangle.b, nullptr} : Triangle{triangle.a, triangle.c, nullptr};
    }
}

// Whether the search's centre is on an edge or a corner that a long triangle shares with a short one.
__device__ inline bool touches_short_triangle(const Search& search, Triangle triangle) {
    int turns = 0;
    for (; turns < 3 && side(place_of(triangle.a), place_of(triangle.b), search.centre) != 0.0; ++turns) triangle = triangle.turned();
    if (turns == 3) return false;
    if (place_of(triangle.b) == search.centre) triangle = triangle.turned();
    if (!(place_of(triangle.a) == search.centre)) {
        const Sample* const beyond = any_apex(search, triangle.b, triangle.a);
        return beyond && Triangle{triangle.b, triangle.a, beyond}.is_short(search.radius);
    }
    // Go round the corner anticlockwise, and then clockwise if the hull was in the way.
    bool is_anticlockwise = true;
    for (const Sample* spoke = triangle.c; !(is_anticlockwise && spoke == triangle.b);) {
        const Sample* const apex = any_apex(search, is_anticlockwise ? triangle.a : spoke, is_anticlockwise ? spoke : triangle.a);
        if (!apex && !is_anticlockwise) break;
        if (apex && Triangle{triangle.a, spoke, apex}.is_short(search.radius)) return true;
        spoke = apex ? apex : triangle.b;
        is_anticlockwise &= apex != nullptr;
    }
    return false;
}

}  // namespace gf
