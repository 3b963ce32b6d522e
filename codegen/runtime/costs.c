#include "codegen/runtime/costs.h"

#include "analysis/graph/effects.h"

const char *node_source_place(const Graph *graph, NodeId node)
{
    Buffer text = {0};
    node_print_place(graph, node, &text);
    const char *place = text.length ? context_string(graph->context, text.data) : NULL;
    buffer_free(&text);
    return place;
}

static void list_operators(const Site *site, IdList *nodes)
{
    const Graph *graph = site->graph;
    if (!node_subgraph(graph, site->node)) {
        vec_push(nodes, site->node);
        return;
    }
    FOR_EACH_NODE (node, graph, node_subgraph(graph, site->node)) {
        if (node_is_tensor_operator(graph, node))
            vec_push(nodes, node);
    }
}

const char *site_name(const Site *site)
{
    return site->is_interpreted ? "interpreter"
           : site->kernel < 0   ? "library"
                                : context_printf(site->graph->context, "kernel %d", site->kernel);
}

const char *costs_name_operators(const Graph *graph, const IdList *nodes)
{
    Map counts = {0};
    Buffer text = {0};
    FOR_EACH (node, nodes) {
        const char *name = node_op_name(graph, *node);
        map_insert(&counts, name, strlen(name))->number++;
    }
    FOR_EACH (node, nodes) {
        const char *name = node_op_name(graph, *node), *colon = strrchr(name, ':');
        MapEntry *count = map_find(&counts, name, strlen(name));
        if (count->number)
            buffer_printf(&text, "%s%s", text.length ? ", " : "", colon ? colon + 1 : name);
        if (count->number > 1)
            buffer_printf(&text, " x%d", (int)count->number);
        count->number = 0;
    }
    const char *operators = context_string(graph->context, buffer_text(&text));
    buffer_free(&text);
    map_free(&counts);
    return operators;
}

const char *site_operators(const Site *site)
{
    IdList nodes = {0};
    list_operators(site, &nodes);
    const char *operators = costs_name_operators(site->graph, &nodes);
    vec_free(&nodes);
    return operators;
}

void costs_charge(KernelCost *cost, const Graph *graph, const IdList *nodes, int64_t launches,
                  double ms)
{
    FOR_EACH (node, nodes) {
        const char *place = node_source_place(graph, *node);
        if (place)
            context_note(graph->context, &cost->locations, "%s", place);
    }
    cost->ms += ms;
    cost->launches += launches;
}

static void charge(KernelCost *cost, const Site *site)
{
    IdList nodes = {0};
    list_operators(site, &nodes);
    costs_charge(cost, site->graph, &nodes, site->count, site->ms);
    vec_free(&nodes);
}

static int costliest_first(const void *a, const void *b)
{
    return timing_compare(((const KernelCost *)b)->ms, ((const KernelCost *)a)->ms);
}

static KernelCost *row_for(CostList *costs, const Site *site)
{
    KernelCost fresh = {site_name(site), site_operators(site)};
    FOR_EACH (cost, costs) {
        if (strcmp(cost->operators, fresh.operators) == 0 && strcmp(cost->name, fresh.name) == 0)
            return cost;
    }
    vec_push(costs, fresh);
    return &vec_last(costs);
}

static void gather(const Runner *runner, CostList *costs)
{
    FOR_EACH (site, &runner->sites) {
        if (site->count)
            charge(row_for(costs, site), site);
    }
    vec_sort(costs, costliest_first);
}

bool costs_measure(Caller *caller, const Call *call, CostList *costs)
{
    enum { TRIES = 5 };
    Runner *runner = &caller->session->runner;
    IrscopeStatistics before = runner->machine->statistics;
    double least = 0, ms = 0;
    session_forget_plans(caller->session); /* a plan is watched only if it is recorded for that */
    bool ran = runner->is_profiled = true;
    for (int i = 0; ran && i < TRIES; i++) {
        FOR_EACH (site, &runner->sites) {
            site->ms = 0;
            site->count = 0;
        }
        ran = caller_time(caller, call, 1, &ms);
        if (i == 0 || ms < least) {
            least = ms;
            costs_free(costs);
            gather(runner, costs);
        }
    }
    runner->is_profiled = false;
    runner->machine->statistics = before;
    return ran;
}

void costs_free(CostList *costs)
{
    FOR_EACH (cost, costs)
        vec_free(&cost->locations);
    vec_free(costs);
}
