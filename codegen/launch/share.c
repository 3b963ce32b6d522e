#include "codegen/launch/share.h"

#include "codegen/launch/threads.h"

typedef struct {
    NestFunction *function;
    KernelArguments *arguments;
    const Tile *whole;
    int64_t grain;
} SharedNest;

static void run_part(const void *state)
{
    const SharedNest *nest = state;
    KernelArguments *arguments = nest->arguments;
    Tile tile = *nest->whole;
    ThreadShare grains = threads_part((tile.row_end + nest->grain - 1) / nest->grain);
    tile.row_begin = grains.begin * nest->grain;
    tile.row_end = MIN(grains.end * nest->grain, tile.row_end);
    if (tile.row_begin < tile.row_end)
        nest->function(arguments->buffers, arguments->parameters, &tile, &arguments->fault);
}

/* Threads take whole vectors of a first loop that has the lanes. */
void threads_share(NestFunction *function, KernelArguments *arguments, const Tile *whole,
                   bool has_vector_rows)
{
    threads_run(threads_offered(), run_part,
                &(SharedNest){function, arguments, whole, has_vector_rows ? LANE_LIMIT : 1});
}
