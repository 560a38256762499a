// Chooses how each GPS time is coded. Each choice depends on the one before, so one lane makes them all.
// kernels/laz/time.cuh describes the sequences.

namespace laz {

// A symbol of the time layer, and what follows it. A time takes two if it is in another sequence than the last.
struct TimeSymbol {
    static constexpr u8 NO_DIFFERENCE = 255, JUMP_CONTEXT = 8;

    u16 symbol;
    u8 channel : 2;
    // Which of the two models the symbol is of.
    u8 has_step : 1;
    u8 context;
    u32 difference;
    // Only in a jump: the time's low half.
    u32 low;
};

// One channel's sequences.
struct TimeEncoder {
    Sequence sequences[4];
    u32 number, newest;

    // Writes the time's symbols at `out`, and returns how many there are.
    __device__ __forceinline__ u32 choose(u64 time, u8 channel, TimeSymbol* out) {
        u32 away = 0;
#pragma unroll 1
        while (away < 4 && !is_near(time, sequences[(number + away) % 4].time)) ++away;
        if (away == 0) {
            out[0] = step_to(time, channel);
            return 1;
        }
        const Sequence left = sequences[number];
        const bool has_step = left.step != 0;
        const u32 jump = has_step ? MOST + MOST_BACK + 1 : 1;
        if (away == 4) {
            out[0] = {u16(jump), channel, has_step, TimeSymbol::JUMP_CONTEXT, u32(time >> 32) - u32(left.time >> 32), u32(time)};
            number = newest = (newest + 1) % 4;
            sequences[number] = {time, 0, 0};
            return 1;
        }
        out[0] = {u16(jump + away), channel, has_step, TimeSymbol::NO_DIFFERENCE, 0, 0};
        number = (number + away) % 4;
        out[1] = step_to(time, channel);
        return 2;
    }

private:
    static constexpr i32 MOST = 500, MOST_BACK = 10;

    __device__ static bool is_near(u64 time, u64 other) { return i64(time - other) == i32(time - other); }

    // The time must be near that of the current sequence.
    __device__ __forceinline__ TimeSymbol step_to(u64 time, u8 channel) {
        const Sequence last = sequences[number];
        const u32 step = u32(time - last.time);
        if (last.step == 0) {
            sequences[number] = {time, step, 0};
            return {0, channel, false, 0, step, 0};
        }
        // The format rounds in single precision.
        const float ratio = float(i32(step)) / float(i32(last.step));
        const i32 multiple = i32(fminf(fmaxf(ratio + (ratio >= 0.0f ? 0.5f : -0.5f), float(-MOST_BACK)), float(MOST)));
        const u8 context = multiple == 1 ? 1
            : multiple == MOST           ? 4
            : multiple >= 10             ? 3
            : multiple > 1               ? 2
            : multiple == 0              ? 7
            : multiple > -MOST_BACK      ? 5
                                         : 6;
        const bool is_outlier = multiple == 0 || multiple == MOST || multiple == -MOST_BACK;
        const u32 outliers = multiple == 1 ? 0 : last.outliers + is_outlier;
        sequences[number] = outliers > 3 ? Sequence{time, step, 0} : Sequence{time, last.step, outliers};
        return {u16(multiple >= 0 ? multiple : MOST - multiple), channel, true, context, step - u32(multiple) * last.step, 0};
    }
};

// Queues one symbol from each lane that `is_coded`. `models` are those of the symbol's channel.
__device__ __forceinline__ void queue_time(bool is_coded, TimeSymbol chosen, TimeModels<0>& models, Coders& coders) {
    Interval intervals[1 + INTEGER_INTERVALS + 2];
    Head* const head = chosen.has_step ? &models.with_step.head : &models.with_no_step.head;
    intervals[0] = interval_of_symbol(is_coded, head, chosen.has_step ? 515 : 5, chosen.symbol);
    const bool has_difference = is_coded && chosen.context != TimeSymbol::NO_DIFFERENCE;
    integer_intervals(has_difference, models.steps, has_difference ? chosen.context : 0, chosen.difference, intervals + 1);
    const bool jumps = is_coded && chosen.context == TimeSymbol::JUMP_CONTEXT;
    raw_intervals(jumps ? 32 : 0, chosen.low, intervals + 1 + INTEGER_INTERVALS);
    coders.queue<TIME>(intervals);
}

}  // namespace laz
