// A band's value in a cell of the grid: finding it, filling a hole, and storing it in an output's type.

namespace gf {

// As in src/backend/cuda/finish.rs.
struct TileLaunch {
    // The tiles to make, and how the raster is cut, as in src/grid/tiles.rs.
    u64 first, count, across, samples, layers;
    i64 width, height;
    // The slot of the cell at the grid's low corner, though that may be in another window, and the steps from it.
    i64 origin, row_step, layer_step;
    // Holes are filled from up to `fill` cells away, and up to `halo` cells past each end of x and y.
    i64 fill, halo[2];
    double aspect;
    const double* weights;
    double* around;
    void* out;
    // Is set to 1 if the type may not hold a value.
    u32* has_doubt;
    u64 size, is_float, is_on_trial;
    // An integer type holds the numbers from `low` up to `high`, but for `nodata`, whose bits are `nodata_bits`.
    double low, high, nodata;
    u64 nodata_bits;
};

// One cell of a raster. `y` is counted from the south.
struct Spot {
    u32 band;
    i64 x, y, z;
};

__device__ inline double value_at(const TileLaunch& launch, const Planes& planes, Spot spot) {
    return band(spot.band, {planes, u64(launch.origin + spot.z * launch.layer_step + spot.y * launch.row_step + spot.x)});
}

// A cell beyond the grid's halo is a hole.
__device__ inline double value_or_hole(const TileLaunch& launch, const Planes& planes, Spot spot) {
    const bool has_x = -launch.halo[0] <= spot.x && spot.x < launch.width + launch.halo[0];
    const bool has_y = -launch.halo[1] <= spot.y && spot.y < launch.height + launch.halo[1];
    return has_x && has_y ? value_at(launch, planes, spot) : not_a_number();
}

// `neighbour(east, north)` is the value that far from the hole. The order of the sums is that of src/grid/fill.rs.
template <class Neighbour>
__device__ inline double filled(const TileLaunch& launch, Neighbour neighbour, bool takes_nearest) {
    const int reach = int(launch.fill);
    double sum = 0.0;
    double total = 0.0;
    double nearest = from_bits(0x7ffull << 52);
    double nearest_class = not_a_number();
    for (int north = -reach; north <= reach; ++north) {
        const int rows_away = north < 0 ? -north : north;
        const double* const weights = launch.weights + rows_away * (reach + 1);
        const double rise = double(rows_away) * launch.aspect;
        for (int east = -reach; east <= reach; ++east) {
            const double value = neighbour(east, north);
            if (is_nan(value)) continue;
            if (takes_nearest) {
                const double distance = double(east) * double(east) + rise * rise;
                if (distance < nearest || (distance == nearest && value < nearest_class)) nearest = distance, nearest_class = value;
                continue;
            }
            const double weight = weights[east < 0 ? -east : east];
            sum += weight * value;
            total += weight;
        }
    }
    return takes_nearest ? nearest_class : total > 0.0 ? sum / total : not_a_number();
}

// As `encode` in src/output/values.rs.
__device__ inline void store(const TileLaunch& launch, u64 at, u32 band, double value) {
    u64 bits;
    if (launch.is_float) {
        if (launch.is_on_trial && !fits_single(band, value)) *launch.has_doubt = 1;
        if (launch.size == 4) bits = is_nan(value) ? 0x7fc00000u : __float_as_uint(float(value));
        else bits = to_bits(is_nan(value) ? not_a_number() : value);
    } else {
        const double whole = rint(value);
        const bool fits = whole >= launch.low && whole < launch.high && whole != launch.nodata;
        if (!fits && !is_nan(value)) *launch.has_doubt = 1;
        bits = !fits ? launch.nodata_bits : whole < 0.0 ? u64(i64(whole)) : u64(whole);
    }
    if (launch.size == 1) static_cast<u8*>(launch.out)[at] = u8(bits);
    if (launch.size == 2) static_cast<u16*>(launch.out)[at] = u16(bits);
    if (launch.size == 4) static_cast<u32*>(launch.out)[at] = u32(bits);
    if (launch.size == 8) static_cast<u64*>(launch.out)[at] = bits;
}

}  // namespace gf

#define GF_FOR_EACH(AT, COUNT) \
    for (u64 AT = u64(blockIdx.x) * blockDim.x + threadIdx.x; AT < (COUNT); AT += u64(gridDim.x) * blockDim.x)
