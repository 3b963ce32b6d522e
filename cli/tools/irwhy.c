/* irwhy: explain what the compiler decided. */
#include "analysis/explain/cache/cache_findings.h"
#include "analysis/explain/saved/saved.h"
#include "cli/capture.h"
#include "cli/why.h"
#include "ir/file.h"

static const Topic schedule_topic = {"schedule"};
static const Topic *const questions[] = {&fusion_topic, &recompile_topic, &breaks_topic,
                                         &cache_topic,  &saved_topic,     &schedule_topic};

static void list_questions(StringList *names)
{
    for (int i = 0; i < COUNT_OF(questions); i++)
        vec_push(names, questions[i]->name);
}

static const Topic *question_named(const char *name)
{
    for (int i = 0; i < COUNT_OF(questions); i++) {
        if (strcmp(questions[i]->name, name) == 0)
            return questions[i];
    }
    return NULL;
}

/* `place` is that of FILE among the operands: 0 for the overview. */
static bool check_operands(Command *command, const Topic *question, int place)
{
    const StringList *operands = &command->options.operands;
    Diagnostic *diagnostic = &command->diagnostic;
    if (question != &schedule_topic && operands->count > 2 &&
        path_ends_with(vec_last(operands), ".py"))
        return diagnose(diagnostic, "a program to run goes after --: irwhy %s%s-- python %s",
                        question ? question->name : "", question ? " " : "", vec_last(operands));
    if (!question && operands->count > 1 && question_named(operands->items[1]))
        return diagnose(diagnostic, "the question comes first: irwhy %s %s", operands->items[1],
                        operands->items[0]);
    if (!question && operands->count > 1) {
        StringList names = {0};
        list_questions(&names);
        diagnose_unknown(diagnostic, "question", operands->items[0], &names);
        vec_free(&names);
        return false;
    }
    bool has_earlier = question == &cache_topic && operands->count > place + 1;
    return command_expect_operands(command, place + 1 + has_earlier, "FILE") &&
           (!command->options.keep_log ||
            diagnose(diagnostic, "--keep-log needs a program to run: -- COMMAND"));
}

/* A JIT log is a file of graphs too. It has its own recompiles, unless calls are given. */
static bool takes_graph(const Options *options, const Topic *question, OperandKind kind)
{
    if (question == &schedule_topic || question == &breaks_topic)
        return question == &schedule_topic;
    if (question == &saved_topic)
        return kind == OPERAND_GRAPH || options->graph.given;
    if (kind == OPERAND_JIT_LOG)
        return question != &recompile_topic || options->calls || options->call.count;
    return kind == OPERAND_GRAPH;
}

/* `name` is what to call a log in place of its path, and `earlier` the path of a run to compare it
 * with. Either may be NULL. */
static Status ask(Command *command, const Topic *question, const char *path, const char *name,
                  const char *earlier)
{
    Operand operand;
    Input input = {0};
    Status status = STATUS_ERROR;
    bool tells_kernels = !question || question == &fusion_topic;
    if (operand_open(&operand, command, path) &&
        (!tells_kernels || operand_seek_kernels(&operand, command))) {
        operand.name = name;
        operand.also_wanted = question ? 0 : LOG_COMPILATIONS;
        if (question == &cache_topic)
            status = why_cache(command, earlier, &operand);
        else if (!takes_graph(&command->options, question, operand.kind))
            status = question == &saved_topic ? why_saved_in_log(command, &operand)
                                              : why_log(command, question, &operand);
        else if (input_read_operand(&input, command, &operand))
            status = question == &schedule_topic ? why_schedule(command, &input)
                                                 : why_graph(command, question, &input);
    }
    input_free(&input);
    operand_close(&operand);
    return status;
}

static Status ask_of_program(Command *command, const Topic *question)
{
    Capture capture;
    const char *name = command->options.keep_log ? NULL : "this run"; /* its path is about to go */
    Status status =
        capture_run(&capture, command, question == &fusion_topic ? CAPTURE_INDUCTOR : CAPTURE_TRACE)
            ? ask(command, question, capture.path, name, NULL)
            : STATUS_ERROR;
    return capture_end(&capture, command, status);
}

/* A check that the question never makes would pass whatever the input. */
static bool suits_options(Command *command, const Topic *question)
{
    const Options *options = &command->options;
    bool judges_run = !question || question == &recompile_topic || question == &breaks_topic;
    const struct {
        bool is_given;
        const char *option;
        const Topic *question;
    } owners[] = {
        {options->tuned, "--tuned", &schedule_topic},
        {options->require_fused, "--require-fused", &fusion_topic},
        {options->value && !question, "--value", &fusion_topic},
        {options->between.count && !question, "--between", &fusion_topic},
        {options->patch && (question == &schedule_topic || question == &saved_topic), "--patch",
         &fusion_topic},
        {options->max_recompiles.given && !judges_run, "--max-recompiles", &recompile_topic},
        {options->max_breaks.given && !judges_run, "--max-breaks", &breaks_topic},
        {options->no_eager && !judges_run, "--no-eager", &breaks_topic}};
    for (int i = 0; i < COUNT_OF(owners); i++) {
        if (owners[i].is_given && owners[i].question != question)
            return diagnose(&command->diagnostic, "%s is for irwhy %s", owners[i].option,
                            owners[i].question->name);
    }
    return true;
}

static bool suits_trials(Command *command, const Topic *question, bool has_program)
{
    const Options *options = &command->options;
    Diagnostic *diagnostic = &command->diagnostic;
    if (!options->tries)
        return diagnose(diagnostic, "--budget is for --try");
    if (question == &cache_topic || question == &saved_topic || question == &schedule_topic)
        return diagnose(diagnostic, "--try has edits for recompile, breaks and fusion, not for %s",
                        question->name);
    if (!has_program)
        return diagnose(diagnostic, "--try needs a program to run: irwhy --try -- python train.py");
    bool asks_more = options->max_recompiles.given || options->max_breaks.given ||
                     options->no_eager || options->require_fused || why_is_narrow(options);
    return !asks_more || diagnose(diagnostic, "--try goes with no check, --value or --between");
}

static Status run(Command *command)
{
    const StringList *operands = &command->options.operands;
    const Topic *question = operands->count ? question_named(operands->items[0]) : NULL;
    int place = question != NULL;
    bool captures = question != &schedule_topic && capture_is_wanted(&command->options, place);
    if ((!captures && !check_operands(command, question, place)) ||
        !suits_options(command, question))
        return STATUS_ERROR;
    if (command->options.tries || command->options.trial_seconds.given)
        return suits_trials(command, question, captures) ? why_try(command, question)
                                                         : STATUS_ERROR;
    if (captures)
        return ask_of_program(command, question);
    const char *earlier = operands->count > place + 1 ? operands->items[place] : NULL;
    return ask(command, question, vec_last(operands), NULL, earlier);
}

int main(int count, char **arguments)
{
    static const Tool tool = {
        "irwhy",
        IRWHY,
        "say why a tensor graph did not fuse, or compiled again",
        "[QUESTION] [OPTION...] FILE\n       irwhy [QUESTION] [OPTION...] -- COMMAND...",
        "Explains a graph, which may be optimised already, or a log. FILE may be -. QUESTION is\n"
        "  fusion     what fused, what did not and why, with fixes that it has tried\n"
        "  recompile  at which calls it compiles again and why, with fixes that it has replayed\n"
        "  breaks     where torch.compile broke the graph, and what that costs\n"
        "  cache      what hit, missed or bypassed its caches; given two runs, how the keys differ\n"
        "  saved      what a training step keeps for its backward pass, and how large that is\n"
        "  schedule   how each kernel is scheduled, why a tuning log lacks it; on a GPU, its cost\n"
        "With no question, it lists the findings of the first four, the costliest first.\n",
        "  irwhy -- python train.py\n"
        "  irwhy --try --patch fix.diff -- python train.py\n"
        "  irwhy cache monday-trace tuesday-trace\n"
        "  irwhy fusion model.ir --call 'Float(8, 16), Float(16)'\n"
        "  irwhy fusion model.ir --between h.1 out\n"
        "  irwhy recompile --pipeline pt2 --calls serving.calls model.ir\n"
        "  irwhy schedule --tuned tuned.jsonl --set opt_level=0 model.ir\n",
        run,
        {list_questions, 1, true}};
    (void)count;
    return command_main(&tool, arguments);
}
