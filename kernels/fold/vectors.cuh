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

// A lane reads this many elements before it uses any, so that their trips to memory overlap.
constexpr u32 AT_ONCE = 4;

// Reads a number that will not be needed again, which leaves the cache to the planes.
template <class T>
__device__ inline T read_once(const T* number) {
    return __ldcs(number);
}

// Shares the elements of some points among the lanes. Each is given to `read`, and its result then to `use`.
template <u32 POINTS, u32 LENGTH, class Read, class Use>
__device__ inline void for_each_element(Read read, Use use) {
    constexpr u32 ELEMENTS = POINTS * LENGTH;
    for (u32 first = threadIdx.x % WARP; first < ELEMENTS; first += AT_ONCE * WARP) {
        decltype(read(0, 0)) values[AT_ONCE];
#pragma unroll
        for (u32 step = 0; step < AT_ONCE; ++step) {
            const u32 place = first + step * WARP;
            if (place < ELEMENTS) values[step] = read(place / LENGTH, place % LENGTH);
        }
#pragma unroll
        for (u32 step = 0; step < AT_ONCE; ++step) {
            const u32 place = first + step * WARP;
            if (place < ELEMENTS) use(place / LENGTH, place % LENGTH, values[step]);
        }
    }
}

template <class Op> constexpr bool IS_MAX = false;
template <class T> constexpr bool IS_MAX<Max<T>> = true;

// An empty state touches no memory, so its place may be any.
template <class Op, class State>
__device__ inline void commit_each(State* const (&places)[AT_ONCE], const State (&states)[AT_ONCE]) {
    if constexpr (IS_MAX<Op>) {
        // As `Max::commit`, but with all the reads first.
        State before[AT_ONCE];
#pragma unroll
        for (u32 step = 0; step < AT_ONCE; ++step) before[step] = states[step] ? *static_cast<volatile State*>(places[step]) : 0;
#pragma unroll
        for (u32 step = 0; step < AT_ONCE; ++step) {
            if (states[step] > before[step]) atomicMax(places[step], states[step]);
        }
    } else {
#pragma unroll
        for (u32 step = 0; step < AT_ONCE; ++step) Op::commit(places[step], states[step]);
    }
}

// Every lane calls this, with its own slot or NO_CELL. It commits a vector of states for each of the lanes from
// `first_lane` on. `state_of` gives one, from the lane's place among those and the element.
template <class Op, u32 POINTS, u32 LENGTH, class StateOf>
__device__ inline void commit_vectors(const Launch& launch, int plane, u64 copy_start, u32 first_lane, u32 slot, StateOf state_of) {
    typedef typename Op::State State;
    if (launch.phase > 0) return;
    for (u32 first = 0; first < POINTS * LENGTH; first += AT_ONCE * WARP) {
        State* places[AT_ONCE];
        State states[AT_ONCE];
#pragma unroll
        for (u32 step = 0; step < AT_ONCE; ++step) {
            const u32 place = first + step * WARP + threadIdx.x % WARP, owner = place / LENGTH;
            const u32 owners_slot = __shfl_sync(ALL_LANES, slot, (first_lane + owner) % WARP);
            places[step] = static_cast<State*>(launch.planes[plane]) + (copy_start + owners_slot) * LENGTH + place % LENGTH;
            states[step] = owner < POINTS && owners_slot != NO_CELL ? state_of(owner, place % LENGTH) : State();
        }
        commit_each<Op>(places, states);
    }
}

// The lanes of a warp have consecutive points, which is how each finds the others' vectors.
__device__ inline void fold_vector_planes(const Launch& launch, u64 copy_start, u64 point, u32 slot) {
#define GF_FOLD_VECTORS(N, OP, LENGTH, T, INPUT, SPACING, WORD)                                                        \
    commit_vectors<OP, WARP, LENGTH>(launch, N, copy_start, 0, slot, [&](u32 owner, u32 element) {                     \
        const u8* const at = launch.inputs[INPUT].address(point - threadIdx.x % WARP + owner) + element * launch.spacings[SPACING]; \
        const T value = read_once(reinterpret_cast<const T*>(at));                                                     \
        return OP::lift(WORD);                                                                                         \
    });
    GF_VECTOR_PLANES(GF_FOLD_VECTORS)
}

}  // namespace gf
