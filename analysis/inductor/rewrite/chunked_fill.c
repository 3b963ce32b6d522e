/* An `empty` that is filled slice by slice, from end to end, is written in place. */
#include "analysis/inductor/rewrite/rewriter.h"

/* What a slice is set to. An assignment has a copy, if the strides differ. */
static ValueId chunk_of(Rewriter *r, NodeId scatter)
{
    ValueId source = node_input(r->graph, scatter, 1), copied = 0;
    return value_matches(r->graph, source, "copy(_, %)", &copied) ? copied : source;
}

static bool is_chunk(Rewriter *r, NodeId scatter, int dim, int64_t *end)
{
    const Graph *graph = r->graph;
    ValueId whole = 0, source = 0, along = 0, start = 0;
    int64_t first = 0;
    if (!node_matches(graph, scatter, "slice_scatter(%, %, %, %, _, 1)", &whole, &source, &along,
                      &start) ||
        rewriter_dim(r, along, whole) != dim ||
        !(value_is_none(graph, start) || value_constant_int(graph, start, &first)))
        return false;
    const Tensor *chunk = rewriter_tensor(r, chunk_of(r, scatter));
    if (!rewriter_same_sizes(r, source, chunk_of(r, scatter)) || chunk->rank <= dim ||
        chunk->dtype != rewriter_tensor(r, whole)->dtype || first + chunk->sizes[dim].value != *end)
        return false;
    /* Nothing else may see the tensor half filled, but for the slice that the copy is shaped by. */
    *end = first;
    int users = 0;
    FOR_EACH_USE (use, graph, whole)
        users += !node_is_view(graph, use_user(graph, use)) ||
                 node_has_uses(graph, use_user(graph, use));
    return users == 1 + (source != chunk_of(r, scatter));
}

/* Pure scatters of pointwise results fuse into one kernel, and are better left. */
static bool would_fuse(Rewriter *r, const IdList *chain)
{
    bool has_pointwise = false;
    FOR_EACH (scatter, chain) {
        ValueId source = node_input(r->graph, *scatter, 1);
        if (source != chunk_of(r, *scatter))
            return false;
        has_pointwise |=
            node_is_pointwise(r->graph, value_node(r->graph, value_base(r->graph, source)));
    }
    return has_pointwise;
}

static void write_chunks(Rewriter *r, const IdList *chain, ValueId empty)
{
    const Graph *graph = r->graph;
    FOR_EACH (scatter, chain) {
        r->builder = builder_before(r->graph, *scatter);
        ValueId part = EMIT(r, "slice", empty, node_input(graph, *scatter, 2),
                            node_input(graph, *scatter, 3), node_input(graph, *scatter, 4));
        EMIT(r, "copy_", part, chunk_of(r, *scatter));
        compilation_report(r->compilation, *scatter,
                           "it fills its part of an empty tensor in place");
    }
    rewriter_replace(r, node_output(graph, chain->items[0], 0), empty, NULL);
}

static void visit(Rewriter *r, NodeId last)
{
    const Graph *graph = r->graph;
    ValueId whole = node_output(graph, last, 0), along = 0;
    if (!r->config.fills_chunks_in_place ||
        !node_matches(graph, last, "slice_scatter(slice_scatter*(), _, %)", &along))
        return;
    int dim = rewriter_dim(r, along, whole);
    int64_t end = dim < 0 ? 0 : rewriter_tensor(r, whole)->sizes[dim].value;
    IdList chain = {0}; /* the last first */
    while (end > 0 && is_chunk(r, value_node(graph, whole), dim, &end)) {
        vec_push(&chain, value_node(graph, whole));
        whole = node_input(graph, vec_last(&chain), 0);
    }
    NodeId base = value_node(graph, whole);
    if (end == 0 && chain.count > 1 && !would_fuse(r, &chain) &&
        (node_is_op(graph, base, "empty") || node_is_op(graph, base, "empty_strided")))
        write_chunks(r, &chain, whole);
    vec_free(&chain);
}

bool pass_chunked_fill(Compilation *compilation)
{
    return rewrite_patterns(compilation, visit);
}
