/* What a rule of the operator table works with.
 *
 * A rule reads its arguments by their names in the schema, and fills in `results`. The arguments
 * have been checked against the schema, so a Tensor is a tensor, but a number or a list may be
 * unknown. Reading such a one gives a harmless value and makes the call `blind`, and then whatever
 * the rule comes to is thrown away. So only the arguments that matter have to be known. */
#pragma once

#include "analysis/eval/internal.h"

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
} RuleCall;

#define X(name, function) bool function(RuleCall *call);
#include "ir/operator_rules.def"
#undef X

/* Runs `node` as that operator of the table on `arguments`. A list result is spread over the
 * node's outputs. */
bool eval_as(Evaluator *evaluator, NodeId node, OpKind kind, const Datum *arguments, int count);

/* Sizes under construction. There is room for one too many, which call_tensor refuses. */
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
bool shape_broadcast(RuleCall *call, Shape *shape, const Size *sizes, int rank);

/* Both return false. */
bool call_refuse(RuleCall *call, const char *format, ...) PRINTF_LIKE(2);
bool call_give_up(RuleCall *call);
/* Refuses unless the two are equal. `what` is plural: "inner sizes". */
bool call_match(RuleCall *call, Size a, Size b, const char *what);
/* Whether a list of that length may be made. If not, the rule gives up. */
bool call_afford(RuleCall *call, int64_t count);
/* Python's ==, for numbers, strings and flat lists of them. */
Tristate call_equal(Datum a, Datum b);
/* Whether the schema has an argument of that name. */
bool call_takes(const RuleCall *call, const char *name);

/* For an argument that the rule's schemas call by different names. */
static inline const char *call_name_at(const RuleCall *call, int place)
{
    return call->overload->parameters[place].name;
}

/* An argument that the schema lacks reads as None. */
Datum call_argument(const RuleCall *call, const char *name);
bool call_has(RuleCall *call, const char *name); /* whether it is other than None */
Tensor *call_tensor_argument(const RuleCall *call, const char *name); /* or NULL */
Size call_size(RuleCall *call, const char *name, Size otherwise);
int64_t call_int(RuleCall *call, const char *name, int64_t otherwise); /* a bool too */
Shape call_sizes(RuleCall *call, const char *name);                    /* of an int or an int[] */
Shape call_read_sizes(RuleCall *call, Datum datum);
/* A Tensor[] that is not empty, or NULL. */
const DatumList *call_tensors(RuleCall *call, const char *name);
/* A dimension counted from the front, or -1 once it has refused. */
int call_wrap(RuleCall *call, int64_t dim, int rank);
int call_dim(RuleCall *call, const char *name, int rank);
/* Sets a bit for each dimension that the argument names. */
bool call_dim_set(RuleCall *call, const char *name, int rank, uint64_t *set);
/* The `dtype` argument if there is one, else what the row's promotion makes of `source`. */
Dtype call_dtype(RuleCall *call, Dtype source);
Device call_device(RuleCall *call, Device otherwise);

/* A new contiguous tensor. */
Tensor *call_tensor(RuleCall *call, Dtype dtype, const Size *sizes, int rank);
Datum call_size_list(RuleCall *call, const Size *sizes, int count);
/* These set the first result, and return true. */
bool call_return(RuleCall *call, Datum result);
bool call_return_tensor(RuleCall *call, Tensor *result);
/* Every result gets the model's shape and strides: Long if it is named `indices`. */
bool call_return_each(RuleCall *call, Tensor *model);
