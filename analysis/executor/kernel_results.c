#include "analysis/executor/kernel_results.h"

static const DatumList *list_attribute(const Graph *graph, NodeId node, const char *name)
{
    const Literal *literal = node_attribute(graph, node, name);
    return literal && literal->datum.kind == DATUM_LIST ? literal->datum.list : NULL;
}

/* A symbol's value is among the group's last inputs. */
static bool find_size(const Evaluator *evaluator, NodeId group, int64_t declared, Size *size)
{
    const DatumList *symbols =
        declared < 0 ? list_attribute(evaluator->graph, group, "symbolic_shape_inputs") : NULL;
    int first = symbols ? node_input_count(evaluator->graph, group) - symbols->count : -1;
    *size = size_of(declared);
    for (int i = 0; first >= 0 && i < symbols->count; i++) {
        Datum given = eval_input(evaluator, group, first + i);
        if (symbols->items[i].integer.value == declared && given.kind == DATUM_INT)
            *size = given.integer;
    }
    return size->value >= 0;
}

/* A kernel for any sizes gives dense results, whatever the layout of its inputs. */
static Tensor *dense_result(Evaluator *evaluator, NodeId group, const TensorType *type,
                            Datum layout)
{
    Size sizes[RANK_LIMIT];
    for (int d = 0; d < type->rank; d++) {
        if (!find_size(evaluator, group, type->sizes[d], &sizes[d]))
            return NULL;
    }
    if (type->rank < 0 || !type->dtype || !type->device || layout.kind != DATUM_STRING)
        return NULL;
    Tensor *tensor = tensor_new(&evaluator->arena, type->dtype, type->rank, sizes);
    tensor->device = type->device;
    if (type->rank == 4 && strcmp(layout.text, "TENSOR_CONT") != 0)
        tensor_set_channels_last(tensor);
    return tensor;
}

bool kernel_give_results(Evaluator *evaluator, NodeId group)
{
    const Graph *graph = evaluator->graph;
    const DatumList *layouts = list_attribute(graph, group, "striding_outputs_desc");
    if (!node_subgraph(graph, group) || evaluator->unsure)
        return false;
    for (int i = 0; i < node_output_count(graph, group); i++) {
        const Type *type = value_type(graph, block_result(graph, node_subgraph(graph, group), i));
        Tensor *result = layouts && i < layouts->count
                             ? dense_result(evaluator, group, &type->tensor, layouts->items[i])
                         : type_is_complete(type)
                             ? tensor_from_type(&evaluator->arena, &type->tensor)
                             : NULL;
        if (!result || !tensor_is_sane(result) ||
            (!dtype_is_floating(result->dtype) && tensor_numel(result).value <= SMALL_TENSOR_LIMIT))
            return false;
        eval_set(evaluator, node_output(graph, group, i), datum_tensor(result));
    }
    return true;
}
