/* Attention: the bare operator, and the fused layers of torch.nn that are built on it. */
#include <math.h>

#include "codegen/reference/data.h"
#include "codegen/reference/reals.h"

/* Which matrix of an operand serves that one of the result. Where the operand has fewer along a
 * dimension, by broadcasting or by grouped queries, neighbours share one. */
static Matrix shared_matrix(const Tensor *operand, const double *reals, const Tensor *result,
                            int64_t matrix)
{
    int64_t index = 0, pitch = 1;
    for (int back = 3; back <= MIN(operand->rank, result->rank); back++) {
        int64_t own = operand->sizes[operand->rank - back].value;
        int64_t all = result->sizes[result->rank - back].value;
        index += matrix % all * own / all * pitch;
        pitch *= own;
        matrix /= all;
    }
    int64_t rows = operand->sizes[operand->rank - 2].value;
    int64_t columns = operand->sizes[operand->rank - 1].value;
    return matrix_of(reals + index * rows * columns, rows, columns);
}

/* The softmax, in place. Where all are masked, each weight is zero unless it is a plain one. */
static void weigh(double *scores, int64_t count, bool is_plain)
{
    double largest = -INFINITY, total = 0;
    for (int64_t i = 0; i < count; i++)
        largest = scores[i] > largest || isnan(scores[i]) ? scores[i] : largest;
    for (int64_t i = 0; i < count; i++) {
        scores[i] = largest == -INFINITY && !is_plain ? 0 : exp(scores[i] - largest);
        total += scores[i];
    }
    for (int64_t i = 0; total != 0 && i < count; i++)
        scores[i] /= total;
}

typedef struct {
    Matrix queries, keys, values;
    double scale;
    bool is_causal;
    bool is_plain;   /* see analysis/passes/fuse_attention.c */
    Cursor *mask;    /* or NULL */
    bool mask_hides; /* whether it marks the keys to leave out, rather than those to use */
    double *weights; /* has room for each pair of a query and a key */
} Head;

static double mask_bias(const Head *head, Datum element)
{
    if (element.kind != DATUM_BOOL && !head->mask_hides)
        return datum_real(element);
    return (datum_real(element) != 0) == head->mask_hides ? -INFINITY : 0;
}

/* Adds to `out`, which has a row for each query. */
static void attend(const Head *head, double *out)
{
    int64_t rows = head->queries.rows, length = head->keys.rows;
    memset(head->weights, 0, sizeof(double) * (size_t)(rows * length));
    reals_multiply(head->weights, head->queries, matrix_transposed(head->keys));
    for (int64_t i = 0; i < rows; i++) {
        double *scores = head->weights + i * length;
        for (int64_t j = 0; j < length; j++) {
            Datum mask = head->mask ? cursor_read(head->mask) : datum_float(0);
            double bias = head->mask ? mask_bias(head, mask) : 0;
            bool is_hidden = (head->is_causal && j > i) ||
                             (head->is_plain && mask.kind == DATUM_BOOL && bias < 0);
            scores[j] = is_hidden ? -INFINITY : head->scale * scores[j] + bias;
        }
        weigh(scores, length, head->is_plain);
    }
    reals_multiply(out, matrix_of(head->weights, rows, length), head->values);
}

static bool reference_attention(Evaluator *evaluator, const Tensor *result)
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
        return reference_fail(evaluator, "irscope cannot run it with dropout");
    if (mask && !data_broadcasts(mask, &pairs))
        return reference_fail(evaluator, "its mask does not fit the queries and keys");
    if (length && !(reals_count(key, 0, key->rank - 2) && reals_count(value, 0, value->rank - 2)))
        return tensor_numel(result).value == 0 ||
               reference_fail(evaluator, "it has no keys or values");

    Cursor masks;
    cursor_start(&masks, mask ? mask : result, &pairs);
    Head head = {.scale = reals_option(evaluator, "scale", 0, 1 / sqrt((double)MAX(depth, 1))),
                 .is_causal = reals_option(evaluator, "is_causal", 0, false) != 0,
                 .is_plain = node_int_attribute(evaluator->graph, evaluator->node, "plain", 0),
                 .mask = mask ? &masks : NULL,
                 .weights = NEW(double, (size_t)(rows * length) + 1)};
    double *queries = reals_read(query), *keys = reals_read(key), *values = reals_read(value);
    double *out = reals_new(result);
    for (int64_t i = 0, count = reals_count(result, 0, last - 1); i < count; i++) {
        head.queries = shared_matrix(query, queries, result, i);
        head.keys = shared_matrix(key, keys, result, i);
        head.values = shared_matrix(value, values, result, i);
        attend(&head, out + i * rows * width);
    }
    reals_write(result, out);
    free(queries);
    free(keys);
    free(values);
    free(out);
    free(head.weights);
    return true;
}

/* The sizes of a multi-head layer, whose queries, keys and values all have one shape. */
typedef struct {
    Evaluator *evaluator;
    int64_t batch, length, features, heads;
    Size sizes[4];
    Tensor pairs;       /* the shape of the weights: batch, head, query, key */
    const Tensor *mask; /* broadcasts to that, or is NULL */
} MultiHead;

static bool layer_fits(const Evaluator *evaluator, const char *weight, const char *bias,
                       int64_t inputs, int64_t outputs)
{
    return reals_layer_fits(reals_argument(evaluator, weight), reals_argument(evaluator, bias),
                            inputs, outputs) ||
           reference_fail(evaluator, "a weight or a bias has the wrong size");
}

static bool read_multi_head(Evaluator *evaluator, MultiHead *layer)
{
    const Tensor *self = evaluator->arguments[0].tensor, *mask = reals_argument(evaluator, "mask");
    int64_t heads = eval_argument(evaluator, "num_head").integer.value;
    if (self->rank != 3 || heads < 1 || self->sizes[2].value % heads) {
        reference_fail(evaluator, "it needs 3 dimensions, and heads that divide the last");
        return false;
    }
    *layer = (MultiHead){evaluator,
                         self->sizes[0].value,
                         self->sizes[1].value,
                         self->sizes[2].value,
                         heads,
                         {self->sizes[0], size_of(heads), self->sizes[1], self->sizes[1]},
                         {.rank = 4, .sizes = layer->sizes},
                         mask};
    if (mask && mask->rank == 2 && reals_option(evaluator, "mask_type", 0, 0) == 1) {
        /* It marks the padding of each sequence. */
        Tensor *padding = tensor_new_view(&evaluator->arena, mask, 4);
        memcpy(padding->sizes, (Size[]){mask->sizes[0], size_of(1), size_of(1), mask->sizes[1]},
               sizeof(Size[4]));
        padding->strides[0] = mask->strides[0];
        padding->strides[3] = mask->strides[1];
        layer->mask = padding;
    }
    if (mask && !data_broadcasts(layer->mask, &layer->pairs))
        return reference_fail(evaluator, "its mask does not fit the queries and keys");
    return layer_fits(evaluator, "qkv_weight", "qkv_bias", layer->features, 3 * layer->features) &&
           layer_fits(evaluator, "proj_weight", "proj_bias", layer->features, layer->features);
}

static double *apply_layer(const MultiHead *layer, const double *in, const char *weight,
                           const char *bias)
{
    const Tensor *weights = reals_argument(layer->evaluator, weight);
    return reals_linear(matrix_of(in, layer->batch * layer->length, weights->sizes[1].value),
                        weights, reals_argument(layer->evaluator, bias));
}

/* `inputs` are the queries, keys and values. `weights` gets those of every head. */
static double *attend_with_heads(const MultiHead *layer, double *const inputs[3], double *weights)
{
    int64_t length = layer->length, features = layer->features, depth = features / layer->heads;
    double *projected[3], *joined = NEW(double, (size_t)(layer->batch * length * features) + 1);
    for (int i = 0; i < 3; i++)
        projected[i] = i && inputs[i] == inputs[0]
                           ? projected[0]
                           : apply_layer(layer, inputs[i], "qkv_weight", "qkv_bias");
    Cursor masks;
    if (layer->mask)
        cursor_start(&masks, layer->mask, &layer->pairs);
    for (int64_t i = 0; i < layer->batch * layer->heads; i++) {
        int64_t row = i / layer->heads * length, column = i % layer->heads * depth;
        Matrix parts[3];
        for (int p = 0; p < 3; p++)
            parts[p] = (Matrix){projected[p] + (3 * row + p) * features + column, length, depth,
                                3 * features, 1};
        double *out = NEW(double, (size_t)(length * depth) + 1);
        attend(&(Head){parts[0], parts[1], parts[2], 1 / sqrt((double)depth), false, false,
                       layer->mask ? &masks : NULL, true, weights + i * length * length},
               out);
        for (int64_t at = 0; at < length * depth; at++)
            joined[(row + at / depth) * features + column + at % depth] = out[at];
        free(out);
    }
    double *result = apply_layer(layer, joined, "proj_weight", "proj_bias");
    for (int i = 2; i >= 0; i--)
        free(i && inputs[i] == inputs[0] ? NULL : projected[i]);
    free(joined);
    return result;
}

static void write_weights(const MultiHead *layer, const double *weights, const Tensor *result)
{
    int64_t area = layer->length * layer->length, averaged = result->rank == 3 ? layer->heads : 1;
    double *means = reals_new(result);
    for (int64_t i = 0; i < tensor_numel(result).value * averaged; i++)
        means[i / area / averaged * area + i % area] += weights[i] / (double)averaged;
    reals_write(result, means);
    free(means);
}

static bool reference_multi_head(Evaluator *evaluator, const Tensor *result)
{
    MultiHead layer;
    if (!read_multi_head(evaluator, &layer))
        return false;
    if (!tensor_same_sizes(evaluator->arguments[1].tensor, result) ||
        !tensor_same_sizes(evaluator->arguments[2].tensor, result))
        return reference_fail(evaluator, "its query, key and value must have one shape");
    double *inputs[3], *weights = reals_new(&layer.pairs);
    for (int i = 0; i < 3; i++)
        inputs[i] = reals_read(evaluator->arguments[i].tensor);
    double *out = attend_with_heads(&layer, inputs, weights);
    reals_write(result, out);
    if (reference_output(evaluator, 1))
        write_weights(&layer, weights, reference_output(evaluator, 1));
    for (int i = 0; i < 3; i++)
        free(inputs[i]);
    free(weights);
    free(out);
    return true;
}

/* A layer norm in place. Its weight and bias are the arguments from `first` on. */
static void normalize_rows(const MultiHead *layer, double *reals, int first)
{
    int64_t count = layer->features;
    double eps = reals_option(layer->evaluator, "eps", 0, 0);
    double *weight = reals_read(layer->evaluator->arguments[first].tensor);
    double *bias = reals_read(layer->evaluator->arguments[first + 1].tensor);
    for (double *row = reals; row < reals + layer->batch * layer->length * count; row += count) {
        double mean = 0, variance = 0;
        for (int64_t i = 0; i < count; i++)
            mean += row[i] / (double)count;
        for (int64_t i = 0; i < count; i++)
            variance += (row[i] - mean) * (row[i] - mean) / (double)count;
        for (int64_t i = 0; i < count; i++)
            row[i] = (row[i] - mean) / sqrt(variance + eps) * weight[i] + bias[i];
    }
    free(weight);
    free(bias);
}

static double *attend_to_self(const MultiHead *layer, double *in)
{
    double *weights = reals_new(&layer->pairs);
    double *out = attend_with_heads(layer, (double *[]){in, in, in}, weights);
    free(weights);
    return out;
}

static double *feed_forward(const MultiHead *layer, const double *in, int64_t width)
{
    bool uses_gelu = reals_option(layer->evaluator, "use_gelu", 0, false) != 0;
    double *hidden = apply_layer(layer, in, "ffn_weight_1", "ffn_bias_1");
    for (double *x = hidden; x < hidden + layer->batch * layer->length * width; x++)
        *x = uses_gelu ? 0.5 * *x * (1 + erf(*x * M_SQRT1_2)) : *x < 0 ? 0 : *x;
    double *out = apply_layer(layer, hidden, "ffn_weight_2", "ffn_bias_2");
    free(hidden);
    return out;
}

/* Two residual blocks, each with a layer norm before or after it. */
static bool reference_encoder_layer(Evaluator *evaluator, const Tensor *result)
{
    MultiHead layer;
    int norms = overload_find(evaluator->overload, "norm_weight_1");
    int64_t width = tensor_numel(reals_argument(evaluator, "ffn_bias_1")).value;
    if (!read_multi_head(evaluator, &layer) ||
        !layer_fits(evaluator, "ffn_weight_1", "ffn_bias_1", layer.features, width) ||
        !layer_fits(evaluator, "ffn_weight_2", "ffn_bias_2", width, layer.features))
        return false;
    for (int i = norms; i < norms + 4; i++) {
        if (tensor_numel(evaluator->arguments[i].tensor).value != layer.features)
            return reference_fail(evaluator, "a weight or a bias has the wrong size");
    }
    bool norm_first = reals_option(evaluator, "norm_first", 0, false) != 0;
    int64_t count = tensor_numel(result).value;
    double *state = reals_read(evaluator->arguments[0].tensor), *in = reals_new(result);
    for (int block = 0; block < 2; block++) {
        memcpy(in, state, sizeof(double) * (size_t)count);
        if (norm_first)
            normalize_rows(&layer, in, norms + 2 * block);
        double *change = block ? feed_forward(&layer, in, width) : attend_to_self(&layer, in);
        for (int64_t i = 0; i < count; i++)
            state[i] += change[i];
        if (!norm_first)
            normalize_rows(&layer, state, norms + 2 * block);
        free(change);
    }
    reals_write(result, state);
    free(state);
    free(in);
    return true;
}

ReferenceKernel *reference_find_attention(const Overload *overload)
{
    static const NamedKernel named[] = {
        {"scaled_dot_product_attention", reference_attention},
        {"_native_multi_head_attention", reference_multi_head},
        {"_transformer_encoder_layer_fwd", reference_encoder_layer}};
    return reference_named(overload, named, COUNT_OF(named));
}
