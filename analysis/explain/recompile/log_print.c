#include "analysis/explain/recompile/log_print.h"

#include "analysis/explain/recompile/log_processes.h"
#include "analysis/explain/user_source.h"

void log_print_fix(LogFix fix, int indent, Screen *screen)
{
    if (fix.message)
        screen_paragraph(screen, indent, fix.verified ? STYLE_GOOD : STYLE_PLAIN, "Fix, %s: %s%s",
                         fix.verified ? "verified" : "not tried", fix.message,
                         fix.python ? ":" : ".");
    if (fix.python)
        screen_code(screen, indent + 4, fix.python);
}

void log_print_finding(const Log *log, const char *location, const char *code, const char *message,
                       Screen *screen)
{
    Buffer place = {0};
    location_print(location, &place);
    screen_paragraph(screen, 0, STYLE_PLAIN, "%s%s%s", buffer_text(&place),
                     place.length ? "  " : "", message);
    buffer_free(&place);
    if (code) {
        screen_printf(screen, STYLE_DIM, "  | ");
        screen_clipped(screen, STYLE_DIM, code, SCREEN_WIDTH - strlen("  | "));
        screen_newline(screen);
        return;
    }
    UserSources sources = {log->context, &(Source){log->name}};
    user_source_print(&sources, location, screen);
    user_sources_free(&sources);
}

static void print_function(const LogFunction *function, Screen *screen)
{
    Buffer text = {0}, place = {0};
    if (location_print(function->caller, &text))
        buffer_puts(&text, " calls ");
    buffer_puts(&text, function->name);
    if (location_print(function->location, &place))
        buffer_printf(&text, " (%s)", place.data);
    buffer_puts(&text, function->caller ? ", which" : "");
    int compiles =
        function->limit ? MAX(function->compiles, function->limit->limit) : function->recompiles;
    buffer_printf(&text,
                  function->limit ? " compiled %d times"
                  : compiles == 1 ? " recompiled once"
                                  : " recompiled %d times",
                  compiles);
    if (function->seconds > 0)
        buffer_printf(&text, function->seconds < 1 ? ", losing %.2f s" : ", losing %.1f s",
                      function->seconds);
    if (function->limit)
        buffer_printf(&text, "%s and hit the limit: new variants now run uncompiled",
                      function->seconds > 0 ? "," : "");
    screen_paragraph(screen, 0, function->limit ? STYLE_BAD : STYLE_BOLD, "%s", text.data);
    buffer_free(&text);
    buffer_free(&place);
}

static void print_cause(const Log *log, const LogFunction *function, const LogCause *cause,
                        bool all, Screen *screen)
{
    const FailedGuard *first = cause->guards.items[0];
    int count = cause->guards.count - cause->hit_limit;
    Buffer text = {0};
    buffer_printf(&text, "%s  [%s]", cause->message, guard_kind_key(first->kind));
    if (function->causes.count > 1 && count > 0)
        buffer_printf(&text, cause->seconds > 0 ? "  (%d of them, %.2f s)" : "  (%d of them)",
                      count, cause->seconds);
    log_print_finding(log, cause->location, cause->code, text.data, screen);
    buffer_free(&text);
    if (cause->resumed && cause->resumed < cause->guards.count)
        screen_paragraph(
            screen, 2, STYLE_PLAIN,
            "Graph breaks multiply it: %d of its %d are in the frames that resume %s. See irwhy breaks.",
            cause->resumed, cause->guards.count, function->name);
    if (all && first->raw)
        screen_paragraph(screen, 2, STYLE_DIM, "The log says: %s", first->raw);
    if (all || !function->replayed.verified)
        log_print_fix(cause->fix, 2, screen);
}

/* Gives how many of its causes did not fit. */
static int print_causes(const Log *log, const LogFunction *function, bool all, bool is_first,
                        Screen *screen)
{
    Screen fix = {.colored = screen->colored}, block = fix;
    log_print_fix(function->replayed, 0, &fix);
    int shown = 0, spare = screen_height(&fix) + 4 + (log->process ? RANK_SENTENCES_SHOWN : 0);
    if (!is_first)
        screen_newline(&block);
    print_function(function, &block);
    if (function->optional)
        screen_paragraph(
            &block, 0, STYLE_PLAIN,
            "It serves calls where %s is None and calls where it is not, and each kind has its own graphs.",
            python_source_tidy(log->context, function->optional->input));
    for (; shown < MAX(function->causes.count, 1); shown++) {
        screen_newline(&block);
        if (function->causes.count)
            print_cause(log, function, &function->causes.items[shown], all, &block);
        else
            screen_paragraph(&block, 0, STYLE_PLAIN,
                             "The log gives no reason. Run again with TORCH_LOGS=recompiles.");
        if (!all && !(is_first && shown == 0) &&
            screen_height(screen) + screen_height(&block) + spare > SCREEN_HEIGHT)
            break;
        buffer_append(&screen->text, block.text.data, block.text.length);
        buffer_truncate(&block.text, 0);
    }
    if (shown && fix.text.length) {
        screen_newline(screen);
        buffer_append(&screen->text, fix.text.data, fix.text.length);
    }
    buffer_free(&block.text);
    buffer_free(&fix.text);
    return MAX(function->causes.count, 1) - shown;
}

static const char *why_unsure(const Log *log)
{
    if (log_has_channel(log, "trace"))
        return "It is a trace in which torch.compile compiled nothing.";
    if (log_has_channel(log, "jit"))
        return "No executor logs an optimised graph in it. Run again with "
               "PYTORCH_JIT_LOG_LEVEL=profiling_graph_executor_impl, for two calls or more.";
    return "A first compilation logs nothing, so either nothing did or the channel was off. To be "
           "sure, run again with TORCH_LOGS=recompiles,guards, or as irwhy recompile -- python "
           "your_script.py";
}

static void print_silence(const Log *log, Screen *screen)
{
    if (!log->shows_every_compile)
        screen_paragraph(screen, 0, STYLE_PLAIN, "%s cannot show whether anything recompiled. %s",
                         log->name, why_unsure(log));
    else if (log->gaps.count)
        screen_paragraph(screen, 0, STYLE_PLAIN,
                         "%s is incomplete, and what there is of it shows no recompilation.",
                         log->name);
    else
        screen_paragraph(screen, 0, STYLE_BOLD, "Nothing in %s was compiled twice.", log->name);
}

static void print_recompiles(const LogReport *report, bool all, Screen *screen)
{
    int unshown = 0;
    bool any = false;
    FOR_EACH (function, &report->functions) {
        if (!function->recompiles && !function->causes.count)
            continue;
        unshown += unshown ? MAX(function->causes.count, 1)
                           : print_causes(report->log, function, all, !any, screen);
        any = true;
    }
    if (!any)
        print_silence(report->log, screen);
    if (unshown) {
        screen_newline(screen);
        screen_paragraph(screen, 0, STYLE_DIM, "Other causes: %d (--all shows them)", unshown);
    }
}

static int64_t recompile_cost(const Log *log)
{
    return log->limits.count ? INT64_MAX : log->recompiles;
}

void log_print_recompiles(const LogReport *report, bool all, Screen *screen)
{
    log_print_processes(report, recompile_cost, print_recompiles, all, screen);
}
