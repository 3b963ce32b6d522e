/* What torch.export says of a graph's inputs, beyond their types. */
#pragma once

#include "ir/datum.h"

/* A size that an input's type gives, or the value of an int. */
typedef struct {
    int input, dimension; /* its place among the graph's; -1 for an int */
    Size size;
} InputSize;

typedef struct {
    bool is_stated;        /* the text has a `Graph signature:` */
    Map weight_keys;       /* by an input's name: what state_dict() calls it */
    Map constants;         /* by an input's name: the Datum that the graph was made for */
    StringList conditions; /* in Python, on L['x']: what export checks in each call */
    StringList hopes;      /* what it traced with, but lets pass: that a size is at least 2 */
    SizeScope symbols;     /* of any FX graph, though it has no signature; only to be evaluated */
    VEC(InputSize) sizes;
} Signature;

static inline void signature_free(Signature *signature)
{
    map_free(&signature->weight_keys);
    map_free(&signature->constants);
    vec_free(&signature->hopes);
    vec_free(&signature->conditions);
    size_scope_free(&signature->symbols);
    vec_free(&signature->sizes);
    signature->is_stated = false;
}
