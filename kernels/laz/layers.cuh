// The layers of point formats 6 to 10, and their models. The decoder and the encoder share them.
//
//   GF_LAZ_LAYERS  a bit for each layer that is decoded or encoded

namespace laz {

// In the order of the file. A pointwise chunk has only the first, which then holds everything.
enum Layer : u32 { XY, HEIGHT, CLASS, FLAGS, INTENSITY, ANGLE, USER, SOURCE, TIME, COLOUR, INFRARED, LAYERS };

// The parts of a point's first symbol, which says how the point differs from the last of its channel.
enum Change : u32 { NUMBER = 3, NEW_RETURNS = 4, NEW_ANGLE = 8, NEW_PULSE = 16, NEW_SOURCE = 32, NEW_CHANNEL = 64 };

constexpr u32 CHANNELS = 4;

// The kind of a return, by how many its pulse has and then its number.
__constant__ u8 LAYERED_KINDS[16][16] = {
    {0, 1, 2, 3, 4, 5, 3, 4, 4, 5, 5, 5, 5, 5, 5, 5},
    {1, 0, 1, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3},
    {2, 1, 2, 4, 4, 4, 4, 4, 4, 4, 4, 3, 3, 3, 3, 3},
    {3, 3, 4, 5, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4},
    {4, 3, 4, 4, 5, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4},
    {5, 3, 4, 4, 4, 5, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4},
    {3, 3, 4, 4, 4, 4, 5, 4, 4, 4, 4, 4, 4, 4, 4, 4},
    {4, 3, 4, 4, 4, 4, 4, 5, 4, 4, 4, 4, 4, 4, 4, 4},
    {4, 3, 4, 4, 4, 4, 4, 4, 5, 4, 4, 4, 4, 4, 4, 4},
    {5, 3, 4, 4, 4, 4, 4, 4, 4, 5, 4, 4, 4, 4, 4, 4},
    {5, 3, 4, 4, 4, 4, 4, 4, 4, 4, 5, 4, 4, 4, 4, 4},
    {5, 3, 3, 4, 4, 4, 4, 4, 4, 4, 4, 5, 5, 4, 4, 4},
    {5, 3, 3, 4, 4, 4, 4, 4, 4, 4, 4, 5, 5, 5, 4, 4},
    {5, 3, 3, 4, 4, 4, 4, 4, 4, 4, 4, 4, 5, 5, 5, 4},
    {5, 3, 3, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 5, 5, 5},
    {5, 3, 3, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 5, 5},
};

// The models of one layer of one channel. Arrays are indexed by something of the last point.
template <u32 LAYER> struct ModelsOf;
template <> struct ModelsOf<XY> {
    Symbols<128> changed[8];
    Symbols<3> channel;
    Symbols<16> returns[16], number[16];
    Symbols<13> number_in_pulse;
    StepModels steps;
};
template <> struct ModelsOf<HEIGHT> : HeightModels {};
template <> struct ModelsOf<CLASS> { Symbols<256> after[64]; };
template <> struct ModelsOf<FLAGS> { Symbols<64> after[64]; };
template <> struct ModelsOf<INTENSITY> : Integer<16, 4> {};
template <> struct ModelsOf<ANGLE> : Integer<16, 2> {};
template <> struct ModelsOf<USER> { Symbols<256> after[64]; };
template <> struct ModelsOf<SOURCE> : Integer<16, 1> {};
template <> struct ModelsOf<TIME> : TimeModels<0> {};
template <> struct ModelsOf<COLOUR> : ColourModels {};
template <> struct ModelsOf<INFRARED> : InfraredModels {};

__device__ constexpr bool wanted(u32 layer) { return GF_LAZ_LAYERS >> layer & 1; }

// Where a layer's models begin among those of a channel, which has only the wanted ones.
template <u32 LAYER>
constexpr u32 MODELS_AT = MODELS_AT<LAYER - 1> + (wanted(LAYER - 1) ? sizeof(ModelsOf<LAYER - 1>) : 0);
template <>
constexpr u32 MODELS_AT<0> = 0;

constexpr u32 CHANNEL_BYTES = MODELS_AT<LAYERS>;

}  // namespace laz
