#include "analysis/compile/pipeline_file.h"

#include "ir/file.h"
#include "ir/text/json.h"
#include "ir/text/paste.h"

enum { FORMAT_VERSION = 2, FILE_SIZE_LIMIT = 1 << 20 };

typedef struct {
    Context *context;
    const Source *source;
    Pipeline *pipeline;
    Diagnostic *diagnostic;
} Reader;

bool pipeline_copy(const char *name, Pipeline *pipeline, Diagnostic *diagnostic)
{
    const Pipeline *found = pipeline_find(name, diagnostic);
    if (found)
        *pipeline = *found;
    return found;
}

/* cJSON keeps no positions, so the error points at the first place where the word is quoted. */
static bool blame(const Reader *reader, const char *word)
{
    const char *at = strstr(reader->source->text, context_printf(reader->context, "\"%s\"", word));
    reader->diagnostic->position = source_position(reader->source, at ? at : reader->source->text);
    return false;
}

static bool expect(const Reader *reader, const cJSON *item, bool fits, const char *what)
{
    return fits || diagnose(reader->diagnostic, "\"%s\" must be %s", item->string, what) ||
           blame(reader, item->string);
}

static bool read_setting(const Reader *reader, const cJSON *item)
{
    const char *value = cJSON_IsString(item) ? item->valuestring
                        : cJSON_IsBool(item) ? (cJSON_IsTrue(item) ? "true" : "false")
                        : cJSON_IsNumber(item)
                            ? context_printf(reader->context, "%g", item->valuedouble)
                            : NULL;
    return expect(reader, item, value, "a string, a number, true or false") &&
           (settings_assign(&reader->pipeline->settings,
                            context_printf(reader->context, "%s=%s", item->string, value),
                            reader->diagnostic) ||
            blame(reader, item->string));
}

static bool read_passes(const Reader *reader, const cJSON *list)
{
    GraphStage stage = stage_find(list->string, reader->diagnostic);
    if (stage == STAGE_PARSED)
        return blame(reader, list->string);
    Buffer names = {0};
    bool fits = expect(reader, list, cJSON_IsArray(list), "a list of passes");
    for (const cJSON *item = list->child; fits && item; item = item->next) {
        fits =
            expect(reader, list, cJSON_IsString(item), "a list of passes") &&
            (pass_find(item->valuestring, reader->diagnostic) || blame(reader, item->valuestring));
        buffer_printf(&names, "%s%s", names.length ? " " : "", fits ? item->valuestring : "");
    }
    reader->pipeline->passes[stage] = context_take(reader->context, &names);
    return fits;
}

static bool read_each(const Reader *reader, const cJSON *object,
                      bool (*read)(const Reader *, const cJSON *))
{
    bool fits = expect(reader, object, cJSON_IsObject(object), "an object");
    for (const cJSON *item = object->child; fits && item; item = item->next)
        fits = read(reader, item);
    return fits;
}

static bool read_member(const Reader *reader, const cJSON *item)
{
    const char *keys[] = {"version", "extends", "name", "settings", "passes"};
    if (strcmp(item->string, "settings") == 0)
        return read_each(reader, item, read_setting);
    if (strcmp(item->string, "passes") == 0)
        return read_each(reader, item, read_passes);
    if (strcmp(item->string, "version") == 0)
        return expect(reader, item,
                      cJSON_GetNumberValue(item) == 1 ||
                          cJSON_GetNumberValue(item) == FORMAT_VERSION,
                      "1 or 2: is the file for a newer irscope?");
    if (strcmp(item->string, "name") == 0 && cJSON_IsString(item))
        reader->pipeline->name = context_string(reader->context, item->valuestring);
    if (strcmp(item->string, "name") == 0 || strcmp(item->string, "extends") == 0)
        return expect(reader, item, cJSON_IsString(item), "a string");
    diagnose_unknown(reader->diagnostic, "key", item->string, &(StringList){keys, COUNT_OF(keys)});
    return blame(reader, item->string);
}

static bool read_pipeline(const Reader *reader, const cJSON *root)
{
    if (!cJSON_IsObject(root))
        return diagnose_at(reader->diagnostic, (Position){reader->source, 1, 1},
                           "a pipeline is a JSON object");
    const char *base = json_string(root, "extends");
    if (!pipeline_copy(base ? base : "jit", reader->pipeline, reader->diagnostic))
        return blame(reader, base);
    /* Version 1 could leave its number out. */
    if (cJSON_GetNumberValue(json_member(root, "version")) != FORMAT_VERSION)
        pipeline_restore_version_1(reader->pipeline);
    reader->pipeline->in_version_1 = NULL;
    reader->pipeline->base = reader->pipeline->name;
    reader->pipeline->name = reader->source->name;
    reader->pipeline->alias = NULL;
    return read_each(reader, root, read_member);
}

static cJSON *parse(const Reader *reader)
{
    const char *end = NULL;
    cJSON *root = cJSON_ParseWithOpts(reader->source->text, &end, true);
    if (!root)
        diagnose_at(reader->diagnostic, source_position(reader->source, end),
                    "this is not valid JSON, which has \"keys\" in double quotes, no comments, and "
                    "no comma after a last item");
    return root;
}

bool pipeline_is_file(const char *name)
{
    return path_ends_with(name, ".json");
}

bool pipeline_load(Context *context, const char *name, Pipeline *pipeline, Diagnostic *diagnostic)
{
    if (!pipeline_is_file(name))
        return pipeline_copy(name, pipeline, diagnostic);
    Reader reader = {context, source_read(context, name, diagnostic), pipeline, diagnostic};
    if (!reader.source || !paste_check_utf8(reader.source, &(bool){false}, diagnostic))
        return false;
    if (reader.source->length > FILE_SIZE_LIMIT)
        return diagnose_at(diagnostic, (Position){reader.source},
                           "this is larger than a pipeline's limit of %d MiB",
                           FILE_SIZE_LIMIT >> 20);
    reader.source = paste_without_prose(context, reader.source, paste_opens_object);
    cJSON *root = parse(&reader);
    bool done = root && read_pipeline(&reader, root);
    cJSON_Delete(root);
    return done;
}
