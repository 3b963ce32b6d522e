/* Matrix products and their kin. */
#include "analysis/eval/equation.h"
#include "analysis/eval/layout.h"
#include "analysis/eval/view.h"
#include "ir/work.h"

static bool match_dtypes(RuleCall *call, const Tensor *a, const Tensor *b)
{
    return a->dtype == b->dtype || call_refuse(call, "their dtypes differ");
}

bool rule_matmul(RuleCall *call)
{
    int first = overload_first_factor(call->overload), rank = call->overload->row->rank;
    const Tensor *left = call->arguments[first].tensor, *right = call->arguments[first + 1].tensor;
    const Tensor *added = first ? call->self : NULL;
    if (rank && (left->rank != rank || right->rank != rank))
        return call_refuse(call, "both factors must have %d dimensions", rank);
    if (left->rank == 0 || right->rank == 0)
        return call_refuse(call, "a factor has no dimensions");

    Shape shape = {0};
    shape_extend(&shape, left->sizes, left->rank - 2);
    if (!call_match(call, left->sizes[left->rank - 1], right->sizes[MAX(right->rank - 2, 0)],
                    "inner sizes") ||
        !shape_broadcast(call, &shape, right->sizes, MAX(right->rank - 2, 0)) ||
        !match_dtypes(call, left, right))
        return false;
    if (left->rank > 1)
        shape_push(&shape, left->sizes[left->rank - 2]);
    if (right->rank > 1)
        shape_push(&shape, right->sizes[right->rank - 1]);
    Tensor *result = call_tensor(call, left->dtype, shape.sizes, shape.rank);
    return (!added || shape_broadcast(call, &shape, added->sizes, added->rank)) &&
           call_return_tensor(call, result);
}

bool rule_linear(RuleCall *call)
{
    const Tensor *self = call->self, *weight = call_tensor_argument(call, "weight");
    if (self->rank == 0 || weight->rank == 0 || weight->rank > 2)
        return call_refuse(call, "it takes a vector or more, and a weight of 1 or 2 dimensions");
    Shape shape = shape_of(self);
    if (!call_match(call, shape.sizes[--shape.rank], weight->sizes[weight->rank - 1],
                    "inner sizes") ||
        !match_dtypes(call, self, weight))
        return false;
    shape_extend(&shape, weight->sizes, weight->rank - 1);
    return call_return_tensor(call, call_tensor(call, self->dtype, shape.sizes, shape.rank));
}

enum { LEFT_SIDE = 1, RIGHT_SIDE = 2, BOTH_SIDES = 3 };

typedef struct {
    Size sizes[LABEL_COUNT], first_strides[LABEL_COUNT];
    bool has_size[LABEL_COUNT];
    uint8_t sides[LABEL_COUNT]; /* where it is longer than 1: the last operand is the right side */
} Labels;

static bool read_operand(RuleCall *call, Equation *equation, const DatumList *operands, int index,
                         Labels *known)
{
    const Tensor *operand = operands->items[index].tensor;
    bool is_first = index == 0, is_last = index == operands->count - 1;
    int labels[RANK_LIMIT];
    if (!equation_read_operand(equation, operand->rank, labels))
        return call_refuse(call, "the equation does not fit their ranks");
    for (int d = 0; d < operand->rank; d++) {
        int label = labels[d];
        Shape size = {known->has_size[label], {known->sizes[label]}};
        known->has_size[label] = true;
        if (!shape_broadcast(call, &size, &operand->sizes[d], 1))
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

static Tensor *view_by_labels(RuleCall *call, const Tensor *base, const Labels *known,
                              const int *labels, int rank)
{
    Tensor *view = tensor_new_view(call->arena, base, rank);
    for (int d = 0; d < rank; d++) {
        view->sizes[d] = known->sizes[labels[d]];
        view->strides[d] = known->first_strides[labels[d]];
    }
    return view;
}

bool rule_einsum(RuleCall *call)
{
    Datum text = call_argument(call, "equation");
    const DatumList *operands = call_tensors(call, "tensors");
    if (!operands || text.kind != DATUM_STRING)
        return call_give_up(call);
    Labels known = {0};
    Dtype dtype = DTYPE_UNKNOWN;
    Equation equation = {text.text};
    for (int i = 0; i < operands->count; i++) {
        dtype = dtype_promote(dtype, operands->items[i].tensor->dtype);
        if (!read_operand(call, &equation, operands, i, &known))
            return false;
    }
    int labels[RANK_LIMIT] = {0};
    Shape shape = {equation_read_result(&equation, labels)};
    if (shape.rank < 0)
        return call_refuse(call, "the equation does not fit the operands");
    for (int d = 0; d < shape.rank; d++) {
        if (!equation.uses[labels[d]])
            return call_refuse(call, "the result has a label that no operand has");
        shape.sizes[d] = known.sizes[labels[d]];
    }
    if (operands->count == 1 && !sums_any(&known, shape.rank))
        return call_return_tensor(
            call, view_by_labels(call, operands->items[0].tensor, &known, labels, shape.rank));
    Tensor *result = call_tensor(call, dtype, shape.sizes, shape.rank);
    if (!contracts(&known, labels, shape.rank)) {
        /* The operands are multiplied as they lie, and the first has the most say. */
        layout_like_part(result, view_by_labels(call, result, &known, labels, shape.rank));
        return call_return_tensor(call, result);
    }
    lay_out_contraction(result, &known, labels);
    Tensor *viewed = view_reshape(call, result, &shape); /* which only affects sizes of 1 */
    return call_return_tensor(call, viewed ? viewed : result);
}

/* Whether a fused kernel runs, rather than the plain products and softmax. */
static bool has_fused_attention(RuleCall *call, const Tensor *const *inputs)
{
    const Tensor *query = inputs[0], *mask = call_tensor_argument(call, "attn_mask");
    Datum dropout = call_argument(call, "dropout_p");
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

/* As cat would have it, along their length. */
static bool goes_on(RuleCall *call, const Tensor *first, const char *name)
{
    const Tensor *later = call_tensor_argument(call, name);
    if (later && later->rank != first->rank)
        return call_refuse(call, "the pieces of its keys or values differ in rank");
    for (int d = 0; later && d < first->rank; d++) {
        if (d != first->rank - 2 &&
            !call_match(call, first->sizes[d], later->sizes[d], "the pieces' sizes"))
            return false;
    }
    return true;
}

static Size joined_length(const RuleCall *call, const Tensor *first, const char *name)
{
    const Tensor *later = call_tensor_argument(call, name);
    return size_add(first->sizes[first->rank - 2],
                    later ? later->sizes[first->rank - 2] : size_of(0));
}

/* By the sizes at hand, with no guard. `skipped` dimensions at the end are not compared. */
static bool outgrows(const Tensor *tensor, const Shape *shape, int skipped)
{
    for (int back = skipped + 1; tensor && back <= tensor->rank; back++) {
        if (back > shape->rank || (shape->sizes[shape->rank - back].value == 1 &&
                                   tensor->sizes[tensor->rank - back].value != 1))
            return true;
    }
    return false;
}

/* The operators that fuse-attention has joined would have broadcast their scores further. */
static bool is_outgrown(RuleCall *call, Shape scores, Size length)
{
    scores.sizes[scores.rank - 1] = length;
    return node_int_attribute(call->evaluator->graph, call->evaluator->node, "plain", 0) &&
           (outgrows(call_tensor_argument(call, "attn_mask"), &scores, 0) ||
            outgrows(call_tensor_argument(call, "value"), &scores, 2));
}

bool rule_attention(RuleCall *call)
{
    const Tensor *query = call->self, *key = call_tensor_argument(call, "key");
    const Tensor *value = call_tensor_argument(call, "value");
    if (query->rank < 2 || key->rank < 2 || value->rank < 2)
        return call_refuse(call, "each needs at least 2 dimensions");
    if (!call_match(call, query->sizes[query->rank - 1], key->sizes[key->rank - 1], "head sizes") ||
        !goes_on(call, key, "later_key") || !goes_on(call, value, "later_value") ||
        !call_match(call, joined_length(call, key, "later_key"),
                    joined_length(call, value, "later_value"), "lengths"))
        return false;
    /* Grouped heads are not broadcast. */
    int own = MIN(call_int(call, "enable_gqa", false) ? 3 : 2, query->rank);
    Shape shape = shape_of(query);
    shape.rank -= own;
    if (!shape_broadcast(call, &shape, key->sizes, MAX(key->rank - own, 0)))
        return false;
    for (int d = query->rank - own; d < query->rank - 1; d++)
        shape_push(&shape, query->sizes[d]);
    shape_push(&shape, value->sizes[value->rank - 1]);
    if (is_outgrown(call, shape, joined_length(call, key, "later_key")))
        return call_refuse(call, "its mask or its values do not fit the queries and keys");
    Tensor *result = call_tensor(call, query->dtype, shape.sizes, shape.rank);
    if (has_fused_attention(call, (const Tensor *[]){query, key, value}))
        layout_as_listed(result, query, STRIDES_PRESERVED);
    return call_return_tensor(call, result);
}

/* Weights that nobody asked for are an undefined tensor, which reads as None. In a run with
 * data, where every tensor result gets bytes, they are an empty one. */
bool rule_multi_head(RuleCall *call)
{
    const Tensor *query = call->self, *key = call_tensor_argument(call, "key");
    if (query->rank != 3 || key->rank != 3)
        return call_refuse(call, "the query and the key need 3 dimensions");
    Shape weights = {1, {query->sizes[0]}};
    if (!call_int(call, "average_attn_weights", true))
        shape_push(&weights, call_size(call, "num_head", size_of(1)));
    shape_push(&weights, query->sizes[1]);
    shape_push(&weights, key->sizes[1]);
    bool needed = call_int(call, "need_weights", true);
    if (!needed)
        weights = (Shape){1, {size_of(0)}};
    call->results[1] =
        needed || call->evaluator->exact
            ? datum_tensor(call_tensor(call, query->dtype, weights.sizes, weights.rank))
            : datum_none();
    return call_return_tensor(call, call_tensor(call, query->dtype, query->sizes, 3));
}

bool rule_grouped_product(RuleCall *call)
{
    const Tensor *left = call->self, *right = call->arguments[1].tensor,
                 *ends = call->arguments[2].tensor;
    if (left->rank != 2 || right->rank < 2 || right->rank > 3 || ends->rank != 1 ||
        dtype_class(ends->dtype) != CLASS_INTEGER || !dtype_is_floating(left->dtype))
        return call_refuse(call,
                           "it needs matrices of reals, and a vector of where the groups end");
    bool has_batch = right->rank == 3;
    if (!call_match(call, left->sizes[1], right->sizes[has_batch], "inner sizes") ||
        (has_batch && !call_match(call, ends->sizes[0], right->sizes[0], "numbers of groups")) ||
        !match_dtypes(call, left, right))
        return false;
    Size sizes[] = {ends->sizes[0], left->sizes[0], right->sizes[right->rank - 1]};
    return call_return_tensor(call,
                              call_tensor(call, left->dtype, sizes + has_batch, 3 - has_batch));
}
