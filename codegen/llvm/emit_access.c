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
    LLVMValueRef term = BUILD(Mul, value, stride);
    return sum ? BUILD(Add, sum, term) : term;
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
        } else if (emitter->nest->steps.items[term->step].varies && emitter->lanes > 1) {
            lanes.is_consecutive = false;
            lanes.spread = add_scaled(emitter, lanes.spread, emitter->values[term->step],
                                      emit_splat(emitter, stride));
        } else {
            LLVMValueRef value =
                BUILD(ExtractElement, emitter->values[term->step], emit_long(emitter, 0));
            lanes.first = add_scaled(emitter, lanes.first, value, stride);
        }
    }
    return lanes;
}

LLVMValueRef emit_index(Emitter *emitter, const Index *index)
{
    Lanes lanes = lanes_of(emitter, index);
    LLVMValueRef first = emit_splat(emitter, lanes.first);
    return lanes.spread ? BUILD(Add, first, lanes.spread) : first;
}

/* `value` is what a store writes, or what a load gives in the lanes that are masked off. */
static LLVMValueRef masked_access(Emitter *emitter, const Step *step, const Lanes *lanes,
                                  LLVMValueRef address, LLVMValueRef value)
{
    LLVMTypeRef vector = LLVMTypeOf(value);
    if (!lanes->is_consecutive)
        address = BUILD(
            GEP2, LLVMGetElementType(vector), address,
            VALUES(lanes->spread ? lanes->spread : LLVMConstNull(emit_integers(emitter, 64))), 1);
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

/* `value` with more lanes, which are zero. */
static LLVMValueRef widen(Emitter *emitter, LLVMValueRef value)
{
    LLVMValueRef order[LANE_LIMIT];
    unsigned count = LLVMGetVectorSize(LLVMTypeOf(value));
    for (unsigned lane = 0; lane < emitter->lanes; lane++)
        order[lane] =
            LLVMConstInt(LLVMInt32TypeInContext(emitter->context), MIN(lane, count), false);
    return BUILD(ShuffleVector, value, LLVMConstNull(LLVMTypeOf(value)),
                 LLVMConstVector(order, emitter->lanes));
}

/* A known number of lanes move as a shorter vector. Masks are slow for a store, and few machines
 * have any for narrow elements. */
static LLVMValueRef access_lanes(Emitter *emitter, const Step *step, const Lanes *lanes,
                                 LLVMValueRef value)
{
    LLVMTypeRef element = LLVMGetElementType(LLVMTypeOf(value));
    LLVMValueRef address =
        BUILD(GEP2, element, emitter->buffers[step->slot], VALUES(lanes->first), 1);
    bool loads = step->kind == STEP_LOAD, is_partial = emitter->lanes > 1 && emitter->mask;
    if ((emitter->lanes > 1 && !lanes->is_consecutive) ||
        (is_partial &&
         (!LLVMIsAConstantInt(emitter->reach) || (loads && dtype_size(step->dtype) >= 4))))
        return masked_access(emitter, step, lanes, address, value);
    unsigned count =
        is_partial ? (unsigned)LLVMConstIntGetZExtValue(emitter->reach) : emitter->lanes;
    LLVMValueRef plain =
        loads ? BUILD(Load2, LLVMVectorType(element, count), address)
              : LLVMBuildStore(emitter->builder,
                               is_partial ? emit_lanes(emitter, value, 0, count) : value, address);
    LLVMSetAlignment(plain, (unsigned)dtype_size(step->dtype));
    return loads && is_partial ? widen(emitter, plain) : plain;
}

static LLVMValueRef access_memory(Emitter *emitter, const Step *step, LLVMValueRef value)
{
    Lanes lanes = lanes_of(emitter, &step->index);
    return access_lanes(emitter, step, &lanes, value);
}

/* The lanes of the low or the high halves of two vectors, by turns. */
static LLVMValueRef interleave(Emitter *emitter, LLVMValueRef a, LLVMValueRef b, unsigned half)
{
    LLVMValueRef order[LANE_LIMIT];
    for (unsigned lane = 0; lane < emitter->lanes; lane++)
        order[lane] =
            LLVMConstInt(LLVMInt32TypeInContext(emitter->context),
                         (half * emitter->lanes + lane) / 2 + lane % 2 * emitter->lanes, false);
    return BUILD(ShuffleVector, a, b, LLVMConstVector(order, emitter->lanes));
}

/* A round of interleaving turns the bits of an element's place round by one. */
static void transpose(Emitter *emitter, LLVMValueRef *lines)
{
    unsigned count = emitter->lanes;
    for (unsigned round = 1; round < count; round *= 2) {
        LLVMValueRef mixed[LANE_LIMIT];
        for (unsigned i = 0; i < count; i++)
            mixed[i] = interleave(emitter, lines[i / 2], lines[(count + i) / 2], i % 2);
        memcpy(lines, mixed, sizeof(LLVMValueRef) * count);
    }
}

static LLVMValueRef square_line(Emitter *emitter, StepId load, LLVMTypeRef vector, LLVMValueRef row)
{
    return BUILD(GEP2, vector, emitter->squares[load], &row, 1);
}

void emit_square(Emitter *emitter, StepId load, LLVMValueRef columns)
{
    const Step *step = &emitter->nest->steps.items[load];
    LLVMTypeRef vector = LLVMVectorType(emit_stored_type(emitter, step->dtype), emitter->lanes);
    LLVMValueRef first = lanes_of(emitter, &step->index).first, lines[LANE_LIMIT];
    LLVMValueRef stride =
        emit_size(emitter, index_loop_stride(&step->index, emitter->nest->loops.count - 1));
    LLVMValueRef last = BUILD(Sub, columns, emit_long(emitter, 1));
    for (unsigned i = 0; i < emitter->lanes; i++) {
        LLVMValueRef at =
            add_scaled(emitter, first, emit_least(emitter, emit_long(emitter, i), last), stride);
        lines[i] = access_lanes(emitter, step, &(Lanes){at, .is_consecutive = true},
                                LLVMConstNull(vector));
    }
    transpose(emitter, lines);
    for (unsigned i = 0; i < emitter->lanes; i++)
        LLVMBuildStore(emitter->builder, lines[i],
                       square_line(emitter, load, vector, emit_long(emitter, i)));
}

LLVMValueRef emit_load(Emitter *emitter, const Step *step)
{
    LLVMTypeRef vector = LLVMVectorType(emit_stored_type(emitter, step->dtype), emitter->lanes);
    StepId id = (StepId)(step - emitter->nest->steps.items);
    LLVMValueRef stored =
        emitter->squares[id]
            ? BUILD(Load2, vector, square_line(emitter, id, vector, emitter->square_row))
            : access_memory(emitter, step, LLVMConstNull(vector));
    return emit_from_stored(emitter, stored, step->dtype);
}

void emit_fetch(Emitter *emitter, const Step *step)
{
    enum { LINE_BYTES = 64, FOR_READING = 0, TO_NEAREST_CACHE = 3, OF_DATA = 1 };
    LLVMTypeRef word = LLVMInt32TypeInContext(emitter->context);
    Lanes lanes = lanes_of(emitter, &step->index);
    for (unsigned lane = 0; lanes.is_consecutive && lane < emitter->lanes;
         lane += LINE_BYTES / (unsigned)dtype_size(step->dtype)) {
        LLVMValueRef offset = emit_long(emitter, lane);
        offset = emitter->reach ? emit_least(emitter, offset,
                                             BUILD(Sub, emitter->reach, emit_long(emitter, 1)))
                                : offset;
        LLVMValueRef address =
            BUILD(GEP2, emit_stored_type(emitter, step->dtype), emitter->buffers[step->slot],
                  VALUES(BUILD(Add, lanes.first, offset)), 1);
        emit_intrinsic(emitter, "llvm.prefetch", TYPES(LLVMTypeOf(address)),
                       VALUES(address, LLVMConstInt(word, FOR_READING, false),
                              LLVMConstInt(word, TO_NEAREST_CACHE, false),
                              LLVMConstInt(word, OF_DATA, false)));
    }
}

void emit_store(Emitter *emitter, const Step *step)
{
    access_memory(emitter, step,
                  emit_to_stored(emitter, emit_operand(emitter, step->operands[0]), step->dtype));
}
