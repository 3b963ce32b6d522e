/* The statements of a wrapper in Python, and what those in C++ share with them. */
#include "analysis/logs/inductor_reader.h"

static const char *scoped_name(InductorReader *reader, Slice name)
{
    const char *kept = keep_slice(reader, name), *subgraph = reader->code.subgraph;
    return subgraph && reader->code.language && !starts_with(kept, subgraph)
               ? context_printf(reader->context, "%s_%s", subgraph, kept)
               : kept;
}

const char *wrapper_buffer(InductorReader *reader, Slice word)
{
    const char *mark = slice_find(word, "buf"), *handle = slice_find(word, "_handle");
    if (mark && is_digit(mark[3])) {
        const char *name = scoped_name(reader, handle ? slice_between(word.start, handle) : word);
        reader->kept += inductor_buffer(reader->graph, name) ? 0 : 3;
        return inductor_add_buffer(reader->graph, name)->name;
    }
    int place = reader->code.subgraph ? -1 : place_in(&reader->graph->buffer_places, word);
    return place < 0 ? NULL : reader->graph->buffers.items[place].name;
}

const char *wrapper_first_buffer(InductorReader *reader, Slice text)
{
    const char *buffer = NULL;
    for (Slice word; !buffer && take_name(&text, &word);)
        buffer = wrapper_buffer(reader, word);
    return buffer;
}

WrapperCall *wrapper_add_call(InductorReader *reader, const char *callee, const char *arguments)
{
    CodeReader *code = &reader->code;
    WrapperCall call = {callee, code->handle, .ops = code->ops, .order = code->order++,
                        code->is_partition};
    FOR_EACH (buffer, &code->buffers)
        vec_push(&call.arguments, (WrapperArgument){*buffer, -1, USE_UNKNOWN});
    Slice item;
    for (int position = 0; take_item(&arguments, &item); position++) {
        bool is_out = starts_with(item.start, "out=") || *item.start == '&';
        for (Slice word; take_name(&item, &word);) {
            /* Neither a keyword nor a method is a tensor, though an input may be so named. */
            const char *buffer = *slice_end(word) == '=' || word.start[-1] == '.'
                                     ? NULL
                                     : wrapper_buffer(reader, word);
            if (buffer)
                vec_push(&call.arguments,
                         (WrapperArgument){buffer, position, is_out ? USE_WRITE : USE_UNKNOWN});
        }
    }
    code->ops = (StringList){0};
    code->handle = NULL;
    code->buffers.count = 0;
    reader->kept += 10 + call.arguments.count;
    vec_push(&reader->graph->calls, call);
    return &vec_last(&reader->graph->calls);
}

static Dtype find_dtype(const char *text)
{
    static const char *const marks[] = {"torch.", "torch_dtype_"};
    Dtype dtype = DTYPE_UNKNOWN;
    for (int i = 0; i < COUNT_OF(marks); i++) {
        for (const char *at = text; !dtype && (at = past_mark(at, marks[i]));)
            dtype = dtype_from_python_name(at, name_at(at).length);
    }
    return dtype;
}

void wrapper_describe(InductorReader *reader, const char *buffer, const char *sizes,
                      const char *rest)
{
    if (!buffer)
        return;
    LoggedTensor *tensor = &inductor_add_buffer(reader->graph, buffer)->tensor;
    tensor->sizes = sizes ? keep_items(reader, sizes) : tensor->sizes;
    tensor->dtype = tensor->dtype ? tensor->dtype : find_dtype(rest);
}

void wrapper_share(InductorReader *reader, const char *buffer, const char *value)
{
    const char *source = wrapper_first_buffer(reader, slice_of(value));
    if (!source || source == buffer)
        return;
    inductor_add_buffer(reader->graph, buffer)->whole = source;
    reader->code.assigned = buffer;
}

void wrapper_mark_reuse(InductorReader *reader)
{
    if (!reader->code.assigned)
        return;
    SchedulerBuffer *buffer = inductor_add_buffer(reader->graph, reader->code.assigned);
    buffer->reused = buffer->whole;
    buffer->whole = reader->code.assigned = NULL;
    inductor_add_buffer(reader->graph, buffer->reused)->successor = buffer->name;
}

void wrapper_add_returned(InductorReader *reader, Slice text)
{
    const char *buffer = wrapper_first_buffer(reader, text);
    if (buffer)
        inductor_add_buffer(reader->graph, buffer)->is_output = true;
    vec_push(&reader->graph->returned, buffer);
    reader->kept++;
}

/* A partition's calls were read where it is defined, but run here. */
static void run_partition(InductorReader *reader, const char *digits)
{
    CodeReader *code = &reader->code;
    Slice text = name_at(digits);
    int number = text_take_number(&text), count = code->partition_starts.count;
    if (number < 0 || number >= count)
        return;
    int end =
        number + 1 < count ? code->partition_starts.items[number + 1] : reader->graph->calls.count;
    for (int i = code->partition_starts.items[number];
         i < end && reader->graph->calls.items[i].is_in_partition; i++, reader->kept++)
        reader->graph->calls.items[i].order = code->order++;
}

static bool launches_kernel(const InductorGraph *graph, const char *text)
{
    static const char *const stems[] = {"cpp_", "kernel_cpp_", "triton_"};
    Slice name = name_at(text);
    return starts_with(slice_end(name), ".run(") || place_in(&graph->kernel_places, name) >= 0 ||
           (*slice_end(name) == '(' && prefix_length(text, stems, COUNT_OF(stems)));
}

/* False if it is no call of a kernel or an operator. `result` may be NULL. */
static bool read_call(InductorReader *reader, const char *text, const char *result)
{
    static const char *const spaces[] = {"extern_kernels.", "torch.ops.", "aten.", "inductor_ops.",
                                         "_quantized."};
    const char *arguments = text + strspn(text, NAME_CHARACTERS "."), *callee = NULL;
    if (*arguments != '(')
        return false;
    if (prefix_length(text, spaces, COUNT_OF(spaces)))
        callee = keep_until(reader, text, "(");
    else if (launches_kernel(reader->graph, text))
        callee = keep_slice(reader, name_at(text));
    else if (starts_with(slice_end(name_at(text)), ".copy_(") &&
             (result = wrapper_buffer(reader, name_at(text))))
        callee = context_string(reader->context, "prims.device_put");
    else
        return false;
    WrapperCall *call = wrapper_add_call(reader, callee, arguments + 1);
    if (result)
        vec_push(&call->arguments, (WrapperArgument){result, -1, USE_WRITE});
    return true;
}

/* The first tuple among a call's arguments, from after its bracket; or NULL. */
static const char *first_tuple(const char *call)
{
    const char *at = past_mark(call, "(");
    for (Slice item; at && take_item(&at, &item);) {
        if (*item.start == '(')
            return item.start + 1;
    }
    return NULL;
}

static void read_assignment(InductorReader *reader, Slice name, const char *value)
{
    const char *buffer = wrapper_buffer(reader, name);
    if (read_call(reader, value, buffer))
        return;
    if (!buffer) { /* s77 = arg0_1 */
        if (!*slice_end(name_at(value)))
            map_insert(&reader->graph->hints, name.start, name.length)->pointer =
                keep_slice(reader, name_at(value));
    } else if (starts_with(value, "empty") || starts_with(value, "alloc_from_pool(")) {
        wrapper_describe(reader, buffer, first_tuple(value), value);
    } else {
        bool is_view =
            starts_with(value, "reinterpret_tensor(") || starts_with(value, "as_strided(");
        wrapper_share(reader, buffer, value);
        wrapper_describe(reader, buffer, is_view ? first_tuple(value) : NULL, NULL);
    }
}

static void read_inputs(InductorReader *reader, Slice names)
{
    for (Slice name; !reader->code.subgraph && take_name(&names, &name); reader->kept += 2)
        inductor_add_buffer(reader->graph, keep_slice(reader, name));
}

static void read_return(InductorReader *reader, const char *items)
{
    items += *items == '(' || *items == '[';
    for (Slice item; reader->code.is_main && take_item(&items, &item);)
        wrapper_add_returned(reader, item);
    reader->graph->has_whole_wrapper |= reader->code.is_main;
    reader->code.language = WRAPPER_NONE;
}

void wrapper_read_python(InductorReader *reader, const char *text)
{
    const char *value = strstr(text, " = "), *rest = NULL;
    if ((rest = past_prefix(text, "return "))) {
        read_return(reader, rest);
    } else if (starts_with(text, "assert_size_stride(") ||
               starts_with(text, "assert_tensor_metadata(")) {
        wrapper_describe(reader, wrapper_buffer(reader, name_at(past_mark(text, "("))),
                         first_tuple(text), text);
    } else if (value && strcmp(value, " = args") == 0) {
        read_inputs(reader, slice_between(text, value));
    } else if (value && ((rest = past_prefix(value, " = self.partitions[")) ||
                         (rest = past_prefix(value, " = partition_")))) {
        run_partition(reader, rest);
    } else if (value && value == slice_end(name_at(text))) {
        read_assignment(reader, name_at(text), value + strlen(" = "));
    } else {
        read_call(reader, text, NULL);
    }
    if (strstr(text, "# reuse"))
        wrapper_mark_reuse(reader);
}
