#include "analysis/passes/pair_complex.h"

#include "analysis/passes/split.h"

static bool has_rule(const Graph *graph, NodeId node, Rule rule)
{
    const Overload *overload = node_overload(graph, node);
    return overload && overload->row->rule == rule && !overload->implied_count;
}

/* What split-composites has built may have no types yet. */
static bool has_complex(const Graph *graph)
{
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        if (split_complex_dtype(graph, node) || has_rule(graph, node, RULE_VIEW_AS_COMPLEX))
            return true;
    }
    return false;
}

static ValueId write_back(Builder builder, ValueId result)
{
    ValueId target = node_input(builder.graph, builder.origin, 0);
    Dtype dtype = value_type(builder.graph, target)->tensor.dtype;
    if (!dtype_is_complex(dtype))
        return BUILD_TENSOR(builder, "aten::copy_", target, result);
    ValueId pairs = BUILD_TENSOR(builder, "aten::view_as_real", build_cast(builder, result, dtype));
    BUILD_TENSOR(builder, "aten::copy_", BUILD_TENSOR(builder, "aten::view_as_real", target),
                 pairs);
    return target;
}

static void visit(Graph *graph, NodeId node, void *compilation)
{
    const Overload *overload = node_overload(graph, node);
    if (!overload || !split_complex_dtype(graph, node) ||
        node_output_count(graph, node) != overload->result_count ||
        (overload->written >= 0 &&
         (overload->written > 0 || !overload_writes_elements(overload, NULL))))
        return;
    Builder builder = builder_before(graph, node);
    ValueId results[RESULT_LIMIT];
    int count = split_complex(builder, overload, results);
    if (!count)
        return;
    if (overload->written == 0)
        results[0] = write_back(builder, results[0]);
    compilation_report(compilation, node, "it is done on the real and imaginary parts");
    node_hand_over(graph, node, results, count);
}

static void cancel_views(Graph *graph, NodeId node, void *state)
{
    (void)state;
    NodeId maker = has_rule(graph, node, RULE_VIEW_AS_REAL)
                       ? value_node(graph, node_input(graph, node, 0))
                       : 0;
    if (maker && has_rule(graph, maker, RULE_VIEW_AS_COMPLEX))
        node_replace(graph, node, node_input(graph, maker, 0));
}

static void keep_pairs_together(Graph *graph, NodeId node, void *state)
{
    (void)state;
    if (has_rule(graph, node, RULE_VIEW_AS_COMPLEX))
        node_set_input(graph, node, 0,
                       BUILD_TENSOR(builder_before(graph, node), "aten::contiguous",
                                    node_input(graph, node, 0)));
}

bool pair_complex(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    if (!has_complex(graph))
        return true;
    /* Each round may say complex operators with simpler ones, which then need types. */
    for (int remarks = -1; remarks != compilation->remarks.count;) {
        remarks = compilation->remarks.count;
        if (!pass_infer_types(compilation))
            return false;
        rewrite_each(graph, graph->root, visit, compilation);
    }
    rewrite_each(graph, graph->root, cancel_views, NULL);
    if (!graph_writes_tensors(graph)) /* or else no later pass changes a layout */
        rewrite_each(graph, graph->root, keep_pairs_together, NULL);
    return true;
}
