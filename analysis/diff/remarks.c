/* What irdiff says beyond the graphs: why nothing fuses, and at which calls each side compiles. */
#include "analysis/diff/causes.h"
#include "analysis/executor/run.h"

void comparison_remark_if_unfused(Comparison *comparison, const FusionReport *const reports[2])
{
    for (int side = 0; side < 2; side++) {
        if (!reports[side] || reports[side]->groups.count || !reports[side]->causes.count)
            return;
    }
    Buffer text = {0};
    buffer_puts(&text, "Neither fuses anything.");
    for (int side = 0; side < 2; side++) {
        const Cause *top = reports[side]->causes.items;
        FOR_EACH (cause, &reports[side]->causes) {
            int lead = (cause->kind == CAUSE_NOTABLE) - (top->kind == CAUSE_NOTABLE);
            top = (lead ? lead > 0 : cause->cost > top->cost) ? cause : top;
        }
        const Unfused *entry = cause_example(reports[side], top);
        buffer_printf(&text, " Under %s, ", comparison->names[side]);
        if (entry->verdict.reason != REASON_FUSION_OFF) {
            node_print_mention(reports[side]->compilation.graph, entry->node, &text);
            buffer_puts(&text, " is not fused: ");
        }
        buffer_printf(&text, "%s.", fusion_reason(reports[side], entry));
    }
    vec_push(&comparison->remarks, context_take(comparison->diff.graphs[AFTER]->context, &text));
}

static void print_compilations(const char *name, const Run *run, Buffer *out)
{
    enum { SHOWN_LIMIT = 8 };
    int shown = 0, limited = 0;
    buffer_printf(out, " %s makes ", name);
    buffer_count(out, run->compiles, "compilation");
    for (int call = 0; call < run->calls.count; call++) {
        limited += (run->calls.items[call].events & EVENT_LIMIT) != 0;
        if (run->calls.items[call].compiles && shown++ < SHOWN_LIMIT)
            buffer_printf(out, "%s%d", shown > 1 ? ", " : " (at call ", call + 1);
    }
    buffer_puts(out, shown > SHOWN_LIMIT ? ", ...)" : shown ? ")" : "");
    if (limited)
        buffer_printf(out, ", and runs %d at the limit", limited);
    buffer_putc(out, '.');
}

bool comparison_remark_on_calls(Comparison *comparison, const Job jobs[2], Diagnostic *diagnostic)
{
    int count = jobs[0].program->calls.count;
    if (count < 2 || jobs[1].program->calls.count != count)
        return true;
    Run runs[2] = {0};
    bool done = true;
    for (int side = 0; done && side < 2; side++) {
        Job job = jobs[side];
        job.calls = job.program->calls.items;
        job.call_count = count;
        done = run_replay(&runs[side], &job, diagnostic);
    }
    for (int call = 0; done && call < count; call++) {
        const CallRecord *a = &runs[0].calls.items[call], *b = &runs[1].calls.items[call];
        comparison->calls_differ |=
            a->compiles != b->compiles || (a->events ^ b->events) & EVENT_LIMIT;
    }
    if (done) {
        Buffer text = {0};
        buffer_printf(&text, "Over %d calls,", count);
        print_compilations(comparison->calls_differ ? comparison->names[0] : "each", &runs[0],
                           &text);
        if (comparison->calls_differ)
            print_compilations(comparison->names[1], &runs[1], &text);
        vec_push(&comparison->remarks, context_take(jobs[0].input->context, &text));
    }
    run_free(&runs[0]);
    run_free(&runs[1]);
    return done;
}
