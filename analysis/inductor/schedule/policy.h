/* What the scheduler asks of the code generator for a device: whether two groups' loops can be one
 * kernel's. Order, dependencies and the common limits have been checked by then, and both groups
 * have loops. */
#pragma once

#include "analysis/inductor/schedule/group.h"

/* "Allowed", or "refused, because". */
typedef struct {
    bool is_refused;
    RefusalKind kind;
    int buffer; /* that the check stumbled on; or -1 */
} Ruling;

static inline Ruling ruling_allow(void)
{
    return (Ruling){.buffer = -1};
}

static inline Ruling ruling_refuse(RefusalKind kind)
{
    return (Ruling){true, kind, -1};
}

static inline Ruling ruling_require(bool holds, RefusalKind otherwise)
{
    return holds ? ruling_allow() : ruling_refuse(otherwise);
}

typedef struct {
    /* `second` needs `first`; or neither needs the other. */
    Ruling (*check_vertical)(Scheduler *scheduler, Group *first, Group *second);
    Ruling (*check_horizontal)(Scheduler *scheduler, Group *first, Group *second);
    /* A round makes only the fusions with the lowest number. May be NULL. */
    int (*priority)(Scheduler *scheduler, Group *first, Group *second);
    /* The group that an allowed pair becomes. Neither is a foreach kernel. */
    Group *(*fuse)(Scheduler *scheduler, Group *first, Group *second);
} KernelPolicy;

extern const KernelPolicy triton_policy, cpp_policy;
