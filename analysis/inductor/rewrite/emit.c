/* New nodes, each of which is run as it is made, so that it has its type. */
#include "analysis/inductor/rewrite/rewriter.h"

ValueId emit_constant(Rewriter *r, Datum datum)
{
    Context *context = r->graph->context;
    return build_constant(
        r->builder, datum,
        datum.kind == DATUM_LIST ? type_list(context, type_basic(context, TYPE_INT)) : NULL);
}

ValueId emit_int(Rewriter *r, int64_t number)
{
    return build_int(r->builder, number);
}

static ValueId emit_operator(Rewriter *r, const Operator *op, const ValueId *given)
{
    Graph *graph = r->graph;
    ValueId inputs[PARAMETER_LIMIT];
    const Type *types[PARAMETER_LIMIT] = {0};
    int count = 0;
    for (; given[count]; count++) {
        inputs[count] = given[count];
        types[count] = value_type(graph, given[count]);
        rewriter_datum(r, given[count]); /* while the graph is whole */
    }
    const Overload *overload = operator_resolve(op, types, count);
    for (; overload && count < overload->parameter_count; count++) {
        inputs[count] = emit_constant(r, overload->parameters[count].default_value);
        types[count] = value_type(graph, inputs[count]);
    }
    NodeId node = node_new(graph, op, r->builder.place, r->builder.origin);
    for (int i = 0; i < count; i++)
        node_add_input(graph, node, inputs[i]);
    for (int i = 0; i < (overload ? MAX(overload->result_count, 1) : 1); i++) {
        const Type *type = overload && overload->result_count
                               ? overload_result_type(graph->context, overload, i, types, count)
                               : type_basic(graph->context, TYPE_TENSOR);
        ValueId output = node_add_output(graph, node, type_erase(graph->context, type));
        graph_value(graph, output)->name =
            context_printf(graph->context, "%s", operator_short_name(op));
    }
    rewriter_type_new(r, node);
    return node_output(graph, node, 0);
}

ValueId emit_op(Rewriter *r, const char *name, const ValueId *inputs)
{
    Context *context = r->graph->context;
    if (!strchr(name, ':'))
        name = context_printf(context, "aten::%s", name);
    return emit_operator(r, operator_named(context, name), inputs);
}

ValueId emit_again(Rewriter *r, NodeId node, ValueId first)
{
    ValueId inputs[PARAMETER_LIMIT + 1] = {first};
    for (int i = 1; i < MIN(node_input_count(r->graph, node), PARAMETER_LIMIT); i++) {
        ValueId input = node_input(r->graph, node, i);
        Datum constant = value_constant(r->graph, input);
        inputs[i] = datum_fits_constant(constant, value_type(r->graph, input))
                        ? build_constant(r->builder, constant, value_type(r->graph, input))
                        : input;
    }
    return emit_operator(r, graph_node(r->graph, node)->op, inputs);
}

ValueId emit_list(Rewriter *r, const ValueId *items, int count)
{
    Graph *graph = r->graph;
    TypeKind kind = count && value_is_tensor(graph, items[0]) ? TYPE_TENSOR : TYPE_INT;
    NodeId list = build_node(r->builder, PRIM_LIST_CONSTRUCT);
    for (int i = 0; i < count; i++)
        node_add_input(graph, list, items[i]);
    return node_add_output(graph, list,
                           type_list(graph->context, type_basic(graph->context, kind)));
}

/* The input that is that size, or has it as dimension `dim`; or none. */
static ValueId input_with_size(Rewriter *r, Size size, int *dim)
{
    FOR_EACH_OUTPUT (input, r->graph, block_head(r->graph, r->graph->root)) {
        Datum datum = rewriter_datum(r, input);
        if (datum.kind == DATUM_INT && size_same(datum.integer, size))
            return input;
        for (*dim = 0; datum.kind == DATUM_TENSOR && *dim < datum.tensor->rank; ++*dim) {
            if (size_same(datum.tensor->sizes[*dim], size))
                return input;
        }
    }
    return 0;
}

ValueId emit_sizes(Rewriter *r, const Size *sizes, int count)
{
    ValueId items[RANK_LIMIT] = {0};
    int dims[RANK_LIMIT] = {0};
    Datum list = datum_new_list(&r->evaluator.arena, DATUM_LIST, count);
    bool is_constant = true;
    for (int d = 0; d < count; d++) {
        list.list->items[d] = datum_size(sizes[d]);
        is_constant &= !sizes[d].expr;
        if (sizes[d].expr && !(items[d] = input_with_size(r, sizes[d], &dims[d])))
            return 0;
    }
    if (is_constant)
        return emit_constant(r, list);
    for (int d = 0; d < count; d++) {
        if (!items[d])
            items[d] = emit_int(r, sizes[d].value);
        else if (value_is_tensor(r->graph, items[d]))
            items[d] = EMIT(r, "sym_size", items[d], emit_int(r, dims[d]));
    }
    return emit_list(r, items, count);
}

ValueId emit_cast(Rewriter *r, ValueId tensor, Dtype dtype)
{
    return rewriter_tensor(r, tensor)->dtype == dtype
               ? tensor
               : EMIT(r, "prims::convert_element_type", tensor, emit_int(r, dtype_code(dtype)));
}

ValueId emit_scalar_tensor(Rewriter *r, ValueId number, Dtype dtype, Device device)
{
    ValueId code = emit_int(r, dtype_code(dtype)), layout = emit_constant(r, datum_none());
    return EMIT(r, "scalar_tensor", number, code, layout,
                emit_constant(r, (Datum){DATUM_DEVICE, .text = device}));
}

ValueId emit_places(Rewriter *r, ValueId sizes, int dim, Device device)
{
    const DatumList *all = rewriter_datum(r, sizes).list;
    NodeId built = value_made_by(r->graph, sizes, PRIM_LIST_CONSTRUCT);
    ValueId length =
        built ? node_input(r->graph, built, dim) : emit_int(r, all->items[dim].integer.value);
    ValueId first = emit_int(r, 0), step = emit_int(r, 1);
    ValueId dtype = emit_int(r, dtype_code(DTYPE_LONG));
    ValueId place = emit_constant(r, (Datum){DATUM_DEVICE, .text = device});
    ValueId range = EMIT(r, "prims::iota", length, first, step, dtype, place,
                         emit_constant(r, datum_bool(false)));
    Size shape[RANK_LIMIT];
    for (int d = 0; d < all->count; d++)
        shape[d] = size_of(d == dim ? -1 : 1);
    return all->count == 1 ? range : EMIT(r, "reshape", range, emit_sizes(r, shape, all->count));
}
