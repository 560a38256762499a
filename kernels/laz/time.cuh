// GPS time, coded as the bits of a double. Up to four sequences of times may be interleaved. Each has a usual step, and
// a time is predicted as a whole multiple of that step from the last.

namespace laz {

// The pointwise formats have one more symbol in each choice, which says that the time is the same.
template <u32 SAME>
struct TimeModels {
    Symbols<5 + SAME> with_no_step;
    Symbols<515 + SAME> with_step;
    Integer<32, 9> steps;
};

struct Sequence {
    u64 time;
    u32 step;
    // How many steps in a row were far from the usual one.
    u32 outliers;
};

struct Times {
    Sequence current;
    // This lane's, for the first four lanes. That of the current sequence is stale.
    Sequence resting;
    u32 number, newest;

    // Moves `current` on to the next point's time. False if the bytes make no sense.
    template <u32 SAME>
    __device__ __forceinline__ bool next(Stream& stream, TimeModels<SAME>& models) {
        // Multiples from 0 to MOST are their own symbols, and those down to -MOST_BACK follow.
        constexpr u32 MOST = 500, MOST_BACK = 10, JUMP = MOST + MOST_BACK + 1 + SAME;
        // An encoder changes sequence once at most.
#pragma unroll 1
        for (int changes = 0; changes < 64; ++changes) {
            const bool first_step = current.step == 0;
            u32 symbol;
            if (first_step) {
                const u32 choice = stream.symbol(models.with_no_step);
                symbol = choice == SAME ? 0 : choice > SAME ? JUMP + choice - SAME - 1 : JUMP - 1;
            } else {
                symbol = stream.symbol(models.with_step);
            }
            if (symbol > JUMP) {
                change_to((number + symbol - JUMP) % 4);
                continue;
            }
            if (SAME && symbol == JUMP - 1) return true;

            const u32 context = symbol == JUMP ? 8
                : first_step                   ? 0
                : symbol == 0                  ? 7
                : symbol == 1                  ? 1
                : symbol < 10                  ? 2
                : symbol < MOST                ? 3
                : symbol == MOST               ? 4
                : symbol < MOST + MOST_BACK    ? 5
                                               : 6;
            const u32 difference = models.steps.difference(stream, context);
            if (symbol == JUMP) {
                jump(stream, u32(current.time >> 32) + difference);
                return true;
            }
            const u32 step = (symbol <= MOST ? symbol : MOST - symbol) * current.step + difference;
            current.time += u64(i64(i32(step)));
            const bool outlier = symbol == 0 || symbol == MOST || symbol == MOST + MOST_BACK;
            current.outliers = symbol == 1 ? 0 : current.outliers + outlier;
            if (first_step || current.outliers > 3) current = {current.time, step, 0};
            return true;
        }
        return false;
    }

private:
    __device__ void change_to(u32 other) {
        if (lane() == number) resting = current;
        number = other;
        current = {Spread<u64>{resting.time}[other], Spread<u32>{resting.step}[other], Spread<u32>{resting.outliers}[other]};
    }

    // Starts a sequence in place of the oldest.
    __device__ __forceinline__ void jump(Stream& stream, u32 high) {
        if (lane() == number) resting = current;
        number = newest = (newest + 1) % 4;
        current = {u64(high) << 32 | stream.raw(32), 0, 0};
    }
};

}  // namespace laz
