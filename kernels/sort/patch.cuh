// The cells that one thread interpolates.
//
// In a first launch a patch is one cell, which the interpolator may put off if it would take long. In a second it is a square,
// of which only the cells that were put off are waiting.

namespace gf {

// As in src/backend/cuda/interpolate.rs.
struct Interpolating {
    // The cells that get a value, along each axis.
    u64 first[2], end[2];
    // The cells along a side of a patch.
    u64 side;
    double distance;
    // The plane of the values, as keys of a maximum, and the one that shows which cells are occupied.
    u64* keys;
    u32* marks;
};

struct Patch {
    // The key of a cell that was put off. It reads as NaN.
    static constexpr u64 WAITING = 1;

    const Interpolating& launch;
    u64 stored_width;
    u32 corner[2], side;
    bool may_put_off;
    // How many of its cells have been passed, and the cell at hand.
    u32 passed, column, row;

    // A cell along an axis that no other is more than half a side from.
    __device__ u32 middle(int axis) const { return min(corner[axis] + side / 2, u32(launch.end[axis]) - 1); }

    __device__ bool is_done() const { return passed == side * side; }

    // Stays at the cell at hand if it is waiting, or else goes on to the next that is. Each row begins where the last one ended.
    __device__ bool find_waiting() {
        for (; !is_done(); ++passed) {
            const u32 up = passed / side, along = passed % side;
            column = corner[0] + (up % 2 ? side - 1 - along : along);
            row = corner[1] + up;
            if (column < launch.end[0] && row < launch.end[1] && (may_put_off || launch.keys[cell()] == WAITING)) return true;
        }
        return false;
    }

    __device__ u64 cell() const { return row * stored_width + column; }

    __device__ void put_off() { launch.keys[cell()] = WAITING; }

    __device__ void set(double value) {
        launch.keys[cell()] = is_nan(value) ? 0 : key(value, false);
        if (!is_nan(value)) launch.marks[cell()] = 1;
        ++passed;
    }
};

}  // namespace gf
