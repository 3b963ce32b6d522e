/* Runs a grid, one block at a time, with a fiber for each thread. A warp runs as far ahead of the
 * others as barriers let it, and neighbouring blocks take their warps in opposite orders, so that a
 * missing barrier reads poison. */
#include <sys/mman.h>
#include <ucontext.h>

#include "tests/cuda/device.h"

enum {
    STACK_SIZE = 128 * 1024,
    STAGGER = 192 /* keeps the stacks' tops in different cache sets */
};

typedef enum { WAIT_END, WAIT_BARRIER, WAIT_SHUFFLE } Wait;

typedef struct {
    void *resume[5];
    Wait wait;
    int line, distance;
    unsigned long long given, taken;
} Fiber;

ThreadPlace emulator_place;

static struct {
    Fiber fibers[THREAD_LIMIT], *current;
    unsigned fiber_count;
    void *scheduler[5];
    const char *name;
    const EmulatedKernel *kernel;
    void *const *arguments;
} grid;

static void jump_to(void **to)
{
    __builtin_longjmp(to, 1);
}

/* Through a pointer, or the compiler would take the registers that it leaves alone for kept. */
static void (*const volatile jump)(void **) = jump_to;

/* swapcontext would make two system calls. */
__attribute__((noinline)) static void switch_fiber(void **from, void **to)
{
    if (!__builtin_setjmp(from))
        jump(to);
}

static void wait_for(Wait wait, int line)
{
    grid.current->wait = wait;
    grid.current->line = line;
    switch_fiber(grid.current->resume, grid.scheduler);
}

static void fiber_main(void)
{
    for (;;) {
        wait_for(WAIT_END, 0);
        grid.kernel->call(grid.arguments);
    }
}

static void add_fiber(void)
{
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_size = STACK_SIZE - grid.fiber_count % 64 * STAGGER;
    context.uc_stack.ss_sp =
        mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(context.uc_stack.ss_sp != MAP_FAILED);
    makecontext(&context, fiber_main, 0);
    grid.current = &grid.fibers[grid.fiber_count++];
    if (!__builtin_setjmp(grid.scheduler))
        setcontext(&context);
}

void emulator_barrier(int line)
{
    wait_for(WAIT_BARRIER, line);
}

unsigned long long emulator_shuffle(unsigned mask, unsigned long long bits, int distance, int line)
{
    REQUIRE(mask == 0xffffffff && distance >= 0 && distance < WARP);
    grid.current->given = bits;
    grid.current->distance = distance;
    wait_for(WAIT_SHUFFLE, line);
    return grid.current->taken;
}

static void require_together(unsigned first, unsigned second)
{
    static const char *const places[] = {"the end", "a barrier", "a shuffle"};
    const Fiber *a = &grid.fibers[first], *b = &grid.fibers[second];
    if (a->wait != b->wait || a->line != b->line)
        emulator_fail("%s: thread %u is at %s, and thread %u at %s (lines %d and %d)", grid.name,
                      first, places[a->wait], second, places[b->wait], a->line, b->line);
}

/* Up to its next barrier. */
static void run_warp(unsigned first, bool is_reversed)
{
    Fiber *lanes = &grid.fibers[first];
    unsigned width = emulator_place.block_size.x;
    for (;;) {
        for (unsigned i = 0; i < WARP; i++) {
            unsigned thread = first + (is_reversed ? WARP - 1 - i : i);
            emulator_place.thread = (Triple){thread % width, thread / width, 0};
            grid.current = &grid.fibers[thread];
            switch_fiber(grid.scheduler, grid.current->resume);
        }
        for (unsigned lane = 1; lane < WARP; lane++)
            require_together(first, first + lane);
        if (lanes->wait != WAIT_SHUFFLE)
            return;
        for (int lane = 0; lane < WARP; lane++)
            lanes[lane].taken = lanes[lane ^ lanes[lane].distance].given;
    }
}

/* Not memset, which the sanitizer would stop at the gaps that it puts between arrays. */
static void poison(char *at, const char *end)
{
    typedef uint64_t Word __attribute__((aligned(1), may_alias));
    for (; at + sizeof(Word) <= end; at += sizeof(Word))
        *(volatile Word *)at = UINT64_MAX / UINT8_MAX * (uint8_t)POISON;
    for (; at < end; at++)
        *(volatile char *)at = (char)POISON;
}

static void run_block(unsigned threads, bool is_reversed)
{
    poison(grid.kernel->shared_begin, grid.kernel->shared_end);
    do {
        for (unsigned i = 0; i < threads; i += WARP)
            run_warp(is_reversed ? threads - WARP - i : i, is_reversed);
        for (unsigned i = WARP; i < threads; i += WARP)
            require_together(0, i);
    } while (grid.fibers->wait == WAIT_BARRIER);
}

void emulator_run_grid(const char *name, const EmulatedKernel *kernel, Triple blocks,
                       Triple threads, void *const *arguments)
{
    while (grid.fiber_count < threads.x * threads.y)
        add_fiber();
    grid.name = name;
    grid.kernel = kernel;
    grid.arguments = arguments;
    emulator_place = (ThreadPlace){.block_size = threads, .grid_size = blocks};
    for (unsigned y = blocks.y; y-- > 0;) {
        for (unsigned x = blocks.x; x-- > 0;) {
            emulator_place.block = (Triple){x, y, 0};
            run_block(threads.x * threads.y, (x + y) % 2);
        }
    }
}
