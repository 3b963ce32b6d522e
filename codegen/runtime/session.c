#include "codegen/runtime/session.h"

#include "codegen/runtime/interpreter.h"
#include "codegen/symbols.h"

static bool supply_calls(Session *session)
{
    const Program *program = session->job.program;
    const Graph *graph = program->graph;
    FOR_EACH (call, &program->calls) {
        for (int i = 0; i < call->count; i++) {
            const char *name = value_name(graph, block_parameter(graph, graph->root, i));
            Datum argument = call->arguments[i];
            if (argument.kind == DATUM_TENSOR && !device_is_cpu(argument.tensor->device))
                context_note(graph->context, session->notes,
                             "tensors on %s are computed on the CPU", argument.tensor->device);
            if (!supply_argument(session->supply, argument, name, session->diagnostic))
                return false;
        }
    }
    return true;
}

static bool load_modules(Session *session)
{
    Machine *machine = &session->machine;
    Diagnostic missing = {0};
    if (!(machine->backend = backend_load(session->backend, session->diagnostic)))
        return false;
    if (!(machine->library = library_load(&missing)))
        context_note(session->job.input->context, session->notes,
                     "products and convolutions run as plain loops, since %s", missing.message);
    return true;
}

bool session_open(Session *session)
{
    Job *job = &session->job;
    session->runner = (Runner){job->input, &job->program->tensors, .supply = session->supply};
    if (!interpreter_check(job->input, session->diagnostic) || !supply_calls(session))
        return false;
    if (!session->backend)
        return true;
    double start = clock_ms();
    job->needs_data = true;
    if (!compilation_run(&session->compilation, job, STAGE_GUARDS, session->diagnostic) ||
        !load_modules(session))
        return false;
    graph_name_values(session->compilation.graph);
    session->runner.graph = session->compilation.graph;
    session->runner.machine = &session->machine;
    session->runner.leaves_sizes_open = settings_leave_sizes_open(&job->pipeline.settings, 0);
    session->machine.compile_ms += clock_ms() - start;
    return true;
}

bool session_run(Session *session, const Call *call)
{
    double start = clock_ms() - session_compile_ms(session);
    bool ran = runner_run(&session->runner, call->arguments, session->diagnostic);
    session->run_ms = clock_ms() - session_compile_ms(session) - start;
    return ran;
}

bool session_warm(Session *session, const Call *call)
{
    return session_run(session, call);
}

static int compare_times(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

bool session_time(Session *session, const Call *call, int64_t count, double *median_ms)
{
    double *times = NEW(double, count);
    bool ran = true;
    for (int64_t i = 0; ran && i < count; i++) {
        ran = session_run(session, call);
        times[i] = session->run_ms;
    }
    qsort(times, (size_t)count, sizeof *times, compare_times);
    *median_ms = (times[(count - 1) / 2] + times[count / 2]) / 2;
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
    compilation_free(&session->compilation);
    vec_free(&session->outputs);
}
