// The one argument of a fold or a map. src/program/kernel/launch.rs writes it, and checks this layout.
//
//   GF_COUNTS  constants for the length of each array

namespace gf {

constexpr int GF_COUNTS;

// As in src/program/kernel/counters.rs.
struct PassCounters {
    u64 read, decoded_on_device, elsewhere, invalid, filtered, outside, off_raster, out_of_reach, misused, overflowed;
    u64 unfetched;
    u64 extremes[3][2];
};

// One column of the segment. Its values are `(stored * multiply + add) / divide`.
struct Input {
    // The first point's number, and the bytes from each point's number to the next.
    const char* stored;
    i64 stride;
    double multiply, add, divide;

    __device__ const u8* address(u64 point) const { return reinterpret_cast<const u8*>(stored) + i64(point) * stride; }
};

// As in src/geometry/axis_binner.rs.
struct AxisBinner {
    const double *thresholds, *centres;
    double low, per_step;
    u64 cells, margin, spread;
    u32 is_cut[2];
};

// What finds the slot of a cell, where only the occupied cells are stored. See kernels/fold/slots.cuh.
struct Sparse {
    u64* keys;
    // Only on the host.
    u32 (*assign)(const void* index, u32 x, u32 y, u32 z);
    const void* index;
};

struct SortBuffer {
    u64 *records, *count;
};

// The cells that one launch of a user's `gather` or `finish` works on.
struct CellRun {
    u64 first, end;
    // For `gather`: sorted records, among which are those of all the points within reach of the cells.
    const u64* records;
    u64 count;
};

// C++ has no empty arrays, so each has a spare element.
struct Launch {
    u64 phase, points, first_index;
    // Only if the host has binned the points.
    const u32* cell_of_point;
    // A packed vector is one input, with the bytes from each of its elements to the next.
    Input inputs[INPUTS + 1];
    i64 spacings[VECTORS + 1];
    AxisBinner binners[AXES + 1];
    WholeAxis whole_axes[WHOLE_AXES + 1];
    Raster rasters[RASTERS + 1];
    // Each plane is `copies` runs of `cells` states. A bounds pass has no cells.
    u64 cells, copies;
    Sparse sparse;
    u64 track_range;
    PassCounters* counters;
    void* planes[PLANES + 1];
    void* outputs[OUTPUTS + 1];
    SortBuffer sort_buffers[SORT_BUFFERS + 1];
    double params[PARAMS + 1];
    Table tables[TABLES + 1];
};

}  // namespace gf
