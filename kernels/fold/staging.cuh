// Keeps long vectors in shared memory while a user's `fold` goes through them.
//
// If each thread went through a vector of its own in device memory, together they would need more cache lines than the
// GPU has, and each line would be fetched again for every element. So a warp takes its points a few at a time. All its
// lanes copy those points' vector columns in, those points' lanes call `fold`, and all the lanes commit what they wrote.
//
//   GF_STAGED_BYTES            the most shared memory that a warp may take
//   GF_STAGED_COLUMNS(EACH)    EACH(name, stored type, length, place of the input in the launch, place of its spacing)
//   GF_STAGED_PLANES(EACH)     EACH(number of the plane, operation, length)

namespace gf {

// One point's vector columns, and its own cell's vector planes. The padding puts neighbouring points in other banks.
struct StagedPoint {
#define GF_STAGED_COLUMN(NAME, T, LENGTH, INPUT, SPACING) T column##INPUT[LENGTH];
    GF_STAGED_COLUMNS(GF_STAGED_COLUMN)
#define GF_STAGED_PLANE(N, OP, LENGTH) OP::State plane##N[LENGTH];
    GF_STAGED_PLANES(GF_STAGED_PLANE)
    u64 padding;
};

template <int N>
struct StagedPlane {
    static constexpr bool IS_STAGED = false;
};

#define GF_STAGED_PLANE_AT(N, OP, LENGTH)                                                \
    template <> struct StagedPlane<N> {                                                  \
        static constexpr bool IS_STAGED = true;                                          \
        __device__ static OP::State* in(StagedPoint& staged) { return staged.plane##N; } \
    };
GF_STAGED_PLANES(GF_STAGED_PLANE_AT)

#define GF_IS_ONE(...) || true
constexpr bool STAGES_VECTORS = false GF_STAGED_COLUMNS(GF_IS_ONE);

constexpr u32 staged_points(u32 most) { return most * sizeof(StagedPoint) <= GF_STAGED_BYTES ? most : staged_points(most / 2); }
constexpr u32 STAGED_POINTS = staged_points(WARP);

#if GF_FOLDS
// Has a point read its staged columns where they now are.
__device__ inline void read_staged(Point& point, const StagedPoint& staged) {
#define GF_READ_STAGED(NAME, T, LENGTH, INPUT, SPACING)                      \
    point.NAME.gf_first = reinterpret_cast<const u8*>(staged.column##INPUT); \
    point.NAME.gf_spacing = sizeof(T);
    GF_STAGED_COLUMNS(GF_READ_STAGED)
}
#endif

// Every lane calls this. `call` is given the lane's staged point, in those lanes that `have_point`.
template <class Call>
__device__ inline void fold_staged(const Launch& launch, u64 copy_start, u64 point, u32 slot, bool has_point, Call call) {
    __shared__ StagedPoint of_block[256 / WARP][STAGED_POINTS];
    StagedPoint* const staged = of_block[threadIdx.x / WARP];
    const u32 lane = threadIdx.x % WARP;
    const u32 with_points = __ballot_sync(ALL_LANES, has_point);
#pragma unroll 1
    for (u32 first = 0; first < WARP; first += STAGED_POINTS) {
        const u32 wanted = with_points >> first & ALL_LANES >> (WARP - STAGED_POINTS);
        if (!wanted) continue;
#define GF_COPY_IN(NAME, T, LENGTH, INPUT, SPACING)                                                                       \
    for_each_element<STAGED_POINTS, LENGTH>(                                                                              \
        [&](u32 owner, u32 element) {                                                                                     \
            const u8* const at = launch.inputs[INPUT].address(point - lane + first + owner) + element * launch.spacings[SPACING]; \
            return wanted >> owner & 1 ? read_once(reinterpret_cast<const T*>(at)) : T(0);                                \
        },                                                                                                                \
        [&](u32 owner, u32 element, T value) { staged[owner].column##INPUT[element] = value; });
        GF_STAGED_COLUMNS(GF_COPY_IN)
#define GF_EMPTY(N, OP, LENGTH) \
    for (u32 at = lane; at < STAGED_POINTS * LENGTH; at += WARP) staged[at / LENGTH].plane##N[at % LENGTH] = {};
        GF_STAGED_PLANES(GF_EMPTY)
        __syncwarp();
        if (has_point && lane - first < STAGED_POINTS) call(staged[lane - first]);
        __syncwarp();
#define GF_COMMIT_STAGED(N, OP, LENGTH)                                            \
    commit_vectors<OP, STAGED_POINTS, LENGTH>(launch, N, copy_start, first, slot, \
                                              [&](u32 owner, u32 element) { return staged[owner].plane##N[element]; });
        GF_STAGED_PLANES(GF_COMMIT_STAGED)
        __syncwarp();
    }
}

}  // namespace gf
