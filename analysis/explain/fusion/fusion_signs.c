#include "analysis/explain/fusion/fusion_signs.h"

static bool is_made_by_executor(const Graph *graph, NodeId node)
{
    OpKind kind = node_kind(graph, node);
    return kind == PRIM_IF_THEN_ELSE || kind == PRIM_MM_TREE_REDUCE || kind == PRIM_MM_BATCH_SIDE;
}

/* Of its only output, as in %12; or -1. */
static int64_t number_of(const Graph *graph, NodeId node)
{
    enum { DIGIT_LIMIT = 9 };
    const char *name =
        node_output_count(graph, node) == 1 ? value_name(graph, node_output(graph, node, 0)) : NULL;
    size_t digits = name ? strspn(name, "0123456789") : 0;
    return digits && digits <= DIGIT_LIMIT && !name[digits] ? strtoll(name, NULL, 10) : -1;
}

/* The executor numbers a graph's values while a prim::profile stands before each use of a tensor.
 * Those nodes go again, and leave gaps of just their size. */
static bool has_profile_gaps(const Graph *graph)
{
    enum { LEAST_FITS = 2, FITS_PER_MISS = 3 };
    int fits = 0, misses = 0;
    int64_t expected = -1;
    FOR_EACH_NODE (node, graph, graph->root) {
        int64_t number = number_of(graph, node), profiles = 0;
        FOR_EACH_INPUT (input, graph, node)
            profiles += value_is_tensor(graph, input);
        if (node_kind(graph, node) == PRIM_CONSTANT || graph_node(graph, node)->first_block) {
            expected = -1;
            continue;
        }
        if (expected >= 0)
            expected += profiles + node_output_count(graph, node);
        if (expected >= 0 && number >= 0 && profiles)
            *(number == expected ? &fits : &misses) += 1;
        expected = number >= 0 ? number : expected;
    }
    return fits >= LEAST_FITS && fits >= FITS_PER_MISS * misses;
}

PlanSign graph_plan_sign(const Graph *graph)
{
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        if (is_made_by_executor(graph, node))
            return PLAN_CERTAIN;
    }
    return has_profile_gaps(graph) ? PLAN_LIKELY : PLAN_UNLIKELY;
}

bool graph_reads_training(const Graph *graph)
{
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        const char *name = node_kind(graph, node) == PRIM_GET_ATTR
                               ? node_string_attribute(graph, node, "name")
                               : NULL;
        if (name && strcmp(name, "training") == 0)
            return true;
    }
    return false;
}
