/* Who adds to a product: the library, in an addmm, or a kernel that would run after it anyway. */
#include "analysis/inductor/rewrite/rewriter.h"

/* Whether only pointwise operators read it, through any views. */
static bool feeds_only_pointwise(const Graph *graph, ValueId value)
{
    IdList pending = {0};
    bool is_so = true;
    vec_push(&pending, value);
    while (is_so && pending.count) {
        ValueId next = vec_pop(&pending);
        FOR_EACH_USE (use, graph, next) {
            NodeId user = use_user(graph, use);
            OpKind kind = node_kind(graph, user);
            if (node_is_view(graph, user) || graph_node(graph, user)->op->out_of_place ||
                kind == PRIM_LIST_UNPACK || kind == ATEN_GETITEM) {
                FOR_EACH_OUTPUT (output, graph, user)
                    vec_push(&pending, output);
            } else {
                is_so &= node_is_pointwise(graph, user);
            }
        }
    }
    vec_free(&pending);
    return is_so;
}

/* An input or something broadcast, as against a computed tensor that the library can add into. */
static bool is_like_bias(Rewriter *r, ValueId addend, ValueId result)
{
    if (value_is_input(r->graph, addend) || !rewriter_same_sizes(r, addend, result))
        return true;
    const Tensor *tensor = rewriter_tensor(r, addend);
    for (int d = 0; d < tensor->rank; d++) {
        if (size_same(tensor->strides[d], size_of(0)))
            return true;
    }
    return false;
}

static bool prefers_kernel(Rewriter *r, ValueId addend, ValueId result)
{
    return rewriter_is_on_gpu(r, addend) &&
           (!r->config.unfuses_only_biases || is_like_bias(r, addend, result)) &&
           feeds_only_pointwise(r->graph, result);
}

static ValueId emit_scaled(Rewriter *r, ValueId tensor, ValueId factor)
{
    return value_is_number(r->graph, factor, 1) ? tensor : EMIT(r, "mul", tensor, factor);
}

static bool unfuse(Rewriter *r, NodeId node)
{
    const Graph *graph = r->graph;
    ValueId addend = 0, a = 0, b = 0, beta = 0, alpha = 0, result = node_output(graph, node, 0);
    bool is_batched = r->config.unfuses_baddbmm && node_is_op(graph, node, "baddbmm");
    if (!node_matches(graph, node, is_batched ? "baddbmm(%, %, %, %, %)" : "addmm(%, %, %, %, %)",
                      &addend, &a, &b, &beta, &alpha))
        return false;
    if (value_is_number(graph, beta, 0) || !prefers_kernel(r, addend, result))
        return true;
    Dtype dtype = rewriter_tensor(r, addend)->dtype;
    if (r->config.keep_addmm_fused_for_half_dtypes && dtype_is_narrow(dtype))
        return true;
    ValueId product = emit_scaled(r, EMIT(r, is_batched ? "bmm" : "mm", a, b), alpha);
    rewriter_replace(r, result, EMIT(r, "add", emit_scaled(r, addend, beta), product),
                     "only pointwise work follows, so its bias is added in that kernel");
    return true;
}

static bool fuse(Rewriter *r, NodeId node, int side)
{
    const Graph *graph = r->graph;
    ValueId addend = 0, a = 0, b = 0, result = node_output(graph, node, 0);
    if (!(side ? node_matches(graph, node, "add(%, mm(%, %), 1)", &addend, &a, &b)
               : node_matches(graph, node, "add(mm(%, %), %, 1)", &a, &b, &addend)) ||
        !value_is_tensor(graph, addend) ||
        !rewriter_same_sizes(r, node_input(graph, node, side), result) ||
        rewriter_tensor(r, addend)->dtype != rewriter_tensor(r, a)->dtype ||
        prefers_kernel(r, addend, result))
        return false;
    compilation_report(r->compilation, node, "the library adds it, with the product before it");
    r->builder.origin = value_node(graph, node_input(graph, node, side));
    rewriter_replace(r, result, EMIT(r, "addmm", addend, a, b), NULL);
    return true;
}

static void visit(Rewriter *r, NodeId node)
{
    if (!unfuse(r, node) && !fuse(r, node, 1))
        fuse(r, node, 0);
}

bool pass_addmm(Compilation *compilation)
{
    return rewrite_patterns(compilation, visit);
}
