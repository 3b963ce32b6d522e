/* One run: a table for each suite, with a row for each case. */
#include "cli/bench/answer.h"

static void add_case(Sheet *sheet, const CaseTally *each)
{
    const Result none = result_new(), *accuracy = each->results[MODE_CHECKED][SIDE_NEW];
    const Result *timing =
        each->results[MODE_TIMED][SIDE_NEW] ? each->results[MODE_TIMED][SIDE_NEW] : &none;
    sheet_cell(sheet, STYLE_PLAIN, "%s", each->name);
    if (!accuracy)
        sheet_cell(sheet, STYLE_PLAIN, "%s", "");
    else
        sheet_cell(sheet, result_passed(accuracy) ? STYLE_GOOD : STYLE_BAD,
                   *accuracy->reference ? "%s (%s)" : "%s%s", accuracy->status,
                   accuracy->reference);
    if (timing == &none || result_passed(timing))
        sheet_cell(sheet, STYLE_PLAIN, "%s", sheet_figure(sheet, timing->ms, " ms"));
    else
        sheet_cell(sheet, STYLE_BAD, "%s", timing->status);
    sheet_cell(sheet, STYLE_BOLD, "%s", sheet_figure(sheet, timing->speedup, "x"));
    if (timing->speedup_noise > 0)
        sheet_cell(sheet, STYLE_DIM, "±%.0f%%", 100 * timing->speedup_noise);
    else
        sheet_cell(sheet, STYLE_DIM, "%s", "");
    sheet_cell(sheet, STYLE_PLAIN, "%s", timing->reference);
    sheet_cell(sheet, STYLE_PLAIN, "%s", sheet_figure(sheet, timing->compile_ms, " ms"));
    sheet_cell(sheet, STYLE_PLAIN, "%s", sheet_figure(sheet, timing->cold_start_ms, " ms"));
    sheet_cell(sheet, STYLE_PLAIN, "%s", sheet_figure(sheet, timing->tune_ms / 1e3, " s"));
    sheet_cell(sheet, STYLE_PLAIN, "%s", sheet_figure(sheet, timing->peak_mb, " MB"));
    sheet_cell(sheet, STYLE_PLAIN, "%s", sheet_figure(sheet, timing->memory_ratio, "x"));
}

static void add_totals(Sheet *sheet, const SuiteTally *suite)
{
    Buffer text = {0};
    for (Mode mode = 0; mode < MODE_COUNT; mode++) {
        if (suite->tried[mode][SIDE_NEW])
            buffer_printf(&text, "%s%d of %d %s", text.length ? ", " : "",
                          suite->passed[mode][SIDE_NEW], suite->tried[mode][SIDE_NEW],
                          mode == MODE_TIMED ? "timed" : "accurate");
    }
    const char *lead = ". Geomean";
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (!suite->compared[metric])
            continue;
        buffer_printf(
            &text, "%s %s %s", lead, metric_table[metric].title,
            sheet_figure(sheet, suite->means[metric].figures[SIDE_NEW], metric_table[metric].unit));
        lead = ",";
    }
    sheet_sentence(sheet, STYLE_BOLD, "%s.", buffer_text(&text));
    buffer_free(&text);
}

static void add_details(Sheet *sheet, const CaseTally *each)
{
    const char *said = "";
    for (Mode mode = 0; mode < MODE_COUNT; mode++) {
        const Result *result = each->results[mode][SIDE_NEW];
        if (!result || !*result->detail || strcmp(result->detail, said) == 0)
            continue;
        said = result->detail;
        sheet_sentence(sheet, result_passed(result) ? STYLE_NOTE : STYLE_BAD, "Case %s: %s",
                       each->name, said);
    }
}

void answer_run(const Tally *tally, const Setup *setup, Sheet *sheet)
{
    bool has_baseline = setup->takes_times && setup->baseline_kind != BASELINE_NONE;
    sheet_sentence(sheet, STYLE_PLAIN, "Measured: %s%s%s", setup->config,
                   has_baseline ? ", against " : "", has_baseline ? setup->baseline_name : "");
    if (setup->takes_times)
        sheet_sentence(sheet, STYLE_DIM, "Machine: %s", setup->machine);
    if (!tally->cases.count)
        sheet_sentence(sheet, STYLE_PLAIN, "This partition has no cases.");
    FOR_EACH (suite, &tally->suites) {
        sheet_heading(sheet, suite->name);
        sheet_table(
            sheet, "llrrrlrrrrr",
            "case|accuracy|time|speedup|noise|peer|compile|cold start|tuning|peak|memory ratio");
        for (int i = 0; i < suite->case_count; i++)
            add_case(sheet, &suite->cases[i]);
        add_totals(sheet, suite);
        for (int i = 0; i < suite->case_count; i++)
            add_details(sheet, &suite->cases[i]);
    }
}

cJSON *answer_run_json(const ResultList *results)
{
    cJSON *answer = json_new_answer(), *rows = cJSON_AddArrayToObject(answer, "results");
    FOR_EACH (result, results)
        cJSON_AddItemToArray(rows, result_json(result));
    return answer;
}
