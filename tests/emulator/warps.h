// Runs a launch: one block at a time, and one warp at a time, with a fibre for each thread.
//
// A lane runs until it reaches a warp-level function, and then switches straight to the next lane. A warp runs until
// all its lanes have reached __syncthreads or left the kernel, so it cannot wait for another warp in any other way.
// Blocks, warps and lanes all go from last to first, so that no kernel passes by relying on their natural order.
#pragma once
#define EMULATOR_DRIVER
#include "device.h"
#include "fibres.h"

Index threadIdx, blockIdx, blockDim, gridDim;
unsigned emulator_lane;
emulator::Exchange emulator_given;
alignas(16) char emulator_shared[1 << 18];

namespace warps {

constexpr unsigned LANES = 32, MOST_THREADS = 1024;

struct Thread {
    fibres::Fibre fibre;
    Index index;
};

struct Warp {
    Thread lanes[LANES];
    // A bit for each lane that has not left the kernel.
    unsigned alive;
};

static Warp block[MOST_THREADS / LANES];
static fibres::Fibre host;
static const emulator::Kernel* kernel;
static const void** arguments;
// It is never cleared: as in CUDA, a fault lasts until the process ends.
static bool trapped;

// The warp that is running.
static Warp* warp;
// A bit for each of its lanes that is alive and not waiting in __syncthreads.
static unsigned active;
// A bit for each active lane that has yet to reach the exchange that is under way.
static unsigned awaited;
// What the lanes have given to that exchange so far.
static emulator::Exchange giving;

static unsigned lane_bit() { return 1u << emulator_lane; }

static fibres::Fibre& current() { return warp->lanes[emulator_lane].fibre; }

static void switch_to_highest(fibres::Fibre& from, unsigned lanes) {
    emulator_lane = LANES - 1 - __builtin_clz(lanes);
    threadIdx = warp->lanes[emulator_lane].index;
    fibres::switch_to(from, current());
}

// The last lane to arrive is the first to go on, so the order of the lanes differs from one exchange to the next.
__attribute__((noinline)) static void complete_exchange() {
    emulator_given = giving;
    giving = {};
    awaited = active;
    if (active & lane_bit()) return;
    if (active) return switch_to_highest(current(), active);
    fibres::switch_to(current(), host);
}

// The switch is the last thing that this and its callers do, so that a lane resumes directly in its kernel.
static inline void next_lane() {
    awaited &= ~lane_bit();
    if (!awaited) return complete_exchange();
    const unsigned below = awaited & (lane_bit() - 1);
    switch_to_highest(current(), below ? below : awaited);
}

// The lane gets no more turns until the rest of the block has stopped too.
static void stop_lane() {
    active &= ~lane_bit();
    next_lane();
}

// A fibre serves the same thread of every block of every launch.
static void thread_body() {
    for (;;) {
        kernel->call(arguments);
        warp->alive &= ~lane_bit();
        stop_lane();
    }
}

static Index index_of(unsigned long long number, Index shape) {
    return {unsigned(number % shape.x), unsigned(number / shape.x % shape.y), unsigned(number / shape.x / shape.y)};
}

static unsigned long long volume(Index shape) { return 1ull * shape.x * shape.y * shape.z; }

static Thread& thread(unsigned number) { return block[number / LANES].lanes[number % LANES]; }

static void prepare_threads(unsigned threads) {
    static unsigned created;
    for (; created < threads; ++created) fibres::create(thread(created).fibre, thread_body);
    for (unsigned at = 0; at < threads; ++at) thread(at).index = index_of(at, blockDim);
}

static void run_block(unsigned threads) {
    const unsigned count = (threads + LANES - 1) / LANES;
    for (unsigned at = 0; at < count; ++at) block[at].alive = ~0u;
    block[count - 1].alive >>= count * LANES - threads;
    // Each pass takes every warp to its next __syncthreads, or to its end.
    for (bool unfinished = true; unfinished;) {
        unfinished = false;
        for (unsigned at = count; at-- > 0;) {
            warp = &block[at];
            active = warp->alive;
            awaited = active;
            if (active) switch_to_highest(host, active);
            if (trapped) return;
            unfinished |= warp->alive != 0;
        }
    }
}

static void run(const emulator::Kernel* function, const void** values, Index blocks, Index threads) {
    kernel = function;
    arguments = values;
    gridDim = blocks;
    blockDim = threads;
    prepare_threads(volume(threads));
    for (unsigned long long at = volume(blocks); at-- > 0 && !trapped;) {
        blockIdx = index_of(at, blocks);
        run_block(volume(threads));
    }
}

}  // namespace warps

void emulator_exchange(unsigned long long value) {
    warps::giving.values[emulator_lane] = value;
    warps::giving.nonzero |= unsigned(value != 0) << emulator_lane;
    warps::next_lane();
}

void __syncthreads() { warps::stop_lane(); }

void __trap() {
    warps::trapped = true;
    fibres::switch_to(warps::current(), warps::host);
    abort();
}
