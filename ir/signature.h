/* What torch.export says of a graph's inputs, beyond their types. */
#pragma once

#include "ir/datum.h"

/* A size that was left open, or an int argument that was. */
typedef struct {
    const char *input;
    int dim;          /* -1 for an int */
    const char *text; /* s77, or 2*s77 + 1 */
} OpenSize;

typedef struct {
    bool is_stated;  /* the text has a `Graph signature:` */
    Map weight_keys; /* by an input's name: what state_dict() calls it */
    Map constants;   /* by an input's name: the Datum that the graph was made for */
    VEC(OpenSize) sizes;
    StringList conditions; /* in Python, on the symbols of `sizes` and on L['x'] */
} Signature;

static inline void signature_free(Signature *signature)
{
    map_free(&signature->weight_keys);
    map_free(&signature->constants);
    vec_free(&signature->sizes);
    vec_free(&signature->conditions);
    signature->is_stated = false;
}
