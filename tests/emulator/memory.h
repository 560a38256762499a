// Device memory and pinned memory. Both are the host's own pages.
#pragma once
#include <sys/mman.h>

#include <cstring>
#include <map>

#include "misuse.h"

namespace memory {

// No smaller than the page of any system.
constexpr size_t PAGE = 1 << 16;
// What cuMemAlloc promises.
constexpr size_t ALIGNMENT = 256;
constexpr int RUBBISH = 0xA5;

static size_t rounded(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

// The live allocations of one kind.
class Allocations {
public:
    // The memory is full of rubbish, and is followed by a page that faults.
    char* allocate(size_t bytes) {
        const size_t whole = rounded(bytes, PAGE);
        char* pages = (char*)mmap(nullptr, whole + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        require(pages != MAP_FAILED, "the host is out of memory");
        mprotect(pages + whole, PAGE, PROT_NONE);
        char* start = pages + whole - rounded(bytes, ALIGNMENT);
        memset(start, RUBBISH, bytes);
        sizes[start] = bytes;
        total += bytes;
        return start;
    }

    void free(char* start) {
        require(sizes.count(start), "freed what was not allocated");
        const size_t bytes = sizes[start];
        const size_t whole = rounded(bytes, PAGE);
        munmap(start + rounded(bytes, ALIGNMENT) - whole, whole + PAGE);
        sizes.erase(start);
        total -= bytes;
    }

    // These two are for memory that the caller has allocated.
    void adopt(const char* start, size_t bytes) {
        require(!holding(start, 1) && !holding(start + bytes - 1, 1), "pinned memory that was pinned already");
        sizes[start] = bytes;
        total += bytes;
    }

    void disown(char* start) {
        require(sizes.count(start), "unpinned what was not pinned");
        require(msync(start, 1, MS_ASYNC) == 0, "unpinned memory after it was unmapped");
        total -= sizes[start];
        sizes.erase(start);
    }

    // The start of the allocation that holds all of this range, or null.
    const char* holding(const char* address, size_t bytes) const {
        auto found = sizes.upper_bound(address);
        if (found == sizes.begin()) return nullptr;
        const auto [start, size] = *--found;
        const size_t offset = address - start;
        return offset <= size && bytes <= size - offset ? start : nullptr;
    }

    size_t used() const { return total; }

private:
    std::map<const char*, size_t> sizes;
    size_t total = 0;
};

static Allocations device, pinned;

// The start of the device allocation that must hold all of this range.
static const char* on_device(const char* address, size_t bytes) {
    const char* start = device.holding(address, bytes);
    require(start, "a range of device memory is out of bounds");
    return start;
}

}  // namespace memory
