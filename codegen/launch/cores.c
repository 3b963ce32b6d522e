#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): cpu_set_t \
                     */
#include "codegen/launch/cores.h"

#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "ir/file.h"

/* The `index`th word of a short file in a folder, as a number; 0 if there is no such number. */
static double read_number(const char *folder, const char *file, int index)
{
    char path[PATH_MAX], text[128] = "", *next = text;
    bool fits = snprintf(path, sizeof path, "%s/%s", folder, file) < (int)sizeof path;
    int descriptor = fits ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return 0;
    bool is_read = read(descriptor, text, sizeof text - 1) > 0;
    close(descriptor);
    double number = 0;
    for (int i = 0; is_read && i <= index; i++)
        number = strtod(next, &next);
    return number;
}

/* In cores, as either version of control groups writes it. No quota is "max", or -1. */
static double read_quota(const char *folder)
{
    double time = read_number(folder, "cpu.max", 0), period = read_number(folder, "cpu.max", 1);
    if (time <= 0) {
        time = read_number(folder, "cpu.cfs_quota_us", 0);
        period = read_number(folder, "cpu.cfs_period_us", 0);
    }
    return time > 0 && period > 0 ? time / period : INFINITY;
}

/* The quota of each group above it binds too. In a container, the topmost is its own. */
static double find_least_quota(const char *root, const char *mount, char *group)
{
    Buffer folder = {0};
    double least = INFINITY;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        buffer_truncate(&folder, 0);
        buffer_printf(&folder, "%s/sys/fs/cgroup%s%s", root, mount, group);
        least = fmin(least, read_quota(folder.data));
    }
    buffer_free(&folder);
    return least;
}

/* A line is NUMBER:CONTROLLERS:GROUP. Version 2 names no controllers. */
static double quota_of_line(const char *root, char *line)
{
    (void)strsep(&line, ":");
    char *controllers = strsep(&line, ":"), *group = strsep(&line, "\n");
    if (group && !*controllers)
        return find_least_quota(root, "", group);
    while (group && controllers) {
        if (strcmp(strsep(&controllers, ","), "cpu") == 0)
            return find_least_quota(root, "/cpu", group);
    }
    return INFINITY;
}

int cores_count_allowed(const char *root)
{
    char line[PATH_MAX];
    (void)snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *file = fopen(line, "re");
    double least = INT_MAX;
    while (file && fgets(line, sizeof line, file))
        least = fmin(least, quota_of_line(root, line));
    if (file)
        (void)fclose(file);
    return (int)ceil(least);
}

/* It is bound only for a moment, and is then as free to move as it was. */
void cores_claim(CoreClaims *claims)
{
    int own = sched_getcpu(), count = MIN(COUNT_OF(claims->is_taken), CPU_SETSIZE);
    cpu_set_t allowed, chosen = {0};
    if (own < 0 || own >= count || !atomic_exchange(&claims->is_taken[own], true) ||
        sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    for (int core = (own + 1) % count; core != own; core = (core + 1) % count) {
        if (!CPU_ISSET(core, &allowed) || atomic_exchange(&claims->is_taken[core], true))
            continue;
        CPU_SET(core, &chosen);
        if (sched_setaffinity(0, sizeof chosen, &chosen) == 0) {
            (void)sched_setaffinity(0, sizeof allowed, &allowed);
            claims->has_moved = true;
        }
        return;
    }
}

long cores_count_preemptions(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage) == 0 ? usage.ru_nivcsw : 0;
}

double cores_waited_ms(void)
{
    Arena arena = {0};
    StringList threads = {0};
    double nanoseconds = 0;
    folder_list(&arena, "/proc/self/task", &threads, &(Diagnostic){0});
    FOR_EACH (thread, &threads)
        nanoseconds += read_number(*thread, "schedstat", 1);
    vec_free(&threads);
    arena_free(&arena);
    return nanoseconds / 1e6;
}
