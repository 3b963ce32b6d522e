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

/* A logged step needs no compiling, and its drawing is folded, so they cost only room. */
enum { LOGGED_BYTE_BUDGET = 12 << 20, LOGGED_DRAWING_COST = 10 };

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

static cJSON *ids_json(const IdList *ids)
{
    return ids->count ? cJSON_CreateIntArray(ids->items, ids->count) : cJSON_CreateArray();
}

static void add_text(Sheet *sheet, const StageView *view)
{
    add_shared_text(sheet->shared, sheet->view, "text", buffer_text(&view->text));
    cJSON_AddItemToObject(sheet->view, "line_nodes", ids_json(&view->line_nodes));
    FOR_EACH (note, &view->notes)
        vec_push(&sheet->notes, *note);
}

/* Each is [name, identities, lines, detail], as there may be very many. */
static void add_logged_nodes(Sheet *sheet, const LoggedNodes *nodes)
{
    cJSON *list = cJSON_AddArrayToObject(sheet->view, "nodes");
    FOR_EACH (node, nodes) {
        cJSON *item = cJSON_CreateArray();
        cJSON_AddItemToArray(list, item);
        cJSON_AddItemToArray(item, cJSON_CreateString(node->name ? node->name : ""));
        cJSON_AddItemToArray(item, ids_json(&node->identities));
        cJSON_AddItemToArray(item, ids_json(&node->lines));
        if (node->detail)
            cJSON_AddItemToArray(item, cJSON_CreateString(node->detail));
    }
}

static void fill_logged_view(Sheet *sheet)
{
    ReportSteps *shared = sheet->shared;
    PassHistory *history = sheet->history;
    const LoggedNodes *nodes = history_nodes(history, sheet->step);
    int cost =
        LOGGED_DRAWING_COST + MIN(nodes->count, MAX(shared->options.budget, DRAW_USUAL_BUDGET));
    bool is_graph = !history->steps.items[sheet->step].is_code;
    if (is_graph && !shared->holds_all && shared->spent.drawings + cost > DRAWING_BUDGET) {
        context_note(history->context, &sheet->notes,
                     "not drawn, to keep the report small: --plan N draws this compilation");
        context_note(history->context, shared->notes,
                     "to keep the report small, some graphs are shown only as text");
    } else if (history_graph(history, sheet->step)) {
        shared->spent.drawings += cost;
        add_drawing(sheet);
    }
    const StageView *view = history_view(history, sheet->step, &(Diagnostic){0});
    shared->logged += view->text.length + LEAST_COST * (size_t)(nodes->count + LEAST_COST);
    add_text(sheet, view);
    add_logged_nodes(sheet, nodes);
}

bool report_steps_are_full(const ReportSteps *shared)
{
    return shared->logged > LOGGED_BYTE_BUDGET;
}

static void fill_view(Sheet *sheet)
{
    ReportSteps *shared = sheet->shared;
    const Graph *graph = history_graph(sheet->history, sheet->step);
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true)
        sheet->cost++;
    const HistoryStep *step = &sheet->history->steps.items[sheet->step];
    bool is_code = step->is_code && !step->is_predicted;
    if (is_code ? !can_afford(sheet, &shared->spent.code, CODE_BUDGET, "code")
                : !can_afford(sheet, &shared->spent.text, TEXT_BUDGET, "text"))
        return;
    Diagnostic failure;
    const StageView *view = history_view(sheet->history, sheet->step, &failure);
    if (!view) {
        context_note(sheet->history->context, &sheet->notes, "%s", failure.message);
        return;
    }
    add_text(sheet, view);
    if (!is_code && can_afford(sheet, &shared->spent.drawings, DRAWING_BUDGET, "drawing"))
        add_drawing(sheet);
    add_nodes(sheet, graph);
}

static void add_view(ReportSteps *shared, PassHistory *history, int step, bool is_start,
                     cJSON *steps)
{
    Sheet sheet = {shared, history, step, LEAST_COST, is_start};
    sheet.view = cJSON_AddObjectToObject(cJSON_GetArrayItem(steps, step), "view");
    (history->logged ? fill_logged_view : fill_view)(&sheet);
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
        json_add_text(item, "stage",
                      step->is_code && !step->is_predicted && !history->logged ? "code"
                                                                               : step->stage);
        cJSON_AddBoolToObject(item, "is_code", step->is_code);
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
