// Runs a launch: one block at a time, with a fibre for each of its threads.
#pragma once
#include <setjmp.h>
#include <ucontext.h>

#include <cstdlib>

#define EMULATOR_DRIVER
#include "device.h"

Index threadIdx, blockIdx, blockDim, gridDim;
alignas(16) char emulator_shared[1 << 18];

namespace fibres {

constexpr unsigned MOST = 1024, STACK = 1 << 18;

// Opens when all who are still running have arrived.
struct Barrier {
    unsigned running, arrived, opened;
    void open_if_full() {
        if (arrived > 0 && arrived >= running) arrived = 0, ++opened;
    }
};

struct Warp {
    Barrier barrier;
    // Two sets, since a lane can give its next value before another has read this one.
    unsigned long long given[2][32];
};

struct Fibre {
    jmp_buf state;
    bool made, running;
};

inline Fibre all[MOST];
inline Warp warps[MOST / 32];
inline Barrier block;
inline jmp_buf scheduler;
inline unsigned current;
inline bool trapped;
inline void (*kernel)(void**);
inline void** arguments;

inline void yield() {
    if (!_setjmp(all[current].state)) _longjmp(scheduler, 1);
}

inline void wait(Barrier& barrier) {
    const unsigned before = barrier.opened;
    ++barrier.arrived;
    for (barrier.open_if_full(); barrier.opened == before;) yield();
}

inline void work() {
    for (;; yield()) {
        kernel(arguments);
        all[current].running = false;
        for (Barrier* barrier : {&block, &warps[current / 32].barrier}) --barrier->running, barrier->open_if_full();
    }
}

// ucontext only makes the stacks: its own switch costs a system call.
__attribute__((noinline)) inline void resume(unsigned thread) {
    current = thread;
    threadIdx = {thread % blockDim.x, thread / blockDim.x % blockDim.y, thread / blockDim.x / blockDim.y};
    if (_setjmp(scheduler)) return;
    if (all[current].made) _longjmp(all[current].state, 1);
    all[current].made = true;
    static ucontext_t start;
    getcontext(&start);
    start.uc_stack = {malloc(STACK), 0, STACK};
    makecontext(&start, work, 0);
    setcontext(&start);
}

inline void run_block() {
    const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
    block = {threads, 0, 0};
    for (Warp& warp : warps) warp.barrier = {};
    for (unsigned thread = 0; thread < threads; ++thread) all[thread].running = true, ++warps[thread / 32].barrier.running;
    // Backwards, so that no kernel passes by relying on the order of its threads.
    while (block.running > 0 && !trapped) {
        for (unsigned thread = threads; thread-- > 0 && !trapped;) {
            if (all[thread].running) resume(thread);
        }
    }
}

inline void launch(void (*function)(void**), void** values, Index blocks, Index threads) {
    kernel = function, arguments = values, gridDim = blocks, blockDim = threads;
    for (unsigned long long at = 1ull * blocks.x * blocks.y * blocks.z; at-- > 0 && !trapped;) {
        blockIdx = {unsigned(at % blocks.x), unsigned(at / blocks.x % blocks.y), unsigned(at / blocks.x / blocks.y)};
        run_block();
    }
}

}  // namespace fibres

unsigned emulator_lane() { return fibres::current % 32; }

const unsigned long long* emulator_exchange(unsigned long long value) {
    fibres::Warp& warp = fibres::warps[fibres::current / 32];
    unsigned long long* given = warp.given[warp.barrier.opened % 2];
    if (warp.barrier.arrived == 0) memset(given, 0, sizeof(warp.given[0]));
    given[emulator_lane()] = value;
    fibres::wait(warp.barrier);
    return given;
}

void __syncthreads() { fibres::wait(fibres::block); }

void __trap() {
    fibres::trapped = true;
    _longjmp(fibres::scheduler, 1);
}
