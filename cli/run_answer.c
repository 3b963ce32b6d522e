#include "cli/run_answer.h"

#include "analysis/explain/recompile/recompile_findings.h"
#include "analysis/report/user_source.h"
#include "ir/element.h"
#include "ir/file.h"
#include "ir/text/json.h"
#include "ir/text/safetensors.h"

enum {
    SHOWN_OUTPUTS = 12,
    SHOWN_OUTPUTS_WITH_PROFILE = 3,
    SHOWN_CALLS = 8,
    SHOWN_FAILURES = 5,
    LEAST_COSTS = 5
};

/* The run's records go on past these, with the repeats that warmed the last one up. */
static int given_calls(const Session *session)
{
    return MIN(session->run.calls.count, session->job.program->calls.count);
}

static int warm_up_compiles(const Session *session)
{
    int compiles = 0;
    for (int i = given_calls(session); i < session->run.calls.count; i++)
        compiles += session->run.calls.items[i].compiles;
    return compiles;
}

static double total_ms(const CostList *costs)
{
    double total = 0;
    FOR_EACH (cost, costs)
        total += cost->ms;
    return total;
}

static void show_output(Screen *screen, int number, const Tensor *tensor)
{
    enum { SHOWN_ELEMENTS = 4 };
    Buffer line = {0};
    int64_t count = tensor_numel(tensor).value;
    datum_print(datum_tensor((Tensor *)tensor), &line);
    for (int i = 0; i < MIN(count, SHOWN_ELEMENTS); i++) {
        Datum element = element_load(tensor->dtype, tensor_bytes(tensor), i);
        buffer_puts(&line, i ? ", " : " = ");
        if (element.kind == DATUM_FLOAT)
            buffer_printf(&line, "%g", element.real);
        else
            datum_print(element, &line);
    }
    screen_printf(screen, STYLE_PLAIN, "output%d : %s%s", number, line.data,
                  count > SHOWN_ELEMENTS ? ", ..." : "");
    screen_newline(screen);
    buffer_free(&line);
}

void run_answer_show_outputs(const TensorList *outputs, const Options *options, Screen *screen)
{
    int limit = options->all       ? outputs->count
                : options->profile ? SHOWN_OUTPUTS_WITH_PROFILE
                                   : SHOWN_OUTPUTS;
    for (int i = 0; i < MIN(outputs->count, limit); i++)
        show_output(screen, i, outputs->items[i]);
    if (outputs->count > limit)
        screen_paragraph(screen, 0, STYLE_PLAIN, "and %d more, which --out writes too",
                         outputs->count - limit);
    if (outputs->count == 0)
        screen_paragraph(screen, 0, STYLE_PLAIN, "the graph returns no tensor and no number");
}

static void show_compilations(const Session *session, bool shows_all, Screen *screen)
{
    const Run *run = &session->run;
    int warm_up = warm_up_compiles(session), listed = 0, limited = 0;
    Buffer text = {0}, places = {0};
    for (int i = 0; i < given_calls(session); i++) {
        const CallRecord *record = &run->calls.items[i];
        limited += (record->events & EVENT_LIMIT) != 0;
        if (!record->compiles || (listed++ >= SHOWN_CALLS && !shows_all))
            continue;
        buffer_printf(&places, "%s%d", places.length ? ", " : "", i + 1);
        if (record->compiles > 1)
            buffer_printf(&places, " (x%d)", record->compiles);
    }
    buffer_count(&text, run->compiles - warm_up, "compilation");
    buffer_printf(&text, " in %d calls", given_calls(session));
    if (listed)
        buffer_printf(&text, ", at call%s %s%s", listed > 1 ? "s" : "", places.data,
                      listed > SHOWN_CALLS && !shows_all ? ", ..." : "");
    if (warm_up)
        buffer_printf(&text, "; %d more to warm the last call up", warm_up);
    if (limited)
        buffer_printf(&text, "; %d hit the limit and ran unoptimised", limited);
    screen_paragraph(screen, 0, STYLE_PLAIN, "%s", text.data);
    buffer_free(&text);
    buffer_free(&places);
}

static void show_times(const RunAnswer *answer, Screen *screen)
{
    const Session *session = answer->session;
    IrscopeStatistics statistics = irscope_statistics(&session->model);
    if (session->backend) {
        buffer_count(&screen->text, statistics.kernels, "kernel");
        screen_printf(screen, STYLE_PLAIN, ", compiled in %.0f ms; ", statistics.compile_ms);
    }
    screen_printf(screen, STYLE_PLAIN, "%s took %.3f ms",
                  answer->timed_runs                      ? "the median warm run"
                  : session->job.program->calls.count > 1 ? "the last call"
                                                          : "the run",
                  answer->median_ms);
    screen_newline(screen);
}

static void show_culprit(const char *kind, Culprit culprit, UserSources *sources, Screen *screen)
{
    screen_paragraph(screen, 0, STYLE_BOLD, "the first %s to go wrong is %s%s%s", kind,
                     culprit.name, culprit.location ? ", at " : "",
                     culprit.location ? culprit.location : "");
    user_source_print(sources, culprit.location, screen);
    screen_paragraph(screen, 2, STYLE_PLAIN, "%s", culprit.difference);
}

static void show_checks(const RunAnswer *answer, const Options *options, Screen *screen)
{
    const Graph *graph = answer->session->job.input;
    int count = answer->failures.count, shown = options->all ? count : MIN(count, SHOWN_FAILURES);
    for (int i = 0; i < shown; i++)
        screen_paragraph(screen, 0, STYLE_BAD, "%s", answer->failures.items[i]);
    if (shown < count)
        screen_paragraph(screen, 0, STYLE_BAD, "and %d more, which --all lists", count - shown);
    UserSources sources = {graph->context, graph->source};
    if (answer->pass.name)
        show_culprit("pass", answer->pass, &sources, screen);
    if (answer->kernel.name)
        show_culprit("kernel", answer->kernel, &sources, screen);
    user_sources_free(&sources);
    if (answer->wrong_call && !answer->pass.name && !answer->kernel.name)
        screen_paragraph(screen, 0, STYLE_PLAIN,
                         "no pass or kernel is wrong on its own: differences within the tolerance "
                         "may have grown on the way");
    if (options->check && !count)
        screen_paragraph(screen, 0, STYLE_GOOD, "the results agree with the interpreter's");
}

static void show_cost(const RunAnswer *answer, const KernelCost *cost, bool shows_all,
                      Screen *screen)
{
    enum { OPERATORS_WIDTH = 34 };
    screen_printf(screen, STYLE_PLAIN, "%9.3f %4.0f%% %8lld  %-11s ", cost->ms,
                  100 * cost->ms / total_ms(&answer->costs), (long long)cost->launches, cost->name);
    screen_clipped(screen, STYLE_PLAIN, cost->operators, shows_all ? SIZE_MAX : OPERATORS_WIDTH);
    if (cost->locations.count)
        buffer_repeat(&screen->text, ' ', MAX(OPERATORS_WIDTH - (int)strlen(cost->operators), 0));
    int shown = shows_all ? cost->locations.count : MIN(cost->locations.count, 1);
    for (int i = 0; i < shown; i++) {
        const char *location = cost->locations.items[i], *slash = strrchr(location, '/');
        screen_printf(screen, STYLE_DIM, " %s", slash && !shows_all ? slash + 1 : location);
    }
    if (shown < cost->locations.count)
        screen_printf(screen, STYLE_DIM, " +%d", cost->locations.count - shown);
    screen_newline(screen);
}

static void show_costs(const RunAnswer *answer, bool shows_all, Screen *screen)
{
    const CostList *costs = &answer->costs;
    screen_newline(screen);
    screen_printf(screen, STYLE_BOLD, "%9s %5s %8s  %-11s %-34s %s", "ms", "share", "launches",
                  "code", "operators", "source");
    screen_newline(screen);
    int room = MAX(SCREEN_HEIGHT - screen_height(screen) - 2, LEAST_COSTS);
    int shown = shows_all || costs->count <= room + 1 ? costs->count : room;
    for (int i = 0; i < shown; i++)
        show_cost(answer, &costs->items[i], shows_all, screen);
    double rest = total_ms(&(CostList){costs->items + shown, costs->count - shown});
    if (shown < costs->count)
        screen_paragraph(screen, 0, STYLE_PLAIN,
                         "and %d more, with %.0f%% of the time, which --all lists",
                         costs->count - shown, 100 * rest / total_ms(costs));
}

void run_answer_text(const RunAnswer *answer, const Options *options, Screen *screen)
{
    run_answer_show_outputs(answer->outputs, options, screen);
    if (given_calls(answer->session) > 1)
        show_compilations(answer->session, options->all, screen);
    show_times(answer, screen);
    show_checks(answer, options, screen);
    if (answer->costs.count)
        show_costs(answer, options->all, screen);
}

static void add_culprit(cJSON *object, const char *key, Culprit culprit)
{
    cJSON *item = culprit.name ? cJSON_CreateObject() : cJSON_CreateNull();
    cJSON_AddItemToObject(object, key, item);
    if (!culprit.name)
        return;
    json_add_text(item, "name", culprit.name);
    json_add_text(item, "location", culprit.location);
    json_add_text(item, "message", culprit.difference);
}

static void add_costs(const RunAnswer *answer, cJSON *list)
{
    FOR_EACH (cost, &answer->costs) {
        cJSON *item = json_append_object(list);
        json_add_text(item, "name", cost->name);
        json_add_text(item, "operators", cost->operators);
        json_add_texts(item, "locations", &cost->locations);
        cJSON_AddNumberToObject(item, "ms", cost->ms);
        cJSON_AddItemToObject(item, "launches", json_integer(cost->launches));
    }
}

void run_answer_json(const RunAnswer *answer, const Options *options, Buffer *out)
{
    const Session *session = answer->session;
    IrscopeStatistics statistics = irscope_statistics(&session->model);
    cJSON *json = json_new_answer();
    cJSON_AddNumberToObject(json, "compile_ms", statistics.compile_ms);
    cJSON_AddNumberToObject(json, "median_ms", answer->median_ms);
    cJSON_AddNumberToObject(json, "kernels", statistics.kernels);
    cJSON *calls = cJSON_AddArrayToObject(json, "calls");
    for (int i = 0; i < given_calls(session); i++)
        call_record_json(&session->run.calls.items[i], json_append_object(calls));
    cJSON_AddNumberToObject(json, "warm_up_compiles", warm_up_compiles(session));
    json_add_texts(json, "interpreted", &session->runner.interpreted);
    if (answer->workloads)
        cJSON_AddNumberToObject(json, "tuning_misses", workloads_count_misses(answer->workloads));
    json_add_texts(json, "failures", &answer->failures);
    if (answer->wrong_call) {
        cJSON *mismatch = cJSON_AddObjectToObject(json, "mismatch");
        cJSON_AddNumberToObject(mismatch, "call", answer->wrong_call);
        add_culprit(mismatch, "pass", answer->pass);
        add_culprit(mismatch, "kernel", answer->kernel);
    }
    if (options->profile)
        add_costs(answer, cJSON_AddArrayToObject(json, "profile"));
    json_finish(json, out);
}

bool run_answer_write_outputs(Command *command, const TensorList *outputs)
{
    StringList names = {0};
    for (int i = 0; i < outputs->count; i++)
        vec_push(&names, context_printf(command->context, "output%d", i));
    Buffer file = {0};
    safetensors_print(names.items, outputs->items, names.count, &file);
    bool written = file_write(command->context, command->options.out, file.data, file.length,
                              &command->diagnostic);
    buffer_free(&file);
    vec_free(&names);
    return written;
}
