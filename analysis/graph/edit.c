#include "analysis/graph/edit.h"

#include "analysis/graph/effects.h"
#include "ir/work.h"

void rewrite_each(Graph *graph, BlockId block, void (*visit)(Graph *, NodeId, void *), void *state)
{
    FOR_EACH_NODE (node, graph, block) {
        FOR_EACH_BLOCK (inner, graph, node)
            rewrite_each(graph, inner, visit, state);
        visit(graph, node, state);
    }
}

void branch_remove_output(Graph *graph, NodeId branch, int index)
{
    FOR_EACH_BLOCK (block, graph, branch)
        node_remove_input(graph, block_tail(graph, block), index);
    node_remove_output(graph, branch, index);
}

void loop_remove_carried(Graph *graph, NodeId loop, int index)
{
    BlockId body = node_child(graph, loop, 0);
    node_remove_input(graph, block_tail(graph, body), index + 1);
    node_remove_output(graph, block_head(graph, body), index + 1);
    node_remove_input(graph, loop, index + 2);
    node_remove_output(graph, loop, index);
}

typedef struct {
    Map seen;
    NodeId last; /* of the pool so far */
    bool (*is_pinned)(void *, ValueId);
    void *state;
} Pool;

static void pool_constant(Graph *graph, NodeId node, void *state)
{
    Pool *pool = state;
    if (node_kind(graph, node) != PRIM_CONSTANT)
        return;
    ValueId value = node_output(graph, node, 0);
    const void *key[] = {value_type(graph, value), node_attribute(graph, node, "value")};
    if (graph_node(graph, node)->attribute_count != (key[1] != NULL) ||
        (pool->is_pinned && pool->is_pinned(pool->state, value)))
        return;
    MapEntry *entry = map_insert(&pool->seen, key, sizeof key);
    if (entry->number) {
        node_replace(graph, node, (ValueId)entry->number);
        return;
    }
    entry->number = value;
    node_move_before(graph, node, node_next(graph, pool->last));
    pool->last = node;
}

void constants_pool(Graph *graph, BlockId top, bool (*is_pinned)(void *, ValueId), void *state)
{
    Pool pool = {.last = block_head(graph, top), .is_pinned = is_pinned, .state = state};
    rewrite_each(graph, top, pool_constant, &pool);
    map_free(&pool.seen);
}

bool value_constant_index(const Graph *graph, ValueId value, int count, int *index)
{
    int64_t number = 0;
    if (!value_constant_int(graph, value, &number) || number < -count || number >= count)
        return false;
    *index = (int)(number < 0 ? number + count : number);
    return true;
}

void unpack_forward(Graph *graph, NodeId unpack, NodeId construct)
{
    int count = node_output_count(graph, unpack);
    if (!construct || node_input_count(graph, construct) != count)
        return;
    for (int i = 0; i < count; i++)
        value_replace_uses(graph, node_output(graph, unpack, i), node_input(graph, construct, i));
    node_remove(graph, unpack);
}

bool node_serves_only(const Graph *graph, NodeId node, NodeId user)
{
    FOR_EACH_OUTPUT (output, graph, node) {
        FOR_EACH_USE (use, graph, output) {
            if (use_user(graph, use) != user)
                return false;
        }
    }
    return true;
}

const Type *profile_type(const Graph *graph, NodeId profile)
{
    const Literal *literal = node_attribute(graph, profile, "profiled_type");
    return literal && literal->type_count == 1 ? literal->types[0]
                                               : value_type(graph, node_output(graph, profile, 0));
}

int value_list_length(const Graph *graph, ValueId list)
{
    Datum constant = value_constant(graph, list);
    NodeId built = value_made_by(graph, list, PRIM_LIST_CONSTRUCT);
    return constant.kind == DATUM_LIST ? constant.list->count
           : built                     ? node_input_count(graph, built)
                                       : -1;
}

ValueId build_broadcast_sizes(Builder builder, const IdList *tensors)
{
    Context *context = builder.graph->context;
    const Type *type = type_list(context, type_basic(context, TYPE_INT));
    ValueId sizes = 0;
    FOR_EACH (tensor, tensors) {
        ValueId more = BUILD(builder, "aten::size", type, *tensor);
        sizes = sizes ? BUILD(builder, "prim::BroadcastSizes", type, sizes, more) : more;
    }
    return sizes;
}

void node_hand_over(Graph *graph, NodeId node, const ValueId *replacements, int count)
{
    for (int i = 0; i < count; i++) {
        ValueId old = node_output(graph, node, i);
        bool is_new = graph_node(graph, value_node(graph, replacements[i]))->origin == node;
        value_replace_uses(graph, is_new ? replacements[i] : old, is_new ? old : replacements[i]);
        if (is_new)
            value_swap_definitions(graph, replacements[i], old);
    }
    node_remove(graph, node);
}

ValueId build_cast(Builder builder, ValueId tensor, Dtype dtype)
{
    ValueId no = build_constant(builder, datum_bool(false), NULL);
    return BUILD(builder, "aten::to", type_basic(builder.graph->context, TYPE_TENSOR), tensor,
                 build_int(builder, dtype_code(dtype)), no, no,
                 build_constant(builder, datum_none(), NULL));
}

bool node_writes_tensors(const Graph *graph, NodeId node)
{
    ValueId written = node_written_input(graph, node);
    return (written && value_is_tensor(graph, written)) || node_written_lists(graph, node) ||
           node_updated_inputs(graph, node) || node_is_foreign(graph, node);
}

bool graph_is_still_between(const Graph *graph, NodeId earlier, NodeId later)
{
    enum { REACH = 256 }; /* which keeps a pass linear */
    if (node_block(graph, earlier) != node_block(graph, later))
        return false;
    for (int steps = 0; earlier != later; earlier = node_next(graph, earlier)) {
        if (steps++ == REACH || graph_node(graph, earlier)->first_block ||
            node_subgraph(graph, earlier) || node_writes_tensors(graph, earlier))
            return false;
    }
    return true;
}

bool graph_writes_tensors(const Graph *graph)
{
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        if (node_writes_tensors(graph, node))
            return true;
    }
    return false;
}

/* It takes a last dimension of stride 1. */
static bool resizes_elements(const Graph *graph, NodeId node, const Overload *overload)
{
    int64_t code = 0;
    if (overload->row->rule != RULE_VIEW_DTYPE)
        return false;
    Dtype from = value_type(graph, node_input(graph, node, 0))->tensor.dtype;
    return !from || !value_constant_int(graph, node_input(graph, node, 1), &code) ||
           dtype_size(from) != dtype_size(dtype_from_code(code));
}

bool graph_observes_layout(const Graph *graph)
{
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        const Overload *overload = node_overload(graph, node);
        if (overload && (overload->row->rule == RULE_AS_STRIDED ||
                         overload->row->property >= PROPERTY_STRIDES ||
                         resizes_elements(graph, node, overload)))
            return true;
    }
    return false;
}
