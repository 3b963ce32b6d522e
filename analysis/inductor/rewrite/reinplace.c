/* Writes that functionalisation took out of place go back, where nothing reads the old tensor
 * afterwards. A write to an input then needs no copy_ at the end, and touches only its own part. */
#include "analysis/inductor/rewrite/rewriter.h"
#include "ir/text/scanner.h"

/* A result that is its operator's first input from now on. */
typedef struct {
    ValueId result, written;
} Redirect;

typedef VEC(Redirect) Redirects;

static const struct {
    const char *scatter, *view;
    bool always_writes; /* it has no lowering as a pure function */
} scatters[] = {{"slice_scatter", "slice"},
                {"select_scatter", "select"},
                {"diagonal_scatter", "diagonal", true},
                {"as_strided_scatter", "as_strided", true}};

static int scatter_kind(const Graph *graph, NodeId node)
{
    for (int i = 0; i < COUNT_OF(scatters); i++) {
        if (node_is_op(graph, node, scatters[i].scatter))
            return i;
    }
    return -1;
}

/* Memory */

static bool is_copy_into(const Graph *graph, NodeId node, ValueId target)
{
    return node_is_op(graph, node, "copy_") && node_input(graph, node, 0) == target;
}

/* Whether something reads the value or a view of it after `start`, and before `end` if that is not
 * none. A copy_ into `target` does not. */
static bool is_read_between(const Graph *graph, ValueId value, NodeId start, NodeId end,
                            ValueId target)
{
    IdList pending = {0};
    bool is_read = false;
    vec_push(&pending, value);
    while (!is_read && pending.count) {
        ValueId next = vec_pop(&pending);
        FOR_EACH_USE (use, graph, next) {
            NodeId user = use_user(graph, use);
            OpKind kind = node_kind(graph, user);
            if (node_is_view(graph, user) || kind == PRIM_LIST_UNPACK || kind == ATEN_GETITEM ||
                kind == PRIM_LIST_CONSTRUCT) {
                FOR_EACH_OUTPUT (output, graph, user)
                    vec_push(&pending, output);
            } else if (!node_is_op(graph, user, "sym_size") && !is_copy_into(graph, user, target)) {
                is_read |= node_is_before(graph, start, user) &&
                           (!end || node_is_before(graph, user, end));
            }
        }
    }
    vec_free(&pending);
    return is_read;
}

/* The first copy_ into an input after a node, or none. */
static NodeId copy_back_after(const Graph *graph, ValueId input, NodeId node)
{
    NodeId first = 0;
    FOR_EACH_USE (use, graph, input) {
        NodeId user = use_user(graph, use);
        if (is_copy_into(graph, user, input) && node_is_before(graph, node, user) &&
            (!first || node_is_before(graph, user, first)))
            first = user;
    }
    return first;
}

/* The copy_ that the write to `written` would make needless, or none. */
static NodeId needless_copy(Rewriter *r, ValueId written, ValueId result)
{
    const Graph *graph = r->graph;
    ValueId base = value_base(graph, written);
    NodeId copy =
        value_is_input(graph, base) ? copy_back_after(graph, base, value_node(graph, result)) : 0;
    ValueId source = copy ? node_input(graph, copy, 1) : 0;
    return (base == written && source == result) ||
                   (source && value_base(graph, source) == result &&
                    rewriter_same_layout(r, source, base) &&
                    rewriter_same_layout(r, result, written))
               ? copy
               : 0;
}

static bool repeats_elements(const Tensor *tensor)
{
    for (int d = 0; d < tensor->rank; d++) {
        if (tensor->strides[d].value == 0 && tensor->sizes[d].value > 1)
            return true;
    }
    return false;
}

static bool can_write(Rewriter *r, NodeId node, ValueId written, ValueId result)
{
    const Graph *graph = r->graph;
    ValueId base = value_base(graph, written);
    if (repeats_elements(rewriter_tensor(r, written)))
        return false;
    if (!value_is_input(graph, base))
        return !is_read_between(graph, base, node, 0, written);
    NodeId needless = needless_copy(r, written, result);
    NodeId copy = base == written ? copy_back_after(graph, base, node) : needless;
    if (!copy || is_read_between(graph, base, node, copy, base))
        return false;
    /* A copy_ that stays would overwrite the result, which is then wanted no more. */
    return needless || !r->config.reinplace_sees_own_writes ||
           !is_read_between(graph, result, node_previous(graph, copy), 0, 0);
}

/* Whether an argument after the first is a view of what is to be written. */
static bool reads_what_it_writes(Rewriter *r, NodeId node, ValueId written)
{
    const Graph *graph = r->graph;
    ValueId base = value_base(graph, written);
    for (int i = 1; r->config.reinplace_sees_own_writes && i < node_input_count(graph, node); i++) {
        if (value_base(graph, node_input(graph, node, i)) == base)
            return true;
    }
    return false;
}

/* Whether it pays */

static bool is_call_out(const Graph *graph, NodeId node)
{
    const Operator *op = graph_node(graph, node)->op;
    const char *name = operator_short_name(op);
    return starts_with(name, "_scaled_dot_product") || starts_with(name, "linalg_") ||
           starts_with(name, "cum") || node_is_op(graph, node, "convolution_backward") ||
           node_is_op(graph, node, "masked_scatter") ||
           node_is_op(graph, node, "view_as_complex") ||
           (op->kind == OP_OTHER && !op->overload_count);
}

static bool wants_stored_inputs(const Graph *graph, NodeId node)
{
    static const char *const names[] = {"Return",     "TupleConstruct", "mm",
                                        "bmm",        "convolution",    "as_strided",
                                        "avg_pool2d", "_int_mm",        "avg_pool2d_backward"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        if (node_is_op(graph, node, names[i]))
            return true;
    }
    return is_call_out(graph, node);
}

/* Inductor's guess, before lowering, at whether a value will be in memory anyway. */
static bool will_be_stored(const Graph *graph, ValueId value)
{
    if (value_made_by(graph, value, PRIM_PARAM) || is_call_out(graph, value_node(graph, value)))
        return true;
    FOR_EACH_USE (use, graph, value) {
        if (wants_stored_inputs(graph, use_user(graph, use)))
            return true;
    }
    return false;
}

/* A scatter that stays pure can fuse, but rewrites the whole tensor. */
static bool scatter_pays(Rewriter *r, ValueId written, ValueId result)
{
    const Graph *graph = r->graph;
    if (will_be_stored(graph, written) && will_be_stored(graph, result))
        return true;
    FOR_EACH_USE (use, graph, result) {
        if (value_is_input(graph, written) && is_copy_into(graph, use_user(graph, use), written))
            return true;
    }
    return false;
}

/* Rewriting */

static const char in_place[] = "it writes in place, as nothing reads the old tensor afterwards";

/* In an older release, the operators that follow are judged as if this one had not changed. */
static void redirect(Rewriter *r, ValueId result, ValueId written)
{
    Redirects *pending = r->state;
    if (r->config.reinplace_sees_own_writes)
        rewriter_replace(r, result, written, NULL);
    else
        vec_push(pending, (Redirect){result, written});
}

static void make_in_place(Graph *graph, NodeId node)
{
    const char *name = node_is_op(graph, node, "_unsafe_index_put")
                           ? "prims::_unsafe_index_put_"
                           : context_printf(graph->context, "%s_", node_op_name(graph, node));
    graph_node(graph, node)->op = operator_named(graph->context, name);
}

static void drop_copy(Rewriter *r, NodeId copy)
{
    if (copy && !node_has_uses(r->graph, copy))
        node_remove(r->graph, copy); /* what it copied is still to be dealt with */
}

static void reinplace_index_put(Rewriter *r, NodeId node)
{
    ValueId written = node_input(r->graph, node, 0), result = node_output(r->graph, node, 0);
    if (!can_write(r, node, written, result) || reads_what_it_writes(r, node, written))
        return;
    drop_copy(r, needless_copy(r, written, result));
    compilation_report(r->compilation, node, in_place);
    make_in_place(r->graph, node);
    if (r->config.reinplace_sees_own_writes)
        redirect(r, result, written);
}

static bool same_argument(Rewriter *r, ValueId a, ValueId b)
{
    const Graph *graph = r->graph;
    return a == b || (value_is_constant(graph, a) && value_is_constant(graph, b) &&
                      node_attribute(graph, value_node(graph, a), "value") ==
                          node_attribute(graph, value_node(graph, b), "value"));
}

/* Whether `view` takes the part that `other` takes or sets, whose arguments start at `first`. */
static bool same_part(Rewriter *r, NodeId view, NodeId other, int first)
{
    const Graph *graph = r->graph;
    bool is_same = node_input_count(graph, view) - 1 == node_input_count(graph, other) - first;
    for (int i = 1; is_same && i < node_input_count(graph, view); i++)
        is_same =
            same_argument(r, node_input(graph, view, i), node_input(graph, other, i - 1 + first));
    return is_same;
}

static bool same_view(Rewriter *r, ValueId a, ValueId b)
{
    const Graph *graph = r->graph;
    while (a != b) {
        NodeId x = value_node(graph, a), y = value_node(graph, b);
        if (!node_is_view(graph, x) || graph_node(graph, x)->op != graph_node(graph, y)->op ||
            !same_part(r, x, y, 1))
            return false;
        a = node_input(graph, x, 0);
        b = node_input(graph, y, 0);
    }
    return true;
}

/* x[a][b] = y is a scatter into x of a scatter into x[a]. Gives the inner one, or none. */
static NodeId inner_scatter(Rewriter *r, NodeId outer)
{
    const Graph *graph = r->graph;
    ValueId source = node_input(graph, outer, 1);
    NodeId inner = value_node(graph, source);
    if (scatter_kind(graph, inner) < 0 || value_use_count(graph, source) != 1)
        return 0;
    NodeId view = value_node(graph, node_input(graph, inner, 0));
    return node_is_op(graph, view, scatters[scatter_kind(graph, outer)].view) &&
                   same_part(r, view, outer, 2) &&
                   same_view(r, node_input(graph, view, 0), node_input(graph, outer, 0))
               ? inner
               : 0;
}

static ValueId emit_part(Rewriter *r, NodeId scatter, ValueId whole)
{
    ValueId inputs[PARAMETER_LIMIT + 1] = {whole};
    for (int i = 2; i < MIN(node_input_count(r->graph, scatter), PARAMETER_LIMIT); i++)
        inputs[i - 1] = node_input(r->graph, scatter, i);
    return emit_op(r, scatters[scatter_kind(r->graph, scatter)].view, inputs);
}

static void reinplace_scatter(Rewriter *r, NodeId node)
{
    const Graph *graph = r->graph;
    ValueId written = node_input(graph, node, 0), result = node_output(graph, node, 0);
    NodeId user = value_only_user(graph, result), innermost = node;
    if (user && scatter_kind(graph, user) >= 0 && inner_scatter(r, user) == node)
        return;
    bool always_writes = false;
    for (NodeId step = node; step; step = inner_scatter(r, step))
        always_writes |= scatters[scatter_kind(graph, innermost = step)].always_writes;
    bool is_in_place = (always_writes || scatter_pays(r, written, result)) &&
                       can_write(r, node, written, result) &&
                       !reads_what_it_writes(r, innermost, written);
    if (!is_in_place && !always_writes)
        return;
    if (is_in_place) {
        drop_copy(r, needless_copy(r, written, result));
        compilation_report(r->compilation, node, in_place);
    } else {
        written = EMIT(r, "clone", written);
    }
    ValueId part = written;
    for (NodeId step = node; step; step = inner_scatter(r, step))
        part = emit_part(r, step, part);
    EMIT(r, "copy_", part, node_input(graph, innermost, 1));
    redirect(r, result, written);
}

/* The item of a list that a node gives, or none if nothing takes it out. */
static ValueId item_of(const Graph *graph, ValueId list, int index)
{
    FOR_EACH_USE (use, graph, list) {
        FOR_EACH_OUTPUT (item, graph, use_user(graph, use)) {
            int place = 0;
            if (value_list_of(graph, item, &place) == list && place == index)
                return item;
        }
    }
    return 0;
}

/* Only if every tensor is an input that gets its result back. */
static void reinplace_foreach(Rewriter *r, NodeId node)
{
    Graph *graph = r->graph;
    NodeId targets = value_made_by(graph, node_input(graph, node, 0), PRIM_LIST_CONSTRUCT);
    if (!targets || node_output_count(graph, node) != 1)
        return;
    ValueId results = node_output(graph, node, 0);
    IdList items = {0};
    FOR_EACH_INPUT (written, graph, targets) {
        ValueId item = item_of(graph, results, items.count);
        NodeId copy = item ? copy_back_after(graph, written, node) : 0;
        if (!copy || node_input(graph, copy, 1) != item || !can_write(r, node, written, item)) {
            vec_free(&items);
            return;
        }
        vec_push(&items, item);
    }
    compilation_report(r->compilation, node, in_place);
    make_in_place(graph, node);
    for (int i = 0; i < items.count; i++)
        drop_copy(r, copy_back_after(graph, node_input(graph, targets, i), node));
    for (int i = 0; i < items.count; i++)
        rewriter_replace(r, items.items[i], node_input(graph, targets, i), NULL);
    if (!node_has_uses(graph, node))
        node_remove_output(graph, node, 0);
    vec_free(&items);
}

static void visit(Rewriter *r, NodeId node)
{
    static const char *const foreach[] = {"_foreach_add",  "_foreach_mul",     "_foreach_div",
                                          "_foreach_copy", "_foreach_addcmul", "_foreach_addcdiv"};
    const Graph *graph = r->graph;
    if (node_input_count(graph, node) < 2 || !node_output_count(graph, node))
        return;
    if (node_is_op(graph, node, "index_put") || node_is_op(graph, node, "_unsafe_index_put"))
        reinplace_index_put(r, node);
    else if (scatter_kind(graph, node) >= 0)
        reinplace_scatter(r, node);
    for (int i = 0; i < COUNT_OF(foreach) && node_block(graph, node); i++) {
        if (node_is_op(graph, node, foreach[i]))
            reinplace_foreach(r, node);
    }
}

bool pass_reinplace(Compilation *compilation)
{
    Rewriter r;
    Redirects pending = {0};
    rewriter_begin(&r, compilation);
    r.state = &pending;
    rewriter_walk(&r, visit);
    for (int i = pending.count - 1; i >= 0; i--)
        rewriter_replace(&r, pending.items[i].result, pending.items[i].written, NULL);
    vec_free(&pending);
    return rewriter_end(&r);
}
