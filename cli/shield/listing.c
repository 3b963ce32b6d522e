/* Lists a folder as the upper entries, and the real ones that are neither covered nor removed.
 * libc's DIR cannot hold that, so every function that takes a DIR is here. */
#include "cli/shield/layer.h"

#include <dirent.h>
#include <stddef.h>

enum { BATCH_BYTES = 32 << 10 };

struct __dirstream {
    int descriptor;
    bool is_read;
    size_t offset;
    FolderEntries listing;
};

static bool read_entries(int descriptor, FolderEntries *listing)
{
    for (;;) {
        /* Callers may copy a whole struct dirent out of the last record, so slack stays. */
        char *grown = realloc(listing->records, listing->size + BATCH_BYTES);
        if (!grown)
            return false;
        listing->records = grown;
        long size = syscall(SYS_getdents64, descriptor, grown + listing->size, BATCH_BYTES);
        if (size <= 0)
            return size == 0 || errno == ENOENT;
        listing->size += size;
    }
}

static bool read_folder(const char *path, FolderEntries *listing)
{
    int descriptor = kernel_open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0);
    if (descriptor < 0)
        return false;
    bool is_read = read_entries(descriptor, listing);
    close(descriptor);
    return is_read;
}

/* The real entries come first, and keep their order: a program's results may hang on it. */
bool place_list(const Place *folder, FolderEntries *listing)
{
    if (!read_folder(place_source(folder), listing))
        return false;
    if (!place_is_merged(folder))
        return true;
    size_t lower_size = listing->size, kept = 0;
    if (!read_folder(folder->upper, listing))
        return false;
    for (size_t offset = 0, length; offset < listing->size; offset += length) {
        struct dirent *entry = (void *)(listing->records + offset);
        length = entry->d_reclen;
        Place child;
        bool belongs_to_lower = true;
        if (!is_dots(entry->d_name) && place_find_child(&child, folder, entry->d_name)) {
            if (!child.mode)
                continue;
            belongs_to_lower = child.in_lower;
            entry->d_type = IFTODT(child.mode);
        }
        if (belongs_to_lower == (offset < lower_size)) {
            memmove(listing->records + kept, entry, length);
            kept += length;
        }
    }
    listing->size = kept;
    return true;
}

DIR *fdopendir(int descriptor)
{
    struct stat status;
    if (syscall(SYS_fstat, descriptor, &status) != 0)
        return NULL;
    if (!S_ISDIR(status.st_mode))
        return refuse(ENOTDIR), NULL;
    DIR *stream = calloc(1, sizeof *stream);
    if (stream)
        stream->descriptor = descriptor;
    return stream;
}

DIR *opendir(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *stream = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (descriptor >= 0 && !stream)
        close(descriptor);
    return stream;
}

static bool read_stream(DIR *stream)
{
    int saved = errno;
    Place place;
    stream->listing.size = 0;
    if (place_find_existing(&place, stream->descriptor, ".", 0) && place_is_merged(&place))
        stream->is_read = place_list(&place, &stream->listing);
    else
        stream->is_read = read_entries(stream->descriptor, &stream->listing);
    if (stream->is_read)
        errno = saved;
    return stream->is_read;
}

struct dirent *readdir(DIR *stream)
{
    if ((!stream->is_read && !read_stream(stream)) || stream->offset >= stream->listing.size)
        return NULL;
    struct dirent *entry = (void *)(stream->listing.records + stream->offset);
    stream->offset += entry->d_reclen;
    return entry;
}
ALIAS(readdir64, readdir);

int readdir_r(DIR *stream, struct dirent *entry, struct dirent **result)
{
    const struct dirent *next = readdir(stream);
    size_t header = offsetof(struct dirent, d_name);
    *result = next ? memcpy(entry, next, header + strlen(next->d_name) + 1) : NULL;
    return stream->is_read ? 0 : errno;
}
ALIAS(readdir64_r, readdir_r);

void rewinddir(DIR *stream)
{
    lseek(stream->descriptor, 0, SEEK_SET);
    stream->is_read = false;
    stream->offset = 0;
}

long telldir(DIR *stream)
{
    return stream->offset;
}

void seekdir(DIR *stream, long offset)
{
    stream->offset = offset;
}

int dirfd(DIR *stream)
{
    return stream->descriptor;
}

int closedir(DIR *stream)
{
    DIR *volatile given = stream; /* libc takes a null one, though its header says otherwise */
    if (!given)
        return fail(EINVAL);
    int descriptor = stream->descriptor;
    free(stream->listing.records);
    free(stream);
    return close(descriptor);
}
