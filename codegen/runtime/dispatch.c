/* What becomes of a group: one kernel, else a kernel for each operator, else the interpreter. */
#include "codegen/runtime/runner.h"

#include "analysis/graph/weights.h"
#include "codegen/lower/lower.h"
#include "codegen/reference/interpreter.h"
#include "ir/element.h"

enum {
    TAPE_LIMIT = 4096,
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

bool runner_launch(Runner *runner, Launch *launch)
{
    double start = runner->is_profiled ? machine_clock_ms(runner->machine) : 0;
    Diagnostic *diagnostic = runner->evaluator.diagnostic;
    bool ok = runner->tuning.launch && launch->workload >= 0
                  ? runner->tuning.launch(runner->tuning.state, launch, diagnostic)
                  : machine_run(runner->machine, launch, 1, diagnostic);
    if (runner->is_profiled)
        charge(runner, launch->graph, launch->kernel.node, start)->kernel = launch->kernel.number;
    return ok;
}

static bool provide(Runner *runner, const Tensor *tensor, NodeId node)
{
    if (heap_provide(&runner->heap, tensor, runner->evaluator.diagnostic))
        return true;
    runner->evaluator.diagnostic->position = node_position(runner->evaluator.graph, node);
    return false;
}

bool runner_bind(Runner *runner, const KernelOps *ops, Launch *launch)
{
    NodeId last = ops->members[ops->member_count - 1].node; /* a group has no line */
    bool ok =
        !kernel_ops_written_tensor(ops) || provide(runner, kernel_ops_written_tensor(ops), last);
    FOR_EACH (made, &launch->kernel.made)
        ok = ok && provide(runner, *made, last);
    launch_bind(launch);
    return ok;
}

static bool launch_now(Runner *runner, const KernelOps *ops, Launch *launch)
{
    const CheckHooks *check = runner->check;
    bool ok = check ? check->launch(check->state, ops, launch)
                    : runner_bind(runner, ops, launch) && runner_launch(runner, launch);
    kernel_free(&launch->kernel);
    return ok;
}

/* A tape cannot write to an argument, or its second run would see what the first had done. */
static bool record(Runner *runner, const KernelOps *ops, const Launch *launch)
{
    vec_push(&runner->tape.launches, *launch);
    return runner->tape.launches.count < TAPE_LIMIT &&
           (!kernel_ops_written_tensor(ops) || (ops->members->overload->written == 0 &&
                                                !kernel_ops_written_tensor(ops)->storage->bytes));
}

static bool is_deferred(const Runner *runner, const KernelOps *ops)
{
    return runner->tape_state == TAPE_RECORDING && !node_is_frozen(ops->graph, ops->node);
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

static bool fill_on_host(Runner *runner, const Member *member)
{
    const Tensor *result = member->results[0].tensor;
    bool is_known = member->overload->row->rule != RULE_FROM_DATA;
    if (!(is_known ? provide(runner, result, member->node) : runner_interpret(runner, member)))
        return false;
    if (is_known)
        element_store(result->dtype, result->storage->bytes, 0, result->elements[0]);
    return true;
}

static bool run_apart(Runner *runner, const KernelOps *ops, const char *reason)
{
    bool ok = true;
    if (ops->node == ops->members->node) {
        context_note(ops->graph->context, &runner->interpreted, "%s", reason);
        double start = machine_clock_ms(runner->machine);
        ok = !is_deferred(runner, ops) && runner_interpret(runner, ops->members);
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
    int *variants = &runner_site(runner, ops->graph, ops->node)->variants;
    LowerOptions options = {machine->library,
                            node_is_frozen(ops->graph, ops->node) || *variants > VARIANT_LIMIT,
                            .is_for_gpu = machine->offload};
    Kernel kernel;
    Diagnostic reason = {0};
    if (!kernel_lower(ops, options, &kernel, &reason))
        return run_apart(runner, ops, reason.message);

    Launch launch;
    int known = machine->kernel_count;
    double start = clock_ms();
    const TuningHooks *tuning = &runner->tuning;
    int workload = tuning->schedule && !node_is_frozen(ops->graph, ops->node)
                       ? tuning->schedule(tuning->state, ops, &kernel)
                       : -1;
    if (!machine_prepare(machine, &kernel, &launch, runner->evaluator.diagnostic)) {
        kernel_free(&launch.kernel);
        return false;
    }
    launch.graph = ops->graph;
    launch.written = kernel_ops_written_tensor(ops);
    launch.workload = workload;
    *variants += tuning->launch ? 0 : machine->kernel_count - known;
    machine->compile_ms += runner->tape_state == TAPE_RECORDING ? 0 : clock_ms() - start;
    return is_deferred(runner, ops) ? record(runner, ops, &launch)
                                    : launch_now(runner, ops, &launch);
}
