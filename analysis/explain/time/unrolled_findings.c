#include "analysis/explain/time/run_summary.h"
#include "analysis/logs/frame_names.h"
#include "analysis/logs/timing.h"

static const Topic time_topic = {"time"};

static Fix advise(Context *context, const UnrolledGraph *graph)
{
    if (!graph->layers)
        return (Fix){"compile only the loop's body, as a function, and call it from a plain loop. "
                     "Each turn then costs a call"};
    return (Fix){"compile each layer in place of the whole, so that those alike share a graph",
                 context_printf(context, "for layer in model%s: layer.compile()", graph->layers)};
}

static void add_unrolled(const Log *log, const UnrolledGraph *graph, Report *report)
{
    Context *context = log->context;
    const Plan *plan = log_frame_of(log, graph->id);
    if (!plan || plan->seconds == 0)
        return;
    /* The time is shared out by operators, for ranking alone. */
    Cost cost = {.seconds = plan->seconds * graph->repeated / graph->operators};
    Section *section = report_add_section(
        report, (Section){&time_topic, .function = plan->user_function, .cost = cost});
    Finding *finding = report_add(report, (Finding){section, .cost = cost, .key = "unrolled"});
    bool is_own = graph->line.location && !python_is_library(slice_of(graph->line.location));
    finding->line = is_own ? graph->line : (UserLine){plan->call_site, plan->call_code};
    finding->message = context_printf(
        context, "a Python loop%s was unrolled, and compiling takes longer with each turn",
        graph->layers ? " over layers" : "");
    finding->extent = context_printf(context, "its first compilation took %s",
                                     words_seconds(context, plan->seconds));
    vec_push(&finding->details,
             context_printf(context,
                            "Lines that were traced %d times or so give %d of %s %d operators.",
                            graph->turns, graph->repeated,
                            graph->is_cut ? "the first" : "its graph's", graph->operators));
    vec_push(&finding->fixes, advise(context, graph));
}

void unrolled_findings(const Log *log, Report *report)
{
    for (int i = 0; log->timing && i < log->timing->unrolled.count; i++)
        add_unrolled(log, &log->timing->unrolled.items[i], report);
}
