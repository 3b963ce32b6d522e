#include "analysis/explain/recompile/log_findings.h"

#include "analysis/explain/frames/frame_findings.h"
#include "analysis/explain/recompile/log_ranks.h"
#include "analysis/explain/recompile/log_recompiles.h"

static const char *why_unsure(const Log *log)
{
    if (log_has_channel(log, "trace"))
        return "It is a trace in which torch.compile compiled nothing.";
    if (log_has_channel(log, "jit"))
        return "No executor logs an optimised graph in it. Run again with "
               "PYTORCH_JIT_LOG_LEVEL=profiling_graph_executor_impl, for two calls or more.";
    return "A first compilation logs nothing, so either nothing did or the channel was off. To be "
           "sure, run again with TORCH_LOGS=recompiles,guards, or as irwhy recompile -- python "
           "your_script.py";
}

static void print_silence(const Log *log, Screen *screen)
{
    if (!log->shows_every_compile)
        screen_paragraph(screen, 0, STYLE_PLAIN, "%s cannot show whether anything recompiled. %s",
                         log->name, why_unsure(log));
    else if (log->gaps.count)
        screen_paragraph(screen, 0, STYLE_PLAIN,
                         "%s is incomplete, and what there is of it shows no recompilation.",
                         log->name);
    else
        screen_paragraph(screen, 0, STYLE_BOLD, "Nothing in %s was compiled twice.", log->name);
}

/* Such as generated code, or a warning alone. */
static bool lacks_dynamo(const Log *log)
{
    return !log->run.plans.count && !log->breaks.count && !log->limits.count &&
           !log->others.count && !log->shows_every_compile && !log_has_channel(log, "trace") &&
           !log_has_channel(log, "jit") && !log_has_channel(log, "explain");
}

void log_findings(Log *log, Report *report)
{
    static const struct {
        const Topic *topic;
        bool (*add)(const Log *log, Section model, Report *report);
        void (*print_silence)(const Log *log, Screen *screen);
    } parts[] = {{&recompile_topic, recompiles_add, print_silence},
                 {&breaks_topic, breaks_add, breaks_print_silence}};
    Buffer blameless[COUNT_OF(parts)] = {0};
    bool any[COUNT_OF(parts)] = {0}, has_failed = false;
    bool is_summed_up = report->summary.text.length && !log->gaps.count;
    report->input = source_from_text(log->context, log->name, "", 0);
    for (int process = 0; process <= log->others.count; process++) {
        Log *own = process ? &log->others.items[process - 1] : log;
        log_mark_decisive_guards(own);
        cJSON *json = report->facts ? log_add_facts(log, own, report->facts) : NULL;
        has_failed |= failures_add(
            own, (Section){.process = log->others.count ? own->process : NULL, .json = json},
            report);
        if (report->question == &recompile_topic)
            skips_remark(own, log->others.count ? own->process : NULL, &report->remarks);
        for (int i = 0; i < COUNT_OF(parts); i++) {
            Section model = {parts[i].topic, log->others.count ? own->process : NULL, .json = json};
            if ((json || report_wants(report, model.topic)) && parts[i].add(own, model, report))
                any[i] = true;
            else if (model.process)
                buffer_printf(&blameless[i], "%s%s", blameless[i].length ? ", " : "", own->process);
        }
    }
    bool is_mute = !report->question && lacks_dynamo(log);
    if (is_mute && !has_failed)
        screen_paragraph(
            &report_add_section(report, (Section){&recompile_topic})->opening, 0, STYLE_PLAIN,
            "%s cannot show whether anything recompiled or broke. For that: irwhy -- python your_script.py",
            log->name);
    /* After a failure, silence would read as an all-clear. */
    bool tells_silence = !has_failed && !is_mute && !is_summed_up;
    for (int i = 0; i < COUNT_OF(parts); i++) {
        if (!any[i] && tells_silence)
            parts[i].print_silence(log,
                                   &report_add_section(report, (Section){parts[i].topic})->opening);
        else if (blameless[i].length && report->question)
            screen_paragraph(&report->remarks, 0, STYLE_PLAIN, "The log shows none in %s.",
                             blameless[i].data);
        buffer_free(&blameless[i]);
    }
    report->differences = log->ranks;
    ranks_add(log, report);
}
