/* With no padding, transformers gives attention no mask under torch.compile, and says is_causal if
 * need be. Only while it is being exported does it build one. This takes such a mask out again, so
 * that the kernels are those of the model and not of its export. */
#include "analysis/inductor/rewrite/rewriter.h"

/* The dimension along which it counts 0, 1, 2..., as one of the indices of a mask; or -1. */
static int counted_dim(Rewriter *r, ValueId index)
{
    const Graph *graph = r->graph;
    ValueId range = index;
    while (value_matches(graph, range, "unsqueeze()") || value_matches(graph, range, "add(_, 0)"))
        range = node_input(graph, value_node(graph, range), 0);
    if (!value_matches(graph, range, "arange()") ||
        node_argument(graph, value_node(graph, range), "start"))
        return -1;
    const Tensor *tensor = rewriter_tensor(r, index);
    for (int d = 0; tensor->rank == 4 && d < tensor->rank; d++) {
        if (tensor->sizes[d].value > 1)
            return d;
    }
    return -1;
}

static bool is_attention_mask(const Graph *graph, NodeId user, ValueId mask)
{
    return node_matches(graph, user, "scaled_dot_product_attention(_, _, _, %, _, 0, _, _)", &mask);
}

/* With no mask to suit, it also leaves shared keys and values to the call, and does not repeat
 * them. */
static void drop_mask(Rewriter *r, NodeId attention, bool is_causal)
{
    enum { KEY = 1, VALUE, MASK, IS_CAUSAL = 5, ENABLE_GQA = 7 };
    static const char repeated[] = "reshape(expand(unsqueeze(%, 2)))";
    const Graph *graph = r->graph;
    ValueId key = 0, value = 0;
    r->builder = builder_before(r->graph, attention);
    rewriter_set_input(r, attention, MASK, emit_constant(r, datum_none()));
    rewriter_set_input(r, attention, IS_CAUSAL, emit_constant(r, datum_bool(is_causal)));
    if (value_matches(graph, node_input(graph, attention, KEY), repeated, &key) &&
        value_matches(graph, node_input(graph, attention, VALUE), repeated, &value)) {
        rewriter_set_input(r, attention, KEY, key);
        rewriter_set_input(r, attention, VALUE, value);
        rewriter_set_input(r, attention, ENABLE_GQA, emit_constant(r, datum_bool(true)));
    }
}

/* Attention written by hand adds zeros where the mask is true. */
static bool drop_bias(Rewriter *r, NodeId choice, ValueId mask)
{
    const Graph *graph = r->graph;
    if (!node_matches(graph, choice, "where(%, zeros*())", &mask))
        return false;
    ValueId bias = node_output(graph, choice, 0);
    IdList users = {0};
    fx_value_users(graph, bias, &users);
    FOR_EACH (user, &users) {
        ValueId scores = 0;
        if (node_matches(graph, *user, "add(%, %)", &scores, &bias) &&
            rewriter_same_layout(r, scores, node_output(graph, *user, 0)))
            rewriter_replace(r, node_output(graph, *user, 0), scores, NULL);
    }
    vec_free(&users);
    return true;
}

static void visit(Rewriter *r, NodeId node)
{
    const Graph *graph = r->graph;
    const char *location = graph_node(graph, node)->location;
    ValueId keys = 0, queries = 0;
    bool is_causal = node_matches(graph, node, "expand(le(%, %))", &keys, &queries);
    if ((!is_causal && !node_matches(graph, node, "expand(ge(%, 0))", &queries)) || !location ||
        !strstr(location, "transformers/") || compilation_is_traced_by_aot(r->compilation) ||
        counted_dim(r, queries) != 2 || (is_causal && counted_dim(r, keys) != 3))
        return;
    ValueId mask = node_output(graph, node, 0);
    IdList users = {0};
    bool is_dropped = false;
    fx_value_users(graph, mask, &users);
    FOR_EACH (user, &users) {
        bool is_call = is_attention_mask(graph, *user, mask);
        if (is_call)
            drop_mask(r, *user, is_causal);
        is_dropped |= is_call || (!is_causal && drop_bias(r, *user, mask));
    }
    vec_free(&users);
    if (!is_dropped)
        return;
    compilation_report(r->compilation, node, "transformers builds this mask only for an export");
    context_note(graph->context, &r->compilation->notes,
                 "the attention mask that transformers builds only for an export is left out, as "
                 "it is when the model itself is compiled");
}

bool pass_exported_masks(Compilation *compilation)
{
    return rewrite_in_order(compilation, visit);
}
