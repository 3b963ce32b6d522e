/* Between data and the graph: every traced tensor is an object of its own, which one value holds.
 */
#include "analysis/inductor/decompose/trace.h"

#include "ir/text/scanner.h"

static ValueId find_value(const Retrace *trace, const void *object)
{
    const MapEntry *entry = map_find(&trace->values, (const void *)&object, sizeof object);
    return entry ? (ValueId)entry->number : 0;
}

static void set_value(Retrace *trace, const void *object, ValueId value)
{
    map_insert(&trace->values, (const void *)&object, sizeof object)->number = value;
}

static bool has_symbols(const Tensor *tensor)
{
    bool found = false;
    for (int d = 0; d < tensor->rank; d++)
        found |= tensor->sizes[d].expr || tensor->strides[d].expr;
    return found;
}

/* An operator that gives its argument back still makes a new value. */
static void adopt(Retrace *trace, ValueId value, Datum datum)
{
    Graph *graph = trace->builder.graph;
    if (datum.kind == DATUM_TENSOR) {
        datum.tensor = arena_copy(&trace->evaluator.arena, datum.tensor, sizeof(Tensor));
        set_value(trace, datum.tensor, value);
    }
    eval_set(&trace->evaluator, value, datum);
    NodeId maker = value_node(graph, value);
    if (datum.kind != DATUM_TENSOR || datum.tensor->guessed || !value_is_tensor(graph, value) ||
        !node_input_count(graph, maker) || node_kind(graph, maker) == PRIM_GET_ATTR)
        return;
    const Type *type = tensor_type(graph->context, datum.tensor);
    graph_value(graph, value)->type =
        has_symbols(datum.tensor) ? type_coarse(graph->context, &type->tensor) : type;
}

static Size new_symbol(Retrace *trace, int64_t hint, SymbolSource source)
{
    vec_push(&trace->symbols, source);
    return size_new_symbol(&trace->sizes, hint, ANY_NUMBER);
}

/* Gives an input the symbols that its type declares. `known` has them by their numbers. */
static void open_sizes(Retrace *trace, Map *known, ValueId input, Tensor *tensor)
{
    const TensorType *type = &value_type(trace->builder.graph, input)->tensor;
    bool was_dense = tensor_is_dense(tensor);
    size_t length = sizeof(Size) * (size_t)tensor->rank; /* those that it has are the call's */
    tensor->sizes = arena_copy(&trace->evaluator.arena, tensor->sizes, length);
    tensor->strides = arena_copy(&trace->evaluator.arena, tensor->strides, length);
    for (int d = 0; type->rank == tensor->rank && d < tensor->rank; d++) {
        int64_t key[] = {type->sizes[d], tensor->sizes[d].value};
        if (key[0] >= SIZE_UNKNOWN)
            continue;
        MapEntry *entry = map_insert(known, key, sizeof key);
        if (!entry->pointer)
            entry->pointer = new_symbol(trace, key[1], (SymbolSource){input, d}).expr;
        tensor->sizes[d] = size_of_expr(entry->pointer);
    }
    for (int d = 0; was_dense && has_symbols(tensor) && d < tensor->rank; d++) {
        Size stride = size_of(1);
        for (int inner = 0; inner < tensor->rank; inner++) {
            if (tensor->strides[inner].value < tensor->strides[d].value)
                stride = size_mul(stride, tensor->sizes[inner]);
        }
        if (stride.value == tensor->strides[d].value)
            tensor->strides[d] = stride;
    }
}

static bool is_from_autograd(const Graph *graph)
{
    static const char *const stems[] = {"primals_", "tangents_", "arg0_1"};
    bool found = false;
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root))
        found |= prefix_length(value_name(graph, input), stems, COUNT_OF(stems)) > 0;
    return found;
}

static Datum call_by_name(Tracer *tracer, const char *name, const Datum *arguments, int count)
{
    return retrace_call((Retrace *)tracer, name, arguments, count);
}

void retrace_begin(Retrace *trace, Compilation *compilation, const TraceRule *rules, int count)
{
    Graph *graph = compilation->graph;
    *trace = (Retrace){{graph->context, call_by_name},     compilation,    {graph},
                       compilation_evaluator(compilation), .rules = rules, .rule_count = count};
    trace->evaluator.assumptions = NULL; /* they have been noted, in terms of the user's graph */
    trace->evaluator.grad_disabled = trace->evaluator.no_grad;
    trace->is_from_autograd = is_from_autograd(graph);
    Map known = {0};
    for (int i = 0; i < block_parameter_count(graph, graph->root); i++) {
        ValueId input = block_parameter(graph, graph->root, i);
        Datum datum = datum_copy(&trace->evaluator.arena, compilation->job.calls->arguments[i]);
        if (datum.kind == DATUM_TENSOR)
            open_sizes(trace, &known, input, datum.tensor);
        else if (datum.kind == DATUM_INT && compilation->job.program->front_end == FRONT_END_FX)
            datum.integer = new_symbol(trace, datum.integer.value, (SymbolSource){input, -1});
        trace->evaluator.unsure |= datum.kind == DATUM_TENSOR && datum.tensor->guessed;
        adopt(trace, input, datum);
    }
    map_free(&known);
}

void retrace_free(Retrace *trace)
{
    evaluator_free(&trace->evaluator);
    size_scope_free(&trace->sizes);
    vec_free(&trace->symbols);
    map_free(&trace->values);
    map_free(&trace->callees);
}

static TypeKind plain_kind(Datum datum)
{
    return datum.kind < DATUM_LIST ? datum_type_kind(datum) : TYPE_ANY;
}

const Type *retrace_type(Context *context, Datum datum)
{
    if (datum.kind != DATUM_LIST)
        return type_basic(context, plain_kind(datum));
    TypeKind kind = TYPE_NONE;
    bool has_none = false;
    for (int i = 0; i < datum.list->count; i++) {
        TypeKind own = plain_kind(datum.list->items[i]);
        has_none |= own == TYPE_NONE;
        kind = own == TYPE_NONE || (kind == TYPE_FLOAT && own == TYPE_INT) ? kind : own;
    }
    const Type *item = type_basic(context, kind != TYPE_NONE ? kind
                                           : has_none        ? TYPE_TENSOR
                                                             : TYPE_INT);
    return type_list(context, has_none ? type_container(context, TYPE_OPTIONAL, &item, 1) : item);
}

static ValueId build_size(Retrace *trace, Size size)
{
    static const char *const ops[] = {
        [EXPR_ADD] = "aten::add",           [EXPR_SUB] = "aten::sub", [EXPR_MUL] = "aten::mul",
        [EXPR_MOD] = "aten::remainder",     [EXPR_MIN] = "prim::min", [EXPR_MAX] = "prim::max",
        [EXPR_FLOOR_DIV] = "aten::floordiv"};
    const Type *type = type_basic(trace->language.context, TYPE_INT);
    const SizeExpr *expr = size.expr;
    if (expr->op != EXPR_SYMBOL) {
        ValueId left = retrace_value(trace, datum_size(size_of_expr(expr->left)));
        ValueId right = retrace_value(trace, datum_size(size_of_expr(expr->right)));
        return BUILD(trace->builder, ops[expr->op], type, left, right);
    }
    SymbolSource source = trace->symbols.items[expr->index];
    return source.dim < 0 ? source.input
                          : BUILD(trace->builder, "aten::sym_size", type, source.input,
                                  retrace_value(trace, datum_int(source.dim)));
}

static ValueId build_list(Retrace *trace, Datum list)
{
    const Type *type = retrace_type(trace->language.context, list);
    bool is_plain = datum_fits_constant(list, type);
    for (int i = 0; is_plain && i < list.list->count; i++)
        is_plain = !list.list->items[i].integer.expr;
    if (is_plain)
        return build_constant(trace->builder, datum_copy(&trace->language.context->arena, list),
                              type);
    ValueId *items = ARENA_NEW(&trace->evaluator.arena, ValueId, list.list->count + 1);
    for (int i = 0; i < list.list->count; i++) {
        if (!(items[i] = retrace_value(trace, list.list->items[i])))
            return 0;
    }
    return build_op(trace->builder, "prim::ListConstruct", type, items);
}

ValueId retrace_value(Retrace *trace, Datum datum)
{
    if (datum.kind == DATUM_TENSOR)
        return find_value(trace, datum.tensor);
    ValueId value = 0;
    if (datum.kind == DATUM_LIST) {
        value = build_list(trace, datum);
    } else if (datum.kind == DATUM_INT && datum.integer.expr) {
        if (!find_value(trace, datum.integer.expr))
            set_value(trace, datum.integer.expr, build_size(trace, datum.integer));
        value = find_value(trace, datum.integer.expr);
    } else if (datum_fits_constant(datum, NULL)) {
        if (datum.kind == DATUM_STRING || datum.kind == DATUM_DEVICE)
            datum.text = context_string(trace->language.context, datum.text);
        value = build_constant(trace->builder, datum, NULL);
    }
    if (value)
        eval_set(&trace->evaluator, value, datum);
    return value;
}

/* FX has a getitem for each tensor of a list, and so each can be an operand. */
static void unpack(Retrace *trace, ValueId value)
{
    Graph *graph = trace->builder.graph;
    Datum list = eval_get(&trace->evaluator, value);
    if (list.kind != DATUM_LIST || !list.list->count || list.list->items->kind != DATUM_TENSOR ||
        find_value(trace, list.list->items->tensor))
        return;
    NodeId maker = value_node(graph, value), node = node_next(graph, maker);
    if (node_kind(graph, node) != PRIM_LIST_UNPACK || node_input(graph, node, 0) != value ||
        node_output_count(graph, node) != list.list->count) {
        node = build_node((Builder){graph, node, trace->builder.origin}, PRIM_LIST_UNPACK);
        node_add_input(graph, node, value);
        for (int i = 0; i < list.list->count; i++)
            node_add_output(graph, node, type_basic(graph->context, TYPE_TENSOR));
    }
    for (int i = 0; i < list.list->count; i++) {
        adopt(trace, node_output(graph, node, i), list.list->items[i]);
        list.list->items[i] = eval_output(&trace->evaluator, node, i);
    }
}

/* A result may lie otherwise than in eager mode, and a view of it then has to copy. */
static bool run(Retrace *trace, NodeId node)
{
    Graph *graph = trace->builder.graph;
    if (eval_node(&trace->evaluator, node))
        return true;
    const Overload *overload = node_overload(graph, node);
    if (!overload || overload->row->rule != RULE_VIEW)
        return false;
    bool is_like = overload_find(overload, "other") >= 0;
    graph_node(graph, node)->op =
        operator_named(graph->context, is_like ? "aten::reshape_as" : "aten::reshape");
    return eval_node(&trace->evaluator, node);
}

/* A copy of a view with some of it replaced has the view's very strides, gaps and all. */
static void keep_strides(const Evaluator *evaluator, NodeId node)
{
    const Overload *overload = evaluator->overload;
    if (!overload || overload->written >= 0 ||
        !(overload->row->flags & OP_TRANSFERS || overload->row->reference == REF_SCATTER_PART))
        return;
    Datum self = eval_input(evaluator, node, 0), result = eval_output(evaluator, node, 0);
    bool keeps = self.kind == DATUM_TENSOR && result.kind == DATUM_TENSOR &&
                 tensor_same_sizes(self.tensor, result.tensor);
    for (int d = 0; keeps && d < self.tensor->rank; d++)
        keeps = self.tensor->strides[d].value != 0;
    if (keeps)
        result.tensor->strides = self.tensor->strides;
}

bool retrace_keep(Retrace *trace, NodeId node)
{
    Graph *graph = trace->builder.graph;
    if (node_output_count(graph, node) && eval_output(&trace->evaluator, node, 0).kind)
        return true; /* it unpacks the node before */
    if (!run(trace, node))
        return false;
    if (node_output_count(graph, node) == 1)
        keep_strides(&trace->evaluator, node);
    FOR_EACH_OUTPUT (output, graph, node) {
        adopt(trace, output, eval_get(&trace->evaluator, output));
        unpack(trace, output);
    }
    return true;
}

Datum retrace_record(Retrace *trace, const Operator *op, const TracedCall *call)
{
    Graph *graph = trace->builder.graph;
    const Overload *overload = call->overload;
    ValueId inputs[PARAMETER_LIMIT];
    for (int i = 0; i < overload->parameter_count; i++) {
        if (!(inputs[i] = retrace_value(trace, call->arguments[i])))
            return (Datum){0};
    }
    NodeId node = node_new(graph, op, trace->builder.place, trace->builder.origin);
    for (int i = 0; i < overload->parameter_count; i++)
        node_add_input(graph, node, inputs[i]);
    for (int i = 0; i < overload->result_count; i++) {
        const Type *type = overload_result_type(graph->context, overload, i, NULL, 0);
        graph_value(graph, node_add_output(graph, node, type))->name = operator_short_name(op);
    }
    if (!retrace_keep(trace, node)) {
        node_remove(graph, node);
        return (Datum){0};
    }
    Datum results = datum_new_list(&trace->evaluator.arena, DATUM_LIST, overload->result_count);
    for (int i = 0; i < overload->result_count; i++)
        results.list->items[i] = eval_output(&trace->evaluator, node, i);
    return overload->result_count == 1 ? results.list->items[0] : results;
}

/* A tensor that was built for the node takes over the name that the user knows. */
static void hand_over(Retrace *trace, ValueId old, Datum result)
{
    Graph *graph = trace->builder.graph;
    ValueId value = retrace_value(trace, result);
    if (result.kind != DATUM_TENSOR ||
        graph_node(graph, value_node(graph, value))->origin != value_node(graph, old)) {
        value_replace_uses(graph, old, value);
        return;
    }
    if (!result.tensor->guessed)
        graph_value(graph, old)->type = value_type(graph, value);
    value_replace_uses(graph, value, old);
    value_swap_definitions(graph, value, old);
    set_value(trace, result.tensor, old);
    eval_set(&trace->evaluator, old, result);
}

bool retrace_replace(Retrace *trace, NodeId node, Datum result)
{
    Graph *graph = trace->builder.graph;
    bool is_spread = node_output_count(graph, node) != 1 ||
                     value_type(graph, node_output(graph, node, 0))->kind != TYPE_LIST;
    DatumList results =
        is_spread && result.kind == DATUM_LIST ? *result.list : (DatumList){&result, 1};
    FOR_EACH_OUTPUT (output, graph, node) {
        int index = graph_value(graph, output)->index;
        if (value_use_count(graph, output) &&
            (index >= results.count || !retrace_value(trace, results.items[index])))
            return false;
    }
    for (int i = 0; i < node_output_count(graph, node); i++) {
        if (value_use_count(graph, node_output(graph, node, i)))
            hand_over(trace, node_output(graph, node, i), results.items[i]);
    }
    node_remove(graph, node);
    return true;
}
