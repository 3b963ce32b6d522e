/* A name's first two digits choose a shard: a subfolder with an equal share of the limit, so that a
 * write has few files to list. All is done through descriptors, so what was checked is what is
 * used, whoever can rename the folders above. */
#include "codegen/modules/cache_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SHARD_COUNT = 256, BLOCK_SIZE = 512, DRAFT_NAME_SIZE = CACHE_NAME_LENGTH + 10 };

/* -1 unless only this user can write to it. Opening a pipe must not wait for a writer. */
static int open_private(int parent, const char *name, int flags, struct stat *status)
{
    int descriptor = openat(parent, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | flags);
    if (descriptor < 0 || (fstat(descriptor, status) == 0 && status->st_uid == geteuid() &&
                           !(status->st_mode & (S_IWGRP | S_IWOTH))))
        return descriptor;
    close(descriptor);
    return -1;
}

static void make_folders(const char *path)
{
    char start[PATH_MAX];
    for (size_t i = 0; path[i] && i + 1 < sizeof start; i++) {
        start[i] = path[i];
        start[i + 1] = '\0';
        if (path[i + 1] == '/' || !path[i + 1])
            (void)mkdir(start, S_IRWXU);
    }
}

static int open_shard(CacheFolder folder, const char *name, bool makes)
{
    const char shard[] = {name[0], name[1], '\0'};
    struct stat status;
    if (makes && stat(folder.path, &status) != 0)
        make_folders(folder.path);
    int root = open_private(AT_FDCWD, folder.path, O_DIRECTORY, &status);
    if (root < 0)
        return -1;
    if (makes)
        (void)mkdirat(root, shard, S_IRWXU);
    int descriptor = open_private(root, shard, O_DIRECTORY | O_NOFOLLOW, &status);
    close(root);
    return descriptor;
}

bool cache_folder_read(CacheFolder folder, const char *name, Buffer *out)
{
    struct stat status;
    int shard = open_shard(folder, name, false);
    int file = shard < 0 ? -1 : open_private(shard, name, O_NOFOLLOW, &status);
    if (shard >= 0)
        close(shard);
    if (file < 0)
        return false;
    char chunk[BUFSIZ];
    ssize_t count = -1;
    if (S_ISREG(status.st_mode) && status.st_size <= folder.limit / SHARD_COUNT) {
        while ((count = read(file, chunk, sizeof chunk)) > 0)
            buffer_append(out, chunk, (size_t)count);
        (void)futimens(file, NULL);
    }
    close(file);
    return count == 0;
}

typedef struct {
    char name[DRAFT_NAME_SIZE];
    int64_t size, used_ns;
} Entry;

/* Or a draft that a process left as it died. Any other file is the user's. */
static bool is_entry(const char *name)
{
    return strspn(name, "0123456789abcdef") == CACHE_NAME_LENGTH && strlen(name) < DRAFT_NAME_SIZE;
}

static int compare_recency(const void *a, const void *b)
{
    int64_t first = ((const Entry *)a)->used_ns, second = ((const Entry *)b)->used_ns;
    return (first < second) - (first > second);
}

static void trim(DIR *shard, int64_t room)
{
    VEC(Entry) entries = {0};
    for (const struct dirent *each; (each = readdir(shard));) {
        struct stat status;
        if (!is_entry(each->d_name) ||
            fstatat(dirfd(shard), each->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        Entry entry = {.size = MAX(status.st_size, status.st_blocks * BLOCK_SIZE),
                       status.st_mtim.tv_sec * INT64_C(1000000000) + status.st_mtim.tv_nsec};
        memcpy(entry.name, each->d_name, strlen(each->d_name));
        vec_push(&entries, entry);
    }
    vec_sort(&entries, compare_recency);
    FOR_EACH (entry, &entries) {
        if ((room -= entry->size) < 0)
            (void)unlinkat(dirfd(shard), entry->name, 0);
    }
    vec_free(&entries);
}

/* A process's number would not tell drafts apart: containers and hosts may share the folder. */
static void publish(int shard, const char *name, const Buffer *bytes)
{
    char draft[DRAFT_NAME_SIZE];
    uint32_t mark = 0;
    (void)getentropy(&mark, sizeof mark);
    (void)snprintf(draft, sizeof draft, "%s.%08x", name, mark);
    int file = openat(shard, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0)
        return;
    bool is_whole = write(file, bytes->data, bytes->length) == (ssize_t)bytes->length;
    if (close(file) != 0 || !is_whole || renameat(shard, draft, shard, name) != 0)
        (void)unlinkat(shard, draft, 0);
}

void cache_folder_write(CacheFolder folder, const char *name, const Buffer *bytes)
{
    int64_t share = folder.limit / SHARD_COUNT;
    int shard = (int64_t)bytes->length <= share ? open_shard(folder, name, true) : -1;
    if (shard < 0)
        return;
    publish(shard, name, bytes);
    DIR *listing = fdopendir(shard);
    if (!listing) {
        close(shard);
        return;
    }
    trim(listing, share);
    closedir(listing);
}
