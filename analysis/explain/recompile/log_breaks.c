/* Graph breaks: each cuts a function in two, and every later frame then compiles on its own. */
#include "analysis/explain/recompile/log_findings.h"
#include "ir/text/json.h"

static const struct {
    const char *clue; /* in the reason, or the line of code */
    Fix fix;
} fixes[] = {
    {"print",
     {"remove the print, or have it run after the graph",
      "torch._dynamo.config.reorderable_logging_functions.add(print)"}},
    {"item",
     {"keep the value as a tensor, or let the graph hold the number",
      "torch._dynamo.config.capture_scalar_outputs = True"}},
    {"tolist",
     {"keep the values as a tensor, or let the graph hold the numbers",
      "torch._dynamo.config.capture_scalar_outputs = True"}},
    {"ata-dependent branch", {"choose with torch.where(condition, a, b), or with torch.cond"}},
    {"generic_jump", {"choose with torch.where(condition, a, b), or with torch.cond"}},
    {"ynamic shape operator",
     {"let the graph hold sizes that depend on data",
      "torch._dynamo.config.capture_dynamic_output_shape_ops = True"}},
    {"backward", {"call backward() outside the compiled function"}},
};

static const Fix *find_fix(const GraphBreak *graph_break)
{
    const char *texts[] = {graph_break->reason, graph_break->code};
    for (int text = 0; text < COUNT_OF(texts); text++) {
        for (int i = 0; texts[text] && i < COUNT_OF(fixes); i++) {
            if (strstr(texts[text], fixes[i].clue))
                return &fixes[i].fix;
        }
    }
    return NULL;
}

/* Those of the frames that resume after it. */
static int count_recompiles(const Log *log, const GraphBreak *graph_break)
{
    int count = 0, line = 0;
    FOR_EACH (plan, &log->run.plans) {
        if (!plan->guard_count || !plan->function || !plan->location || !graph_break->location ||
            strcmp(plan->location, graph_break->location) != 0)
            continue;
        frame_user_function(log->context, plan->function, &line);
        count += line != 0;
    }
    return count;
}

static const char *detail_of(Context *context, const GraphBreak *graph_break, int recompiles)
{
    Buffer text = {0};
    buffer_printf(&text, graph_break->count == 1 ? "Met once" : "Met %d times", graph_break->count);
    if (graph_break->function)
        buffer_printf(&text, ", in %s",
                      frame_user_function(context, graph_break->function, &(int){0}));
    if (recompiles)
        buffer_printf(&text, ". The frame that resumes after it adds %s",
                      words_count(context, recompiles, "recompilation"));
    buffer_putc(&text, '.');
    return context_take(context, &text);
}

void breaks_add(const Log *log, Section *section, Report *report)
{
    FOR_EACH (each, &log->breaks) {
        Cost cost = {.compiles = count_recompiles(log, each), .breaks = 1};
        Finding *finding =
            report_add(report, (Finding){section,
                                         .cost = cost,
                                         each->count,
                                         .message = each->reason ? each->reason : "no reason given",
                                         each->raw,
                                         {each->location, each->code}});
        vec_push(&finding->details, detail_of(log->context, each, cost.compiles));
        const Fix *fix = find_fix(each);
        if (fix)
            vec_push(&finding->fixes, *fix);
        cJSON *record = finding_add_record(finding);
        json_add_text(record, "location", each->origin);
        json_add_text(record, "user_location", each->location);
        json_add_text(record, "reason", each->reason);
        cJSON_AddNumberToObject(record, "count", each->count);
        cJSON_AddNumberToObject(record, "recompiles", cost.compiles);
        section->cost.compiles += cost.compiles;
    }
    section->cost.breaks = log->breaks.count;
    screen_paragraph(&section->opening, 0, STYLE_BOLD,
                     section->cost.compiles ? "%s, which add%s %s" : "%s",
                     words_count(log->context, log->breaks.count, "graph break"),
                     log->breaks.count == 1 ? "s" : "",
                     words_count(log->context, section->cost.compiles, "recompilation"));
}

void breaks_print_silence(const Log *log, Screen *screen)
{
    const char *what =
        "shows no graph break: either there was none, or the channel was off. To be sure, run again "
        "with TORCH_LOGS=graph_breaks, or as irwhy breaks -- python your_script.py";
    if (log->gaps.count)
        what = "is incomplete, and what there is of it shows no graph break.";
    else if (log_has_channel(log, "jit") && !log_has_channel(log, "trace"))
        what = "is TorchScript's log, and only torch.compile breaks graphs.";
    else if (log_has_channel(log, "trace") && log->shows_every_compile)
        what = "has no graph break.";
    screen_paragraph(screen, 0, STYLE_BOLD, "%s %s", log->name, what);
}
