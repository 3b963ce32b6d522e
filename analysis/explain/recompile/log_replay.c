/* A trace has the graph of a function's first compilation, and the inputs of each later one. That
 * is a sequence of calls for pt2, under which fixes can be tried. They count only if the trace
 * bears the replay out. */
#include "analysis/explain/recompile/log_evidence.h"
#include "analysis/explain/recompile/recompile_report.h"
#include "ir/text/read.h"
#include "ir/verify.h"

enum { CALL_LIMIT = 64 };

static const LoggedInput *find_input(const Log *log, const char *id, const char *placeholder)
{
    FOR_EACH (input, &log->inputs) {
        if (strcmp(input->id, id) == 0 && input->datum.kind == DATUM_TENSOR &&
            placeholder_names_source(placeholder, input->source))
            return input;
    }
    return NULL;
}

static bool add_call(const Log *log, const Plan *plan, Program *program)
{
    const Graph *graph = program->graph;
    int self = program_has_self(program), count = block_parameter_count(graph, graph->root) - self;
    int logged = 0;
    FOR_EACH (input, &log->inputs)
        logged += strcmp(input->id, plan->id) == 0 && input->datum.kind == DATUM_TENSOR;
    if (logged != count)
        return false; /* it took another path, which the graph does not have */
    Datum *arguments = ARENA_NEW(&log->context->arena, Datum, count);
    for (int i = 0; i < count; i++) {
        const LoggedInput *input = find_input(
            log, plan->id, value_name(graph, block_parameter(graph, graph->root, self + i)));
        if (!input)
            return false;
        arguments[i] = input->datum;
    }
    vec_push(&program->calls, (Call){count, arguments});
    return true;
}

static bool rebuild(const Log *log, UserSources *sources, const LogFunction *function,
                    Program *program)
{
    const Plan *first = &log->run.plans.items[function->plans.items[0]];
    Diagnostic ignored;
    Dump dump = {0};
    graph_read(log->context, log_graph_of(log, first), 1, &dump, &ignored);
    program->graph = dump.graph;
    dump.graph = NULL;
    dump_free(&dump);
    bool whole = program->graph && graph_verify_shape(program->graph, &ignored);
    FOR_EACH (index, &function->plans) {
        const Plan *plan = &log->run.plans.items[*index];
        whole = whole && plan->function == first->function &&
                (plan->refused || add_call(log, plan, program));
    }
    if (!whole)
        return false;
    /* The advice is to name the user's own variables. */
    FOR_EACH_OUTPUT (input, program->graph, block_head(program->graph, program->graph->root)) {
        const LoggedInput *logged = find_input(log, first->id, value_name(program->graph, input));
        if (logged)
            graph_value(program->graph, input)->name =
                plan_source_name(sources, first, logged->source);
    }
    return program_bind(program, &ignored);
}

static bool try_under(const Log *log, const Program *program, Tristate dynamic,
                      const LogFunction *function, FixList *fixes)
{
    Diagnostic ignored;
    Job job = job_for_program(program, pipeline_find("pt2", &ignored), 0);
    job.pipeline.settings.dynamic = dynamic;
    job.pipeline.settings.recompile_limit = CALL_LIMIT;
    job.call_count = program->calls.count;
    Run run;
    bool agrees = run_replay(&run, &job, &ignored) && replay_matches_log(&run, log, function);
    if (agrees) {
        RecompileReport report;
        recompile_report(&report, &run);
        /* One that does little would hide the advice on each cause. */
        if (report.fixes.count &&
            2 * report.fixes.items[0].after.compiles <= report.fixes.items[0].before.compiles) {
            Fix best = report.fixes.items[0];
            best.effect =
                context_printf(log->context, "Replayed under pt2, its %d compilations become %d",
                               best.before.compiles, best.after.compiles);
            vec_push(fixes, best);
        }
        recompile_report_free(&report);
    }
    run_free(&run);
    return agrees;
}

void log_function_replay(const Log *log, UserSources *sources, const LogFunction *function,
                         FixList *fixes)
{
    static const Tristate modes[] = {MAYBE, NO, YES};
    Program program = {0};
    FOR_EACH (cause, &function->causes) {
        if (!cause_is_about_shapes(cause))
            return;
    }
    if (function->cost.compiles && function->plans.count <= CALL_LIMIT &&
        first_graph_stands_for(log, function) && rebuild(log, sources, function, &program)) {
        for (int i = 0; i < COUNT_OF(modes) && !try_under(log, &program, modes[i], function, fixes);
             i++) {
        }
    }
    program_free(&program);
}
