// What a kernel that decodes chunks into columns is launched with: a warp for each chunk.
//
// The source that brings the kernel defines:
//   GF_COLUMN_COUNT   how many columns it writes
//   GF_SCRATCH_BYTES  the working space of one warp

namespace gf {

// Each block takes some of a processor's shared memory, used or not, and the driver may leave room for only eight.
constexpr u32 WARPS_A_BLOCK = 4;

// As in src/source/points/device_decoder.rs.
struct ChunkEntry {
    // Where the chunk is among the compressed bytes, and where its points go in the columns.
    u64 start, first_row;
    u32 points;
    // The kernel leaves this zero for a sound chunk. Any other number means something to the source.
    u32 fault;
};

struct DecodeLaunch {
    u64 count;
    ChunkEntry* chunk_table;
    const u8* chunks;
    u8* scratch;
    void* columns[GF_COLUMN_COUNT];
};

}  // namespace gf
