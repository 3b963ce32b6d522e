/* What a session does with a call: each signature has its own variant, and at most one plan of
 * its own. Where the executor does not look at sizes, that also serves the calls that it admits. */
#include "codegen/runtime/session.h"

#include "analysis/graph/weights.h"
#include "codegen/loops/symbols.h"
#include "codegen/runtime/host_copies.h"

/* A number that changes in every call would else fill the memory with plans. */
enum { VARIANT_COUNT_LIMIT = 256 };

typedef struct {
    const Graph *graph; /* that the executor chose, or NULL */
    int choice;         /* among the run's plans, or -1 */
    bool is_settled;    /* it will choose the same again, and the run will go as it did */
    enum { PLAN_UNTRIED, PLAN_IMPOSSIBLE, PLAN_READY } state;
    CallEvents events; /* that the plan stands for */
    LaunchPlan plan;
} Variant;

void session_forget_plans(Session *session)
{
    MAP_FOR_EACH (entry, &session->variants) {
        if (entry->pointer)
            launch_plan_free(&((Variant *)entry->pointer)->plan);
    }
    map_free(&session->variants);
    session->model.plans.count = 0;
}

static bool is_same_tensor(Datum a, Datum b)
{
    return a.kind == DATUM_TENSOR && b.kind == DATUM_TENSOR && a.tensor->dtype == b.tensor->dtype &&
           tensor_same_sizes(a.tensor, b.tensor) &&
           memcmp(a.tensor->strides, b.tensor->strides, sizeof(Size) * (size_t)a.tensor->rank) == 0;
}

/* The tools' data goes by an input's name and type. */
void session_set_constants(Session *session, const Datum *arguments)
{
    const Graph *graph = session->job.input;
    const Datum *before = session->constants == arguments ? NULL : session->constants;
    bool changed = false;
    for (int i = 0; before && i < block_parameter_count(graph, graph->root); i++)
        changed |= input_is_weight(graph, block_parameter(graph, graph->root, i)) &&
                   !is_same_tensor(arguments[i], before[i]);
    for (int i = 0; changed && i < session->runner.sites.count; i++)
        session->runner.sites.items[i].frozen = NULL;
    if (changed)
        session_forget_plans(session);
    session->constants = arguments;
}

bool session_takes_input(const Session *session, int index)
{
    const Graph *graph = session->job.input;
    return (index > 0 || !program_has_self(session->job.program)) &&
           !input_is_weight(graph, block_parameter(graph, graph->root, index));
}

bool session_has_state(const Session *session, int index)
{
    const Graph *graph = session->job.input;
    return graph_value(graph, block_parameter(graph, graph->root, index))->is_state;
}

bool session_bind(Session *session)
{
    const Graph *graph = session->job.program->graph;
    Arguments *given = &session->model.arguments;
    Call call = {given->inputs.count, given->inputs.items};
    int count = block_parameter_count(graph, graph->root), taken = 0;
    Datum *all = arena_copy(&given->arena, session->constants, sizeof *all * (size_t)count);
    for (int i = 0; i < count; i++) {
        if (!session_takes_input(session, i) || taken++ >= call.count)
            continue;
        all[i] = call.arguments[taken - 1];
        if (!program_conform(session->job.program, &call, taken - 1,
                             block_parameter(graph, graph->root, i), &all[i], session->diagnostic))
            return false;
    }
    session->call = (Call){count, all};
    return taken == call.count ||
           diagnose(session->diagnostic,
                    "beside its constants the graph takes %d inputs, but this call has %d", taken,
                    call.count);
}

const Plan *session_plan(const Session *session)
{
    const Run *run = &session->run;
    int plan = run->calls.count ? vec_last(&run->calls).plan : -1;
    return plan >= 0 && run->plans.items[plan].graph ? &run->plans.items[plan] : NULL;
}

static bool has_profiled(const Session *session)
{
    return vec_last(&session->run.calls).events & EVENT_PROFILE;
}

static bool ask_executor(Session *session, Variant *variant)
{
    Arena *arena = &session->model.arguments.arena;
    if (!run_take_call(&session->run, arena_copy(arena, &session->call, sizeof(Call))))
        return false;
    const Plan *plan = session_plan(session);
    const Graph *graph = plan ? plan->graph : session->job.input;
    if (graph != variant->graph) {
        model_withdraw_plan(&session->model, &variant->plan);
        launch_plan_free(&variant->plan);
        *variant = (Variant){graph};
    }
    variant->choice = vec_last(&session->run.calls).plan;
    vec_last(&session->run.calls).events |= variant->events;
    return true;
}

static void aim_runner(Session *session, const Variant *variant)
{
    const Settings *settings = &session->job.pipeline.settings;
    const Plan *plan =
        variant->graph == session->job.input ? NULL : &session->run.plans.items[variant->choice];
    Runner *runner = &session->runner;
    runner->graph = variant->graph;
    runner->run = plan && settings_executor(settings) == EXECUTOR_PROFILING ? &session->run : NULL;
    runner->plan = variant->choice;
    runner->opens_batch_only = settings->batch_only;
    runner->is_deterministic = settings->deterministic;
    runner->leaves_sizes_open = !plan || settings_leave_sizes_open(settings, plan->job.level);
    runner->program = session->job.program;
    /* A grid and a tuned schedule are chosen for exact sizes. */
    runner->plans_other_sizes = (settings_executor(settings) == EXECUTOR_LEGACY ||
                                 settings_executor(settings) == EXECUTOR_SIMPLE) &&
                                !runner->machine->offload && !runner->tuning.schedule;
}

/* A float that a small tensor makes of a size, a position say, is best left to a kernel. Only if
 * the graph wants it back as a number is it worked out, which fixes that size. */
static bool record_sparingly(Session *session, LaunchPlan *plan)
{
    Evaluator *evaluator = &session->runner.evaluator;
    for (bool spares = true;; spares = false) {
        evaluator->spares_symbols = spares;
        evaluator->has_spared = false;
        bool ok = runner_record(&session->runner, session->call.arguments,
                                &session->model.arguments, plan, session->diagnostic);
        evaluator->spares_symbols = false;
        if (ok || !evaluator->has_spared)
            return ok;
        launch_plan_free(plan);
    }
}

/* Any failure here only means that the call runs without a plan, and reports its errors then. */
static void record(Session *session, Variant *variant)
{
    Runner *runner = &session->runner;
    runner->met_unsettled = false;
    if (record_sparingly(session, &variant->plan)) {
        variant->state = PLAN_READY;
        variant->events = vec_last(&session->run.calls).events & (EVENT_FALLBACK | EVENT_LIMIT);
        return;
    }
    launch_plan_free(&variant->plan);
    variant->state = runner->met_unsettled ? PLAN_UNTRIED : PLAN_IMPOSSIBLE;
}

/* NULL if the call can have none. */
static LaunchPlan *find_plan(Session *session, Variant *variant)
{
    IrscopeModel *model = &session->model;
    LaunchPlan *other = variant->state == PLAN_UNTRIED ? model_find_plan(model) : NULL;
    if (other)
        return machine_reserve(&model->machine, other, session->diagnostic) ? other : NULL;
    if (variant->state == PLAN_UNTRIED)
        record(session, variant);
    return variant->state == PLAN_READY &&
                   launch_plan_fit(&variant->plan, &model->arguments.numbers) == FIT_DONE
               ? &variant->plan
               : NULL;
}

/* The outermost plan is profiled on the call's types alone, so preparing can go past that. */
static bool compile_variant(Session *session, Variant *variant, bool is_only_prepared,
                            LaunchPlan **plan)
{
    Machine *machine = &session->model.machine;
    double start = machine_clock_ms(machine) - machine->statistics.compile_ms;
    bool asks = !variant->is_settled || session->model.defers_next;
    for (; asks; asks = is_only_prepared && has_profiled(session)) {
        if (!ask_executor(session, variant))
            return false;
    }
    aim_runner(session, variant);
    *plan = find_plan(session, variant);
    machine->statistics.compile_ms = machine_clock_ms(machine) - start;
    return true;
}

static bool run_unplanned(Session *session, IrscopeOutputs *outputs)
{
    LaunchPlan results = {0}; /* it has only slots and outputs */
    HostCopies copies = {0};
    bool ok = host_copies_fetch(&copies, &session->model) &&
              runner_plan(&session->runner, session->call.arguments, &session->model.arguments,
                          &results, session->diagnostic);
    ok = host_copies_return(&copies, &session->model, ok) &&
         model_run_plan(&session->model, &results, outputs);
    launch_plan_free(&results);
    heap_reset(&session->runner.heap); /* which undoes any writes to constants */
    return ok;
}

/* An executor that failed to compile would serve later calls from what it had half made. */
static void restart_executor(Session *session)
{
    session_forget_plans(session);
    session->runner.sites.count = 0;
    map_free(&session->runner.site_numbers);
    run_free(&session->run);
    (void)run_begin_live(&session->run, &session->job, session->diagnostic);
}

static Variant *find_variant(Session *session)
{
    const Arguments *given = &session->model.arguments;
    Buffer signature = {0};
    buffer_append(&signature, given->kind.data, given->kind.length);
    FOR_EACH (number, &given->numbers)
        buffer_append(&signature, number, sizeof *number);
    if (session->variants.count >= VARIANT_COUNT_LIMIT &&
        !map_find(&session->variants, signature.data, signature.length))
        session_forget_plans(session);
    MapEntry *entry = map_insert(&session->variants, signature.data, signature.length);
    buffer_free(&signature);
    if (!entry->pointer)
        entry->pointer = ARENA_NEW(&session->variants.keys, Variant, 1);
    return (Variant *)entry->pointer;
}

bool session_take_call(Session *session, IrscopeOutputs *outputs)
{
    IrscopeModel *model = &session->model;
    IrscopeStatistics *statistics = &model->machine.statistics;
    const Run *run = &session->run;
    if (!session->backend)
        return !outputs || run_unplanned(session, outputs);
    if (machine_has_outgrown_routines(&model->machine)) {
        session_forget_plans(session);
        machine_drop_routines(&model->machine);
    }
    Variant *variant = find_variant(session);
    int known = run->plans.count + run->compiles;
    statistics->was_planned = false;
    LaunchPlan *plan;
    if (!compile_variant(session, variant, !outputs, &plan)) {
        restart_executor(session);
        return false;
    }
    statistics->was_planned = plan;
    bool ok =
        !outputs || (plan ? model_run_plan(model, plan, outputs) : run_unplanned(session, outputs));
    statistics->is_profiling = has_profiled(session);
    variant->is_settled = variant->graph && !statistics->is_profiling;
    if (variant->is_settled && variant->state == PLAN_READY)
        model_offer_plan(model, &variant->plan);
    else
        model_withdraw_plan(model, &variant->plan);
    /* Each of the program's own calls is to have its record. */
    model->defers_next =
        statistics->is_profiling || run->calls.count < session->job.program->calls.count;
    if (run->plans.count + run->compiles > known) {
        vec_push(&session->kept, model->arguments.arena);
        model->arguments.arena = (Arena){0};
    }
    return ok;
}
