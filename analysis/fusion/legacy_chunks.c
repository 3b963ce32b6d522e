#include "analysis/fusion/legacy_chunks.h"

#include "analysis/fusion/group.h"
#include "analysis/fusion/legacy_rules.h"
#include "analysis/graph/edit.h"

/* Each move copies an operator once a piece, and a kernel takes few pieces anyway. */
enum { PIECE_LIMIT = 1024 };

bool node_is_chunk(const Graph *graph, NodeId node)
{
    return node_kind(graph, node) == PRIM_CONSTANT_CHUNK ||
           node_kind(graph, node) == PRIM_BROADCASTING_CHUNK;
}

static int piece_count(const Graph *graph, NodeId chunk)
{
    return node_output_count(graph, chunk) / node_input_count(graph, chunk);
}

static ValueId piece_of(const Graph *graph, NodeId chunk, int input, int piece, int pieces)
{
    return node_output(graph, chunk, input * pieces + piece);
}

static bool can_pass(Fuser *fuser, NodeId chunk, ValueId whole)
{
    const Graph *graph = fuser->graph;
    NodeId maker = value_node(graph, whole);
    if (node_block(graph, maker) != node_block(graph, chunk) ||
        node_output_count(graph, maker) != 1 ||
        !(fuser_owns(fuser, maker) || verdict_allows(legacy_check_map(graph, maker))))
        return false;
    FOR_EACH_USE (use, graph, whole) {
        NodeId user = use_user(graph, use);
        if (user != chunk &&
            (node_kind(graph, user) != ATEN_SIZE || node_input_count(graph, user) != 1))
            return false;
    }
    return !fuser->reorder.aliases.any_writes ||
           verdict_allows(reorder_check(&fuser->reorder, maker, chunk));
}

/* The place of `operand` among the chunk's inputs, where it is added if need be. */
static int chunk_operand(Graph *graph, NodeId chunk, ValueId operand, int pieces)
{
    int count = node_input_count(graph, chunk);
    for (int i = 0; i < count; i++) {
        if (node_input(graph, chunk, i) == operand)
            return i;
    }
    TensorType type = value_type(graph, node_output(graph, chunk, 0))->tensor;
    type.dtype = value_type(graph, operand)->tensor.dtype;
    const Type *piece =
        type.dtype ? type_coarse(graph->context, &type) : type_basic(graph->context, TYPE_TENSOR);
    node_add_input(graph, chunk, operand);
    for (int i = 0; i < pieces; i++)
        node_add_output(graph, chunk, piece);
    return count;
}

/* What still uses the result of a pointwise operator asks for its sizes, which its operands tell.
 */
static void measure_operands(Graph *graph, NodeId maker)
{
    IdList operands = {0};
    FOR_EACH_INPUT (input, graph, maker) {
        if (value_is_tensor(graph, input))
            vec_push(&operands, input);
    }
    FOR_EACH_USE (use, graph, node_output(graph, maker, 0)) {
        NodeId user = use_user(graph, use);
        node_replace(graph, user, build_broadcast_sizes(builder_before(graph, user), &operands));
    }
    vec_free(&operands);
}

static void pass_operator(Graph *graph, NodeId chunk, int index)
{
    NodeId maker = value_node(graph, node_input(graph, chunk, index));
    NodeId place = node_next(graph, chunk);
    int pieces = piece_count(graph, chunk);
    graph_node(graph, chunk)->op = operator_of(graph->context, PRIM_BROADCASTING_CHUNK);
    for (int i = 0; i < pieces; i++) {
        NodeId copy = node_new(graph, graph_node(graph, maker)->op, place, maker);
        FOR_EACH_INPUT (input, graph, maker) {
            int operand =
                value_is_tensor(graph, input) ? chunk_operand(graph, chunk, input, pieces) : -1;
            node_add_input(graph, copy,
                           operand < 0 ? input : piece_of(graph, chunk, operand, i, pieces));
        }
        ValueId piece = piece_of(graph, chunk, index, i, pieces);
        value_swap_definitions(graph, piece,
                               node_add_output(graph, copy, value_type(graph, piece)));
    }
    for (int i = 0; i < pieces; i++)
        node_remove_output(graph, chunk, index * pieces);
    node_remove_input(graph, chunk, index);
    measure_operands(graph, maker);
    node_remove(graph, maker);
}

/* New values have no place in the alias analysis, which only matters where something is written. */
static void refresh_aliases(Fuser *fuser)
{
    if (!fuser->reorder.aliases.any_writes)
        return;
    reorder_end(&fuser->reorder);
    reorder_begin(&fuser->reorder, fuser->graph, compilation_alias_view(fuser->compilation));
}

bool chunk_distribute(Fuser *fuser, NodeId consumer, NodeId chunk)
{
    Graph *graph = fuser->graph;
    if (!node_is_chunk(graph, chunk) || node_block(graph, chunk) != node_block(graph, consumer) ||
        node_output_count(graph, chunk) > PIECE_LIMIT || !node_serves_only(graph, chunk, consumer))
        return false;
    for (int i = 0; i < node_input_count(graph, chunk); i++) {
        ValueId whole = node_input(graph, chunk, i);
        if (!can_pass(fuser, chunk, whole))
            continue;
        if (fuser_owns(fuser, value_node(graph, whole)))
            group_dissolve(graph, value_node(graph, whole));
        pass_operator(graph, chunk, i);
        refresh_aliases(fuser);
        return true;
    }
    return false;
}

static void spell_out(Graph *graph, NodeId chunk)
{
    Context *context = graph->context;
    const Type *tensor = type_basic(context, TYPE_TENSOR), *tensors = type_list(context, tensor);
    Builder builder = builder_before(graph, chunk);
    NodeId list = build_node(builder, PRIM_LIST_CONSTRUCT);
    FOR_EACH_INPUT (input, graph, chunk)
        node_add_input(graph, list, input);
    ValueId operands = node_add_output(graph, list, tensors);
    ValueId broadcast = BUILD(builder, "aten::broadcast_tensors", tensors, operands);
    NodeId unpack = build_node(builder, PRIM_LIST_UNPACK);
    node_add_input(graph, unpack, broadcast);
    int pieces = piece_count(graph, chunk);
    for (int input = 0; input < node_input_count(graph, chunk); input++) {
        NodeId plain = build_node(builder, PRIM_CONSTANT_CHUNK);
        node_set_attribute(graph, plain, "chunks", node_attribute(graph, chunk, "chunks"));
        node_set_attribute(graph, plain, "dim", node_attribute(graph, chunk, "dim"));
        node_add_input(graph, plain, node_add_output(graph, unpack, tensor));
        for (int i = 0; i < pieces; i++) {
            ValueId piece = piece_of(graph, chunk, input, i, pieces);
            value_swap_definitions(graph, piece,
                                   node_add_output(graph, plain, value_type(graph, piece)));
        }
    }
    node_remove(graph, chunk);
}

/* A chunk gives views, so no write stands in the way of moving it. */
static bool take_a_chunk(Graph *graph, NodeId group)
{
    NodeId latest = 0;
    FOR_EACH_INPUT (input, graph, group) {
        NodeId chunk = value_made_by(graph, input, PRIM_CONSTANT_CHUNK);
        if (chunk && node_block(graph, chunk) == node_block(graph, group) &&
            node_output_count(graph, chunk) > 1 && node_serves_only(graph, chunk, group) &&
            (!latest || node_is_before(graph, latest, chunk)))
            latest = chunk;
    }
    if (latest) {
        node_move_before(graph, latest, group);
        group_absorb(graph, group, latest);
    }
    return latest;
}

void chunks_settle(Fuser *fuser, BlockId block)
{
    Graph *graph = fuser->graph;
    bool any = false;
    FOR_EACH_NODE (node, graph, block) {
        if (node_kind(graph, node) == PRIM_BROADCASTING_CHUNK) {
            spell_out(graph, node);
            any = true;
        }
    }
    FOR_EACH_NODE (node, graph, block) {
        while (fuser_owns(fuser, node) && take_a_chunk(graph, node))
            continue;
    }
    if (any)
        refresh_aliases(fuser);
}
