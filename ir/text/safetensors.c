#include "ir/text/safetensors.h"

#include <inttypes.h>
#include <math.h>

#include "ir/text/json.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the format's data is used as it is");

enum { LENGTH_SIZE = 8, HEADER_LIMIT = 16 << 20 /* room for 100,000 tensors */ };

static const char *const spellings[DTYPE_COUNT] = {
    [DTYPE_BOOL] = "BOOL",
    [DTYPE_BYTE] = "U8",
    [DTYPE_CHAR] = "I8",
    [DTYPE_SHORT] = "I16",
    [DTYPE_INT] = "I32",
    [DTYPE_LONG] = "I64",
    [DTYPE_UINT16] = "U16",
    [DTYPE_UINT32] = "U32",
    [DTYPE_UINT64] = "U64",
    [DTYPE_HALF] = "F16",
    [DTYPE_BFLOAT16] = "BF16",
    [DTYPE_FLOAT] = "F32",
    [DTYPE_DOUBLE] = "F64",
    [DTYPE_COMPLEX_FLOAT] = "C64",
    [DTYPE_COMPLEX_DOUBLE] = "C128", /* which the format itself lacks */
    [DTYPE_FLOAT8_E5M2] = "F8_E5M2",
    [DTYPE_FLOAT8_E4M3FN] = "F8_E4M3",
};

typedef struct {
    Context *context;
    TensorFile *file;
    int64_t start, size; /* of what follows the header */
    int64_t claimed;     /* by the tensors so far */
    Map tensors;
    Diagnostic *diagnostic;
} Reader;

static Dtype find_dtype(const char *spelling)
{
    for (Dtype dtype = DTYPE_BYTE; spelling && dtype < DTYPE_COUNT; dtype++) {
        if (spellings[dtype] && strcmp(spellings[dtype], spelling) == 0)
            return dtype;
    }
    return DTYPE_UNKNOWN;
}

/* One that is small enough to be exact as a double. */
static bool read_count(const cJSON *item, Size *count)
{
    double number = cJSON_GetNumberValue(item);
    bool is_exact = number >= 0 && number < 0x1p53 && number == floor(number);
    *count = size_of(is_exact ? (int64_t)number : 0);
    return is_exact;
}

/* An array of at most `limit` of them; else -1. */
static int read_counts(const cJSON *array, Size *counts, int limit)
{
    int length = 0;
    JSON_FOR_EACH (item, array) {
        if (length == limit || !read_count(item, &counts[length++]))
            return -1;
    }
    return cJSON_IsArray(array) ? length : -1;
}

static const Tensor *refuse(Reader *reader, const cJSON *entry, const char *cause)
{
    diagnose(reader->diagnostic, "%s: tensor '%.200s' %s", reader->file->path, entry->string,
             cause);
    return NULL;
}

static const Tensor *find(const Reader *reader, const char *key)
{
    const MapEntry *entry = key ? map_find(&reader->tensors, key, strlen(key)) : NULL;
    return entry ? entry->pointer : NULL;
}

static Tensor *read_type(Reader *reader, const cJSON *entry)
{
    Size sizes[RANK_LIMIT];
    Dtype dtype = find_dtype(json_string(entry, "dtype"));
    int rank = read_counts(json_member(entry, "shape"), sizes, RANK_LIMIT);
    if (dtype && rank >= 0)
        return tensor_new(&reader->context->arena, dtype, rank, sizes);
    refuse(reader, entry,
           !dtype ? "has no \"dtype\" that irscope knows"
                  : "needs a \"shape\" of at most 64 sizes, none negative");
    return NULL;
}

static const Tensor *read_tensor(Reader *reader, const cJSON *entry)
{
    Size offsets[2];
    Tensor *tensor = read_type(reader, entry);
    if (!tensor)
        return NULL;
    if (read_counts(json_member(entry, "data_offsets"), offsets, 2) != 2)
        return refuse(reader, entry, "needs two \"data_offsets\"");
    int64_t size = offsets[1].value - offsets[0].value;
    if (!tensor_is_sane(tensor) || size != (int64_t)tensor_span(tensor))
        return refuse(reader, entry, "has \"data_offsets\" that do not fit its shape and dtype");
    if (offsets[1].value > reader->size)
        return refuse(reader, entry, "ends past the end of the file, which may be cut short");
    if ((reader->claimed += size) > reader->size)
        return refuse(reader, entry, "overlaps another");
    tensor->storage =
        tensor_file_add(reader->file, &reader->context->arena,
                        (Extent){.offset = reader->start + offsets[0].value}, (size_t)size);
    return tensor;
}

static const Tensor *read_view(Reader *reader, const cJSON *entry)
{
    const Tensor *base = find(reader, json_string(entry, "storage"));
    Tensor *view = read_type(reader, entry);
    if (!view)
        return NULL;
    if (!base || !read_count(json_member(entry, "offset"), &view->offset) ||
        read_counts(json_member(entry, "strides"), view->strides, view->rank) != view->rank ||
        !tensor_is_sane(view) || tensor_span(view) > base->storage->size)
        return refuse(reader, entry, "is a view that does not fit its \"storage\"");
    view->storage = base->storage;
    return view;
}

static bool read_entries(Reader *reader, const cJSON *entries,
                         const Tensor *(*read)(Reader *, const cJSON *))
{
    JSON_FOR_EACH (entry, cJSON_IsObject(entries) ? entries : NULL) {
        if (strcmp(entry->string, "__metadata__") == 0)
            continue;
        const Tensor *tensor = find(reader, entry->string)
                                   ? refuse(reader, entry, "is listed twice")
                                   : read(reader, entry);
        if (!tensor)
            return false;
        map_insert(&reader->tensors, entry->string, strlen(entry->string))->pointer = tensor;
    }
    return true;
}

static bool read_metadata(Reader *reader, const cJSON *metadata)
{
    const char *text = json_string(metadata, "irscope.views");
    cJSON *views = cJSON_Parse(text ? text : "{}");
    bool ok = views ? read_entries(reader, views, read_view)
                    : diagnose(reader->diagnostic, "%s is damaged: its views are not valid JSON",
                               reader->file->path);
    cJSON_Delete(views);
    JSON_FOR_EACH (tie, cJSON_IsObject(metadata) ? metadata : NULL) {
        const Tensor *kept = find(reader, cJSON_GetStringValue(tie));
        if (kept && !find(reader, tie->string))
            map_insert(&reader->tensors, tie->string, strlen(tie->string))->pointer = kept;
    }
    return ok;
}

static bool read_header_length(const TensorFile *file, uint64_t *length, Diagnostic *diagnostic)
{
    char start[LENGTH_SIZE + 1] = {0};
    size_t size = (size_t)file->status.st_size;
    if (!tensor_file_read(file, 0, start, MIN(sizeof start, size), diagnostic))
        return false;
    if (start[LENGTH_SIZE] != '{')
        return diagnose(diagnostic,
                        "%s is not a safetensors file; safetensors.torch.save_file writes one",
                        file->path);
    memcpy(length, start, LENGTH_SIZE);
    if (*length > size - LENGTH_SIZE)
        return diagnose(diagnostic,
                        "%s is damaged or cut short: it has %zu bytes, and claims a "
                        "header of %" PRIu64,
                        file->path, size, *length);
    return *length <= HEADER_LIMIT ||
           diagnose(diagnostic,
                    "the header of %s is larger than the limit of %d MiB; split the tensors "
                    "between files, and repeat --tensors",
                    file->path, HEADER_LIMIT >> 20);
}

static cJSON *read_header(const TensorFile *file, uint64_t length, Diagnostic *diagnostic)
{
    char *text = NEW(char, length);
    cJSON *header = NULL;
    if (tensor_file_read(file, LENGTH_SIZE, text, length, diagnostic) &&
        !(header = cJSON_ParseWithLength(text, length)))
        diagnose(diagnostic, "%s is damaged: its header is not valid JSON", file->path);
    free(text);
    return header;
}

bool safetensors_read(Context *context, TensorFile *file, Map *tensors, Diagnostic *diagnostic)
{
    uint64_t length = 0;
    cJSON *header = read_header_length(file, &length, diagnostic)
                        ? read_header(file, length, diagnostic)
                        : NULL;
    int64_t start = LENGTH_SIZE + (header ? (int64_t)length : 0);
    Reader reader = {context, file, start, file->status.st_size - start, .diagnostic = diagnostic};
    bool ok = header && read_entries(&reader, header, read_tensor) &&
              read_metadata(&reader, json_member(header, "__metadata__")) &&
              tensor_file_load_small(file, diagnostic);
    MAP_FOR_EACH (entry, &reader.tensors)
        map_insert(tensors, entry->key, entry->length)->pointer = entry->pointer;
    map_free(&reader.tensors);
    cJSON_Delete(header);
    return ok;
}

static size_t byte_count(const Tensor *tensor)
{
    return (size_t)tensor_numel(tensor).value * (size_t)dtype_size(tensor->dtype);
}

static void add_entry(cJSON *header, const char *name, const Tensor *tensor, size_t start)
{
    cJSON *entry = cJSON_AddObjectToObject(header, name);
    cJSON_AddStringToObject(entry, "dtype", spellings[tensor->dtype]);
    cJSON *shape = cJSON_AddArrayToObject(entry, "shape");
    for (int d = 0; d < tensor->rank; d++)
        cJSON_AddItemToArray(shape, json_integer(tensor->sizes[d].value));
    cJSON *offsets = cJSON_AddArrayToObject(entry, "data_offsets");
    cJSON_AddItemToArray(offsets, json_integer((int64_t)start));
    cJSON_AddItemToArray(offsets, json_integer((int64_t)(start + byte_count(tensor))));
}

void safetensors_print(const char *const *names, const Tensor *const *tensors, int count,
                       Buffer *out)
{
    /* The format allows no gaps, so the widest elements go first, and then all are aligned. */
    VEC(const Tensor *) ordered = {0};
    cJSON *header = cJSON_CreateObject();
    size_t start = 0;
    for (int width = 8; width > 0; width /= 2) {
        for (int i = 0; i < count; i++) {
            if (dtype_size(tensors[i]->dtype) != width)
                continue;
            add_entry(header, names[i], tensors[i], start);
            start += byte_count(tensors[i]);
            vec_push(&ordered, tensors[i]);
        }
    }
    char *text = cJSON_PrintUnformatted(header);
    uint64_t length = (strlen(text) + 7) / 8 * 8;
    buffer_append(out, &length, LENGTH_SIZE);
    buffer_printf(out, "%-*s", (int)length, text);
    FOR_EACH (item, &ordered) {
        const Tensor *tensor = *item;
        buffer_append(out,
                      tensor->storage->bytes + tensor->offset.value * dtype_size(tensor->dtype),
                      byte_count(tensor));
    }
    cJSON_free(text);
    cJSON_Delete(header);
    vec_free(&ordered);
}
