#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): gettid */
#include "codegen/launch/pool.h"

#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Only a process's first thread can have come through a fork. Any other starts a pool of its own.
 */
static bool is_first_pool_lost;
static _Thread_local bool is_ended;

static bool is_lost(void)
{
    return is_first_pool_lost && gettid() == getpid();
}

int pool_count_threads(void)
{
    return is_lost() ? 1 : omp_get_max_threads();
}

static void end_pool(void)
{
    is_ended = !is_lost() && omp_pause_resource_all(omp_pause_soft) == 0;
}

static void start_child(void)
{
    is_first_pool_lost = !is_ended;
}

/* A program that starts afresh has its libraries at other addresses than its parent. */
static bool parent_has_runtime(void)
{
    Dl_info runtime;
    char path[32], *line = NULL;
    size_t size = 0;
    (void)snprintf(path, sizeof path, "/proc/%d/maps", (int)getppid());
    FILE *maps = dladdr((void *)omp_get_max_threads, &runtime) ? fopen(path, "re") : NULL;
    bool has_it = false;
    while (maps && !has_it && getline(&line, &size, maps) > 0)
        has_it =
            strtoul(line, NULL, 16) == (unsigned long)runtime.dli_fbase && strstr(line, "gomp");
    if (maps)
        (void)fclose(maps);
    free(line);
    return has_it;
}

/* The fork may have come before this code was loaded, with nothing to end the pool. */
__attribute__((constructor)) static void watch_forks(void)
{
    is_first_pool_lost = parent_has_runtime();
    (void)pthread_atfork(end_pool, NULL, start_child);
}
