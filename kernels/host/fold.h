// Runs a user's fold kernel on the CPU. It only lists what the kernel writes; src/backend/cpu folds the lists into the planes.

namespace gf {

// As in src/backend/cpu/user.rs.
constexpr u64 LIST_LENGTH = 1024;
struct List {
    u64 length;
    u32 cells[LIST_LENGTH];
    u64 words[3 * LIST_LENGTH];
};

struct PlaneWriter {
    const Launch& launch;
    PassCounters& counters;
    // Empties the list of one plane.
    void (*flush)(void* context, u64 plane);
    void* context;

    template <int N, class... Words>
    void put(bool, u32 cell, Words... words) {
        List& list = *static_cast<List*>(launch.planes[N]);
        u64* next = list.words + sizeof...(words) * list.length;
        ((*next++ = words), ...);
        list.cells[list.length++] = cell;
        if (list.length == LIST_LENGTH) flush(context, N);
    }
};

template <class UserFold>
inline void fold_segment(PlaneWriter writer, UserFold user_fold) {
    for (u64 at = 0; at < writer.launch.points; ++at) {
        if (writer.launch.cell_of_point[at] == NO_CELL) continue;
        Row row = load(writer.launch, at);
        const u32 cell = place(writer.launch, at, row, writer.counters);
        user_fold(writer, row, cell);
    }
}

}  // namespace gf
