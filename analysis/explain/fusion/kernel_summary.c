#include "analysis/explain/fusion/kernel_summary.h"

#include "analysis/fusion/native.h"
#include "analysis/graph/weights.h"

static const char *const titles[KERNEL_KIND_COUNT] = {
    [KERNEL_REDUCTION] = "Reductions, each one kernel with the work around it",
    [KERNEL_PRODUCT] = "Products and convolutions, with their epilogues",
    [KERNEL_WINDOW] = "Windows and scans, with what follows them",
    [KERNEL_GATHER] = "Gathers, scatters and sorts",
    [KERNEL_MOVE] = "Work through views, copies and joins",
    [KERNEL_POINTWISE] = "Pointwise work",
    [KERNEL_FROZEN] = "Work on weights alone, which runs once",
};

static KernelKind kind_of_operator(const Graph *graph, NodeId node)
{
    static const KernelKind kinds[] = {
        [WORK_NONE] = KERNEL_MOVE,           [WORK_POINTWISE] = KERNEL_POINTWISE,
        [WORK_MOVE] = KERNEL_MOVE,           [WORK_GATHER] = KERNEL_GATHER,
        [WORK_REDUCTION] = KERNEL_REDUCTION, [WORK_SCAN] = KERNEL_WINDOW,
        [WORK_WINDOW] = KERNEL_WINDOW,       [WORK_PRODUCT] = KERNEL_PRODUCT,
        [WORK_SCATTER] = KERNEL_GATHER};
    return kinds[native_work(graph, node)];
}

/* "expand, embedding (3), add (2)", without the operator `skipped`. */
static void print_operators(const Graph *graph, const IdList *nodes, NodeId skipped, Buffer *out)
{
    Map counts = {0};
    FOR_EACH (node, nodes)
        map_insert(&counts, &graph_node(graph, *node)->op, sizeof(Operator *))->number +=
            *node != skipped;
    const char *joint = skipped ? " with " : "";
    FOR_EACH (node, nodes) {
        const Operator *op = graph_node(graph, *node)->op;
        MapEntry *count = map_insert(&counts, &op, sizeof(Operator *));
        if (!count->number)
            continue;
        buffer_puts(out, joint);
        buffer_puts(out, operator_short_name(op));
        if (count->number > 1)
            buffer_printf(out, " (%d)", (int)count->number);
        count->number = 0;
        joint = ", ";
    }
    map_free(&counts);
}

static SummaryRow describe(const Graph *graph, const FusedGroup *group)
{
    SummaryRow row = {KERNEL_POINTWISE};
    FOR_EACH (node, &group->nodes) {
        if (!row.core || kind_of_operator(graph, *node) < row.kind)
            row = (SummaryRow){kind_of_operator(graph, *node), .core = *node};
    }
    NodeId lead = row.kind < KERNEL_MOVE ? row.core : 0;
    Buffer text = {0};
    buffer_puts(&text, lead ? operator_short_name(graph_node(graph, lead)->op) : "");
    print_operators(graph, &group->nodes, lead, &text);
    row.operators = context_take(graph->context, &text);
    row.kind = group->node && node_is_frozen(graph, group->node) ? KERNEL_FROZEN : row.kind;
    return row;
}

static int compare_rows(const void *left, const void *right)
{
    const SummaryRow *a = left, *b = right;
    if (a->kind != b->kind)
        return (int)a->kind - (int)b->kind;
    return a->count != b->count ? b->count - a->count : a->first - b->first;
}

KernelSummary kernel_summary_take(const Graph *graph, const GroupList *groups, const IdList *places)
{
    KernelSummary summary = {0};
    Map known = {0};
    for (int i = 0; i < (places ? places->count : groups->count); i++) {
        SummaryRow row = describe(graph, &groups->items[places ? places->items[i] : i]);
        uintptr_t key[] = {row.kind, (uintptr_t)row.operators};
        MapEntry *slot = map_insert(&known, key, sizeof key);
        if (!slot->number) {
            row.first = i;
            vec_push(&summary, row);
            slot->number = summary.count;
        }
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a new entry's number is 0 */
        summary.items[slot->number - 1].count++;
    }
    map_free(&known);
    vec_sort(&summary, compare_rows);
    return summary;
}

static void print_kind(const SummaryRow *rows, int count, int limit, Screen *screen)
{
    enum { TEXT_LIMIT = SCREEN_WIDTH - 10 };
    int shown = count <= limit + 1 ? count : limit, rest = 0;
    screen_paragraph(screen, 0, STYLE_PLAIN, "%s:", titles[rows->kind]);
    for (int i = 0; i < shown; i++) {
        screen_printf(screen, STYLE_NOTE, "%5d x ", rows[i].count);
        screen_clipped(screen, STYLE_PLAIN, rows[i].operators, TEXT_LIMIT);
        screen_newline(screen);
        if (rows[i].comment)
            screen_paragraph(screen, 8, STYLE_DIM, "%s", rows[i].comment);
    }
    for (int i = shown; i < count; i++)
        rest += rows[i].count;
    if (rest)
        screen_paragraph(screen, 8, STYLE_DIM, "and %d more", rest);
}

static void print_kinds(const KernelSummary *summary, int limit, Screen *screen)
{
    for (int start = 0, end = 0; start < summary->count; start = end) {
        while (end < summary->count && summary->items[end].kind == summary->items[start].kind)
            end++;
        print_kind(&summary->items[start], end - start, limit, screen);
    }
}

void kernel_summary_print(const KernelSummary *summary, int height, Screen *screen)
{
    int limit = MAX(MIN(summary->count, height), 1);
    for (; limit > 1; limit--) {
        Screen trial = {0};
        print_kinds(summary, limit, &trial);
        bool fits = screen_height(&trial) <= height;
        buffer_free(&trial.text);
        if (fits)
            break;
    }
    print_kinds(summary, limit, screen);
}
