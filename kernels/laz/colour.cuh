// Colour and near infrared, coded a byte at a time. One symbol says which bytes have changed.

namespace laz {

struct Colour {
    u32 red, green, blue;
};

struct ColourModels {
    Symbols<128> changed;
    // Low then high, of red, green and blue. The bits of `changed` are in that order too.
    Symbols<256> bytes[6];

    // Green is predicted to change as red did, and blue as the mean of the two.
    __device__ __forceinline__ Colour next(Stream& stream, Colour last) {
        const u32 which = stream.symbol(changed);
        const auto byte = [&](u32 number, u32 channel, i32 trend) {
            const i32 before = u8(channel >> number % 2 * 8);
            if (!(which >> number & 1)) return 0;
            return u8(stream.symbol(bytes[number]) + min(max(before + trend, 0), 255)) - before;
        };
        Colour colour = last;
        const i32 low = byte(0, last.red, 0), high = byte(1, last.red, 0);
        colour.red += low + 256 * high;
        const bool grey = !(which >> 6);
        if (grey) return {colour.red, colour.red, colour.red};
#pragma unroll 1
        for (u32 half = 0; half < 2; ++half) {
            const i32 red = half ? high : low, green = byte(2 + half, last.green, red);
            colour.green += u32(green) << 8 * half;
            colour.blue += u32(byte(4 + half, last.blue, (red + green) / 2)) << 8 * half;
        }
        return colour;
    }
};

struct InfraredModels {
    Symbols<4> changed;
    Symbols<256> low, high;

    __device__ __forceinline__ u32 next(Stream& stream, u32 last) {
        const u32 which = stream.symbol(changed);
        const u8 low_byte = last + (which & 1 ? stream.symbol(low) : 0);
        const u8 high_byte = (last >> 8) + (which & 2 ? stream.symbol(high) : 0);
        return high_byte << 8 | low_byte;
    }
};

}  // namespace laz
