#include "analysis/logs/jit.h"
#include "analysis/view/history_state.h"
#include "ir/text/torchscript.h"

/* Snapshots are kept until they add up to this many nodes. Later ones are replayed on demand. */
enum { SNAPSHOT_NODE_BUDGET = 1000000 };
/* On a larger graph, a symbolic stage that the compilation will undo is only run when it is opened.
 */
enum { PREVIEW_NODE_LIMIT = 5000 };

static bool is_live(const Graph *graph, NodeId node)
{
    return node && node < graph->nodes.count && node_block(graph, node) &&
           graph_node(graph, node)->next && graph_node(graph, node)->previous;
}

static bool same_values(const Graph *before, const Graph *after, NodeId node)
{
    const Node *old = graph_node(before, node), *fresh = graph_node(after, node);
    if (old->op != fresh->op || old->attributes != fresh->attributes ||
        old->inputs.count != fresh->inputs.count || old->outputs.count != fresh->outputs.count)
        return false;
    for (int i = 0; i < old->inputs.count; i++) {
        if (node_input(before, node, i) != node_input(after, node, i))
            return false;
    }
    for (int i = 0; i < old->outputs.count; i++) {
        if (value_type(before, node_output(before, node, i)) !=
            value_type(after, node_output(after, node, i)))
            return false;
    }
    return true;
}

static void set_mark(HistoryStep *step, StepState *state, NodeId node, NodeMark mark)
{
    state->marks[node] = (uint8_t)mark;
    step->added += mark == MARK_ADDED;
    step->regrouped += mark == MARK_REGROUPED;
    step->changed += mark == MARK_CHANGED;
}

/* Ids are kept from pass to pass, so no matching is needed. */
static void mark_by_id(HistoryStep *step, StepState *state, const Graph *before, const Graph *after)
{
    state->marks = NEW(uint8_t, state->mark_count = after->nodes.count);
    for (NodeId node = 1; node < after->nodes.count; node++) {
        bool was = is_live(before, node), is = is_live(after, node);
        bool is_edge = !was && !is && node < before->nodes.count && node_block(after, node);
        if (was && !is)
            vec_push(&state->removed, node);
        else if (is && !was)
            set_mark(step, state, node, MARK_ADDED);
        else if (is && node_block(before, node) != node_block(after, node) &&
                 node_enclosing_group(before, node) != node_enclosing_group(after, node))
            set_mark(step, state, node, MARK_REGROUPED);
        else if ((is || is_edge) && (!same_values(before, after, node) ||
                                     node_block(before, node) != node_block(after, node)))
            set_mark(step, state, node, MARK_CHANGED);
    }
    step->removed = state->removed.count;
}

#define SAME_ITEMS(a, b)       \
    ((a).count == (b).count && \
     memcmp((a).items, (b).items, sizeof *(a).items * (size_t)(a).count) == 0)

/* Most passes touch nothing, which the bytes of a clone show at once. */
static bool is_untouched(const Graph *before, const Graph *after)
{
    return SAME_ITEMS(before->nodes, after->nodes) && SAME_ITEMS(before->values, after->values) &&
           SAME_ITEMS(before->uses, after->uses) && SAME_ITEMS(before->outputs, after->outputs);
}

static bool same_order(const Graph *before, const Graph *after)
{
    FOR_EACH_NODE_DEEP (node, after, after->root, true) {
        if (node >= before->nodes.count || node_next(before, node) != node_next(after, node))
            return false;
    }
    return true;
}

static void add_step(PassHistory *history, HistoryStep step, StepState state)
{
    vec_push(&history->steps, step);
    vec_push(&history->state->steps, state);
}

/* The graph after the last pass that ran. */
typedef struct {
    Graph *graph;
    int holder;
    int64_t kept_nodes; /* in all the snapshots so far */
} Latest;

static void drop_unless_kept(const PassHistory *history, const Latest *latest)
{
    if (latest->graph != state_of(history, latest->holder)->graph)
        graph_free(latest->graph);
}

static bool add_pass(PassHistory *history, Compilation *compilation, int index, Latest *latest)
{
    const PassStep *pass = &compilation->schedule.steps[index];
    HistoryStep step = {pass->name, pass->pass->summary, stage_name(pass->stage)};
    StepState state = {index + 1, history->steps.count};
    if (pass->stage == STAGE_SYMBOLIC && !job_is_dynamic(&history->job) &&
        latest->graph->nodes.count > PREVIEW_NODE_LIMIT) {
        step.summary = context_printf(history->context,
                                      "%s (a preview: its changes are not counted)", step.summary);
        add_step(history, step, state);
        return true;
    }
    if (!compilation_advance(compilation, index + 1))
        return false;
    bool untouched = is_untouched(latest->graph, compilation->graph);
    if (!untouched)
        mark_by_id(&step, &state, latest->graph, compilation->graph);
    bool is_idle = !(step.added || step.removed || step.regrouped || step.changed);
    if (untouched || (is_idle && same_order(latest->graph, compilation->graph))) {
        state.holder = latest->holder;
    } else {
        step.changed += is_idle; /* nodes only moved */
        drop_unless_kept(history, latest);
        *latest = (Latest){graph_clone(compilation->graph), state.holder,
                           latest->kept_nodes + compilation->graph->nodes.count};
        state.graph = latest->kept_nodes < SNAPSHOT_NODE_BUDGET ? latest->graph : NULL;
    }
    add_step(history, step, state);
    return true;
}

bool history_simulate(PassHistory *history, const Job *job, StageProviders providers,
                      Diagnostic *diagnostic)
{
    bool is_inductor = job->pipeline.settings.fuser == FUSER_INDUCTOR;
    providers.count = is_inductor ? 0 : providers.count;
    *history = (PassHistory){job->input->context, *job, providers, .state = NEW(HistoryState, 1)};
    history->state->reasons = is_inductor ? (Job){0} : *job;
    Compilation compilation;
    bool done = compilation_begin(&compilation, job, diagnostic);
    Latest latest = {graph_clone(job->input)};
    add_step(history,
             (HistoryStep){stage_name(STAGE_PARSED), stage_summary(STAGE_PARSED),
                           stage_name(STAGE_PARSED)},
             (StepState){job->start, 0, latest.graph});
    for (int index = job->start; done && index < compilation.schedule.count; index++)
        done = add_pass(history, &compilation, index, &latest);
    drop_unless_kept(history, &latest);
    for (int i = 0; done && i < providers.count; i++)
        add_step(history,
                 (HistoryStep){providers.items[i].name, providers.items[i].summary,
                               providers.items[i].name, true},
                 (StepState){compilation.done, latest.holder});
    FOR_EACH (note, &compilation.notes)
        vec_push(&history->notes, *note);
    compilation_free(&compilation);
    return done && (!is_inductor || history_add_kernels(history, diagnostic));
}

static void mark_by_diff(HistoryStep *step, StepState *state, const Graph *before)
{
    Diff diff;
    diff_graphs(&diff, before, state->graph, 0);
    state->marks = NEW(uint8_t, state->mark_count = state->graph->nodes.count);
    FOR_EACH (change, &diff.changes) {
        if (change->nodes[AFTER] && !state->marks[change->nodes[AFTER]])
            set_mark(step, state, change->nodes[AFTER],
                     change->kind == CHANGE_MOVED ? MARK_REGROUPED : MARK_CHANGED);
    }
    FOR_EACH_NODE_DEEP (node, state->graph, state->graph->root, true) {
        step->changed -= !diff.matches[AFTER][node] && state->marks[node] == MARK_CHANGED;
        if (!diff.matches[AFTER][node])
            set_mark(step, state, node, MARK_ADDED);
    }
    FOR_EACH_NODE_DEEP (node, before, before->root, true) {
        if (!diff.matches[BEFORE][node])
            vec_push(&state->removed, node);
    }
    step->removed = state->removed.count;
    state->before_of = diff.matches[AFTER];
    state->after_of = diff.matches[BEFORE];
    diff.matches[AFTER] = diff.matches[BEFORE] = NULL;
    diff_free(&diff);
}

bool history_observe(PassHistory *history, const Log *log, int plan, const Job *job,
                     Diagnostic *diagnostic)
{
    *history = (PassHistory){log->context, .state = NEW(HistoryState, 1)};
    JitStepList logged = {0};
    bool done = jit_plan_steps(log, plan, &logged, diagnostic) &&
                (logged.count || diagnose(diagnostic, "the log has no graph of plan %d", plan));
    for (int i = 0; done && i < logged.count; i++) {
        HistoryStep step = {logged.items[i].name, logged.items[i].title, ""};
        StepState state = {0, i, graph_clone(logged.items[i].graph)};
        if (i)
            mark_by_diff(&step, &state, logged.items[i - 1].graph);
        add_step(history, step, state);
    }
    jit_steps_free(&logged);
    if (done && job) {
        history->state->reasons = *job;
        diff_graphs(&history->state->link, vec_last(&history->state->steps).graph, job->input, 0);
    }
    return done;
}

void history_free(PassHistory *history)
{
    HistoryState *state = history->state;
    if (!state)
        return;
    FOR_EACH (step, &state->steps) {
        step->view.graph = NULL;
        stage_view_free(&step->view);
        graph_free(step->graph);
        kernel_graph_free(&step->kernels);
        free(step->marks);
        free(step->before_of);
        free(step->after_of);
        vec_free(&step->removed);
        logged_free_step(step);
    }
    fusion_report_free(&state->report);
    history_free_kernels(state);
    rewrite_index_free(&state->rewrites);
    free(state->descendants);
    user_sources_free(&state->sources);
    diff_free(&state->link);
    vec_free(&state->steps);
    vec_free(&history->steps);
    vec_free(&history->notes);
    free(state);
    *history = (PassHistory){0};
}

bool history_is_idle(const PassHistory *history, int place)
{
    const HistoryStep *step = &history->steps.items[place];
    return place > 0 && !step->is_code && !step->is_predicted && !history->logged &&
           !(step->added || step->removed || step->regrouped || step->changed);
}

int history_find(const PassHistory *history, const char *name)
{
    int found = -1;
    FOR_EACH (step, &history->steps) {
        if (strcmp(step->name, name) == 0 || strcmp(step->stage, name) == 0)
            found = (int)(step - history->steps.items);
    }
    if (history->logged)
        return found;
    for (GraphStage stage = STAGE_CLEANUP; found < 0 && stage < GRAPH_STAGE_COUNT; stage++) {
        if (strcmp(stage_name(stage), name) == 0) /* it has no passes here */
            return history->job.input ? history_find(history, stage_name(stage - 1))
                                      : history->steps.count - 1;
    }
    return found < 0 && strcmp(name, stage_name(STAGE_PARSED)) == 0 ? 0 : found;
}

/* A log's steps belong to no stage, so by default its last one is chosen. */
int history_choose(const PassHistory *history, const char *stage, Diagnostic *diagnostic)
{
    if (history->logged && !stage)
        return logged_default_step(history);
    int step = history_find(history, stage ? stage : "fusion");
    if (step >= 0 || !stage)
        return step >= 0 ? step : history->steps.count - 1;
    StringList names = {0};
    FOR_EACH (known, &history->steps) {
        if (*known->stage)
            context_note(history->context, &names, "%s", known->stage);
        context_note(history->context, &names, "%s", known->name);
    }
    diagnose_unknown(diagnostic, "stage", stage, &names);
    vec_free(&names);
    return -1;
}

const Graph *history_graph(PassHistory *history, int step)
{
    if (history->logged)
        return logged_graph(history, step);
    if (history->steps.items[step].is_predicted)
        return history_kernels(history, step)->graph;
    StepState *state = state_of(history, state_of(history, step)->holder);
    if (!state->graph) {
        Compilation replay;
        Diagnostic unused; /* it went through before */
        for (bool going = compilation_begin(&replay, &history->job, &unused);
             going && replay.done < state->place;)
            going = compilation_advance(&replay, replay.done + 1);
        state->graph = replay.graph;
        replay.graph = NULL;
        compilation_free(&replay);
    }
    return state->graph;
}

const StageView *history_view(PassHistory *history, int step, Diagnostic *diagnostic)
{
    bool is_code = history->steps.items[step].is_code;
    StepState *state = state_of(history, is_code ? step : state_of(history, step)->holder);
    StageView *view = &state->view;
    if (state->has_view)
        return view;
    view->graph = NULL;
    stage_view_free(view);
    *view = (StageView){(Graph *)history_graph(history, step), !is_code};
    if (history->steps.items[step].is_predicted) {
        inductor_stage_print(state->stage, &state->kernels, view);
        state->has_view = true;
    } else if (is_code) {
        const StageProvider *provider =
            &history->providers.items[step - (history->steps.count - history->providers.count)];
        state->has_view = provider->produce(history->job.program, &history->job.pipeline.settings,
                                            view, diagnostic);
    } else {
        torchscript_print(view->graph, &view->text, &view->line_nodes);
        state->has_view = true;
    }
    return state->has_view ? view : NULL;
}

NodeMark history_mark(PassHistory *history, int step, NodeId node)
{
    const StepState *state = state_of(history, step);
    return node < state->mark_count ? state->marks[node] : MARK_NONE;
}

const IdList *history_removed(PassHistory *history, int step)
{
    return &state_of(history, step)->removed;
}
