/* What Inductor warned of, and the CUDA graphs that its code shows it cut, as findings. */
#include "analysis/explain/fusion/kernels.h"

static const Topic warnings_topic = {"warnings"};

static bool has_complex_fallback(const InductorLog *inductor)
{
    FOR_EACH (graph, &inductor->graphs) {
        FOR_EACH (node, &graph->nodes) {
            if (node->call_kind &&
                (call_rule(node->call_kind)->needs_complex || node->call_kind == CALL_FOURIER ||
                 node->call_kind == CALL_VIEW))
                return true;
        }
    }
    return false;
}

/* Whether the log says the same in a better way. */
static bool is_superseded(const InductorLog *inductor, const InductorWarning *warning)
{
    if (warning->kind == WARNING_COMPLEX)
        return has_complex_fallback(inductor);
    FOR_EACH (other, &inductor->warnings) {
        if (!warning->line.location && other->line.location && other->kind == warning->kind &&
            warning_rule(warning->kind)->family == FAMILY_PARTITION)
            return true;
    }
    return false;
}

static const char *spell_message(Context *context, const InductorWarning *warning)
{
    static const char *const leads[] = {[FAMILY_SKIP] = "CUDA graphs were skipped: ",
                                        [FAMILY_PARTITION] = "the CUDA graph is cut here: ",
                                        [FAMILY_HINT] = ""};
    const WarningRule *rule = warning_rule(warning->kind);
    const char *hole = strstr(rule->message, "{}");
    if (!hole)
        return context_printf(context, "%s%s", leads[rule->family], rule->message);
    return context_printf(context, "%s%.*s%s%s", leads[rule->family], (int)(hole - rule->message),
                          rule->message, warning->subject ? warning->subject : "something",
                          hole + 2);
}

static Finding *add_finding(Report *report, Section **section, Finding finding)
{
    if (!*section)
        *section = report_add_section(report, (Section){&warnings_topic});
    finding.section = *section;
    return report_add(report, finding);
}

static void add_warning(const InductorWarning *warning, Report *report, Section **section)
{
    const WarningRule *rule = warning_rule(warning->kind);
    bool is_notable = rule->concern == CONCERN_NOTABLE;
    Finding *finding =
        add_finding(report, section,
                    (Finding){.cost = {.uncompiled = warning->kind == WARNING_NO_BFLOAT16 ||
                                                     warning->kind == WARNING_EAGER_FLEX,
                                       .breaks = is_notable && rule->family != FAMILY_HINT},
                              .count = warning->count,
                              .tier = !is_notable,
                              .key = context_printf(
                                  report->context, "%s%s",
                                  rule->family == FAMILY_HINT ? "" : "cudagraphs-", rule->key),
                              .message = spell_message(report->context, warning),
                              .raw = warning->words,
                              .line = warning->line,
                              .compilation = warning->id});
    if (warning->count > 1 && rule->family == FAMILY_SKIP)
        finding->extent = words_count(report->context, warning->count, "time");
    if (warning->kind == WARNING_SKIPPED || warning->kind == WARNING_CUT)
        vec_push(&finding->details,
                 context_printf(report->context, "Inductor: %s", warning->words));
    if (rule->fix.message)
        vec_push(&finding->fixes, rule->fix);
}

/* A trace has no warning of a cut, but the wrapper shows what runs outside its partitions. */
static void add_cut(const InductorGraph *graph, Report *report, Section **section, Map *seen)
{
    const SchedulerNode *outside = NULL;
    FOR_EACH (node, &graph->nodes) {
        if (!outside && node->launch && !graph->calls.items[node->launch - 1].is_in_partition &&
            !node_moves_nothing(node))
            outside = node;
    }
    if (!graph->partition_count || !outside)
        return;
    Context *context = report->context;
    const char *message =
        context_printf(context, "%s is captured as %s, since %s must run outside %s",
                       kernels_graph_title(context, graph),
                       words_count(context, graph->partition_count, "CUDA graph"),
                       kernels_node_title(outside), graph->partition_count > 1 ? "them" : "it");
    const char *key[] = {message, outside->line.location};
    if (map_insert(seen, (const void *)key, sizeof key)->number++)
        return;
    Finding *finding = add_finding(report, section,
                                   (Finding){.cost.breaks = 1,
                                             .key = "cudagraphs-cut",
                                             .message = message,
                                             .line = outside->line,
                                             .compilation = graph->id});
    vec_push(&finding->details,
             "TORCH_LOGS=+cudagraphs,perf_hints gives Inductor's reason for each cut.");
}

void kernels_warnings(const Log *log, Report *report)
{
    const InductorLog *inductor = log->inductor;
    Section *section = NULL;
    bool names_cuts = false;
    FOR_EACH (warning, &inductor->warnings) {
        names_cuts |= warning_rule(warning->kind)->family == FAMILY_PARTITION;
        if (!is_superseded(inductor, warning))
            add_warning(warning, report, &section);
    }
    Map seen = {0};
    for (int i = 0; !names_cuts && i < inductor->graphs.count; i++)
        add_cut(&inductor->graphs.items[i], report, &section, &seen);
    map_free(&seen);
}
