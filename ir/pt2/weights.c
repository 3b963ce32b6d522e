/* Parameters, buffers and constants. An entry is a whole storage, and a tensor is a view of one. */
#include "ir/pt2/internal.h"

enum { LAYOUT_STRIDED = 7 };

typedef struct {
    const Zip *zip;
    const char *folder;
    Map storages; /* by the entry's name */
    Map *weights;
} Payloads;

static bool read_payload(Payloads *payloads, const cJSON *payload)
{
    const Zip *zip = payloads->zip;
    const cJSON *meta = json_member(payload, "tensor_meta");
    if (cJSON_IsTrue(json_member(payload, "use_pickle")) ||
        cJSON_GetNumberValue(json_member(meta, "layout")) != LAYOUT_STRIDED)
        return true;
    const char *name = json_string(payload, "path_name");
    const ZipEntry *entry =
        name ? zip_find(zip, context_printf(zip->context, "data/%s/%s", payloads->folder, name))
             : NULL;
    Tensor *tensor = pt2_tensor(zip->context, meta);
    if (entry && tensor && !entry->size && tensor_span(tensor))
        return true; /* a fake tensor */
    if (!entry || !tensor || entry->size < 0 || tensor_span(tensor) > (size_t)entry->size)
        return diagnose(zip->diagnostic, "%s is damaged: the tensor '%.200s' %s", zip->file->path,
                        payload->string,
                        !entry    ? "has no entry"
                        : !tensor ? "has no type that irscope knows"
                                  : "ends past the end of its entry");
    MapEntry *storage = map_insert(&payloads->storages, name, strlen(name));
    if (!storage->pointer)
        storage->pointer = tensor_file_add(zip->file, &zip->context->arena,
                                           (Extent){.entry = entry->name}, (size_t)entry->size);
    tensor->storage = (Storage *)storage->pointer;
    tensor->device = DEVICE_CPU;
    map_insert(payloads->weights, payload->string, strlen(payload->string))->pointer = tensor;
    return true;
}

static bool read_folder(const Zip *zip, const char *model, const char *folder, Map *weights)
{
    const ZipEntry *entry = zip_find(
        zip, context_printf(zip->context, "data/%s/%s_%s_config.json", folder, model, folder));
    if (!entry)
        return true; /* up to 2.8 they are all one pickle */
    Payloads payloads = {zip, folder, .weights = weights};
    cJSON *json = zip_read_json(zip, entry);
    bool ok = json != NULL;
    JSON_FOR_EACH (payload, json_member(json, "config"))
        ok = ok && (!payload->string || read_payload(&payloads, payload));
    cJSON_Delete(json);
    map_free(&payloads.storages);
    return ok;
}

bool pt2_read_payloads(const Zip *zip, const char *model, Map *weights)
{
    return read_folder(zip, model, "weights", weights) &&
           read_folder(zip, model, "constants", weights) &&
           tensor_file_load_small(zip->file, zip->diagnostic);
}
