#include <omp.h>

#include "codegen/launch/threads.h"

int threads_offered(void)
{
    return omp_get_max_threads();
}

void threads_offer(int count)
{
    omp_set_num_threads(count);
}

/* A team of one would be allocated each time. */
void threads_run(int count, void (*work)(const void *state), const void *state)
{
    if (count > 1) {
#pragma omp parallel num_threads(count)
        work(state);
    } else {
        work(state);
    }
}

int threads_rank(void)
{
    return omp_get_thread_num();
}

int threads_present(void)
{
    return omp_get_num_threads();
}

void threads_meet(void)
{
#pragma omp barrier
}
