/* What a loop nest or a call reads and writes, in the form in which the scheduler compares it. */
#pragma once

#include "analysis/inductor/index/loop_body.h"
#include "ir/dtype.h"

typedef enum {
    DEPENDENCY_MEMORY, /* MemoryDep: the elements at an index */
    DEPENDENCY_WHOLE,  /* StarDep: any of the buffer */
    DEPENDENCY_WEAK,   /* WeakDep: nothing is read, but the order must hold */
} DependencyKind;

typedef struct {
    DependencyKind kind;
    int32_t buffer;
    Size index;     /* of a memory dependency, over variables that range over `sizes` */
    SizeList sizes; /* with no loop of size 1, and none after the last that the index uses */
    StoreMode mode;
    int32_t mutating_buffer; /* of a weak one: the buffer whose writing has to wait */
    bool is_fake;            /* of a weak one: it does not keep the buffer alive */
} Dependency;

/* Distinct, in the order in which they were added. */
typedef VEC(Dependency) DependencySet;

/* Zeroed, it is empty. */
typedef struct {
    DependencySet reads, writes;
    DependencySet values; /* indices that are used as numbers, and have no buffer */
} ReadWrites;

bool dependency_same(const Dependency *a, const Dependency *b);
bool dependency_same_access(const Dependency *a, const Dependency *b); /* index and sizes alone */
bool dependencies_have(const DependencySet *set, const Dependency *dependency);
bool dependencies_add(DependencySet *set, Dependency dependency); /* false if it was there */

/* extract_read_writes. With `normalizes`, each is as dependency_normalize leaves it. */
ReadWrites body_read_writes(IndexScope *scope, const LoopBody *body, bool normalizes);
/* Adds another's, and drops the reads that are then written just as they are read. */
void read_writes_merge(ReadWrites *into, const ReadWrites *other);
void read_writes_free(ReadWrites *read_writes);

/* These give any but a memory dependency back as it is. */

/* With neighbouring loops merged where its own index allows. */
Dependency dependency_normalize(IndexScope *scope, const Dependency *dependency);
/* The same after sorting the loops by stride, so that accesses which differ only in the order of
 * their loops come out alike: normalize_with_stride_order. */
Dependency dependency_normalize_by_stride(IndexScope *scope, const Dependency *dependency);
Dependency dependency_simplify(const Dependency *dependency); /* simplify_with_ranges */

/* The order for body_reorder that makes its loops step as `other`'s do, which must be as many.
 * False if the strides do not tell: decide_loop_order_to_match. */
bool dependency_order_to_match(const Dependency *dependency, const Dependency *other, int *order);

/* The elements that it touches, as Inductor counts them, given those of its whole buffer. */
Size dependency_numel(const Dependency *dependency, Size buffer_numel);
int64_t dependency_bytes(const Dependency *dependency, Size buffer_numel, Dtype dtype);

bool dependency_is_contiguous(const Dependency *dependency); /* a number, or a bare variable */
bool dependency_is_scalar(const Dependency *dependency);
bool dependency_is_indirect(const Dependency *dependency);
bool dependency_is_injective(const Dependency *dependency); /* is_non_overlapping */
/* False only if its last loop plainly has a stride above 1: stride1_for_last_dim. */
bool dependency_ends_in_unit_stride(const Dependency *dependency);

/* 64*d0 + d1, {d0: 8, d1: 64} */
void dependency_print_access(const Dependency *dependency, Buffer *out);
