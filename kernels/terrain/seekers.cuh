// Finds the sample that is nearest to a place, and the apex of an edge, as src/terrain/tin/nearest.rs and apex.rs do.

namespace gf {

struct Nearest {
    const Search& search;
    Place target;
    // Samples whose squared distance is no more than this are passed over.
    double too_near;
    const Sample* best;
    // The squared distance of the best so far, or of the circle that is being tried.
    double squared;

    __device__ Region region() const { return {target - search.centre, sqrt(squared), {}, {}}; }

    __device__ void look_at(const Sample* sample) {
        const Place place = place_of(sample);
        const double own = squared_distance(place, target);
        if (own > squared * (1.0 + ROUNDING) || own <= too_near || !search.counts(sample)) return;
        if (own >= squared * (1.0 - ROUNDING)) {
            // On the rim of the circle, rounding may have hidden a nearer one. A larger circle will tell.
            if (!best) return;
            if (place_of(best) == place ? best->index < sample->index : compare_lengths(target, place, target, place_of(best)) >= 0) return;
        }
        best = sample;
        squared = own;
    }
};

// Null if there is none within `furthest`.
__device__ inline const Sample* nearest_to(const Search& search, Place target, double too_near, double furthest) {
    for (double radius = 0.97 * search.step;; radius *= 3.0) {
        radius = fmin(radius, furthest);
        Nearest seeker = {search, target, too_near, nullptr, radius * radius};
        search.show(seeker);
        if (seeker.best || radius == furthest) return seeker.best;
    }
}

// The cotangent that stands for the whole side of an edge.
constexpr double WHOLE_SIDE = 1e100;

// The angle that an edge subtends at a place: its cosine and sine, each times the distances to the two ends.
struct Angle {
    double cosine, sine;

    __device__ static Angle of(Place a, Place b, Place place) { return {dot(a - place, b - place), cross(a - place, b - place)}; }

    __device__ double size() const { return fabs(cosine) + fabs(sine); }

    // Neither the cosine nor the sine errs by as much as this.
    __device__ double error() const { return ROUNDING * size(); }

    // It is positive if this angle is wider than the other, and errs by less than `error() * other.size()`.
    __device__ double beside(Angle other) const { return other.cosine * sine - cosine * other.sine; }

    // A cotangent that is surely no less than the true one.
    __device__ double greatest_cotangent() const {
        const double above = cosine + error(), below = above < 0.0 ? sine + error() : sine - error();
        return below > 0.0 ? above / below : WHOLE_SIDE;
    }
};

struct Apex {
    const Search& search;
    Place a, b;
    double length;
    const Sample* best;
    // The angle at the best so far, or on the circle that is being tried.
    Angle angle;

    __device__ Region region() const {
        const double cotangent = best ? angle.greatest_cotangent() : angle.cosine;
        const Place start = a - search.centre, along = b - a;
        const Place centre = {start.x + 0.5 * (along.x - cotangent * along.y), start.y + 0.5 * (along.y + cotangent * along.x)};
        return {centre, 0.5 * length * sqrt(1.0 + cotangent * cotangent), start, along};
    }

    __device__ void look_at(const Sample* sample) {
        const Place place = place_of(sample);
        const Angle own = Angle::of(a, b, place);
        const double wider = own.beside(angle), error = own.error() * angle.size();
        // A sample at an end of the edge has no error, and fails both.
        if (own.sine <= -own.error() || wider <= -error) return;
        if ((own.sine <= own.error() && side(a, b, place) <= 0.0) || !search.counts(sample)) return;
        if (best && wider <= error) {
            if (place_of(best) == place ? best->index < sample->index : !is_in_circle(a, b, place_of(best), place)) return;
        }
        best = sample;
        angle = own;
    }
};

// The third corner of the Delaunay triangle that is left of an edge. Null if the circle of the cotangent `limit` has none.
__device__ inline const Sample* apex_of(const Search& search, Place a, Place b, double limit) {
    const double length = sqrt(squared_distance(a, b));
    // How far the circle rises above the middle of the edge.
    double height = length + search.step;
    // It is NaN until a sample is found on the rim of a circle, where rounding may have hidden a better one.
    double past_rim = not_a_number();
    for (;; height *= 3.0) {
        const double grown = height > 4.0 * search.radius ? limit : fmin(height / length - 0.25 * length / height, limit);
        const Angle tried = {is_nan(past_rim) ? grown : past_rim, 1.0};
        Apex seeker = {search, a, b, length, nullptr, tried};
        search.show(seeker);
        if (!is_nan(past_rim) || (!seeker.best && grown == limit)) return seeker.best;
        if (!seeker.best) continue;
        if (grown == WHOLE_SIDE || seeker.angle.beside(tried) > seeker.angle.error() * tried.size()) return seeker.best;
        past_rim = seeker.angle.greatest_cotangent();
    }
}

}  // namespace gf
