// Streams, which put their work off so that a missing wait gives a wrong answer.
//
// Most work runs as late as it can: when the host, or other work that must run, waits for it. That exposes a buffer
// that is read or refilled too soon. Now and then a stream instead runs all it has at once, ahead of the others. That
// exposes a consumer that does not wait for its producer. All work runs on the thread that is calling the driver.
#pragma once
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "misuse.h"
#include "settings.h"

namespace streams {

struct Stream;

// A place in a stream, as cuEventRecord marks it.
struct Mark {
    // It may be destroyed once the mark is reached.
    Stream* stream;
    // How many more queries will say that it is not ready.
    unsigned refusals;
    // When it was reached, on a clock that counts marks. Zero until then.
    long time;

    bool reached() const { return time != 0; }
};

struct Work {
    std::function<void()> run;
    // The allocations and modules that must not be freed before it has run.
    std::vector<const void*> uses;
};

struct Stream {
    // Whether it synchronizes with the legacy default stream, as all do that were not created as non-blocking.
    bool blocking;
    // Each stream has its own generator, so that its order does not depend on how other threads use theirs.
    uint64_t random;
    std::deque<Work> queue;

    unsigned draw(unsigned below) {
        random = random * 6364136223846793005u + 1442695040888963407u;
        return (random >> 33) % below;
    }
};

static std::list<Stream> all;

static Stream& create(bool blocking) {
    static uint64_t created;
    return all.emplace_back(Stream{blocking, settings::seed() << 32 | ++created, {}});
}

static Stream& legacy() {
    static Stream& stream = create(false);
    return stream;
}

static Stream& per_thread() {
    thread_local Stream& stream = create(true);
    return stream;
}

static Stream& find(void* handle) {
    enum : uintptr_t { DEFAULT, LEGACY, PER_THREAD };
    if (uintptr_t(handle) == DEFAULT || uintptr_t(handle) == LEGACY) return legacy();
    if (uintptr_t(handle) == PER_THREAD) return per_thread();
    for (Stream& stream : all) {
        if (&stream == handle) return stream;
    }
    require(false, "a stream was used that does not exist");
    abort();
}

// A wait runs other streams from within this. It never comes back to its own, since it waits for older work only.
static void run_next(Stream& stream) {
    const Work work = std::move(stream.queue.front());
    stream.queue.pop_front();
    work.run();
}

static void run_until(const Mark& mark) {
    while (!mark.reached()) run_next(*mark.stream);
}

static void run_to_end(Stream& stream) {
    while (!stream.queue.empty()) run_next(stream);
}

// The newest stream goes first, since a program tends to create its producers before its consumers.
static void run_all() {
    for (auto stream = all.rbegin(); stream != all.rend(); ++stream) run_to_end(*stream);
}

static std::shared_ptr<Mark> push_mark(Stream& stream) {
    constexpr unsigned MOST_REFUSALS = 2;
    static long clock;
    const auto mark = std::make_shared<Mark>(Mark{&stream, stream.draw(MOST_REFUSALS + 1), 0});
    stream.queue.push_back({[mark] { mark->time = ++clock; }, {}});
    return mark;
}

static void push_wait(Stream& stream, std::shared_ptr<Mark> mark) {
    stream.queue.push_back({[mark] { run_until(*mark); }, {}});
}

// The legacy default stream waits for every blocking stream, and each of those waits for it.
static void push_implicit_waits(Stream& stream) {
    Stream& legacy_stream = legacy();
    for (Stream& other : all) {
        const bool waits = &stream == &legacy_stream ? other.blocking : stream.blocking && &other == &legacy_stream;
        if (waits && !other.queue.empty()) push_wait(stream, push_mark(other));
    }
}

static void submit(Stream& stream, Work work) {
    constexpr unsigned RUNS_AHEAD_ONE_IN = 8;
    push_implicit_waits(stream);
    stream.queue.push_back(std::move(work));
    if (stream.draw(RUNS_AHEAD_ONE_IN) == 0) run_to_end(stream);
}

static std::shared_ptr<Mark> record(Stream& stream) {
    push_implicit_waits(stream);
    return push_mark(stream);
}

static void synchronize(Stream& stream) { run_until(*record(stream)); }

// Whether the mark is reached. It soon is for a caller who keeps asking.
static bool query(Mark& mark) {
    if (mark.refusals == 0) {
        run_until(mark);
    } else {
        --mark.refusals;
    }
    return mark.reached();
}

// As in CUDA, its work still runs.
static void destroy(Stream& stream) {
    run_to_end(stream);
    all.remove_if([&](const Stream& other) { return &other == &stream; });
}

// Whether any queued work uses this allocation or module.
static bool in_use(const void* resource) {
    for (const Stream& stream : all) {
        for (const Work& work : stream.queue) {
            for (const void* used : work.uses) {
                if (used == resource) return true;
            }
        }
    }
    return false;
}

}  // namespace streams
