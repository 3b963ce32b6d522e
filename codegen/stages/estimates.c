#include "codegen/stages/estimates.h"

#include <math.h>

#include "codegen/cuda/grid.h"

/* In their order, those that leave a step in it: a view leaves none. */
static IdList list_operators(const Graph *graph, const Kernel *kernel, const Nest *nest)
{
    IdList nodes = {0};
    Map seen = {0};
    FOR_EACH (step, &nest->steps) {
        if (step->kind != STEP_CONSTANT && step->kind != STEP_PARAMETER)
            map_insert(&seen, &step->node, sizeof step->node);
    }
    if (node_subgraph(graph, kernel->node)) {
        FOR_EACH_NODE (node, graph, node_subgraph(graph, kernel->node)) {
            if (map_find(&seen, &(NodeId){node}, sizeof(NodeId)))
                vec_push(&nodes, node);
        }
    }
    if (!nodes.count)
        vec_push(&nodes, nest->routine ? nest->node : kernel->node);
    map_free(&seen);
    return nodes;
}

static const char *shape_of(Context *context, const Routine *routine)
{
    Buffer text = {0};
    for (int d = 0; routine && d < routine->result.rank; d++)
        buffer_printf(&text, "%c%lld", d ? 'x' : ' ', (long long)routine->result.sizes[d]);
    return context_take(context, &text);
}

static LaunchEstimate *find_row(Estimates *estimates, LaunchEstimate fresh)
{
    const Demand *each = &fresh.each;
    Buffer key = {0};
    buffer_printf(&key, "%s %s%s %d %a %a %a", fresh.cost.name, fresh.cost.operators, fresh.shape,
                  each->launches, each->read, each->written,
                  demand_arithmetic_time(each, estimates->gpu));
    MapEntry *place = map_insert(&estimates->places, key.data, key.length);
    if (!place->number) {
        vec_push(&estimates->rows, fresh);
        place->number = estimates->rows.count;
    }
    buffer_free(&key);
    return &estimates->rows.items[place->number - 1];
}

void estimates_add(Estimates *estimates, const Graph *graph, const Kernel *kernel)
{
    Buffer name = {0};
    for (int i = 0; i < kernel->nests.count; i++) {
        const Nest *nest = &kernel->nests.items[i];
        IdList nodes = list_operators(graph, kernel, nest);
        Demand demand = demand_of_nest(kernel, nest);
        kernel_name_nest(kernel, i, &name);
        KernelCost cost = {nest->routine ? "library" : context_string(graph->context, name.data),
                           costs_name_operators(graph, &nodes)};
        LaunchEstimate *row =
            find_row(estimates, (LaunchEstimate){cost, .each = demand, nest->routine,
                                                 shape_of(graph->context, nest->routine)});
        row->count++;
        costs_charge(&row->cost, graph, &nodes, demand.launches,
                     1e3 * fmax(demand_memory_time(&demand, estimates->gpu),
                                demand_arithmetic_time(&demand, estimates->gpu)));
        vec_free(&nodes);
    }
    buffer_free(&name);
}

void estimates_add_resources(Estimates *estimates, const char *architecture, const Buffer *report)
{
    if (!gpu_has_architecture(estimates->gpu, architecture))
        return;
    FOR_EACH (row, &estimates->rows) {
        row->resources = ptx_resources(report, row->cost.name);
        if (row->resources.registers)
            row->occupancy = gpu_occupancy(estimates->gpu, BLOCK_THREADS, row->resources.registers,
                                           row->resources.shared_size);
    }
}

static int costliest_first(const void *a, const void *b)
{
    const KernelCost *left = &((const LaunchEstimate *)a)->cost,
                     *right = &((const LaunchEstimate *)b)->cost;
    int order = (left->ms < right->ms) - (left->ms > right->ms);
    order = order ? order : strcmp(left->name, right->name);
    return order ? order : strcmp(left->operators, right->operators);
}

void estimates_rank(Estimates *estimates)
{
    map_free(&estimates->places);
    vec_sort(&estimates->rows, costliest_first);
}

void estimates_free(Estimates *estimates)
{
    FOR_EACH (row, &estimates->rows)
        vec_free(&row->cost.locations);
    vec_free(&estimates->rows);
    map_free(&estimates->places);
}
