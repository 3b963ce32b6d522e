/* The steps of a JIT log's plans: what their titles mean, and what they are called. */
#include <strings.h>

#include "analysis/logs/jit_internal.h"
#include "ir/text/torchscript.h"

#define EXECUTOR "profiling_graph_executor_impl"
#define FUSER "tensorexpr_fuser"

StepRole jit_role(const LoggedGraph *graph)
{
    static const struct {
        const char *words;
        StepRole role;
    } roles[] = {
        {"beginning of runNooptPassPipeline", ROLE_UNOPTIMISED_BEGIN},
        {"NoOpt Graph", ROLE_UNOPTIMISED_END},
        {"beginning of runProfilingInsensitiveOptimizations", ROLE_CLEANUP_BEGIN},
        {"Profiled Graph", ROLE_PROFILING},
        {"Optimized SimpleExecutor Graph", ROLE_SIMPLE},
        {"Before runProfilingOptimizations", ROLE_PROFILED},
        {"Before TExprFuser", ROLE_FUSER_BEGIN},
        {"Optimizing the following function", ROLE_LEGACY_BEGIN},
        {"Optimized Graph", ROLE_OPTIMISED},
    };
    if (!graph->is_jit ||
        !(strstr(graph->channel, "graph_executor") || strcmp(graph->channel, FUSER) == 0))
        return ROLE_NONE;
    for (int i = 0; i < COUNT_OF(roles); i++) {
        if (strstr(graph->title, roles[i].words))
            return roles[i].role;
    }
    return starts_with(graph->title, "After ") || starts_with(graph->title, "Before ") ? ROLE_STEP
                                                                                       : ROLE_NONE;
}

bool jit_needs_text(const Log *log, const LoggedGraph *graph)
{
    StepRole role = jit_role(graph);
    return (log->wanted & LOG_STEPS && role) ||
           (log->wanted & LOG_COMPILATIONS && role >= ROLE_PROFILING);
}

/* "After LowerGradOf, before RemoveExpands" gives LowerGradOf. */
static const char *name_from_title(Context *context, const char *title)
{
    Buffer name = {0};
    title += starts_with(title, "After ") ? strlen("After ") : 0;
    Slice words = slice_trim((Slice){title, strcspn(title, ",(:")});
    for (size_t i = 0; i < words.length; i++)
        buffer_putc(&name, (char)(is_word_character(words.start[i]) ? words.start[i] : '-'));
    if (name.data && starts_with(title, "Before "))
        name.data[0] = 'b';
    return context_take(context, &name);
}

void jit_name_steps(Log *log, int plan)
{
    Map counts = {0};
    FOR_EACH (index, &log->steps.items[plan]) {
        LoggedGraph *graph = &log->graphs.items[*index];
        const char *name = name_from_title(log->context, graph->title);
        int count = (int)++map_insert(&counts, name, strlen(name))->number;
        graph->step = count > 1 ? context_printf(log->context, "%s.%d", name, count) : name;
        graph->id = log->run.plans.items[plan].id;
        graph->plan = plan;
    }
    map_free(&counts);
}

Graph *jit_read_graph(const Log *log, const LoggedGraph *logged, Diagnostic *diagnostic)
{
    Dump dump;
    if (!torchscript_read(log->context, logged->text, 1, &dump, diagnostic))
        return NULL;
    Graph *graph = dump.graph;
    dump.graph = NULL;
    dump_free(&dump);
    return graph;
}

bool jit_plan_steps(const Log *log, int plan, JitStepList *steps, Diagnostic *diagnostic)
{
    FOR_EACH (index, &log->steps.items[plan]) {
        const LoggedGraph *logged = &log->graphs.items[*index];
        Graph *graph = jit_read_graph(log, logged, diagnostic);
        if (!graph)
            return false;
        vec_push(steps, (JitStep){logged->step, logged->title, graph});
    }
    return true;
}

void jit_steps_free(JitStepList *steps)
{
    FOR_EACH (step, steps)
        graph_free(step->graph);
    vec_free(steps);
}

const LoggedGraph *jit_last_step(const Log *log, int plan)
{
    return &log->graphs.items[vec_last(&log->steps.items[plan])];
}

static const LoggedGraph *step_named(const Log *log, int plan, const char *name)
{
    FOR_EACH (index, &log->steps.items[plan]) {
        const LoggedGraph *graph = &log->graphs.items[*index];
        if (graph && (strcasecmp(graph->step, name) == 0 || strcasecmp(graph->title, name) == 0))
            return graph;
    }
    return NULL;
}

/* For each of our stages, the steps that stand for it, nearest first, and the file that logs it. */
static const struct {
    const char *steps[4], *level;
} stand_ins[GRAPH_STAGE_COUNT] = {
    [STAGE_CLEANUP] = {{"CheckInplace"}, ">>" EXECUTOR},
    [STAGE_PROFILE] = {{"before-runProfilingOptimizations", "before-TExprFuser", "Profiled-Graph"},
                       EXECUTOR},
    [STAGE_FUSION] = {{"inlining-small-fusion-groups", "creating-fusion-groups", "Optimized-Graph",
                       "compileSpec-optimizations"},
                      FUSER},
    [STAGE_SYMBOLIC] = {{"generalizing-fusion-groups", "inlining-small-fusion-groups"}, FUSER},
    [STAGE_GUARDS] = {{"Optimized-Graph", "TExprFuser", "compileSpec-optimizations"}, EXECUTOR},
};

static const LoggedGraph *step_for_stage(const Log *log, int plan, GraphStage stage,
                                         Diagnostic *diagnostic)
{
    const LoggedGraph *found =
        stage == STAGE_PARSED ? &log->graphs.items[log->steps.items[plan].items[0]] : NULL;
    for (int i = 0; !found && i < COUNT_OF(stand_ins[0].steps) && stand_ins[stage].steps[i]; i++)
        found = step_named(log, plan, stand_ins[stage].steps[i]);
    if (!found && stage > STAGE_CLEANUP && log->run.plans.items[plan].compiled_at < 0)
        diagnose(diagnostic, "plan %d was never optimised, so it has no stage '%s'", plan,
                 stage_name(stage));
    else if (!found)
        diagnose(diagnostic, "stage '%s' was not logged: rerun with PYTORCH_JIT_LOG_LEVEL='%s'",
                 stage_name(stage), stand_ins[stage].level);
    return found;
}

const LoggedGraph *jit_find_step(const Log *log, int plan, const char *name, Diagnostic *diagnostic)
{
    for (GraphStage stage = STAGE_PARSED; stage < GRAPH_STAGE_COUNT; stage++) {
        if (stage != STAGE_POST_GRAD && strcmp(name, stage_name(stage)) == 0)
            return step_for_stage(log, plan, stage, diagnostic);
    }
    const LoggedGraph *found = step_named(log, plan, name);
    if (!found)
        diagnose(diagnostic,
                 "plan %d has no step '%s': irdump --list-stages lists those that were logged, and "
                 "PYTORCH_JIT_LOG_LEVEL='>>" EXECUTOR ":" FUSER "' logs them all",
                 plan, name);
    return found;
}

/* PyTorch's own scripts, such as its gradient formulas, come from <string>. */
int jit_default_plan(const Log *log)
{
    int best = 0, best_score = -1;
    for (int i = 0; i < log->run.plans.count; i++) {
        const Plan *plan = &log->run.plans.items[i];
        int score = 2 * (plan->compiled_at >= 0) + (plan->location && *plan->location != '<');
        if (score > best_score) {
            best = i;
            best_score = score;
        }
    }
    return best;
}
