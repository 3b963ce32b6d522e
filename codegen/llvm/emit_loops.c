/* A nest as a function. A vector loop takes whole vectors, and what is left over is done in one
 * more trip under a mask. */
#include "codegen/llvm/emit.h"

#include <stdio.h>

static LLVMBasicBlockRef new_block(Emitter *emitter, const char *name)
{
    return LLVMAppendBasicBlockInContext(emitter->context, emitter->function, name);
}

/* What follows runs only where the condition holds. Gives the block where the other way leads. */
static LLVMBasicBlockRef begin_if(Emitter *emitter, LLVMValueRef condition, const char *name)
{
    LLVMBasicBlockRef taken = new_block(emitter, name), other = new_block(emitter, "done");
    LLVMBuildCondBr(emitter->builder, condition, taken, other);
    LLVMPositionBuilderAtEnd(emitter->builder, taken);
    return other;
}

static void jump(Emitter *emitter, LLVMBasicBlockRef target, LLVMBasicBlockRef next)
{
    LLVMBuildBr(emitter->builder, target);
    LLVMPositionBuilderAtEnd(emitter->builder, next);
}

static unsigned count_step_lanes(const Emitter *emitter, const Step *step)
{
    const Nest *nest = emitter->nest;
    bool sweeps_vectors = step->kind == STEP_REDUCE &&
                          nest->loops.items[nest_first_loop(nest, step->sweep + 1) - 1].is_vector;
    return step->varies || sweeps_vectors ? emitter->vector_lanes : 1;
}

static LLVMValueRef accumulate(Emitter *emitter, const Step *step, LLVMValueRef total)
{
    LLVMTypeRef type = emit_working_type(emitter, step->dtype);
    LLVMValueRef element = emit_operand(emitter, step->operands[0]);
    if (emitter->mask && emitter->lanes > 1 && !step->varies)
        element = BUILD(Select, emitter->mask, element, emit_constant(emitter, type, step->number));
    LLVMValueRef next =
        emit_apply(emitter, step->op, step->dtype, VALUES(BUILD(Load2, type, total), element));
    LLVMBuildStore(emitter->builder, next, total);
    return next;
}

static LLVMValueRef any_lane(Emitter *emitter, LLVMValueRef truths)
{
    return emit_intrinsic(emitter, "llvm.vector.reduce.or", TYPES(LLVMTypeOf(truths)),
                          VALUES(truths));
}

static void go_on_while(Emitter *emitter, const Step *step)
{
    LLVMValueRef goes_on = emit_operand(emitter, step->operands[0]);
    if (emitter->mask && step->varies)
        goes_on = BUILD(And, goes_on, emitter->mask);
    LLVMBasicBlockRef rest = new_block(emitter, "rest");
    emitter->swept = emitter->swept ? emitter->swept : new_block(emitter, "swept");
    LLVMBuildCondBr(emitter->builder, any_lane(emitter, goes_on), rest, emitter->swept);
    LLVMPositionBuilderAtEnd(emitter->builder, rest);
    if (!step->varies) /* what it selects needs no second test */
        emitter->values[step->operands[0]] = LLVMConstAllOnes(LLVMTypeOf(goes_on));
}

static void require(Emitter *emitter, const Step *step)
{
    LLVMValueRef fails = BUILD(Not, emit_operand(emitter, step->operands[0]));
    if (emitter->mask && step->varies)
        fails = BUILD(And, fails, emitter->mask);
    LLVMBasicBlockRef done = begin_if(emitter, any_lane(emitter, fails), "fault");
    LLVMValueRef number =
        LLVMConstInt(LLVMInt32TypeInContext(emitter->context), (unsigned)step->slot + 1, false);
    LLVMSetOrdering(LLVMBuildStore(emitter->builder, number, emitter->fault),
                    LLVMAtomicOrderingMonotonic);
    jump(emitter, done, done);
}

static void emit_step(Emitter *emitter, StepId id)
{
    const Step *step = &emitter->nest->steps.items[id];
    emitter->lanes = count_step_lanes(emitter, step);
    if (step->kind == STEP_STORE)
        emit_store(emitter, step);
    else if (step->kind == STEP_REQUIRE)
        require(emitter, step);
    else if (step->kind == STEP_FETCH)
        emit_fetch(emitter, step);
    else if (step->kind == STEP_WHILE)
        go_on_while(emitter, step);
    else if (step_accumulates(step))
        emitter->values[id] = accumulate(emitter, step, emitter->totals[id]);
    else if (step->kind == STEP_LOAD)
        emitter->values[id] = emit_load(emitter, step);
    else if (step->kind == STEP_INDEX)
        emitter->values[id] = emit_index(emitter, &step->index);
    else
        emitter->values[id] = emit_operation(emitter, step);
}

static void emit_loops(Emitter *emitter, int loop, Steps steps);

/* Where the lanes have shared a row, their results are combined in pairs. */
static LLVMValueRef finish_reduction(Emitter *emitter, const Step *step, LLVMValueRef total)
{
    emitter->lanes = count_step_lanes(emitter, step);
    LLVMValueRef value = BUILD(Load2, emit_working_type(emitter, step->dtype), total);
    while (!step->varies && emitter->lanes > 1) {
        unsigned half = emitter->lanes /= 2;
        value = emit_apply(
            emitter, step->op, step->dtype,
            VALUES(emit_lanes(emitter, value, 0, half), emit_lanes(emitter, value, half, half)));
    }
    return value;
}

/* A sweep that only stores has no sums to wait for, and a tail under a wide mask would be slow. */
static unsigned count_sweep_lanes(const Emitter *emitter, int sweep, Steps steps)
{
    const Nest *nest = emitter->nest;
    const Loop *last = &nest->loops.items[nest_first_loop(nest, sweep + 1) - 1];
    bool is_narrow = last->is_vector && last->extent.expr;
    for (StepId id = steps.first; id < steps.end; id++)
        is_narrow &= !step_accumulates(&nest->steps.items[id]);
    return is_narrow ? MIN(emitter->vector_lanes, (unsigned)emitter->host->vector_bits / 32 * 2)
                     : emitter->vector_lanes;
}

static void emit_sweep(Emitter *emitter, int sweep, Steps steps)
{
    const Step *items = emitter->nest->steps.items;
    unsigned all_lanes = emitter->vector_lanes;
    emitter->vector_lanes = count_sweep_lanes(emitter, sweep, steps);
    for (StepId id = steps.first; id < steps.end; id++) {
        emitter->lanes = count_step_lanes(emitter, &items[id]);
        if (step_accumulates(&items[id]))
            LLVMBuildStore(emitter->builder,
                           emit_constant(emitter, emit_working_type(emitter, items[id].dtype),
                                         items[id].number),
                           emitter->totals[id]);
    }
    emit_loops(emitter, nest_first_loop(emitter->nest, sweep), steps);
    if (emitter->swept)
        jump(emitter, emitter->swept, emitter->swept);
    emitter->swept = NULL;
    for (StepId id = steps.first; id < steps.end; id++) {
        if (items[id].kind == STEP_REDUCE)
            emitter->values[id] = finish_reduction(emitter, &items[id], emitter->totals[id]);
    }
    emitter->vector_lanes = all_lanes;
}

/* What one iteration of a loop does: the next loop of its kind, or else the steps. */
static void emit_body(Emitter *emitter, int loop, Steps steps)
{
    const Nest *nest = emitter->nest;
    int sweep = nest->loops.items[loop].sweep;
    if (loop + 1 < nest_first_loop(nest, sweep + 1)) {
        emit_loops(emitter, loop + 1, steps);
        return;
    }
    for (StepId id = steps.first, end; id < steps.end; id = end) {
        int own = nest->steps.items[id].sweep;
        for (end = id + 1; own != sweep && end < steps.end && nest->steps.items[end].sweep == own;)
            end++;
        if (own == sweep)
            emit_step(emitter, id);
        else
            emit_sweep(emitter, own, (Steps){id, end});
    }
}

/* A loop that is being built. */
typedef struct {
    LLVMValueRef counter;
    LLVMBasicBlockRef head, done;
} Trips;

/* What follows, up to end_trips, runs while the counter is below `limit`. */
static Trips begin_trips(Emitter *emitter, int loop, LLVMValueRef begin, LLVMValueRef limit)
{
    LLVMBasicBlockRef before = LLVMGetInsertBlock(emitter->builder),
                      head = new_block(emitter, "loop");
    jump(emitter, head, head);
    char name[16];
    snprintf(name, sizeof name, "i%d", loop);
    LLVMValueRef counter = emitter->counters[loop] =
        LLVMBuildPhi(emitter->builder, LLVMTypeOf(begin), name);
    LLVMAddIncoming(counter, &begin, &before, 1);
    LLVMValueRef goes_on = BUILD(ICmp, LLVMIntSLT, counter, limit);
    return (Trips){counter, head, begin_if(emitter, goes_on, "body")};
}

static void end_trips(Emitter *emitter, Trips trips, int64_t stride)
{
    LLVMValueRef next = BUILD(NSWAdd, trips.counter, emit_long(emitter, stride));
    LLVMBasicBlockRef last = LLVMGetInsertBlock(emitter->builder);
    LLVMAddIncoming(trips.counter, &next, &last, 1);
    jump(emitter, trips.head, trips.done);
}

/* Gives the counter that the loop ends with. */
static LLVMValueRef emit_trips(Emitter *emitter, int loop, Steps steps, LLVMValueRef begin,
                               LLVMValueRef limit, int64_t stride)
{
    Trips trips = begin_trips(emitter, loop, begin, limit);
    emit_body(emitter, loop, steps);
    end_trips(emitter, trips, stride);
    return trips.counter;
}

/* How much of a vector's length is left before `end`. */
static LLVMValueRef emit_reach(Emitter *emitter, Trips trips, LLVMValueRef end)
{
    return emit_least(emitter, BUILD(NSWSub, end, trips.counter),
                      emit_long(emitter, emitter->vector_lanes));
}

/* The square that starts where the counters stand, of which `rows` and `columns` count. */
static void emit_one_square(Emitter *emitter, int loop, Steps steps, LLVMValueRef rows,
                            LLVMValueRef columns)
{
    LLVMValueRef top = emitter->counters[loop];
    emit_mask(emitter, rows);
    for (StepId id = steps.first; id < steps.end; id++) {
        if (emitter->squares[id])
            emit_square(emitter, id, columns);
    }
    emit_mask(emitter, columns);
    Trips row = begin_trips(emitter, loop, emit_long(emitter, 0), rows);
    emitter->square_row = row.counter;
    emitter->counters[loop] = BUILD(NSWAdd, top, row.counter);
    emit_body(emitter, loop + 1, steps);
    end_trips(emitter, row, 1);
    emitter->counters[loop] = top;
    emit_mask(emitter, NULL);
}

/* The last two loops, of which `loop` is the first. Only the squares at the edges take a mask,
 * which makes a store ten times as slow on some machines. */
static void emit_squares(Emitter *emitter, int loop, Steps steps, LLVMValueRef begin,
                         LLVMValueRef end)
{
    LLVMValueRef side = emit_long(emitter, emitter->vector_lanes),
                 width = emit_size(emitter, vec_last(&emitter->nest->loops).extent);
    Trips down = begin_trips(emitter, loop, begin, end),
          across = begin_trips(emitter, loop + 1, emit_long(emitter, 0), width);
    LLVMValueRef rows = emit_reach(emitter, down, end),
                 columns = emit_reach(emitter, across, width);
    bool is_narrow =
        LLVMIsAConstantInt(width) && LLVMConstIntGetSExtValue(width) < emitter->vector_lanes;
    columns = is_narrow ? width : columns;
    LLVMValueRef is_whole =
        BUILD(ICmp, LLVMIntEQ, is_narrow ? rows : emit_least(emitter, rows, columns), side);
    LLVMBasicBlockRef edge = begin_if(emitter, is_whole, "whole"),
                      done = new_block(emitter, "done");
    emit_one_square(emitter, loop, steps, side, is_narrow ? width : side);
    jump(emitter, done, edge);
    emit_one_square(emitter, loop, steps, rows, columns);
    jump(emitter, done, done);
    end_trips(emitter, across, emitter->vector_lanes);
    end_trips(emitter, down, emitter->vector_lanes);
}

static void emit_vector_loop(Emitter *emitter, int loop, Steps steps, LLVMValueRef begin,
                             LLVMValueRef end)
{
    int64_t lanes = emitter->vector_lanes;
    Size extent = emitter->nest->loops.items[loop].extent;
    bool is_known = !extent.expr && !emitter->nest->is_epilogue;
    if (!is_known || extent.value >= lanes)
        begin = emit_trips(emitter, loop, steps, begin,
                           BUILD(NSWSub, end, emit_long(emitter, lanes - 1)), lanes);
    if (is_known && extent.value % lanes == 0)
        return;
    LLVMBasicBlockRef done = begin_if(emitter, BUILD(ICmp, LLVMIntSLT, begin, end), "tail");
    LLVMValueRef left =
        is_known ? emit_long(emitter, extent.value % lanes) : BUILD(NSWSub, end, begin);
    emit_mask(emitter, left);
    emitter->counters[loop] = begin;
    emit_body(emitter, loop, steps);
    emit_mask(emitter, NULL);
    jump(emitter, done, done);
}

static void emit_loops(Emitter *emitter, int loop, Steps steps)
{
    const Nest *nest = emitter->nest;
    const Loop *own = &nest->loops.items[loop];
    bool is_shared = loop == 0 || nest->is_epilogue;
    LLVMValueRef begin =
        is_shared ? emitter->tile[loop ? COLUMN_BEGIN : ROW_BEGIN] : emit_long(emitter, 0);
    LLVMValueRef end =
        is_shared ? emitter->tile[loop ? COLUMN_END : ROW_END] : emit_size(emitter, own->extent);
    if (nest->tactics.is_tiled && loop == nest->loops.count - 2) {
        emit_squares(emitter, loop, steps, begin, end);
        return;
    }
    if (!own->is_vector) {
        emit_trips(emitter, loop, steps, begin, end, 1);
        return;
    }
    while (!own->sweep && steps.first < steps.end &&
           step_precedes_lanes(&nest->steps.items[steps.first]))
        emit_step(emitter, steps.first++);
    emit_vector_loop(emitter, loop, steps, begin, end);
}

/* As many as fill the registers with the widest reals. Wider integers take twice as many. */
static unsigned count_lanes(const Host *host, const Nest *nest)
{
    int bits = 32, vector_loop = nest_first_loop(nest, 1) - 1;
    FOR_EACH (step, &nest->steps) {
        /* Scans of rows side by side would gather and scatter every element. */
        if (vec_last(&nest->loops).is_serial && step->kind == STEP_STORE &&
            index_loop_stride(&step->index, vector_loop).value > 1)
            return 1;
        if (step->dtype == DTYPE_DOUBLE && step->varies && step->kind == STEP_APPLY)
            bits = 64;
    }
    return (unsigned)MIN(
        host->vector_bits / bits * (nest->tactics.is_tiled ? 1 : nest->tactics.width), LANE_LIMIT);
}

static void load_table(Emitter *emitter, LLVMValueRef table, LLVMTypeRef type, int count,
                       const char *name, LLVMValueRef *values)
{
    for (int i = 0; i < count; i++) {
        LLVMValueRef slot = BUILD(GEP2, type, table, VALUES(emit_long(emitter, i)), 1);
        values[i] = LLVMBuildLoad2(emitter->builder, type, slot, name);
    }
}

static void emit_entry(Emitter *emitter)
{
    static const char *const names[] = {"buffers", "parameters", "tile", "fault"};
    LLVMValueRef arguments[COUNT_OF(names)];
    LLVMGetParams(emitter->function, arguments);
    for (int i = 0; i < COUNT_OF(names); i++)
        LLVMSetValueName2(arguments[i], names[i], strlen(names[i]));
    LLVMPositionBuilderAtEnd(emitter->builder, new_block(emitter, "entry"));
    LLVMTypeRef integer = LLVMInt64TypeInContext(emitter->context);
    load_table(emitter, arguments[0], LLVMTypeOf(arguments[0]), emitter->kernel->buffers.count,
               "buffer", emitter->buffers);
    load_table(emitter, arguments[1], integer, emitter->kernel->parameters.count, "s",
               emitter->parameters);
    load_table(emitter, arguments[2], integer, EDGE_COUNT, "edge", emitter->tile);
    emitter->fault = arguments[3];
    for (StepId id = 0; id < emitter->nest->steps.count; id++) {
        const Step *step = &emitter->nest->steps.items[id];
        emitter->lanes = count_step_lanes(emitter, step);
        if (step_accumulates(step))
            emitter->totals[id] =
                LLVMBuildAlloca(emitter->builder, emit_working_type(emitter, step->dtype), "total");
        if (emitter->nest->tactics.is_tiled &&
            step_is_transposed(emitter->nest, step, emitter->nest->loops.count - 2))
            emitter->squares[id] = LLVMBuildArrayAlloca(
                emitter->builder,
                LLVMVectorType(emit_stored_type(emitter, step->dtype), emitter->vector_lanes),
                emit_long(emitter, emitter->vector_lanes), "square");
    }
}

static void emit_work(Emitter *emitter)
{
    const Step *steps = emitter->nest->steps.items;
    LLVMBasicBlockRef done = NULL;
    if (nest_is_copy(emitter->nest))
        done = begin_if(emitter,
                        BUILD(ICmp, LLVMIntNE, emitter->buffers[steps[0].slot],
                              emitter->buffers[steps[1].slot]),
                        "copy");
    emit_loops(emitter, 0, (Steps){0, emitter->nest->steps.count});
    if (done)
        jump(emitter, done, done);
}

static void emit_nest(Emitter emitter, const char *name)
{
    LLVMTypeRef pointer = LLVMPointerTypeInContext(emitter.context, 0);
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(emitter.context),
                                        TYPES(pointer, pointer, pointer, pointer), 4, false);
    int step_count = emitter.nest->steps.count;
    Arena arena = {0};
    emitter.values = ARENA_NEW(&arena, LLVMValueRef, step_count);
    emitter.squares = ARENA_NEW(&arena, LLVMValueRef, step_count);
    emitter.buffers = ARENA_NEW(&arena, LLVMValueRef, emitter.kernel->buffers.count);
    emitter.parameters = ARENA_NEW(&arena, LLVMValueRef, emitter.kernel->parameters.count);
    emitter.totals = ARENA_NEW(&arena, LLVMValueRef, step_count);
    emitter.vector_lanes = count_lanes(emitter.host, emitter.nest);
    emitter.function = LLVMAddFunction(emitter.module, name, type);
    emit_attribute(&emitter, emitter.function, "nounwind");
    emit_entry(&emitter);
    emit_work(&emitter);
    LLVMBuildRetVoid(emitter.builder);
    arena_free(&arena);
}

LLVMModuleRef emit_kernel(LLVMContextRef context, const Host *host, const Kernel *kernel)
{
    Buffer name = {0};
    buffer_printf(&name, "kernel_%d", kernel->number);
    Emitter emitter = {host, context, LLVMModuleCreateWithNameInContext(name.data, context),
                       LLVMCreateBuilderInContext(context), kernel};
    for (int i = 0; i < kernel->nests.count; i++) {
        emitter.nest = &kernel->nests.items[i];
        kernel_name_nest(kernel, i, &name);
        if (!emitter.nest->routine)
            emit_nest(emitter, name.data);
    }
    LLVMDisposeBuilder(emitter.builder);
    buffer_free(&name);
    return emitter.module;
}
