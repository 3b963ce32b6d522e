/* A run of torch.compile: its findings above its timeline. They are two views of one screen, and
 * the one that is open has the cursor. */
#include "tui/view.h"

enum { TRACK_COLUMNS = 12, WIDTH_FOR_TRACK = 72, LEAST_ROWS = 5 };

static void fill_findings(Stepper *stepper, Page *page, int width)
{
    page_clear(page);
    FOR_EACH (passage, &stepper->passages) {
        if (page->rows.count)
            page_add(page, "", 0);
        int first = page->rows.count;
        page_add_screen(page, &(Screen){{(char *)passage->text, strlen(passage->text)}}, width);
        for (int row = first; row < page->rows.count; row++)
            page->rows.items[row].item = (int)(passage - stepper->passages.items);
    }
}

static void print_track(const Timeline *timeline, const TimelineEntry *entry, Buffer *out)
{
    double scale = TRACK_COLUMNS / timeline->span;
    int first = MIN((int)(entry->start * scale), TRACK_COLUMNS - 1);
    int last = (int)((entry->start + entry->seconds) * scale - 0.5);
    for (int column = 0; column < TRACK_COLUMNS; column++) {
        bool is_busy = column == first || (column > first && column <= last);
        buffer_putc(out, entry->start >= 0 && is_busy ? '#' : '.');
    }
    buffer_puts(out, "  ");
}

static void add_entry(const Stepper *stepper, Page *page, int place, int width)
{
    const Timeline *timeline = stepper->viewed->timeline;
    const TimelineEntry *entry = &timeline->entries.items[place];
    Context *context = timeline->log->context;
    Buffer text = {0};
    buffer_printf(&text, "%-6s ", entry->id);
    if (timeline->span > 0)
        buffer_printf(&text, "%7s ",
                      entry->start >= 0 ? words_duration(context, entry->start) : "");
    int indent = (int)MIN(text.length, 7);
    if (timeline->span > 0 && width >= WIDTH_FOR_TRACK)
        print_track(timeline, entry, &text);
    buffer_puts(&text, entry->function);
    bool is_lost = entry->outcome >= OUTCOME_SKIPPED;
    const char *took = timeline_duration(timeline, entry);
    Row *row = page_printf(page, is_lost ? INK_REMOVED : INK_BOLD, "%s  %s%s", text.data,
                           took ? took : "", place == stepper->plan ? "  [open]" : "");
    row->item = place;
    row->sign = is_lost ? '!' : 0;
    buffer_truncate(&text, 0);
    const char *const parts[] = {entry->why, entry->ending, entry->cache};
    for (int i = 0; i < COUNT_OF(parts); i++) {
        if (parts[i] && *parts[i])
            buffer_printf(&text, "%s%s", text.length ? "; " : "", parts[i]);
    }
    Screen said = {0};
    screen_printf(&said, STYLE_PLAIN, "%*s%s", indent, "", buffer_text(&text));
    int first = page->rows.count;
    if (text.length)
        page_add_screen(page, &said, width);
    for (int i = first; i < page->rows.count; i++) {
        page->rows.items[i].item = place;
        page->rows.items[i].inks = NULL;
        page->rows.items[i].ink = entry->trigger == TRIGGER_GUARD ? INK_CHANGED : INK_DIM;
    }
    buffer_free(&said.text);
    buffer_free(&text);
}

static void fill_timeline(Stepper *stepper, Page *page, int width)
{
    const Timeline *timeline = stepper->viewed->timeline;
    page_clear(page);
    for (int place = 0; place < timeline->entries.count; place++) {
        if (timeline->entries.items[place].lane == stepper->lane)
            add_entry(stepper, page, place, width);
    }
    if (!page->rows.count)
        page_printf(page, INK_DIM, "The log shows no compilation.");
}

/* The rows depend on the width, so they are made when they are painted. */
static void fill(Stepper *stepper, Page *page)
{
    (void)page;
    stepper->run_width = 0;
}

static void title(Stepper *stepper, Pen *pen)
{
    pen_printf(pen, INK_BOLD, "findings");
    if (stepper->viewed->log->release)
        pen_printf(pen, INK_PLAIN, "  PyTorch %s", stepper->viewed->log->release);
}

static void paint_rule(const Stepper *stepper, Pen pen)
{
    const Timeline *timeline = stepper->viewed->timeline;
    int count = 0;
    FOR_EACH (entry, &timeline->entries)
        count += entry->lane == stepper->lane;
    pen_printf(&pen, INK_BOLD, " %s", words_count(timeline->log->context, count, "compilation"));
    if (timeline->lanes.count > 1)
        pen_printf(&pen, INK_PLAIN, "  in %s (%d of %d; h and l change it)",
                   timeline->lanes.items[stepper->lane].name, stepper->lane + 1,
                   timeline->lanes.count);
    pen_finish(&pen);
}

/* The one with the cursor takes most of the room, as far as it can use it. */
static void paint(Stepper *stepper, Area area)
{
    Page *findings = &stepper->pages[VIEW_FINDINGS], *timeline = &stepper->pages[VIEW_TIMELINE];
    bool is_on_findings = vec_last(&stepper->views) == VIEW_FINDINGS;
    if (stepper->run_width != area.width) {
        stepper->run_width = area.width;
        fill_findings(stepper, findings, area.width - 1);
        fill_timeline(stepper, timeline, area.width - 1);
    }
    int room = area.height - 1, lesser = MIN(MAX(room / 3, LEAST_ROWS), room / 2);
    int upper = is_on_findings ? room - lesser : lesser;
    upper = MIN(MAX(upper, room - timeline->rows.count), MAX(findings->rows.count, 1));
    page_paint(findings, (Area){area.top, 0, upper, area.width}, is_on_findings);
    paint_rule(stepper, pen_at(area, upper, true));
    page_paint(timeline, (Area){area.top + upper + 1, 0, room - upper, area.width},
               !is_on_findings);
}

/* Up and down go by whole findings and compilations, and bring all of one into sight. */
static void move_by_item(Page *page, int direction)
{
    const Row *rows = page->rows.items;
    int row = page->cursor, item = rows[row].item;
    while (row + direction >= 0 && row + direction < page->rows.count &&
           (rows[row].item == item || rows[row].item < 0))
        row += direction;
    int last = row;
    while (last + 1 < page->rows.count && rows[last + 1].item == rows[row].item)
        last++;
    while (row > 0 && rows[row - 1].item == rows[row].item)
        row--;
    page->top = MAX(page->top, last - page->height + 1);
    page_move_to(page, row);
}

static StepPlace place_of_line(const PassHistory *history, const char *line)
{
    int source = history_find(history, "source");
    for (NodeId node = 1; source >= 0 && node < history_nodes(history, source)->count; node++) {
        if (strcmp(history_nodes(history, source)->items[node].name, line) == 0)
            return (StepPlace){source, node};
    }
    return (StepPlace){0};
}

static void open_row(Stepper *stepper, ViewId view)
{
    const Row *row = page_current(&stepper->pages[view]);
    const Passage *passage =
        row && row->item >= 0 && view == VIEW_FINDINGS ? &stepper->passages.items[row->item] : NULL;
    int entry = passage ? passage->entry : row ? row->item : -1;
    if (entry < 0) {
        stepper_say(stepper, "this is about no single compilation; Tab goes to the timeline");
        return;
    }
    PassHistory *history = stepper_compile(stepper, NULL, entry);
    stepper_discard(stepper_adopt(stepper, history, entry));
    stepper->lane = history->logged->lane;
    int step = passage && passage->step ? history_find(history, passage->step) : -1;
    step = step < 0 ? stepper->browsing.step : step;
    if (passage && passage->line && history_nodes(history, step)->count)
        stepper->browsing.anchor = place_of_line(history, passage->line);
    browse_open_at(stepper, step);
    stepper_open(stepper, VIEW_PASSES);
}

static bool answer(Stepper *stepper, Request request)
{
    ViewId view = vec_last(&stepper->views);
    int lanes = stepper->viewed->timeline->lanes.count;
    switch (request) {
    case REQUEST_NEXT_BUSY_STEP:
    case REQUEST_PREVIOUS_BUSY_STEP:
        vec_last(&stepper->views) = view == VIEW_FINDINGS ? VIEW_TIMELINE : VIEW_FINDINGS;
        return true;
    case REQUEST_NEXT_STEP:
    case REQUEST_PREVIOUS_STEP:
        if (lanes < 2)
            return false;
        stepper->lane = (stepper->lane + (request == REQUEST_NEXT_STEP ? 1 : lanes - 1)) % lanes;
        stepper->pages[VIEW_TIMELINE].cursor = stepper->run_width = 0;
        return true;
    case REQUEST_DOWN:
    case REQUEST_UP:
        if (stepper->pages[view].rows.count)
            move_by_item(&stepper->pages[view], request == REQUEST_DOWN ? 1 : -1);
        return true;
    case REQUEST_OPEN:
        open_row(stepper, view);
        return true;
    default:
        return false;
    }
}

const View findings_view = {"Enter open its compilation  Tab timeline  / search  ? help  q quit",
                            fill, title, paint, answer};
const View timeline_view = {
    "Enter open  Tab findings  ] next that failed  / search  ? help  q quit", fill, title, paint,
    answer};
