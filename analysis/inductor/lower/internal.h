/* What the core of lowering shares, and operators' lowerings have no need of. */
#pragma once

#include "analysis/inductor/lower/table.h"

/* Bodies are walked by recursion, so no setting lets one grow past this many operations. */
enum { BODY_LIMIT = 2000 };

/* calc.c */

struct CalcTable *calc_table_new(void);
void calc_table_free(struct CalcTable *table);
const Calc *calc_element(Lowerer *l, int buffer, SizeList at);
/* With each CALC_ELEMENT as a load, by its buffer's layout as it stands. */
const Calc *calc_resolve(Lowerer *l, const Calc *calc);
/* Appends all that it is computed from, operands first, and then itself. */
void calc_list_steps(Lowerer *l, const Calc *calc, CalcList *steps);
/* Its index, with the values that its operands stand for replaced by `values`. */
Size calc_rename_indirects(Lowerer *l, const Calc *calc, Size index, const Size *values);
/* The value, after the indirect indices that `at` uses: they are loaded even if it drops them. */
const Calc *calc_after_indirects(Lowerer *l, SizeList at, const Calc *value);

/* lazy.c */

Lineage *lineage_new(Lowerer *l, NodeId node, Lineage *first, Lineage *second);
SizeList sizes_substitute(Lowerer *l, SizeList indices, SizeList values);
Size buffer_locate(Lowerer *l, int buffer, SizeList at);
bool loops_are_empty(const LazyLoops *loops);

/* store.c */

int backing_store(Lowerer *l, Backing *backing, StoredReason reason);

typedef struct {
    bool stores;
    StoredReason reason;
    int measure;
} StoreDecision;

StoreDecision decide_on_reuse(Lowerer *l, const Lazy *x, int64_t times, bool is_broadcast);
StoreDecision decide_on_growth(Lowerer *l, const Lazy *x); /* has_exceeded_max_reads */
StoreDecision decide_on_length(Lowerer *l, const Lazy *x); /* whatever it reads */
bool lazy_gathers(Lowerer *l, const Lazy *x);              /* realize_hint would store it */
bool loops_are_large(Lowerer *l, LazyLoops *loops);        /* has_large_inner_fn */
void lazy_store_as_decided(Lowerer *l, const Lazy *x, StoreDecision decision);

/* layout.c */

Tensor *layout_clone(Lowerer *l, const Tensor *layout);
void buffer_fix_layout(Lowerer *l, int buffer, bool may_pad);
Size layout_locate(const Tensor *layout, SizeList at);

/* views.c and view_operators.c */

Lazy *lazy_expand_as_written(Lowerer *l, Lazy *x, SizeList sizes, SizeList written);

/* reduce.c */

bool reduction_has_index(ReductionType type);
/* The loops that reduce x along the dimensions that have a bit in `mask`. */
LazyLoops reduction_along(Lowerer *l, const Lazy *x, ReductionType type, uint32_t mask, bool keeps);
/* For a type of reduction with several results, each of which is stored. */
void lazy_reduce_to_several(Lowerer *l, LazyLoops loops, Lazy *input, Lazy **results);

/* split.c */

enum { SPLIT_AS_INPUT = -1 };

/* As reduction_splits, or SPLIT_AS_INPUT where the parts are the rows of an earlier reduction. */
int64_t reduction_plan_split(Lowerer *l, const LazyLoops *loops, const Lazy *input,
                             ReductionHint *hint, const LazyLoops **earlier);

/* trace.c */

/* Loops as the scheduler gets them, storing into `buffer` at `index`. */
LoweredLoops loops_trace(Lowerer *l, const LazyLoops *loops, int buffer, Size index);

/* padding.c and results.c */

void padding_plan(Lowerer *l);

/* What becomes of a node's result, given its users. It may give another tensor in its place. */
Lazy *result_settle(Lowerer *l, ValueId value, Lazy *result);

/* table.c */

int dimension_wrap(int64_t dimension, int rank); /* as call_dimension */
bool lowering_accepts(const LoweringRow *row, const LazyValue *arguments, int count);

/* creation.c */

/* A tensor that the graph holds. A small one becomes part of the loops that read it. */
Lazy *lazy_given_constant(Lowerer *l, const Tensor *tensor, const char *name);
