/* What becomes of a group: one kernel, else a kernel for each operator, else the interpreter. */
#include "codegen/runtime/runner.h"

#include "analysis/graph/weights.h"
#include "codegen/lower/lower.h"
#include "codegen/reference/interpreter.h"
#include "codegen/runtime/prepare.h"

enum {
    LAUNCH_LIMIT = 4096,
    /* A node that needs more kernels has sizes that change unforeseen, with a loop's counter say.
     */
    VARIANT_LIMIT = 2,
};

Site *runner_site(Runner *runner, const Graph *graph, NodeId node)
{
    uintptr_t key[] = {(uintptr_t)graph, (uintptr_t)node};
    MapEntry *entry = map_insert(&runner->site_numbers, key, sizeof key);
    if (!entry->number) {
        vec_push(&runner->sites, (Site){graph, node, .kernel = -1});
        entry->number = runner->sites.count;
    }
    return &runner->sites.items[entry->number - 1];
}

static Site *charge(Runner *runner, const Graph *graph, NodeId node, double start)
{
    double ms = machine_clock_ms(runner->machine) - start;
    Site *site = runner_site(runner, graph, node);
    site->ms += ms;
    site->count++;
    return site;
}

bool runner_watch(void *state, Launch *launch, Diagnostic *diagnostic)
{
    Runner *runner = state;
    const Dispatch *dispatch = launch->origin;
    bool is_on_trial = runner->tuning.launch && dispatch->workload >= 0;
    for (int i = 0; is_on_trial && i < launch->buffer_count; i++) {
        const KernelBuffer *buffer = &dispatch->kernel.buffers.items[i];
        if (buffer->is_written) /* the tuner looks at what it writes */
            buffer->storage->bytes =
                (char *)launch->arguments.buffers[i] - buffer->byte_offset.value;
    }
    double start = machine_clock_ms(runner->machine);
    bool ok = is_on_trial
                  ? runner->tuning.launch(runner->tuning.state, dispatch, launch, diagnostic)
                  : machine_launch(runner->machine, launch, 1, diagnostic);
    if (runner->is_profiled)
        charge(runner, dispatch->graph, dispatch->kernel.node, start)->kernel = launch->kernel;
    return ok;
}

bool runner_launch(Runner *runner, Dispatch *dispatch)
{
    LaunchPlan plan = {.runs_once = node_is_frozen(dispatch->graph, dispatch->kernel.node)};
    Planner planner = {&plan};
    planner_add_launch(&planner, &dispatch->kernel, dispatch->launch);
    bool ok = planner_finish(&planner) &&
              machine_run(runner->machine, &plan, runner->evaluator.diagnostic);
    launch_plan_free(&plan);
    return ok;
}

static bool provide(Runner *runner, const Tensor *tensor, NodeId node)
{
    if (heap_provide(&runner->heap, tensor, runner->evaluator.diagnostic))
        return true;
    runner->evaluator.diagnostic->position = node_position(runner->evaluator.graph, node);
    return false;
}

bool runner_bind(Runner *runner, const KernelOps *ops, const Dispatch *dispatch)
{
    NodeId last = ops->members[ops->member_count - 1].node; /* a group has no line */
    bool ok = true;
    for (int i = 0; ok && i < ops->member_count; i++) {
        const Tensor *written = member_written_tensor(&ops->members[i]);
        ok = !written || provide(runner, written, last);
    }
    FOR_EACH (made, &dispatch->kernel.made)
        ok = ok && provide(runner, *made, last);
    return ok;
}

static bool launch_now(Runner *runner, const KernelOps *ops, Dispatch *dispatch)
{
    const CheckHooks *check = runner->check;
    dispatch->launch.origin = dispatch;
    bool ok = check ? check->launch(check->state, ops, dispatch)
                    : runner_bind(runner, ops, dispatch) && runner_launch(runner, dispatch);
    kernel_free(&dispatch->kernel);
    return ok;
}

bool runner_give_up(Runner *runner, NodeId node, const char *cause)
{
    const Graph *graph = runner->evaluator.graph;
    return diagnose_at(runner->evaluator.diagnostic, node_position(graph, node), "%s %s",
                       node_op_name(graph, node), cause);
}

/* Only constants have bytes by now, and a write to one needs a copy in each run. */
static bool record(Runner *runner, const KernelOps *ops, const Dispatch *dispatch)
{
    Dispatch *kept = arena_copy(&runner->evaluator.arena, dispatch, sizeof *dispatch);
    kept->launch.origin = kept;
    vec_push(&runner->recorded, kept);
    planner_add_launch(&runner->planner, &kept->kernel, kept->launch);
    if (!runner->tuning.launch) /* a trial launches a kernel again, on the same inputs */
        vec_push(&runner->planner.kernels, &kept->kernel);
    if (runner->recorded.count >= LAUNCH_LIMIT)
        return runner_give_up(runner, ops->members->node,
                              "comes after more launches than a plan holds");
    for (const Member *member = ops->members; member < ops->members + ops->member_count; member++) {
        const Tensor *written = member_written_tensor(member);
        if (written && (member->overload->written > 0 || written->storage->bytes))
            return runner_give_up(runner, member->node,
                                  "writes to a constant or to an out= argument");
    }
    return true;
}

static bool is_deferred(const Runner *runner, const KernelOps *ops)
{
    return runner->is_recording && !node_is_frozen(ops->graph, ops->node);
}

bool runner_interpret(Runner *runner, const Member *member)
{
    Evaluator *evaluator = &runner->evaluator;
    NodeId node = evaluator->node;
    evaluator->node = member->node;
    evaluator->overload = member->overload;
    memcpy(evaluator->arguments, member->arguments,
           sizeof(Datum) * (size_t)member->overload->parameter_count);
    bool ok = interpreter_fill(evaluator, &runner->heap, member->node);
    evaluator->node = node;
    return ok;
}

/* Longs may be sizes, which the interpreter would fix. */
static bool fill_on_host(Runner *runner, const Member *member)
{
    const Tensor *result = member->results[0].tensor;
    bool is_known = result->dtype == DTYPE_LONG && result->elements;
    for (int64_t i = 0; is_known && i < tensor_numel(result).value; i++)
        is_known = datum_is_number(result->elements[i]);
    if (!is_known)
        return runner_interpret(runner, member);
    if (!provide(runner, result, member->node))
        return false;
    runner_store_numbers(runner, result);
    return true;
}

static bool run_apart(Runner *runner, const KernelOps *ops, const char *reason)
{
    bool ok = true;
    if (ops->node == ops->members->node) {
        context_note(ops->graph->context, &runner->interpreted, "%s", reason);
        double start = machine_clock_ms(runner->machine);
        ok = is_deferred(runner, ops)
                 ? diagnose_at(runner->evaluator.diagnostic, node_position(ops->graph, ops->node),
                               "%s", reason)
                 : runner_interpret(runner, ops->members);
        if (ok && runner->is_profiled)
            charge(runner, ops->graph, ops->node, start)->is_interpreted = true;
        return ok;
    }
    for (int i = 0; ok && i < ops->member_count; i++) {
        KernelOps single = kernel_ops_of_member(ops->graph, &ops->members[i]);
        ok = runner_dispatch(runner, &single);
    }
    return ok;
}

bool runner_dispatch(Runner *runner, const KernelOps *ops)
{
    Machine *machine = runner->machine;
    if (kernel_ops_is_known(ops))
        return fill_on_host(runner, ops->members);
    if (machine->only_plans && !is_deferred(runner, ops))
        return run_apart(runner, ops, "frozen work has no GPU to run on");
    int *variants = &runner_site(runner, ops->graph, ops->node)->variants;
    LowerOptions options = {machine->library,
                            node_is_frozen(ops->graph, ops->node) || *variants > VARIANT_LIMIT,
                            .is_for_gpu = machine->offload, runner->is_deterministic};
    Dispatch dispatch = {.graph = ops->graph, member_written_tensor(ops->members), -1};
    Kernel *kernel = &dispatch.kernel;
    Diagnostic reason = {0};
    IrscopeStatistics *statistics = &machine->statistics;
    statistics->lowerings++;
    if (!kernel_lower(ops, options, kernel, &reason))
        return run_apart(runner, ops, reason.message);

    int known = statistics->kernels;
    double start = clock_ms();
    const TuningHooks *tuning = &runner->tuning;
    /* The tuner watches no more than one tensor that is changed in place. */
    bool writes_last =
        !dispatch.written && member_written_tensor(&ops->members[ops->member_count - 1]);
    if (tuning->schedule && !node_is_frozen(ops->graph, ops->node) && !writes_last)
        dispatch.workload = tuning->schedule(tuning->state, ops, kernel);
    Arena *arena = is_deferred(runner, ops) ? &runner->planner.plan->arena : &kernel->arena;
    if (!launch_prepare(machine, ops->graph, kernel, arena, &dispatch.launch,
                        runner->evaluator.diagnostic) ||
        (!is_deferred(runner, ops) &&
         !launch_link(machine, &dispatch.launch, runner->evaluator.diagnostic))) {
        kernel_free(kernel);
        return false;
    }
    *variants += tuning->launch ? 0 : statistics->kernels - known;
    /* A call with no plan prepares its kernels every time, which its caller has to wait for. */
    statistics->compile_ms += statistics->kernels > known ? clock_ms() - start : 0;
    return is_deferred(runner, ops) ? record(runner, ops, &dispatch)
                                    : launch_now(runner, ops, &dispatch);
}
