/* Device memory: one range of addresses, of which none is given out twice. */
#include <sanitizer/asan_interface.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/cuda/device.h"

#pragma weak __asan_poison_memory_region

enum { ALIGNMENT = 256, GAP = 4096, HUGE_PAGE = 2 << 20 };
#define RANGE_SIZE ((size_t)1 << 36)

typedef struct {
    char *start;
    size_t size;
} Allocation;

static struct {
    char *base;
    size_t extent, used;
    VEC(Allocation *) allocations;
} memory;

static size_t capacity(void)
{
    const char *limit = getenv("EMULATOR_MEMORY");
    return limit ? strtoull(limit, NULL, 10) : (size_t)4 << 30;
}

static void *pointer(CUdeviceptr address)
{
    return (void *)address; // NOLINT(performance-no-int-to-ptr)
}

static void forbid(const char *start, size_t size)
{
    if (__asan_poison_memory_region)
        __asan_poison_memory_region(start, size);
}

/* Huge pages, where there are any, make it far quicker to expose. */
static void reserve_range(void)
{
    char *range = mmap(NULL, RANGE_SIZE + 2 * HUGE_PAGE, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(range != MAP_FAILED);
    memory.base = range + -(uintptr_t)range % HUGE_PAGE;
    madvise(memory.base, RANGE_SIZE, MADV_HUGEPAGE);
}

void emulator_expose_memory(bool is_exposed)
{
    if (memory.base)
        REQUIRE(!mprotect(memory.base, (memory.extent / HUGE_PAGE + 1) * HUGE_PAGE,
                          is_exposed ? PROT_READ | PROT_WRITE : PROT_NONE));
}

void emulator_require_memory(const void *address, size_t size, const char *what)
{
    FOR_EACH (each, &memory.allocations) {
        size_t offset = (uintptr_t)address - (uintptr_t)(*each)->start;
        if (offset <= (*each)->size && size <= (*each)->size - offset)
            return;
    }
    emulator_fail("%s, of %zu bytes, is not within one allocation on the device", what, size);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
    emulator_forbid_capture(__func__);
    REQUIRE(size > 0);
    if (size > capacity() - memory.used)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (!memory.base)
        reserve_range();
    size_t span = GAP + (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT + GAP;
    REQUIRE(span < RANGE_SIZE - memory.extent);
    Allocation *allocation = emulator_create("allocation", sizeof *allocation);
    *allocation = (Allocation){memory.base + memory.extent + GAP, size};
    vec_push(&memory.allocations, allocation);
    memory.extent += span;
    memory.used += size;

    emulator_expose_memory(true);
    memset(allocation->start, POISON, size);
    emulator_expose_memory(false);
    forbid(allocation->start - GAP, GAP);
    forbid(allocation->start + size, span - GAP - size);
    *address = (CUdeviceptr)allocation->start;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address)
{
    emulator_forbid_capture(__func__);
    emulator_finish_all();
    FOR_EACH (each, &memory.allocations) {
        Allocation *allocation = *each;
        if (allocation->start == pointer(address)) {
            *each = vec_pop(&memory.allocations);
            forbid(allocation->start, allocation->size);
            memory.used -= allocation->size;
            emulator_destroy(allocation, "allocation");
            return CUDA_SUCCESS;
        }
    }
    emulator_fail("cuMemFree was given what is no allocation");
}

typedef struct {
    void *to;
    const void *from; /* NULL for `staged` */
    size_t size;
    char staged[];
} Copy;

static void run_copy(void *state)
{
    Copy *copy = state;
    memcpy(copy->to, copy->from ? copy->from : copy->staged, copy->size);
}

static void trace_copy(const char *what, size_t size)
{
    char text[64];
    snprintf(text, sizeof text, "%s of %zu bytes", what, size);
    emulator_trace(text);
}

/* The host's bytes are read at once, but in a graph at each launch. */
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream)
{
    trace_copy("upload", size);
    emulator_require_memory(pointer(to), size, "a copy's target");
    size_t staged = emulator_is_capturing(stream) ? 0 : size;
    Copy *copy = memory_zeroed(1, sizeof *copy + staged);
    *copy = (Copy){pointer(to), staged ? NULL : from, size};
    memcpy(copy->staged, from, staged);
    emulator_enqueue(stream, run_copy, copy, sizeof *copy + staged);
    free(copy);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
    trace_copy("download", size);
    emulator_require_memory(pointer(from), size, "a copy's source");
    emulator_enqueue(stream, run_copy, &(Copy){to, pointer(from), size}, sizeof(Copy));
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    trace_copy("copy", size);
    emulator_require_memory(pointer(to), size, "a copy's target");
    emulator_require_memory(pointer(from), size, "a copy's source");
    REQUIRE(to + size <= from || from + size <= to);
    emulator_enqueue(stream, run_copy, &(Copy){pointer(to), pointer(from), size}, sizeof(Copy));
    return CUDA_SUCCESS;
}

typedef struct {
    uint32_t *to, word;
    size_t count;
} Fill;

static void run_fill(void *state)
{
    const Fill *fill = state;
    for (size_t i = 0; i < fill->count; i++)
        fill->to[i] = fill->word;
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned word, size_t count, CUstream stream)
{
    trace_copy("fill", count * sizeof word);
    REQUIRE(to % sizeof word == 0);
    emulator_require_memory(pointer(to), count * sizeof word, "a fill's target");
    emulator_enqueue(stream, run_fill, &(Fill){pointer(to), word, count}, sizeof(Fill));
    return CUDA_SUCCESS;
}
