/* The scheduler's state: groups of operations, and the dependencies that they have on buffers.
 * Every operation starts as a group of its own, a "single", which lives on as a member. */
#pragma once

#include "analysis/inductor/index/dependency.h"
#include "analysis/inductor/schedule/ancestry.h"
#include "analysis/inductor/schedule/schedule.h"

/* Interned, so two are the same if they are one pointer. */
typedef const Dependency *Dep;

/* Lists of either kind are in the scheduler's arena, and not changed once they are made. */
typedef struct {
    const Dep *items;
    int count;
} DepList;

typedef struct Group Group;

typedef struct {
    Group *const *items;
    int count;
} GroupSpan;

/* What a change of loops replaces, and what taking it back restores. */
typedef struct {
    LoopBody body;        /* of a single that has loops */
    Size rows, row_width; /* of such a single: the products of its iteration and reduction loops */
    DepList reads, writes;
    DepList unmet;      /* the reads that wait for another group */
    SizeList tiling;    /* that Triton would choose for it alone, once that is known */
    LoopBody reshaped;  /* its body under the rows of the reduction that it was last tried with */
    bool is_rearranged; /* since the group was made */
} GroupLoops;

struct Group {
    int id;
    int operation; /* its first member's */
    KernelForm form;
    GroupSpan members; /* singles; for a single, itself */
    /* What its form is made of: a foreach kernel's sub-kernels, the two reductions of a mix-order
     * or nested one, or the nests that share an outer loop. */
    GroupSpan parts;
    int shared_depth; /* of those nests */
    Group *leader;    /* the member whose loops stand for it: its first reduction, or its first */
    Group *owner;     /* of a single: the whole group that it is in now */
    GroupLoops now;
    Ancestry ancestors;          /* of any member, before fusion */
    int first_order, last_order; /* of its members, before fusion */
    int place;                   /* in Scheduler.line */
    int64_t mark;                /* for walks */
    IdList renames; /* of a single: pairs of a buffer and what had overwritten it by its turn */
    bool has_loops, on_cpu, is_reduction, is_split_scan;
    bool takes_producers; /* of a foreach kernel: it forgets its inputs when one lane grows */
};

/* What the scheduler knows of a buffer. */
typedef struct {
    Size numel;
    Dtype dtype;
    Group *writer;  /* a single; NULL for an input or a constant */
    int renamed;    /* the buffer that overwrites it, or -1 */
    int original;   /* the one that it overwrites, at the start of that chain; or -1 */
    Size span;      /* the elements of its memory */
    int reuse_key;  /* a buffer that stands for all that could have the same memory; or -1 */
    IdList users;   /* operations that need its contents, or those of an alias */
    int user_count; /* with those that only wait for it, and the graph's caller */
    bool is_output;
    int64_t mark;
} BufferFacts;

typedef struct {
    Group *group;
    GroupLoops loops;
} SavedLoops;

typedef struct Scheduler {
    struct LoweredGraph *lowered;
    IndexScope *scope;
    const InductorConfig *config;
    Arena arena;
    Map interned; /* dependencies */
    Buffer key;   /* the last that was looked up there */
    VEC(BufferFacts) buffers;
    VEC(Group *) singles; /* by operation */
    VEC(Group *) line;    /* the whole groups, each after all that it needs; with gaps in a round */
    VEC(SavedLoops) journal;
    int group_count;
    int64_t stamp;            /* the last mark that was put on dependencies, buffers or groups */
    bool guessed_launch_cost; /* a refusal hung on what a launch is worth */
} Scheduler;

/* dep.c */

/* Inductor gives merged loops other variables than loops as they are, so that an access of one kind
 * never equals one of the other, unless its index is a plain number. */
Dep dep_intern(Scheduler *scheduler, Dependency dependency, bool is_merged);
bool deps_have_same_index(Dep a, Dep b);
Dep dep_on(Scheduler *scheduler, Dep dep, int buffer); /* the same access to another buffer */
Dep dep_renamed(Scheduler *scheduler, Dep dep);        /* to what overwrites its buffer, if any */
Dep dep_normal(Scheduler *scheduler, Dep dep);
Dep dep_by_stride(Scheduler *scheduler, Dep dep);
Size dep_numel(Dep dep);
int64_t dep_bytes(Dep dep);
/* The same but for the order or the merging of loops. */
bool deps_are_alike(Scheduler *scheduler, Dep a, Dep b);

/* A set in constant time: each new mark is on no dependency yet, and replaces any other. */
int64_t deps_mark(Scheduler *scheduler, DepList first, DepList second);
bool dep_has_mark(Dep dep, int64_t mark);

typedef VEC(Dep) DepBuilder;
/* Frees the builder, and keeps the first of each dependency that `except` lacks. */
DepList deps_finish(Scheduler *scheduler, DepBuilder *builder, DepList except);
void deps_append(DepBuilder *builder, DepList list);
DepList deps_join(Scheduler *scheduler, DepList first, DepList second);
bool deps_have(DepList list, Dep dep);
Dep deps_last_on(DepList list, int buffer); /* or NULL */
Dep deps_only_on(DepList list, int buffer); /* NULL if there are none, or several */

/* group.c */

GroupSpan group_span_of(Scheduler *scheduler, Group *const *items, int count);
GroupSpan group_span_join(Scheduler *scheduler, GroupSpan first, GroupSpan second);
bool group_span_has(GroupSpan list, const Group *group);

/* A new group of all the members of `pieces`, which become its parts unless the form is plain. It
 * takes nobody's place: the round sees to that. */
Group *group_new(Scheduler *scheduler, KernelForm form, GroupSpan pieces);
Group *group_of_two(Scheduler *scheduler, KernelForm form, Group *first, Group *second);

static inline BufferFacts *buffer_facts(const Scheduler *scheduler, int buffer)
{
    return &scheduler->buffers.items[buffer];
}

bool group_contains(const Group *group, const Group *single);
bool group_writes(const Scheduler *scheduler, const Group *group, int buffer);
/* Whether a member of `later` needs one of `earlier`, directly or not. */
bool group_precedes(const Group *earlier, const Group *later);
/* Whether the buffer need never be stored, if these singles are one kernel. */
bool buffer_stays_within(const Scheduler *scheduler, int buffer, GroupSpan members);

static inline bool group_is_single(const Group *group)
{
    return group->members.items[0] == group;
}

static inline const LoopBody *group_body(const Group *group)
{
    return &group->leader->now.body;
}

static inline Size group_rows(const Group *group)
{
    return group->leader->now.rows;
}

static inline Size group_row_width(const Group *group)
{
    return group->leader->now.row_width;
}

/* Changes of loops are journalled. A check that ends in a refusal has them taken back for it. */

/* The dependencies of a single's loops as they are now, without those that mutation adds. */
void single_accesses(Scheduler *scheduler, const Group *single, bool normalizes, DepList *reads,
                     DepList *writes);
/* Gives a single other loops, and the dependencies that follow. The fused group that holds it must
 * then be refreshed. */
void group_set_body(Scheduler *scheduler, Group *single, LoopBody body, bool normalizes);
void group_refresh(Scheduler *scheduler, Group *group); /* nothing, for a single */
/* Takes back the changes since `scheduler->journal.count` was `mark`. */
void loops_undo(Scheduler *scheduler, int mark);
/* Sets its reads, and takes all of them that have a writer for unmet. */
void group_set_reads(Scheduler *scheduler, Group *group, DepList reads);
