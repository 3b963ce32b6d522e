#include "analysis/explain/fusion/fusion_questions.h"

#include "analysis/compile/rewrites.h"
#include "analysis/explain/fusion/fusion_findings.h"
#include "analysis/explain/fusion/neighbours.h"
#include "analysis/graph/effects.h"
#include "analysis/graph/reorder.h"
#include "analysis/graph/weights.h"
#include "ir/text/scanner.h"

typedef struct {
    const char *name;
    NodeId named; /* the node that gives the value */
    NodeId node;  /* what stands for that in the compiled graph, or none */
} Subject;

static bool is_version_of(const char *name, const char *variable)
{
    size_t length = strlen(variable);
    return strncmp(name, variable, length) == 0 && name[length] == '.' &&
           !name[length + 1 + strspn(name + length + 1, "0123456789")];
}

/* The input's own names come first, so a name means what it does in the user's dump. */
static ValueId find_value(const Graph *graph, const char *name, Diagnostic *diagnostic)
{
    StringList names = {0};
    ValueId exact = 0, version = 0;
    for (ValueId value = graph->values.count - 1; value > 0; value--) {
        const char *known = value_name(graph, value);
        if (!known)
            continue;
        if (is_digit(*known) == is_digit(*name))
            vec_push(&names, known);
        exact = strcmp(known, name) == 0 ? value : exact;
        version = is_version_of(known, name) ? value : version;
    }
    if (!exact && !version)
        diagnose_unknown(diagnostic, "value", name, &names);
    vec_free(&names);
    return exact ? exact : version;
}

static bool descends_from(const Graph *graph, NodeId node, NodeId ancestor)
{
    while (node && node != ancestor)
        node = graph_node(graph, node)->origin;
    return node;
}

static bool find_subject(const FusionReport *report, const char *name, Subject *subject,
                         Diagnostic *diagnostic)
{
    const Graph *graph = report->compilation.graph, *input = report->compilation.job.input;
    ValueId value = find_value(graph, name + (*name == '%'), diagnostic);
    if (!value)
        return false;
    *subject = (Subject){value_name(graph, value),
                         value_node(value < input->values.count ? input : graph, value)};
    /* A piece of a chunk has passed to another node. */
    bool is_live = node_block(graph, value_node(graph, value));
    if (is_live && node_kind(graph, value_node(graph, value)) == PRIM_CONSTANT_CHUNK)
        subject->named = value_node(graph, value);
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        if ((report->standings[node].group || report->standings[node].entry) &&
            descends_from(graph, node, subject->named) &&
            (node == subject->named || !node_is_frozen(graph, node)))
            subject->node = node;
    }
    return true;
}

/* The step after which the node is gone, found by replaying the compilation. */
static const PassStep *step_that_removed(const FusionReport *report, NodeId node)
{
    Compilation replay;
    Diagnostic ignored;
    bool going = compilation_begin(&replay, &report->compilation.job, &ignored);
    while (going && replay.done < report->compilation.done &&
           (node >= replay.graph->nodes.count || node_block(replay.graph, node)))
        going = compilation_advance(&replay, replay.done + 1);
    const PassStep *step = &replay.schedule.steps[MAX(replay.done, 1) - 1];
    compilation_free(&replay);
    return step;
}

static void print_absence(const FusionReport *report, const Subject *subject, Screen *screen)
{
    const Graph *graph = report->compilation.graph;
    if (node_kind(graph, subject->named) == PRIM_PARAM) {
        screen_paragraph(screen, 0, STYLE_PLAIN,
                         "%%%s is an input of its graph or loop: no operator makes it.",
                         subject->name);
    } else if (node_block(graph, subject->named)) {
        screen_paragraph(screen, 0, STYLE_PLAIN,
                         "%%%s comes from %s, which is not a tensor operator.", subject->name,
                         node_op_name(graph, subject->named));
    } else {
        const PassStep *step = step_that_removed(report, subject->named);
        screen_paragraph(screen, 0, STYLE_PLAIN,
                         "%%%s = %s is gone before fusion. Pass %s (%s) removed it.", subject->name,
                         node_op_name(graph, subject->named), step->name, step->pass->summary);
    }
}

static Reason print_standing(FusionReport *report, const Subject *subject, Screen *screen)
{
    const Unfused *entry = fusion_entry(report, subject->node);
    if (entry)
        fusion_print_entry(report, entry, screen);
    else if (subject->node)
        screen_paragraph(screen, 0, STYLE_PLAIN, "%%%s = %s is fused, in %s.", subject->name,
                         node_op_name(report->compilation.graph, subject->node),
                         fusion_unit(report, subject->node));
    else
        print_absence(report, subject, screen);
    return entry ? entry->verdict.reason : subject->node ? REASON_NONE : REASON_UNKNOWN;
}

bool fusion_ask_value(FusionReport *report, const char *name, Screen *screen, Reason *reason,
                      Diagnostic *diagnostic)
{
    Subject subject;
    if (!find_subject(report, name, &subject, diagnostic))
        return false;
    *reason = print_standing(report, &subject, screen);
    RewriteIndex rewrites = rewrite_index(&report->compilation);
    rewrites_print_for(&rewrites, subject.named, screen);
    rewrite_index_free(&rewrites);
    return true;
}

static const Remark *refused_merge(const FusionReport *report, NodeId producer, NodeId consumer)
{
    const Graph *graph = report->compilation.graph;
    FOR_EACH (remark, &report->compilation.remarks) {
        if (remark->consumer && node_kernel(graph, remark->node) == node_kernel(graph, producer) &&
            node_kernel(graph, remark->consumer) == node_kernel(graph, consumer))
            return remark;
    }
    return NULL;
}

/* The fuser's own refusal if it was asked, and else the move rule's. */
static Verdict what_parts(FusionReport *report, NodeId first, NodeId last)
{
    Graph *graph = report->compilation.graph;
    if (node_enclosing_group(graph, first) != node_enclosing_group(graph, last))
        return refuse(REASON_REQUIRES_GRAD, "a group cannot reach out of a differentiable region",
                      0);
    if (node_block(graph, first) != node_block(graph, last))
        return refuse(REASON_DIFFERENT_BLOCK, "a group cannot reach into a branch or loop", 0);
    if (refused_merge(report, first, last))
        return refused_merge(report, first, last)->verdict;
    Reorder reorder;
    reorder_begin(&reorder, graph, compilation_alias_view(&report->compilation));
    Verdict verdict = reorder_check(&reorder, first, last);
    reorder_end(&reorder);
    if (!verdict_allows(verdict))
        return verdict;
    if (fusion_is_native(report))
        return refuse(
            REASON_NO_SHARED_DATA,
            "neither takes the other's result directly, and the fuser joins only work that does",
            0);
    return refuse(
        REASON_NO_SHARED_DATA,
        "neither takes the other's result, and the fuser joins such work only where it makes two groups that follow each other",
        0);
}

static Reason print_between(FusionReport *report, const Subject *a, const Subject *b,
                            Screen *screen)
{
    const Graph *graph = report->compilation.graph;
    const Subject *both[] = {a, b};
    bool was_tried =
        a->node && b->node &&
        (refused_merge(report, a->node, b->node) || refused_merge(report, b->node, a->node));
    for (int i = 0; i < COUNT_OF(both); i++) {
        const Unfused *entry = fusion_entry(report, both[i]->node);
        if (!both[i]->node || (entry && (a->node == b->node || (!entry->acceptable && !was_tried))))
            return print_standing(report, both[i], screen);
    }
    int group = report->standings[a->node].group;
    if (group && group == report->standings[b->node].group) {
        screen_paragraph(screen, 0, STYLE_PLAIN, "%%%s and %%%s are together, in %s.", a->name,
                         b->name, fusion_unit(report, a->node));
        return REASON_NONE;
    }
    NodeId first = node_kernel(graph, a->node), last = node_kernel(graph, b->node);
    Verdict verdict = first == last
                          ? refuse(REASON_UNKNOWN,
                                   "the dump has them apart, yet for this call they would fuse", 0)
                      : node_is_before(graph, first, last) ? what_parts(report, first, last)
                                                           : what_parts(report, last, first);
    verdict = neighbour_to_blame(report, a->node, b->node, verdict);
    screen_paragraph(screen, 0, STYLE_PLAIN, "%%%s is in %s, and %%%s in %s.", a->name,
                     fusion_unit(report, a->node), b->name, fusion_unit(report, b->node));
    screen_paragraph(screen, 0, STYLE_BOLD, "They stay apart: %s  [%s]",
                     words_verdict(graph, verdict), reason_key(verdict.reason));
    if (fusion_entry(report, verdict.obstacle)) {
        screen_newline(screen);
        fusion_print_entry(report, fusion_entry(report, verdict.obstacle), screen);
    }
    return verdict.reason;
}

bool fusion_ask_between(FusionReport *report, const char *first, const char *second, Screen *screen,
                        Reason *reason, Diagnostic *diagnostic)
{
    Subject a, b;
    if (!find_subject(report, first, &a, diagnostic) ||
        !find_subject(report, second, &b, diagnostic))
        return false;
    *reason = print_between(report, &a, &b, screen);
    return true;
}
