/* Products, convolutions and attention, as the library takes them. */
#include <math.h>

#include "codegen/lower/lowering.h"

typedef struct {
    Lowering *lowering;
    bool binds, fits;
} Describer;

/* With dimensions of size 1 in front, up to `rank`. A missing tensor gives a missing operand. */
static RoutineOperand operand_of(Describer *describer, const Tensor *tensor, int rank,
                                 bool is_written)
{
    if (!tensor)
        return (RoutineOperand){0};
    RoutineOperand operand = {tensor->dtype, .rank = rank};
    describer->fits &=
        tensor->rank <= rank && rank <= ROUTINE_RANK_LIMIT && tensor_numel(tensor).value > 0;
    for (int d = 0, own = tensor->rank - rank; describer->fits && d < rank; d++, own++) {
        operand.sizes[d] = own < 0 ? 1 : tensor->sizes[own].value;
        operand.strides[d] = own < 0 ? 0 : tensor->strides[own].value;
    }
    if (describer->binds)
        operand.buffer = lower_buffer(describer->lowering, tensor, is_written);
    return operand;
}

static bool broadcast(RoutineOperand *operand, const int64_t *sizes, int count)
{
    for (int d = 0; d < count; d++) {
        if (operand->sizes[d] != sizes[d] && operand->sizes[d] != 1)
            return false;
        operand->strides[d] = operand->sizes[d] == sizes[d] ? operand->strides[d] : 0;
        operand->sizes[d] = sizes[d];
    }
    return true;
}

static void swap_last_two(RoutineOperand *operand)
{
    int64_t *arrays[] = {operand->sizes + operand->rank - 2, operand->strides + operand->rank - 2};
    for (int i = 0; i < COUNT_OF(arrays); i++) {
        int64_t first = arrays[i][0];
        arrays[i][0] = arrays[i][1];
        arrays[i][1] = first;
    }
}

static bool rows_continue(const RoutineOperand *operand)
{
    int row = operand->rank - 2;
    return operand->sizes[row - 1] == 1 || operand->sizes[row] == 1 ||
           operand->strides[row - 1] == operand->strides[row] * operand->sizes[row];
}

/* Drops the innermost dimension of the batch, after adding it to the rows if `joins`. */
static void drop_batch_dimension(RoutineOperand *operand, bool joins)
{
    int row = --operand->rank - 2;
    if (!joins || operand->sizes[row + 1] > 1)
        operand->strides[row] = operand->strides[row + 1];
    operand->sizes[row] = operand->sizes[row + 1] * (joins ? operand->sizes[row] : 1);
    operand->sizes[row + 1] = operand->sizes[row + 2];
    operand->strides[row + 1] = operand->strides[row + 2];
    operand->sizes[row + 2] = operand->strides[row + 2] = 0;
}

/* A batch that shares its right factor is one taller product. */
static void join_batch(Routine *routine)
{
    for (int inner; (inner = routine->result.rank - 3) >= 0;) {
        if ((routine->right.sizes[inner] > 1 && routine->right.strides[inner]) ||
            !rows_continue(&routine->left) || !rows_continue(&routine->result))
            return;
        drop_batch_dimension(&routine->left, true);
        drop_batch_dimension(&routine->result, true);
        drop_batch_dimension(&routine->right, false);
    }
}

static bool describe_product(Describer *describer, const Member *member, Routine *routine)
{
    bool is_linear = member->overload->row->rule == RULE_LINEAR;
    const Tensor *left = member_tensor(member, is_linear ? "self" : "left");
    const Tensor *right = member_tensor(member, is_linear ? "weight" : "right");
    const Tensor *bias = member_tensor(member, is_linear ? "bias" : "self"),
                 *result = member->results[0].tensor;
    if (right->rank < 2 || (left->rank < 2 && right->rank > 2) ||
        member_real(member, "alpha", 1) != 1 || member_real(member, "beta", 1) != 1)
        return false;
    int rank = MAX(result->rank, 2);
    routine->kind = ROUTINE_PRODUCT;
    routine->result = operand_of(describer, result, rank, true);
    routine->left = operand_of(describer, left, rank, false);
    routine->right = operand_of(describer, right, rank, false);
    routine->bias = operand_of(describer, bias, 1, false);
    if (!describer->fits ||
        (bias && !broadcast(&routine->bias, routine->result.sizes + rank - 1, 1)))
        return false;
    if (is_linear)
        swap_last_two(&routine->right);
    broadcast(&routine->left, routine->result.sizes, rank - 2);
    broadcast(&routine->right, routine->result.sizes, rank - 2);
    join_batch(routine);
    return true;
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
    bool fits = count <= SPATIAL_LIMIT && groups > 0 && weight->sizes[0].value % groups == 0 &&
                weight->dtype == result->dtype && result->dtype != DTYPE_BOOL &&
                (!bias || (bias->rank == 1 && bias->dtype == result->dtype &&
                           bias->sizes[0].value == result->sizes[result->rank - count - 1].value));
    for (int i = 0; fits && i < count; i++)
        fits = member_size(member, "stride", i, size_of(1)).value > 0 &&
               member_size(member, "dilation", i, size_of(1)).value > 0 &&
               convolution_padding(member, i).value >= 0;
    return fits;
}

static bool describe_convolution(Describer *describer, const Member *member, Routine *routine)
{
    int rank = member->arguments[1].tensor->rank;
    routine->kind = ROUTINE_CONVOLUTION;
    routine->result = operand_of(describer, member->results[0].tensor, rank, true);
    routine->left = operand_of(describer, member->arguments[0].tensor, rank, false);
    routine->right = operand_of(describer, member->arguments[1].tensor, rank, false);
    routine->bias = operand_of(describer, member_tensor(member, "bias"), 1, false);
    routine->groups = member_int(member, "groups", 1);
    routine->is_transposed = member_int(member, "transposed", false);
    if (!describer->fits || !convolution_is_proper(member))
        return false;
    for (int i = 0; i < rank - 2; i++) {
        routine->stride[i] = member_size(member, "stride", i, size_of(1)).value;
        routine->dilation[i] = member_size(member, "dilation", i, size_of(1)).value;
        int64_t before = routine->padding_before[i] = convolution_padding(member, i).value;
        int64_t span = (routine->right.sizes[2 + i] - 1) * routine->dilation[i];
        bool is_same = member_argument(member, "padding").kind == DATUM_STRING &&
                       routine->left.sizes[2 + i] == routine->result.sizes[2 + i];
        routine->padding_after[i] =
            is_same ? span - before
                    : before - (routine->is_transposed
                                    ? member_size(member, "output_padding", i, size_of(0)).value
                                    : 0);
    }
    return true;
}

static bool describe_attention(Describer *describer, const Member *member, Routine *routine)
{
    enum { RANK = 4 };
    routine->kind = ROUTINE_ATTENTION;
    routine->result = operand_of(describer, member->results[0].tensor, RANK, true);
    routine->left = operand_of(describer, member_tensor(member, "query"), RANK, false);
    routine->right = operand_of(describer, member_tensor(member, "key"), RANK, false);
    routine->values = operand_of(describer, member_tensor(member, "value"), RANK, false);
    routine->bias = operand_of(describer, member_tensor(member, "attn_mask"), RANK, false);
    routine->is_causal = member_int(member, "is_causal", false);
    if (!describer->fits || member_real(member, "dropout_p", 0) != 0)
        return false;
    routine->scale = member_real(member, "scale", 1 / sqrt((double)routine->left.sizes[3]));
    const int64_t *sizes = routine->result.sizes;
    int64_t scores[] = {sizes[0], sizes[1], sizes[2], routine->right.sizes[2]};
    int64_t shared[] = {sizes[0], MAX(routine->right.sizes[1], routine->values.sizes[1]),
                        scores[3]};
    return sizes[1] % shared[1] == 0 && broadcast(&routine->left, sizes, 2) &&
           broadcast(&routine->right, shared, 2) && broadcast(&routine->values, shared, 3) &&
           (!routine->bias.dtype || broadcast(&routine->bias, scores, RANK));
}

bool lower_routine(Lowering *lowering, const Member *member, bool binds, Routine *routine)
{
    if (!lowering->options.has_library || overload_work(member->overload) != WORK_PRODUCT)
        return false;
    Rule rule = member->overload->row->rule;
    Describer describer = {lowering, binds, true};
    const Graph *graph = lowering->ops->graph;
    *routine = (Routine){.is_packed = node_int_attribute(graph, member->node, "packed", 0),
                         .is_plain = node_int_attribute(graph, member->node, "plain", 0),
                         .allows_winograd = node_int_attribute(graph, member->node, "winograd", 0)};
    bool fits = (rule == RULE_CONVOLUTION ? describe_convolution
                 : rule == RULE_ATTENTION ? describe_attention
                                          : describe_product)(&describer, member, routine);
    const RoutineOperand *operands[] = {&routine->result, &routine->left, &routine->right,
                                        &routine->values, &routine->bias};
    for (int i = 0; i < COUNT_OF(operands); i++) {
        Dtype dtype = operands[i]->dtype;
        fits &= !dtype || dtype == DTYPE_FLOAT ||
                (dtype == DTYPE_BOOL && rule == RULE_ATTENTION && operands[i] == &routine->bias);
    }
    if (fits)
        routine_schedule(routine);
    return fits;
}
