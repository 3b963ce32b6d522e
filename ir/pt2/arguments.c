/* Names, constants and types, as FX prints them. */
#include "ir/pt2/writer.h"
#include "ir/text/fx.h"

FxWriter writer_for_graph(const FxWriter *outer, const cJSON *graph)
{
    static const char *const tables[VALUE_KINDS] = {"tensor_values", "sym_int_values",
                                                    "sym_bool_values", "sym_float_values"};
    FxWriter writer = {outer->context, outer->out, outer->fault};
    for (ValueKind kind = 0; kind < VALUE_KINDS; kind++) {
        JSON_FOR_EACH (type, json_member(graph, tables[kind])) {
            if (type->string)
                map_insert(&writer.types[kind], type->string, strlen(type->string))->pointer = type;
        }
    }
    return writer;
}

void writer_free(FxWriter *writer)
{
    for (ValueKind kind = 0; kind < VALUE_KINDS; kind++)
        map_free(&writer->types[kind]);
}

const cJSON *writer_type(const FxWriter *writer, ValueKind kind, const char *name)
{
    const MapEntry *entry = name ? map_find(&writer->types[kind], name, strlen(name)) : NULL;
    return entry ? entry->pointer : NULL;
}

void writer_refuse(const FxWriter *writer, const char *what, const char *text)
{
    if (!*writer->fault)
        *writer->fault =
            context_printf(writer->context, "its graph has %s that irscope cannot read: '%.100s'",
                           what, text ? text : "");
}

void write_name(const FxWriter *writer, const char *name, bool is_path)
{
    const char *at = name;
    while (at && (is_word_character(*at) || (is_path && *at == '.')))
        at++;
    if (at > name && !*at && !is_digit(*name))
        buffer_puts(writer->out, name);
    else
        writer_refuse(writer, "a name", name);
}

void write_line_of(const FxWriter *writer, Slice text)
{
    buffer_printable(writer->out, text.start, text.length);
}

void write_string(const FxWriter *writer, const char *text)
{
    buffer_putc(writer->out, '\'');
    for (; text && *text; text++) {
        if ((unsigned char)*text < ' ' || strchr("'\\\x7f", *text))
            buffer_printf(writer->out, "\\x%02x", *text);
        else
            buffer_putc(writer->out, *text);
    }
    buffer_putc(writer->out, '\'');
}

static bool write_integer(const FxWriter *writer, const cJSON *value)
{
    int64_t number;
    bool is_integer = pt2_integer(value, &number);
    buffer_int(writer->out, number);
    return is_integer;
}

static bool write_real(const FxWriter *writer, const cJSON *value)
{
    Buffer *out = writer->out;
    size_t start = out->length;
    buffer_shortest_real(
        out, cJSON_IsString(value) ? strtod(value->valuestring, NULL) : cJSON_GetNumberValue(value),
        false);
    buffer_puts(out, strpbrk(out->data + start, ".en") ? "" : ".0");
    return cJSON_IsString(value) || cJSON_IsNumber(value);
}

static bool write_choice(const FxWriter *writer, const cJSON *value, const char *const *names,
                         int count)
{
    int64_t number;
    bool is_known = pt2_integer(value, &number) && number > 0 && number <= count;
    buffer_printf(writer->out, "torch.%s", is_known ? names[number - 1] : "");
    return is_known;
}

static bool write_constant(const FxWriter *writer, const char *kind, const cJSON *value)
{
    static const char *const layouts[] = {"sparse_coo", "sparse_csr", "sparse_csc", "sparse_bsr",
                                          "sparse_bsc", "_mkldnn",    "strided"};
    static const char *const formats[] = {"contiguous_format", "channels_last", "channels_last_3d",
                                          "preserve_format"};
    Buffer *out = writer->out;
    if (starts_with(kind, "as_int"))
        return write_integer(writer, value);
    if (starts_with(kind, "as_float"))
        return write_real(writer, value);
    if (strcmp(kind, "as_layout") == 0)
        return write_choice(writer, value, layouts, COUNT_OF(layouts));
    if (strcmp(kind, "as_memory_format") == 0)
        return write_choice(writer, value, formats, COUNT_OF(formats));
    if (strcmp(kind, "as_none") == 0)
        buffer_puts(out, "None");
    else if (starts_with(kind, "as_bool") && cJSON_IsBool(value))
        buffer_puts(out, cJSON_IsTrue(value) ? "True" : "False");
    else if (strcmp(kind, "as_operator") == 0)
        write_name(writer, cJSON_GetStringValue(value), true);
    else if (starts_with(kind, "as_string") && cJSON_IsString(value))
        write_string(writer, value->valuestring);
    else if (strcmp(kind, "as_scalar_type") == 0 && pt2_dtype(value))
        buffer_printf(out, "torch.%s", dtype_python_name(pt2_dtype(value)));
    else if (strcmp(kind, "as_device") == 0 && pt2_device(writer->context, value))
        buffer_printf(out, "device('%s')", pt2_device(writer->context, value));
    else
        return false;
    return true;
}

static void write_value(const FxWriter *writer, const char *kind, const cJSON *value)
{
    Buffer *out = writer->out;
    bool is_complex = strcmp(kind, "as_complex") == 0;
    bool is_dict = strcmp(kind, "as_string_to_argument") == 0;
    if (cJSON_IsArray(value) || is_complex || is_dict) {
        buffer_puts(out, is_complex ? "complex(" : "[");
        JSON_FOR_EACH (item, value) {
            write_value(writer, is_complex ? "as_float" : is_dict ? "" : kind, item);
            buffer_puts(out, item->next ? ", " : "");
        }
        buffer_puts(out, is_complex ? ")" : "]");
    } else if (json_string(value, "name") || strcmp(kind, "as_name") == 0) {
        write_name(writer, cJSON_IsString(value) ? value->valuestring : json_string(value, "name"),
                   false);
    } else if (cJSON_IsObject(value) && value->child && starts_with(value->child->string, "as_")) {
        write_argument(writer, value);
    } else if (!write_constant(writer, kind, value)) {
        writer_refuse(writer, "an argument", kind);
    }
}

void write_argument(const FxWriter *writer, const cJSON *argument)
{
    if (cJSON_IsObject(argument) && argument->child)
        write_value(writer, argument->child->string, argument->child);
    else
        writer_refuse(writer, "an argument", NULL);
}

const char *argument_name(const cJSON *argument)
{
    const cJSON *value = cJSON_IsObject(argument) ? argument->child : NULL;
    const char *name = json_string(value, "name");
    return name ? name : json_string(value, "as_name");
}

static void write_sizes(const FxWriter *writer, const cJSON *sizes)
{
    buffer_putc(writer->out, '[');
    JSON_FOR_EACH (size, sizes) {
        pt2_print_size(size, writer->out);
        buffer_puts(writer->out, size->next ? ", " : "");
    }
    buffer_putc(writer->out, ']');
}

static void write_tensor_type(const FxWriter *writer, const char *name, const cJSON *meta)
{
    const char *dtype = fx_dtype_brief(pt2_dtype(json_member(meta, "dtype")));
    Device device = pt2_device(writer->context, json_member(meta, "device"));
    if (!dtype || !device) {
        writer_refuse(writer, "a tensor of a dtype or a device", name);
        return;
    }
    buffer_printf(writer->out, ": \"%s", dtype);
    write_sizes(writer, json_member(meta, "sizes"));
    write_sizes(writer, json_member(meta, "strides"));
    buffer_printf(writer->out, "%s\"", device);
}

void write_declaration(const FxWriter *writer, const char *name)
{
    write_name(writer, name, false);
    const cJSON *type;
    if ((type = writer_type(writer, VALUES_TENSOR, name))) {
        write_tensor_type(writer, name, type);
    } else if ((type = writer_type(writer, VALUES_INT, name))) {
        buffer_puts(writer->out, ": \"Sym(");
        pt2_print_size(type, writer->out);
        buffer_puts(writer->out, ")\"");
    } else if (writer_type(writer, VALUES_BOOL, name)) {
        buffer_puts(writer->out, ": bool");
    } else if (writer_type(writer, VALUES_FLOAT, name)) {
        buffer_puts(writer->out, ": float");
    }
}
