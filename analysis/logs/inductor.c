/* Finds Inductor's sections in a log, and tells where one graph ends and the next begins. */
#include "analysis/logs/inductor_reader.h"

enum { KEPT_LIMIT = 1000000, GRAPH_COST = 200 };

static const struct {
    InductorSections section;
    const char *channel, *title, *trace_kind;
    void (*read)(InductorReader *reader, const char *text);
} sections[] = {
    {SECTION_GRAPH, "post_grad_graphs", "===== AFTER POST GRAD", "\"inductor_post_grad_graph\"",
     inductor_read_graph},
    {SECTION_BEFORE, "ir_pre_fusion", "BEFORE FUSION", NULL, inductor_read_nodes},
    {SECTION_FUSION, "fusion", "===== attempting fusion (1/", NULL, inductor_read_fusion},
    {SECTION_AFTER, "ir_post_fusion", "AFTER FUSION", NULL, inductor_read_nodes},
    {SECTION_CODE, "output_code", "Output code:", "{\"inductor_output_code\"", inductor_read_code},
};

const SchedulerBuffer *inductor_buffer(const InductorGraph *graph, const char *name)
{
    const MapEntry *entry = map_find(&graph->buffer_places, name, strlen(name));
    return entry ? &graph->buffers.items[entry->number - 1] : NULL;
}

SchedulerBuffer *inductor_add_buffer(InductorGraph *graph, const char *name)
{
    MapEntry *entry = map_insert(&graph->buffer_places, name, strlen(name));
    if (!entry->number) {
        vec_push(&graph->buffers, (SchedulerBuffer){.writer = -1});
        entry->number = graph->buffers.count;
    }
    return &graph->buffers.items[entry->number - 1];
}

int inductor_node_place(const InductorGraph *graph, Slice name)
{
    const MapEntry *entry = map_find(&graph->node_places, name.start, name.length);
    return entry ? (int)entry->number - 1 : -1;
}

static void open_section(InductorReader *reader, InductorSections section, const char *id)
{
    InductorLog *inductor = reader->log->inductor;
    const InductorGraph *last = reader->graph;
    if (!last || last->sections >= section || (id && last->id && id != last->id)) {
        vec_push(&inductor->graphs, (InductorGraph){.id = id});
        reader->graph = &vec_last(&inductor->graphs);
        reader->kept += GRAPH_COST;
    }
    reader->graph->sections |= section;
    reader->section = section;
    reader->line = (UserLine){0};
    reader->node = -1;
    reader->buffer = NULL;
    reader->in_wrapper = false;
}

static void read_trace_record(InductorReader *reader, const char *text)
{
    reader->section = SECTION_NONE;
    reader->log->inductor->cache_hits += strstr(text, "\"name\": \"fx_graph_cache_hit\"") != NULL;
    for (int i = 0; i < COUNT_OF(sections); i++) {
        if (!sections[i].trace_kind || !strstr(text, sections[i].trace_kind))
            continue;
        const char *frame = past_mark(text, "\"frame_id\": ");
        const char *compile = past_mark(text, "\"frame_compile_id\": ");
        open_section(reader, sections[i].section,
                     frame && compile
                         ? context_printf(reader->context, "%s/%s", keep_until(reader, frame, ",}"),
                                          keep_until(reader, compile, ",}"))
                         : NULL);
    }
}

static bool is_of_first_rank(InductorReader *reader, const LogLine *line)
{
    if (reader->rank < 0)
        reader->rank = line->rank;
    return line->rank < 0 || line->rank == reader->rank;
}

static void read_line(void *state, const LogLine *line)
{
    InductorReader *reader = state;
    const char *text = line->text.start + strspn(line->text.start, " \t");
    /* Where lines have a prefix, the blank ones that Inductor wrote have it too. */
    bool is_stray = reader->follows_prefix && !line->level && !*text;
    if (is_stray || reader->kept > KEPT_LIMIT)
        return;
    reader->follows_prefix = line->level;
    if (line->level && !line->channel.length && past_prefix(text, "{\"")) {
        read_trace_record(reader, text);
        return;
    }
    /* A line with no prefix continues the message before it. */
    for (int i = 0; i < COUNT_OF(sections); i++) {
        if (line->level &&
            !(slice_is(line->channel, sections[i].channel) && is_of_first_rank(reader, line)))
            continue;
        bool is_payload = line->text.start[0] == '\t';
        bool is_untitled = line->level && sections[i].section == SECTION_FUSION &&
                           !(reader->graph && reader->graph->sections & SECTION_FUSION);
        if (is_untitled || (!is_payload && past_prefix(text, sections[i].title)))
            open_section(reader, sections[i].section,
                         line->id.length
                             ? context_intern(reader->context, line->id.start, line->id.length)
                             : NULL);
        if (reader->section == sections[i].section)
            sections[i].read(reader, text);
    }
}

static void *begin(Log *log)
{
    if (!(log->wanted & LOG_KERNELS))
        return NULL;
    InductorReader *reader = NEW(InductorReader, 1);
    *reader = (InductorReader){.log = log, .context = log->context, .rank = -1};
    log->inductor = NEW(InductorLog, 1);
    return reader;
}

static void end(void *state)
{
    InductorReader *reader = state;
    Log *log = reader->log;
    FOR_EACH (graph, &log->inductor->graphs)
        inductor_link(log->context, graph);
    if (reader->kept > KEPT_LIMIT)
        context_note(log->context, &log->notes,
                     "%s holds more of Inductor's output than is kept: reading stopped in graph %d",
                     log->name, log->inductor->graphs.count);
    if (reader->rank >= 0)
        context_note(log->context, &log->notes, "the kernels are those of rank %d", reader->rank);
    vec_free(&reader->comment_ops);
    free(reader);
}

const LogReader inductor_reader = {begin, read_line, end};

static void free_graph(InductorGraph *graph)
{
    FOR_EACH (node, &graph->nodes) {
        vec_free(&node->origins);
        vec_free(&node->ops);
        vec_free(&node->reads);
        vec_free(&node->writes);
    }
    FOR_EACH (buffer, &graph->buffers)
        vec_free(&buffer->readers);
    FOR_EACH (group, &graph->groups)
        vec_free(&group->nodes);
    FOR_EACH (call, &graph->calls)
        vec_free(&call->ops);
    vec_free(&graph->origins);
    vec_free(&graph->nodes);
    vec_free(&graph->buffers);
    vec_free(&graph->groups);
    vec_free(&graph->refusals);
    vec_free(&graph->calls);
    map_free(&graph->origin_places);
    map_free(&graph->node_places);
    map_free(&graph->buffer_places);
    map_free(&graph->outer_loop_groups);
}

void inductor_log_free(InductorLog *log)
{
    if (!log)
        return;
    FOR_EACH (graph, &log->graphs)
        free_graph(graph);
    vec_free(&log->graphs);
    free(log);
}
