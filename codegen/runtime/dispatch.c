/* What becomes of a batch: one kernel, else a kernel for each operator, else the interpreter. */
#include "codegen/runtime/runner.h"

#include "analysis/weights.h"
#include "codegen/lower/lower.h"
#include "codegen/runtime/interpreter.h"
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
    bool ok = runner->coach.launch && launch->workload >= 0
                  ? runner->coach.launch(runner->coach.state, launch, diagnostic)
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

bool runner_bind(Runner *runner, const Batch *batch, Launch *launch)
{
    NodeId last = batch->members[batch->member_count - 1].node; /* a group has no line */
    bool ok = !batch_written_tensor(batch) || provide(runner, batch_written_tensor(batch), last);
    FOR_EACH (made, &launch->kernel.made)
        ok = ok && provide(runner, *made, last);
    launch_bind(launch);
    return ok;
}

static bool launch_now(Runner *runner, const Batch *batch, Launch *launch)
{
    const Audit *audit = runner->audit;
    bool ok = audit ? audit->launch(audit->state, batch, launch)
                    : runner_bind(runner, batch, launch) && runner_launch(runner, launch);
    kernel_free(&launch->kernel);
    return ok;
}

/* A tape cannot write to an argument, or its second run would see what the first had done. */
static bool record(Runner *runner, const Batch *batch, const Launch *launch)
{
    vec_push(&runner->tape.launches, *launch);
    return runner->tape.launches.count < TAPE_LIMIT &&
           (!batch_written_tensor(batch) || (batch->members->overload->written == 0 &&
                                             !batch_written_tensor(batch)->storage->bytes));
}

static bool is_deferred(const Runner *runner, const Batch *batch)
{
    return runner->tape_state == TAPE_RECORDING && !node_is_frozen(batch->graph, batch->node);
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

static bool run_apart(Runner *runner, const Batch *batch, const char *reason)
{
    bool ok = true;
    if (batch->node == batch->members->node) {
        context_note(batch->graph->context, &runner->interpreted, "%s", reason);
        double start = machine_clock_ms(runner->machine);
        ok = !is_deferred(runner, batch) && runner_interpret(runner, batch->members);
        if (ok && runner->is_profiled)
            charge(runner, batch->graph, batch->node, start)->is_interpreted = true;
        return ok;
    }
    for (int i = 0; ok && i < batch->member_count; i++) {
        Batch single = batch_of_member(batch->graph, &batch->members[i]);
        ok = runner_dispatch(runner, &single);
    }
    return ok;
}

bool runner_dispatch(Runner *runner, const Batch *batch)
{
    Machine *machine = runner->machine;
    if (batch_is_known(batch))
        return fill_on_host(runner, batch->members);
    int *variants = &runner_site(runner, batch->graph, batch->node)->variants;
    LowerOptions options = {machine->library,
                            node_is_frozen(batch->graph, batch->node) || *variants > VARIANT_LIMIT,
                            .is_for_gpu = machine->offload};
    Kernel kernel;
    Diagnostic reason = {0};
    if (!kernel_lower(batch, options, &kernel, &reason))
        return run_apart(runner, batch, reason.message);

    Launch launch;
    int known = machine->kernel_count;
    double start = clock_ms();
    const Coach *coach = &runner->coach;
    int workload = coach->schedule && !node_is_frozen(batch->graph, batch->node)
                       ? coach->schedule(coach->state, batch, &kernel)
                       : -1;
    if (!machine_prepare(machine, &kernel, &launch, runner->evaluator.diagnostic)) {
        kernel_free(&launch.kernel);
        return false;
    }
    launch.graph = batch->graph;
    launch.written = batch_written_tensor(batch);
    launch.workload = workload;
    *variants += coach->launch ? 0 : machine->kernel_count - known;
    machine->compile_ms += runner->tape_state == TAPE_RECORDING ? 0 : clock_ms() - start;
    return is_deferred(runner, batch) ? record(runner, batch, &launch)
                                      : launch_now(runner, batch, &launch);
}
