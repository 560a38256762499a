// The bands that a user's `finish` or `gather` sets. Each is kept in a plane, as the key of a maximum.
//
//   GF_GATHERED(EACH), GF_FINISHED(EACH)  the planes of each function's bands, as GF_FOLDED in cell.cuh has the others

namespace gf {

// A vector band, as a member of `Out`.
template <int LENGTH, int NUMBER>
struct OutVector {
    // Null if it is the other function's band.
    double* gf_values;
    // It takes any write that has no place.
    double* gf_spare;
    PassCounters* gf_counters;

    __device__ constexpr int size() const { return LENGTH; }

    template <class Index>
    __device__ double& operator[](Index at) const {
        return is_within<NUMBER>(at, LENGTH, gf_counters) && gf_values ? gf_values[int(at)] : *gf_spare;
    }
};

__device__ inline u64 key_or_nothing(double value) { return is_nan(value) ? 0 : key(value, false); }

// One band's values in a cell, while the function runs. A vector's are in its plane, since it could be long.
template <int LENGTH, int NUMBER>
struct OutBand {
    typedef OutVector<LENGTH, NUMBER> Member;
    double* values;
    double spare;

    // `is_own` says that the band is one of those that this function sets.
    __device__ OutBand(void* plane, u64 slot, bool is_own) : values(nullptr), spare(not_a_number()) {
        if (is_own) values = static_cast<double*>(plane) + slot * LENGTH;
        for (int at = 0; is_own && at < LENGTH; ++at) values[at] = not_a_number();
    }

    __device__ Member member(PassCounters* counters) { return {values, &spare, counters}; }

    // Returns whether the band was given a number.
    __device__ bool store() const {
        bool has_number = !is_nan(spare);
        for (int at = 0; values && at < LENGTH; ++at) {
            has_number |= !is_nan(values[at]);
            values[at] = from_bits(key_or_nothing(values[at]));
        }
        return has_number;
    }
};

template <int NUMBER>
struct OutBand<0, NUMBER> {
    typedef double& Member;
    u64* state;
    double value;

    __device__ OutBand(void* plane, u64 slot, bool is_own) : state(is_own ? static_cast<u64*>(plane) + slot : nullptr), value(not_a_number()) {}

    __device__ Member member(PassCounters*) { return value; }

    __device__ bool store() const {
        if (state) *state = key_or_nothing(value);
        return !is_nan(value);
    }
};

// It refers to the values, so a function that takes it by value still sets them.
struct Out {
#define GF_OUT_MEMBER(NAME, N, OP, LENGTH, NUMBER, ...) gf::OutBand<LENGTH, NUMBER>::Member NAME;
    GF_GATHERED(GF_OUT_MEMBER)
    GF_FINISHED(GF_OUT_MEMBER)
};

// All the bands of one cell, for a call of `gather` or else of `finish`.
template <bool IS_GATHER>
struct Bands {
    const Launch& launch;
    u64 slot;
#define GF_GATHERED_BAND(NAME, N, OP, LENGTH, NUMBER, ...) OutBand<LENGTH, NUMBER> band##N = {launch.planes[N], slot, IS_GATHER};
#define GF_FINISHED_BAND(NAME, N, OP, LENGTH, NUMBER, ...) OutBand<LENGTH, NUMBER> band##N = {launch.planes[N], slot, !IS_GATHER};
    GF_GATHERED(GF_GATHERED_BAND)
    GF_FINISHED(GF_FINISHED_BAND)

    __device__ Bands(const Launch& launch, u64 slot) : launch(launch), slot(slot) {}

    __device__ Out out() {
#define GF_REFER(NAME, N, ...) band##N.member(launch.counters),
        return {GF_GATHERED(GF_REFER) GF_FINISHED(GF_REFER)};
    }

    // A cell that was given a number is occupied from then on. To give one to the other function's band is a mistake.
    __device__ void store() const {
#define GF_STORE_BAND(N, NUMBER, IS_OWN)                                                   \
    if (band##N.store()) {                                                                 \
        if (IS_OWN) static_cast<u32*>(launch.planes[GF_PRESENCE])[slot] = 1;               \
        else report_misuse(launch.counters, GF_POINTS_NUMBER + 1 + NUMBER);                \
    }
#define GF_STORE_GATHERED(NAME, N, OP, LENGTH, NUMBER, ...) GF_STORE_BAND(N, NUMBER, IS_GATHER)
#define GF_STORE_FINISHED(NAME, N, OP, LENGTH, NUMBER, ...) GF_STORE_BAND(N, NUMBER, !IS_GATHER)
        GF_GATHERED(GF_STORE_GATHERED)
        GF_FINISHED(GF_STORE_FINISHED)
    }
};

}  // namespace gf
