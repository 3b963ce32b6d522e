#include "codegen/library/layout.h"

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

static RoutineOperand drop_repeats(const RoutineOperand *operand, int dense_rank)
{
    RoutineOperand dense = *operand;
    int64_t stride = 1;
    for (int i = dense.rank - 1; i >= 0; i--)
        if (i >= dense.rank - dense_rank || dense.strides[i] != 0) {
            dense.strides[i] = stride;
            stride *= dense.sizes[i];
        }
    return dense;
}

RoutineOperand layout_unrepeated(const RoutineOperand *operand)
{
    return drop_repeats(operand, 1);
}

RoutineOperand layout_matrices(const RoutineOperand *batch)
{
    return drop_repeats(batch, 2);
}
