/* What the parts of the scheduler share. */
#pragma once

#include "analysis/compile/inductor_config.h"
#include "analysis/inductor/lower/lowered.h"
#include "analysis/inductor/schedule/policy.h"

static inline const LoweredOperation *single_operation(const Scheduler *scheduler,
                                                       const Group *single)
{
    return &scheduler->lowered->operations.items[single->operation];
}

/* The buffer of a single that has loops. */
static inline int single_buffer(const Scheduler *scheduler, const Group *single)
{
    return single_operation(scheduler, single)->outputs.items[0];
}

static inline const LoweredBuffer *lowered_buffer(const Scheduler *scheduler, int buffer)
{
    return &scheduler->lowered->buffers.items[buffer];
}

static inline const KernelPolicy *group_policy(const Group *group)
{
    return group->on_cpu ? &cpp_policy : &triton_policy;
}

static inline Size group_elements(const Group *group)
{
    return size_mul(group_rows(group), group_row_width(group));
}

static inline bool size_is_one(Size size)
{
    return size_same(size, size_of(1));
}

/* Loops have a whole dependency on what they overwrite, and do not load it for that. */
static inline bool dep_is_load(const Group *single, Dep read)
{
    return read->kind == (single->has_loops ? DEPENDENCY_MEMORY : DEPENDENCY_WHOLE);
}

/* How far apart two groups' farthest members stood before fusion. */
static inline int group_distance(const Group *a, const Group *b)
{
    return MAX(abs(a->first_order - b->last_order), abs(b->first_order - a->last_order));
}

/* singles.c: makes a single of each operation, and lines up those that are not dead. */
void singles_build(Scheduler *scheduler);

/* line.c */

/* Closes the gaps, and puts each group after those that it needs, as Inductor would. */
void line_sort(Scheduler *scheduler);
/* Whether a third group must run after one of the two, and before the other. */
bool line_has_between(Scheduler *scheduler, const Group *a, const Group *b);
/* Puts `fused` in the place of two that have none between them. */
void line_replace(Scheduler *scheduler, const Group *a, const Group *b, Group *fused);

/* rounds.c: fuses, and leaves the rounds and the refusals, which name operations for now. */
void rounds_run(Scheduler *scheduler, KernelSchedule *schedule);

/* check.c */

typedef enum {
    CHECK_PLAIN,
    CHECK_REORDERING,   /* in the last round, which may change loops so that they share more */
    CHECK_NO_MIX_ORDER, /* for one half of a mix-order reduction */
} CheckMode;

/* Whether the two may fuse, cycles aside. If so, any change of loops that it took stays. */
Ruling check_fusion(Scheduler *scheduler, Group *first, Group *second, CheckMode mode);
/* The bytes, or the elements, that both access in just the same way. */
int64_t shared_accesses(Scheduler *scheduler, const Group *a, const Group *b, bool counts_bytes);
/* What fusing them is worth: their shared bytes, or the elements of a mix-order reduction. */
int64_t fusion_worth(Scheduler *scheduler, Group *a, Group *b);

/* legality.c */

/* A read that a plan of stages knows how to serve from a write, though their indices differ. */
typedef struct {
    Dep write, read;
} ServedRead;

typedef VEC(ServedRead) ServedReads;

/* Whether each iteration of the read takes the element that the same iteration has written. */
bool read_follows_write(Scheduler *scheduler, Dep read, Dep write);
/* The bytes of `first`'s writes that a read of `second`'s follows, but does not equal. */
int64_t followed_bytes(Scheduler *scheduler, const Group *first, const Group *second,
                       const ServedReads *served);
/* Whether all that `second` needs of `first` can be had within one kernel. */
Ruling check_dependencies(Scheduler *scheduler, const Group *first, const Group *second,
                          const ServedReads *served);
/* Drops the waits for readers that a real dependency already implies. */
void prune_waits(Scheduler *scheduler, Group *group);

/* rearrange.c and inversion.c change loops so that two groups share more. Those that give a number
 * give the bytes that are then shared, or -1 if there was nothing to try. */
int64_t rearrange_loops(Scheduler *scheduler, Group *first, Group *second);
bool reshape_for_reduction(Scheduler *scheduler, Group *first, Group *second);
int64_t invert_indices(Scheduler *scheduler, Group *first, Group *second);

/* foreach.c */
void foreach_gather(Scheduler *scheduler);
Ruling foreach_check(Scheduler *scheduler, Group *first, Group *second);
Group *foreach_fuse(Scheduler *scheduler, Group *first, Group *second);

/* mix_order.c */
bool mix_order_applies(Scheduler *scheduler, const Group *a, const Group *b);
int64_t mix_order_elements(const Scheduler *scheduler, const Group *group);
Group *mix_order_fuse(Scheduler *scheduler, Group *a, Group *b);
/* For a group that is a mix-order reduction already. */
Ruling mix_order_check_joining(Scheduler *scheduler, Group *mixed, Group *other);
Group *mix_order_join(Scheduler *scheduler, Group *mixed, Group *other);

/* schedule.c */
ScheduledKind group_kind(const Scheduler *scheduler, const Group *group);

/* print.c: as Inductor's logs have them. */
void sizes_print(SizeList sizes, Buffer *out);                                 /* 64, s0 */
void body_print_loops(const LoopBody *body, Buffer *out);                      /* ([64], [128]) */
void operations_print_name(const int32_t *operations, int count, Buffer *out); /* op1_op2 */
