/* Gives the graph's inputs what the legacy executor's cache key says of them: a tensor's dtype,
 * rank, device and need of a gradient, and whether an optional is None. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/edit.h"

static const Type *specialise(Context *context, const Type *type, Datum argument)
{
    if (type->kind == TYPE_TENSOR && argument.kind == DATUM_TENSOR)
        return type_coarse(context, &tensor_type(context, argument.tensor)->tensor);
    if (type->kind == TYPE_OPTIONAL && argument.kind > DATUM_NONE)
        return type->elements[0]->kind == TYPE_TENSOR
                   ? specialise(context, type->elements[0], argument)
                   : type->elements[0];
    if (type->kind != TYPE_TUPLE || argument.kind != DATUM_TUPLE ||
        argument.list->count != type->element_count)
        return type;
    const Type **elements = NEW(const Type *, type->element_count);
    for (int i = 0; i < type->element_count; i++)
        elements[i] = specialise(context, type->elements[i], argument.list->items[i]);
    type = type_container(context, TYPE_TUPLE, elements, type->element_count);
    free(elements);
    return type;
}

bool pass_argument_spec(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    Builder top = {graph, node_next(graph, block_head(graph, graph->root)), 0};
    for (int i = 0; i < block_parameter_count(graph, graph->root); i++) {
        ValueId input = block_parameter(graph, graph->root, i);
        Datum argument = compilation->job.calls[0].arguments[i];
        if (argument.kind == DATUM_NONE && value_use_count(graph, input))
            value_replace_uses(graph, input, build_constant(top, argument, NULL));
        graph_value(graph, input)->type =
            specialise(graph->context, value_type(graph, input), argument);
    }
    return true;
}
