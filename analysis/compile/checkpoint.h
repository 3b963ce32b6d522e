/* What --tensors names: a safetensors file, the index of a sharded checkpoint, a model's folder
 * with either in it, or a .pt2 archive. */
#pragma once

#include "ir/tensor_file.h"

/* Puts a `const Tensor *` under each key. They last as long as both `context` and `files`. */
bool checkpoint_read(Context *context, const char *path, Map *tensors, TensorFiles *files,
                     Diagnostic *diagnostic);
