/* Making launch plans for all of a domain. Their guards part it into classes: sizes of 1, sizes
 * that happen to be equal, and so on. Each gap that is left gets a plan, and where the graph itself
 * fails, the domain gives way. */
#pragma once

#include "codegen/export/domain.h"

typedef struct {
    /* No call is left out in which no symbol is larger; the same from the symbols' usual lows. */
    int64_t sure_up_to, usual_up_to;
    const char *doubt;   /* why the first is not UNBOUNDED, or NULL */
    const char *failure; /* the first way in which the graph failed, or NULL */
} Coverage;

/* The plans are then those of the session's model. False if one of the program's calls has none. */
bool cover_domain(Session *session, Domain *domain, Coverage *coverage);
