/* Copies between layouts. */
#include <string.h>

#include "codegen/launch/threads.h"
#include "codegen/library/layout.h"

typedef struct {
    int64_t size, to, from;
} Axis;

/* The innermost comes first, and writes the nearest elements. Unused loops run once. */
static void find_loops(const RoutineOperand *to, const RoutineOperand *from, Axis *loops)
{
    Axis sorted[ROUTINE_RANK_LIMIT];
    int count = 0;
    for (int i = 0; i < from->rank; i++) {
        if (from->sizes[i] == 1 || to->strides[i] == 0)
            continue;
        int at = count++;
        for (; at > 0 && sorted[at - 1].to > to->strides[i]; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = (Axis){from->sizes[i], to->strides[i], from->strides[i]};
    }
    for (int i = 0, next = 0; i < ROUTINE_RANK_LIMIT; i++) {
        Axis loop = next < count ? sorted[next++] : (Axis){1, 0, 0};
        while (next < count && sorted[next].to == loop.to * loop.size &&
               sorted[next].from == loop.from * loop.size)
            loop.size *= sorted[next++].size;
        loops[i] = loop;
    }
}

/* A cache line of Floats: a transposition goes by squares of this side. */
enum { SIDE = 16 };

static void copy_band(Axis rows, Axis columns, float *target, const float *source)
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

typedef struct {
    Axis loops[ROUTINE_RANK_LIMIT];
    float *target;
    const float *source;
} Copy;

/* Threads, if there are any, share the bands out. */
static void copy_bands(const void *state)
{
    const Copy *copy = state;
    const Axis *loops = copy->loops;
    int64_t bands = (loops[1].size + SIDE - 1) / SIDE, tasks = bands;
    for (int i = 2; i < ROUTINE_RANK_LIMIT; i++)
        tasks *= loops[i].size;
    ThreadShare share = threads_part(tasks);
    for (int64_t task = share.begin; task < share.end; task++) {
        int64_t row = task % bands * SIDE, rest = task / bands;
        int64_t written = row * loops[1].to, read = row * loops[1].from;
        for (int i = 2; rest > 0; rest /= loops[i++].size) {
            written += rest % loops[i].size * loops[i].to;
            read += rest % loops[i].size * loops[i].from;
        }
        Axis rows = {MIN(SIDE, loops[1].size - row), loops[1].to, loops[1].from};
        copy_band(rows, loops[0], copy->target + written, copy->source + read);
    }
}

void layout_copy(const RoutineOperand *to, float *target, const RoutineOperand *from,
                 const float *source)
{
    Copy copy = {.source = source};
    copy.target = target;
    find_loops(to, from, copy.loops);
    threads_run(operand_count(from) >= PARALLEL_ELEMENTS ? threads_offered() : 1, copy_bands,
                &copy);
}
