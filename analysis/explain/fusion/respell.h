/* Other ways to write an operator, with the same result, that a fuser may take. */
#pragma once

#include "ir/build.h"

typedef struct {
    const char *op;
    const char *spelling; /* aten operators applied to the schema's arguments and to numbers */
    const char *advice;
    const char *argument; /* which must be the constant `required`; or NULL */
    double required;
    bool if_idle;     /* right only where the operator returned its input untouched */
    bool hides_alias; /* from PyTorch, whose passes could then lose a write */
} Respelling;

/* Or NULL. Whether the result keeps its dtype is for the caller to check. */
const Respelling *respelling_find(const Graph *graph, NodeId node);
void respelling_apply(const Respelling *respelling, Graph *graph, NodeId node);
