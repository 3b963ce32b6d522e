#include "analysis/diff/align.h"

enum { UNPAIRED = -1 };

/* What the diff says of a node, and where the listing has it. */
typedef struct {
    bool changed;   /* in a way of its own */
    bool regrouped; /* it is, or is in, a group that changed */
    bool is_news;
    int first_line, line_count;
} NodeFacts;

typedef struct {
    const Diff *diff;
    const LineList *lines;
    bool has_sections; /* subgraphs are listed after the graph, not where they run */
    NodeFacts *facts[2];
    int *partners[2]; /* by line */
} Aligner;

static void note_regrouped(NodeFacts *facts, const GroupChange *change)
{
    facts->regrouped = true;
    facts->is_news |= change->count > 0;
}

static NodeFacts *gather_facts(const Diff *diff, DiffSide side, const LineList *lines)
{
    const Graph *graph = diff->graphs[side];
    NodeFacts *facts = NEW(NodeFacts, graph->nodes.count);
    for (int i = 0; i < lines->count; i++) {
        NodeFacts *of_node = &facts[lines->items[i].node];
        if (of_node->line_count++ == 0)
            of_node->first_line = i;
    }
    FOR_EACH (change, &diff->changes) {
        NodeFacts *of_node = &facts[change->nodes[side]];
        of_node->changed |= !change->with_group;
        of_node->is_news |= !change->with_group && change->count > 0;
    }
    FOR_EACH (change, &diff->group_changes) {
        FOR_EACH (place, &change->groups[side]) {
            FOR_EACH (node, &diff->groups[side].items[*place].nodes) {
                note_regrouped(&facts[*node], change);
                note_regrouped(&facts[node_enclosing_group(graph, *node)], change);
            }
        }
    }
    facts[0] = (NodeFacts){0};
    return facts;
}

static void pair_lines(Aligner *aligner, int before, int after)
{
    if (aligner->partners[BEFORE][before] == UNPAIRED &&
        aligner->partners[AFTER][after] == UNPAIRED) {
        aligner->partners[BEFORE][before] = after;
        aligner->partners[AFTER][after] = before;
    }
}

/* Only a graph's parameters take more than one line. */
static void pair_nodes(Aligner *aligner, NodeId before, NodeId after)
{
    const NodeFacts *first = &aligner->facts[BEFORE][before],
                    *second = &aligner->facts[AFTER][after];
    for (int i = 0; i < MIN(first->line_count, second->line_count); i++)
        pair_lines(aligner, first->first_line + i, second->first_line + i);
}

/* Groups are paired by the first node that they share. */
static void pair_groups_around(Aligner *aligner, NodeId before, NodeId after)
{
    const Diff *diff = aligner->diff;
    while ((before = node_enclosing_group(diff->graphs[BEFORE], before)) &&
           (after = node_enclosing_group(diff->graphs[AFTER], after))) {
        BlockId first = node_subgraph(diff->graphs[BEFORE], before),
                second = node_subgraph(diff->graphs[AFTER], after);
        int line = aligner->facts[AFTER][after].first_line;
        if (aligner->partners[AFTER][line] != UNPAIRED)
            return;
        pair_nodes(aligner, before, after);
        if (aligner->partners[AFTER][line] == UNPAIRED)
            return;
        pair_nodes(aligner, block_head(diff->graphs[BEFORE], first),
                   block_head(diff->graphs[AFTER], second));
        pair_nodes(aligner, block_tail(diff->graphs[BEFORE], first),
                   block_tail(diff->graphs[AFTER], second));
    }
}

static const Operator *line_operator(const Aligner *aligner, DiffSide side, int line)
{
    return graph_node(aligner->diff->graphs[side], aligner->lines[side].items[line].node)->op;
}

static bool is_spare(const Aligner *aligner, DiffSide side, int line)
{
    return line >= 0 && line < aligner->lines[side].count &&
           aligner->partners[side][line] == UNPAIRED &&
           !aligner->facts[side][aligner->lines[side].items[line].node].changed;
}

/* The diff does not match a group's machinery. Such lines pair up beside lines that are paired. */
static void pair_neighbours(Aligner *aligner, int step)
{
    int count = aligner->lines[AFTER].count;
    for (int line = step > 0 ? 0 : count - 1; line >= 0 && line < count; line += step) {
        int before = aligner->partners[AFTER][line] + step, after = line + step;
        if (aligner->partners[AFTER][line] != UNPAIRED && is_spare(aligner, BEFORE, before) &&
            is_spare(aligner, AFTER, after) &&
            line_operator(aligner, BEFORE, before) == line_operator(aligner, AFTER, after))
            pair_lines(aligner, before, after);
    }
}

static bool share_section(const Aligner *aligner, NodeId before, NodeId after)
{
    before = node_enclosing_group(aligner->diff->graphs[BEFORE], before);
    after = node_enclosing_group(aligner->diff->graphs[AFTER], after);
    if (!before || !after)
        return before == after;
    return aligner->partners[AFTER][aligner->facts[AFTER][after].first_line] ==
           aligner->facts[BEFORE][before].first_line;
}

static void pair_all(Aligner *aligner)
{
    const Diff *diff = aligner->diff;
    pair_nodes(aligner, block_head(diff->graphs[BEFORE], diff->graphs[BEFORE]->root),
               block_head(diff->graphs[AFTER], diff->graphs[AFTER]->root));
    for (int i = 0; i < aligner->lines[AFTER].count; i++) {
        NodeId node = aligner->lines[AFTER].items[i].node, match = diff->matches[AFTER][node];
        if (!match || aligner->facts[AFTER][node].first_line != i)
            continue;
        if (node_kind(diff->graphs[AFTER], node) != PRIM_CONSTANT)
            pair_groups_around(aligner, match, node);
        if (!aligner->has_sections || share_section(aligner, match, node))
            pair_nodes(aligner, match, node);
    }
    pair_neighbours(aligner, 1);
    pair_neighbours(aligner, -1);
}

static bool pair_differs(const Aligner *aligner, const ListedLine *before, const ListedLine *after)
{
    const Diff *diff = aligner->diff;
    const NodeFacts *first = &aligner->facts[BEFORE][before->node];
    const NodeFacts *second = &aligner->facts[AFTER][after->node];
    if (first->changed || second->changed)
        return (first->line_count == 1 && second->line_count == 1) ||
               strcmp(before->text, after->text) != 0;
    if (!first->regrouped && !second->regrouped)
        return false;
    if (node_subgraph(diff->graphs[AFTER], after->node))
        return node_kind(diff->graphs[BEFORE], before->node) !=
               node_kind(diff->graphs[AFTER], after->node);
    return first->regrouped != second->regrouped;
}

static AlignedRow make_row(const Aligner *aligner, int before, int after)
{
    AlignedRow row = {0};
    for (DiffSide side = BEFORE; side <= AFTER; side++) {
        int line = side == BEFORE ? before : after;
        if (line != UNPAIRED) {
            row.lines[side] = &aligner->lines[side].items[line];
            row.is_news |= aligner->facts[side][row.lines[side]->node].is_news;
        }
    }
    if (!row.lines[BEFORE] || !row.lines[AFTER])
        row.mark = row.lines[BEFORE] ? ROW_REMOVED : ROW_ADDED;
    else if (pair_differs(aligner, row.lines[BEFORE], row.lines[AFTER]))
        row.mark = ROW_CHANGED;
    row.is_news &= row.mark != ROW_SAME;
    return row;
}

/* Whether a line that only the first graph has belongs with the line after it, as a group's name
 * does with its first operator. Other such lines follow the line before them. */
static bool is_heading(const Aligner *aligner, int line)
{
    const LineList *lines = &aligner->lines[BEFORE];
    return line >= 0 && line + 1 < lines->count && aligner->partners[BEFORE][line] == UNPAIRED &&
           node_subgraph(aligner->diff->graphs[BEFORE], lines->items[line].node);
}

/* The first of the lines that go with a line of the first graph. */
static int run_start(const Aligner *aligner, int line)
{
    while (is_heading(aligner, line - 1))
        line--;
    return line;
}

static void add_rows(const Aligner *aligner, Alignment *alignment, int after)
{
    int before = aligner->partners[AFTER][after], count = aligner->lines[BEFORE].count;
    if (before == UNPAIRED) {
        vec_push(&alignment->rows, make_row(aligner, UNPAIRED, after));
        return;
    }
    int end = before + 1;
    while (end < count && aligner->partners[BEFORE][end] == UNPAIRED)
        end++;
    end = end < count ? run_start(aligner, end) : end;
    for (int line = run_start(aligner, before); line < end; line++)
        vec_push(&alignment->rows, make_row(aligner, line, line == before ? after : UNPAIRED));
}

void alignment_make(Alignment *alignment, const Diff *diff, bool verbatim)
{
    *alignment = (Alignment){0};
    (verbatim ? listing_verbatim : listing_brief)(diff, &alignment->texts, alignment->lines);
    Aligner aligner = {diff, alignment->lines, verbatim};
    for (DiffSide side = BEFORE; side <= AFTER; side++) {
        aligner.facts[side] = gather_facts(diff, side, &alignment->lines[side]);
        aligner.partners[side] = NEW(int, alignment->lines[side].count);
        for (int i = 0; i < alignment->lines[side].count; i++)
            aligner.partners[side][i] = UNPAIRED;
    }
    pair_all(&aligner);
    for (int i = 0; i < alignment->lines[AFTER].count; i++)
        add_rows(&aligner, alignment, i);
    for (DiffSide side = BEFORE; side <= AFTER; side++) {
        free(aligner.facts[side]);
        free(aligner.partners[side]);
    }
}

void alignment_free(Alignment *alignment)
{
    vec_free(&alignment->rows);
    vec_free(&alignment->lines[BEFORE]);
    vec_free(&alignment->lines[AFTER]);
    arena_free(&alignment->texts);
}
