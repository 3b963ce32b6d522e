/* Finds the boundaries between Inductor's kernels. */
#include "analysis/explain/fusion/kernels.h"

#define RERUN                                                        \
    "TORCH_LOGS=fusion,ir_post_fusion,post_grad_graphs,output_code " \
    "TORCHINDUCTOR_FORCE_DISABLE_CACHES=1"

/* Foreach groups and much-read buffers are large, and only their start is looked at. */
enum { SCAN_LIMIT = 64 };

typedef struct {
    KernelReport *report;
    Context *context;
    const InductorGraph *graph;
    Map pairs; /* of groups that have a boundary */
} Finder;

static const SchedulerNode *node_at(const Finder *finder, int place)
{
    return &finder->graph->nodes.items[place];
}

static const SchedulerNode *writer_of(const Finder *finder, const SchedulerBuffer *buffer)
{
    return buffer->writer < 0 ? NULL : node_at(finder, buffer->writer);
}

/* What fusing the writer into a group would save: the load, and the store if no one else reads. */
static double passing_cost(const Finder *finder, const SchedulerBuffer *buffer, int group)
{
    bool is_needed = buffer->is_output || buffer->readers.count > SCAN_LIMIT;
    for (int i = 0; !is_needed && i < buffer->readers.count; i++) {
        int reader = node_at(finder, buffer->readers.items[i])->group;
        is_needed = reader != group && reader != writer_of(finder, buffer)->group;
    }
    return buffer->tensor.bytes * (is_needed ? 1 : 2);
}

/* How a group touches a buffer: its write if it has one, else a read; or NULL. */
static const BufferAccess *find_access(const Finder *finder, int group, const char *name,
                                       const SchedulerNode **node)
{
    const SchedulerBuffer *buffer = inductor_buffer(finder->graph, name);
    if ((*node = writer_of(finder, buffer)) && (*node)->group == group) {
        FOR_EACH (write, &(*node)->writes) {
            if (write->buffer == name)
                return write;
        }
    }
    for (int i = 0; i < MIN(buffer->readers.count, SCAN_LIMIT); i++) {
        *node = node_at(finder, buffer->readers.items[i]);
        for (int k = 0; (*node)->group == group && k < (*node)->reads.count; k++) {
            if ((*node)->reads.items[k].buffer == name)
                return &(*node)->reads.items[k];
        }
    }
    return NULL;
}

/* Adds up what two groups share, and picks the accesses that best show it: a value that passes
 * from one to the other before an input of both, and then the largest. */
static void weigh_pair(const Finder *finder, Boundary *boundary, const BufferAccess *accesses[2])
{
    int first = boundary->node->group, second = boundary->other->group;
    const IdList *members = &finder->graph->groups.items[second].nodes;
    Map seen = {0};
    double best = -1;
    for (int i = 0; i < MIN(members->count, SCAN_LIMIT); i++) {
        const SchedulerNode *reader = node_at(finder, members->items[i]), *node = NULL;
        FOR_EACH (read, &reader->reads) {
            const BufferAccess *access = find_access(finder, first, read->buffer, &node);
            if (!access || map_insert(&seen, read->buffer, strlen(read->buffer))->number++)
                continue;
            const SchedulerBuffer *buffer = inductor_buffer(finder->graph, read->buffer);
            bool passes = writer_of(finder, buffer) == node;
            double weight = passes ? 1e18 + buffer->tensor.bytes * 1e3 : buffer->tensor.bytes;
            boundary->bytes += passes ? passing_cost(finder, buffer, second) : buffer->tensor.bytes;
            if (weight > best) {
                best = weight;
                boundary->are_siblings = !passes;
                boundary->node = node;
                boundary->other = reader;
                accesses[0] = access;
                accesses[1] = read;
            }
        }
    }
    map_free(&seen);
}

static void add_pair(Finder *finder, const SchedulerNode *node, const SchedulerNode *other,
                     const Refusal *refusal)
{
    int key[2] = {MIN(node->group, other->group), MAX(node->group, other->group)};
    if (key[0] == key[1] || !work_is_generated(node->kind) || !work_is_generated(other->kind) ||
        map_insert(&finder->pairs, key, sizeof key)->number++)
        return;
    Boundary boundary = {finder->graph, node, other, .kind = BOUNDARY_PAIR};
    const BufferAccess *accesses[2] = {0};
    weigh_pair(finder, &boundary, accesses);
    if (!refusal && !accesses[0])
        return;
    kernels_explain_pair(finder->context, &boundary, refusal, accesses[0], accesses[1]);
    vec_push(&finder->report->boundaries, boundary);
}

/* The first node of the final group of that name. NULL if the group went on to grow, in which case
 * what was said of it no longer holds. */
static const SchedulerNode *final_group(const Finder *finder, const char *name)
{
    int place = inductor_node_place(finder->graph, (Slice){name, strcspn(name, "_")});
    const SchedulerBuffer *buffer = place < 0 ? inductor_buffer(finder->graph, name) : NULL;
    if (buffer)
        return writer_of(finder, buffer);
    return place >= 0 && node_at(finder, place)->group_name == name ? node_at(finder, place) : NULL;
}

static void add_refused_pairs(Finder *finder, bool are_tentative)
{
    FOR_EACH (refusal, &finder->graph->refusals) {
        const SchedulerNode *first = final_group(finder, refusal->first);
        const SchedulerNode *second = final_group(finder, refusal->second);
        if (first && second && refusal_rule(refusal->kind)->is_tentative == are_tentative)
            add_pair(finder, first, second, refusal);
    }
}

static void find_pairs(Finder *finder)
{
    add_refused_pairs(finder, false);
    add_refused_pairs(finder, true);
    FOR_EACH (buffer, &finder->graph->buffers) {
        for (int i = 0; buffer->writer >= 0 && i < buffer->readers.count; i++)
            add_pair(finder, writer_of(finder, buffer), node_at(finder, buffer->readers.items[i]),
                     NULL);
    }
}

static void note_missing(KernelReport *report, const InductorGraph *graph)
{
    const char *lack = NULL;
    if (!inductor_is_scheduled(graph))
        lack = graph->sections & SECTION_CODE
                   ? "Generated code does not say why two kernels were left apart."
                   : "The log has a graph, but not its kernels.";
    else if (!(graph->sections & SECTION_FUSION))
        lack =
            "Without the fusion channel, Inductor's reasons for leaving two loops apart are missing.";
    else if (!(graph->sections & (SECTION_BEFORE | SECTION_AFTER)))
        lack = "Without ir_post_fusion the log shows no sizes or indices, nor boundaries that "
               "Inductor is silent on.";
    if (lack && !report->missing.count) {
        vec_push(&report->missing, lack);
        vec_push(&report->missing, "Rerun with " RERUN);
    }
}

void kernels_find_boundaries(KernelReport *report, const InductorGraph *graph)
{
    Finder finder = {report, report->context, graph};
    FOR_EACH (node, &graph->nodes) {
        if (!work_is_generated(node->kind) && node->kind != SCHEDULED_NOTHING && node->group >= 0)
            vec_push(&report->boundaries, kernels_explain_call(report->context, graph, node));
    }
    if (inductor_is_scheduled(graph))
        find_pairs(&finder);
    map_free(&finder.pairs);
}

bool kernels_predict(KernelReport *report, const Job *job, Diagnostic *diagnostic)
{
    *report = (KernelReport){job->input->context, .trial_budget = TRIAL_BUDGET, .has_nodes = true};
    GraphModel *model = model_new(report);
    if (!model_predict(report, model, job, diagnostic))
        return false;
    report->graphs = &model->prediction.kernels;
    report->graph_count = 1;
    model_add_boundaries(report, model);
    return true;
}

bool boundary_is_fault(const Boundary *boundary)
{
    return boundary->reason != REASON_LIBRARY_CALL && boundary->reason != REASON_DEPENDENCY &&
           boundary->reason != REASON_COPY && !boundary->routine && !boundary->is_negligible;
}

bool kernels_report(KernelReport *report, const Log *log, Diagnostic *diagnostic)
{
    *report = (KernelReport){log->context, log, log->inductor->graphs.items,
                             log->inductor->graphs.count, .trial_budget = TRIAL_BUDGET};
    FOR_EACH (graph, &log->inductor->graphs) {
        kernels_explain_logged(report, graph);
        note_missing(report, graph);
        report->has_nodes |= graph->nodes.count || inductor_is_scheduled(graph);
    }
    bool tells_warnings = log->inductor->warnings.count && log->report && !log->report->question;
    return report->has_nodes || tells_warnings ||
           diagnose(diagnostic, "%s does not say what Inductor fused: %s. Rerun with " RERUN,
                    log->name,
                    log->inductor->cache_hits
                        ? "its cache was warm"
                        : "the channels were off, a cache was warm, or another backend ran");
}

void kernels_report_free(KernelReport *report)
{
    FOR_EACH (model, &report->models)
        model_free(*model);
    vec_free(&report->models);
    vec_free(&report->boundaries);
    vec_free(&report->missing);
}
