// Colour and near infrared, as kernels/laz/colour.cuh decodes them.

namespace laz {

// Whose models code a point's colour, and which earlier point's colour it follows.
struct ColourContext {
    u32 channel, row;
};

// Version 3's rule, which `Palette` in kernels/laz/layered.cuh describes.
struct ColourHistory {
    // The rows that each channel's models coded, and the rows whose colour each channel keeps.
    LastRows coded, kept;
    u32 last_channel;

    __device__ static ColourHistory from(u32 channel) {
        return {LastRows::with_first_row(channel), LastRows::with_first_row(channel), channel};
    }

    __device__ __forceinline__ ColourContext next(u32 row, u32 scanner_channel, bool is_new_channel) {
        const u32 channel = is_new_channel ? scanner_channel : 0;
        const u32 before = of_point_before(channel, last_channel);
        const bool is_first_time = coded.exchange(row, channel, channel) == NO_ROW;
        return {channel, kept.exchange(row, is_first_time ? channel : before, before)};
    }
};

__device__ __forceinline__ void queue_colour(bool is_coded, Colour colour, Colour last, ColourModels& models, Coders& coders) {
    const u32 now[3] = {colour.red, colour.green, colour.blue}, before[3] = {last.red, last.green, last.blue};
    const auto byte = [](const u32* channels, u32 number) { return i32(u8(channels[number / 2] >> number % 2 * 8)); };
    const auto change = [&](u32 number) { return byte(now, number) - byte(before, number); };
    const bool is_grey = colour.red == colour.green && colour.red == colour.blue;
    u32 which = u32(!is_grey) << 6;
#pragma unroll
    for (u32 number = 0; number < 6; ++number) which |= u32(change(number) != 0) << number;

    const auto interval = [&](u32 number, i32 trend) {
        const bool is_stated = is_coded && change(number) != 0 && (number < 2 || !is_grey);
        const i32 predicted = min(max(byte(before, number) + trend, 0), 255);
        return interval_of(is_stated, models.bytes[number], u8(byte(now, number) - predicted));
    };
    const Interval intervals[] = {interval_of(is_coded, models.changed, which),
                                  interval(0, 0),
                                  interval(1, 0),
                                  interval(2, change(0)),
                                  interval(4, (change(0) + change(2)) / 2),
                                  interval(3, change(1)),
                                  interval(5, (change(1) + change(3)) / 2)};
    coders.queue<COLOUR>(intervals);
}

__device__ __forceinline__ void queue_infrared(bool is_coded, u32 infrared, u32 last, InfraredModels& models, Coders& coders) {
    const u8 low = infrared - last, high = (infrared >> 8) - (last >> 8);
    const Interval intervals[] = {interval_of(is_coded, models.changed, (low != 0) + 2 * (high != 0)),
                                  interval_of(is_coded && low != 0, models.low, low),
                                  interval_of(is_coded && high != 0, models.high, high)};
    coders.queue<INFRARED>(intervals);
}

}  // namespace laz
