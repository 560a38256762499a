// Point formats 6 to 8, with version 3 of each coder: what kernels/laz/layered.cuh decodes.

namespace laz {

constexpr u32 STEP_KINDS = 12, LEVELS = 8;

// A block is one warp, and this is its shared memory.
struct Workspace {
    Interval queues[queue_at(LAYERS)];
    // What each channel predicts from.
    Median medians[CHANNELS * STEP_KINDS][2];
    u32 heights[CHANNELS * LEVELS], intensities[CHANNELS * LEVELS];
    TimeEncoder times[CHANNELS];
    // What lanes leave for one that works through several points.
    u32 steps[LANES][2];
    u64 new_times[LANES];
    u8 channels[LANES];
    TimeSymbol time_symbols[2 * LANES];
    u32 by_return[16];
};

// One lane's point, with what its layers are predicted from.
struct PointInContext {
    // False in the lanes that are past the chunk's end.
    bool is_coded;
    u32 row;
    Record point;
    // The last point of its channel. For a channel's first, it is the point before.
    Record last;
    // The `Change` from that point.
    u32 changed;

    __device__ bool has(Change change) const { return is_coded && changed & change; }
    __device__ u32 new_pulse() const { return (changed & NEW_PULSE) != 0; }
    __device__ u32 first_or_last() const { return 2 * (point.number == 1) + (point.number >= point.returns); }
};

struct LayeredEncoder {
    const u8* records;
    u8* all_models;
    Workspace& shared;
    Coders coders;
    LastRows last_rows;
    ColourHistory colours;
    // Of the last point so far: its channel times 8, plus the context that it gives to the next point's first symbol.
    u32 last_context;
    // A bit for each layer that must be written, going by this lane's points. One that never changes is left out.
    u32 needed;

    __device__ __forceinline__ void open() {
        const Record first = Record::load(records, 0);
        last_rows = LastRows::with_first_row(first.channel);
        colours = ColourHistory::from(first.channel);
        last_context = context_after(first, false);
        needed = 1 << XY | 1 << HEIGHT;
        open_channel(0, first.channel);
        for (u32 channel = 0; channel < CHANNELS; ++channel) clear_models<COLOUR, LAYERS>(channel);
    }

    // Encodes the 32 points from `start` on, of a chunk that has so many `points`.
    __device__ __forceinline__ void encode(u32 start, u32 points) {
        const PointInContext here = look_back(start + lane(), points);
        const u32 step_size = queue_returns_and_steps(here);
        queue_height(here, step_size);
        queue_attributes(here);
        queue_times(here);
        if (wanted(COLOUR)) queue_colours(here, points);
        coders.empty_queues();
    }

private:
    template <u32 LAYER>
    __device__ __forceinline__ ModelsOf<LAYER>& models(u32 channel) const {
        return *reinterpret_cast<ModelsOf<LAYER>*>(all_models + channel * CHANNEL_BYTES + MODELS_AT<LAYER>);
    }

    template <u32 FIRST, u32 END>
    __device__ __forceinline__ void clear_models(u32 channel) const {
        clear(all_models + channel * CHANNEL_BYTES + MODELS_AT<FIRST>, MODELS_AT<END> - MODELS_AT<FIRST>);
    }

    __device__ static u32 context_after(const Record& point, bool new_pulse) {
        return 8 * point.channel + 4 * new_pulse + 2 * (point.number >= point.returns) + (point.number == 1);
    }

    __device__ __forceinline__ void need(Layer layer, bool changes) { needed |= u32(changes) << layer; }

    // A channel begins from the point in this row.
    __device__ __forceinline__ void open_channel(u32 row, u32 channel) {
        const Record from = Record::load(records, row);
        if (lane() < 2 * STEP_KINDS) shared.medians[channel * STEP_KINDS + lane() / 2][lane() % 2] = {};
        if (lane() < LEVELS) shared.heights[channel * LEVELS + lane()] = from.at.z;
        if (lane() < LEVELS) shared.intensities[channel * LEVELS + lane()] = from.intensity;
        if (lane() == 0) shared.times[channel] = {{{from.time}}};
        clear_models<XY, COLOUR>(channel);
    }

    // Loads the lane's point and the last of its channel, and opens any channel that is new.
    __device__ __forceinline__ PointInContext look_back(u32 row, u32 points) {
        const bool is_coded = row < points;
        const Record point = Record::load(records, min(row, points - 1));
        const u32 last_row = last_rows.exchange(row, point.channel, point.channel);
        for (u32 opening = __ballot_sync(ALL_LANES, last_row == NO_ROW); opening; opening &= opening - 1) {
            const u32 opener = __ffs(opening) - 1;
            open_channel(row - lane() + opener - 1, Spread<u32>{point.channel}[opener]);
        }
        const Record last = Record::load(records, min(last_row == NO_ROW ? row - 1 : last_row, points - 1));
        const u32 onwards = (point.number - last.number) % 16;
        u32 changed = onwards < 2 ? onwards : onwards == 15 ? 2 : 3;
        if (point.returns != last.returns) changed |= NEW_RETURNS;
        if (point.angle != last.angle) changed |= NEW_ANGLE;
        // Times are compared as numbers: NaN is always new, and the two zeros are alike.
        if (gf::from_bits(point.time) != gf::from_bits(last.time)) changed |= NEW_PULSE;
        if (point.source != last.source) changed |= NEW_SOURCE;
        if (last_row != row - 1) changed |= NEW_CHANNEL;
        return {is_coded, row, point, last, changed};
    }

    // The first layer. Returns the mean size of the differences in x and y.
    __device__ __forceinline__ u32 queue_returns_and_steps(const PointInContext& here) {
        const Record &point = here.point, &last = here.last;
        Interval intervals[4 + 2 * INTEGER_INTERVALS];
        const u32 context = of_point_before(context_after(point, here.new_pulse()), last_context), channel_before = context / 8;
        ModelsOf<XY>&before = models<XY>(channel_before), &own = models<XY>(point.channel);
        intervals[0] = interval_of(here.is_coded, before.changed[context % 8], here.changed);
        intervals[1] = interval_of(here.has(NEW_CHANNEL), before.channel, (point.channel - channel_before - 1) % CHANNELS);
        intervals[2] = interval_of(here.has(NEW_RETURNS), own.returns[last.returns], point.returns);
        const bool states_number = here.is_coded && (here.changed & NUMBER) == NUMBER;
        const bool new_pulse = here.new_pulse();
        intervals[3] = interval_of_symbol(states_number, new_pulse ? &own.number[last.number].head : &own.number_in_pulse.head,
                                          new_pulse ? 16 : 13, new_pulse ? point.number : (point.number - last.number - 2) % 16);

        find_differences(here);
        const u32 x = shared.steps[lane()][0], y = shared.steps[lane()][1], only_return = point.returns == 1;
        integer_intervals(here.is_coded, own.steps.x, only_return, x, intervals + 4);
        integer_intervals(here.is_coded, own.steps.y, only_return + min(size_of(x) & ~1u, 20u), y, intervals + 4 + INTEGER_INTERVALS);
        coders.queue<XY>(intervals);
        return (size_of(x) + size_of(y)) / 2;
    }

    // Leaves in `shared.steps` how far each point's steps in x and y are from the running medians.
    // The first lane with each kind of return works through all the points of that kind.
    __device__ __forceinline__ void find_differences(const PointInContext& here) {
        const Record& point = here.point;
        shared.steps[lane()][0] = point.at.x - here.last.at.x;
        shared.steps[lane()][1] = point.at.y - here.last.at.y;
        const u32 kind = point.channel * STEP_KINDS + 2 * LAYERED_KINDS[point.returns][point.number] + here.new_pulse();
        u32 alike = lanes_alike(here.is_coded, kind);
        __syncwarp();
        if (here.is_coded && !(alike & lanes_before())) {
            Median medians[2] = {shared.medians[kind][0], shared.medians[kind][1]};
            for (; alike; alike &= alike - 1) {
                u32* const steps = shared.steps[__ffs(alike) - 1];
#pragma unroll
                for (u32 axis = 0; axis < 2; ++axis) {
                    const u32 step = steps[axis];
                    steps[axis] = step - u32(medians[axis].middle());
                    medians[axis] = medians[axis].with(i32(step));
                }
            }
            shared.medians[kind][0] = medians[0], shared.medians[kind][1] = medians[1];
        }
        __syncwarp();
    }

    template <u32 LAYER>
    __device__ __forceinline__ void queue_integer(bool is_coded, u32 channel, u32 context, u32 difference) {
        Interval intervals[INTEGER_INTERVALS];
        integer_intervals(is_coded, models<LAYER>(channel), context, difference, intervals);
        coders.queue<LAYER>(intervals);
    }

    template <u32 LAYER>
    __device__ __forceinline__ void queue_byte(const PointInContext& here, u32 context, u32 byte) {
        const Interval intervals[] = {interval_of(here.is_coded, models<LAYER>(here.point.channel).after[context], byte)};
        coders.queue<LAYER>(intervals);
    }

    __device__ __forceinline__ void queue_height(const PointInContext& here, u32 step_size) {
        const Record& point = here.point;
        const u32 level = min(max(point.number, point.returns) - min(point.number, point.returns), LEVELS - 1);
        const u32 predicted = last_with_key(here.is_coded, shared.heights, point.channel * LEVELS + level, point.at.z);
        queue_integer<HEIGHT>(here.is_coded, point.channel, (point.returns == 1) + min(step_size & ~1u, 18u), point.at.z - predicted);
    }

    __device__ __forceinline__ void queue_attributes(const PointInContext& here) {
        const Record &point = here.point, &last = here.last;
        need(CLASS, here.is_coded && point.classification != last.classification);
        queue_byte<CLASS>(here, last.classification % 32 * 2 + (here.first_or_last() == 3), point.classification);
        need(FLAGS, here.is_coded && point.flags != last.flags);
        queue_byte<FLAGS>(here, last.flags, point.flags);
        need(USER, here.is_coded && point.user_data != last.user_data);
        queue_byte<USER>(here, last.user_data / 4, point.user_data);

        const u32 like = point.channel * LEVELS + 2 * here.first_or_last() + here.new_pulse();
        const u32 predicted = last_with_key(here.is_coded, shared.intensities, like, point.intensity);
        need(INTENSITY, here.is_coded && point.intensity != last.intensity);
        queue_integer<INTENSITY>(here.is_coded, point.channel, here.first_or_last(), point.intensity - predicted);

        need(ANGLE, here.has(NEW_ANGLE));
        if (__ballot_sync(ALL_LANES, here.has(NEW_ANGLE))) {
            queue_integer<ANGLE>(here.has(NEW_ANGLE), point.channel, here.new_pulse(), point.angle - last.angle);
        }
        need(SOURCE, here.has(NEW_SOURCE));
        if (__ballot_sync(ALL_LANES, here.has(NEW_SOURCE))) {
            queue_integer<SOURCE>(here.has(NEW_SOURCE), point.channel, 0, point.source - last.source);
        }
    }

    __device__ __forceinline__ void queue_times(const PointInContext& here) {
        need(TIME, here.has(NEW_PULSE));
        shared.new_times[lane()] = here.point.time;
        shared.channels[lane()] = u8(here.point.channel);
        u32 pulses = __ballot_sync(ALL_LANES, here.has(NEW_PULSE)), count = 0;
        __syncwarp();
        for (; lane() == 0 && pulses; pulses &= pulses - 1) {
            const u32 pulse = __ffs(pulses) - 1;
            const u8 channel = shared.channels[pulse];
            count += shared.times[channel].choose(shared.new_times[pulse], channel, shared.time_symbols + count);
        }
        __syncwarp();
        count = agreed(count);
#pragma unroll 1
        for (u32 start = 0; start < count; start += LANES) {
            const TimeSymbol chosen = shared.time_symbols[min(start + lane(), count - 1)];
            queue_time(start + lane() < count, chosen, models<TIME>(chosen.channel), coders);
        }
    }

    __device__ __forceinline__ void queue_colours(const PointInContext& here, u32 points) {
        const Record& point = here.point;
        const ColourContext context = colours.next(here.row, point.channel, here.changed & NEW_CHANNEL);
        const Record last = Record::load(records, min(context.row, points - 1));
        const bool is_same = point.colour.red == last.colour.red && point.colour.green == last.colour.green &&
                             point.colour.blue == last.colour.blue;
        need(COLOUR, here.is_coded && !is_same);
        queue_colour(here.is_coded, point.colour, last.colour, models<COLOUR>(context.channel), coders);
        if (!wanted(INFRARED)) return;
        need(INFRARED, here.is_coded && point.infrared != last.infrared);
        queue_infrared(here.is_coded, point.infrared, last.infrared, models<INFRARED>(context.channel), coders);
    }
};

}  // namespace laz
