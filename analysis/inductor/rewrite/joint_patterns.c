/* The small patterns that Inductor tries on the joint graph, along with those of attention. */
#include "analysis/inductor/rewrite/rewriter.h"

static bool is_plain_real(Dtype dtype)
{
    return dtype_is_narrow(dtype) || dtype == DTYPE_FLOAT || dtype == DTYPE_DOUBLE;
}

/* A cast that narrows is kept before one that widens again: the rounding is wanted. */
static bool merge_casts(Rewriter *r, NodeId node)
{
    const Graph *graph = r->graph;
    ValueId x = 0, result = node_output(graph, node, 0);
    if (!node_matches(graph, node, "convert_element_type(convert_element_type(%))", &x))
        return false;
    Dtype between = rewriter_tensor(r, node_input(graph, node, 0))->dtype;
    Dtype last = rewriter_tensor(r, result)->dtype;
    if (is_plain_real(rewriter_tensor(r, x)->dtype) && is_plain_real(between) &&
        is_plain_real(last) && dtype_size(between) >= dtype_size(last))
        rewriter_replace(r, result, emit_again(r, node, x), "two casts in a row become one");
    return true;
}

static bool unbatch_product(Rewriter *r, NodeId node)
{
    ValueId a = 0, b = 0;
    if (!node_matches(r->graph, node, "bmm(%, %)", &a, &b))
        return false;
    const Tensor *left = rewriter_tensor(r, a);
    if (rewriter_is_on_gpu(r, a) && left->rank == 3 && size_same(left->sizes[0], size_of(1))) {
        ValueId first = EMIT(r, "squeeze", a, emit_int(r, 0));
        ValueId product = EMIT(r, "mm", first, EMIT(r, "squeeze", b, emit_int(r, 0)));
        rewriter_replace(r, node_output(r->graph, node, 0),
                         EMIT(r, "unsqueeze", product, emit_int(r, 0)),
                         "its batch is one matrix, so it becomes an mm");
    }
    return true;
}

/* One element of each row of a constant is set, as in a one-hot encoding. */
static bool compare_instead_of_scatter(Rewriter *r, NodeId node)
{
    const Graph *graph = r->graph;
    ValueId sizes = 0, background = 0, dim = 0, index = 0, number = 0;
    if (!r->config.optimize_scatter_upon_const_tensor || node_input_count(graph, node) != 4 ||
        !node_matches(graph, node, "scatter(full(%, %), %, %, %)", &sizes, &background, &dim,
                      &index, &number) ||
        value_is_tensor(graph, number))
        return false;
    ValueId result = node_output(graph, node, 0);
    const Tensor *whole = rewriter_tensor(r, result), *chosen = rewriter_tensor(r, index);
    int along = rewriter_dim(r, dim, result);
    if (along < 0 || chosen->rank != whole->rank)
        return true;
    for (int d = 0; d < whole->rank; d++) {
        if (chosen->sizes[d].value != (d == along ? 1 : whole->sizes[d].value))
            return true;
    }
    ValueId places = emit_places(r, sizes, along, chosen->device);
    ValueId is_chosen = EMIT(r, "eq", EMIT(r, "expand", index, sizes), places);
    ValueId otherwise = emit_scalar_tensor(r, background, whole->dtype, chosen->device);
    ValueId set = emit_scalar_tensor(r, number, whole->dtype, chosen->device);
    rewriter_replace(r, result, EMIT(r, "where", is_chosen, set, otherwise),
                     "it sets one element a row of a constant, so it becomes a comparison");
    return true;
}

/* A range that only indexes tensors of one other device is made there. */
static void move_range(Rewriter *r, NodeId node)
{
    const Graph *graph = r->graph;
    if (!node_matches(graph, node, "iota(_, _, _, _, _)"))
        return;
    ValueId range = node_output(graph, node, 0);
    IdList users = {0};
    Device device = NULL;
    fx_value_users(graph, range, &users);
    FOR_EACH (user, &users) {
        bool indexes = node_is_op(graph, *user, "index") || node_is_op(graph, *user, "index_put");
        Device own = indexes ? rewriter_tensor(r, node_output(graph, *user, 0))->device : NULL;
        device = own && (user == users.items || device_equal(own, device)) ? own : NULL;
        if (!device)
            break;
    }
    vec_free(&users);
    if (device && device_is_cuda(device) != rewriter_is_on_gpu(r, range)) {
        compilation_report(r->compilation, node, "it is made on the device of what it indexes");
        rewriter_set_input(r, node, 4, emit_constant(r, (Datum){DATUM_DEVICE, .text = device}));
    }
}

static void visit(Rewriter *r, NodeId node)
{
    if (!merge_casts(r, node) && !unbatch_product(r, node) && !compare_instead_of_scatter(r, node))
        move_range(r, node);
}

bool pass_joint_patterns(Compilation *compilation)
{
    return compilation_is_past_joint_passes(compilation) || rewrite_patterns(compilation, visit);
}
