/* Losses over classes. Each has a term for every place, and gives these, their mean or their sum.
 */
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
                     eval_argument(evaluator, "takes_logits").integer.value);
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

bool reference_class_loss(Evaluator *evaluator, const Tensor *result)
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
