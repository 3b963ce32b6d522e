/* irbench: measure suites of cases, and compare two such runs. */
#include "cli/bench/answer.h"
#include "cli/bench/harness.h"
#include "cli/bench/measure.h"

static bool choose_format(Command *command, SheetFormat *format)
{
    const char *names[FORMAT_COUNT] = {"text", "markdown", "html"};
    const char *endings[FORMAT_COUNT] = {".txt", ".md", ".html"};
    const char *name = command->options.format, *path = command->options.output;
    if (path && path_ends_with(path, ".csv"))
        return diagnose(&command->diagnostic, "-o takes the report; the CSV goes to --output");
    for (*format = 0; *format < FORMAT_COUNT; ++*format) {
        if (name ? strcmp(name, names[*format]) == 0
                 : path && path_ends_with(path, endings[*format]))
            return true;
    }
    *format = FORMAT_TEXT;
    return !name || diagnose_unknown(&command->diagnostic, "format", name,
                                     &(StringList){names, FORMAT_COUNT});
}

/* Each case is saved as it ends, so that an interrupted run keeps what it has. */
static bool save_from(const Bench *bench, int first)
{
    Command *command = bench->command;
    const ResultList *results = &bench->results;
    return !command->options.csv || results_append(command->context, command->options.csv,
                                                   results->count ? results->items + first : NULL,
                                                   results->count - first, &command->diagnostic);
}

static bool measure_cases(Bench *bench)
{
    ProgressLine line;
    bench->progress = progress_line_open(&line);
    bool done = save_from(bench, 0);
    for (int i = 0; done && i < bench->cases.count; i++) {
        int first = bench->results.count;
        measure_case(bench, &bench->cases.items[i]);
        done = save_from(bench, first);
    }
    progress_line_clear(&line);
    return done;
}

/* A partition may be left with nothing, but a whole run that measures nothing is a mistake. */
static bool report_passed_over(Bench *bench)
{
    Command *command = bench->command;
    const StringList *names = &bench->passed_over;
    const char *trait = command->options.training ? "no backward pass" : "a backward pass";
    if (names->count && !bench->results.count && !command->options.total_partitions.given)
        return diagnose(&command->diagnostic, "%s has a backward pass: give %s",
                        command->options.training ? "no case" : "every case",
                        command->options.training ? "--inference" : "--training");
    FOR_EACH (name, names)
        context_note(command->context, &command->notes, "%s is left out: it has %s", *name, trait);
    return true;
}

static Status measure(Command *command, Sheet *sheet)
{
    Bench bench = {command};
    Tally tally = {0};
    bool done = harness_translate(command) && setup_read(&bench.setup, command) &&
                cases_choose(command, &bench.cases) && measure_cases(&bench) &&
                report_passed_over(&bench) &&
                tally_make(&tally, command->context, (ResultList[]){bench.results, bench.results},
                           -1, &command->diagnostic);
    bool passed = true;
    FOR_EACH (result, &bench.results)
        passed &= result_passed(result);
    if (done && command->options.json)
        json_finish(answer_run_json(&bench.results), &command->answer.text);
    else if (done)
        answer_run(&tally, &bench.setup, sheet);
    tally_free(&tally);
    vec_free(&bench.setup.peers);
    vec_free(&bench.cases);
    vec_free(&bench.passed_over);
    vec_free(&bench.results);
    return !done ? STATUS_ERROR : passed ? STATUS_FINE : STATUS_CHECK_FAILED;
}

static bool read_results(Command *command, const char *path, ResultList *results)
{
    if (!path_is_folder(path)) {
        const Source *source = source_read(command->context, path, &command->diagnostic);
        return source && results_read(command->context, source, results, &command->diagnostic);
    }
    StringList paths = {0};
    bool done = folder_list(&command->context->arena, path, &paths, &command->diagnostic);
    FOR_EACH (each, &paths) {
        if (done && path_ends_with(*each, ".csv") && !path_is_folder(*each))
            done = read_results(command, *each, results);
    }
    vec_free(&paths);
    return done;
}

/* BASE NEW, or BASE... -- NEW... */
static bool read_sides(Command *command, ResultList sides[2])
{
    const StringList *operands = &command->options.operands;
    char **after = command->options.after_dashes;
    int split = after ? operands->count : 2;
    while (after && *after++)
        split--;
    if (split < 2 || split >= operands->count || (!after && operands->count > 3))
        return diagnose(&command->diagnostic,
                        "compare takes BASE NEW, or BASE... -- NEW... for several files a side");
    if (command->options.csv)
        return diagnose(&command->diagnostic, "compare writes no CSV; its report goes to -o");
    for (int i = 1; i < operands->count; i++) {
        if (!read_results(command, operands->items[i], &sides[i >= split]))
            return false;
    }
    return (sides[SIDE_BASE].count && sides[SIDE_NEW].count) ||
           diagnose(&command->diagnostic, "there are no results in %s",
                    operands->items[sides[SIDE_BASE].count ? split : 1]);
}

static Status compare(Command *command, SheetFormat format, Sheet *sheet)
{
    const Options *options = &command->options;
    double threshold = options->threshold.given ? (double)options->threshold.value / 100 : -1;
    ResultList sides[2] = {0};
    Tally tally = {0};
    bool done = read_sides(command, sides) &&
                tally_make(&tally, command->context, sides, threshold, &command->diagnostic);
    if (done && options->json)
        json_finish(answer_comparison_json(&tally), &command->answer.text);
    else if (done)
        answer_comparison(&tally, options->all || format == FORMAT_HTML, sheet);
    Status status = !done ? STATUS_ERROR : tally.regressions ? STATUS_CHECK_FAILED : STATUS_FINE;
    tally_free(&tally);
    vec_free(&sides[SIDE_BASE]);
    vec_free(&sides[SIDE_NEW]);
    return status;
}

static Status run(Command *command)
{
    const StringList *operands = &command->options.operands;
    SheetFormat format = FORMAT_TEXT;
    if (!choose_format(command, &format))
        return STATUS_ERROR;
    Sheet sheet = {command->context};
    Status status = operands->count && strcmp(operands->items[0], "compare") == 0
                        ? compare(command, format, &sheet)
                        : measure(command, &sheet);
    if (sheet.parts.count)
        sheet_print(&sheet, format, &command->answer);
    sheet_free(&sheet);
    return status;
}

static void list_keywords(StringList *words)
{
    vec_push(words, "compare");
}

int main(int count, char **arguments)
{
    static const Tool tool = {
        "irbench",
        IRBENCH,
        "check and time a suite of tensor graphs, and compare two runs",
        "[OPTION...] [FOLDER|FILE...]\n       irbench compare [OPTION...] BASE NEW",
        "Checks and times the cases in some folders, or the built-in ones, each in its own process.\n"
        "It exits 1 if a case fails. compare reads what --output wrote, and exits 1 on a regression\n"
        "beyond the noise. A side is a file or a folder; for several, write BASE... -- NEW...\n",
        "  irbench --freezing --output base.csv\n"
        "  irbench --accuracy --bfloat16 --total-partitions 4 --partition-id 0 --output 0.csv cases\n"
        "  irbench --performance --training --amp --backend inductor --output amp.csv\n"
        "  irbench compare base.csv new.csv -o report.html\n",
        run,
        {list_keywords, 1, true}};
    (void)count;
    return command_main(&tool, arguments);
}
