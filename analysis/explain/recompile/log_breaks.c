/* Graph breaks: each cuts a function in two, and every later frame then compiles on its own. */
#include "analysis/explain/recompile/log_print.h"
#include "analysis/explain/recompile/log_processes.h"
#include "analysis/logs/python_text.h"

static const struct {
    const char *clue; /* in the reason, or the line of code */
    LogFix fix;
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

LogFix break_fix(const GraphBreak *graph_break)
{
    const char *texts[] = {graph_break->reason, graph_break->code};
    for (int text = 0; text < COUNT_OF(texts); text++) {
        for (int i = 0; texts[text] && i < COUNT_OF(fixes); i++) {
            if (strstr(texts[text], fixes[i].clue))
                return fixes[i].fix;
        }
    }
    return (LogFix){0};
}

int break_recompiles(const LogReport *report, const GraphBreak *graph_break)
{
    int count = 0, line = 0;
    FOR_EACH (plan, &report->log->run.plans) {
        if (!plan->guard_count || !plan->function || !plan->location || !graph_break->location ||
            strcmp(plan->location, graph_break->location) != 0)
            continue;
        frame_user_function(report->log->context, plan->function, &line);
        count += line != 0;
    }
    return count;
}

typedef struct {
    const GraphBreak *graph_break;
    int recompiles;
} Ranked;

static int compare_breaks(const void *left, const void *right)
{
    const Ranked *a = left, *b = right;
    if (a->recompiles != b->recompiles)
        return b->recompiles - a->recompiles;
    return a->graph_break < b->graph_break ? -1 : 1;
}

static void print_words(const char *raw, Screen *screen)
{
    Slice text = text_of(raw);
    for (Slice line; text_take_line(&text, &line);) {
        bool is_first = line.start == raw;
        line = slice_trim(line);
        if (line.length)
            screen_paragraph(screen, is_first ? 2 : 4, STYLE_DIM, "%s%.*s",
                             is_first ? "The log says: " : "", SLICE_ARGUMENTS(line));
    }
}

static void print_break(const Log *log, Ranked ranked, bool all, Screen *screen)
{
    const GraphBreak *graph_break = ranked.graph_break;
    log_print_finding(log, graph_break->location, graph_break->code, graph_break->reason, screen);
    Buffer text = {0};
    int line = 0;
    buffer_printf(&text, graph_break->count == 1 ? "Met once" : "Met %d times", graph_break->count);
    if (graph_break->function)
        buffer_printf(&text, ", in %s",
                      frame_user_function(log->context, graph_break->function, &line));
    if (ranked.recompiles) {
        buffer_puts(&text, ". The frame that resumes after it adds ");
        buffer_count(&text, ranked.recompiles, "recompilation");
    }
    screen_paragraph(screen, 2, STYLE_PLAIN, "%s.", text.data);
    buffer_free(&text);
    if (all && graph_break->raw)
        print_words(graph_break->raw, screen);
    log_print_fix(break_fix(graph_break), 2, screen);
}

static void print_headline(const Log *log, int recompiles, Screen *screen)
{
    Buffer text = {0};
    if (log->breaks.count)
        buffer_count(&text, log->breaks.count, "graph break");
    else if (log->gaps.count)
        buffer_printf(&text, "%s is incomplete, and what there is of it shows no graph break.",
                      log->name);
    else if (log_has_channel(log, "jit") && !log_has_channel(log, "trace"))
        buffer_printf(&text, "%s is TorchScript's log, and only torch.compile breaks graphs.",
                      log->name);
    else if (log_has_channel(log, "trace") && log->shows_every_compile)
        buffer_printf(&text, "%s has no graph break.", log->name);
    else
        buffer_printf(
            &text,
            "%s shows no graph break: either there was none, or the channel was off. To be sure, run again with "
            "TORCH_LOGS=graph_breaks, or as irwhy breaks -- python your_script.py",
            log->name);
    if (recompiles) {
        buffer_puts(&text, log->breaks.count == 1 ? ", which adds " : ", which add ");
        buffer_count(&text, recompiles, "recompilation");
    }
    screen_paragraph(screen, 0, STYLE_BOLD, "%s", text.data);
    buffer_free(&text);
}

static void print_breaks(const LogReport *report, bool all, Screen *screen)
{
    const Log *log = report->log;
    VEC(Ranked) ranked = {0};
    int recompiles = 0, shown = 0;
    FOR_EACH (graph_break, &log->breaks) {
        vec_push(&ranked, (Ranked){graph_break, break_recompiles(report, graph_break)});
        recompiles += vec_last(&ranked).recompiles;
    }
    vec_sort(&ranked, compare_breaks);
    print_headline(log, recompiles, screen);
    for (bool fits = true; fits && shown < ranked.count; shown += fits) {
        Screen block = {.colored = screen->colored};
        screen_newline(&block);
        print_break(log, ranked.items[shown], all, &block);
        fits = all || !shown || screen_height(screen) + screen_height(&block) + 2 <= SCREEN_HEIGHT;
        if (fits)
            buffer_append(&screen->text, block.text.data, block.text.length);
        buffer_free(&block.text);
    }
    if (shown < ranked.count)
        screen_paragraph(screen, 0, STYLE_DIM, "Other breaks: %d (--all shows them)",
                         ranked.count - shown);
    vec_free(&ranked);
}

static int64_t break_cost(const Log *log)
{
    return log->breaks.count;
}

void log_print_breaks(const LogReport *report, bool all, Screen *screen)
{
    log_print_processes(report, break_cost, print_breaks, all, screen);
}
