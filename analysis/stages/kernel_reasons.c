/* What lowering and the scheduler decided about one node, in words for the viewers. */
#include "analysis/graph/effects.h"
#include "analysis/inductor/predict.h"
#include "analysis/report/report.h"
#include "analysis/stages/kernel_graph.h"
#include "ir/build.h"

enum { LISTED_KERNELS = 4 };

static const LoweredOperation *operation_of(const KernelGraph *kernels, NodeId node)
{
    int entry = kernels->operation_of.items[node];
    return entry ? &kernels->prediction->lowered->operations.items[entry - 1] : NULL;
}

/* Its place in the finished schedule, or -1. */
static int kernel_of(const KernelGraph *kernels, NodeId unit)
{
    int entry = kernels->operation_of.items[unit];
    return entry ? kernels->prediction->schedule->operations.items[entry - 1].kernel : -1;
}

static NodeId post_grad_node(const KernelGraph *kernels, NodeId node)
{
    return node < kernels->buffer_of.count ? node : graph_node(kernels->graph, node)->origin;
}

static bool is_part(const KernelGraph *kernels, NodeId node)
{
    const Graph *graph = kernels->graph;
    return graph_node(graph, node)->op != graph_node(graph, post_grad_node(kernels, node))->op;
}

bool kernel_graph_repeats(const KernelGraph *kernels, NodeId node)
{
    const Graph *graph = kernels->graph;
    const Overload *overload = node >= kernels->buffer_of.count ? node_overload(graph, node) : NULL;
    return node >= kernels->buffer_of.count && node_enclosing_group(graph, node) &&
           node_is_tensor_operator(graph, node) && !is_part(kernels, node) &&
           !(overload && overload->result_count && overload->results->alias == ALIAS_SHARED);
}

const char *kernel_graph_fallback(const KernelGraph *kernels, NodeId call)
{
    const LoweredOperation *operation = operation_of(kernels, call);
    if (!operation || operation->kind != OPERATION_FALLBACK)
        return NULL;
    return operation->is_guess ? "irscope does not know it, and guesses so"
           : operation->why    ? operation->why
                               : "Inductor generates no code for it";
}

const char *kernel_graph_refusal(const KernelGraph *kernels, NodeId group, NodeId other)
{
    int first = kernel_of(kernels, group), second = kernel_of(kernels, other);
    FOR_EACH (refusal, &kernels->prediction->schedule->refusals) {
        if (MIN(refusal->first, refusal->second) == MIN(first, second) &&
            MAX(refusal->first, refusal->second) == MAX(first, second))
            return refusal_rule(refusal->kind)->message;
    }
    return NULL;
}

static void print_kernels(const KernelGraph *kernels, NodeId node, Screen *screen)
{
    const Graph *graph = kernels->graph;
    NodeId own = node_enclosing_group(graph, node);
    Buffer others = {0};
    int count = 0;
    for (NodeId copy = is_part(kernels, node) ? 0 : post_grad_node(kernels, node); copy;
         copy = kernels->next_copy.items[copy]) {
        NodeId group = node_enclosing_group(graph, copy);
        if (group && group != own && count++ < LISTED_KERNELS)
            buffer_printf(&others, "%s%s", count > 1 ? ", " : ", and also in kernel ",
                          node_string_attribute(graph, group, KERNEL_ATTRIBUTE));
    }
    if (count > LISTED_KERNELS)
        buffer_printf(&others, " and %d more", count - LISTED_KERNELS);
    screen_paragraph(screen, 2, STYLE_GOOD, "computed in %s kernel %s%s",
                     node_string_attribute(graph, own, "kind"),
                     node_string_attribute(graph, own, KERNEL_ATTRIBUTE), buffer_text(&others));
    buffer_free(&others);
}

static bool reaches_memory(const KernelGraph *kernels, int buffer)
{
    const Prediction *prediction = kernels->prediction;
    int writer = prediction->lowered->buffers.items[buffer].operation;
    int kernel = prediction->schedule->operations.items[writer].kernel;
    for (int i = 0; kernel >= 0 && i < prediction->schedule->kernels.items[kernel].stores.count;
         i++) {
        if (prediction->schedule->kernels.items[kernel].stores.items[i] == buffer)
            return true;
    }
    return false;
}

static void print_storage(const KernelGraph *kernels, NodeId node, Screen *screen)
{
    int entry = kernels->buffer_of.items[node];
    if (!entry) {
        screen_paragraph(screen, 2, STYLE_PLAIN, "It is never stored: each user computes it.");
        return;
    }
    const LoweredBuffer *buffer = &kernels->prediction->lowered->buffers.items[entry - 1];
    const StoredRule *rule = stored_rule(buffer->reason);
    screen_paragraph(screen, 2, STYLE_PLAIN, "It gets a buffer, %s, since %s%s%s%s. %s",
                     buffer->name, rule->words, rule->setting ? " [" : "",
                     rule->setting ? rule->setting : "", rule->setting ? "]" : "",
                     reaches_memory(kernels, entry - 1) ? "That is written to memory."
                                                        : "Fusion then keeps it out of memory.");
}

static void print_refusals(const KernelGraph *kernels, NodeId group, Screen *screen)
{
    const Prediction *prediction = kernels->prediction;
    int own = kernel_of(kernels, group), count = 0;
    FOR_EACH (refusal, &prediction->schedule->refusals) {
        const RefusalRule *rule = refusal_rule(refusal->kind);
        const ScheduledKernel *other =
            &prediction->schedule->kernels
                 .items[refusal->first == own ? refusal->second : refusal->first];
        if ((refusal->first == own || refusal->second == own) && work_is_generated(other->kind) &&
            count++ < LISTED_KERNELS)
            screen_paragraph(screen, 2, STYLE_BAD,
                             "Its kernel stays apart from kernel %d: %s  [%s]",
                             kernels->launches.items[other - prediction->schedule->kernels.items],
                             rule->message, rule->key);
    }
    if (count > LISTED_KERNELS)
        screen_paragraph(screen, 2, STYLE_DIM, "and from %d more", count - LISTED_KERNELS);
}

static void print_outside(const KernelGraph *kernels, NodeId node, Screen *screen)
{
    const LoweredOperation *operation = operation_of(kernels, node);
    const char *fallback = kernel_graph_fallback(kernels, node);
    if (fallback)
        screen_paragraph(screen, 2, STYLE_BAD, "falls back to an eager kernel: %s", fallback);
    else
        screen_paragraph(screen, 2, STYLE_PLAIN,
                         !operation ? "it launches nothing"
                         : operation->kind == OPERATION_LIBRARY
                             ? "a library call, which reads and writes memory"
                             : "it launches nothing: the kernels before it write in its place");
}

void kernel_graph_print_reason(const KernelGraph *kernels, NodeId node, Screen *screen)
{
    const Graph *graph = kernels->graph;
    NodeId group = node_subgraph(graph, node) ? node : node_enclosing_group(graph, node);
    if (!group) {
        print_outside(kernels, node, screen);
        return;
    }
    if (group == node) {
        screen_paragraph(screen, 2, STYLE_GOOD, "%s kernel %s",
                         node_string_attribute(graph, node, "kind"),
                         node_string_attribute(graph, node, KERNEL_ATTRIBUTE));
    } else {
        print_kernels(kernels, node, screen);
        if (is_part(kernels, node))
            screen_paragraph(screen, 2, STYLE_PLAIN, "Inductor adds it, as a first step of %s.",
                             node_op_name(graph, post_grad_node(kernels, node)));
        else
            print_storage(kernels, post_grad_node(kernels, node), screen);
    }
    print_refusals(kernels, group, screen);
}
