#include "viz/report_steps.h"

#include <stdio.h>

#include "ir/text/json.h"

/* In nodes, summed over the steps of a report. */
enum {
    TEXT_BUDGET = 20000,
    REASON_BUDGET = 10000,
    DRAWING_BUDGET = 10000,
    CODE_BUDGET = 3000,
    LEAST_COST = 50, /* of a step, however small its graph */
};

/* One step that is being written. */
typedef struct {
    ReportSteps *shared;
    PassHistory *history;
    int step, cost;
    bool is_start;
    cJSON *view;
    StringList notes;
} Sheet;

static void add_shared_text(ReportSteps *shared, cJSON *object, const char *key, const char *text)
{
    MapEntry *entry = map_insert(&shared->places, text, strlen(text));
    if (!entry->number) {
        entry->number = shared->places.count;
        cJSON_AddItemToArray(shared->texts, cJSON_CreateString(text));
    }
    cJSON_AddNumberToObject(object, key, (double)(entry->number - 1));
}

static bool can_afford(Sheet *sheet, int64_t *spent, int budget, const char *what)
{
    if (sheet->is_start || *spent + sheet->cost <= budget) {
        *spent += sheet->cost;
        return true;
    }
    Context *context = sheet->history->context;
    context_note(context, &sheet->notes,
                 "%s left out to keep the report small: --stage %s holds this step in full", what,
                 sheet->history->steps.items[sheet->step].name);
    context_note(context, sheet->shared->notes,
                 "to keep the report small, some steps have their %s left out", what);
    return false;
}

static void add_drawing(Sheet *sheet)
{
    DrawOptions options = sheet->shared->options;
    options.format = DRAW_SVG;
    options.title = NULL;
    Buffer svg = {0};
    Diagnostic failure;
    if (draw_step(sheet->history, sheet->step, options, &svg, &sheet->notes, &failure))
        add_shared_text(sheet->shared, sheet->view, "drawing", buffer_text(&svg));
    else
        context_note(sheet->history->context, &sheet->notes, "not drawn: %s", failure.message);
    buffer_free(&svg);
}

static void add_nodes(Sheet *sheet, const Graph *graph)
{
    bool has_reasons = can_afford(sheet, &sheet->shared->spent.reasons, REASON_BUDGET, "reasons");
    cJSON *marks = cJSON_AddObjectToObject(sheet->view, "marks");
    cJSON *reasons = cJSON_AddObjectToObject(sheet->view, "reasons");
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        char key[16];
        snprintf(key, sizeof key, "%d", node);
        NodeMark mark = history_mark(sheet->history, sheet->step, node);
        if (mark != MARK_NONE)
            cJSON_AddNumberToObject(marks, key, mark);
        if (!has_reasons)
            continue;
        Screen screen = {.colored = true};
        history_print_reason(sheet->history, sheet->step, node, &screen);
        add_shared_text(sheet->shared, reasons, key, buffer_text(&screen.text));
        buffer_free(&screen.text);
    }
}

static void fill_view(Sheet *sheet, const Graph *graph)
{
    ReportSteps *shared = sheet->shared;
    bool is_code = sheet->history->steps.items[sheet->step].is_code;
    if (is_code ? !can_afford(sheet, &shared->spent.code, CODE_BUDGET, "code")
                : !can_afford(sheet, &shared->spent.text, TEXT_BUDGET, "text"))
        return;
    Diagnostic failure;
    const StageView *view = history_view(sheet->history, sheet->step, &failure);
    if (!view) {
        context_note(sheet->history->context, &sheet->notes, "%s", failure.message);
        return;
    }
    add_shared_text(shared, sheet->view, "text", buffer_text(&view->text));
    cJSON_AddItemToObject(sheet->view, "line_nodes",
                          cJSON_CreateIntArray(view->line_nodes.items, view->line_nodes.count));
    FOR_EACH (note, &view->notes)
        vec_push(&sheet->notes, *note);
    if (!is_code && can_afford(sheet, &shared->spent.drawings, DRAWING_BUDGET, "drawing"))
        add_drawing(sheet);
    add_nodes(sheet, graph);
}

static void add_view(ReportSteps *shared, PassHistory *history, int step, bool is_start,
                     cJSON *steps)
{
    Sheet sheet = {shared, history, step, LEAST_COST, is_start};
    sheet.view = cJSON_AddObjectToObject(cJSON_GetArrayItem(steps, step), "view");
    const Graph *graph = history_graph(history, step);
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true)
        sheet.cost++;
    fill_view(&sheet, graph);
    json_add_texts(sheet.view, "notes", &sheet.notes);
    vec_free(&sheet.notes);
}

cJSON *report_steps_json(ReportSteps *shared, PassHistory *history, int start)
{
    cJSON *object = cJSON_CreateObject(), *steps = cJSON_AddArrayToObject(object, "steps");
    FOR_EACH (step, &history->steps) {
        cJSON *item = json_append_object(steps);
        json_add_text(item, "name", step->name);
        json_add_text(item, "summary", step->summary);
        json_add_text(item, "stage", step->is_code ? "code" : step->stage);
        cJSON_AddNumberToObject(item, "added", step->added);
        cJSON_AddNumberToObject(item, "removed", step->removed);
        cJSON_AddNumberToObject(item, "regrouped", step->regrouped);
        cJSON_AddNumberToObject(item, "changed", step->changed);
    }
    while (history_is_idle(history, start))
        start--;
    add_view(shared, history, start, true, steps);
    for (int step = 0; step < history->steps.count; step++) {
        if (step != start && !history_is_idle(history, step))
            add_view(shared, history, step, false, steps);
    }
    cJSON_AddNumberToObject(object, "start", start);
    cJSON_AddBoolToObject(object, "keeps_ids", history->job.input != NULL);
    json_add_texts(object, "notes", &history->notes);
    return object;
}
