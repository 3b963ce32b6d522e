/* Dtypes as LLVM types, and the conversions of element.c on vectors. */
#include "codegen/llvm/emit.h"

LLVMTypeRef emit_integers(const Emitter *emitter, unsigned bits)
{
    return LLVMVectorType(LLVMIntTypeInContext(emitter->context, bits), emitter->lanes);
}

LLVMTypeRef emit_stored_type(const Emitter *emitter, Dtype dtype)
{
    switch (dtype) {
    case DTYPE_HALF:
        return LLVMHalfTypeInContext(emitter->context);
    case DTYPE_FLOAT:
        return LLVMFloatTypeInContext(emitter->context);
    case DTYPE_DOUBLE:
        return LLVMDoubleTypeInContext(emitter->context);
    default:
        return LLVMIntTypeInContext(emitter->context, 8 * (unsigned)dtype_size(dtype));
    }
}

static LLVMTypeRef stored_vector(const Emitter *emitter, Dtype dtype)
{
    return LLVMVectorType(emit_stored_type(emitter, dtype), emitter->lanes);
}

LLVMTypeRef emit_working_type(const Emitter *emitter, Dtype dtype)
{
    return dtype == DTYPE_BOOL ? emit_integers(emitter, 1)
                               : stored_vector(emitter, element_working_dtype(dtype));
}

LLVMValueRef emit_splat(Emitter *emitter, LLVMValueRef scalar)
{
    LLVMValueRef empty = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalar), emitter->lanes));
    LLVMValueRef zero = LLVMConstNull(LLVMInt32TypeInContext(emitter->context));
    LLVMValueRef first = BUILD(InsertElement, empty, scalar, zero);
    return BUILD(ShuffleVector, first, empty, LLVMConstNull(emit_integers(emitter, 32)));
}

LLVMValueRef emit_long(const Emitter *emitter, int64_t number)
{
    return LLVMConstInt(LLVMInt64TypeInContext(emitter->context), (uint64_t)number, true);
}

LLVMValueRef emit_size(const Emitter *emitter, Size size)
{
    int parameter = kernel_parameter(emitter->kernel, size);
    return parameter < 0 ? emit_long(emitter, size.value) : emitter->parameters[parameter];
}

static LLVMValueRef count_up(const Emitter *emitter, unsigned bits, unsigned first, unsigned count)
{
    LLVMValueRef numbers[LANE_LIMIT];
    for (unsigned lane = 0; lane < count; lane++)
        numbers[lane] =
            LLVMConstInt(LLVMIntTypeInContext(emitter->context, bits), first + lane, false);
    return LLVMConstVector(numbers, count);
}

LLVMValueRef emit_ramp(const Emitter *emitter)
{
    return count_up(emitter, 64, 0, emitter->lanes);
}

LLVMValueRef emit_least(Emitter *emitter, LLVMValueRef a, LLVMValueRef b)
{
    return emit_intrinsic(emitter, "llvm.smin", TYPES(LLVMTypeOf(a)), VALUES(a, b));
}

void emit_mask(Emitter *emitter, LLVMValueRef count)
{
    emitter->lanes = emitter->vector_lanes;
    bool is_all = !count || count == emit_long(emitter, emitter->lanes);
    emitter->reach = emitter->mask = NULL;
    if (is_all)
        return;
    LLVMValueRef word = BUILD(Trunc, count, LLVMInt32TypeInContext(emitter->context));
    emitter->reach = count;
    emitter->mask = BUILD(ICmp, LLVMIntSLT, count_up(emitter, 32, 0, emitter->lanes),
                          emit_splat(emitter, word));
}

LLVMValueRef emit_lanes(Emitter *emitter, LLVMValueRef vector, unsigned first, unsigned count)
{
    return BUILD(ShuffleVector, vector, LLVMGetPoison(LLVMTypeOf(vector)),
                 count_up(emitter, 32, first, count));
}

LLVMValueRef emit_join(Emitter *emitter, LLVMValueRef low, LLVMValueRef high)
{
    return BUILD(ShuffleVector, low, high,
                 count_up(emitter, 32, 0, 2 * LLVMGetVectorSize(LLVMTypeOf(low))));
}

LLVMValueRef emit_operand(Emitter *emitter, StepId step)
{
    LLVMValueRef value = emitter->values[step];
    if (LLVMGetVectorSize(LLVMTypeOf(value)) == emitter->lanes)
        return value;
    return emit_splat(emitter, BUILD(ExtractElement, value, emit_long(emitter, 0)));
}

LLVMValueRef emit_constant(Emitter *emitter, LLVMTypeRef vector, Datum number)
{
    LLVMTypeRef type = LLVMGetElementType(vector);
    return emit_splat(emitter, number.kind == DATUM_FLOAT
                                   ? LLVMConstReal(type, number.real)
                                   : LLVMConstInt(type, (uint64_t)number.integer.value, false));
}

static LLVMValueRef word(Emitter *emitter, int64_t number)
{
    return emit_constant(emitter, emit_integers(emitter, 32), datum_int(number));
}

LLVMValueRef emit_from_stored(Emitter *emitter, LLVMValueRef stored, Dtype dtype)
{
    LLVMTypeRef type = emit_working_type(emitter, dtype);
    if (dtype == DTYPE_BOOL)
        return BUILD(IsNotNull, stored);
    if (dtype == DTYPE_BFLOAT16) {
        LLVMValueRef bits = BUILD(ZExt, stored, emit_integers(emitter, 32));
        return BUILD(BitCast, BUILD(Shl, bits, word(emitter, 16)), type);
    }
    return dtype_is_floating(dtype) ? BUILD(FPCast, stored, type)
                                    : BUILD(IntCast2, stored, type, dtype != DTYPE_BYTE);
}

static LLVMValueRef round_to_bfloat16(Emitter *emitter, LLVMValueRef value)
{
    LLVMValueRef bits = BUILD(BitCast, value, emit_integers(emitter, 32));
    LLVMValueRef upper = BUILD(LShr, bits, word(emitter, 16));
    LLVMValueRef is_odd = BUILD(And, upper, word(emitter, 1));
    bits = BUILD(Add, bits, BUILD(Add, is_odd, word(emitter, 0x7fff)));
    bits = BUILD(And, bits, word(emitter, 0xffff0000));
    LLVMValueRef is_nan = BUILD(FCmp, LLVMRealUNO, value, value);
    bits = BUILD(Select, is_nan, word(emitter, 0x7fc00000), bits);
    return BUILD(BitCast, bits, LLVMTypeOf(value));
}

LLVMValueRef emit_to_stored(Emitter *emitter, LLVMValueRef value, Dtype dtype)
{
    LLVMTypeRef type = stored_vector(emitter, dtype);
    if (dtype == DTYPE_BFLOAT16) { /* the cast that made it has rounded it */
        LLVMValueRef bits = BUILD(BitCast, value, emit_integers(emitter, 32));
        return BUILD(Trunc, BUILD(LShr, bits, word(emitter, 16)), type);
    }
    return dtype_is_floating(dtype) ? BUILD(FPCast, value, type)
                                    : BUILD(IntCast2, value, type, false);
}

static LLVMValueRef real_to_long(Emitter *emitter, LLVMValueRef value)
{
    LLVMTypeRef real = LLVMTypeOf(value), integer = emit_integers(emitter, 64);
    LLVMValueRef size = emit_intrinsic(emitter, "llvm.fabs", TYPES(real), VALUES(value));
    LLVMValueRef limit = emit_constant(emitter, real, datum_float(0x1p63));
    LLVMValueRef fits = BUILD(FCmp, LLVMRealOLT, size, limit);
    LLVMValueRef converted = BUILD(FPToSI, value, integer);
    return BUILD(Select, fits, converted, emit_constant(emitter, integer, datum_int(INT64_MIN)));
}

static LLVMValueRef change_working_type(Emitter *emitter, LLVMValueRef value, Dtype from, Dtype to)
{
    LLVMTypeRef type = emit_working_type(emitter, to);
    if (dtype_is_floating(from)) {
        if (to == DTYPE_BOOL)
            return BUILD(FCmp, LLVMRealUNE, value, LLVMConstNull(LLVMTypeOf(value)));
        return dtype_is_floating(to) ? BUILD(FPCast, value, type) : real_to_long(emitter, value);
    }
    if (to == DTYPE_BOOL)
        return BUILD(IsNotNull, value);
    if (!dtype_is_floating(to))
        return BUILD(IntCast2, value, type, false);
    return from == DTYPE_BOOL ? BUILD(UIToFP, value, type) : BUILD(SIToFP, value, type);
}

LLVMValueRef emit_cast(Emitter *emitter, LLVMValueRef value, Dtype from, Dtype to)
{
    value = change_working_type(emitter, value, from, to);
    if (to == DTYPE_BFLOAT16)
        return round_to_bfloat16(emitter, value);
    return to == element_working_dtype(to)
               ? value
               : emit_from_stored(emitter, emit_to_stored(emitter, value, to), to);
}
