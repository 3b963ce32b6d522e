/* Marks what hangs only on weights, to be computed at the first call and kept, and the products
 * whose weight the library may pack. A dump has no data, so the folding itself is left to the run.
 */
#include "analysis/compile/compilation.h"
#include "analysis/fusion/native.h"
#include "analysis/graph/edit.h"
#include "analysis/graph/effects.h"
#include "analysis/graph/weights.h"
#include "ir/work.h"

enum { GROWTH = 16 };

static void mark(Compilation *compilation, NodeId node, const char *name, const char *remark)
{
    node_set_attribute(compilation->graph, node, name, literal_int(compilation->graph->context, 1));
    compilation_report(compilation, node, remark);
}

static bool takes_in_passing(const Graph *graph, NodeId user, NodeId node, const bool *is_weight)
{
    return native_work(graph, user) && !native_rereads(graph, user) &&
           node_block(graph, user) == node_block(graph, node) && !node_written_input(graph, user) &&
           !is_weight[node_output(graph, user, 0)];
}

/* A GPU makes a fill, or looks up a small table, for less than it would pay to read the result. The
 * one kernel that needs it must be able to do that work on its way. */
static bool is_cheaper_again(const Graph *graph, NodeId node, const bool *is_weight)
{
    ValueId result = node_output(graph, node, 0);
    Work work = native_work(graph, node);
    if (!work || work > WORK_GATHER || !value_is_tensor(graph, result) ||
        !device_is_cuda(value_type(graph, result)->tensor.device) ||
        value_use_count(graph, result) != 1)
        return false;
    double read = 0;
    FOR_EACH_INPUT (input, graph, node) {
        if (type_holds_tensors(value_type(graph, input)))
            read += native_count(graph, value_is_tensor(graph, input) ? input : result);
    }
    bool is_taken = false;
    FOR_EACH_USE (use, graph, result)
        is_taken = takes_in_passing(graph, use_user(graph, use), node, is_weight);
    return is_taken && GROWTH * read < native_count(graph, result);
}

/* So that each reader on a GPU can make its own. */
static void part_fill(Graph *graph, NodeId node, void *state)
{
    const Overload *overload = node_overload(graph, node);
    const bool *is_weight = state;
    if (!overload || overload->row->rule != RULE_FACTORY || node_output_count(graph, node) != 1)
        return;
    ValueId fill = node_output(graph, node, 0);
    if (!is_weight[fill] || !device_is_cuda(value_type(graph, fill)->tensor.device) ||
        native_count(graph, fill) <= GROWTH)
        return;
    IdList users = {0};
    FOR_EACH_USE (use, graph, fill) {
        if (takes_in_passing(graph, use_user(graph, use), node, is_weight))
            vec_push(&users, use_user(graph, use));
    }
    FOR_EACH (user, &users) {
        for (int i = 0; i < node_input_count(graph, *user) && value_use_count(graph, fill) > 1;
             i++) {
            if (node_input(graph, *user, i) != fill)
                continue;
            ValueMap copies = {0};
            node_set_input(graph, *user, i,
                           node_output(graph, node_copy(graph, node, graph, node, &copies), 0));
            value_map_free(&copies);
        }
    }
    vec_free(&users);
}

bool pass_freeze(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    if (!settings_freeze(compilation_settings(compilation)))
        return true;
    bool *is_weight = weights_find(graph);
    int count = graph->values.count;
    rewrite_each(graph, graph->root, part_fill, is_weight);
    if (graph->values.count > count) {
        free(is_weight);
        is_weight = weights_find(graph);
    }
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        const Overload *overload = node_overload(graph, node);
        if (!overload || !node_is_tensor_operator(graph, node))
            continue;
        if (is_weight[node_output(graph, node, 0)] && is_cheaper_again(graph, node, is_weight)) {
            compilation_report(compilation, node,
                               "it is done in each call, which costs less than reading its result");
            continue;
        }
        ValueId weight = overload->row->rule == RULE_MATMUL
                             ? node_input(graph, node, overload_first_factor(overload) + 1)
                             : node_argument(graph, node, "weight");
        if (is_weight[node_output(graph, node, 0)] &&
            (!(overload->row->flags & OP_VIEW) || overload_work(overload)))
            mark(compilation, node, "frozen", "its work on weights alone is done once");
        else if (overload_work(overload) == WORK_PRODUCT && weight && is_weight[weight] &&
                 value_type(graph, weight)->tensor.dtype != DTYPE_CHAR)
            mark(compilation, node, "packed", "its weight is packed once for the library");
    }
    free(is_weight);
    return true;
}
