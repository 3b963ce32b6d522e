/* Opening files, by descriptor or as streams, and making temporary ones. */
#include "cli/shield/layer.h"

#include <stdarg.h>

static bool takes_mode(int flags)
{
    return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
}

const char *place_prepare_open(Place *place, int at, const char *path, int flags)
{
    if (flags & O_PATH)
        flags &= O_NOFOLLOW;
    bool creates = flags & O_CREAT, is_exclusive = creates && (flags & O_EXCL);
    bool keeps_link = is_exclusive || (flags & O_NOFOLLOW);
    if (!creates) {
        if (!place_find_existing(place, at, path, keeps_link ? AT_SYMLINK_NOFOLLOW : 0))
            return NULL;
    } else if (!place_find(place, at, path, keeps_link ? LINK_KEEP : LINK_FOLLOW_UNLESS_SLASH)) {
        return NULL;
    } else if (place->ends_in_slash && !place->ends_in_dots) {
        return refuse(EISDIR), NULL;
    } else if (!place->mode) {
        return place_make_parents(place) ? place_target(place) : NULL;
    } else if (is_exclusive) {
        return refuse(EEXIST), NULL;
    }
    bool writes = (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC);
    bool is_unnamed = (flags & O_TMPFILE) == O_TMPFILE && S_ISDIR(place->mode);
    if (is_unnamed || (writes && S_ISREG(place->mode) && !(flags & O_DIRECTORY)))
        return place_copy_up(place, !(flags & O_TRUNC)) ? place_target(place) : NULL;
    return place_source(place);
}

static int open_with_mode(int at, const char *path, int flags, mode_t mode)
{
    Place place;
    const char *real = place_prepare_open(&place, at, path, flags);
    return real ? kernel_open(real, flags, mode) : -1;
}

int openat(int at, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return open_with_mode(at, path, flags, mode);
}
ALIAS(openat64, openat);
ALIAS(__openat_2, openat);
ALIAS(__openat64_2, openat);

int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return open_with_mode(AT_FDCWD, path, flags, mode);
}
ALIAS(open64, open);
ALIAS(__open, open);
ALIAS(__open64, open);
ALIAS(__open_2, open);
ALIAS(__open64_2, open);

int creat(const char *path, mode_t mode)
{
    return open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
}
ALIAS(creat64, creat);

int truncate(const char *path, off_t length)
{
    Place place;
    const char *real =
        place_prepare_open(&place, AT_FDCWD, path, length ? O_WRONLY : O_WRONLY | O_TRUNC);
    return real ? syscall(SYS_truncate, real, length) : -1;
}
ALIAS(truncate64, truncate);

static int stream_flags(const char *mode)
{
    size_t length = strcspn(mode, ",");
    int flags = *mode == 'w' ? O_CREAT | O_TRUNC : *mode == 'a' ? O_CREAT : 0;
    if (flags || memchr(mode, '+', length))
        flags |= O_RDWR;
    return memchr(mode, 'x', length) ? flags | O_EXCL : flags;
}

FILE *fopen(const char *path, const char *mode)
{
    Place place;
    const char *real = place_prepare_open(&place, AT_FDCWD, path, stream_flags(mode));
    return real ? NEXT(fopen)(real, mode) : NULL;
}
ALIAS(fopen64, fopen);

FILE *freopen(const char *path, const char *mode, FILE *stream)
{
    Place place;
    DescriptorPath same = descriptor_path(fileno(stream));
    const char *real =
        place_prepare_open(&place, AT_FDCWD, path ? path : same.text, stream_flags(mode));
    return real ? NEXT(freopen)(real, mode, stream) : NULL;
}
ALIAS(freopen64, freopen);

/* libc fills in the pattern's twin in the upper folder, and its choice is copied back. */
static void copy_choice(char *pattern, const char *twin, int suffix_length)
{
    size_t tail = strlen("XXXXXX") + suffix_length;
    memcpy(pattern + strlen(pattern) - tail, twin + strlen(twin) - tail, tail + 1);
}

int mkostemps(char *pattern, int suffix_length, int flags)
{
    Place place;
    if (!place_find(&place, AT_FDCWD, pattern, LINK_KEEP) || !place_make_parents(&place))
        return -1;
    int descriptor = NEXT(mkostemps)((char *)place_target(&place), suffix_length, flags);
    if (descriptor >= 0)
        copy_choice(pattern, place.name, suffix_length);
    return descriptor;
}
ALIAS(mkostemps64, mkostemps);

int mkstemps(char *pattern, int suffix_length)
{
    return mkostemps(pattern, suffix_length, 0);
}
ALIAS(mkstemps64, mkstemps);

int mkostemp(char *pattern, int flags)
{
    return mkostemps(pattern, 0, flags);
}
ALIAS(mkostemp64, mkostemp);

int mkstemp(char *pattern)
{
    return mkostemps(pattern, 0, 0);
}
ALIAS(mkstemp64, mkstemp);

char *mkdtemp(char *pattern)
{
    Place place;
    if (!place_find(&place, AT_FDCWD, pattern, LINK_KEEP) || !place_make_parents(&place) ||
        !NEXT(mkdtemp)((char *)place_target(&place)))
        return NULL;
    copy_choice(pattern, place.name, 0);
    return pattern;
}

FILE *tmpfile(void)
{
    char pattern[] = P_tmpdir "/tmpfXXXXXX";
    int descriptor = mkstemp(pattern);
    if (descriptor < 0)
        return NULL;
    unlink(pattern);
    return fdopen(descriptor, "w+");
}
ALIAS(tmpfile64, tmpfile);
