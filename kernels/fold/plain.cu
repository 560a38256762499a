// The entry point of a plain fold of points that are on the GPU already. No link limits those, so instructions do.
//
// A fold is plain if each point goes into its own cell only, in a dense grid that is folded at once. See
// `PassSpec::is_plain_fold`. Each thread takes a few consecutive points and loads them all before it uses any. It merges
// those that share a cell in registers, and only its last cell goes through the warp's merge of fold.cu.

namespace gf {

constexpr u32 POINTS_A_THREAD = 4;

// A thread has too few points for these to wrap, and `PassCounters` would take the registers of a third of the warps.
struct LeftOut {
    u32 invalid, filtered, outside;
};

// As `locate`, in fewer instructions. For NaN the place may be any.
__device__ inline u32 locate_finite(const AxisBinner& binner, double number) {
    const u32 edge = min(__double2uint_rn((number - binner.low) * binner.per_step), u32(binner.cells));
    return number >= binner.thresholds[edge] ? edge : edge - 1;
}

// As `place`. It has no branch before the edges are read, so the reads of a thread's points overlap.
__device__ inline u32 place_plainly(const Launch& launch, Row& row, bool has_point, LeftOut& left_out) {
#define GF_LOCATE_FINITE(N, NUMBER) row.place.along[N] = locate_finite(launch.binners[N], NUMBER);
    GF_AXES(GF_LOCATE_FINITE)
    const bool is_valid = true GF_AXES(GF_VALID);
    const bool is_kept = is_valid && GF_FILTER;
    bool is_inside = GF_IN_CLIP;
    u32 cell = 0;
#pragma unroll
    for (int axis = AXES - 1; axis >= 0; --axis) {
        is_inside &= row.place.along[axis] < u32(launch.binners[axis].cells);
        cell = cell * u32(launch.binners[axis].cells) + row.place.along[axis];
    }
    if (has_point && is_kept && is_inside) return cell;
    if (has_point) {
        left_out.invalid += !is_valid;
        left_out.filtered += is_valid && !is_kept;
        left_out.outside += is_kept;
    }
    return NO_CELL;
}

__device__ inline void commit_cell(const Launch& launch, u64 copy_start, u32 cell, const Partial& states) {
#define GF_COMMIT_CELL(N, OP, STATE) commit<OP>(launch.planes[N], copy_start + cell, states.plane##N, launch.phase);
    if (cell != NO_CELL) {
        GF_PLANES(GF_COMMIT_CELL)
    }
}

// Every lane of the warp calls this. Its points are those from `first` on that the segment has.
__device__ inline void fold_points(const Launch& launch, u32 first, u64 copy_start, LeftOut& left_out) {
    const u32 points = u32(launch.points);
    Row rows[POINTS_A_THREAD];
    u32 cells[POINTS_A_THREAD];
#pragma unroll
    for (u32 step = 0; step < POINTS_A_THREAD; ++step) rows[step] = load(launch, min(first + step, points - 1));
#pragma unroll
    for (u32 step = 0; step < POINTS_A_THREAD; ++step) {
        cells[step] = place_plainly(launch, rows[step], first + step < points, left_out);
    }

    u32 cell = NO_CELL;
    Partial merged = {};
#pragma unroll
    for (u32 step = 0; step < POINTS_A_THREAD; ++step) {
        const Row& row = rows[step];
        Partial partial = {};
        if (cells[step] != NO_CELL) {
            GF_PLANES(GF_LIFT)
        }
#define GF_MERGE_POINT(N, OP, STATE) merged.plane##N = OP::merge(merged.plane##N, partial.plane##N);
        if (step > 0 && cells[step] == cell) {
            GF_PLANES(GF_MERGE_POINT)
        } else {
            commit_cell(launch, copy_start, cell, merged);
            cell = cells[step];
            merged = partial;
        }
    }
    if (merge_runs(cell, merged)) commit_cell(launch, copy_start, cell, merged);
}

}  // namespace gf

// A segment has at most 2^31 points, so their places and the step beyond them fit in 32 bits.
extern "C" __global__ void __launch_bounds__(256) gf_entry(const gf::Launch launch) {
    using namespace gf;
    const u64 copy_start = (blockIdx.x * blockDim.x + threadIdx.x) / WARP % u32(launch.copies) * launch.cells;
    const u32 block_points = blockDim.x * POINTS_A_THREAD;
    LeftOut left_out = {};
    for (u32 start = blockIdx.x * block_points; start < u32(launch.points); start += gridDim.x * block_points) {
        fold_points(launch, start + threadIdx.x * POINTS_A_THREAD, copy_start, left_out);
    }
    if (launch.phase > 0) return;
    commit_warp<Add64>(&launch.counters->invalid, left_out.invalid);
    commit_warp<Add64>(&launch.counters->filtered, left_out.filtered);
    commit_warp<Add64>(&launch.counters->outside, left_out.outside);
}
