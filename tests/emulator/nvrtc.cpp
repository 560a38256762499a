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
        const size_t brackets = source.find("[]", at), name = source.rfind(' ', brackets);
        const string type = source.substr(at + words.size(), name - at - words.size());
        source.replace(at, brackets + 2 - at, type + "*" + source.substr(name, brackets - name) + " = (" + type + "*)emulator_shared");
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

}  // namespace

extern "C" {

int nvrtcVersion(int* major, int* minor) { return *major = 12, *minor = 99, 0; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = 1, 0; }
int nvrtcGetSupportedArchs(int* architectures) { return *architectures = 90, 0; }

int nvrtcCreateProgram(Program** program, const char* source, const char*, int, const char**, const char**) {
    return *program = new Program{with_shared_memory(source), "", "", {}}, 0;
}

int nvrtcDestroyProgram(Program** program) { return delete *program, 0; }

int nvrtcAddNameExpression(Program* program, const char* name) {
    const string symbol = "entry" + std::to_string(program->symbols.size());
    program->source += "\nextern \"C\" void " + symbol + "(void** values) { emulator::call(" + name + ", values); }\n";
    return program->symbols[name] = symbol, 0;
}

int nvrtcCompileProgram(Program* program, int, const char**) {
    static std::atomic<int> compiled;
    const string stem = FOLDER "/kernel-" + std::to_string(getpid()) + "-" + std::to_string(++compiled);
    std::ofstream(stem + ".cpp") << program->source;
    const string command = "c++ -std=c++17 -O1 -w -shared -fPIC -fno-gnu-unique -fno-strict-aliasing -ffp-contract=off -include '" FOLDER
        "/device.h' '" + stem + ".cpp' '" FOLDER "/libcuda.so.1' -o '" + stem + ".so' 2> '" + stem + ".log'";
    const int status = run(command);
    take_file(stem + ".cpp");
    program->log = take_file(stem + ".log");
    const string library = take_file(stem + ".so");
    const size_t bytes = library.size();
    program->image = string((const char*)&bytes, sizeof bytes) + library;
    return status == 0 ? 0 : 6;
}

int nvrtcGetLoweredName(Program* program, const char* name, const char** symbol) { return *symbol = program->symbols[name].c_str(), 0; }
int nvrtcGetProgramLogSize(Program* program, size_t* size) { return *size = program->log.size() + 1, 0; }
int nvrtcGetProgramLog(Program* program, char* out) { return strcpy(out, program->log.c_str()), 0; }
int nvrtcGetCUBINSize(Program* program, size_t* size) { return *size = program->image.size(), 0; }
int nvrtcGetCUBIN(Program* program, char* out) { return program->image.copy(out, string::npos), 0; }
}
