/* Making and copying nodes, and reading constants and overloads off them. */
#pragma once

#include "ir/graph.h"

/* What a constant holds, as its type reads it. Unknown for any other value, and for a constant
 * that was not printed in full. The datum belongs to the literal: copy it before changing it. */
Datum value_constant(const Graph *graph, ValueId value);
bool value_constant_int(const Graph *graph, ValueId value, int64_t *number); /* or a bool */
/* Whether it is a constant int, float or bool with that value. */
bool value_is_number(const Graph *graph, ValueId value, double number);

/* NULL for an operator that the table lacks, or arguments that fit none of its rows. */
const Overload *node_overload(const Graph *graph, NodeId node);
/* The input that the schema calls `name`, or none. */
ValueId node_argument(const Graph *graph, NodeId node, const char *name);

/* Where new nodes go, and the node that they stand in for. */
typedef struct {
    Graph *graph;
    NodeId place, origin;
} Builder;

static inline Builder builder_before(Graph *graph, NodeId node)
{
    return (Builder){graph, node, node};
}

NodeId build_node(Builder builder, OpKind kind);
/* A node with one output. `inputs` ends with a zero, which BUILD supplies. */
ValueId build_op(Builder builder, const char *op, const Type *type, const ValueId *inputs);
#define BUILD(builder, op, type, ...) build_op(builder, op, type, (const ValueId[]){__VA_ARGS__, 0})
TypeKind datum_type_kind(Datum datum); /* TYPE_ANY if it is unknown */
/* Whether a datum can be written as a constant of `type`: all known, with no tensors. */
bool datum_fits_constant(Datum datum, const Type *type);
/* `type` may be NULL for None, a number, a string or a device. */
ValueId build_constant(Builder builder, Datum datum, const Type *type);
ValueId build_int(Builder builder, int64_t number);
ValueId build_int_list(Builder builder, const int64_t *numbers, int count);

/* Takes old values to their copies. One that it lacks stands for itself. Zeroed, it is ready. */
typedef struct {
    Map copies;
    bool keeps_names; /* for copies into another graph or subgraph */
} ValueMap;

void value_map_set(ValueMap *map, ValueId old, ValueId copy);
ValueId value_map_get(const ValueMap *map, ValueId old);
void value_map_free(ValueMap *map);

/* Copies a node of `from`, with all that it holds, to just before `place` in `to`. */
NodeId node_copy(Graph *to, NodeId place, const Graph *from, NodeId node, ValueMap *map);
/* Fills an empty block of `to` with a copy of one of `from`: parameters, nodes and results. */
void block_copy(Graph *to, BlockId empty, const Graph *from, BlockId block, ValueMap *map);
/* Puts the nodes of one of `node`'s blocks, or its subgraph, in its place, and removes it. The
 * block's parameters, if it has any, become the node's inputs. */
void node_inline(Graph *graph, NodeId node, BlockId block);
/* Sends the uses of a node's only output to `replacement`, and removes the node. */
void node_replace(Graph *graph, NodeId node, ValueId replacement);
