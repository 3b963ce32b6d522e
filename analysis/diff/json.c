#include "ir/text/json.h"

#include "analysis/diff/comparison.h"

static const char *const change_keys[] = {
    [CHANGE_ADDED] = "added",         [CHANGE_REMOVED] = "removed", [CHANGE_OPERATOR] = "operator",
    [CHANGE_ATTRIBUTE] = "attribute", [CHANGE_TYPE] = "type",       [CHANGE_INPUT] = "input",
    [CHANGE_MOVED] = "moved",
};

static const char *const group_keys[] = {
    [GROUP_APPEARED] = "appeared", [GROUP_DISAPPEARED] = "disappeared", [GROUP_CHANGED] = "changed",
    [GROUP_SPLIT] = "split",       [GROUP_MERGED] = "merged",
};

static void add_node(cJSON *item, const char *key, const Graph *graph, NodeId node)
{
    if (!node) {
        cJSON_AddNullToObject(item, key);
        return;
    }
    cJSON *object = cJSON_AddObjectToObject(item, key);
    json_add_text(object, "op", node_op_name(graph, node));
    json_add_text(object, "value",
                  node_output_count(graph, node) ? value_name(graph, node_output(graph, node, 0))
                                                 : NULL);
    json_add_text(object, "location", graph_node(graph, node)->location);
}

static void add_change(const Diff *diff, const Change *change, cJSON *item)
{
    DiffSide side = change_side(change);
    const Node *node = graph_node(diff->graphs[side], change->nodes[side]);
    json_add_text(item, "kind", change_keys[change->kind]);
    json_add_text(item, "op", node->op->name);
    json_add_text(item, "location", node->location);
    json_add_text(item, "message", change->message);
    cJSON_AddNumberToObject(item, "count", change->count);
    cJSON_AddBoolToObject(item, "with_group", change->with_group);
    add_node(item, "before", diff->graphs[BEFORE], change->nodes[BEFORE]);
    add_node(item, "after", diff->graphs[AFTER], change->nodes[AFTER]);
}

/* It goes by the name of the one group that was split, or that the others became. */
static void add_group_change(const Diff *diff, const GroupChange *change, cJSON *item)
{
    DiffSide named = change->groups[AFTER].count && change->kind != GROUP_SPLIT ? AFTER : BEFORE;
    group_add_json(diff->graphs[named], &diff->groups[named].items[change->groups[named].items[0]],
                   item);
    json_add_text(item, "kind", group_keys[change->kind]);
    json_add_text(item, "message", change->message);
    if (!change->groups[BEFORE].count || !change->groups[AFTER].count)
        return;
    for (DiffSide side = BEFORE; side <= AFTER; side++) {
        cJSON *groups = cJSON_AddArrayToObject(item, side == BEFORE ? "before" : "after");
        FOR_EACH (place, &change->groups[side])
            group_add_json(diff->graphs[side], &diff->groups[side].items[*place],
                           json_append_object(groups));
    }
}

static void add_groups(const Comparison *comparison, cJSON *answer)
{
    const Diff *diff = &comparison->diff;
    cJSON *groups = cJSON_AddObjectToObject(answer, "groups");
    cJSON *appeared = cJSON_AddArrayToObject(groups, "appeared");
    cJSON *disappeared = cJSON_AddArrayToObject(groups, "disappeared");
    cJSON *changed = cJSON_AddArrayToObject(groups, "changed");
    if (comparison->launches) {
        comparison_add_launches(comparison, groups, answer);
        return;
    }
    FOR_EACH (change, &diff->group_changes) {
        cJSON *list = change->kind == GROUP_APPEARED      ? appeared
                      : change->kind == GROUP_DISAPPEARED ? disappeared
                                                          : changed;
        add_group_change(diff, change, json_append_object(list));
    }
}

static cJSON *append_setting(cJSON *array, SettingChange setting)
{
    cJSON *item = json_append_object(array);
    json_add_text(item, "setting", setting.key);
    json_add_text(item, "from", setting.from);
    json_add_text(item, "to", setting.to);
    return item;
}

static void add_causes(const Comparison *comparison, cJSON *causes)
{
    Map told = {0};
    FOR_EACH (cause, &comparison->causes) {
        /* Texts are interned, so equal settings have equal bytes. */
        size_t size = sizeof(SettingChange) * (size_t)cause->settings.count;
        if ((size ? map_insert(&told, cause->settings.items, size)
                  : map_insert(&told, cause->message, strlen(cause->message)))
                ->number++)
            continue;
        for (int i = 0; i < MAX(cause->settings.count, 1); i++) {
            cJSON *item = append_setting(causes, cause->settings.count ? cause->settings.items[i]
                                                                       : (SettingChange){0});
            json_add_text(item, "message", cause->message);
            cJSON_AddBoolToObject(item, "verified", cause->proof != NULL);
        }
    }
    map_free(&told);
}

cJSON *comparison_json(const Comparison *comparison)
{
    cJSON *answer = json_new_answer();
    cJSON_AddBoolToObject(answer, "same", comparison_is_same(comparison));
    cJSON *changes = cJSON_AddArrayToObject(answer, "changes");
    FOR_EACH (change, &comparison->diff.changes) {
        if (change->count && !comparison->launches)
            add_change(&comparison->diff, change, json_append_object(changes));
    }
    add_groups(comparison, answer);
    add_causes(comparison, cJSON_AddArrayToObject(answer, "causes"));
    cJSON *settings = cJSON_AddArrayToObject(answer, "settings");
    FOR_EACH (setting, &comparison->settings)
        append_setting(settings, *setting);
    json_add_texts(answer, "preamble", &comparison->preamble);
    cJSON *rewrites = cJSON_AddObjectToObject(answer, "rewrites");
    json_add_texts(rewrites, "before", &comparison->rewrites[BEFORE]);
    json_add_texts(rewrites, "after", &comparison->rewrites[AFTER]);
    json_add_texts(answer, "remarks", &comparison->remarks);
    return answer;
}
