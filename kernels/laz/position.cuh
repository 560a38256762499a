// x, y and z, which both families of formats code alike.
//
// A step in x or y is predicted by the median of five recent steps of the same kind of return, and z by the last z of
// a return as far from its pulse's end.

namespace laz {

struct StepModels {
    Integer<32, 2> x;
    Integer<32, 22> y;
};

typedef Integer<32, 20> HeightModels;

// A running median of five. Each new number replaces the greatest or the least, so only the other four are kept.
struct Median {
    i32 kept[4];
    u32 dropped_least;

    __device__ i32 middle() const { return dropped_least ? kept[1] : kept[2]; }

    __device__ Median with(i32 number) const {
        const i32 sorted[5] = {min(kept[0], number), max(kept[0], min(kept[1], number)), max(kept[1], min(kept[2], number)),
                               max(kept[2], min(kept[3], number)), max(kept[3], number)};
        Median next;
        next.dropped_least = dropped_least ? number > kept[1] : number >= kept[2];
#pragma unroll
        for (int at = 0; at < 4; ++at) next.kept[at] = next.dropped_least ? sorted[at + 1] : sorted[at];
        return next;
    }
};

struct Position {
    u32 x, y, z;
};

struct Positions {
    static constexpr u32 KINDS = LANES / 2;

    // This lane's: the lower lanes have x for each kind of return, and the upper lanes y.
    Median median;
    Spread<u32> heights;

    // Returns the mean size of the two differences.
    __device__ __forceinline__ u32 step(Stream& stream, StepModels& models, u32 kind, bool only_return, Position& at) {
        const Spread<u32> usual = {u32(median.middle())};
        u32 x_size, y_size;
        const u32 x = usual[kind] + models.x.difference(stream, only_return, x_size);
        const u32 y = usual[KINDS + kind] + models.y.difference(stream, only_return + min(x_size & ~1u, 20u), y_size);
        const Median next = median.with(i32(lane() < KINDS ? x : y));
        if (lane() % KINDS == kind) median = next;
        at.x += x;
        at.y += y;
        return (x_size + y_size) / 2;
    }

    __device__ __forceinline__ u32 height(Stream& stream, HeightModels& models, u32 number, u32 returns, u32 step_size) {
        const u32 level = min(max(number, returns) - min(number, returns), 7u);
        const u32 z = heights[level] + models.difference(stream, (returns == 1) + min(step_size & ~1u, 18u));
        heights.set(level, z);
        return z;
    }
};

}  // namespace laz
