#include "analysis/compile/checkpoint.h"

#include <unistd.h>

#include "ir/file.h"
#include "ir/foreign.h"
#include "ir/pt2/pt2.h"
#include "ir/text/json.h"
#include "ir/text/safetensors.h"

typedef struct {
    Context *context;
    const char *path;
    Map *tensors;
    TensorFiles *files;
    Diagnostic *diagnostic;
} Reader;

/* An index comes from the internet, so it may name only the files beside it. */
static bool read_shard(const Reader *index, const char *name)
{
    const char *slash = strrchr(index->path, '/');
    if (strchr(name, '/'))
        return diagnose(index->diagnostic, "%s names the shard '%.200s', which is not beside it",
                        index->path, name);
    const char *path = context_printf(
        index->context, "%.*s%s", slash ? (int)(slash + 1 - index->path) : 0, index->path, name);
    TensorFile *file = tensor_file_open(index->context, path, index->files, index->diagnostic);
    return file && safetensors_read(index->context, file, index->tensors, index->diagnostic);
}

static bool read_shards(const Reader *index, const cJSON *places)
{
    if (!cJSON_IsObject(places))
        return diagnose(index->diagnostic,
                        "%s has no \"weight_map\", as the index of a sharded checkpoint has",
                        index->path);
    Map shards = {0};
    bool ok = true;
    for (const cJSON *place = places->child; ok && place; place = place->next) {
        const char *shard = cJSON_IsString(place) ? place->valuestring : "";
        ok = (map_insert(&shards, shard, strlen(shard))->number++ || read_shard(index, shard)) &&
             (map_find(index->tensors, place->string, strlen(place->string)) ||
              diagnose(index->diagnostic, "%s puts '%.200s' in %.200s, which does not hold it",
                       index->path, place->string, shard));
    }
    map_free(&shards);
    return ok;
}

static bool read_index(const Reader *index)
{
    const Source *source = source_read(index->context, index->path, index->diagnostic);
    if (!source)
        return false;
    const char *end = source->text;
    cJSON *json = cJSON_ParseWithOpts(source->text, &end, true);
    bool ok = json ? read_shards(index, json_member(json, "weight_map"))
                   : diagnose_at(index->diagnostic, source_position(source, end),
                                 "this is not valid JSON, as a checkpoint's index is");
    cJSON_Delete(json);
    return ok;
}

/* The names that save_pretrained gives. */
static const char *look_in_folder(Context *context, const char *path)
{
    static const char *const names[] = {"model.safetensors", "model.safetensors.index.json"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        const char *inside = context_printf(context, "%s/%s", path, names[i]);
        if (access(inside, F_OK) == 0)
            return inside;
    }
    return path;
}

bool checkpoint_read(Context *context, const char *path, Map *tensors, TensorFiles *files,
                     Diagnostic *diagnostic)
{
    path = look_in_folder(context, path);
    if (path_ends_with(path, ".json"))
        return read_index(&(Reader){context, path, tensors, files, diagnostic});
    TensorFile *file = tensor_file_open(context, path, files, diagnostic);
    if (file && foreign_kind_of_file(file->stream) == FOREIGN_ZIP)
        return pt2_read_weights(context, file, tensors, diagnostic);
    return file && safetensors_read(context, file, tensors, diagnostic);
}
