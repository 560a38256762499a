// Turns planes that stay on the GPU into an array of bands, indexed [band, z, y, x].
//
// src/backend/cuda/resident.rs defines the job.
//   GF_OPERATIONS(EACH)  EACH(plane, operation, how many states each cell has)

namespace gf {

// Merges every copy of a plane into the first.
template <class Op>
__device__ inline void merge_copies(const void* plane, u64 states, u64 copies) {
    typename Op::State* const first = static_cast<typename Op::State*>(const_cast<void*>(plane));
    GF_FOR_EACH(at, states) {
        typename Op::State merged = first[at];
        for (u64 copy = 1; copy < copies; ++copy) merged = Op::merge(merged, first[copy * states + at]);
        first[at] = merged;
    }
}

// As in src/backend/cuda/resident.rs.
struct MergeLaunch {
    u64 cells, copies;
};

}  // namespace gf

extern "C" __global__ void __launch_bounds__(256) gf_merge_copies(const gf::MergeLaunch launch, const gf::Planes planes) {
#define GF_MERGE_COPIES(N, OP, LENGTH) gf::merge_copies<gf::OP>(planes.states[N], launch.cells * LENGTH, launch.copies);
    GF_OPERATIONS(GF_MERGE_COPIES)
}

// Here `count` is the number of cells, and `samples` that of bands.
extern "C" __global__ void __launch_bounds__(256) gf_make_array(const gf::TileLaunch launch, const gf::Planes planes) {
    using namespace gf;
    GF_FOR_EACH(at, launch.count) {
        // Dense planes have fewer than 2^32 cells.
        const u32 row = u32(at) / u32(launch.width);
        Spot spot = {0, u32(at) % u32(launch.width), row % u32(launch.height), row / u32(launch.height)};
        for (; spot.band < launch.samples; ++spot.band) {
            double value = value_at(launch, planes, spot);
            if (launch.fill > 0 && is_nan(value)) {
                const auto neighbour = [&](int east, int north) {
                    return value_or_hole(launch, planes, {spot.band, spot.x + east, spot.y + north, spot.z});
                };
                value = filled(launch, neighbour, is_class(spot.band));
            }
            store(launch, spot.band * launch.count + at, spot.band, value);
        }
    }
}
