/* The part of irdiff's answer that follows the summary. */
#include "analysis/diff/align.h"
#include "analysis/diff/comparison.h"
#include "analysis/graph/remark.h"
#include "ir/columns.h"

enum { CONTEXT_ROWS = 2, NARROWEST_COLUMN = 16, GUTTER = 3, WRAP_INDENT = 4 };

static const Style side_styles[] = {[BEFORE] = STYLE_BAD, [AFTER] = STYLE_GOOD};

static void print_line(const ListedLine *line, char sign, Style style, Screen *screen)
{
    if (!line)
        return;
    screen_printf(screen, style, "%c%s", sign, line->text);
    if (line->place)
        screen_printf(screen, STYLE_DIM, "  # %s", line->place);
    screen_newline(screen);
}

/* In a run of changes, all that went comes before all that came. */
static void print_unified(const AlignedRow *rows, int count, Screen *screen)
{
    for (int start = 0, end = 0; start < count; start = end) {
        while (end < count && rows[end].mark != ROW_SAME)
            end++;
        for (int i = start; i < end; i++)
            print_line(rows[i].lines[BEFORE], '-', side_styles[BEFORE], screen);
        for (int i = start; i < end; i++)
            print_line(rows[i].lines[AFTER], '+', side_styles[AFTER], screen);
        if (end < count)
            print_line(rows[end++].lines[AFTER], ' ', STYLE_PLAIN, screen);
    }
}

/* One side of a row. It is wrapped, since a cut might hide the very change. */
typedef struct {
    Buffer text;
    size_t printed;
    int indent; /* of the lines after the first */
} Cell;

static Cell cell_make(const ListedLine *line, int width)
{
    Cell cell = {0};
    if (!line)
        return cell;
    buffer_printable(&cell.text, line->text, strlen(line->text));
    size_t bare = cell.text.length;
    if (line->place) {
        buffer_puts(&cell.text, "  # ");
        buffer_printable(&cell.text, line->place, strlen(line->place));
        if (columns_count(buffer_text(&cell.text), cell.text.length) > width)
            buffer_truncate(&cell.text, bare);
    }
    for (size_t i = 0; i < cell.text.length; i++) {
        if (cell.text.data[i] == '\t')
            cell.text.data[i] = ' ';
    }
    cell.indent = MIN((int)strspn(line->text, " ") + WRAP_INDENT, width / 2);
    return cell;
}

static bool cell_is_printed(const Cell *cell)
{
    return cell->printed == cell->text.length;
}

/* Prints its next line, and gives the columns that it took. */
static int cell_print(Cell *cell, int width, Style style, Screen *screen)
{
    if (cell_is_printed(cell))
        return 0;
    const char *rest = buffer_text(&cell->text) + cell->printed;
    int indent = cell->printed ? cell->indent : 0;
    size_t length = columns_fit(rest, width - indent), space = length;
    while (rest[length] && space > length / 2 && rest[space] != ' ')
        space--;
    length = rest[space] == ' ' ? space : length;
    screen_printf(screen, style, "%*s%.*s", indent, "", (int)length, rest);
    cell->printed += length + strspn(rest + length, " ");
    return indent + columns_count(rest, length);
}

static void print_columns(const AlignedRow *row, int width, Screen *screen)
{
    static const char signs[] = {
        [ROW_SAME] = ' ', [ROW_CHANGED] = '|', [ROW_REMOVED] = '<', [ROW_ADDED] = '>'};
    int column = MAX((width - GUTTER) / 2, NARROWEST_COLUMN);
    bool is_same = row->mark == ROW_SAME;
    Cell left = cell_make(row->lines[BEFORE], column), right = cell_make(row->lines[AFTER], column);
    while (!cell_is_printed(&left) || !cell_is_printed(&right)) {
        int taken = cell_print(&left, column, is_same ? STYLE_PLAIN : side_styles[BEFORE], screen);
        if (!is_same || !cell_is_printed(&right))
            screen_printf(screen, STYLE_PLAIN, "%*s %c%s", column - taken, "", signs[row->mark],
                          cell_is_printed(&right) ? "" : " ");
        cell_print(&right, column, is_same ? STYLE_PLAIN : side_styles[AFTER], screen);
        screen_newline(screen);
    }
    buffer_free(&left.text);
    buffer_free(&right.text);
}

static void print_rows(const AlignedRow *rows, int count, DiffLayout layout, Screen *screen)
{
    if (!layout.side_by_side) {
        print_unified(rows, count, screen);
        return;
    }
    for (int i = 0; i < count; i++)
        print_columns(&rows[i], layout.width, screen);
}

static void print_names(const Comparison *comparison, DiffLayout layout, Screen *screen)
{
    screen_newline(screen);
    if (layout.side_by_side) {
        ListedLine left = {.text = comparison->names[BEFORE]};
        ListedLine right = {.text = comparison->names[AFTER]};
        print_columns(&(AlignedRow){{&left, &right}, ROW_CHANGED}, layout.width, screen);
        return;
    }
    for (DiffSide side = BEFORE; side <= AFTER; side++) {
        screen_printf(screen, STYLE_BOLD, "%s %s", side == BEFORE ? "---" : "+++",
                      comparison->names[side]);
        screen_newline(screen);
    }
}

/* The group or block that a node stands in. `headings` has the line of each node. */
static void print_surroundings(const Graph *graph, NodeId node, const ListedLine *const *headings,
                               Buffer *out)
{
    BlockId block = node_block(graph, node);
    NodeId owner = block_owner(graph, block);
    if (owner && !headings[owner]) { /* the branch of a guard */
        print_surroundings(graph, owner, headings, out);
    } else if (!owner) {
        buffer_puts(out, "graph");
    } else if (node_subgraph(graph, owner) == block) {
        const char *name = headings[owner]->text + strspn(headings[owner]->text, " ");
        buffer_append(out, name, strlen(name) - strlen(":"));
    } else {
        int number = 0;
        while (node_child(graph, owner, number) != block)
            number++;
        buffer_printf(out, "block%d of ", number);
        node_print_mention(graph, owner, out);
    }
}

static void print_hunk_header(const Diff *diff, const AlignedRow *row,
                              const ListedLine **const headings[2], Screen *screen)
{
    DiffSide side = row->lines[AFTER] ? AFTER : BEFORE;
    Buffer text = {0};
    print_surroundings(diff->graphs[side], row->lines[side]->node, headings[side], &text);
    const char *scope = graph_node(diff->graphs[side], row->lines[side]->node)->scope;
    if (scope)
        buffer_printf(&text, ", in %s", strrchr(scope, '/') ? strrchr(scope, '/') + 1 : scope);
    screen_printf(screen, STYLE_NOTE, "@@ %s @@", buffer_text(&text));
    screen_newline(screen);
    buffer_free(&text);
}

/* The row after the last change of the hunk that starts at `first`. */
static int hunk_end(const Alignment *alignment, int first)
{
    int end = first + 1;
    for (int i = end; i < alignment->rows.count && i - end <= 2 * CONTEXT_ROWS; i++)
        end = alignment->rows.items[i].is_news ? i + 1 : end;
    return end;
}

static void print_hunks(const Comparison *comparison, const Alignment *alignment, DiffLayout layout,
                        Screen *screen)
{
    const ListedLine **headings[2];
    for (DiffSide side = BEFORE; side <= AFTER; side++) {
        headings[side] = NEW(const ListedLine *, comparison->diff.graphs[side]->nodes.count);
        FOR_EACH (line, &alignment->lines[side])
            headings[side][line->node] = line;
    }
    const AlignedRow *rows = alignment->rows.items;
    for (int i = 0, end = 0; i < alignment->rows.count; i = MAX(i + 1, end)) {
        if (!rows[i].is_news)
            continue;
        if (end == 0)
            print_names(comparison, layout, screen);
        int start = MAX(i - CONTEXT_ROWS, 0);
        end = MIN(hunk_end(alignment, i) + CONTEXT_ROWS, alignment->rows.count);
        print_hunk_header(&comparison->diff, &rows[i], headings, screen);
        print_rows(rows + start, end - start, layout, screen);
    }
    free(headings[BEFORE]);
    free(headings[AFTER]);
}

void comparison_print_graphs(const Comparison *comparison, DiffLayout layout, Screen *screen)
{
    Alignment alignment;
    alignment_make(&alignment, &comparison->diff, layout.all);
    if (layout.all) {
        print_names(comparison, layout, screen);
        print_rows(alignment.rows.items, alignment.rows.count, layout, screen);
    } else {
        print_hunks(comparison, &alignment, layout, screen);
    }
    alignment_free(&alignment);
}
