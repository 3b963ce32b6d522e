/* The findings and the timeline of a report, and the page that holds them. */
#include "viz/report.h"

#include "analysis/explain/fusion_print.h"
#include "analysis/explain/log_print.h"
#include "analysis/explain/recompile_print.h"
#include "ir/text/json.h"
#include "viz/paths.h"
#include "viz/report_steps.h"

enum {
    TIMELINE_LIMIT = 500, /* of plans, and of stretches of calls */
    TRACE_LIMIT = 8,
    TRACE_BUDGET = 15000, /* of nodes written as text, past which no other plan is opened */
};

/* The build lists the bytes of these files. */
static const unsigned char page[] = {
#include "viz/report.html.inc"
};
static const unsigned char style[] = {
#include "viz/report.css.inc"
};
static const unsigned char script[] = {
#include "viz/report.js.inc"
};

typedef struct {
    const Subject *subject;
    const char *stage;
    Context *context;
    const Run *run; /* or NULL */
    ReportSteps steps;
    cJSON *findings, *calls, *plans, *traces;
} Report;

/* Empties the screen. */
static void add_finding(Report *report, const char *title, Screen *screen)
{
    cJSON *finding = json_append_object(report->findings);
    json_add_text(finding, "title", title);
    json_add_text(finding, "text", buffer_text(&screen->text));
    buffer_free(&screen->text);
    *screen = (Screen){.colored = true};
}

static void add_log_findings(Report *report, Log *log)
{
    Screen screen = {.colored = true};
    LogReport found;
    log_report(&found, log);
    log_print_recompiles(&found, false, &screen);
    add_finding(report, "Recompiles", &screen);
    if (log->breaks.count) {
        log_print_breaks(&found, false, &screen);
        add_finding(report, "Graph breaks", &screen);
    }
    log_report_free(&found);
}

static void add_run_findings(Report *report)
{
    Screen screen = {.colored = true};
    RecompileReport found;
    recompile_report(&found, report->run);
    recompile_print(&found, false, &screen);
    add_finding(report, "Recompiles", &screen);
    recompile_report_free(&found);
}

/* A plan of a log may lack the stage, and then opens at its last step. */
static void add_steps(Report *report, Trace *trace)
{
    Diagnostic ignored;
    int start = trace_choose(trace, report->stage, &ignored);
    start = start < 0 ? trace->steps.count - 1 : start;
    cJSON_AddItemToArray(report->traces, report_steps_json(&report->steps, trace, start));
}

/* The compilation that the options ask for, and what fused in it. */
static bool add_first_trace(Report *report, Diagnostic *diagnostic)
{
    Trace trace;
    bool ok = subject_trace(report->subject, NULL, NULL, -1, &trace, diagnostic);
    ok = ok && trace_choose(&trace, report->stage, diagnostic) >= 0;
    if (ok) {
        Screen screen = {.colored = true};
        if (trace_fusion(&trace)) {
            fusion_print(trace_fusion(&trace), false, &screen);
            add_finding(report, "Fusion", &screen);
        }
        add_steps(report, &trace);
    }
    trace_free(&trace);
    return ok;
}

static bool is_first_trace(const Subject *subject, const Run *run, int plan)
{
    const Job *job = &run->plans.items[plan].job, *asked = &subject->job;
    if (run->observed)
        return plan == subject->plan;
    return job->input == asked->input && job->calls == asked->calls && job->level == asked->level;
}

/* The place of the plan's trace among the report's, or -1 if it has none. */
static int add_trace(Report *report, int plan)
{
    const Run *run = report->run;
    int place = cJSON_GetArraySize(report->traces);
    if (is_first_trace(report->subject, run, plan))
        return 0;
    if (run->observed ? report->subject->plan < 0 : run->plans.items[plan].compiled_at < 0)
        return -1;
    if (place == TRACE_LIMIT || report->steps.spent.text > TRACE_BUDGET) {
        context_note(report->context, report->steps.notes,
                     "to keep the report small, later plans do not open: --plan N opens one");
        return -1;
    }
    Trace trace;
    Diagnostic failure;
    bool ok = subject_trace(report->subject, NULL, run, plan, &trace, &failure);
    if (ok) {
        add_steps(report, &trace);
    } else {
        context_note(report->context, report->steps.notes, "plan %d does not open: %s", plan,
                     failure.message);
    }
    trace_free(&trace);
    return ok ? place : -1;
}

static void print_plan_title(const Run *run, const Plan *plan, Buffer *out)
{
    if (plan->id)
        buffer_printf(out, "%s %s", plan->id, plan->function ? plan->function : "");
    else
        buffer_printf(out, "Plan %d", (int)(plan - run->plans.items));
    if (plan->refused)
        buffer_puts(out, ", refused by the limit");
    else if (plan->seconds > 0)
        buffer_printf(out, ", %.2f s", plan->seconds);
    else if (!run->observed && plan->compiled_at >= 0)
        buffer_printf(out, ", compiled at call %d", plan->compiled_at + 1);
    else if (!run->observed)
        buffer_puts(out, ", not compiled");
}

static void add_plans(Report *report)
{
    const Run *run = report->run;
    for (int i = 0; i < MIN(run->plans.count, TIMELINE_LIMIT); i++) {
        const Plan *plan = &run->plans.items[i];
        cJSON *item = json_append_object(report->plans);
        Buffer title = {0};
        print_plan_title(run, plan, &title);
        json_add_text(item, "title", context_take(report->context, &title));
        json_add_text(item, "summary", plan->summary);
        const FailedGuard *guard = run_plan_cause(run, plan);
        json_add_text(item, "guard", guard ? guard->message : NULL);
        int trace = add_trace(report, i);
        if (trace >= 0)
            cJSON_AddNumberToObject(item, "trace", trace);
    }
    if (run->plans.count > TIMELINE_LIMIT)
        context_note(report->context, report->steps.notes,
                     "the timeline has the first %d of %d compilations", TIMELINE_LIMIT,
                     run->plans.count);
}

/* Calls in a row that fared alike are one stretch. */
static void add_calls(Report *report)
{
    const Run *run = report->run;
    int end = 0;
    for (int stretches = 0; end < run->calls.count && stretches < TIMELINE_LIMIT; stretches++) {
        const CallRecord *first = &run->calls.items[end];
        const FailedGuard *guard = run_decisive_guard(run, first);
        cJSON *item = json_append_object(report->calls);
        cJSON_AddNumberToObject(item, "first", ++end);
        while (!first->compiles && end < run->calls.count &&
               run->calls.items[end].events == first->events)
            end++;
        cJSON_AddNumberToObject(item, "last", end);
        json_add_text(item, "event", event_name(first->events));
        json_add_text(item, "guard", guard ? guard->message : NULL);
    }
    if (end < run->calls.count)
        context_note(report->context, report->steps.notes,
                     "the timeline has the first %d of %d calls", end, run->calls.count);
}

static void add_run(Report *report)
{
    const Subject *subject = report->subject;
    Run own;
    Diagnostic failure;
    report->run = subject_run(subject, NULL, &own, &failure);
    if (report->run) {
        if (subject->log && subject->log->run.plans.count)
            add_log_findings(report, subject->log);
        else if (report->run->calls.count > 1)
            add_run_findings(report);
        add_calls(report);
        add_plans(report);
    } else {
        context_note(report->context, report->steps.notes, "there is no timeline: %s",
                     failure.message);
    }
    report->run = NULL;
    run_free(&own);
}

static void shorten_paths(cJSON *item)
{
    if (cJSON_IsString(item)) {
        Buffer text = {0};
        paths_shorten(item->valuestring, &text);
        if (!cJSON_SetValuestring(item, buffer_text(&text)))
            memory_exhausted();
        buffer_free(&text);
    }
    for (cJSON *child = item->child; child; child = child->next)
        shorten_paths(child);
}

/* With no "<" in it, nothing in the data can end its element or open a comment. */
static void put_data(const cJSON *data, Buffer *out)
{
    char *text = cJSON_PrintUnformatted(data);
    if (!text)
        memory_exhausted();
    for (const char *at = text; *at; at++) {
        if (*at == '<')
            buffer_puts(out, "\\u003c");
        else
            buffer_putc(out, *at);
    }
    cJSON_free(text);
}

/* Copies the page up to a slot, and gives what follows the slot. */
static const char *put_until(const char *rest, const char *slot, Buffer *out)
{
    const char *found = strstr(rest, slot);
    buffer_append(out, rest, (size_t)(found - rest));
    return found + strlen(slot);
}

static void put_page(const cJSON *data, Buffer *out)
{
    const char *rest = put_until((const char *)page, "@STYLE@", out);
    buffer_puts(out, (const char *)style);
    rest = put_until(rest, "@DATA@", out);
    put_data(data, out);
    rest = put_until(rest, "@SCRIPT@", out);
    buffer_puts(out, (const char *)script);
    buffer_puts(out, rest);
}

bool report_write(const Subject *subject, const char *stage, DrawOptions options, Buffer *out,
                  StringList *notes, Diagnostic *diagnostic)
{
    Report report = {subject, stage};
    report.context = subject->log ? subject->log->context : subject->job.input->context;
    cJSON *data = json_new_answer();
    json_add_text(data, "name", subject->name);
    report.findings = cJSON_AddArrayToObject(data, "findings");
    report.calls = cJSON_AddArrayToObject(data, "calls");
    report.plans = cJSON_AddArrayToObject(data, "plans");
    report.traces = cJSON_AddArrayToObject(data, "traces");
    report.steps = (ReportSteps){options, notes, cJSON_AddArrayToObject(data, "texts")};

    bool has_graph = subject->job.input || subject->plan >= 0;
    bool ok = !has_graph || add_first_trace(&report, diagnostic);
    if (ok) {
        add_run(&report);
        json_add_texts(data, "notes", notes);
        shorten_paths(data);
        put_page(data, out);
    }
    map_free(&report.steps.places);
    cJSON_Delete(data);
    return ok;
}
