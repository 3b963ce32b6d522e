/* A cat and a split that undo each other are removed. Only a split into a list of sizes counts:
 * chunk, and split by one size, are another operator to Inductor. */
#include "analysis/inductor/rewrite/rewriter.h"

static NodeId parts_of(const Graph *graph, NodeId cat)
{
    return node_matches(graph, cat, "cat(ListConstruct*(_), _)")
               ? value_node(graph, node_input(graph, cat, 0))
               : 0;
}

static bool run_along_one_dim(Rewriter *r, NodeId cat, NodeId split)
{
    const Graph *graph = r->graph;
    ValueId whole = node_output(graph, cat, 0);
    return node_matches(graph, split, "split_with_sizes(_, _, _)") &&
           rewriter_dim(r, node_input(graph, cat, 1), whole) ==
               rewriter_dim(r, node_input(graph, split, 2), whole) &&
           /* Such a dimension is left out of the call, which an older pattern then misses. */
           (r->config.matches_default_dims ||
            !value_is_number(graph, node_input(graph, cat, 1), 0));
}

static bool cat_of_split(Rewriter *r, NodeId cat, NodeId parts)
{
    const Graph *graph = r->graph;
    int index = 0, count = node_input_count(graph, parts);
    ValueId pieces = value_list_of(graph, node_input(graph, parts, 0), &index);
    NodeId split = pieces ? value_node(graph, pieces) : 0;
    if (!split || !run_along_one_dim(r, cat, split) ||
        value_list_length(graph, node_input(graph, split, 1)) != count)
        return false;
    for (int i = 0; i < count; i++) {
        ValueId part = node_input(graph, parts, i);
        if (value_list_of(graph, part, &index) != pieces || index != i ||
            fx_value_user_count(graph, part) != 1)
            return false;
    }
    rewriter_replace(r, node_output(graph, cat, 0), node_input(graph, split, 0),
                     "it joins all the parts of a split again, and both are removed");
    return true;
}

static void split_of_cat(Rewriter *r, NodeId split)
{
    const Graph *graph = r->graph;
    if (!node_matches(graph, split, "split_with_sizes(cat(ListConstruct*(_), _))"))
        return;
    NodeId cat = value_node(graph, node_input(graph, split, 0)), parts = parts_of(graph, cat);
    NodeId unpack = value_only_user(graph, node_output(graph, split, 0));
    int count = node_input_count(graph, parts);
    if (!unpack || node_kind(graph, unpack) != PRIM_LIST_UNPACK ||
        node_output_count(graph, unpack) != count || !run_along_one_dim(r, cat, split))
        return;
    for (int i = 0; i < count; i++) {
        ValueId part = node_input(graph, parts, i), piece = node_output(graph, unpack, i);
        if (!rewriter_same_sizes(r, part, piece) ||
            rewriter_tensor(r, part)->dtype != rewriter_tensor(r, piece)->dtype)
            return;
    }
    compilation_report(r->compilation, split, "it takes a cat apart again, and both are removed");
    for (int i = 0; i < count && node_block(graph, unpack); i++)
        rewriter_replace(r, node_output(graph, unpack, i), node_input(graph, parts, i), NULL);
}

/* cat(c, c[:, :n]), where c = cat(a, ...) and the slice lies within a, needs no c. */
static void cat_with_own_slice(Rewriter *r, NodeId cat, NodeId parts)
{
    const Graph *graph = r->graph;
    ValueId inner = 0, first = 0, end = 0;
    int64_t length = 0;
    if (node_input_count(graph, parts) != 2 ||
        !node_matches(graph, cat, "cat(ListConstruct(%, slice(%, 1, 0, %, 1)), 1)", &inner, &inner,
                      &end) ||
        !value_matches(graph, inner, "cat(ListConstruct*(%), 1)", &first) ||
        fx_value_user_count(graph, inner) != 2 || !value_constant_int(graph, end, &length) ||
        length < 0 || rewriter_tensor(r, first)->rank < 2 ||
        (double)length > size_bounds(rewriter_tensor(r, first)->sizes[1]).low)
        return;
    IdList all = {0};
    FOR_EACH_INPUT (part, graph, parts_of(graph, value_node(graph, inner)))
        vec_push(&all, part);
    vec_push(&all, emit_again(r, value_node(graph, node_input(graph, parts, 1)), first));
    rewriter_replace(r, node_output(graph, cat, 0),
                     emit_again(r, cat, emit_list(r, all.items, all.count)),
                     "it takes the parts of the cat before it, and a slice of the first");
    vec_free(&all);
}

static void visit(Rewriter *r, NodeId node)
{
    NodeId parts = parts_of(r->graph, node);
    if (!parts)
        split_of_cat(r, node);
    else if (!cat_of_split(r, node, parts))
        cat_with_own_slice(r, node, parts);
}

bool pass_split_cat(Compilation *compilation)
{
    return rewrite_patterns(compilation, visit);
}
