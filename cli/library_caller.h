/* How the tools call a library that irbuild wrote. */
#pragma once

#include "codegen/reference/data.h"
#include "codegen/runtime/runner.h"
#include "codegen/standalone/interface.h"

/* The caller zeroes it, and sets the first two. */
typedef struct {
    Diagnostic *diagnostic;
    uint64_t seed; /* from which each run draws its random numbers */

    void *handle;
    const StandaloneFunctions *functions;
    Standalone *model;
    const Interface *interface;

    TensorList inputs;  /* of the call at hand, which are dense and have data */
    TensorList outputs; /* of the last run that kept them */
    double run_ms;
    Snapshots written, kept;
} LibraryCaller;

/* It must be freed even on failure. */
bool library_caller_open(LibraryCaller *caller, Context *context, const char *path);
/* That the next of `inputs` is for, or NULL if it has them all. */
const Port *library_caller_next_port(const LibraryCaller *caller);
void library_caller_add_number(LibraryCaller *caller, Arena *arena, Datum number);
/* An input that it writes to is a copy, so that each run starts from the same data. */
bool library_caller_run(LibraryCaller *caller, bool keeps_outputs);
/* The median time of `count` more runs. */
bool library_caller_time(LibraryCaller *caller, int64_t count, double *median_ms);
void library_caller_free(LibraryCaller *caller);

Tensor *tensor_of_array(Arena *arena, IrscopeArray array, Diagnostic *diagnostic);
