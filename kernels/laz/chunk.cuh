// A chunk as the host sends it, and the columns that it becomes.
//
// src/source/formats/las/device_decoder.rs defines the job:
//   GF_LAZ_COLUMNS(EACH)  EACH(number, type, name in `Fields`)
//   GF_LAZ_WARPS          how many warps a processor should have room for
//   GF_LAZ_POINTWISE      whether there may be chunks of formats 0 to 3
//   GF_LAZ_LAYERED        whether there may be chunks of formats 6 to 10

namespace laz {

// As in src/source/formats/las/packer.rs. The layers that are wanted follow it, and then one spare byte.
struct PackedChunk {
    u32 format, version;
    // Whether a pointwise chunk must use all of its bytes.
    u32 exact;
    // Where each layer begins, counted from the packed chunk's start, and where the last ends.
    u32 starts[LAYERS + 1];
    // The first point is stored as it is in LAS.
    u8 record[44];

    __device__ bool has(u32 layer) const { return starts[layer + 1] > starts[layer]; }

    __device__ bool open(Stream& stream, u32 layer) const {
        return stream.open(reinterpret_cast<const u8*>(this), starts[layer], starts[layer + 1]);
    }

    __device__ u32 two(u32 at) const { return record[at] | record[at + 1] << 8; }
    __device__ u32 four(u32 at) const { return two(at) | two(at + 2) << 16; }
    __device__ u64 eight(u32 at) const { return four(at) | u64(four(at + 4)) << 32; }
    __device__ Position position() const { return {four(0), four(4), four(8)}; }
    __device__ Colour colour(u32 at) const { return {two(at), two(at + 2), two(at + 4)}; }
};

// Every standard field, named as its column is. The compiler drops the work for those that are not written.
struct Fields {
    u32 x, y, z, intensity, return_number, number_of_returns, classification, scan_angle, user_data, point_source_id;
    u32 synthetic, key_point, withheld, overlap, scanner_channel, scan_direction_flag, edge_of_flight_line;
    double gps_time;
    u32 red, green, blue, nir;
};

// Lane N keeps the Nth of each 32 points, so that the warp writes whole lines of memory.
template <class Decoder>
__device__ __forceinline__ Fault decode_chunk(Decoder& decoder, const gf::DecodeLaunch& launch, const gf::ChunkEntry entry) {
    if (!decoder.open(entry.points > 1)) return SENSELESS;
    auto kept = decoder.point;
    for (u32 start = 0; start < entry.points; start += LANES) {
        const u32 count = min(entry.points - start, +LANES);
#pragma unroll 1
        for (u32 at = start == 0; at < count; ++at) {
            if (!decoder.next()) return SENSELESS;
            if (lane() == at) kept = decoder.point;
        }
        const Fields fields = kept.fields();
#define GF_LAZ_WRITE(N, T, NAME) static_cast<T*>(launch.columns[N])[entry.first_row + start + lane()] = T(fields.NAME);
        if (lane() < count) {
            GF_LAZ_COLUMNS(GF_LAZ_WRITE)
        }
    }
    return decoder.close();
}

}  // namespace laz
