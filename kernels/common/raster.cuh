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
__device__ inline double interpolate(const Raster& raster, double x, double y) {
    const double across = (x - raster.corner[0]) / raster.cell[0];
    const double down = (raster.corner[1] - y) / raster.cell[1];
    const bool inside = 0.0 <= across && across <= double(raster.width) && 0.0 <= down && down <= double(raster.height);
    if (!inside) return not_a_number();

    const Neighbours rows(down, raster.height);
    const Neighbours columns(across, raster.width);
    double sum = 0.0;
    double total = 0.0;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
#pragma unroll
        for (int column = 0; column < 2; ++column) {
            const double value = raster.values[rows.cells[row] * raster.width + columns.cells[column]];
            if (is_nan(value)) continue;
            sum += value * columns.weights[column] * rows.weights[row];
            total += columns.weights[column] * rows.weights[row];
        }
    }
    return sum / total;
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
    double sum = 0.0;
    double total = 0.0;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
#pragma unroll
        for (int column = 0; column < 2; ++column) {
            const double value = value_in_tiles(raster, i64(west) + column, i64(south) + row);
            if (is_nan(value)) continue;
            sum += value * column_weights[column] * row_weights[row];
            total += column_weights[column] * row_weights[row];
        }
    }
    return sum / total;
}

// The value of the cell in a column, a row and a layer, or NaN if any of these is NaN.
__device__ inline double value_at(const Raster& raster, double column, double row = 0.0, double layer = 0.0) {
    if (is_nan(column + row + layer)) return not_a_number();
    return raster.values[(u64(layer) * raster.height + u64(row)) * raster.width + u64(column)];
}

}  // namespace gf
