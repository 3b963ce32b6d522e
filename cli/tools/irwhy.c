/* irwhy: explain what the compiler decided. */
#include "cli/capture.h"
#include "cli/why.h"
#include "ir/file.h"

typedef struct {
    const char *name;
    Status (*of_graph)(Command *command, Input *input); /* NULL if only a log can tell */
    Status (*of_log)(Command *command,
                     Operand *operand); /* NULL if a log is only read for its graph */
} Question;

static const Question questions[] = {
    {"fusion", why_fusion, why_fusion_of_log},
    {"recompile", why_recompile, why_recompile_log},
    {"breaks", NULL, why_breaks},
    {"schedule", why_schedule, NULL},
};

static void list_questions(StringList *names)
{
    for (size_t i = 0; i < COUNT_OF(questions); i++)
        vec_push(names, questions[i].name);
}

static const Question *question_named(const char *name)
{
    for (int i = 0; i < COUNT_OF(questions); i++) {
        if (strcmp(questions[i].name, name) == 0)
            return &questions[i];
    }
    return NULL;
}

static const Question *find_question(Command *command)
{
    const StringList *operands = &command->options.operands;
    const Question *found = operands->count ? question_named(operands->items[0]) : NULL;
    if (found)
        return found;
    StringList names = {0};
    list_questions(&names);
    if (operands->count < 2)
        diagnose(&command->diagnostic,
                 "expected a question and a file, as in irwhy fusion model.ir");
    else if (question_named(operands->items[1]))
        diagnose(&command->diagnostic, "the question comes first: irwhy %s %s", operands->items[1],
                 operands->items[0]);
    else
        diagnose_unknown(&command->diagnostic, "question", operands->items[0], &names);
    vec_free(&names);
    return NULL;
}

static Status ask(Command *command, const Question *question, const char *path)
{
    Operand operand;
    Input input = {0};
    Status status = STATUS_ERROR;
    if (operand_open(&operand, command, path)) {
        /* Given calls, a JIT log serves as a file of graphs. */
        bool has_calls = command->options.calls || command->options.call.count;
        bool is_graph =
            operand.kind == OPERAND_GRAPH || (operand.kind == OPERAND_JIT_LOG && has_calls);
        if (question->of_log && !(is_graph && question->of_graph))
            status = question->of_log(command, &operand);
        else if (input_read_operand(&input, command, &operand))
            status = question->of_graph(command, &input);
    }
    input_free(&input);
    operand_close(&operand);
    return status;
}

static Status ask_of_program(Command *command, const Question *question)
{
    Capture capture;
    CaptureKind kind = question->of_graph == why_fusion ? CAPTURE_INDUCTOR : CAPTURE_TRACE;
    Status status =
        capture_run(&capture, command, kind) ? ask(command, question, capture.path) : STATUS_ERROR;
    return capture_end(&capture, command, status);
}

/* A check that the question never makes would pass whatever the input. */
static bool suits_options(Command *command, const Question *question)
{
    const Options *options = &command->options;
    const struct {
        bool is_given;
        const char *option, *question;
    } owners[] = {{options->tuned, "--tuned", "schedule"},
                  {options->require_fused, "--require-fused", "fusion"},
                  {options->max_recompiles.given, "--max-recompiles", "recompile"}};
    for (int i = 0; i < COUNT_OF(owners); i++) {
        if (owners[i].is_given && strcmp(owners[i].question, question->name) != 0)
            return diagnose(&command->diagnostic, "%s is for irwhy %s", owners[i].option,
                            owners[i].question);
    }
    return true;
}

static Status run(Command *command)
{
    const Question *question = find_question(command);
    if (!question || !suits_options(command, question))
        return STATUS_ERROR;
    if (question->of_log && capture_is_wanted(&command->options))
        return ask_of_program(command, question);
    const StringList *operands = &command->options.operands;
    if (question->of_log && operands->count > 2 && path_ends_with(vec_last(operands), ".py")) {
        diagnose(&command->diagnostic, "a program to run goes after --: irwhy %s -- python %s",
                 question->name, vec_last(operands));
        return STATUS_ERROR;
    }
    if (!command_expect_operands(command, 2, "FILE"))
        return STATUS_ERROR;
    if (command->options.keep_log) {
        diagnose(&command->diagnostic, "--keep-log needs a program to run: -- COMMAND");
        return STATUS_ERROR;
    }
    return ask(command, question, operands->items[1]);
}

int main(int count, char **arguments)
{
    static const Tool tool = {
        "irwhy",
        IRWHY,
        "say why a tensor graph did not fuse, or compiled again",
        "QUESTION [OPTION...] FILE\n       irwhy QUESTION [OPTION...] -- COMMAND...",
        "Explains a graph, which may be optimised already, or a log. FILE may be -. QUESTION is\n"
        "  fusion     what fused, what did not and why, with fixes that it has tried\n"
        "  recompile  at which calls it compiles again and why, with fixes that it has replayed\n"
        "  breaks     where torch.compile broke the graph, and what that costs\n"
        "  schedule   how each kernel is scheduled, and why a tuning log has no record for it\n",
        "  irwhy fusion model.ir --call 'Float(8, 16), Float(16)'\n"
        "  irwhy fusion model.ir --between h.1 out\n"
        "  irwhy recompile --pipeline pt2 --calls serving.calls model.ir\n"
        "  irwhy schedule --tuned tuned.jsonl --set opt_level=0 model.ir\n",
        run,
        {list_questions, 1, false}};
    (void)count;
    return command_main(&tool, arguments);
}
