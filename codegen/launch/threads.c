#include "codegen/launch/threads.h"

#include <omp.h>

/* Threads take whole vectors of a first loop that has the lanes. */
void threads_share(NestFunction *function, KernelArguments *arguments, const Tile *whole,
                   bool has_vector_rows)
{
    int64_t grain = has_vector_rows ? LANE_LIMIT : 1, grains = (whole->row_end + grain - 1) / grain;
#pragma omp parallel
    {
        int64_t thread = omp_get_thread_num(), threads = omp_get_num_threads();
        Tile share = *whole;
        share.row_begin = grains * thread / threads * grain;
        share.row_end = MIN(grains * (thread + 1) / threads * grain, whole->row_end);
        if (share.row_begin < share.row_end)
            function(arguments->buffers, arguments->parameters, &share, &arguments->fault);
    }
}
