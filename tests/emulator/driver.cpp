// Stands in for libcuda: one card of 1 GiB, whose streams put their work off. It aborts on a misuse or a leak.
//
// This file has the driver's functions. settings.h lists the environment variables that change them.
#include <mutex>
#include <utility>

#include "memory.h"
#include "misuse.h"
#include "modules.h"
#include "settings.h"
#include "streams.h"
#include "warps.h"

namespace {

enum Status {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    NOT_READY = 600,
    LAUNCH_FAILED = 719,
};

constexpr size_t CARD_BYTES = size_t(1) << 30;

struct Event {
    bool timed;
    // Its latest record. An event that has none counts as reached.
    std::shared_ptr<streams::Mark> mark;
};

// One thread at a time is in the driver, and that includes the work that its call runs.
std::mutex lock;
// How many shares there are in the primary context.
int retained;
// How many streams, events and modules there are.
int handles;
// How many times this thread has pushed the context.
thread_local int pushed;

// What a thread has asked for, since a test last took these counts.
struct Calls {
    // Calls that allocate, free, load or create something, or ask how much memory is free.
    uint64_t setups;
    uint64_t bytes_up, bytes_down;
};
thread_local Calls calls;

// Every call that needs a context begins with one of these two.
#define IN_CONTEXT                          \
    std::lock_guard<std::mutex> held(lock); \
    require(pushed > 0 && retained > 0, "no context is current")
#define UNLESS_FAULTED \
    IN_CONTEXT;        \
    if (warps::trapped) return LAUNCH_FAILED

// The status of a call that waits for work, and so is the first to learn of a trap in it.
Status after_waiting() { return warps::trapped ? LAUNCH_FAILED : SUCCESS; }

// Queues work that is skipped if a kernel traps before its turn. Only a later call reports a trap.
Status submit(void* stream, std::vector<const void*> uses, std::function<void()> work) {
    auto unless_faulted = [work = std::move(work)] {
        if (!warps::trapped) work();
    };
    streams::submit(streams::find(stream), {std::move(unless_faulted), std::move(uses)});
    return SUCCESS;
}

// CUDA may wait for the device before it frees something, but does not promise to. After a trap nothing more runs.
void require_unused(const void* resource, const char* otherwise) {
    require(warps::trapped || !streams::in_use(resource), otherwise);
}

// A kernel is taken to use each allocation that a word of its arguments points into.
std::vector<const void*> allocations_in(const modules::Arguments& arguments) {
    std::vector<const void*> found;
    for (const auto& words : arguments) {
        for (const char* word : words) {
            if (const char* start = memory::device.holding(word, 1)) found.push_back(start);
        }
    }
    return found;
}

}  // namespace

extern "C" {

// This is no function of the real driver.
Calls emulator_take_calls() { return std::exchange(calls, Calls{}); }

// The driver and its device.

int cuInit(unsigned) {
    if (settings::announces()) fputs("the driver is started\n", stderr);
    return settings::start_status();
}

int cuDriverGetVersion(int* version) {
    *version = 12080;
    return SUCCESS;
}

int cuGetErrorString(int, const char** text) {
    *text = "emulated failure";
    return SUCCESS;
}

int cuDeviceGetCount(int* count) {
    *count = 1;
    return SUCCESS;
}

int cuDeviceGet(int* handle, int) {
    *handle = 0;
    return SUCCESS;
}

int cuDeviceGetName(char* name, int room, int) {
    snprintf(name, room, "Emulated GPU");
    return SUCCESS;
}

int cuDeviceTotalMem_v2(size_t* bytes, int) {
    *bytes = CARD_BYTES;
    return SUCCESS;
}

// The card has compute capability 9.0. It has no PCI address, so the rate of its link is unknown.
int cuDeviceGetAttribute(int* value, int attribute, int) {
    enum { MULTIPROCESSOR_COUNT = 16, INTEGRATED = 18, COMPUTE_CAPABILITY_MAJOR = 75 };
    *value = 0;
    if (attribute == MULTIPROCESSOR_COUNT) *value = settings::processors();
    if (attribute == INTEGRATED) *value = settings::integrated();
    if (attribute == COMPUTE_CAPABILITY_MAJOR) *value = 9;
    return SUCCESS;
}

// The primary context.

int cuDevicePrimaryCtxRetain(void** context, int) {
    std::lock_guard<std::mutex> held(lock);
    if (settings::announces()) fputs("a context is opened\n", stderr);
    ++retained;
    *context = &retained;
    return SUCCESS;
}

int cuDevicePrimaryCtxRelease_v2(int) {
    std::lock_guard<std::mutex> held(lock);
    require(retained > 0, "released a context that was not retained");
    if (--retained > 0) return SUCCESS;
    require(handles == 0 && memory::device.used() == 0 && memory::pinned.used() == 0, "something leaked");
    return SUCCESS;
}

int cuCtxPushCurrent_v2(void*) {
    ++pushed;
    return SUCCESS;
}

int cuCtxPopCurrent_v2(void**) {
    --pushed;
    return SUCCESS;
}

int cuCtxSynchronize() {
    UNLESS_FAULTED;
    streams::run_all();
    return after_waiting();
}

// Streams.

int cuStreamCreate(void** stream, unsigned flags) {
    UNLESS_FAULTED;
    ++calls.setups;
    constexpr unsigned NON_BLOCKING = 1;
    *stream = &streams::create(!(flags & NON_BLOCKING));
    ++handles;
    return SUCCESS;
}

int cuStreamDestroy_v2(void* handle) {
    IN_CONTEXT;
    streams::Stream& stream = streams::find(handle);
    require(&stream == handle, "destroyed a default stream");
    streams::destroy(stream);
    --handles;
    return SUCCESS;
}

int cuStreamSynchronize(void* stream) {
    UNLESS_FAULTED;
    streams::synchronize(streams::find(stream));
    return after_waiting();
}

int cuStreamWaitEvent(void* stream, Event* event, unsigned) {
    UNLESS_FAULTED;
    if (event->mark && !settings::ignores_waits) streams::push_wait(streams::find(stream), event->mark);
    return SUCCESS;
}

// Events.

int cuEventCreate(Event** event, unsigned flags) {
    UNLESS_FAULTED;
    ++calls.setups;
    constexpr unsigned DISABLE_TIMING = 2;
    *event = new Event{!(flags & DISABLE_TIMING), nullptr};
    ++handles;
    return SUCCESS;
}

// A stream that waits for the event keeps its mark.
int cuEventDestroy_v2(Event* event) {
    IN_CONTEXT;
    delete event;
    --handles;
    return SUCCESS;
}

int cuEventRecord(Event* event, void* stream) {
    UNLESS_FAULTED;
    event->mark = streams::record(streams::find(stream));
    return SUCCESS;
}

int cuEventQuery(Event* event) {
    UNLESS_FAULTED;
    if (!event->mark || settings::ignores_queries) return SUCCESS;
    return streams::query(*event->mark) ? after_waiting() : NOT_READY;
}

// A millisecond passes for each record that is reached.
int cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
    UNLESS_FAULTED;
    if (!start->timed || !end->timed || !start->mark || !end->mark) return INVALID_HANDLE;
    if (!start->mark->reached() || !end->mark->reached()) return NOT_READY;
    *milliseconds = end->mark->time - start->mark->time;
    return SUCCESS;
}

// Memory.

int cuMemGetInfo_v2(size_t* free, size_t* total) {
    UNLESS_FAULTED;
    ++calls.setups;
    *free = CARD_BYTES - memory::device.used();
    *total = CARD_BYTES;
    return SUCCESS;
}

int cuMemAlloc_v2(char** address, size_t bytes) {
    UNLESS_FAULTED;
    ++calls.setups;
    if (bytes == 0) return INVALID_VALUE;
    if (bytes > CARD_BYTES - memory::device.used()) return OUT_OF_MEMORY;
    *address = memory::device.allocate(bytes);
    return SUCCESS;
}

int cuMemFree_v2(char* address) {
    IN_CONTEXT;
    ++calls.setups;
    require_unused(address, "freed device memory that queued work uses");
    memory::device.free(address);
    return SUCCESS;
}

int cuMemHostAlloc(char** start, size_t bytes, unsigned) {
    UNLESS_FAULTED;
    ++calls.setups;
    if (bytes == 0) return INVALID_VALUE;
    *start = memory::pinned.allocate(bytes);
    return SUCCESS;
}

int cuMemFreeHost(char* start) {
    IN_CONTEXT;
    ++calls.setups;
    require_unused(start, "freed pinned memory that a queued copy uses");
    memory::pinned.free(start);
    return SUCCESS;
}

int cuMemHostRegister_v2(char* start, size_t bytes, unsigned) {
    UNLESS_FAULTED;
    ++calls.setups;
    memory::pinned.adopt(start, bytes);
    return SUCCESS;
}

int cuMemHostUnregister(char* start) {
    IN_CONTEXT;
    ++calls.setups;
    require_unused(start, "unpinned memory that a queued copy uses");
    memory::pinned.disown(start);
    return SUCCESS;
}

// The only attribute of an address is the number of its device. It needs no context.
int cuPointerGetAttribute(int* ordinal, int, const char* address) {
    std::lock_guard<std::mutex> held(lock);
    *ordinal = 0;
    return memory::device.holding(address, 1) ? SUCCESS : INVALID_VALUE;
}

int cuMemsetD8Async(char* to, unsigned char value, size_t bytes, void* stream) {
    UNLESS_FAULTED;
    return submit(stream, {memory::on_device(to, bytes)}, [=] { memset(to, value, bytes); });
}

// Pinned memory is read when the copy runs. Pageable memory is read before the call returns.
int cuMemcpyHtoDAsync_v2(char* to, const char* from, size_t bytes, void* stream) {
    UNLESS_FAULTED;
    calls.bytes_up += bytes;
    const char* target = memory::on_device(to, bytes);
    if (const char* source = memory::pinned.holding(from, bytes)) {
        return submit(stream, {target, source}, [=] { memcpy(to, from, bytes); });
    }
    return submit(stream, {target}, [=, staged = std::string(from, bytes)] { staged.copy(to, bytes); });
}

// Pinned memory is written when the copy runs. Pageable memory is written before the call returns.
int cuMemcpyDtoHAsync_v2(char* to, const char* from, size_t bytes, void* stream) {
    UNLESS_FAULTED;
    calls.bytes_down += bytes;
    const char* target = memory::pinned.holding(to, bytes);
    submit(stream, {target, memory::on_device(from, bytes)}, [=] { memcpy(to, from, bytes); });
    if (target) return SUCCESS;
    streams::synchronize(streams::find(stream));
    return after_waiting();
}

int cuMemcpyDtoDAsync_v2(char* to, const char* from, size_t bytes, void* stream) {
    UNLESS_FAULTED;
    const char* target = memory::on_device(to, bytes);
    const char* source = memory::on_device(from, bytes);
    return submit(stream, {target, source}, [=] { memcpy(to, from, bytes); });
}

// Modules and launches.

int cuModuleLoadData(modules::Module** module, const char* image) {
    UNLESS_FAULTED;
    ++calls.setups;
    *module = modules::load(image);
    ++handles;
    return SUCCESS;
}

int cuModuleUnload(modules::Module* module) {
    IN_CONTEXT;
    require_unused(module, "unloaded a module whose kernel is queued");
    modules::unload(module);
    --handles;
    return SUCCESS;
}

int cuModuleGetFunction(modules::Function** function, modules::Module* module, const char* name) {
    IN_CONTEXT;
    *function = modules::find(module, name);
    return *function ? SUCCESS : NOT_FOUND;
}

// The only attribute of a function is the most dynamic shared memory that it may take.
int cuFuncGetAttribute(int* value, int, modules::Function* function) {
    IN_CONTEXT;
    *value = function->allowed_shared;
    return SUCCESS;
}

int cuFuncSetAttribute(modules::Function* function, int, int value) {
    IN_CONTEXT;
    if (size_t(value) > sizeof emulator_shared) return INVALID_VALUE;
    function->allowed_shared = value;
    return SUCCESS;
}

int cuLaunchKernel(modules::Function* function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                   unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes, void* stream,
                   void** values, void**) {
    UNLESS_FAULTED;
    const Index blocks = {blocks_x, blocks_y, blocks_z};
    const Index threads = {threads_x, threads_y, threads_z};
    if (warps::volume(blocks) == 0 || warps::volume(threads) == 0) return INVALID_VALUE;
    if (warps::volume(threads) > warps::MOST_THREADS) return INVALID_VALUE;
    if (shared_bytes > unsigned(function->allowed_shared)) return INVALID_VALUE;
    const modules::Arguments arguments = modules::copy_arguments(*function->kernel, values);
    std::vector<const void*> uses = allocations_in(arguments);
    uses.push_back(function->module);
    return submit(stream, uses, [=] { modules::run(*function->kernel, arguments, blocks, threads); });
}
}
