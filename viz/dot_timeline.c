/* The timeline of a run as one table, which leaves Graphviz nothing to lay out. */
#include "viz/dot.h"

enum { TRACK_POINTS = 360, LEAST_BAR = 2, COLUMN_COUNT = 9, WIDE = 60, NARROW = 36 };

static const char *bar_colour(const TimelineEntry *entry)
{
    static const char *const colours[] = {
        [TRIGGER_FIRST] = "#0072b2", [TRIGGER_RESUMED] = "#56b4e9", [TRIGGER_GUARD] = "#e69f00"};
    return entry->outcome >= OUTCOME_SKIPPED ? "#d55e00" : colours[entry->trigger];
}

static void print_cell(const char *text, const char *attributes, int columns, Buffer *out)
{
    buffer_printf(out, "<td balign=\"left\" %s>", attributes);
    dot_print_text(text ? text : "", columns, out);
    buffer_puts(out, "</td>");
}

static void print_heading(const char *text, const char *font, Buffer *out)
{
    buffer_printf(out, "    <tr><td colspan=\"%d\" align=\"left\"><font %s>", COLUMN_COUNT, font);
    dot_print_text(text, 3 * WIDE, out);
    buffer_puts(out, "</font></td></tr>\n");
}

/* Fills the track from `*at` up to a point. */
static void print_stretch(int *at, int end, const char *colour, Buffer *out)
{
    end = MIN(end, TRACK_POINTS + LEAST_BAR);
    if (end <= *at)
        return;
    buffer_printf(out, "<td fixedsize=\"true\" width=\"%d\" height=\"10\" bgcolor=\"%s\"></td>",
                  end - *at, colour);
    *at = end;
}

static void print_bar(int *at, double start, double length, const char *colour, Buffer *out)
{
    print_stretch(at, (int)start, "#eeeeee", out);
    print_stretch(at, MAX((int)(start + length), *at + LEAST_BAR), colour, out);
}

static void print_track(const Timeline *timeline, const TimelineEntry *entry, Buffer *out)
{
    if (entry->start < 0 || timeline->span <= 0) {
        buffer_puts(out, "<td></td>");
        return;
    }
    double scale = TRACK_POINTS / timeline->span;
    int at = 0;
    buffer_puts(out, "<td><table border=\"0\" cellspacing=\"0\" cellpadding=\"0\"><tr>");
    print_bar(&at, entry->start * scale, entry->seconds * scale, bar_colour(entry), out);
    if (entry->backward_seconds > 0)
        print_bar(&at, entry->backward_start * scale, entry->backward_seconds * scale, "#009e73",
                  out);
    print_stretch(&at, TRACK_POINTS + LEAST_BAR, "#eeeeee", out);
    buffer_puts(out, "</tr></table></td>");
}

static void print_entry(const Timeline *timeline, const TimelineEntry *entry, Buffer *out)
{
    Context *context = timeline->log->context;
    const char *left = "align=\"left\"", *right = "align=\"right\"";
    buffer_puts(out, "    <tr>");
    print_cell(context_printf(context, "%d", (int)(entry - timeline->entries.items)), right, NARROW,
               out);
    print_cell(entry->id, left, NARROW, out);
    print_cell(entry->function, left, NARROW, out);
    print_cell(entry->start >= 0 ? words_duration(context, entry->start) : NULL, right, WIDE, out);
    print_track(timeline, entry, out);
    print_cell(timeline_duration(timeline, entry), right, WIDE, out);
    print_cell(entry->why, left, WIDE, out);
    print_cell(entry->ending, left, NARROW, out);
    print_cell(entry->cache, left, NARROW, out);
    buffer_puts(out, "</tr>\n");
}

static void print_legend(Buffer *out)
{
    static const char *const keys[][2] = {{"#0072b2", "first call"},
                                          {"#56b4e9", "resumed after a break"},
                                          {"#e69f00", "recompiled"},
                                          {"#009e73", "its backward graph"},
                                          {"#d55e00", "not compiled"}};
    buffer_printf(out, "    <tr><td colspan=\"%d\" align=\"left\">", COLUMN_COUNT);
    for (int i = 0; i < COUNT_OF(keys); i++)
        buffer_printf(out, "<font color=\"%s\">■</font> %s    ", keys[i][0], keys[i][1]);
    buffer_puts(out, "</td></tr>\n");
}

void dot_print_timeline(const Timeline *timeline, const char *title, int budget, Buffer *out,
                        StringList *notes)
{
    static const char *const columns[COLUMN_COUNT] = {"plan", "id",  "function", "at", " ",
                                                      "took", "why", "ended",    " "};
    Context *context = timeline->log->context;
    int count = timeline->entries.count, lane = -1;
    bool *is_shown = NEW(bool, count + 1);
    IdList order = timeline_by_interest(timeline, -1);
    for (int i = 0; i < MIN(count, budget); i++)
        is_shown[order.items[i]] = true;
    buffer_puts(out, "digraph irscope {\n  graph [pad=0.15]\n"
                     "  timeline [shape=plain, fontname=Helvetica, fontsize=11, label=<\n"
                     "  <table border=\"0\" cellspacing=\"0\" cellpadding=\"4\">\n");
    print_heading(title, "point-size=\"15\"", out);
    if (timeline->span > 0)
        print_legend(out);
    buffer_puts(out, "    <tr>");
    for (int i = 0; i < COLUMN_COUNT; i++)
        buffer_printf(out, "<td align=\"left\" bgcolor=\"#dddddd\">%s</td>", columns[i]);
    buffer_puts(out, "</tr>\n");
    for (int i = 0; i < count; i++) {
        const TimelineEntry *entry = &timeline->entries.items[i];
        if (!is_shown[i])
            continue;
        if (entry->lane != lane && timeline->lanes.items[entry->lane].name)
            print_heading(timeline->lanes.items[entry->lane].name, "point-size=\"13\"", out);
        lane = entry->lane;
        print_entry(timeline, entry, out);
    }
    if (count > budget) {
        context_note(context, notes,
                     "%d of %d compilations are drawn: those with findings, and the slowest; "
                     "--budget shows more",
                     budget, count);
        print_heading(vec_last(notes), "color=\"#555555\"", out);
    }
    buffer_puts(out, "  </table>>]\n}\n");
    vec_free(&order);
    free(is_shown);
}
