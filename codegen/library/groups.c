#include "codegen/library/groups.h"

#include <string.h>

static int64_t group_end(const RoutineOperand *ends, const void *data, int64_t group)
{
    int64_t place = group * ends->strides[0];
    return ends->dtype == DTYPE_INT ? ((const int32_t *)data)[place]
                                    : ((const int64_t *)data)[place];
}

bool groups_run(const PreparedRoutine *prepared, const Operands *at,
                bool (*multiply)(const PreparedRoutine *prepared, const Group *group))
{
    const RoutineOperand *ends = &prepared->routine.values, *left = &prepared->left.used,
                         *right = &prepared->right.used;
    bool splits_rows = right->rank == 3;
    int split = splits_rows ? 0 : 1;
    int64_t rows = left->sizes[0], columns = right->sizes[right->rank - 1], first = 0;
    for (int64_t i = 0; i < ends->sizes[0]; i++) {
        int64_t end = group_end(ends, at->values, i);
        if (end < first || end > left->sizes[split])
            return diagnose(prepared->session->diagnostic,
                            "the groups of a product must end in order, inside the matrix");
        Group group = {{at->result + (splits_rows ? first : i * rows) * columns,
                        at->left + first * left->strides[split],
                        at->right + (splits_rows ? i : first) * right->strides[0]},
                       splits_rows ? end - first : rows,
                       splits_rows ? left->sizes[1] : end - first};
        if (end == first)
            memset(group.at.result, 0, sizeof(float) * group.rows * columns);
        else if (!multiply(prepared, &group))
            return false;
        first = end;
    }
    if (splits_rows)
        memset(at->result + first * columns, 0, sizeof(float) * (rows - first) * columns);
    return true;
}
