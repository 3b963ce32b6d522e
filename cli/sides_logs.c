/* irdiff of two runs of torch.compile, or of a run and a prediction. */
#include <sys/stat.h>

#include "analysis/diff/logs.h"
#include "analysis/inductor/predict.h"
#include "cli/sides.h"
#include "cli/why.h"
#include "ir/text/json.h"

/* A pipe cannot be looked at and then read again, so it is taken to be of the other side's kind. */
static bool is_log(Command *command, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    if (S_ISDIR(status.st_mode))
        return log_is_folder(command->context, path);
    Operand operand = {0};
    bool found = S_ISREG(status.st_mode) && operand_open(&operand, command, path) &&
                 operand.kind == OPERAND_LOG && log_recognise(path, log_lines_peek(&operand.lines));
    operand_close(&operand);
    return found;
}

bool sides_are_logs(Command *command)
{
    const StringList *operands = &command->options.operands;
    return operands->count == 2 && !command->options.stages &&
           (is_log(command, operands->items[0]) || is_log(command, operands->items[1]));
}

/* One operand: a run's log, or a graph whose kernels are predicted. */
typedef struct {
    LogStudy study;
    Input input;
    Prediction prediction;
} RunSide;

static bool predict(Command *command, Operand *operand, RunSide *side)
{
    side->study.log.name = path_shown(operand->path);
    if (!input_read_operand(&side->input, command, operand) ||
        !input_prepare(&side->input, command, NULL))
        return false;
    if (side->input.job.pipeline.settings.fuser != FUSER_INDUCTOR)
        return diagnose(&command->diagnostic,
                        "%s holds a graph and the other file a torch.compile log: compare two of a "
                        "kind, or predict the graph's kernels with --pipeline pt2",
                        operand->path);
    bool done = inductor_predict(&side->prediction, &side->input.job, &command->diagnostic);
    side->prediction.kernels.is_predicted = true;
    command_add_notes(command, &side->prediction.compilation.notes);
    return done;
}

static bool read_side(Command *command, const char *path, RunSide *side)
{
    Operand operand;
    bool done = operand_open(&operand, command, path);
    side->study.log.wanted = LOG_DIFF_PARTS;
    /* The log of a run that never recompiled may be empty. */
    done = done && (operand.kind != OPERAND_LOG && operand_shows_graph(&operand)
                        ? predict(command, &operand, side)
                        : why_study_log(&side->study, command, NULL, &operand));
    operand_close(&operand);
    return done;
}

/* A log does not say which of its graphs the file holds, so the one that differs least is taken. */
static bool diff_prediction(Command *command, LogDiff *diff, int side,
                            const InductorGraph *predicted)
{
    const Log *log = diff->logs[!side];
    const InductorGraph *graphs[2] = {predicted, predicted}, *best = NULL;
    int fewest = 0, candidates = 0;
    for (int i = 0; log->inductor && i < log->inductor->graphs.count; i++) {
        const InductorGraph *graph = graphs[!side] = &log->inductor->graphs.items[i];
        if (!(graph->sections & SECTION_AFTER))
            continue;
        log_diff_prediction(diff, graphs);
        if (!candidates++ || diff->changes.count < fewest) {
            best = graph;
            fewest = diff->changes.count;
        }
        diff->changes.count = 0;
    }
    if (!best)
        return diagnose(
            &command->diagnostic,
            "%s lacks the scheduler's nodes, to compare a prediction with: record it with "
            "TORCH_LOGS=ir_post_fusion,post_grad_graphs TORCHINDUCTOR_FORCE_DISABLE_CACHES=1",
            log->name);
    graphs[!side] = best;
    log_diff_prediction(diff, graphs);
    context_note(
        command->context, &diff->remarks,
        "The kernels predicted for %s are compared, by what they store, with those of %s%s.",
        diff->logs[side]->name, kernels_graph_name(command->context, best),
        candidates > 1 ? ", the nearest of the log's graphs" : "");
    return true;
}

static bool compare(Command *command, RunSide sides[2], LogDiff *diff)
{
    for (int side = 0; side < 2; side++) {
        if (!read_side(command, command->options.operands.items[side], &sides[side]))
            return false;
    }
    for (int side = 0; side < 2; side++) {
        if (sides[side].prediction.schedule)
            return diff_prediction(command, diff, side, &sides[side].prediction.kernels);
    }
    return log_diff(diff, &command->diagnostic);
}

Status sides_diff_logs(Command *command)
{
    const Options *options = &command->options;
    RunSide sides[2] = {0};
    LogDiff diff = {command->context,
                    {&sides[0].study.log, &sides[1].study.log},
                    {&sides[0].study.report, &sides[1].study.report}};
    Status status = STATUS_ERROR;
    if (compare(command, sides, &diff)) {
        if (options->json)
            json_finish(log_diff_json(&diff), &command->answer.text);
        else
            log_diff_print(&diff, options->all, &command->answer);
        status = diff.changes.count ? STATUS_CHECK_FAILED : STATUS_FINE;
    }
    log_diff_free(&diff);
    for (int side = 0; side < 2; side++) {
        log_study_free(&sides[side].study);
        prediction_free(&sides[side].prediction);
        input_free(&sides[side].input);
    }
    return status;
}
