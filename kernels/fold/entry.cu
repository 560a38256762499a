// The entry point of a fold. It comes last, after any user's kernel.

struct gf_user_fold {
    __device__ void operator()(gf::PlaneWriter& gf_planes, const gf::Row& gf_row, u32 gf_cell) const {
#ifdef GF_HANDLES
        const gf::CellWriter gf_target = {&gf_planes, gf_row.index, gf_cell, true, gf_row.place, {}};
        fold(gf::point_of(gf_row), Cell(gf_target), gf::params_of(gf_planes.launch));
#endif
    }
};

#ifdef GF_HOST
extern "C" void gf_entry(const gf::Launch* gf_launch, void (*gf_flush)(void*, u64), void* gf_context) {
    gf::fold_segment({*gf_launch, *gf_launch->counters, gf_flush, gf_context}, gf_user_fold());
}
#else
extern "C" __global__ void __launch_bounds__(256) gf_entry(const gf::Launch gf_launch) {
    gf::fold_segment(gf_launch, gf_user_fold());
}
#endif
