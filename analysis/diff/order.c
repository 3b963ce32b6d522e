/* Finds the nodes that changed places although their order matters: two with side effects, or a
 * write and another use of the same memory. */
#include "analysis/diff/internal.h"
#include "analysis/graph/alias.h"

/* The uses of one location so far, as nodes before. */
typedef struct {
    NodeId writer;
    NodeId latest; /* of that writer and the readers since, the last in the graph after */
} History;

static int place_after(const Differ *differ, NodeId before)
{
    return differ_item(differ, AFTER, differ->partners[BEFORE][before])->place;
}

static void record(Differ *differ, History *history, NodeId node, bool writes)
{
    NodeId earlier = writes ? history->latest : history->writer;
    if (place_after(differ, earlier) > place_after(differ, node))
        differ->overtaken[node] = earlier;
    if (writes)
        *history = (History){node, node};
    else if (place_after(differ, node) > place_after(differ, history->latest))
        history->latest = node;
}

void differ_compare_order(Differ *differ)
{
    const Flat *flat = &differ->flats[BEFORE];
    const Graph *graph = flat->graph;
    Aliases aliases = {0};
    aliases_analyse(&aliases, graph, ALIASES_ACTUAL);
    History effects = {0}, *histories = NEW(History, aliases.locations.count + 1);
    IdList locations = {0};
    FOR_EACH (node, &flat->order) {
        if (!differ->partners[BEFORE][*node] || !node_previous(graph, *node) ||
            !node_next(graph, *node))
            continue;
        if (node_has_side_effects(graph, *node) || node_is_random(graph, *node))
            record(differ, &effects, *node, true);
        if (!aliases.any_writes)
            continue;
        locations.count = 0;
        FOR_EACH_INPUT (input, graph, *node)
            alias_reachable(&aliases, flat_source(flat, input), &locations);
        int reads = locations.count;
        alias_writes(&aliases, *node, &locations);
        for (int i = 0; i < locations.count; i++)
            record(differ, &histories[locations.items[i]], *node, i >= reads);
    }
    vec_free(&locations);
    free(histories);
    aliases_free(&aliases);
}
