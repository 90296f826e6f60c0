// What the parts of the emulator share.

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string>

// A misuse that a GPU might punish with wrong numbers.
#define REQUIRE(condition) \
    if (!(condition)) fprintf(stderr, "emulator: %s:%d: %s\n", __FILE__, __LINE__, #condition), abort()

// EMULATOR_FAULTS is a list such as "driver=12040 hungry=cudnnCreate", with these names:
//
//   driver, nvrtc, cublaslt, cublas,   that library's version, as it writes it
//   cudnn, cudnn_cuda, nccl
//   architecture, mebibytes            the GPU's compute capability (90) and its memory (1024)
//   hungry                             a call that needs 24 MiB of free memory for itself
//   refuse_products                    `plan` or `run`: where cuBLASLt refuses every product
//   refuse_algorithms                  how many of its 3 deterministic algorithms cuDNN will not run
//   refuse_locking                     the host has no page-locked memory
//   other_math                         cuDNN ranks them with a math type that was not asked for
//   dry                                no queued work runs, so a step may have any size
std::string fault(const char* name);
long fault(const char* name, long otherwise);

// Prints `event` the first time, so that a test which set EMULATOR_FAULTS can tell that it happened.
void say(const std::string& event);

// Whether `call` must fail for want of memory.
bool starves(const char* call);

size_t free_memory();

// The folder of this library.
std::string folder();

// Runs `work`, or adds it to the graph that is being captured.
int queue(std::function<void()> work);

// Requires that these bytes lie inside one allocation.
void require_allocated(const void* start, size_t size);

// Runs `body` as each thread of each block.
void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& body);

extern "C" {
float from_f16(unsigned short bits);
unsigned short to_f16(float x);
unsigned short to_bf16(float x);
}
