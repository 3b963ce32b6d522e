#include "analysis/explain/recompile/recompile_findings.h"

#include "ir/text/json.h"

enum { CALLS_COLUMN = 14, EVENT_COLUMN = 10, TIMELINE_LEAST_ROOM = 4 };

const char *event_name(CallEvents event)
{
    return event & EVENT_LIMIT      ? "limit"
           : event & EVENT_COMPILE  ? "compile"
           : event & EVENT_PROFILE  ? "profile"
           : event & EVENT_FALLBACK ? "fallback"
                                    : "hit";
}

static void print_headline(const RecompileReport *report, Screen *screen)
{
    const Run *run = report->run;
    Buffer text = {0};
    buffer_count(&text, run->calls.count, "call");
    buffer_puts(&text, run->calls.count == 1 ? " makes " : " make ");
    buffer_count(&text, run->compiles, "compilation");
    if (report->limited_calls)
        buffer_printf(&text, ", and reach the limit at call %d: %d run unoptimised",
                      report->first_limited_call + 1, report->limited_calls);
    else if (!report->causes.count)
        buffer_puts(&text, ", and no guard fails");
    screen_printf(screen, STYLE_BOLD, "%s", buffer_text(&text));
    screen_printf(screen, STYLE_PLAIN, " (pipeline %s)", run->job.pipeline.name);
    screen_newline(screen);
    buffer_free(&text);
}

/* "2 compilations, from call 4. Growth: ..." */
static const char *detail_of(Context *context, const RecompileCause *cause)
{
    static const char *const outlooks[] = {
        [OUTLOOK_UNKNOWN] = "",
        [OUTLOOK_BOUNDED] = ". One-off: there are few such values",
        [OUTLOOK_SETTLES] = ". Warm-up: new values reuse what is compiled",
        [OUTLOOK_GROWS] = ". Growth: each new value compiles again",
        [OUTLOOK_LIMITED] = ". Growth: new values reach the limit, and run unoptimised"};
    Buffer text = {0};
    if (cause->cost.compiles || !cause->cost.uncompiled)
        buffer_count(&text, cause->cost.compiles, "compilation");
    if (cause->cost.uncompiled) {
        buffer_puts(&text, text.length ? " and " : "");
        buffer_count(&text, cause->cost.uncompiled, "unoptimised call");
    }
    buffer_printf(&text, ", from call %d%s", cause->first_call + 1, outlooks[cause->outlook]);
    bool is_unsettled = cause->outlook == OUTLOOK_SETTLES && cause->compiles_to_come;
    buffer_printf(&text, is_unsettled ? ", after %d more." : ".", cause->compiles_to_come);
    return context_take(context, &text);
}

static void add_cause(const RecompileCause *cause, Section *section, Report *report)
{
    static const char *const outlooks[] = {NULL, "one-off", "warm-up", "growth", "growth"};
    Finding *finding = report_add(
        report, (Finding){section, .cost = cause->cost, .key = guard_kind_key(cause->guard->kind),
                          cause->headline, .line = {cause->guard->location}});
    vec_push(&finding->details, detail_of(report->context, cause));
    cJSON *record = finding_add_record(finding);
    json_add_text(record, "input", cause->guard->input);
    json_add_text(record, "outlook", outlooks[cause->outlook]);
    cJSON_AddNumberToObject(record, "compiles", cause->cost.compiles);
}

static bool is_eventful(const CallRecord *record)
{
    return record->events & (EVENT_PROFILE | EVENT_COMPILE);
}

static void print_detail(const RecompileReport *report, int call, Buffer *out)
{
    const Run *run = report->run;
    const CallRecord *record = &run->calls.items[call];
    const FailedGuard *guard = run_decisive_guard(run, record);
    bool is_news = !is_eventful(record);
    FOR_EACH (plan, &run->plans) {
        is_news |= plan->first_call == call;
        if (plan->compiled_at == call && !out->length)
            buffer_printf(out, "plan %d, for %s", (int)(plan - run->plans.items), plan->summary);
    }
    if (record->compiles > 1)
        buffer_printf(out, ", and %d more", record->compiles - 1);
    if (guard && is_news)
        buffer_printf(out, "%s%s", out->length ? ": " : "", guard->message);
}

/* Calls that change nothing are counted, whatever their order. Gives the first call after them. */
static int print_steady(const Run *run, int first, int end, Buffer *label, Buffer *detail)
{
    static const CallEvents kinds[] = {0, EVENT_FALLBACK, EVENT_LIMIT};
    int counts[COUNT_OF(kinds)] = {0}, call = first;
    for (; call < end && !is_eventful(&run->calls.items[call]); call++) {
        CallEvents events = run->calls.items[call].events;
        counts[events & EVENT_LIMIT ? 2 : events & EVENT_FALLBACK ? 1 : 0]++;
    }
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        if (counts[i] == call - first)
            buffer_puts(label, event_name(kinds[i]));
        else if (counts[i])
            buffer_printf(detail, "%s%d %s", detail->length ? ", " : "", counts[i],
                          event_name(kinds[i]));
    }
    return call;
}

/* Prints the line of one call, or of a steady stretch, and gives the call after it. */
static int print_step(const RecompileReport *report, int first, bool all, Screen *screen)
{
    const Run *run = report->run;
    const CallRecord *record = &run->calls.items[first];
    Buffer calls = {0}, label = {0}, detail = {0};
    int next = first + 1;
    if (is_eventful(record) || (report->limited_calls && first == report->first_limited_call)) {
        buffer_puts(&label, event_name(record->events));
        print_detail(report, first, &detail);
    } else {
        bool before_limit = report->limited_calls && first < report->first_limited_call;
        next =
            print_steady(run, first, before_limit ? report->first_limited_call : run->calls.count,
                         &label, &detail);
    }
    buffer_printf(&calls, next > first + 1 ? "calls %d-%d" : "call %d", first + 1, next);
    screen_printf(screen, STYLE_PLAIN, "%-*s ", CALLS_COLUMN - 1, buffer_text(&calls));
    screen_printf(screen,
                  record->events & EVENT_LIMIT ? STYLE_BAD
                  : is_eventful(record)        ? STYLE_NOTE
                                               : STYLE_DIM,
                  "%-*s", detail.length && label.length ? EVENT_COLUMN : 0, buffer_text(&label));
    screen_clipped(screen, STYLE_PLAIN, buffer_text(&detail),
                   all ? SIZE_MAX
                       : SCREEN_WIDTH - EVENT_COLUMN - MAX(calls.length + 1, CALLS_COLUMN));
    screen_newline(screen);
    buffer_free(&calls);
    buffer_free(&label);
    buffer_free(&detail);
    return next;
}

static void print_timeline(const RecompileReport *report, int room, Screen *screen)
{
    const Run *run = report->run;
    int call = 0, compiles = run->compiles;
    for (int line = 1; call < run->calls.count && line < room; line++) {
        compiles -= run->calls.items[call].compiles;
        call = print_step(report, call, room == ROOM_FOR_ALL, screen);
    }
    if (call < run->calls.count)
        screen_paragraph(screen, 0, STYLE_DIM, "... %s from call %d on (--all shows the rest)",
                         compiles
                             ? words_count(run->job.input->context, compiles, "more compilation")
                             : "no more compilations",
                         call + 1);
}

static void print_plan(const Run *run, const Plan *plan, Screen *screen)
{
    screen_printf(screen, STYLE_PLAIN, "plan %d, for %s", (int)(plan - run->plans.items),
                  plan->summary);
    if (plan->parent >= 0)
        screen_printf(screen, STYLE_PLAIN, ", under plan %d", plan->parent);
    if (plan->compiled_at >= 0)
        screen_printf(screen, STYLE_PLAIN, ", compiled at call %d", plan->compiled_at + 1);
    else
        screen_printf(screen, STYLE_PLAIN, ", not compiled");
    screen_newline(screen);
    FOR_EACH (symbol, &plan->symbols)
        screen_paragraph(screen, 2, STYLE_PLAIN,
                         symbol->fixed ? "%s is %s, fixed to %lld%s%s" : "%s is %s", symbol->name,
                         symbol->born, (long long)symbol->value, symbol->fixed_at ? " by " : "",
                         words_place(run->job.input->context, symbol->fixed_at, ""));
}

static void list_calls(const void *analysis, int room, Screen *screen)
{
    const RecompileReport *report = analysis;
    print_timeline(report, room, screen);
    if (room != ROOM_FOR_ALL)
        return;
    screen_newline(screen);
    FOR_EACH (plan, &report->run->plans)
        print_plan(report->run, plan, screen);
}

void recompile_findings(const RecompileReport *recompiles, Report *report)
{
    const Run *run = recompiles->run;
    Section *section = report_add_section(
        report, (Section){&recompile_topic,
                          .cost = {recompiles->limited_calls, .compiles = run->compiles - 1},
                          .is_compact = true});
    print_headline(recompiles, &section->opening);
    FOR_EACH (cause, &recompiles->causes)
        add_cause(cause, section, report);
    FOR_EACH (fix, &recompiles->fixes)
        vec_push(&section->fixes, *fix);
    if (report->facts)
        run_add_facts(run, report->facts);
    report->input = run->job.input->source;
    report->listing = (Listing){list_calls, recompiles, TIMELINE_LEAST_ROOM};
}
