#include "analysis/compile/rewrites.h"
#include "analysis/explain/fusion/fusion_findings.h"
#include "ir/text/json.h"

static void add_group(const Graph *graph, const FusedGroup *group, cJSON *item)
{
    json_add_text(item, "name", group->name);
    cJSON *ops = cJSON_AddArrayToObject(item, "ops");
    FOR_EACH (node, &group->nodes)
        cJSON_AddItemToArray(ops, cJSON_CreateString(node_op_name(graph, *node)));
}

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
    Buffer message = {0};
    fusion_print_reason(report, entry, &message);
    json_add_text(item, "value", value_name(graph, node_output(graph, entry->node, 0)));
    json_add_text(item, "op", node_op_name(graph, entry->node));
    json_add_text(item, "location", graph_node(graph, entry->node)->location);
    json_add_text(item, "scope", graph_node(graph, entry->node)->scope);
    json_add_text(item, "reason", reason_key(entry->verdict.reason));
    json_add_text(item, "message", buffer_text(&message));
    cJSON_AddNumberToObject(item, "bytes", entry->cost);
    buffer_free(&message);
}

static void add_split(const FusionReport *report, const Remark *split, cJSON *item)
{
    Buffer message = {0};
    verdict_print(report->compilation.graph, split->verdict, &message);
    json_add_text(item, "first",
                  report->groups.items[report->standings[split->node].group - 1].name);
    json_add_text(item, "second",
                  report->groups.items[report->standings[split->consumer].group - 1].name);
    json_add_text(item, "reason", reason_key(split->verdict.reason));
    json_add_text(item, "message", buffer_text(&message));
    buffer_free(&message);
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
        add_group(report->compilation.graph, group, json_append_object(groups));
    cJSON_AddArrayToObject(answer, fusion_topic.list);
    cJSON *splits = cJSON_AddArrayToObject(answer, "splits");
    FOR_EACH (split, &report->splits)
        add_split(report, split, json_append_object(splits));
    add_rewrites(&report->compilation, cJSON_AddArrayToObject(answer, "rewrites"));
    if (report->gradients.applies)
        add_gradients(report->sources.context, &report->gradients,
                      cJSON_AddObjectToObject(answer, "gradients"));
}
