// The entry point that encodes LAZ: a block of one warp for each chunk.
//
// Each chunk has a slot, which holds its LAS records. The compressed chunk takes their place. If it would not fit, or a
// layer outgrows its room, the records are left as they are, for the host to compress.
//
// src/source/formats/las/device_encoder.rs defines the job:
//   GF_LAZ_RECORD_BYTES   the size of a record
//   GF_LAZ_CHUNK_POINTS   how many records a slot has room for
//   GF_SCRATCH_BYTES      the working space of one chunk: its models, and then its layers

namespace laz {

struct EncodeLaunch {
    EncodedChunk* chunk_table;
    u8 *slots, *scratch;
};

constexpr u32 SLOT_BYTES = GF_LAZ_CHUNK_POINTS * GF_LAZ_RECORD_BYTES, MODEL_BYTES = CHANNELS * CHANNEL_BYTES;
static_assert(MODEL_BYTES + bytes_at(LAYERS) <= GF_SCRATCH_BYTES, "the host plans for less working space");

__device__ inline void copy(u8* __restrict__ to, const u8* __restrict__ from, u32 bytes) {
#pragma unroll 16
    for (u32 at = lane(); at < bytes; at += LANES) to[at] = from[at];
}

// A chunk is its first record, its number of points, the size of each layer, and then the layers.
// Returns its size, or zero if it has too little room.
__device__ inline u32 assemble(u8* slot, u32 points, Coder coder, u32 needed) {
    const u32 layers = __popc(GF_LAZ_LAYERS), head_bytes = GF_LAZ_RECORD_BYTES + 4 * (1 + layers);
    const bool is_needed = among_lanes(needed, [](u32 a, u32 b) { return a | b; }) >> lane() & 1;
    if (is_needed) coder.finish();
    const Spread<u32> sizes = {is_needed ? coder.size() : 0}, ends = {head_bytes + running_sum(sizes.mine)};
    const u32 bytes = ends[LANES - 1];
    if (__ballot_sync(ALL_LANES, is_needed && coder.overflowed()) || bytes > SLOT_BYTES) return 0;
    __syncwarp();

    const u32 size_before = sizes[lane() - 1], word = lane() == 0 ? points : size_before;
    for (u32 byte = 0; byte < 4 && lane() <= layers; ++byte) slot[GF_LAZ_RECORD_BYTES + 4 * lane() + byte] = u8(word >> 8 * byte);
#pragma unroll 1
    for (u32 layer = 0; layer < layers; ++layer) {
        const u64 from = Spread<u64>{reinterpret_cast<u64>(coder.bytes + 1)}[layer];
        const u32 size = sizes[layer], end = ends[layer];
        copy(slot + end - size, reinterpret_cast<const u8*>(from), size);
    }
    return bytes;
}

}  // namespace laz

extern "C" __global__ void __launch_bounds__(laz::LANES, 16) gf_encode(const laz::EncodeLaunch launch) {
    __shared__ laz::Workspace shared;
    laz::EncodedChunk& chunk = launch.chunk_table[blockIdx.x];
    u8* const slot = launch.slots + u64(blockIdx.x) * laz::SLOT_BYTES;
    u8* const scratch = launch.scratch + u64(blockIdx.x) * GF_SCRATCH_BYTES;
    const u32 points = chunk.points;
    laz::summarise(slot, shared.by_return, chunk);

    laz::LayeredEncoder encoder = {slot, scratch, shared, laz::Coders::into(shared.queues, scratch + laz::MODEL_BYTES)};
    encoder.open();
#pragma unroll 1
    for (u32 start = 1; start < points; start += laz::LANES) encoder.encode(start, points);
    const u32 bytes = laz::assemble(slot, points, encoder.coders.coder, encoder.needed);
    if (laz::lane() == 0) chunk.bytes = bytes;
}
