/* Loop unrolling. A short counted loop becomes straight code. Any other repeats its body eight
 * times, and a copy of the loop runs the trips that are left over. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/edit.h"

enum { BODY_LIMIT = 32, FULL_UNROLL_BELOW = 64, UNROLL_FACTOR = 8 };

static bool is_small_counted_loop(const Graph *graph, NodeId node)
{
    if (node_kind(graph, node) != PRIM_LOOP)
        return false;
    BlockId body = node_child(graph, node, 0);
    int size = 0;
    FOR_EACH_NODE_DEEP (inner, graph, body, false) {
        size += node_kind(graph, inner) != PRIM_CONSTANT && node_kind(graph, inner) != PRIM_PROFILE;
        if (size > BODY_LIMIT)
            return false;
    }
    return value_is_number(graph, node_input(graph, node, 1), 1) &&
           value_is_number(graph, block_result(graph, body, 0), 1);
}

/* Has the loop carry its counter, so that copies of the body need not be told their number. */
static void carry_counter(Graph *graph, NodeId loop)
{
    BlockId body = node_child(graph, loop, 0);
    const Type *type = type_basic(graph->context, TYPE_INT);
    node_add_input(graph, loop, build_int(builder_before(graph, loop), 0));
    node_add_output(graph, loop, type);
    ValueId counter = node_add_output(graph, block_head(graph, body), type);
    value_replace_uses(graph, block_parameter(graph, body, 0), counter);
    Builder at_end = {graph, block_tail(graph, body), loop};
    ValueId one = build_int(at_end, 1);
    node_add_input(graph, block_tail(graph, body), BUILD(at_end, "aten::add", type, counter, one));
}

/* Copies the body before `place` again and again, taking `carried` from one copy to the next. */
static void repeat_body(Graph *graph, BlockId body, int64_t times, NodeId place, IdList *carried)
{
    for (int64_t trip = 0; trip < times; trip++) {
        ValueMap map = {0};
        for (int i = 0; i < carried->count; i++)
            value_map_set(&map, block_parameter(graph, body, i + 1), carried->items[i]);
        FOR_EACH_NODE (node, graph, body)
            node_copy(graph, place, graph, node, &map);
        for (int i = 0; i < carried->count; i++)
            carried->items[i] = value_map_get(&map, block_result(graph, body, i + 1));
        value_map_free(&map);
    }
}

static void unroll_fully(Graph *graph, NodeId loop, int64_t trips, IdList *carried)
{
    for (int i = 0; i < node_output_count(graph, loop); i++)
        vec_push(carried, node_input(graph, loop, i + 2));
    repeat_body(graph, node_child(graph, loop, 0), trips, loop, carried);
    for (int i = 0; i < carried->count; i++)
        value_replace_uses(graph, node_output(graph, loop, i), carried->items[i]);
    node_remove(graph, loop);
}

/* The wide loop is new, and the old one stays behind it for the remainder. */
static void unroll_partly(Graph *graph, NodeId loop, IdList *carried)
{
    Builder builder = builder_before(graph, loop);
    const Type *type = type_basic(graph->context, TYPE_INT);
    ValueId trips = node_input(graph, loop, 0), always = node_input(graph, loop, 1);
    ValueId factor = build_int(builder, UNROLL_FACTOR);
    ValueId wide_trips = BUILD(builder, "aten::__round_to_zero_floordiv", type, trips, factor);
    ValueId covered = BUILD(builder, "aten::mul", type, wide_trips, factor);
    node_set_input(graph, loop, 0, BUILD(builder, "aten::sub", type, trips, covered));

    NodeId wide = build_node(builder, PRIM_LOOP);
    BlockId body = node_add_block(graph, wide);
    node_add_input(graph, wide, wide_trips);
    node_add_input(graph, wide, always);
    node_add_output(graph, block_head(graph, body), type);
    FOR_EACH_OUTPUT (output, graph, loop) {
        int place = graph_value(graph, output)->index + 2;
        vec_push(carried,
                 node_add_output(graph, block_head(graph, body), value_type(graph, output)));
        node_add_input(graph, wide, node_input(graph, loop, place));
        node_set_input(graph, loop, place, node_add_output(graph, wide, value_type(graph, output)));
        value_name_after(graph, vec_last(carried), output);
        value_name_after(graph, node_input(graph, loop, place), output);
    }
    repeat_body(graph, node_child(graph, loop, 0), UNROLL_FACTOR, block_tail(graph, body), carried);
    node_add_input(graph, block_tail(graph, body), always);
    FOR_EACH (value, carried)
        node_add_input(graph, block_tail(graph, body), *value);
}

static void visit(Graph *graph, NodeId node, void *state)
{
    (void)state;
    if (!is_small_counted_loop(graph, node))
        return;
    if (value_use_count(graph, block_parameter(graph, node_child(graph, node, 0), 0)))
        carry_counter(graph, node);
    IdList carried = {0};
    int64_t trips = 0;
    if (value_constant_int(graph, node_input(graph, node, 0), &trips) && trips < FULL_UNROLL_BELOW)
        unroll_fully(graph, node, trips, &carried);
    else
        unroll_partly(graph, node, &carried);
    vec_free(&carried);
}

bool pass_unroll(Compilation *compilation)
{
    rewrite_each(compilation->graph, compilation->graph->root, visit, NULL);
    return true;
}
