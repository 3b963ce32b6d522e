#include "analysis/logs/artifacts.h"

#include <sys/stat.h>

#include "ir/file.h"
#include "ir/text/json.h"

enum { COMPILATION_LIMIT = 20000, STEP_LIMIT = 1000, BYTE_LIMIT = 64 << 20 };

/* By how a graph's title starts. */
static const struct {
    const char *title;
    ArtifactKind kind;
} graph_kinds[] = {
    {"dynamo_output_graph", ARTIFACT_DYNAMO},
    {"__compiled_fn", ARTIFACT_DYNAMO},
    {"after_pre_grad_graph", ARTIFACT_PRE_GRAD},
    {"inductor_pre_grad_graph", ARTIFACT_PRE_GRAD},
    {"BEFORE PRE GRAD", ARTIFACT_PRE_GRAD},
    {"aot_joint_graph", ARTIFACT_JOINT},
    {"Joint graph", ARTIFACT_JOINT},
    {"aot_forward_graph", ARTIFACT_AOT},
    {"aot_inference_graph", ARTIFACT_AOT},
    {"aot_backward_graph", ARTIFACT_AOT},
    {"Forward graph", ARTIFACT_AOT},
    {"Backward graph", ARTIFACT_AOT},
    {"inductor_post_grad_graph", ARTIFACT_POST_GRAD},
    {"after_post_grad_graph", ARTIFACT_POST_GRAD},
    {"AFTER POST GRAD", ARTIFACT_POST_GRAD},
};

/* These all but repeat the graph before or after them. */
static const char *const repeated_graphs[] = {"before_", "after_joint_graph"};

/* The other texts, as TORCH_LOGS prints them. */
typedef struct {
    ArtifactKind kind;
    const char *channel, *first_line, *line_after;
} TextForm;

static const TextForm guards_form = {ARTIFACT_GUARDS, "guards", "GUARDS:", "Guard eval latency"};
static const TextForm code_form = {ARTIFACT_CODE, "output_code",
                                   "Output code:", "Output code written"};

/* What a debug folder has beside output_code.py, which is the one that counts as a log. */
static const struct {
    const char *name;
    ArtifactKind kind;
} debug_files[] = {{"fx_graph_readable.py", ARTIFACT_AOT},
                   {"fx_graph_transformed.py", ARTIFACT_POST_GRAD},
                   {"inductor_provenance_tracking_node_mappings.json", ARTIFACT_MAPPING}};

/* The text that a writer is in the middle of. */
typedef struct {
    const TextForm *form; /* or NULL */
    int place;
    bool has_prefixes; /* on every line, so that one without is the program's own output */
    Buffer text;
} OpenText;

typedef struct {
    Log *log;
    VEC(OpenText) texts; /* by writer */
} ArtifactReader;

int artifacts_process_of(const Log *log, int writer)
{
    LogWriter known = log->writers.all.items[writer];
    if (!known.file || known.id || known.rank >= 0 || known.label)
        return writer;
    const char *end = strstr(known.file, "torchinductor/");
    end = end ? end : strstr(known.file, "torchdynamo/");
    MapEntry *first = map_insert(&log->artifacts->folder_writers, known.file,
                                 end ? (size_t)(end - known.file) : 0);
    first->number = first->number ? first->number : writer + 1;
    return (int)first->number - 1;
}

/* model__0 for a file in model__0_forward_1.0, or in model__0_backward_3.1; else NULL. */
static const char *folder_id(Context *context, const char *path)
{
    const char *name = strstr(path, "model__"), *number = name ? name + strlen("model__") : NULL;
    return name && is_digit(*number) && strchr(name, '/')
               ? text_keep(context, slice_between(name, number + strspn(number, "0123456789")))
               : NULL;
}

/* A log has only the time of day, so a step back of many hours is a step past midnight. */
static double time_near(double time, double known)
{
    while (time > 0 && known - time > DAY_SECONDS / 2.0)
        time += DAY_SECONDS;
    return time;
}

static MapEntry *latest_entry(Log *log, int writer, Slice id)
{
    char key[64] = {0};
    memcpy(key, &writer, sizeof writer);
    size_t length = MIN(id.length, sizeof key - sizeof writer);
    if (length)
        memcpy(key + sizeof writer, id.start, length);
    return map_insert(&log->artifacts->latest, key, sizeof writer + length);
}

/* It moves when the next is added. NULL once there is no room. */
static LoggedCompilation *add_compilation(Log *log, int writer, Slice id, double time)
{
    LogArtifacts *kept = log->artifacts;
    if (kept->compilations.count == COMPILATION_LIMIT)
        return NULL;
    /* A process that has a file of its own starts when the run did. */
    time = time_near(time, writer == kept->latest_writer ? kept->latest_time : kept->first_time);
    if (time > 0) {
        kept->first_time = kept->first_time > 0 ? kept->first_time : time;
        kept->latest_time = time;
        kept->latest_writer = writer;
    }
    vec_push(&kept->compilations, (LoggedCompilation){writer, text_keep(log->context, id), time});
    latest_entry(log, writer, id)->number = kept->compilations.count;
    return &vec_last(&kept->compilations);
}

static LoggedCompilation *compilation_of(Log *log, int writer, Slice id, double time)
{
    LogArtifacts *kept = log->artifacts;
    if (kept->compilations.count == COMPILATION_LIMIT)
        return NULL;
    int64_t place = latest_entry(log, writer, id)->number;
    return place ? &kept->compilations.items[place - 1] : add_compilation(log, writer, id, time);
}

static bool has_artifact(const Log *log, const LoggedCompilation *compilation, ArtifactKind kind)
{
    FOR_EACH (place, &compilation->artifacts) {
        if (log->artifacts->all.items[*place].kind == kind)
            return true;
    }
    return false;
}

/* Ids start again after torch._dynamo.reset(), and a paste has none. */
static bool starts_another(const Log *log, const LoggedCompilation *compilation, ArtifactKind kind)
{
    if (compilation->has_begun || !compilation->artifacts.count)
        return false;
    if (compilation->id)
        return kind == ARTIFACT_DYNAMO && has_artifact(log, compilation, ARTIFACT_GUARDS);
    return kind == ARTIFACT_DYNAMO ||
           (has_artifact(log, compilation, kind) &&
            (kind == ARTIFACT_GUARDS || !has_artifact(log, compilation, ARTIFACT_DYNAMO)));
}

/* A trace always has Dynamo's graphs. Text and debug folders may have only later ones. */
static bool is_wanted(const Log *log, ArtifactKind kind)
{
    return !(log->wanted & LOG_FIRST_GRAPHS) || kind == ARTIFACT_DYNAMO ||
           (kind >= ARTIFACT_AOT && !log_has_channel(log, "trace"));
}

/* Gives its place, or -1 if its text is not to be kept. */
static int open_artifact(Log *log, int writer, const char *id, double time, Artifact artifact)
{
    LogArtifacts *kept = log->artifacts;
    id = id ? id : folder_id(log->context, log->file);
    Slice key = slice_of(id ? id : "");
    writer = artifacts_process_of(log, writer);
    LoggedCompilation *compilation = compilation_of(log, writer, key, time);
    if (compilation && starts_another(log, compilation, artifact.kind))
        compilation = add_compilation(log, writer, key, time);
    if (!compilation)
        return -1;
    if (artifact.kind == ARTIFACT_DYNAMO) /* what came before was an attempt that was given up */
        compilation->artifacts.count = 0;
    if (compilation->artifacts.count == STEP_LIMIT) {
        context_note(log->context, &log->notes,
                     "only the first %d graphs and texts of a compilation are kept", STEP_LIMIT);
        return -1;
    }
    vec_push(&compilation->artifacts, kept->all.count);
    vec_push(&kept->all, artifact);
    if (!is_wanted(log, artifact.kind))
        return -1;
    kept->has_left_out |= kept->bytes >= BYTE_LIMIT;
    return kept->bytes < BYTE_LIMIT ? kept->all.count - 1 : -1;
}

int artifacts_open_graph(Log *log, const LoggedGraph *graph, int number, double time)
{
    const char *title = *graph->title ? graph->title : "graph";
    if (!log->artifacts || graph->is_jit ||
        prefix_length(title, repeated_graphs, COUNT_OF(repeated_graphs)))
        return -1;
    Artifact artifact = {ARTIFACT_OTHER_GRAPH, title, .graph = number};
    for (int i = 0; i < COUNT_OF(graph_kinds); i++) {
        if (starts_with(title, graph_kinds[i].title))
            artifact.kind = graph_kinds[i].kind;
    }
    int writer = writers_with_rank(&log->writers, graph->writer, graph->rank);
    return open_artifact(log, writer, graph->id, time, artifact);
}

/* Ranks mostly log the same texts, which then cost nothing. */
void artifacts_close(Log *log, int place, Slice text)
{
    if (place < 0)
        return;
    Artifact *artifact = &log->artifacts->all.items[place];
    uint32_t known = log->context->strings.count;
    artifact->is_cut |= text.length >= ARTIFACT_SIZE_LIMIT;
    artifact->text = context_intern(log->context, text.start, text.length);
    log->artifacts->bytes += log->context->strings.count > known ? text.length : 0;
}

static void close_text(Log *log, OpenText *open)
{
    if (open->form)
        artifacts_close(log, open->place, (Slice){buffer_text(&open->text), open->text.length});
    buffer_free(&open->text);
    *open = (OpenText){0};
}

static bool starts_form(const LogLine *line, const TextForm *form)
{
    return starts_with(line->text.start, form->first_line) &&
           (!line->channel.length || slice_is(line->channel, form->channel));
}

static bool starts_code_file(const Log *log, const LogLine *line)
{
    return line->number == 1 && (path_ends_with(log->file, "output_code.py") ||
                                 starts_with(line->text.start, "# AOT ID:"));
}

static void read_debug_files(Log *log, int writer)
{
    Context *own = context_new(); /* so that the texts are kept once */
    int folder = (int)(strlen(log->file) - strlen("output_code.py"));
    for (int i = 0; i < COUNT_OF(debug_files); i++) {
        const char *path = context_printf(own, "%.*s%s", folder, log->file, debug_files[i].name);
        struct stat status;
        const Source *file = stat(path, &status) == 0 && S_ISREG(status.st_mode)
                                 ? source_read(own, path, &(Diagnostic){0})
                                 : NULL;
        Artifact artifact = {debug_files[i].kind, debug_files[i].name};
        if (file)
            artifacts_close(log, open_artifact(log, writer, NULL, 0, artifact),
                            (Slice){file->text, MIN(file->length, ARTIFACT_SIZE_LIMIT)});
    }
    context_free(own);
}

static bool ends_text(const OpenText *open, const LogLine *line)
{
    const char *text = line->text.start;
    if (starts_with(text, open->form->line_after))
        return true;
    if (line->level)
        return !slice_is(line->channel.length ? line->channel : slice_of(""), open->form->channel);
    return !open->has_prefixes && (starts_with(text, "TRACED GRAPH") ||
                                   (open->form->kind == ARTIFACT_GUARDS && *text &&
                                    !strchr("|+", *text) && !starts_with(text, "TREE_GUARD")));
}

static void take_line(void *state, const LogLine *line)
{
    ArtifactReader *reader = state;
    Log *log = reader->log;
    if (line->is_trace)
        return;
    LoggedCompilation *compilation =
        line->id.length && slice_find(line->id, "/")
            ? compilation_of(log, artifacts_process_of(log, line->writer), line->id, line->time)
            : NULL;
    if (compilation && starts_with(line->text.start, "Graph break"))
        compilation->has_break = true;
    vec_extend(&reader->texts, line->writer + 1);
    OpenText *open = &reader->texts.items[line->writer];
    bool is_file = starts_code_file(log, line);
    const TextForm *form = is_file || starts_form(line, &code_form) ? &code_form
                           : starts_form(line, &guards_form)        ? &guards_form
                                                                    : NULL;
    if (is_file && path_ends_with(log->file, "output_code.py"))
        read_debug_files(log, line->writer);
    if (form || (open->form && ends_text(open, line)))
        close_text(log, open);
    if (form)
        *open = (OpenText){form, open_artifact(log, line->writer, text_keep(log->context, line->id),
                                               line->time, (Artifact){form->kind})};
    if (!open->form || (form && !is_file) || (open->has_prefixes && !line->level))
        return;
    open->has_prefixes = line->level;
    if (open->place >= 0 && open->text.length < ARTIFACT_SIZE_LIMIT) {
        buffer_append(&open->text, line->text.start, line->text.length);
        buffer_putc(&open->text, '\n');
    }
}

static LoggedCompilation *compilation_in(void *state, const TraceRecord *record)
{
    Log *log = ((ArtifactReader *)state)->log;
    return record->id ? compilation_of(log, record->writer, slice_of(record->id), record->time)
                      : NULL;
}

static void read_start(void *state, const TraceRecord *record)
{
    LoggedCompilation *compilation = compilation_in(state, record);
    if (compilation && compilation->has_begun)
        compilation = add_compilation(((ArtifactReader *)state)->log, record->writer,
                                      slice_of(record->id), record->time);
    if (compilation)
        compilation->has_begun = true;
}

static void read_end(void *state, const TraceRecord *record)
{
    LoggedCompilation *compilation = compilation_in(state, record);
    if (compilation)
        compilation->end = time_near(record->time, compilation->start);
}

static void read_backward_end(void *state, const TraceRecord *record)
{
    LoggedCompilation *compilation = compilation_in(state, record);
    double seconds = cJSON_GetNumberValue(json_member(record->body, "duration_us")) / 1e6;
    if (!(seconds > 0))
        seconds = cJSON_GetNumberValue(json_member(record->body, "inductor_compile_time_s"));
    if (!compilation || !(seconds > 0 && seconds < DAY_SECONDS) ||
        cJSON_IsTrue(json_member(record->body, "is_runtime")))
        return;
    compilation->backward_end = time_near(record->time, compilation->start);
    compilation->backward_start = compilation->backward_end - seconds;
}

static void read_break(void *state, const TraceRecord *record)
{
    LoggedCompilation *compilation = compilation_in(state, record);
    if (compilation)
        compilation->has_break = true;
}

static void keep_record(void *state, const TraceRecord *record, ArtifactKind kind, Slice text)
{
    Log *log = ((ArtifactReader *)state)->log;
    Artifact artifact = {kind, .is_cut = record->is_cut};
    artifacts_close(log, open_artifact(log, record->writer, record->id, record->time, artifact),
                    text);
}

static void read_guard_tree(void *state, const TraceRecord *record)
{
    keep_record(state, record, ARTIFACT_GUARDS, record->payload);
}

/* Older releases list them as JSON, and some log the tree as well. */
static void read_guard_list(void *state, const TraceRecord *record)
{
    cJSON *list = cJSON_ParseWithLength(record->payload.start, record->payload.length);
    Buffer text = {0};
    JSON_FOR_EACH (guard, list) {
        if (json_string(guard, "code"))
            buffer_printf(&text, "%s\n", json_string(guard, "code"));
    }
    if (text.length)
        keep_record(state, record, ARTIFACT_GUARDS, (Slice){text.data, text.length});
    buffer_free(&text);
    cJSON_Delete(list);
}

static void read_code(void *state, const TraceRecord *record)
{
    keep_record(state, record, ARTIFACT_CODE, record->payload);
}

static void read_mapping(void *state, const TraceRecord *record)
{
    keep_record(state, record, ARTIFACT_MAPPING, record->payload);
}

static void *begin(Log *log)
{
    if (!(log->wanted & LOG_ARTIFACTS))
        return NULL;
    log->artifacts = NEW(LogArtifacts, 1);
    ArtifactReader *reader = NEW(ArtifactReader, 1);
    reader->log = log;
    return reader;
}

static void end(void *state)
{
    ArtifactReader *reader = state;
    Log *log = reader->log;
    FOR_EACH (open, &reader->texts)
        close_text(log, open);
    if (log->artifacts->compilations.count == COMPILATION_LIMIT)
        context_note(log->context, &log->notes,
                     "to bound memory, only the first %d compilations have their times and graphs",
                     COMPILATION_LIMIT);
    if (log->artifacts->has_left_out)
        context_note(log->context, &log->notes,
                     "to bound memory, only the first %d MB of graphs, guards and code are kept",
                     BYTE_LIMIT >> 20);
    vec_free(&reader->texts);
    free(reader);
}

void artifacts_free(LogArtifacts *artifacts)
{
    if (!artifacts)
        return;
    FOR_EACH (compilation, &artifacts->compilations)
        vec_free(&compilation->artifacts);
    vec_free(&artifacts->compilations);
    vec_free(&artifacts->all);
    map_free(&artifacts->latest);
    map_free(&artifacts->folder_writers);
    free(artifacts);
}

static const TraceHandler records[] = {{"dynamo_start", read_start},
                                       {"compilation_metrics", read_end},
                                       {"bwd_compilation_metrics", read_backward_end},
                                       {"dynamo_graph_break_reason", read_break},
                                       {"dynamo_cpp_guards_str", read_guard_tree},
                                       {"dynamo_guards", read_guard_list},
                                       {"inductor_output_code", read_code},
                                       {"inductor_provenance_tracking_node_mappings", read_mapping},
                                       {0}};

const LogReader artifacts_reader = {NULL, begin, take_line, end, records};
