/* The loop, the frame around every view, and the requests that all views answer alike. */
#include "tui/view.h"

enum { WHEEL_ROWS = 3, SCROLL_COLUMNS = 16, LEAST_HEIGHT = 6, LEAST_WIDTH = 24 };

static void fill_help(Stepper *stepper, Page *page)
{
    (void)stepper;
    keys_fill_help(page);
}

static void title_help(Stepper *stepper, Pen *pen)
{
    (void)stepper;
    pen_printf(pen, INK_BOLD, "keys");
}

static const View help_view = {"Space more  q back", fill_help, title_help};

static const View *const views[VIEW_COUNT] = {
    [VIEW_PASSES] = &passes_view,     [VIEW_CALLS] = &calls_view,
    [VIEW_FINDINGS] = &findings_view, [VIEW_TIMELINE] = &timeline_view,
    [VIEW_SETTINGS] = &settings_view, [VIEW_DIFFERENCE] = &difference_view,
    [VIEW_HELP] = &help_view};

static Page *visible_page(Stepper *stepper)
{
    return &stepper->pages[vec_last(&stepper->views)];
}

static void refill(Stepper *stepper)
{
    const View *view = views[vec_last(&stepper->views)];
    if (view->fill) {
        page_clear(visible_page(stepper));
        view->fill(stepper, visible_page(stepper));
    }
}

/* A view that is open already comes back, and those above it close. */
void stepper_open(Stepper *stepper, ViewId view)
{
    int place = 0;
    while (place < stepper->views.count && stepper->views.items[place] != view)
        place++;
    stepper->views.count = place;
    vec_push(&stepper->views, view);
    refill(stepper);
}

void stepper_say(Stepper *stepper, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_truncate(&stepper->message, 0);
    buffer_vprintf(&stepper->message, format, arguments);
    va_end(arguments);
}

static void paint(Stepper *stepper)
{
    const View *view = views[vec_last(&stepper->views)];
    Area whole = terminal_clear(), body = {1, 0, whole.height - 2, whole.width};
    if (whole.height < LEAST_HEIGHT || whole.width < LEAST_WIDTH) {
        Pen pen = pen_at(whole, 0, false);
        pen_printf(&pen, INK_PLAIN, "too small");
        return;
    }
    const char *name = stepper->viewed->name, *slash = strrchr(name, '/');
    Pen pen = pen_at(whole, 0, true);
    pen_printf(&pen, INK_PLAIN, " %s  ", slash && slash[1] ? slash + 1 : name);
    view->title(stepper, &pen);
    pen_finish(&pen);
    if (view->paint)
        view->paint(stepper, body);
    else
        page_paint(visible_page(stepper), body, true);
    pen = pen_at(whole, whole.height - 1, false);
    if (stepper->message.length)
        pen_printf(&pen, INK_BOLD, " %s", stepper->message.data);
    else
        pen_printf(&pen, INK_DIM, " %s",
                   stepper->viewed->timeline && view->logged_hints ? view->logged_hints
                                                                   : view->hints);
    pen_finish(&pen);
}

bool stepper_ask(Stepper *stepper, const char *question, Buffer *text)
{
    Key key = 0;
    while (key != '\n' && key != KEY_ESCAPE && key != KEY_HANGUP) {
        keys_edit(key, text);
        stepper_say(stepper, "%s%s_", question, buffer_text(text));
        paint(stepper);
        key = terminal_read_key();
    }
    buffer_truncate(&stepper->message, 0);
    return key == '\n' && text->length;
}

static void find(Stepper *stepper, int direction)
{
    if (!stepper->search.length)
        stepper_say(stepper, "press / to search");
    else if (!page_find(visible_page(stepper), stepper->search.data, direction))
        stepper_say(stepper, "not found: %s", stepper->search.data);
}

static void search(Stepper *stepper)
{
    buffer_truncate(&stepper->search, 0);
    stepper->browsing.targets.count = 0;
    if (stepper_ask(stepper, "/", &stepper->search))
        find(stepper, 1);
}

static bool move(Page *page, Request request)
{
    switch (request) {
    case REQUEST_DOWN:
    case REQUEST_UP:
        page_move_to(page, page->cursor + (request == REQUEST_DOWN ? 1 : -1));
        return true;
    case REQUEST_PAGE_DOWN:
    case REQUEST_PAGE_UP: {
        int rows = request == REQUEST_PAGE_DOWN ? page->height : -page->height;
        page->top += rows;
        page_move_to(page, page->cursor + rows);
        return true;
    }
    case REQUEST_SCROLL_DOWN:
    case REQUEST_SCROLL_UP:
        page_scroll(page, request == REQUEST_SCROLL_DOWN ? WHEEL_ROWS : -WHEEL_ROWS);
        return true;
    case REQUEST_SCROLL_RIGHT:
        page->scrolled += SCROLL_COLUMNS;
        return true;
    case REQUEST_SCROLL_LEFT:
        page->scrolled = MAX(page->scrolled - SCROLL_COLUMNS, 0);
        return true;
    case REQUEST_FIRST:
    case REQUEST_LAST:
        page_move_to(page, request == REQUEST_FIRST ? 0 : page->rows.count);
        return true;
    default:
        return false;
    }
}

static void answer_common(Stepper *stepper, Request request)
{
    switch (request) {
    case REQUEST_NEXT_MARK:
    case REQUEST_PREVIOUS_MARK:
        if (!page_find(visible_page(stepper), NULL, request == REQUEST_NEXT_MARK ? 1 : -1))
            stepper_say(stepper, "no line is marked");
        break;
    case REQUEST_SEARCH:
        search(stepper);
        break;
    case REQUEST_NEXT_MATCH:
    case REQUEST_PREVIOUS_MATCH:
        find(stepper, request == REQUEST_NEXT_MATCH ? 1 : -1);
        break;
    case REQUEST_CALLS:
        if (stepper->viewed->timeline)
            stepper_open(stepper, stepper->views.items[0] = VIEW_TIMELINE);
        else if (stepper_need_run(stepper))
            stepper_open(stepper, VIEW_CALLS);
        break;
    case REQUEST_SETTINGS:
        if (stepper->history && stepper->history->job.input)
            stepper_open(stepper, VIEW_SETTINGS);
        else
            stepper_say(stepper, "this was read from a log, so no setting can change it");
        break;
    case REQUEST_HELP:
        stepper_open(stepper, VIEW_HELP);
        break;
    case REQUEST_CLOSE:
    case REQUEST_CLOSE_OR_QUIT:
        stepper->done = stepper->views.count == 1 && request == REQUEST_CLOSE_OR_QUIT;
        if (stepper->views.count > 1) {
            stepper->views.count--;
            refill(stepper);
        }
        break;
    case REQUEST_QUIT:
        stepper->done = true;
        break;
    default:
        stepper_say(stepper, "that key does nothing in this view; ? lists the keys");
    }
}

static void answer(Stepper *stepper, Request request)
{
    ViewId id = vec_last(&stepper->views);
    Page *page = visible_page(stepper);
    int cursor = page->cursor;
    buffer_truncate(&stepper->message, 0);
    if (views[id]->answer && views[id]->answer(stepper, request))
        return;
    if (!move(page, request))
        answer_common(stepper, request);
    if (id == VIEW_PASSES && page->cursor != cursor)
        browse_drop_anchor(stepper);
}

static bool open_run(Stepper *stepper, const StringList *notes, Diagnostic *diagnostic)
{
    const ViewInput *viewed = stepper->viewed;
    stepper->passages = timeline_passages(viewed->timeline);
    stepper_open(stepper, VIEW_FINDINGS);
    if (notes->count)
        stepper_say(stepper, "note: %s", notes->items[0]);
    if (viewed->entry < 0)
        return true;
    stepper_adopt(stepper, stepper_compile(stepper, NULL, viewed->entry), viewed->entry);
    int step = history_choose(stepper->history, stepper->options.stage, diagnostic);
    if (step >= 0) {
        browse_open_at(stepper, step);
        stepper_open(stepper, VIEW_PASSES);
    }
    return step >= 0;
}

static bool open_first_view(Stepper *stepper, StringList *notes, Diagnostic *diagnostic)
{
    const ViewInput *viewed = stepper->viewed;
    if (viewed->timeline)
        return open_run(stepper, notes, diagnostic);
    if (!viewed->job.input && viewed->plan < 0) {
        if (!stepper_load_run(stepper, diagnostic))
            return false;
        stepper_open(stepper, VIEW_CALLS);
        return true;
    }
    PassHistory *history = stepper->history = NEW(PassHistory, 1);
    if (!view_input_history(viewed, &stepper->settings, NULL, -1, history, diagnostic))
        return false;
    FOR_EACH (note, &history->notes)
        context_note(history->context, notes, "%s", *note);
    const char *stage = stepper->options.stage;
    int step = stage ? history_choose(history, stage, diagnostic)
                     : history_find(history, stage_name(STAGE_FUSION));
    if (step < 0 && stage)
        return false;
    stepper->browsing.step = step < 0 ? last_graph_step(history) : step;
    browse_refill(stepper);
    stepper_open(stepper, VIEW_PASSES);
    if (notes->count)
        stepper_say(stepper, "note: %s", notes->items[0]);
    return true;
}

static void stepper_free(Stepper *stepper)
{
    stepper_discard(stepper->history);
    stepper_discard(stepper->former);
    stepper_forget_run(stepper);
    for (int i = 0; i < VIEW_COUNT; i++)
        page_free(&stepper->pages[i]);
    page_free(&stepper->pane);
    browse_reset(&stepper->browsing);
    vec_free(&stepper->views);
    vec_free(&stepper->passages);
    buffer_free(&stepper->message);
    buffer_free(&stepper->search);
}

bool stepper_run(const ViewInput *viewed, Terminal *terminal, StepperOptions options,
                 StringList *notes, Diagnostic *diagnostic)
{
    Stepper stepper = {viewed, options, viewed->job.pipeline.settings, .plan = -1};
    bool ok = open_first_view(&stepper, notes, diagnostic) &&
              terminal_take(terminal, options.colored, diagnostic);
    while (ok && !stepper.done) {
        paint(&stepper);
        Request request = keys_request(terminal_read_key());
        if (request)
            answer(&stepper, request);
    }
    stepper_free(&stepper);
    return ok;
}
