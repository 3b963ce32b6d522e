/* Reads the scheduler's own channels: ir_pre_fusion, fusion and ir_post_fusion. */
#include "analysis/logs/inductor_reader.h"

/* The length of the op12 that starts the text, or 0. Before 2.5 a node has its buffer's name. */
static size_t node_name_length(const char *text)
{
    const char *digits = past_prefix(text, *text == 'o' ? "op" : "buf");
    size_t count = digits ? strspn(digits, "0123456789") : 0;
    return count ? (size_t)(digits - text) + count : 0;
}

static SchedulerNode *add_node(InductorReader *reader, const char *name, size_t length)
{
    InductorGraph *graph = reader->graph;
    MapEntry *entry = map_insert(&graph->node_places, name, length);
    if (!entry->number) {
        name = context_intern(reader->context, name, length);
        vec_push(&graph->nodes, (SchedulerNode){name, name});
        entry->number = graph->nodes.count;
        reader->kept += 4;
    }
    return &graph->nodes.items[entry->number - 1];
}

/* A group's name lists its nodes: op1_op2. Groups only grow, so a node's last is its longest. */
static void add_group(InductorReader *reader, Slice name)
{
    const InductorGraph *graph = reader->graph;
    if (graph->nodes.count && *graph->nodes.items[0].name != *name.start)
        return; /* a template goes by its buffer's name */
    const char *kept = context_intern(reader->context, name.start, name.length);
    size_t length = 0;
    reader->kept += (int64_t)name.length / 64;
    for (const char *at = kept; (length = node_name_length(at));
         at += length + (at[length] == '_')) {
        SchedulerNode *node = add_node(reader, at, length);
        if (strnlen(node->group_name, name.length + 1) <= name.length)
            node->group_name = kept;
    }
}

/* `type` is the scheduler's class for it, and what follows that. */
static void declare(InductorReader *reader, Slice name, const char *type)
{
    add_group(reader, name);
    if (past_prefix(type, "OuterLoopFused"))
        map_insert(&reader->graph->outer_loop_groups, name.start, name.length);
    if (name.length != node_name_length(name.start))
        return;
    SchedulerNode *node = add_node(reader, name.start, name.length);
    if (past_prefix(type, "NopKernel") || strstr(type, "(MultiOutput)"))
        node->kind = SCHEDULED_NOTHING;
    else if (past_prefix(type, "ExternKernel") && work_is_generated(node->kind))
        node->kind = SCHEDULED_EXTERN;
    if (strstr(type, "(UserDefinedTritonKernel)")) {
        node->kind = SCHEDULED_FALLBACK;
        node->call_kind = CALL_OWN_KERNEL;
    } else if (strstr(type, "(DeviceCopy)")) {
        node->call = context_string(reader->context, "prims.device_put");
    }
}

/* MemoryDep('buf0', c0 + 128*c1, {c0: 128, c1: 64}) and StarDep(name='buf3', mode=None). A WeakDep
 * only orders two nodes. */
static void read_accesses(InductorReader *reader, const char *text)
{
    SchedulerNode *node = &reader->graph->nodes.items[reader->node];
    for (const char *at = text; (at = past_mark(at, "Dep("));) {
        const char *name = past_mark(at, "'");
        if (!name || (at - text >= 8 && past_prefix(at - 8, "WeakDep(")))
            continue;
        BufferAccess access = {keep_until(reader, name, "'")};
        const char *index = *at == '\'' ? past_mark(name, "', ") : NULL;
        const char *ranges = past_mark(index, ", {");
        if (ranges) {
            access.index = context_intern(reader->context, index, (size_t)(ranges - 3 - index));
            access.ranges = keep_until(reader, ranges, "}");
            at = ranges;
        }
        if (reader->in_writes)
            vec_push(&node->writes, access);
        else
            vec_push(&node->reads, access);
    }
}

/* FixedLayout('cpu', torch.float32, size=[64, 128], ...) */
static void read_layout(InductorReader *reader, const char *buffer, const char *text)
{
    wrapper_describe(reader, buffer, past_mark(text, "size=["), text);
}

/* tanh = ops.tanh(sub), in a loop's body. */
static void read_step(InductorReader *reader, const char *step)
{
    if (!starts_with(step, "store") && !starts_with(step, "load"))
        reader->graph->nodes.items[reader->body].last_step = keep_until(reader, step, "(");
}

static void read_node_field(InductorReader *reader, int place, const char *field)
{
    SchedulerNode *node = &reader->graph->nodes.items[place];
    const char *value = NULL;
    /* Both listings give a node's accesses. The later has the loops as they were last tried. */
    if (past_prefix(field, ".writes =")) {
        node->writes.count = node->reads.count = 0;
        reader->in_writes = true;
        reader->node = place;
    } else if (past_prefix(field, ".unmet_dep") || past_prefix(field, ".met_dep")) {
        reader->in_writes = false;
        reader->node = place;
    } else if ((value = past_prefix(field, ".sizes = "))) {
        node->loops = keep_until(reader, value, "");
        node->kind = strstr(value, ", [])") || strstr(value, ", ())") ? SCHEDULED_POINTWISE
                                                                      : SCHEDULED_REDUCTION;
    } else if ((value = past_prefix(field, ".group.device = "))) {
        node->on_cpu = past_prefix(value, "cpu");
    } else if ((value = past_prefix(field, ".node.kernel = ")) && strchr(value, '.')) {
        node->call = keep_until(reader, value, "");
        node->kind = SCHEDULED_EXTERN;
    }
}

void inductor_read_nodes(InductorReader *reader, const char *text)
{
    Slice name = name_at(text);
    const char *rest = slice_end(name);
    int place = inductor_node_place(reader->graph, name);
    if (*rest == '.' || *rest == ':' || !*text)
        reader->node = -1;
    if (node_name_length(text) && past_prefix(rest, ": ") && strstr(rest, "SchedulerNode(")) {
        declare(reader, name, rest + 2);
        reader->body = inductor_node_place(reader->graph, name);
    } else if (reader->body >= 0 && past_prefix(rest, " = ops.")) {
        read_step(reader, rest + strlen(" = ops."));
    } else if (past_prefix(rest, ".layout = ") || past_prefix(rest, ".users =")) {
        reader->buffer = keep_until(reader, text, ".");
        if (rest[1] == 'l')
            read_layout(reader, reader->buffer, rest);
    } else if (place >= 0) {
        read_node_field(reader, place, rest);
    } else if (name.length > 7 && past_prefix(rest - 7, "_layout = ")) {
        read_layout(reader, keep_slice(reader, (Slice){text, name.length - 7}), rest);
    }
    if (reader->node >= 0)
        read_accesses(reader, text);
    if (reader->buffer && strstr(text, "NodeUser(node=OUTPUT"))
        inductor_add_buffer(reader->graph, reader->buffer)->is_output = true;
}

/* The innermost frame of the first stack that is not a library's. Frames are quoted Python:
 * '  File "net.py", line 5, in f', '    h = x.exp()' */
static void read_stack(InductorReader *reader, SchedulerNode *node, const char *text)
{
    const char *end = strstr(text, "'}'");
    for (const char *at = text; (at = past_mark(at, "File \"")) && (!end || at < end);) {
        const char *number = past_mark(at, "\", line "), *function = past_mark(number, ", in ");
        const char *code = past_mark(function, "', "), *file = keep_until(reader, at, "\"");
        if (!code || (node->line.location && strstr(file, "-packages/")))
            continue;
        if (!reader->graph->function)
            reader->graph->function = keep_until(reader, function, "'");
        const char quote[] = {*code, '\0'};
        node->line.location =
            context_printf(reader->context, "%s:%s", file, keep_until(reader, number, ","));
        node->line.code = *code && past_prefix(code + 1, "    ")
                              ? keep_until(reader, code + 1 + strspn(code + 1, " "), quote)
                              : NULL;
    }
}

/* SchedulerNode(name='op1'), Reduction(['[128]', 'sum', 'origins=OrderedSet([mean])', ... */
static void read_candidate(InductorReader *reader, const char *text, Slice name)
{
    declare(reader, name, text);
    SchedulerNode *node = add_node(reader, name.start, node_name_length(name.start));
    const char *origins = past_mark(text, "origins=");
    if (name.length != strlen(node->name) || node->origins.count || !origins)
        return;
    if (strstr(text, "Reduction(["))
        node->kind = SCHEDULED_REDUCTION;
    origins += strcspn(origins, "[{");
    while (*origins && strchr("[{,", *origins)) {
        Slice origin = name_at(origins + 1 + (origins[1] == ' '));
        if (origin.length)
            vec_push(&node->origins, context_intern(reader->context, origin.start, origin.length));
        origins = slice_end(origin);
        reader->kept++;
    }
    read_stack(reader, node, origins);
}

/* `first` and `second` start with the names, and `words` run to the end of the line. */
static void add_refusal(InductorReader *reader, const char *first, const char *second,
                        const char *words)
{
    if (!first || !second || !words)
        return;
    add_group(reader, name_at(first));
    add_group(reader, name_at(second));
    vec_push(&reader->graph->refusals,
             (Refusal){context_intern(reader->context, first, name_at(first).length),
                       context_intern(reader->context, second, name_at(second).length),
                       .words = keep_until(reader, words, "")});
}

void inductor_read_fusion(InductorReader *reader, const char *text)
{
    const char *first = NULL, *type_end = slice_end(name_at(text));
    if (past_prefix(text, "===== attempting fusion")) {
        reader->kept -= reader->graph->refusals.count;
        reader->graph->refusals.count = 0;
    } else if ((first = past_prefix(text, "cannot fuse "))) {
        const char *second = past_mark(first, " with ");
        if (*first == '(') /* (benchmark): fusing {'buf0'} with {'buf1'} cause 1.2x slowdown */
            add_refusal(reader, past_mark(first, "'"), past_mark(second, "'"),
                        past_mark(second, "cause "));
        else
            add_refusal(reader, first, second, past_mark(second, ": "));
    } else if ((first = past_prefix(text, "memory-timeline fusion rejected "))) {
        add_refusal(reader, first, past_mark(first, " with "), text);
    } else if ((first = past_prefix(text, "fusing ")) && strstr(first, " with ")) {
        Buffer name = {0};
        buffer_append(&name, first, name_at(first).length);
        buffer_printf(&name, "_%s", past_mark(first, " with "));
        add_group(reader, name_at(buffer_text(&name)));
        buffer_free(&name);
    } else if (((first = past_prefix(type_end, "(name='")) ||
                (first = past_prefix(type_end, "(nodes="))) &&
               node_name_length(first)) {
        read_candidate(reader, text, name_at(first));
    }
}
