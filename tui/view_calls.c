/* The tree of compilations, and the calls that caused them. */
#include "analysis/explain/recompile/recompile_findings.h"
#include "tui/view.h"

enum { DEEPEST_INDENT = 10 };

static void add_plan(const Stepper *stepper, Page *page, int place, int depth)
{
    const Run *run = stepper->run;
    const Plan *plan = &run->plans.items[place];
    int indent = 2 + 2 * MIN(depth, DEEPEST_INDENT);
    Buffer text = {0};
    buffer_printf(&text, "%*splan %d", indent, "", place);
    const char *const parts[] = {plan->id, plan->function, plan->location, plan->summary,
                                 plan->refused ? "refused by the limit" : NULL};
    for (int i = 0; i < COUNT_OF(parts); i++) {
        if (parts[i] && *parts[i])
            buffer_printf(&text, "  %s", parts[i]);
    }
    if (!run->observed && plan->compiled_at >= 0)
        buffer_printf(&text, "  (compiled at call %d)", plan->compiled_at + 1);
    else if (!run->observed)
        buffer_puts(&text, "  (not optimised)");
    page_printf(page, INK_PLAIN, "%s%s", text.data, place == stepper->plan ? "  [open]" : "")
        ->item = place;
    const FailedGuard *cause = run_plan_cause(run, plan);
    if (cause)
        page_printf(page, INK_CHANGED, "%*s  failed guard: %s", indent, "", cause->message)->item =
            place;
    buffer_free(&text);
}

/* Without recursion, since a log's chain of recompilations may be very long. */
static void add_tree(const Stepper *stepper, Page *page)
{
    int count = stepper->run->plans.count;
    /* These count plans from 1, so that 0 is both "none" and the root. */
    int *first_child = NEW(int, count + 1), *sibling = NEW(int, count + 1);
    for (int plan = count; plan > 0; plan--) {
        int parent = stepper->run->plans.items[plan - 1].parent + 1;
        sibling[plan] = first_child[parent];
        first_child[parent] = plan;
    }
    for (int plan = first_child[0], depth = 0; plan;) {
        add_plan(stepper, page, plan - 1, depth);
        if (first_child[plan]) {
            plan = first_child[plan];
            depth++;
            continue;
        }
        for (; plan && !sibling[plan]; depth--)
            plan = stepper->run->plans.items[plan - 1].parent + 1;
        plan = sibling[plan];
    }
    free(first_child);
    free(sibling);
}

/* Calls `first` to `last` fared alike. */
static void add_calls(const Run *run, Page *page, int first, int last)
{
    const CallRecord *record = &run->calls.items[first];
    Buffer text = {0};
    if (first == last)
        buffer_printf(&text, "  call %d:", first + 1);
    else
        buffer_printf(&text, "  calls %d-%d:", first + 1, last + 1);
    for (unsigned event = EVENT_PROFILE; event <= EVENT_LIMIT; event <<= 1) {
        if (record->events & event)
            buffer_printf(&text, " %s", event_name(event));
    }
    if (!record->events)
        buffer_printf(&text, " %s", event_name(0));
    if (record->plan >= 0)
        buffer_printf(&text, ", plan %d", record->plan);
    const FailedGuard *guard = run_decisive_guard(run, record);
    if (guard)
        buffer_printf(&text, "  %s", guard->message);
    page_printf(page, record->events ? INK_PLAIN : INK_DIM, "%s", text.data)->item = record->plan;
    buffer_free(&text);
}

static bool fared_alike(const Run *run, const CallRecord *a, const CallRecord *b)
{
    return a->events == b->events && a->plan == b->plan &&
           run_decisive_guard(run, a) == run_decisive_guard(run, b);
}

static void fill(Stepper *stepper, Page *page)
{
    const Run *run = stepper_need_run(stepper);
    if (!run)
        return;
    page_printf(page, INK_BOLD, run->plans.count ? "Compilations" : "No compilations");
    add_tree(stepper, page);
    if (run->calls.count)
        page_printf(page, INK_BOLD, "Calls");
    for (int first = 0, end = 0; first < run->calls.count; first = end) {
        while (end < run->calls.count &&
               fared_alike(run, &run->calls.items[first], &run->calls.items[end]))
            end++;
        add_calls(run, page, first, end - 1);
    }
    FOR_EACH (note, &run->notes)
        page_printf(page, INK_DIM, "note: %s", *note);
    page_move_to(page, MAX(page->cursor, 1));
}

static void title(Stepper *stepper, Pen *pen)
{
    pen_printf(pen, INK_BOLD, stepper->viewed->log ? "compilations" : "calls and compilations");
}

static bool answer(Stepper *stepper, Request request)
{
    if (request != REQUEST_OPEN)
        return false;
    const Row *row = page_current(&stepper->pages[VIEW_CALLS]);
    if (!row || row->item < 0) {
        stepper_say(stepper, "this line has no compilation");
        return true;
    }
    PassHistory *history = stepper_compile(stepper, &stepper->settings, row->item);
    if (history) {
        stepper_discard(stepper_adopt(stepper, history, row->item));
        stepper_open(stepper, VIEW_PASSES);
    }
    return true;
}

const View calls_view = {"Enter open  / search  ? help  q back", fill, title, NULL, answer};
