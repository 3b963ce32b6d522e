/* The small types of PyTorch's export schema (torch/_export/serde/schema.py). */
#include <errno.h>
#include <math.h>

#include "ir/pt2/internal.h"
#include "ir/text/size_text.h"

bool pt2_integer(const cJSON *json, int64_t *number)
{
    if (cJSON_IsString(json)) {
        char *end;
        errno = 0;
        *number = strtoll(json->valuestring, &end, 10);
        return !errno && !*end && end > json->valuestring;
    }
    double real = cJSON_GetNumberValue(json);
    bool is_exact = fabs(real) < 0x1p53 && real == floor(real);
    *number = is_exact ? (int64_t)real : 0;
    return is_exact;
}

bool pt2_hint(const cJSON *size, int64_t *number)
{
    const cJSON *hint = json_member(json_member(size, "as_expr"), "hint");
    return pt2_integer(json_member(hint ? hint : size, "as_int"), number);
}

Dtype pt2_dtype(const cJSON *code)
{
    /* The schema numbers them as Dtype does up to Bool, and then goes its own way. */
    static const char *const later[] = {
        [13] = "BFloat16",       [28] = "UInt16",          [29] = "Float8_e4m3fn",
        [30] = "Float8_e5m2",    [31] = "Float8_e4m3fnuz", [32] = "Float8_e5m2fnuz",
        [33] = "Float8_e8m0fnu", [34] = "UInt32",          [35] = "UInt64"};
    int64_t number;
    if (!pt2_integer(code, &number) || number < 0 || number >= COUNT_OF(later))
        return DTYPE_UNKNOWN;
    return number <= DTYPE_BOOL ? (Dtype)number
           : later[number]      ? dtype_from_name(later[number], strlen(later[number]))
                                : DTYPE_UNKNOWN;
}

/* How many there are, or -1. */
static int read_hints(const cJSON *list, Size *sizes)
{
    int count = 0;
    JSON_FOR_EACH (item, list) {
        int64_t number;
        if (count == RANK_LIMIT || !pt2_hint(item, &number) || number < 0)
            return -1;
        sizes[count++] = size_of(number);
    }
    return cJSON_IsArray(list) ? count : -1;
}

Device pt2_device(Context *context, const cJSON *device)
{
    const char *name = json_string(device, "type");
    int64_t index;
    if (name && pt2_integer(json_member(device, "index"), &index))
        name = context_printf(context, "%s:%lld", name, (long long)index);
    return name && device_is_named_well(name) ? context_string(context, name) : NULL;
}

Tensor *pt2_tensor(Context *context, const cJSON *meta)
{
    Size sizes[RANK_LIMIT], strides[RANK_LIMIT];
    int64_t offset;
    Dtype dtype = pt2_dtype(json_member(meta, "dtype"));
    Device device = pt2_device(context, json_member(meta, "device"));
    int rank = read_hints(json_member(meta, "sizes"), sizes);
    if (!dtype || !device || rank < 0 ||
        read_hints(json_member(meta, "strides"), strides) != rank ||
        !pt2_hint(json_member(meta, "storage_offset"), &offset) || offset < 0)
        return NULL;
    Tensor *tensor = tensor_new(&context->arena, dtype, rank, sizes);
    memcpy(tensor->strides, strides, sizeof(Size) * (size_t)rank);
    tensor->offset = size_of(offset);
    tensor->device = device_resolve(device);
    return tensor_is_sane(tensor) ? tensor : NULL;
}

/* What the algebra lacks, TruncToInt(...) say, is a symbol that is named after its text. */
static void print_symbol(const void *scope, const SizeExpr *symbol, Buffer *out)
{
    const char *name = symbol->name;
    if (*name && !name[strspn(name, "_abcdefghijklmnopqrstuvwxyz0123456789")])
        buffer_puts(out, name);
    else
        buffer_printf(out, "u%u",
                      map_find(&((const SizeScope *)scope)->named, name, strlen(name))->hash);
}

void pt2_print_size(const cJSON *size, Buffer *out)
{
    const char *srepr = json_string(json_member(size, "as_expr"), "expr_str");
    SizeScope scope = {0};
    Size read = {0};
    if (srepr)
        size_parse(&scope, slice_of(srepr), &read);
    if (srepr || pt2_integer(json_member(size, "as_int"), &read.value))
        size_print_with(print_symbol, &scope, read, out);
    size_scope_free(&scope);
}
