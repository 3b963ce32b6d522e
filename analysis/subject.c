#include "analysis/subject.h"

static Job job_under(const Subject *subject, const Settings *settings)
{
    Job job = subject->job;
    if (settings)
        job.pipeline.settings = *settings;
    return job;
}

const Run *subject_run(const Subject *subject, const Settings *settings, Run *own,
                       Diagnostic *diagnostic)
{
    *own = (Run){0};
    if (subject->log)
        return &subject->log->run;
    Job job = job_under(subject, settings);
    const Program *program = job.program;
    job.input = program->graph;
    job.calls = program->calls.items;
    job.call_count = program->calls.count;
    job.level = job.input == subject->job.input ? job.level : 0;
    return run_replay(own, &job, diagnostic) ? own : NULL;
}

bool subject_trace(const Subject *subject, const Settings *settings, const Run *run, int plan,
                   Trace *trace, Diagnostic *diagnostic)
{
    Job job = job_under(subject, settings);
    *trace = (Trace){0};
    if (subject->plan >= 0) {
        plan = run ? plan : subject->plan;
        return trace_observe(trace, subject->log, plan, plan == subject->plan ? &job : NULL,
                             diagnostic);
    }
    if (!job.input)
        return diagnose(diagnostic, "%s has no graph in it: rerun with TORCH_LOGS=graph_code",
                        subject->name);
    if (run && run->observed)
        return diagnose(diagnostic,
                        "a log's graphs are opened with --graph N: see irdump --list-graphs");
    return trace_simulate(trace, run ? &run->plans.items[plan].job : &job, subject->providers,
                          diagnostic);
}
