/* The nodes that a decomposition builds as it is read, and what it settles without any. */
#include "ir/speller.h"

bool speller_is_building(const Speller *e)
{
    return e->builder.place && !e->is_skipping && !e->is_stuck;
}

const Type *speller_type(const Speller *e, Piece piece)
{
    if (piece.value)
        return value_type(e->builder.graph, piece.value);
    return piece.settled.kind == DATUM_LIST
               ? type_list(e->context, type_basic(e->context, TYPE_INT))
               : type_basic(e->context, datum_type_kind(piece.settled));
}

const Type *speller_held_type(const Speller *e, Piece piece)
{
    const Type *type = speller_type(e, piece);
    return type->kind == TYPE_OPTIONAL ? type->elements[0] : type;
}

ValueId speller_value(Speller *e, Piece piece)
{
    if (!piece.value && !piece.settled.kind) {
        e->is_stuck = true;
        piece.settled = datum_none();
    }
    return piece.value ? piece.value
                       : build_constant(e->builder, piece.settled, speller_type(e, piece));
}

Piece speller_emit(Speller *e, const char *op, const Type *type, const Piece *operands, int count)
{
    if (!speller_is_building(e))
        return (Piece){0};
    IdList inputs = {0};
    for (int i = 0; i < count; i++)
        vec_push(&inputs, speller_value(e, operands[i]));
    vec_push(&inputs, 0);
    ValueId result = build_op(e->builder, op, type, inputs.items);
    vec_free(&inputs);
    return (Piece){.value = result};
}

void speller_emit_call(Speller *e, const Operator *op, const Overload *overload,
                       const Piece *operands, int count, Piece *results)
{
    const Type *types[PARAMETER_LIMIT];
    for (int i = 0; i < count; i++)
        types[i] = speller_held_type(e, operands[i]);
    results[0] = speller_emit(
        e, op->name, overload_result_type(e->context, overload, 0, types, count), operands, count);
    Graph *graph = e->builder.graph;
    for (int i = 1; results[0].value && i < overload->result_count; i++)
        results[i].value =
            node_add_output(graph, value_node(graph, results[0].value),
                            overload_result_type(e->context, overload, i, types, count));
}

Datum type_property(Property property, const TensorType *type)
{
    if (property == PROPERTY_RANK && type->rank >= 0)
        return datum_int(type->rank);
    if (property == PROPERTY_DTYPE && type->dtype)
        return datum_int(dtype_code(type->dtype));
    if (property == PROPERTY_IS_FLOATING && type->dtype)
        return datum_bool(dtype_is_floating(type->dtype));
    if (property == PROPERTY_IS_COMPLEX && type->dtype)
        return datum_bool(dtype_is_complex(type->dtype));
    return property == PROPERTY_IS_CUDA && type->device ? datum_bool(device_is_cuda(type->device))
                                                        : (Datum){0};
}

Piece speller_settle(Speller *e, const Overload *overload, const Piece *operands)
{
    const OpRow *row = overload->row;
    if (row->rule == RULE_PROPERTY && e->trusts_types)
        return (Piece){type_property(row->property, &speller_held_type(e, operands[0])->tensor)};
    if (row->rule == RULE_SCALAR)
        return (Piece){
            formula_evaluate(overload->formula, (Datum[]){operands[0].settled, operands[1].settled,
                                                          operands[2].settled})};
    Datum a = operands[0].settled, b = operands[1].settled;
    if (row->rule == RULE_EQUALITY && a.kind == DATUM_STRING && b.kind == DATUM_STRING)
        return (Piece){datum_bool((strcmp(a.text, b.text) == 0) == (row->op != FORMULA_NE))};
    return speller_settle_list(e, overload, operands);
}

NodeId speller_open_branch(Speller *e, Piece condition)
{
    Graph *graph = e->builder.graph;
    ValueId tested = speller_value(e, condition);
    NodeId branch = build_node(e->builder, PRIM_IF);
    node_add_input(graph, branch, tested);
    e->builder.place = block_tail(graph, node_add_block(graph, branch));
    node_add_block(graph, branch);
    return branch;
}

Scan speller_open_scan(Speller *e, Piece count, Piece first, bool keeps_all)
{
    Graph *graph = e->builder.graph;
    const Type *tensor = type_basic(e->context, TYPE_TENSOR);
    Scan scan = {e->builder};
    if (keeps_all)
        scan.kept =
            speller_emit(e, "prim::ListConstruct", type_list(e->context, tensor), NULL, 0).value;
    ValueId inputs[] = {speller_value(e, count), speller_value(e, (Piece){datum_bool(true)}),
                        speller_value(e, first)};
    NodeId loop = build_node(e->builder, PRIM_LOOP);
    for (int i = 0; i < COUNT_OF(inputs); i++)
        node_add_input(graph, loop, inputs[i]);
    node_add_output(graph, loop, tensor);
    BlockId body = node_add_block(graph, loop);
    scan.trip.value =
        node_add_output(graph, block_head(graph, body), type_basic(e->context, TYPE_INT));
    scan.state.value = node_add_output(graph, block_head(graph, body), tensor);
    e->builder.place = block_tail(graph, body);
    node_add_input(graph, e->builder.place, inputs[1]);
    return scan;
}

Piece speller_close_scan(Speller *e, const Scan *scan, Piece next)
{
    Graph *graph = e->builder.graph;
    Piece operands[] = {{.value = scan->kept}, next};
    NodeId loop = block_owner(graph, node_block(graph, e->builder.place));
    if (scan->kept)
        speller_emit(e, "aten::append", value_type(graph, scan->kept), operands, 2);
    node_add_input(graph, e->builder.place, speller_value(e, next));
    e->builder = scan->outside;
    if (!scan->kept)
        return (Piece){.value = node_output(graph, loop, 0)};
    return speller_emit(e, "aten::stack", type_basic(e->context, TYPE_TENSOR), operands, 1);
}

void speller_require(Speller *e, Piece condition, Piece message)
{
    if (!speller_is_building(e) || (condition.settled.kind && datum_real(condition.settled) != 0))
        return;
    Builder outside = e->builder;
    NodeId branch = speller_open_branch(e, condition);
    e->builder.place = block_tail(outside.graph, node_child(outside.graph, branch, 1));
    ValueId text = speller_value(e, message);
    node_add_input(outside.graph, build_node(e->builder, PRIM_RAISE_EXCEPTION), text);
    e->builder = outside;
}
