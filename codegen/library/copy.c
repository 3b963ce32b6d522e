/* Copies between layouts. */
#include <string.h>

#include "codegen/library/layout.h"

typedef struct {
    int64_t size, to, from;
} Loop;

/* The innermost comes first, and writes the nearest elements. Unused loops run once. */
static void find_loops(const RoutineOperand *to, const RoutineOperand *from, Loop *loops)
{
    Loop sorted[ROUTINE_RANK_LIMIT];
    int count = 0;
    for (int i = 0; i < from->rank; i++) {
        if (from->sizes[i] == 1 || to->strides[i] == 0)
            continue;
        int at = count++;
        for (; at > 0 && sorted[at - 1].to > to->strides[i]; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = (Loop){from->sizes[i], to->strides[i], from->strides[i]};
    }
    for (int i = 0, next = 0; i < ROUTINE_RANK_LIMIT; i++) {
        Loop loop = next < count ? sorted[next++] : (Loop){1, 0, 0};
        while (next < count && sorted[next].to == loop.to * loop.size &&
               sorted[next].from == loop.from * loop.size)
            loop.size *= sorted[next++].size;
        loops[i] = loop;
    }
}

/* A cache line of Floats: a transposition goes by squares of this side. */
enum { SIDE = 16 };

static void copy_band(Loop rows, Loop columns, float *target, const float *source)
{
    if (columns.to == 1 && columns.from == 1) {
        for (int64_t i = 0; i < rows.size; i++)
            memcpy(target + i * rows.to, source + i * rows.from, sizeof(float) * columns.size);
        return;
    }
    for (int64_t begin = 0; begin < columns.size; begin += SIDE)
        for (int64_t i = 0; i < rows.size; i++)
            for (int64_t j = begin; j < MIN(begin + SIDE, columns.size); j++)
                target[i * rows.to + j * columns.to] = source[i * rows.from + j * columns.from];
}

/* Threads, if there are any, share the bands out. */
static void copy_bands(const Loop *loops, float *target, const float *source)
{
    int64_t bands = (loops[1].size + SIDE - 1) / SIDE, tasks = bands;
    for (int i = 2; i < ROUTINE_RANK_LIMIT; i++)
        tasks *= loops[i].size;
#pragma omp for nowait
    for (int64_t task = 0; task < tasks; task++) {
        int64_t row = task % bands * SIDE, rest = task / bands;
        int64_t written = row * loops[1].to, read = row * loops[1].from;
        for (int i = 2; rest > 0; rest /= loops[i++].size) {
            written += rest % loops[i].size * loops[i].to;
            read += rest % loops[i].size * loops[i].from;
        }
        Loop rows = {MIN(SIDE, loops[1].size - row), loops[1].to, loops[1].from};
        copy_band(rows, loops[0], target + written, source + read);
    }
}

void layout_copy(const RoutineOperand *to, float *target, const RoutineOperand *from,
                 const float *source)
{
    Loop loops[ROUTINE_RANK_LIMIT];
    find_loops(to, from, loops);
    if (operand_count(from) >= PARALLEL_ELEMENTS) {
#pragma omp parallel
        copy_bands(loops, target, source);
    } else {
        copy_bands(loops, target, source);
    }
}
