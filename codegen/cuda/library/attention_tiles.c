/* Attention and its gradients in Floats, as one launch of the kernel in tiles.cuh. It takes its
 * operands where and as they lie. */
#include "codegen/cuda/library/session.h"

enum { SIDE = 64, BLOCK = 256 };

static int64_t count_tasks(const RoutineOperand *heads)
{
    return heads->sizes[BATCH] * heads->sizes[HEAD] * ((heads->sizes[LENGTH] + SIDE - 1) / SIDE);
}

bool attention_run_tiles(const PreparedRoutine *prepared, const DeviceView *at)
{
    struct {
        Scoring scoring;
        DeviceView operands[9];
    } all = {attention_scoring(prepared, at),
             {at[OPERAND_LEFT], at[OPERAND_RIGHT], at[OPERAND_VALUES], at[OPERAND_RESULT],
              at[OPERAND_LOG_SUMS], at[OPERAND_ATTENDED], at[OPERAND_OF_RESULT],
              at[OPERAND_OF_KEYS], at[OPERAND_OF_VALUES]}};
    const Routine *routine = &prepared->routine;
    bool is_gradient = routine->kind == ROUTINE_ATTENTION_GRADIENT;
    int64_t tasks =
        count_tasks(&routine->left) + (is_gradient ? 2 * count_tasks(&routine->right) : 0);
    return kernel_launch(prepared->session, own_program_of(routine),
                         is_gradient ? "differentiate_tiles" : "attend_tiles", tasks * BLOCK,
                         (void *[]){&all});
}
