#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): for \
                       CPU_COUNT */
#include "codegen/tuning/host.h"

#include <sched.h>
#include <stdio.h>
#include <sys/utsname.h>

/* As OpenMP counts them, which is not loaded until a kernel needs it. */
long host_count_threads(void)
{
    const char *wanted = getenv("OMP_NUM_THREADS");
    long count = wanted ? strtol(wanted, NULL, 10) : 0;
    cpu_set_t cores;
    return count > 0                                         ? count
           : sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores)
                                                             : 1;
}

static bool print_model(Buffer *out)
{
    FILE *file = fopen("/proc/cpuinfo", "r");
    char line[256], model[128];
    bool is_found = false;
    while (file && !is_found && fgets(line, sizeof line, file))
        is_found = sscanf(line, "model name : %127[^\n]", model) == 1;
    if (file)
        (void)fclose(file);
    buffer_puts(out, is_found ? model : "");
    return is_found;
}

const char *host_describe(Context *context)
{
    Buffer text = {0};
    struct utsname system;
    if (!print_model(&text) && uname(&system) == 0)
        buffer_puts(&text, system.machine);
    buffer_puts(&text, ", ");
    buffer_count(&text, host_count_threads(), "thread");
    return context_take(context, &text);
}
