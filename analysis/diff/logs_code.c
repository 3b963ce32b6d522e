/* What changed in the user's code between two runs, as the graphs of each function show it. */
#include "analysis/diff/edits.h"
#include "analysis/diff/logs.h"
#include "analysis/logs/artifacts.h"
#include "analysis/logs/frame_names.h"

enum { PAIRS_COMPARED = 200 };

/* The rounds in which graphs are paired. A function has a graph after each of its breaks. */
typedef enum { SAME_TEXT, SAME_FIRST_LINE, SAME_FUNCTION, GRAPH_ROUNDS } GraphRound;

/* One that several ranks or compilations share is listed once. */
typedef struct {
    const char *function, *text;
    Hash hash;     /* of its code, without comments or addresses */
    bool is_first; /* of its frame's compilations */
} RunGraph;

typedef VEC(RunGraph) RunGraphs;

typedef struct {
    LogDiff *diff;
    RunGraphs graphs[2];
    Map told;
} CodeDiffer;

static Hash hash_code(Slice text)
{
    Hash hash = 0;
    for (Slice line; text_take_line(&text, &line);) {
        line = slice_trim(line);
        const char *address = slice_find(line, " at 0x");
        if (line.length && *line.start != '#')
            hash = hash_mix(hash, hash_bytes(line.start, address ? (size_t)(address - line.start)
                                                                 : line.length));
    }
    return hash;
}

/* `net.py:12 in forward, code: return x + 1` */
static Slice first_comment(const char *text)
{
    return text_between(slice_of(text), "# File: ", "\n");
}

/* Its forward graph. Only a backward one takes tangents. */
static const Artifact *graph_of(const Log *log, const LoggedCompilation *compilation,
                                ArtifactKind kind)
{
    FOR_EACH (place, &compilation->artifacts) {
        const Artifact *artifact = &log->artifacts->all.items[*place];
        if (artifact->kind == kind && artifact->text && !artifact->is_cut &&
            !strstr(artifact->text, " tangents_1"))
            return artifact;
    }
    return NULL;
}

/* Text logs do not name a frame that compiled once. */
static const char *function_of(const FrameIndex *frames, const LoggedCompilation *compilation,
                               const char *text)
{
    const Log *log = frames->log;
    const char *named = text_keep(log->context, text_between(first_comment(text), " in ", ","));
    return named && !log_has_channel(log, "trace")
               ? frame_user_function(log->context, named, &(int){0})
               : frame_index_function(frames, compilation->writer, compilation->id, NULL);
}

static RunGraphs list_graphs(const Log *log, ArtifactKind kind)
{
    RunGraphs graphs = {0};
    FrameIndex frames = frame_index_of(log);
    Map known = {0};
    FOR_EACH (compilation, &log->artifacts->compilations) {
        const Artifact *artifact = graph_of(log, compilation, kind);
        if (!artifact)
            continue;
        const char *slash = compilation->id ? strrchr(compilation->id, '/') : NULL;
        RunGraph graph = {function_of(&frames, compilation, artifact->text), artifact->text,
                          hash_code(slice_of(artifact->text)), !slash || strcmp(slash, "/0") == 0};
        Hash key = hash_mix(graph.hash, hash_text(graph.function));
        if (!map_insert(&known, &key, sizeof key)->number++)
            vec_push(&graphs, graph);
    }
    map_free(&known);
    frame_index_free(&frames);
    return graphs;
}

static const char *graph_key(Context *context, const RunGraph *graph, GraphRound round)
{
    if (round == SAME_TEXT)
        return context_printf(context, "%s %llx", graph->function, (unsigned long long)graph->hash);
    const char *code = text_keep(context, text_between(first_comment(graph->text), "code: ", "\n"));
    return context_printf(context, "%s %d %s", graph->function, graph->is_first,
                          round == SAME_FIRST_LINE && code ? code : "");
}

static int count_frames(const RunGraphs *graphs, const char *function)
{
    int count = 0;
    FOR_EACH (graph, graphs)
        count += graph->function == function && graph->is_first;
    return count;
}

static bool has_line(const RunGraphs *graphs, const char *function, const char *code)
{
    FOR_EACH (graph, graphs) {
        if (graph->function == function && strstr(graph->text, code))
            return true;
    }
    return false;
}

/* Each recompilation of a function repeats its edits. */
static void add_once(CodeDiffer *differ, LogChange change)
{
    const char *key[] = {change.function, change.message, change.code};
    if (!map_insert(&differ->told, (const void *)key, sizeof key)->number++)
        log_diff_add(differ->diff, LAYER_CODE, change);
}

static void compare_graphs(CodeDiffer *differ, const RunGraph *before, const RunGraph *after)
{
    Context *context = differ->diff->context;
    const char *function = after->function;
    GraphEdits edits = {0};
    if (!graph_find_edits(context, before->text, after->text, &edits))
        add_once(differ, (LogChange){'~', "code", function,
                                     "its graph is another, which irscope cannot read"});
    /* Where a break came or went, a line that both runs traced has only moved to another graph. */
    bool is_recut =
        count_frames(&differ->graphs[0], function) != count_frames(&differ->graphs[1], function);
    FOR_EACH (edit, &edits) {
        const char *code = edit->line.code;
        if (!is_recut || (code && !has_line(&differ->graphs[edit->sign == '-'], function, code)))
            add_once(differ, (LogChange){edit->sign, "code", function, edit->message,
                                         edit->line.location, code});
    }
    vec_free(&edits);
}

static bool has_effect(const LogDiff *diff, const char *function)
{
    FOR_EACH (change, &diff->changes) {
        if (change->layer == LAYER_EFFECT && change->function == function &&
            strcmp(change->kind, "cache") != 0)
            return true;
    }
    return false;
}

/* Ranks may differ in one run and not in the other, which leaves a first graph with no partner but
 * the one that another rank has taken. False if that shows no edit. */
static bool compare_with_twin(CodeDiffer *differ, int side, const RunGraph *graph)
{
    Context *context = differ->diff->context;
    const char *key = graph_key(context, graph, SAME_FIRST_LINE);
    int told = differ->diff->changes.count;
    FOR_EACH (other, &differ->graphs[!side]) {
        if (other->function == graph->function &&
            graph_key(context, other, SAME_FIRST_LINE) == key) {
            compare_graphs(differ, side ? other : graph, side ? graph : other);
            break;
        }
    }
    return differ->diff->changes.count > told;
}

/* A graph more or less is told only if no finding accounts for it. */
static void add_lone(CodeDiffer *differ, int side, const RunGraph *graph)
{
    Context *context = differ->diff->context;
    if (graph->is_first && compare_with_twin(differ, side, graph))
        return;
    int counts[2] = {0};
    for (int each = 0; each < 2; each++) {
        FOR_EACH (other, &differ->graphs[each])
            counts[each] += other->function == graph->function;
    }
    if (counts[0] == counts[1] || has_effect(differ->diff, graph->function))
        return;
    const char *message =
        counts[!side] ? context_printf(context, "it has %s, not %d",
                                       words_count(context, counts[1], "distinct graph"), counts[0])
        : side        ? "it is now compiled"
                      : "it is no longer compiled";
    add_once(differ, (LogChange){(char)(counts[!side] ? '~'
                                        : side        ? '+'
                                                      : '-'),
                                 "code", graph->function, message});
}

static Pairing pair_graphs(Context *context, const RunGraphs graphs[2])
{
    Pairing pairing = pairing_new(graphs[0].count, graphs[1].count);
    for (GraphRound round = 0; round < GRAPH_ROUNDS; round++) {
        for (int side = 0; side < 2; side++) {
            FOR_EACH (graph, &graphs[side])
                vec_push(&pairing.keys[side], graph_key(context, graph, round));
        }
        pairing_match(&pairing);
    }
    return pairing;
}

/* `are_all`: no graph can be missing from a log, as one that came from the cache is of later kinds.
 */
static void compare_all(CodeDiffer *differ, bool are_all)
{
    const RunGraphs *graphs = differ->graphs;
    Pairing pairing = pair_graphs(differ->diff->context, graphs);
    int compared = 0;
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < graphs[side].count && compared < PAIRS_COMPARED; i++) {
            const RunGraph *graph = &graphs[side].items[i];
            int partner = pairing.partners[side][i];
            bool differs = partner >= 0 && side && graphs[0].items[partner].hash != graph->hash;
            if (differs)
                compare_graphs(differ, &graphs[0].items[partner], graph);
            else if (partner < 0 && are_all)
                add_lone(differ, side, graph);
            compared += differs || (partner < 0 && graph->is_first);
        }
    }
    if (compared == PAIRS_COMPARED)
        context_note(differ->diff->context, &differ->diff->remarks,
                     "Only the first %d graphs that differ are compared.", PAIRS_COMPARED);
    pairing_free(&pairing);
}

bool log_diff_code(LogDiff *diff)
{
    /* The nearest to the source that both logs have. */
    static const ArtifactKind kinds[] = {ARTIFACT_DYNAMO, ARTIFACT_AOT, ARTIFACT_POST_GRAD};
    CodeDiffer differ = {diff};
    bool is_whole =
        !diff->logs[0]->artifacts->has_left_out && !diff->logs[1]->artifacts->has_left_out;
    bool compared = false;
    for (int i = 0; !compared && i < COUNT_OF(kinds); i++) {
        for (int side = 0; side < 2; side++)
            differ.graphs[side] = list_graphs(diff->logs[side], kinds[i]);
        compared = differ.graphs[0].count && differ.graphs[1].count;
        if (compared)
            compare_all(&differ, is_whole && kinds[i] == ARTIFACT_DYNAMO);
        vec_free(&differ.graphs[0]);
        vec_free(&differ.graphs[1]);
    }
    map_free(&differ.told);
    return compared;
}
