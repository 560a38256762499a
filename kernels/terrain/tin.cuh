// A TIN with no mesh. src/terrain/tin has the method and its reasons.
//
// First each cell has a thread, which looks only nearby. The cells that it puts off are in voids, where a search is long and
// triangles are large. So a thread then takes a whole patch, and each search starts where the last one ended.

namespace gf {

// The first launch tries no circle that is much wider than this many cells.
constexpr double PATIENCE = 12.0;
// A patch looks for a void that is this many times as deep as one cell needs, so that the void serves its other cells too.
constexpr double DEEPER = 1.3;

// What a walk says of one cell's centre.
struct Verdict {
    // If it is not settled, a walk to that centre may settle it, unless the centre is held already.
    bool is_settled, is_held;
    double value;
};

// The walk must have seen every sample within `longest` of the centre. `around` is the void that it found if it found no edge.
__device__ inline Verdict judge(const Found& found, Region around, Place centre, double longest) {
    const Triangle& triangle = found.triangle;
    if (triangle.c) {
        const Sides sides = triangle.sides(centre);
        if (sides.are_outside()) return {false, false};
        if (triangle.is_short(longest)) return {true, true, triangle.value_at(centre, sides)};
        // Without a corner that is too far away to count, the centre might be in a short triangle.
        const auto counts = [&](const Sample* corner) { return squared_distance(place_of(corner), centre) < 0.9999 * longest * longest; };
        return {sides.are_inside() && counts(triangle.a) && counts(triangle.b) && counts(triangle.c), true, not_a_number()};
    }
    double depth = around.radius * around.radius - squared_distance(centre, around.centre);
    if (triangle.b) {
        const Angle angle = Angle::of(place_of(triangle.a), place_of(triangle.b), centre);
        depth = angle.sine > angle.error() ? found.cotangent * angle.sine - angle.cosine - angle.error() * (1.0 + fabs(found.cotangent)) : 0.0;
    }
    return {depth > least_depth(longest), false, not_a_number()};
}

__device__ inline void interpolate_patch(const BinnedSamples& samples, double longest, Patch& patch) {
    // The wide search sees all the samples of every cell in the patch. What it found is `known`.
    const u32 middle_column = patch.middle(0), middle_row = patch.middle(1);
    const double margin = (0.5 * patch.side + 0.25) * sqrt(samples.cell[0] * samples.cell[0] + samples.cell[1] * samples.cell[1]);
    const double patience = patch.may_put_off ? PATIENCE * fmin(samples.cell[0], samples.cell[1]) : WHOLE_SIDE * WHOLE_SIDE;
    Found known = {};
    Region around = {};
    // An edge that it crossed, whose ends count for every cell in the patch. Such an edge is Delaunay's for each of them.
    Triangle anchor = {};
    bool has_walked_here = false;

    // The threads of a warp settle what they can, and then all walk together.
    for (;;) {
        Verdict verdict = {};
        for (; patch.find_waiting(); has_walked_here = false) {
            verdict = judge(known, around, centre_of(samples, patch.column, patch.row), longest);
            if (!verdict.is_settled) break;
            patch.set(verdict.value);
        }
        if (patch.is_done()) return;
        if (has_walked_here && patch.may_put_off) return patch.put_off();

        // A margin that is wide beside the longest edge would only make the wide search fail.
        const bool is_wide = !patch.may_put_off && !has_walked_here && !verdict.is_held && margin < longest;
        const Search search(samples, is_wide ? middle_column : patch.column, is_wide ? middle_row : patch.row, is_wide ? longest + margin : longest);
        const Place target = centre_of(samples, patch.column, patch.row);
        const double depth = (is_wide || patch.may_put_off ? DEEPER : 1.0) * least_depth(longest);
        Found found = {is_wide ? known.triangle.facing(target) : anchor};
        walk(search, target, depth, patience, found, [&](const Sample* from, const Sample* to) {
            const double furthest = fmax(squared_distance(place_of(from), search.centre), squared_distance(place_of(to), search.centre));
            if (is_wide && furthest < (longest - margin) * (longest - margin)) anchor = {from, to, nullptr};
        });
        has_walked_here = is_wide || patch.may_put_off;
        if (has_walked_here) {
            known = found;
            around = {target, 0.9999 * fmin(sqrt(depth), patience)};
            continue;
        }
        const Triangle& triangle = found.triangle;
        const bool has_value = triangle.c && (triangle.is_short(longest) || touches_short_triangle(search, triangle));
        patch.set(has_value ? triangle.value_at(target, triangle.sides(target)) : not_a_number());
    }
}

}  // namespace gf
