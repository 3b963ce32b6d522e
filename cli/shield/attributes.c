/* Modes, owners, times and extended attributes. A descriptor that was opened for reading may be of
 * a real file and can still change these, so the forms that take one go by its path too. */
#include "cli/shield/layer.h"

#include <sys/time.h>
#include <sys/xattr.h>
#include <utime.h>

/* The path to change. It ends in a link only if that is meant, or if it is one of /proc. */
static const char *target_of(Place *place, int at, const char *path, int flags)
{
    bool is_ready = place_find_existing(place, at, path, flags) && place_copy_up(place, true);
    return is_ready ? place_target(place) : NULL;
}

static int link_flag(const Place *place)
{
    return S_ISLNK(place->mode) ? AT_SYMLINK_NOFOLLOW : 0;
}

int fchmodat(int at, const char *path, mode_t mode, int flags)
{
    Place place;
    const char *real = target_of(&place, at, path, flags);
    if (!real)
        return -1;
    return S_ISLNK(place.mode) ? fail(ENOTSUP) : syscall(SYS_fchmodat, AT_FDCWD, real, mode);
}

int chmod(const char *path, mode_t mode)
{
    return fchmodat(AT_FDCWD, path, mode, 0);
}

int lchmod(const char *path, mode_t mode)
{
    return fchmodat(AT_FDCWD, path, mode, AT_SYMLINK_NOFOLLOW);
}

int fchmod(int descriptor, mode_t mode)
{
    return fchmodat(descriptor, "", mode, AT_EMPTY_PATH);
}

int fchownat(int at, const char *path, uid_t user, gid_t group, int flags)
{
    Place place;
    const char *real = target_of(&place, at, path, flags);
    return real ? syscall(SYS_fchownat, AT_FDCWD, real, user, group, link_flag(&place)) : -1;
}

int chown(const char *path, uid_t user, gid_t group)
{
    return fchownat(AT_FDCWD, path, user, group, 0);
}

int lchown(const char *path, uid_t user, gid_t group)
{
    return fchownat(AT_FDCWD, path, user, group, AT_SYMLINK_NOFOLLOW);
}

int fchown(int descriptor, uid_t user, gid_t group)
{
    return fchownat(descriptor, "", user, group, AT_EMPTY_PATH);
}

int utimensat(int at, const char *path, const struct timespec times[2], int flags)
{
    Place place;
    const char *real = target_of(&place, at, path, flags);
    return real ? syscall(SYS_utimensat, AT_FDCWD, real, times, link_flag(&place)) : -1;
}

int futimens(int descriptor, const struct timespec times[2])
{
    return utimensat(descriptor, "", times, AT_EMPTY_PATH);
}

static int set_microseconds(int at, const char *path, const struct timeval times[2], int flags)
{
    if (!times)
        return utimensat(at, path, NULL, flags);
    struct timespec exact[] = {{times[0].tv_sec, times[0].tv_usec * 1000},
                               {times[1].tv_sec, times[1].tv_usec * 1000}};
    return utimensat(at, path, exact, flags);
}

int futimesat(int at, const char *path, const struct timeval times[2])
{
    return set_microseconds(at, path ? path : "", times, path ? 0 : AT_EMPTY_PATH);
}

int utimes(const char *path, const struct timeval times[2])
{
    return set_microseconds(AT_FDCWD, path, times, 0);
}

int lutimes(const char *path, const struct timeval times[2])
{
    return set_microseconds(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW);
}

int futimes(int descriptor, const struct timeval times[2])
{
    return set_microseconds(descriptor, "", times, AT_EMPTY_PATH);
}

int utime(const char *path, const struct utimbuf *times)
{
    return utimes(path, times ? (struct timeval[]){{times->actime}, {times->modtime}} : NULL);
}

static int set_attribute(int at, const char *path, int flags, const char *key, const void *value,
                         size_t size, int how)
{
    Place place;
    const char *real = target_of(&place, at, path, flags);
    if (!real)
        return -1;
    return syscall(link_flag(&place) ? SYS_lsetxattr : SYS_setxattr, real, key, value, size, how);
}

int setxattr(const char *path, const char *key, const void *value, size_t size, int how)
{
    return set_attribute(AT_FDCWD, path, 0, key, value, size, how);
}

int lsetxattr(const char *path, const char *key, const void *value, size_t size, int how)
{
    return set_attribute(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, key, value, size, how);
}

int fsetxattr(int descriptor, const char *key, const void *value, size_t size, int how)
{
    return set_attribute(descriptor, "", AT_EMPTY_PATH, key, value, size, how);
}

static int remove_attribute(int at, const char *path, int flags, const char *key)
{
    Place place;
    const char *real = target_of(&place, at, path, flags);
    return real ? syscall(link_flag(&place) ? SYS_lremovexattr : SYS_removexattr, real, key) : -1;
}

int removexattr(const char *path, const char *key)
{
    return remove_attribute(AT_FDCWD, path, 0, key);
}

int lremovexattr(const char *path, const char *key)
{
    return remove_attribute(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, key);
}

int fremovexattr(int descriptor, const char *key)
{
    return remove_attribute(descriptor, "", AT_EMPTY_PATH, key);
}
