#include "codegen/runtime/interpreter.h"

#include "codegen/recipe.h"
#include "codegen/runtime/data.h"

typedef struct {
    Evaluator *evaluator;
    NodeId node;
    const Tensor *result;
} Operation;

typedef bool Filler(const Operation *operation);

static bool fail(const Evaluator *evaluator, NodeId node, const char *cause)
{
    return diagnose_at(evaluator->diagnostic, node_position(evaluator->graph, node), "%s: %s",
                       node_op_name(evaluator->graph, node), cause);
}

static Datum compute(const Recipe *recipe, const Formula *formula, const Datum *arguments)
{
    if (formula_op_arity(formula->op) == 0)
        return formula_evaluate(formula, arguments);
    Datum a = compute(recipe, formula->operands[0], arguments);
    if (formula->op == FORMULA_SELECT)
        return a.kind ? compute(recipe, formula->operands[datum_real(a) != 0 ? 1 : 2], arguments)
                      : a;
    Datum b = formula->operands[1] ? compute(recipe, formula->operands[1], arguments) : a;
    return recipe_apply(formula->op, a, b, recipe->real);
}

static bool fill_by_formula(const Operation *operation)
{
    const Evaluator *evaluator = operation->evaluator;
    const Tensor *result = operation->result;
    Recipe recipe = recipe_of_call(evaluator->overload, evaluator->arguments, result->dtype);
    Datum elements[PARAMETER_LIMIT];
    Cursor readers[PARAMETER_LIMIT], writer;
    int places[PARAMETER_LIMIT], reader_count = 0;
    for (int i = 0; i < evaluator->overload->parameter_count; i++) {
        Datum argument = elements[i] = evaluator->arguments[i];
        if (recipe.dtypes[i] && argument.kind == DATUM_TENSOR) {
            cursor_start(&readers[reader_count], argument.tensor, result);
            places[reader_count++] = i;
        } else if (recipe.dtypes[i] && datum_is_number(argument)) {
            elements[i] = element_convert(argument, recipe.dtypes[i]);
        }
    }
    cursor_start(&writer, result, result);
    for (int64_t left = tensor_numel(result).value; left > 0; left--) {
        for (int i = 0; i < reader_count; i++)
            elements[places[i]] =
                element_convert(cursor_read(&readers[i]), recipe.dtypes[places[i]]);
        Datum number = compute(&recipe, recipe.formula, elements);
        if (!datum_is_number(number))
            return fail(evaluator, operation->node,
                        dtype_is_floating(result->dtype) ? "it is not defined for these arguments"
                                                         : "integer division by zero");
        cursor_write(&writer, number);
    }
    return true;
}

/* A reshape that could not be a view. */
static bool fill_by_copy(const Operation *operation)
{
    data_copy(operation->result, operation->evaluator->arguments[0].tensor);
    return true;
}

static bool fill_joined(const Operation *operation)
{
    const Evaluator *evaluator = operation->evaluator;
    const DatumList *pieces = evaluator->arguments[0].list;
    int64_t dimension = eval_argument(evaluator, "dim").integer.value;
    Size sizes[RANK_LIMIT];
    Tensor window = *operation->result;
    window.sizes = memcpy(sizes, window.sizes, sizeof(Size) * (size_t)window.rank);
    dimension += dimension < 0 ? window.rank : 0;
    for (int i = 0; i < pieces->count; i++) {
        const Tensor *piece = pieces->items[i].tensor;
        if (tensor_numel(piece).value == 0)
            continue;
        sizes[dimension] = piece->rank == window.rank ? piece->sizes[dimension] : size_of(1);
        data_copy(&window, piece);
        window.offset.value += sizes[dimension].value * window.strides[dimension].value;
    }
    return true;
}

static bool fill_range(const Operation *operation)
{
    Datum start = eval_argument(operation->evaluator, "start");
    Datum step = eval_argument(operation->evaluator, "step");
    Cursor writer;
    cursor_start(&writer, operation->result, operation->result);
    for (int64_t i = 0; i < operation->result->sizes[0].value; i++) {
        Datum offset = formula_apply(FORMULA_MUL, datum_int(i), step.kind ? step : datum_int(1));
        cursor_write(&writer, start.kind ? formula_apply(FORMULA_ADD, start, offset) : offset);
    }
    return true;
}

/* False if the lists are not all as long as the result's sizes say. */
static bool write_nested(Cursor *writer, Datum data, int depth)
{
    if (depth == writer->tensor->rank) {
        if (datum_is_number(data))
            cursor_write(writer, data);
        return datum_is_number(data);
    }
    bool ok = datum_has_items(data) && data.list->count == writer->tensor->sizes[depth].value;
    for (int i = 0; ok && i < data.list->count; i++)
        ok = write_nested(writer, data.list->items[i], depth + 1);
    return ok;
}

static bool fill_from_data(const Operation *operation)
{
    Datum data = operation->evaluator->arguments[0];
    Cursor writer;
    cursor_start(&writer, operation->result, operation->result);
    if (data.kind != DATUM_TENSOR)
        return write_nested(&writer, data, 0) ||
               fail(operation->evaluator, operation->node, "its data is not a block of numbers");
    for (int d = 0; d < data.tensor->rank; d++) /* _shape_as_tensor */
        cursor_write(&writer, datum_size(data.tensor->sizes[d]));
    return true;
}

/* For the rows that have no formula. */
static Filler *const fillers[RULE_COUNT] = {
    [RULE_RESHAPE] = fill_by_copy, [RULE_FLATTEN] = fill_by_copy, [RULE_CAT] = fill_joined,
    [RULE_STACK] = fill_joined,    [RULE_ARANGE] = fill_range,    [RULE_FROM_DATA] = fill_from_data,
};

static Filler *find_filler(const Overload *overload)
{
    return overload->formula ? fill_by_formula : fillers[overload->row->rule];
}

static bool gives_new_tensors(const Graph *graph, NodeId node, const Overload *overload)
{
    /* The table lists the rules of numbers, lists and dicts last. */
    if (overload->row->rule >= RULE_SCALAR && overload->row->rule != RULE_DECLARED)
        return false;
    int64_t train = 0;
    if (overload->row->rule == RULE_DROPOUT) /* where it is not constant, the run will tell */
        return value_constant_int(graph, node_argument(graph, node, "train"), &train) && train;
    bool gives = false;
    for (int i = 0; i < node_output_count(graph, node); i++)
        gives |= type_holds_tensors(value_type(graph, node_output(graph, node, i)));
    return gives && !(overload->row->flags & OP_VIEW);
}

static bool can_run(const Graph *graph, NodeId node)
{
    const Operator *op = graph_node(graph, node)->op;
    const Overload *overload = node_overload(graph, node);
    if (overload)
        return find_filler(overload) || !gives_new_tensors(graph, node, overload);
    if (op->kind == PRIM_CALL_FUNCTION)
        return eval_fallback_group(graph, node);
    if (graph_node(graph, node)->subgraph_missing)
        return false;
    return op->overload_count ||
           (op->kind != OP_OTHER && op->kind != PRIM_PYTHON_OP && op->kind != PRIM_CALL_METHOD);
}

bool interpreter_check(const Graph *graph, Diagnostic *diagnostic)
{
    StringList names = {0};
    NodeId first = 0;
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        if (can_run(graph, node))
            continue;
        first = first ? first : node;
        context_note(graph->context, &names, "%s", node_op_name(graph, node));
    }
    Buffer list = {0};
    FOR_EACH (name, &names)
        buffer_printf(&list, "%s%s", list.length ? ", " : "", *name);
    if (first)
        diagnose_at(diagnostic, node_position(graph, first), "irscope cannot run %s", list.data);
    buffer_free(&list);
    vec_free(&names);
    return !first;
}

/* Whatever a node hands on must be safe to read. */
static bool check_result(const Evaluator *evaluator, NodeId node, Datum result)
{
    const Tensor *tensor = result.tensor;
    if (result.kind != DATUM_TENSOR)
        return true;
    if (!element_is_supported(tensor->dtype))
        return fail(evaluator, node, "irscope cannot compute with its dtype");
    if (!tensor->storage->bytes)
        return fail(evaluator, node, "irscope cannot run it with these arguments");
    return (tensor->offset.value >= 0 && heap_span(tensor) <= tensor->storage->size) ||
           fail(evaluator, node, "its result reaches outside the storage");
}

static bool changes_elements(const Overload *overload)
{
    return overload->written >= 0 && !(overload->row->flags & OP_VIEW) &&
           overload->row->rule != RULE_DROPOUT;
}

bool interpreter_fill(Evaluator *evaluator, Heap *heap, NodeId node, bool *worked)
{
    const Graph *graph = evaluator->graph;
    const Overload *overload = evaluator->overload;
    Datum result = node_output_count(graph, node) ? eval_output(evaluator, node, 0) : (Datum){0};
    Filler *fill = NULL;
    if (overload && result.kind == DATUM_TENSOR &&
        (!result.tensor->storage->bytes || changes_elements(overload))) {
        if (!(fill = find_filler(overload)))
            return fail(evaluator, node, "irscope cannot run it with these arguments");
        if (!heap_provide(heap, result.tensor, evaluator->diagnostic)) {
            evaluator->diagnostic->position = node_position(graph, node);
            return false;
        }
    }
    for (int i = 0; i < node_output_count(graph, node); i++) {
        if (!check_result(evaluator, node, eval_output(evaluator, node, i)))
            return false;
    }
    *worked = fill && fill != fill_from_data;
    return !fill || fill(&(Operation){evaluator, node, result.tensor});
}
