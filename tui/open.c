/* The run and the histories that the views show, and the drawings that they write. */
#include <ctype.h>
#include <sys/stat.h>

#include "analysis/explain/recompile/log_report.h"
#include "ir/file.h"
#include "tui/view.h"

bool stepper_load_run(Stepper *stepper, Diagnostic *diagnostic)
{
    const ViewInput *viewed = stepper->viewed;
    stepper->run = view_input_run(viewed, &stepper->settings, &stepper->own_run, diagnostic);
    if (viewed->log)
        log_mark_decisive_guards(viewed->log);
    return stepper->run;
}

const Run *stepper_need_run(Stepper *stepper)
{
    Diagnostic diagnostic = {0};
    if (!stepper->run && !stepper_load_run(stepper, &diagnostic)) {
        stepper_forget_run(stepper);
        stepper_say(stepper, "%s", diagnostic.message);
    }
    return stepper->run;
}

void stepper_forget_run(Stepper *stepper)
{
    run_free(&stepper->own_run);
    stepper->own_run = (Run){0};
    stepper->run = NULL;
}

PassHistory *stepper_compile(Stepper *stepper, const Settings *settings, int plan)
{
    Diagnostic diagnostic = {0};
    PassHistory *history = NEW(PassHistory, 1);
    const Run *run = plan < 0 ? NULL : stepper->run;
    if (view_input_history(stepper->viewed, settings, run, plan, history, &diagnostic))
        return history;
    stepper_say(stepper, "%s", diagnostic.message);
    stepper_discard(history);
    return NULL;
}

void stepper_discard(PassHistory *history)
{
    if (history)
        history_free(history);
    free(history);
}

PassHistory *stepper_adopt(Stepper *stepper, PassHistory *history, int plan)
{
    PassHistory *old = stepper->history;
    int step = old ? history_find(history, old->steps.items[stepper->browsing.step].name) : -1;
    if (history->logged)
        step = history_choose(history, NULL, &(Diagnostic){0});
    else if (step < 0)
        step = history_find(history, stage_name(STAGE_FUSION));
    browse_reset(&stepper->browsing);
    stepper->history = history;
    stepper->plan = plan;
    stepper->browsing.step = step < 0 ? last_graph_step(history) : step;
    stepper->pages[VIEW_PASSES].cursor = 0;
    browse_refill(stepper);
    return old;
}

/* cell.fuse.svg for samples/cell.ir */
static void suggest_name(const char *input, const char *label, Buffer *path)
{
    const char *slash = strrchr(input, '/'), *stem = slash ? slash + 1 : input;
    size_t length = 0;
    while (isalnum((unsigned char)stem[length]) || stem[length] == '_' ||
           (length && stem[length] == '-'))
        length++;
    buffer_append(path, length ? stem : "graph", length ? length : strlen("graph"));
    buffer_putc(path, '.');
    for (; *label; label++)
        buffer_putc(path, isalnum((unsigned char)*label) || *label == '.' ? *label : '_');
    buffer_puts(path, ".svg");
}

static bool may_write(Stepper *stepper, const char *path)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return true;
    Buffer reply = {0};
    bool agreed = stepper_ask(stepper, "that file exists; replace it? (y/n) ", &reply) &&
                  reply.data[0] == 'y';
    buffer_free(&reply);
    return agreed;
}

void stepper_export(Stepper *stepper, const char *label, const Diff *diff)
{
    Buffer path = {0}, svg = {0};
    StringList notes = {0};
    Diagnostic diagnostic = {0};
    suggest_name(stepper->viewed->name, label, &path);
    if (!stepper_ask(stepper, "write SVG to: ", &path) || !may_write(stepper, path.data))
        stepper_say(stepper, "nothing was written");
    else if (stepper->options.draw_svg(stepper->history, stepper->browsing.step, diff, &svg, &notes,
                                       &diagnostic) &&
             file_write(stepper->history->context, path.data, svg.data, svg.length, &diagnostic))
        stepper_say(stepper, "wrote %s%s%s", path.data, notes.count ? ": " : "",
                    notes.count ? notes.items[0] : "");
    else
        stepper_say(stepper, "%s", diagnostic.message);
    vec_free(&notes);
    buffer_free(&path);
    buffer_free(&svg);
}
