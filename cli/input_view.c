#include "cli/input_view.h"

#include "cli/providers.h"
#include "ir/file.h"

/* Whether the options are about compiling one graph of a log, and not about its run. */
static bool asks_for_graph(const Options *options)
{
    return options->graph.given || options->pipeline || options->sets.count ||
           options->call.count || options->calls || options->tensors.count || options->device ||
           options->from || options->at_call.given ||
           ((options->stage || options->focus) && !options->plan.given);
}

/* A graph that was pasted with its prefixes is still a graph. */
static bool is_one_graph(Operand *operand)
{
    static const char *const marks[] = {
        "\"frame_compile_id\"", "Recompiling function", "Graph break", "GUARDS:",
        "Output code:",         "Traceback (",          NULL};
    if (!operand->lines.file || !operand->lines.ended || !operand_shows_graph(operand))
        return false;
    Slice text = log_lines_peek(&operand->lines);
    const char *first = slice_find(text, "TRACED GRAPH");
    return !log_has_mark(text, marks) &&
           !(first && slice_find(slice_between(first + 1, slice_end(text)), "TRACED GRAPH"));
}

static bool read_run(ViewedFile *file, Command *command, Operand *operand)
{
    Log *log = &file->study.log;
    const Timeline *timeline = &file->timeline;
    OptionCOUNT plan = command->options.plan;
    log->wanted = LOG_GRAPHS | LOG_ARTIFACTS;
    bool colored = command->answer.colored;
    command->answer.colored = true; /* the viewers turn the findings' colours into their own */
    bool is_read = why_study_log(&file->study, command, NULL, operand);
    command->answer.colored = colored;
    if (!is_read)
        return false;
    timeline_make(&file->timeline, log, &file->study.report);
    command_add_notes(command, &timeline->notes);
    if (!timeline->entries.count && !timeline->report->findings.count)
        return diagnose(&command->diagnostic,
                        "%s is a log with no compilation in it: rerun with TORCH_TRACE=DIR",
                        log->name);
    if (plan.given && plan.value >= timeline->entries.count)
        return diagnose(&command->diagnostic, "there is no plan %lld: %s holds %s, from 0",
                        (long long)plan.value, log->name,
                        words_count(command->context, timeline->entries.count, "compilation"));
    file->viewed.log = log;
    file->viewed.timeline = timeline;
    file->viewed.entry = plan.given ? (int)plan.value : -1;
    return true;
}

static bool read_graph(Input *input, Command *command, Operand *operand, ViewInput *viewed)
{
    operand->also_wanted = operand->kind == OPERAND_LOG ? LOG_COMPILATIONS : 0;
    bool has_graph = input_read_operand(input, command, operand);
    const Log *log = &input->log;
    if (input->logged || (!log->graphs.count && (log->run.plans.count || log->breaks.count)))
        viewed->log = &input->log;
    if (!has_graph && input->logged && !command->options.graph.given && !input->by_plan)
        context_note(command->context, &command->notes,
                     "the log's first graph cannot be read, and is left out: %s",
                     command->diagnostic.message);
    if (!has_graph)
        return viewed->log && !command->options.graph.given && !input->by_plan;

    /* A logged plan's steps are shown as they are, and compiled again only for their reasons. */
    GroupList observed = {0};
    bool ready = input->by_plan
                     ? input_prepare_for_reasons(input, command, &observed)
                     : input_prepare(input, command, NULL) && input_choose_plan(input, command);
    groups_free(&observed);
    viewed->plan = input->by_plan ? input->logged->plan : -1;
    viewed->job = input->job;
    return ready;
}

bool input_read_for_view(ViewedFile *file, Command *command, const char *path)
{
    Operand operand;
    file->viewed = (ViewInput){path_shown(path), .plan = -1, providers_all(), .entry = -1};
    bool done = operand_open(&operand, command, path);
    if (done && operand.kind == OPERAND_LOG && !asks_for_graph(&command->options) &&
        !is_one_graph(&operand))
        done = read_run(file, command, &operand);
    else if (done)
        done = read_graph(&file->input, command, &operand, &file->viewed);
    operand_close(&operand);
    return done;
}

void viewed_file_free(ViewedFile *file)
{
    timeline_free(&file->timeline);
    log_study_free(&file->study);
    input_free(&file->input);
}
