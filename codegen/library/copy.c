#include "codegen/library/copy.h"

#include "codegen/launch/threads.h"

enum { OUTER_COUNT = ROUTINE_RANK_LIMIT - 3 };
/* A transposition goes by blocks that stay in the nearest cache, and any other copy by as much. */
enum { BLOCK_SIDE = 64 };

/* The innermost comes first, and writes the nearest elements. Unused loops run once. */
static void find_loops(const RoutineOperand *to, const RoutineOperand *from, CopyAxis *loops)
{
    CopyAxis sorted[ROUTINE_RANK_LIMIT];
    int count = 0;
    for (int i = 0; i < from->rank; i++) {
        if (from->sizes[i] == 1 || to->strides[i] == 0)
            continue;
        int at = count++;
        for (; at > 0 && sorted[at - 1].to > to->strides[i]; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = (CopyAxis){from->sizes[i], to->strides[i], from->strides[i]};
    }
    for (int i = 0, next = 0; i < ROUTINE_RANK_LIMIT; i++) {
        CopyAxis loop = next < count ? sorted[next++] : (CopyAxis){1, 0, 0};
        while (next < count && sorted[next].to == loop.to * loop.size &&
               sorted[next].from == loop.from * loop.size)
            loop.size *= sorted[next++].size;
        loops[i] = loop;
    }
}

Copy copy_plan(const RoutineOperand *to, const RoutineOperand *from)
{
    CopyAxis loops[ROUTINE_RANK_LIMIT];
    find_loops(to, from, loops);
    /* The loop that reads the nearest elements comes second. */
    for (int i = ROUTINE_RANK_LIMIT - 1; i > 1 && loops[0].from != 1; i--) {
        if (loops[i].from == 1) {
            CopyAxis reader = loops[i];
            loops[i] = loops[i - 1];
            loops[i - 1] = reader;
        }
    }
    return (Copy){{to->dtype, from->dtype, loops[0], loops[1], loops[2]},
                  {loops[3], loops[4], loops[5]}};
}

typedef struct {
    const Micro *micro;
    const Copy *copy;
    void *target;
    const void *source;
} Errand;

/* The loops in order, and how far along each one block reaches. */
typedef struct {
    CopyAxis loops[ROUTINE_RANK_LIMIT];
    int64_t steps[ROUTINE_RANK_LIMIT], counts[ROUTINE_RANK_LIMIT];
    int64_t count;
} Blocks;

static Blocks cut_into_blocks(const Copy *copy, int64_t room)
{
    const CopyShape *shape = &copy->shape;
    Blocks blocks = {{shape->columns, shape->rows, shape->layers, copy->outer[0], copy->outer[1],
                      copy->outer[2]},
                     .count = 1};
    for (int i = 0; i < ROUTINE_RANK_LIMIT; i++) {
        int64_t size = blocks.loops[i].size, most = i < 3 ? MAX(room, 1) : 1;
        if (i == 0 && shape->columns.from != 1)
            most /= MIN(shape->rows.size, BLOCK_SIDE);
        blocks.counts[i] = MAX(size / most, 1);
        blocks.steps[i] = MIN(size, most);
        blocks.count *= blocks.counts[i];
        room /= blocks.steps[i];
    }
    return blocks;
}

/* The last block along each loop takes what is left over. */
static void copy_block(const Errand *errand, const Blocks *blocks, int64_t index)
{
    CopyShape shape = errand->copy->shape;
    CopyAxis *own[] = {&shape.columns, &shape.rows, &shape.layers};
    int64_t written = 0, read = 0;
    for (int i = 0; i < ROUTINE_RANK_LIMIT; i++) {
        int64_t place = 0;
        if (blocks->counts[i] > 1) {
            place = index % blocks->counts[i];
            index /= blocks->counts[i];
        }
        int64_t first = place * blocks->steps[i];
        written += first * blocks->loops[i].to;
        read += first * blocks->loops[i].from;
        if (i < COUNT_OF(own))
            own[i]->size = place + 1 < blocks->counts[i] ? blocks->steps[i] : own[i]->size - first;
    }
    errand->micro->copy->copy(&shape, element_at(shape.to, errand->target, written),
                              element_at(shape.from, errand->source, read));
}

void copy_alone(const Micro *micro, const Copy *copy, void *target, const void *source)
{
    if (copy->outer[0].size == 1) {
        micro->copy->copy(&copy->shape, target, source);
        return;
    }
    Blocks blocks = cut_into_blocks(copy, INT64_MAX);
    for (int64_t i = 0; i < blocks.count; i++)
        copy_block(&(Errand){micro, copy, target, source}, &blocks, i);
}

static void copy_share(const void *state)
{
    const Errand *errand = state;
    Blocks blocks = cut_into_blocks(errand->copy, (int64_t)BLOCK_SIDE * BLOCK_SIDE);
    ThreadShare share = threads_part(blocks.count);
    for (int64_t i = share.begin; i < share.end; i++)
        copy_block(errand, &blocks, i);
}

void copy_shared(const Micro *micro, const Copy *copy, void *target, const void *source)
{
    int64_t count = copy->shape.columns.size * copy->shape.rows.size * copy->shape.layers.size;
    for (int i = 0; i < OUTER_COUNT; i++)
        count *= copy->outer[i].size;
    threads_run(count >= PARALLEL_ELEMENTS ? threads_offered() : 1, copy_share,
                &(Errand){micro, copy, target, source});
}
