/* Where one side is native's, nearly every group may differ, and a list of changes says little. */
#include "analysis/compile/rewrites.h"
#include "analysis/diff/causes.h"
#include "analysis/graph/weights.h"

enum { LISTED_LIMIT = 3 }; /* so few groups are better told one by one */

/* The groups and lone operators that a call runs. */
static int count_units(const FusionReport *report)
{
    int count = report->unfused.count;
    FOR_EACH (group, &report->groups)
        count += !node_is_frozen(report->compilation.graph, group->node);
    return count;
}

static int count_changed_groups(const Diff *diff)
{
    int count = 0;
    FOR_EACH (change, &diff->group_changes)
        count += MAX(change->groups[BEFORE].count, change->groups[AFTER].count);
    return count;
}

/* The other side's reason for leaving out the operator that a row is named after. */
static const char *comment_on(const Comparison *comparison, const SummaryRow *row,
                              const FusionReport *other)
{
    DiffSide side = comparison->survey.side;
    const Graph *graph = comparison->diff.graphs[side];
    const Operator *op = graph_node(graph, row->core)->op;
    FOR_EACH (entry, &other->unfused) {
        if (node_first_origin(other->compilation.graph, entry->node) !=
                node_first_origin(graph, row->core) ||
            graph_node(other->compilation.graph, entry->node)->op != op)
            continue;
        return context_printf(graph->context, "%s leaves out %s: %s", comparison->names[!side],
                              operator_short_name(op), fusion_reason(other, entry));
    }
    return NULL;
}

void comparison_survey(Comparison *comparison, const FusionReport *const reports[2])
{
    const Diff *diff = &comparison->diff;
    Survey *survey = &comparison->survey;
    if (!reports[BEFORE] || !reports[AFTER] || count_changed_groups(diff) <= LISTED_LIMIT)
        return;
    DiffSide side = count_units(reports[AFTER]) <= count_units(reports[BEFORE]);
    *survey = (Survey){side};
    FOR_EACH (change, &diff->group_changes) {
        FOR_EACH (place, &change->groups[side])
            vec_push(&survey->groups, *place);
        survey->replaced += change->groups[!side].count;
    }
    survey->summary = kernel_summary_take(diff->graphs[side], &diff->groups[side], &survey->groups);
    FOR_EACH (row, &survey->summary) {
        if (row->kind != KERNEL_FROZEN &&
            (row == survey->summary.items || row[-1].kind != row->kind))
            row->comment = comment_on(comparison, row, reports[!side]);
    }
}

void comparison_list_rewrites(Comparison *comparison, const char *stage,
                              const FusionReport *const reports[2])
{
    if (!reports[BEFORE] || !reports[AFTER])
        return;
    RewriteList lists[2];
    for (DiffSide side = BEFORE; side <= AFTER; side++) {
        const Compilation *compilation = &reports[side]->compilation;
        lists[side] =
            rewrites_collect(compilation, 0, schedule_find(&compilation->schedule, stage));
    }
    for (DiffSide side = BEFORE; side <= AFTER; side++) {
        FOR_EACH (rewrite, &lists[side]) {
            Rewrite extra = *rewrite;
            extra.count -= rewrites_count(&lists[!side], rewrite);
            if (extra.count > 0)
                vec_push(&comparison->rewrites[side],
                         rewrite_text(comparison->diff.graphs[AFTER]->context, &extra));
        }
    }
    vec_free(&lists[BEFORE]);
    vec_free(&lists[AFTER]);
}
