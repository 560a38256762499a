// What a kernel that unpacks packets into columns is launched with: a warp for each packet.
//
// The source that brings the kernel defines:
//   GF_COLUMN_COUNT   how many columns it writes
//   GF_SCRATCH_BYTES  the working space of one warp

namespace gf {

// Each block takes some of a processor's shared memory, used or not, and the driver may leave room for only eight.
constexpr u32 WARPS_A_BLOCK = 4;

// As in src/cuda/unpack.rs.
struct Parcel {
    // Where the packet is among all the packets, and where its points go in the columns.
    u64 start, first_row;
    u32 points;
    // The kernel leaves this zero for a sound packet. Any other number means something to the source.
    u32 fault;
};

struct Unpacking {
    u64 count;
    Parcel* parcels;
    const u8* packets;
    u8* scratch;
    void* columns[GF_COLUMN_COUNT];
};

}  // namespace gf
