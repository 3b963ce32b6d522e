/* A program in another precision, as model.to(dtype) would leave it. */
#pragma once

#include "analysis/compile/program.h"
#include "codegen/reference/heap.h"

/* Converts the floating tensors of its calls and weights, and the dtypes that its graph names.
 * Python's own numbers, which tracing makes Doubles with no dimensions, stay. The heap holds the
 * new bytes. */
bool program_convert(Program *program, Dtype dtype, Heap *heap, Diagnostic *diagnostic);
