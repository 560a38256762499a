// Stands in for NVRTC: it builds CUDA C++ with the host's compiler, for driver.cpp to run.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <iterator>
#include <map>
#include <string>

using std::string;

namespace {

enum Status { SUCCESS = 0, COMPILATION_FAILED = 6 };

struct Program {
    string source, log, image;
    std::map<string, string> symbols;
};

string take_file(const string& path) {
    std::ifstream file(path, std::ios::binary);
    unlink(path.c_str());
    return {std::istreambuf_iterator<char>(file), {}};
}

// `extern __shared__ T name[];` becomes a pointer to the launch's shared memory.
string with_shared_memory(string source) {
    const string words = "extern __shared__";
    for (size_t at; (at = source.find(words)) != string::npos;) {
        const size_t brackets = source.find("[]", at);
        const size_t name = source.rfind(' ', brackets);
        const string type = source.substr(at + words.size(), name - at - words.size());
        const string pointer = type + "*" + source.substr(name, brackets - name) + " = (" + type + "*)emulator_shared";
        source.replace(at, brackets + 2 - at, pointer);
    }
    return source;
}

// Not `system`, which has the whole process ignore Ctrl-C while it waits.
int run(const string& command) {
    const char* words[] = {"sh", "-c", command.c_str(), nullptr};
    pid_t child;
    int status = -1;
    if (posix_spawnp(&child, "sh", nullptr, nullptr, (char**)words, environ) != 0) return status;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {}
    return status;
}

// Builds the source `stem`.cpp into the library `stem`.so, with the compiler's messages in `stem`.log.
bool compile(const string& stem) {
    const string command =
        "c++ -std=c++17 -O1 -w -pipe -shared -fPIC -fno-strict-aliasing -ffp-contract=off"
        // Without this a library could not be unloaded.
        " -fno-gnu-unique"
        // These make the kernel's calls quicker, and leave out what it does not need.
        " -fno-plt -fvisibility=hidden -fno-exceptions -fno-asynchronous-unwind-tables -nodefaultlibs"
        " -include '" FOLDER "/device.h' '" + stem + ".cpp' '" FOLDER "/libcuda.so.1' -lm -lc -lgcc"
        " -o '" + stem + ".so' 2> '" + stem + ".log'";
    return run(command) == 0;
}

}  // namespace

extern "C" {

int nvrtcVersion(int* major, int* minor) {
    *major = 12;
    *minor = 99;
    return SUCCESS;
}

int nvrtcGetNumSupportedArchs(int* count) {
    *count = 1;
    return SUCCESS;
}

int nvrtcGetSupportedArchs(int* architectures) {
    architectures[0] = 90;
    return SUCCESS;
}

int nvrtcCreateProgram(Program** program, const char* source, const char*, int, const char**, const char**) {
    *program = new Program{with_shared_memory(source), "", "", {}};
    return SUCCESS;
}

int nvrtcDestroyProgram(Program** program) {
    delete *program;
    return SUCCESS;
}

// The function's symbol is that of a `Kernel`, which tells the driver how to copy its arguments and call it.
int nvrtcAddNameExpression(Program* program, const char* name) {
    const string symbol = "entry" + std::to_string(program->symbols.size());
    program->source += "\nextern \"C\" [[gnu::visibility(\"default\")]] const emulator::Kernel " + symbol;
    program->source += " = emulator::Entry<" + string(name) + ">::KERNEL;\n";
    program->symbols[name] = symbol;
    return SUCCESS;
}

int nvrtcCompileProgram(Program* program, int count, const char** options) {
    if (count == 1 && string(options[0]) == "-D1=2") return COMPILATION_FAILED;
    static std::atomic<int> compiled;
    const string stem = FOLDER "/kernel-" + std::to_string(getpid()) + "-" + std::to_string(++compiled);
    std::ofstream(stem + ".cpp") << program->source;
    const bool succeeded = compile(stem);
    unlink((stem + ".cpp").c_str());
    program->log = take_file(stem + ".log");
    const string library = take_file(stem + ".so");
    const size_t bytes = library.size();
    program->image = string((const char*)&bytes, sizeof bytes) + library;
    return succeeded ? SUCCESS : COMPILATION_FAILED;
}

int nvrtcGetLoweredName(Program* program, const char* name, const char** symbol) {
    *symbol = program->symbols[name].c_str();
    return SUCCESS;
}

int nvrtcGetProgramLogSize(Program* program, size_t* size) {
    *size = program->log.size() + 1;
    return SUCCESS;
}

int nvrtcGetProgramLog(Program* program, char* out) {
    strcpy(out, program->log.c_str());
    return SUCCESS;
}

int nvrtcGetCUBINSize(Program* program, size_t* size) {
    *size = program->image.size();
    return SUCCESS;
}

int nvrtcGetCUBIN(Program* program, char* out) {
    program->image.copy(out, string::npos);
    return SUCCESS;
}
}
