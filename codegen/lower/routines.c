/* Products, convolutions and attention, as the library takes them. */
#include <math.h>

#include "codegen/lower/lowering.h"
#include "ir/nibbles.h"

typedef struct {
    Lowering *lowering;
    bool binds, fits;
    Routine routine;
    OpenOperand operands[OPERAND_COUNT];
} Describer;

/* With dimensions of size 1 in front, up to `rank`. A missing tensor gives a missing operand. */
static OpenOperand *describe(Describer *describer, int role, const Tensor *tensor, int rank)
{
    OpenOperand *operand = &describer->operands[role];
    if (!tensor)
        return operand;
    *operand = (OpenOperand){tensor->dtype, .rank = rank};
    describer->fits &= tensor->rank <= rank && rank <= ROUTINE_RANK_LIMIT && !is_empty(tensor);
    for (int d = 0, own = tensor->rank - rank; describer->fits && d < rank; d++, own++) {
        operand->sizes[d] = own < 0 ? size_of(1) : tensor->sizes[own];
        operand->strides[d] = own < 0 ? size_of(0) : tensor->strides[own];
    }
    if (describer->binds)
        operand->buffer =
            lower_buffer(describer->lowering, tensor, routine_writes(&describer->routine, role));
    return operand;
}

static bool broadcast(OpenOperand *operand, const Size *sizes, int count)
{
    for (int d = 0; d < count; d++) {
        if (size_eq(operand->sizes[d], sizes[d]))
            continue;
        if (!size_is(operand->sizes[d], 1))
            return false;
        operand->sizes[d] = sizes[d];
        operand->strides[d] = size_of(0);
    }
    return true;
}

static void swap_last_two(OpenOperand *operand)
{
    Size *arrays[] = {operand->sizes + operand->rank - 2, operand->strides + operand->rank - 2};
    for (int i = 0; i < COUNT_OF(arrays); i++) {
        Size first = arrays[i][0];
        arrays[i][0] = arrays[i][1];
        arrays[i][1] = first;
    }
}

static bool rows_continue(const OpenOperand *operand)
{
    int row = operand->rank - 2;
    return size_is(operand->sizes[row - 1], 1) || size_is(operand->sizes[row], 1) ||
           size_eq(operand->strides[row - 1], size_mul(operand->strides[row], operand->sizes[row]));
}

/* Drops the innermost dimension of the batch, after adding it to the rows if `joins`. */
static void drop_batch_dimension(OpenOperand *operand, bool joins)
{
    int row = --operand->rank - 2;
    if (!joins || size_exceeds(operand->sizes[row + 1], 1))
        operand->strides[row] = operand->strides[row + 1];
    operand->sizes[row] =
        size_mul(operand->sizes[row + 1], joins ? operand->sizes[row] : size_of(1));
    operand->sizes[row + 1] = operand->sizes[row + 2];
    operand->strides[row + 1] = operand->strides[row + 2];
}

/* A batch that shares its right factor is one taller product. */
static void join_batch(OpenOperand *result, OpenOperand *left, OpenOperand *right)
{
    for (int inner; (inner = result->rank - 3) >= 0;) {
        if ((size_exceeds(right->sizes[inner], 1) && !size_is(right->strides[inner], 0)) ||
            !rows_continue(left) || !rows_continue(result))
            return;
        drop_batch_dimension(left, true);
        drop_batch_dimension(result, true);
        drop_batch_dimension(right, false);
    }
}

static bool describe_product(Describer *describer, const Member *member)
{
    bool is_linear = member->overload->row->lowering == LOWER_LINEAR;
    int place = overload_first_factor(member->overload);
    const Tensor *left = member->arguments[place].tensor,
                 *right = member->arguments[place + 1].tensor;
    const Tensor *bias = member_tensor(member, place ? "self" : "bias"),
                 *result = member->results[0].tensor;
    if (right->rank < 2 || (left->rank < 2 && right->rank > 2) ||
        member_real(member, "alpha", 1) != 1 || member_real(member, "beta", 1) != 1)
        return false;
    int rank = MAX(result->rank, 2);
    describer->routine.kind = ROUTINE_PRODUCT;
    OpenOperand *product = describe(describer, OPERAND_RESULT, result, rank);
    OpenOperand *first = describe(describer, OPERAND_LEFT, left, rank);
    OpenOperand *second = describe(describer, OPERAND_RIGHT, right, rank);
    OpenOperand *added = describe(describer, OPERAND_BIAS, bias, 1);
    if (!describer->fits || (bias && !broadcast(added, product->sizes + rank - 1, 1)))
        return false;
    if (is_linear)
        swap_last_two(second);
    broadcast(first, product->sizes, rank - 2);
    broadcast(second, product->sizes, rank - 2);
    join_batch(product, first, second);
    return true;
}

static bool describe_narrow_product(Describer *describer, const Member *member)
{
    const Tensor *weight = member_tensor(member, "weight"),
                 *scales = member_tensor(member, "scales"), *zeros = member_tensor(member, "zeros");
    describer->routine.is_packed &= weight->dtype != DTYPE_CHAR;
    if (weight->rank != 2 || weight->dtype == DTYPE_BYTE || !describe_product(describer, member))
        return false;
    if (!scales)
        return true;
    if (weight->dtype != DTYPE_CHAR || scales->rank != 2 ||
        !size_eq(scales->sizes[0], weight->sizes[0]) ||
        (zeros && !tensor_same_sizes(zeros, scales)))
        return false;
    swap_last_two(describe(describer, OPERAND_SCALES, scales, 2));
    if (zeros)
        swap_last_two(describe(describer, OPERAND_ZEROS, zeros, 2));
    return describer->fits && size_divides(scales->sizes[1], weight->sizes[1]);
}

/* Its decomposition has checked the sizes. */
static bool describe_nibble_product(Describer *describer, const Member *member)
{
    const Tensor *left = member->arguments[0].tensor, *bytes = member->arguments[1].tensor,
                 *pairs = member_tensor(member, "qScaleAndZeros");
    describer->routine.kind = ROUTINE_PRODUCT;
    describer->routine.split_block = MAX(nibbles_split_block(), 0);
    describe(describer, OPERAND_RESULT, member->results[0].tensor, 2);
    describe(describer, OPERAND_LEFT, left, 2);
    describe(describer, OPERAND_SCALES, pairs, 3);
    OpenOperand *right = describe(describer, OPERAND_RIGHT, bytes, 2);
    right->sizes[0] = left->sizes[1];
    right->sizes[1] = bytes->sizes[0];
    right->strides[0] = right->strides[1] = size_of(0);
    return describer->fits && tensor_is_contiguous(bytes) && tensor_is_contiguous(pairs) &&
           pairs->dtype != DTYPE_CHAR;
}

static bool describe_quantised_product(Describer *describer, const Member *member)
{
    return !describer->lowering->options.is_for_gpu &&
           (member_tensor(member, "weight") ? describe_narrow_product
                                            : describe_nibble_product)(describer, member);
}

/* On a GPU the host could not cut the groups without waiting for their ends. */
static bool describe_grouped_product(Describer *describer, const Member *member)
{
    static const int roles[] = {OPERAND_LEFT, OPERAND_RIGHT, OPERAND_VALUES};
    describer->routine.kind = ROUTINE_GROUPED_PRODUCT;
    describe(describer, OPERAND_RESULT, member->results[0].tensor, member->results[0].tensor->rank);
    for (int i = 0; i < COUNT_OF(roles); i++)
        describe(describer, roles[i], member->arguments[i].tensor,
                 member->arguments[i].tensor->rank);
    return describer->fits && holds_indices(member->arguments[2].tensor) &&
           !describer->lowering->options.is_for_gpu;
}

Size convolution_padding(const Member *member, int axis)
{
    Datum mode = member_argument(member, "padding");
    if (mode.kind != DATUM_STRING || strcmp(mode.text, "same") != 0)
        return member_size(member, "padding", axis, size_of(0));
    Size span = size_sub(member->arguments[1].tensor->sizes[2 + axis], size_of(1));
    return size_floor_div(size_mul(span, member_size(member, "dilation", axis, size_of(1))),
                          size_of(2));
}

bool convolution_is_proper(const Member *member)
{
    const Tensor *weight = member->arguments[1].tensor, *bias = member_tensor(member, "bias");
    const Tensor *result = member->results[0].tensor;
    int64_t groups = member_int(member, "groups", 1);
    int count = weight->rank - 2;
    bool fits = count <= SPATIAL_LIMIT && groups > 0 &&
                size_divides(size_of(groups), weight->sizes[0]) && weight->dtype == result->dtype &&
                result->dtype != DTYPE_BOOL &&
                (!bias || (bias->rank == 1 && bias->dtype == result->dtype &&
                           size_eq(bias->sizes[0], result->sizes[result->rank - count - 1])));
    for (int i = 0; fits && i < count; i++)
        fits = size_exceeds(member_size(member, "stride", i, size_of(1)), 0) &&
               size_exceeds(member_size(member, "dilation", i, size_of(1)), 0) &&
               size_exceeds(convolution_padding(member, i), -1);
    return fits;
}

static bool describe_convolution(Describer *describer, const Member *member)
{
    Routine *routine = &describer->routine;
    int rank = member->arguments[1].tensor->rank;
    routine->kind = ROUTINE_CONVOLUTION;
    const OpenOperand *result =
        describe(describer, OPERAND_RESULT, member->results[0].tensor, rank);
    const OpenOperand *image = describe(describer, OPERAND_LEFT, member->arguments[0].tensor, rank);
    const OpenOperand *weight =
        describe(describer, OPERAND_RIGHT, member->arguments[1].tensor, rank);
    describe(describer, OPERAND_BIAS, member_tensor(member, "bias"), 1);
    routine->groups = member_int(member, "groups", 1);
    routine->is_transposed = member_int(member, "transposed", false);
    if (!describer->fits || !convolution_is_proper(member))
        return false;
    for (int i = 0; i < rank - 2; i++) {
        routine->stride[i] = size_fix(member_size(member, "stride", i, size_of(1)));
        routine->dilation[i] = size_fix(member_size(member, "dilation", i, size_of(1)));
        int64_t before = routine->padding_before[i] = size_fix(convolution_padding(member, i));
        int64_t span = (size_fix(weight->sizes[2 + i]) - 1) * routine->dilation[i];
        bool is_same = member_argument(member, "padding").kind == DATUM_STRING &&
                       size_eq(image->sizes[2 + i], result->sizes[2 + i]);
        routine->padding_after[i] =
            is_same ? span - before
                    : before - (routine->is_transposed
                                    ? size_fix(member_size(member, "output_padding", i, size_of(0)))
                                    : 0);
    }
    return true;
}

static bool describe_weight_gradient(Describer *describer, const Member *member)
{
    Routine *routine = &describer->routine;
    const Tensor *gradient = member->arguments[0].tensor, *image = member->arguments[1].tensor;
    const Tensor *weight = member->results[0].tensor;
    routine->kind = ROUTINE_WEIGHT_GRADIENT;
    describe(describer, OPERAND_RESULT, weight, weight->rank);
    describe(describer, OPERAND_LEFT, image, weight->rank);
    describe(describer, OPERAND_RIGHT, gradient, weight->rank);
    routine->groups = member_int(member, "groups", 1);
    for (int i = 0, d = 2; describer->fits && d < weight->rank; i++, d++) {
        int64_t stride = routine->stride[i] =
            size_fix(member_size(member, "stride", i, size_of(1)));
        routine->dilation[i] = size_fix(member_size(member, "dilation", i, size_of(1)));
        int64_t padding = size_fix(convolution_padding(member, i));
        routine->padding_before[i] = routine->padding_after[i] = padding;
        /* A transposed convolution may have run on by more than a stride. */
        int64_t span = (size_fix(weight->sizes[d]) - 1) * routine->dilation[i] + 1;
        describer->fits = size_lt(size_add(image->sizes[d], size_of(2 * padding - span)),
                                  size_mul(gradient->sizes[d], size_of(stride)));
    }
    return describer->fits;
}

enum { BATCH, HEAD, LENGTH, FEATURE, ATTENTION_RANK };

static OpenOperand *describe_heads(Describer *describer, int role, const Tensor *tensor)
{
    return describe(describer, role, tensor, ATTENTION_RANK);
}

/* A piece with no places is left out, and the later one may then be the first. */
static void describe_pieces(Describer *describer, const Member *member)
{
    const Tensor *keys[] = {member_tensor(member, "key"), member_tensor(member, "later_key")};
    const Tensor *values[] = {member_tensor(member, "value"), member_tensor(member, "later_value")};
    int first = keys[1] && is_empty(keys[0]) && is_empty(values[0]);
    describe_heads(describer, OPERAND_RIGHT, keys[first]);
    describe_heads(describer, OPERAND_VALUES, values[first]);
    if (first || !keys[1] || (is_empty(keys[1]) && is_empty(values[1])))
        return;
    describe_heads(describer, OPERAND_LATER_KEYS, keys[1]);
    describe_heads(describer, OPERAND_LATER_VALUES, values[1]);
}

static void describe_log_sums(Describer *describer, const Tensor *sums)
{
    OpenOperand *operand = describe(describer, OPERAND_LOG_SUMS, sums, FEATURE);
    operand->sizes[FEATURE] = operand->strides[FEATURE] = size_of(1);
    operand->rank = ATTENTION_RANK;
}

/* What an attention and its gradient share. `sizes` are those of the attention's result. */
static bool describe_scores(Describer *describer, const Member *member, const Size *sizes)
{
    Routine *routine = &describer->routine;
    OpenOperand *operands = describer->operands;
    OpenOperand *query = describe_heads(describer, OPERAND_LEFT, member_tensor(member, "query"));
    describe_pieces(describer, member);
    OpenOperand *mask = describe_heads(describer, OPERAND_BIAS, member_tensor(member, "attn_mask"));
    routine->is_causal = member_int(member, "is_causal", false);
    if (!describer->fits || member_real(member, "dropout_p", 0) != 0)
        return false;
    routine->scale =
        member_real(member, "scale", 1 / sqrt((double)size_fix(query->sizes[FEATURE])));
    Size heads =
        size_max(operands[OPERAND_RIGHT].sizes[HEAD], operands[OPERAND_VALUES].sizes[HEAD]);
    Size scores[] = {sizes[BATCH], sizes[HEAD], sizes[LENGTH], size_of(0)};
    static const int pieces[][2] = {{OPERAND_RIGHT, OPERAND_VALUES},
                                    {OPERAND_LATER_KEYS, OPERAND_LATER_VALUES}};
    for (int i = 0; i < COUNT_OF(pieces) && operands[pieces[i][0]].dtype; i++) {
        OpenOperand *keys = &operands[pieces[i][0]], *values = &operands[pieces[i][1]];
        Size shared[] = {sizes[BATCH], heads};
        if (!size_eq(keys->sizes[LENGTH], values->sizes[LENGTH]) ||
            !size_eq(keys->sizes[FEATURE], query->sizes[FEATURE]) ||
            !broadcast(keys, shared, LENGTH) || !broadcast(values, shared, LENGTH))
            return false;
        scores[FEATURE] = size_add(scores[FEATURE], keys->sizes[LENGTH]);
    }
    return size_divides(heads, sizes[HEAD]) && broadcast(query, sizes, LENGTH) &&
           (!mask->dtype || broadcast(mask, scores, ATTENTION_RANK));
}

static bool describe_attention(Describer *describer, const Member *member)
{
    describer->routine.kind = ROUTINE_ATTENTION;
    const Size *sizes = describe_heads(describer, OPERAND_RESULT, member->results[0].tensor)->sizes;
    if (member->result_count > 1)
        describe_log_sums(describer, member->results[1].tensor);
    return describe_scores(describer, member, sizes) &&
           !(describer->lowering->options.is_for_gpu && member_tensor(member, "later_key"));
}

static bool sizes_agree(const OpenOperand *a, const OpenOperand *b, int count)
{
    for (int d = 0; d < count; d++) {
        if (!size_eq(a->sizes[d], b->sizes[d]))
            return false;
    }
    return true;
}

/* Nothing with a gradient may have been broadcast. */
static bool describe_attention_gradient(Describer *describer, const Member *member)
{
    static const int results[][2] = {{OPERAND_RESULT, OPERAND_LEFT},
                                     {OPERAND_OF_KEYS, OPERAND_RIGHT},
                                     {OPERAND_OF_VALUES, OPERAND_VALUES}};
    const OpenOperand *operands = describer->operands;
    describer->routine.kind = ROUTINE_ATTENTION_GRADIENT;
    for (int i = 0; i < COUNT_OF(results); i++)
        describe_heads(describer, results[i][0], member->results[i].tensor);
    const OpenOperand *attended =
        describe_heads(describer, OPERAND_ATTENDED, member_tensor(member, "out"));
    describe_heads(describer, OPERAND_OF_RESULT, member_tensor(member, "grad_out"));
    describe_log_sums(describer, member_tensor(member, "logsumexp"));
    bool fits = describe_scores(describer, member, attended->sizes) &&
                sizes_agree(attended, &operands[OPERAND_LEFT], FEATURE) &&
                sizes_agree(attended, &operands[OPERAND_LOG_SUMS], FEATURE) &&
                sizes_agree(attended, &operands[OPERAND_OF_RESULT], ATTENTION_RANK) &&
                size_eq(attended->sizes[FEATURE], operands[OPERAND_VALUES].sizes[FEATURE]);
    for (int i = 0; fits && i < COUNT_OF(results); i++)
        fits = sizes_agree(&operands[results[i][0]], &operands[results[i][1]], ATTENTION_RANK);
    return fits;
}

bool lower_routine(Lowering *lowering, const Member *member, Nest *nest)
{
    if (!lowering->options.has_library || overload_work(member->overload) != WORK_PRODUCT)
        return false;
    Rule rule = member->overload->row->rule;
    const Graph *graph = lowering->ops->graph;
    Describer describer = {
        lowering,
        nest,
        true,
        {.is_packed = node_int_attribute(graph, member->node, "packed", 0),
         .is_plain = node_int_attribute(graph, member->node, "plain", 0),
         .allows_winograd = node_int_attribute(graph, member->node, "winograd", 0),
         .allows_tf32 =
             lowering->options.is_for_gpu && node_int_attribute(graph, member->node, "tf32", 0)}};
    bool is_quantised = member->overload->row->decomposition;
    bool fits = (is_quantised                         ? describe_quantised_product
                 : rule == RULE_CONVOLUTION           ? describe_convolution
                 : rule == RULE_CONVOLUTION_GRADIENTS ? describe_weight_gradient
                 : rule == RULE_GROUPED_PRODUCT       ? describe_grouped_product
                 : rule == RULE_ATTENTION_GRADIENTS   ? describe_attention_gradient
                 : rule == RULE_ATTENTION || rule == RULE_ATTENTION_KERNEL
                     ? describe_attention
                     : describe_product)(&describer, member);
    for (int i = 0; i < OPERAND_COUNT; i++) {
        Dtype dtype = describer.operands[i].dtype;
        fits &=
            !dtype || dtype == DTYPE_FLOAT || dtype_is_narrow(dtype) ||
            (is_quantised && (i == OPERAND_RIGHT || i >= OPERAND_SCALES) && dtype == DTYPE_CHAR) ||
            (is_quantised && i == OPERAND_RIGHT && dtype == DTYPE_BYTE) ||
            (rule == RULE_GROUPED_PRODUCT && i == OPERAND_VALUES) ||
            (dtype == DTYPE_BOOL && routine_attends(&describer.routine) && i == OPERAND_BIAS);
    }
    if (!fits || !nest)
        return fits;
    Arena *arena = &lowering->kernel->arena;
    *nest = (Nest){.routine = arena_copy(arena, &describer.routine, sizeof describer.routine),
                   arena_copy(arena, describer.operands, sizeof describer.operands),
                   member->node};
    nest_settle_routine(nest);
    return true;
}
