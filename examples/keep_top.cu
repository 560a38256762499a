// Keeps the highest point of each cell. Its height and its index share one word, so one atomic settles both.
__global__ void keep_top(const float* x, const float* y, const float* z, uint64_t count, uint64_t first,
                         unsigned long long* best, int side) {
    const uint64_t at = uint64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (at >= count) return;
    const int column = x[at] * side / 1000, row = y[at] * side / 1000;
    // Heights are positive, so their bits are in order. The complement lets the earliest point win a tie.
    const unsigned long long word = uint64_t(__float_as_uint(z[at])) << 32 | uint32_t(~(first + at));
    if (0 <= column && column < side && 0 <= row && row < side) atomicMax(&best[row * side + column], word);
}
