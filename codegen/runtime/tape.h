/* A tape: the launches of one call, in order, with a place in one block of memory for each tensor
 * that they make. Running it again looks at no graph, and allocates nothing. */
#pragma once

#include "codegen/reference/heap.h"
#include "codegen/runtime/machine.h"

/* Zeroed, it is empty and ready. */
typedef struct {
    VEC(Launch) launches;
    Storage workspace;
} Tape;

/* Gives bytes to all that the launches make, and binds them. A tensor's place is used again once
 * its last launch is over, unless one of `kept` reaches it. */
bool tape_plan(Tape *tape, Heap *heap, const Datum *kept, int kept_count, Diagnostic *diagnostic);
/* The workspace goes back when the heap is reset. */
void tape_clear(Tape *tape);
