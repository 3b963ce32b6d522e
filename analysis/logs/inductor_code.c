/* Skims the code that Inductor generates: the kernels for their names and parameters, and the
 * comments for their nodes. It hands the wrapper, in Python or C++, on by whole statements. */
#include "analysis/logs/inductor_reader.h"

enum { STATEMENT_LIMIT = 1 << 18 };

static void add_commented_origin(InductorReader *reader, Slice name)
{
    int place = place_in(&reader->graph->origin_places, name);
    if (place >= 0) {
        vec_push(&reader->code.origins, place);
        reader->kept += reader->code.origins.count % 16 == 0;
    }
}

static void read_comment(InductorReader *reader, const char *text)
{
    CodeReader *code = &reader->code;
    const char *rest = NULL;
    if (*text == '%') { /* of a graph fragment, which lists its inputs too */
        if (strstr(text, "call_function["))
            add_commented_origin(reader, name_at(text + 1));
    } else if ((rest = past_prefix(text, "AOT ID: ['"))) {
        reader->graph->aot_id = keep_until(reader, rest, "'");
        reader->graph->is_backward |= strstr(rest, "_backward") != NULL;
    } else if ((rest = past_prefix(text, "[Provenance debug handles] "))) {
        code->handle = keep_until(reader, rest, "");
    } else if ((rest = past_mark(text, "Original ATen: ["))) {
        code->ops.count = code->origins.count = 0;
        for (Slice item; code->language && take_item(&rest, &item);)
            vec_push(&code->ops, inductor_op_name(reader->context, keep_slice(reader, item)));
    } else if (!code->language && (rest = past_prefix(slice_end(name_at(text)), " => "))) {
        for (Slice item; take_item(&rest, &item);)
            add_commented_origin(reader, item);
    }
}

static KernelDefinition *add_kernel(InductorReader *reader, const char *name)
{
    InductorGraph *graph = reader->graph;
    MapEntry *entry = map_insert(&graph->kernel_places, name, strlen(name));
    if (!entry->number) {
        vec_push(&graph->kernels, (KernelDefinition){name, .origins = reader->code.origins});
        reader->code.origins = (IdList){0};
        entry->number = graph->kernels.count;
        reader->kept += 2;
    }
    return &graph->kernels.items[entry->number - 1];
}

static BufferUse parameter_use(Slice parameter)
{
    return slice_find(parameter, "in_out_ptr") ? USE_BOTH
           : slice_find(parameter, "out_ptr")  ? USE_WRITE
           : slice_find(parameter, "in_ptr")   ? USE_READ
                                               : USE_UNKNOWN;
}

/* def triton_poi_fused_add_0(in_ptr0, out_ptr0, xnumel): or the same in C++. In early releases, and
 * in C++ inside Python, the function has a stock name, and is known by what it is assigned to. */
static void read_signature(InductorReader *reader, const char *text)
{
    const char *parameters = text + strcspn(text, "("), *name = parameters;
    if (!strstr(parameters, "in_ptr") && !strstr(parameters, "out_ptr"))
        return; /* a helper's */
    while (name > text && is_word_character(name[-1]))
        name--;
    Buffer uses = {0};
    parameters++;
    for (Slice item; take_item(&parameters, &item);)
        buffer_putc(&uses, (char)parameter_use(item));
    name = reader->code.kernel ? reader->code.kernel : keep_slice(reader, name_at(name));
    add_kernel(reader, name)->uses = context_take(reader->context, &uses);
    reader->code.kernel = NULL;
}

static void begin_function(InductorReader *reader, WrapperLanguage language, Slice name)
{
    CodeReader *code = &reader->code;
    code->language = language;
    code->is_main = language == WRAPPER_CPP || slice_is(name, "call");
    code->is_partition = starts_with(name.start, "partition_");
    code->subgraph = code->is_main || code->is_partition ? NULL : keep_slice(reader, name);
    code->ops.count = 0;
    if (code->is_partition) {
        vec_push(&code->partition_starts, reader->graph->calls.count);
        reader->graph->partition_count++;
    }
}

static bool begins_wrapper(InductorReader *reader, const char *text)
{
    const char *name = past_prefix(text, "def ");
    if (name) {
        const char *parameters = slice_end(name_at(name));
        if (!starts_with(parameters, "(args)") && !starts_with(parameters, "(self, args)"))
            return false;
        begin_function(reader, WRAPPER_PYTHON, name_at(name));
        return true;
    }
    if (!starts_with(text, "void AOTInductorModel::run_impl(") &&
        !starts_with(text, "void inductor_entry_impl(") &&
        !starts_with(text, "std::vector<at::Tensor> inductor_entry_cpp("))
        return false;
    begin_function(reader, WRAPPER_CPP, name_at(text));
    return true;
}

/* At the top of the file kernels are assigned, and at its end the inputs get example values. */
static void read_outer_assignment(InductorReader *reader, Slice name, const char *value)
{
    InductorGraph *graph = reader->graph;
    const char *rest = NULL;
    if (starts_with(value, "async_compile.") || starts_with(value, "compile_mps_shader(")) {
        reader->code.kernel = keep_slice(reader, name);
        add_kernel(reader, reader->code.kernel);
    } else if ((rest = past_prefix(value, "rand_strided(("))) {
        wrapper_describe(reader, keep_slice(reader, name), rest, rest);
    } else if (is_digit(*value) && graph->has_whole_wrapper) {
        map_insert(&graph->hints, name.start, name.length)->pointer =
            keep_until(reader, value, " ");
    }
}

static void read_statement(InductorReader *reader, const char *text)
{
    if (reader->code.language == WRAPPER_PYTHON)
        wrapper_read_python(reader, text);
    else if (reader->code.language == WRAPPER_CPP)
        wrapper_read_cpp(reader, text);
    else
        read_signature(reader, text);
}

/* A formatter may have broken it over several lines. */
static void gather_statement(InductorReader *reader, const char *text)
{
    CodeReader *code = &reader->code;
    for (const char *at = text; *(at += strcspn(at, "()")); at++)
        code->depth += *at == '(' ? 1 : -1;
    bool is_whole = code->depth <= 0 || code->statement.length > STATEMENT_LIMIT;
    if (!is_whole || code->statement.length)
        buffer_puts(&code->statement, text);
    if (!is_whole)
        return;
    read_statement(reader, code->statement.length ? code->statement.data : text);
    buffer_truncate(&code->statement, 0);
    code->depth = 0;
}

void inductor_read_code(InductorReader *reader, const char *text)
{
    CodeReader *code = &reader->code;
    const char *value = NULL;
    if (*text == '#' || starts_with(text, "//")) {
        read_comment(reader, text + strspn(text, "#/ "));
        return;
    }
    if (starts_with(text, "def ")) {
        code->language = WRAPPER_NONE;
        code->depth = 0;
        buffer_truncate(&code->statement, 0);
    }
    if (!code->language && begins_wrapper(reader, text))
        return;
    if (code->language || code->depth || starts_with(text, "def ") || starts_with(text, "void ") ||
        starts_with(text, "extern \"C\""))
        gather_statement(reader, text);
    else if ((value = past_prefix(slice_end(name_at(text)), " = ")))
        read_outer_assignment(reader, name_at(text), value);
}

void code_reader_free(CodeReader *code)
{
    buffer_free(&code->statement);
    vec_free(&code->partition_starts);
    map_free(&code->arrays);
    vec_free(&code->ops);
    vec_free(&code->buffers);
    vec_free(&code->origins);
    *code = (CodeReader){0};
}
