#include <fnmatch.h>

#include "ir/pt2/internal.h"
#include "ir/text/read.h"

enum { SCHEMA_MAJOR = 8 };

static bool is_program(const ZipEntry *entry)
{
    return fnmatch("models/*.json", entry->name, FNM_PATHNAME) == 0 ||
           strcmp(entry->name, "serialized_exported_program.json") == 0; /* up to 2.7 */
}

static const char *describe_other(const Zip *zip)
{
    static const struct {
        const char *pattern, *description;
    } kinds[] = {
        {"data/aotinductor/*", "an AOTInductor package, which holds compiled code and no graph; "
                               "irwhy fusion lists its kernels, and the other tools take what "
                               "torch.export.save writes"},
        {"code/__torch__*", "a saved TorchScript model; with a PyTorch that can load it, write its "
                            "graph to a file with print(torch.jit.load(PATH).inlined_graph)"},
        {"data.pkl", "a pickle of torch.save, which irscope never opens; save a model with "
                     "torch.export.save, and tensors with safetensors.torch.save_file"},
        {"*.npy", "a NumPy archive; write its arrays with safetensors.numpy.save_file"},
    };
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        FOR_EACH (entry, &zip->entries) {
            if (fnmatch(kinds[i].pattern, entry->name, 0) == 0)
                return kinds[i].description;
        }
    }
    return "a zip archive, but not one of torch.export.save; unpack it";
}

static const ZipEntry *find_program(const Zip *zip, int number, int *count)
{
    const ZipEntry *found = NULL;
    FOR_EACH (entry, &zip->entries) {
        if (is_program(entry) && ++*count == number)
            found = entry;
    }
    if (!*count)
        diagnose(zip->diagnostic, "%s is %s", zip->file->path, describe_other(zip));
    else if (!found)
        diagnose(zip->diagnostic, "there is no graph %d: %s holds %d", number, zip->file->path,
                 *count);
    return found;
}

static bool read_weights(const Zip *zip, const ZipEntry *program, Map *weights)
{
    const ZipEntry *order = zip_find(zip, "byteorder");
    if (order && order->size == (int64_t)strlen("big"))
        return diagnose(zip->diagnostic, "%s was saved on a big-endian machine", zip->file->path);
    const char *slash = strchr(program->name, '/'), *name = slash ? slash + 1 : program->name;
    return pt2_read_payloads(
        zip, context_intern(zip->context, name, strlen(name) - strlen(".json")), weights);
}

static const Source *take_text(const Zip *zip, const char *part, Buffer *text)
{
    const char *name = context_printf(zip->context, "%s(%s)", zip->file->path, part);
    const Source *source = source_from_text(zip->context, name, buffer_text(text), text->length);
    buffer_free(text);
    return source;
}

static bool read_graph(const Zip *zip, const cJSON *program, Dump *dump, ArchiveData *data)
{
    const char *path = zip->file->path;
    double major =
        cJSON_GetNumberValue(json_member(json_member(program, "schema_version"), "major"));
    if (major > SCHEMA_MAJOR)
        return diagnose(zip->diagnostic,
                        "%s has version %g of the export schema, and irscope knows up to %d; give "
                        "the text of print(torch.export.load(PATH))",
                        path, major, SCHEMA_MAJOR);
    const char *release = json_string(program, "torch_version");
    data->release = release ? context_string(zip->context, release) : NULL;
    Buffer text = {0};
    bool is_whole = pt2_print_program(zip->context, program, &text);
    const Source *graph = take_text(zip, "graph", &text);
    if (!is_whole)
        return diagnose(zip->diagnostic, "%s: %s", path, graph->text);
    pt2_print_example(zip->context, program, &text);
    data->example = take_text(zip, "example", &text);
    return fx_read(zip->context, graph, 1, dump, zip->diagnostic);
}

static const char *describe_lack(const Zip *zip, const Signature *signature, const Map *weights)
{
    int missing = 0;
    MAP_FOR_EACH (input, &signature->weight_keys)
        missing += !map_find(weights, input->pointer, strlen(input->pointer));
    return missing
               ? context_printf(
                     zip->context,
                     "%d of the %u weights in %s are pickled or have no data, and were not read",
                     missing, signature->weight_keys.count, zip->file->path)
               : NULL;
}

bool pt2_read(Context *context, TensorFile *file, int number, Dump *dump, ArchiveData *data,
              Diagnostic *diagnostic)
{
    Zip zip = {context, file, diagnostic};
    int count = 0;
    *dump = (Dump){0};
    const ZipEntry *entry = zip_open(&zip) ? find_program(&zip, number, &count) : NULL;
    cJSON *program =
        entry && read_weights(&zip, entry, &data->weights) ? zip_read_json(&zip, entry) : NULL;
    bool done = program && read_graph(&zip, program, dump, data);
    if (done) {
        dump->graph_count = count;
        data->lack = describe_lack(&zip, &dump->signature, &data->weights);
    }
    cJSON_Delete(program);
    zip_close(&zip);
    return done;
}

bool pt2_read_weights(Context *context, TensorFile *file, Map *weights, Diagnostic *diagnostic)
{
    Zip zip = {context, file, diagnostic};
    const ZipEntry *entry = zip_open(&zip) ? find_program(&zip, 1, &(int){0}) : NULL;
    bool done = entry && read_weights(&zip, entry, weights);
    zip_close(&zip);
    return done;
}

bool pt2_read_wrappers(Context *context, TensorFile *file, Buffer *out, Diagnostic *diagnostic)
{
    Zip zip = {context, file, diagnostic};
    bool done = zip_open(&zip);
    FOR_EACH (entry, &zip.entries) {
        /* Early packages have no folder around data/, whose own name is then the one left out. */
        if (!done || fnmatch("*aotinductor/*.cpp", entry->name, 0) != 0 ||
            fnmatch("*.kernel.cpp", entry->name, 0) == 0)
            continue;
        char *text = zip_read_text(&zip, entry);
        done = text;
        if (text)
            buffer_printf(out, "%s\n", text);
        free(text);
    }
    zip_close(&zip);
    return done;
}
