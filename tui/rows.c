/* A step of a history, or a difference, as the rows of a page. */
#include "analysis/diff/align.h"
#include "tui/view.h"

typedef struct {
    const char *text;
    int length;
    NodeId node;
    int before; /* for a removed line: the line of the next step that it is shown before */
} Line;

typedef VEC(Line) Lines;

static void split_lines(const StageView *view, Lines *lines)
{
    for (const char *at = buffer_text(&view->text); *at;) {
        int length = (int)strcspn(at, "\n");
        bool is_tied = lines->count < view->line_nodes.count;
        vec_push(lines, (Line){at, length, is_tied ? view->line_nodes.items[lines->count] : 0});
        at += length + (at[length] == '\n');
    }
}

NodeId holder_of(const Graph *graph, NodeId node)
{
    BlockId block = node ? node_block(graph, node) : 0;
    return block ? block_owner(graph, block) : 0;
}

int last_graph_step(const PassHistory *history)
{
    int step = history->steps.count - 1;
    while (step > 0 && history->steps.items[step].is_code)
        step--;
    return step;
}

static int compare_places(const void *left, const void *right)
{
    const Line *a = left, *b = right;
    return a->before != b->before ? a->before - b->before
                                  : (a->text > b->text) - (a->text < b->text);
}

/* Each goes before the line that followed it and is still there. `line_of` counts from 1. */
static void collect_removed(PassHistory *history, int step, const int *line_of, int end,
                            Lines *removed)
{
    Diagnostic diagnostic = {0};
    const IdList *nodes = step > 0 ? history_removed(history, step) : NULL;
    const StageView *view =
        nodes && nodes->count ? history_view(history, step - 1, &diagnostic) : NULL;
    if (!view)
        return;
    bool *is_gone = NEW(bool, history_graph(history, step - 1)->nodes.count);
    FOR_EACH (node, nodes)
        is_gone[*node] = true;
    Lines lines = {0};
    split_lines(view, &lines);
    int placed = 0;
    FOR_EACH (line, &lines) {
        if (is_gone[line->node]) {
            vec_push(removed, (Line){line->text, line->length, line->node, end});
        } else if (placed < removed->count && line->node) {
            NodeId heir = history_follow(history, step - 1, line->node, step);
            heir = heir || !history->job.input ? heir : line->node;
            for (; heir && line_of[heir] && placed < removed->count; placed++)
                removed->items[placed].before = line_of[heir] - 1;
        }
    }
    vec_sort(removed, compare_places);
    vec_free(&lines);
    free(is_gone);
}

/* The outermost folded node that hides this line, or none. A folded node keeps its first line. */
static NodeId hider_of(const Graph *graph, const bool *is_folded, NodeId node, bool is_first_line)
{
    NodeId hider = is_folded[node] && !is_first_line ? node : 0;
    while ((node = holder_of(graph, node)))
        hider = is_folded[node] ? node : hider;
    return hider;
}

static Row *add_line(const Stepper *stepper, Page *page, const Line *line, int step, char sign)
{
    Row *row = page_add(page, line->text, (size_t)line->length);
    bool is_brief = !stepper->full_types && !stepper->history->steps.items[step].is_code;
    row->kind = is_brief ? TEXT_BRIEF_CODE : TEXT_CODE;
    row->node = line->node;
    row->item = step;
    row->sign = sign;
    if (stepper->history->logged && starts_with(row->text, "! ")) /* a guard that failed */
        *row = (Row){row->text, .ink = INK_CHANGED, .item = step};
    return row;
}

static void add_graph(Stepper *stepper, Page *page, const Lines *lines)
{
    static const char signs[] = {[MARK_ADDED] = '+', [MARK_REGROUPED] = '*', [MARK_CHANGED] = '~'};
    int step = stepper->browsing.step;
    const Graph *graph = history_graph(stepper->history, step);
    int *line_of = NEW(int, graph->nodes.count), *row_of = NEW(int, graph->nodes.count);
    bool *is_folded = NEW(bool, graph->nodes.count);
    FOR_EACH (node, &stepper->browsing.folded)
        is_folded[*node] = true;
    for (int i = lines->count; i > 0; i--)
        line_of[lines->items[i - 1].node] = i;
    Lines removed = {0};
    collect_removed(stepper->history, step, line_of, lines->count - 1, &removed);
    for (int i = 0, next = 0; i < lines->count; i++) {
        NodeId node = lines->items[i].node;
        NodeId hider = hider_of(graph, is_folded, node, line_of[node] == i + 1);
        for (; next < removed.count && removed.items[next].before == i; next++) {
            if (!hider)
                add_line(stepper, page, &removed.items[next], step - 1, '-');
        }
        if (hider) {
            page->rows.items[row_of[hider]].folded++;
            continue;
        }
        row_of[node] = page->rows.count;
        NodeMark mark = node ? history_mark(stepper->history, step, node) : MARK_NONE;
        add_line(stepper, page, &lines->items[i], step, signs[mark]);
    }
    vec_free(&removed);
    free(line_of);
    free(row_of);
    free(is_folded);
}

/* Side by side, each run of lines has on its left the node that it comes from. */
static void add_code(Stepper *stepper, Page *page, const Lines *lines)
{
    int step = stepper->browsing.step;
    Buffer brief = {0};
    FOR_EACH (line, lines) {
        Row *row = add_line(stepper, page, line, step, 0);
        if (!stepper->side_by_side)
            continue;
        buffer_truncate(&brief, 0);
        if (line->node && (line == lines->items || line[-1].node != line->node))
            history_print_brief(stepper->history, step, line->node, &brief);
        row->left = arena_string(&page->texts, buffer_text(&brief), brief.length);
    }
    buffer_free(&brief);
}

void rows_diff(Diff *diff, PassHistory *before, int before_step, PassHistory *after, int after_step)
{
    const Graph *input = before->job.input;
    diff_graphs(diff, history_graph(before, before_step), history_graph(after, after_step),
                input && input == after->job.input ? input->nodes.count : 0);
}

void rows_of_diff(Page *page, const Diff *diff, bool full_types, int step)
{
    static const char signs[] = {[ROW_CHANGED] = '~', [ROW_REMOVED] = '-', [ROW_ADDED] = '+'};
    /* The brief listing leaves out guards, which may be all that changed. */
    bool verbatim = full_types || diff_is_empty(diff);
    Alignment alignment;
    alignment_make(&alignment, diff, verbatim);
    FOR_EACH (aligned, &alignment.rows) {
        const ListedLine *left = aligned->lines[0], *right = aligned->lines[1];
        Row *row = page_printf(page, INK_PLAIN, "%s", right ? right->text : "");
        row->left = left ? arena_string(&page->texts, left->text, strlen(left->text)) : "";
        row->kind = verbatim && !full_types ? TEXT_BRIEF_CODE : TEXT_CODE;
        row->sign = signs[aligned->mark];
        row->node = right ? right->node : left ? left->node : 0;
        row->item = right ? step : step - 1;
    }
    alignment_free(&alignment);
}

void rows_of_step(Stepper *stepper, Page *page)
{
    int step = stepper->browsing.step;
    bool is_code = stepper->history->steps.items[step].is_code;
    if (stepper->side_by_side && !is_code && step > 0) {
        Diff diff;
        rows_diff(&diff, stepper->history, step - 1, stepper->history, step);
        rows_of_diff(page, &diff, stepper->full_types, step);
        diff_free(&diff);
        return;
    }
    Diagnostic diagnostic = {0};
    const StageView *view = history_view(stepper->history, step, &diagnostic);
    if (!view) {
        page_printf(page, INK_REMOVED, "%s", diagnostic.message);
        return;
    }
    Lines lines = {0};
    split_lines(view, &lines);
    (is_code || stepper->history->logged ? add_code : add_graph)(stepper, page, &lines);
    vec_free(&lines);
}
