// A chunk's LAS records as the encoder reads them, and what a file's header must know of them.

namespace laz {

struct Record {
    Position at;
    // `flags` is the record's byte, less the channel.
    u32 intensity, number, returns, flags, channel, classification, user_data, angle, source;
    u64 time;
    Colour colour;
    u32 infrared;

    // Every field of a record is aligned to two bytes. The compiler drops the loads of those that are not used.
    __device__ __forceinline__ static Record load(const u8* records, u32 row) {
        const u16* const halves = reinterpret_cast<const u16*>(records + row * GF_LAZ_RECORD_BYTES);
        const auto two = [&](u32 at) { return at < GF_LAZ_RECORD_BYTES ? u32(halves[at / 2]) : 0; };
        const auto four = [&](u32 at) { return two(at) | two(at + 2) << 16; };
        const u32 returns = two(14) & 255, flags = two(14) >> 8;
        return {{four(0), four(4), four(8)}, two(12), returns & 15, returns >> 4, flags & 15 | flags >> 6 << 4, flags >> 4 & 3,
                two(16) & 255, two(16) >> 8, two(18), two(20), four(22) | u64(four(26)) << 32,
                {two(30), two(32), two(34)}, two(36)};
    }
};

// As in src/source/points/device_encoder.rs. The host sets `points`, and the kernel the rest.
struct EncodedChunk {
    u32 points;
    // Zero if the chunk had too little room, and its records are as they were.
    u32 bytes;
    u32 by_return[16];
    // The least and greatest of x, y and z, and of the times that are neither zero nor NaN.
    i32 ranges[3][2];
    double times[2];
};

template <class T, class Choice>
__device__ __forceinline__ T among_lanes(T value, Choice choice) {
#pragma unroll
    for (u32 distance = 1; distance < LANES; distance *= 2) value = choice(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}

// `by_return` is 16 words of shared memory.
__device__ inline void summarise(const u8* records, u32* by_return, EncodedChunk& chunk) {
    const auto least = [](auto a, auto b) { return b < a ? b : a; };
    const auto greatest = [](auto a, auto b) { return b > a ? b : a; };
    const double infinity = gf::from_bits(0x7ffull << 52);
    const i32 most = 0x7fffffff;
    i32 ranges[3][2] = {{most, ~most}, {most, ~most}, {most, ~most}};
    double earliest = infinity, latest = -infinity;
    if (lane() < 16) by_return[lane()] = 0;
    __syncwarp();
    const u32 points = chunk.points;
    for (u32 row = lane(); row < points; row += LANES) {
        const Record point = Record::load(records, row);
        const i32 at[3] = {i32(point.at.x), i32(point.at.y), i32(point.at.z)};
#pragma unroll
        for (u32 axis = 0; axis < 3; ++axis) {
            ranges[axis][0] = least(ranges[axis][0], at[axis]);
            ranges[axis][1] = greatest(ranges[axis][1], at[axis]);
        }
        const double time = gf::from_bits(point.time);
        if (time != 0.0) earliest = least(earliest, time), latest = greatest(latest, time);
        atomicAdd(&by_return[point.number], 1);
    }
    __syncwarp();
    if (lane() < 16) chunk.by_return[lane()] = by_return[lane()];
#pragma unroll
    for (u32 axis = 0; axis < 3; ++axis) {
        const i32 low = among_lanes(ranges[axis][0], least), high = among_lanes(ranges[axis][1], greatest);
        if (lane() == 0) chunk.ranges[axis][0] = low, chunk.ranges[axis][1] = high;
    }
    earliest = among_lanes(earliest, least), latest = among_lanes(latest, greatest);
    if (lane() == 0) chunk.times[0] = earliest, chunk.times[1] = latest;
}

}  // namespace laz
