// Loaded modules, their functions, and the arguments of a launch.
#pragma once
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "misuse.h"
#include "warps.h"

namespace modules {

struct Module;

struct Function {
    const Module* module;
    const emulator::Kernel* kernel;
    // The dynamic shared memory that it may take. Every function is treated as having 16 KiB of its own.
    int allowed_shared = 32 << 10;
};

struct Module {
    void* library;
    std::map<std::string, Function> functions;
};

// An image is its length and then a shared library, as nvrtc.cpp makes it.
static Module* load(const char* image) {
    static int loaded;
    size_t bytes;
    memcpy(&bytes, image, sizeof bytes);
    const std::string path = FOLDER "/module-" + std::to_string(getpid()) + "-" + std::to_string(++loaded);
    FILE* file = fopen(path.c_str(), "wb");
    require(file, "a module could not be written to the emulator's folder");
    fwrite(image + sizeof bytes, 1, bytes, file);
    fclose(file);
    void* library = dlopen(path.c_str(), RTLD_NOW);
    require(library, dlerror());
    unlink(path.c_str());
    return new Module{library, {}};
}

static void unload(Module* module) {
    dlclose(module->library);
    delete module;
}

// Null if the module has no such function.
static Function* find(Module* module, const char* name) {
    const emulator::Kernel* kernel = static_cast<const emulator::Kernel*>(dlsym(module->library, name));
    if (!kernel) return nullptr;
    return &module->functions.emplace(name, Function{module, kernel}).first->second;
}

// A copy of a launch's arguments, whose originals the caller may change as soon as cuLaunchKernel returns.
// Each argument is held as words of the size of an address, and is aligned to 16 bytes, as malloc leaves it.
using Arguments = std::vector<std::vector<const char*>>;

static Arguments copy_arguments(const emulator::Kernel& kernel, void** originals) {
    Arguments copies;
    for (const size_t* size = kernel.parameter_sizes; *size != 0; ++size) {
        auto& words = copies.emplace_back((*size + sizeof(char*) - 1) / sizeof(char*));
        memcpy(words.data(), *originals++, *size);
    }
    return copies;
}

static void run(const emulator::Kernel& kernel, const Arguments& arguments, Index blocks, Index threads) {
    std::vector<const void*> values;
    for (const auto& words : arguments) values.push_back(words.data());
    warps::run(&kernel, values.data(), blocks, threads);
}

}  // namespace modules
