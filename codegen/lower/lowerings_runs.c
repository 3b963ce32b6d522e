/* Reductions of runs of rows whose ends data gives, as an embedding bag's are. The sweep could go
 * over all the rows, and ends with its run. */
#include "codegen/lower/lowering.h"

static StepId is_at_most(StepBuilder *builder, StepId a, StepId b)
{
    return step_apply(builder, FORMULA_LE, a, b);
}

typedef struct {
    StepId start, length;
} RowRun;

/* One whose offsets are at fault is empty. */
static RowRun find_run(Lowering *lowering, const Tensor *offsets, Index run, Size rows)
{
    StepBuilder *builder = &lowering->builder;
    Index next = index_plus(run, size_of(1)), held = index_clamp(builder, next, offsets->sizes[0]);
    StepId zero = lower_size(lowering, size_of(0), DTYPE_LONG),
           last = lower_size(lowering, rows, DTYPE_LONG);
    StepId has_next = step_apply(builder, FORMULA_LT, index_step(builder, next),
                                 lower_size(lowering, offsets->sizes[0], DTYPE_LONG));
    StepId start = lower_working(lowering, offsets, &run),
           end = step_select(builder, has_next, lower_working(lowering, offsets, &held), last);
    StepId most =
        step_select(builder, is_at_most(builder, index_step(builder, run), zero), zero, end);
    StepId fits = is_at_most(builder, zero, start);
    fits = step_apply(builder, FORMULA_AND, fits, is_at_most(builder, start, most));
    fits = step_apply(builder, FORMULA_AND, fits, is_at_most(builder, start, end));
    fits = step_apply(builder, FORMULA_AND, fits, is_at_most(builder, end, last));
    lower_require(lowering, fits, "its offsets must rise from 0, and no further than its rows");
    return (RowRun){step_select(builder, fits, start, zero),
                    step_select(builder, fits, step_apply(builder, FORMULA_SUB, end, start), zero)};
}

/* Asks for the element of a later row, and fetches what that would load along its columns. Gathered
 * rows lie where no prefetcher of the machine's could guess. */
static void fetch_ahead(Lowering *lowering, const Tensor *source, Index row, Index column)
{
    enum { ROWS_AHEAD = 16 };
    StepBuilder *builder = &lowering->builder;
    StepId first = builder->nest->steps.count;
    Index later = index_clamp(builder, index_plus(row, size_of(ROWS_AHEAD)), source->sizes[0]);
    lower_element(lowering, source, (Index[]){later, column});
    for (StepId id = first, end = builder->nest->steps.count; column.count && id < end; id++) {
        Step step = *step_at(builder, id);
        if (step.kind != STEP_LOAD ||
            size_is(index_loop_stride(&step.index, column.terms->loop), 0))
            continue;
        step.kind = STEP_FETCH;
        step_copy(builder, &step, NULL);
    }
}

static void reduce_run(Lowering *lowering, const void *state, const Index *at)
{
    const Member *member = state;
    const Tensor *source = member_tensor(member, "source");
    StepBuilder *builder = &lowering->builder;
    RowRun run = find_run(lowering, member_tensor(member, "offsets"), at[0], source->sizes[0]);
    Fold fold = fold_begin(lowering, source->sizes, 2, 1, at);
    StepId nth = index_step(builder, fold.at[0]),
           counts = step_apply(builder, FORMULA_LT, nth, run.length);
    if (fold.sweep)
        step_add(builder, (Step){STEP_WHILE, 0, DTYPE_BOOL, 1, {counts}});
    StepId row = step_select(builder, counts, step_apply(builder, FORMULA_ADD, run.start, nth),
                             step_like(builder, nth, 0));
    Index place[] = {index_of_step(builder, row, source->sizes[0]), at[1]};
    StepId element = lower_working(lowering, source, place);
    if (!lowering->options.is_for_gpu)
        fetch_ahead(lowering, source, place[0], place[1]);
    Dtype dtype = step_at(builder, element)->dtype;
    FormulaOp op = fold_op(reduction_named(member_argument(member, "reduce").text), dtype);
    fold.count = size_min(fold.count, size_of(2)); /* however many rows there are, runs are short */
    StepId total = fold_end(lowering, &fold, op,
                            step_select(builder, counts, element,
                                        step_constant(builder, fold_identity(op, dtype), dtype)));
    StepId first =
        step_cast(builder, lower_element(lowering, member->arguments[0].tensor, at), dtype);
    lower_store(lowering, member->results[0].tensor, at, step_apply(builder, op, first, total));
}

void lower_runs(Lowering *lowering, const Member *member)
{
    const Tensor *result = member->results[0].tensor, *offsets = member_tensor(member, "offsets"),
                 *source = member_tensor(member, "source");
    if (result->rank != 2 || source->rank != 2 || offsets->rank != 1 || !holds_indices(offsets) ||
        size_lt(offsets->sizes[0], result->sizes[0]) ||
        !size_eq(source->sizes[1], result->sizes[1]) ||
        !reduction_named(member_argument(member, "reduce").text))
        lower_refuse(lowering, member,
                     "needs rows of one length, and an integer offset for each run");
    else
        lower_walk(lowering, (ElementWalk){result, reduce_run, member});
}
