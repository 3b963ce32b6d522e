/* An in-place operator becomes its out-of-place form wherever nothing can tell, so that it can
 * fuse. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/edit.h"
#include "analysis/passes/out_of_place.h"
#include "ir/work.h"

static bool has_control_flow(const Graph *graph)
{
    FOR_EACH_NODE (node, graph, graph->root) {
        if (graph_node(graph, node)->first_block)
            return true;
    }
    return false;
}

/* In place, the result has the dtype of the tensor that takes it, whatever the other operands are.
 * Past a branch, the dtypes that were seen may not be those of every call. */
static Verdict check_dtypes(const Graph *graph, NodeId node, bool trusts_types)
{
    const Overload *overload = node_overload(graph, node);
    ValueId self = node_input(graph, node, 0);
    bool keeps = overload->row->promotion != PROMOTE_BOOL;
    bool promotes = overload->row->promotion != PROMOTE_FIRST && overload->row->rule != RULE_LIKE;
    for (int i = 1; promotes && i < node_input_count(graph, node); i++) {
        const TensorType *other = &value_type(graph, node_input(graph, node, i))->tensor;
        if (value_is_tensor(graph, node_input(graph, node, i)))
            keeps &= trusts_types && other->dtype &&
                     (other->dtype == value_type(graph, self)->tensor.dtype ||
                      other->dtype == DTYPE_BOOL);
    }
    return keeps ? allow()
                 : refuse(
                       REASON_MUTATION,
                       "it writes to {value}, and out of place its result could have another dtype",
                       self);
}

static bool is_candidate(const Graph *graph, NodeId node)
{
    const Overload *overload =
        graph_node(graph, node)->op->out_of_place ? node_overload(graph, node) : NULL;
    return overload && node_output_count(graph, node) == 1 &&
           (overload_works_in_place(overload) || overload->row->rule == RULE_DETACH ||
            (overload->row->flags & OP_RANDOM && overload->written == 0));
}

static Verdict check_graph(const Compilation *compilation)
{
    if (compilation_settings(compilation)->opt_level < 1)
        return (Verdict){REASON_MUTATION,
                         "it writes to {value}, and opt_level=0 leaves writes in place",
                         .setting = "opt_level=3"};
    if (graph_observes_layout(compilation->graph))
        return refuse(
            REASON_MUTATION,
            "it writes to {value}, and the graph asks for strides, which a new tensor might not share",
            0);
    return allow();
}

bool pass_remove_mutation(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    Verdict blanket = check_graph(compilation);
    bool *chosen = NEW(bool, graph->nodes.count), trusts_types = !has_control_flow(graph);
    Verdict *verdicts = NEW(Verdict, graph->nodes.count);
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        if (!is_candidate(graph, node))
            continue;
        blanket.value = node_input(graph, node, 0);
        verdicts[node] =
            verdict_allows(blanket) ? check_dtypes(graph, node, trusts_types) : blanket;
        chosen[node] = verdict_allows(verdicts[node]);
    }
    rewrite_out_of_place(graph, chosen, verdicts);
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        if (!verdict_allows(verdicts[node]))
            compilation_remark(compilation, node, 0, verdicts[node]);
        else if (chosen[node])
            compilation_report(compilation, node,
                               "it is taken out of place, since nothing can tell");
    }
    free(chosen);
    free(verdicts);
    return true;
}
