// The driver and NVRTC. Device memory is host memory, and a kernel is compiled by g++.

#include "emulator.h"
#include <dlfcn.h>
#include <map>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>

using Graph = std::vector<std::function<void()>>;
using std::string;

namespace {

constexpr int OUT_OF_MEMORY = 2, NOT_FOUND = 500, NOT_READY = 600, UNSUPPORTED_IN_CAPTURE = 900;
constexpr size_t PAGE = 1 << 16;
const size_t CAPACITY = fault("mebibytes", 1024) << 20;
const bool IS_DRY = fault("dry", 0);

Graph* capture;
std::map<char*, size_t> allocations;
size_t allocated;
std::map<const void*, size_t> locked;

// Copies from page-locked memory are put off until later work needs them, as on a busy GPU.
Graph late_copies;
size_t catch_ups;
struct Event { size_t happens_after; };

void catch_up() {
    for (auto& copy : late_copies) copy();
    late_copies.clear(), catch_ups++;
}

size_t whole_pages(size_t size) { return (size + PAGE - 1) / PAGE * PAGE; }

struct Function {
    long (*invoke)(const char* packed);
    unsigned most_threads;
};

struct Program { string source, library; };

} // namespace

// Its symbols are from now on there for the kernels to see.
string folder() {
    Dl_info self;
    dladdr((void*)&whole_pages, &self);
    dlopen(self.dli_fname, RTLD_NOW | RTLD_GLOBAL);
    string path = self.dli_fname;
    return path.substr(0, path.rfind('/'));
}

size_t free_memory() { return CAPACITY - allocated; }

int queue(std::function<void()> work) {
    if (IS_DRY) return 0;
    capture ? capture->push_back(work) : (catch_up(), work());
    return 0;
}

void require_allocated(const void* start, size_t size) {
    auto after = allocations.upper_bound((char*)start);
    REQUIRE(after != allocations.begin());
    auto [first, length] = *--after;
    REQUIRE((char*)start + size <= first + length);
}

extern "C" {

float from_f16(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
unsigned short to_f16(float x) { return __builtin_bit_cast(unsigned short, _Float16(x)); }
unsigned short to_bf16(float x) {
    uint32_t bits = __builtin_bit_cast(uint32_t, x);
    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

int cuInit(unsigned) { return 0; }
int cuDriverGetVersion(int* version) { return *version = fault("driver", 13000), 0; }
// Both have the same memory, so a process should use one.
int cuDeviceGetCount(int* count) { return *count = 2, 0; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }
// 75 asks for the major compute capability, and 76 for the minor one.
int cuDeviceGetAttribute(int* value, int attribute, int) {
    int architecture = fault("architecture", 90);
    return *value = attribute == 75 ? architecture / 10 : attribute == 76 ? architecture % 10 : 0, 0;
}
int cuDevicePrimaryCtxRetain(void** context, int) { return *context = &capture, 0; }
int cuCtxSetCurrent(void*) { return 0; }
int cuStreamCreate(void** stream, unsigned) { return *stream = &capture, 0; }
int cuStreamSynchronize(void*) { return capture ? UNSUPPORTED_IN_CAPTURE : (catch_up(), 0); }
int cuMemGetInfo_v2(size_t* free, size_t* total) { return *free = free_memory(), *total = CAPACITY, 0; }

// New memory is full of NaNs, and ends at a page that may not be touched.
int cuMemAlloc_v2(char** address, size_t size) {
    if (size > free_memory()) return OUT_OF_MEMORY;
    size_t span = whole_pages(size);
    char* pages = (char*)mmap(nullptr, span + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(mprotect(pages, span, PROT_READ | PROT_WRITE) == 0);
    *address = pages + (span - size) / 256 * 256;
    if (!IS_DRY) memset(*address, 0xff, size);
    allocated += allocations[*address] = size;
    return 0;
}

int cuMemFree_v2(char* address) {
    REQUIRE(!capture && late_copies.empty());
    size_t size = allocations.at(address), span = whole_pages(size);
    munmap(address - (span - size) / 256 * 256, span + PAGE);
    allocations.erase(address);
    allocated -= size;
    return 0;
}

int cuMemHostAlloc(void** start, size_t size, unsigned) {
    if (fault("refuse_locking", 0)) return say("refused to lock memory"), OUT_OF_MEMORY;
    return *start = malloc(size), locked[*start] = size, 0;
}

int cuEventCreate(Event** event, unsigned) { return *event = new Event{0}, 0; }
int cuEventRecord(Event* event, void*) { return event->happens_after = catch_ups + 1, 0; }
int cuEventQuery(Event* event) { return catch_ups >= event->happens_after ? 0 : NOT_READY; }

// A graph would keep the host's pointer, and not its bytes.
int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t size, void*) {
    REQUIRE(!capture);
    auto copy = [=] { require_allocated(to, size), memcpy(to, from, size); };
    if (!locked.count(from)) return catch_up(), copy(), 0;
    REQUIRE(size <= locked[from]);
    if (!late_copies.empty()) say("queued an upload behind another");
    return late_copies.push_back(copy), 0;
}

int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t size, void*) {
    REQUIRE(!capture);
    return catch_up(), require_allocated(from, size), memcpy(to, from, size), 0;
}

int cuMemcpyDtoDAsync_v2(void* to, const void* from, size_t size, void*) {
    return queue([=] { require_allocated(to, size), require_allocated(from, size), memcpy(to, from, size); });
}

int cuMemsetD8Async(void* to, unsigned char byte, size_t size, void*) {
    return queue([=] { require_allocated(to, size), memset(to, byte, size); });
}

int cuStreamBeginCapture_v2(void*, int) {
    REQUIRE(!capture);
    return capture = new Graph, 0;
}
int cuStreamEndCapture(void*, Graph** graph) { return *graph = capture, capture = nullptr, 0; }
int cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, uint64_t) {
    if (starves("cuGraphInstantiate")) return OUT_OF_MEMORY;
    return *executable = new Graph(*graph), 0;
}
int cuGraphDestroy(Graph* graph) { return delete graph, 0; }
int cuGraphExecDestroy(Graph* graph) { return delete graph, 0; }
int cuGraphLaunch(Graph* graph, void*) {
    REQUIRE(!capture);
    if (starves("cuGraphLaunch")) return OUT_OF_MEMORY;
    for (auto& work : *graph) queue(work);
    return 0;
}

// The "machine code" is the name of a shared library in this one's folder.
int cuModuleLoadData(void** module, const char* code) {
    if (starves("cuModuleLoadData")) return OUT_OF_MEMORY;
    *module = dlopen((folder() + code).c_str(), RTLD_NOW);
    REQUIRE(*module || !puts(dlerror()));
    return 0;
}

int cuModuleGetFunction(Function** function, void* module, const char* name) {
    *function = (Function*)dlsym(module, (string("function_") + name).c_str());
    return *function ? 0 : NOT_FOUND;
}

int cuLaunchKernel(Function* function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                   unsigned block_y, unsigned block_z, unsigned shared, void*, void** parameters, void** extra) {
    REQUIRE(blocks > 0 && grid_y * grid_z * block_y * block_z == 1 && threads <= function->most_threads);
    REQUIRE(shared == 0 && !parameters && extra[0] == (void*)1 && extra[2] == (void*)2 && !extra[4]);
    size_t size = *(size_t*)extra[3];
    REQUIRE(size <= 4096 && long(size) == function->invoke(nullptr));
    if (starves("cuLaunchKernel")) return OUT_OF_MEMORY;
    std::vector<char> packed((char*)extra[1], (char*)extra[1] + size);
    return queue([=] { run_grid(blocks, threads, [&] { function->invoke(packed.data()); }); });
}

int nvrtcVersion(int* major, int* minor) { return *major = fault("nvrtc", 13), *minor = 0; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = 2, 0; }
int nvrtcGetSupportedArchs(int* known) { return known[0] = 80, known[1] = 90, 0; }
int nvrtcCreateProgram(Program** program, const char* source, ...) { return *program = new Program{source, ""}, 0; }
int nvrtcDestroyProgram(Program** program) { return delete *program, 0; }
int nvrtcGetCUBINSize(Program* program, size_t* size) { return *size = program->library.size() + 1, 0; }
int nvrtcGetCUBIN(Program* program, char* code) { return strcpy(code, program->library.c_str()), 0; }

int nvrtcCompileProgram(Program* program, int, const char**) {
    string text = program->source, mark = "\nKERNEL(";
    for (size_t at = 0; (at = program->source.find(mark, at)) != string::npos; at++) {
        char name[64];
        int threads;
        REQUIRE(sscanf(&program->source[at + mark.size()], "%d) %63[a-z_]", &threads, name) == 2);
        text += string("struct { long (*invoke)(const char*); unsigned threads; } typedef Entry_") + name + ";\n"
            + "extern \"C\" { [[gnu::visibility(\"default\")]] Entry_" + name + " function_" + name
            + " = {[](const char* packed) { return invoke(" + name + ", packed); }, " + std::to_string(threads) + "}; }\n";
    }
    program->library = "/kernel" + std::to_string(std::hash<string>()(text)) + ".so";
    // A misaligned access traps, as it does on a GPU. Only attention repays optimization.
    string path = folder() + program->library, draft = path + std::to_string(getpid());
    string command = string("g++ -std=c++17 -x c++ - -pipe -shared -fPIC -nostdlib -fvisibility=hidden -fno-exceptions ")
        + (text.find("TILE") == string::npos ? "-O0" : "-O1")
        + " -fno-strict-aliasing -fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error"
        + " -include '" + folder() + "/device.h' -o '" + draft + "'";
    FILE* compiler = popen(command.c_str(), "w");
    fputs(text.c_str(), compiler);
    REQUIRE(pclose(compiler) == 0 && rename(draft.c_str(), path.c_str()) == 0);
    return 0;
}

} // extern "C"
