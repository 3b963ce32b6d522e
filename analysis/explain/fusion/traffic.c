#include "analysis/explain/fusion/traffic.h"

#include <math.h>

#include "analysis/graph/effects.h"
#include "ir/hash.h"

/* An expanded dimension is read once. No tensor counts for more than `most`. */
static double bytes_of(Datum datum, double most)
{
    double bytes = 0;
    for (int i = 0; datum_has_items(datum) && i < datum.list->count; i++)
        bytes += bytes_of(datum.list->items[i], most);
    if (datum.kind != DATUM_TENSOR)
        return bytes;
    bytes = dtype_size(datum.tensor->dtype);
    for (int d = 0; d < datum.tensor->rank; d++)
        bytes *= datum.tensor->strides[d].value ? (double)datum.tensor->sizes[d].value : 1;
    return fmin(bytes, most);
}

static bool only_looks_up(const Overload *overload)
{
    Rule rule = overload ? overload->row->rule : RULE_COUNT;
    return rule == RULE_EMBEDDING || rule == RULE_INDEX || rule == RULE_INDEX_SELECT ||
           rule == RULE_GATHER;
}

/* The most that a group reads of its input: of a table that it only looks up in, what it finds. */
static double most_read_by_group(const Evaluator *evaluator, NodeId group, int place)
{
    const Graph *graph = evaluator->graph;
    BlockId body = node_subgraph(graph, group);
    if (!body || place >= block_parameter_count(graph, body))
        return INFINITY;
    ValueId table = block_parameter(graph, body, place);
    double found = 0;
    FOR_EACH_USE (use, graph, table) {
        NodeId user = use_user(graph, use);
        if (!only_looks_up(node_overload(graph, user)) || node_input(graph, user, 0) != table)
            return INFINITY;
        found += bytes_of(eval_output(evaluator, user, 0), INFINITY);
    }
    return found > 0 ? found : INFINITY;
}

static bool moves_nothing(const Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    if (!node_input_count(graph, node) || !node_output_count(graph, node) ||
        node_written_input(graph, node))
        return false;
    Datum input = eval_input(evaluator, node, 0), result = eval_output(evaluator, node, 0);
    if (datum_has_items(result))
        return graph_node(graph, node)->op->flags & OP_VIEW;
    return input.kind == DATUM_TENSOR && result.kind == DATUM_TENSOR &&
           input.tensor->storage == result.tensor->storage;
}

/* Never zero. */
static uint64_t fingerprint(const Tensor *tensor)
{
    uint64_t print = tensor->dtype;
    for (int d = 0; d < tensor->rank; d++)
        print = hash_mix(print, tensor->sizes[d].value);
    return print << 1 | 1;
}

static bool count_node(Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    Traffic *traffic = evaluator->hooks.state;
    bool is_operator = node_is_tensor_operator(graph, node);
    FOR_EACH_OUTPUT (output, graph, node) {
        /* Profiling has turned its guesses into types, which are still only guesses. */
        Datum result = eval_get(evaluator, output);
        if (result.kind == DATUM_TENSOR && evaluator->assumptions->count)
            result.tensor->guessed = true;
    }
    if (is_operator && eval_output(evaluator, node, 0).kind == DATUM_TENSOR)
        traffic->results[node_first_origin(graph, node)] =
            fingerprint(eval_output(evaluator, node, 0).tensor);
    NodeId group = node_enclosing_group(graph, node);
    if (!(is_operator || node_is_fusion_group(graph, node)) ||
        (group && node_is_fusion_group(graph, group)))
        return true;
    double read = 0, written = 0;
    FOR_EACH_OUTPUT (output, graph, node)
        written += bytes_of(eval_get(evaluator, output), INFINITY);
    double most = only_looks_up(node_overload(graph, node)) ? written : INFINITY;
    for (int i = 0; i < node_input_count(graph, node); i++)
        read += bytes_of(eval_input(evaluator, node, i),
                         is_operator ? most : most_read_by_group(evaluator, node, i));
    double moved = moves_nothing(evaluator, node) ? 0 : (read + written) * evaluator->repeats;
    NodeTraffic *own = &traffic->nodes[node];
    *own = (NodeTraffic){own->moved + moved, own->result + written * evaluator->repeats, true};
    traffic->total += moved;
    return true;
}

bool traffic_measure(Traffic *traffic, Compilation *compilation)
{
    int count = compilation->graph->nodes.count;
    *traffic = (Traffic){NEW(NodeTraffic, count), NEW(uint64_t, count)};
    Evaluator evaluator = compilation_evaluator(compilation);
    evaluator.hooks = (EvalHooks){.state = traffic, .after = count_node};
    bool done = eval_graph(&evaluator, compilation->job.calls[0].arguments);
    evaluator_free(&evaluator);
    return done;
}

void traffic_free(Traffic *traffic)
{
    free(traffic->nodes);
    free(traffic->results);
    *traffic = (Traffic){0};
}
