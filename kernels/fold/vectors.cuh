// Folds whole vectors into vector planes, for statistics such as `max(f)`.
//
// A thread that went through its own point's elements would touch 32 cache lines with each instruction of its warp. So
// the warp lays its 32 vectors end to end, and each lane takes every 32nd element of that. Neighbouring lanes then read
// neighbouring elements, and write neighbouring states.
//
//   GF_VECTOR_PLANES(EACH)  EACH(number of the plane, operation, length, stored type, place of the input in the launch,
//                                place of its spacing, the word that an element called `value` gives)

namespace gf {

constexpr u32 WARP = 32, ALL_LANES = ~0u;

// Every lane calls this. `point` is its place in the segment, and `slot` is NO_CELL if it has nothing to fold.
template <class Op, u32 LENGTH, class T, class Word>
__device__ inline void fold_vectors(void* plane, u64 copy_start, const Input& input, i64 spacing, u64 point, u32 slot, Word word) {
    // Several elements are loaded before any is used, so that their trips to memory overlap.
    constexpr u32 AT_ONCE = 4;
    const u32 lane = threadIdx.x % WARP;
    if (!__ballot_sync(ALL_LANES, slot != NO_CELL)) return;
    for (u32 first = 0; first < LENGTH; first += AT_ONCE) {
        T values[AT_ONCE];
        u32 slots[AT_ONCE];
#pragma unroll
        for (u32 step = 0; step < AT_ONCE; ++step) {
            const u32 place = (first + step) * WARP + lane, owner = place / LENGTH;
            const u32 owners_slot = __shfl_sync(ALL_LANES, slot, owner % WARP);
            slots[step] = owner < WARP ? owners_slot : NO_CELL;
            const u8* const element = input.address(point - lane + owner) + i64(place % LENGTH) * spacing;
            values[step] = slots[step] != NO_CELL ? *reinterpret_cast<const T*>(element) : T(0);
        }
#pragma unroll
        for (u32 step = 0; step < AT_ONCE; ++step) {
            const u64 at = (copy_start + slots[step]) * LENGTH + ((first + step) * WARP + lane) % LENGTH;
            if (slots[step] != NO_CELL) commit<Op>(plane, at, Op::lift(word(values[step])), 0);
        }
    }
}

// The lanes of a warp have consecutive points, which is how each finds the others' vectors.
__device__ inline void fold_vector_planes(const Launch& launch, u64 copy_start, u64 point, u32 slot) {
#define GF_FOLD_VECTORS(N, OP, LENGTH, T, INPUT, SPACING, WORD) \
    fold_vectors<OP, LENGTH, T>(launch.planes[N], copy_start, launch.inputs[INPUT], launch.spacings[SPACING], point, slot, [](T value) { return u64(WORD); });
    if (launch.phase == 0) {
        GF_VECTOR_PLANES(GF_FOLD_VECTORS)
    }
}

}  // namespace gf
