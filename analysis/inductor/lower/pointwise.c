/* Operators that work element by element. Their operands are converted, then broadcast, and only
 * then read: a broadcast may store the converted value, and the operations must count up exactly.
 */
#include "analysis/inductor/lower/internal.h"

enum { OPERAND_LIMIT = 3, UNROLLED_EXPONENT = 32 };

typedef enum {
    TO_COMMON,
    TO_REAL,     /* the same, but Float for integers */
    TO_BOOL,     /* operands and result */
    TO_COMPARED, /* the operands to their common dtype, and the result is Bool */
} Conversion;

typedef struct {
    Lazy *tensors[OPERAND_LIMIT]; /* NULL for a number */
    Datum numbers[OPERAND_LIMIT];
    int count;
    Dtype dtype;
    Device device;
    SizeList sizes;
} Elementwise;

Lazy *lazy_cast(Lowerer *l, Lazy *x, Dtype dtype)
{
    if (x->dtype == dtype)
        return x;
    return lazy_pointwise(l, x->device, dtype, x->sizes, calc_cast(l, lazy_body(l, x), dtype));
}

Lazy *lazy_clone(Lowerer *l, const Lazy *x)
{
    return lazy_pointwise(l, x->device, x->dtype, x->sizes, lazy_body(l, x));
}

/* Tensors with dimensions have the most say, then those without, then numbers. */
static Dtype common_dtype(const Elementwise *operands, int first)
{
    Dtype by_say[3] = {DTYPE_UNKNOWN, DTYPE_UNKNOWN, DTYPE_UNKNOWN}, common = DTYPE_UNKNOWN;
    for (int i = first; i < operands->count; i++) {
        const Lazy *x = operands->tensors[i];
        DatumKind kind = operands->numbers[i].kind;
        int say = !x ? 2 : !x->sizes.count;
        Dtype dtype = x                    ? x->dtype
                      : kind == DATUM_BOOL ? DTYPE_BOOL
                      : kind == DATUM_INT  ? DTYPE_LONG
                                           : DTYPE_FLOAT;
        by_say[say] = dtype_promote(by_say[say], dtype);
    }
    for (int say = 0; say < 3; say++) {
        if (by_say[say] && (!common || dtype_class(by_say[say]) > dtype_class(common)))
            common = by_say[say];
    }
    return common;
}

static Elementwise take_operands(const LoweringCall *call, int count)
{
    Elementwise operands = {.count = count};
    for (int i = 0; i < count; i++) {
        const Lazy *x = operands.tensors[i] = call_tensor(call, i);
        operands.numbers[i] = call_datum(call, i);
        if (x && (!operands.device || device_is_cpu(operands.device)))
            operands.device = x->device;
    }
    return operands;
}

/* A GPU kernel can take a lone number from the CPU, but cannot compute it there. */
static void store_if_on_host(Lowerer *l, const Lazy *x, Device device)
{
    if (lazy_is_stored(x) || x->sizes.count || !device_is_cpu(x->device) || device_is_cpu(device))
        return;
    int count;
    const int *reads = lazy_read_buffers(l, x, &count);
    for (int i = 0; i < count; i++) {
        if (lowerer_buffer(l, reads[i])->layout->rank)
            lazy_store(l, x, STORED_DEVICE);
    }
}

static void convert(Lowerer *l, Elementwise *operands, int first)
{
    for (int i = first; i < operands->count; i++) {
        if (operands->tensors[i]) {
            store_if_on_host(l, operands->tensors[i], operands->device);
            operands->tensors[i] = lazy_cast(l, operands->tensors[i], operands->dtype);
        }
    }
}

/* Equal sizes may be spelled apart. The loops take the first tensor's, if it has them all. */
static bool broadcast(Lowerer *l, Elementwise *operands)
{
    int first = 0;
    while (first < operands->count && !operands->tensors[first])
        first++;
    if (first == operands->count || !operands->device)
        return false;
    SizeList own = operands->tensors[first]->sizes;
    if (!lazy_broadcast(l, operands->tensors, operands->count))
        return false;
    SizeList all = operands->tensors[first]->sizes;
    bool has_all = own.count == all.count;
    for (int d = 0; has_all && d < own.count; d++)
        has_all = own.items[d].value == all.items[d].value;
    operands->sizes = has_all ? own : all;
    return true;
}

/* As many operands as the row's `takes` names. */
static bool prepare(Lowerer *l, const LoweringCall *call, Conversion conversion,
                    Elementwise *operands)
{
    *operands = take_operands(call, (int)strlen(call->row->takes));
    operands->dtype = conversion == TO_BOOL ? DTYPE_BOOL : common_dtype(operands, 0);
    if (conversion == TO_REAL && dtype_class(operands->dtype) < CLASS_FLOATING)
        operands->dtype = DTYPE_FLOAT;
    convert(l, operands, 0);
    return broadcast(l, operands);
}

static const Calc *read_operand(Lowerer *l, const Elementwise *operands, int i)
{
    return operands->tensors[i] ? lazy_body(l, operands->tensors[i])
                                : calc_number(l, operands->numbers[i], operands->dtype);
}

static const Calc *apply(Lowerer *l, const Elementwise *operands, const char *name)
{
    const Calc *values[OPERAND_LIMIT];
    for (int i = 0; i < operands->count; i++)
        values[i] = read_operand(l, operands, i);
    return calc_operation(l, name, values, operands->count);
}

static bool give(Lowerer *l, const LoweringCall *call, const Elementwise *operands,
                 const Calc *body)
{
    return call_gives(call,
                      lazy_pointwise(l, operands->device, operands->dtype, operands->sizes, body));
}

static bool is_integral(Dtype dtype)
{
    return dtype_class(dtype) < CLASS_FLOATING;
}

static const char *operation_name(const LoweringCall *call)
{
    return call->row->detail ? call->row->detail : strrchr(call->op, ':') + 1;
}

static bool lower_plain(Lowerer *l, const LoweringCall *call)
{
    Elementwise operands;
    if (!prepare(l, call, call->row->variant, &operands))
        return false;
    const Calc *body = apply(l, &operands, operation_name(call));
    if (call->row->variant == TO_COMPARED)
        operands.dtype = DTYPE_BOOL;
    return give(l, call, &operands, body);
}

/* Triton has no code for these. */
static bool lower_on_cpu(Lowerer *l, const LoweringCall *call)
{
    return device_is_cpu(take_operands(call, (int)strlen(call->row->takes)).device) &&
           lower_plain(l, call);
}

static bool lower_rounding(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    return is_integral(x->dtype) ? call_gives(call, lazy_clone(l, x)) : lower_plain(l, call);
}

static bool lower_real_test(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    if (is_integral(x->dtype))
        return call_gives(call, lazy_full(l, x->device, DTYPE_BOOL, x->sizes, datum_bool(false)));
    return lower_plain(l, call);
}

static bool scales(Datum factor)
{
    return datum_is_number(factor) &&
           (datum_real(factor) != 1 || (factor.kind == DATUM_INT && factor.integer.expr));
}

enum { SUM_ADD, SUM_SUBTRACT, SUM_SUBTRACT_FROM };

static bool lower_sum(Lowerer *l, const LoweringCall *call)
{
    Elementwise operands;
    if (!prepare(l, call, TO_COMMON, &operands))
        return false;
    bool is_reversed = call->row->variant == SUM_SUBTRACT_FROM,
         adds = call->row->variant == SUM_ADD;
    const Calc *left = read_operand(l, &operands, is_reversed);
    const Calc *right = read_operand(l, &operands, !is_reversed);
    if (scales(call_datum(call, 2))) {
        const Calc *alpha = calc_number(l, call_datum(call, 2), operands.dtype);
        if (adds && !is_integral(operands.dtype) && device_is_cuda(operands.device)) {
            const Calc *sum = CALC(l, "fma", right, alpha, left);
            return give(l, call, &operands, calc_tuple(l, (const Calc *[]){left, sum}, 2));
        }
        right = CALC(l, "mul", right, alpha);
    }
    return give(l, call, &operands, CALC(l, adds ? "add" : "sub", left, right));
}

/* A GPU multiplies by the reciprocal of a constant. */
static const Calc *divide(Lowerer *l, const Elementwise *operands)
{
    const Calc *dividend = read_operand(l, operands, 0), *divisor = read_operand(l, operands, 1);
    const Lazy *tensor = operands->tensors[1];
    bool is_constant = divisor->kind == CALC_CONSTANT && !(tensor && lazy_is_stored(tensor));
    if (is_constant && !device_is_cpu(operands->device))
        return CALC(l, "mul", dividend, calc_constant(l, 1 / divisor->number, operands->dtype));
    return CALC(l, "truediv", dividend, divisor);
}

/* With Python's answers for infinities. */
static const Calc *floor_divide_reals(Lowerer *l, const Elementwise *operands)
{
    const Calc *a = read_operand(l, operands, 0), *b = read_operand(l, operands, 1);
    const Calc *zero = calc_constant(l, 0, operands->dtype), *is_infinite = CALC(l, "isinf", a);
    const Calc *is_finite = CALC(l, "logical_and", CALC(l, "logical_not", is_infinite),
                                 CALC(l, "logical_not", CALC(l, "isnan", a)));
    const Calc *signs_differ = CALC(l, "ne", CALC(l, "lt", a, zero), CALC(l, "lt", b, zero));
    const Calc *is_just_below_zero =
        CALC(l, "logical_and", CALC(l, "logical_and", is_finite, CALC(l, "ne", a, zero)),
             CALC(l, "logical_and", CALC(l, "isinf", b), signs_differ));
    const Calc *quotient =
        CALC(l, "where", is_just_below_zero, calc_constant(l, -1, operands->dtype),
             CALC(l, "floor", CALC(l, "div_rn", a, b)));
    return CALC(l, "where", CALC(l, "logical_and", is_infinite, CALC(l, "ne", b, zero)),
                calc_constant(l, NAN, operands->dtype), quotient);
}

static bool lower_divide(Lowerer *l, const LoweringCall *call)
{
    Datum given = call_datum(call, 2);
    const char *rounding = given.kind == DATUM_STRING ? given.text : call->row->detail;
    bool is_primitive = call->row->variant;
    Elementwise operands;
    if (!prepare(l, call, rounding || is_primitive ? TO_COMMON : TO_REAL, &operands))
        return false;
    bool floors = rounding && strcmp(rounding, "floor") == 0;
    if (is_integral(operands.dtype))
        return give(l, call, &operands, apply(l, &operands, floors ? "floordiv" : "truncdiv"));
    const Calc *quotient = floors ? floor_divide_reals(l, &operands) : divide(l, &operands);
    return give(l, call, &operands, rounding && !floors ? CALC(l, "trunc", quotient) : quotient);
}

static bool lower_fmod(Lowerer *l, const LoweringCall *call)
{
    Elementwise operands;
    return prepare(l, call, TO_COMMON, &operands) &&
           give(l, call, &operands,
                apply(l, &operands, is_integral(operands.dtype) ? "mod" : "fmod"));
}

static const Calc *raise_by_squaring(Lowerer *l, const Calc *base, int64_t exponent, Dtype dtype)
{
    if (exponent < 0)
        return raise_by_squaring(l, CALC(l, "reciprocal", base), -exponent, dtype);
    if (exponent <= 1)
        return exponent ? base
                        : calc_tuple(l, (const Calc *[]){base, calc_constant(l, 1, dtype)}, 2);
    const Calc *half = raise_by_squaring(l, base, exponent / 2, dtype);
    const Calc *square = CALC(l, "mul", half, calc_again(l, half));
    return exponent % 2 ? CALC(l, "mul", square, calc_again(l, base)) : square;
}

static bool is_plain_number(const Elementwise *operands, int i)
{
    Datum number = operands->numbers[i];
    return !operands->tensors[i] && (number.kind == DATUM_FLOAT || !number.integer.expr);
}

/* NULL where only eager mode's kernel will do. */
static const Calc *raise_to_power(Lowerer *l, const Elementwise *operands)
{
    bool of_integers = is_integral(operands->dtype);
    if (is_plain_number(operands, 1)) {
        double exponent = datum_real(operands->numbers[1]);
        const Calc *base = read_operand(l, operands, 0);
        if (exponent == 0.5)
            return CALC(l, "sqrt", base);
        if (exponent == floor(exponent) && exponent > -UNROLLED_EXPONENT &&
            exponent < (of_integers ? INT32_MAX : UNROLLED_EXPONENT))
            return raise_by_squaring(l, base, (int64_t)exponent, operands->dtype);
    } else if (is_plain_number(operands, 0)) {
        if (datum_real(operands->numbers[0]) == 1)
            return calc_number(l, datum_int(1), operands->dtype);
        if (datum_real(operands->numbers[0]) == 2 && !of_integers)
            return CALC(l, "exp2", read_operand(l, operands, 1));
    }
    return of_integers ? NULL : apply(l, operands, "pow");
}

static bool lower_power(Lowerer *l, const LoweringCall *call)
{
    Elementwise operands;
    const Calc *body = prepare(l, call, TO_COMMON, &operands) ? raise_to_power(l, &operands) : NULL;
    return body && give(l, call, &operands, body);
}

/* It broadcasts before it converts, unlike the others. */
static bool lower_where(Lowerer *l, const LoweringCall *call)
{
    Elementwise operands = take_operands(call, 3);
    operands.dtype = common_dtype(&operands, 1);
    if (!broadcast(l, &operands))
        return false;
    convert(l, &operands, 1);
    return give(l, call, &operands, apply(l, &operands, "where"));
}

/* addcmul and addcdiv. */
static bool lower_add_scaled(Lowerer *l, const LoweringCall *call)
{
    Elementwise operands;
    if (!prepare(l, call, call->row->variant, &operands))
        return false;
    const Calc *self = read_operand(l, &operands, 0), *first = read_operand(l, &operands, 1);
    const Calc *second = read_operand(l, &operands, 2), *sum;
    bool multiplies = call->row->variant == TO_COMMON;
    bool fuses = !is_integral(operands.dtype) && device_is_cuda(operands.device);
    Datum value = datum_is_number(call_datum(call, 3)) ? call_datum(call, 3) : datum_int(1);
    const Calc *factor = calc_number(l, value, operands.dtype);
    const Calc *term = CALC(l, multiplies ? "mul_rn" : "div_rn", first, second);
    if (!scales(value) && !multiplies)
        sum = CALC(l, "add", self, term);
    else if (!fuses)
        sum = CALC(l, "add", self, CALC(l, "mul", factor, term));
    else
        sum = scales(value) ? CALC(l, "fma", factor, term, self)
                            : CALC(l, "fma", first, second, self);
    return give(l, call, &operands, calc_tuple(l, (const Calc *[]){self, sum}, 2));
}

static bool lower_convert(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    Dtype dtype = dtype_from_code(call_integer(call, 1, -1));
    if (!dtype || dtype_class(dtype) == CLASS_COMPLEX || dtype_class(x->dtype) == CLASS_COMPLEX)
        return false;
    return call_gives(call, dtype == x->dtype ? lazy_clone(l, x) : lazy_cast(l, x, dtype));
}

static bool lower_clone(Lowerer *l, const LoweringCall *call)
{
    return call_gives(call, lazy_clone(l, call_tensor(call, 0)));
}

static bool lower_glu(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    int dimension = call_dimension(call, 1, x->sizes.count, -1);
    if (dimension < 0 || !x->sizes.count)
        return false;
    Size half = size_of(size_hint(x->sizes.items[dimension]) / 2);
    Lazy *value = lazy_slice(l, x, dimension, size_of(0), half, size_of(1));
    Lazy *gate = lazy_slice(l, x, dimension, half, size_add(half, half), size_of(1));
    const Calc *body = lazy_body(l, value);
    body = CALC(l, "mul", body, CALC(l, "sigmoid", lazy_body(l, gate)));
    return call_gives(call, lazy_pointwise(l, x->device, x->dtype, value->sizes, body));
}

const LoweringRow pointwise_lowerings[] = {
    {"abs bitwise_not neg relu sign square", lower_plain, "T", .variant = TO_COMMON},
    {"acos acosh asin asinh atan atanh cos cosh erf erfc erfinv exp exp2 expm1 lgamma log log10 "
     "log1p log2 reciprocal rsqrt sigmoid sin sinh sqrt tan tanh special_erf special_erfcx i0 "
     "special_i1 special_bessel_j0 special_bessel_j1 special_bessel_y0 special_bessel_y1 "
     "special_modified_bessel_i0 special_modified_bessel_i1",
     lower_plain, "T", .variant = TO_REAL},
    {"digamma special_airy_ai special_i0e special_i1e special_log_ndtr special_ndtr special_ndtri "
     "special_modified_bessel_k0 special_modified_bessel_k1 special_scaled_modified_bessel_k0 "
     "special_scaled_modified_bessel_k1 special_spherical_bessel_j0",
     lower_on_cpu, "T", .variant = TO_REAL},
    {"igamma igammac polygamma special_gammainc special_gammaincc special_zeta", lower_on_cpu, "xx",
     .variant = TO_REAL},
    {"ceil floor round trunc", lower_rounding, "T", .variant = TO_COMMON},
    {"isinf isnan", lower_real_test, "T", .variant = TO_COMPARED},
    {"signbit", lower_plain, "T", .variant = TO_COMPARED},
    {"mul maximum minimum remainder nextafter bitwise_and bitwise_or bitwise_xor bitwise_left_shift "
     "bitwise_right_shift __and__ __or__ __xor__ __lshift__ __rshift__",
     lower_plain, "xx", .variant = TO_COMMON},
    {"clamp_min", lower_plain, "xx", .variant = TO_COMMON, .detail = "maximum"},
    {"clamp_max", lower_plain, "xx", .variant = TO_COMMON, .detail = "minimum"},
    {"atan2 copysign hypot ldexp", lower_plain, "xx", .variant = TO_REAL},
    {"eq ne lt le gt ge", lower_plain, "xx", .variant = TO_COMPARED},
    {"logical_not", lower_plain, "T", .variant = TO_BOOL},
    {"logical_and logical_or logical_xor", lower_plain, "xx", .variant = TO_BOOL},
    {"prims::fma", lower_plain, "xxx", .variant = TO_REAL},
    {"prims::mul_rn", lower_plain, "xx", .variant = TO_REAL},
    {"add", lower_sum, "xx", .variant = SUM_ADD},
    {"sub", lower_sum, "xx", .variant = SUM_SUBTRACT},
    {"rsub", lower_sum, "xx", .variant = SUM_SUBTRACT_FROM},
    {"div true_divide", lower_divide, "xx"},
    {"floor_divide", lower_divide, "xx", .detail = "floor"},
    {"prims::div", lower_divide, "xx", .variant = true},
    {"fmod prims::fmod", lower_fmod, "xx"},
    {"pow", lower_power, "xx"},
    {"where", lower_where, "Txx"},
    {"addcmul", lower_add_scaled, "TTT", .variant = TO_COMMON},
    {"addcdiv", lower_add_scaled, "TTT", .variant = TO_REAL},
    {"prims::convert_element_type", lower_convert, "Ti"},
    {"clone lift_fresh_copy", lower_clone, "T"},
    {"glu", lower_glu, "T"},
    {0},
};
