#include "ir/memory.h"

#include <limits.h>
#include <setjmp.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __has_feature
#if __has_feature(address_sanitizer) && !defined(__SANITIZE_ADDRESS__)
#define __SANITIZE_ADDRESS__ /* NOLINT(bugprone-reserved-identifier): GCC's name for it */
#endif
#endif

/* AddressSanitizer sees a chunk as one block, unless it is told which bytes are handed out. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { GAP_SIZE = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
enum { GAP_SIZE = 0 };
#endif

enum { FIRST_CHUNK_SIZE = 4 << 10, LARGEST_CHUNK_SIZE = 4 << 20, ARENA_ALIGNMENT = 8 };
enum { VECTOR_SIZE = 64, PAGE_SIZE = 4 << 10, HUGE_PAGE_SIZE = 2 << 20 };

typedef struct ArenaChunk {
    struct ArenaChunk *previous;
    size_t size;
    alignas(ARENA_ALIGNMENT) char bytes[];
} ArenaChunk;

static _Thread_local jmp_buf *attempt;
static void (*_Atomic host_exhausted)(void);

void memory_adopt(void (*exhausted)(void))
{
    host_exhausted = exhausted;
}

bool memory_attempt(bool (*work)(void *state), void *state, bool *is_exhausted)
{
    jmp_buf start, *outer = attempt;
    attempt = &start;
    if (setjmp(start)) {
        attempt = outer;
        *is_exhausted = true;
        return false;
    }
    bool is_done = work(state);
    attempt = outer;
    return is_done;
}

void memory_exhausted(void)
{
    if (host_exhausted)
        host_exhausted();
    if (attempt)
        longjmp(*attempt, 1);
    fputs("irscope: out of memory\n", stderr);
    exit(2);
}

/* Page faults are a quarter of the time that a large graph takes, unless the pages are huge. */
static void *checked(void *block, size_t size)
{
    if (!block)
        memory_exhausted();
    size_t offset = (uintptr_t)block % PAGE_SIZE;
    if (size >= HUGE_PAGE_SIZE)
        (void)madvise((char *)block - offset, size + offset, MADV_HUGEPAGE);
    return block;
}

void *memory_allocate_block(size_t size)
{
    void *block;
    if (posix_memalign(&block, size >= HUGE_PAGE_SIZE ? HUGE_PAGE_SIZE : VECTOR_SIZE, size) != 0)
        return NULL;
    return checked(block, size);
}

size_t memory_of_machine(void)
{
    return (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
}

void *memory_zeroed(size_t count, size_t size)
{
    return checked(calloc(MAX(count, 1), MAX(size, 1)), count * size);
}

void *memory_resize(void *block, size_t size)
{
    return checked(realloc(block, MAX(size, 1)), size);
}

static void add_chunk(Arena *arena, size_t needed)
{
    size_t size =
        arena->chunks ? MIN(arena->chunks->size * 2, LARGEST_CHUNK_SIZE) : FIRST_CHUNK_SIZE;
    size = MAX(size, needed);
    ArenaChunk *chunk = memory_resize(NULL, sizeof *chunk + size);
    *chunk = (ArenaChunk){arena->chunks, size};
    *arena = (Arena){chunk, chunk->bytes, chunk->bytes + size};
    ASAN_POISON_MEMORY_REGION(chunk->bytes, size);
}

static void *take(Arena *arena, size_t size)
{
    size_t padded = (size + GAP_SIZE + ARENA_ALIGNMENT - 1) & ~(size_t)(ARENA_ALIGNMENT - 1);
    if (!arena->next || padded > (size_t)(arena->end - arena->next))
        add_chunk(arena, padded);
    char *block = arena->next;
    arena->next += padded;
    ASAN_UNPOISON_MEMORY_REGION(block, size);
    return block;
}

void *arena_alloc(Arena *arena, size_t size)
{
    return memset(take(arena, size), 0, size);
}

void *arena_copy(Arena *arena, const void *data, size_t size)
{
    void *copy = take(arena, size);
    return size ? memcpy(copy, data, size) : copy;
}

char *arena_string(Arena *arena, const char *text, size_t length)
{
    char *copy = take(arena, length + 1);
    if (length)
        memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

static void free_chunks(ArenaChunk *chunk)
{
    while (chunk) {
        ArenaChunk *previous = chunk->previous;
        free(chunk);
        chunk = previous;
    }
}

void arena_reset(Arena *arena)
{
    if (!arena->chunks)
        return;
    free_chunks(arena->chunks->previous);
    arena->chunks->previous = NULL;
    arena->next = arena->chunks->bytes;
    ASAN_POISON_MEMORY_REGION(arena->next, arena->chunks->size);
}

void arena_free(Arena *arena)
{
    free_chunks(arena->chunks);
    *arena = (Arena){0};
}

void *vec_grow(void *items, int *capacity, int wanted, size_t item_size)
{
    int64_t doubled = MIN(MAX((int64_t)*capacity * 2, 8), INT_MAX);
    *capacity = (int)MAX(doubled, wanted);
    return memory_resize(items, (size_t)*capacity * item_size);
}
