/* Tensors in safetensors files: a 64-bit length, a JSON header of that length, then the data.
 *
 * The format has neither strides nor shared storage, so its metadata says both. NAME: KEY ties a
 * weight to another, as safetensors.torch.save_model writes it. Under "irscope.views" is the JSON
 * of {NAME: {"storage": KEY, "dtype", "shape", "strides", "offset"}}, as irscope.save writes it. */
#pragma once

#include "ir/tensor_file.h"

/* Puts a `const Tensor *` under each key, in place of any that is there. Their storage is
 * read-only, and they last as long as both `context` and `file`. */
bool safetensors_read(Context *context, TensorFile *file, Map *tensors, Diagnostic *diagnostic);

/* Appends a whole file. The tensors are contiguous, and have their bytes. */
void safetensors_print(const char *const *names, const Tensor *const *tensors, int count,
                       Buffer *out);
