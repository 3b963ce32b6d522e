#include "analysis/explain/recompile/log_findings.h"

#include "ir/text/json.h"

enum { REPLAYED_FUNCTIONS = 4 };

static void print_function(Context *context, const LogFunction *function, Screen *screen)
{
    Buffer text = {0};
    const char *place = words_place(context, function->location, "");
    buffer_printf(&text, *place ? "%s%s (%s)" : "%s%s",
                  words_place(context, function->caller, " calls "), function->name, place);
    buffer_puts(&text, function->caller ? ", which" : "");
    int compiles =
        function->limit ? MAX(function->compiles, function->limit->limit) : function->cost.compiles;
    buffer_printf(&text,
                  function->limit ? " compiled %d times"
                  : compiles == 1 ? " recompiled once"
                                  : " recompiled %d times",
                  compiles);
    double seconds = function->cost.seconds;
    if (seconds > 0)
        buffer_printf(&text, seconds < 1 ? ", losing %.2f s" : ", losing %.1f s", seconds);
    if (function->limit)
        buffer_printf(&text, "%s and hit the limit: new variants now run uncompiled",
                      seconds > 0 ? "," : "");
    screen_paragraph(screen, 0, function->limit ? STYLE_BAD : STYLE_BOLD, "%s", text.data);
    buffer_free(&text);
    if (function->optional)
        screen_paragraph(
            screen, 0, STYLE_PLAIN,
            "It serves calls where %s is None and calls where it is not, and each kind has its own graphs.",
            python_source_tidy(context, function->optional->input));
}

static void describe(const Log *log, const LogFunction *function, const LogCause *cause,
                     Finding *finding)
{
    const FailedGuard *first = cause->guards.items[0];
    Cost cost = cause->cost;
    story_tell(log, cause, finding);
    finding->key = guard_kind_key(first->kind);
    finding->raw = first->raw;
    if (function->causes.count > 1 && cost.compiles)
        finding->extent =
            context_printf(log->context, cost.seconds > 0 ? "%d of them, %.2f s" : "%d of them",
                           cost.compiles, cost.seconds);
    if (cause->resumed && cause->resumed < cause->guards.count)
        vec_push(
            &finding->details,
            context_printf(
                log->context,
                "Graph breaks multiply it: %d of its %d are in the frames that resume %s. See irwhy breaks.",
                cause->resumed, cause->guards.count, function->name));
    cJSON *record = finding_add_record(finding);
    json_add_text(record, "input", first->input);
    json_add_text(record, "function", function->name);
    cJSON_AddNumberToObject(record, "compiles", cost.compiles);
}

/* A section like `model` for each function that recompiled. False if none did. */
static bool add_recompiles(const Log *log, Section model, Report *report)
{
    LogFunctions functions = log_functions(log);
    int count = 0;
    FOR_EACH (function, &functions) {
        if (!function->cost.compiles && !function->causes.count)
            continue;
        model.function = function->name;
        model.cost = function->cost;
        Section *section = report_add_section(report, model);
        print_function(log->context, function, &section->opening);
        FOR_EACH (cause, &function->causes)
            describe(
                log, function, cause,
                report_add(report, (Finding){section, .cost = cause->cost, cause->guards.count}));
        if (!function->causes.count)
            report_add(
                report,
                (Finding){section, .cost = function->cost,
                          .message =
                              "The log gives no reason. Run again with TORCH_LOGS=recompiles.",
                          .records = cJSON_CreateArray()});
        if (count++ < REPLAYED_FUNCTIONS)
            log_function_replay(log, function, &section->fixes);
    }
    log_functions_free(&functions);
    return count;
}

static bool add_breaks(const Log *log, Section model, Report *report)
{
    if (log->breaks.count)
        breaks_add(log, report_add_section(report, model), report);
    return log->breaks.count;
}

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

void log_findings(Log *log, Report *report)
{
    static const struct {
        const Topic *topic;
        bool (*add)(const Log *log, Section model, Report *report);
        void (*print_silence)(const Log *log, Screen *screen);
    } parts[] = {{&recompile_topic, add_recompiles, print_silence},
                 {&breaks_topic, add_breaks, breaks_print_silence}};
    Buffer blameless[COUNT_OF(parts)] = {0};
    bool any[COUNT_OF(parts)] = {0};
    for (int process = 0; process <= log->others.count; process++) {
        Log *own = process ? &log->others.items[process - 1] : log;
        log_mark_decisive_guards(own);
        cJSON *json = report->facts ? log_add_facts(log, own, report->facts) : NULL;
        for (int i = 0; i < COUNT_OF(parts); i++) {
            Section model = {parts[i].topic, log->others.count ? own->process : NULL, .json = json};
            if ((json || report_wants(report, model.topic)) && parts[i].add(own, model, report))
                any[i] = true;
            else if (model.process)
                buffer_printf(&blameless[i], "%s%s", blameless[i].length ? ", " : "", own->process);
        }
    }
    for (int i = 0; i < COUNT_OF(parts); i++) {
        if (!any[i])
            parts[i].print_silence(log,
                                   &report_add_section(report, (Section){parts[i].topic})->opening);
        else if (blameless[i].length && report->question)
            screen_paragraph(&report->remarks, 0, STYLE_PLAIN, "The log shows none in %s.",
                             blameless[i].data);
        buffer_free(&blameless[i]);
    }
    report->differences = log->ranks;
    report->input = source_from_text(log->context, log->name, "", 0);
}
