/* The passes on the left, the graph or the code on the right, and an answer below. */
#include "tui/view.h"

enum { LIST_WIDTH = 28, WIDTH_FOR_THREE_COLUMNS = 140, WIDTH_FOR_TWO_COLUMNS = 60 };

static const HistoryStep *current_step(const Stepper *stepper)
{
    return &stepper->history->steps.items[stepper->browsing.step];
}

/* " +2 -1 *4". With no pen, it only measures. */
static int paint_counts(Pen *pen, const HistoryStep *step)
{
    const int counts[] = {step->added, step->removed, step->regrouped, step->changed};
    static const Ink inks[] = {INK_ADDED, INK_REMOVED, INK_REGROUPED, INK_CHANGED};
    int width = 0;
    for (int i = 0; i < COUNT_OF(counts); i++) {
        char text[16] = "";
        if (counts[i])
            width += snprintf(text, sizeof text, " %c%d", "+-*~"[i], counts[i]);
        if (pen)
            pen_write(pen, inks[i], text, strlen(text));
    }
    return width;
}

static void title(Stepper *stepper, Pen *pen)
{
    const HistoryStep *step = current_step(stepper);
    const TimelineEntry *logged = stepper->history->logged;
    if (logged)
        pen_printf(pen, INK_PLAIN, "plan %d  %s %s  ", stepper->plan, logged->id, logged->function);
    else if (stepper->plan >= 0)
        pen_printf(pen, INK_PLAIN, "plan %d  ", stepper->plan);
    pen_printf(pen, INK_PLAIN, "%d/%d ", stepper->browsing.step + 1, stepper->history->steps.count);
    pen_printf(pen, INK_BOLD, "%s", step->name);
    paint_counts(pen, step);
    if (step->summary && *step->summary)
        pen_printf(pen, INK_PLAIN, "  %s", step->summary);
}

static void paint_list(const Stepper *stepper, Area area)
{
    const PassHistory *history = stepper->history;
    int chosen = stepper->browsing.step;
    int top = MAX(0, MIN(chosen - area.height / 2, history->steps.count - area.height));
    for (int i = top; i < MIN(history->steps.count, top + area.height); i++) {
        const HistoryStep *step = &history->steps.items[i];
        Pen pen = pen_at(area, i - top, i == chosen);
        pen.area.width = MAX(area.width - paint_counts(NULL, step), area.width / 3);
        pen_printf(&pen, history_is_idle(history, i) ? INK_DIM : INK_PLAIN, "%c%s",
                   i == chosen ? '>' : ' ', step->name);
        pen_finish(&pen);
        pen.column = pen.area.width;
        pen.area.width = area.width;
        paint_counts(&pen, step);
        pen_finish(&pen);
    }
}

static const StringList *view_notes(Stepper *stepper)
{
    return &history_view(stepper->history, stepper->browsing.step, &(Diagnostic){0})->notes;
}

static void fill_pane(Stepper *stepper, const Row *row, int width)
{
    Screen screen = {.colored = true};
    if (!row || !row->node)
        screen_paragraph(&screen, 0, STYLE_DIM, "This line shows no node.");
    else if (stepper->pane_kind == PANE_WHY)
        history_print_reason(stepper->history, row->item, row->node, &screen);
    else
        history_print_changes(stepper->history, row->item, row->node, &screen);
    for (int i = 0; stepper->history->logged && i < view_notes(stepper)->count; i++)
        screen_paragraph(&screen, 0, STYLE_DIM, "note: %s", view_notes(stepper)->items[i]);
    page_clear(&stepper->pane);
    page_add_screen(&stepper->pane, &screen, width);
    buffer_free(&screen.text);
}

/* Takes the pane's height from the bottom of the area. */
static void paint_pane(Stepper *stepper, Area *area)
{
    const Row *row = page_current(&stepper->pages[VIEW_PASSES]);
    fill_pane(stepper, row, area->width - 1);
    int wanted = stepper->pane.rows.count;
    int height = MIN(MAX(wanted, area->height / 4), area->height / 2);
    area->height -= height + 1;
    Pen pen = pen_at(*area, area->height, true);
    pen_printf(&pen, INK_BOLD, " %s",
               stepper->history->logged         ? "trail"
               : stepper->pane_kind == PANE_WHY ? "why"
                                                : "history");
    if (wanted > height)
        pen_printf(&pen, INK_PLAIN, " (J and K scroll)");
    if (row && row->node) {
        Buffer brief = {0};
        history_print_brief(stepper->history, row->item, row->node, &brief);
        pen_printf(&pen, INK_PLAIN, "  %s", buffer_text(&brief));
        buffer_free(&brief);
    }
    pen_finish(&pen);
    page_paint(&stepper->pane, (Area){pen.area.top + 1, area->left, height, area->width}, false);
}

static int names_width(const PassHistory *history)
{
    size_t longest = 0;
    FOR_EACH (step, &history->steps)
        longest = MAX(longest, strlen(step->name));
    return (int)MIN(longest + 1, LIST_WIDTH);
}

static void paint(Stepper *stepper, Area area)
{
    if (stepper->pane_kind)
        paint_pane(stepper, &area);
    if (area.width >= (stepper->side_by_side ? WIDTH_FOR_THREE_COLUMNS : WIDTH_FOR_TWO_COLUMNS)) {
        int width = stepper->history->logged ? names_width(stepper->history) : LIST_WIDTH;
        width = MIN(width, area.width * 3 / 10);
        paint_list(stepper, (Area){area.top, 0, area.height, width});
        area = area_after_rule((Area){area.top, width, area.height, area.width - width});
    }
    page_paint(&stepper->pages[VIEW_PASSES], area, true);
}

static void step_by(Stepper *stepper, int direction, bool skips_idle)
{
    int step = stepper->browsing.step + direction, count = stepper->history->steps.count;
    while (skips_idle && step >= 0 && step < count && history_is_idle(stepper->history, step))
        step += direction;
    if (step >= 0 && step < count)
        browse_go_to_step(stepper, step);
    else
        stepper_say(stepper, "there is no %s step", direction > 0 ? "later" : "earlier");
}

static void export_step(Stepper *stepper)
{
    int step = stepper->browsing.step;
    if (!stepper->side_by_side || step == 0 || current_step(stepper)->is_code) {
        stepper_export(stepper, current_step(stepper)->name, NULL);
        return;
    }
    Diff diff;
    rows_diff(&diff, stepper->history, step - 1, stepper->history, step);
    stepper_export(stepper, current_step(stepper)->name, &diff);
    diff_free(&diff);
}

static bool answer_pane(Stepper *stepper, Request request)
{
    PaneKind shown = stepper->pane_kind;
    switch (request) {
    case REQUEST_WHY:
    case REQUEST_HISTORY: {
        PaneKind kind = request == REQUEST_WHY ? PANE_WHY : PANE_HISTORY;
        stepper->pane_kind = kind == shown ? PANE_NONE : kind;
        stepper->pane.top = 0;
        return true;
    }
    case REQUEST_PANE_DOWN:
    case REQUEST_PANE_UP:
        page_scroll(&stepper->pane, request == REQUEST_PANE_DOWN ? 1 : -1);
        return true;
    case REQUEST_CLOSE:
    case REQUEST_CLOSE_OR_QUIT:
        stepper->pane_kind = PANE_NONE;
        return shown != PANE_NONE;
    default:
        return false;
    }
}

static bool answer(Stepper *stepper, Request request)
{
    switch (request) {
    case REQUEST_NEXT_STEP:
    case REQUEST_NEXT_BUSY_STEP:
        step_by(stepper, 1, request == REQUEST_NEXT_BUSY_STEP);
        return true;
    case REQUEST_PREVIOUS_STEP:
    case REQUEST_PREVIOUS_BUSY_STEP:
        step_by(stepper, -1, request == REQUEST_PREVIOUS_BUSY_STEP);
        return true;
    case REQUEST_SIDE_BY_SIDE:
        if (stepper->history->logged)
            return false;
        stepper->side_by_side = !stepper->side_by_side;
        browse_refill(stepper);
        return true;
    case REQUEST_FULL_TYPES:
        stepper->full_types = !stepper->full_types;
        browse_refill(stepper);
        return true;
    case REQUEST_WRITE_SVG:
        export_step(stepper);
        return true;
    default:
        return answer_pane(stepper, request) || browse_answer(stepper, request);
    }
}

const View passes_view = {
    "h/l pass  w why  y history  s side by side  c calls  o settings  ? help  q quit",
    NULL,
    title,
    paint,
    answer,
    "h/l follow the node  y its trail  d/u inputs, uses  c timeline  ? help  q back"};
