/* What the passes of a compilation say that they have done, with repeats counted. */
#pragma once

#include "analysis/compile/compilation.h"
#include "ir/style.h"

typedef struct {
    const char *pass, *op, *what;
    int count;
} Rewrite;

typedef VEC(Rewrite) RewriteList;

/* Those of the steps from `first` up to `end`, in their order. */
RewriteList rewrites_collect(const Compilation *compilation, int first, int end);
/* How often a list has the like of it. */
int rewrites_count(const RewriteList *list, const Rewrite *like);
/* "freeze: aten::linear (72 times): its weight is packed once for the library" */
const char *rewrite_text(Context *context, const Rewrite *rewrite);
/* A line for each of the first `limit`. */
void rewrites_print(Context *context, const RewriteList *list, int limit, Screen *screen);

/* The remarks of a compilation, chained by the operator that they go back to. */
typedef struct {
    const Compilation *compilation;
    int *first, *next; /* by node and by remark: a remark's place plus one, or 0 */
} RewriteIndex;

RewriteIndex rewrite_index(const Compilation *compilation);
void rewrite_index_free(RewriteIndex *index);
/* Those of one operator, under any of the forms that the passes have given it. */
void rewrites_print_for(const RewriteIndex *index, NodeId node, Screen *screen);
