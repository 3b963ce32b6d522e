#include "analysis/compile/states.h"

#include "analysis/eval/eval.h"
#include "analysis/graph/edit.h"
#include "analysis/graph/effects.h"
#include "analysis/graph/weights.h"
#include "ir/text/weight_names.h"

static void mark_written(Map *storages, Datum datum)
{
    if (datum.kind == DATUM_TENSOR)
        map_insert(storages, &datum.tensor->storage, sizeof(Storage *));
    for (int i = 0; datum_has_items(datum) && i < datum.list->count; i++)
        mark_written(storages, datum.list->items[i]);
}

static bool note_writes(Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    for (int i = 0; i < MIN(node_input_count(graph, node), 32); i++) {
        if (node_input(graph, node, i) == node_written_input(graph, node) ||
            node_updated_inputs(graph, node) >> i & 1)
            mark_written(evaluator->hooks.state, eval_input(evaluator, node, i));
    }
    return true;
}

/* The call is followed, since alias analysis takes all inputs for one. */
void states_find_written(const Program *program, const Graph *graph, const Call *call, Map *written)
{
    Evaluator evaluator = {graph, .tensors = &program->tensors,
                           .hooks = {written, .after = note_writes}};
    Datum arguments = {DATUM_TUPLE, .list = &(DatumList){(Datum *)call->arguments, call->count}};
    (void)eval_graph(&evaluator, datum_copy(&graph->context->arena, arguments).list->items);
    evaluator_free(&evaluator);
}

void states_mark(const Program *program, Graph *graph)
{
    const Call *call = program->calls.items;
    if (!program->calls.count || !weights_count(graph) || !graph_writes_tensors(graph))
        return;
    Map written = {0};
    states_find_written(program, graph, call, &written);
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root)) {
        Value *value = graph_value(graph, input);
        Datum given = call->arguments[value->index];
        value->is_state |= input_is_weight(graph, input) && value->use_count &&
                           given.kind == DATUM_TENSOR &&
                           map_find(&written, &given.tensor->storage, sizeof(Storage *));
    }
    map_free(&written);
}
