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

static void charge(Runner *runner, NodeId node, int kernel, double start)
{
    vec_extend(&runner->costs, runner->graph->nodes.count);
    NodeCost *cost = &runner->costs.items[node];
    *cost = (NodeCost){cost->ms + clock_ms() - start, cost->count + 1, kernel};
}

bool runner_launch(Runner *runner, Launch *launch)
{
    double start = runner->is_profiled ? clock_ms() : 0;
    bool ok = launch_run(runner->machine, launch, runner->graph, runner->evaluator.diagnostic);
    if (runner->is_profiled)
        charge(runner, launch->kernel.node, launch->kernel.number, start);
    return ok;
}

static bool provide(Runner *runner, const Tensor *tensor, NodeId node)
{
    if (heap_provide(&runner->heap, tensor, runner->evaluator.diagnostic))
        return true;
    runner->evaluator.diagnostic->position = node_position(runner->graph, node);
    return false;
}

static const Tensor *written_tensor(const Batch *batch)
{
    return batch->members->overload->written >= 0 ? batch->members->results[0].tensor : NULL;
}

static bool launch_now(Runner *runner, const Batch *batch, Launch *launch)
{
    bool ok = !written_tensor(batch) || provide(runner, written_tensor(batch), batch->node);
    FOR_EACH (made, &launch->kernel.made)
        ok = ok && provide(runner, *made, batch->node);
    launch_bind(launch);
    ok = ok && runner_launch(runner, launch);
    kernel_free(&launch->kernel);
    return ok;
}

/* A tape cannot write to an argument, or its second run would see what the first had done. */
static bool record(Runner *runner, const Batch *batch, const Launch *launch)
{
    vec_push(&runner->tape.launches, *launch);
    return runner->tape.launches.count < TAPE_LIMIT &&
           (!written_tensor(batch) ||
            (batch->members->overload->written == 0 && !written_tensor(batch)->storage->bytes));
}

static bool is_deferred(const Runner *runner, const Batch *batch)
{
    return runner->tape_state == TAPE_RECORDING && !node_is_frozen(runner->graph, batch->node);
}

static bool interpret(Runner *runner, const Member *member, bool is_work)
{
    Evaluator *evaluator = &runner->evaluator;
    NodeId node = evaluator->node;
    double start = clock_ms();
    evaluator->node = member->node;
    evaluator->overload = member->overload;
    memcpy(evaluator->arguments, member->arguments,
           sizeof(Datum) * (size_t)member->overload->parameter_count);
    bool ok = interpreter_fill(evaluator, &runner->heap, member->node);
    evaluator->node = node;
    if (is_work && runner->is_profiled)
        charge(runner, member->node, -1, start);
    return ok;
}

static bool fill_on_host(Runner *runner, const Member *member)
{
    const Tensor *result = member->results[0].tensor;
    bool is_known = member->overload->row->rule != RULE_FROM_DATA;
    if (!(is_known ? provide(runner, result, member->node) : interpret(runner, member, false)))
        return false;
    if (is_known)
        element_store(result->dtype, result->storage->bytes, 0, result->elements[0]);
    return true;
}

static bool run_apart(Runner *runner, const Batch *batch, const char *reason)
{
    bool ok = true;
    if (batch->node == batch->members->node) {
        context_note(runner->graph->context, &runner->interpreted, "%s", reason);
        return !is_deferred(runner, batch) && interpret(runner, batch->members, true);
    }
    for (int i = 0; ok && i < batch->member_count; i++) {
        Batch single = batch_of_member(runner->graph, &batch->members[i]);
        ok = runner_dispatch(runner, &single);
    }
    return ok;
}

bool runner_dispatch(Runner *runner, const Batch *batch)
{
    Machine *machine = runner->machine;
    if (batch_is_known(batch))
        return fill_on_host(runner, batch->members);
    vec_extend(&runner->variants, runner->graph->nodes.count);
    int32_t *variants = &runner->variants.items[batch->node];
    LowerOptions options = {machine->library, node_is_frozen(runner->graph, batch->node) ||
                                                  *variants > VARIANT_LIMIT};
    Kernel kernel;
    Diagnostic reason = {0};
    if (!kernel_lower(batch, options, &kernel, &reason))
        return run_apart(runner, batch, reason.message);

    Launch launch;
    int known = machine->kernel_count;
    double start = clock_ms();
    if (!machine_prepare(machine, &kernel, &launch, runner->evaluator.diagnostic)) {
        kernel_free(&launch.kernel);
        return false;
    }
    *variants += machine->kernel_count - known;
    machine->compile_ms += runner->tape_state == TAPE_RECORDING ? 0 : clock_ms() - start;
    return is_deferred(runner, batch) ? record(runner, batch, &launch)
                                      : launch_now(runner, batch, &launch);
}
