/* The graph: blocks of nodes in order, and the values that flow between them.
 *
 * Everything is an index into one of a few flat arrays. So ids are small integers, they are never
 * reused, a clone keeps them, and cloning is a handful of memcpys. A removed node stays in its
 * array, where a remark can still name it. Zero is "none" for every kind of id.
 *
 * A block runs from a head node, whose outputs are its parameters, to a tail node, whose inputs
 * are its results. So every value has a defining node, and every use has a user.
 *
 * A subgraph is a block too, one that sees nothing outside itself. A node that joins a fusion
 * group is moved there and keeps its id. */
#pragma once

#include "ir/diagnostic.h"
#include "ir/literal.h"
#include "ir/operator.h"

typedef int32_t NodeId, ValueId, BlockId, UseId;
typedef VEC(int32_t) IdList;

void id_list_sort_distinct(IdList *ids);

enum { NESTING_LIMIT = 200 }; /* of blocks, subgraphs, types and literals */

typedef struct {
    const char *name; /* interned */
    const Literal *value;
} Attribute;

typedef struct {
    int32_t start, count, capacity;
} Span;

typedef struct {
    const Operator *op;
    const Attribute *attributes; /* shared between copies, so replaced rather than changed */
    const char *scope;           /* the module path, or NULL */
    const char *location;        /* in the user's source, FILE:LINE:COLUMN, or NULL */
    const char *fx_name;         /* if it gave a tuple in FX, whose getitems are its outputs here */
    int64_t order;               /* grows along the block */
    BlockId block;               /* none once it is removed */
    NodeId previous, next;
    Span inputs, outputs;
    BlockId first_block, subgraph;
    NodeId origin;    /* the node that a pass made it from */
    int line, column; /* of its operator in the text that it was read from */
    uint16_t attribute_count;
    bool subgraph_missing; /* the dump names a subgraph, but left out its section */
} Node;

typedef struct {
    const Type *type;
    const char *name; /* without the %; unique in its graph or subgraph */
    /* Where FX text declared it with symbols, which a Type only numbers: its sizes and perhaps
     * strides, [s77, 8][8, 1]; or for an int, [2*s77]. Else NULL. */
    const char *symbolic;
    NodeId node;
    int index;
    UseId first_use;
    int use_count;
    bool is_weight;  /* an input of the graph that is a parameter, a buffer or a constant */
    bool is_state;   /* a weight that the graph writes to: see analysis/compile/states.h */
    bool needs_name; /* made by a pass: `name` is only a stem, or NULL */
} Value;

typedef struct {
    ValueId value;
    NodeId user;
    UseId previous, next; /* among the value's uses, in no order that a pass may rely on */
} Use;

typedef struct {
    NodeId owner, head, tail;
    BlockId next;
} Block;

/* What may share memory with a tensor input that is used, and is no weight. */
typedef enum { OVERLAP_ANYTHING, OVERLAP_SUCH_INPUTS, OVERLAP_NOTHING } Overlap;

typedef struct Graph {
    Context *context;
    const Source *source; /* what it was read from, or NULL */
    BlockId root;
    int64_t next_number; /* above every number that is a name, or ends one */
    Overlap overlap;     /* in the calls that it runs on */
    VEC(Node) nodes;
    VEC(Value) values;
    VEC(Use) uses;
    VEC(Block) blocks;
    IdList outputs;
} Graph;

Graph *graph_new(Context *context);
Graph *graph_clone(const Graph *graph);
void graph_free(Graph *graph);

/* Reading. The pointers are valid until something is added to the graph. */

static inline Node *graph_node(const Graph *graph, NodeId node)
{
    return &graph->nodes.items[node];
}

static inline Value *graph_value(const Graph *graph, ValueId value)
{
    return &graph->values.items[value];
}

static inline Block *graph_block(const Graph *graph, BlockId block)
{
    return &graph->blocks.items[block];
}

static inline OpKind node_kind(const Graph *graph, NodeId node)
{
    return graph_node(graph, node)->op->kind;
}

static inline const char *node_op_name(const Graph *graph, NodeId node)
{
    return graph_node(graph, node)->op->name;
}

static inline BlockId node_block(const Graph *graph, NodeId node)
{
    return graph_node(graph, node)->block;
}

static inline BlockId node_subgraph(const Graph *graph, NodeId node)
{
    return graph_node(graph, node)->subgraph;
}

static inline NodeId node_next(const Graph *graph, NodeId node)
{
    return graph_node(graph, node)->next;
}

static inline NodeId node_previous(const Graph *graph, NodeId node)
{
    return graph_node(graph, node)->previous;
}

static inline int node_input_count(const Graph *graph, NodeId node)
{
    return graph_node(graph, node)->inputs.count;
}

static inline ValueId node_input(const Graph *graph, NodeId node, int index)
{
    return graph->uses.items[graph_node(graph, node)->inputs.start + index].value;
}

static inline int node_output_count(const Graph *graph, NodeId node)
{
    return graph_node(graph, node)->outputs.count;
}

static inline ValueId node_output(const Graph *graph, NodeId node, int index)
{
    return graph->outputs.items[graph_node(graph, node)->outputs.start + index];
}

static inline NodeId block_head(const Graph *graph, BlockId block)
{
    return graph_block(graph, block)->head;
}

static inline NodeId block_tail(const Graph *graph, BlockId block)
{
    return graph_block(graph, block)->tail;
}

static inline NodeId block_owner(const Graph *graph, BlockId block)
{
    return graph_block(graph, block)->owner;
}

static inline int block_parameter_count(const Graph *graph, BlockId block)
{
    return node_output_count(graph, block_head(graph, block));
}

static inline ValueId block_parameter(const Graph *graph, BlockId block, int index)
{
    return node_output(graph, block_head(graph, block), index);
}

static inline int block_result_count(const Graph *graph, BlockId block)
{
    return node_input_count(graph, block_tail(graph, block));
}

static inline ValueId block_result(const Graph *graph, BlockId block, int index)
{
    return node_input(graph, block_tail(graph, block), index);
}

static inline const Type *value_type(const Graph *graph, ValueId value)
{
    return graph_value(graph, value)->type;
}

static inline const char *value_name(const Graph *graph, ValueId value)
{
    return graph_value(graph, value)->name;
}

static inline NodeId value_node(const Graph *graph, ValueId value)
{
    return graph_value(graph, value)->node;
}

static inline int value_use_count(const Graph *graph, ValueId value)
{
    return graph_value(graph, value)->use_count;
}

static inline bool value_is_tensor(const Graph *graph, ValueId value)
{
    return value_type(graph, value)->kind == TYPE_TENSOR;
}

static inline bool value_is_constant(const Graph *graph, ValueId value)
{
    return node_kind(graph, value_node(graph, value)) == PRIM_CONSTANT;
}

static inline NodeId use_user(const Graph *graph, UseId use)
{
    return graph->uses.items[use].user;
}

/* Which of its user's inputs it is. */
static inline int use_index(const Graph *graph, UseId use)
{
    return use - graph_node(graph, use_user(graph, use))->inputs.start;
}

BlockId node_child(const Graph *graph, NodeId node, int index); /* its block0, block1; or none */
const Literal *node_attribute(const Graph *graph, NodeId node, const char *name);
int64_t node_int_attribute(const Graph *graph, NodeId node, const char *name, int64_t otherwise);
const char *node_string_attribute(const Graph *graph, NodeId node, const char *name); /* or NULL */
Position node_position(const Graph *graph, NodeId node);
/* The node of the input that it descends from, which may be itself. */
NodeId node_first_origin(const Graph *graph, NodeId node);
bool node_has_uses(const Graph *graph, NodeId node);
/* The node itself, or the one around it that stands in `block`; or none. */
NodeId node_ancestor_in(const Graph *graph, NodeId node, BlockId block);
/* In the order of the text, across blocks. A node comes before what it holds. */
bool node_is_before(const Graph *graph, NodeId a, NodeId b);
/* The node whose subgraph it stands in, at any depth; or none. */
NodeId node_enclosing_group(const Graph *graph, NodeId node);
NodeId value_only_user(const Graph *graph, ValueId value); /* none unless it has one use */

/* The node after `node` in the order of the text, among all that `within` holds: a node's blocks
 * are entered, and its subgraph too if asked. Heads and tails are passed over. */
NodeId graph_walk(const Graph *graph, BlockId within, NodeId node, bool subgraphs);

/* The first two let the body remove or move the node that it is given. */
#define FOR_EACH_NODE(node, graph, block)                                        \
    for (NodeId node = node_next(graph, block_head(graph, block)), node##_next_; \
         (node##_next_ = node_next(graph, node)); node = node##_next_)
#define FOR_EACH_NODE_REVERSED(node, graph, block)                                       \
    for (NodeId node = node_previous(graph, block_tail(graph, block)), node##_previous_; \
         (node##_previous_ = node_previous(graph, node)); node = node##_previous_)
#define FOR_EACH_NODE_DEEP(node, graph, block, subgraphs)                                   \
    for (NodeId node = graph_walk(graph, block, block_head(graph, block), subgraphs); node; \
         node = graph_walk(graph, block, node, subgraphs))
#define FOR_EACH_BLOCK(block, graph, node)                            \
    for (BlockId block = graph_node(graph, node)->first_block; block; \
         block = graph_block(graph, block)->next)
#define FOR_EACH_INPUT(value, graph, node)                                                     \
    for (ValueId value##_index_ = 0, value; value##_index_ < node_input_count(graph, node) &&  \
                                            (value = node_input(graph, node, value##_index_)); \
         value##_index_++)
#define FOR_EACH_OUTPUT(value, graph, node)                                                     \
    for (ValueId value##_index_ = 0, value; value##_index_ < node_output_count(graph, node) &&  \
                                            (value = node_output(graph, node, value##_index_)); \
         value##_index_++)
/* The body may point the use that it is given at another value. */
#define FOR_EACH_USE(use, graph, value)                                 \
    for (UseId use = graph_value(graph, value)->first_use, use##_next_; \
         use && (use##_next_ = (graph)->uses.items[use].next, true); use = use##_next_)

/* Changing. Use lists and order keys are kept up to date. */

/* A node just before `place`. It takes its scope and location from `origin`, if there is one. */
NodeId node_new(Graph *graph, const Operator *op, NodeId place, NodeId origin);
void node_move_before(Graph *graph, NodeId node, NodeId place);
/* With whatever it holds. Its outputs must have no uses left. */
void node_remove(Graph *graph, NodeId node);

void node_add_input(Graph *graph, NodeId node, ValueId value);
void node_set_input(Graph *graph, NodeId node, int index, ValueId value);
void node_remove_input(Graph *graph, NodeId node, int index);
ValueId node_add_output(Graph *graph, NodeId node, const Type *type);
/* The value must have no uses left, or be adopted by another node. */
void node_remove_output(Graph *graph, NodeId node, int index);
/* Makes `node` the definer of a value that its old node has given up. */
void node_adopt_output(Graph *graph, NodeId node, ValueId value);
void node_set_attribute(Graph *graph, NodeId node, const char *name, const Literal *value);
void node_remove_attribute(Graph *graph, NodeId node, const char *name);
BlockId node_add_block(Graph *graph, NodeId node);
BlockId node_add_subgraph(Graph *graph, NodeId node);

void use_set_value(Graph *graph, UseId use, ValueId value);
void value_replace_uses(Graph *graph, ValueId old, ValueId replacement);
/* Has each defined where the other was. Their uses stay with them. */
void value_swap_definitions(Graph *graph, ValueId a, ValueId b);
/* Has it named after another value: %h.1 gives %h.27. */
void value_name_after(Graph *graph, ValueId value, ValueId model);

/* Names the values that have none yet, in the order of the text. Old names never change, so a
 * user's %6 is %6 at every stage, and a dump that is read back goes on with the same names. */
void graph_name_values(Graph *graph);
