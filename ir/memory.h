/* Allocation that cannot fail, arenas, and growable arrays. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* When memory runs out, the thread's innermost attempt fails at once. Outside any, the process
 * ends: the one exit that library code may take. */
_Noreturn void memory_exhausted(void);
/* Gives what the work does, unless that runs out of memory. */
bool memory_attempt(bool (*work)(void *state), void *state, bool *is_exhausted);
/* A module has its own copy of all this, so whoever opens it hands it their memory_exhausted. */
__attribute__((visibility("default"))) void memory_adopt(void (*exhausted)(void));
void *memory_zeroed(size_t count, size_t size) __attribute__((returns_nonnull));
void *memory_resize(void *block, size_t size) __attribute__((returns_nonnull));
#define NEW(type, count) ((type *)memory_zeroed(count, sizeof(type)))

/* For tensors: not zeroed, aligned for any vector, and NULL if memory runs out. */
void *memory_allocate_block(size_t size);

/* In bytes. Linux grants far more than this, and ends the process when the pages are touched. */
size_t memory_of_machine(void);

/* Many small allocations that are freed together. A zeroed Arena is empty and ready. */
typedef struct {
    struct ArenaChunk *chunks;
    char *next, *end;
} Arena;

void *arena_alloc(Arena *arena, size_t size) __attribute__((returns_nonnull)); /* zeroed */
void *arena_copy(Arena *arena, const void *data, size_t size);
char *arena_string(Arena *arena, const char *text, size_t length);
void arena_reset(Arena *arena); /* frees everything, but keeps a chunk to use again */
void arena_free(Arena *arena);
#define ARENA_NEW(arena, type, count) ((type *)arena_alloc(arena, sizeof(type) * (size_t)(count)))

/* A growable array. A zeroed one is empty and ready; growing it moves its items. */
#define VEC(type)            \
    struct {                 \
        type *items;         \
        int count, capacity; \
    }

void *vec_grow(void *items, int *capacity, int wanted, size_t item_size)
    __attribute__((returns_nonnull));

#define vec_reserve(vec, wanted)                 \
    ((vec)->items && (wanted) <= (vec)->capacity \
         ? (void)0                               \
         : (void)((vec)->items =                 \
                      vec_grow((vec)->items, &(vec)->capacity, wanted, sizeof *(vec)->items)))
#define vec_push(vec, ...)                            \
    do {                                              \
        __typeof__(*(vec)->items) new_ = __VA_ARGS__; \
        vec_reserve(vec, (vec)->count + 1);           \
        (vec)->items[(vec)->count++] = new_;          \
    } while (0)
/* Lengthens the array to at least `wanted` items, the new ones zeroed. */
#define vec_extend(vec, wanted)                                            \
    do {                                                                   \
        vec_reserve(vec, wanted);                                          \
        while ((vec)->count < (wanted))                                    \
            (vec)->items[(vec)->count++] = (__typeof__(*(vec)->items)){0}; \
    } while (0)
#define vec_pop(vec) ((vec)->items[--(vec)->count])
#define vec_last(vec) ((vec)->items[(vec)->count - 1])
#define vec_sort(vec, compare) \
    ((vec)->count ? qsort((vec)->items, (vec)->count, sizeof *(vec)->items, compare) : (void)0)
#define vec_free(vec) (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

/* `item` points at each element in turn. The array must not grow meanwhile. */
#define FOR_EACH(item, vec)                              \
    for (__typeof__(*(vec)->items) *item = (vec)->items; \
         item && item < (vec)->items + (vec)->count; item++)

typedef VEC(const char *) StringList;
