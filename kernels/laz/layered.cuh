// Point formats 6 to 10, with versions 3 and 4 of each coder. Each layer is a stream of its own, so only those that
// are wanted are decoded. One that is empty holds a field that never changes.
//
// Each of the four scanner channels has its own models and predictors. A channel begins from the point before its first.

namespace laz {

struct LayeredPoint {
    Position at;
    // `flags` is the record's byte, less the channel.
    u32 intensity, number, returns, flags, channel, classification, user_data, angle, source;
    u64 time;
    Colour colour;
    u32 infrared;

    __device__ Fields fields() const {
        return {at.x, at.y, at.z, intensity, number, returns, classification, angle, user_data, source,
                flags & 1, flags >> 1 & 1, flags >> 2 & 1, flags >> 3 & 1, channel, flags >> 4 & 1, flags >> 5,
                gf::from_bits(time), colour.red, colour.green, colour.blue, infrared};
    }
};

// What a channel predicts from.
struct Channel {
    LayeredPoint point;
    u32 new_pulse;
    Positions positions;
    Spread<u32> intensities;
    Times times;

    __device__ static Channel from(const LayeredPoint& point) {
        return {point, 0, {{}, {point.at.z}}, {point.intensity}, {{point.time}}};
    }

    // Copies what the wanted layers use.
    __device__ __forceinline__ void take(const Channel& other) {
        const LayeredPoint& last = other.point;
        point.at = last.at;
        point.number = agreed(last.number);
        point.returns = agreed(last.returns);
        new_pulse = agreed(other.new_pulse);
        positions = other.positions;
        if (wanted(CLASS)) point.classification = agreed(last.classification);
        if (wanted(FLAGS)) point.flags = agreed(last.flags);
        if (wanted(INTENSITY)) point.intensity = last.intensity, intensities = other.intensities;
        if (wanted(ANGLE)) point.angle = last.angle;
        if (wanted(USER)) point.user_data = agreed(last.user_data);
        if (wanted(SOURCE)) point.source = last.source;
        if (wanted(TIME)) {
            point.time = last.time;
            times = other.times;
            times.current = {times.current.time, agreed(times.current.step), agreed(times.current.outliers)};
            times.number = agreed(times.number), times.newest = agreed(times.newest);
        }
    }
};

// The last colour or infrared of each channel, one in each of the first four lanes.
//
// Version 3 tells these coders the channel only at a point where it changes, and otherwise says 0. On coming back to a
// channel that it has met, it also predicts from, and overwrites, the colour of the one that it leaves.
struct Palette {
    // Whose models code this point, and whose last colour it follows.
    u32 channel, follows;
    u32 met;
    Spread<u32> red, green, blue, infrared;

    __device__ __forceinline__ void turn_to(u32 next, bool version_3) {
        const bool first_time = !(met >> next & 1);
        if (first_time) {
            red.set(next, red[channel]), green.set(next, green[channel]), blue.set(next, blue[channel]);
            infrared.set(next, infrared[channel]);
        }
        follows = version_3 && !first_time ? channel : next;
        channel = next;
        met |= 1 << next;
    }
};

struct Layered : Channel {
    const PackedChunk& chunk;
    u8* scratch;
    // The channels that are not the current one. It is indexed, so it lives in memory, apart from all the rest.
    Channel* resting;
    u32 met;
    Palette palette;
    Stream streams[LAYERS];

    __device__ __forceinline__ bool open(bool several_points) {
        const u8* const record = chunk.record;
        const u32 channel = record[15] >> 4 & 3, flags = record[15] & 15 | record[15] >> 6 << 4;
        static_cast<Channel&>(*this) = from({chunk.position(), chunk.two(12), record[14] & 15u, u32(record[14] >> 4), flags, channel,
                                             record[16], record[17], chunk.two(18), chunk.two(20), chunk.eight(22),
                                             chunk.colour(30), chunk.two(36)});
        met = 1 << channel;
        palette = {channel, channel, met, {point.colour.red}, {point.colour.green}, {point.colour.blue}, {point.infrared}};
        bool sound = true;
#pragma unroll
        for (u32 layer = 0; layer < LAYERS; ++layer) {
            const bool used = chunk.has(layer) || (layer == XY && several_points);
            if (wanted(layer) && used) sound &= chunk.open(streams[layer], layer);
        }
        if (!several_points) return true;
        clear_models<XY, COLOUR>(channel);
        if (wanted(COLOUR) || wanted(INFRARED)) {
            for (u32 other = 0; other < CHANNELS; ++other) clear_models<COLOUR, LAYERS>(other);
        }
        return sound;
    }

    __device__ __forceinline__ bool next() {
        Stream& xy = streams[XY];
        const u32 changed = xy.symbol(models<XY>().changed[(point.number == 1) + 2 * (point.number >= point.returns) + 4 * new_pulse]);
        if (changed & NEW_CHANNEL) change_channel((point.channel + xy.symbol(models<XY>().channel) + 1) % CHANNELS);
        new_pulse = (changed & NEW_PULSE) != 0;
        if (changed & NEW_RETURNS) point.returns = xy.symbol(models<XY>().returns[point.returns]);
        point.number = next_number(changed & NUMBER);

        const u32 kind = 2 * LAYERED_KINDS[point.returns][point.number] + new_pulse;
        const u32 step_size = positions.step(xy, models<XY>().steps, kind, point.returns == 1, point.at);
        if (has(HEIGHT)) point.at.z = positions.height(streams[HEIGHT], models<HEIGHT>(), point.number, point.returns, step_size);

        const u32 first_or_last = 2 * (point.number == 1) + (point.number >= point.returns);
        if (has(CLASS)) {
            point.classification = streams[CLASS].symbol(models<CLASS>().after[point.classification % 32 * 2 + (first_or_last == 3)]);
        }
        if (has(FLAGS)) point.flags = streams[FLAGS].symbol(models<FLAGS>().after[point.flags]);
        if (has(INTENSITY)) {
            const u32 like = 2 * first_or_last + new_pulse;
            point.intensity = u16(intensities[like] + models<INTENSITY>().difference(streams[INTENSITY], first_or_last));
            intensities.set(like, point.intensity);
        }
        if (has(ANGLE) && changed & NEW_ANGLE) point.angle += models<ANGLE>().difference(streams[ANGLE], new_pulse);
        if (has(USER)) point.user_data = streams[USER].symbol(models<USER>().after[point.user_data / 4]);
        if (has(SOURCE) && changed & NEW_SOURCE) point.source += models<SOURCE>().difference(streams[SOURCE], 0);
        if (has(TIME) && new_pulse) {
            if (!times.next(streams[TIME], models<TIME>())) return false;
            point.time = times.current.time;
        }
        if (has(COLOUR) || has(INFRARED)) next_colours(changed & NEW_CHANNEL);
        return true;
    }

    __device__ __forceinline__ Fault close() const {
        bool overran = false;
#pragma unroll
        for (u32 layer = 0; layer < LAYERS; ++layer) overran |= has(layer) && streams[layer].overran();
        return overran ? BYTES_END_FIRST : SOUND;
    }

private:
    __device__ __forceinline__ bool has(u32 layer) const { return wanted(layer) && streams[layer].is_open(); }

    template <u32 LAYER>
    __device__ __forceinline__ ModelsOf<LAYER>& models() const {
        const u32 channel = LAYER < COLOUR ? point.channel : palette.channel;
        return *reinterpret_cast<ModelsOf<LAYER>*>(scratch + channel * CHANNEL_BYTES + MODELS_AT<LAYER>);
    }

    template <u32 FIRST, u32 END>
    __device__ __forceinline__ void clear_models(u32 channel) const {
        clear(scratch + channel * CHANNEL_BYTES + MODELS_AT<FIRST>, MODELS_AT<END> - MODELS_AT<FIRST>);
    }

    __device__ __forceinline__ void change_channel(u32 channel) {
        resting[point.channel].take(*this);
        point.channel = channel;
        if (met >> channel & 1) return take(resting[channel]);
        met |= 1 << channel;
        take(from(point));
        clear_models<XY, COLOUR>(channel);
    }

    // The return's number is the same, one more, one less, or coded.
    __device__ __forceinline__ u32 next_number(u32 how) {
        if (how < 3) return (point.number + (how == 2 ? 15 : how)) % 16;
        if (new_pulse) return streams[XY].symbol(models<XY>().number[point.number]);
        return (point.number + streams[XY].symbol(models<XY>().number_in_pulse) + 2) % 16;
    }

    __device__ __forceinline__ void next_colours(bool new_channel) {
        const bool version_3 = chunk.version == 3;
        palette.turn_to(version_3 && !new_channel ? 0 : point.channel, version_3);
        const u32 follows = palette.follows;
        if (has(COLOUR)) {
            point.colour = models<COLOUR>().next(streams[COLOUR], {palette.red[follows], palette.green[follows], palette.blue[follows]});
            palette.red.set(follows, point.colour.red), palette.green.set(follows, point.colour.green);
            palette.blue.set(follows, point.colour.blue);
        }
        if (has(INFRARED)) {
            point.infrared = models<INFRARED>().next(streams[INFRARED], palette.infrared[follows]);
            palette.infrared.set(follows, point.infrared);
        }
    }
};

}  // namespace laz
