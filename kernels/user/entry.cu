// The entry points that call a user's `gather` and `finish`, once for each cell. They come after the user's kernel.
//
//   GF_GATHERS, GF_FINISHES  1 if the kernel has that function

#ifdef GF_HOST
#define GF_CELL_ENTRY(NAME) extern "C" __attribute__((flatten)) void NAME(const gf::Launch* gf_given, const gf::CellRun* gf_cells)
#define GF_TAKE_ARGUMENTS                   \
    const gf::Launch gf_launch = *gf_given; \
    const gf::CellRun gf_run = *gf_cells;
#define GF_EACH_SLOT for (u64 gf_slot = gf_run.first; gf_slot < gf_run.end; ++gf_slot)
#else
#define GF_CELL_ENTRY(NAME) extern "C" __global__ void __launch_bounds__(256) NAME(const gf::Launch gf_launch, const gf::CellRun gf_run)
#define GF_TAKE_ARGUMENTS
#define GF_EACH_SLOT \
    for (u64 gf_slot = gf_run.first + u64(blockIdx.x) * blockDim.x + threadIdx.x; gf_slot < gf_run.end; gf_slot += u64(gridDim.x) * blockDim.x)
#endif

#if GF_GATHERS
GF_CELL_ENTRY(gf_gather_cells) {
    GF_TAKE_ARGUMENTS
    u64 gf_record = 0;
    GF_EACH_SLOT {
#ifdef GF_HOST
        gf_record = gf::first_record_near(gf_run, gf_slot, gf_record);
#else
        gf_record = gf::first_record(gf_run, gf_slot, gf_record, gf_run.count);
#endif
        // With no reach an empty cell needs nothing, and in a sparse grid it has no position.
        const bool gf_is_empty = gf_record == gf_run.count || gf::cell_of_record(gf_run.records + gf_record * gf::RECORD_WORDS) != gf_slot;
        if (gf_is_empty && !gf::HAS_REACH) continue;
        const gf::Position gf_position = gf::Position::of_slot(gf_launch, u32(gf_slot));
        if (!gf_position.has_surroundings(1)) continue;
        const gf::Points gf_points(gf_position, gf_run, gf_record);
        if (!gf::has_points_in_reach(gf_points)) continue;
        gf::Bands<true> gf_bands(gf_launch, gf_slot);
        gather(gf::Points(gf_points), gf_bands.out(), gf::params_of(gf_launch));
        gf_bands.store();
    }
}
#endif

#if GF_FINISHES
GF_CELL_ENTRY(gf_finish_cells) {
    GF_TAKE_ARGUMENTS
    GF_EACH_SLOT {
        // The cells that `finish` reads have all their points only if the pass stores the cells within their reach too.
        const gf::Position gf_position = gf::Position::of_slot(gf_launch, u32(gf_slot));
        if (!gf_position.has_surroundings(2)) continue;
        gf::Bands<false> gf_bands(gf_launch, gf_slot);
        finish(gf::Folded(gf_position), gf_bands.out(), gf::params_of(gf_launch));
        gf_bands.store();
    }
}
#endif
