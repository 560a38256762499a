// Copies some of a segment's points, either as columns or packed into records.

namespace gf {

constexpr u32 MOST_PICKED_COLUMNS = 48;

// As in src/backend/cuda/pick.rs. The first `bytes` of a value, shifted left, are OR-ed into `to + point * step`.
struct PickedColumn {
    const u8* from;
    u64 size, to, step, bytes, shift;
};

// As in src/backend/cuda/pick.rs.
struct Picking {
    const u64* indexes;
    u64 count;
    // The index of the segment's first point.
    u64 first_index;
    // It is all zeros to begin with.
    u8* out;
    u64 column_count;
    PickedColumn columns[MOST_PICKED_COLUMNS];
};

}  // namespace gf

// One thread writes all the bytes of a point, so those that columns share need no atomics.
extern "C" __global__ void __launch_bounds__(256) gf_pick(const gf::Picking launch) {
    for (u64 at = u64(blockIdx.x) * blockDim.x + threadIdx.x; at < launch.count; at += u64(gridDim.x) * blockDim.x) {
        const u64 row = launch.indexes[at] - launch.first_index;
        for (u64 number = 0; number < launch.column_count; ++number) {
            const gf::PickedColumn column = launch.columns[number];
            const u8* const from = column.from + row * column.size;
            u8* const to = launch.out + column.to + at * column.step;
            for (u64 byte = 0; byte < column.bytes; ++byte) to[byte] |= u8(from[byte] << column.shift);
        }
    }
}
