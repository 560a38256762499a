// Point formats 0 to 3, with version 2 of each coder. One stream holds every field, so all must be decoded.

namespace laz {

// The kind of a return, by how many its pulse has and then its number.
__constant__ u8 POINTWISE_KINDS[8][8] = {
    {15, 14, 13, 12, 11, 10, 9, 8},
    {14, 0, 1, 3, 6, 10, 10, 9},
    {13, 1, 2, 4, 7, 11, 11, 10},
    {12, 3, 4, 5, 8, 12, 12, 11},
    {11, 6, 7, 8, 9, 13, 13, 12},
    {10, 10, 11, 12, 13, 14, 14, 13},
    {9, 10, 11, 12, 13, 14, 15, 14},
    {8, 9, 10, 11, 12, 13, 14, 15},
};

struct PointwiseModels {
    Symbols<64> changed;
    // Each by the last point's value; the angle's by the scan's direction.
    Symbols<256> returns[256], classes[256], user_data[256], angle[2];
    Integer<16, 4> intensity;
    Integer<16, 1> source;
    StepModels steps;
    HeightModels height;
    TimeModels<1> time;
    ColourModels colour;
};

struct PointwisePoint {
    Position at;
    // `returns` and `classes` are the record's two bytes of bit fields.
    u32 intensity, returns, classes, angle, user_data, source;
    u64 time;
    Colour colour;

    __device__ Fields fields() const {
        const u32 overlap = (classes & 31) == 12;
        return {at.x, at.y, at.z, intensity, returns & 7, returns >> 3 & 7, classes & 31, u32(i8(angle)), user_data, source,
                classes >> 5 & 1, classes >> 6 & 1, classes >> 7, overlap, 0, returns >> 6 & 1, returns >> 7,
                gf::from_bits(time), colour.red, colour.green, colour.blue, 0};
    }
};

struct Pointwise {
    const PackedChunk& chunk;
    PointwiseModels& models;
    bool has_time, has_colour;
    Stream stream;
    PointwisePoint point;
    Positions positions;
    Spread<u32> intensities;
    Times times;

    // The predictors of z and intensity start from zero, not from the first point.
    __device__ __forceinline__ bool open(bool several_points) {
        has_time = chunk.format & 1;
        has_colour = chunk.format & 2;
        const u8* const record = chunk.record;
        point = {chunk.position(), chunk.two(12), record[14], record[15], record[16], record[17], chunk.two(18),
                 chunk.eight(20), chunk.colour(has_time ? 28 : 20)};
        times.current.time = point.time;
        if (several_points) clear(reinterpret_cast<u8*>(&models), sizeof models);
        return chunk.open(stream, XY) || !several_points;
    }

    __device__ __forceinline__ bool next() {
        enum { NEW_SOURCE = 1, NEW_USER_DATA = 2, NEW_ANGLE = 4, NEW_CLASS = 8, NEW_INTENSITY = 16, NEW_RETURNS = 32 };
        const u32 changed = stream.symbol(models.changed);
        if (changed & NEW_RETURNS) point.returns = stream.symbol(models.returns[point.returns]);
        const u32 number = point.returns & 7, returns = point.returns >> 3 & 7, kind = POINTWISE_KINDS[returns][number];

        point.intensity = intensities[kind];
        if (changed & NEW_INTENSITY) {
            point.intensity = u16(point.intensity + models.intensity.difference(stream, min(kind, 3u)));
            intensities.set(kind, point.intensity);
        }
        if (changed & NEW_CLASS) point.classes = stream.symbol(models.classes[point.classes]);
        if (changed & NEW_ANGLE) point.angle += stream.symbol(models.angle[point.returns >> 6 & 1]);
        if (changed & NEW_USER_DATA) point.user_data = stream.symbol(models.user_data[point.user_data]);
        if (changed & NEW_SOURCE) point.source += models.source.difference(stream, 0);

        const u32 step_size = positions.step(stream, models.steps, kind, returns == 1, point.at);
        point.at.z = positions.height(stream, models.height, number, returns, step_size);
        if (has_time && !times.next(stream, models.time)) return false;
        point.time = times.current.time;
        if (has_colour) point.colour = models.colour.next(stream, point.colour);
        return true;
    }

    __device__ Fault close() const {
        return stream.overran() ? BYTES_END_FIRST : chunk.exact && stream.at < stream.end ? POINTS_END_FIRST : SOUND;
    }
};

}  // namespace laz
