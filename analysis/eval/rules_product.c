/* Matrix products and their kin. */
#include "analysis/eval/equation.h"
#include "analysis/eval/layout.h"
#include "analysis/eval/view.h"

static bool match_dtypes(Step *step, const Tensor *a, const Tensor *b)
{
    return a->dtype == b->dtype || step_refuse(step, "their dtypes differ");
}

bool rule_matmul(Step *step)
{
    const Tensor *left = step_tensor_argument(step, "left");
    const Tensor *right = step_tensor_argument(step, "right");
    const Tensor *added = step_tensor_argument(step, "self");
    int rank = step_is(step, "mm(") || step_is(step, "addmm(")      ? 2
               : step_is(step, "bmm(") || step_is(step, "baddbmm(") ? 3
                                                                    : 0;
    if (rank && (left->rank != rank || right->rank != rank))
        return step_refuse(step, "both factors must have %d dimensions", rank);
    if (left->rank == 0 || right->rank == 0)
        return step_refuse(step, "a factor has no dimensions");

    Shape shape = {0};
    shape_extend(&shape, left->sizes, left->rank - 2);
    if (!step_match(step, left->sizes[left->rank - 1], right->sizes[MAX(right->rank - 2, 0)],
                    "inner sizes") ||
        !shape_broadcast(step, &shape, right->sizes, MAX(right->rank - 2, 0)) ||
        !match_dtypes(step, left, right))
        return false;
    if (left->rank > 1)
        shape_push(&shape, left->sizes[left->rank - 2]);
    if (right->rank > 1)
        shape_push(&shape, right->sizes[right->rank - 1]);
    Tensor *result = step_tensor(step, left->dtype, shape.sizes, shape.rank);
    return (!added || shape_broadcast(step, &shape, added->sizes, added->rank)) &&
           step_return_tensor(step, result);
}

bool rule_linear(Step *step)
{
    const Tensor *self = step->self, *weight = step_tensor_argument(step, "weight");
    if (self->rank == 0 || weight->rank == 0 || weight->rank > 2)
        return step_refuse(step, "it takes a vector or more, and a weight of 1 or 2 dimensions");
    Shape shape = shape_of(self);
    if (!step_match(step, shape.sizes[--shape.rank], weight->sizes[weight->rank - 1],
                    "inner sizes") ||
        !match_dtypes(step, self, weight))
        return false;
    shape_extend(&shape, weight->sizes, weight->rank - 1);
    return step_return_tensor(step, step_tensor(step, self->dtype, shape.sizes, shape.rank));
}

enum { LEFT_SIDE = 1, RIGHT_SIDE = 2, BOTH_SIDES = 3 };

typedef struct {
    Size sizes[LABEL_COUNT], first_strides[LABEL_COUNT];
    bool has_size[LABEL_COUNT];
    uint8_t sides[LABEL_COUNT]; /* where it is longer than 1: the last operand is the right side */
} Labels;

static bool read_operand(Step *step, Equation *equation, const DatumList *operands, int index,
                         Labels *known)
{
    const Tensor *operand = operands->items[index].tensor;
    bool is_first = index == 0, is_last = index == operands->count - 1;
    int labels[RANK_LIMIT];
    if (!equation_read_operand(equation, operand->rank, labels))
        return step_refuse(step, "the equation does not fit their ranks");
    for (int d = 0; d < operand->rank; d++) {
        int label = labels[d];
        Shape size = {known->has_size[label], {known->sizes[label]}};
        known->has_size[label] = true;
        if (!shape_broadcast(step, &size, &operand->sizes[d], 1))
            return false;
        known->sizes[label] = size.sizes[0];
        if (is_first) /* a label that comes twice walks the diagonal */
            known->first_strides[label] =
                size_add(known->first_strides[label], operand->strides[d]);
        if (!size_is(operand->sizes[d], 1))
            known->sides[label] |= is_last ? RIGHT_SIDE : LEFT_SIDE;
    }
    return true;
}

/* Whether some label that both sides have is summed over. */
static bool contracts(const Labels *known, const int *labels, int rank)
{
    int shared = 0;
    for (int label = 0; label < LABEL_COUNT; label++)
        shared += known->sides[label] == BOTH_SIDES;
    for (int d = 0; d < rank; d++)
        shared -= known->sides[labels[d]] == BOTH_SIDES;
    return shared > 0;
}

/* A contraction is one bmm: shared dimensions outermost, then the left's, then the right's. The
 * sides swap if the result has them the other way round. */
static void lay_out_contraction(Tensor *result, const Labels *known, const int *labels)
{
    int first_left = -1, last_right = -1;
    for (int d = 0; d < result->rank; d++) {
        int sides = known->sides[labels[d]];
        first_left = first_left < 0 && sides == LEFT_SIDE ? d : first_left;
        last_right = sides & LEFT_SIDE ? last_right : d;
    }
    bool swaps = last_right < first_left;
    int order[RANK_LIMIT], count = 0;
    for (int depth = 0; depth < 3; depth++) {
        for (int d = result->rank - 1; d >= 0; d--) {
            int sides = known->sides[labels[d]];
            if (depth == (sides == BOTH_SIDES ? 2 : (sides == LEFT_SIDE) != swaps))
                order[count++] = d;
        }
    }
    tensor_set_layout(result, order);
}

static bool sums_any(const Labels *known, int rank)
{
    for (int label = 0; label < LABEL_COUNT; label++)
        rank -= known->has_size[label];
    return rank < 0;
}

static Tensor *view_by_labels(Step *step, const Tensor *base, const Labels *known,
                              const int *labels, int rank)
{
    Tensor *view = tensor_new_view(step->arena, base, rank);
    for (int d = 0; d < rank; d++) {
        view->sizes[d] = known->sizes[labels[d]];
        view->strides[d] = known->first_strides[labels[d]];
    }
    return view;
}

/* Otherwise the operands are multiplied as they lie, and the first has the most say. */
static void lay_out_product(Step *step, Tensor *result, const Labels *known, const int *labels)
{
    layout_like_part(result, view_by_labels(step, result, known, labels, result->rank));
}

bool rule_einsum(Step *step)
{
    Datum text = step_argument(step, "equation");
    const DatumList pair = {step->evaluator->arguments, 2};
    const DatumList *operands = step->self ? &pair : step_tensors(step, "tensors");
    if (!operands || text.kind != DATUM_STRING)
        return step_give_up(step);
    Labels known = {0};
    Dtype dtype = DTYPE_UNKNOWN;
    Equation equation = {text.text};
    for (int i = 0; i < operands->count; i++) {
        dtype = dtype_promote(dtype, operands->items[i].tensor->dtype);
        if (!read_operand(step, &equation, operands, i, &known))
            return false;
    }
    int labels[RANK_LIMIT] = {0};
    Shape shape = {equation_read_result(&equation, labels)};
    if (shape.rank < 0)
        return step_refuse(step, "the equation does not fit the operands");
    for (int d = 0; d < shape.rank; d++) {
        if (!equation.uses[labels[d]])
            return step_refuse(step, "the result has a label that no operand has");
        shape.sizes[d] = known.sizes[labels[d]];
    }
    if (operands->count == 1 && !sums_any(&known, shape.rank))
        return step_return_tensor(
            step, view_by_labels(step, operands->items[0].tensor, &known, labels, shape.rank));
    Tensor *result = step_tensor(step, dtype, shape.sizes, shape.rank);
    if (!contracts(&known, labels, shape.rank)) {
        lay_out_product(step, result, &known, labels);
        return step_return_tensor(step, result);
    }
    lay_out_contraction(result, &known, labels);
    Tensor *viewed = view_reshape(step, result, &shape); /* which only affects sizes of 1 */
    return step_return_tensor(step, viewed ? viewed : result);
}

/* Whether a fused kernel runs, rather than the plain products and softmax. */
static bool has_fused_attention(Step *step, const Tensor *const *inputs)
{
    const Tensor *query = inputs[0], *mask = step_tensor_argument(step, "attn_mask");
    Datum dropout = step_argument(step, "dropout_p");
    for (int i = 0; i < 3; i++) {
        if (inputs[i]->rank != 4 || !size_is(inputs[i]->strides[3], 1) ||
            !size_eq(inputs[i]->sizes[3], query->sizes[3]) ||
            !size_eq(inputs[i]->sizes[0], query->sizes[0]))
            return false;
    }
    if (mask && (mask->requires_grad || (mask->rank != 2 && mask->rank != 4)))
        return false;
    return !device_is_cpu(query->device) || !datum_is_number(dropout) || datum_real(dropout) == 0;
}

bool rule_attention(Step *step)
{
    const Tensor *query = step->self, *key = step_tensor_argument(step, "key");
    const Tensor *value = step_tensor_argument(step, "value");
    if (query->rank < 2 || key->rank < 2 || value->rank < 2)
        return step_refuse(step, "each needs at least 2 dimensions");
    if (!step_match(step, query->sizes[query->rank - 1], key->sizes[key->rank - 1], "head sizes") ||
        !step_match(step, key->sizes[key->rank - 2], value->sizes[value->rank - 2], "lengths"))
        return false;
    Shape shape = shape_of(query);
    shape.rank -= 2;
    if (!step_int(step, "enable_gqa", false) &&
        !shape_broadcast(step, &shape, key->sizes, key->rank - 2))
        return false;
    shape_push(&shape, query->sizes[query->rank - 2]);
    shape_push(&shape, value->sizes[value->rank - 1]);
    Tensor *result = step_tensor(step, query->dtype, shape.sizes, shape.rank);
    if (has_fused_attention(step, (const Tensor *[]){query, key, value}))
        layout_as_listed(result, query, STRIDES_PRESERVED);
    return step_return_tensor(step, result);
}

/* Weights that nobody asked for are an undefined tensor, which reads as None. In a run with
 * data, where every tensor result gets bytes, they are an empty one. */
bool rule_multi_head(Step *step)
{
    const Tensor *query = step->self, *key = step_tensor_argument(step, "key");
    if (query->rank != 3 || key->rank != 3)
        return step_refuse(step, "the query and the key need 3 dimensions");
    Shape weights = {1, {query->sizes[0]}};
    if (!step_int(step, "average_attn_weights", true))
        shape_push(&weights, step_size(step, "num_head", size_of(1)));
    shape_push(&weights, query->sizes[1]);
    shape_push(&weights, key->sizes[1]);
    bool needed = step_int(step, "need_weights", true);
    if (!needed)
        weights = (Shape){1, {size_of(0)}};
    step->results[1] =
        needed || step->evaluator->exact
            ? datum_tensor(step_tensor(step, query->dtype, weights.sizes, weights.rank))
            : datum_none();
    return step_return_tensor(step, step_tensor(step, query->dtype, query->sizes, 3));
}
