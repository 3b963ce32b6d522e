/* The decompositions that take a loop to build. They may go by dtypes and ranks, but not by sizes.
 */
#pragma once

#include "analysis/graph/edit.h"
#include "ir/decomposition.h"
#include "ir/work.h"

Expansion split_einsum, split_recurrent;

/* For a node whose tensors have types. It gives the result out of place. */
Expansion split_complex;
/* The first complex dtype among its results and arguments, or DTYPE_UNKNOWN. */
Dtype split_complex_dtype(const Graph *graph, NodeId node);

/* What builds the row's decomposition, or NULL if it has none. */
static inline Expansion *split_function(const OpRow *row)
{
    static Expansion *const functions[] = {
        [EXPAND_EINSUM] = split_einsum, [EXPAND_RECURRENT] = split_recurrent};
    return row->decomposition ? decomposition_of_row : functions[row->expander];
}

/* Whether split-composites has a row of decompositions.def for the node. */
bool split_replaces(const Graph *graph, NodeId node);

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

/* `items` ends with a zero. */
static inline ValueId build_list(Builder builder, TypeKind kind, const ValueId *items)
{
    Context *context = builder.graph->context;
    return build_op(builder, "prim::ListConstruct", type_list(context, type_basic(context, kind)),
                    items);
}
