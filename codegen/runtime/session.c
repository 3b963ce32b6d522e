#include "codegen/runtime/session.h"

#include "analysis/graph/effects.h"
#include "codegen/loops/symbols.h"
#include "codegen/reference/interpreter.h"

static bool supply_calls(Session *session)
{
    const Program *program = session->job.program;
    const Graph *graph = program->graph;
    FOR_EACH (call, &program->calls) {
        for (int i = 0; i < call->count; i++) {
            ValueId input = block_parameter(graph, graph->root, i);
            if (value_use_count(graph, input) &&
                !input_data_argument(session->data, call->arguments[i], value_name(graph, input),
                                     session->diagnostic))
                return false;
        }
    }
    return true;
}

static void note_devices(const Session *session)
{
    FOR_EACH (call, &session->job.program->calls) {
        for (const Datum *each = call->arguments; each < call->arguments + call->count; each++) {
            if (each->kind == DATUM_TENSOR && !device_is_cpu(each->tensor->device))
                context_note(session->job.input->context, session->notes,
                             "tensors on %s are computed on the CPU; --backend cuda uses a GPU",
                             each->tensor->device);
        }
    }
}

/* Loading the library takes milliseconds, which a graph of plain kernels need not spend. */
static bool has_products(const Graph *graph)
{
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        const Overload *overload = node_overload(graph, node);
        if (overload && overload->row->flags & OP_LIBRARY)
            return true;
    }
    return false;
}

static bool load_modules(Session *session)
{
    Machine *machine = &session->machine;
    Diagnostic missing = {0};
    if (!machine_open(machine, session->backend, !session->avoids_cuda_graphs, session->diagnostic))
        return false;
    if (has_products(session->job.input) && !machine_load_library(machine, &missing))
        context_note(session->job.input->context, session->notes,
                     "products and convolutions run as plain loops, since %s", missing.message);
    return true;
}

/* With no row to go by, a last tensor may be an out= argument, and a batch norm may be training. */
static bool may_write_unseen(const Graph *graph, NodeId node)
{
    int count = node_input_count(graph, node);
    return !node_overload(graph, node) && node_kind(graph, node) == OP_OTHER && count > 1 &&
           (value_is_tensor(graph, node_input(graph, node, count - 1)) ||
            strstr(node_op_name(graph, node), "batch_norm"));
}

static bool is_dead(const Graph *graph, NodeId node)
{
    return !node_has_uses(graph, node) && !graph_node(graph, node)->first_block &&
           !node_has_side_effects(graph, node) && !node_written_input(graph, node) &&
           !node_updated_inputs(graph, node) && !may_write_unseen(graph, node);
}

/* The dce pass will not do: like PyTorch's, it keeps the operators that it does not know. */
static void prune(Graph *graph, BlockId block)
{
    FOR_EACH_NODE_REVERSED (node, graph, block) {
        FOR_EACH_BLOCK (inner, graph, node)
            prune(graph, inner);
        if (is_dead(graph, node))
            node_remove(graph, node);
    }
}

static bool check_operators(Session *session)
{
    if (interpreter_check(session->job.input, &(Diagnostic){0}))
        return true;
    session->job.input = session->pruned = graph_clone(session->job.input);
    prune(session->pruned, session->pruned->root);
    return interpreter_check(session->pruned, session->diagnostic);
}

bool session_open(Session *session)
{
    Job *job = &session->job;
    if (!check_operators(session) || !supply_calls(session))
        return false;
    session->runner = (Runner){job->input,
                               &job->program->tensors,
                               .data = session->data,
                               .no_grad = job->pipeline.settings.no_grad,
                               .progress = session->progress,
                               .tuning = session->tuning};
    if (!session->backend)
        return true;
    if (!backend_is_gpu(session->backend))
        note_devices(session);
    if (job->pipeline.settings.fast_math && job->pipeline.settings.fuser == FUSER_NATIVE)
        context_note(job->input->context, session->notes, FAST_MATH_NOTE);
    double start = clock_ms();
    job->needs_data = true;
    session->runner.machine = &session->machine;
    bool is_open = load_modules(session) && run_begin_live(&session->run, job, session->diagnostic);
    session->machine.compile_ms += clock_ms() - start;
    return is_open;
}

const Plan *session_plan(const Session *session)
{
    const Run *run = &session->run;
    int plan = run->calls.count ? vec_last(&run->calls).plan : -1;
    return plan >= 0 && run->plans.items[plan].graph ? &run->plans.items[plan] : NULL;
}

static bool choose_plan(Session *session, const Call *call)
{
    if (!session->backend)
        return true;
    double start = clock_ms();
    if (!run_take_call(&session->run, call))
        return false;
    const Settings *settings = &session->job.pipeline.settings;
    const Plan *plan = session_plan(session);
    Runner *runner = &session->runner;
    runner->graph = plan ? plan->graph : session->job.input;
    runner->run = plan && settings_executor(settings) == EXECUTOR_PROFILING ? &session->run : NULL;
    runner->plan = vec_last(&session->run.calls).plan;
    runner->opens_batch_only = settings->batch_only;
    runner->leaves_sizes_open = !plan || settings_leave_sizes_open(settings, plan->job.level);
    session->machine.compile_ms += clock_ms() - start;
    return true;
}

static bool run_plan(Session *session, const Call *call)
{
    const Machine *machine = &session->machine;
    double start = machine_clock_ms(machine) - machine->compile_ms;
    bool ran = runner_run(&session->runner, call->arguments, session->diagnostic);
    session->run_ms = machine_clock_ms(machine) - machine->compile_ms - start;
    return ran;
}

bool session_run(Session *session, const Call *call)
{
    return choose_plan(session, call) && run_plan(session, call);
}

static bool has_profiled(const Session *session)
{
    return session->backend && vec_last(&session->run.calls).events & EVENT_PROFILE;
}

/* The outermost plan is profiled on the call's types alone, so that needs no run. */
bool session_warm(Session *session, const Call *call)
{
    do {
        if (!choose_plan(session, call) || (!has_profiled(session) && !run_plan(session, call)))
            return false;
    } while (has_profiled(session));
    return true;
}

bool session_time(Session *session, const Call *call, int64_t count, double *median_ms)
{
    double *times = NEW(double, count);
    bool ran = true;
    for (int64_t i = 0; ran && i < count; i++) {
        progress_report(session->progress, "runs timed", i);
        ran = run_plan(session, call);
        times[i] = session->run_ms;
    }
    if (session->machine.offload && session->runner.tape_state != TAPE_READY)
        context_note(session->job.input->context, session->notes,
                     "the time includes copies to and from the GPU around each kernel, since the "
                     "call cannot be planned ahead or its plan does not fit there");
    *median_ms = timing_median(times, count);
    free(times);
    return ran;
}

bool session_collect(Session *session)
{
    session->outputs.count = 0;
    return runner_outputs(&session->runner, &session->outputs, session->diagnostic);
}

void session_free(Session *session)
{
    runner_free(&session->runner);
    machine_free(&session->machine);
    run_free(&session->run);
    graph_free(session->pruned);
    vec_free(&session->outputs);
}
