// The environment variables with which a test changes the driver.
#pragma once
#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace settings {

static uint64_t number(const char* name) {
    const char* text = getenv(name);
    return text ? strtoull(text, nullptr, 10) : 0;
}

static bool equals(const char* name, const char* value) {
    const char* text = getenv(name);
    return text && strcmp(text, value) == 0;
}

// The status that cuInit gives.
static int start_status() { return number("EMULATOR_START"); }

// Whether the card says that it shares the host's memory.
static bool integrated() { return getenv("EMULATOR_INTEGRATED"); }

// How many multiprocessors the card says that it has.
static int processors() { return getenv("EMULATOR_PROCESSORS") ? number("EMULATOR_PROCESSORS") : 1; }

// Whether to say on standard error when the driver is started, and when a context is opened.
static bool announces() { return getenv("EMULATOR_ANNOUNCE"); }

// Another seed gives another order of work among the streams.
static uint64_t seed() { return number("EMULATOR_SEED"); }

// These two break the driver, to show that the tests would notice a missing wait.
// With the first, cuStreamWaitEvent does nothing. With the second, cuEventQuery always says that the event is reached.
static const bool ignores_waits = equals("EMULATOR_IGNORE", "waits");
static const bool ignores_queries = equals("EMULATOR_IGNORE", "queries");

}  // namespace settings
