/* The small patterns that Inductor tries on a graph just before it lowers it. */
#include "analysis/inductor/rewrite/rewriter.h"

static bool count_instead_of_cumsum(Rewriter *r, NodeId node)
{
    const Graph *graph = r->graph;
    ValueId sizes = 0, fill = 0, dim = 0, result = node_output(graph, node, 0);
    if (!node_matches(graph, node, "cumsum(full*(%, %), %)", &sizes, &fill, &dim))
        return false;
    const Tensor *sums = rewriter_tensor(r, result);
    Datum step = datum_convert(value_constant(graph, fill),
                               rewriter_tensor(r, node_input(graph, node, 0))->dtype);
    int along = rewriter_dim(r, dim, result);
    if (along < 0 || !step.kind || rewriter_datum(r, sizes).kind != DATUM_LIST)
        return true;
    Dtype wide = dtype_is_floating(sums->dtype) ? DTYPE_DOUBLE : DTYPE_LONG;
    ValueId places = emit_places(r, sizes, along, sums->device);
    places = EMIT(r, "mul", places, emit_int(r, 1)); /* as a range from 1 is decomposed */
    ValueId counts = emit_cast(r, EMIT(r, "add", places, emit_int(r, 1)), wide);
    ValueId row = EMIT(r, "mul", counts, emit_constant(r, datum_convert(step, wide)));
    rewriter_replace(r, result, emit_cast(r, EMIT(r, "expand", row, sizes), sums->dtype),
                     "it sums a constant, so it becomes a range");
    return true;
}

static bool make_rsqrt(Rewriter *r, NodeId node)
{
    ValueId x = 0;
    if (!r->config.makes_rsqrt || !node_matches(r->graph, node, "reciprocal(sqrt(%))", &x))
        return false;
    rewriter_replace(r, node_output(r->graph, node, 0), EMIT(r, "rsqrt", x),
                     "with the square root before it, it becomes an rsqrt");
    return true;
}

static bool is_real(Rewriter *r, ValueId value)
{
    return value_is_tensor(r->graph, value) && dtype_is_floating(rewriter_tensor(r, value)->dtype);
}

static bool make_addcdiv(Rewriter *r, NodeId node)
{
    const Graph *graph = r->graph;
    ValueId x = 0, a = 0, b = 0, factor = 0, result = node_output(graph, node, 0);
    if (!r->config.makes_addcdiv ||
        !node_matches(graph, node, "add(%, mul(div(%, %), %), 1)", &x, &a, &b, &factor))
        return false;
    if (datum_is_number(value_constant(graph, factor)) && is_real(r, x) && is_real(r, a) &&
        is_real(r, b) && rewriter_is_on_gpu(r, result) &&
        !node_matches(graph, node, "add(_, mul(div(_, _, _)))"))
        rewriter_replace(r, result, EMIT(r, "addcdiv", x, a, b, factor),
                         "with the division before it, it becomes an addcdiv");
    return true;
}

static bool reduces_all(const Graph *graph, NodeId node, const char *name)
{
    if (node_is_op(graph, node, name + 1)) /* max for amax */
        return node_input_count(graph, node) == 1;
    return node_is_op(graph, node, name) && node_input_count(graph, node) == 3 &&
           value_list_length(graph, node_input(graph, node, 1)) == 0 &&
           value_is_number(graph, node_input(graph, node, 2), 0);
}

/* The maximum of a whole tensor is that of the maxima of its rows, where those are wanted too. */
static void reuse_partial_reduction(Rewriter *r, NodeId partial)
{
    enum { LEAST_ELEMENTS = 4096 };
    const Graph *graph = r->graph;
    ValueId x = 0;
    if (!node_matches(graph, partial, "amax(%, _, 1)", &x) &&
        !node_matches(graph, partial, "amin(%, _, 1)", &x))
        return;
    NodeId whole = 0;
    FOR_EACH_USE (use, graph, x) {
        NodeId user = use_user(graph, use);
        if (reduces_all(graph, user, operator_short_name(graph_node(graph, partial)->op)) &&
            (!whole || node_is_before(graph, user, whole)))
            whole = user;
    }
    if (!whole || size_bounds(tensor_numel(rewriter_tensor(r, x))).low < LEAST_ELEMENTS)
        return;
    r->builder.place = node_is_before(graph, whole, partial) ? whole : partial;
    ValueId rows = emit_again(r, partial, x);
    r->builder.origin = whole;
    rewriter_replace(r, node_output(graph, whole, 0), emit_again(r, whole, rows),
                     "it reduces the result of a partial reduction of the same tensor");
    rewriter_replace(r, node_output(graph, partial, 0), rows, NULL);
}

static void visit(Rewriter *r, NodeId node)
{
    if (!count_instead_of_cumsum(r, node) && !make_rsqrt(r, node) && !make_addcdiv(r, node))
        reuse_partial_reduction(r, node);
}

bool pass_late_patterns(Compilation *compilation)
{
    return rewrite_patterns(compilation, visit);
}
