#include "analysis/inductor/rewrite/rewriter.h"

#include "analysis/graph/effects.h"
#include "analysis/graph/training.h"
#include "ir/text/scanner.h"

void rewriter_begin(Rewriter *r, Compilation *compilation)
{
    *r = (Rewriter){.compilation = compilation,
                    .graph = compilation->graph,
                    .config = inductor_config(compilation_settings(compilation)),
                    .evaluator = {.graph = compilation->graph, .no_grad = true}};
}

/* Asking */

static Datum from_table(Rewriter *r, ValueId value)
{
    const Job *job = &r->compilation->job;
    if (!r->has_table) {
        r->has_table = true;
        r->has_failed |=
            !value_table_fill(&r->table, r->graph, job->call_count ? job->calls[0].arguments : NULL,
                              r->compilation->diagnostic);
    }
    return value_table_get(&r->table, value);
}

static Datum find_datum(Rewriter *r, ValueId value)
{
    const Graph *graph = r->graph;
    Arena *arena = &r->evaluator.arena;
    NodeId list = value_made_by(graph, value, PRIM_LIST_CONSTRUCT);
    if (list) {
        Datum items = datum_new_list(arena, DATUM_LIST, node_input_count(graph, list));
        for (int i = 0; i < items.list->count; i++)
            items.list->items[i] = rewriter_datum(r, node_input(graph, list, i));
        return items;
    }
    if (type_is_complete(value_type(graph, value)))
        return datum_tensor(tensor_from_type(arena, &value_type(graph, value)->tensor));
    Datum constant = value_constant(graph, value);
    return constant.kind ? constant : from_table(r, value);
}

Datum rewriter_datum(Rewriter *r, ValueId value)
{
    if (!eval_get(&r->evaluator, value).kind)
        eval_set(&r->evaluator, value, find_datum(r, value));
    return eval_get(&r->evaluator, value);
}

const Tensor *rewriter_tensor(Rewriter *r, ValueId value)
{
    static const Tensor nothing = {.device = ""};
    Datum datum = rewriter_datum(r, value);
    return datum.kind == DATUM_TENSOR ? datum.tensor : &nothing;
}

static bool same_numbers(const Size *a, const Size *b, int count)
{
    for (int i = 0; i < count; i++) {
        if (!size_same(a[i], b[i]))
            return false;
    }
    return true;
}

static bool same_sizes(const Tensor *a, const Tensor *b)
{
    return a->dtype && b->dtype && !a->guessed && !b->guessed && a->rank == b->rank &&
           same_numbers(a->sizes, b->sizes, a->rank);
}

static bool same_layout(const Tensor *a, const Tensor *b)
{
    return same_sizes(a, b) && a->dtype == b->dtype && device_equal(a->device, b->device) &&
           same_numbers(a->strides, b->strides, a->rank);
}

bool rewriter_same_sizes(Rewriter *r, ValueId a, ValueId b)
{
    return same_sizes(rewriter_tensor(r, a), rewriter_tensor(r, b));
}

bool rewriter_same_layout(Rewriter *r, ValueId a, ValueId b)
{
    return same_layout(rewriter_tensor(r, a), rewriter_tensor(r, b));
}

bool rewriter_is_on_gpu(Rewriter *r, ValueId value)
{
    Device declared =
        value_is_tensor(r->graph, value) ? value_type(r->graph, value)->tensor.device : DEVICE_CPU;
    return device_is_cuda(declared ? declared : rewriter_tensor(r, value)->device);
}

int rewriter_dim(Rewriter *r, ValueId dim, ValueId tensor)
{
    Datum datum = rewriter_datum(r, dim);
    if (datum.kind == DATUM_LIST && datum.list->count == 1)
        datum = datum.list->items[0];
    int rank = MAX(rewriter_tensor(r, tensor)->rank, 1);
    if (datum.kind != DATUM_INT || datum.integer.value < -rank || datum.integer.value >= rank)
        return -1;
    return (int)(datum.integer.value + rank) % rank;
}

/* Types */

static const Type *type_of(Context *context, const Tensor *tensor)
{
    TensorType type = tensor_type(context, tensor)->tensor;
    int64_t sizes[RANK_LIMIT];
    for (int d = 0; d < tensor->rank; d++) {
        sizes[d] = tensor->sizes[d].expr ? SIZE_UNKNOWN : tensor->sizes[d].value;
        if (tensor->sizes[d].expr || tensor->strides[d].expr)
            type.strides = NULL;
    }
    type.sizes = sizes;
    return type_tensor(context, &type);
}

static DimOrder order_of(const Tensor *tensor)
{
    DimOrder order = {tensor->dtype && tensor_is_dense(tensor) ? tensor->rank : 0};
    for (int d = 0; d < order.rank; d++)
        order.dims[d] = (int8_t)d;
    for (int a = 0; a < order.rank; a++) {
        for (int b = a + 1; b < order.rank && tensor->sizes[a].value != 1; b++) {
            int8_t outer = order.dims[a], inner = order.dims[b];
            if (tensor->sizes[b].value != 1 &&
                tensor->strides[outer].value < tensor->strides[inner].value) {
                order.dims[a] = inner;
                order.dims[b] = outer;
            }
        }
    }
    return order;
}

static void note_result_orders(Rewriter *r)
{
    for (int i = r->result_orders.count; i < block_result_count(r->graph, r->graph->root); i++)
        vec_push(&r->result_orders,
                 order_of(rewriter_tensor(r, block_result(r->graph, r->graph->root, i))));
}

static void restore_result(Rewriter *r, int index)
{
    Graph *graph = r->graph;
    ValueId result = block_result(graph, graph->root, index);
    DimOrder wanted = r->result_orders.items[index], found = order_of(rewriter_tensor(r, result));
    if (!wanted.rank ||
        (found.rank == wanted.rank && memcmp(found.dims, wanted.dims, (size_t)wanted.rank) == 0))
        return;
    Size there[RANK_LIMIT], back[RANK_LIMIT];
    for (int d = 0; d < wanted.rank; d++) {
        there[d] = size_of(wanted.dims[d]);
        back[wanted.dims[d]] = size_of(d);
    }
    r->builder =
        (Builder){graph, node_next(graph, value_node(graph, result)), value_node(graph, result)};
    bool is_plain = true;
    for (int d = 0; d < wanted.rank; d++)
        is_plain &= wanted.dims[d] == d;
    ValueId copy =
        is_plain ? result : EMIT(r, "permute", result, emit_sizes(r, there, wanted.rank));
    copy = EMIT(r, "clone", copy, emit_int(r, 0));
    compilation_report(r->compilation, value_node(graph, copy),
                       "it gives a result back the layout that it has in eager mode");
    node_set_input(graph, block_tail(graph, graph->root), index,
                   is_plain ? copy : EMIT(r, "permute", copy, emit_sizes(r, back, wanted.rank)));
}

static void mark_stale(Rewriter *r, NodeId node)
{
    note_result_orders(r);
    vec_extend(&r->is_stale, node + 1);
    r->is_stale.items[node] = true;
}

static void mark_users_stale(Rewriter *r, ValueId value)
{
    FOR_EACH_USE (use, r->graph, value)
        mark_stale(r, use_user(r->graph, use));
}

static bool evaluate(Rewriter *r, NodeId node)
{
    FOR_EACH_INPUT (input, r->graph, node)
        rewriter_datum(r, input);
    return eval_node(&r->evaluator, node);
}

static void declare_outputs(Rewriter *r, NodeId node)
{
    FOR_EACH_OUTPUT (output, r->graph, node) {
        Datum datum = eval_get(&r->evaluator, output);
        if (datum.kind == DATUM_TENSOR && !datum.tensor->guessed)
            graph_value(r->graph, output)->type = type_of(r->graph->context, datum.tensor);
    }
}

void rewriter_type_new(Rewriter *r, NodeId node)
{
    if (evaluate(r, node))
        declare_outputs(r, node);
}

static void retype(Rewriter *r, NodeId node)
{
    const Graph *graph = r->graph;
    VEC(const Tensor *) before = {0};
    FOR_EACH_OUTPUT (output, graph, node)
        vec_push(&before, value_is_tensor(graph, output) ? rewriter_tensor(r, output) : NULL);
    bool is_known = !node_is_opaque(graph, node) && evaluate(r, node);
    for (int i = 0; is_known && i < before.count; i++) {
        ValueId output = node_output(graph, node, i);
        if (before.items[i] && same_layout(before.items[i], rewriter_tensor(r, output)))
            continue;
        declare_outputs(r, node);
        mark_users_stale(r, output);
    }
    vec_free(&before);
}

static void retype_stale(Rewriter *r)
{
    if (!r->is_stale.count)
        return;
    FOR_EACH_NODE (node, r->graph, r->graph->root) {
        if (node < r->is_stale.count && r->is_stale.items[node])
            retype(r, node);
    }
    vec_free(&r->is_stale);
}

static void forget(Rewriter *r)
{
    evaluator_free(&r->evaluator);
    value_table_free(&r->table);
    r->evaluator = (Evaluator){.graph = r->graph, .no_grad = true};
    r->table = (ValueTable){0};
    r->has_table = false;
}

void rewriter_call_pass(Rewriter *r, bool (*pass)(Compilation *))
{
    note_result_orders(r);
    retype_stale(r);
    forget(r);
    r->has_failed |= !pass(r->compilation);
    FOR_EACH_NODE (node, r->graph, r->graph->root) {
        if (node_input_count(r->graph, node))
            mark_stale(r, node);
    }
}

bool rewriter_end(Rewriter *r)
{
    retype_stale(r);
    for (int i = 0; i < r->result_orders.count; i++)
        restore_result(r, i);
    vec_free(&r->result_orders);
    forget(r);
    return !r->has_failed;
}

/* Walking */

static bool is_complex(const Graph *graph, ValueId value)
{
    return dtype_class(value_type(graph, value)->tensor.dtype) == CLASS_COMPLEX;
}

static bool touches_complex(const Graph *graph, NodeId node)
{
    FOR_EACH_INPUT (input, graph, node) {
        if (is_complex(graph, input))
            return true;
    }
    return is_complex(graph, node_output(graph, node, 0));
}

static void walk(Rewriter *r, NodeRewrite *visit, bool for_patterns)
{
    Graph *graph = r->graph;
    IdList nodes = {0};
    FOR_EACH_NODE (node, graph, graph->root) {
        if (node_kind(graph, node) != PRIM_CONSTANT)
            vec_push(&nodes, node);
    }
    for (int i = 0; i < nodes.count && !r->has_failed; i++) {
        NodeId node = nodes.items[for_patterns ? nodes.count - 1 - i : i];
        if (!node_block(graph, node) ||
            (for_patterns && (!node_output_count(graph, node) || touches_complex(graph, node))))
            continue;
        r->builder = builder_before(graph, node);
        visit(r, node);
    }
    vec_free(&nodes);
}

void rewriter_walk(Rewriter *r, NodeRewrite *visit)
{
    walk(r, visit, false);
}

bool rewrite_in_order(Compilation *compilation, NodeRewrite *visit)
{
    Rewriter r;
    rewriter_begin(&r, compilation);
    walk(&r, visit, false);
    return rewriter_end(&r);
}

bool rewrite_patterns(Compilation *compilation, NodeRewrite *visit)
{
    Rewriter r;
    rewriter_begin(&r, compilation);
    if (r.config.pattern_matcher)
        walk(&r, visit, true);
    return rewriter_end(&r);
}

static bool has_input_called(const Compilation *compilation, const char *start)
{
    const Graph *input = compilation->job.input;
    FOR_EACH_OUTPUT (parameter, input, block_head(input, input->root)) {
        const char *name = value_name(input, parameter);
        if (name && starts_with(name, start))
            return true;
    }
    return false;
}

bool compilation_is_training(const Compilation *compilation)
{
    return graph_takes_primals(compilation->job.input) ||
           graph_takes_tangents(compilation->job.input);
}

bool compilation_is_traced_by_aot(const Compilation *compilation)
{
    return has_input_called(compilation, "arg0_1") || compilation_is_training(compilation);
}

/* What a pass of Inductor's makes is named after its overload, as amax_default is. */
bool compilation_is_past_joint_passes(const Compilation *compilation)
{
    const Graph *input = compilation->job.input;
    FOR_EACH_NODE (node, input, input->root) {
        const char *name =
            node_is_op(input, node, "amax") ? value_name(input, node_output(input, node, 0)) : NULL;
        if (name && starts_with(name, "amax_default"))
            return true;
    }
    return compilation_is_training(compilation);
}

/* Changing */

static bool is_dead(const Graph *graph, NodeId node)
{
    return node_block(graph, node) && node_kind(graph, node) != PRIM_PARAM &&
           !node_has_uses(graph, node) && !graph_node(graph, node)->first_block &&
           !node_written_input(graph, node) && !node_has_side_effects(graph, node);
}

void rewriter_remove(Rewriter *r, NodeId node)
{
    Graph *graph = r->graph;
    IdList pending = {0};
    vec_push(&pending, node);
    while (pending.count) {
        NodeId next = vec_pop(&pending);
        if (next != node && !is_dead(graph, next))
            continue;
        FOR_EACH_INPUT (input, graph, next)
            vec_push(&pending, value_node(graph, input));
        node_remove(graph, next);
    }
    vec_free(&pending);
}

void rewriter_discard(Rewriter *r, NodeId node)
{
    if (is_dead(r->graph, node))
        rewriter_remove(r, node);
}

static void send_uses(Rewriter *r, ValueId old, ValueId replacement, const char *what)
{
    if (what)
        compilation_report(r->compilation, value_node(r->graph, old), what);
    if (value_is_tensor(r->graph, old) && !rewriter_same_layout(r, old, replacement))
        mark_users_stale(r, old);
    value_replace_uses(r->graph, old, replacement);
}

void rewriter_replace(Rewriter *r, ValueId old, ValueId replacement, const char *what)
{
    send_uses(r, old, replacement, what);
    rewriter_discard(r, value_node(r->graph, old));
}

void rewriter_bypass(Rewriter *r, ValueId old, ValueId replacement, const char *what)
{
    Graph *graph = r->graph;
    NodeId node = value_node(graph, old);
    send_uses(r, old, replacement, what);
    for (int i = node_input_count(graph, node) - 1; i >= 0; i--) {
        if (value_is_tensor(graph, node_input(graph, node, i)))
            node_remove_input(graph, node, i);
    }
    rewriter_remove(r, node);
}

void rewriter_set_input(Rewriter *r, NodeId node, int index, ValueId value)
{
    ValueId old = node_input(r->graph, node, index);
    node_set_input(r->graph, node, index, value);
    mark_stale(r, node);
    rewriter_discard(r, value_node(r->graph, old));
}
