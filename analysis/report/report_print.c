/* A report as text. Unless all is asked for, the findings stop where the screen is full. */
#include "analysis/graph/remark.h"
#include "analysis/report/report.h"

enum { NAMES_SHOWN = 5, FIXES_SHOWN = 2, DIFFERENCES_SHOWN = 3, HEADLINES_SHOWN = 4 };

typedef struct {
    Report *report;
    Screen *screen;
    Screen block;        /* which goes onto the screen whole, or not at all */
    int spare;           /* lines to leave for what must follow */
    const Finding *last; /* that was shown */
    bool is_full;
} Printer;

static void append(Screen *screen, const Screen *part)
{
    buffer_append(&screen->text, buffer_text(&part->text), part->text.length);
}

/* Moves the block to the screen, below a blank line if it is to stand apart. */
static bool place_block(Printer *printer, bool is_apart, bool must)
{
    Screen *screen = printer->screen;
    bool has_gap = is_apart && screen->text.length && printer->block.text.length;
    bool fits = must || printer->report->all ||
                screen_height(screen) + has_gap + screen_height(&printer->block) + printer->spare <=
                    SCREEN_HEIGHT;
    if (fits && has_gap)
        screen_newline(screen);
    if (fits)
        append(screen, &printer->block);
    buffer_truncate(&printer->block.text, 0);
    return fits;
}

static void print_raw(const char *raw, Screen *screen)
{
    for (const char *line = raw; *line; line += strspn(line, "\r\n")) {
        int length = (int)strcspn(line, "\r\n");
        screen_paragraph(screen, line == raw ? 2 : 4, STYLE_DIM, "%s%.*s",
                         line == raw ? "The log says: " : "", length, line);
        line += length;
    }
}

/* `report` is NULL for a finding that stands alone. */
static void print_finding(const Report *report, const Finding *finding, Screen *screen)
{
    Buffer place = {0}, text = {0};
    if (location_print(finding->line.location, &place))
        buffer_puts(&place, "  ");
    if (report && !report->question && finding->section->function)
        buffer_printf(&place, "%s: ", finding->section->function);
    buffer_printf(&text, finding->key ? "%s  [%s]" : "%s", finding->message, finding->key);
    if (finding->subject) {
        screen_printf(screen, STYLE_BOLD, "%s", buffer_text(&place));
        screen_printf(screen, STYLE_PLAIN, "%s", finding->subject);
        if (finding->extent)
            screen_printf(screen, STYLE_NOTE, "  (%s)", finding->extent);
        screen_newline(screen);
    } else {
        screen_paragraph(screen, 0, STYLE_PLAIN, finding->extent ? "%s%s  (%s)" : "%s%s",
                         buffer_text(&place), text.data, finding->extent);
    }
    user_code_print(finding->line.code, screen);
    if (finding->subject)
        screen_paragraph(screen, 2, STYLE_PLAIN, "%s: %s", finding->verdict, text.data);
    if (report && !report->question && finding->section->process)
        screen_paragraph(screen, 2, STYLE_NOTE, "In %s.", finding->section->process);
    FOR_EACH (detail, &finding->details)
        screen_paragraph(screen, 2, STYLE_PLAIN, "%s", *detail);
    if (report && report->all && finding->raw)
        print_raw(finding->raw, screen);
    FOR_EACH (fix, &finding->fixes) {
        const char *diff = report && report->all ? fix_diff(report->context, fix) : NULL;
        fix_print(fix, 2, screen);
        screen_code(screen, 0, diff ? diff : "");
    }
    buffer_free(&place);
    buffer_free(&text);
}

void finding_print(const Finding *finding, Screen *screen)
{
    print_finding(NULL, finding, screen);
}

/* The first is shown however long it is. */
static void show(Printer *printer, Finding *finding)
{
    Report *report = printer->report;
    const Finding *last = printer->last;
    if ((printer->is_full && !finding->is_pinned) || (finding->routine && !report->all))
        return;
    report_complete(report, finding);
    if (printer->block.text.length) /* it has the section's opening */
        screen_newline(&printer->block);
    print_finding(report, finding, &printer->block);
    bool runs_on = report->question && last && last->section == finding->section &&
                   last->section->is_compact && !last->subject && !finding->subject;
    finding->is_shown = place_block(printer, !runs_on, !last || finding->is_pinned);
    printer->is_full |= !finding->is_shown;
    printer->last = finding->is_shown ? finding : last;
}

/* Gives the first finding of the next section. */
static Finding *print_section(Printer *printer, Finding *finding, const Finding *end)
{
    const Section *section = finding->section;
    Screen best = {0};
    if (section->fixes.count)
        fix_print(section->fixes.items, 0, &best);
    int spare = printer->spare;
    printer->spare += screen_height(&best) + (section->fixes.count > 0);
    buffer_free(&best.text);
    if (section->process && (!printer->last || printer->last->section->process != section->process))
        screen_paragraph(&printer->block, 0, STYLE_NOTE, "In %s:", section->process);
    append(&printer->block, &section->opening);
    if (!printer->last)
        place_block(printer, true, true);
    for (; finding < end && finding->section == section; finding++)
        show(printer, finding);
    printer->spare = spare;
    buffer_truncate(&printer->block.text, 0);
    bool is_shown = printer->last && printer->last->section == section;
    for (int i = 0;
         is_shown && i < section->fixes.count && (printer->report->all || i < FIXES_SHOWN); i++) {
        fix_print(&section->fixes.items[i], 0, &printer->block);
        place_block(printer, i == 0, i == 0);
    }
    return finding;
}

typedef struct {
    const char *title, *name;
    int count, first;
} Tally;

static int compare_tallies(const void *left, const void *right)
{
    const Tally *a = left, *b = right;
    if (a->title != b->title)
        return strcmp(a->title, b->title);
    return a->count != b->count ? b->count - a->count : a->first - b->first;
}

/* A line for each title: "Library calls, as expected: 48 mm, 24 matmul" */
static void print_tallies(const Tally *tallies, int count, Screen *screen)
{
    for (int start = 0, end = 0; start < count; start = end) {
        Buffer text = {0};
        for (; end < count && tallies[end].title == tallies[start].title; end++) {
            if (end < start + NAMES_SHOWN)
                buffer_printf(&text, "%s%d %s", end > start ? ", " : "", tallies[end].count,
                              tallies[end].name);
        }
        screen_paragraph(screen, 0, STYLE_DIM, "%s: %s%s", tallies[start].title, buffer_text(&text),
                         end > start + NAMES_SHOWN ? ", ..." : "");
        buffer_free(&text);
    }
}

static void print_unshown(const Report *report, Screen *screen)
{
    VEC(Tally) tallies = {0};
    Map places = {0};
    int others = 0;
    FOR_EACH (finding, &report->findings) {
        others += !finding->is_shown && !finding->name;
        if (finding->is_shown || !finding->name)
            continue;
        const char *key[] = {finding->routine ? finding->routine
                                              : "Cheaper causes (--all shows them)",
                             finding->name};
        MapEntry *place = map_insert(&places, (const void *)key, sizeof key);
        if (!place->number) {
            vec_push(&tallies, (Tally){key[0], key[1], 0, tallies.count});
            place->number = tallies.count;
        }
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a new entry's number is 0 */
        tallies.items[place->number - 1].count += finding->count;
    }
    if (others)
        screen_paragraph(screen, 0, STYLE_DIM, "Other causes: %d (--all shows them)", others);
    vec_sort(&tallies, compare_tallies);
    print_tallies(tallies.items, tallies.count, screen);
    map_free(&places);
    vec_free(&tallies);
}

/* The openings of the sections that have findings, or of those that have none. */
static void print_openings(const Report *report, bool with_findings, Screen *screen)
{
    int count = 0;
    FOR_EACH (place, &report->sections) {
        const Section *section = *place;
        if (!report_wants(report, section->topic) || section->has_findings != with_findings ||
            (count++ >= HEADLINES_SHOWN && !report->all))
            continue;
        if (section->process)
            screen_printf(screen, STYLE_NOTE, "In %s: ", section->process);
        append(screen, &section->opening);
    }
}

static void print_closing(Printer *printer)
{
    const Report *report = printer->report;
    const Finding *end = report->findings.count ? &vec_last(&report->findings) : NULL;
    bool hides_process =
        end && !end->is_shown &&
        (!printer->last || printer->last->section->process != end->section->process);
    for (int i = 0; hides_process && i < MIN(report->differences.count, DIFFERENCES_SHOWN); i++)
        screen_paragraph(&printer->block, 0, STYLE_NOTE, "%s", report->differences.items[i]);
    if (report->question)
        append(&printer->block, &report->remarks);
    print_unshown(report, &printer->block);
    if (!report->question)
        print_openings(report, false, &printer->block);
    append(&printer->block, &report->verdict);
}

void report_print_opening(const Report *report, Screen *screen)
{
    if (report->summary.text.length)
        append(screen, &report->summary);
    else
        print_openings(report, !report->question, screen);
}

void report_print_finding(Report *report, Finding *finding, Screen *screen)
{
    report_complete(report, finding);
    print_finding(report, finding, screen);
    finding->is_shown = true;
}

void report_print_closing(Report *report, Screen *screen)
{
    Printer printer = {report, screen, {.colored = screen->colored}};
    print_closing(&printer);
    append(screen, &printer.block);
    buffer_free(&printer.block.text);
}

void report_print(Report *report, Screen *screen)
{
    Printer printer = {report, screen, {.colored = screen->colored}};
    Listing listing = report->question ? report->listing : (Listing){0};
    report_rank(report);
    /* With nothing shown yet the closing is at its longest. It has a gap above, and the prompt
     * below. */
    print_closing(&printer);
    printer.spare = screen_height(&printer.block) + 2 + listing.least_room;
    buffer_truncate(&printer.block.text, 0);

    report_print_opening(report, screen);
    for (int i = 0; i < report->findings.count;) {
        Finding *first = report->findings.items, *end = first + report->findings.count;
        if (report->question)
            i = (int)(print_section(&printer, first + i, end) - first);
        else
            show(&printer, first + i++);
    }
    print_closing(&printer);
    place_block(&printer, true, true);
    if (listing.print)
        listing.print(listing.analysis,
                      report->all ? ROOM_FOR_ALL : SCREEN_HEIGHT - 2 - screen_height(screen),
                      &printer.block);
    place_block(&printer, true, true);
    buffer_free(&printer.block.text);
}
