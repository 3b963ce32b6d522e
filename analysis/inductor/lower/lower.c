/* Lowers a graph a node at a time, then settles the layouts that are left and traces the loops. */
#include "analysis/graph/training.h"
#include "analysis/inductor/lower/internal.h"

static LazyValue value_awaiting(Lowerer *l, Datum datum)
{
    LazyValue value = {datum};
    if (datum.kind == DATUM_LIST || datum.kind == DATUM_TUPLE) {
        value.count = datum.list->count;
        value.items = ARENA_NEW(l->arena, LazyValue, value.count);
        for (int i = 0; i < value.count; i++)
            value.items[i] = value_awaiting(l, datum.list->items[i]);
    }
    return value;
}

/* The place that a getitem picks, or -1. */
static int place_picked(const Lowerer *l, NodeId node)
{
    if (node_kind(l->graph, node) != ATEN_GETITEM || node_input_count(l->graph, node) != 2 ||
        node_output_count(l->graph, node) != 1)
        return -1;
    Datum place = value_table_get(l->lowered->values, node_input(l->graph, node, 1));
    bool is_sane =
        place.kind == DATUM_INT && (uint64_t)place.integer.value < (uint64_t)l->graph->values.count;
    return is_sane ? (int)place.integer.value : -1;
}

/* FX annotates the items that are picked from a list, and not the list. */
static LazyValue result_awaiting(Lowerer *l, ValueId value)
{
    LazyValue known = value_awaiting(l, value_table_get(l->lowered->values, value)), result = known;
    if (known.datum.kind == DATUM_TENSOR)
        return known;
    FOR_EACH_USE (use, l->graph, value) {
        if (use_index(l->graph, use) == 0)
            result.count = MAX(result.count, place_picked(l, use_user(l->graph, use)) + 1);
    }
    result.items = ARENA_NEW(l->arena, LazyValue, result.count);
    for (int i = 0; i < known.count; i++)
        result.items[i] = known.items[i];
    FOR_EACH_USE (use, l->graph, value) {
        NodeId user = use_user(l->graph, use);
        if (use_index(l->graph, use) == 0 && place_picked(l, user) >= 0)
            result.items[place_picked(l, user)] = value_awaiting(
                l, value_table_get(l->lowered->values, node_output(l->graph, user, 0)));
    }
    return result;
}

static bool holds_tensor(LazyValue value)
{
    for (int i = 0; i < value.count; i++) {
        if (holds_tensor(value.items[i]))
            return true;
    }
    return value.datum.kind == DATUM_TENSOR;
}

/* Whether no tensor in it is too much for the lowerings. */
static bool is_tractable(LazyValue value)
{
    for (int i = 0; i < value.count; i++) {
        if (!is_tractable(value.items[i]))
            return false;
    }
    return value.datum.kind != DATUM_TENSOR || value.datum.tensor->rank < LAZY_RANK_LIMIT;
}

/* Whether a lowering gave what the graph says that its node gives. */
static bool is_as_declared(LazyValue value)
{
    for (int i = 0; i < value.count; i++) {
        if (!is_as_declared(value.items[i]))
            return false;
    }
    if (value.datum.kind != DATUM_TENSOR)
        return true;
    const Tensor *declared = value.datum.tensor;
    if (!value.tensor || value.tensor->sizes.count != declared->rank)
        return false;
    for (int d = 0; d < declared->rank; d++) {
        if (size_hint(value.tensor->sizes.items[d]) != size_hint(declared->sizes[d]))
            return false;
    }
    return true;
}

static void begin(Lowerer *l, NodeId node, const char *name, bool may_pad)
{
    l->node = node;
    l->node_name = name;
    l->may_pad = may_pad && l->config.comprehensive_padding;
    l->lineage = NULL;
}

static bool lower_by_row(Lowerer *l, const LoweringCall *call)
{
    bool succeeds = call->row && lowering_accepts(call->row, call->arguments, call->count);
    for (int i = 0; succeeds && i < call->count + call->result_count; i++)
        succeeds =
            is_tractable(i < call->count ? call->arguments[i] : call->results[i - call->count]);
    succeeds = succeeds && !fallback_is_forced(l, call) && call->row->lower(l, call);
    for (int i = 0; succeeds && i < call->result_count; i++)
        succeeds = is_as_declared(call->results[i]);
    return succeeds;
}

/* Lists, tuples and constants are nodes only here, and compute nothing. */
static bool pass_through(Lowerer *l, const LoweringCall *call)
{
    LazyValue *results = call->results;
    switch (node_kind(l->graph, l->node)) {
    case PRIM_LIST_CONSTRUCT:
    case PRIM_TUPLE_CONSTRUCT:
        if (call->result_count != 1)
            return false;
        results->items = (LazyValue *)call->arguments;
        results->count = call->count;
        return true;
    case PRIM_LIST_UNPACK:
    case PRIM_TUPLE_UNPACK:
        if (call->count != 1 || call->arguments->count < call->result_count)
            return false;
        for (int i = 0; i < call->result_count; i++) {
            LazyValue item = call->arguments->items[i];
            results[i] = (LazyValue){results[i].datum, item.tensor, item.items, item.count};
            if (!is_as_declared(results[i]))
                return false;
        }
        return true;
    case ATEN_GETITEM:
        if (place_picked(l, l->node) < 0 || place_picked(l, l->node) >= call->arguments->count)
            return false;
        results->tensor = call->arguments->items[place_picked(l, l->node)].tensor;
        return is_as_declared(*results);
    case PRIM_CONSTANT:
    case PRIM_GET_ATTR:
        if (call_expected(call, 0))
            results->tensor = lazy_given_constant(l, call_expected(call, 0), l->node_name);
        return true;
    default:
        return false;
    }
}

static void settle_outputs(Lowerer *l, NodeId node, const LazyValue *results)
{
    const char *name = l->node_name;
    for (int i = 0; i < node_output_count(l->graph, node); i++) {
        ValueId value = node_output(l->graph, node, i);
        l->values[value] = results[i];
        if (!results[i].tensor || results[i].datum.kind != DATUM_TENSOR)
            continue;
        bool is_picked = fx_is_getitem(l->graph, value);
        begin(l, node, is_picked ? value_name(l->graph, value) : name,
              is_picked || !l->traits[node].dislikes_padding);
        l->values[value].tensor = result_settle(l, value, results[i].tensor);
    }
}

static void lower_node(Lowerer *l, NodeId node)
{
    const Graph *graph = l->graph;
    int count = node_input_count(graph, node), result_count = node_output_count(graph, node);
    LazyValue *arguments = ARENA_NEW(l->arena, LazyValue, count + result_count);
    LazyValue *results = arguments + count;
    bool has_tensors = false;
    for (int i = 0; i < count + result_count; i++) {
        arguments[i] = i < count ? l->values[node_input(graph, node, i)]
                                 : result_awaiting(l, node_output(graph, node, i - count));
        has_tensors |= holds_tensor(arguments[i]);
    }
    if (has_tensors) {
        const char *op = node_op_name(graph, node);
        LoweringCall call = {lowering_find(l, op), op, arguments, count, results, result_count};
        begin(l, node, fx_node_name(graph, node), !l->traits[node].dislikes_padding);
        if (!pass_through(l, &call) && !lower_by_row(l, &call))
            fallback_lower(l, &call);
    }
    settle_outputs(l, node, results);
}

static void add_inputs(Lowerer *l)
{
    const Graph *graph = l->graph;
    bool uses_gpu = false;
    l->lowered->is_backward = graph_takes_tangents(graph);
    FOR_EACH_OUTPUT (value, graph, block_head(graph, graph->root)) {
        Datum datum = value_table_get(l->lowered->values, value);
        const char *name = value_name(graph, value) ? value_name(graph, value) : "input";
        l->values[value] = value_awaiting(l, datum);
        if (datum.kind != DATUM_TENSOR)
            continue;
        begin(l, block_head(graph, graph->root), name, false);
        int buffer = lowerer_add_buffer(l, -1, LAYOUT_FIXED, datum.tensor);
        lowerer_buffer(l, buffer)->layout->offset = size_of(0);
        lowerer_buffer(l, buffer)->value = value;
        l->values[value].tensor = lazy_from_buffer(l, buffer);
        uses_gpu |= !device_is_cpu(datum.tensor->device);
    }
    l->config.comprehensive_padding &= uses_gpu;
}

/* A training step returns the user's results, and then what it saves. The text does not say where
 * those end, but inputs are saved first, and a user's own inputs are not passed through. */
static void find_returned(Lowerer *l)
{
    const Graph *graph = l->graph;
    FOR_EACH_INPUT (value, graph, block_tail(graph, graph->root)) {
        if (!l->lowered->is_backward && value_is_primal(graph, value)) {
            lowerer_note(l, "the results from %s on are assumed to be saved for the backward graph",
                         value_name(graph, value));
            return;
        }
        l->is_returned[value] = true;
    }
}

static void add_outputs(Lowerer *l, LazyValue value)
{
    for (int i = 0; i < value.count; i++)
        add_outputs(l, value.items[i]);
    int buffer = -1;
    if (value.tensor) {
        buffer = lazy_as_input(l, value.tensor, STORED_OUTPUT)->backing->buffer;
        lowerer_buffer(l, buffer)->is_output = true;
    }
    if (!value.count)
        vec_push(&l->lowered->outputs, buffer);
}

static void trace_buffer(Lowerer *l, int buffer, const LazyLoops *loops)
{
    LoweredOperation *operation = lowerer_operation(l, lowerer_buffer(l, buffer)->operation);
    operation->maker = loops->maker;
    operation->maker_name = loops->maker_name;
    lineage_list(l, loops->lineage, &operation->nodes);
    if (loops_are_empty(loops)) {
        operation->kind = OPERATION_NOTHING;
        return;
    }
    operation->loops = loops_trace(l, loops, buffer, buffer_locate(l, buffer, loops->stores_at));
    operation->reduction = loops->reduction;
    operation->hint = loops->hint;
    operation->source_dtype = loops->source_dtype;
    operation->result_index = loops->result_index;
    operation->is_split_scan = loops->is_split_scan;
    const LazyLoops *unsplit = loops->unsplit;
    if (unsplit) {
        Size index = index_flatten(loop_variables(l, unsplit->ranges), unsplit->ranges);
        LoweredLoops traced = loops_trace(l, unsplit, buffer, index);
        operation->unsplit = arena_copy(l->arena, &traced, sizeof traced);
        operation->split_size = loops->reduction_ranges.items[0];
    }
}

static void mark_if_guessed(Lowerer *l, LoweredOperation *operation)
{
    FOR_EACH (node, &operation->nodes) {
        FOR_EACH_OUTPUT (value, l->graph, *node) {
            Datum datum = l->values[value].datum;
            operation->is_guess |= datum.kind == DATUM_TENSOR && datum.tensor->guessed;
        }
    }
}

static void finish(Lowerer *l)
{
    NodeId tail = block_tail(l->graph, l->graph->root);
    begin(l, tail, "output", true);
    FOR_EACH_INPUT (value, l->graph, tail)
        add_outputs(l, l->values[value]);
    for (int buffer = 0; buffer < l->states.count; buffer++)
        buffer_decide_layout(l, buffer);
    for (int buffer = 0; buffer < l->states.count; buffer++) {
        const BufferState *state = &l->states.items[buffer];
        if (state->target && lazy_has_layout(state->target))
            lowerer_buffer(l, buffer)->layout = layout_clone(l, lazy_layout(l, state->target));
        if (state->loops)
            trace_buffer(l, buffer, state->loops);
    }
    FOR_EACH (operation, &l->lowered->operations)
        mark_if_guessed(l, operation);
}

void lowered_graph_build(LoweredGraph *lowered, const Graph *graph, ValueTable *values,
                         const Settings *settings)
{
    *lowered = (LoweredGraph){graph, values, &values->scope};
    Lowerer l = {lowered,
                 graph,
                 lowered->scope,
                 &lowered->arena,
                 inductor_config(settings),
                 .traits = NEW(NodeTraits, graph->nodes.count),
                 .values = NEW(LazyValue, graph->values.count),
                 .is_returned = NEW(bool, graph->values.count),
                 .calcs = calc_table_new()};
    add_inputs(&l);
    find_returned(&l);
    padding_plan(&l);
    layouts_plan(&l);
    FOR_EACH_NODE (node, graph, graph->root)
        lower_node(&l, node);
    finish(&l);

    FOR_EACH (state, &l.states) {
        vec_free(&state->readers);
        vec_free(&state->alias_group);
    }
    vec_free(&l.states);
    calc_table_free(l.calcs);
    map_free(&l.rows);
    free(l.traits);
    free(l.values);
    free(l.is_returned);
}

void lowered_graph_free(LoweredGraph *lowered)
{
    FOR_EACH (buffer, &lowered->buffers) {
        vec_free(&buffer->aliases);
        vec_free(&buffer->mutates);
    }
    FOR_EACH (operation, &lowered->operations) {
        vec_free(&operation->nodes);
        vec_free(&operation->outputs);
        vec_free(&operation->inputs);
        vec_free(&operation->waits_for);
    }
    vec_free(&lowered->buffers);
    vec_free(&lowered->operations);
    vec_free(&lowered->outputs);
    vec_free(&lowered->notes);
    arena_free(&lowered->arena);
}
