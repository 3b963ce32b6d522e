/* Linear layers, normalisations and attention. */
#include <float.h>
#include <math.h>

#include "codegen/runtime/data.h"
#include "codegen/runtime/reals.h"

static double dot(const double *a, const double *b, int64_t length)
{
    double sum = 0;
    for (int64_t i = 0; i < length; i++)
        sum += a[i] * b[i];
    return sum;
}

static bool broadcasts_to(const Tensor *tensor, const Tensor *shape)
{
    bool fits = tensor->rank <= shape->rank;
    for (int back = 1; fits && back <= tensor->rank; back++) {
        int64_t size = tensor->sizes[tensor->rank - back].value;
        fits = size == 1 || size == shape->sizes[shape->rank - back].value;
    }
    return fits;
}

static bool fill_linear(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *self = evaluator->arguments[0].tensor, *weight = evaluator->arguments[1].tensor;
    const Tensor *bias = reals_argument(evaluator, "bias");
    if (bias && !broadcasts_to(bias, result))
        return filler_fail(evaluator, "its bias does not fit the result");
    int64_t length = self->sizes[self->rank - 1].value;
    int64_t features = reals_count(weight, 0, weight->rank - 1);
    double *in = reals_read(self), *weights = reals_read(weight);
    Cursor writer, biases;
    cursor_start(&writer, result, result);
    cursor_start(&biases, bias ? bias : result, result);
    for (int64_t i = 0, count = tensor_numel(result).value; i < count; i++) {
        double sum = dot(in + i / features * length, weights + i % features * length, length);
        cursor_write(&writer, datum_float(bias ? sum + datum_real(cursor_read(&biases)) : sum));
    }
    free(in);
    free(weights);
    return true;
}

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
        return filler_fail(evaluator, "the input has too few dimensions");
    } else {
        int64_t batch = self->sizes[0].value, channels = self->sizes[1].value;
        Datum given = eval_argument(evaluator, "num_groups");
        int64_t groups = given.kind ? given.integer.value : channels;
        if (groups < 1 || channels % groups)
            return filler_fail(evaluator, "the groups do not divide its channels");
        norm->sets = norm->channels = (Cycle){total / batch / channels, channels};
        if (!reals_name_has(evaluator->overload, "batch_norm"))
            norm->sets = (Cycle){total / batch / groups, batch * groups};
    }
    for (int i = 0; i < LEARNED_COUNT; i++) {
        const Tensor *tensor = reals_argument(evaluator, learned_names[i]);
        if (tensor && tensor_numel(tensor).value != norm->channels.count)
            return filler_fail(evaluator, "a weight, bias or statistic has the wrong size");
        norm->learned[i] = tensor ? reals_read(tensor) : NULL;
    }
    return true;
}

bool filler_measures_input(const Evaluator *evaluator)
{
    return reals_option(evaluator, "training", 0, true) != 0 &&
           reals_option(evaluator, "use_input_stats", 0, true) != 0;
}

static void measure(Cycle sets, const double *in, int64_t total, bool centres, double *means,
                    double *variances)
{
    double share = (double)sets.count / (double)total;
    for (int64_t i = 0; centres && i < total; i++)
        means[cycle_index(sets, i)] += in[i];
    for (int64_t set = 0; set < sets.count; set++)
        means[set] *= share;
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
    bool measures = filler_measures_input(evaluator);
    if (!measures && !(learned[RUNNING_MEAN] && learned[RUNNING_VAR]))
        return filler_fail(evaluator, "it needs running statistics unless it is training");
    double eps = reals_option(evaluator, "eps", 0,
                              result->dtype == DTYPE_DOUBLE ? DBL_EPSILON : FLT_EPSILON);
    int64_t total = tensor_numel(result).value, sets = norm->sets.count;
    double *reals = reals_read(evaluator->arguments[0].tensor);
    double *means = NEW(double, (size_t)sets), *scales = NEW(double, (size_t)sets);
    if (measures) {
        measure(norm->sets, reals, total, !reals_name_has(evaluator->overload, "rms_"), means,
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
    if (filler_output(evaluator, 2)) {
        reals_write(filler_output(evaluator, 1), means);
        reals_write(filler_output(evaluator, 2), scales);
    }
    free(reals);
    free(means);
    free(scales);
    return true;
}

static bool fill_normalized(Evaluator *evaluator, const Tensor *result)
{
    Norm norm = {{1, 1}, {1, 1}, {0}};
    bool ok = tensor_numel(result).value == 0 ||
              (read_norm(evaluator, result, &norm) && normalize(evaluator, &norm, result));
    for (int i = 0; i < LEARNED_COUNT; i++)
        free(norm.learned[i]);
    return ok;
}

/* Which matrix of an operand serves that one of the result. Where the operand has fewer along a
 * dimension, by broadcasting or by grouped queries, neighbours share one. */
static int64_t shared_matrix(const Tensor *operand, const Tensor *result, int64_t matrix)
{
    int64_t index = 0, pitch = 1;
    for (int back = 3; back <= MIN(operand->rank, result->rank); back++) {
        int64_t own = operand->sizes[operand->rank - back].value;
        int64_t all = result->sizes[result->rank - back].value;
        index += matrix % all * own / all * pitch;
        pitch *= own;
        matrix /= all;
    }
    return index;
}

/* Adds the rows of `values`, weighted by the softmax of the scores. None, if all are masked. */
static void attend(double *scores, int64_t count, const double *values, int64_t width, double *out)
{
    double largest = -INFINITY, total = 0;
    for (int64_t i = 0; i < count; i++)
        largest = scores[i] > largest || isnan(scores[i]) ? scores[i] : largest;
    if (largest == -INFINITY)
        return;
    for (int64_t i = 0; i < count; i++) {
        scores[i] = exp(scores[i] - largest);
        total += scores[i];
    }
    for (int64_t i = 0; i < count; i++) {
        for (int64_t j = 0; j < width; j++)
            out[j] += scores[i] / total * values[i * width + j];
    }
}

static double mask_bias(Datum element)
{
    if (element.kind == DATUM_BOOL)
        return element.integer.value ? 0 : -INFINITY;
    return datum_real(element);
}

static bool fill_attention(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *query = evaluator->arguments[0].tensor, *key = evaluator->arguments[1].tensor;
    const Tensor *value = evaluator->arguments[2].tensor;
    const Tensor *mask = reals_argument(evaluator, "attn_mask");
    int last = result->rank - 1;
    int64_t rows = result->sizes[last - 1].value, width = result->sizes[last].value;
    int64_t length = key->sizes[key->rank - 2].value, depth = key->sizes[key->rank - 1].value;
    Size sizes[RANK_LIMIT];
    Tensor pairs = {.rank = result->rank, .sizes = sizes}; /* of a query and a key */
    memcpy(sizes, result->sizes, sizeof(Size) * (size_t)last);
    sizes[last] = size_of(length);
    if (reals_option(evaluator, "dropout_p", 0, 0) != 0)
        return filler_fail(evaluator, "irscope cannot run it with dropout");
    if (mask && !broadcasts_to(mask, &pairs))
        return filler_fail(evaluator, "its mask does not fit the queries and keys");
    if (length && !(reals_count(key, 0, key->rank - 2) && reals_count(value, 0, value->rank - 2)))
        return tensor_numel(result).value == 0 ||
               filler_fail(evaluator, "it has no keys or values");

    bool is_causal = reals_option(evaluator, "is_causal", 0, false) != 0;
    double scale = reals_option(evaluator, "scale", 0, 1 / sqrt((double)MAX(depth, 1)));
    double *queries = reals_read(query), *keys = reals_read(key), *values = reals_read(value);
    double *out = reals_new(result), *scores = NEW(double, (size_t)length + 1);
    Cursor masks;
    cursor_start(&masks, mask ? mask : result, &pairs);
    for (int64_t i = 0, count = reals_count(result, 0, last); i < count; i++) {
        int64_t matrix = i / rows, row = i % rows;
        const double *asked = queries + (shared_matrix(query, result, matrix) * rows + row) * depth;
        const double *offered = keys + shared_matrix(key, result, matrix) * length * depth;
        for (int64_t j = 0; j < length; j++) {
            scores[j] = scale * dot(asked, offered + j * depth, depth);
            scores[j] += mask ? mask_bias(cursor_read(&masks)) : 0;
        }
        attend(scores, is_causal ? MIN(row + 1, length) : length,
               values + shared_matrix(value, result, matrix) * length * width, width,
               out + i * width);
    }
    reals_write(result, out);
    free(queries);
    free(keys);
    free(values);
    free(out);
    free(scores);
    return true;
}

Filler *filler_find_network(const Overload *overload)
{
    Rule rule = overload->row->rule;
    if (rule == RULE_NORMALIZE || rule == RULE_NORMALIZE_SAVING ||
        filler_is(overload, "instance_norm"))
        return fill_normalized;
    return rule == RULE_LINEAR ? fill_linear : rule == RULE_ATTENTION ? fill_attention : NULL;
}
