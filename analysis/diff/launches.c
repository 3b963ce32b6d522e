#include "analysis/diff/launches.h"

#include <math.h>

#include "analysis/explain/fusion/fusion_report.h"
#include "analysis/explain/fusion/kernels.h"
#include "analysis/graph/weights.h"

static const double BYTES_TOLERANCE = 0.02; /* a stored mean or a padded row is not worth telling */

static void sort_nodes(IdList *nodes)
{
    id_list_sort_distinct(nodes);
    if (nodes->count && !nodes->items[0])
        memmove(nodes->items, nodes->items + 1, (size_t)--nodes->count * sizeof(NodeId));
}

static NodeId user_node(const LaunchList *list, const Graph *graph, NodeId node)
{
    NodeId origin = node_first_origin(graph, node);
    return origin < list->input->nodes.count ? origin : 0;
}

/* An operator that nothing is stored for belongs to the first launch that computes it. Were it a
 * result of each, a sum that every layer computes again would tie all their changes into one. */
static void settle_results(LaunchList *list)
{
    bool *is_placed = NEW(bool, list->input->nodes.count);
    FOR_EACH (launch, &list->launches) {
        FOR_EACH (node, &launch->results)
            is_placed[*node] = true;
    }
    FOR_EACH (launch, &list->launches) {
        sort_nodes(&launch->operators);
        FOR_EACH (node, &launch->operators) {
            if (!is_placed[*node])
                vec_push(&launch->results, *node);
            is_placed[*node] = true;
        }
        sort_nodes(&launch->results);
    }
    free(is_placed);
}

static void add_rewrites(LaunchList *list, const Compilation *compilation)
{
    FOR_EACH (remark, &compilation->remarks) {
        NodeId node = user_node(list, compilation->graph, remark->node);
        if (node && verdict_allows(remark->verdict) && remark->verdict.why)
            vec_push(&list->rewrites, (LaunchRewrite){node, remark->verdict.why});
    }
}

/* Inductor's */

static UserLaunch launch_of_kernel(const LaunchList *list, const GraphModel *model, int place)
{
    const Prediction *prediction = &model->prediction;
    const LoweredGraph *lowered = prediction->lowered;
    const ScheduledKernel *kernel = &prediction->schedule->kernels.items[place];
    const SchedulerGroup *group = &prediction->kernels.groups.items[place];
    UserLaunch launch = {scheduled_kind_key(kernel->kind), !work_is_generated(kernel->kind),
                         .bytes = group->bytes};
    FOR_EACH (node, &group->nodes) {
        FOR_EACH (origin, &prediction->kernels.nodes.items[*node].origins)
            vec_push(&launch.operators, model_user_node(model, *origin));
    }
    for (int i = 0; i < (launch.is_call ? 1 : kernel->stores.count); i++) {
        int writer = launch.is_call ? kernel->operations.items[0]
                                    : lowered->buffers.items[kernel->stores.items[i]].operation;
        NodeId maker = user_node(list, lowered->graph, lowered->operations.items[writer].maker);
        if (maker != block_tail(list->input, list->input->root))
            vec_push(&launch.results, maker);
    }
    return launch;
}

static const char *sentence_of(Context *context, const Boundary *boundary)
{
    const char *title = kernels_node_title(boundary->node);
    if (boundary->kind == BOUNDARY_COPY)
        return context_printf(context, "a copy for %s: %s", title, boundary->message);
    const char *other = boundary->other ? kernels_node_title(boundary->other) : title;
    if (strcmp(title, other) == 0)
        return context_printf(context, "%s: %s", title, boundary->message);
    return context_printf(context, "%s and %s stay apart: %s", title, other, boundary->message);
}

/* `places` has, by group, one more than its launch. */
static void add_reasons(LaunchList *list, KernelReport *report, GraphModel *model,
                        const int *places)
{
    model_add_boundaries(report, model);
    FOR_EACH (boundary, &report->boundaries) {
        int first = places[boundary->node->group] - 1;
        int second = boundary->other ? places[boundary->other->group] - 1 : first;
        if (first >= 0 && boundary->kind == BOUNDARY_COPY)
            list->launches.items[first].is_copy = true;
        if (first >= 0 && second >= 0 && boundary->message &&
            !(boundary->kind == BOUNDARY_CALL && boundary->routine))
            vec_push(&list->reasons,
                     (LaunchReason){first, second, sentence_of(report->context, boundary),
                                    boundary->routine ? 0 : boundary->bytes});
    }
    add_rewrites(list, &model->prediction.compilation);
}

static bool has_symbols(const Prediction *prediction)
{
    const Graph *graph = prediction->compilation.graph;
    bool found = false;
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root)) {
        Datum given = value_table_get(&prediction->values, input);
        for (int d = 0; given.kind == DATUM_TENSOR && d < given.tensor->rank; d++)
            found |= given.tensor->sizes[d].expr != NULL;
    }
    return found;
}

static bool find_predicted(LaunchList *list, const Job *job, bool with_reasons)
{
    KernelReport report = {job->input->context, .has_nodes = true};
    GraphModel *model = model_new(&report);
    bool done = model_predict(&report, model, job, &(Diagnostic){0});
    const InductorGraph *kernels = &model->prediction.kernels;
    int *places = NEW(int, kernels->groups.count + 1);
    for (int place = 0; done && place < kernels->groups.count; place++) {
        if (node_moves_nothing(group_leader(kernels, &kernels->groups.items[place])))
            continue;
        vec_push(&list->launches, launch_of_kernel(list, model, place));
        places[place] = list->launches.count;
    }
    list->has_symbols = done && has_symbols(&model->prediction);
    if (done && with_reasons)
        add_reasons(list, &report, model, places);
    free(places);
    kernels_report_free(&report);
    return done;
}

/* Another fuser's: its groups, and the operators outside them that move data. */

static void add_fused(LaunchList *list, const FusionReport *report, NodeId node, IdList members,
                      bool is_call)
{
    const Graph *graph = report->compilation.graph;
    UserLaunch launch = {is_call ? "call" : "kernel", is_call,
                         .bytes = report->traffic.nodes[node].moved};
    if (launch.bytes <= 0 || node_is_frozen(graph, node))
        return;
    for (int with_views = 0; with_views < 2 && !launch.operators.count; with_views++) {
        FOR_EACH (member, &members) {
            if (with_views || !(graph_node(graph, *member)->op->flags & OP_VIEW))
                vec_push(&launch.operators, user_node(list, graph, *member));
        }
    }
    FOR_EACH (member, &launch.operators)
        vec_push(&launch.results, *member);
    vec_push(&list->launches, launch);
}

static bool find_fused(LaunchList *list, const Job *job)
{
    FusionReport report;
    bool done = fusion_report(&report, job, NULL, &(Diagnostic){0});
    const Graph *graph = report.compilation.graph;
    const FusedGroup *group = report.groups.items;
    const Unfused *lone = report.unfused.items;
    int groups = done ? report.groups.count : 0, lones = done ? report.unfused.count : 0;
    while (groups || lones) {
        if (groups && (!lones || node_is_before(graph, group->node, lone->node))) {
            add_fused(list, &report, group->node, group->nodes, false);
            group++, groups--;
        } else {
            add_fused(list, &report, lone->node, (IdList){&(NodeId){lone->node}, 1}, true);
            lone++, lones--;
        }
    }
    if (done)
        add_rewrites(list, &report.compilation);
    fusion_report_free(&report);
    return done;
}

bool launches_find(LaunchList *list, const Job *job, bool with_reasons)
{
    *list = (LaunchList){job->input, settings_use_inductor(&job->pipeline.settings)};
    bool done =
        list->is_inductors ? find_predicted(list, job, with_reasons) : find_fused(list, job);
    settle_results(list);
    return done;
}

void launches_free(LaunchList *list)
{
    FOR_EACH (launch, &list->launches) {
        vec_free(&launch->operators);
        vec_free(&launch->results);
    }
    vec_free(&list->launches);
    vec_free(&list->reasons);
    vec_free(&list->rewrites);
}

Hash launch_work(const UserLaunch *launch, bool by_kind)
{
    Hash hash = by_kind ? hash_text(launch->kind) : 0;
    FOR_EACH (node, &launch->operators)
        hash = hash_mix(hash, *node);
    for (int i = 0; !by_kind && i < launch->results.count; i++)
        hash = hash_mix(hash, launch->results.items[i]);
    return hash;
}

LaunchCensus census_take(const LaunchList *list, bool by_kind)
{
    LaunchCensus census = {0};
    vec_reserve(&census.tallies, list->launches.count);
    FOR_EACH (launch, &list->launches) {
        MapEntry *place =
            map_insert(&census.places, &(Hash){launch_work(launch, by_kind)}, sizeof(Hash));
        if (!place->number) {
            vec_push(&census.tallies, (LaunchTally){0});
            place->number = census.tallies.count;
        }
        census.tallies.items[place->number - 1].count++;
        census.tallies.items[place->number - 1].bytes += launch->bytes;
    }
    return census;
}

static LaunchTally tally_of(const LaunchCensus *census, Hash work)
{
    const MapEntry *place = map_find(&census->places, &work, sizeof work);
    return place ? census->tallies.items[place->number - 1] : (LaunchTally){0};
}

bool census_agrees(const LaunchCensus *a, const LaunchCensus *b, Hash work)
{
    LaunchTally x = tally_of(a, work), y = tally_of(b, work);
    return x.count == y.count &&
           fabs(x.bytes - y.bytes) <= BYTES_TOLERANCE * fmax(x.bytes, y.bytes);
}

void census_free(LaunchCensus *census)
{
    map_free(&census->places);
    vec_free(&census->tallies);
}
