// A block's threads, as coroutines. Each warp runs as far ahead as the barriers let it, so a
// missing barrier gives wrong numbers.

#undef _FORTIFY_SOURCE // which forbids a jump to another stack
#include "emulator.h"
#include <csetjmp>
#include <ucontext.h>

struct Index { unsigned x; };
struct Post { unsigned long long words[4]; };
extern "C" { Index threadIdx, blockIdx, blockDim; }

namespace {

struct Barrier { unsigned arrived, passed; };

struct Thread {
    jmp_buf resume;
    bool made, done;
    // It may go on once this barrier has been passed more than `since` times.
    const Barrier* waits;
    unsigned since;
} threads[1024];

struct Warp {
    Barrier barrier;
    Post posts[2][32];
} warps[32];

Barrier block;
jmp_buf scheduler;
const std::function<void()>* kernel;

void yield() {
    if (!_setjmp(threads[threadIdx.x].resume)) _longjmp(scheduler, 1);
}

void live() {
    for (;; yield()) {
        (*kernel)();
        threads[threadIdx.x].done = true;
    }
}

void wait(Barrier& barrier, unsigned members) {
    Thread& thread = threads[threadIdx.x];
    thread.waits = &barrier, thread.since = barrier.passed;
    if (++barrier.arrived == members) barrier = {0, barrier.passed + 1};
    yield();
}

// Runs thread `n` until it next waits, and says whether it could.
bool advance(unsigned n) {
    Thread& thread = threads[n];
    if (thread.done || (thread.waits && thread.waits->passed == thread.since)) return false;
    threadIdx.x = n;
    if (_setjmp(scheduler)) return true;
    if (thread.made) _longjmp(thread.resume, 1);
    thread.made = true;
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = malloc(context.uc_stack.ss_size = 1 << 16);
    makecontext(&context, live, 0);
    setcontext(&context);
    abort();
}

bool advance_warp(unsigned first) {
    bool moved = false;
    for (unsigned n = first; n < first + 32; n++) moved |= advance(n);
    return moved;
}

} // namespace

extern "C" void __syncthreads() { wait(block, blockDim.x); }

extern "C" const Post* exchange(Post post) {
    Warp& warp = warps[threadIdx.x / 32];
    Post* posts = warp.posts[warp.barrier.passed % 2];
    posts[threadIdx.x % 32] = post;
    wait(warp.barrier, 32);
    return posts;
}

void run_grid(unsigned blocks, unsigned count, const std::function<void()>& body) {
    REQUIRE(count % 32 == 0);
    kernel = &body, blockDim.x = count;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        for (unsigned n = 0; n < count; n++) threads[n].done = false, threads[n].waits = nullptr;
        for (bool moved = true; moved;) {
            moved = false;
            for (unsigned first = 0; first < count; first += 32) {
                while (advance_warp(first)) moved = true;
            }
        }
        // Otherwise some thread waits at a barrier that another never reaches.
        for (unsigned n = 0; n < count; n++) REQUIRE(threads[n].done);
    }
}
