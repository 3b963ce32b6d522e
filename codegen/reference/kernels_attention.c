/* scaled_dot_product_attention, and the forms of it that native makes. */
#include <math.h>

#include "codegen/reference/data.h"
#include "codegen/reference/reals.h"

/* Which matrix of an operand serves that one of the result. Where the operand has fewer along a
 * dimension, by broadcasting or by grouped queries, neighbours share one. */
static Matrix shared_matrix(const Tensor *operand, const double *reals, int64_t rows,
                            const Tensor *result, int64_t matrix)
{
    int64_t index = 0, pitch = 1;
    for (int back = 3; back <= MIN(operand->rank, result->rank); back++) {
        int64_t own = operand->sizes[operand->rank - back].value;
        int64_t all = result->sizes[result->rank - back].value;
        index += matrix % all * own / all * pitch;
        pitch *= own;
        matrix /= all;
    }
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
    double *weights; /* has room for each pair of a query and a key */
} Head;

static double mask_bias(Datum element)
{
    return element.kind != DATUM_BOOL ? datum_real(element) : element.integer.value ? 0 : -INFINITY;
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
            double bias = mask_bias(mask);
            bool is_hidden = (head->is_causal && j > i) ||
                             (head->is_plain && mask.kind == DATUM_BOOL && bias < 0);
            scores[j] = is_hidden ? -INFINITY : head->scale * scores[j] + bias;
        }
        weigh(scores, length, head->is_plain);
    }
    reals_multiply(out, matrix_of(head->weights, rows, length), head->values);
}

static int spell_dropout(Builder builder, const Overload *overload, ValueId results[RESULT_LIMIT])
{
    return decomposition_build(
        builder, (Decomposed){overload, true},
        "dropped_attention(query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa)",
        results);
}

static int spell_kernel(Builder builder, const Overload *overload, ValueId results[RESULT_LIMIT])
{
    return decomposition_build(
        builder, (Decomposed){overload, true},
        overload->row->rule == RULE_ATTENTION_KERNEL
            ? "all = _scaled_dot_product_flash_attention_for_cpu(query, key, value, 0., is_causal,"
              "  attn_mask, scale); all[0], all[1]"
            : "all = _scaled_dot_product_flash_attention_for_cpu_backward(grad_out, query, key, value,"
              "  out, logsumexp, 0., is_causal, attn_mask, scale); all[0], all[1], all[2]",
        results);
}

static int64_t count_places(const Tensor *piece)
{
    return piece ? piece->sizes[piece->rank - 2].value : 0;
}

/* Each matrix of `first`, and after it that of `later` if there is one. */
static double *read_joined(const Tensor *first, const Tensor *later)
{
    double *reals = reals_read(first);
    if (!later)
        return reals;
    int64_t own = reals_count(first, first->rank - 2, first->rank);
    int64_t added = reals_count(later, later->rank - 2, later->rank);
    int64_t count = reals_count(first, 0, first->rank - 2);
    double *more = reals_read(later), *joined = NEW(double, (size_t)(count * (own + added)) + 1);
    for (int64_t i = 0; i < count; i++) {
        memcpy(joined + i * (own + added), reals + i * own, sizeof(double) * (size_t)own);
        memcpy(joined + i * (own + added) + own, more + i * added, sizeof(double) * (size_t)added);
    }
    free(reals);
    free(more);
    return joined;
}

bool reference_attention(Evaluator *evaluator, const Tensor *result)
{
    if (evaluator->overload->row->rule != RULE_ATTENTION)
        return reference_expanded(evaluator, spell_kernel);
    const Tensor *query = evaluator->arguments[0].tensor, *key = evaluator->arguments[1].tensor;
    const Tensor *value = evaluator->arguments[2].tensor;
    const Tensor *later_key = reals_argument(evaluator, "later_key");
    const Tensor *mask = reals_argument(evaluator, "attn_mask");
    int last = result->rank - 1;
    int64_t rows = result->sizes[last - 1].value, width = result->sizes[last].value;
    int64_t length = count_places(key) + count_places(later_key),
            depth = key->sizes[key->rank - 1].value;
    Size sizes[RANK_LIMIT];
    Tensor pairs = {.rank = result->rank, .sizes = sizes}; /* of a query and a key */
    memcpy(sizes, result->sizes, sizeof(Size) * (size_t)last);
    sizes[last] = size_of(length);
    if (reals_option(evaluator, "dropout_p", 0, 0) != 0)
        return reference_expanded(evaluator, spell_dropout);
    if (mask && !data_broadcasts(mask, &pairs))
        return reference_fail(evaluator, "its mask does not fit the queries and keys");
    if (length && !(reals_count(key, 0, key->rank - 2) && reals_count(value, 0, value->rank - 2)))
        return tensor_numel(result).value == 0 ||
               reference_fail(evaluator, "it has no keys or values");

    Cursor masks = cursor_over(mask ? mask : result, &pairs);
    Head head = {.scale = reals_option(evaluator, "scale", 0, 1 / sqrt((double)MAX(depth, 1))),
                 .is_causal = reals_option(evaluator, "is_causal", 0, false) != 0,
                 .is_plain = node_int_attribute(evaluator->graph, evaluator->node, "plain", 0),
                 .mask = mask ? &masks : NULL,
                 .weights = NEW(double, (size_t)(rows * length) + 1)};
    double *queries = reals_read(query), *keys = read_joined(key, later_key);
    double *values = read_joined(value, reals_argument(evaluator, "later_value"));
    double *out = reals_new(result);
    for (int64_t i = 0, count = reals_count(result, 0, last - 1); i < count; i++) {
        head.queries = shared_matrix(query, queries, rows, result, i);
        head.keys = shared_matrix(key, keys, length, result, i);
        head.values = shared_matrix(value, values, length, result, i);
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
