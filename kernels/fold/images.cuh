// The periodic images of a point that a pass must fold, as in src/backend/binning/images.rs.
//
//   GF_REACHES_ALL  whether the user's kernel can write to any cell

namespace gf {

// It goes through the images with the first axis fastest.
struct Images {
    u32 lowest[AXES + 1], count[AXES + 1], current[AXES + 1];
    bool has_any;

    // `place` is that of the point's image within the bounds.
    __device__ Images(const Launch& launch, const Place& place, bool is_kept) : has_any(is_kept) {
#pragma unroll
        for (int axis = 0; axis < AXES; ++axis) {
            const WholeAxis& whole = launch.whole_axes[axis];
            const u32 stored = u32(launch.binners[axis].cells);
            lowest[axis] = place.along[axis] + u32(whole.lowest_period);
            count[axis] = u32(whole.periods);
            current[axis] = 0;
            if (GF_REACHES_ALL || !whole.is_periodic) continue;
            if (i32(lowest[axis]) < 0) lowest[axis] += u32(whole.cells);
            count[axis] = 0;
            for (u64 along = lowest[axis]; along < stored; along += whole.cells) ++count[axis];
            has_any &= count[axis] > 0;
        }
    }

    // Moves `place` to the next image. Returns false, and leaves it anywhere, if there is none.
    __device__ bool next(const Launch& launch, Place& place) {
        const bool had_any = has_any;
        bool carries = true;
#pragma unroll
        for (int axis = 0; axis < AXES; ++axis) {
            place.along[axis] = lowest[axis] + current[axis] * u32(launch.whole_axes[axis].cells);
            current[axis] += carries;
            carries = current[axis] >= count[axis];
            if (carries) current[axis] = 0;
        }
        has_any &= !carries;
        return had_any;
    }
};

}  // namespace gf
