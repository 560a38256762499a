// The entry point of a fold. It comes last, after any user's kernel.
//
//   GF_FOLDS  1 if there is a user's `fold`

struct gf_user_fold {
    __device__ void operator()(gf::PlaneWriter& gf_planes, const gf::Row& gf_row, u32 gf_slot) const {
#if GF_FOLDS
        const gf::Launch& gf_launch = gf_planes.launch;
        gf::CellWriter gf_target = {&gf_planes, gf_row.index, {&gf_launch, gf_row.place, gf_slot, {}, false}, true};
        Point gf_point = gf::point_of(gf_launch, gf_row);
#ifdef GF_HOST
        // This call is inlined apart from the other, so the compiler leaves every test of the edges out of it.
        if (gf::HAS_REACH && !GF_SPARSE && gf_target.position.has_surroundings(1)) {
            gf_target.position.is_inside = true;
            fold(Point(gf_point), Cell(gf_target), gf::params_of(gf_launch));
            return;
        }
#else
        if (gf::STAGES_VECTORS) gf::read_staged(gf_point, *gf_planes.staged);
#endif
        fold(Point(gf_point), Cell(gf_target), gf::params_of(gf_launch));
#endif
    }
};

#ifdef GF_HOST
extern "C" __attribute__((flatten)) void gf_entry(const gf::Launch* gf_given, void (*gf_yield)()) {
    // The compiler knows that no write to a plane changes this copy, and can keep its fields in registers.
    const gf::Launch gf_launch = *gf_given;
    gf::fold_block(gf_launch, gf_yield, gf_user_fold());
}
#else
extern "C" __global__ void __launch_bounds__(256) gf_entry(const gf::Launch gf_launch) {
    gf::fold_segment(gf_launch, gf_user_fold());
}
#endif
