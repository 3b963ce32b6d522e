/* Finds Inductor's sections in a log, and tells where one graph ends and the next begins. A trace's
 * graphs and code are taken by lines, since they can be far larger than a record that is kept
 * whole.
 */
#include "analysis/logs/inductor_reader.h"
#include "analysis/report/report.h"

enum { KEPT_LIMIT = 1200000, GRAPH_COST = 200 };
/* Bytes of post-grad graphs to keep, and so to model. The overview must stay quick. */
enum { TEXT_LIMIT = 8 << 20, OVERVIEW_TEXT_LIMIT = 1 << 20 };

static const struct {
    InductorSections section;
    const char *channel, *title, *trace_kind;
    void (*read)(InductorReader *reader, const char *text);
} sections[] = {
    {SECTION_GRAPH, "post_grad_graphs", "===== AFTER POST GRAD", "inductor_post_grad_graph\"",
     inductor_read_graph},
    {SECTION_BEFORE, "ir_pre_fusion", "BEFORE FUSION", NULL, inductor_read_nodes},
    {SECTION_FUSION, "fusion", "===== attempting fusion (1/", NULL, inductor_read_fusion},
    {SECTION_AFTER, "ir_post_fusion", "AFTER FUSION", NULL, inductor_read_nodes},
    {SECTION_CODE, "output_code", "Output code:", "inductor_output_code\"", inductor_read_code},
};

typedef struct {
    Log *log;
    VEC(InductorReader) readers; /* by writer */
    int first;                   /* to log a graph, which has the first claim on memory; or -1 */
    int64_t kept, text_room;
    bool is_full;
    Map folders;       /* debug folders that have been read */
    bool is_in_folder; /* this file is one of those */
} Readers;

void inductor_begin_graph(InductorReader *reader, const char *id)
{
    vec_push(&reader->found.graphs, (InductorGraph){.id = id});
    reader->graph = &vec_last(&reader->found.graphs);
    reader->kept += GRAPH_COST;
}

void inductor_begin_section(InductorReader *reader, InductorSections section)
{
    reader->graph->sections |= section;
    reader->section = section;
    reader->line = (UserLine){0};
    reader->has_returned = reader->drops_text = false;
    reader->node = reader->body = -1;
    reader->buffer = NULL;
    code_reader_free(&reader->code);
}

void inductor_read_line(InductorReader *reader, const char *text)
{
    for (int i = 0; i < COUNT_OF(sections); i++) {
        if (sections[i].section == reader->section)
            sections[i].read(reader, text + strspn(text, " \t"));
    }
}

static void open_section(InductorReader *reader, InductorSections section, const char *id)
{
    const InductorGraph *last = reader->graph;
    if (!last || last->sections >= section || (id && last->id && id != last->id))
        inductor_begin_graph(reader, id);
    inductor_begin_section(reader, section);
}

static void read_envelope(InductorReader *reader, Log *log, const char *text, int resets)
{
    const char *kind = past_prefix(text, "{\"artifact\": {\"name\": \"");
    kind = kind ? kind : text + strlen("{\"");
    const char *dump = past_prefix(text, "{\"graph_dump\": {\"name\": \"inductor_aot_");
    /* AOTInductor dumps its wrapper by another name, which it may also have logged. */
    if (dump && (starts_with(dump, "wrapper_code\"") || starts_with(dump, "code\"")) &&
        !(reader->graph && reader->graph->sections & SECTION_CODE))
        kind = "inductor_output_code\"";
    reader->section = SECTION_NONE;
    log->inductor->cache_hits += starts_with(kind, "fx_graph_cache_hit\"");
    for (int i = 0; i < COUNT_OF(sections); i++) {
        if (!sections[i].trace_kind || !starts_with(kind, sections[i].trace_kind))
            continue;
        cJSON *record = cJSON_Parse(text);
        reader->writer =
            writers_with_rank(&log->writers, reader->writer, trace_int(record, "rank"));
        open_section(reader, sections[i].section, trace_record_id(reader->context, record, resets));
        cJSON_Delete(record);
    }
}

/* Generated code or the scheduler's listing, saved or pasted without the log's title. */
static void seek_bare_section(InductorReader *reader, const Log *log, const char *text)
{
    const InductorGraph *last = reader->graph;
    if (last && !last->file)
        return;
    InductorSections section = inductor_bare_section(text);
    bool follows_whole = last && last->has_whole_wrapper && !starts_with(text, "#include");
    if (section && (section != reader->section || follows_whole)) {
        open_section(reader, section, NULL);
        reader->graph->file = log->file;
    }
}

static void read_text_line(InductorReader *reader, const Log *log, const LogLine *line)
{
    const char *text = line->text.start + strspn(line->text.start, " \t");
    /* Where lines have a prefix, the blank ones that Inductor wrote have it too. */
    if (!line->level && (reader->is_timed || (reader->follows_prefix && !*text)))
        return;
    reader->follows_prefix = line->level;
    if (!line->level)
        seek_bare_section(reader, log, text);
    /* A line with no prefix continues the message before it. */
    for (int i = 0; i < COUNT_OF(sections); i++) {
        if (line->level && !slice_is(line->channel, sections[i].channel))
            continue;
        reader->is_timed = line->level ? line->time > 0 : reader->is_timed;
        bool is_untitled = line->level && sections[i].section == SECTION_FUSION &&
                           !(reader->graph && reader->graph->sections & SECTION_FUSION);
        /* A paste may start after the title. */
        is_untitled |=
            line->level && !reader->graph && inductor_bare_section(text) == sections[i].section;
        if (is_untitled || starts_with(text, sections[i].title))
            open_section(reader, sections[i].section,
                         line->id.length
                             ? context_intern(reader->context, line->id.start, line->id.length)
                             : NULL);
        if (reader->section == sections[i].section)
            sections[i].read(reader, text);
    }
}

/* Its files are read together when the first is met. */
static void seek_debug_folder(Readers *all, InductorReader *reader, int64_t room)
{
    const char *folder = inductor_debug_folder(reader->context, all->log->file);
    all->is_in_folder = folder;
    if (folder && !map_insert(&all->folders, folder, strlen(folder))->number++)
        inductor_read_folder(reader, folder, reader->kept + room, all->log);
}

static void read_line(void *state, const LogLine *line)
{
    Readers *all = state;
    while (all->readers.count <= line->writer)
        vec_push(&all->readers, (InductorReader){all->log->context, all->readers.count,
                                                 .text_room = &all->text_room});
    InductorReader *reader = &all->readers.items[line->writer];
    if (line->is_trace && !line->level && !reader->section)
        return;
    int64_t before = reader->kept,
            room = KEPT_LIMIT - (line->writer == all->first ? before : all->kept);
    if (room < 0) {
        all->is_full = true;
        reader->section = SECTION_NONE;
        return;
    }
    if (line->number == 1 && !line->level)
        seek_debug_folder(all, reader, room);
    else if (line->number == 1)
        all->is_in_folder = false;
    if (line->is_trace && line->level) {
        reader->is_timed = true;
        read_envelope(reader, all->log, line->text.start, line->resets);
    } else if (line->is_trace) {
        inductor_read_line(reader, line->text.start);
    } else if (!all->is_in_folder) {
        read_text_line(reader, all->log, line);
    }
    all->kept += reader->kept - before;
    all->first = all->first < 0 && reader->graph ? line->writer : all->first;
}

/* The reader whose last graph a record is about; or NULL. */
static InductorReader *reader_of_record(Readers *all, const TraceRecord *record)
{
    FOR_EACH (reader, &all->readers) {
        if (!all->is_full && reader->graph && reader->writer == record->writer &&
            reader->graph->id == record->id)
            return reader;
    }
    return NULL;
}

static void read_mappings(void *state, const TraceRecord *record)
{
    InductorReader *reader = reader_of_record(state, record);
    if (reader)
        inductor_read_provenance(reader, record->payload);
}

static void read_stacks(void *state, const TraceRecord *record)
{
    InductorReader *reader = reader_of_record(state, record);
    if (reader)
        inductor_read_stacks(reader, record->payload);
}

static void *begin(Log *log)
{
    if (!(log->wanted & LOG_KERNELS))
        return NULL;
    Readers *readers = NEW(Readers, 1);
    bool is_asked = log->report && log->report->question;
    *readers =
        (Readers){log, .first = -1, .text_room = is_asked ? TEXT_LIMIT : OVERVIEW_TEXT_LIMIT};
    log->inductor = NEW(InductorLog, 1);
    return readers;
}

static void end(void *state)
{
    Readers *all = state;
    Log *log = all->log;
    /* The overview's checks are of Dynamo's frames, which are all there. */
    bool is_overview = log->report && !log->report->question;
    if (all->is_full)
        context_note(
            log->context, is_overview ? &log->notes : &log->gaps,
            "%s holds more of Inductor's output than is kept, so its last kernels are left out",
            log->name);
    FOR_EACH (reader, &all->readers) {
        if (all->is_full && reader->graph && !reader->graph->has_whole_wrapper &&
            reader->found.graphs.count > 1) {
            inductor_graph_free(&vec_pop(&reader->found.graphs));
            reader->graph--;
        }
    }
    inductor_join(log, all->readers.items, all->readers.count);
    FOR_EACH (reader, &all->readers) {
        vec_free(&reader->found.graphs);
        code_reader_free(&reader->code);
    }
    vec_free(&all->readers);
    map_free(&all->folders);
    free(all);
}

static const TraceHandler records[] = {
    {"inductor_provenance_tracking_node_mappings", read_mappings},
    {"inductor_provenance_tracking_kernel_stack_traces", read_stacks},
    {0}};

const LogReader inductor_reader = {inductor_recognise, begin, read_line, end, records};
