/* What a rule of the operator table works with.
 *
 * A rule reads its arguments by their names in the schema, and fills in `results`. The arguments
 * have been checked against the schema, so a Tensor is a tensor, but a number or a list may be
 * unknown. Reading such a one gives a harmless value and makes the step `blind`, and then whatever
 * the rule comes to is thrown away. So only the arguments that matter have to be known. */
#pragma once

#include "analysis/eval/internal.h"

enum { RESULT_LIMIT = 5 };

typedef struct {
    Evaluator *evaluator;
    Arena *arena;
    const Overload *overload;
    const Datum *arguments;
    Tensor *self; /* the first argument, if it is a tensor */

    /* What the tensor arguments pass on to a new tensor. */
    Device device;
    bool requires_grad, guessed;

    Datum results[RESULT_LIMIT];
    bool blind;
    const char *refusal; /* why PyTorch would raise */
} Step;

#define X(name, function) bool function(Step *step);
#include "ir/operator_rules.def"
#undef X

/* Runs `node` as that operator of the table on `arguments`. A list result is spread over the
 * node's outputs. */
bool eval_as(Evaluator *evaluator, NodeId node, OpKind kind, const Datum *arguments, int count);

/* Sizes under construction. There is room for one too many, which step_tensor refuses. */
typedef struct {
    int rank;
    Size sizes[RANK_LIMIT + 1];
} Shape;

static inline void shape_push(Shape *shape, Size size)
{
    if (shape->rank <= RANK_LIMIT)
        shape->sizes[shape->rank++] = size;
}

void shape_extend(Shape *shape, const Size *sizes, int count);
Shape shape_of(const Tensor *tensor);
bool shape_broadcast(Step *step, Shape *shape, const Size *sizes, int rank);

/* Both return false. */
bool step_refuse(Step *step, const char *format, ...) PRINTF_LIKE(2);
bool step_give_up(Step *step);
/* Refuses unless the two are equal. `what` is plural: "inner sizes". */
bool step_match(Step *step, Size a, Size b, const char *what);
/* Whether a list of that length may be made. If not, the step gives up. */
bool step_afford(Step *step, int64_t count);
/* Python's ==, for numbers, strings and flat lists of them. */
Tristate step_equal(Datum a, Datum b);
/* Whether the row's name starts so. */
bool step_is(const Step *step, const char *prefix);

/* An argument that the schema lacks reads as None. */
Datum step_argument(const Step *step, const char *name);
bool step_has(Step *step, const char *name); /* whether it is other than None */
Tensor *step_tensor_argument(const Step *step, const char *name); /* or NULL */
Size step_size(Step *step, const char *name, Size otherwise);
int64_t step_int(Step *step, const char *name, int64_t otherwise); /* a bool too */
Shape step_sizes(Step *step, const char *name);                    /* of an int or an int[] */
Shape step_read_sizes(Step *step, Datum datum);
/* A Tensor[] that is not empty, or NULL. */
const DatumList *step_tensors(Step *step, const char *name);
/* A dimension counted from the front, or -1 once it has refused. */
int step_wrap(Step *step, int64_t dim, int rank);
int step_dim(Step *step, const char *name, int rank);
/* Sets a bit for each dimension that the argument names. */
bool step_dim_set(Step *step, const char *name, int rank, uint64_t *set);
/* The `dtype` argument if there is one, else what the row's promotion makes of `source`. */
Dtype step_dtype(Step *step, Dtype source);
Device step_device(Step *step, Device otherwise);

/* A new contiguous tensor. */
Tensor *step_tensor(Step *step, Dtype dtype, const Size *sizes, int rank);
Datum step_size_list(Step *step, const Size *sizes, int count);
/* These set the first result, and return true. */
bool step_return(Step *step, Datum result);
bool step_return_tensor(Step *step, Tensor *result);
/* Every result gets the model's shape and strides: Long if it is named `indices`. */
bool step_return_each(Step *step, Tensor *model);
