/* A file that holds tensors' bytes. They stay there until a run needs them, so explaining a model
 * costs nothing for its weights. They are then read and not mapped: a training job may save its
 * next checkpoint over the file at any time. */
#pragma once

#include <sys/stat.h>

#include "ir/datum.h"
#include "ir/diagnostic.h"

/* Where one storage's bytes are. */
typedef struct {
    Storage *storage;
    int64_t offset;
    const char *entry; /* its name, in an archive */
    char *block;       /* once it is asked for */
    bool is_due;       /* the block is yet to be filled */
} Extent;

typedef struct TensorFile {
    const char *path;
    FILE *stream;
    struct stat status; /* when it was opened */
    VEC(Extent) extents;
    bool (*fill)(struct TensorFile *file, Diagnostic *diagnostic); /* the extents that are due */
} TensorFile;

typedef VEC(TensorFile *) TensorFiles;

/* The list owns the file from then on. Its extents are plain offsets unless `fill` is replaced. */
TensorFile *tensor_file_open(Context *context, const char *path, TensorFiles *files,
                             Diagnostic *diagnostic);
/* The same for a stream that is open. One that cannot seek is copied to a temporary file. */
TensorFile *tensor_file_adopt(FILE *stream, const char *path, TensorFiles *files,
                              Diagnostic *diagnostic);
bool tensor_file_read(const TensorFile *file, int64_t offset, void *bytes, size_t size,
                      Diagnostic *diagnostic);

/* A read-only storage with no bytes yet. */
Storage *tensor_file_add(TensorFile *file, Arena *arena, Extent place, size_t size);
/* Gives bytes to the storages that are small enough to hold a size, a flag or a string. */
bool tensor_file_load_small(TensorFile *file, Diagnostic *diagnostic);
/* Gives bytes to the storages of the Tensors in the map. */
bool tensor_files_load(const TensorFiles *files, const Map *tensors, Diagnostic *diagnostic);
/* Takes the bytes back from the storages that no Tensor in the map has. */
void tensor_files_trim(const TensorFiles *files, const Map *tensors);
void tensor_files_free(TensorFiles *files);
