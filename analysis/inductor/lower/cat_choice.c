/* Which form a cat takes: the one that Inductor expects to need fewer kernels. */
#include "analysis/inductor/lower/cat.h"
#include "ir/text/fx.h"

/* Questions about the graph. */

/* Whether its result is, or is a view of, its first argument. An in-place operator's is. */
static bool passes_on_its_input(const Graph *graph, NodeId node)
{
    const Operator *op = graph_node(graph, node)->op;
    if (op->kind == PRIM_LIST_UNPACK || op->kind == PRIM_TUPLE_UNPACK || op->kind == ATEN_GETITEM)
        return true;
    const Overload *overload = op->overload_count ? &op->overloads[0] : NULL;
    return overload && overload->parameter_count && overload->parameters[0].alias != ALIAS_NONE &&
           !overload->parameters[0].is_undeclared;
}

static bool is_among_rows(Lowerer *l, NodeId node, const LoweringRow *rows)
{
    const LoweringRow *found = lowering_find(l, node_op_name(l->graph, node));
    while (rows->names && rows != found)
        rows++;
    return rows->names;
}

/* As PyTorch tags them. */
static bool is_pointwise(Lowerer *l, NodeId node)
{
    const char *op = node_op_name(l->graph, node);
    return is_among_rows(l, node, pointwise_lowerings) &&
           !fx_is_among(op, "aten::lift_fresh_copy aten::glu prims::div prims::fmod");
}

/* Whether the node is pointwise, or a view that only such nodes use. */
static bool is_pointwise_use(Lowerer *l, NodeId use, bool counts_cats)
{
    const Graph *graph = l->graph;
    IdList pending = {0};
    vec_push(&pending, use);
    bool is = true;
    while (is && pending.count) {
        NodeId node = vec_pop(&pending);
        if (passes_on_its_input(graph, node)) {
            FOR_EACH_OUTPUT (value, graph, node)
                fx_value_users(graph, value, &pending);
        } else {
            is = is_pointwise(l, node) ||
                 (counts_cats &&
                  fx_is_among(node_op_name(graph, node), "aten::cat aten::constant_pad_nd"));
        }
    }
    vec_free(&pending);
    return is;
}

static bool has_only_pointwise_users(Lowerer *l)
{
    IdList users = {0};
    FOR_EACH_OUTPUT (value, l->graph, l->node)
        fx_value_users(l->graph, value, &users);
    bool all = true;
    FOR_EACH (user, &users)
        all = all && is_pointwise_use(l, *user, true);
    vec_free(&users);
    return all;
}

static bool is_made_by_part(const Lowerer *l, const Cat *cat, NodeId node)
{
    for (int i = 0; i < cat->count; i++) {
        if (cat->parts[i].value && value_node(l->graph, cat->parts[i].value) == node)
            return true;
    }
    return false;
}

/* Whether an input has another user, which would compute it again or could share its kernel. */
static bool shares_an_input(Lowerer *l, const Cat *cat)
{
    IdList users = {0};
    bool shares = false;
    for (int i = 0; i < cat->count && !shares; i++) {
        users.count = 0;
        if (cat->parts[i].value)
            fx_value_users(l->graph, cat->parts[i].value, &users);
        FOR_EACH (user, &users) {
            if (*user != l->node &&
                !(l->config.cat_ignores_uses_by_its_inputs && is_made_by_part(l, cat, *user)))
                shares = shares || !lazy_is_stored(cat->parts[i].tensor) ||
                         is_pointwise_use(l, *user, false);
        }
    }
    vec_free(&users);
    return shares;
}

static void mark_overwritten(const Graph *graph, ValueId target, const ValueId *bases, bool *marks)
{
    marks[bases[target]] = true;
    if (node_kind(graph, value_node(graph, target)) == PRIM_LIST_CONSTRUCT) {
        FOR_EACH_INPUT (item, graph, value_node(graph, target))
            marks[bases[item]] = true;
    }
}

/* By ValueId: whether some node writes to its storage. */
static const bool *find_overwritten(Lowerer *l)
{
    const Graph *graph = l->graph;
    bool *marks = ARENA_NEW(l->arena, bool, graph->values.count);
    ValueId *bases = NEW(ValueId, graph->values.count);
    for (ValueId value = 0; value < graph->values.count; value++)
        bases[value] = value;
    FOR_EACH_NODE (node, graph, graph->root) {
        if (!node_input_count(graph, node) || !passes_on_its_input(graph, node))
            continue;
        const Operator *op = graph_node(graph, node)->op;
        if (op->overload_count && op->overloads[0].parameters[0].alias == ALIAS_WRITTEN)
            mark_overwritten(graph, node_input(graph, node, 0), bases, marks);
        FOR_EACH_OUTPUT (value, graph, node)
            bases[value] = bases[node_input(graph, node, 0)];
    }
    for (ValueId value = 0; value < graph->values.count; value++)
        marks[value] = marks[bases[value]];
    free(bases);
    return marks;
}

bool cat_has_overwritten_input(Lowerer *l, const Cat *cat)
{
    if (!l->overwritten)
        l->overwritten = find_overwritten(l);
    bool has = false;
    for (int i = 0; i < cat->count; i++)
        has |= l->overwritten[cat->parts[i].value];
    return has;
}

/* Questions about what has been lowered. */

/* Whether a kernel would have to write it into its place. */
static bool needs_a_kernel(const Lowerer *l, const Lazy *x)
{
    return !lazy_is_stored(x) || !buffer_can_move(l, x->backing->buffer);
}

static const LazyLoops *reduction_in(const Lowerer *l, int buffer)
{
    const LazyLoops *loops = l->states.items[buffer].loops;
    return loops && loops->kind == OPERATION_REDUCTION ? loops : NULL;
}

static bool has_node(const IdList *nodes, NodeId node)
{
    FOR_EACH (item, nodes) {
        if (*item == node)
            return true;
    }
    return false;
}

static bool serves_only_parts(Lowerer *l, const Cat *cat, const LazyLoops *reduction)
{
    IdList reducing = {0}, users = {0}, computed = {0};
    for (int i = 0; i < cat->count; i++) {
        const Lazy *x = cat->parts[i].tensor;
        lineage_list(l, x->lineage, &computed);
        lineage_list(l, x->backing->loops ? x->backing->loops->lineage : NULL, &computed);
    }
    lineage_list(l, reduction->lineage, &reducing);
    bool only = true;
    FOR_EACH (node, &reducing) {
        if (!is_among_rows(l, *node, reduction_lowerings) ||
            strcmp(node_op_name(l->graph, *node), "prims::prepare_softmax_online") == 0)
            continue;
        only &= node_output_count(l->graph, *node) == 1;
        FOR_EACH_OUTPUT (value, l->graph, *node)
            fx_value_users(l->graph, value, &users);
    }
    FOR_EACH (user, &users)
        only = only && has_node(&computed, *user);
    vec_free(&reducing);
    vec_free(&users);
    vec_free(&computed);
    return only;
}

/* A reduction over just the cat's elements that every part reads, as when a normalised row is cut,
 * turned and joined again. The cat then fuses with it whole. Or -1. */
static int find_rejoined_reduction(Lowerer *l, const Cat *cat)
{
    int count;
    const int *reads = lazy_read_buffers(l, cat->parts[0].tensor, &count);
    for (int i = 0; i < count; i++) {
        const LazyLoops *loops = reduction_in(l, reads[i]);
        bool fits = loops && size_same(size_list_product(cat->sizes),
                                       size_mul(size_list_product(loops->ranges),
                                                size_list_product(loops->reduction_ranges)));
        for (int part = 1; fits && part < cat->count; part++)
            fits = lazy_reads_buffer(l, cat->parts[part].tensor, reads[i]);
        if (fits)
            return serves_only_parts(l, cat, loops) ? reads[i] : -1;
    }
    return -1;
}

/* Whether a part could be written by a reduction's kernel, which a pointwise cat would prevent. */
static bool follows_a_reduction(Lowerer *l, const Cat *cat)
{
    int rejoined = find_rejoined_reduction(l, cat);
    for (int i = 0; i < cat->count; i++) {
        const Lazy *x = cat->parts[i].tensor;
        if (lazy_is_stored(x) && reduction_in(l, x->backing->buffer))
            return true;
        int count = 0;
        const int *reads = lazy_is_stored(x) ? NULL : lazy_read_buffers(l, x, &count);
        for (int j = 0; j < count; j++) {
            if (reads[j] != rejoined && reduction_in(l, reads[j]))
                return true;
        }
    }
    return false;
}

bool cat_is_pointwise(Lowerer *l, const Cat *cat)
{
    enum { SIMPLE_OPERATIONS = 2 };
    if (l->config.force_pointwise_cat || device_is_cpu(cat->parts[0].tensor->device))
        return l->config.force_pointwise_cat;
    bool are_simple = cat->count <= l->config.max_pointwise_cat_inputs, any = false, all = true;
    for (int i = 0; i < cat->count; i++) {
        const Lazy *x = cat->parts[i].tensor;
        are_simple =
            are_simple && (lazy_is_stored(x) ||
                           loops_cost(l, x->backing->loops)->operations <= SIMPLE_OPERATIONS);
        any |= needs_a_kernel(l, x);
        all &= needs_a_kernel(l, x);
    }
    if ((cat->count > l->config.max_complex_pointwise_cat_inputs && !are_simple) ||
        shares_an_input(l, cat))
        return false;
    return (any && has_only_pointwise_users(l)) || (all && !follows_a_reduction(l, cat));
}
