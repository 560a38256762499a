// A point as a record in a sort buffer, for a user's `gather`. src/program/kernel/user_columns.rs lays it out.
//
//   GF_RECORD_WORDS           the 64-bit words in a record
//   GF_RECORD_IS_NARROW       whether the key and the cell share the last word
//   GF_RECORD_COLUMNS(EACH)   EACH(name, type in the record, offset in bytes)
//   GF_SORT_COLUMN(EACH)      EACH(name, type in the record), for the column that is sorted on, if there is one

namespace gf {

constexpr int RECORD_WORDS = GF_RECORD_WORDS;
constexpr int KEY_WORD = RECORD_WORDS - (GF_RECORD_IS_NARROW ? 1 : 2);

template <class Kept, class T>
__device__ inline void store_column(u8* to, const T& value) {
    *reinterpret_cast<Kept*>(to) = Kept(value);
}

template <class Kept, class T, int LENGTH, int NUMBER>
__device__ inline void store_column(u8* to, const LoadedVector<T, LENGTH, NUMBER>& vector) {
    for (int at = 0; at < LENGTH; ++at) reinterpret_cast<Kept*>(to)[at] = Kept(vector[at]);
}

template <class Kept, class T, int LENGTH, int NUMBER>
__device__ inline void store_column(u8* to, const StoredVector<T, Kept, LENGTH, NUMBER>& vector) {
    for (int at = 0; at < LENGTH; ++at) reinterpret_cast<Kept*>(to)[at] = Kept(vector[at]);
}

template <class Kept, class T>
__device__ inline void load_column(T& value, const u8* from, PassCounters*) {
    value = *reinterpret_cast<const Kept*>(from);
}

template <class Kept, class T, int LENGTH, int NUMBER>
__device__ inline void load_column(LoadedVector<T, LENGTH, NUMBER>& vector, const u8* from, PassCounters* counters) {
    vector.gf_counters = counters;
    for (int at = 0; at < LENGTH; ++at) vector.gf_values[at] = reinterpret_cast<const Kept*>(from)[at];
}

template <class Kept, class T, int LENGTH, int NUMBER>
__device__ inline void load_column(StoredVector<T, Kept, LENGTH, NUMBER>& vector, const u8* from, PassCounters* counters) {
    vector = {counters, from, sizeof(Kept)};
}

// A value as an integer of its own size, in the same order. NaN is last, and adding zero makes -0 tie with 0.
template <class T>
__device__ inline u64 sort_key(T value) {
    if constexpr (IS_FLOAT<T>) return value != value ? ~0ull >> (64 - 8 * sizeof(T)) : key(value + T(0), false);
    else return whole_key(value, false);
}

// The value that has this key. The key of NaN gives a NaN.
template <class T>
__device__ inline T sorted_value(u64 key) {
    const u64 top = 1ull << (8 * sizeof(T) - 1);
    if constexpr (!IS_FLOAT<T>) return T(key ^ (T(-1) < T(0) ? top : 0));
    else if constexpr (sizeof(T) == 4) return __uint_as_float(u32(key & top ? key ^ top : ~key));
    else return from_bits(key & top ? key ^ top : ~key);
}

__device__ inline u32 cell_of_record(const u64* record) {
    return u32(record[RECORD_WORDS - 1] >> (GF_RECORD_IS_NARROW ? 32 : 0));
}

__device__ inline void write_record(u64* record, const Launch& launch, const Row& row, u32 slot) {
    const Point point = point_of(launch, row);
#define GF_STORE(NAME, KEPT, OFFSET) store_column<KEPT>(reinterpret_cast<u8*>(record) + OFFSET, point.NAME);
    GF_RECORD_COLUMNS(GF_STORE)
    if constexpr (KEY_WORD > 0) *(record + KEY_WORD - 1) = row.index;
    u64 ordered = 0;
#define GF_KEY(NAME, KEPT) ordered = sort_key(KEPT(point.NAME));
    GF_SORT_COLUMN(GF_KEY)
    record[KEY_WORD] = GF_RECORD_IS_NARROW ? u64(slot) << 32 | ordered : ordered;
    if (!GF_RECORD_IS_NARROW) record[RECORD_WORDS - 1] = slot;
}

__device__ inline Point read_record(const u64* record, PassCounters* counters) {
    Point point = {};
#define GF_LOAD_COLUMN(NAME, KEPT, OFFSET) load_column<KEPT>(point.NAME, reinterpret_cast<const u8*>(record) + OFFSET, counters);
    GF_RECORD_COLUMNS(GF_LOAD_COLUMN)
#if GF_USES_INDEX
    point.index = record[KEY_WORD - 1];
#endif
#define GF_UNKEY(NAME, KEPT) point.NAME = sorted_value<KEPT>(record[KEY_WORD]);
    GF_SORT_COLUMN(GF_UNKEY)
    return point;
}

}  // namespace gf
