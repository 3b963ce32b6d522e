/* The steps that compute, as instructions, intrinsics, or calls to the C library. */
#include "codegen/llvm/emit.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>

/* Where a table has no entry for an op, it holds zero, which LLVM's own lists never use. */
static const struct {
    LLVMOpcode real, integer;
    LLVMRealPredicate real_test;
    LLVMIntPredicate integer_test;
    const char *real_intrinsic, *integer_intrinsic;
} forms[FORMULA_OP_COUNT] = {
    [FORMULA_ADD] = {LLVMFAdd, LLVMAdd},
    [FORMULA_SUB] = {LLVMFSub, LLVMSub},
    [FORMULA_MUL] = {LLVMFMul, LLVMMul},
    [FORMULA_DIV] = {LLVMFDiv},
    [FORMULA_FMOD] = {LLVMFRem},
    [FORMULA_AND] = {.integer = LLVMAnd},
    [FORMULA_OR] = {.integer = LLVMOr},
    [FORMULA_XOR] = {.integer = LLVMXor},
    [FORMULA_EQ] = {.real_test = LLVMRealOEQ, LLVMIntEQ},
    [FORMULA_NE] = {.real_test = LLVMRealUNE, LLVMIntNE},
    [FORMULA_LT] = {.real_test = LLVMRealOLT, LLVMIntSLT},
    [FORMULA_LE] = {.real_test = LLVMRealOLE, LLVMIntSLE},
    [FORMULA_GT] = {.real_test = LLVMRealOGT, LLVMIntSGT},
    [FORMULA_GE] = {.real_test = LLVMRealOGE, LLVMIntSGE},
    [FORMULA_MIN] = {.integer_intrinsic = "llvm.smin"},
    [FORMULA_MAX] = {.integer_intrinsic = "llvm.smax"},
    [FORMULA_ABS] = {.real_intrinsic = "llvm.fabs"},
    [FORMULA_FLOOR] = {.real_intrinsic = "llvm.floor"},
    [FORMULA_CEIL] = {.real_intrinsic = "llvm.ceil"},
    [FORMULA_TRUNC] = {.real_intrinsic = "llvm.trunc"},
    [FORMULA_RINT] = {.real_intrinsic = "llvm.rint"},
    [FORMULA_SQRT] = {.real_intrinsic = "llvm.sqrt"},
    [FORMULA_COPYSIGN] = {.real_intrinsic = "llvm.copysign"},
};

static unsigned count_values(const LLVMValueRef *values)
{
    unsigned count = 0;
    while (values[count])
        count++;
    return count;
}

static LLVMValueRef call(Emitter *emitter, LLVMValueRef function, LLVMValueRef *arguments)
{
    return BUILD(Call2, LLVMGlobalGetValueType(function), function, arguments,
                 count_values(arguments));
}

LLVMValueRef emit_intrinsic(Emitter *emitter, const char *name, LLVMTypeRef *types,
                            LLVMValueRef *arguments)
{
    size_t type_count = 0;
    while (types[type_count])
        type_count++;
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    return call(emitter, LLVMGetIntrinsicDeclaration(emitter->module, id, types, type_count),
                arguments);
}

void emit_attribute(const Emitter *emitter, LLVMValueRef function, const char *name)
{
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    LLVMAddAttributeAtIndex(function, (LLVMAttributeIndex)LLVMAttributeFunctionIndex,
                            LLVMCreateEnumAttribute(emitter->context, kind, 0));
}

/* A function of the C library, whose arguments and result are all of one type. */
static LLVMValueRef call_library(Emitter *emitter, const char *name, LLVMValueRef *arguments)
{
    LLVMValueRef function = LLVMGetNamedFunction(emitter->module, name);
    if (!function) {
        LLVMTypeRef type = LLVMTypeOf(arguments[0]);
        function = LLVMAddFunction(
            emitter->module, name,
            LLVMFunctionType(type, TYPES(type, type), count_values(arguments), false));
        emit_attribute(emitter, function, "nounwind");
        emit_attribute(emitter, function, "willreturn");
        emit_attribute(emitter, function, "memory"); /* none: errno is nothing to a kernel */
    }
    return call(emitter, function, arguments);
}

static LLVMValueRef call_in_halves(Emitter *emitter, FormulaOp op, Dtype dtype,
                                   LLVMValueRef *operands)
{
    LLVMValueRef results[2];
    emitter->lanes /= 2;
    for (unsigned half = 0; half < 2; half++) {
        LLVMValueRef parts[3] = {0};
        for (int i = 0; operands[i]; i++)
            parts[i] = emit_lanes(emitter, operands[i], half * emitter->lanes, emitter->lanes);
        results[half] = emit_apply(emitter, op, dtype, parts);
    }
    emitter->lanes *= 2;
    return emit_join(emitter, results[0], results[1]);
}

/* The vector version, named as the x86 vector ABI says, if there is one; else a call a lane. */
static LLVMValueRef call_maths(Emitter *emitter, FormulaOp op, Dtype dtype, LLVMValueRef *operands)
{
    char name[16], vector_name[48];
    snprintf(name, sizeof name, "%s%s", formula_op_spelling(op), dtype == DTYPE_FLOAT ? "f" : "");
    unsigned bytes = emitter->lanes * (unsigned)dtype_size(dtype);
    if (8 * bytes > (unsigned)emitter->host->vector_bits)
        return call_in_halves(emitter, op, dtype, operands);
    snprintf(vector_name, sizeof vector_name, "_ZGV%cN%u%s_%s",
             bytes == 64   ? 'e'
             : bytes == 32 ? 'd'
                           : 'b',
             emitter->lanes, operands[1] ? "vv" : "v", name);
    if (emitter->host->vector_maths && dlsym(emitter->host->vector_maths, vector_name))
        return call_library(emitter, vector_name, operands);

    LLVMValueRef result = LLVMGetPoison(LLVMTypeOf(operands[0]));
    for (unsigned lane = 0; lane < emitter->lanes; lane++) {
        LLVMValueRef index = LLVMConstInt(LLVMInt32TypeInContext(emitter->context), lane, false);
        LLVMValueRef scalars[3] = {0};
        for (int i = 0; operands[i]; i++)
            scalars[i] = BUILD(ExtractElement, operands[i], index);
        result = BUILD(InsertElement, result, call_library(emitter, name, scalars), index);
    }
    return result;
}

/* Against a constant, the test of b folds away and leaves one instruction. Giving b itself for a
 * NaN would let LLVM merge the two tests, into a chain that a reduction has to wait for. */
static LLVMValueRef real_extreme(Emitter *emitter, FormulaOp op, LLVMValueRef a, LLVMValueRef b)
{
    LLVMRealPredicate beats = op == FORMULA_MIN ? LLVMRealOLT : LLVMRealOGT;
    LLVMValueRef best = BUILD(Select, BUILD(FCmp, beats, b, a), b, a);
    return BUILD(Select, BUILD(FCmp, LLVMRealUNO, b, b),
                 emit_constant(emitter, LLVMTypeOf(b), datum_float(NAN)), best);
}

static LLVMValueRef apply_to_reals(Emitter *emitter, FormulaOp op, Dtype dtype,
                                   LLVMValueRef *operands)
{
    LLVMValueRef a = operands[0], b = operands[1];
    if (forms[op].real)
        return BUILD(BinOp, forms[op].real, a, b);
    if (forms[op].real_test)
        return BUILD(FCmp, forms[op].real_test, a, b);
    if (forms[op].real_intrinsic)
        return emit_intrinsic(emitter, forms[op].real_intrinsic, TYPES(LLVMTypeOf(a)), operands);
    if (op == FORMULA_NEG)
        return BUILD(FNeg, a);
    if (op == FORMULA_MIN || op == FORMULA_MAX)
        return real_extreme(emitter, op, a, b);
    return call_maths(emitter, op, dtype, operands);
}

/* A count that is negative or too large shifts every bit out. */
static LLVMValueRef shift(Emitter *emitter, FormulaOp op, LLVMValueRef a, LLVMValueRef count)
{
    LLVMValueRef most = emit_constant(emitter, LLVMTypeOf(a), datum_int(63));
    LLVMValueRef fits = BUILD(ICmp, LLVMIntULE, count, most);
    if (op == FORMULA_SHR)
        return BUILD(AShr, a, BUILD(Select, fits, count, most));
    return BUILD(Select, fits, BUILD(Shl, a, count), LLVMConstNull(LLVMTypeOf(a)));
}

/* The instruction traps on 0, and on -1 under the least number. A STEP_REQUIRE reports the first.
 */
static LLVMValueRef divide(Emitter *emitter, FormulaOp op, LLVMValueRef a, LLVMValueRef b)
{
    LLVMValueRef one = emit_constant(emitter, LLVMTypeOf(b), datum_int(1));
    LLVMValueRef traps = BUILD(ICmp, LLVMIntULE, BUILD(Add, b, one), one);
    LLVMValueRef divisor = BUILD(Select, traps, one, b);
    if (op == FORMULA_FMOD)
        return BUILD(SRem, a, divisor);
    return BUILD(Select, traps, BUILD(Neg, a), BUILD(SDiv, a, divisor));
}

static LLVMValueRef apply_to_integers(Emitter *emitter, FormulaOp op, LLVMValueRef *operands)
{
    LLVMValueRef a = operands[0], b = operands[1];
    if (forms[op].integer)
        return BUILD(BinOp, forms[op].integer, a, b);
    if (forms[op].integer_test)
        return BUILD(ICmp, forms[op].integer_test, a, b);
    if (forms[op].integer_intrinsic)
        return emit_intrinsic(emitter, forms[op].integer_intrinsic, TYPES(LLVMTypeOf(a)), operands);
    if (op == FORMULA_TRUNC_DIV || op == FORMULA_FMOD)
        return divide(emitter, op, a, b);
    if (op == FORMULA_SHL || op == FORMULA_SHR)
        return shift(emitter, op, a, b);
    if (op == FORMULA_ABS)
        return emit_intrinsic(emitter, "llvm.smax", TYPES(LLVMTypeOf(a)), VALUES(a, BUILD(Neg, a)));
    return op == FORMULA_NEG ? BUILD(Neg, a) : BUILD(Not, a);
}

/* The exponent is in the lowest bits. */
static LLVMValueRef power_of_two(Emitter *emitter, LLVMValueRef exponent)
{
    LLVMTypeRef real = LLVMTypeOf(exponent), word = emit_integers(emitter, 32);
    LLVMValueRef bits = BUILD(BitCast, exponent, word);
    bits = BUILD(Shl, bits, emit_constant(emitter, word, datum_int(23)));
    return BUILD(BitCast, bits, real);
}

LLVMValueRef emit_apply(Emitter *emitter, FormulaOp op, Dtype dtype, LLVMValueRef *operands)
{
    return dtype_is_floating(dtype) ? apply_to_reals(emitter, op, dtype, operands)
                                    : apply_to_integers(emitter, op, operands);
}

LLVMValueRef emit_operation(Emitter *emitter, const Step *step)
{
    LLVMTypeRef type = emit_working_type(emitter, step->dtype);
    if (step->kind == STEP_CONSTANT)
        return emit_constant(emitter, type, step->number);
    if (step->kind == STEP_PARAMETER)
        return BUILD(BitCast, emitter->parameters[step->slot], type);
    LLVMValueRef operands[4] = {0};
    for (int i = 0; i < step->operand_count; i++)
        operands[i] = emit_operand(emitter, step->operands[i]);
    Dtype from = emitter->nest->steps.items[step->operands[0]].dtype;
    if (step->kind == STEP_CAST)
        return emit_cast(emitter, operands[0], from, step->dtype);
    if (step->kind == STEP_MULTIPLY_ADD)
        return emit_intrinsic(emitter, "llvm.fmuladd", TYPES(type), operands);
    if (step->kind == STEP_POWER_OF_TWO)
        return power_of_two(emitter, operands[0]);
    if (step->op == FORMULA_SELECT)
        return BUILD(Select, operands[0], operands[1], operands[2]);
    return emit_apply(emitter, step->op, from, operands);
}
