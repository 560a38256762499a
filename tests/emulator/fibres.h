// Fibres: each has a stack of its own, and runs until it switches to another.
//
// Kernels spend much of their time switching, so x86-64 has a switch in assembly. Other processors use setjmp, which
// -DEMULATOR_PORTABLE also selects.
#pragma once
#include <cstdlib>

namespace fibres {

constexpr size_t STACK_BYTES = 1 << 18;

// Each stack ends at another place in its page. Otherwise their tops would compete for the same few cache lines.
static char* new_stack() {
    constexpr size_t PAGE = 4096, STEP = 7 * 64;
    static size_t made;
    return static_cast<char*>(malloc(STACK_BYTES + PAGE)) + made++ * STEP % PAGE;
}

}  // namespace fibres

#if defined(__x86_64__) && !defined(EMULATOR_PORTABLE)

// Saves the registers that a call must preserve, changes stacks, and restores those of the other fibre.
// It ends with a jump, because the processor would predict a `ret` to go back to the fibre that has just stopped.
extern "C" __attribute__((visibility("hidden"))) void emulator_switch_stacks(void*** from, void*** to);
asm(R"(
    .pushsection .text
    .globl emulator_switch_stacks
    .hidden emulator_switch_stacks
    .type emulator_switch_stacks, @function
    .p2align 4
emulator_switch_stacks:
    .irp name, rbp, rbx, r12, r13, r14, r15
    push %\name
    .endr
    mov %rsp, (%rdi)
    mov (%rsi), %rsp
    .irp name, r15, r14, r13, r12, rbx, rbp
    pop %\name
    .endr
    pop %rax
    jmp *%rax
    .size emulator_switch_stacks, . - emulator_switch_stacks
    .popsection
)");

namespace fibres {

struct Fibre {
    void** stack_pointer;
};

// The first switch to the fibre calls `body`, which must never return.
static void create(Fibre& fibre, void (*body)()) {
    constexpr int SAVED_REGISTERS = 6;
    void** top = reinterpret_cast<void**>(new_stack() + STACK_BYTES);
    // This stands for the return address of `body`, and aligns the stack as a call does.
    *--top = nullptr;
    *--top = reinterpret_cast<void*>(body);
    fibre.stack_pointer = top - SAVED_REGISTERS;
}

static void switch_to(Fibre& from, Fibre& to) { emulator_switch_stacks(&from.stack_pointer, &to.stack_pointer); }

}  // namespace fibres

#else
#include <setjmp.h>
#include <ucontext.h>

namespace fibres {

struct Fibre {
    jmp_buf registers;
    // Null once the fibre has started.
    void (*body)();
};

// The first switch to the fibre calls `body`, which must never return.
static void create(Fibre& fibre, void (*body)()) { fibre.body = body; }

// ucontext only starts a fibre, because its own switch costs a system call.
static void start(Fibre& fibre) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = new_stack();
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, fibre.body, 0);
    fibre.body = nullptr;
    setcontext(&context);
}

static void switch_to(Fibre& from, Fibre& to) {
    if (_setjmp(from.registers)) return;
    if (to.body) start(to);
    _longjmp(to.registers, 1);
}

}  // namespace fibres

#endif
