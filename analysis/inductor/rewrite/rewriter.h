/* What the passes of this folder share: asking about values, matching, and building.
 *
 * They work on a functional graph of ATen's core operators, in which every argument is written out,
 * and any write to an input is a copy_ at the end. Inductor's rules count users, so what is dead is
 * removed just where Inductor removes it. */
#pragma once

#include "analysis/compile/compilation.h"
#include "analysis/compile/inductor_config.h"
#include "analysis/graph/edit.h"
#include "analysis/inductor/index/values.h"

/* A dense tensor's dimensions, the outermost first. Those of size 1 keep their places. */
typedef struct {
    int rank; /* 0 for any other value */
    int8_t dims[RANK_LIMIT];
} DimOrder;

typedef struct {
    Compilation *compilation;
    Graph *graph;
    InductorConfig config;
    Builder builder; /* before the node that is being visited */
    void *state;     /* the pass's own */

    Evaluator evaluator; /* holds what has been asked for so far */
    ValueTable table;    /* filled only if some type leaves a size open */
    bool has_table, has_failed;
    VEC(bool) is_stale;          /* by node: an input lies otherwise than it did */
    VEC(DimOrder) result_orders; /* as they were before the first such change */
} Rewriter;

void rewriter_begin(Rewriter *r, Compilation *compilation);
/* Brings the types up to date, and frees it. The caller gets each result laid out as in eager mode,
 * so one whose layout has changed is copied back. False if the graph could not run. */
bool rewriter_end(Rewriter *r);
/* Lets another pass change the graph, and its types, in the middle of this one. */
void rewriter_call_pass(Rewriter *r, bool (*pass)(Compilation *));

/* These visit the nodes that were there at the start, and still are. Inductor matches its patterns
 * from the last node to the first, and none on complex numbers. */
typedef void NodeRewrite(Rewriter *r, NodeId node);
void rewriter_walk(Rewriter *r, NodeRewrite *visit);
bool rewrite_in_order(Compilation *compilation, NodeRewrite *visit);
bool rewrite_patterns(Compilation *compilation, NodeRewrite *visit);

/* Going by the names in the input. AOTAutograd splits a graph for training after the joint passes.
 */
bool compilation_is_traced_by_aot(const Compilation *compilation);
bool compilation_is_training(const Compilation *compilation);
bool compilation_is_past_joint_passes(const Compilation *compilation);

/* Asking. */

Datum rewriter_datum(Rewriter *r, ValueId value);
/* Of anything else, a tensor with no dtype, dimensions or device. */
const Tensor *rewriter_tensor(Rewriter *r, ValueId value);
/* These hold whatever the symbols are. */
bool rewriter_same_sizes(Rewriter *r, ValueId a, ValueId b);
bool rewriter_same_layout(Rewriter *r, ValueId a, ValueId b); /* dtype, device and strides too */
bool rewriter_is_on_gpu(Rewriter *r, ValueId value);
/* A constant dimension of the tensor, or a list of just one, counted from 0. Else -1. */
int rewriter_dim(Rewriter *r, ValueId dim, ValueId tensor);

/* `name` is without its namespace. */
bool node_is_op(const Graph *graph, NodeId node, const char *name);
bool node_is_view(const Graph *graph, NodeId node);
bool node_is_pointwise(const Graph *graph, NodeId node); /* as PyTorch tags operators */
bool value_is_input(const Graph *graph, ValueId value);
bool value_is_none(const Graph *graph, ValueId value);
/* The tensor that owns its memory: itself, unless it is a view. */
ValueId value_base(const Graph *graph, ValueId value);
/* The list that it was taken from, and its place there; or none. */
ValueId value_list_of(const Graph *graph, ValueId item, int *index);
/* A flag for each value: whether the graph returns it, or a view of it. The caller frees them. */
bool *graph_returned_bases(const Graph *graph);

/* Matches as scanf reads: "sub(%, amax(%, _, 1))". Each % takes a ValueId *, which it fills in if
 * that is zero, and must equal otherwise. _ is anything, a number is that constant, and arguments
 * that are left out are anything. An inner operator must have one user, unless a * follows its
 * name. A match that fails fills nothing in. */
bool value_matches(const Graph *graph, ValueId value, const char *pattern, ...);
bool node_matches(const Graph *graph, NodeId node, const char *pattern, ...);

/* Building, at the builder's place. A name with no namespace is ATen's, and defaults are added. */

ValueId emit_op(Rewriter *r, const char *name, const ValueId *inputs); /* gives its first result */
#define EMIT(r, name, ...) emit_op(r, name, (const ValueId[]){__VA_ARGS__, 0})
ValueId emit_constant(Rewriter *r, Datum datum);
ValueId emit_int(Rewriter *r, int64_t number);
ValueId emit_list(Rewriter *r, const ValueId *items, int count);
/* None if some size is neither an input nor the size of one. */
ValueId emit_sizes(Rewriter *r, const Size *sizes, int count);
ValueId emit_cast(Rewriter *r, ValueId tensor,
                  Dtype dtype); /* or the tensor, if it has that dtype */
ValueId emit_scalar_tensor(Rewriter *r, ValueId number, Dtype dtype, Device device);
/* 0, 1, 2... along one dimension of a list of sizes, ready to broadcast over the rest.
 */
ValueId emit_places(Rewriter *r, ValueId sizes, int dim, Device device);
/* The same operator, on another first argument. */
ValueId emit_again(Rewriter *r, NodeId node, ValueId first);
void rewriter_type_new(Rewriter *r, NodeId node);

/* Sends the uses of `old` to `replacement`, and removes what is then dead. `what` is the remark. */
void rewriter_replace(Rewriter *r, ValueId old, ValueId replacement, const char *what);
/* The same, but its tensors stay though they be dead. They still hold their own inputs in place. */
void rewriter_bypass(Rewriter *r, ValueId old, ValueId replacement, const char *what);
void rewriter_set_input(Rewriter *r, NodeId node, int index, ValueId value);
/* Removes a node if nothing uses it and it changes nothing, and so on with its inputs. */
void rewriter_discard(Rewriter *r, NodeId node);
/* Removes one that may change something. */
void rewriter_remove(Rewriter *r, NodeId node);
