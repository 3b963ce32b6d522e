/* The steps of a logged compilation: its guards, the user's lines, and then each graph and the
 * generated code, those of the forward pass first. */
#include "analysis/view/logged.h"

#include "ir/text/read.h"

static const struct {
    const char *name, *backward_name, *summary;
} step_words[] = {
    [ARTIFACT_GUARDS] = {"guards", NULL, "what must hold for it to be used again"},
    [ARTIFACT_CODE] = {"kernels", "bwd-kernels", "the code that Inductor generated"},
    [ARTIFACT_DYNAMO] = {"dynamo", NULL, "the graph that Dynamo captured"},
    [ARTIFACT_PRE_GRAD] = {"pre-grad", NULL, "the same, after Inductor's first passes"},
    [ARTIFACT_OTHER_GRAPH] = {NULL, NULL, "a graph that the log holds"},
    [ARTIFACT_JOINT] = {"joint", NULL, "forward and backward as one graph of ATen operators"},
    [ARTIFACT_AOT] = {"aot", "bwd-aot", "the graph that AOTAutograd handed on"},
    [ARTIFACT_POST_GRAD] = {"post-grad", "bwd-post-grad", "the graph that Inductor lowered"},
};

void logged_printf(StepState *state, NodeId node, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t start = state->view.text.length;
    buffer_vprintf(&state->view.text, format, arguments);
    va_end(arguments);
    buffer_putc(&state->view.text, '\n');
    for (const char *at = state->view.text.data + start; (at = strchr(at, '\n')); at++)
        vec_push(&state->view.line_nodes, node);
}

NodeId logged_add_node(StepState *state, LoggedNode node)
{
    vec_extend(&state->nodes, 1);
    vec_push(&state->nodes, node);
    return state->nodes.count - 1;
}

void logged_add_id(IdList *list, int32_t id)
{
    FOR_EACH (known, list) {
        if (*known == id)
            return;
    }
    if (id)
        vec_push(list, id);
}

void logged_add_ids(IdList *list, const IdList *more)
{
    FOR_EACH (id, more)
        logged_add_id(list, *id);
}

Map logged_index(const StepState *state)
{
    Map index = {0};
    for (NodeId node = 1; state && node < state->nodes.count; node++) {
        const char *name = state->nodes.items[node].name;
        map_insert(&index, name, strlen(name))->pointer = &state->nodes.items[node];
    }
    return index;
}

void logged_free_step(StepState *state)
{
    FOR_EACH (node, &state->nodes) {
        vec_free(&node->identities);
        vec_free(&node->lines);
    }
    vec_free(&state->nodes);
    vec_free(&state->statements);
}

typedef struct {
    PassHistory *history;
    LoggedSteps shared;
    const Artifact *artifacts; /* the log's */
    const IdList *own;         /* the places of this compilation's */
    int early[2];              /* the steps of Dynamo's graph and the pre-grad one, or -1 */
    int post_grad;             /* the latest such step, or -1 */
} Maker;

/* Valid until the next is added. */
static StepState *add_step(PassHistory *history, HistoryStep step)
{
    int repeats = 1;
    FOR_EACH (earlier, &history->steps)
        repeats += earlier->summary == step.summary && starts_with(earlier->name, step.name);
    if (repeats > 1)
        step.name = context_printf(history->context, "%s.%d", step.name, repeats);
    vec_push(&history->steps, step);
    vec_push(&history->state->steps,
             (StepState){.holder = history->steps.count - 1, .has_view = true});
    return &vec_last(&history->state->steps);
}

static const StepState *step_or_none(const Maker *maker, int step)
{
    return step < 0 ? NULL : state_of(maker->history, step);
}

/* `was` is the answer for the artifact before it. */
static bool is_backward(const Artifact *artifact, bool was)
{
    const char *text = artifact->text ? artifact->text : "";
    if (artifact->kind == ARTIFACT_AOT || artifact->kind == ARTIFACT_POST_GRAD)
        return strstr(artifact->title, "ackward") || strstr(text, " tangents_");
    if (artifact->kind == ARTIFACT_CODE && strstr(text, "# AOT ID: "))
        return slice_find(text_between(slice_of(text), "# AOT ID: ", "\n"), "backward");
    return was && (artifact->kind == ARTIFACT_CODE || artifact->kind == ARTIFACT_MAPPING);
}

static void note_loss(Context *context, const Artifact *artifact, StepState *state)
{
    if (artifact->text && !artifact->is_cut)
        return;
    const char *loss = artifact->text ? "its end was left out" : "it was left out";
    context_note(context, &state->view.notes,
                 artifact->graph ? "%s, to bound memory: --graph %d shows it"
                                 : "%s, to bound memory",
                 loss, artifact->graph);
    logged_printf(state, 0, "# %s", vec_last(&state->view.notes));
}

static void add_artifact(Maker *maker, int place, bool backward)
{
    PassHistory *history = maker->history;
    const Artifact *artifact = &maker->artifacts[place];
    ArtifactKind kind = artifact->kind;
    const char *name = backward ? step_words[kind].backward_name : step_words[kind].name;
    const char *stage = backward                                        ? "backward"
                        : kind >= ARTIFACT_AOT || kind == ARTIFACT_CODE ? "forward"
                                                                        : "capture";
    StepState *state =
        add_step(history, (HistoryStep){name ? name : artifact->title, step_words[kind].summary,
                                        stage, kind == ARTIFACT_CODE});
    int step = history->steps.count - 1;
    if (artifact->text && kind == ARTIFACT_CODE)
        logged_fill_kernels(&maker->shared, artifact->text, backward,
                            step_or_none(maker, maker->early[0]),
                            step_or_none(maker, maker->post_grad), state);
    else if (artifact->text)
        logged_fill_graph(&maker->shared, artifact, place, backward, state);
    note_loss(history->context, artifact, state);
    if (kind == ARTIFACT_DYNAMO || kind == ARTIFACT_PRE_GRAD)
        maker->early[kind == ARTIFACT_PRE_GRAD] = step;
    maker->post_grad = kind == ARTIFACT_POST_GRAD ? step : maker->post_grad;
}

static void apply_mapping(Maker *maker, const char *json)
{
    for (int i = 0; json && maker->post_grad >= 0 && i < COUNT_OF(maker->early); i++) {
        if (maker->early[i] >= 0 && !maker->shared.is_split)
            logged_apply_mapping(json, state_of(maker->history, maker->early[i]),
                                 state_of(maker->history, maker->post_grad));
    }
}

/* Without the heading and the comment that may differ where the graph does not. */
static Slice body_of(const char *text)
{
    Slice body = text_between(slice_of(text ? text : ""), "def forward(", "# graph id:");
    while (body.length && strchr(" \n", slice_end(body)[-1]))
        body.length--;
    return body;
}

static bool is_same(const char *first, const char *second)
{
    Slice a = body_of(first), b = body_of(second);
    return a.length && a.length == b.length && memcmp(a.start, b.start, a.length) == 0;
}

static void add_pass(Maker *maker, bool backward)
{
    bool was_backward = false;
    const char *captured = NULL;
    maker->post_grad = -1;
    FOR_EACH (place, maker->own) {
        const Artifact *artifact = &maker->artifacts[*place];
        was_backward = is_backward(artifact, was_backward);
        bool is_repeat = artifact->kind == ARTIFACT_PRE_GRAD && is_same(captured, artifact->text);
        captured = artifact->kind == ARTIFACT_DYNAMO ? artifact->text : captured;
        if (was_backward != backward || artifact->kind == ARTIFACT_GUARDS || is_repeat)
            continue;
        if (artifact->kind == ARTIFACT_MAPPING)
            apply_mapping(maker, artifact->text);
        else
            add_artifact(maker, *place, backward);
    }
}

static void add_guards(Maker *maker)
{
    const Artifact *guards = NULL;
    FOR_EACH (place, maker->own)
        guards =
            maker->artifacts[*place].kind == ARTIFACT_GUARDS ? &maker->artifacts[*place] : guards;
    StepState *state = add_step(maker->history, (HistoryStep){step_words[ARTIFACT_GUARDS].name,
                                                              step_words[ARTIFACT_GUARDS].summary,
                                                              "capture", true});
    if (!guards || guards->text)
        logged_fill_guards(&maker->shared, guards ? guards->text : NULL, state);
    if (guards)
        note_loss(maker->history->context, guards, state);
}

/* DDP and some back ends compile a graph in parts. */
static bool is_split(const Maker *maker)
{
    int counts[ARTIFACT_POST_GRAD + 1] = {0};
    FOR_EACH (place, maker->own)
        counts[maker->artifacts[*place].kind] += !is_backward(&maker->artifacts[*place], false);
    return counts[ARTIFACT_AOT] > 1 || counts[ARTIFACT_POST_GRAD] > 1;
}

/* The lines are known only once the graphs have been read, but are shown before them. */
static void insert_source(Maker *maker)
{
    PassHistory *history = maker->history;
    HistoryStep step = {"source", "the lines that the graphs come from", "capture", true};
    logged_fill_source(&maker->shared, add_step(history, step));
    StepState state = vec_last(&history->state->steps);
    for (int place = history->steps.count - 1; place > 1; place--) {
        history->steps.items[place] = history->steps.items[place - 1];
        *state_of(history, place) = *state_of(history, place - 1);
        state_of(history, place)->holder = place;
    }
    history->steps.items[1] = step;
    state.holder = history->state->source_step = 1;
    *state_of(history, 1) = state;
}

static void note_absence(PassHistory *history, const Log *log)
{
    if (history->steps.count == 1 && !log_has_channel(log, "trace"))
        vec_push(&history->notes, "the log has no graph of it: record TORCH_TRACE=DIR, or "
                                  "TORCH_LOGS=graph_code,aot_graphs,post_grad_graphs,output_code");
}

void history_of_logged(PassHistory *history, const Timeline *timeline, int entry)
{
    static const IdList none = {0};
    const Log *log = timeline->log;
    const TimelineEntry *logged = &timeline->entries.items[entry];
    *history = (PassHistory){log->context, .state = NEW(HistoryState, 1), .logged = logged};
    history->state->source_step = -1;
    Maker maker = {history,
                   {log->context, timeline, logged},
                   log->artifacts->all.items,
                   logged->logged ? &logged->logged->artifacts : &none,
                   {-1, -1}};
    maker.shared.is_split = is_split(&maker);
    add_guards(&maker);
    add_pass(&maker, false);
    add_pass(&maker, true);
    if (maker.shared.lines.count)
        insert_source(&maker);
    note_absence(history, log);
    vec_free(&maker.shared.lines);
    map_free(&maker.shared.line_nodes);
    map_free(&maker.shared.identities);
    map_free(&maker.shared.saved);
}

/* A recompilation or a failure opens at what caused it, and any other at what it captured. */
int logged_default_step(const PassHistory *history)
{
    const Plan *plan = history->logged->plan;
    int first = history->state->source_step >= 0 ? history->state->source_step + 1 : 1;
    bool has_cause = (plan && plan->guard_count) || history->logged->outcome >= OUTCOME_SKIPPED;
    return first < history->steps.count && !has_cause ? first : 0;
}

const Graph *logged_graph(PassHistory *history, int step)
{
    StepState *state = state_of(history, step);
    if (!state->unparsed)
        return state->graph;
    Context *context = history->context;
    Source *source = ARENA_NEW(&context->arena, Source, 1);
    *source = (Source){history->steps.items[step].name, state->unparsed, strlen(state->unparsed)};
    Dump dump;
    Diagnostic failure;
    if (fx_read(context, source, 1, &dump, &failure)) {
        state->graph = dump.graph;
        dump.graph = NULL;
        dump_free(&dump);
    } else {
        context_note(context, &state->view.notes,
                     "it is shown only as text, since irscope cannot read it: %s", failure.message);
    }
    state->unparsed = NULL;
    return state->graph;
}
