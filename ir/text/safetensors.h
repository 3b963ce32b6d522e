/* Tensors in safetensors files: a 64-bit length, a JSON header of that length, then the data. */
#pragma once

#include "ir/datum.h"
#include "ir/file.h"

/* Maps the file, and puts a `const Tensor *` under each of its keys, in place of any that is
 * there. Their storage is read-only, and lasts as long as both `context` and `mappings`. */
bool safetensors_read(Context *context, const char *path, Map *tensors, MappingList *mappings,
                      Diagnostic *diagnostic);

/* Appends a whole file. The tensors are contiguous, and have their bytes. */
void safetensors_print(const char *const *names, const Tensor *const *tensors, int count,
                       Buffer *out);
