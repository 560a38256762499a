// Adaptive models: how often each symbol has come, and from that, its share of the coder's interval.
//
// Shares are worked out again only now and then, on a schedule that the format fixes. All zeros is a model that has
// not been used, so a chunk sets up only the few dozen that it meets, out of up to a thousand.
// src/source/formats/las/device_decoder.rs knows the size of each type here.

namespace laz {

// Shares are out of 2 to these powers, and counts are halved when their total passes that.
constexpr u32 SYMBOL_BITS = 15, BIT_BITS = 13;

// All lanes write the same counters here, each only after a vote that follows every lane's read.
struct alignas(128) Head {
    // Symbols until the shares are next worked out, how many that was to begin with, and the sum of the counts.
    u32 until, cycle, total;
    // The last `top` of each row. Only lane N touches the Nth.
    u16 row_tops[LANES];
};

// A row is 32 symbols, and only lane N touches the Nth. Each word is the symbol's count times COUNTED, plus its `top`:
// where its share ends. The last symbol's share runs to the end of the interval, so it has no top, and that is written
// as zero. A 33rd symbol thus needs no second row: its count is what the others leave of the total.
constexpr u32 COUNTED = 1 << 16;

template <u32 ROWS>
struct Model {
    Head head;
    u32 rows[ROWS][LANES];
};

__device__ constexpr u32 rows_for(u32 symbols) { return (symbols + LANES - 2) / LANES; }

// A model whose number of symbols is fixed.
template <u32 SYMBOLS>
struct Symbols : Model<rows_for(SYMBOLS)> {};

// Works out the shares of the model that begins with `head`. It is rare, so it is kept out of the loop over points.
__device__ __noinline__ void reshare(Head& head, u32 symbols) {
    const auto rows = reinterpret_cast<u32(*)[LANES]>(&head + 1);
    const bool unused = head.cycle == 0;
    const u32 cycle = unused ? (symbols + 6) / 2 : min(5 * head.cycle / 4, 8 * (symbols + 6));
    u32 total = unused ? symbols : head.total + head.cycle;
    const u32 halve = total > 1 << SYMBOL_BITS;
    if (halve) {
        u32 before = 0, after = 0;
#pragma unroll 1
        for (u32 row = 0; row < rows_for(symbols); ++row) {
            const u32 count = rows[row][lane()] / COUNTED;
            before += count;
            after += (count + 1) / 2;
        }
        total = whole_sum(after) + (total - whole_sum(before) + 1) / 2;
    }
    const u32 scale = 0x80000000u / total;
    u32 earlier = 0;
#pragma unroll 1
    for (u32 row = 0; row < rows_for(symbols); ++row) {
        const u32 symbol = row * LANES + lane();
        const u32 count = unused ? symbol < symbols : (rows[row][lane()] / COUNTED + halve) >> halve;
        const u32 sum = earlier + running_sum(count);
        const u32 top = symbol + 1 < symbols ? scale * sum >> (31 - SYMBOL_BITS) : 0;
        rows[row][lane()] = count * COUNTED + top;
        const u32 row_top = Spread<u32>{top}[LANES - 1];
        if (lane() == row) head.row_tops[row] = u16(row_top);
        earlier = Spread<u32>{sum}[LANES - 1];
    }
    head.until = head.cycle = cycle;
    head.total = total;
}

// A choice between two.
struct alignas(16) Odds {
    // The share of a zero.
    u32 share;
    u32 until, zeros;
    u16 total, cycle;

    __device__ void reshare() {
        if (cycle == 0) {
            *this = {1 << (BIT_BITS - 1), 4, 1, 2, 4};
            return;
        }
        total += cycle;
        if (total > 1 << BIT_BITS) {
            total = (total + 1) / 2;
            zeros = (zeros + 1) / 2;
            total += zeros == total;
        }
        share = zeros * (0x80000000u / total) >> (31 - BIT_BITS);
        until = cycle = min(5 * cycle / 4, 64);
    }
};

}  // namespace laz
