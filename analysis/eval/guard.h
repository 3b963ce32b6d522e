/* The tests that PyTorch's guard nodes make of tensors. */
#pragma once

#include "analysis/eval/eval.h"

typedef enum {
    MISMATCH_NONE,
    MISMATCH_TYPE, /* not a tensor at all, or not known */
    MISMATCH_DTYPE,
    MISMATCH_DEVICE,
    MISMATCH_REQUIRES_GRAD,
    MISMATCH_RANK,
    MISMATCH_SIZE,
    MISMATCH_SYMBOL, /* two sizes that share a symbol differ */
    MISMATCH_STRIDE,
} MismatchKind;

typedef struct {
    MismatchKind kind;
    int input;     /* of the guard */
    int dimension; /* of a size or a stride; -1 where the layout as a whole is wrong */
    int first_input, first_dimension; /* where a symbol got its value */
} Mismatch;

/* The first thing that `type` says and `tensor` is not. A symbol matches any size. */
Mismatch guard_match_type(const Tensor *tensor, const TensorType *type);
/* Whether one input of a dynamic guard is laid out as the guard describes. */
Mismatch guard_match_striding(const Graph *graph, NodeId guard, int input, const Tensor *tensor);

/* Why a TypeCheck, RequiresGradCheck, TensorExprDynamicGuard or CudaFusionGuard refuses the values
 * that its inputs now have. The kind is MISMATCH_NONE if it lets them pass. */
Mismatch guard_check(const Evaluator *evaluator, NodeId guard);

/* How a dynamic guard describes one stride: S_ONE, S_CONT, S_TRAN_CONT or S_AS_ARG. */
const char *guard_describe_stride(const Tensor *tensor, int dimension);
