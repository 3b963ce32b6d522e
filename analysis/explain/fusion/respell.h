/* Other ways to write an operator, with the same result, that a fuser may take. */
#pragma once

#include "ir/build.h"

typedef struct {
    const char *op;
    const char *spelling; /* a decomposition */
    const char *advice;
    const char *condition; /* in the same language, or NULL */
    bool if_idle;          /* right only where the operator returned its input untouched */
    bool hides_alias;      /* from PyTorch, whose passes could then lose a write */
} Respelling;

/* Or NULL. Whether the result keeps its dtype is for the caller to check. */
const Respelling *respelling_find(const Graph *graph, NodeId node);
void respelling_apply(const Respelling *respelling, Graph *graph, NodeId node);
