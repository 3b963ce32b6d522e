#include "codegen/runtime/session.h"

#include "analysis/compile/states.h"
#include "analysis/graph/effects.h"
#include "codegen/launch/offload.h"
#include "codegen/reference/interpreter.h"

static bool supply_calls(Session *session)
{
    const Program *program = session->job.program;
    const Graph *graph = program->graph;
    FOR_EACH (call, &program->calls) {
        for (int i = 0; i < call->count; i++) {
            ValueId input = block_parameter(graph, graph->root, i);
            bool needs_data = !session->only_prepares || !session_takes_input(session, i) ||
                              session_has_state(session, i);
            if (needs_data && value_use_count(graph, input) &&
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

/* Its decomposition counts too, as far as the names that it calls tell. */
static bool may_use_library(Context *context, const OpRow *row, int depth)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz0123456789_";
    bool may = row->flags & (OP_LIBRARY | OP_SORTS);
    for (const char *at = row->decomposition; depth && !may && at && *at; at++) {
        int length = (int)strspn(at, letters);
        const Operator *op =
            length && at[length] == '('
                ? operator_named(context, context_printf(context, "aten::%.*s", length, at))
                : NULL;
        for (int i = 0; op && !may && i < op->overload_count; i++)
            may = op->overloads[i].written < 0 &&
                  may_use_library(context, op->overloads[i].row, depth - 1);
        at += MAX(length - 1, 0);
    }
    return may;
}

/* Loading the library takes milliseconds, which a graph of plain kernels need not spend. */
static bool has_routines(const Graph *graph)
{
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        const Overload *overload = node_overload(graph, node);
        if (overload && may_use_library(graph->context, overload->row, 3))
            return true;
    }
    return false;
}

static bool load_modules(Session *session)
{
    Machine *machine = &session->model.machine;
    Diagnostic missing = {0};
    machine->cpu = session->cpu;
    machine->only_plans = session->absent_cuda;
    if (machine->only_plans)
        machine->offload = offload_open(session->absent_cuda, 0, false, session->diagnostic);
    if ((!machine->offload && !machine_open(machine, session->backend, session->modules,
                                            !session->avoids_cuda_graphs, session->diagnostic)) ||
        (machine->cpu && machine->backend && !machine_open_backend(machine, session->diagnostic)))
        return false;
    if (has_routines(session->job.input) &&
        !(machine->library =
              (machine->offload ? cuda_library_load : library_load)(session->modules, &missing)))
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
           !node_subgraph(graph, node) && !node_has_side_effects(graph, node) &&
           !node_written_input(graph, node) && !node_updated_inputs(graph, node) &&
           !may_write_unseen(graph, node);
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

static bool take_call(IrscopeModel *model, IrscopeOutputs *outputs)
{
    return session_bind(session_of(model)) && session_take_call(session_of(model), outputs);
}

bool session_open(Session *session)
{
    static const ModelOwner tool = {take_call};
    Job *job = &session->job;
    if (!session->model.owner)
        session->model =
            (IrscopeModel){&tool, session->diagnostic, .output_place = OUTPUTS_ON_HOST};
    if (!check_operators(session) || !supply_calls(session))
        return false;
    if (session->model.owner == &tool)
        states_mark(job->program, session->pruned ? session->pruned : job->program->graph);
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
    session->runner.machine = &session->model.machine;
    bool is_open = load_modules(session);
    job->lacks_library = !session->model.machine.library;
    job->lacks_cpu_library = session->model.machine.offload || job->lacks_library;
    is_open = is_open && run_begin_live(&session->run, job, session->diagnostic);
    session->model.machine.statistics.compile_ms += clock_ms() - start;
    return is_open;
}

void session_free(Session *session)
{
    runner_free(&session->runner);
    session_forget_plans(session);
    model_close(&session->model);
    run_free(&session->run);
    FOR_EACH (arena, &session->kept)
        arena_free(arena);
    vec_free(&session->kept);
    graph_free(session->pruned);
}
