/* What torch.export says of a graph's inputs, beyond their types. */
#pragma once

#include "ir/datum.h"

typedef struct {
    bool is_stated;        /* the text has a `Graph signature:` */
    Map weight_keys;       /* by an input's name: what state_dict() calls it */
    Map constants;         /* by an input's name: the Datum that the graph was made for */
    StringList conditions; /* in Python, on L['x']: what export checks in each call */
    StringList hopes;      /* what it traced with, but lets pass: that a size is at least 2 */
} Signature;

static inline void signature_free(Signature *signature)
{
    map_free(&signature->weight_keys);
    map_free(&signature->constants);
    vec_free(&signature->hopes);
    vec_free(&signature->conditions);
    signature->is_stated = false;
}
