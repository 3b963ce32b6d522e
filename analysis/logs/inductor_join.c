/* Makes one list of the graphs that several processes, runs and files hold. */
#include "analysis/logs/frame_names.h"
#include "analysis/logs/inductor_reader.h"

typedef struct {
    Log *log;
    Map known; /* by how it was scheduled: the first writer of such a graph, plus one */
    Map filed; /* by its code: the place of a graph from a file, plus one */
    int repeated_files;
} Joiner;

/* Whether another writer has a graph that was scheduled in the same way. */
static bool is_repeat(Joiner *joiner, const InductorGraph *graph, int writer)
{
    Buffer key = {0};
    buffer_printf(&key, "%s %s %s %d", graph->id ? graph->id : "",
                  graph->function ? graph->function : "",
                  graph->file && graph->aot_id ? graph->aot_id : "", graph->sections);
    FOR_EACH (node, &graph->nodes) {
        buffer_printf(&key, "\n%s %d", node->group_name, node->kind);
        if (graph->file)
            buffer_printf(&key, " %s %.0f", node->name, graph->groups.items[node->group].bytes);
        FOR_EACH (op, &node->ops)
            buffer_printf(&key, " %s", *op);
    }
    FOR_EACH (refusal, &graph->refusals)
        buffer_printf(&key, "\n%s %s", refusal->first, refusal->second);
    MapEntry *first = map_insert(&joiner->known, key.data, key.length);
    first->number = first->number ? first->number : writer + 1;
    buffer_free(&key);
    return first->number != writer + 1;
}

/* A debug folder holds a trace of the same run, which has less of each graph, but has its id. */
static bool is_filed(Joiner *joiner, const InductorGraph *graph)
{
    InductorLog *inductor = joiner->log->inductor;
    if (!graph->aot_id || (!graph->file && (!joiner->filed.count || inductor_is_scheduled(graph))))
        return false;
    Buffer key = {0};
    buffer_puts(&key, graph->aot_id);
    FOR_EACH (call, &graph->calls)
        buffer_printf(&key, " %s", call->callee);
    if (graph->file)
        map_insert(&joiner->filed, key.data, key.length)->number = inductor->graphs.count + 1;
    const MapEntry *twin = graph->file ? NULL : map_find(&joiner->filed, key.data, key.length);
    if (twin) {
        inductor->graphs.items[twin->number - 1].id = graph->id;
        inductor->graphs.items[twin->number - 1].writer = graph->writer;
    }
    buffer_free(&key);
    return twin;
}

static void hand_over(Joiner *joiner, InductorReader *reader, const char *process, bool has_others)
{
    FOR_EACH (graph, &reader->found.graphs) {
        inductor_link(joiner->log->context, graph);
        graph->process = process;
        graph->writer = reader->writer;
        bool repeats = has_others && is_repeat(joiner, graph, reader->writer);
        joiner->repeated_files += repeats && graph->file;
        if (repeats || is_filed(joiner, graph))
            inductor_graph_free(graph);
        else
            vec_push(&joiner->log->inductor->graphs, *graph);
    }
}

/* What a forward graph and its backward one have in common. */
static const char *pair_key(Context *context, const InductorGraph *graph)
{
    const char *slash = graph->file ? strrchr(graph->file, '/') : NULL;
    const char *number = graph->aot_id ? graph->aot_id : past_mark(slash, "model__");
    if (graph->id || !number)
        return graph->id;
    return context_printf(context, "%.*s %.*s", slash ? (int)(slash - graph->file) : 0,
                          slash ? graph->file : "", (int)strcspn(number, "_"), number);
}

/* After torch._dynamo.reset() the ids start again, and no longer tell which frame a graph is of. */
static bool reuses_ids(const InductorLog *inductor)
{
    Map seen = {0};
    const char *last = NULL;
    bool reuses = false;
    FOR_EACH (graph, &inductor->graphs) {
        if (graph->id && graph->id != last && !graph->is_backward && !graph->process)
            reuses |= map_insert(&seen, graph->id, strlen(graph->id))->number++ > 0;
        last = graph->is_backward ? last : graph->id;
    }
    map_free(&seen);
    return reuses;
}

/* Among the frames of the process that logged it; or NULL. */
static const Plan *find_frame(const Log *log, const InductorGraph *graph)
{
    for (int i = 0; i <= log->others.count; i++) {
        const Log *process = i ? &log->others.items[i - 1] : log;
        FOR_EACH (member, &process->members) {
            if (*member == graph->writer)
                return log_frame_of(process, graph->id);
        }
    }
    return NULL;
}

/* A graph's first line may be in a function that was inlined, and a backward graph's mostly is. */
static void name_graphs(Log *log)
{
    Map forwards = {0};
    bool trusts_ids = !reuses_ids(log->inductor);
    for (int is_backward = 0; is_backward < 2; is_backward++) {
        FOR_EACH (graph, &log->inductor->graphs) {
            if (graph->is_backward != is_backward)
                continue;
            const Plan *frame = trusts_ids ? find_frame(log, graph) : NULL;
            const char *key = pair_key(log->context, graph);
            MapEntry *forward = key ? map_insert(&forwards, key, strlen(key)) : NULL;
            if (frame && frame->user_location)
                graph->function = frame->user_function;
            else if (is_backward && forward && forward->pointer)
                graph->function = forward->pointer;
            else if (graph->function)
                graph->function = frame_user_function(log->context, graph->function, &(int){0});
            if (forward && !is_backward)
                forward->pointer = graph->function;
        }
    }
    map_free(&forwards);
}

/* The same channels are on for each graph, so one with no code after one with code was cut off. */
static void note_early_end(Log *log, const InductorReader *reader)
{
    const InductorGraph *last = reader->graph;
    if (reader->found.graphs.count > 1 && last[-1].sections & SECTION_CODE &&
        !(last->sections & SECTION_CODE))
        context_note(log->context, &log->gaps, "%s ends before its last graph's code", log->name);
    else if (last->calls.count && !last->has_whole_wrapper)
        context_note(log->context, &log->gaps, "%s ends in the middle of a wrapper's calls",
                     last->file ? last->file : log->name);
}

void inductor_join(Log *log, InductorReader *readers, int count)
{
    Joiner joiner = {log};
    IdList processes = {0};
    StringList names = {0};
    int writer_count = 0;
    for (InductorReader *reader = readers; reader < readers + count; reader++) {
        writer_count += reader->graph != NULL;
        if (reader->graph)
            note_early_end(log, reader);
        if (reader->graph && !reader->graph->file)
            vec_push(&processes, reader->writer);
    }
    writers_name(&log->writers, log->context, &processes, &names);
    for (int is_process = 0, named = 0; is_process < 2; is_process++) {
        for (InductorReader *reader = readers; reader < readers + count; reader++) {
            if (reader->graph && is_process == !reader->graph->file) {
                hand_over(&joiner, reader,
                          is_process && names.count > 1 ? names.items[named++] : NULL,
                          writer_count > 1);
                reader->graph = NULL;
            }
        }
    }
    name_graphs(log);
    if (processes.count > 1)
        context_note(log->context, &log->notes,
                     "%d processes logged kernels; a graph that they scheduled alike is shown once",
                     processes.count);
    if (joiner.repeated_files)
        context_note(log->context, &log->notes,
                     "a graph that several runs compiled alike is shown once");
    vec_free(&processes);
    vec_free(&names);
    map_free(&joiner.known);
    map_free(&joiner.filed);
}
