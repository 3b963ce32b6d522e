/* The decompositions that take a loop to build. They may go by dtypes and ranks, but not by sizes.
 */
#pragma once

#include "analysis/graph/edit.h"
#include "ir/work.h"

/* Each builds the value that is to stand for the first result of the builder's origin, or gives
 * none. One that gives it has seen to the uses of any other results. */
ValueId split_einsum(Builder builder);
ValueId split_recurrent(Builder builder, bool is_lstm);

static inline ValueId split_argument(Builder builder, const char *name)
{
    return node_argument(builder.graph, builder.origin, name);
}

/* A tensor operator, whose type infer-types will find. */
#define BUILD_TENSOR(builder, op, ...) \
    BUILD(builder, op, type_basic((builder).graph->context, TYPE_TENSOR), __VA_ARGS__)

static inline ValueId build_size(Builder builder, ValueId tensor, int dim)
{
    return BUILD(builder, "aten::size", type_basic(builder.graph->context, TYPE_INT), tensor,
                 build_int(builder, dim));
}

static inline ValueId build_transpose(Builder builder, ValueId tensor, int a, int b)
{
    ValueId first = build_int(builder, a);
    return BUILD_TENSOR(builder, "aten::transpose", tensor, first, build_int(builder, b));
}

static inline ValueId build_unsqueeze(Builder builder, ValueId tensor, int dim)
{
    return BUILD_TENSOR(builder, "aten::unsqueeze", tensor, build_int(builder, dim));
}

/* `items` ends with a zero. */
static inline ValueId build_list(Builder builder, TypeKind kind, const ValueId *items)
{
    Context *context = builder.graph->context;
    return build_op(builder, "prim::ListConstruct", type_list(context, type_basic(context, kind)),
                    items);
}
