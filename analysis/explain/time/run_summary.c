#include "analysis/explain/time/run_summary.h"

#include "analysis/logs/timing.h"

enum { NAMES_SHOWN = 3 };

/* Shorter phases are left out, for the line to stay one. */
static const double least_share = 0.05;

static const char *const phase_names[PHASE_COUNT] = {[PHASE_TRACING] = "tracing Python",
                                                     [PHASE_BACKEND] = "the backend or its cache",
                                                     [PHASE_AUTOGRAD] = "AOTAutograd",
                                                     [PHASE_LOWERING] = "Inductor's passes",
                                                     [PHASE_KERNELS] = "building kernels",
                                                     [PHASE_AUTOTUNING] = "autotuning",
                                                     [PHASE_CUDA_GRAPHS] = "recording CUDA graphs",
                                                     [PHASE_UNKNOWN] = "not logged"};

static void print_time(Context *context, const LogTiming *timing, bool is_clear, Screen *screen)
{
    Buffer text = {0};
    buffer_printf(&text, "%s took %s", words_count(context, timing->compilations, "compilation"),
                  words_seconds(context, timing->seconds));
    if (timing->process)
        buffer_printf(&text, " in %s, the slowest of %d", timing->process, timing->process_count);
    if (timing->recompilations)
        buffer_printf(&text, "; %s of that went on %s", words_seconds(context, timing->again),
                      words_count(context, timing->recompilations, "recompilation"));
    else if (is_clear)
        buffer_puts(&text, ", and nothing was compiled twice");
    screen_paragraph(screen, 0, STYLE_BOLD, "%s.", text.data);
    buffer_free(&text);
}

static void print_phases(Context *context, const LogTiming *timing, Screen *screen)
{
    Buffer text = {0};
    bool is_told[PHASE_COUNT] = {0};
    for (int told = 0; told < PHASE_COUNT; told++) {
        int longest = -1;
        for (int i = 0; i < PHASE_COUNT; i++) {
            if (!is_told[i] && (longest < 0 || timing->phases[i] > timing->phases[longest]))
                longest = i;
        }
        is_told[longest] = true;
        if (timing->phases[longest] >= least_share * timing->seconds)
            buffer_printf(&text, "%s%s %s", told ? ", " : "", phase_names[longest],
                          words_seconds(context, timing->phases[longest]));
    }
    screen_paragraph(screen, 0, STYLE_PLAIN, "Time: %s.", buffer_text(&text));
    buffer_free(&text);
}

typedef struct {
    int functions, graphs, operators;
    StringList uncompiled, limited, unfinished;
} Coverage;

static void add_name(StringList *names, Map *seen, const Plan *plan)
{
    const void *key[] = {names, plan->user_function};
    if (!map_insert(seen, (const void *)key, sizeof key)->number++)
        vec_push(names, plan->user_function);
}

/* A frame counts once, with the first graph that it was given. */
static void count_graphs(const Log *log, Coverage *coverage)
{
    Map frames = {0}, functions = {0};
    FOR_EACH (plan, &log->run.plans) {
        const char *slash = strrchr(plan->id, '/');
        const char *function[] = {plan->user_function, plan->user_location};
        if (plan->outcome != OUTCOME_GRAPH || !slash ||
            map_insert(&frames, plan->id, (size_t)(slash - plan->id))->number++)
            continue;
        map_insert(&functions, (const void *)function, sizeof function);
        coverage->operators += plan->operators;
    }
    coverage->graphs = frames.count;
    coverage->functions = functions.count;
    map_free(&frames);
    map_free(&functions);
}

static void name_uncompiled(const Log *log, Coverage *coverage, Map *seen)
{
    FOR_EACH (plan, &log->run.plans) {
        if (plan->outcome == OUTCOME_SKIPPED || plan->outcome == OUTCOME_FAILED)
            add_name(&coverage->uncompiled, seen, plan);
        else if (plan->outcome == OUTCOME_REFUSED)
            add_name(&coverage->limited, seen, plan);
        else if (plan->outcome == OUTCOME_UNFINISHED)
            add_name(&coverage->unfinished, seen, plan);
    }
}

static void print_names(Buffer *text, const char *title, StringList *names)
{
    for (int i = 0; i < MIN(names->count, NAMES_SHOWN); i++)
        buffer_printf(text, "%s%s", i ? ", " : title, names->items[i]);
    if (names->count > NAMES_SHOWN)
        buffer_printf(text, " and %d more", names->count - NAMES_SHOWN);
    buffer_puts(text, names->count ? "." : "");
    vec_free(names);
}

static void print_coverage(const Log *log, Screen *screen)
{
    Context *context = log->context;
    Coverage coverage = {0};
    Map seen = {0};
    Buffer text = {0};
    count_graphs(log, &coverage);
    name_uncompiled(log, &coverage, &seen);
    FOR_EACH (other, &log->others)
        name_uncompiled(other, &coverage, &seen);
    buffer_printf(&text, log->others.count ? "Compiled in %s: " : "Compiled: ", log->process);
    if (coverage.graphs)
        buffer_printf(&text, "%s, as %s of %s, with %s.",
                      words_count(context, coverage.functions, "function"),
                      words_count(context, coverage.graphs, "graph"),
                      words_count(context, coverage.operators, "operator"),
                      log->breaks.count ? words_count(context, log->breaks.count, "graph break")
                                        : "no graph break");
    else
        buffer_puts(&text, "nothing.");
    print_names(&text, " Not compiled: ", &coverage.uncompiled);
    print_names(&text, " Past the recompile limit: ", &coverage.limited);
    print_names(&text, " Unfinished: ", &coverage.unfinished);
    if (log->gaps.count)
        buffer_puts(&text, " That is as far as the trace goes.");
    screen_paragraph(screen, 0, seen.count ? STYLE_BAD : STYLE_PLAIN, "%s", text.data);
    buffer_free(&text);
    map_free(&seen);
}

static bool knows_outcomes(const Log *log)
{
    FOR_EACH (plan, &log->run.plans) {
        if (plan->outcome == OUTCOME_UNKNOWN)
            return false;
    }
    return log->run.plans.count;
}

void run_summarise(const Log *log, Report *report)
{
    if (!log->timing)
        return;
    report->summary.colored = report->colored;
    bool recompiled = log->recompiles || log->limits.count;
    FOR_EACH (other, &log->others)
        recompiled |= other->recompiles > 0;
    print_time(log->context, log->timing, !recompiled && !log->gaps.count && !log->failures.count,
               &report->summary);
    if (log->timing->phases[PHASE_UNKNOWN] < log->timing->seconds)
        print_phases(log->context, log->timing, &report->summary);
    if (knows_outcomes(log))
        print_coverage(log, &report->summary);
}
