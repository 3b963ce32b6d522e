/* Indices, loads and stores. Lanes that lie side by side move together, and others one by one. */
#include "codegen/llvm/emit.h"

#include <llvm/Config/llvm-config.h>

/* An index as that of the first lane, plus what each lane adds. */
typedef struct {
    LLVMValueRef first, spread; /* `spread` is NULL where all lanes are alike */
    bool is_consecutive;
} Lanes;

static LLVMValueRef add_scaled(Emitter *emitter, LLVMValueRef sum, LLVMValueRef value,
                               LLVMValueRef stride)
{
    LLVMValueRef term = LLVMBuildMul(emitter->builder, value, stride, "");
    return sum ? LLVMBuildAdd(emitter->builder, sum, term, "") : term;
}

static Lanes lanes_of(Emitter *emitter, const Index *index)
{
    Lanes lanes = {emit_size(emitter, index->offset)};
    for (int i = 0; i < index->count; i++) {
        const Term *term = &index->terms[i];
        LLVMValueRef stride = emit_size(emitter, term->stride);
        if (term->loop != NO_LOOP) {
            lanes.first = add_scaled(emitter, lanes.first, emitter->counters[term->loop], stride);
            if (!emitter->nest->loops.items[term->loop].is_vector)
                continue;
            lanes.is_consecutive = !lanes.spread && term->stride.value == 1;
            lanes.spread =
                add_scaled(emitter, lanes.spread, emit_ramp(emitter), emit_splat(emitter, stride));
        } else if (emitter->nest->steps.items[term->step].varies) {
            lanes.is_consecutive = false;
            lanes.spread = add_scaled(emitter, lanes.spread, emitter->values[term->step],
                                      emit_splat(emitter, stride));
        } else {
            LLVMValueRef value = LLVMBuildExtractElement(
                emitter->builder, emitter->values[term->step], emit_long(emitter, 0), "");
            lanes.first = add_scaled(emitter, lanes.first, value, stride);
        }
    }
    return lanes;
}

LLVMValueRef emit_index(Emitter *emitter, const Index *index)
{
    Lanes lanes = lanes_of(emitter, index);
    LLVMValueRef first = emit_splat(emitter, lanes.first);
    return lanes.spread ? LLVMBuildAdd(emitter->builder, first, lanes.spread, "") : first;
}

/* `value` is what a store writes, or what a load gives in the lanes that are masked off. */
static LLVMValueRef masked_access(Emitter *emitter, const Step *step, const Lanes *lanes,
                                  LLVMValueRef address, LLVMValueRef value)
{
    LLVMTypeRef vector = LLVMTypeOf(value);
    if (!lanes->is_consecutive)
        address = LLVMBuildGEP2(
            emitter->builder, LLVMGetElementType(vector), address,
            VALUES(lanes->spread ? lanes->spread : LLVMConstNull(emit_integers(emitter, 64))), 1,
            "");
    bool loads = step->kind == STEP_LOAD;
    const char *name = lanes->is_consecutive
                           ? (loads ? "llvm.masked.load" : "llvm.masked.store")
                           : (loads ? "llvm.masked.gather" : "llvm.masked.scatter");
    LLVMValueRef arguments[5] = {value}, *next = arguments + !loads;
    *next++ = address;
#if LLVM_VERSION_MAJOR < 22 /* from then on the alignment is an attribute, and may be left out */
    *next++ = LLVMConstInt(LLVMInt32TypeInContext(emitter->context),
                           (unsigned)dtype_size(step->dtype), false);
#endif
    *next++ = emitter->mask ? emitter->mask : LLVMConstAllOnes(emit_integers(emitter, 1));
    *next = loads ? value : NULL;
    return emit_intrinsic(emitter, name, TYPES(vector, LLVMTypeOf(address)), arguments);
}

static LLVMValueRef access_memory(Emitter *emitter, const Step *step, LLVMValueRef value)
{
    LLVMTypeRef vector = LLVMTypeOf(value);
    Lanes lanes = lanes_of(emitter, &step->index);
    LLVMValueRef address = LLVMBuildGEP2(emitter->builder, LLVMGetElementType(vector),
                                         emitter->buffers[step->slot], &lanes.first, 1, "");
    if (emitter->lanes > 1 && (emitter->mask || !lanes.is_consecutive))
        return masked_access(emitter, step, &lanes, address, value);
    LLVMValueRef plain = step->kind == STEP_LOAD
                             ? LLVMBuildLoad2(emitter->builder, vector, address, "")
                             : LLVMBuildStore(emitter->builder, value, address);
    LLVMSetAlignment(plain, (unsigned)dtype_size(step->dtype));
    return plain;
}

LLVMValueRef emit_load(Emitter *emitter, const Step *step)
{
    LLVMTypeRef vector = LLVMVectorType(emit_stored_type(emitter, step->dtype), emitter->lanes);
    return emit_from_stored(emitter, access_memory(emitter, step, LLVMConstNull(vector)),
                            step->dtype);
}

void emit_store(Emitter *emitter, const Step *step)
{
    access_memory(emitter, step,
                  emit_to_stored(emitter, emit_operand(emitter, step->operands[0]), step->dtype));
}
