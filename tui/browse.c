/* Moving about in a history: from step to step, along edges, and past folded blocks. */
#include "tui/view.h"

enum { LINES_BEFORE_BODY = 12 };

static Page *page_of(Stepper *stepper)
{
    return &stepper->pages[VIEW_PASSES];
}

void browse_reset(Browsing *browsing)
{
    vec_free(&browsing->folded);
    vec_free(&browsing->trail);
    vec_free(&browsing->targets);
    *browsing = (Browsing){0};
}

void browse_drop_anchor(Stepper *stepper)
{
    const Row *row = page_current(page_of(stepper));
    stepper->browsing.anchor =
        row && row->node ? (StepPlace){row->item, row->node} : (StepPlace){0};
    stepper->pane.top = 0;
}

static int row_of(const Page *page, StepPlace place)
{
    for (int i = 0; i < page->rows.count && place.node; i++) {
        if (page->rows.items[i].node == place.node && page->rows.items[i].item == place.step)
            return i;
    }
    return -1;
}

/* Its own row, or that of the nearest node around it that has one; or -1. */
static int row_showing(Stepper *stepper, StepPlace place)
{
    if (stepper->history->logged)
        return row_of(page_of(stepper), place);
    int row = -1;
    while (place.node && (row = row_of(page_of(stepper), place)) < 0)
        place.node = holder_of(history_graph(stepper->history, place.step), place.node);
    return row;
}

static StepPlace follow(PassHistory *history, StepPlace place, int step)
{
    if (place.node && place.step != step)
        place.node = history_follow(history, place.step, place.node, step);
    return (StepPlace){step, place.node};
}

/* The cursor goes to its node, or to the node's last line if this step removed it. */
static void seek_anchor(Stepper *stepper)
{
    Page *page = page_of(stepper);
    Browsing *browsing = &stepper->browsing;
    StepPlace here = follow(stepper->history, browsing->anchor, browsing->step);
    int row = row_showing(stepper, here);
    if (row < 0 && browsing->step > 0)
        row = row_of(page, follow(stepper->history, browsing->anchor, browsing->step - 1));
    if (row < 0 && browsing->anchor.node)
        stepper_say(stepper, "the cursor's node is not in this step");
    int line_on_screen = page->cursor - page->top;
    page_move_to(page, row < 0 ? page->cursor : row);
    page->top = page->cursor - line_on_screen;
}

/* Marks all that stand for the cursor's node here, and says how sure that is. */
static void mark_links(Stepper *stepper)
{
    Page *page = page_of(stepper);
    StepPlace anchor = stepper->browsing.anchor;
    int step = stepper->browsing.step;
    if (!anchor.node || anchor.step == step)
        return;
    IdList linked = {0};
    bool is_exact = history_links(stepper->history, anchor.step, anchor.node, step, &linked);
    bool *is_linked = NEW(bool, history_nodes(stepper->history, step)->count + 1);
    FOR_EACH (node, &linked)
        is_linked[*node] = true;
    for (int i = 0; i < page->rows.count; i++) {
        Row *row = &page->rows.items[i];
        if (is_linked[row->node] && (i == 0 || row[-1].node != row->node))
            row->sign = is_exact ? '*' : '?';
    }
    if (linked.count)
        stepper_say(stepper,
                    is_exact ? "following %s: * marks it here"
                             : "following %s by source line only: ? marks what shares its line",
                    history_nodes(stepper->history, anchor.step)->items[anchor.node].name);
    free(is_linked);
    vec_free(&linked);
}

/* A logged step opens past its inputs, which may fill many screens. */
static void seek_body(Stepper *stepper)
{
    Page *page = page_of(stepper);
    const LoggedNodes *nodes = history_nodes(stepper->history, stepper->browsing.step);
    int row = 0;
    while (row < page->rows.count &&
           !(page->rows.items[row].node && nodes->items[page->rows.items[row].node].lines.count))
        row++;
    page_move_to(page, row < page->rows.count ? row : 0);
    page->top = page->cursor < LINES_BEFORE_BODY ? 0 : page->cursor - 2;
}

void browse_refill(Stepper *stepper)
{
    stepper->browsing.targets.count = 0;
    page_clear(page_of(stepper));
    rows_of_step(stepper, page_of(stepper));
    if (stepper->history->logged && !stepper->browsing.anchor.node) {
        seek_body(stepper);
        return;
    }
    seek_anchor(stepper);
    if (stepper->history->logged)
        mark_links(stepper);
}

void browse_open_at(Stepper *stepper, int step)
{
    stepper->browsing.step = step;
    browse_refill(stepper);
}

static bool holds_nodes(const Graph *graph, NodeId node)
{
    return graph_node(graph, node)->first_block || node_subgraph(graph, node);
}

void browse_go_to_step(Stepper *stepper, int step)
{
    Browsing *browsing = &stepper->browsing;
    if (stepper->history->logged && !browsing->anchor.node)
        browse_drop_anchor(stepper);
    int kept = 0;
    FOR_EACH (node, &browsing->folded) {
        NodeId heir = history_follow(stepper->history, browsing->step, *node, step);
        if (heir && holds_nodes(history_graph(stepper->history, step), heir))
            browsing->folded.items[kept++] = heir;
    }
    browsing->folded.count = kept;
    browsing->step = step;
    browse_refill(stepper);
}

static void toggle_fold(Stepper *stepper, StepPlace place)
{
    IdList *folded = &stepper->browsing.folded;
    const Graph *graph = history_graph(stepper->history, stepper->browsing.step);
    NodeId node = place.step == stepper->browsing.step ? place.node : 0;
    if (node && !holds_nodes(graph, node))
        node = holder_of(graph, node);
    if (!node) {
        stepper_say(stepper, "this line is in no block or group");
        return;
    }
    int kept = 0, count = folded->count;
    FOR_EACH (other, folded) {
        if (*other != node)
            folded->items[kept++] = *other;
    }
    folded->count = kept;
    if (kept == count)
        vec_push(folded, node);
    browse_refill(stepper);
}

static void toggle_all_folds(Stepper *stepper)
{
    IdList *folded = &stepper->browsing.folded;
    const Graph *graph = history_graph(stepper->history, stepper->browsing.step);
    bool folds = folded->count == 0;
    folded->count = 0;
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        if (folds && holds_nodes(graph, node))
            vec_push(folded, node);
    }
    browse_refill(stepper);
}

static bool row_defines(const Row *row, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = row->text; (at = strchr(at, '%')); at++) {
        if (strncmp(at + 1, name, length) == 0 && strncmp(at + 1 + length, " :", 2) == 0)
            return true;
    }
    return false;
}

static void add_target(IdList *targets, int row)
{
    FOR_EACH (target, targets) {
        if (*target == row)
            return;
    }
    if (row >= 0)
        vec_push(targets, row);
}

/* Parameters share a node but not a line, so the value's own line is looked for. */
static void add_definition(Stepper *stepper, int step, ValueId value)
{
    const Page *page = page_of(stepper);
    const Graph *graph = history_graph(stepper->history, step);
    NodeId node = value_node(graph, value);
    int row = row_showing(
        stepper, follow(stepper->history, (StepPlace){step, node}, stepper->browsing.step));
    for (int i = row; i >= 0 && i < page->rows.count && page->rows.items[i].node == node; i++) {
        if (row_defines(&page->rows.items[i], value_name(graph, value)))
            row = i;
    }
    add_target(&stepper->browsing.targets, row);
}

static void collect_definitions(Stepper *stepper, StepPlace place)
{
    const Graph *graph = history_graph(stepper->history, place.step);
    FOR_EACH_INPUT (value, graph, place.node)
        add_definition(stepper, place.step, value);
    if (place.node == block_head(graph, node_block(graph, place.node)))
        add_target(&stepper->browsing.targets,
                   row_showing(stepper, (StepPlace){place.step, holder_of(graph, place.node)}));
}

static int compare_rows(const void *left, const void *right)
{
    return *(const int32_t *)left - *(const int32_t *)right;
}

static void collect_uses(Stepper *stepper, StepPlace place)
{
    const Graph *graph = history_graph(stepper->history, place.step);
    const Row *row = page_current(page_of(stepper));
    bool names_some = false;
    FOR_EACH_OUTPUT (value, graph, place.node)
        names_some |= row_defines(row, value_name(graph, value));
    FOR_EACH_OUTPUT (value, graph, place.node) {
        if (names_some && !row_defines(row, value_name(graph, value)))
            continue;
        FOR_EACH_USE (use, graph, value) {
            StepPlace user = {place.step, use_user(graph, use)};
            add_target(
                &stepper->browsing.targets,
                row_showing(stepper, follow(stepper->history, user, stepper->browsing.step)));
        }
    }
    vec_sort(&stepper->browsing.targets, compare_rows);
}

static void collect_neighbours(Stepper *stepper, StepPlace place, bool to_uses)
{
    IdList nodes = {0};
    history_neighbours(stepper->history, place.step, place.node, to_uses, &nodes);
    FOR_EACH (node, &nodes)
        add_target(&stepper->browsing.targets,
                   row_of(page_of(stepper), (StepPlace){place.step, *node}));
    vec_free(&nodes);
}

static void visit_target(Stepper *stepper, int target)
{
    Browsing *browsing = &stepper->browsing;
    int count = browsing->targets.count;
    browsing->target = (target + count) % count;
    page_jump_to(page_of(stepper), browsing->targets.items[browsing->target]);
    browse_drop_anchor(stepper);
    stepper_say(stepper, "%s %d of %d;%s b goes back", browsing->target_noun, browsing->target + 1,
                count, count > 1 ? " n is the next," : "");
}

static void follow_edges(Stepper *stepper, StepPlace place, bool to_uses)
{
    Browsing *browsing = &stepper->browsing;
    browsing->targets.count = 0;
    browsing->target_noun = to_uses ? "use" : "definition";
    if (place.node && stepper->history->logged)
        collect_neighbours(stepper, place, to_uses);
    else if (place.node)
        (to_uses ? collect_uses : collect_definitions)(stepper, place);
    if (browsing->targets.count == 0) {
        stepper_say(stepper, "there is no %s to go to", browsing->target_noun);
        return;
    }
    vec_push(&browsing->trail, place);
    visit_target(stepper, 0);
}

bool browse_answer(Stepper *stepper, Request request)
{
    Browsing *browsing = &stepper->browsing;
    const Row *row = page_current(page_of(stepper));
    StepPlace place = row ? (StepPlace){row->item, row->node} : (StepPlace){0};
    switch (request) {
    case REQUEST_DEFINITION:
    case REQUEST_USES:
        follow_edges(stepper, place, request == REQUEST_USES);
        return true;
    case REQUEST_NEXT_MATCH:
    case REQUEST_PREVIOUS_MATCH:
        if (browsing->targets.count)
            visit_target(stepper, browsing->target + (request == REQUEST_NEXT_MATCH ? 1 : -1));
        return browsing->targets.count > 0;
    case REQUEST_RETURN:
        if (browsing->trail.count) {
            browsing->anchor = vec_pop(&browsing->trail);
            seek_anchor(stepper);
        }
        return true;
    case REQUEST_FOLD:
    case REQUEST_FOLD_ALL:
        if (stepper->history->logged)
            stepper_say(stepper, "a logged graph has no blocks to fold");
        else if (stepper->side_by_side || stepper->history->steps.items[browsing->step].is_code)
            stepper_say(stepper, "only a graph that is shown alone can be folded");
        else if (request == REQUEST_FOLD)
            toggle_fold(stepper, place);
        else
            toggle_all_folds(stepper);
        return true;
    default:
        return false;
    }
}
