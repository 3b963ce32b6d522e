/* irwhy --try. The trials are in Python (cli/python/irscope/trying), since they edit Python. This
 * starts them, and then answers from the first run's trace, with the fixes that they proved. */
#include <errno.h>
#include <libgen.h>
#include <unistd.h>

#include "cli/capture.h"
#include "cli/why.h"
#include "ir/file.h"
#include "ir/installation.h"
#include "ir/text/json.h"

enum { DEFAULT_BUDGET = 3600 };
enum { ENDED_TIER = 10 }; /* after all that has an edit of its own, or is left */

/* -I keeps the user's own modules from hiding those of the standard library. */
#define START_TRIALS \
    "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); runpy.run_module('irscope.trying')"

/* The program's own, where that can be told, as it must understand the program's syntax. */
static const char *choose_python(Context *context, const char *program)
{
    const char *slash = strrchr(program, '/');
    if (starts_with(slash ? slash + 1 : program, "python"))
        return program;
    const char *beside =
        slash ? context_printf(context, "%.*s/python3", (int)(slash - program), program) : NULL;
    return beside && access(beside, X_OK) == 0 ? beside : "python3";
}

/* What would fail only after the trials is refused before them. */
static bool check_patch_path(Command *command)
{
    const char *path = command->options.patch;
    for (char **word = command->options.after_dashes; *word; word++)
        file_protect(command->context, *word);
    if (!path || strcmp(path, "-") == 0)
        return true;
    char *copy = arena_string(&command->context->arena, path, strlen(path));
    if (path_is_folder(path) || access(dirname(copy), W_OK) != 0)
        return diagnose(&command->diagnostic, "cannot write %s: %s", path,
                        strerror(path_is_folder(path) ? EISDIR : errno));
    return file_may_write(command->context, path, &command->diagnostic);
}

static const char *installed(Context *context, const char *relative)
{
    char *found = installation_path(relative);
    const char *path = context_string(context, found ? found : relative);
    free(found);
    return path;
}

static bool run_trials(Command *command, const Topic *question, Capture *capture)
{
    Context *context = command->context;
    const Options *options = &command->options;
    int64_t budget = options->trial_seconds.given ? options->trial_seconds.value : DEFAULT_BUDGET;
    const char *start[] = {choose_python(context, options->after_dashes[0]),
                           "-IBc",
                           START_TRIALS,
                           installed(context, "share/irscope/python"),
                           installed(context, "bin/irwhy"),
                           installed(context, "lib/irscope/shield.so"),
                           capture->temporary,
                           *capture->path == '-' ? context_printf(context, "./%s", capture->path)
                                                 : capture->path,
                           context_printf(context, "%lld", (long long)budget),
                           question ? question->name : "recompile breaks fusion"};
    StringList words = {0};
    for (int i = 0; i < COUNT_OF(start); i++)
        vec_push(&words, start[i]);
    for (char **word = options->after_dashes; *word; word++)
        vec_push(&words, *word);
    vec_push(&words, NULL);
    capture->child.words = (char **)words.items;
    bool has_started = child_run(&capture->child, &command->diagnostic);
    vec_free(&words);
    return has_started;
}

/* Whole and unchanged; NULL if the trials left no such file. */
static const char *read_result(Context *context, const Capture *capture, const char *name)
{
    FILE *file = fopen(context_printf(context, "%s/%s", capture->temporary, name), "rb");
    if (!file)
        return NULL;
    char *text = NULL;
    ssize_t length = getdelim(&text, &(size_t){0}, '\0', file);
    const char *kept = arena_string(&context->arena, text, (size_t)MAX(length, 0));
    free(text);
    (void)fclose(file);
    return kept;
}

static const char *text_of(Context *context, const cJSON *object, const char *key)
{
    const char *text = json_string(object, key);
    return text ? context_string(context, text) : NULL;
}

static bool is_same_text(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "") == 0;
}

static Finding *find_first_runs(Report *report, const cJSON *entry)
{
    FOR_EACH (finding, &report->findings) {
        if (!is_same_text(finding->key, json_string(entry, "key")) ||
            !is_same_text(finding->line.location, json_string(entry, "location")) ||
            !is_same_text(finding->section->process, json_string(entry, "process")))
            continue;
        report_complete(report, finding);
        if (is_same_text(finding->message, json_string(entry, "message")))
            return finding;
    }
    return NULL;
}

static Finding *add_uncovered(Report *report, const cJSON *entry)
{
    static const Topic *const topics[] = {&recompile_topic, &breaks_topic, &fusion_topic};
    Context *context = report->context;
    for (int i = 0; i < COUNT_OF(topics); i++) {
        if (!is_same_text(topics[i]->name, json_string(entry, "topic")))
            continue;
        Section section = {topics[i], text_of(context, entry, "process"),
                           text_of(context, entry, "function")};
        Finding *finding =
            report_add(report, (Finding){report_add_section(report, section), .tier = 1,
                                         .key = text_of(context, entry, "key"),
                                         .message = text_of(context, entry, "message"),
                                         .line = {text_of(context, entry, "location")}});
        vec_push(&finding->details, "It shows only after another edit.");
        return finding;
    }
    return NULL;
}

/* A fix that worked does away with the guesses, and with what was said of the fault's future. */
static void add_trials(Report *report, Finding *finding, const cJSON *entry)
{
    Context *context = report->context;
    const cJSON *fixes = json_member(entry, "fixes");
    bool is_gone = cJSON_IsTrue(json_member(entry, "is_gone"));
    if (cJSON_GetArraySize(fixes) || is_gone) {
        finding->fixes.count = 0;
        finding->details.count = report->all ? finding->details.count : 0;
    }
    /* The first piece of advice is what gets tried. */
    if (cJSON_IsTrue(json_member(entry, "has_failed")) && finding->fixes.count) {
        finding->fixes.count--;
        memmove(finding->fixes.items, finding->fixes.items + 1,
                sizeof(Fix) * (size_t)finding->fixes.count);
    }
    if (is_gone && !cJSON_GetArraySize(fixes)) {
        vec_push(&finding->details, "The patch ends this too.");
        finding->tier += ENDED_TIER;
    }
    /* To see more with --all would take all the runs again. */
    finding->is_pinned = cJSON_GetArraySize(fixes) ||
                         (!is_gone && cJSON_GetArraySize(json_member(entry, "remarks")));
    if (report->all || !is_gone) {
        JSON_FOR_EACH (item, json_member(entry, "remarks"))
            vec_push(&finding->details, context_string(context, item->valuestring));
    }
    JSON_FOR_EACH (item, fixes) {
        bool is_compared = cJSON_IsTrue(json_member(item, "is_compared"));
        vec_push(&finding->fixes,
                 (Fix){text_of(context, item, "message"), text_of(context, item, "python"),
                       is_compared ? EVIDENCE_RAN : EVIDENCE_INEXACT,
                       text_of(context, item, "effect")});
    }
}

static void add_outcome(Command *command, Report *report, cJSON *outcome, const char *patch)
{
    JSON_FOR_EACH (item, json_member(outcome, "findings")) {
        bool is_uncovered = cJSON_IsTrue(json_member(item, "is_uncovered"));
        Finding *finding = (is_uncovered ? add_uncovered : find_first_runs)(report, item);
        if (finding)
            add_trials(report, finding, item);
    }
    JSON_FOR_EACH (item, json_member(outcome, "notes"))
        context_note(command->context, &command->notes, "%s", item->valuestring);
    const char *path = command->options.patch;
    const char *whereabouts =
        !*patch ? ""
        : path  ? context_printf(command->context, " To apply it: patch -p1 -i %s", path)
                : " --patch FILE writes it.";
    report->verdict.colored = report->colored;
    screen_paragraph(&report->verdict, 0, *patch ? STYLE_GOOD : STYLE_PLAIN, "%s%s",
                     json_string(outcome, "verdict"), whereabouts);
    cJSON_DeleteItemFromObject(outcome, "findings");
    json_add_text(outcome, "patch", patch);
    report->trials = cJSON_Duplicate(outcome, true);
}

static bool answer(Command *command, const Topic *question, const Capture *capture, cJSON *outcome)
{
    const char *patch = read_result(command->context, capture, "patch.diff");
    if (!outcome || !patch) {
        const char *error = json_string(outcome, "error");
        return diagnose(&command->diagnostic, "%s",
                        error ? error : "the trials failed; they need Python 3.10 or later");
    }
    Operand operand;
    LogStudy study = {0};
    bool is_read = operand_open(&operand, command, capture->path);
    operand.name = command->options.keep_log ? NULL : "this run";
    is_read = is_read && why_study_log(&study, command, question, &operand);
    if (is_read) {
        add_outcome(command, &study.report, outcome, patch);
        why_print(command, &study.report);
    }
    log_study_free(&study);
    operand_close(&operand);
    /* What has been proved is kept, even if the trace cannot be told. */
    return (!command->options.patch || why_write_patch(command, patch)) && is_read;
}

Status why_try(Command *command, const Topic *question)
{
    if (!check_patch_path(command))
        return STATUS_ERROR;
    Capture capture;
    bool is_done =
        capture_begin(&capture, command, CAPTURE_TRACE) && run_trials(command, question, &capture);
    cJSON *outcome =
        is_done ? cJSON_Parse(read_result(command->context, &capture, "outcome.json")) : NULL;
    is_done = is_done && answer(command, question, &capture, outcome);
    cJSON_Delete(outcome);
    return capture_end(&capture, command, is_done ? STATUS_FINE : STATUS_ERROR);
}
