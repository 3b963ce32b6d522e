#include "ir/tensor_file.h"

#include <errno.h>
#include <unistd.h>

#include "ir/file.h"
#include "ir/unpack.h"

enum { SMALL_STORAGE = 4096 };

static bool refuse_changed(const TensorFile *file, Diagnostic *diagnostic)
{
    return diagnose(diagnostic, "%s was changed while it was being read", file->path);
}

bool tensor_file_read(const TensorFile *file, int64_t offset, void *bytes, size_t size,
                      Diagnostic *diagnostic)
{
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pread(fileno(file->stream), (char *)bytes + done, size - done, offset + (off_t)done);
        if (count < 0)
            return diagnose(diagnostic, "cannot read %s: %s", file->path, strerror(errno));
        if (count == 0)
            return refuse_changed(file, diagnostic);
        done += (size_t)count;
    }
    return true;
}

static bool fill_from_offsets(TensorFile *file, Diagnostic *diagnostic)
{
    FOR_EACH (extent, &file->extents) {
        if (extent->is_due && !tensor_file_read(file, extent->offset, extent->block,
                                                extent->storage->size, diagnostic))
            return false;
    }
    return true;
}

static bool spool(TensorFile *file, Diagnostic *diagnostic)
{
    FILE *copy = tmpfile();
    char chunk[1 << 16];
    bool fits = copy != NULL;
    for (size_t got; fits && (got = fread(chunk, 1, sizeof chunk, file->stream)) > 0;)
        fits = fwrite(chunk, 1, got, copy) == got;
    bool done = ferror(file->stream)
                    ? unpack_diagnose(file->path, diagnostic)
                    : (fits && fflush(copy) == 0 && fstat(fileno(copy), &file->status) == 0) ||
                          diagnose(diagnostic, "cannot copy %s to a temporary file: %s", file->path,
                                   strerror(errno));
    if (copy) {
        (void)fclose(file->stream);
        file->stream = copy;
    }
    return done;
}

TensorFile *tensor_file_adopt(FILE *stream, const char *path, TensorFiles *files,
                              Diagnostic *diagnostic)
{
    TensorFile *file = NEW(TensorFile, 1);
    *file = (TensorFile){path_shown(path), stream, .fill = fill_from_offsets};
    vec_push(files, file);
    bool seeks = fstat(fileno(stream), &file->status) == 0 && S_ISREG(file->status.st_mode);
    return seeks || spool(file, diagnostic) ? file : NULL;
}

TensorFile *tensor_file_open(Context *context, const char *path, TensorFiles *files,
                             Diagnostic *diagnostic)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) { /* opening a pipe would wait */
        diagnose(diagnostic, "cannot read %s: it is not a regular file", path);
        return NULL;
    }
    FILE *stream = file_open(context, path, diagnostic);
    return stream ? tensor_file_adopt(stream, path, files, diagnostic) : NULL;
}

Storage *tensor_file_add(TensorFile *file, Arena *arena, Extent place, size_t size)
{
    place.storage = ARENA_NEW(arena, Storage, 1);
    *place.storage = (Storage){.size = size, .read_only = true};
    vec_push(&file->extents, place);
    return place.storage;
}

static bool is_unchanged(const TensorFile *file)
{
    struct stat now;
    const struct timespec *then = &file->status.st_mtim;
    return fstat(fileno(file->stream), &now) == 0 && now.st_size == file->status.st_size &&
           now.st_mtim.tv_sec == then->tv_sec && now.st_mtim.tv_nsec == then->tv_nsec;
}

static bool holds(const Map *storages, const Extent *extent)
{
    return map_find(storages, &extent->storage, sizeof(Storage *));
}

/* With no `wanted`, the small ones. `room` is the memory that is left. */
static bool load(TensorFile *file, const Map *wanted, size_t *room, Diagnostic *diagnostic)
{
    bool is_any_due = false;
    FOR_EACH (extent, &file->extents) {
        size_t size = extent->storage->size;
        if (extent->block || !(wanted ? holds(wanted, extent) : size <= SMALL_STORAGE))
            continue;
        if (size > *room || !(extent->block = memory_allocate_block(MAX(size, 1))))
            return diagnose(diagnostic, "there is not enough memory for the tensors of %s",
                            file->path);
        *room -= size;
        is_any_due = extent->is_due = true;
    }
    bool is_filled = !is_any_due || file->fill(file, diagnostic);
    if (is_any_due && !is_unchanged(file))
        return refuse_changed(file, diagnostic);
    FOR_EACH (extent, &file->extents) {
        if (is_filled && extent->is_due)
            extent->storage->bytes = extent->block;
        extent->is_due = false;
    }
    return is_filled;
}

bool tensor_file_load_small(TensorFile *file, Diagnostic *diagnostic)
{
    return load(file, NULL, &(size_t){memory_of_machine()}, diagnostic);
}

static Map storages_of(const Map *tensors)
{
    Map storages = {0};
    MAP_FOR_EACH (entry, tensors)
        map_insert(&storages, &((const Tensor *)entry->pointer)->storage, sizeof(Storage *));
    return storages;
}

bool tensor_files_load(const TensorFiles *files, const Map *tensors, Diagnostic *diagnostic)
{
    Map wanted = storages_of(tensors);
    size_t room = memory_of_machine();
    bool done = true;
    FOR_EACH (file, files)
        done = done && load(*file, &wanted, &room, diagnostic);
    map_free(&wanted);
    return done;
}

void tensor_files_trim(const TensorFiles *files, const Map *tensors)
{
    Map kept = storages_of(tensors);
    FOR_EACH (file, files) {
        FOR_EACH (extent, &(*file)->extents) {
            if (holds(&kept, extent))
                continue;
            free(extent->block);
            extent->block = extent->storage->bytes = NULL;
        }
    }
    map_free(&kept);
}

void tensor_files_free(TensorFiles *files)
{
    FOR_EACH (file, files) {
        FOR_EACH (extent, &(*file)->extents)
            free(extent->block);
        vec_free(&(*file)->extents);
        (void)fclose((*file)->stream);
        free(*file);
    }
    vec_free(files);
}
