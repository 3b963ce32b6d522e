/* JSON, through cJSON. */
#pragma once

#include <cjson/cJSON.h>

#include "ir/graph.h"

/* These two take any item, or NULL, and give NULL where it has no such member. */
static inline const cJSON *json_member(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static inline const char *json_string(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(json_member(object, key));
}

/* Over the items of an array or the members of an object, either of which may be NULL. */
#define JSON_FOR_EACH(item, parent) \
    for (const cJSON *item = cJSON_GetArrayItem(parent, 0); item; item = item->next)

/* An object that holds "version": 1. Every tool's answer starts as one. */
cJSON *json_new_answer(void);
/* Appends the item as text and a newline, and deletes it. */
void json_finish(cJSON *item, Buffer *out);
/* Exact, where cJSON's own numbers are doubles. */
cJSON *json_integer(int64_t number);
/* A string, or null for NULL. */
void json_add_text(cJSON *object, const char *key, const char *text);
void json_add_texts(cJSON *object, const char *key, const StringList *texts);
/* A new object at the end of an array. */
cJSON *json_append_object(cJSON *array);

/* Each node is one object with an "op", and nothing else has that key. */
cJSON *json_from_graph(const Graph *graph);
