#include "ir/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Gives the reason for a failure, or NULL. */
static const char *map_descriptor(int descriptor, Mapping *mapping)
{
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        return strerror(errno);
    if (!S_ISREG(status.st_mode))
        return "it is not a regular file";
    mapping->size = (size_t)status.st_size;
    if (mapping->size)
        mapping->bytes = mmap(NULL, mapping->size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    return mapping->bytes == MAP_FAILED ? strerror(errno) : NULL;
}

bool file_map(const char *path, MappingList *mappings, Diagnostic *diagnostic)
{
    int descriptor = open(path, O_RDONLY | O_NONBLOCK); /* opening a pipe would wait */
    Mapping mapping = {0};
    const char *failure = map_descriptor(descriptor, &mapping);
    if (descriptor >= 0)
        close(descriptor);
    if (failure)
        return diagnose(diagnostic, "cannot read %s: %s", path, failure);
    vec_push(mappings, mapping);
    return true;
}

void mappings_free(MappingList *mappings)
{
    FOR_EACH (mapping, mappings) {
        if (mapping->bytes)
            munmap(mapping->bytes, mapping->size);
    }
    vec_free(mappings);
}

/* These two give an errno, or zero. */
static int write_and_close(FILE *file, const void *data, size_t length)
{
    if (!file)
        return errno;
    int error = length && fwrite(data, 1, length, file) != length ? errno : 0;
    return fclose(file) != 0 && !error ? errno : error;
}

static int replace(const char *path, const struct stat *old, const void *data, size_t length)
{
    Buffer draft = {0};
    buffer_printf(&draft, "%s.%ld.part", path, (long)getpid());
    FILE *file = fopen(draft.data, "wbx");
    if (file && old)
        fchmod(fileno(file), old->st_mode & 0777);
    bool created = file != NULL;
    int error = write_and_close(file, data, length);
    if (!error && rename(draft.data, path) != 0)
        error = errno;
    if (error && created)
        unlink(draft.data);
    buffer_free(&draft);
    return error;
}

bool file_write(const char *path, const void *data, size_t length, Diagnostic *diagnostic)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    char *target = realpath(path, NULL); /* so that a link stays a link */
    int error = exists && !S_ISREG(status.st_mode)
                    ? write_and_close(fopen(path, "wb"), data, length)
                    : replace(target ? target : path, exists ? &status : NULL, data, length);
    free(target);
    return !error || diagnose(diagnostic, "cannot write %s: %s", path, strerror(error));
}
