#include "analysis/explain/recompile/log_processes.h"

typedef struct {
    const LogReport *report;
    int64_t cost;
    int order;
} Ranked;

static int compare_ranked(const void *left, const void *right)
{
    const Ranked *a = left, *b = right;
    if (a->cost != b->cost)
        return a->cost > b->cost ? -1 : 1;
    return a->order - b->order;
}

/* False if it does not fit. */
static bool print_process(const LogReport *report, ProcessPrinter *print, bool all, Screen *screen)
{
    Screen block = {.colored = screen->colored};
    bool is_first = !screen->text.length;
    if (!is_first)
        screen_newline(&block);
    screen_paragraph(&block, 0, STYLE_NOTE, "In %s:", report->log->process);
    print(report, all, &block);
    bool fits =
        all || is_first ||
        screen_height(screen) + screen_height(&block) + RANK_SENTENCES_SHOWN < SCREEN_HEIGHT;
    if (fits)
        buffer_append(&screen->text, block.text.data, block.text.length);
    buffer_free(&block.text);
    return fits;
}

static void print_rest(const Log *log, int unshown, const char *blameless, Screen *screen)
{
    if (unshown || *blameless)
        screen_newline(screen);
    for (int i = 0; unshown && i < MIN(log->ranks.count, RANK_SENTENCES_SHOWN); i++)
        screen_paragraph(screen, 0, STYLE_NOTE, "%s", log->ranks.items[i]);
    if (unshown)
        screen_paragraph(screen, 0, STYLE_DIM, "Other processes that differ: %d (--all shows them)",
                         unshown);
    if (*blameless)
        screen_paragraph(screen, 0, STYLE_PLAIN, "The log shows none in %s.", blameless);
}

void log_print_processes(const LogReport *report, int64_t (*cost)(const Log *log),
                         ProcessPrinter *print, bool all, Screen *screen)
{
    VEC(Ranked) ranked = {0};
    Buffer blameless = {0};
    for (int i = 0; report->others.count && i <= report->others.count; i++) {
        const LogReport *own = i ? &report->others.items[i - 1] : report;
        if (cost(own->log))
            vec_push(&ranked, (Ranked){own, cost(own->log), i});
        else
            buffer_printf(&blameless, "%s%s", blameless.length ? ", " : "", own->log->process);
    }
    vec_sort(&ranked, compare_ranked);
    int shown = 0;
    while (shown < ranked.count && print_process(ranked.items[shown].report, print, all, screen))
        shown++;
    if (ranked.count)
        print_rest(report->log, ranked.count - shown, buffer_text(&blameless), screen);
    else
        print(report, all, screen);
    vec_free(&ranked);
    buffer_free(&blameless);
}
