// The arithmetic encoder of one layer, and the queues in which each layer's intervals wait for it.

namespace laz {

// The most intervals that a point has in a layer.
__device__ constexpr u32 most_intervals(u32 layer) {
    constexpr u32 MOST[LAYERS] = {12, 4, 1, 1, 3, 3, 1, 3, 7, 7, 3};
    return wanted(layer) ? MOST[layer] : 0;
}

// The bytes that a layer may take for each point: one more than its fields take in LAS.
__device__ constexpr u32 room_of(u32 layer) {
    constexpr u32 ROOM[LAYERS] = {10, 5, 2, 2, 3, 3, 2, 3, 9, 7, 3};
    return wanted(layer) ? ROOM[layer] : 0;
}

// Where a layer begins among all the queues, and among all the layers' bytes.
__device__ constexpr u32 queue_at(u32 layer) {
    u32 at = 0;
    for (u32 earlier = 0; earlier < layer; ++earlier) at += LANES * most_intervals(earlier);
    return at;
}

__device__ constexpr u32 bytes_at(u32 layer) {
    u32 at = 0;
    for (u32 earlier = 0; earlier < layer; ++earlier) at += GF_LAZ_CHUNK_POINTS * room_of(earlier);
    return at;
}

// One lane runs it alone. It never writes outside its room: it counts on, and the chunk is then given up.
struct Coder {
    // The first byte is a spare one, which precedes the layer.
    u8* bytes;
    u32 room, at;
    // The range's low end, whose 33rd bit is a carry into the bytes before, and the range's length.
    u64 base;
    u32 length;
    // A byte is held back, with any run of 0xFF after it, until no carry can reach it.
    u32 held, run;

    __device__ static Coder into(u8* bytes, u32 room) { return {bytes, room, 0, 0, ~0u, 0, 0}; }

    __device__ __forceinline__ void code(Interval interval) {
        const u32 unit = length >> interval.bits, skipped = interval.bottom * unit;
        base += skipped;
        length = interval.width ? interval.width * unit : length - skipped;
#pragma unroll 1
        for (; length < 1 << 24; length <<= 8) shift_out();
    }

    // A layer ends with four bytes: one or two that lie within the range, and then zeros.
    __device__ void finish() {
        base = length > 1 << 25 ? (base + (1 << 24)) >> 24 << 24 : (base + (1 << 23)) >> 16 << 16;
        // The fifth pushes the fourth out.
        for (int count = 0; count < 5; ++count) shift_out();
    }

    __device__ bool overflowed() const { return at > room; }

    __device__ u32 size() const { return at - 1; }

private:
    __device__ __forceinline__ void shift_out() {
        const u32 top = u32(base >> 24), carry = top >> 8;
        base = u32(base) << 8;
        if (top == 0xFF) {
            ++run;
            return;
        }
        put(held + carry);
#pragma unroll 1
        for (; run > 0; --run) put(0xFF + carry);
        held = top;
    }

    __device__ __forceinline__ void put(u32 byte) {
        if (at < room) bytes[at] = u8(byte);
        ++at;
    }
};

// Lane N has the coder of layer N.
struct Coders {
    // In shared memory.
    Interval* queues;
    Coder coder;
    // Where this lane's queue begins, and its length.
    u32 start;
    Spread<u32> queued;

    __device__ static Coders into(Interval* queues, u8* bytes) {
        Coders coders = {queues, Coder::into(bytes, 0), 0, {0}};
#pragma unroll
        for (u32 layer = 0; layer < LAYERS; ++layer) {
            if (lane() != layer) continue;
            coders.coder = Coder::into(bytes + bytes_at(layer), GF_LAZ_CHUNK_POINTS * room_of(layer));
            coders.start = queue_at(layer);
        }
        return coders;
    }

    // Adds every lane's intervals to a layer's queue, in the order of the lanes.
    template <u32 LAYER, u32 COUNT>
    __device__ __forceinline__ void queue(const Interval (&intervals)[COUNT]) {
        constexpr u32 START = queue_at(LAYER);
        u32 count = 0;
#pragma unroll
        for (u32 number = 0; number < COUNT; ++number) count += intervals[number].bits > 0;
        const u32 end = queued[LAYER] + running_sum(count);
        Interval* next = queues + START + end - count;
#pragma unroll
        for (u32 number = 0; number < COUNT; ++number) {
            if (intervals[number].bits > 0) *next++ = intervals[number];
        }
        queued.set(LAYER, Spread<u32>{end}[LANES - 1]);
    }

    __device__ __forceinline__ void empty_queues() {
        __syncwarp();
#pragma unroll 1
        for (u32 at = start; at < start + queued.mine; ++at) coder.code(queues[at]);
        queued.mine = 0;
        __syncwarp();
    }
};

}  // namespace laz
