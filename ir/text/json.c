#include "ir/text/json.h"

#include <inttypes.h>
#include <stdio.h>

cJSON *json_new_answer(void)
{
    cJSON *answer = cJSON_CreateObject();
    cJSON_AddNumberToObject(answer, "version", 1);
    return answer;
}

void json_finish(cJSON *item, Buffer *out)
{
    char *text = cJSON_Print(item);
    cJSON_Delete(item);
    if (!text)
        memory_exhausted();
    buffer_puts(out, text);
    buffer_putc(out, '\n');
    cJSON_free(text);
}

cJSON *json_integer(int64_t number)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, number);
    return cJSON_CreateRaw(digits);
}

void json_add_text(cJSON *object, const char *key, const char *text)
{
    cJSON_AddItemToObject(object, key, text ? cJSON_CreateString(text) : cJSON_CreateNull());
}

void json_add_texts(cJSON *object, const char *key, const StringList *texts)
{
    cJSON *array = cJSON_AddArrayToObject(object, key);
    FOR_EACH (text, texts)
        cJSON_AddItemToArray(array, *text ? cJSON_CreateString(*text) : cJSON_CreateNull());
}

cJSON *json_append_object(cJSON *array)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}

static void add_definitions(cJSON *object, const char *key, const Graph *graph, NodeId node)
{
    cJSON *array = cJSON_AddArrayToObject(object, key);
    FOR_EACH_OUTPUT (output, graph, node) {
        cJSON *value = json_append_object(array);
        json_add_text(value, "name", value_name(graph, output));
        json_add_text(value, "type", value_type(graph, output)->text);
    }
}

static void add_uses(cJSON *object, const char *key, const Graph *graph, NodeId node)
{
    cJSON *array = cJSON_AddArrayToObject(object, key);
    FOR_EACH_INPUT (input, graph, node) {
        const char *name = value_name(graph, input);
        cJSON_AddItemToArray(array, name ? cJSON_CreateString(name) : cJSON_CreateNull());
    }
}

/* A list rather than an object, since the names are the user's, and one may be "op". */
static void add_attributes(cJSON *object, const Node *node)
{
    cJSON *array = cJSON_AddArrayToObject(object, "attributes");
    for (int i = 0; i < node->attribute_count; i++) {
        cJSON *attribute = json_append_object(array);
        json_add_text(attribute, "name", node->attributes[i].name);
        json_add_text(attribute, "value", node->attributes[i].value->text);
    }
}

static cJSON *from_block(const Graph *graph, BlockId block);

static void fill_node(cJSON *object, const Graph *graph, NodeId id)
{
    const Node *node = graph_node(graph, id);
    json_add_text(object, "op", node->op->name);
    add_uses(object, "inputs", graph, id);
    add_definitions(object, "outputs", graph, id);
    if (node->attribute_count)
        add_attributes(object, node);
    if (node->scope)
        json_add_text(object, "scope", node->scope);
    if (node->location)
        json_add_text(object, "location", node->location);
    cJSON *blocks = node->first_block ? cJSON_AddArrayToObject(object, "blocks") : NULL;
    FOR_EACH_BLOCK (block, graph, id)
        cJSON_AddItemToArray(blocks, from_block(graph, block));
    if (node->subgraph)
        cJSON_AddItemToObject(object, "subgraph", from_block(graph, node->subgraph));
    else if (node->subgraph_missing)
        cJSON_AddNullToObject(object, "subgraph");
}

static cJSON *from_block(const Graph *graph, BlockId block)
{
    cJSON *object = cJSON_CreateObject();
    add_definitions(object, "inputs", graph, block_head(graph, block));
    cJSON *nodes = cJSON_AddArrayToObject(object, "nodes");
    FOR_EACH_NODE (node, graph, block)
        fill_node(json_append_object(nodes), graph, node);
    add_uses(object, "results", graph, block_tail(graph, block));
    return object;
}

cJSON *json_from_graph(const Graph *graph)
{
    return from_block(graph, graph->root);
}
