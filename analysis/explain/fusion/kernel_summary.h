/* Many groups at a glance: sorted by the kind of kernel, with repeats counted. */
#pragma once

#include "analysis/explain/fusion/ungroup.h"
#include "ir/style.h"

typedef enum {
    KERNEL_REDUCTION,
    KERNEL_PRODUCT,
    KERNEL_WINDOW,
    KERNEL_GATHER,
    KERNEL_MOVE,
    KERNEL_POINTWISE,
    KERNEL_FROZEN,
    KERNEL_KIND_COUNT
} KernelKind;

/* The groups that have the same operators. */
typedef struct {
    KernelKind kind;
    const char *operators; /* "softmax with mul, add" */
    NodeId core;           /* in the first of them: the operator that decides the kind */
    int count, first;
    const char *comment; /* a line to print below it, or NULL */
} SummaryRow;

typedef VEC(SummaryRow) KernelSummary;

/* Counts the groups at `places`, or all for NULL. Rows come by kind, the commonest first. */
KernelSummary kernel_summary_take(const Graph *graph, const GroupList *groups,
                                  const IdList *places);
/* Within `height` lines, if that leaves a row for each kind. */
void kernel_summary_print(const KernelSummary *summary, int height, Screen *screen);
