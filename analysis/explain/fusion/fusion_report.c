#include "analysis/explain/fusion/fusion_report.h"

#include "analysis/explain/fusion/fusion_fixes.h"
#include "analysis/explain/fusion/neighbours.h"
#include "analysis/fusion/region.h"
#include "analysis/graph/effects.h"
#include "analysis/graph/weights.h"

static void place_groups(FusionReport *report, const GroupList *observed)
{
    if (observed) {
        FOR_EACH (group, observed) {
            vec_push(&report->groups, (FusedGroup){group->name});
            FOR_EACH (node, &group->nodes)
                vec_push(&vec_last(&report->groups).nodes, *node);
        }
    } else {
        groups_collect(report->compilation.graph, &report->groups);
    }
    for (int i = 0; i < report->groups.count; i++) {
        FOR_EACH (node, &report->groups.items[i].nodes)
            report->standings[*node].group = i + 1;
        report->fused_count += report->groups.items[i].nodes.count;
    }
}

/* Where no fuser ran to give reasons, this one stands for them all. */
static Verdict without_fuser(const Job *job)
{
    static const char *const remedies[][2] = {
        [FUSER_NNC] = {"profiling=true", "profiling=true"},
        [FUSER_NATIVE] = {"executor=legacy", "executor=legacy cpu_fusion=true"},
        [FUSER_LEGACY] = {"executor=legacy", "executor=legacy cpu_fusion=true"},
    };
    const Settings *settings = &job->pipeline.settings;
    if (settings_use_inductor(settings))
        return refuse(REASON_UNKNOWN,
                      "the dump's groups are not Inductor's: ask with the pipeline that made them",
                      0);
    bool needs_cpu = !settings->cpu_fusion && !call_uses_cuda(job->calls);
    return (Verdict){REASON_FUSION_OFF, "the simple executor runs no fuser",
                     .setting = remedies[settings->fuser][needs_cpu]};
}

static void list_unfused(FusionReport *report)
{
    static const Verdict apart = {
        REASON_UNKNOWN,
        "it is in a subgraph, which PyTorch compiles on its own and irscope does not"};
    static const Verdict unexplained = {
        REASON_UNKNOWN, "the dump has it outside every group, yet it would fuse for this call. It "
                        "may not have run when profiled, or have run on other types or settings"};
    const Settings *settings = compilation_settings(&report->compilation);
    const Graph *graph = report->compilation.graph;
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        if (!node_is_tensor_operator(graph, node) || report->standings[node].group)
            continue;
        NodeId holder = node_enclosing_group(graph, node);
        bool is_apart =
            holder && !node_is_fusion_group(graph, holder) && !node_is_region(graph, holder);
        vec_push(&report->unfused, (Unfused){node, is_apart ? apart : unexplained});
        report->standings[node].entry = report->unfused.count;
        if (settings_executor(settings) == EXECUTOR_SIMPLE || settings_use_inductor(settings))
            vec_last(&report->unfused).verdict = without_fuser(&report->compilation.job);
    }
    FOR_EACH (remark, &report->compilation.remarks) {
        Unfused *entry = (Unfused *)fusion_entry(report, remark->node);
        if (entry && !remark->consumer && !verdict_allows(remark->verdict)) {
            entry->verdict = remark->verdict;
            entry->acceptable = remark->verdict.reason == REASON_TOO_SMALL;
        }
    }
}

static void blame_merge(FusionReport *report, NodeId node, NodeId partner, Verdict verdict)
{
    Unfused *entry = (Unfused *)fusion_entry(report, node);
    if (entry && entry->verdict.reason == REASON_TOO_SMALL) {
        entry->verdict = verdict;
        entry->partner = partner;
    }
}

/* An operator that is alone because a merge was refused has that refusal for its reason. */
static void read_refused_merges(FusionReport *report)
{
    FOR_EACH (remark, &report->compilation.remarks) {
        if (!remark->consumer)
            continue;
        if (fusion_entry(report, remark->node) || fusion_entry(report, remark->consumer) ||
            fusion_is_native(report))
            remark->verdict =
                neighbour_to_blame(report, remark->node, remark->consumer, remark->verdict);
        blame_merge(report, remark->node, remark->consumer, remark->verdict);
        blame_merge(report, remark->consumer, remark->node, remark->verdict);
        int first = report->standings[remark->node].group;
        int second = report->standings[remark->consumer].group;
        Unfused *obstacle = (Unfused *)fusion_entry(report, remark->verdict.obstacle);
        if (obstacle && remark->verdict.reason != REASON_DEPENDENCY) {
            obstacle->before = remark->node;
            obstacle->after = remark->consumer;
        } else if (first && second && first != second) {
            vec_push(&report->splits, *remark);
        }
    }
}

/* A view moves nothing itself. Between two kernels, it costs a store and a load of its tensor. */
static void weigh(FusionReport *report, Unfused *entry)
{
    const NodeTraffic *traffic = &report->traffic.nodes[entry->node];
    NodeId before = neighbour_before(report, entry->node);
    NodeId after = neighbour_after(report, entry->node);
    int group = report->standings[before].group;
    if (before && after && !entry->acceptable && !entry->verdict.is_routine &&
        !(group && group == report->standings[after].group)) {
        entry->before = before;
        entry->after = after;
    }
    NodeId across =
        entry->verdict.reason == REASON_TOO_SMALL ? neighbour_across(report, entry->node) : 0;
    if (across)
        blame_merge(
            report, entry->node, across,
            refuse(REASON_DIFFERENT_BLOCK, "a group cannot reach into a branch or loop", 0));
    entry->cost = traffic->moved > 0 ? traffic->moved : entry->before ? 2 * traffic->result : 0;
}

static CauseKind kind_of(const FusionReport *report, const Unfused *entry)
{
    const NodeTraffic *traffic = &report->traffic.nodes[entry->node];
    const Operator *op = graph_node(report->compilation.graph, entry->node)->op;
    if ((entry->verdict.reason == REASON_MUTATION && !entry->partner) ||
        entry->verdict.reason == REASON_REQUIRES_GRAD)
        return CAUSE_NOTABLE;
    if (entry->verdict.reason == REASON_LIBRARY_CALL || op->flags & OP_LIBRARY)
        return CAUSE_LIBRARY;
    bool is_free = traffic->ran ? traffic->moved == 0 && traffic->result > 0 : op->flags & OP_VIEW;
    return entry->verdict.is_routine || (is_free && !entry->before) ? CAUSE_FREE : CAUSE_NOTABLE;
}

/* An operator that is alone only because of its neighbour adds to that neighbour's cost. */
static void charge_if_stranded(FusionReport *report, Unfused *entry)
{
    if (!entry->acceptable || entry->kind != CAUSE_NOTABLE)
        return;
    NodeId neighbour =
        entry->partner ? entry->verdict.obstacle : neighbour_refused(report, entry->node);
    Unfused *culprit = (Unfused *)fusion_entry(report, neighbour);
    if (culprit && !culprit->acceptable && culprit->kind == CAUSE_NOTABLE) {
        culprit->cost += entry->cost;
        entry->kind = CAUSE_STRANDED;
    }
}

/* Whether the reason would hold for any operator in its place. */
static bool is_blanket(const FusionReport *report, const Unfused *entry)
{
    Reason reason = entry->verdict.reason;
    if (reason != REASON_DTYPE)
        return reason == REASON_FUSION_OFF || reason == REASON_UNPROFILED ||
               reason == REASON_REQUIRES_GRAD;
    Dtype dtype = value_type(report->compilation.graph, entry->verdict.value)->tensor.dtype;
    return dtype == DTYPE_HALF || dtype == DTYPE_BYTE;
}

static void add_to_cause(FusionReport *report, Map *known, int index)
{
    Unfused *entry = &report->unfused.items[index];
    const Node *node = graph_node(report->compilation.graph, entry->node);
    uintptr_t key[] = {(uintptr_t)entry->verdict.why, entry->kind, (uintptr_t)node->op,
                       (uintptr_t)node->location};
    if (entry->kind == CAUSE_NOTABLE && is_blanket(report, entry)) {
        key[2] = entry->verdict.reason == REASON_UNPROFILED ? (uintptr_t)node->block : 0;
        key[3] = 0;
    }
    MapEntry *slot = map_insert(known, key, sizeof key);
    if (!slot->number) {
        vec_push(&report->causes, (Cause){.kind = entry->kind});
        slot->number = report->causes.count;
    }
    entry->cause = (int)slot->number - 1;
    Cause *cause = &report->causes.items[entry->cause];
    vec_push(&cause->entries, index);
    cause->cost += entry->cost;
    if (entry->cost > cause_example(report, cause)->cost) {
        vec_last(&cause->entries) = cause->entries.items[0];
        cause->entries.items[0] = index;
    }
}

static void find_causes(FusionReport *report)
{
    Map known = {0};
    FOR_EACH (entry, &report->unfused) {
        weigh(report, entry);
        entry->kind = kind_of(report, entry);
    }
    FOR_EACH (entry, &report->unfused)
        charge_if_stranded(report, entry);
    for (int i = 0; i < report->unfused.count; i++)
        add_to_cause(report, &known, i);
    map_free(&known);
}

bool fusion_report(FusionReport *report, const Job *job, const GroupList *observed,
                   Diagnostic *diagnostic)
{
    *report = (FusionReport){.observed = observed != NULL,
                             .sources = {job->input->context, job->input->source}};
    Compilation *compilation = &report->compilation;
    if (!compilation_run(compilation, job, STAGE_CLEANUP, diagnostic))
        return false;
    report->cleaned = *job;
    report->cleaned.start = compilation->done;
    report->cleaned.input = graph_clone(compilation->graph);
    if (!compilation_advance(compilation, schedule_end_of(&compilation->schedule, STAGE_FUSION)) ||
        !regions_fuse(compilation) || !traffic_measure(&report->traffic, compilation))
        return false;
    report->standings = NEW(Standing, report->compilation.graph->nodes.count);
    place_groups(report, observed);
    list_unfused(report);
    read_refused_merges(report);
    if (compilation_needs_gradient(compilation))
        fusion_weigh_gradients(report);
    find_causes(report);
    return true;
}

void fusion_report_free(FusionReport *report)
{
    FOR_EACH (cause, &report->causes) {
        vec_free(&cause->entries);
        vec_free(&cause->fixes);
    }
    vec_free(&report->causes);
    vec_free(&report->unfused);
    vec_free(&report->splits);
    groups_free(&report->groups);
    free(report->standings);
    user_sources_free(&report->sources);
    graph_free((Graph *)report->cleaned.input);
    traffic_free(&report->traffic);
    compilation_free(&report->compilation);
}

bool fusion_is_routine(const FusionReport *report, const Remark *split)
{
    const Graph *graph = report->compilation.graph;
    /* Where all that can fuse has, what must run in between is a kernel in its own right. */
    if (fusion_is_native(report) && split->verdict.reason == REASON_DEPENDENCY)
        return true;
    return split->verdict.is_routine || node_is_frozen(graph, node_kernel(graph, split->node));
}

int fusion_notable_count(const FusionReport *report)
{
    int count = 0;
    FOR_EACH (cause, &report->causes)
        count += cause->kind <= CAUSE_STRANDED ? cause->entries.count : 0;
    return count;
}

const char *fusion_unit(const FusionReport *report, NodeId node)
{
    enum { NAMED_LIMIT = 4 };
    const Graph *graph = report->compilation.graph;
    int group = report->standings[node].group;
    Buffer text = {0};
    if (group) {
        const IdList *nodes = &report->groups.items[group - 1].nodes;
        buffer_printf(&text, "group %d (", group - 1);
        nodes_print_operators(graph, nodes,
                              nodes->count > NAMED_LIMIT ? NAMED_LIMIT - 1 : nodes->count, &text);
        buffer_putc(&text, ')');
    } else {
        node_print_mention(graph, node, &text);
    }
    return context_take(graph->context, &text);
}

const char *fusion_reason(const FusionReport *report, const Unfused *entry)
{
    Buffer text = {0};
    if (entry->partner)
        buffer_printf(&text, "it cannot join %s: ", fusion_unit(report, entry->partner));
    verdict_print(report->compilation.graph, entry->verdict, &text);
    if (entry->verdict.reason == REASON_TOO_SMALL)
        neighbours_print(report, entry->node, &text);
    return context_take(report->compilation.graph->context, &text);
}
