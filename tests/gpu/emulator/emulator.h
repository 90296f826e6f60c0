// What the parts of the emulator share.

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>

// A misuse that a GPU might punish with wrong numbers.
#define REQUIRE(condition) \
    if (!(condition)) fprintf(stderr, "emulator: %s:%d: %s\n", __FILE__, __LINE__, #condition), abort()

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
