// Ends the process when the driver is used in a way for which CUDA promises nothing.
#pragma once
#include <cstdio>
#include <cstdlib>

static void require(bool holds, const char* otherwise) {
    if (holds) return;
    fprintf(stderr, "emulator: %s\n", otherwise);
    abort();
}
