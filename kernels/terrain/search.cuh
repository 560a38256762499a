// Shows a seeker the samples in a region around one cell's centre, as src/terrain/tin/search.rs does.
//
// A large region is taken in bands of rows, and a band that has no samples is passed in one step.

namespace gf {

// A region whose box has no more cells than this is read whole.
constexpr u32 FEW_CELLS = 64;
// So is a band whose rows and samples are no more than this together.
constexpr u32 FEW_STEPS = 24;
// Circles are taken to be this many times as wide, which covers the rounding of their centres and chords.
constexpr double INFLATION = 1.0 + 1e-12;

// The part of a circle that is left of a line. Its places are relative to the cell's centre.
struct Region {
    Place centre;
    double radius;
    // With no direction, the region is the whole circle.
    Place on_line, direction;
};

struct Cells {
    u32 first, end;
    __device__ u32 size() const { return first < end ? end - first : 0; }
};

__device__ inline Place centre_of(const BinnedSamples& samples, u32 column, u32 row) {
    const double x = samples.centres[0][column], y = samples.centres[1][row];
    return {fabs(x) < 1e-30 ? 0.0 : x, fabs(y) < 1e-30 ? 0.0 : y};
}

struct Search {
    const BinnedSamples& samples;
    u32 own[2];
    Place centre;
    // Only samples that are this near to the centre count.
    double radius;
    double cells_a_unit[2];
    // The share of a cell by which rounding may have moved a place.
    double slack;
    // The radius of the first circle that is tried.
    double step;

    __device__ Search(const BinnedSamples& samples, u32 column, u32 row, double radius)
        : samples(samples), own{column, row}, centre(centre_of(samples, column, row)), radius(radius) {
        cells_a_unit[0] = 1.0 / samples.cell[0];
        cells_a_unit[1] = 1.0 / samples.cell[1];
        slack = 1e-6 + 0.25 * ROUNDING * fmax(fabs(centre.x) * cells_a_unit[0], fabs(centre.y) * cells_a_unit[1]);
        const u32 own_samples = u32(samples.start(row, column + 1) - samples.start(row, column));
        step = fmin(samples.cell[0], samples.cell[1]) / sqrt(double(max(own_samples, 1u)));
    }

    __device__ bool counts(const Sample* sample) const { return are_within(place_of(sample), centre, radius); }

    // The stored cells along an axis that may have samples which count, from `low` to `high`.
    __device__ Cells cells_between(int axis, double low, double high) const {
        const double middle = double(own[axis]) + 0.5, stored = double(u32(samples.shape[axis]));
        const double first = middle - slack + fmax(low, -radius) * cells_a_unit[axis];
        const double end = middle + 1.0 + slack + fmin(high, radius) * cells_a_unit[axis];
        return {u32(fmin(fmax(first, 0.0), stored)), u32(fmin(fmax(end, 0.0), stored))};
    }

    __device__ Cells cells_across(int axis, const Region& region) const {
        const double middle = axis == 0 ? region.centre.x : region.centre.y;
        return cells_between(axis, middle - INFLATION * region.radius, middle + INFLATION * region.radius);
    }

    // The columns that the region touches in some rows.
    __device__ Cells columns_in(Cells rows, const Region& region) const {
        const double bottom = (double(rows.first) - double(own[1]) - 0.5 - slack) * samples.cell[1];
        const double top = (double(rows.end) - double(own[1]) - 0.5 + slack) * samples.cell[1];
        const auto squared_half_chord = [&](double middle, double of_circle) {
            const double nearest = fmax(fmax(bottom - middle, middle - top), 0.0);
            return (INFLATION * of_circle - nearest) * (INFLATION * of_circle + nearest);
        };
        const double of_region = squared_half_chord(region.centre.y, region.radius), of_search = squared_half_chord(0.0, radius);
        if (of_region < 0.0 || of_search < 0.0) return {0, 0};
        double low = fmax(region.centre.x - sqrt(of_region), -sqrt(of_search));
        double high = fmin(region.centre.x + sqrt(of_region), sqrt(of_search));

        const double run = region.direction.x, rise = region.direction.y;
        const double furthest_left = fmax(run * (bottom - region.on_line.y), run * (top - region.on_line.y));
        if (rise == 0.0 && furthest_left < 0.0) return {0, 0};
        const double crossing = region.on_line.x + furthest_left / rise;
        if (rise > 0.0) high = fmin(high, crossing);
        if (rise < 0.0) low = fmax(low, crossing);
        return cells_between(0, low, high);
    }

    // One loop serves small regions and large ones, so that the seeker's code is there once.
    template <class Seeker>
    __device__ void show(Seeker& seeker) const {
        Region region = seeker.region();
        Cells columns = cells_across(0, region), rows = cells_across(1, region);
        if (columns.size() == 0) return;
        const bool is_large = rows.size() * columns.size() > FEW_CELLS;
        u32 height = rows.size();
        while (rows.first < rows.end) {
            const Cells band = {rows.first, min(rows.end, rows.first + height)};
            if (is_large) {
                columns = columns_in(band, region);
                const u32 count = columns.size() == 0 ? 0 : samples.count_in(band.first, band.end, columns.first, columns.end);
                const bool is_too_much = count > 0 && band.size() > 1 && band.size() + u64(count) > FEW_STEPS;
                const bool is_little = count == 0 || 2 * (band.size() + u64(count)) <= FEW_STEPS;
                height = is_too_much ? band.size() / 2 : is_little ? 2 * band.size() : band.size();
                if (count == 0) rows.first = band.end;
                if (count == 0 || is_too_much) continue;
            }
            for (; rows.first < band.end; ++rows.first) {
                const Sample* const end = samples.start(rows.first, columns.end);
                for (const Sample* sample = samples.start(rows.first, columns.first); sample < end; ++sample) seeker.look_at(sample);
            }
            if (is_large) {
                region = seeker.region();
                const Cells left = cells_across(1, region);
                rows = {max(rows.first, left.first), min(rows.end, left.end)};
            }
        }
    }
};

}  // namespace gf
