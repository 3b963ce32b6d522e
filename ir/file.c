#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): for \
                       O_TMPFILE */
#include "ir/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

bool path_ends_with(const char *path, const char *ending)
{
    size_t length = strlen(path), wanted = strlen(ending);
    return length >= wanted && strcasecmp(path + length - wanted, ending) == 0;
}

const char *path_with_ending(Context *context, const char *path, const char *ending)
{
    const char *dot = strrchr(path, '.');
    return dot && !strchr(dot, '/')
               ? context_printf(context, "%.*s%s", (int)(dot - path), path, ending)
               : NULL;
}

const char *path_shown(const char *path)
{
    return strcmp(path, "-") == 0 ? "<stdin>" : path;
}

/* What a file is known by, whichever name or link leads to it. */
typedef struct {
    uint64_t device, inode;
} Identity;

static bool identify(const char *path, Identity *identity, mode_t kind)
{
    struct stat status;
    if (stat(path, &status) != 0 || (status.st_mode & S_IFMT) != kind)
        return false;
    *identity = (Identity){status.st_dev, status.st_ino};
    return true;
}

static bool is_same(const char *a, const char *b, mode_t kind)
{
    Identity first, second;
    return identify(a, &first, kind) && identify(b, &second, kind) &&
           first.device == second.device && first.inode == second.inode;
}

/* Gives the last part of the path. */
static const char *split_folder(const char *path, Buffer *folder)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    buffer_printf(folder, "%.*s.", (int)(name - path), path);
    return name;
}

bool path_is_same(const char *a, const char *b)
{
    if (access(a, F_OK) == 0)
        return is_same(a, b, S_IFREG);
    Buffer first = {0}, second = {0};
    bool same = strcmp(split_folder(a, &first), split_folder(b, &second)) == 0 &&
                is_same(first.data, second.data, S_IFDIR);
    buffer_free(&first);
    buffer_free(&second);
    return same;
}

bool path_is_folder(const char *path)
{
    return identify(path, &(Identity){0}, S_IFDIR);
}

bool folder_list(Arena *arena, const char *folder, StringList *paths, Diagnostic *diagnostic)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0)
        return diagnose(diagnostic, "cannot read %s: %s", folder, strerror(errno));
    Buffer path = {0};
    for (int i = 0; i < count; i++) {
        buffer_truncate(&path, 0);
        buffer_printf(&path, path_ends_with(folder, "/") ? "%s%s" : "%s/%s", folder,
                      entries[i]->d_name);
        if (entries[i]->d_name[0] != '.')
            vec_push(paths, arena_string(arena, path.data, path.length));
        free(entries[i]);
    }
    buffer_free(&path);
    free(entries);
    return true;
}

void file_protect(Context *context, const char *path)
{
    Identity identity;
    if (identify(strcmp(path, "-") == 0 ? "/dev/stdin" : path, &identity, S_IFREG))
        map_insert(&context->inputs, &identity, sizeof identity);
}

bool file_may_write(const Context *context, const char *path, Diagnostic *diagnostic)
{
    Identity identity;
    return !identify(path, &identity, S_IFREG) ||
           !map_find(&context->inputs, &identity, sizeof identity) ||
           diagnose(diagnostic, "%s is an input too, and would be overwritten", path);
}

FILE *file_open(Context *context, const char *path, Diagnostic *diagnostic)
{
    FILE *file = strcmp(path, "-") == 0 ? fdopen(dup(STDIN_FILENO), "rb") : fopen(path, "rb");
    if (file)
        file_protect(context, path);
    else
        diagnose(diagnostic, "cannot open %s: %s", path_shown(path), strerror(errno));
    return file;
}

typedef struct {
    const char *bytes;
    size_t length;
    const struct stat *old; /* of the file that it replaces, or NULL */
} Content;

/* Fewer than all of them only with errno set. */
static size_t write_bytes(int descriptor, const char *bytes, size_t length)
{
    size_t done = 0;
    for (ssize_t count = 0; count >= 0 && done < length; done += (size_t)MAX(count, 0))
        count = write(descriptor, bytes + done, length - done);
    return done;
}

static bool fill(int descriptor, Content content)
{
    if (content.old)
        fchmod(descriptor, content.old->st_mode & 0777);
    return write_bytes(descriptor, content.bytes, content.length) == content.length;
}

/* The draft gets its name only once it is whole, so a signal leaves nothing behind. Not every
 * file system can do this. */
static bool draft_unseen(const char *draft, Content content)
{
    Buffer name = {0};
    split_folder(draft, &name);
    int descriptor = open(name.data, O_TMPFILE | O_WRONLY, 0666);
    buffer_truncate(&name, 0);
    buffer_printf(&name, "/proc/self/fd/%d", descriptor);
    bool done = descriptor >= 0 && fill(descriptor, content) &&
                linkat(AT_FDCWD, name.data, AT_FDCWD, draft, AT_SYMLINK_FOLLOW) == 0;
    if (descriptor >= 0)
        close(descriptor);
    buffer_free(&name);
    return done;
}

/* These two give an errno, or zero. */
static int write_through(const char *path, int flags, Content content)
{
    int descriptor = open(path, O_WRONLY | flags, 0666);
    if (descriptor < 0)
        return errno;
    int error = fill(descriptor, content) ? 0 : errno;
    return close(descriptor) != 0 && !error ? errno : error;
}

static int replace(const char *path, Content content)
{
    Buffer draft = {0};
    buffer_printf(&draft, "%s.%ld.part", path, (long)getpid());
    int error = draft_unseen(draft.data, content)
                    ? 0
                    : write_through(draft.data, O_CREAT | O_EXCL, content);
    if (!error && rename(draft.data, path) != 0)
        error = errno;
    if (error && error != EEXIST)
        unlink(draft.data);
    buffer_free(&draft);
    return error;
}

bool file_write(const Context *context, const char *path, const void *data, size_t length,
                Diagnostic *diagnostic)
{
    if (!file_may_write(context, path, diagnostic))
        return false;
    struct stat status;
    bool exists = stat(path, &status) == 0;
    char *target = realpath(path, NULL); /* so that a link stays a link */
    int error =
        exists && !S_ISREG(status.st_mode)
            ? write_through(path, 0, (Content){data, length})
            : replace(target ? target : path, (Content){data, length, exists ? &status : NULL});
    free(target);
    return !error || diagnose(diagnostic, "cannot write %s: %s", path, strerror(error));
}

bool file_append(int descriptor, const char *path, const Buffer *text, Diagnostic *diagnostic)
{
    size_t written = write_bytes(descriptor, text->data, text->length);
    if (written == text->length)
        return true;
    int error = errno;
    bool is_clean =
        !written || ftruncate(descriptor, lseek(descriptor, 0, SEEK_CUR) - (off_t)written) == 0;
    return diagnose(diagnostic, "cannot write %s: %s%s", path, strerror(error),
                    is_clean ? "" : "; its last line is cut short");
}
