// An integer, coded as its difference from a prediction: first the difference's size in bits, then which of that size.

namespace laz {

template <u32 BITS, u32 CONTEXTS>
struct Integer {
    // Differences of up to NARROW bits need one row. Of any difference, only the top MODELLED bits have a model.
    static constexpr u32 NARROW = 5, MODELLED = 8;

    Symbols<BITS + 1> sizes[CONTEXTS];
    Odds zero_or_one;
    Model<1> narrow[NARROW];
    Model<rows_for(1 << MODELLED)> wide[(BITS < 32 ? BITS : 31) - NARROW];

    // What to add to the prediction, modulo 2 to the power of BITS. Later fields take their context from `size`.
    __device__ __forceinline__ u32 difference(Stream& stream, u32 context, u32& size) {
        size = stream.symbol(sizes[context]);
        u32 which;
        if (size > NARROW) {
            if (size == 32) return 1u << 31;
            which = stream.symbol(wide[size - NARROW - 1], 1u << min(size, +MODELLED));
            if (size > MODELLED) which = which << (size - MODELLED) | stream.raw(size - MODELLED);
        } else if (size > 0) {
            which = stream.symbol(narrow[size - 1], 1u << size);
        } else {
            return stream.bit(zero_or_one);
        }
        // The upper half are the positive differences of this size, and the lower half the negative.
        return which + 1 - (which >> (size - 1) ? 0 : 1u << size);
    }

    __device__ __forceinline__ u32 difference(Stream& stream, u32 context) {
        u32 size;
        return difference(stream, context, size);
    }
};

}  // namespace laz
