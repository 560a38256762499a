// A TIN with no mesh: each cell walks through the Delaunay triangles to the one that holds its centre.
//
// src/terrain/tin has the method and its reasons.

namespace gf {

// The apex of an edge, however large its triangle. Few cells need this, so it is kept out of the main loop.
__device__ __noinline__ const Sample* any_apex(const BinnedSamples samples, double longest, u32 column, u32 row, const Sample* from, const Sample* to) {
    return apex_of(Search(samples, longest, column, row), place_of(from), place_of(to), WHOLE_SIDE);
}

__device__ inline const Sample* any_apex(const Search& search, const Sample* from, const Sample* to) {
    return any_apex(search.samples, search.longest, search.own[0], search.own[1], from, to);
}

// The value at a centre that is on the edge from `a` to `b`. It has one if any triangle that touches it is short.
__device__ inline double value_on_edge(const Search& search, Triangle triangle) {
    if (place_of(triangle.b) == search.centre) triangle = triangle.turned();
    bool has_value = triangle.is_short(search.longest);
    if (!(place_of(triangle.a) == search.centre)) {
        const Sample* const beyond = has_value ? nullptr : any_apex(search, triangle.b, triangle.a);
        if (beyond) has_value = Triangle{triangle.b, triangle.a, beyond}.is_short(search.longest);
        return has_value ? value_between(triangle.a, triangle.b, search.centre) : not_a_number();
    }
    // Go round the corner anticlockwise, and then clockwise if the hull was in the way.
    bool is_anticlockwise = true;
    for (const Sample* spoke = triangle.c; !has_value && !(is_anticlockwise && spoke == triangle.b);) {
        const Sample* const apex = any_apex(search, is_anticlockwise ? triangle.a : spoke, is_anticlockwise ? spoke : triangle.a);
        if (!apex && !is_anticlockwise) break;
        has_value = apex && Triangle{triangle.a, spoke, apex}.is_short(search.longest);
        spoke = apex ? apex : triangle.b;
        is_anticlockwise &= apex != nullptr;
    }
    return has_value ? triangle.a->value : not_a_number();
}

__device__ inline double interpolate_at(const BinnedSamples& samples, double longest, u32 column, u32 row) {
    const Search search(samples, longest, column, row);
    const Place centre = search.centre;

    // The nearest sample and its own nearest neighbour are the ends of a Delaunay edge.
    Triangle triangle = {nullptr, nullptr, nullptr};
#pragma unroll 1
    while (!triangle.b) {
        const Sample* const first = triangle.a;
        const Sample* const found = nearest_to(search, first ? place_of(first) : centre, first ? 0.0 : -1.0, first ? 2.01 * longest : sqrt(search.depth()));
        if (!found) return not_a_number();
        triangle = {found, first, nullptr};
    }
    double of_edge = side(place_of(triangle.a), place_of(triangle.b), centre);
    if (of_edge < 0.0 || (of_edge == 0.0 && !any_apex(search, triangle.a, triangle.b))) triangle = {triangle.b, triangle.a, nullptr};

    // The centre is never right of the edge from `a` to `b`.
    for (;;) {
        const Place a = place_of(triangle.a), b = place_of(triangle.b);
        const Angle angle = Angle::of(a, b, centre);
        const bool is_well_off_the_line = angle.sine > 1e-6 * fabs(angle.cosine);
        triangle.c = apex_of(search, a, b, is_well_off_the_line ? (search.depth() + angle.cosine) / angle.sine : WHOLE_SIDE);
        if (!triangle.c) return not_a_number();
        const double facing_a = side(b, place_of(triangle.c), centre), facing_b = side(place_of(triangle.c), a, centre);
        if (facing_a < 0.0 || facing_b < 0.0) {
            triangle = facing_a < facing_b ? Triangle{triangle.c, triangle.b, nullptr} : Triangle{triangle.a, triangle.c, nullptr};
            of_edge = 1.0;
            continue;
        }
        if (of_edge != 0.0 && facing_a != 0.0 && facing_b != 0.0) return triangle.is_short(longest) ? triangle.value_inside(centre) : not_a_number();
        return value_on_edge(search, of_edge == 0.0 ? triangle : facing_a == 0.0 ? triangle.turned() : triangle.turned().turned());
    }
}

}  // namespace gf
