// The entry point that decodes LAZ: a warp for each chunk.

static_assert(sizeof(laz::Packet) == GF_LAZ_HEAD_BYTES, "the host writes another packet");
static_assert(sizeof(laz::PointwiseModels) == GF_LAZ_POINTWISE_BYTES, "the host plans for other models");
static_assert(laz::CHANNELS * laz::CHANNEL_BYTES == GF_LAZ_LAYERED_BYTES, "the host plans for other models");

extern "C" __global__ void __launch_bounds__(gf::WARPS_A_BLOCK * laz::LANES, GF_LAZ_WARPS / gf::WARPS_A_BLOCK)
gf_unpack(const gf::Unpacking launch) {
    const u32 number = blockIdx.x * gf::WARPS_A_BLOCK + laz::agreed(threadIdx.x / laz::LANES);
    if (number >= launch.count) return;
    const gf::Parcel parcel = launch.parcels[number];
    const laz::Packet& packet = *reinterpret_cast<const laz::Packet*>(launch.packets + parcel.start);
    u8* const scratch = launch.scratch + u64(number) * GF_SCRATCH_BYTES;
    laz::Fault fault = laz::SENSELESS;
    if (GF_LAZ_LAYERED && packet.format >= 6) {
        laz::Channel resting[laz::CHANNELS];
        laz::Layered decoder = {{}, packet, scratch, resting};
        fault = laz::unpack(decoder, launch, parcel);
    } else if (GF_LAZ_POINTWISE) {
        laz::Pointwise decoder = {packet, *reinterpret_cast<laz::PointwiseModels*>(scratch)};
        fault = laz::unpack(decoder, launch, parcel);
    }
    if (laz::lane() == 0) launch.parcels[number].fault = fault;
}
