#include "analysis/explain/recompile/recompile_print.h"

#include "analysis/explain/user_source.h"

enum { SHOWN_CAUSES = 3, SHOWN_FIXES = 2, CALLS_COLUMN = 14, EVENT_COLUMN = 10 };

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

static void print_outlook(const RecompileCause *cause, Buffer *out)
{
    switch (cause->outlook) {
    case OUTLOOK_BOUNDED:
        buffer_puts(out, " One-off: there are few such values.");
        break;
    case OUTLOOK_SETTLES:
        buffer_puts(out, " Warm-up: new values reuse what is compiled");
        if (cause->compiles_to_come)
            buffer_printf(out, ", after %d more", cause->compiles_to_come);
        buffer_putc(out, '.');
        break;
    case OUTLOOK_GROWS:
        buffer_puts(out, " Growth: each new value compiles again.");
        break;
    case OUTLOOK_LIMITED:
        buffer_puts(out, " Growth: new values reach the limit, and run unoptimised.");
        break;
    case OUTLOOK_UNKNOWN:
        break;
    }
}

static void print_cause(const Run *run, const RecompileCause *cause, Screen *screen)
{
    const FailedGuard *guard = cause->guard;
    Buffer text = {0};
    location_print(guard->location, &text);
    screen_paragraph(screen, 0, STYLE_BOLD, "%s%s%s  [%s]", buffer_text(&text),
                     text.length ? "  " : "", cause->headline, guard_kind_key(guard->kind));
    UserSources sources = {run->job.input->context, run->job.input->source};
    user_source_print(&sources, guard->location, screen);
    user_sources_free(&sources);

    buffer_truncate(&text, 0);
    if (cause->compiles || !cause->limited_calls)
        buffer_count(&text, cause->compiles, "compilation");
    if (cause->limited_calls) {
        buffer_puts(&text, text.length ? " and " : "");
        buffer_count(&text, cause->limited_calls, "unoptimised call");
    }
    buffer_printf(&text, ", from call %d.", cause->first_call + 1);
    print_outlook(cause, &text);
    screen_paragraph(screen, 2, STYLE_PLAIN, "%s", buffer_text(&text));
    buffer_free(&text);
}

void recompile_print_effect(const RecompileReport *report, const RecompileFix *fix, Buffer *out)
{
    if (fix->call_count < report->run->calls.count)
        buffer_printf(out, "In the first %d calls, ", fix->call_count);
    if (fix->before == fix->after) {
        buffer_printf(out, "%d unoptimised calls become %d", fix->limited_before,
                      fix->limited_after);
        return;
    }
    buffer_count(out, fix->before, "compilation");
    buffer_printf(out, " become%s %d", fix->before == 1 ? "s" : "", fix->after);
    if (fix->limited_before && !fix->limited_after)
        buffer_puts(out, ", within the limit");
    else if (fix->limited_before)
        buffer_printf(out, ", and %d unoptimised calls %d", fix->limited_before,
                      fix->limited_after);
}

static void print_fix(const RecompileReport *report, const RecompileFix *fix, Screen *screen)
{
    Buffer effect = {0};
    recompile_print_effect(report, fix, &effect);
    screen_paragraph(screen, 0, STYLE_GOOD, "Fix, verified: %s. %s.", fix->advice,
                     buffer_text(&effect));
    screen_code(screen, 4, fix->python);
    buffer_free(&effect);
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

static void print_timeline(const RecompileReport *report, bool all, Screen *screen)
{
    const Run *run = report->run;
    int call = 0, compiles = run->compiles;
    for (int room = SCREEN_HEIGHT - 2 - screen_height(screen);
         call < run->calls.count && (all || room > 0); room--) {
        compiles -= run->calls.items[call].compiles;
        call = print_step(report, call, all, screen);
    }
    if (call < run->calls.count) {
        Buffer rest = {0};
        if (compiles)
            buffer_count(&rest, compiles, "more compilation");
        else
            buffer_puts(&rest, "no more compilations");
        screen_paragraph(screen, 0, STYLE_DIM, "... %s from call %d on (--all shows the rest)",
                         buffer_text(&rest), call + 1);
        buffer_free(&rest);
    }
}

static void print_symbol(const PlanSymbol *symbol, Screen *screen)
{
    Buffer text = {0};
    buffer_printf(&text, "%s is %s", symbol->name, symbol->born);
    if (symbol->fixed) {
        buffer_printf(&text, ", fixed to %lld%s", (long long)symbol->value,
                      symbol->fixed_at ? " by " : "");
        location_print(symbol->fixed_at, &text);
    }
    screen_paragraph(screen, 2, STYLE_PLAIN, "%s", buffer_text(&text));
    buffer_free(&text);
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
        print_symbol(symbol, screen);
}

void recompile_print(const RecompileReport *report, bool all, Screen *screen)
{
    const Run *run = report->run;
    print_headline(report, screen);
    int causes = all ? report->causes.count : MIN(report->causes.count, SHOWN_CAUSES);
    if (causes)
        screen_newline(screen);
    for (int i = 0; i < causes; i++)
        print_cause(run, &report->causes.items[i], screen);
    if (causes < report->causes.count)
        screen_paragraph(screen, 0, STYLE_DIM, "Other causes: %d (--all shows them)",
                         report->causes.count - causes);
    if (report->fixes.count)
        screen_newline(screen);
    for (int i = 0; i < report->fixes.count; i++) {
        if (all || i == 0 || (i < SHOWN_FIXES && screen_height(screen) < SCREEN_HEIGHT - 9))
            print_fix(report, &report->fixes.items[i], screen);
    }
    screen_newline(screen);
    print_timeline(report, all, screen);
    if (!all)
        return;
    screen_newline(screen);
    FOR_EACH (plan, &run->plans)
        print_plan(run, plan, screen);
}
