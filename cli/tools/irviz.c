/* irviz: a drawing of a graph at any stage, or a report of a whole run. */
#include "cli/input_view.h"
#include "viz/report.h"

enum { USUAL_DEPTH = 2 };

static bool wants_report(const Options *options)
{
    return options->output && path_ends_with(options->output, ".html");
}

static bool read_options(Command *command, DrawOptions *drawing)
{
    const Options *options = &command->options;
    Diagnostic *diagnostic = &command->diagnostic;
    const char *path = options->output;
    *drawing = (DrawOptions){wants_report(options) ? DRAW_SVG : DRAW_DOT,
                             .shows_guards = options->guards, .depth = USUAL_DEPTH};
    if (options->json)
        return diagnose(diagnostic, "a drawing has no JSON form; irdump --json gives the graph");
    if (path && strcmp(path, "-") != 0 && !wants_report(options) &&
        !draw_format_of(path, &drawing->format))
        return diagnose(diagnostic, "-o takes a name ending in .svg, .png, .dot or .html, not '%s'",
                        path);
    if (options->depth.given && !options->focus)
        return diagnose(diagnostic, "--depth needs --focus");
    if (options->focus && wants_report(options))
        return diagnose(diagnostic, "--focus is for one drawing, not for a report");
    if (options->budget.given &&
        (options->budget.value < 1 || options->budget.value > DRAW_BUDGET_LIMIT))
        return diagnose(diagnostic, "--budget takes 1 to %d boxes", DRAW_BUDGET_LIMIT);
    drawing->budget = (int)options->budget.value;
    if (options->depth.given)
        drawing->depth = (int)MIN(options->depth.value, INT32_MAX - 1);
    return true;
}

static bool focus_on_output(const Graph *graph, NodeId node, const char *name, DrawOptions *drawing,
                            StringList *names)
{
    FOR_EACH_OUTPUT (value, graph, node) {
        const char *own = value_name(graph, value);
        if (own && strcmp(own, name) == 0) {
            drawing->focus = node;
            drawing->focus_output = graph_value(graph, value)->index;
            return true;
        }
        if (own)
            vec_push(names, own);
    }
    return false;
}

static bool find_focus(Command *command, const Graph *graph, DrawOptions *drawing)
{
    const char *name = command->options.focus;
    if (!name || !graph)
        return true;
    name += *name == '%';
    StringList names = {0};
    bool found = focus_on_output(graph, block_head(graph, graph->root), name, drawing, &names);
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        found = found || focus_on_output(graph, node, name, drawing, &names);
        FOR_EACH_BLOCK (block, graph, node)
            found =
                found || focus_on_output(graph, block_head(graph, block), name, drawing, &names);
    }
    found = found || diagnose_unknown(&command->diagnostic, "value", name, &names);
    vec_free(&names);
    return found;
}

static bool draw(Command *command, const ViewInput *viewed, DrawOptions drawing)
{
    PassHistory history = {0};
    bool is_open = view_input_history(viewed, &viewed->job.pipeline.settings, NULL,
                                      viewed->timeline ? viewed->entry : viewed->plan, &history,
                                      &command->diagnostic);
    int step =
        is_open ? history_choose(&history, command->options.stage, &command->diagnostic) : -1;
    /* A logged compilation may open at its guards, which are not for drawing. */
    while (step >= 0 && history.logged && !command->options.stage &&
           step + 1 < history.steps.count && history.steps.items[step].is_code)
        step++;
    bool drawn = step >= 0 && find_focus(command, history_graph(&history, step), &drawing);
    if (drawn) {
        const char *stage = command->options.stage;
        const HistoryStep *shown = &history.steps.items[step];
        stage = stage ? stage : *shown->stage && !history.logged ? shown->stage : shown->name;
        const char *name = history.logged
                               ? context_printf(command->context, "%s %s", history.logged->id,
                                                history.logged->function)
                               : viewed->name;
        drawing.title = context_printf(command->context, "%s, at %s", name, stage);
        command_add_notes(command, &history.notes);
        drawn = draw_step(&history, step, drawing, &command->answer.text, &command->notes,
                          &command->diagnostic);
    }
    history_free(&history);
    return drawn;
}

static Status run(Command *command)
{
    DrawOptions drawing;
    if (!command_expect_operands(command, 1, "FILE") || !read_options(command, &drawing))
        return STATUS_ERROR;
    ViewedFile file = {0};
    const ViewInput *viewed = &file.viewed;
    bool done = input_read_for_view(&file, command, command->options.operands.items[0]);
    drawing.title = viewed->name;
    if (done && wants_report(&command->options))
        done = report_write(viewed, command->options.stage, drawing, &command->answer.text,
                            &command->notes, &command->diagnostic);
    else if (done && viewed->timeline && viewed->entry < 0)
        done = draw_timeline(viewed->timeline, drawing, &command->answer.text, &command->notes,
                             &command->diagnostic);
    else if (done)
        done = draw(command, viewed, drawing);
    viewed_file_free(&file);
    return done ? STATUS_FINE : STATUS_ERROR;
}

int main(int count, char **arguments)
{
    static const Tool tool = {
        "irviz",
        IRVIZ,
        "draw a tensor graph, or report on its whole compilation",
        "[OPTION...] FILE",
        "Draws a graph at any stage, with its fusion groups and the reasons for what is left out.\n"
        "The ending of -o chooses .svg, .png, .dot, or .html for a report of the whole run.\n"
        "With no -o it prints DOT. Of a trace or a log of torch.compile, it draws the timeline,\n"
        "and --plan N or --graph N draws one graph.\n",
        "  irviz model.ir -o model.svg\n"
        "  irviz model.ir --focus %gate --depth 3 -o gate.png\n"
        "  irviz model.ir -o report.html\n"
        "  irviz trace_folder -o run.html\n",
        run};
    (void)count;
    return command_main(&tool, arguments);
}
