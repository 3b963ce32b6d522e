/* The findings and the timeline of a report, and the page that holds them. */
#include "viz/report.h"

#include "analysis/explain/fusion/fusion_findings.h"
#include "analysis/explain/fusion/kernels.h"
#include "analysis/explain/recompile/log_findings.h"
#include "analysis/explain/recompile/recompile_findings.h"
#include "ir/text/json.h"
#include "viz/paths.h"
#include "viz/report_run.h"

enum {
    TIMELINE_LIMIT = 500, /* of plans, and of stretches of calls */
    HISTORY_LIMIT = 8,
    HISTORY_BUDGET = 15000, /* of nodes written as text, past which no other plan is opened */
};

/* The build lists the bytes of these files. */
static const unsigned char frame[] = {
#include "viz/report.html.inc"
};
static const unsigned char style[] = {
#include "viz/report.css.inc"
};
static const unsigned char run_script[] = {
#include "viz/report_run.js.inc"
};
static const unsigned char script[] = {
#include "viz/report.js.inc"
};

typedef struct {
    const ViewInput *viewed;
    const char *stage;
    Context *context;
    const Run *run; /* or NULL */
    ReportSteps steps;
    cJSON *findings, *calls, *plans, *histories;
} Page;

/* Prints the answer to a question, and frees it. */
static void add_answer(Page *page, const char *title, Report *report)
{
    Screen screen = {.colored = true};
    report_print(report, &screen);
    report_free(report);
    cJSON *finding = json_append_object(page->findings);
    json_add_text(finding, "title", title);
    json_add_text(finding, "text", context_take(page->context, &screen.text));
}

static void add_log_answer(Page *page, const char *title, const Topic *question)
{
    Report report = {page->context, question, .colored = true};
    log_findings(page->viewed->log, &report);
    add_answer(page, title, &report);
}

static void add_run_answer(Page *page)
{
    Report report = {page->context, &recompile_topic, .colored = true};
    RecompileReport found;
    recompile_report(&found, page->run);
    recompile_findings(&found, &report);
    add_answer(page, "Recompiles", &report);
    recompile_report_free(&found);
}

static void add_kernels_answer(Page *page, const Job *job)
{
    Report report = {page->context, &fusion_topic, .colored = true, .input = job->input->source};
    KernelReport kernels;
    if (kernels_predict(&kernels, job, &(Diagnostic){0})) {
        kernels_findings(&kernels, &report);
        add_answer(page, "Fusion", &report);
    }
    kernels_report_free(&kernels);
}

/* A plan of a log may lack the stage, and then opens at its last step. */
static void add_steps(Page *page, PassHistory *history)
{
    Diagnostic ignored;
    int start = history_choose(history, page->stage, &ignored);
    start = start < 0 ? history->steps.count - 1 : start;
    cJSON_AddItemToArray(page->histories, report_steps_json(&page->steps, history, start));
}

/* The compilation that the options ask for, and what fused in it. */
static bool add_first_history(Page *page, Diagnostic *diagnostic)
{
    PassHistory history;
    bool ok = view_input_history(page->viewed, NULL, NULL, -1, &history, diagnostic);
    ok = ok && history_choose(&history, page->stage, diagnostic) >= 0;
    if (ok) {
        if (history_fusion(&history)) {
            Report report = {page->context, &fusion_topic, .colored = true};
            fusion_findings(history_fusion(&history), NULL, &report);
            add_answer(page, "Fusion", &report);
        }
        if (history_prediction(&history))
            add_kernels_answer(page, &history.job);
        add_steps(page, &history);
    }
    history_free(&history);
    return ok;
}

static bool is_first_history(const ViewInput *viewed, const Run *run, int plan)
{
    const Job *job = &run->plans.items[plan].job, *asked = &viewed->job;
    if (run->observed)
        return plan == viewed->plan;
    return job->input == asked->input && job->calls == asked->calls && job->level == asked->level;
}

/* The place of the plan's history among the report's, or -1 if it has none. */
static int add_history(Page *page, int plan)
{
    const Run *run = page->run;
    int place = cJSON_GetArraySize(page->histories);
    if (is_first_history(page->viewed, run, plan))
        return 0;
    if (run->observed ? page->viewed->plan < 0 : run->plans.items[plan].compiled_at < 0)
        return -1;
    if (place == HISTORY_LIMIT || page->steps.spent.text > HISTORY_BUDGET) {
        context_note(page->context, page->steps.notes,
                     "to keep the report small, later plans do not open: --plan N opens one");
        return -1;
    }
    PassHistory history;
    Diagnostic failure;
    bool ok = view_input_history(page->viewed, NULL, run, plan, &history, &failure);
    if (ok) {
        add_steps(page, &history);
    } else {
        context_note(page->context, page->steps.notes, "plan %d does not open: %s", plan,
                     failure.message);
    }
    history_free(&history);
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

static void add_plans(Page *page)
{
    const Run *run = page->run;
    for (int i = 0; i < MIN(run->plans.count, TIMELINE_LIMIT); i++) {
        const Plan *plan = &run->plans.items[i];
        cJSON *item = json_append_object(page->plans);
        Buffer title = {0};
        print_plan_title(run, plan, &title);
        json_add_text(item, "title", context_take(page->context, &title));
        json_add_text(item, "summary", plan->summary);
        const FailedGuard *guard = run_plan_cause(run, plan);
        json_add_text(item, "guard", guard ? guard->message : NULL);
        int history = add_history(page, i);
        if (history >= 0)
            cJSON_AddNumberToObject(item, "history", history);
    }
    if (run->plans.count > TIMELINE_LIMIT)
        context_note(page->context, page->steps.notes,
                     "the timeline has the first %d of %d compilations", TIMELINE_LIMIT,
                     run->plans.count);
}

/* Calls in a row that fared alike are one stretch. */
static void add_calls(Page *page)
{
    const Run *run = page->run;
    int end = 0;
    for (int stretches = 0; end < run->calls.count && stretches < TIMELINE_LIMIT; stretches++) {
        const CallRecord *first = &run->calls.items[end];
        const FailedGuard *guard = run_decisive_guard(run, first);
        cJSON *item = json_append_object(page->calls);
        cJSON_AddNumberToObject(item, "first", ++end);
        while (!first->compiles && end < run->calls.count &&
               run->calls.items[end].events == first->events)
            end++;
        cJSON_AddNumberToObject(item, "last", end);
        json_add_text(item, "event", event_name(first->events));
        json_add_text(item, "guard", guard ? guard->message : NULL);
    }
    if (end < run->calls.count)
        context_note(page->context, page->steps.notes, "the timeline has the first %d of %d calls",
                     end, run->calls.count);
}

static void add_run(Page *page)
{
    const ViewInput *viewed = page->viewed;
    Run own;
    Diagnostic failure;
    page->run = view_input_run(viewed, NULL, &own, &failure);
    if (page->run) {
        if (viewed->log && viewed->log->run.plans.count)
            add_log_answer(page, "Recompiles", &recompile_topic);
        else if (page->run->calls.count > 1)
            add_run_answer(page);
        if (viewed->log && viewed->log->breaks.count)
            add_log_answer(page, "Graph breaks", &breaks_topic);
        add_calls(page);
        add_plans(page);
    } else {
        context_note(page->context, page->steps.notes, "there is no timeline: %s", failure.message);
    }
    page->run = NULL;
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
    const char *rest = put_until((const char *)frame, "@STYLE@", out);
    buffer_puts(out, (const char *)style);
    rest = put_until(rest, "@DATA@", out);
    put_data(data, out);
    rest = put_until(rest, "@SCRIPT@", out);
    buffer_puts(out, (const char *)run_script);
    buffer_puts(out, (const char *)script);
    buffer_puts(out, rest);
}

bool report_write(const ViewInput *viewed, const char *stage, DrawOptions options, Buffer *out,
                  StringList *notes, Diagnostic *diagnostic)
{
    Page page = {viewed, stage};
    page.context = viewed->log ? viewed->log->context : viewed->job.input->context;
    cJSON *data = json_new_answer();
    json_add_text(data, "name", viewed->name);
    page.findings = cJSON_AddArrayToObject(data, "findings");
    page.calls = cJSON_AddArrayToObject(data, "calls");
    page.plans = cJSON_AddArrayToObject(data, "plans");
    page.histories = cJSON_AddArrayToObject(data, "histories");
    page.steps = (ReportSteps){options, notes, cJSON_AddArrayToObject(data, "texts")};

    bool has_graph = viewed->job.input || viewed->plan >= 0;
    bool ok = viewed->timeline ? report_add_run(viewed, stage, &page.steps, data, diagnostic)
                               : !has_graph || add_first_history(&page, diagnostic);
    if (ok && !viewed->timeline)
        add_run(&page);
    if (ok) {
        json_add_texts(data, "notes", notes);
        shorten_paths(data);
        put_page(data, out);
    }
    map_free(&page.steps.places);
    cJSON_Delete(data);
    return ok;
}
