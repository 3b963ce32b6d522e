/* A nest as a function. A vector loop takes whole vectors, and what is left over is done in one
 * more trip under a mask. */
#include "codegen/llvm/emit.h"

#include <stdio.h>

enum { ROW_BEGIN, ROW_END, COLUMN_BEGIN, COLUMN_END, EDGE_COUNT }; /* as a Tile has them */

typedef struct {
    Emitter emitter;
    LLVMValueRef function, tile[EDGE_COUNT];
    LLVMValueRef *totals; /* where each reduction and scan keeps its result so far */
    unsigned lanes;       /* of a vector loop */
} Function;

static LLVMBasicBlockRef new_block(Function *function, const char *name)
{
    return LLVMAppendBasicBlockInContext(function->emitter.context, function->function, name);
}

/* What follows runs only where the condition holds. Gives the block where the other way leads. */
static LLVMBasicBlockRef begin_if(Function *function, LLVMValueRef condition, const char *name)
{
    LLVMBasicBlockRef taken = new_block(function, name), other = new_block(function, "done");
    LLVMBuildCondBr(function->emitter.builder, condition, taken, other);
    LLVMPositionBuilderAtEnd(function->emitter.builder, taken);
    return other;
}

static void jump(Function *function, LLVMBasicBlockRef target, LLVMBasicBlockRef next)
{
    LLVMBuildBr(function->emitter.builder, target);
    LLVMPositionBuilderAtEnd(function->emitter.builder, next);
}

static unsigned count_step_lanes(const Function *function, const Step *step)
{
    const Nest *nest = function->emitter.nest;
    bool sweeps_vectors = step->kind == STEP_REDUCE &&
                          nest->loops.items[nest_first_loop(nest, step->sweep + 1) - 1].is_vector;
    return step->varies || sweeps_vectors ? function->lanes : 1;
}

static LLVMValueRef accumulate(Function *function, const Step *step, LLVMValueRef total)
{
    Emitter *emitter = &function->emitter;
    LLVMTypeRef type = emit_working_type(emitter, step->dtype);
    LLVMValueRef element = emit_operand(emitter, step->operands[0]);
    if (emitter->mask && emitter->lanes > 1 && !step->varies)
        element = LLVMBuildSelect(emitter->builder, emitter->mask, element,
                                  emit_constant(emitter, type, step->number), "");
    LLVMValueRef next =
        emit_apply(emitter, step->op, step->dtype,
                   VALUES(LLVMBuildLoad2(emitter->builder, type, total, ""), element));
    LLVMBuildStore(emitter->builder, next, total);
    return next;
}

static void require(Function *function, const Step *step)
{
    Emitter *emitter = &function->emitter;
    LLVMValueRef fails =
        LLVMBuildNot(emitter->builder, emit_operand(emitter, step->operands[0]), "");
    if (emitter->mask && step->varies)
        fails = LLVMBuildAnd(emitter->builder, fails, emitter->mask, "");
    LLVMValueRef any =
        emit_intrinsic(emitter, "llvm.vector.reduce.or", TYPES(LLVMTypeOf(fails)), VALUES(fails));
    LLVMBasicBlockRef done = begin_if(function, any, "fault");
    LLVMValueRef number =
        LLVMConstInt(LLVMInt32TypeInContext(emitter->context), (unsigned)step->slot + 1, false);
    LLVMSetOrdering(LLVMBuildStore(emitter->builder, number, emitter->fault),
                    LLVMAtomicOrderingMonotonic);
    jump(function, done, done);
}

static void emit_step(Function *function, StepId id)
{
    Emitter *emitter = &function->emitter;
    const Step *step = &emitter->nest->steps.items[id];
    emitter->lanes = count_step_lanes(function, step);
    if (step->kind == STEP_STORE)
        emit_store(emitter, step);
    else if (step->kind == STEP_REQUIRE)
        require(function, step);
    else if (step_accumulates(step))
        emitter->values[id] = accumulate(function, step, function->totals[id]);
    else if (step->kind == STEP_LOAD)
        emitter->values[id] = emit_load(emitter, step);
    else if (step->kind == STEP_INDEX)
        emitter->values[id] = emit_index(emitter, &step->index);
    else
        emitter->values[id] = emit_operation(emitter, step);
}

static void emit_loops(Function *function, int loop, Steps steps);

/* Where the lanes have shared a row, their results are combined in pairs. */
static LLVMValueRef finish_reduction(Function *function, const Step *step, LLVMValueRef total)
{
    Emitter *emitter = &function->emitter;
    emitter->lanes = count_step_lanes(function, step);
    LLVMValueRef value =
        LLVMBuildLoad2(emitter->builder, emit_working_type(emitter, step->dtype), total, "");
    while (!step->varies && emitter->lanes > 1) {
        unsigned half = emitter->lanes /= 2;
        value = emit_apply(
            emitter, step->op, step->dtype,
            VALUES(emit_lanes(emitter, value, 0, half), emit_lanes(emitter, value, half, half)));
    }
    return value;
}

static void emit_sweep(Function *function, int sweep, Steps steps)
{
    Emitter *emitter = &function->emitter;
    const Step *items = emitter->nest->steps.items;
    for (StepId id = steps.first; id < steps.end; id++) {
        emitter->lanes = count_step_lanes(function, &items[id]);
        if (step_accumulates(&items[id]))
            LLVMBuildStore(emitter->builder,
                           emit_constant(emitter, emit_working_type(emitter, items[id].dtype),
                                         items[id].number),
                           function->totals[id]);
    }
    emit_loops(function, nest_first_loop(emitter->nest, sweep), steps);
    for (StepId id = steps.first; id < steps.end; id++) {
        if (items[id].kind == STEP_REDUCE)
            emitter->values[id] = finish_reduction(function, &items[id], function->totals[id]);
    }
}

/* What one iteration of a loop does: the next loop of its kind, or else the steps. */
static void emit_body(Function *function, int loop, Steps steps)
{
    const Nest *nest = function->emitter.nest;
    int sweep = nest->loops.items[loop].sweep;
    if (loop + 1 < nest_first_loop(nest, sweep + 1)) {
        emit_loops(function, loop + 1, steps);
        return;
    }
    for (StepId id = steps.first, end; id < steps.end; id = end) {
        int own = nest->steps.items[id].sweep;
        for (end = id + 1; own != sweep && end < steps.end && nest->steps.items[end].sweep == own;)
            end++;
        if (own == sweep)
            emit_step(function, id);
        else
            emit_sweep(function, own, (Steps){id, end});
    }
}

/* A loop that is being built. */
typedef struct {
    LLVMValueRef counter;
    LLVMBasicBlockRef head, done;
} Trips;

/* What follows, up to end_trips, runs while the counter is below `limit`. */
static Trips begin_trips(Function *function, int loop, LLVMValueRef begin, LLVMValueRef limit)
{
    Emitter *emitter = &function->emitter;
    LLVMBasicBlockRef before = LLVMGetInsertBlock(emitter->builder),
                      head = new_block(function, "loop");
    jump(function, head, head);
    char name[16];
    snprintf(name, sizeof name, "i%d", loop);
    LLVMValueRef counter = emitter->counters[loop] =
        LLVMBuildPhi(emitter->builder, LLVMTypeOf(begin), name);
    LLVMAddIncoming(counter, &begin, &before, 1);
    LLVMValueRef goes_on = LLVMBuildICmp(emitter->builder, LLVMIntSLT, counter, limit, "");
    return (Trips){counter, head, begin_if(function, goes_on, "body")};
}

static void end_trips(Function *function, Trips trips, int64_t stride)
{
    Emitter *emitter = &function->emitter;
    LLVMValueRef next =
        LLVMBuildNSWAdd(emitter->builder, trips.counter, emit_long(emitter, stride), "");
    LLVMBasicBlockRef last = LLVMGetInsertBlock(emitter->builder);
    LLVMAddIncoming(trips.counter, &next, &last, 1);
    jump(function, trips.head, trips.done);
}

/* Gives the counter that the loop ends with. */
static LLVMValueRef emit_trips(Function *function, int loop, Steps steps, LLVMValueRef begin,
                               LLVMValueRef limit, int64_t stride)
{
    Trips trips = begin_trips(function, loop, begin, limit);
    emit_body(function, loop, steps);
    end_trips(function, trips, stride);
    return trips.counter;
}

/* How much of a vector's length is left before `end`. */
static LLVMValueRef emit_reach(Function *function, Trips trips, LLVMValueRef end)
{
    Emitter *emitter = &function->emitter;
    return emit_least(emitter, LLVMBuildNSWSub(emitter->builder, end, trips.counter, ""),
                      emit_long(emitter, function->lanes));
}

/* The last two loops, of which `loop` is the first. Every square is done under a mask. */
static void emit_squares(Function *function, int loop, Steps steps, LLVMValueRef begin,
                         LLVMValueRef end)
{
    Emitter *emitter = &function->emitter;
    LLVMValueRef zero = emit_long(emitter, 0),
                 width = emit_size(emitter, vec_last(&emitter->nest->loops).extent);
    Trips down = begin_trips(function, loop, begin, end),
          across = begin_trips(function, loop + 1, zero, width);
    LLVMValueRef rows = emit_reach(function, down, end),
                 columns = emit_reach(function, across, width);
    emitter->lanes = function->lanes;
    emitter->mask = emit_first_lanes(emitter, columns);
    for (StepId id = steps.first; id < steps.end; id++) {
        if (emitter->squares[id])
            emit_square(emitter, id, rows, columns);
    }
    Trips row = begin_trips(function, loop, zero, rows);
    emitter->square_row = row.counter;
    emitter->counters[loop] = LLVMBuildNSWAdd(emitter->builder, down.counter, row.counter, "");
    emit_body(function, loop + 1, steps);
    emitter->mask = NULL;
    end_trips(function, row, 1);
    end_trips(function, across, function->lanes);
    end_trips(function, down, function->lanes);
}

static void emit_vector_loop(Function *function, int loop, Steps steps, LLVMValueRef begin,
                             LLVMValueRef end)
{
    Emitter *emitter = &function->emitter;
    LLVMBuilderRef builder = emitter->builder;
    int64_t lanes = function->lanes;
    Size extent = emitter->nest->loops.items[loop].extent;
    bool is_known = !extent.expr && !emitter->nest->is_epilogue;
    if (!is_known || extent.value >= lanes)
        begin = emit_trips(function, loop, steps, begin,
                           LLVMBuildNSWSub(builder, end, emit_long(emitter, lanes - 1), ""), lanes);
    if (is_known && extent.value % lanes == 0)
        return;
    LLVMBasicBlockRef done =
        begin_if(function, LLVMBuildICmp(builder, LLVMIntSLT, begin, end, ""), "tail");
    LLVMValueRef left = is_known ? emit_long(emitter, extent.value % lanes)
                                 : LLVMBuildNSWSub(builder, end, begin, "");
    emitter->lanes = function->lanes;
    emitter->mask = emit_first_lanes(emitter, left);
    emitter->counters[loop] = begin;
    emit_body(function, loop, steps);
    emitter->mask = NULL;
    jump(function, done, done);
}

static void emit_loops(Function *function, int loop, Steps steps)
{
    Emitter *emitter = &function->emitter;
    const Nest *nest = emitter->nest;
    const Loop *own = &nest->loops.items[loop];
    bool is_shared = loop == 0 || nest->is_epilogue;
    LLVMValueRef begin =
        is_shared ? function->tile[loop ? COLUMN_BEGIN : ROW_BEGIN] : emit_long(emitter, 0);
    LLVMValueRef end =
        is_shared ? function->tile[loop ? COLUMN_END : ROW_END] : emit_size(emitter, own->extent);
    if (nest->tactics.is_tiled && loop == nest->loops.count - 2) {
        emit_squares(function, loop, steps, begin, end);
        return;
    }
    if (!own->is_vector) {
        emit_trips(function, loop, steps, begin, end, 1);
        return;
    }
    while (!own->sweep && steps.first < steps.end &&
           step_precedes_lanes(&nest->steps.items[steps.first]))
        emit_step(function, steps.first++);
    emit_vector_loop(function, loop, steps, begin, end);
}

/* As many as fill the registers with the widest reals. Wider integers take twice as many. */
static unsigned count_lanes(const Host *host, const Nest *nest)
{
    int bits = 32, vector_loop = nest_first_loop(nest, 1) - 1;
    FOR_EACH (step, &nest->steps) {
        /* Scans of rows side by side would gather and scatter every element. */
        if (vec_last(&nest->loops).is_serial && step->kind == STEP_STORE &&
            index_stride(&step->index, vector_loop).value > 1)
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
        LLVMValueRef slot =
            LLVMBuildGEP2(emitter->builder, type, table, VALUES(emit_long(emitter, i)), 1, "");
        values[i] = LLVMBuildLoad2(emitter->builder, type, slot, name);
    }
}

static void emit_entry(Function *function)
{
    Emitter *emitter = &function->emitter;
    static const char *const names[] = {"buffers", "parameters", "tile", "fault"};
    LLVMValueRef arguments[COUNT_OF(names)];
    LLVMGetParams(function->function, arguments);
    for (int i = 0; i < COUNT_OF(names); i++)
        LLVMSetValueName2(arguments[i], names[i], strlen(names[i]));
    LLVMPositionBuilderAtEnd(emitter->builder, new_block(function, "entry"));
    LLVMTypeRef integer = LLVMInt64TypeInContext(emitter->context);
    load_table(emitter, arguments[0], LLVMTypeOf(arguments[0]), emitter->kernel->buffers.count,
               "buffer", emitter->buffers);
    load_table(emitter, arguments[1], integer, emitter->kernel->parameters.count, "s",
               emitter->parameters);
    load_table(emitter, arguments[2], integer, EDGE_COUNT, "edge", function->tile);
    emitter->fault = arguments[3];
    for (StepId id = 0; id < emitter->nest->steps.count; id++) {
        const Step *step = &emitter->nest->steps.items[id];
        emitter->lanes = count_step_lanes(function, step);
        if (step_accumulates(step))
            function->totals[id] =
                LLVMBuildAlloca(emitter->builder, emit_working_type(emitter, step->dtype), "total");
        if (emitter->nest->tactics.is_tiled &&
            step_is_transposed(emitter->nest, step, emitter->nest->loops.count - 2))
            emitter->squares[id] = LLVMBuildArrayAlloca(
                emitter->builder,
                LLVMVectorType(emit_stored_type(emitter, step->dtype), function->lanes),
                emit_long(emitter, function->lanes), "square");
    }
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
    Function function = {emitter, LLVMAddFunction(emitter.module, name, type),
                         .totals = ARENA_NEW(&arena, LLVMValueRef, step_count),
                         .lanes = count_lanes(emitter.host, emitter.nest)};
    emit_attribute(&emitter, function.function, "nounwind");
    emit_entry(&function);
    emit_loops(&function, 0, (Steps){0, step_count});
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
