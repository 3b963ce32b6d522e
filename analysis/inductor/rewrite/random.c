/* Random numbers come from a counter-based generator that a kernel can run itself. One call draws
 * the seeds of all the operators of a device. */
#include "analysis/inductor/rewrite/rewriter.h"

static bool is_replaced(const Graph *graph, NodeId node)
{
    bool is_real = node_is_op(graph, node, "rand") || node_is_op(graph, node, "randn");
    if (!is_real && !(node_is_op(graph, node, "randint") && node_argument(graph, node, "low")))
        return false;
    ValueId generator = node_argument(graph, node, "generator");
    ValueId is_pinned = node_argument(graph, node, "pin_memory");
    return node_argument(graph, node, "size") && (!generator || value_is_none(graph, generator)) &&
           !(is_pinned && value_is_number(graph, is_pinned, 1));
}

static void replace(Rewriter *r, NodeId node, ValueId seeds, int index)
{
    const Graph *graph = r->graph;
    ValueId result = node_output(graph, node, 0), sizes = node_argument(graph, node, "size");
    r->builder = builder_before(r->graph, node);
    ValueId seed = EMIT(r, "prims::inductor_lookup_seed", seeds, emit_int(r, index));
    Datum mode = {DATUM_STRING, .text = operator_short_name(graph_node(graph, node)->op)};
    ValueId drawn = node_is_op(graph, node, "randint")
                        ? EMIT(r, "prims::inductor_randint", node_argument(graph, node, "low"),
                               node_argument(graph, node, "high"), sizes, seed)
                        : EMIT(r, "prims::inductor_random", sizes, seed, emit_constant(r, mode));
    rewriter_replace(r, result, emit_cast(r, drawn, rewriter_tensor(r, result)->dtype),
                     "its numbers are drawn inside a kernel, from a seed");
}

static Device device_of(Rewriter *r, NodeId node)
{
    return rewriter_tensor(r, node_output(r->graph, node, 0))->device;
}

/* Replaces those on the first one's device, and leaves the rest in the list. */
static void replace_on_one_device(Rewriter *r, IdList *nodes)
{
    Device device = device_of(r, nodes->items[0]);
    int count = 0, left = 0;
    FOR_EACH (node, nodes)
        count += device_equal(device_of(r, *node), device);
    r->builder = builder_before(r->graph, nodes->items[0]);
    ValueId number = emit_int(r, count);
    ValueId seeds = EMIT(r, "prims::inductor_seeds", number,
                         emit_constant(r, (Datum){DATUM_DEVICE, .text = device}));
    for (int i = 0; i < nodes->count; i++) {
        if (device_equal(device_of(r, nodes->items[i]), device))
            replace(r, nodes->items[i], seeds, i - left);
        else
            nodes->items[left++] = nodes->items[i];
    }
    nodes->count = left;
}

bool pass_replace_random(Compilation *compilation)
{
    Rewriter r;
    IdList nodes = {0};
    rewriter_begin(&r, compilation);
    if (!r.config.fallback_random && !compilation_is_past_joint_passes(compilation)) {
        FOR_EACH_NODE (node, r.graph, r.graph->root) {
            if (is_replaced(r.graph, node))
                vec_push(&nodes, node);
        }
    }
    while (nodes.count)
        replace_on_one_device(&r, &nodes);
    vec_free(&nodes);
    return rewriter_end(&r);
}
