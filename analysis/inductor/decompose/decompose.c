/* Says each operator with those that Inductor lowers.
 *
 * PyTorch's composite operators and Inductor's decompositions are traced together, as they are in
 * AOTAutograd: whether a reshape copies hangs on the strides that the decomposition before it gave.
 */
#include "analysis/graph/effects.h"
#include "analysis/inductor/decompose/trace.h"

/* clang-format off */
static const TraceRule rules[] = {
#include "analysis/inductor/decompose/functions.def"
#include "analysis/inductor/decompose/views.def"
#include "analysis/inductor/decompose/pointwise.def"
#include "analysis/inductor/decompose/gathers.def"
#include "analysis/inductor/decompose/reductions.def"
#include "analysis/inductor/decompose/products.def"
#include "analysis/inductor/decompose/images.def"
#include "analysis/inductor/decompose/gradients.def"
#include "analysis/inductor/decompose/composites.def"
#include "analysis/inductor/decompose/random.def"
};
/* clang-format on */

static void note_guess(const Retrace *trace, NodeId node, const char *what)
{
    context_note(trace->language.context, &trace->compilation->notes,
                 "how Inductor decomposes %s is not known %s, so the kernels round it are a guess",
                 node_op_name(trace->builder.graph, node), what);
}

/* An item of a list that a rule has made is at hand already. */
static bool forward_items(Retrace *trace, NodeId node)
{
    const Graph *graph = trace->builder.graph;
    OpKind kind = node_kind(graph, node);
    if ((kind != PRIM_LIST_UNPACK && kind != ATEN_GETITEM) ||
        eval_output(&trace->evaluator, node, 0).kind)
        return false;
    Datum list = eval_input(&trace->evaluator, node, 0);
    if (list.kind != DATUM_LIST || !list.list->count || list.list->items->kind != DATUM_TENSOR)
        return false;
    if (kind == PRIM_LIST_UNPACK)
        return retrace_replace(trace, node, list);
    Datum arguments[] = {list, eval_input(&trace->evaluator, node, 1)};
    return retrace_replace(trace, node, retrace_call(trace, "__getitem__", arguments, 2));
}

static bool decompose_node(Retrace *trace, NodeId node)
{
    TracedCall call;
    if (!retrace_read_call(trace, node, &call) || call.overload->row->rule >= RULE_SCALAR ||
        node_written_input(trace->builder.graph, node))
        return false;
    const TraceRule *rule =
        retrace_find_rule(trace, graph_node(trace->builder.graph, node)->op, &call);
    const char *text = rule ? rule->text : call.overload->row->decomposition;
    if (!text)
        return false;
    bool is_done = retrace_replace(trace, node, retrace_run(trace, text, &call, NULL, 0));
    if (!is_done || !rule)
        note_guess(trace, node, is_done ? "exactly" : "for these arguments");
    if (is_done)
        compilation_report(trace->compilation, node,
                           "it is said with the operators that Inductor lowers");
    return is_done;
}

/* A graph that returns a size of a tensor, or takes one, needs only the symbols behind it. */
static bool settle_property(Retrace *trace, NodeId node)
{
    TracedCall call;
    if (!retrace_read_call(trace, node, &call) || call.overload->row->rule != RULE_PROPERTY ||
        call.arguments[0].kind != DATUM_TENSOR || call.arguments[0].tensor->guessed)
        return false;
    const char *name = operator_short_name(graph_node(trace->builder.graph, node)->op);
    return retrace_replace(
        trace, node, retrace_call(trace, name, call.arguments, call.overload->parameter_count));
}

/* Only the operator `only`, unless that is NULL. */
static bool decompose(Compilation *compilation, const Operator *only)
{
    Graph *graph = compilation->graph;
    if (!compilation->job.call_count)
        return true;
    Retrace trace;
    retrace_begin(&trace, compilation, rules, COUNT_OF(rules));
    trace.decomposes = true;
    bool fits = true;
    FOR_EACH_NODE (node, graph, graph->root) {
        trace.builder = builder_before(graph, node);
        if (only ? graph_node(graph, node)->op == only && decompose_node(&trace, node)
                 : forward_items(&trace, node) || settle_property(&trace, node) ||
                       decompose_node(&trace, node))
            continue;
        if (!(fits = retrace_keep(&trace, node)))
            break;
    }
    retrace_free(&trace);
    return fits;
}

bool pass_decompose_for_inductor(Compilation *compilation)
{
    return decompose(compilation, NULL);
}

bool decompose_attention(Compilation *compilation)
{
    return decompose(compilation, operator_named(compilation->graph->context,
                                                 "aten::scaled_dot_product_attention"));
}
