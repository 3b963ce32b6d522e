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
    LLVMValueRef first = LLVMBuildInsertElement(emitter->builder, empty, scalar, zero, "");
    return LLVMBuildShuffleVector(emitter->builder, first, empty,
                                  LLVMConstNull(emit_integers(emitter, 32)), "");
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

LLVMValueRef emit_first_lanes(Emitter *emitter, LLVMValueRef count)
{
    LLVMValueRef word =
        LLVMBuildTrunc(emitter->builder, count, LLVMInt32TypeInContext(emitter->context), "");
    return LLVMBuildICmp(emitter->builder, LLVMIntSLT, count_up(emitter, 32, 0, emitter->lanes),
                         emit_splat(emitter, word), "");
}

LLVMValueRef emit_lanes(Emitter *emitter, LLVMValueRef vector, unsigned first, unsigned count)
{
    return LLVMBuildShuffleVector(emitter->builder, vector, LLVMGetPoison(LLVMTypeOf(vector)),
                                  count_up(emitter, 32, first, count), "");
}

LLVMValueRef emit_join(Emitter *emitter, LLVMValueRef low, LLVMValueRef high)
{
    return LLVMBuildShuffleVector(emitter->builder, low, high,
                                  count_up(emitter, 32, 0, 2 * LLVMGetVectorSize(LLVMTypeOf(low))),
                                  "");
}

LLVMValueRef emit_operand(Emitter *emitter, StepId step)
{
    LLVMValueRef value = emitter->values[step];
    if (LLVMGetVectorSize(LLVMTypeOf(value)) == emitter->lanes)
        return value;
    return emit_splat(emitter,
                      LLVMBuildExtractElement(emitter->builder, value, emit_long(emitter, 0), ""));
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
    LLVMBuilderRef builder = emitter->builder;
    LLVMTypeRef type = emit_working_type(emitter, dtype);
    if (dtype == DTYPE_BOOL)
        return LLVMBuildIsNotNull(builder, stored, "");
    if (dtype == DTYPE_BFLOAT16) {
        LLVMValueRef bits = LLVMBuildZExt(builder, stored, emit_integers(emitter, 32), "");
        return LLVMBuildBitCast(builder, LLVMBuildShl(builder, bits, word(emitter, 16), ""), type,
                                "");
    }
    return dtype_is_floating(dtype)
               ? LLVMBuildFPCast(builder, stored, type, "")
               : LLVMBuildIntCast2(builder, stored, type, dtype != DTYPE_BYTE, "");
}

static LLVMValueRef round_to_bfloat16(Emitter *emitter, LLVMValueRef value)
{
    LLVMBuilderRef builder = emitter->builder;
    LLVMValueRef bits = LLVMBuildBitCast(builder, value, emit_integers(emitter, 32), "");
    LLVMValueRef upper = LLVMBuildLShr(builder, bits, word(emitter, 16), "");
    LLVMValueRef is_odd = LLVMBuildAnd(builder, upper, word(emitter, 1), "");
    bits =
        LLVMBuildAdd(builder, bits, LLVMBuildAdd(builder, is_odd, word(emitter, 0x7fff), ""), "");
    bits = LLVMBuildLShr(builder, bits, word(emitter, 16), "");
    LLVMValueRef is_nan = LLVMBuildFCmp(builder, LLVMRealUNO, value, value, "");
    bits = LLVMBuildSelect(builder, is_nan, word(emitter, 0x7fc0), bits, "");
    return LLVMBuildTrunc(builder, bits, emit_integers(emitter, 16), "");
}

LLVMValueRef emit_to_stored(Emitter *emitter, LLVMValueRef value, Dtype dtype)
{
    LLVMTypeRef type = stored_vector(emitter, dtype);
    if (dtype == DTYPE_BFLOAT16)
        return round_to_bfloat16(emitter, value);
    return dtype_is_floating(dtype) ? LLVMBuildFPCast(emitter->builder, value, type, "")
                                    : LLVMBuildIntCast2(emitter->builder, value, type, false, "");
}

static LLVMValueRef real_to_long(Emitter *emitter, LLVMValueRef value)
{
    LLVMTypeRef real = LLVMTypeOf(value), integer = emit_integers(emitter, 64);
    LLVMValueRef size = emit_intrinsic(emitter, "llvm.fabs", TYPES(real), VALUES(value));
    LLVMValueRef limit = emit_constant(emitter, real, datum_float(0x1p63));
    LLVMValueRef fits = LLVMBuildFCmp(emitter->builder, LLVMRealOLT, size, limit, "");
    LLVMValueRef converted = LLVMBuildFPToSI(emitter->builder, value, integer, "");
    return LLVMBuildSelect(emitter->builder, fits, converted,
                           emit_constant(emitter, integer, datum_int(INT64_MIN)), "");
}

static LLVMValueRef change_working_type(Emitter *emitter, LLVMValueRef value, Dtype from, Dtype to)
{
    LLVMBuilderRef builder = emitter->builder;
    LLVMTypeRef type = emit_working_type(emitter, to);
    if (dtype_is_floating(from)) {
        if (to == DTYPE_BOOL)
            return LLVMBuildFCmp(builder, LLVMRealUNE, value, LLVMConstNull(LLVMTypeOf(value)), "");
        return dtype_is_floating(to) ? LLVMBuildFPCast(builder, value, type, "")
                                     : real_to_long(emitter, value);
    }
    if (to == DTYPE_BOOL)
        return LLVMBuildIsNotNull(builder, value, "");
    if (!dtype_is_floating(to))
        return LLVMBuildIntCast2(builder, value, type, false, "");
    return from == DTYPE_BOOL ? LLVMBuildUIToFP(builder, value, type, "")
                              : LLVMBuildSIToFP(builder, value, type, "");
}

LLVMValueRef emit_cast(Emitter *emitter, LLVMValueRef value, Dtype from, Dtype to)
{
    value = change_working_type(emitter, value, from, to);
    return to == element_working_dtype(to)
               ? value
               : emit_from_stored(emitter, emit_to_stored(emitter, value, to), to);
}
