// Finds the polygons that hold a point, exactly. src/source/polygons builds the index, and searches it in the same way.
//
// A quadtree takes the point to a leaf. The leaf lists the few edges that a ray from the point towards +x may cross, and
// says how the edges further away add to that count. A point is inside if the count is odd.

namespace gf {
namespace polygons {

constexpr u32 NONE = ~0u;
// As in index.rs.
constexpr u32 HEADER = 5, BITS = 30, BRANCH = 1u << 31;
// The kinds of word in a leaf, as in leaf.rs.
constexpr u32 EDGE = 0, STEP = 1, INSIDE_IF_EVEN = 3, END = ~0u;

// The sign of a determinant that is too near zero for floats to settle, as in orientation.rs. Few points come here.
__device__ inline bool is_exactly_left_of(const double* a, const double* b, double x, double y) {
    const double factors[6][2] = {{a[0], b[1]}, {-a[0], y}, {-a[1], b[0]}, {a[1], x}, {b[0], y}, {-b[1], x}};
    double terms[12];
#pragma unroll 1
    for (int count = 0; count < 12; ++count) {
        const double left = factors[count / 2][0], right = factors[count / 2][1];
        double carry = count % 2 == 0 ? left * right : fma(left, right, -(left * right));
#pragma unroll 1
        for (int at = 0; at < count; ++at) {
            const double sum = carry + terms[at];
            const double part = sum - carry;
            terms[at] = (carry - (sum - part)) + (terms[at] - part);
            carry = sum;
        }
        terms[count] = carry;
    }
    int last = 11;
    while (last > 0 && terms[last] == 0.0) --last;
    return terms[last] > 0.0;
}

// Whether a point is left of the line from `a` to `b`, and not on it.
__device__ inline bool is_left_of(const double* a, const double* b, double x, double y) {
    const double error_bound = 1.0 / double(1ull << 51);
    const double first = (b[0] - a[0]) * (y - a[1]);
    const double second = (b[1] - a[1]) * (x - a[0]);
    if (fabs(first - second) > error_bound * (fabs(first) + fabs(second))) return first > second;
    return is_exactly_left_of(a, b, x, y);
}

// Whether a ray from a point towards +x crosses the edge between two vertices.
__device__ inline bool crosses(const double* a, const double* b, double x, double y) {
    if ((a[1] <= y) == (b[1] <= y)) return false;
    if ((x < a[0]) == (x < b[0])) return x < a[0];
    const bool rises = a[1] < b[1];
    return is_left_of(rises ? a : b, rises ? b : a, x, y);
}

// Goes through the shapes that hold one point, in ascending order.
struct Search {
    const double* vertices;
    // The next word of the point's leaf. It is null for a point outside the tree.
    const u32* word;
    double x, y;
    // The latest shape. The parts of a shape are consecutive, and may overlap.
    u32 found;

    __device__ Search(const Table& index, double x, double y)
        : vertices(index.values + HEADER), word(nullptr), x(x), y(y), found(NONE) {
        const double across = (x - index.values[0]) * index.values[2];
        const double up = (y - index.values[1]) * index.values[2];
        if (!(0.0 <= across && across < double(1u << BITS) && 0.0 <= up && up < double(1u << BITS))) return;
        const u32 grid_level = u32(index.values[3]);
        const u32* const words = reinterpret_cast<const u32*>(vertices + 2 * u32(index.values[4]));
        const u32 column = u32(across), row = u32(up);
        u32 shift = BITS - grid_level;
        u32 node = words[1 + ((row >> shift) << grid_level) + (column >> shift)];
        while (node & BRANCH) {
            --shift;
            node = words[(node ^ BRANCH) + 2 * ((row >> shift) & 1) + ((column >> shift) & 1)];
        }
        word = words + node;
    }

    // The number of the next shape, or NONE from the last on.
    __device__ u32 next() {
        bool is_odd = false;
        while (word && *word != END) {
            const u32 kind = *word >> 30, number = *word & ((1u << 30) - 1);
            ++word;
            if (kind == EDGE) {
                is_odd ^= crosses(vertices + 2 * number, vertices + 2 * number + 2, x, y);
            } else if (kind == STEP) {
                is_odd ^= vertices[2 * number + 1] <= y;
            } else if (is_odd != (kind == INSIDE_IF_EVEN) && number != found) {
                return found = number;
            } else {
                is_odd = false;
            }
        }
        return NONE;
    }
};

// 1 if any shape holds the point, and else 0.
__device__ inline double holds(const Table& index, double x, double y) { return Search(index, x, y).next() != NONE; }

// As `first_zone` in src/program/kernel/polygons.rs.
__device__ inline double first_zone(const Table& index, double x, double y) {
    if (!is_finite(x) || !is_finite(y)) return not_a_number();
    Search search(index, x, y);
    const u32 first = search.next();
    return first == NONE ? -1.0 : double(first) + (search.next() == NONE ? 0.0 : 0.25);
}

}  // namespace polygons
}  // namespace gf
