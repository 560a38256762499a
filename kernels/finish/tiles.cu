// Turns planes into what is written: a raster's tiles in the file's type, or a mark for each point that thinning keeps.
//
// Holes take two launches. The first writes each tile's values with those around it, and the second fills from them.

namespace gf {

constexpr u32 TILE = 256, TILE_CELLS = TILE * TILE;

// The cell that is `column` to the east and `row` to the south of a tile's first.
__device__ inline Spot tile_at(const TileLaunch& launch, u64 tile, i64 column, i64 row) {
    const u32 number = u32(launch.first + tile);
    const u32 sample = number % u32(launch.samples);
    const u32 place = number / u32(launch.samples);
    const i64 x = i64(place % u32(launch.across)) * TILE + column;
    const i64 from_north = i64(place / u32(launch.across)) * TILE + row;
    return {sample / u32(launch.layers), x, launch.height - 1 - from_north, sample % u32(launch.layers)};
}

// As in src/backend/cuda/finish.rs.
struct MarkLaunch {
    u64 slots;
    // A bit for each of `count` indexes, from `first` on.
    u64 first, count;
    u32* bits;
};

}  // namespace gf

extern "C" __global__ void __launch_bounds__(256) gf_read_around(const gf::TileLaunch launch, const gf::Planes planes) {
    using namespace gf;
    const u32 side = u32(TILE + 2 * launch.fill);
    GF_FOR_EACH(at, launch.count * side * side) {
        const u32 row = u32(at) / side;
        const Spot spot = tile_at(launch, row / side, i64(u32(at) % side) - launch.fill, i64(row % side) - launch.fill);
        launch.around[at] = value_or_hole(launch, planes, spot);
    }
}

extern "C" __global__ void __launch_bounds__(256) gf_make_tiles(const gf::TileLaunch launch, const gf::Planes planes) {
    using namespace gf;
    const u64 side = TILE + 2 * launch.fill;
    GF_FOR_EACH(at, launch.count * TILE_CELLS) {
        const u64 tile = at / TILE_CELLS, row = at / TILE % TILE, column = at % TILE;
        const Spot spot = tile_at(launch, tile, column, row);
        double value = not_a_number();
        if (spot.x < launch.width && spot.y >= 0) {
            if (launch.fill == 0) {
                value = value_at(launch, planes, spot);
            } else {
                const double* const own = launch.around + (tile * side + row + launch.fill) * side + column + launch.fill;
                const auto neighbour = [&](int east, int north) { return own[east - north * i64(side)]; };
                value = is_nan(*own) ? filled(launch, neighbour, is_class(spot.band)) : *own;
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
