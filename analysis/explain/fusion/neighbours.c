#include "analysis/explain/fusion/neighbours.h"

#include "analysis/fusion/group.h"
#include "analysis/graph/effects.h"

typedef bool Test(const FusionReport *report, NodeId node);

static bool is_fusible(const FusionReport *report, NodeId node)
{
    const Unfused *entry = fusion_entry(report, node);
    return report->standings[node].group ||
           (entry && entry->acceptable && report->traffic.nodes[node].moved > 0);
}

static bool is_operator(const FusionReport *report, NodeId node)
{
    return node_is_tensor_operator(report->compilation.graph, node);
}

static NodeId maker_among_inputs(const FusionReport *report, NodeId node, Test *test)
{
    const Graph *graph = report->compilation.graph;
    FOR_EACH_INPUT (input, graph, node) {
        NodeId maker = value_maker(graph, input);
        if (node_kind(graph, maker) == PRIM_LIST_CONSTRUCT)
            maker = maker_among_inputs(report, maker, test);
        if (maker && type_holds_tensors(value_type(graph, input)) && test(report, maker))
            return maker;
    }
    return 0;
}

/* The first to use the value below `start`. */
static NodeId first_user(const FusionReport *report, ValueId value, NodeId start, Test *test)
{
    enum { USE_LIMIT = 256 }; /* a value with more has no one user worth naming */
    const Graph *graph = report->compilation.graph;
    NodeId first = 0;
    if (!value || value_use_count(graph, value) > USE_LIMIT)
        return 0;
    FOR_EACH_USE (use, graph, value) {
        NodeId user = value_user_within(graph, value, use_user(graph, use));
        if (test(report, user) && node_is_before(graph, start, user) &&
            (!first || node_is_before(graph, user, first)))
            first = user;
    }
    return first;
}

static NodeId user_of_results(const FusionReport *report, NodeId node, Test *test)
{
    const Graph *graph = report->compilation.graph;
    NodeId user = first_user(report, node_written_input(graph, node), node, test);
    FOR_EACH_OUTPUT (output, graph, node)
        user = user ? user : first_user(report, output, node, test);
    return user;
}

NodeId neighbour_before(const FusionReport *report, NodeId node)
{
    return maker_among_inputs(report, node, is_fusible);
}

NodeId neighbour_after(const FusionReport *report, NodeId node)
{
    return user_of_results(report, node, is_fusible);
}

static bool is_refused(const FusionReport *report, NodeId node)
{
    const Unfused *entry = fusion_entry(report, node);
    return entry && !entry->acceptable && entry->kind == CAUSE_NOTABLE;
}

NodeId neighbour_refused(const FusionReport *report, NodeId node)
{
    NodeId after = user_of_results(report, node, is_refused);
    return after ? after : maker_among_inputs(report, node, is_refused);
}

/* A loop's first result is its condition, which has no output. */
static int result_offset(const Graph *graph, NodeId owner)
{
    return node_kind(graph, owner) == PRIM_LOOP;
}

static bool is_control_flow(const Graph *graph, NodeId node)
{
    return node_kind(graph, node) == PRIM_IF || node_kind(graph, node) == PRIM_LOOP;
}

NodeId neighbour_across(const FusionReport *report, NodeId node)
{
    const Graph *graph = report->compilation.graph;
    FOR_EACH_INPUT (input, graph, node) {
        NodeId owner = value_node(graph, input);
        if (!is_control_flow(graph, owner))
            continue;
        FOR_EACH_BLOCK (block, graph, owner) {
            int index = graph_value(graph, input)->index + result_offset(graph, owner);
            NodeId maker = value_maker(graph, block_result(graph, block, index));
            if (is_fusible(report, maker))
                return maker;
        }
    }
    BlockId block = node_block(graph, node);
    NodeId owner = block_owner(graph, block);
    FOR_EACH_USE (use, graph, node_output(graph, node, 0)) {
        int index = use_index(graph, use) - result_offset(graph, owner);
        if (use_user(graph, use) == block_tail(graph, block) && is_control_flow(graph, owner) &&
            index >= 0)
            return first_user(report, node_output(graph, owner, index), owner, is_fusible);
    }
    return 0;
}

void neighbours_print(const FusionReport *report, NodeId node, Buffer *out)
{
    const Graph *graph = report->compilation.graph;
    NodeId before = maker_among_inputs(report, node, is_operator);
    NodeId after = user_of_results(report, node, is_operator);
    if (before && after)
        buffer_printf(out, ", between %s and %s", node_op_name(graph, before),
                      node_op_name(graph, after));
    else if (before || after)
        buffer_printf(out, ", %s %s", before ? "after" : "before",
                      node_op_name(graph, before ? before : after));
}

NodeId node_kernel(const Graph *graph, NodeId node)
{
    NodeId group = node_enclosing_group(graph, node);
    return group && node_is_fusion_group(graph, group) ? group : node;
}

static bool set_has(const Map *set, NodeId node)
{
    return map_find(set, &node, sizeof node);
}

static NodeId refused_on_path(const FusionReport *report, NodeId first, NodeId last)
{
    enum { DISTANCE_LIMIT = 200 };
    const Graph *graph = report->compilation.graph;
    Map follows = {0}, leads = {0};
    NodeId node = first, found = 0;
    map_insert(&follows, &first, sizeof first);
    for (int distance = 0; node != last && distance < DISTANCE_LIMIT; distance++) {
        node = node_next(graph, node);
        FOR_EACH_INPUT (input, graph, node) {
            if (set_has(&follows, value_node(graph, input)))
                map_insert(&follows, &node, sizeof node);
        }
    }
    for (map_insert(&leads, &last, sizeof last); node != first; node = node_previous(graph, node)) {
        if (!set_has(&leads, node) || !set_has(&follows, node))
            continue;
        FOR_EACH_INPUT (input, graph, node)
            map_insert(&leads, &graph_value(graph, input)->node, sizeof node);
        const Unfused *entry = fusion_entry(report, node);
        found = node != last && entry && !entry->acceptable ? node : found;
    }
    map_free(&follows);
    map_free(&leads);
    return found;
}

Verdict neighbour_to_blame(const FusionReport *report, NodeId a, NodeId b, Verdict verdict)
{
    const Graph *graph = report->compilation.graph;
    a = node_kernel(graph, a);
    b = node_kernel(graph, b);
    if (verdict.reason != REASON_DEPENDENCY || !verdict.obstacle ||
        node_block(graph, a) != node_block(graph, b))
        return verdict;
    NodeId refused =
        node_is_before(graph, a, b) ? refused_on_path(report, a, b) : refused_on_path(report, b, a);
    verdict.obstacle = refused ? refused : verdict.obstacle;
    return verdict;
}
