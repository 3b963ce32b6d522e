/* Runs the graph as Dynamo would the Python: once to see which inputs it looks at, and once on
 * their symbols. */
#include "analysis/executor/dynamo.h"

static bool run_on_inputs(CacheEntry *entry, Evaluator *evaluator)
{
    const Graph *graph = entry->graph;
    Datum *arguments = ARENA_NEW(&entry->arena, Datum, block_parameter_count(graph, graph->root));
    FOR_EACH (input, &entry->inputs) {
        if (input->parent < 0)
            arguments[input->argument] = input->traced;
    }
    bool done = eval_graph(evaluator, arguments);
    evaluator_free(evaluator);
    return done;
}

typedef struct {
    CacheEntry *entry;
    Run *run;
    Map by_storage;   /* one more than a tensor's place among the inputs */
    IdList arguments; /* each one's place among them */
} Watcher;

static void use_tensors(Watcher *watcher, Datum datum, bool items_too)
{
    for (int i = 0; items_too && datum_has_items(datum) && i < datum.list->count; i++)
        use_tensors(watcher, datum.list->items[i], false);
    if (datum.kind != DATUM_TENSOR)
        return;
    uintptr_t storage = (uintptr_t)datum.tensor->storage;
    const MapEntry *known = map_find(&watcher->by_storage, &storage, sizeof storage);
    if (known)
        watcher->entry->inputs.items[known->number - 1].used = true;
}

/* Only tensors can be recognised later on, so all else in an argument is used along with it. */
static void use_arguments(Watcher *watcher, NodeId user)
{
    const Graph *graph = watcher->entry->graph;
    TracedInput *inputs = watcher->entry->inputs.items;
    for (int i = 0; i < node_input_count(graph, user); i++) {
        const Value *value = graph_value(graph, node_input(graph, user, i));
        if (value->node != block_head(graph, graph->root))
            continue;
        int first = watcher->arguments.items[value->index];
        int end = inputs[first].used ? first : inputs[first].end;
        for (int j = first; j < end; j++)
            inputs[j].used |= inputs[j].traced.kind != DATUM_TENSOR;
    }
}

static HookResult watch_inputs(Evaluator *evaluator, NodeId node)
{
    Watcher *watcher = evaluator->hooks.state;
    const Graph *graph = evaluator->graph;
    OpKind kind = node_kind(graph, node);
    use_arguments(watcher, node);
    FOR_EACH_BLOCK (block, graph, node)
        use_arguments(watcher, block_tail(graph, block));
    bool picks = kind == ATEN_GETITEM || kind == PRIM_TUPLE_INDEX || kind == PRIM_LIST_UNPACK ||
                 kind == PRIM_TUPLE_UNPACK;
    bool computes = !picks && node_output_count(graph, node) &&
                    value_is_tensor(graph, node_output(graph, node, 0));
    for (int i = 0; i < node_input_count(graph, node); i++)
        use_tensors(watcher, eval_input(evaluator, node, i), computes);
    return HOOK_DECLINED;
}

/* What Dynamo cannot trace about a node that has just run, or NULL. */
static const char *break_cause(const Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    OpKind kind = node_kind(graph, node);
    if (kind == PRIM_PRINT)
        return "a print";
    bool reads_data = evaluator->overload && evaluator->overload->row->rule == RULE_TO_NUMBER &&
                      evaluator->arguments[0].kind == DATUM_TENSOR &&
                      node_output_count(graph, node) && !eval_output(evaluator, node, 0).kind;
    if (!reads_data)
        return NULL;
    return value_type(graph, node_output(graph, node, 0))->kind == TYPE_BOOL
               ? "a branch on tensor data"
               : "a number read from a tensor";
}

static bool note_break(Evaluator *evaluator, NodeId node)
{
    const Watcher *watcher = evaluator->hooks.state;
    const Graph *graph = evaluator->graph;
    const char *cause = break_cause(evaluator, node), *location = graph_node(graph, node)->location;
    if (cause)
        context_note(graph->context, &watcher->run->notes,
                     "torch.compile would break the graph at %s (%s) and compile the parts "
                     "separately; they are counted as one here",
                     location ? location : node_op_name(graph, node), cause);
    return true;
}

/* Export has put such an argument's value where the model read it. */
static bool is_baked(const Program *program, int argument)
{
    const Graph *graph = program->graph;
    const char *name = value_name(graph, block_parameter(graph, graph->root, argument));
    return map_find(&program->signature.constants, name, strlen(name));
}

bool dynamo_find_used(CacheEntry *entry, Run *run)
{
    Watcher watcher = {entry, run};
    for (int i = 0; i < entry->inputs.count; i++) {
        TracedInput *input = &entry->inputs.items[i];
        if (input->parent < 0) {
            vec_push(&watcher.arguments, i);
            input->used |= is_baked(run->job.program, input->argument);
        }
        if (input->traced.kind == DATUM_TENSOR) {
            uintptr_t storage = (uintptr_t)input->traced.tensor->storage;
            map_insert(&watcher.by_storage, &storage, sizeof storage)->number = i + 1;
        }
    }
    Evaluator evaluator = run_evaluator(run);
    evaluator.hooks = (EvalHooks){&watcher, watch_inputs, note_break};
    evaluator.assumptions = &run->notes;
    bool done = run_on_inputs(entry, &evaluator);
    map_free(&watcher.by_storage);
    vec_free(&watcher.arguments);
    return done;
}

Datum dynamo_derive(const TracedSymbol *symbol, const Datum *operands)
{
    Datum result = symbol->formula ? formula_evaluate(symbol->formula, operands) : operands[0];
    return datum_convert(result, symbol->kind == DATUM_FLOAT ? DTYPE_DOUBLE
                                 : symbol->kind == DATUM_INT ? DTYPE_LONG
                                                             : DTYPE_BOOL);
}

/* Stands in for arithmetic that mixes symbols and floats, which would otherwise fix them. */
static HookResult follow_floats(Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    const Overload *overload = node_overload(graph, node);
    int count = node_input_count(graph, node);
    if (!overload || count != overload->parameter_count || count > OPERAND_LIMIT ||
        (overload->row->rule != RULE_SCALAR && overload->row->rule != RULE_TO_NUMBER) ||
        node_output_count(graph, node) != 1)
        return HOOK_DECLINED;
    ValueId output = node_output(graph, node, 0);
    TypeKind type = value_type(graph, output)->kind;
    DatumKind kind = type == TYPE_INT ? DATUM_INT : type == TYPE_BOOL ? DATUM_BOOL : DATUM_FLOAT;
    TracedSymbol symbol = {
        .kind = kind, .derived_by = node, .formula = overload->formula, .operand_count = count};
    Datum plain[OPERAND_LIMIT] = {0};
    bool has_symbol = false, has_float = type == TYPE_FLOAT;
    for (int i = 0; i < count; i++) {
        Datum operand = symbol.operands[i] = eval_input(evaluator, node, i);
        if (!datum_is_number(operand))
            return HOOK_DECLINED;
        plain[i] = number_from_bits(operand.kind, number_as_size(operand).value);
        has_symbol |= number_as_size(operand).expr != NULL;
        has_float |= operand.kind == DATUM_FLOAT;
    }
    Datum result = has_symbol && has_float ? dynamo_derive(&symbol, plain) : (Datum){0};
    if (!result.kind)
        return HOOK_DECLINED;
    Size derived = dynamo_new_symbol(evaluator->hooks.state, symbol, result);
    result.integer = kind == DATUM_BOOL ? size_of(size_fix(derived)) : derived;
    eval_set(evaluator, output, result);
    return HOOK_DONE;
}

static void fix_floats(Datum datum)
{
    if (datum.kind == DATUM_FLOAT)
        size_fix(number_as_size(datum));
    for (int i = 0; datum.kind == DATUM_LIST && i < datum.list->count; i++)
        fix_floats(datum.list->items[i]);
}

/* Dynamo finds a view by merging and splitting dimensions from the left, and what it asks on the
 * way becomes guards, though the result does not depend on the answers. */
static void ask_as_reshape_does(const Tensor *from, const Tensor *to)
{
    bool is_simple = (to->rank == 1 && from->rank > 1) || (to->rank == 2 && from->rank == 1);
    if (tensor_numel(from).value == 0 || (is_simple && tensor_is_contiguous(from)))
        return;
    Size rest = size_of(1);
    for (int d = 0, next = 0; d < to->rank; d++) {
        Size wanted = to->sizes[d];
        if (rest.value == 1 && next < from->rank)
            rest = from->sizes[next++];
        while (!size_eq(rest, wanted) && !size_is(size_mod(rest, wanted), 0) && next < from->rank)
            rest = size_mul(rest, from->sizes[next++]);
        rest = rest.value == wanted.value ? size_of(1) : size_floor_div(rest, wanted);
    }
}

/* The guards of an operator that its shape rule has no need of. An operator takes a symbol for a
 * Scalar, but needs the value of what its schema calls a float. */
static bool add_operator_guards(Evaluator *evaluator, NodeId node)
{
    const Overload *overload = evaluator->overload;
    if (!overload || !node_output_count(evaluator->graph, node))
        return true;
    Datum result = eval_output(evaluator, node, 0), self = evaluator->arguments[0];
    if (result.kind != DATUM_TENSOR)
        return true;
    Rule rule = overload->row->rule;
    for (int i = 0; i < overload->parameter_count; i++) {
        if (overload->parameters[i].is_float || rule == RULE_ARANGE)
            fix_floats(evaluator->arguments[i]);
    }
    if ((rule == RULE_VIEW || rule == RULE_RESHAPE) && self.kind == DATUM_TENSOR)
        ask_as_reshape_does(self.tensor, result.tensor);
    return true;
}

bool dynamo_trace(CacheEntry *entry, Run *run)
{
    if (entry->symbols.count == 0)
        return true;
    Evaluator evaluator = run_evaluator(run);
    evaluator.hooks = (EvalHooks){entry, follow_floats, add_operator_guards};
    evaluator.sizes = &entry->scope;
    return run_on_inputs(entry, &evaluator);
}
