#include "ir/text/safetensors.h"

#include <cjson/cJSON.h>
#include <inttypes.h>
#include <math.h>

#include "ir/element.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the format's data is used in place");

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
    [DTYPE_FLOAT8_E5M2] = "F8_E5M2",
    [DTYPE_FLOAT8_E4M3FN] = "F8_E4M3",
};

typedef struct {
    Context *context;
    const char *path;
    char *data; /* what follows the header */
    size_t size;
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

/* An array of at most `limit` counts, each small enough to be exact as a double; else -1. */
static int read_counts(const cJSON *array, Size *counts, int limit)
{
    if (!cJSON_IsArray(array))
        return -1;
    int length = 0;
    for (const cJSON *item = array->child; item; item = item->next) {
        double number = cJSON_GetNumberValue(item);
        if (length == limit || !(number >= 0 && number < 0x1p53) || number != floor(number))
            return -1;
        counts[length++] = size_of((int64_t)number);
    }
    return length;
}

static const Tensor *refuse(Reader *reader, const cJSON *entry, const char *cause)
{
    diagnose(reader->diagnostic, "%s: tensor '%.200s' %s", reader->path, entry->string, cause);
    return NULL;
}

/* A small tensor may hold a size, a flag or a number that the graph takes. */
static void read_elements(Arena *arena, Tensor *tensor)
{
    int64_t count = tensor_numel(tensor).value;
    if (count > SMALL_TENSOR_LIMIT || !element_is_supported(tensor->dtype))
        return;
    Datum *elements = ARENA_NEW(arena, Datum, count);
    for (int64_t i = 0; i < count; i++)
        elements[i] = element_load(tensor->dtype, tensor->storage->bytes, i);
    tensor->elements = elements;
}

static const Tensor *read_tensor(Reader *reader, const cJSON *entry)
{
    Dtype dtype =
        find_dtype(cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(entry, "dtype")));
    if (!dtype)
        return refuse(reader, entry, "has no \"dtype\" that irscope knows");
    Size sizes[RANK_LIMIT], offsets[2];
    int rank = read_counts(cJSON_GetObjectItemCaseSensitive(entry, "shape"), sizes, RANK_LIMIT);
    if (rank < 0)
        return refuse(reader, entry, "needs a \"shape\" of at most 64 sizes, none negative");
    if (read_counts(cJSON_GetObjectItemCaseSensitive(entry, "data_offsets"), offsets, 2) != 2)
        return refuse(reader, entry, "needs two \"data_offsets\"");

    Arena *arena = &reader->context->arena;
    Tensor *tensor = tensor_new(arena, dtype, rank, sizes);
    int64_t size = offsets[1].value - offsets[0].value;
    if (!tensor_is_sane(tensor) || size != tensor_numel(tensor).value * dtype_size(dtype))
        return refuse(reader, entry, "has \"data_offsets\" that do not fit its shape and dtype");
    if ((uint64_t)offsets[1].value > reader->size)
        return refuse(reader, entry, "ends past the end of the file, which may be cut short");

    char *bytes = reader->data + offsets[0].value;
    if ((uintptr_t)bytes % (uintptr_t)dtype_size(dtype)) /* the format promises no alignment */
        bytes = arena_copy(arena, bytes, (size_t)size);
    *tensor->storage = (Storage){bytes, (size_t)size, .read_only = true};
    read_elements(arena, tensor);
    return tensor;
}

static bool read_entries(Reader *reader, const cJSON *header, Map *tensors)
{
    Map seen = {0};
    bool ok = true;
    for (const cJSON *entry = header->child; entry && ok; entry = entry->next) {
        if (strcmp(entry->string, "__metadata__") == 0)
            continue;
        size_t length = strlen(entry->string);
        const Tensor *tensor = map_insert(&seen, entry->string, length)->number++
                                   ? refuse(reader, entry, "is listed twice")
                                   : read_tensor(reader, entry);
        ok = tensor != NULL;
        if (ok)
            map_insert(tensors, entry->string, length)->pointer = tensor;
    }
    map_free(&seen);
    return ok;
}

bool safetensors_read(Context *context, const char *path, Map *tensors, MappingList *mappings,
                      Diagnostic *diagnostic)
{
    if (!file_map(path, mappings, diagnostic))
        return false;
    Mapping file = vec_last(mappings);
    if (file.size > LENGTH_SIZE && memcmp(file.bytes, "PK\3\4", 4) == 0)
        return diagnose(diagnostic,
                        "%s is a zip archive, as a .pt or .npz file is; load its tensors, and "
                        "write them with safetensors.torch.save_file",
                        path);
    if (file.size <= LENGTH_SIZE || file.bytes[LENGTH_SIZE] != '{')
        return diagnose(diagnostic,
                        "%s is not a safetensors file; safetensors.torch.save_file "
                        "writes one",
                        path);
    uint64_t length;
    memcpy(&length, file.bytes, LENGTH_SIZE);
    if (length > file.size - LENGTH_SIZE)
        return diagnose(diagnostic,
                        "%s is damaged or cut short: it has %zu bytes, and claims a "
                        "header of %" PRIu64,
                        path, file.size, length);
    if (length > HEADER_LIMIT)
        return diagnose(diagnostic,
                        "the header of %s is larger than the limit of %d MiB; split the tensors "
                        "between files, and repeat --tensors",
                        path, HEADER_LIMIT >> 20);

    cJSON *header = cJSON_ParseWithLength(file.bytes + LENGTH_SIZE, length);
    if (!header)
        return diagnose(diagnostic, "%s is damaged: its header is not valid JSON", path);
    size_t start = LENGTH_SIZE + length;
    Reader reader = {context, path, file.bytes + start, file.size - start, diagnostic};
    bool ok = read_entries(&reader, header, tensors);
    cJSON_Delete(header);
    return ok;
}

static size_t byte_count(const Tensor *tensor)
{
    return (size_t)tensor_numel(tensor).value * (size_t)dtype_size(tensor->dtype);
}

/* As raw text, since cJSON would print a large number with an exponent. */
static void add_count(cJSON *array, int64_t count)
{
    Buffer digits = {0};
    buffer_int(&digits, count);
    cJSON_AddItemToArray(array, cJSON_CreateRaw(digits.data));
    buffer_free(&digits);
}

static void add_entry(cJSON *header, const char *name, const Tensor *tensor, size_t start)
{
    cJSON *entry = cJSON_AddObjectToObject(header, name);
    cJSON_AddStringToObject(entry, "dtype", spellings[tensor->dtype]);
    cJSON *shape = cJSON_AddArrayToObject(entry, "shape");
    for (int d = 0; d < tensor->rank; d++)
        add_count(shape, tensor->sizes[d].value);
    cJSON *offsets = cJSON_AddArrayToObject(entry, "data_offsets");
    add_count(offsets, (int64_t)start);
    add_count(offsets, (int64_t)(start + byte_count(tensor)));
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
