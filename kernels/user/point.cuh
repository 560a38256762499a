// A point and the parameters, as a user's kernel sees them.
//
//   GF_COLUMNS(EACH)  EACH(name, type, value)
//   GF_PARAMS(EACH)   EACH(name, type, value), for numbers and tables alike
//   GF_USES_INDEX     1 if the kernel's text shows that it reads `p.index`

#define GF_MEMBER(NAME, T, ...) T NAME;
#define GF_VALUE(NAME, T, ...) __VA_ARGS__,

struct Point {
    GF_COLUMNS(GF_MEMBER)
#if GF_USES_INDEX
    u64 index;
#else
    // Indexes are right only in a job that was planned for them, so an unforeseen use must not compile.
    u64 gf_unplanned;
#endif
};

struct Params {
    GF_PARAMS(GF_MEMBER)
};

namespace gf {

__device__ inline Point point_of(const Launch& launch, const Row& row) { return {GF_COLUMNS(GF_VALUE) row.index}; }
__device__ inline Params params_of(const Launch& launch) { return {GF_PARAMS(GF_VALUE)}; }

}  // namespace gf
