/* What became of one value under the model, and why two are not in one kernel. */
#include "analysis/explain/fusion/kernels.h"

enum { KERNELS_NAMED = 4, BOUNDARIES_TOLD = 2 };

typedef struct {
    const char *name;
    NodeId node;  /* of the user's graph */
    IdList parts; /* the scheduler's nodes that work on it; the last finishes it */
} Inquiry;

/* A name is the graph's, or else that of a Python variable, which means its first value. */
static NodeId find_node(GraphModel *model, const char *name, Diagnostic *diagnostic)
{
    const Graph *graph = model->prediction.compilation.job.input;
    StringList names = {0};
    NodeId found = 0;
    for (ValueId value = 1; value < graph->values.count && !found; value++) {
        const char *known = value_name(graph, value);
        if (known && !is_digit(*known))
            vec_push(&names, known);
        found = known && strcmp(known, name) == 0 ? value_node(graph, value) : 0;
    }
    FOR_EACH_NODE (node, graph, graph->root) {
        bool may_be = !found && node_kind(graph, node) != PRIM_CONSTANT;
        Slice variable = may_be ? quoter_variable(&model->advisor.quoter, node) : (Slice){0};
        found = variable.length && slice_is(variable, name) ? node : found;
    }
    if (!found)
        diagnose_unknown(diagnostic, "value", name, &names);
    vec_free(&names);
    return found;
}

static void find_parts(const GraphModel *model, NodeId user, IdList *parts)
{
    const InductorGraph *graph = &model->prediction.kernels;
    FOR_EACH (node, &graph->nodes) {
        for (int i = 0; node->group >= 0 && !node_moves_nothing(node) && i < node->origins.count;
             i++) {
            if (model_user_node(model, node->origins.items[i]) != user)
                continue;
            /* What comes before a call only lays its arguments out. */
            if (!work_is_generated(node->kind))
                parts->count = 0;
            vec_push(parts, (int)(node - graph->nodes.items));
        }
    }
}

/* A view has no work of its own, and stands for what it is a view of. */
static bool inquire(GraphModel *model, const char *name, Inquiry *inquiry, Diagnostic *diagnostic)
{
    const Graph *graph = model->prediction.compilation.job.input;
    inquiry->name = name + (*name == '%');
    for (NodeId node = find_node(model, inquiry->name, diagnostic); node;) {
        find_parts(model, inquiry->node = node, &inquiry->parts);
        bool is_view = graph_node(graph, node)->op->flags & OP_VIEW ||
                       node_kind(graph, node) == PRIM_LIST_UNPACK;
        node = !inquiry->parts.count && is_view ? value_node(graph, node_input(graph, node, 0)) : 0;
    }
    return inquiry->node;
}

static int group_of(const KernelReport *report, int part)
{
    return report->graphs->nodes.items[part].group;
}

static const char *mention(const KernelReport *report, int group)
{
    Buffer text = {0};
    kernels_print_mention(report->graphs, group, &text);
    return context_take(report->context, &text);
}

static bool is_in_group(const KernelReport *report, const Inquiry *inquiry, int group)
{
    FOR_EACH (part, &inquiry->parts) {
        if (group_of(report, *part) == group)
            return true;
    }
    return false;
}

static Reason print_absence(const KernelReport *report, const Inquiry *inquiry, Screen *screen)
{
    const Graph *graph = report->models.items[0]->prediction.compilation.job.input;
    screen_paragraph(
        screen, 0, STYLE_PLAIN,
        node_kind(graph, inquiry->node) == PRIM_PARAM
            ? "%%%s is an input of the graph, or a view of one: no kernel makes it."
            : "%%%s is in no kernel: it is no tensor, is not used, or was rewritten away.",
        inquiry->name);
    return REASON_UNKNOWN;
}

/* Whether the boundary is there because of the inquiry's operator itself. */
static bool stands_at(const KernelReport *report, const Boundary *boundary, const Inquiry *inquiry)
{
    const GraphModel *model = report->models.items[0];
    if (boundary->match)
        return matcher_holder(&model->advisor.matcher, inquiry->node) == boundary->match;
    return !boundary->are_siblings && boundary->node->origins.count &&
           model_user_node(model, boundary->node->origins.items[0]) == inquiry->node;
}

static Reason print_standing(KernelReport *report, const Inquiry *inquiry, Screen *screen)
{
    Buffer text = {0};
    Map seen = {0};
    FOR_EACH (part, &inquiry->parts) {
        int group = group_of(report, *part);
        if (!map_insert(&seen, &group, sizeof group)->number++ && seen.count <= KERNELS_NAMED + 1)
            buffer_printf(&text, "%s%s", text.length ? ", " : "",
                          seen.count > KERNELS_NAMED ? "..." : mention(report, group));
    }
    screen_paragraph(screen, 0, STYLE_PLAIN, "%%%s is computed in %s.", inquiry->name, text.data);
    buffer_free(&text);
    map_free(&seen);
    Reason reason = REASON_NONE;
    int told = 0;
    FOR_EACH (boundary, &report->boundaries) {
        if (!stands_at(report, boundary, inquiry) || told++ >= BOUNDARIES_TOLD)
            continue;
        screen_newline(screen);
        boundary_print(report, boundary, screen);
        reason = reason ? reason : boundary->reason;
    }
    return reason;
}

bool kernels_ask_value(KernelReport *report, const char *name, Screen *screen, Reason *reason,
                       Diagnostic *diagnostic)
{
    Inquiry inquiry = {0};
    if (!inquire(report->models.items[0], name, &inquiry, diagnostic))
        return false;
    *reason = (inquiry.parts.count ? print_standing(report, &inquiry, screen)
                                   : print_absence(report, &inquiry, screen));
    vec_free(&inquiry.parts);
    return true;
}

/* The scheduler's own refusal if there is one, and else what makes one of them a call. */
static const Boundary *find_parting(const KernelReport *report, const Inquiry *a, const Inquiry *b)
{
    const Boundary *call = NULL;
    FOR_EACH (boundary, &report->boundaries) {
        int first = boundary->node->group, second = boundary->other ? boundary->other->group : -1;
        if ((is_in_group(report, a, first) && is_in_group(report, b, second)) ||
            (is_in_group(report, b, first) && is_in_group(report, a, second)))
            return boundary;
        if (!call && (boundary->match || boundary->kind == BOUNDARY_CALL) &&
            (stands_at(report, boundary, a) || stands_at(report, boundary, b)))
            call = boundary;
    }
    return call;
}

static Reason print_between(KernelReport *report, const Inquiry *a, const Inquiry *b,
                            Screen *screen)
{
    if (!a->parts.count || !b->parts.count)
        return print_absence(report, a->parts.count ? b : a, screen);
    int first = group_of(report, vec_last(&a->parts)),
        second = group_of(report, vec_last(&b->parts));
    if (is_in_group(report, a, second) || is_in_group(report, b, first)) {
        screen_paragraph(screen, 0, STYLE_PLAIN, "%%%s and %%%s are together, in %s.", a->name,
                         b->name, mention(report, is_in_group(report, a, second) ? second : first));
        return REASON_NONE;
    }
    screen_paragraph(screen, 0, STYLE_PLAIN, "%%%s is in %s, and %%%s in %s.", a->name,
                     mention(report, first), b->name, mention(report, second));
    const Boundary *boundary = find_parting(report, a, b);
    if (!boundary) {
        screen_paragraph(
            screen, 0, STYLE_BOLD,
            "They stay apart: the two use no tensor in common, so Inductor does not consider them  [%s]",
            reason_key(REASON_NO_SHARED_DATA));
        return REASON_NO_SHARED_DATA;
    }
    screen_newline(screen);
    boundary_print(report, boundary, screen);
    return boundary->reason;
}

bool kernels_ask_between(KernelReport *report, const char *first, const char *second,
                         Screen *screen, Reason *reason, Diagnostic *diagnostic)
{
    Inquiry a = {0}, b = {0};
    GraphModel *model = report->models.items[0];
    bool done = inquire(model, first, &a, diagnostic) && inquire(model, second, &b, diagnostic);
    if (done)
        *reason = print_between(report, &a, &b, screen);
    vec_free(&a.parts);
    vec_free(&b.parts);
    return done;
}
