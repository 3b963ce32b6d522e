/* Reductions: each lane of the argument gives one element of each result. Reals are summed as
 * doubles, and rounded once. */
#include <math.h>

#include "codegen/reference/lanes.h"
#include "codegen/reference/reals.h"

typedef struct {
    const Evaluator *evaluator;
    Lanes lanes;
    Dtype dtype; /* that the elements are converted to first */
} Reduction;

/* What the current lane gives to the first result, and to the second if there is one. */
typedef struct {
    Datum first, second;
} Reduced;

typedef Reduced Reducer(const Reduction *reduction);

static Datum next(const Reduction *reduction, Cursor *lane)
{
    return element_convert(cursor_read(lane), reduction->dtype);
}

static Datum fold(const Reduction *reduction, FormulaOp op, Datum total)
{
    Cursor lane = reduction->lanes.cursor;
    for (int64_t i = 0; i < reduction->lanes.length; i++)
        total = formula_apply(op, total, next(reduction, &lane));
    return total;
}

static Reduced count_nonzero(const Reduction *reduction)
{
    Cursor lane = reduction->lanes.cursor;
    int64_t count = 0;
    for (int64_t i = 0; i < reduction->lanes.length; i++)
        count += datum_real(next(reduction, &lane)) != 0;
    return (Reduced){datum_int(count)};
}

static Reduced folded(const Reduction *reduction)
{
    FormulaOp op = reduction->evaluator->overload->row->op;
    if (op == FORMULA_ADD || op == FORMULA_MUL)
        return (Reduced){fold(reduction, op, datum_int(op == FORMULA_MUL))};
    int64_t count = count_nonzero(reduction).first.integer.value;
    return (Reduced){datum_bool(op == FORMULA_OR ? count > 0 : count == reduction->lanes.length)};
}

static Reduced mean(const Reduction *reduction)
{
    return (Reduced){datum_float(datum_real(fold(reduction, FORMULA_ADD, datum_int(0))) /
                                 (double)reduction->lanes.length)};
}

/* The first element that no other beats, and its index. A NaN beats everything. */
static Reduced extreme(const Reduction *reduction, FormulaOp beats)
{
    Cursor lane = reduction->lanes.cursor;
    Reduced best = {next(reduction, &lane), datum_int(0)};
    for (int64_t i = 1; i < reduction->lanes.length && !isnan(datum_real(best.first)); i++) {
        Datum number = next(reduction, &lane);
        if (isnan(datum_real(number)) || formula_apply(beats, number, best.first).integer.value)
            best = (Reduced){number, datum_int(i)};
    }
    return best;
}

static Reduced chosen_extreme(const Reduction *reduction)
{
    const OpRow *row = reduction->evaluator->overload->row;
    Reduced found = extreme(reduction, row->op == FORMULA_MAX ? FORMULA_GT : FORMULA_LT);
    return row->promotion == PROMOTE_INDEX ? (Reduced){found.second} : found;
}

/* The mean, measured from the first element, so that it is exact where all are equal. */
static double centre_of(const Reduction *reduction)
{
    Cursor lane = reduction->lanes.cursor;
    double first = reduction->lanes.length ? datum_real(next(reduction, &lane)) : NAN, total = 0;
    for (int64_t i = 1; i < reduction->lanes.length; i++)
        total += datum_real(next(reduction, &lane)) - first;
    return first + total / (double)reduction->lanes.length;
}

/* The second is the mean. */
static Reduced variance(const Reduction *reduction)
{
    double unbiased = reals_option(reduction->evaluator, "unbiased", 0, 1);
    double freedom = (double)reduction->lanes.length -
                     reals_option(reduction->evaluator, "correction", 0, unbiased);
    double centre = centre_of(reduction), squares = 0;
    Cursor lane = reduction->lanes.cursor;
    for (int64_t i = 0; i < reduction->lanes.length; i++) {
        double distance = datum_real(next(reduction, &lane)) - centre;
        squares += distance * distance;
    }
    return (Reduced){datum_float(squares / fmax(freedom, 0)), datum_float(centre)};
}

static Reduced deviation(const Reduction *reduction)
{
    Reduced moments = variance(reduction);
    return (Reduced){datum_float(sqrt(moments.first.real)), moments.second};
}

static Reduced log_sum_exp(const Reduction *reduction)
{
    double shift = reduction->lanes.length ? datum_real(extreme(reduction, FORMULA_GT).first) : 0,
           total = 0;
    shift = isinf(shift) ? 0 : shift;
    Cursor lane = reduction->lanes.cursor;
    for (int64_t i = 0; i < reduction->lanes.length; i++)
        total += exp(datum_real(next(reduction, &lane)) - shift);
    return (Reduced){datum_float(log(total) + shift)};
}

static Reduced norm(const Reduction *reduction)
{
    double p =
        reals_option(reduction->evaluator, "p", 0, reals_option(reduction->evaluator, "ord", 0, 2));
    if (p == 0)
        return count_nonzero(reduction);
    double total = p == -INFINITY ? INFINITY : 0;
    Cursor lane = reduction->lanes.cursor;
    for (int64_t i = 0; i < reduction->lanes.length; i++) {
        double magnitude = fabs(datum_real(next(reduction, &lane)));
        if (!isinf(p))
            total += pow(magnitude, p);
        else if (isnan(magnitude) || (p > 0 ? magnitude > total : magnitude < total))
            total = magnitude;
    }
    return (Reduced){datum_float(isinf(p) ? total : pow(total, 1 / p))};
}

typedef struct {
    Reducer *reduce;
    enum { NEEDS_NOTHING, NEEDS_ELEMENTS, NEEDS_REALS } needs;
} ReducerRow;

static const ReducerRow reducers[] = {
    [REF_FOLD] = {folded},
    [REF_LOG_SUM_EXP] = {log_sum_exp},
    [REF_EXTREME] = {chosen_extreme, NEEDS_ELEMENTS},
    [REF_MEAN] = {mean, NEEDS_REALS},
    [REF_VARIANCE] = {variance, NEEDS_REALS},
    [REF_DEVIATION] = {deviation, NEEDS_REALS},
    [REF_NORM] = {norm, NEEDS_REALS},
};

bool reference_reduced(Evaluator *evaluator, const Tensor *result)
{
    const ReducerRow *row = &reducers[evaluator->overload->row->reference];
    const Tensor *self = evaluator->arguments[0].tensor, *second = reference_output(evaluator, 1);
    bool converts = eval_argument(evaluator, "dtype").kind == DATUM_INT;
    Reduction reduction = {evaluator, .dtype = converts ? result->dtype : self->dtype};
    lanes_start(&reduction.lanes, self, lanes_reduced(evaluator));
    if (row->needs == NEEDS_ELEMENTS && reduction.lanes.length == 0)
        return reference_fail(evaluator, "there are no elements to choose from");
    if (row->needs == NEEDS_REALS && !dtype_is_floating(reduction.dtype))
        return reference_fail(evaluator, "it needs a floating-point dtype");

    Cursor writer = cursor_over(result, result);
    Cursor second_writer = cursor_over(second ? second : result, result);
    for (int64_t left = reduction.lanes.count; left > 0; left--) {
        Reduced reduced = row->reduce(&reduction);
        cursor_write(&writer, reduced.first);
        if (second)
            cursor_write(&second_writer, reduced.second);
        lanes_skip(&reduction.lanes);
    }
    return true;
}
