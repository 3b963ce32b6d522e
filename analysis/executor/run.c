#include "analysis/executor/run.h"

#include "analysis/executor/executor.h"

const char *guard_kind_key(GuardKind kind)
{
    static const char *const keys[] = {
#define X(name, key) key,
#include "analysis/executor/guard_kinds.def"
#undef X
    };
    return keys[kind];
}

const char *input_python_name(const Graph *graph, int argument)
{
    const char *name = value_name(graph, block_parameter(graph, graph->root, argument));
    const char *dot = strrchr(name, '.');
    bool is_numbered = dot && dot[1] && !dot[1 + strspn(dot + 1, "0123456789")];
    return context_intern(graph->context, name, is_numbered ? (size_t)(dot - name) : strlen(name));
}

Plan *run_add_plan(Run *run, int parent)
{
    Plan plan = {parent, -1, run->calls.count - 1, -1, "", run->job};
    plan.job.calls = run->call;
    plan.job.call_count = 1;
    vec_push(&run->plans, plan);
    return &vec_last(&run->plans);
}

bool run_compile_plan(Run *run, Plan *plan)
{
    Compilation compilation;
    bool done = compilation_run(&compilation, &plan->job, STAGE_GUARDS, run->diagnostic);
    FOR_EACH (note, &compilation.notes)
        context_note(plan->job.input->context, &run->notes, "%s", *note);
    plan->graph = compilation.graph;
    compilation.graph = NULL;
    compilation_free(&compilation);
    return done;
}

Evaluator run_evaluator(const Run *run)
{
    return (Evaluator){run->job.input, run->diagnostic, .tensors = &run->job.program->tensors,
                       .device = run->job.program->device};
}

bool run_check_call(Run *run, const Datum *arguments)
{
    Evaluator evaluator = run_evaluator(run);
    evaluator.assumptions = &run->notes;
    bool fits = eval_graph(&evaluator, arguments);
    evaluator_free(&evaluator);
    return fits;
}

const FailedGuard *run_decisive_guard(const Run *run, const CallRecord *record)
{
    for (int i = 0; i < record->guard_count; i++) {
        if (run->guards.items[record->first_guard + i].decisive)
            return &run->guards.items[record->first_guard + i];
    }
    return NULL;
}

const FailedGuard *run_plan_cause(const Run *run, const Plan *plan)
{
    CallRecord logged = {.first_guard = plan->first_guard, .guard_count = plan->guard_count};
    return plan->trigger >= 0 ? &run->guards.items[plan->trigger]
                              : run_decisive_guard(run, &logged);
}

static const ExecutorFunctions *executor_of(const Run *run)
{
    static const ExecutorFunctions *const executors[] = {
        [EXECUTOR_SIMPLE] = &simple_executor,
        [EXECUTOR_LEGACY] = &legacy_executor,
        [EXECUTOR_PROFILING] = &profiling_executor,
        [EXECUTOR_DYNAMO] = &dynamo_executor,
    };
    return executors[settings_executor(&run->job.pipeline.settings)];
}

static bool begin(Run *run, const Job *job, bool is_live, Diagnostic *diagnostic)
{
    *run = (Run){.job = *job, .is_live = is_live, .diagnostic = diagnostic};
    run->executor = executor_of(run)->begin ? executor_of(run)->begin(run) : run;
    return run->executor;
}

static void end(Run *run)
{
    if (run->executor && executor_of(run)->end)
        executor_of(run)->end(run->executor);
    run->executor = NULL;
}

bool run_begin_live(Run *run, const Job *job, Diagnostic *diagnostic)
{
    return begin(run, job, true, diagnostic);
}

bool run_take_call(Run *run, const Call *call)
{
    run->call = call;
    vec_push(&run->calls, (CallRecord){.plan = -1, .first_guard = run->guards.count});
    vec_push(&run->novel, run->calls.count - 1);
    CallRecord *record = &vec_last(&run->calls);
    int first_plan = run->plans.count;
    if (!executor_of(run)->call(run->executor, call, record))
        return false;
    record->guard_count = run->guards.count - record->first_guard;
    const FailedGuard *decisive = run_decisive_guard(run, record);
    for (Plan *plan = run->plans.items + first_plan;
         decisive && plan < run->plans.items + run->plans.count; plan++)
        plan->trigger = plan->trigger < 0 ? (int)(decisive - run->guards.items) : plan->trigger;
    /* The other executors choose a plan without looking at its graph, and so make none. */
    bool lacks_graph =
        run->is_live && run->plans.count > first_plan && executor_of(run) != &profiling_executor;
    return !lacks_graph || run_compile_plan(run, &vec_last(&run->plans));
}

void run_count_compile(Run *run, Plan *plan)
{
    plan->compiled_at = run->calls.count - 1;
    vec_last(&run->calls).events |= EVENT_COMPILE;
    vec_last(&run->calls).compiles++;
    run->compiles++;
}

void run_blame_call(Diagnostic *diagnostic, int number)
{
    Diagnostic cause = *diagnostic;
    diagnose_at(diagnostic, cause.position, "in call %d, %s", number, cause.message);
}

typedef struct {
    Map settled; /* for a call, where it was last made, since anything was compiled */
    Buffer key;
} Replay;

static bool replay_call(Run *run, Replay *replay, const Call *call)
{
    buffer_truncate(&replay->key, 0);
    for (int i = 0; i < call->count; i++)
        datum_spell_key(call->arguments[i], &replay->key);
    MapEntry *known = map_insert(&replay->settled, buffer_text(&replay->key), replay->key.length);
    if (known->number) {
        vec_push(&run->calls, run->calls.items[known->number - 1]);
        return true;
    }
    known->number = run->calls.count + 1;
    if (!run_take_call(run, call))
        return false;
    if (vec_last(&run->calls).events & (EVENT_PROFILE | EVENT_COMPILE))
        map_free(&replay->settled);
    return true;
}

bool run_replay(Run *run, const Job *job, Diagnostic *diagnostic)
{
    Replay replay = {0};
    bool done = begin(run, job, false, diagnostic);
    for (int i = 0; done && i < job->call_count; i++)
        done = replay_call(run, &replay, &job->calls[i]);
    if (!done && run->calls.count && job->call_count > 1)
        run_blame_call(diagnostic, run->calls.count);
    end(run);
    map_free(&replay.settled);
    buffer_free(&replay.key);
    return done;
}

void run_free(Run *run)
{
    end(run);
    FOR_EACH (plan, &run->plans) {
        graph_free(plan->graph);
        graph_free(plan->input);
        vec_free(&plan->symbols);
    }
    vec_free(&run->plans);
    vec_free(&run->calls);
    vec_free(&run->guards);
    vec_free(&run->novel);
    vec_free(&run->notes);
}
