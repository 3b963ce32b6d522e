/* A nest as a function: its loops, and the loads and stores of its body. The innermost loop takes
 * a vector a trip, and what is left over is done in one more trip under a mask. */
#include "codegen/llvm/emit.h"

#include <llvm/Config/llvm-config.h>
#include <stdio.h>

typedef struct {
    Emitter emitter;
    LLVMValueRef function;
    LLVMValueRef *buffers;
    LLVMValueRef counters[RANK_LIMIT];
} Function;

typedef struct {
    LLVMBasicBlockRef head, exit;
    LLVMValueRef counter;
} Loop;

static LLVMValueRef number(const Emitter *emitter, int64_t value)
{
    return LLVMConstInt(LLVMInt64TypeInContext(emitter->context), (uint64_t)value, true);
}

/* 0, stride, 2 * stride, ... */
static LLVMValueRef ramp(const Emitter *emitter, int64_t stride)
{
    LLVMValueRef offsets[LANE_LIMIT];
    for (unsigned lane = 0; lane < emitter->lanes; lane++)
        offsets[lane] = number(emitter, lane * stride);
    return LLVMConstVector(offsets, emitter->lanes);
}

static LLVMValueRef first_address(Function *function, const Access *access, LLVMTypeRef element)
{
    Emitter *emitter = &function->emitter;
    LLVMValueRef index = number(emitter, access->offset);
    for (int loop = 0; loop < emitter->nest->loop_count; loop++) {
        LLVMValueRef stride = number(emitter, access->strides[loop]);
        LLVMValueRef term = LLVMBuildNSWMul(emitter->builder, function->counters[loop], stride, "");
        index = LLVMBuildNSWAdd(emitter->builder, index, term, "");
    }
    return LLVMBuildGEP2(emitter->builder, element, function->buffers[access->buffer], &index, 1,
                         "");
}

/* `value` is what a store writes, or what a load gives in the lanes that are masked off. */
static LLVMValueRef masked_access(Emitter *emitter, const Step *step, LLVMValueRef address,
                                  LLVMValueRef value, LLVMValueRef mask)
{
    LLVMTypeRef vector = LLVMTypeOf(value);
    int64_t stride = step->access.strides[emitter->nest->loop_count - 1];
    if (stride != 1)
        address = LLVMBuildGEP2(emitter->builder, LLVMGetElementType(vector), address,
                                VALUES(ramp(emitter, stride)), 1, "");
    if (!mask)
        mask = LLVMConstAllOnes(emit_integers(emitter, 1));
    bool loads = step->kind == STEP_LOAD;
    const char *name = stride == 1 ? (loads ? "llvm.masked.load" : "llvm.masked.store")
                                   : (loads ? "llvm.masked.gather" : "llvm.masked.scatter");
    LLVMValueRef arguments[5] = {value}, *next = arguments + !loads;
    *next++ = address;
#if LLVM_VERSION_MAJOR < 22 /* from then on the alignment is an attribute, and may be left out */
    *next++ = LLVMConstInt(LLVMInt32TypeInContext(emitter->context),
                           (unsigned)dtype_size(step->dtype), false);
#endif
    *next++ = mask;
    *next = loads ? value : NULL;
    return emit_intrinsic(emitter, name, TYPES(vector, LLVMTypeOf(address)), arguments);
}

/* Gives what a load reads, as it is stored. `mask` is NULL where every lane counts. */
static LLVMValueRef access_memory(Function *function, const Step *step, LLVMValueRef mask)
{
    Emitter *emitter = &function->emitter;
    LLVMTypeRef element = emit_stored_type(emitter, step->dtype);
    LLVMTypeRef vector = LLVMVectorType(element, emitter->lanes);
    LLVMValueRef address = first_address(function, &step->access, element);
    int64_t stride = step->access.strides[emitter->nest->loop_count - 1];
    bool loads = step->kind == STEP_LOAD;
    if (loads && stride == 0)
        return emit_splat(emitter, LLVMBuildLoad2(emitter->builder, element, address, ""));
    LLVMValueRef value =
        loads ? LLVMConstNull(vector)
              : emit_to_stored(emitter, emitter->values[step->operands[0]], step->dtype);
    if (mask || stride != 1)
        return masked_access(emitter, step, address, value, mask);
    LLVMValueRef plain = loads ? LLVMBuildLoad2(emitter->builder, vector, address, "")
                               : LLVMBuildStore(emitter->builder, value, address);
    LLVMSetAlignment(plain, (unsigned)dtype_size(step->dtype));
    return plain;
}

static void emit_body(Function *function, LLVMValueRef mask)
{
    Emitter *emitter = &function->emitter;
    for (int i = 0; i < emitter->nest->steps.count; i++) {
        const Step *step = &emitter->nest->steps.items[i];
        LLVMValueRef value = step_has_access(step) ? access_memory(function, step, mask)
                                                   : emit_operation(emitter, step);
        emitter->values[i] =
            step->kind == STEP_LOAD ? emit_from_stored(emitter, value, step->dtype) : value;
    }
}

static LLVMBasicBlockRef new_block(Function *function, const char *name)
{
    return LLVMAppendBasicBlockInContext(function->emitter.context, function->function, name);
}

/* What follows is built only where a < b. Gives the block where the other way leads. */
static LLVMBasicBlockRef branch_if_less(Function *function, LLVMValueRef a, LLVMValueRef b,
                                        const char *name)
{
    LLVMBuilderRef builder = function->emitter.builder;
    LLVMBasicBlockRef taken = new_block(function, name), other = new_block(function, "done");
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSLT, a, b, ""), taken, other);
    LLVMPositionBuilderAtEnd(builder, taken);
    return other;
}

static void set_counter(Function *function, int level, LLVMValueRef counter)
{
    char name[16];
    LLVMSetValueName2(counter, name, (size_t)snprintf(name, sizeof name, "i%d", level));
    function->counters[level] = counter;
}

static Loop open_loop(Function *function, int level, LLVMValueRef begin, LLVMValueRef end)
{
    LLVMBuilderRef builder = function->emitter.builder;
    LLVMBasicBlockRef before = LLVMGetInsertBlock(builder);
    Loop loop = {new_block(function, "loop")};
    LLVMBuildBr(builder, loop.head);
    LLVMPositionBuilderAtEnd(builder, loop.head);
    loop.counter = LLVMBuildPhi(builder, LLVMTypeOf(begin), "");
    LLVMAddIncoming(loop.counter, &begin, &before, 1);
    set_counter(function, level, loop.counter);
    loop.exit = branch_if_less(function, loop.counter, end, "body");
    return loop;
}

static void close_loop(Function *function, Loop loop, int64_t step)
{
    LLVMBuilderRef builder = function->emitter.builder;
    LLVMValueRef next =
        LLVMBuildNSWAdd(builder, loop.counter, number(&function->emitter, step), "");
    LLVMBasicBlockRef last = LLVMGetInsertBlock(builder);
    LLVMAddIncoming(loop.counter, &next, &last, 1);
    LLVMBuildBr(builder, loop.head);
    LLVMPositionBuilderAtEnd(builder, loop.exit);
}

/* `begin` is a multiple of the lanes, and so is `end` unless it is the loop's own. */
static void emit_vector_loop(Function *function, int level, LLVMValueRef begin, LLVMValueRef end)
{
    Emitter *emitter = &function->emitter;
    int64_t lanes = emitter->lanes, extent = emitter->nest->extents[level], left = extent % lanes;
    LLVMValueRef whole_end = LLVMBuildAnd(emitter->builder, end, number(emitter, -lanes), "");
    if (extent >= lanes) {
        Loop loop = open_loop(function, level, begin, whole_end);
        emit_body(function, NULL);
        close_loop(function, loop, lanes);
    }
    if (left) {
        LLVMBasicBlockRef done = branch_if_less(function, whole_end, end, "tail");
        function->counters[level] = whole_end;
        emit_body(function, LLVMBuildICmp(emitter->builder, LLVMIntSLT, ramp(emitter, 1),
                                          emit_splat(emitter, number(emitter, left)), ""));
        LLVMBuildBr(emitter->builder, done);
        LLVMPositionBuilderAtEnd(emitter->builder, done);
    }
}

static void emit_loops(Function *function, int level, LLVMValueRef begin, LLVMValueRef end)
{
    const Emitter *emitter = &function->emitter;
    if (level == emitter->nest->loop_count - 1) {
        emit_vector_loop(function, level, begin, end);
        return;
    }
    Loop loop = open_loop(function, level, begin, end);
    emit_loops(function, level + 1, number(emitter, 0),
               number(emitter, emitter->nest->extents[level + 1]));
    close_loop(function, loop, 1);
}

/* As many as fill a register with the widest reals. Wider integers take two registers. */
static unsigned count_lanes(const Host *host, const Nest *nest)
{
    int bits = 32;
    FOR_EACH (step, &nest->steps) {
        if (step->dtype == DTYPE_DOUBLE && step->kind == STEP_APPLY)
            bits = 64;
    }
    return (unsigned)(host->vector_bits / bits);
}

static void load_buffer_addresses(Function *function, LLVMValueRef table)
{
    Emitter *emitter = &function->emitter;
    LLVMTypeRef pointer = LLVMTypeOf(table);
    FOR_EACH (step, &emitter->nest->steps) {
        int buffer = step->access.buffer;
        if (!step_has_access(step) || function->buffers[buffer])
            continue;
        LLVMValueRef slot =
            LLVMBuildGEP2(emitter->builder, pointer, table, VALUES(number(emitter, buffer)), 1, "");
        function->buffers[buffer] =
            LLVMBuildLoad2(emitter->builder, pointer, slot, step->kind == STEP_LOAD ? "in" : "out");
    }
}

static void emit_nest(Emitter emitter, const char *name, int buffer_count)
{
    LLVMTypeRef index = LLVMInt64TypeInContext(emitter.context);
    LLVMTypeRef type = LLVMFunctionType(
        LLVMVoidTypeInContext(emitter.context),
        TYPES(LLVMPointerTypeInContext(emitter.context, 0), index, index), 3, false);
    emitter.lanes = count_lanes(emitter.host, emitter.nest);
    emitter.values = NEW(LLVMValueRef, emitter.nest->steps.count);
    Function function = {emitter, LLVMAddFunction(emitter.module, name, type),
                         NEW(LLVMValueRef, buffer_count)};
    emit_attribute(&emitter, function.function, "nounwind");

    static const char *const names[] = {"buffers", "begin", "end"};
    LLVMValueRef parameters[COUNT_OF(names)];
    LLVMGetParams(function.function, parameters);
    for (int i = 0; i < COUNT_OF(names); i++)
        LLVMSetValueName2(parameters[i], names[i], strlen(names[i]));

    LLVMPositionBuilderAtEnd(emitter.builder, new_block(&function, "entry"));
    load_buffer_addresses(&function, parameters[0]);
    emit_loops(&function, 0, parameters[1], parameters[2]);
    LLVMBuildRetVoid(emitter.builder);
    free(function.buffers);
    free(emitter.values);
}

void emit_nest_name(const Kernel *kernel, int nest, Buffer *out)
{
    buffer_truncate(out, 0);
    buffer_printf(out, "kernel_%d_nest_%d", kernel->number, nest);
}

LLVMModuleRef emit_kernel(LLVMContextRef context, const Host *host, const Kernel *kernel)
{
    Buffer name = {0};
    buffer_printf(&name, "kernel_%d", kernel->number);
    Emitter emitter = {host, context, LLVMModuleCreateWithNameInContext(name.data, context),
                       LLVMCreateBuilderInContext(context)};
    for (int i = 0; i < kernel->nests.count; i++) {
        emitter.nest = &kernel->nests.items[i];
        emit_nest_name(kernel, i, &name);
        emit_nest(emitter, name.data, kernel->buffers.count);
    }
    LLVMDisposeBuilder(emitter.builder);
    buffer_free(&name);
    return emitter.module;
}
