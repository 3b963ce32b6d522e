/* Questions about a path, and the working folder. */
#include "cli/shield/layer.h"

#include <sys/inotify.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

static bool names_descriptor(const char *path, int flags)
{
    const char *volatile given = path; /* may be null, though libc's header says otherwise */
    return (flags & AT_EMPTY_PATH) && (!given || !*given);
}

static const char *source_of(Place *place, const char *path, int flags)
{
    return place_find_existing(place, AT_FDCWD, path, flags) ? place_source(place) : NULL;
}

/* A merged folder has the upper one's time, by which Python sees that it has a new module. The
 * upper one was made writable, so its mode counts only once it has been changed. */
static void merge_status(const Place *place, mode_t *mode, struct timespec *modified)
{
    struct stat upper;
    if (!place_is_merged(place) || !kernel_lstat(place->upper, &upper))
        return;
    *modified = upper.st_mtim;
    if (upper.st_mode != (*mode | S_IRWXU))
        *mode = upper.st_mode;
}

/* Before 2.33, glibc has these in place of stat and its kin. */
int __fxstatat(int version, int at, const char *path, struct stat *status, int flags);
int __xstat(int version, const char *path, struct stat *status);
int __lxstat(int version, const char *path, struct stat *status);

int fstatat(int at, const char *path, struct stat *status, int flags)
{
    if (names_descriptor(path, flags))
        return syscall(SYS_newfstatat, at, path, status, flags);
    Place place;
    if (!place_find_existing(&place, at, path, flags) ||
        syscall(SYS_newfstatat, AT_FDCWD, place_source(&place), status, flags) != 0)
        return -1;
    merge_status(&place, &status->st_mode, &status->st_mtim);
    return 0;
}
ALIAS(fstatat64, fstatat);

int stat(const char *path, struct stat *status)
{
    return fstatat(AT_FDCWD, path, status, 0);
}
ALIAS(stat64, stat);

int lstat(const char *path, struct stat *status)
{
    return fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
ALIAS(lstat64, lstat);

int __fxstatat(int version, int at, const char *path, struct stat *status, int flags)
{
    (void)version;
    return fstatat(at, path, status, flags);
}
ALIAS(__fxstatat64, __fxstatat);

int __xstat(int version, const char *path, struct stat *status)
{
    return __fxstatat(version, AT_FDCWD, path, status, 0);
}
ALIAS(__xstat64, __xstat);

int __lxstat(int version, const char *path, struct stat *status)
{
    return __fxstatat(version, AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
ALIAS(__lxstat64, __lxstat);

int statx(int at, const char *path, int flags, unsigned mask, struct statx *status)
{
    if (names_descriptor(path, flags))
        return syscall(SYS_statx, at, path, flags, mask, status);
    Place place;
    if (!place_find_existing(&place, at, path, flags) ||
        syscall(SYS_statx, AT_FDCWD, place_source(&place), flags, mask, status) != 0)
        return -1;
    mode_t mode = status->stx_mode;
    struct timespec modified = {status->stx_mtime.tv_sec, status->stx_mtime.tv_nsec};
    merge_status(&place, &mode, &modified);
    status->stx_mode = mode;
    status->stx_mtime = (struct statx_timestamp){modified.tv_sec, modified.tv_nsec};
    return 0;
}

/* The real and the effective user are one: a set-user-ID program ignores LD_PRELOAD. */
int faccessat(int at, const char *path, int mode, int flags)
{
    Place place;
    if (!place_find_existing(&place, at, path, flags))
        return -1;
    return S_ISLNK(place.mode) ? 0 : syscall(SYS_faccessat, AT_FDCWD, place_source(&place), mode);
}

int access(const char *path, int mode)
{
    return faccessat(AT_FDCWD, path, mode, 0);
}
ALIAS(eaccess, access);
ALIAS(euidaccess, access);

ssize_t readlinkat(int at, const char *path, char *buffer, size_t size)
{
    if (!*path)
        return syscall(SYS_readlinkat, at, path, buffer, size);
    Place place;
    char target[PATH_MAX];
    if (!place_find_existing(&place, at, path, AT_SYMLINK_NOFOLLOW) ||
        !kernel_readlink(place_source(&place), target))
        return -1;
    layer_strip(target);
    size_t length = strnlen(target, size);
    memcpy(buffer, target, length);
    return length;
}
ALIAS(__readlinkat_chk, readlinkat);

ssize_t readlink(const char *path, char *buffer, size_t size)
{
    return readlinkat(AT_FDCWD, path, buffer, size);
}
ALIAS(__readlink_chk, readlink);

char *realpath(const char *path, char *resolved)
{
    Place place;
    if (!place_find_existing(&place, AT_FDCWD, path, 0))
        return NULL;
    return resolved ? memcpy(resolved, place.name, strlen(place.name) + 1) : strdup(place.name);
}
ALIAS(__realpath_chk, realpath);

char *canonicalize_file_name(const char *path)
{
    return realpath(path, NULL);
}

int chdir(const char *path)
{
    Place place;
    const char *real = source_of(&place, path, 0);
    return real ? syscall(SYS_chdir, real) : -1;
}

char *getcwd(char *buffer, size_t size)
{
    char path[PATH_MAX];
    if (syscall(SYS_getcwd, path, sizeof path) < 0)
        return NULL;
    layer_strip(path);
    size_t needed = strlen(path) + 1;
    if ((buffer || size) && size < needed)
        return refuse(size ? ERANGE : EINVAL), NULL;
    if (!buffer)
        buffer = malloc(size ? size : needed);
    return buffer ? memcpy(buffer, path, needed) : NULL;
}
ALIAS(__getcwd_chk, getcwd);

char *get_current_dir_name(void)
{
    return getcwd(NULL, 0);
}

/* A function that only reads its path. */
#define READER(type, name, flags, parameters, ...)  \
    type name parameters                            \
    {                                               \
        Place place;                                \
        path = source_of(&place, path, flags);      \
        return path ? NEXT(name)(__VA_ARGS__) : -1; \
    }

// clang-format off
READER(int, statfs, 0, (const char *path, struct statfs *status), path, status)
READER(int, statvfs, 0, (const char *path, struct statvfs *status), path, status)
READER(long, pathconf, 0, (const char *path, int name), path, name)
READER(int, inotify_add_watch, 0, (int queue, const char *path, uint32_t mask), queue, path, mask)
READER(ssize_t, listxattr, 0, (const char *path, char *list, size_t size), path, list, size)
READER(ssize_t, llistxattr, AT_SYMLINK_NOFOLLOW,
       (const char *path, char *list, size_t size), path, list, size)
READER(ssize_t, getxattr, 0,
       (const char *path, const char *key, void *value, size_t size), path, key, value, size)
READER(ssize_t, lgetxattr, AT_SYMLINK_NOFOLLOW,
       (const char *path, const char *key, void *value, size_t size), path, key, value, size)
// clang-format on
ALIAS(statfs64, statfs);
ALIAS(statvfs64, statvfs);
