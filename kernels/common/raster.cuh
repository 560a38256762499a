// A raster on the device, in which derived columns look up values.

namespace gf {

// As in src/source/raster/mod.rs.
struct Raster {
    // The north row first, with NaN for no value.
    const double* values;
    u32 width, height;
    // The west and north edges, and a cell's size along x and y.
    double corner[2], cell[2];
};

__device__ inline double value_of_cell(const Raster& raster, u64 column, u64 row) {
    return raster.values[row * raster.width + column];
}

// A remote raster, whose values are only the patches that were fetched, as src/source/raster/patches.rs lays them out.
struct RasterInPatches : Raster {
    // It is set if a point looks up a patch in which none was expected.
    u64* unfetched;

    __device__ RasterInPatches(const Raster& raster, u64* flag) : Raster(raster), unfetched(flag) {}
};

__device__ inline double value_of_cell(const RasterInPatches& raster, u64 column, u64 row) {
    constexpr u64 SIDE = 128;
    constexpr u32 UNUSED = 0xFFFFFFFFu;
    constexpr u32 UNFETCHED = UNUSED - 1;
    const u64 across = (raster.width + SIDE - 1) / SIDE;
    const u64 down = (raster.height + SIDE - 1) / SIDE;
    const u32 entry = reinterpret_cast<const u32*>(raster.values)[row / SIDE * across + column / SIDE];
    if (entry == UNFETCHED) *raster.unfetched = 1;
    if (entry >= UNFETCHED) return 0.0;
    const double* patches = raster.values + (across * down + 1) / 2;
    return patches[(entry * SIDE + row % SIDE) * SIDE + column % SIDE];
}

// The weighted mean of those of two rows of two cells that have a value. It is NaN if none has.
__device__ inline double bilinear(const double values[2][2], const double column_weights[2], const double row_weights[2]) {
    double sum = 0.0;
    double total = 0.0;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
#pragma unroll
        for (int column = 0; column < 2; ++column) {
            if (is_nan(values[row][column])) continue;
            sum += values[row][column] * column_weights[column] * row_weights[row];
            total += column_weights[column] * row_weights[row];
        }
    }
    return sum / total;
}

// Along one axis, the two cells whose centres are nearest to a place, with their weights. At an edge both are one cell.
struct Neighbours {
    u64 cells[2];
    double weights[2];

    __device__ Neighbours(double place, u32 count) {
        const double below = floor(place - 0.5);
        const double share = (place - 0.5) - below;
        const double last = double(count - 1);
        cells[0] = u64(fmin(fmax(below, 0.0), last));
        cells[1] = u64(fmin(below + 1.0, last));
        weights[0] = 1.0 - share;
        weights[1] = share;
    }
};

// The same operations in the same order as `Raster::interpolate`, so that both devices give the same bits.
template <class AnyRaster>
__device__ inline double interpolate(const AnyRaster& raster, double x, double y) {
    const double across = (x - raster.corner[0]) / raster.cell[0];
    const double down = (raster.corner[1] - y) / raster.cell[1];
    const bool inside = 0.0 <= across && across <= double(raster.width) && 0.0 <= down && down <= double(raster.height);
    if (!inside) return not_a_number();

    const Neighbours rows(down, raster.height);
    const Neighbours columns(across, raster.width);
    double values[2][2];
#pragma unroll
    for (int at = 0; at < 4; ++at) {
        values[at / 2][at % 2] = value_of_cell(raster, columns.cells[at % 2], rows.cells[at / 2]);
    }
    return bilinear(values, columns.weights, rows.weights);
}

// The value of a cell of a raster that is stored in tiles, as src/source/raster/tiled.rs lays them out.
__device__ inline float value_in_tiles(const Raster& raster, i64 column, i64 row) {
    constexpr int SHIFT = 8;
    constexpr i64 SIDE = 1 << SHIFT;
    const i64* directory = reinterpret_cast<const i64*>(raster.values);
    const u64 slots = u64(directory[0]);
    const float* tiles = reinterpret_cast<const float*>(directory + 3 * (1 + slots));
    const i64 key[2] = {column >> SHIFT, row >> SHIFT};
    const u64 hash = (u64(key[0]) + (u64(key[1]) << 20)) * 0x9E3779B97F4A7C15ull;
    for (u64 slot = hash >> 32;; ++slot) {
        const i64* entry = directory + 3 * (1 + (slot & (slots - 1)));
        if (entry[2] < 0) return float(not_a_number());
        if (entry[0] == key[0] && entry[1] == key[1]) {
            return tiles[(entry[2] * SIDE + (row & (SIDE - 1))) * SIDE + (column & (SIDE - 1))];
        }
    }
}

// The same operations in the same order as `TiledValues::interpolate`.
__device__ inline double interpolate_tiles(const Raster& raster, double x, double y) {
    constexpr double FURTHEST_CELL = double(1ull << 52);
    const double across = x / raster.cell[0] - 0.5;
    const double up = y / raster.cell[1] - 0.5;
    if (!(fabs(across) < FURTHEST_CELL && fabs(up) < FURTHEST_CELL)) return not_a_number();

    const double west = floor(across);
    const double south = floor(up);
    const double column_weights[2] = {1.0 - (across - west), across - west};
    const double row_weights[2] = {1.0 - (up - south), up - south};
    double values[2][2];
#pragma unroll
    for (int at = 0; at < 4; ++at) {
        values[at / 2][at % 2] = value_in_tiles(raster, i64(west) + at % 2, i64(south) + at / 2);
    }
    return bilinear(values, column_weights, row_weights);
}

// The value of the cell in a column, a row and a layer, or NaN if any of these is NaN.
template <class AnyRaster>
__device__ inline double value_at(const AnyRaster& raster, double column, double row = 0.0, double layer = 0.0) {
    if (is_nan(column + row + layer)) return not_a_number();
    return value_of_cell(raster, u64(column), u64(layer) * raster.height + u64(row));
}

}  // namespace gf
