// Turns planes into what is written: a raster's tiles in the file's type, or a mark for each point that thinning keeps.
//
// Holes take two launches. The first writes each tile's values with those around it, and the second fills from them.

namespace gf {

constexpr u32 TILE = 256, TILE_CELLS = TILE * TILE;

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

// The cell that is `column` to the east and `row` to the south of a tile's first.
__device__ inline Spot tile_at(const TileLaunch& launch, u64 tile, i64 column, i64 row) {
    const u32 number = u32(launch.first + tile);
    const u32 sample = number % u32(launch.samples);
    const u32 place = number / u32(launch.samples);
    const i64 x = i64(place % u32(launch.across)) * TILE + column;
    const i64 from_north = i64(place / u32(launch.across)) * TILE + row;
    return {sample / u32(launch.layers), x, launch.height - 1 - from_north, sample % u32(launch.layers)};
}

__device__ inline double value_at(const TileLaunch& launch, const Planes& planes, Spot spot) {
    return band(spot.band, {planes, u64(launch.origin + spot.z * launch.layer_step + spot.y * launch.row_step + spot.x)});
}

// `hole` is among a tile's values with those around it. The order of the sums is that of src/grid/fill.rs.
__device__ inline double filled(const TileLaunch& launch, const double* hole, bool takes_nearest) {
    const int reach = int(launch.fill);
    const int side = TILE + 2 * reach;
    double sum = 0.0;
    double total = 0.0;
    double nearest = from_bits(0x7ffull << 52);
    double nearest_class = no_value();
    for (int north = -reach; north <= reach; ++north) {
        const int rows_away = north < 0 ? -north : north;
        const double* const weights = launch.weights + rows_away * (reach + 1);
        const double rise = double(rows_away) * launch.aspect;
        for (int east = -reach; east <= reach; ++east) {
            const double value = hole[east - north * side];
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
    return takes_nearest ? nearest_class : total > 0.0 ? sum / total : no_value();
}

// As `encode` in src/output/values.rs.
__device__ inline void store(const TileLaunch& launch, u64 at, u32 band, double value) {
    u64 bits;
    if (launch.is_float) {
        if (launch.is_on_trial && !fits_single(band, value)) *launch.has_doubt = 1;
        if (launch.size == 4) bits = is_nan(value) ? 0x7fc00000u : __float_as_uint(float(value));
        else bits = to_bits(is_nan(value) ? no_value() : value);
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

// As in src/backend/cuda/finish.rs.
struct MarkLaunch {
    u64 slots;
    // A bit for each of `count` indexes, from `first` on.
    u64 first, count;
    u32* bits;
};

}  // namespace gf

#define GF_FOR_EACH(AT, COUNT) \
    for (u64 AT = u64(blockIdx.x) * blockDim.x + threadIdx.x; AT < (COUNT); AT += u64(gridDim.x) * blockDim.x)

extern "C" __global__ void __launch_bounds__(256) gf_read_around(const gf::TileLaunch launch, const gf::Planes planes) {
    using namespace gf;
    const u32 side = u32(TILE + 2 * launch.fill);
    GF_FOR_EACH(at, launch.count * side * side) {
        const u32 row = u32(at) / side;
        const Spot spot = tile_at(launch, row / side, i64(u32(at) % side) - launch.fill, i64(row % side) - launch.fill);
        const bool has_x = -launch.halo[0] <= spot.x && spot.x < launch.width + launch.halo[0];
        const bool has_y = -launch.halo[1] <= spot.y && spot.y < launch.height + launch.halo[1];
        launch.around[at] = has_x && has_y ? value_at(launch, planes, spot) : no_value();
    }
}

extern "C" __global__ void __launch_bounds__(256) gf_make_tiles(const gf::TileLaunch launch, const gf::Planes planes) {
    using namespace gf;
    const u64 side = TILE + 2 * launch.fill;
    GF_FOR_EACH(at, launch.count * TILE_CELLS) {
        const u64 tile = at / TILE_CELLS, row = at / TILE % TILE, column = at % TILE;
        const Spot spot = tile_at(launch, tile, column, row);
        double value = no_value();
        if (spot.x < launch.width && spot.y >= 0) {
            if (launch.fill == 0) {
                value = value_at(launch, planes, spot);
            } else {
                const double* const own = launch.around + (tile * side + row + launch.fill) * side + column + launch.fill;
                value = is_nan(*own) ? filled(launch, own, is_class(spot.band)) : *own;
            }
        }
        store(launch, at, spot.band, value);
    }
}

extern "C" __global__ void __launch_bounds__(256) gf_mark_kept(const gf::MarkLaunch launch, const gf::Planes planes) {
    GF_FOR_EACH(slot, launch.slots) {
        const double index = gf::band(0, {planes, slot});
        if (gf::is_nan(index)) continue;
        const u64 bit = u64(index) - launch.first;
        if (bit < launch.count) atomicOr(&launch.bits[bit / 32], 1u << bit % 32);
    }
}
