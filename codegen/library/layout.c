#include "codegen/library/layout.h"

#include <string.h>

int64_t layout_span(const RoutineOperand *operand)
{
    return layout_offset(operand, operand->rank, operand_count(operand) - 1) + 1;
}

int64_t layout_offset(const RoutineOperand *operand, int rank, int64_t index)
{
    int64_t offset = 0;
    for (int i = rank - 1; i >= 0; i--) {
        offset += index % operand->sizes[i] * operand->strides[i];
        index /= operand->sizes[i];
    }
    return offset;
}

bool layout_strides_match(const RoutineOperand *a, const RoutineOperand *b)
{
    for (int i = 0; i < a->rank; i++)
        if (a->sizes[i] > 1 && a->strides[i] != b->strides[i])
            return false;
    return true;
}

bool layout_is_dense(const RoutineOperand *operand)
{
    for (int64_t covered = 1; covered < operand_count(operand);) {
        int next = 0;
        while (next < operand->rank &&
               (operand->sizes[next] == 1 || operand->strides[next] != covered))
            next++;
        if (next == operand->rank)
            return false;
        covered *= operand->sizes[next];
    }
    return true;
}

RoutineOperand layout_dense(const RoutineOperand *operand, int innermost)
{
    RoutineOperand dense = *operand;
    int64_t stride = dense.sizes[innermost];
    dense.strides[innermost] = 1;
    for (int i = dense.rank - 1; i >= 0; i--)
        if (i != innermost) {
            dense.strides[i] = stride;
            stride *= dense.sizes[i];
        }
    return dense;
}

void layout_normalise(RoutineOperand *operand)
{
    RoutineOperand given = *operand;
    memset(operand, 0, sizeof *operand);
    if (!layout_is_given(&given))
        return;
    operand->dtype = given.dtype;
    operand->buffer = given.buffer;
    operand->rank = given.rank;
    for (int i = 0; i < given.rank; i++) {
        operand->sizes[i] = given.sizes[i];
        operand->strides[i] = given.sizes[i] > 1 ? given.strides[i] : 0;
    }
}

static void normalise_operand(RoutineOperand *key, const RoutineOperand *operand)
{
    *key = *operand;
    layout_normalise(key);
}

/* Field by field, because the padding between them is part of the key too. */
void layout_key(Routine *key, const Routine *routine)
{
    memset(key, 0, sizeof *key);
    key->kind = routine->kind;
    normalise_operand(&key->result, &routine->result);
    normalise_operand(&key->left, &routine->left);
    normalise_operand(&key->right, &routine->right);
    normalise_operand(&key->bias, &routine->bias);
    normalise_operand(&key->values, &routine->values);
    key->is_packed = routine->is_packed;
    for (int i = 0; i < SPATIAL_LIMIT; i++) {
        key->stride[i] = routine->stride[i];
        key->dilation[i] = routine->dilation[i];
        key->padding_before[i] = routine->padding_before[i];
        key->padding_after[i] = routine->padding_after[i];
    }
    key->groups = routine->groups;
    key->is_transposed = routine->is_transposed;
    key->scale = routine->scale;
    key->is_causal = routine->is_causal;
    key->is_plain = routine->is_plain;
    key->tactics.method = routine->tactics.method;
    key->tactics.width = routine->tactics.width;
    key->tactics.depth = routine->tactics.depth;
    key->tactics.shares_columns = routine->tactics.shares_columns;
}
