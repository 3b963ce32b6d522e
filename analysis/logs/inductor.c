/* Finds Inductor's sections in a log, and tells where one graph ends and the next begins. */
#include "analysis/logs/inductor_reader.h"
#include "analysis/logs/trace.h"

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
    InductorLog *inductor = &reader->found;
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

static void read_trace_record(InductorReader *reader, Writers *writers, const char *text)
{
    reader->section = SECTION_NONE;
    reader->found.cache_hits += strstr(text, "\"name\": \"fx_graph_cache_hit\"") != NULL;
    for (int i = 0; i < COUNT_OF(sections); i++) {
        if (!sections[i].trace_kind || !strstr(text, sections[i].trace_kind))
            continue;
        cJSON *record = cJSON_Parse(text);
        reader->writer = writers_with_rank(writers, reader->writer, trace_int(record, "rank"));
        open_section(reader, sections[i].section, trace_record_id(reader->context, record));
        cJSON_Delete(record);
    }
}

static void read_own_line(InductorReader *reader, Writers *writers, const LogLine *line)
{
    const char *text = line->text.start + strspn(line->text.start, " \t");
    /* Where lines have a prefix, the blank ones that Inductor wrote have it too. */
    bool is_stray = !line->level && ((reader->follows_prefix && !*text) ||
                                     (reader->is_timed && *line->text.start != '\t'));
    if (is_stray)
        return;
    reader->follows_prefix = line->level;
    if (line->level && !line->channel.length && past_prefix(text, "{\"")) {
        reader->is_timed = true;
        read_trace_record(reader, writers, text);
        return;
    }
    /* A line with no prefix continues the message before it. */
    for (int i = 0; i < COUNT_OF(sections); i++) {
        if (line->level && !slice_is(line->channel, sections[i].channel))
            continue;
        reader->is_timed = line->level ? line->time > 0 : reader->is_timed;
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

typedef struct {
    Log *log;
    VEC(InductorReader) readers; /* by writer */
    int first;                   /* to log a graph, which has the first claim on memory; or -1 */
    int64_t kept;
    bool is_full;
} Readers;

static void *begin(Log *log)
{
    if (!(log->wanted & LOG_KERNELS))
        return NULL;
    Readers *readers = NEW(Readers, 1);
    *readers = (Readers){log, .first = -1};
    log->inductor = NEW(InductorLog, 1);
    return readers;
}

static void read_line(void *state, const LogLine *line)
{
    Readers *all = state;
    while (all->readers.count <= line->writer)
        vec_push(&all->readers, (InductorReader){all->log->context, all->readers.count});
    InductorReader *reader = &all->readers.items[line->writer];
    int64_t before = reader->kept;
    if ((line->writer == all->first ? before : all->kept) > KEPT_LIMIT) {
        all->is_full = true;
        return;
    }
    read_own_line(reader, &all->log->writers, line);
    all->kept += reader->kept - before;
    all->first = all->first < 0 && reader->graph ? line->writer : all->first;
}

/* Whether another process has logged a graph that was scheduled in the same way. */
static bool is_repeat(Map *known, const InductorGraph *graph, int writer)
{
    Buffer key = {0};
    buffer_printf(&key, "%s %s %d", graph->id ? graph->id : "",
                  graph->function ? graph->function : "", graph->sections);
    FOR_EACH (node, &graph->nodes) {
        buffer_printf(&key, "\n%s %d", node->group_name, node->kind);
        FOR_EACH (op, &node->ops)
            buffer_printf(&key, " %s", *op);
    }
    FOR_EACH (refusal, &graph->refusals)
        buffer_printf(&key, "\n%s %s", refusal->first, refusal->second);
    MapEntry *first = map_insert(known, key.data, key.length);
    first->number = first->number ? first->number : writer + 1;
    buffer_free(&key);
    return first->number != writer + 1;
}

static void hand_over(Log *log, InductorReader *reader, const char *process, Map *known)
{
    FOR_EACH (graph, &reader->found.graphs) {
        inductor_link(log->context, graph);
        graph->process = process;
        if (is_repeat(known, graph, reader->writer))
            free_graph(graph);
        else
            vec_push(&log->inductor->graphs, *graph);
    }
}

/* The same channels are on for each graph, so one with no code after one with code was cut off. */
static bool ends_early(const InductorLog *found)
{
    int count = found->graphs.count;
    return count > 1 && found->graphs.items[count - 2].sections & SECTION_CODE &&
           !(found->graphs.items[count - 1].sections & SECTION_CODE);
}

static void end(void *state)
{
    Readers *all = state;
    Log *log = all->log;
    IdList writers = {0};
    StringList names = {0};
    Map known = {0};
    FOR_EACH (reader, &all->readers) {
        if (reader->graph)
            vec_push(&writers, reader->writer);
    }
    writers_name(&log->writers, log->context, &writers, &names);
    int named = 0;
    FOR_EACH (reader, &all->readers) {
        if (ends_early(&reader->found))
            context_note(log->context, &log->gaps, "%s ends before its last graph's code",
                         log->name);
        hand_over(log, reader, reader->graph && names.count > 1 ? names.items[named++] : NULL,
                  &known);
        log->inductor->cache_hits += reader->found.cache_hits;
        vec_free(&reader->found.graphs);
        vec_free(&reader->comment_ops);
    }
    if (all->is_full)
        context_note(log->context, &log->gaps, "%s holds more of Inductor's output than is kept",
                     log->name);
    if (writers.count > 1)
        context_note(log->context, &log->notes,
                     "%d processes logged kernels; a graph that they scheduled alike is shown once",
                     writers.count);
    vec_free(&writers);
    vec_free(&names);
    map_free(&known);
    vec_free(&all->readers);
    free(all);
}

static LogMatch recognise(const char *name, Slice start)
{
    static const char *const marks[] = {"torch._inductor.scheduler", "BEFORE FUSION",
                                        "attempting fusion", "SchedulerNode(", NULL};
    (void)name;
    return log_has_mark(start, marks) ? MATCH_LOG : MATCH_NONE;
}

const LogReader inductor_reader = {recognise, begin, read_line, end};
