/* Losses. Each has a term for every place, and gives these, their mean or their sum. */
#include <math.h>

#include "codegen/reference/lanes.h"
#include "codegen/reference/places.h"
#include "codegen/reference/reals.h"

typedef enum { REDUCE_NONE, REDUCE_MEAN, REDUCE_SUM } Reduction;

typedef struct {
    Reduction reduction;
    Cursor writer;
    double sum, weight; /* the mean is their quotient */
} Total;

static Total start_total(const Evaluator *evaluator, const Tensor *result)
{
    Total total = {(Reduction)eval_argument(evaluator, "reduction").integer.value};
    cursor_start(&total.writer, result, result);
    return total;
}

static void add_term(Total *total, double term, double weight)
{
    total->sum += term;
    total->weight += weight;
    if (total->reduction == REDUCE_NONE)
        cursor_write(&total->writer, datum_float(term));
}

static void finish_total(Total *total)
{
    if (total->reduction != REDUCE_NONE)
        cursor_write(
            &total->writer,
            datum_float(total->sum / (total->reduction == REDUCE_MEAN ? total->weight : 1)));
}

/* `option` is the loss's own: a number, a flag or the element of a tensor. */
typedef double Term(double x, double target, double option);

static double squared_error(double x, double target, double option)
{
    (void)option;
    return (x - target) * (x - target);
}

/* With a beta of zero it is the absolute error. */
static double smooth_error(double x, double target, double beta)
{
    double error = fabs(x - target);
    return error < beta ? 0.5 * error * error / beta : error - 0.5 * beta;
}

static double huber_error(double x, double target, double delta)
{
    return delta * smooth_error(x, target, delta);
}

static double divergence(double x, double target, double is_log)
{
    if (is_log != 0)
        return exp(target) * (target - x);
    return (target == 0 ? 0 : target * log(target)) - target * x;
}

static double binary_entropy(double x, double target, double option)
{
    (void)option;
    return (target - 1) * formula_apply_real(FORMULA_MAX, log1p(-x), -100) -
           target * formula_apply_real(FORMULA_MAX, log(x), -100);
}

static double binary_entropy_of_logit(double x, double target, double positive_weight)
{
    double log_sigmoid = fmin(x, 0) - log1p(exp(-fabs(x)));
    return (1 - target) * x - (1 + (positive_weight - 1) * target) * log_sigmoid;
}

typedef struct {
    const char *name;
    Term *term;
    const char *option;
    double otherwise;
} TermRow;

static const TermRow terms[] = {
    {"mse_loss", squared_error, ""},
    {"l1_loss", smooth_error, ""},
    {"smooth_l1_loss", smooth_error, "beta"},
    {"huber_loss", huber_error, "delta"},
    {"kl_div", divergence, "log_target"},
    {"binary_cross_entropy", binary_entropy, ""},
    {"binary_cross_entropy_with_logits", binary_entropy_of_logit, "pos_weight", 1},
};

static const TermRow *find_term(const Overload *overload)
{
    for (int i = 0; i < COUNT_OF(terms); i++) {
        if (overload_is(overload, terms[i].name))
            return &terms[i];
    }
    return NULL;
}

static bool reference_elementwise_loss(Evaluator *evaluator, const Tensor *result)
{
    enum { SELF, TARGET, OPTION, WEIGHT, COUNT };
    const TermRow *row = find_term(evaluator->overload);
    const char *names[COUNT] = {"self", "target", row->option, "weight"};
    double numbers[COUNT] = {0, 0, reals_option(evaluator, row->option, 0, row->otherwise), 1};
    const Tensor *shape = place_broadcast(&evaluator->arena, evaluator->arguments[SELF].tensor,
                                          evaluator->arguments[TARGET].tensor);
    Cursor readers[COUNT] = {0};
    for (int i = 0; i < COUNT; i++) {
        const Tensor *tensor = reals_argument(evaluator, names[i]);
        if (tensor && !data_broadcasts(tensor, shape))
            return reference_fail(evaluator, "its target or a weight does not fit the input");
        if (tensor)
            cursor_start(&readers[i], tensor, shape);
    }
    Total total = start_total(evaluator, result);
    for (int64_t left = tensor_numel(shape).value; left > 0; left--) {
        for (int i = 0; i < COUNT; i++)
            numbers[i] = readers[i].tensor ? datum_real(cursor_read(&readers[i])) : numbers[i];
        add_term(&total,
                 numbers[WEIGHT] * row->term(numbers[SELF], numbers[TARGET], numbers[OPTION]), 1);
    }
    finish_total(&total);
    return true;
}

/* A loss over classes, at one place. */
typedef struct {
    int64_t count;
    double *logs; /* of the probabilities */
    double *weights;
    double smoothing;
} Classes;

static void read_classes(const Classes *classes, Cursor *lane, bool normalises)
{
    double largest = -INFINITY, total = 0;
    for (int64_t c = 0; c < classes->count; c++) {
        classes->logs[c] = datum_real(cursor_read(lane));
        largest = fmax(largest, classes->logs[c]);
    }
    for (int64_t c = 0; normalises && c < classes->count; c++)
        total += exp(classes->logs[c] - largest);
    for (int64_t c = 0; normalises && c < classes->count; c++)
        classes->logs[c] = (classes->logs[c] - largest) - log(total); /* the first may be huge */
}

/* The target is a lane of probabilities, or with none, just the smoothing. */
static double spread_entropy(const Classes *classes, Cursor *target)
{
    double sum = 0;
    for (int64_t c = 0; (target || classes->smoothing != 0) && c < classes->count; c++) {
        double share = target ? (1 - classes->smoothing) * datum_real(cursor_read(target)) : 0;
        sum -= (share + classes->smoothing / (double)classes->count) * classes->weights[c] *
               classes->logs[c];
    }
    return sum;
}

static bool add_class_terms(const Evaluator *evaluator, const Classes *classes, Lanes *scores,
                            Lanes *targets, Total *total)
{
    int64_t ignored = eval_argument(evaluator, "ignore_index").integer.value;
    for (int64_t left = scores->count; left > 0; left--) {
        read_classes(classes, &scores->cursor,
                     overload_is(evaluator->overload, "cross_entropy_loss"));
        if (dtype_is_floating(targets->view.dtype)) {
            add_term(total, spread_entropy(classes, &targets->cursor), 1);
            continue;
        }
        int64_t c = cursor_read(&targets->cursor).integer.value;
        if (c == ignored)
            add_term(total, 0, 0);
        else if (place_check_index(evaluator, c, 0, classes->count))
            add_term(total,
                     spread_entropy(classes, NULL) -
                         (1 - classes->smoothing) * classes->weights[c] * classes->logs[c],
                     classes->weights[c]);
        else
            return false;
    }
    return true;
}

static bool reference_class_loss(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *self = evaluator->arguments[0].tensor, *target = evaluator->arguments[1].tensor;
    const Tensor *weight = reals_argument(evaluator, "weight");
    uint64_t dim = self->rank > 1 ? 2 : 1;
    bool is_soft = dtype_is_floating(target->dtype);
    Lanes scores, targets;
    lanes_start(&scores, self, dim);
    lanes_start(&targets, target, is_soft ? dim : 0);
    if (self->rank == 0 || targets.count != scores.count ||
        (is_soft && !tensor_same_sizes(self, target)))
        return reference_fail(evaluator, "its target does not fit the input");
    if (weight && tensor_numel(weight).value != scores.length)
        return reference_fail(evaluator, "it needs a weight for each class");
    Classes classes = {scores.length, NEW(double, (size_t)scores.length + 1),
                       weight ? reals_read(weight) : NEW(double, (size_t)scores.length + 1),
                       reals_option(evaluator, "label_smoothing", 0, 0)};
    for (int64_t c = 0; !weight && c < classes.count; c++)
        classes.weights[c] = 1;
    Total total = start_total(evaluator, result);
    bool ok = add_class_terms(evaluator, &classes, &scores, &targets, &total);
    finish_total(&total);
    if (reference_output(evaluator, 1))
        reals_write(reference_output(evaluator, 1), &(double){result->rank ? 0 : total.weight});
    free(classes.logs);
    free(classes.weights);
    return ok;
}

ReferenceKernel *reference_find_loss(const Overload *overload)
{
    Rule rule = overload->row->rule;
    if (rule != RULE_LOSS && rule != RULE_LOSS_SAVING)
        return NULL;
    return find_term(overload) ? reference_elementwise_loss : reference_class_loss;
}
