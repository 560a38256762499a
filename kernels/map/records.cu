// Makes LAS records from a segment's columns: only for the points that are kept, in order, and with their new values.
//
// `gf_count_fates` and `gf_list_kept` turn a job's verdict on each point into a list of rows. `gf_write_records` then
// writes any run of that list. src/backend/cuda/records.rs has the same structs.

namespace gf {

constexpr u32 MOST_FIELDS = 22, MOST_RECORD_BYTES = 38, FATES = 4, KEPT = 0;
// One warp counts and lists the rows of a tile.
constexpr u32 TILE_ROWS = 512, WARPS_A_BLOCK = 8, RECORDS_A_BLOCK = 32 * WARPS_A_BLOCK;

// It is all zeros before each segment.
struct RecordTally {
    u32 fates[FATES];
    // The complement of the place in the list of the first point with a value that its field cannot hold.
    u32 misfit;
};

struct Listing {
    const u8* fates;
    u64 rows;
    // How many rows of each tile are kept, and then all those rows.
    u32 *tile_counts, *kept;
    RecordTally* tally;
};

// A column, whose first `bytes` are shifted left and OR-ed into each record.
struct CopiedField {
    const u8* from;
    u32 size, at, bytes, shift;
};

// A field that gets new values, as `FieldSlot::fill` in src/source/formats/las/slot.rs stores them.
struct SetField {
    const double* values;
    double scale, offset;
    // The least whole number that it holds, and the one after the greatest.
    double least, end;
    u32 at, bytes;
    // Which bits of each byte are the field's, after the value has been shifted left.
    u32 shift, mask;
    u32 is_scaled, is_float;

    __device__ bool store(double value, u8* record) const {
        const double steps = is_scaled ? (value - offset) / scale : value, whole = round(steps);
        if (!is_float && !(whole >= least && whole < end)) return false;
        const u64 bits = is_float ? to_bits(is_nan(steps) ? not_a_number() : steps) : u64(i64(whole));
        for (u32 byte = 0; byte < bytes; ++byte) record[at + byte] = record[at + byte] & ~mask | u8(bits >> 8 * byte << shift);
        return true;
    }
};

struct RecordLaunch {
    // The rows that are kept, or null if all are. The launch writes `count` of them, from the `first` on.
    const u32* kept;
    u64 first, count;
    u8* out;
    u64 record_bytes;
    RecordTally* tally;
    // What each of x, y and z is multiplied by and what is then added, to have the output's scale and offset.
    i64 rescales[3][2];
    u32 field_count, set_count;
    CopiedField fields[MOST_FIELDS];
    SetField sets[MOST_FIELDS];
};

__device__ inline bool rescale(const i64* by, u8* coordinate) {
    u32 stored = 0;
    for (u32 byte = 0; byte < 4; ++byte) stored |= u32(coordinate[byte]) << 8 * byte;
    const i64 steps = i32(stored) * by[0] + by[1];
    for (u32 byte = 0; byte < 4; ++byte) coordinate[byte] = u8(steps >> 8 * byte);
    return steps == i32(steps);
}

__device__ inline u32 tile_of_warp() { return blockIdx.x * WARPS_A_BLOCK + threadIdx.x / 32; }

// A row past the end has none of the fates.
__device__ inline u32 fate_of(const Listing& launch, u32 row) { return row < launch.rows ? launch.fates[row] : FATES; }

__device__ inline u32 sum_of_warp(u32 value) {
    for (u32 distance = 1; distance < 32; distance *= 2) value += __shfl_xor_sync(~0u, value, distance);
    return value;
}

}  // namespace gf

extern "C" __global__ void __launch_bounds__(gf::RECORDS_A_BLOCK) gf_count_fates(const gf::Listing launch) {
    const u32 tile = gf::tile_of_warp(), lane = threadIdx.x % 32;
    if (tile * gf::TILE_ROWS >= launch.rows) return;
    u32 counts[gf::FATES] = {};
#pragma unroll
    for (u32 within = 0; within < gf::TILE_ROWS; within += 32) {
        const u32 own = gf::fate_of(launch, tile * gf::TILE_ROWS + within + lane);
#pragma unroll
        for (u32 fate = 0; fate < gf::FATES; ++fate) counts[fate] += own == fate;
    }
#pragma unroll
    for (u32 fate = 0; fate < gf::FATES; ++fate) {
        const u32 count = gf::sum_of_warp(counts[fate]);
        if (lane == 0 && count > 0) atomicAdd(&launch.tally->fates[fate], count);
        if (lane == 0 && fate == gf::KEPT) launch.tile_counts[tile] = count;
    }
}

extern "C" __global__ void __launch_bounds__(gf::RECORDS_A_BLOCK) gf_list_kept(const gf::Listing launch) {
    const u32 tile = gf::tile_of_warp(), lane = threadIdx.x % 32;
    if (tile * gf::TILE_ROWS >= launch.rows) return;
    u32 listed = 0;
    for (u32 earlier = lane; earlier < tile; earlier += 32) listed += launch.tile_counts[earlier];
    listed = gf::sum_of_warp(listed);
#pragma unroll
    for (u32 within = 0; within < gf::TILE_ROWS; within += 32) {
        const u32 row = tile * gf::TILE_ROWS + within + lane;
        const u32 kept = __ballot_sync(~0u, gf::fate_of(launch, row) == gf::KEPT);
        if (kept >> lane & 1) launch.kept[listed + __popc(kept & ((1u << lane) - 1))] = row;
        listed += __popc(kept);
    }
}

// Each thread puts one record together in shared memory, and the block then writes them all as whole lines.
extern "C" __global__ void __launch_bounds__(gf::RECORDS_A_BLOCK) gf_write_records(const gf::RecordLaunch launch) {
    // A record of any format is a whole number of these halves.
    __shared__ u16 halves[gf::RECORDS_A_BLOCK * gf::MOST_RECORD_BYTES / 2];
    const u64 start = u64(blockIdx.x) * gf::RECORDS_A_BLOCK;
    const u32 count = u32(min(launch.count - start, u64(gf::RECORDS_A_BLOCK))), record_bytes = u32(launch.record_bytes);
    if (threadIdx.x < count) {
        const u32 place = u32(launch.first + start) + threadIdx.x, row = launch.kept ? launch.kept[place] : place;
        u8* const record = reinterpret_cast<u8*>(halves) + threadIdx.x * record_bytes;
        for (u32 byte = 0; byte < record_bytes; ++byte) record[byte] = 0;
        for (u32 number = 0; number < launch.field_count; ++number) {
            const gf::CopiedField field = launch.fields[number];
            const u8* const from = field.from + u64(row) * field.size;
            for (u32 byte = 0; byte < field.bytes; ++byte) record[field.at + byte] |= u8(from[byte] << field.shift);
        }
        bool fits = true;
#pragma unroll
        for (u32 axis = 0; axis < 3; ++axis) {
            const i64 by[2] = {launch.rescales[axis][0], launch.rescales[axis][1]};
            fits &= gf::rescale(by, record + 4 * axis);
        }
        for (u32 number = 0; number < launch.set_count; ++number) {
            const gf::SetField set = launch.sets[number];
            fits &= set.store(set.values[row], record);
        }
        if (!fits) atomicMax(&launch.tally->misfit, ~place);
    }
    __syncthreads();
    u16* const out = reinterpret_cast<u16*>(launch.out + start * record_bytes);
    for (u32 at = threadIdx.x; at < count * record_bytes / 2; at += gf::RECORDS_A_BLOCK) out[at] = halves[at];
}
