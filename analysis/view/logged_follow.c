/* Following a node of a logged history: from the user's line through each graph to its kernel. */
#include "analysis/view/logged.h"

enum { NAMES_SHOWN = 4, LINES_SHOWN = 3 };

const LoggedNodes *history_nodes(const PassHistory *history, int step)
{
    return &state_of(history, step)->nodes;
}

NodeId history_statement(PassHistory *history, int step, NodeId parsed)
{
    const StepState *state = state_of(history, step);
    int line = parsed ? graph_node(history_graph(history, step), parsed)->line : 0;
    return line > 0 && line < state->statements.count ? state->statements.items[line] : 0;
}

static void add_sharing(const LoggedNodes *nodes, const IdList *wanted, bool by_line,
                        IdList *linked)
{
    Map set = {0};
    FOR_EACH (id, wanted)
        map_insert(&set, id, sizeof *id);
    for (NodeId node = 1; node < nodes->count; node++) {
        bool shares = false;
        FOR_EACH (id, by_line ? &nodes->items[node].lines : &nodes->items[node].identities)
            shares |= map_find(&set, id, sizeof *id) != NULL;
        if (shares)
            vec_push(linked, node);
    }
    map_free(&set);
}

bool history_links(const PassHistory *history, int from, NodeId node, int to, IdList *linked)
{
    if (!node)
        return true;
    if (from == to) {
        vec_push(linked, node);
        return true;
    }
    const LoggedNode *own = &history_nodes(history, from)->items[node];
    int before = linked->count, source = history->state->source_step;
    add_sharing(history_nodes(history, to), &own->identities, false, linked);
    if (linked->count > before)
        return true;
    add_sharing(history_nodes(history, to), &own->lines, true, linked);
    return from == source || to == source || linked->count == before;
}

/* As a variable, and not as the name of a method or of a keyword argument. */
static bool mentions(Slice text, const char *name)
{
    for (const char *at; text.length && (at = slice_find(text, name));) {
        const char *after = at + strlen(name);
        if (at[-1] != '.' && !is_word_character(at[-1]) && !is_word_character(*after) &&
            !starts_with(after + (*after == ' '), "="))
            return true;
        text = slice_between(after, slice_end(text));
    }
    return false;
}

void history_neighbours(const PassHistory *history, int step, NodeId node, bool uses, IdList *found)
{
    const LoggedNodes *nodes = history_nodes(history, step);
    for (NodeId other = uses ? node + 1 : 1; other < (uses ? nodes->count : node); other++) {
        const LoggedNode *user = &nodes->items[uses ? other : node];
        if (mentions(user->arguments, nodes->items[uses ? node : other].name))
            vec_push(found, other);
    }
}

static void print_lines(const LoggedNodes *nodes, const IdList *linked, Screen *screen)
{
    for (int i = 0; i < MIN(linked->count, LINES_SHOWN); i++) {
        const LoggedNode *line = &nodes->items[linked->items[i]];
        screen_printf(screen, STYLE_BOLD, "%s  ", line->name);
        screen_printf(screen, STYLE_PLAIN, "%s", line->detail ? line->detail : "");
        if (i == LINES_SHOWN - 1 && linked->count > LINES_SHOWN)
            screen_printf(screen, STYLE_DIM, "  and %d more lines", linked->count - LINES_SHOWN);
        screen_newline(screen);
    }
}

static void print_names(const LoggedNodes *nodes, const IdList *linked, Screen *screen)
{
    for (int i = 0; i < MIN(linked->count, NAMES_SHOWN); i++)
        screen_printf(screen, STYLE_PLAIN, "%s%s", i ? ", " : "",
                      nodes->items[linked->items[i]].name);
    if (linked->count > NAMES_SHOWN)
        screen_printf(screen, STYLE_PLAIN, " and %d more", linked->count - NAMES_SHOWN);
}

void logged_print_trail(const PassHistory *history, int step, NodeId node, Screen *screen)
{
    for (int at = 0; at < history->steps.count; at++) {
        IdList linked = {0};
        bool is_exact = history_links(history, step, node, at, &linked);
        if (at == history->state->source_step) {
            print_lines(history_nodes(history, at), &linked, screen);
        } else if (linked.count) {
            screen_printf(screen, STYLE_BOLD, "%-14s ", history->steps.items[at].name);
            if (!is_exact)
                screen_printf(screen, STYLE_DIM, "by line only: ");
            print_names(history_nodes(history, at), &linked, screen);
            screen_newline(screen);
        }
        vec_free(&linked);
    }
}
