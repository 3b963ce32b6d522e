#include "analysis/compile/rewrites.h"
#include "analysis/explain/fusion/fusion_findings.h"

static void add_gradients(Context *context, const GradientCost *cost, cJSON *item)
{
    cJSON_AddNumberToObject(item, "fewer_fused", cost->operators);
    cJSON_AddNumberToObject(item, "more_bytes", cost->bytes);
    cJSON *fixes = cJSON_AddArrayToObject(item, "fixes");
    if (cost->fix.message)
        fix_add_json(context, &cost->fix, fixes);
}

void fusion_add_record(const FusionReport *report, const Unfused *entry, cJSON *item)
{
    const Graph *graph = report->compilation.graph;
    json_add_text(item, "value", value_name(graph, node_output(graph, entry->node, 0)));
    json_add_text(item, "op", node_op_name(graph, entry->node));
    json_add_text(item, "location", graph_node(graph, entry->node)->location);
    json_add_text(item, "scope", graph_node(graph, entry->node)->scope);
    json_add_text(item, "reason", reason_key(entry->verdict.reason));
    json_add_text(item, "message", fusion_reason(report, entry));
    cJSON_AddNumberToObject(item, "bytes", entry->cost);
}

static void add_split(const FusionReport *report, const Remark *split, cJSON *item)
{
    json_add_text(item, "first",
                  report->groups.items[report->standings[split->node].group - 1].name);
    json_add_text(item, "second",
                  report->groups.items[report->standings[split->consumer].group - 1].name);
    json_add_text(item, "reason", reason_key(split->verdict.reason));
    json_add_text(item, "message", words_verdict(report->compilation.graph, split->verdict));
}

static void add_rewrites(const Compilation *compilation, cJSON *array)
{
    RewriteList rewrites = rewrites_collect(compilation, 0, compilation->done);
    FOR_EACH (rewrite, &rewrites) {
        cJSON *item = json_append_object(array);
        json_add_text(item, "pass", rewrite->pass);
        json_add_text(item, "op", rewrite->op);
        json_add_text(item, "message", rewrite->what);
        cJSON_AddNumberToObject(item, "count", rewrite->count);
    }
    vec_free(&rewrites);
}

void fusion_add_facts(const FusionReport *report, cJSON *answer)
{
    json_add_text(answer, "pipeline", report->compilation.job.pipeline.name);
    cJSON_AddBoolToObject(answer, "observed", report->observed);
    cJSON *groups = cJSON_AddArrayToObject(answer, "groups");
    FOR_EACH (group, &report->groups)
        group_add_json(report->compilation.graph, group, json_append_object(groups));
    cJSON_AddArrayToObject(answer, fusion_topic.list);
    cJSON *splits = cJSON_AddArrayToObject(answer, "splits");
    FOR_EACH (split, &report->splits)
        add_split(report, split, json_append_object(splits));
    add_rewrites(&report->compilation, cJSON_AddArrayToObject(answer, "rewrites"));
    if (report->gradients.applies)
        add_gradients(report->sources.context, &report->gradients,
                      cJSON_AddObjectToObject(answer, "gradients"));
}
