// How a warp decodes one chunk.
//
// Arithmetic decoding is serial, so all 32 lanes run the same steps on the same numbers, and never take different
// branches. They differ only in what they hold: an array of up to 32 things is one variable, with element N in lane N.
// That makes a search of 32 symbols one vote, and keeps the predictors in registers.

namespace laz {

constexpr u32 LANES = 32, ALL_LANES = ~0u;

__device__ inline u32 lane() { return threadIdx.x % LANES; }

// An array of up to 32 words, one in each lane. Indexes wrap round.
template <class T>
struct Spread {
    T mine;

    __device__ T operator[](u32 index) const { return __shfl_sync(ALL_LANES, mine, index); }
    __device__ void set(u32 index, T value) { mine = lane() == index ? value : mine; }
};

// A value that all lanes hold, in a way that the compiler can see. It then leaves out its guards against lanes parting.
__device__ inline u32 agreed(u32 value) { return Spread<u32>{value}[0]; }

// Starts the load of `value` here, so that it overlaps others, rather than where it is first used.
__device__ __forceinline__ void load_now(u32& value) {
#ifdef __CUDA_ARCH__
    asm volatile("" : "+r"(value));
#endif
}

// The sum of `value` over this lane and all below it.
__device__ inline u32 running_sum(u32 value) {
#pragma unroll
    for (u32 distance = 1; distance < LANES; distance *= 2) {
        const u32 below = __shfl_up_sync(ALL_LANES, value, distance);
        value += lane() >= distance ? below : 0;
    }
    return value;
}

__device__ inline u32 whole_sum(u32 value) { return Spread<u32>{running_sum(value)}[LANES - 1]; }

// `bytes` is a multiple of 16, and so is the address.
__device__ inline void clear(u8* start, u32 bytes) {
    struct alignas(16) Block {
        u64 low, high;
    };
    for (u32 at = lane(); at < bytes / sizeof(Block); at += LANES) reinterpret_cast<Block*>(start)[at] = Block{};
    __syncwarp();
}

}  // namespace laz
