// The entry point that decodes LAZ: a warp for each chunk.

static_assert(sizeof(laz::PackedChunk) == GF_LAZ_HEAD_BYTES, "the host writes another head");
static_assert(sizeof(laz::PointwiseModels) == GF_LAZ_POINTWISE_BYTES, "the host plans for other models");
static_assert(laz::CHANNELS * laz::CHANNEL_BYTES == GF_LAZ_LAYERED_BYTES, "the host plans for other models");

extern "C" __global__ void __launch_bounds__(gf::WARPS_A_BLOCK * laz::LANES, GF_LAZ_WARPS / gf::WARPS_A_BLOCK)
gf_decode(const gf::DecodeLaunch launch) {
    const u32 number = blockIdx.x * gf::WARPS_A_BLOCK + laz::agreed(threadIdx.x / laz::LANES);
    if (number >= launch.count) return;
    const gf::ChunkEntry entry = launch.chunk_table[number];
    const laz::PackedChunk& chunk = *reinterpret_cast<const laz::PackedChunk*>(launch.chunks + entry.start);
    u8* const scratch = launch.scratch + u64(number) * GF_SCRATCH_BYTES;
    laz::Fault fault = laz::SENSELESS;
    if (GF_LAZ_LAYERED && chunk.format >= 6) {
        laz::Channel resting[laz::CHANNELS];
        laz::Layered decoder = {{}, chunk, scratch, resting};
        fault = laz::decode_chunk(decoder, launch, entry);
    } else if (GF_LAZ_POINTWISE) {
        laz::Pointwise decoder = {chunk, *reinterpret_cast<laz::PointwiseModels*>(scratch)};
        fault = laz::decode_chunk(decoder, launch, entry);
    }
    if (laz::lane() == 0) launch.chunk_table[number].fault = fault;
}
