/* Normalisations, and nan_to_num. */
#include <float.h>
#include <math.h>

#include "codegen/reference/data.h"
#include "codegen/reference/places.h"
#include "codegen/reference/reals.h"

/* Runs of elements take `count` numbers in turn, so element i has i / run % count. */
typedef struct {
    int64_t run, count;
} Cycle;

static int64_t cycle_index(Cycle cycle, int64_t element)
{
    return element / cycle.run % cycle.count;
}

enum { WEIGHT, BIAS, RUNNING_MEAN, RUNNING_VAR, LEARNED_COUNT };
static const char *const learned_names[] = {"weight", "bias", "running_mean", "running_var"};

typedef struct {
    Cycle sets;     /* which elements are normalised together */
    Cycle channels; /* which share a weight */
    double *learned[LEARNED_COUNT];
} Norm;

static bool read_norm(const Evaluator *evaluator, const Tensor *self, Norm *norm)
{
    Datum shape = eval_argument(evaluator, "normalized_shape");
    int64_t total = tensor_numel(self).value;
    if (shape.kind) {
        int rank = datum_has_items(shape) ? shape.list->count : 1;
        int64_t length = reals_count(self, self->rank - rank, self->rank);
        norm->channels = (Cycle){1, length};
        norm->sets = (Cycle){length, total / length};
    } else if (self->rank < 2) {
        return reference_fail(evaluator, "the input has too few dimensions");
    } else {
        int64_t batch = self->sizes[0].value, channels = self->sizes[1].value;
        int64_t groups = (int64_t)reals_option(
            evaluator, "num_groups", 0, reals_option(evaluator, "group", 0, (double)channels));
        if (groups < 1 || channels % groups)
            return reference_fail(evaluator, "the groups do not divide its channels");
        norm->sets = norm->channels = (Cycle){total / batch / channels, channels};
        if (!eval_argument(evaluator, "spans_batch").integer.value)
            norm->sets = (Cycle){total / batch / groups, batch * groups};
    }
    for (int i = 0; i < LEARNED_COUNT; i++) {
        const Tensor *tensor = reals_argument(evaluator, learned_names[i]);
        if (tensor && tensor_numel(tensor).value != norm->channels.count)
            return reference_fail(evaluator, "a weight, bias or statistic has the wrong size");
        norm->learned[i] = tensor ? reals_read(tensor) : NULL;
    }
    return true;
}

/* False if it goes by its running statistics. */
static bool measures_input(const Evaluator *evaluator)
{
    return reals_option(evaluator, "training", 0, true) != 0 &&
           reals_option(evaluator, "use_input_stats", 0, true) != 0;
}

static void measure(Cycle sets, const double *in, int64_t total, bool centres, double *means,
                    double *variances)
{
    double share = (double)sets.count / (double)total;
    /* Measured from a set's first element, the mean of equal ones is exact. */
    for (int64_t i = 0; centres && i < total; i++)
        means[cycle_index(sets, i)] += in[i] - in[cycle_index(sets, i) * sets.run];
    for (int64_t set = 0; centres && set < sets.count; set++)
        means[set] = in[set * sets.run] + means[set] * share;
    for (int64_t i = 0; i < total; i++) {
        double deviation = in[i] - means[cycle_index(sets, i)];
        variances[cycle_index(sets, i)] += deviation * deviation * share;
    }
}

/* Moves a running statistic, if there is one, towards the channels' averages of `measured`. */
static void track(const Evaluator *evaluator, const Norm *norm, int which, const double *measured,
                  double correction)
{
    double *running = norm->learned[which], momentum = reals_option(evaluator, "momentum", 0, 0);
    int64_t channels = norm->channels.count, sets = norm->sets.count;
    if (!running)
        return;
    for (int64_t channel = 0; channel < channels; channel++) {
        double sum = 0;
        for (int64_t set = channel; set < sets; set += channels)
            sum += measured[set];
        double average = sum * (double)channels / (double)sets;
        running[channel] += momentum * (correction * average - running[channel]);
    }
    reals_write(reals_argument(evaluator, learned_names[which]), running);
}

static bool normalize(Evaluator *evaluator, const Norm *norm, const Tensor *result)
{
    double *const *learned = norm->learned;
    bool measures = measures_input(evaluator);
    if (!measures && !(learned[RUNNING_MEAN] && learned[RUNNING_VAR]))
        return reference_fail(evaluator, "it needs running statistics unless it is training");
    double eps = reals_option(evaluator, "eps", 0,
                              result->dtype == DTYPE_DOUBLE ? DBL_EPSILON : FLT_EPSILON);
    int64_t total = tensor_numel(result).value, sets = norm->sets.count;
    double *reals = reals_read(evaluator->arguments[0].tensor);
    double *means = NEW(double, (size_t)sets), *scales = NEW(double, (size_t)sets);
    if (measures) {
        measure(norm->sets, reals, total, reals_option(evaluator, "centres", 0, true) != 0, means,
                scales);
        track(evaluator, norm, RUNNING_MEAN, means, 1);
        track(evaluator, norm, RUNNING_VAR, scales, (double)total / (double)(total - sets));
    }
    for (int64_t set = 0; set < sets; set++) {
        int64_t channel = set % norm->channels.count;
        means[set] = measures ? means[set] : learned[RUNNING_MEAN][channel];
        scales[set] = 1 / sqrt((measures ? scales[set] : learned[RUNNING_VAR][channel]) + eps);
    }
    for (int64_t i = 0; i < total; i++) {
        int64_t set = cycle_index(norm->sets, i), channel = cycle_index(norm->channels, i);
        reals[i] = (reals[i] - means[set]) * scales[set];
        reals[i] *= learned[WEIGHT] ? learned[WEIGHT][channel] : 1;
        reals[i] += learned[BIAS] ? learned[BIAS][channel] : 0;
    }
    reals_write(result, reals);
    if (reference_output(evaluator, 2)) {
        reals_write(reference_output(evaluator, 1), means);
        reals_write(reference_output(evaluator, 2), scales);
    }
    free(reals);
    free(means);
    free(scales);
    return true;
}

bool reference_normalized(Evaluator *evaluator, const Tensor *result)
{
    Norm norm = {{1, 1}, {1, 1}, {0}};
    bool ok = tensor_numel(result).value == 0 ||
              (read_norm(evaluator, result, &norm) && normalize(evaluator, &norm, result));
    for (int i = 0; i < LEARNED_COUNT; i++)
        free(norm.learned[i]);
    return ok;
}

/* Its defaults depend on the dtype, which a formula cannot ask about. */
bool reference_finite(Evaluator *evaluator, const Tensor *result)
{
    double largest = element_largest(result->dtype);
    double for_nan = reals_option(evaluator, "nan", 0, 0);
    double above = reals_option(evaluator, "posinf", 0, largest);
    double below = reals_option(evaluator, "neginf", 0, -largest);
    Cursor reader = cursor_over(evaluator->arguments[0].tensor, result);
    Cursor writer = cursor_over(result, result);
    for (int64_t left = tensor_numel(result).value; left > 0; left--) {
        Datum number = cursor_read(&reader);
        if (number.kind == DATUM_FLOAT && !isfinite(number.real))
            number.real = isnan(number.real) ? for_nan : number.real > 0 ? above : below;
        cursor_write(&writer, number);
    }
    return true;
}
