/* Skims the two Python texts that Inductor logs: the post-grad graph, for operators and source
 * lines, and the wrapper, for what it calls. A log may cut either off anywhere. */
#include "analysis/logs/inductor_reader.h"

const char *inductor_op_name(Context *context, const char *callee)
{
    const char *space = past_prefix(callee, "torch.ops."), *name = NULL;
    if ((name = past_prefix(callee, "extern_kernels.")))
        return context_printf(context, "aten::%s", name);
    space = space ? space : callee;
    if (!(name = past_mark(space, ".")))
        return context_string(context, callee);
    return context_printf(context, "%.*s::%.*s", (int)(name - 1 - space), space,
                          (int)strspn(name, NAME_CHARACTERS), name);
}

ScheduledKind inductor_call_kind(const char *callee)
{
    static const char *const libraries[] = {
        "extern_kernels.", ".mkldnn.", ".mkl.", ".onednn.", "convolution", "_scaled_dot_product"};
    if (past_prefix(callee, "cpp_") || past_prefix(callee, "triton_"))
        return SCHEDULED_POINTWISE;
    for (int i = 0; i < COUNT_OF(libraries); i++) {
        if (strstr(callee, libraries[i]))
            return SCHEDULED_LIBRARY;
    }
    return SCHEDULED_FALLBACK;
}

/* net.py:5 in f, code: h = x.exp() */
static void read_source_comment(InductorReader *reader, const char *text)
{
    const char *code = past_mark(text, ", code: "), *function = strstr(text, " in ");
    if (!function)
        return;
    reader->line.location = context_intern(reader->context, text, (size_t)(function - text));
    reader->line.code = code ? keep_until(reader, code, "") : NULL;
    if (!reader->graph->function)
        reader->graph->function = keep_until(reader, function + strlen(" in "), ",");
}

void inductor_read_graph(InductorReader *reader, const char *text)
{
    InductorGraph *graph = reader->graph;
    const char *rest = NULL;
    if ((rest = past_prefix(text, "# File: "))) {
        read_source_comment(reader, rest);
    } else if (past_prefix(text, "# No stacktrace")) {
        reader->line = (UserLine){0};
    } else if (past_prefix(text, "def forward(")) {
        graph->is_backward |= strstr(text, " tangents_") != NULL;
    } else if ((rest = past_mark(text, " = torch.ops."))) {
        const char *list = past_mark(rest, ", [");
        vec_push(&graph->origins,
                 (Origin){inductor_op_name(reader->context, keep_until(reader, rest, "(")),
                          list && *list != ']' ? keep_until(reader, list, "]") : NULL,
                          reader->line});
        map_insert(&graph->origin_places, text, strspn(text, NAME_CHARACTERS))->number =
            graph->origins.count;
    }
}

static void read_call(InductorReader *reader, const char *text, const char *result)
{
    const char *arguments = text + strspn(text, NAME_CHARACTERS "."), *out = NULL;
    bool is_generated = work_is_generated(inductor_call_kind(text));
    if (*arguments != '(' || !(is_generated || past_prefix(text, "extern_kernels.") ||
                               past_prefix(text, "torch.ops.") || past_prefix(text, "aten.")))
        return;
    if ((out = past_mark(arguments, "out=")))
        result = keep_until(reader, out, ",)");
    const char *callee = keep_until(reader, text, is_generated ? ".(" : "(");
    vec_push(&reader->graph->calls, (WrapperCall){callee, result, reader->comment_ops});
    reader->comment_ops = (StringList){0};
    /* A buffer is written before it is read, so the first call to be given it makes it. */
    for (const char *at = result ? result : arguments; (at = strstr(at, "buf")); at++) {
        SchedulerBuffer *buffer = inductor_add_buffer(reader->graph, keep_until(reader, at, ",)"));
        buffer->kernel = buffer->kernel ? buffer->kernel : callee;
    }
}

void inductor_read_code(InductorReader *reader, const char *text)
{
    const char *value = past_prefix(text + strspn(text, NAME_CHARACTERS), " = "), *rest = NULL;
    if (past_prefix(text, "# AOT ID:"))
        reader->graph->is_backward |= strstr(text, "_backward") != NULL;
    if (past_prefix(text, "def "))
        reader->in_wrapper = past_prefix(text, "def call(") || past_prefix(text, "def partition_");
    if (!reader->in_wrapper)
        return;
    if (*text == '#' && (rest = past_mark(text, "Original ATen: ["))) {
        reader->comment_ops.count = 0;
        for (; *rest && *rest != ']'; rest += strspn(rest, ", ")) {
            vec_push(&reader->comment_ops,
                     inductor_op_name(reader->context, keep_until(reader, rest, ",]")));
            rest += strcspn(rest, ",]");
        }
    } else if (value && strstr(value, "# reuse") && (rest = past_mark(value, "; del "))) {
        const char *successor = keep_until(reader, text, " ");
        inductor_add_buffer(reader->graph, keep_until(reader, rest, " "))->successor = successor;
    } else {
        read_call(reader, value ? value : text, value ? keep_until(reader, text, " ") : NULL);
    }
}
