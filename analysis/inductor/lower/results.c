/* What becomes of a node's result once it is lowered. Its users decide. */
#include "analysis/inductor/lower/internal.h"
#include "ir/text/scanner.h"

typedef struct {
    const Tensor *eager;
    IdList users;
    bool is_output, is_user_visible;
    bool has_strided_user; /* as_strided, which sees how it lies in memory */
} ResultUses;

static bool node_gives_view(const Graph *graph, NodeId node)
{
    if (node_kind(graph, node) == PRIM_LIST_UNPACK)
        node = value_node(graph, node_input(graph, node, 0));
    return graph_node(graph, node)->op->flags & OP_VIEW;
}

static bool prefers_channels_last(const Lowerer *l, const ResultUses *uses)
{
    return l->traits[l->node].prefers_channels_last && uses->eager->rank == 4 &&
           !uses->is_user_visible && !uses->has_strided_user && tensor_is_dense(uses->eager);
}

static Lazy *require_eager_order(Lowerer *l, Lazy *x, const Tensor *eager, bool may_pad,
                                 StoredReason reason)
{
    int order[RANK_LIMIT];
    stride_order(tensor_stride_list(eager), order);
    return lazy_require_order(l, x, order, may_pad, reason);
}

/* A view only has to keep the order of its strides. */
static Lazy *keep_eager_strides(Lowerer *l, Lazy *x, const ResultUses *uses)
{
    StoredReason reason = uses->is_output ? STORED_OUTPUT : STORED_STRIDES;
    if (uses->is_output && lazy_is_view(x))
        lazy_store(l, x, reason);
    bool may_pad = !uses->is_user_visible && !uses->has_strided_user;
    Tensor *wanted = layout_clone(l, uses->eager);
    if (prefers_channels_last(l, uses))
        tensor_set_channels_last(wanted);
    if (lazy_is_view(x) || node_gives_view(l->graph, l->node))
        return require_eager_order(l, x, wanted, may_pad, reason);
    return lazy_require_strides(l, x, tensor_stride_list(wanted), may_pad, reason);
}

/* A value that is about to be stored among convolutions takes their layout. */
static Lazy *prepare_to_store(Lowerer *l, Lazy *x, const ResultUses *uses, StoreDecision decision)
{
    if (!decision.stores || !prefers_channels_last(l, uses))
        return x;
    int order[4];
    channels_last_order(4, order);
    Lazy *stored = lazy_require_order(l, x, order, false, decision.reason);
    if (stored != x)
        lowerer_buffer(l, stored->backing->buffer)->measure = decision.measure;
    return stored;
}

static Lazy *serve_user(Lowerer *l, Lazy *x, const ResultUses *uses, NodeId user)
{
    if (user == block_tail(l->graph, l->graph->root)) {
        LazyLoops *loops = lazy_is_stored(x) || lazy_is_view(x) ? NULL : x->backing->loops;
        if (loops && (loops_cost(l, loops)->reads || loops_are_large(l, loops)))
            lazy_store(l, x, STORED_OUTPUT);
        return x;
    }
    const char *op = node_op_name(l->graph, user);
    const LoweringRow *row = lowering_find(l, op);
    if (row && !(row->flags & WANTS_STORED_INPUTS))
        return x;
    lazy_store_if_it_gathers(l, x, STORED_CALL_INPUT);
    bool picks_its_own = l->optimises_layout && strcmp(op, "aten::convolution") == 0;
    return row && row->flags & WANTS_EAGER_ORDER && !picks_its_own
               ? require_eager_order(l, x, uses->eager, true, STORED_CALL_INPUT)
               : x;
}

static ResultUses find_uses(const Lowerer *l, ValueId value)
{
    ResultUses uses = {value_table_get(l->lowered->values, value).tensor};
    fx_value_users(l->graph, value, &uses.users);
    FOR_EACH (user, &uses.users) {
        const char *op = node_op_name(l->graph, *user);
        uses.is_output |= *user == block_tail(l->graph, l->graph->root);
        uses.has_strided_user |=
            strncmp(op, "aten::as_strided", 16) == 0 || strncmp(op, "aten::resize", 12) == 0;
    }
    uses.is_user_visible = l->is_returned[value];
    return uses;
}

static void note_reads(Lowerer *l, const Lazy *x)
{
    int count;
    const int *reads = lazy_read_buffers(l, x, &count);
    for (int i = 0; !lazy_is_stored(x) && i < count; i++)
        vec_push(&l->states.items[reads[i]].readers, x->backing);
}

/* Attention that a pattern has made is named after its overload. The product that it replaced was
 * contiguous, so it must be returned so, which the text no longer shows. */
static bool replaces_a_product(const Lowerer *l, ValueId value)
{
    const char *name = fx_node_name(l->graph, l->node);
    return l->config.results_keep_eager_strides && !l->lowered->is_backward &&
           starts_with(name, "_scaled_dot_product") && strstr(name, "_default") &&
           value == node_output(l->graph, l->node, 0);
}

Lazy *result_settle(Lowerer *l, ValueId value, Lazy *result)
{
    ResultUses uses = find_uses(l, value);
    if (uses.is_user_visible && uses.is_output && replaces_a_product(l, value))
        uses.eager =
            layout_new(l, uses.eager->device, uses.eager->dtype, tensor_size_list(uses.eager));
    else if (uses.is_output)
        uses.eager = layout_promised(l, value, uses.eager);
    if (uses.is_output || uses.has_strided_user)
        result = keep_eager_strides(l, result, &uses);
    if (uses.users.count > 1) {
        FOR_EACH (user, &uses.users)
            result = serve_user(l, result, &uses, *user);
        StoreDecision reuse = decide_on_reuse(l, result, uses.users.count, false);
        result = prepare_to_store(l, result, &uses, reuse);
        lazy_store_as_decided(l, result, reuse);
    }
    StoreDecision growth = decide_on_growth(l, result);
    result = prepare_to_store(l, result, &uses, growth);
    if (growth.stores && lazy_gathers(l, result))
        lazy_store_as_decided(l, result, growth);
    lazy_store_as_decided(l, result, decide_on_length(l, result));
    vec_free(&uses.users);

    if (!lazy_is_view(result)) {
        result->backing->value = value;
        if (lazy_is_stored(result) && !lowerer_buffer(l, result->backing->buffer)->value)
            lowerer_buffer(l, result->backing->buffer)->value = value;
    }
    /* Inductor does this between nodes, where none objects to padding. */
    l->may_pad = l->config.comprehensive_padding;
    note_reads(l, result);
    return result;
}
