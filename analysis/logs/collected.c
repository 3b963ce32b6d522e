#include "analysis/logs/collected.h"

#include <cjson/cJSON.h>

#include "analysis/logs/label.h"
#include "analysis/logs/python_text.h"

/* Each is a path of keys. Of the texts and times the first that is there counts. */
static const char *const text_keys[] = {
    "log", "textPayload", "MESSAGE", "message", "jsonPayload/message", "@message", "line", NULL};
static const char *const time_keys[] = {"time", "timestamp", "@timestamp", "__REALTIME_TIMESTAMP",
                                        NULL};
static const char *const sender_keys[] = {"kubernetes/pod_name",
                                          "kubernetes/container_name",
                                          "resource/labels/pod_name",
                                          "resource/labels/container_name",
                                          "resource/labels/task_name",
                                          "resource/labels/instance_id",
                                          "labels/pod",
                                          "labels/container",
                                          "logStreamName",
                                          "@logStream",
                                          "container_name",
                                          "attrs/tag",
                                          "_HOSTNAME",
                                          "CONTAINER_NAME",
                                          NULL};

static const cJSON *item_at(const cJSON *json, const char *path)
{
    size_t length = strcspn(path, "/");
    for (const cJSON *item = cJSON_IsObject(json) ? json->child : NULL; item; item = item->next) {
        if (strncmp(item->string, path, length) == 0 && !item->string[length])
            return path[length] ? item_at(item, path + length + 1) : item;
    }
    return NULL;
}

static const cJSON *first_item(const cJSON *json, const char *const *paths)
{
    const cJSON *item = NULL;
    while (!item && *paths)
        item = item_at(json, *paths++);
    return item;
}

static bool says(const cJSON *json, const char *path, const char *word)
{
    const char *text = cJSON_GetStringValue(item_at(json, path));
    return text && strcmp(text, word) == 0;
}

/* A count since 1970, or an ISO date, each of whose fields is taken to run up to 60. */
static double time_of(const cJSON *item)
{
    const char *text = cJSON_GetStringValue(item);
    if (!text)
        return cJSON_IsNumber(item) ? item->valuedouble : 0;
    double time = 0;
    char *end = NULL;
    for (int i = 0; i < 6 && is_digit(*text); i++, text = end + (*end != '\0'))
        time = time * 61 + strtod(text, &end);
    return time;
}

/* journald writes a text with colour codes as a list of its bytes. */
static bool take_text(Collected *record, const cJSON *item)
{
    if (cJSON_IsString(item)) {
        buffer_puts(&record->text, item->valuestring);
        return true;
    }
    const cJSON *byte = cJSON_IsArray(item) ? item->child : NULL;
    for (; byte && cJSON_IsNumber(byte); byte = byte->next)
        buffer_putc(&record->text, (char)byte->valueint);
    return record->text.length;
}

static void take_sender(Collected *record, const cJSON *json)
{
    for (const char *const *key = sender_keys; *key; key++) {
        const char *name = cJSON_GetStringValue(item_at(json, *key));
        if (name)
            label_append(&record->sender, name);
    }
}

static void clear(Collected *record)
{
    buffer_truncate(&record->text, 0);
    buffer_truncate(&record->sender, 0);
    *record = (Collected){record->text, record->sender};
}

bool collected_from_json(Collected *record, Slice json, bool keeps_breaks)
{
    clear(record);
    cJSON *fields = cJSON_ParseWithLength(json.start, json.length);
    bool has_text = take_text(record, first_item(fields, text_keys));
    if (has_text) {
        Buffer *text = &record->text;
        bool has_break = text->length && text->data[text->length - 1] == '\n';
        buffer_truncate(text, text->length - has_break);
        take_sender(record, fields);
        record->time = time_of(first_item(fields, time_keys));
        record->is_error = says(fields, "stream", "stderr");
        record->is_partial = (keeps_breaks && !has_break && item_at(fields, "log")) ||
                             says(fields, "logtag", "P") || says(fields, "_p", "P") ||
                             says(fields, "CONTAINER_PARTIAL_MESSAGE", "true");
    }
    cJSON_Delete(fields);
    return has_text;
}

bool collected_json_has_text(Slice json)
{
    for (const char *at; (at = slice_find(json, "\""));) {
        json = slice_between(at + 1, slice_end(json));
        for (const char *const *key = text_keys; *key; key++) {
            Slice rest = json;
            if (text_take(&rest, *key) && text_take(&rest, "\""))
                return true;
        }
    }
    return false;
}

bool collected_from_cri(Collected *record, Slice line)
{
    bool is_dated = line.length > 20 && is_digit(*line.start) && line.start[10] == 'T';
    const char *space = is_dated ? slice_find(line, " ") : NULL;
    if (!space)
        return false;
    Slice rest = slice_between(space, slice_end(line));
    clear(record);
    record->is_error = text_take(&rest, " stderr ");
    if (!record->is_error && !text_take(&rest, " stdout "))
        return false;
    record->is_partial = text_take(&rest, "P");
    if (!record->is_partial && !text_take(&rest, "F"))
        return false;
    text_take(&rest, " ");
    buffer_append(&record->text, rest.start,
                  rest.length - (rest.length && slice_end(rest)[-1] == '\n'));
    return true;
}

void collected_free(Collected *record)
{
    buffer_free(&record->text);
    buffer_free(&record->sender);
}
