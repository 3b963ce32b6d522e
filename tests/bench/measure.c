/* Times one thing for bench.py, and prints its seconds and its peak memory in bytes.
 *
 *   measure read FILE         reading a graph that is already in memory
 *   measure run COMMAND...    a whole process, whose output is dropped
 *   measure differ COMMAND... the same, for one that must end with status 1, as diff does
 *   measure refuse COMMAND... the same, for one that must end with status 2 within 1 GB
 *
 * A child's peak includes what its parent held at the fork, so the parent cannot be Python. */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "ir/text/torchscript.h"

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void report(double start, int who)
{
    double seconds = now() - start;
    struct rusage usage;
    getrusage(who, &usage);
    printf("%.6f %ld\n", seconds, usage.ru_maxrss * 1024);
}

static bool measure_read(const char *path)
{
    Context *context = context_new();
    Diagnostic diagnostic = {0};
    Dump dump = {0};
    const Source *source = source_read(context, path, &diagnostic);
    double start = now();
    bool done = source && torchscript_read(context, source, 1, &dump, &diagnostic);
    if (done)
        report(start, RUSAGE_SELF);
    else
        fprintf(stderr, "measure: cannot read %s, and irdump says why\n", path);
    dump_free(&dump);
    context_free(context);
    return done;
}

static bool confine(void)
{
    const rlim_t cap = 1000000000;
    return setrlimit(RLIMIT_AS, &(struct rlimit){cap, cap}) == 0 &&
           freopen("/dev/null", "w", stderr);
}

static bool measure_run(char **command, int expected_status)
{
    double start = now();
    pid_t child = fork();
    if (child == 0) {
        if (freopen("/dev/null", "w", stdout) && (expected_status != 2 || confine()))
            execv(command[0], command);
        perror(command[0]);
        _exit(127);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child || !WIFEXITED(status) ||
        WEXITSTATUS(status) != expected_status)
        return false;
    report(start, RUSAGE_CHILDREN);
    return true;
}

int main(int count, char **arguments)
{
    if (count == 3 && strcmp(arguments[1], "read") == 0)
        return !measure_read(arguments[2]);
    if (count >= 3 && strcmp(arguments[1], "run") == 0)
        return !measure_run(arguments + 2, 0);
    if (count >= 3 && strcmp(arguments[1], "differ") == 0)
        return !measure_run(arguments + 2, 1);
    if (count >= 3 && strcmp(arguments[1], "refuse") == 0)
        return !measure_run(arguments + 2, 2);
    fputs("usage: measure read FILE | measure run|differ|refuse COMMAND...\n", stderr);
    return 2;
}
