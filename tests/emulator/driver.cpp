// Stands in for libcuda: one card of 1 GiB that does its work at once. It aborts on a misuse or a leak.
//
// EMULATOR_START is the status that cuInit gives. With EMULATOR_INTEGRATED, the card says that it shares the host's memory.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>

#include "fibres.h"

namespace {

enum { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_FOUND = 500, LAUNCH_FAILED = 719 };
constexpr size_t CARD = size_t(1) << 30, PAGE = 1 << 16;

std::mutex lock;
int retained, handles;
// Its clock: a millisecond for each record of an event.
long ticks;
thread_local int pushed;
std::map<char*, size_t> device, pinned;
size_t used;

void require(bool holds, const char* what) {
    if (!holds) fprintf(stderr, "emulator: %s\n", what), abort();
}

// Every call that needs a context begins with this.
#define IN_CONTEXT                              \
    std::lock_guard<std::mutex> held(lock);     \
    require(pushed > 0 && retained > 0, "no context is current")
#define UNLESS_FAULTED \
    IN_CONTEXT;        \
    if (fibres::trapped) return LAUNCH_FAILED

void require_on_device(const void* address, size_t bytes) {
    auto found = device.upper_bound((char*)address);
    require(found != device.begin() && (--found, (char*)address + bytes <= found->first + found->second), "out of bounds");
}

size_t rounded(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

// Filled with rubbish, and followed by a page that faults.
char* allocate(std::map<char*, size_t>& list, size_t bytes) {
    const size_t whole = rounded(bytes, PAGE);
    char* pages = (char*)mmap(nullptr, whole + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + whole, PAGE, PROT_NONE);
    char* start = (char*)memset(pages + whole - rounded(bytes, 256), 0xA5, bytes);
    return list[start] = bytes, start;
}

size_t release(std::map<char*, size_t>& list, char* start) {
    require(list.count(start), "freed what was not allocated");
    const size_t bytes = list.extract(start).mapped(), whole = rounded(bytes, PAGE);
    munmap(start + rounded(bytes, 256) - whole, whole + PAGE);
    return bytes;
}

}  // namespace

extern "C" {

int cuInit(unsigned) { return getenv("EMULATOR_START") ? atoi(getenv("EMULATOR_START")) : SUCCESS; }
int cuDriverGetVersion(int* version) { return *version = 12080, SUCCESS; }
int cuDeviceGetCount(int* count) { return *count = 1, SUCCESS; }
int cuDeviceGet(int* handle, int) { return *handle = 0, SUCCESS; }
int cuDeviceGetName(char* name, int room, int) { return snprintf(name, room, "Emulated GPU"), SUCCESS; }
int cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = CARD, SUCCESS; }
int cuGetErrorString(int, const char** text) { return *text = "emulated failure", SUCCESS; }

// One processor, of compute capability 9.0.
int cuDeviceGetAttribute(int* value, int which, int) {
    enum { PROCESSORS = 16, INTEGRATED = 18, MAJOR = 75 };
    *value = which == MAJOR ? 9 : which == PROCESSORS || (which == INTEGRATED && getenv("EMULATOR_INTEGRATED"));
    return SUCCESS;
}

int cuDevicePrimaryCtxRetain(void** context, int) {
    std::lock_guard<std::mutex> held(lock);
    return ++retained, *context = &retained, SUCCESS;
}

int cuDevicePrimaryCtxRelease_v2(int) {
    std::lock_guard<std::mutex> held(lock);
    require(--retained > 0 || (retained == 0 && handles == 0 && device.empty() && pinned.empty()), "something leaked");
    return SUCCESS;
}

int cuCtxPushCurrent_v2(void*) { return ++pushed, SUCCESS; }
int cuCtxPopCurrent_v2(void**) { return --pushed, SUCCESS; }

int cuCtxSynchronize() { UNLESS_FAULTED; return SUCCESS; }

int cuStreamCreate(void** stream, unsigned) { UNLESS_FAULTED; return ++handles, *stream = &handles, SUCCESS; }
int cuStreamDestroy_v2(void*) { IN_CONTEXT; return --handles, SUCCESS; }
int cuStreamSynchronize(void*) { UNLESS_FAULTED; return SUCCESS; }
int cuStreamWaitEvent(void*, void*, unsigned) { UNLESS_FAULTED; return SUCCESS; }
int cuEventCreate(void** event, unsigned) { UNLESS_FAULTED; return ++handles, *event = new long(), SUCCESS; }
int cuEventDestroy_v2(long* event) { IN_CONTEXT; return delete event, --handles, SUCCESS; }
int cuEventRecord(long* event, void*) { UNLESS_FAULTED; return *event = ++ticks, SUCCESS; }
int cuEventQuery(void*) { UNLESS_FAULTED; return SUCCESS; }
int cuEventElapsedTime(float* milliseconds, long* start, long* end) { UNLESS_FAULTED; return *milliseconds = *end - *start, SUCCESS; }

int cuMemGetInfo_v2(size_t* free, size_t* total) { UNLESS_FAULTED; return *free = CARD - used, *total = CARD, SUCCESS; }

int cuMemAlloc_v2(char** address, size_t bytes) {
    UNLESS_FAULTED;
    if (bytes == 0 || bytes > CARD - used) return bytes ? OUT_OF_MEMORY : INVALID_VALUE;
    return used += bytes, *address = allocate(device, bytes), SUCCESS;
}

int cuMemFree_v2(char* address) { IN_CONTEXT; return used -= release(device, address), SUCCESS; }
int cuMemHostAlloc(char** start, size_t bytes, unsigned) { UNLESS_FAULTED; return *start = allocate(pinned, bytes), SUCCESS; }
int cuMemFreeHost(char* start) { IN_CONTEXT; return release(pinned, start), SUCCESS; }

int cuMemsetD8Async(char* to, unsigned char value, size_t bytes, void*) {
    UNLESS_FAULTED;
    return require_on_device(to, bytes), memset(to, value, bytes), SUCCESS;
}

int cuMemcpyHtoDAsync_v2(char* to, const char* from, size_t bytes, void*) {
    UNLESS_FAULTED;
    return require_on_device(to, bytes), memcpy(to, from, bytes), SUCCESS;
}

int cuMemcpyDtoHAsync_v2(char* to, const char* from, size_t bytes, void*) {
    UNLESS_FAULTED;
    return require_on_device(from, bytes), memcpy(to, from, bytes), SUCCESS;
}

int cuMemcpyDtoDAsync_v2(char* to, const char* from, size_t bytes, void*) {
    UNLESS_FAULTED;
    return require_on_device(to, bytes), require_on_device(from, bytes), memcpy(to, from, bytes), SUCCESS;
}

// An image is its length and then a shared library, as nvrtc.cpp makes it.
int cuModuleLoadData(void** module, const char* image) {
    UNLESS_FAULTED;
    static int loaded;
    size_t bytes;
    memcpy(&bytes, image, sizeof bytes);
    const std::string path = FOLDER "/module-" + std::to_string(getpid()) + "-" + std::to_string(++loaded);
    FILE* file = fopen(path.c_str(), "wb");
    fwrite(image + sizeof bytes, 1, bytes, file), fclose(file);
    *module = dlopen(path.c_str(), RTLD_NOW), unlink(path.c_str());
    require(*module, dlerror());
    return ++handles, SUCCESS;
}

int cuModuleUnload(void* module) { IN_CONTEXT; return --handles, dlclose(module), SUCCESS; }

int cuModuleGetFunction(void** function, void* module, const char* name) {
    return (*function = dlsym(module, name)) ? SUCCESS : NOT_FOUND;
}

// The dynamic shared memory that each function may take. All are treated as having 16 KiB of their own.
static int& allowed_shared(void* function) {
    static std::map<void*, int> allowed;
    return allowed.emplace(function, 32 << 10).first->second;
}

int cuFuncGetAttribute(int* value, int, void* function) { IN_CONTEXT; return *value = allowed_shared(function), SUCCESS; }

int cuFuncSetAttribute(void* function, int, int value) {
    IN_CONTEXT;
    return size_t(value) <= sizeof emulator_shared ? (allowed_shared(function) = value, SUCCESS) : INVALID_VALUE;
}

int cuLaunchKernel(void (*function)(void**), unsigned bx, unsigned by, unsigned bz, unsigned tx, unsigned ty, unsigned tz,
                   unsigned shared, void*, void** arguments, void**) {
    UNLESS_FAULTED;
    if (!(bx && by && bz && tx && ty && tz) || tx * ty * tz > fibres::MOST) return INVALID_VALUE;
    if (shared > unsigned(allowed_shared((void*)function))) return INVALID_VALUE;
    fibres::launch(function, arguments, {bx, by, bz}, {tx, ty, tz});
    return SUCCESS;
}
}
