#include "analysis/view/view_input.h"

static Job job_under(const ViewInput *viewed, const Settings *settings)
{
    Job job = viewed->job;
    if (settings)
        job.pipeline.settings = *settings;
    return job;
}

const Run *view_input_run(const ViewInput *viewed, const Settings *settings, Run *own,
                          Diagnostic *diagnostic)
{
    *own = (Run){0};
    if (viewed->log)
        return &viewed->log->run;
    Job job = job_under(viewed, settings);
    const Program *program = job.program;
    job.input = program->graph;
    job.calls = program->calls.items;
    job.call_count = program->calls.count;
    job.level = job.input == viewed->job.input ? job.level : 0;
    return run_replay(own, &job, diagnostic) ? own : NULL;
}

bool view_input_history(const ViewInput *viewed, const Settings *settings, const Run *run, int plan,
                        PassHistory *history, Diagnostic *diagnostic)
{
    Job job = job_under(viewed, settings);
    *history = (PassHistory){0};
    if (viewed->timeline) {
        history_of_logged(history, viewed->timeline, plan);
        return true;
    }
    if (viewed->plan >= 0) {
        plan = run ? plan : viewed->plan;
        return history_observe(history, viewed->log, plan, plan == viewed->plan ? &job : NULL,
                               diagnostic);
    }
    if (!job.input)
        return diagnose(diagnostic, "%s has no graph in it: rerun with TORCH_LOGS=graph_code",
                        viewed->name);
    if (run && run->observed)
        return diagnose(diagnostic,
                        "this is one graph of the log: without --graph, each compilation opens");
    return history_simulate(history, run ? &run->plans.items[plan].job : &job, viewed->providers,
                            diagnostic);
}
