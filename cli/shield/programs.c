/* Running programs and loading libraries, new ones too. A child keeps the layer, whatever
 * environment it is given. */
#include "cli/shield/layer.h"

#include <spawn.h>
#include <stdarg.h>

#define PRELOAD "LD_PRELOAD="

typedef struct {
    char *const *words;
    char *const *environment;
    bool spawns; /* if not, the program replaces this one */
    pid_t *child;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
} Launch;

/* Keeps the caller's spelling if it leads to the right file: $0 and $ORIGIN come from it. */
static const char *loadable(Place *place, const char *path)
{
    if (!place_find_existing(place, AT_FDCWD, path, 0))
        return NULL;
    struct stat given, meant;
    bool is_right = syscall(SYS_newfstatat, AT_FDCWD, path, &given, 0) == 0 &&
                    kernel_lstat(place_source(place), &meant) && given.st_dev == meant.st_dev &&
                    given.st_ino == meant.st_ino;
    return is_right ? path : place_source(place);
}

static size_t count_of(char *const *strings)
{
    size_t count = 0;
    while (strings && strings[count])
        count++;
    return count;
}

static int launch_file(const char *path, const Launch *launch)
{
    size_t count = count_of(launch->environment), kept = 0;
    char *environment[count + 2];
    const char *others = "", *module = layer_module();
    for (size_t i = 0; i < count; i++) {
        if (strncmp(launch->environment[i], PRELOAD, strlen(PRELOAD)) == 0)
            others = launch->environment[i] + strlen(PRELOAD);
        else
            environment[kept++] = launch->environment[i];
    }
    if (strstr(others, module))
        module = "";
    char preload[sizeof PRELOAD + strlen(others) + 1 + strlen(module)];
    snprintf(preload, sizeof preload, PRELOAD "%s%s%s", others, *others && *module ? ":" : "",
             module);
    environment[kept++] = preload;
    environment[kept] = NULL;

    if (!launch->spawns)
        return syscall(SYS_execve, path, launch->words, environment);
    int error = NEXT(posix_spawn)(launch->child, path, launch->actions, launch->attributes,
                                  launch->words, environment);
    return error ? fail(error) : 0;
}

static int launch_path(const char *path, const Launch *launch)
{
    Place place;
    const char *real = loadable(&place, path);
    if (!real && launch->actions && *path != '/')
        real = path; /* the actions may change the folder first */
    return real ? launch_file(real, launch) : -1;
}

/* As with execvp, a file of no known format is a shell script. */
static int launch_path_or_script(const char *path, const Launch *launch)
{
    int result = launch_path(path, launch);
    if (result == 0 || errno != ENOEXEC || launch->spawns)
        return result;
    size_t count = count_of(launch->words);
    char *words[count + 3];
    words[0] = "/bin/sh";
    words[1] = (char *)path;
    words[2] = NULL;
    memcpy(words + 2, launch->words + 1, count * sizeof *words);
    return launch_file(words[0], &(Launch){words, launch->environment});
}

static int launch_command(const char *name, const Launch *launch)
{
    if (!*name || strchr(name, '/'))
        return launch_path_or_script(name, launch);
    const char *folder = getenv("PATH");
    int error = ENOENT;
    for (folder = folder ? folder : "/bin:/usr/bin";; folder++) {
        int length = strcspn(folder, ":");
        char path[length + strlen(name) + 2];
        snprintf(path, sizeof path, "%.*s%s%s", length, folder, length ? "/" : "", name);
        if (launch_path_or_script(path, launch) == 0)
            return 0;
        if (errno == EACCES)
            error = EACCES;
        else if (errno != ENOENT && errno != ENOTDIR)
            return -1;
        folder += length;
        if (!*folder)
            return fail(error);
    }
}

int execve(const char *path, char *const words[], char *const environment[])
{
    return launch_path(path, &(Launch){words, environment});
}

int fexecve(int descriptor, char *const words[], char *const environment[])
{
    return launch_file(descriptor_path(descriptor).text, &(Launch){words, environment});
}

int execv(const char *path, char *const words[])
{
    return execve(path, words, environ);
}

int execvpe(const char *name, char *const words[], char *const environment[])
{
    return launch_command(name, &(Launch){words, environment});
}

int execvp(const char *name, char *const words[])
{
    return execvpe(name, words, environ);
}

static size_t count_listed(const char *first, va_list rest)
{
    va_list copy;
    va_copy(copy, rest);
    size_t count = 0;
    for (const char *word = first; word; word = va_arg(copy, char *))
        count++;
    va_end(copy);
    return count;
}

/* The forms that take their words as arguments, and perhaps an environment after them. */
#define LISTED(name, run, environment)                 \
    int name(const char *path, const char *first, ...) \
    {                                                  \
        va_list rest;                                  \
        va_start(rest, first);                         \
        char *words[count_listed(first, rest) + 1];    \
        words[0] = (char *)first;                      \
        for (size_t i = 0; words[i]; i++)              \
            words[i + 1] = va_arg(rest, char *);       \
        int result = run(path, words, environment);    \
        va_end(rest);                                  \
        return result;                                 \
    }

LISTED(execl, execve, environ)
LISTED(execlp, execvpe, environ)
LISTED(execle, execve, va_arg(rest, char **))

int posix_spawn(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, char *const words[], char *const environment[])
{
    Launch launch = {words, environment, true, .actions = actions, attributes};
    launch.child = child;
    return launch_path(path, &launch) == 0 ? 0 : errno;
}

int posix_spawnp(pid_t *child, const char *name, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, char *const words[],
                 char *const environment[])
{
    Launch launch = {words, environment, true, .actions = actions, attributes};
    launch.child = child;
    return launch_command(name, &launch) == 0 ? 0 : errno;
}

/* libc would open the file itself, in the child, so the path is settled now. */
int posix_spawn_file_actions_addopen(posix_spawn_file_actions_t *actions, int descriptor,
                                     const char *path, int flags, mode_t mode)
{
    Place place;
    const char *real = place_prepare_open(&place, AT_FDCWD, path, flags & ~O_TRUNC);
    return real ? NEXT(posix_spawn_file_actions_addopen)(actions, descriptor, real, flags, mode)
                : errno;
}

int posix_spawn_file_actions_addchdir_np(posix_spawn_file_actions_t *actions, const char *path)
{
    Place place;
    const char *real = loadable(&place, path);
    return NEXT(posix_spawn_file_actions_addchdir_np)(actions, real ? real : path);
}

/* libc starts the shell itself, with an environment from which the program may have taken us. */
static void restore_preload(void)
{
    const char *others = getenv("LD_PRELOAD");
    char *both;
    if (others && strstr(others, layer_module()))
        return;
    if (asprintf(&both, "%s:%s", others ? others : "", layer_module()) < 0 ||
        setenv("LD_PRELOAD", both, true) != 0)
        abort();
    free(both);
}

int system(const char *command)
{
    restore_preload();
    return NEXT(system)(command);
}

FILE *popen(const char *command, const char *mode)
{
    restore_preload();
    return NEXT(popen)(command, mode);
}

__attribute__((noinline)) static const char *library_path(const char *path)
{
    static _Thread_local Place place;
    const char *real = path && strchr(path, '/') ? loadable(&place, path) : NULL;
    return real ? real : path;
}

/* This must end in a tail call: libc searches the RUNPATH of whoever it would return to. */
void *dlopen(const char *path, int flags)
{
    return NEXT(dlopen)(library_path(path), flags);
}
