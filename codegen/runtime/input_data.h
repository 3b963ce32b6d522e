/* Data for the tensors that have only a type so far: from the tensor that was given under their
 * name, from a constant's printed elements, or else random. */
#pragma once

#include "codegen/reference/heap.h"

/* Zeroed, it has no seed, and so refuses to make data up. */
typedef struct {
    const Map *given; /* Tensors by name, or NULL */
    bool has_seed;
    uint64_t seed;
    Arena arena;
    Heap heap;
    Map made;           /* so that a warm run makes nothing */
    StringList made_up; /* the names of those that are random */
    Map listed;         /* those names again */
} InputData;

/* Points the tensor at a read-only storage that lasts as long as the supply. */
bool input_data_tensor(InputData *data, Tensor *tensor, const char *name, Diagnostic *diagnostic);
/* The same for each tensor in an argument that has no bytes. Items are named NAME.0, NAME.1. */
bool input_data_argument(InputData *data, Datum argument, const char *name, Diagnostic *diagnostic);
void input_data_free(InputData *data);
