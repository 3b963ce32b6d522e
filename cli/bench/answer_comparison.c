/* Two runs compared: each suite's means, and the cases that changed, the regressions first. */
#include <math.h>

#include "cli/bench/answer.h"

enum { CHANGE_LIMIT = 10, MOVER_LIMIT = 3 };

static const char *const mode_names[MODE_COUNT] = {MODE_ACCURACY, MODE_PERFORMANCE};
static const char *const trend_names[] = {"same", "better", "worse"};
static const Style trend_styles[] = {STYLE_PLAIN, STYLE_GOOD, STYLE_BAD};

/* A line of the list of changes: of a status if `shift` is NULL. */
typedef struct {
    const CaseTally *subject;
    int which; /* the mode, or the metric */
    const Shift *shift;
    Trend trend;
} Change;

typedef VEC(Change) ChangeList;

static double shift_size(const Shift *shift)
{
    return log(shift->figures[SIDE_NEW] / shift->figures[SIDE_BASE]);
}

/* Regressions first, failures before figures, and the largest at the top. */
static int compare_changes(const void *left, const void *right)
{
    const Change *a = left, *b = right;
    if (a->trend != b->trend)
        return (int)b->trend - (int)a->trend;
    if (!a->shift != !b->shift)
        return a->shift ? 1 : -1;
    if (a->which != b->which)
        return a->which - b->which;
    double gap = a->shift ? fabs(shift_size(b->shift)) - fabs(shift_size(a->shift)) : 0;
    return gap != 0 ? (gap > 0) - (gap < 0) : strcmp(a->subject->name, b->subject->name);
}

static const char *status_of(const Result *result, const char *otherwise)
{
    return result ? result->status : otherwise;
}

/* Noise may hide a large change, and that should not pass for "no change". */
static bool is_unsure(const Shift *shift)
{
    const double large = 1.5;
    return shift->figures[SIDE_BASE] > 0 && isfinite(shift->noise) &&
           fabs(shift_size(shift)) > log(large);
}

/* The cases that pull a mean furthest, though each is within its own noise. */
static void list_movers(const SuiteTally *suite, Metric metric, ChangeList *changes)
{
    ChangeList movers = {0};
    for (int i = 0; i < suite->case_count; i++) {
        const Shift *shift = &suite->cases[i].shifts[metric];
        if (shift->figures[SIDE_BASE] > 0 &&
            shift_size(shift) * shift_size(&suite->means[metric]) > 0)
            vec_push(&movers, (Change){&suite->cases[i], metric, shift});
    }
    vec_sort(&movers, compare_changes);
    for (int i = 0; i < MIN(movers.count, MOVER_LIMIT); i++)
        vec_push(changes, movers.items[i]);
    vec_free(&movers);
}

static ChangeList list_changes(const SuiteTally *suite)
{
    ChangeList changes = {0};
    for (const CaseTally *each = suite->cases; each < suite->cases + suite->case_count; each++) {
        for (Mode mode = 0; mode < MODE_COUNT; mode++) {
            const Result *const *results = each->results[mode];
            if (strcmp(status_of(results[SIDE_BASE], ""), status_of(results[SIDE_NEW], "")) != 0)
                vec_push(&changes, (Change){each, mode, NULL, status_trend(results)});
        }
        for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
            const Shift *shift = &each->shifts[metric];
            if (shift->trend || (!suite->means[metric].trend && is_unsure(shift)))
                vec_push(&changes, (Change){each, metric, shift, shift->trend});
        }
    }
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (suite->means[metric].trend && !suite_explains_mean(suite, metric))
            list_movers(suite, metric, &changes);
    }
    vec_sort(&changes, compare_changes);
    return changes;
}

static const char *arrow(const Sheet *sheet, double base, double new, const char *unit)
{
    if (base <= 0 || new <= 0)
        return "";
    return context_printf(sheet->context, "%s → %s", sheet_figure(sheet, base, unit),
                          sheet_figure(sheet, new, unit));
}

static void add_shift(Sheet *sheet, const Shift *shift, Metric metric)
{
    sheet_cell(sheet, trend_styles[shift->trend], "%s",
               arrow(sheet, shift->figures[SIDE_BASE], shift->figures[SIDE_NEW],
                     metric_table[metric].unit));
}

static void add_statuses(Sheet *sheet, const Result *const results[SIDE_COUNT])
{
    const char *base = status_of(results[SIDE_BASE], "absent"),
               *new = status_of(results[SIDE_NEW], "absent");
    if (strcmp(base, new) == 0)
        sheet_cell(sheet, STYLE_PLAIN, "%s", status_of(results[SIDE_NEW], ""));
    else
        sheet_cell(sheet, trend_styles[status_trend(results)], "%s → %s", base, new);
}

/* 100% is kept for when all pass. */
static const char *pass_rate(const Sheet *sheet, const SuiteTally *suite, Mode mode, int side)
{
    int passed = suite->passed[mode][side], tried = suite->tried[mode][side];
    return tried ? context_printf(sheet->context, "%d/%d (%d%%)", passed, tried,
                                  (int)(100LL * passed / tried))
                 : "none";
}

static void add_pass_rate(Sheet *sheet, const SuiteTally *suite, Mode mode)
{
    Trend trend = TREND_SAME;
    for (int i = 0; i < suite->case_count; i++)
        trend = MAX(trend, status_trend(suite->cases[i].results[mode]));
    sheet_cell(sheet, STYLE_PLAIN, "%s passes", mode_names[mode]);
    sheet_cell(sheet, trend_styles[trend], "%s → %s", pass_rate(sheet, suite, mode, SIDE_BASE),
               pass_rate(sheet, suite, mode, SIDE_NEW));
    sheet_cell(sheet, trend_styles[trend], "%s", trend ? trend_names[trend] : "");
    sheet_cell(sheet, STYLE_DIM, "%s", "");
}

static void add_mean(Sheet *sheet, const SuiteTally *suite, Metric metric)
{
    const Shift *mean = &suite->means[metric];
    Buffer basis = {0};
    buffer_count(&basis, suite->compared[metric], "case");
    if (isfinite(mean->band))
        buffer_printf(&basis, "; up to %.0f%% is noise", 100 * mean->band);
    sheet_cell(sheet, STYLE_PLAIN, "%s", metric_table[metric].title);
    add_shift(sheet, mean, metric);
    sheet_cell(sheet, trend_styles[mean->trend], "%s", mean->trend ? trend_names[mean->trend] : "");
    sheet_cell(sheet, STYLE_DIM, "%s", context_take(sheet->context, &basis));
}

/* A ratio also moves when its baseline does, so both of its parts are shown. */
static const char *explain_shift(const Sheet *sheet, const Change *change)
{
    const Result *base = change->subject->results[MODE_TIMED][SIDE_BASE];
    const Result *new = change->subject->results[MODE_TIMED][SIDE_NEW];
    bool is_speed = change->which == METRIC_SPEEDUP;
    const char *own = is_speed ? arrow(sheet, base->ms, new->ms, " ms")
                               : arrow(sheet, base->peak_mb, new->peak_mb, " MB");
    const char *other = is_speed
                            ? arrow(sheet, base->baseline_ms, new->baseline_ms, " ms")
                            : arrow(sheet, base->baseline_peak_mb, new->baseline_peak_mb, " MB");
    return metric_table[change->which].is_ratio && *own && *other
               ? context_printf(sheet->context, "%s, baseline %s", own, other)
               : "";
}

static void add_change(Sheet *sheet, const Change *change)
{
    sheet_cell(sheet, trend_styles[change->trend], "%s",
               change->trend   ? trend_names[change->trend]
               : change->shift ? "unsure"
                               : "changed");
    sheet_cell(sheet, STYLE_PLAIN, "%s", change->subject->name);
    if (change->shift) {
        sheet_cell(sheet, STYLE_PLAIN, "%s", metric_table[change->which].title);
        add_shift(sheet, change->shift, change->which);
        sheet_cell(sheet, STYLE_DIM, "%s", explain_shift(sheet, change));
        return;
    }
    const Result *const *results = change->subject->results[change->which];
    sheet_cell(sheet, STYLE_PLAIN, "%s", mode_names[change->which]);
    add_statuses(sheet, results);
    sheet_cell(sheet, STYLE_DIM, "%s", results[SIDE_NEW] ? results[SIDE_NEW]->detail : "");
}

static void add_changes(Sheet *sheet, const SuiteTally *suite, bool is_whole)
{
    ChangeList changes = list_changes(suite);
    int shown = is_whole ? changes.count : MIN(changes.count, CHANGE_LIMIT);
    if (shown)
        sheet_table(sheet, "lllll", "|case|measure|base → new|detail");
    for (int i = 0; i < shown; i++)
        add_change(sheet, &changes.items[i]);
    if (shown < changes.count)
        sheet_sentence(sheet, STYLE_DIM, "And %d more (--all shows them).", changes.count - shown);
    vec_free(&changes);
}

static void add_every_case(Sheet *sheet, const SuiteTally *suite)
{
    sheet_table(sheet, "lllrrr", "case|accuracy|performance|speedup|compile time|memory ratio");
    for (const CaseTally *each = suite->cases; each < suite->cases + suite->case_count; each++) {
        sheet_cell(sheet, STYLE_PLAIN, "%s", each->name);
        for (Mode mode = 0; mode < MODE_COUNT; mode++)
            add_statuses(sheet, each->results[mode]);
        for (Metric metric = 0; metric < METRIC_COUNT; metric++)
            add_shift(sheet, &each->shifts[metric], metric);
    }
}

void answer_comparison(const Tally *tally, bool is_whole, Sheet *sheet)
{
    Buffer verdict = {0};
    buffer_count(&verdict, tally->regressions, "regression");
    buffer_puts(&verdict, " and ");
    buffer_count(&verdict, tally->improvements, "improvement");
    sheet_sentence(sheet, tally->regressions ? STYLE_BAD : STYLE_GOOD, "%s beyond the noise",
                   context_take(sheet->context, &verdict));
    FOR_EACH (note, &tally->notes)
        sheet_sentence(sheet, STYLE_NOTE, "%s", *note);
    FOR_EACH (suite, &tally->suites) {
        sheet_heading(sheet, suite->name);
        sheet_table(sheet, "llll", "measure|base → new||geometric mean of");
        for (Mode mode = 0; mode < MODE_COUNT; mode++) {
            if (suite->tried[mode][SIDE_BASE] || suite->tried[mode][SIDE_NEW])
                add_pass_rate(sheet, suite, mode);
        }
        for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
            if (suite->compared[metric])
                add_mean(sheet, suite, metric);
        }
        add_changes(sheet, suite, is_whole);
        if (is_whole)
            add_every_case(sheet, suite);
    }
}

static void fill_shift(cJSON *object, const Shift *shift)
{
    cJSON_AddNumberToObject(object, "base", shift->figures[SIDE_BASE]);
    cJSON_AddNumberToObject(object, "new", shift->figures[SIDE_NEW]);
    cJSON_AddNumberToObject(object, "noise", shift->band);
    json_add_text(object, "trend", trend_names[shift->trend]);
}

static void fill_change(cJSON *object, const Change *change)
{
    json_add_text(object, "name", change->subject->name);
    json_add_text(object, "measure",
                  change->shift ? metric_table[change->which].key : mode_names[change->which]);
    if (change->shift) {
        fill_shift(object, change->shift);
        return;
    }
    json_add_text(object, "base",
                  status_of(change->subject->results[change->which][SIDE_BASE], NULL));
    json_add_text(object, "new",
                  status_of(change->subject->results[change->which][SIDE_NEW], NULL));
    json_add_text(object, "trend", trend_names[change->trend]);
}

static void fill_suite(cJSON *object, const SuiteTally *suite)
{
    json_add_text(object, "name", suite->name);
    for (Mode mode = 0; mode < MODE_COUNT; mode++) {
        cJSON *rates = cJSON_AddObjectToObject(object, mode_names[mode]);
        for (int side = SIDE_BASE; side <= SIDE_NEW; side++) {
            cJSON *rate = cJSON_AddObjectToObject(rates, side == SIDE_BASE ? "base" : "new");
            cJSON_AddNumberToObject(rate, "passed", suite->passed[mode][side]);
            cJSON_AddNumberToObject(rate, "cases", suite->tried[mode][side]);
        }
    }
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (suite->compared[metric])
            fill_shift(cJSON_AddObjectToObject(object, metric_table[metric].key),
                       &suite->means[metric]);
    }
    ChangeList changes = list_changes(suite);
    cJSON *array = cJSON_AddArrayToObject(object, "changes");
    FOR_EACH (change, &changes)
        fill_change(json_append_object(array), change);
    vec_free(&changes);
}

cJSON *answer_comparison_json(const Tally *tally)
{
    cJSON *answer = json_new_answer();
    cJSON_AddNumberToObject(answer, "regressions", tally->regressions);
    cJSON_AddNumberToObject(answer, "improvements", tally->improvements);
    json_add_texts(answer, "notes", &tally->notes);
    cJSON *suites = cJSON_AddArrayToObject(answer, "suites");
    FOR_EACH (suite, &tally->suites)
        fill_suite(json_append_object(suites), suite);
    return answer;
}
