/* Functions written out in simpler steps, once for every back end.
 *
 * Python's division and whole powers have no instruction. exp, tanh and erf of a Float are hot
 * enough to inline: each is within a few units in the last place, passes a NaN on, and reaches its
 * limits exactly. The coefficients are least-maximum fits of the relative error. */
#include "codegen/loops/steps.h"
#include "ir/element.h"

/* Past this many in a kernel, allocating registers among their constants takes seconds, and the
 * time grows faster than the kernel. They are then left to the back end's library. */
enum { INLINE_LIMIT = 32 };

typedef struct {
    int count;
    float coefficients[8]; /* the constant term first */
} Polynomial;

/* x * above(x^2) / below(x^2) up to `limit`, past which the function rounds to one. */
typedef struct {
    float limit;
    Polynomial above, below;
} Sigmoid;

static const Sigmoid tanh_fit = {
    9,
    {5, {1, 0.133810282F, 0.00349559076F, 2.06091245e-05F, 1.33547138e-08F}},
    {5, {1, 0.467143446F, 0.0258769933F, 0.00032856391F, 7.77658101e-07F}}};

static const Sigmoid erf_fit = {
    3.9F,
    {6, {1.12837911F, 0.189667329F, 0.05266815F, 0.00373836816F, 0.000285062793F, 2.06647064e-06F}},
    {6, {1, 0.501421094F, 0.113819167F, 0.0149143208F, 0.00115738169F, 3.82700237e-05F}}};

/* fast_math's, each within 1e-4 of the true value, relatively. */
static const Sigmoid fast_tanh_fit = {5.2F,
                                      {3, {0.999935385F, 0.101794774F, 0.000651569746F}},
                                      {3, {1, 0.434744075F, 0.0126299817F}}};
static const Sigmoid fast_erf_fit = {2.85F,
                                     {3, {1.12833794F, 0.175301438F, 0.0295852189F}},
                                     {4, {1, 0.488092305F, 0.0904904507F, 0.00355163129F}}};
static const Polynomial fast_exp_fit = {4, {0.999928025F, 1.00016427F, 0.504964966F, 0.165668567F}};

/* From -log(2) / 2 to log(2) / 2. */
static const Polynomial exp_fit = {
    7, {1, 1, 0.5F, 0.166665409F, 0.0416663523F, 0.00836679098F, 0.00139411565F}};

static StepId multiply_add(StepBuilder *builder, StepId a, StepId b, StepId c)
{
    return step_add(builder, (Step){STEP_MULTIPLY_ADD, 0, DTYPE_FLOAT, 3, {a, b, c}});
}

static StepId polynomial(StepBuilder *builder, const Polynomial *fit, StepId x)
{
    StepId sum = step_like(builder, x, fit->coefficients[fit->count - 1]);
    for (int i = fit->count - 2; i >= 0; i--)
        sum = multiply_add(builder, sum, x, step_like(builder, x, fit->coefficients[i]));
    return sum;
}

/* Past the limit only x itself still grows, and so takes the ratio beyond one. */
static StepId expand_sigmoid(StepBuilder *builder, const Sigmoid *fit, StepId x)
{
    StepId square = step_with(builder, FORMULA_MIN, step_apply(builder, FORMULA_MUL, x, x),
                              fit->limit * fit->limit);
    StepId above = step_apply(builder, FORMULA_MUL, x, polynomial(builder, &fit->above, square));
    StepId ratio =
        step_apply(builder, FORMULA_DIV, above, polynomial(builder, &fit->below, square));
    return step_with(builder, FORMULA_MAX, step_with(builder, FORMULA_MIN, ratio, 1), -1);
}

/* Adding this to a small Float rounds it to a whole number, which is then in its lowest bits. */
static const double rounder = 0x1p23;
static const double log2_e = 1.44269504;
enum { EXPONENT_BIAS = 127, OVERFLOWS = 89 /* exp of it is infinite */ };

static StepId power_of_two(StepBuilder *builder, StepId rounded)
{
    return step_add(builder, (Step){STEP_POWER_OF_TWO, 0, DTYPE_FLOAT, 1, {rounded}});
}

/* x - n * log(2), so that exp(x) = exp(rest) * 2^n. The logarithm is in two parts, the first so
 * short that its product is exact. */
static StepId rest_of(StepBuilder *builder, StepId x, StepId n)
{
    StepId rest = multiply_add(builder, n, step_like(builder, x, -0x1.62ep-1), x);
    return multiply_add(builder, n, step_like(builder, x, -3.19461849e-05), rest);
}

/* Two numbers whose product is exp(x). */
typedef struct {
    StepId fraction, power;
} Factors;

/* The second is 2^(n + shift), which has to be a normal Float. */
static Factors factor_exp(StepBuilder *builder, Polynomial fit, StepId x, int shift)
{
    StepId bias = step_like(builder, x, rounder + EXPONENT_BIAS + shift);
    StepId rounded = multiply_add(builder, x, step_like(builder, x, log2_e), bias);
    StepId rest = rest_of(builder, x, step_apply(builder, FORMULA_SUB, rounded, bias));
    for (int i = 0; i < fit.count; i++)
        fit.coefficients[i] = ldexpf(fit.coefficients[i], -shift);
    return (Factors){polynomial(builder, &fit, rest), power_of_two(builder, rounded)};
}

static bool is_at_most_zero(const Step *step)
{
    return step->kind == STEP_CONSTANT && step->number.real <= 0;
}

/* Whether it is min(x, c) or c * x * x, for a c that is not positive. */
static bool is_never_positive(const StepBuilder *builder, StepId id)
{
    const Step *step = step_at(builder, id), *left = step_at(builder, step->operands[0]);
    if (step->kind != STEP_APPLY)
        return false;
    if (step->op == FORMULA_MIN)
        return is_at_most_zero(step_at(builder, step->operands[1]));
    return step->op == FORMULA_MUL && left->kind == STEP_APPLY && left->op == FORMULA_MUL &&
           is_at_most_zero(step_at(builder, left->operands[0])) &&
           left->operands[1] == step->operands[1];
}

/* 2^n need not be a normal Float, so it is taken in two halves. */
static StepId exp_of_any(StepBuilder *builder, const Polynomial *fit, StepId x)
{
    x = step_with(builder, FORMULA_MIN, x, OVERFLOWS);
    StepId n = step_apply(builder, FORMULA_RINT, step_with(builder, FORMULA_MUL, x, log2_e), 0);
    StepId result = polynomial(builder, fit, rest_of(builder, x, n));
    StepId half = step_apply(builder, FORMULA_FLOOR, step_with(builder, FORMULA_MUL, n, 0.5), 0);
    StepId halves[] = {half, step_apply(builder, FORMULA_SUB, n, half)};
    for (int i = 0; i < COUNT_OF(halves); i++) {
        StepId rounded = step_with(builder, FORMULA_ADD, halves[i], rounder + EXPONENT_BIAS);
        result = step_apply(builder, FORMULA_MUL, result, power_of_two(builder, rounded));
    }
    return result;
}

static StepId exp_of_negative(StepBuilder *builder, const Polynomial *fit, StepId x)
{
    Factors factors = factor_exp(builder, *fit, x, 32);
    return step_apply(builder, FORMULA_MUL, factors.fraction, factors.power);
}

static StepId expand_exp(StepBuilder *builder, const Polynomial *fit, StepId x)
{
    /* A masked score is far below this, and arithmetic that underflows is slow on many machines. */
    StepId zero = step_like(builder, x, 0), is_zero = step_with(builder, FORMULA_LT, x, -104);
    StepId result = (is_never_positive(builder, x) ? exp_of_negative : exp_of_any)(
        builder, fit, step_select(builder, is_zero, zero, x));
    return step_select(builder, is_zero, zero, result);
}

/* 1 + exp(x), as in a sigmoid. Tiny powers are lost in the sum, so 2^(n - 1) can be kept normal. */
static StepId expand_one_plus_exp(StepBuilder *builder, const Polynomial *fit, StepId x)
{
    x = step_with(builder, FORMULA_MIN, step_with(builder, FORMULA_MAX, x, -32), OVERFLOWS);
    Factors factors = factor_exp(builder, *fit, x, -1);
    return multiply_add(builder, factors.fraction, factors.power, step_like(builder, x, 1));
}

/* Whether C's remainder is on the other side of zero from Python's. */
static StepId signs_differ(StepBuilder *builder, StepId rest, StepId divisor)
{
    StepId rest_is_negative = step_with(builder, FORMULA_LT, rest, 0);
    StepId differ = step_apply(builder, FORMULA_XOR, rest_is_negative,
                               step_with(builder, FORMULA_LT, divisor, 0));
    return step_apply(builder, FORMULA_AND, differ, step_with(builder, FORMULA_NE, rest, 0));
}

static StepId expand_mod(StepBuilder *builder, StepId a, StepId b)
{
    StepId rest = step_apply(builder, FORMULA_FMOD, a, b);
    StepId moved = step_apply(builder, FORMULA_ADD, rest, b);
    return step_select(builder, signs_differ(builder, rest, b), moved, rest);
}

static StepId expand_floor_div(StepBuilder *builder, StepId a, StepId b)
{
    Dtype dtype = step_at(builder, a)->dtype;
    StepId rest = step_apply(builder, FORMULA_FMOD, a, b);
    StepId borrow = step_cast(builder, signs_differ(builder, rest, b), dtype);
    if (dtype == DTYPE_LONG)
        return step_apply(builder, FORMULA_SUB, step_apply(builder, FORMULA_TRUNC_DIV, a, b),
                          borrow);
    StepId ratio = step_apply(builder, FORMULA_DIV, a, b);
    StepId whole = step_apply(builder, FORMULA_DIV, step_apply(builder, FORMULA_SUB, a, rest), b);
    whole = step_apply(builder, FORMULA_RINT, step_apply(builder, FORMULA_SUB, whole, borrow), 0);
    whole = step_apply(builder, FORMULA_COPYSIGN, whole, ratio); /* for the sake of zero */
    return step_select(builder, step_with(builder, FORMULA_EQ, b, 0), ratio, whole);
}

static StepId whole_power(StepBuilder *builder, StepId base, int64_t exponent)
{
    if (exponent < 0) {
        StepId one = step_like(builder, base, 1);
        return step_apply(builder, FORMULA_DIV, one, whole_power(builder, base, -exponent));
    }
    if (exponent < 2)
        return exponent ? base : step_like(builder, base, 1);
    StepId root = whole_power(builder, base, exponent / 2);
    StepId square = step_apply(builder, FORMULA_MUL, root, root);
    return exponent % 2 ? step_apply(builder, FORMULA_MUL, square, base) : square;
}

/* By squaring, a bit of the exponent at a time. Of negative powers, only those of 1 and -1 are
 * whole, and for them the bits give the right answer. */
static StepId integer_power(StepBuilder *builder, StepId base, StepId exponent)
{
    StepId result = step_like(builder, base, 1), square = base;
    for (int bit = 0; bit < 63; bit++) {
        StepId is_set =
            step_with(builder, FORMULA_AND, step_with(builder, FORMULA_SHR, exponent, bit), 1);
        result = step_select(builder, step_cast(builder, is_set, DTYPE_BOOL),
                             step_apply(builder, FORMULA_MUL, result, square), result);
        square = step_apply(builder, FORMULA_MUL, square, square);
    }
    StepId is_fraction =
        step_apply(builder, FORMULA_AND, step_with(builder, FORMULA_LT, exponent, 0),
                   step_with(builder, FORMULA_NE, step_apply(builder, FORMULA_ABS, base, 0), 1));
    return step_select(builder, is_fraction, step_like(builder, base, 0), result);
}

static StepId expand_pow(StepBuilder *builder, Step step)
{
    Step exponent = *step_at(builder, step.operands[1]);
    if (step.dtype == DTYPE_LONG)
        return exponent.kind == STEP_CONSTANT && exponent.number.integer.value >= 0
                   ? whole_power(builder, step.operands[0], exponent.number.integer.value)
                   : integer_power(builder, step.operands[0], step.operands[1]);
    /* Each product rounds, so only short chains stand in for a real's power. */
    for (int whole = -2; exponent.kind == STEP_CONSTANT && whole <= 4; whole++) {
        if (exponent.number.real == whole)
            return whole_power(builder, step.operands[0], whole);
    }
    return step_add(builder, step);
}

static bool can_inline(const Step *step)
{
    return step->kind == STEP_APPLY && step->dtype == DTYPE_FLOAT &&
           (step->op == FORMULA_EXP || step->op == FORMULA_TANH || step->op == FORMULA_ERF);
}

/* Whether a Float is sure to be a value of the narrower dtype, as the relu of one is. */
static bool is_rounded(const StepBuilder *builder, StepId id, Dtype dtype, int depth)
{
    const Step *step = step_at(builder, id);
    if (step->kind == STEP_CONSTANT)
        return element_convert(step->number, dtype).real == step->number.real;
    if (step->kind == STEP_CAST)
        return step_at(builder, step->operands[0])->dtype == dtype;
    bool picks = step->kind == STEP_APPLY && depth > 0 &&
                 (step->op == FORMULA_MIN || step->op == FORMULA_MAX ||
                  step->op == FORMULA_SELECT || step->op == FORMULA_NEG || step->op == FORMULA_ABS);
    for (int i = step->op == FORMULA_SELECT; picks && i < step->operand_count; i++)
        picks = is_rounded(builder, step->operands[i], dtype, depth - 1);
    return picks;
}

/* Rounding to a BFloat16 takes most machines seven instructions. */
static StepId expand_cast(StepBuilder *builder, Step cast)
{
    enum { DEPTH = 3 };
    Step source = *step_at(builder, cast.operands[0]);
    if (cast.dtype != DTYPE_BFLOAT16 || source.dtype != DTYPE_FLOAT ||
        !is_rounded(builder, cast.operands[0], cast.dtype, DEPTH))
        return step_add(builder, cast);
    source.dtype = cast.dtype;
    return source.kind == STEP_CAST ? source.operands[0] : step_add(builder, source);
}

static const Polynomial *fit_of_exp(const Step *step)
{
    return step->is_approximate ? &fast_exp_fit : &exp_fit;
}

static StepId expand_step(StepBuilder *builder, Step step, bool inlines)
{
    StepId a = step.operands[0], b = step.operands[1];
    bool is_integer = step.dtype == DTYPE_LONG;
    FormulaOp op = step.op;
    if (inlines && step.kind == STEP_CAST)
        return expand_cast(builder, step);
    if (step.kind != STEP_APPLY)
        return step_add(builder, step);
    if (inlines && can_inline(&step) && op == FORMULA_EXP)
        return expand_exp(builder, fit_of_exp(&step), a);
    if (inlines && can_inline(&step) && op == FORMULA_TANH)
        return expand_sigmoid(builder, step.is_approximate ? &fast_tanh_fit : &tanh_fit, a);
    if (inlines && can_inline(&step))
        return expand_sigmoid(builder, step.is_approximate ? &fast_erf_fit : &erf_fit, a);
    if (op == FORMULA_MOD)
        return expand_mod(builder, a, b);
    if (op == FORMULA_FLOOR_DIV)
        return expand_floor_div(builder, a, b);
    if (op == FORMULA_TRUNC_DIV && !is_integer)
        return step_apply(builder, FORMULA_TRUNC, step_apply(builder, FORMULA_DIV, a, b), 0);
    if (op >= FORMULA_FLOOR && op <= FORMULA_RINT && is_integer)
        return a;
    return op == FORMULA_POW ? expand_pow(builder, step) : step_add(builder, step);
}

/* The exp to which the step adds 1, or NULL. */
static const Step *find_exp_plus_one(const Nest *nest, const Step *step)
{
    for (int i = 0; step->kind == STEP_APPLY && step->op == FORMULA_ADD && i < 2; i++) {
        const Step *term = &nest->steps.items[step->operands[i]],
                   *other = &nest->steps.items[step->operands[!i]];
        if (can_inline(term) && term->op == FORMULA_EXP && other->kind == STEP_CONSTANT &&
            other->number.real == 1)
            return term;
    }
    return NULL;
}

void kernel_expand(Kernel *kernel)
{
    int function_count = 0;
    FOR_EACH (nest, &kernel->nests) {
        FOR_EACH (step, &nest->steps)
            function_count += can_inline(step);
    }
    bool inlines = !kernel->is_for_gpu && function_count <= INLINE_LIMIT;
    FOR_EACH (nest, &kernel->nests) {
        if (nest->routine)
            continue;
        Nest expanded = *nest;
        expanded.steps = (__typeof__(expanded.steps)){0};
        StepBuilder builder = {&expanded, &kernel->arena};
        StepId *renamed = NEW(StepId, nest->steps.count);
        for (int i = 0; i < nest->steps.count; i++) {
            Step step = step_renamed(&kernel->arena, nest->steps.items[i], renamed);
            builder.node = step.node;
            const Step *power = inlines ? find_exp_plus_one(nest, &nest->steps.items[i]) : NULL;
            renamed[i] = power ? expand_one_plus_exp(&builder, fit_of_exp(power),
                                                     renamed[power->operands[0]])
                               : expand_step(&builder, step, inlines);
        }
        free(renamed);
        step_builder_free(&builder);
        vec_free(&nest->steps);
        *nest = expanded;
        nest_place(nest, &kernel->arena);
    }
}
