/* Skims the post-grad graph for its operators, their operands and their source lines, and reads
 * what provenance tracking says of them. A log may cut the graph off anywhere, so no reader of FX
 * text would do. */
#include "analysis/logs/inductor_reader.h"
#include "analysis/logs/python_text.h"
#include "ir/text/fx.h"
#include "ir/text/json.h"

/* net.py:5 in f, code: h = x.exp(). Up to 2.2 it names no function. */
static void read_source_comment(InductorReader *reader, const char *text)
{
    const char *code = strstr(text, ", code: ");
    Slice place = code ? slice_between(text, code) : slice_of(text);
    const char *function = slice_find(place, " in ");
    reader->line.location = keep_slice(reader, function ? slice_between(text, function) : place);
    reader->line.code = code ? keep_until(reader, code + strlen(", code: "), "") : NULL;
    /* A graph may start inside one of PyTorch's own functions, such as rms_norm. */
    if (function && !reader->graph->function &&
        (!python_is_runtime(place) || starts_with(function, " in forward")))
        reader->graph->function = keep_until(reader, function + strlen(" in "), ",");
}

/* What follows a name: `: "f32[16, 8][8, 1]cpu"`, which early releases do not quote. False if that
 * shows it to be no tensor. */
static bool read_annotation(InductorReader *reader, const char *text, LoggedTensor *tensor)
{
    if (*text != ':')
        return true;
    Slice brief = name_at(text + strspn(text, ": \""));
    if (*slice_end(brief) == '[') {
        tensor->dtype = fx_dtype_of_brief(brief);
        tensor->sizes = keep_items(reader, slice_end(brief) + 1);
    }
    return !slice_is(brief, "Sym");
}

static void add_input(InductorReader *reader, Slice name, LoggedTensor tensor)
{
    inductor_add_buffer(reader->graph, keep_slice(reader, name))->tensor = tensor;
    reader->kept += 2;
}

static void read_parameters(InductorReader *reader, const char *text)
{
    for (Slice item; take_item(&text, &item);) {
        Slice name = name_at(item.start);
        LoggedTensor tensor = {0};
        reader->graph->is_backward |= starts_with(name.start, "tangents_");
        if (!slice_is(name, "self") && read_annotation(reader, slice_end(name), &tensor))
            add_input(reader, name, tensor);
    }
}

static GraphOperand find_operand(const InductorGraph *graph, Slice name)
{
    int origin = place_in(&graph->origin_places, name);
    return (GraphOperand){origin, origin < 0 ? place_in(&graph->buffer_places, name) : -1};
}

/* `value` is torch.ops.aten.mean.dim(x, [0]);  x = None */
static void add_origin(InductorReader *reader, Slice name, LoggedTensor result, const char *value)
{
    InductorGraph *graph = reader->graph;
    const char *arguments = value + strcspn(value, "("), *list = past_mark(arguments, ", [");
    Origin origin = {keep_slice(reader, name), .line = reader->line, result, graph->operands.count};
    origin.op = starts_with(value, "torch.ops.")
                    ? inductor_op_name(reader->context, keep_until(reader, value, "("))
                    : inductor_op_of_name(reader->context, origin.name);
    origin.dimensions = list && *list != ']' ? keep_until(reader, list, "]") : NULL;
    Slice rest = {arguments, strcspn(arguments, ";")};
    for (Slice word; take_name(&rest, &word);) {
        bool is_keyword = word.start[-1] == '.' || starts_with(slice_end(word), " =");
        GraphOperand operand = is_keyword ? (GraphOperand){-1, -1} : find_operand(graph, word);
        if (operand.origin >= 0 || operand.buffer >= 0)
            vec_push(&graph->operands, operand);
    }
    origin.operand_count = graph->operands.count - origin.first_operand;
    vec_push(&graph->origins, origin);
    map_insert(&graph->origin_places, name.start, name.length)->number = graph->origins.count;
    reader->kept += 3 + origin.operand_count / 4;
}

static void read_assignment(InductorReader *reader, const char *text, const char *value)
{
    InductorGraph *graph = reader->graph;
    Slice name = name_at(text);
    LoggedTensor result = {0};
    if (!name.length || !read_annotation(reader, slice_end(name), &result))
        return;
    int tuple =
        *slice_end(name_at(value)) == '[' ? place_in(&graph->origin_places, name_at(value)) : -1;
    if (tuple >= 0) {
        map_insert(&graph->origin_places, name.start, name.length)->number = tuple + 1;
        if (!graph->origins.items[tuple].result.sizes)
            graph->origins.items[tuple].result = result;
    } else if (starts_with(value, "self.")) {
        add_input(reader, name, result);
    } else if (value[strspn(value, NAME_CHARACTERS ".")] == '(') {
        add_origin(reader, name, result, value);
    }
}

/* For the model, which is given only whole graphs. */
static void keep_text(InductorReader *reader, const char *text)
{
    Buffer *kept = &reader->graph->text;
    if (reader->drops_text || (!kept->length && !starts_with(text, "def forward(")))
        return;
    buffer_printf(kept, "%s\n", text);
    *reader->text_room -= (int64_t)strlen(text) + 1;
    reader->drops_text = *reader->text_room < 0;
    if (reader->drops_text) {
        *reader->text_room += (int64_t)kept->length;
        buffer_free(kept);
    }
}

void inductor_read_graph(InductorReader *reader, const char *text)
{
    const char *rest = NULL;
    if (reader->has_returned)
        return;
    keep_text(reader, text);
    if (*text == '#') {
        /* Other words may come first, such as "Backward of forward node:". */
        if ((rest = past_mark(text, " File: ")))
            read_source_comment(reader, rest);
        else if (strstr(text, "No stacktrace"))
            reader->line = (UserLine){0};
    } else if ((rest = past_prefix(text, "def forward("))) {
        read_parameters(reader, rest);
    } else if ((rest = past_prefix(text, "return "))) {
        rest += *rest == '(' || *rest == '[';
        for (Slice item; take_item(&rest, &item); reader->kept++)
            vec_push(&reader->graph->outputs, find_operand(reader->graph, item));
        reader->has_returned = true;
    } else if ((rest = past_mark(text, " = "))) {
        read_assignment(reader, text, rest);
    } else if (starts_with(slice_end(name_at(text)), ": \"")) {
        read_parameters(reader, text); /* a signature with a line for each */
    }
}

/* Calls `read` with each call's entry in an object. Before 2.9 the keys have no handles, and only a
 * generated kernel's name tells one call from another. */
static void read_entries(InductorReader *reader, const cJSON *object,
                         void (*read)(InductorReader *reader, WrapperCall *call, const cJSON *list))
{
    Map entries = {0};
    JSON_FOR_EACH (entry, object) {
        if (entry->string)
            map_insert(&entries, entry->string, strlen(entry->string))->pointer = entry;
    }
    FOR_EACH (call, &reader->graph->calls) {
        const char *key =
            call->handle || !call_is_kernel(call->callee) ? call->handle : call->callee;
        MapEntry *entry = key ? map_find(&entries, key, strlen(key)) : NULL;
        if (entry && entry->pointer) {
            read(reader, call, entry->pointer);
            entry->pointer = NULL;
        }
    }
    map_free(&entries);
}

static void read_call_nodes(InductorReader *reader, WrapperCall *call, const cJSON *names)
{
    JSON_FOR_EACH (name, names) {
        int place = cJSON_IsString(name)
                        ? place_in(&reader->graph->origin_places, slice_of(name->valuestring))
                        : -1;
        if (place >= 0)
            vec_push(&call->origins, place);
    }
    reader->kept += call->origins.count / 16;
}

static void read_call_stacks(InductorReader *reader, WrapperCall *call, const cJSON *stacks)
{
    JSON_FOR_EACH (stack, stacks) {
        if (call->line.location || !cJSON_IsString(stack))
            continue;
        StackFrame own = python_read_stack(reader->context, slice_of(stack->valuestring)).own;
        call->line = (UserLine){own.location, own.code};
    }
}

void inductor_read_provenance(InductorReader *reader, Slice json)
{
    cJSON *mappings = cJSON_ParseWithLength(json.start, json.length);
    read_entries(reader, json_member(mappings, "cppCodeToPost"), read_call_nodes);
    cJSON_Delete(mappings);
}

void inductor_read_stacks(InductorReader *reader, Slice json)
{
    cJSON *stacks = cJSON_ParseWithLength(json.start, json.length);
    read_entries(reader, stacks, read_call_stacks);
    cJSON_Delete(stacks);
}
