// The samples of a pass in the order of their cells, as src/program/kernel/samples.rs has them for the host.

namespace gf {

struct Sample {
    double x, y, value;
    u64 index;
    u32 unused, cell;
};

// As in src/backend/cuda/interpolate.rs.
struct BinnedSamples {
    const Sample* records;
    u64 count;
    // A summed-area table: for each corner of a cell, how many samples are below it and to its left.
    u32* below_left;
    u64 shape[2];
    double cell[2];
    const double* centres[2];

    __device__ u32& corner(u32 row, u32 column) const { return below_left[row * (shape[0] + 1) + column]; }

    // The first sample of this cell, or of a later one. The column may be the one after the last.
    __device__ const Sample* start(u32 row, u32 column) const {
        return records + (corner(row, u32(shape[0])) + corner(row + 1, column) - corner(row, column));
    }

    // How many samples a rectangle of cells has. It does not include its ends.
    __device__ u32 count_in(u32 first_row, u32 end_row, u32 first_column, u32 end_column) const {
        return corner(end_row, end_column) - corner(first_row, end_column) - (corner(end_row, first_column) - corner(first_row, first_column));
    }
};

}  // namespace gf
