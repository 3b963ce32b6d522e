/* Each kernel's work is interpreted and then launched, on the inputs that the kernels before it
 * gave. */
#include "codegen/runtime/blame.h"

#include "analysis/fusion/group.h"
#include "codegen/reference/data.h"
#include "codegen/runtime/costs.h"

typedef struct {
    Runner *runner;
    Culprit *culprit;
    Snapshots snapshots;
} Inspection;

/* Gives the interpreter's results, and leaves the kernel no help: a write in place is undone, and
 * what is to be made is spoilt. */
static bool interpret_first(Inspection *inspection, const KernelOps *ops, Dispatch *dispatch,
                            const Tensor **wanted)
{
    Runner *runner = inspection->runner;
    const Tensor **unwritten =
        ARENA_NEW(&runner->evaluator.arena, const Tensor *, ops->member_count);
    for (int i = 0; i < ops->member_count; i++) {
        const Tensor *written = member_written_tensor(&ops->members[i]);
        if (written && !(unwritten[i] = snapshot_take(&inspection->snapshots, written)))
            return runner_bind(runner, ops, dispatch);
    }
    for (int i = 0; i < ops->member_count; i++) {
        if (!runner_interpret(runner, &ops->members[i]))
            return false;
    }
    for (int i = 0; i < ops->result_count; i++) {
        if (ops->results[i].kind == DATUM_TENSOR)
            wanted[i] = snapshot_take(&inspection->snapshots, ops->results[i].tensor);
    }
    for (int i = 0; i < ops->member_count; i++) {
        if (unwritten[i])
            data_copy(member_written_tensor(&ops->members[i]), unwritten[i]);
    }
    if (!runner_bind(runner, ops, dispatch))
        return false;
    FOR_EACH (made, &dispatch->kernel.made)
        memset((*made)->storage->bytes, 0xff, (*made)->storage->size);
    return true;
}

static Culprit accuse(const KernelOps *ops, const Dispatch *dispatch, int result,
                      const char *difference)
{
    const Graph *graph = ops->graph;
    ValueId value = node_output(graph, ops->node, result);
    NodeId maker = value_maker(graph, value);
    const char *name = value_name(graph, value);
    Site site = {graph, ops->node, .kernel = dispatch->launch.kernel};
    return (Culprit){
        context_printf(graph->context, "%s (%s)", site_name(&site), site_operators(&site)),
        context_printf(graph->context, "in %%%s, %s", name ? name : "?", difference),
        node_source_place(graph, maker)};
}

static bool inspect_launch(void *state, const KernelOps *ops, Dispatch *dispatch)
{
    Inspection *inspection = state;
    Runner *runner = inspection->runner;
    Culprit *culprit = inspection->culprit;
    const Tensor **wanted = NEW(const Tensor *, ops->result_count);
    bool ran = (culprit->name ? runner_bind(runner, ops, dispatch)
                              : interpret_first(inspection, ops, dispatch, wanted)) &&
               runner_launch(runner, dispatch);
    for (int i = 0; ran && !culprit->name && i < ops->result_count; i++) {
        Buffer difference = {0};
        if (wanted[i] && !data_agree(ops->results[i].tensor, wanted[i], &difference))
            *culprit = accuse(ops, dispatch, i, difference.data);
        buffer_free(&difference);
    }
    snapshots_free(&inspection->snapshots);
    free(wanted);
    return ran;
}

bool blame_kernel(Session *session, const Call *call, Culprit *culprit)
{
    Runner *runner = &session->runner;
    Inspection inspection = {runner, culprit};
    CheckHooks check = {&inspection, .launch = inspect_launch};
    *culprit = (Culprit){0};
    runner->check = &check;
    bool ran = runner_run(runner, call->arguments, session->diagnostic);
    runner->check = NULL;
    heap_reset(&runner->heap);
    return ran;
}
