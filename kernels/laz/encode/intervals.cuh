// Turns symbols into intervals, for 32 points at once.
//
// A model's shares stay as they are until its schedule says to work them out again. So all the lanes that come before
// that moment look up their symbols together, and the rest wait for the new shares.
// Every lane must make every call, and says with `is_coded` whether its point has such a symbol.

namespace laz {

// A part of the coder's range, in units of 2 to the power of minus `bits`. With no bits, there is nothing to code.
struct alignas(8) Interval {
    u32 bottom;
    // Zero if it runs to the end of the range.
    u16 width;
    u16 bits;
};

// One chunk's models span less than 4 GiB, so the low half of an address tells them apart.
__device__ inline u32 key_of(const void* model) { return u32(reinterpret_cast<u64>(model)); }

__device__ __noinline__ Interval interval_of_symbol(bool is_coded, Head* head, u32 symbols, u32 symbol) {
    u32* const words = reinterpret_cast<u32*>(head + 1);
    const bool has_word = symbol < rows_for(symbols) * LANES;
    u32 waiting = lanes_alike(is_coded, key_of(head));
    Interval interval = {};
    for (;;) {
        u32 until = 0;
        if (is_coded) {
            until = head->until;
            const u32 bottom = symbol > 0 ? words[symbol - 1] % COUNTED : 0, top = has_word ? words[symbol] % COUNTED : 0;
            interval = {bottom, u16(top ? top - bottom : 0), SYMBOL_BITS};
        }
        const u32 turn = __popc(waiting & lanes_before());
        __syncwarp();
        if (is_coded && turn < until) {
            if (has_word) atomicAdd(&words[symbol], COUNTED);
            if (turn == 0) head->until = until - min(until, u32(__popc(waiting)));
            is_coded = false;
        }
        // One lane speaks for each model that needs new shares.
        u32 speakers = __ballot_sync(ALL_LANES, is_coded && turn == until);
        __syncwarp();
        if (!speakers) return interval;
        for (; speakers; speakers &= speakers - 1) {
            const u32 speaker = __ffs(speakers) - 1;
            const u64 address = Spread<u64>{reinterpret_cast<u64>(head)}[speaker];
            reshare(*reinterpret_cast<Head*>(address), Spread<u32>{symbols}[speaker]);
        }
        waiting &= __ballot_sync(ALL_LANES, is_coded);
        __syncwarp();
    }
}

template <u32 SYMBOLS>
__device__ __forceinline__ Interval interval_of(bool is_coded, Symbols<SYMBOLS>& model, u32 symbol) {
    return interval_of_symbol(is_coded, &model.head, SYMBOLS, symbol);
}

__device__ __noinline__ Interval interval_of_bit(bool is_coded, Odds* model, bool bit) {
    Interval interval = {};
    while (__ballot_sync(ALL_LANES, is_coded)) {
        const u32 waiting = lanes_alike(is_coded, key_of(model)), turn = __popc(waiting & lanes_before());
        Odds odds = *model;
        if (odds.until == 0) odds.reshare();
        const bool is_due = is_coded && turn < odds.until;
        odds.zeros += __popc(waiting & __ballot_sync(ALL_LANES, is_due && !bit));
        odds.until -= min(odds.until, u32(__popc(waiting)));
        __syncwarp();
        if (is_due) {
            interval = {bit ? odds.share : 0, u16(bit ? 0 : odds.share), BIT_BITS};
            if (turn == 0) *model = odds;
            is_coded = false;
        }
        __syncwarp();
    }
    return interval;
}

// Up to 32 bits that have no model, as two intervals.
__device__ __forceinline__ void raw_intervals(u32 bits, u32 value, Interval* out) {
    const u32 low_bits = bits > 19 ? 16 : bits, high_bits = bits - low_bits;
    out[0] = {value & ((1u << low_bits) - 1), 1, u16(low_bits)};
    out[1] = {value >> low_bits & ((1u << high_bits) - 1), 1, u16(high_bits)};
}

// The size of a difference from a prediction: the fewest bits that tell apart all from 1 - 2^size to 2^size.
__device__ inline u32 size_of(i32 difference) { return 32 - __clz(difference > 0 ? u32(difference) - 1 : -u32(difference)); }

// The most intervals that an integer takes. One of 16 bits never needs the last.
constexpr u32 INTEGER_INTERVALS = 4;

template <u32 BITS, u32 CONTEXTS>
__device__ __forceinline__ void integer_intervals(bool is_coded, Integer<BITS, CONTEXTS>& models, u32 context, u32 wrapped,
                                                  Interval* out) {
    constexpr u32 NARROW = Integer<BITS, CONTEXTS>::NARROW, MODELLED = Integer<BITS, CONTEXTS>::MODELLED;
    const i32 difference = BITS == 16 ? i16(wrapped) : i32(wrapped);
    const u32 size = size_of(difference);
    out[0] = interval_of(is_coded, models.sizes[context], size);

    // Only one difference has the size 32, so nothing more is said of it.
    const bool has_bits = is_coded && size > 0 && size < 32;
    const u32 bits = has_bits ? size : 1, raw_bits = bits - min(bits, +MODELLED);
    const u32 which = u32(difference) - 1 + (difference > 0 ? 0 : 1u << bits);
    Head* const head = bits > NARROW ? &models.wide[bits - NARROW - 1].head : &models.narrow[bits - 1].head;
    const Interval modelled = interval_of_symbol(has_bits, head, 1u << (bits - raw_bits), which >> raw_bits);
    const Interval zero_or_one = interval_of_bit(is_coded && size == 0, &models.zero_or_one, difference == 1);
    out[1] = has_bits ? modelled : zero_or_one;
    raw_intervals(raw_bits, which, out + 2);
}

}  // namespace laz
