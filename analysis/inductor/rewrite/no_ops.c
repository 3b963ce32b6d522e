/* An operator whose result is its input again, in the same dtype, sizes and strides, is removed.
 * A copy stays if without it the caller would get a tensor that they have already. */
#include "analysis/inductor/rewrite/rewriter.h"

typedef struct {
    bool is_joint;
    bool *is_returned, *is_written; /* by the value that owns the memory */
} NoOps;

static bool pads_nothing(Rewriter *r, NodeId pad)
{
    Datum amounts = rewriter_datum(r, node_input(r->graph, pad, 1));
    for (int i = 0; amounts.kind == DATUM_LIST && i < amounts.list->count; i++) {
        if (!size_same(amounts.list->items[i].integer, size_of(0)))
            return false;
    }
    return amounts.kind == DATUM_LIST;
}

static bool rounds_integers(Rewriter *r, NodeId node)
{
    return dtype_class(rewriter_tensor(r, node_input(r->graph, node, 0))->dtype) == CLASS_INTEGER;
}

static bool has_both_bounds(Rewriter *r, NodeId slice)
{
    return !value_is_none(r->graph, node_input(r->graph, slice, 2)) &&
           !value_is_none(r->graph, node_input(r->graph, slice, 3));
}

static bool has_integer_power(Rewriter *r, NodeId pow)
{
    return value_type(r->graph, node_input(r->graph, pow, 1))->kind == TYPE_INT;
}

/* After the joint passes Inductor has reshapes for its views, and does not look at those. */
static bool is_joint(Rewriter *r, NodeId node)
{
    (void)node;
    return ((const NoOps *)r->state)->is_joint;
}

/* Each pattern takes the input that may stand for the result. */
static const struct {
    const char *pattern;
    bool (*holds)(Rewriter *r, NodeId node);
} candidates[] = {
    {"clone(%)"},
    {"alias(%)"},
    {"copy(_, %)"},
    {"view(%)"},
    {"reshape(%)", is_joint},
    {"convert_element_type(%)"},
    {"device_put(%)"},
    {"repeat(%)"},
    {"slice(%, _, _, _, 1)", has_both_bounds},
    {"slice_scatter(_, %, _, _, _, 1)"},
    {"constant_pad_nd(%, _)", pads_nothing},
    {"pow(%, 1)", has_integer_power},
    {"ceil(%)", rounds_integers},
    {"floor(%)", rounds_integers},
    {"round(%)", rounds_integers},
    {"trunc(%)", rounds_integers},
};

static bool same_constant(const Graph *graph, ValueId a, ValueId b, int64_t for_none)
{
    int64_t x = for_none, y = for_none;
    return (value_is_none(graph, a) || value_constant_int(graph, a, &x)) &&
           (value_is_none(graph, b) || value_constant_int(graph, b, &y)) && x == y;
}

/* The tensor that a slice_scatter gives a slice of its own, at the place that it came from. */
static ValueId restored_tensor(Rewriter *r, NodeId node)
{
    ValueId self = 0, dim = 0, start = 0, own_dim = 0, own_start = 0;
    return r->config.removes_restoring_scatters &&
                   node_matches(r->graph, node,
                                "slice_scatter(%, slice*(%, %, %, _, 1), %, %, _, 1)", &self, &self,
                                &own_dim, &own_start, &dim, &start) &&
                   rewriter_dim(r, dim, self) == rewriter_dim(r, own_dim, self) &&
                   same_constant(r->graph, start, own_start, 0)
               ? self
               : 0;
}

static ValueId source_of(Rewriter *r, NodeId node)
{
    const Graph *graph = r->graph;
    ValueId source = restored_tensor(r, node);
    if (source)
        return source;
    if (node_matches(graph, node, "cat(ListConstruct*(%))", &source))
        return value_list_length(graph, node_input(graph, node, 0)) == 1 ? source : 0;
    for (int i = 0; i < COUNT_OF(candidates); i++) {
        if (node_matches(graph, node, candidates[i].pattern, &source))
            return !candidates[i].holds || candidates[i].holds(r, node) ? source : 0;
    }
    return 0;
}

/* as_strided counts from the start of the memory, where a copy begins and a view may not. */
static bool is_read_by_offset(const Graph *graph, ValueId value)
{
    FOR_EACH_USE (use, graph, value) {
        if (node_is_op(graph, use_user(graph, use), "as_strided"))
            return true;
    }
    return false;
}

static void visit(Rewriter *r, NodeId node)
{
    const Graph *graph = r->graph;
    NoOps *pass = r->state;
    if (!pass->is_joint && node_is_op(graph, node, "_assert_tensor_metadata") &&
        !node_has_uses(graph, node)) {
        rewriter_remove(r, node);
        return;
    }
    ValueId source = source_of(r, node);
    if (!source)
        return;
    /* In PyTorch these have their first input's very strides, gaps and all. */
    bool keeps_strides =
        node_is_op(graph, node, "copy") || node_is_op(graph, node, "slice_scatter");
    ValueId result = node_output(graph, node, 0);
    if (!rewriter_same_layout(r, source, keeps_strides ? node_input(graph, node, 0) : result))
        return;
    if (!node_is_view(graph, node)) {
        ValueId base = value_base(graph, source);
        if ((pass->is_returned[result] &&
             (value_is_input(graph, base) || pass->is_returned[base])) ||
            (pass->is_written[base] && r->config.keeps_copies_of_written_inputs) ||
            pass->is_written[result] || (base != source && is_read_by_offset(graph, result)))
            return;
        pass->is_returned[base] |= pass->is_returned[result];
    }
    rewriter_bypass(r, result, source, "it changes nothing, and is removed");
}

static bool remove_no_ops(Compilation *compilation, bool is_joint_pass)
{
    Graph *graph = compilation->graph;
    NoOps pass = {is_joint_pass, graph_returned_bases(graph), NEW(bool, graph->values.count)};
    FOR_EACH_NODE (node, graph, graph->root) {
        if (graph_node(graph, node)->op->out_of_place && node_input_count(graph, node))
            pass.is_written[value_base(graph, node_input(graph, node, 0))] = true;
    }
    Rewriter r;
    rewriter_begin(&r, compilation);
    r.state = &pass;
    if (is_joint_pass || r.config.pattern_matcher)
        rewriter_walk(&r, visit);
    free(pass.is_returned);
    free(pass.is_written);
    return rewriter_end(&r);
}

bool pass_joint_no_ops(Compilation *compilation)
{
    return compilation_is_past_joint_passes(compilation) || remove_no_ops(compilation, true);
}

bool pass_late_no_ops(Compilation *compilation)
{
    return remove_no_ops(compilation, false);
}
