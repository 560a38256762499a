// The arithmetic decoder of one run of bytes.
//
// Whatever the bytes are, `value` stays below `length`, so each step finds a symbol that its model has and leaves an
// interval that is not empty. Damage therefore gives wrong symbols, and never a wild index or an endless loop.

namespace laz {

// What can be found wrong with a chunk. src/source/formats/las/packer.rs has the words for each.
enum Fault : u32 { SOUND, BYTES_END_FIRST, POINTS_END_FIRST, SENSELESS };

struct Stream {
    const u8* bytes;
    // `at` counts on past `end`, but no byte beyond that one is read.
    u32 at, end;
    // The byte at `at`, which is loaded before it is needed.
    u32 ahead;
    // The interval's length, and the code's place in it. The length is zero until the stream is opened.
    u32 length, value;

    // False if no encoder could have written its first bytes.
    __device__ bool open(const u8* chunk, u32 start, u32 stop) {
        *this = {chunk, start, stop, chunk[start], ~0u, 0};
        for (int count = 0; count < 4; ++count) take_byte();
        return value < length;
    }

    __device__ bool is_open() const { return length != 0; }

    __device__ bool overran() const { return at > end; }

    template <u32 SYMBOLS>
    __device__ __forceinline__ u32 symbol(Symbols<SYMBOLS>& model) {
        return symbol(model, SYMBOLS);
    }

    // The symbol whose share holds `value`. Each lane takes one top from it: what is left is less than `value` for the
    // tops below it, equal where there is no top, and wraps round to more for the tops above.
    template <u32 ROWS>
    __device__ __forceinline__ u32 symbol(Model<ROWS>& model, u32 symbols) {
        u32 until = model.head.until, first = first_look(model);
        load_now(first);
        if (until == 0) {
            reshare(model.head, symbols);
            until = model.head.until;
            first = first_look(model);
        }
        const u32 less_unit = -(length >> SYMBOL_BITS);
        u32 row = 0, word = first, past_bottom = value;
        if (ROWS > 1) {
            const Spread<u32> left = {value + first * less_unit};
            row = __popc(__ballot_sync(ALL_LANES, left.mine < value));
            word = model.rows[row][lane()];
            past_bottom = min(past_bottom, left[row - 1]);
        }
        const Spread<u32> left = {value + word % COUNTED * less_unit};
        const u32 column = __popc(__ballot_sync(ALL_LANES, left.mine < value));
        if (lane() == column) model.rows[row][lane()] = word + COUNTED;
        model.head.until = until - 1;

        past_bottom = min(past_bottom, left[column - 1]);
        length = past_bottom - max(left[column], value - length);
        value = past_bottom;
        widen();
        return row * LANES + column;
    }

    __device__ __forceinline__ u32 bit(Odds& model) {
        Odds odds = model;
        __syncwarp();
        if (odds.until == 0) odds.reshare();
        const u32 split = odds.share * (length >> BIT_BITS), bit = value >= split;
        length = bit ? length - split : split;
        value = bit ? value - split : value;
        odds.zeros += !bit;
        odds.until -= 1;
        model = odds;
        widen();
        return bit;
    }

    // From 1 to 32 bits that have no model.
    __device__ __forceinline__ u32 raw(u32 bits) {
        if (bits <= 19) return few_raw(bits);
        const u32 low = u16(few_raw(16));
        return few_raw(bits - 16) << 16 | low;
    }

private:
    // This lane's part of the first search: of the rows, or of the only row.
    template <u32 ROWS>
    __device__ static u32 first_look(const Model<ROWS>& model) {
        return ROWS > 1 ? model.head.row_tops[lane()] : model.rows[0][lane()];
    }

    __device__ __forceinline__ u32 few_raw(u32 bits) {
        length >>= bits;
        const u32 number = value / length;
        value -= number * length;
        widen();
        return number;
    }

    __device__ __forceinline__ void widen() {
#pragma unroll 1
        for (; length < 1 << 24; length <<= 8) take_byte();
    }

    __device__ __forceinline__ void take_byte() {
        value = value << 8 | ahead;
        ahead = bytes[min(++at, end)];
    }
};

}  // namespace laz
