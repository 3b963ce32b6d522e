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
    return buffer->bytes * (is_needed ? 1 : 2);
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
            double weight = passes ? 1e18 + buffer->bytes * 1e3 : buffer->bytes;
            boundary->bytes += passes ? passing_cost(finder, buffer, second) : buffer->bytes;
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
                     const char *raw)
{
    int key[2] = {MIN(node->group, other->group), MAX(node->group, other->group)};
    if (key[0] == key[1] || !work_is_generated(node->kind) || !work_is_generated(other->kind) ||
        map_insert(&finder->pairs, key, sizeof key)->number++)
        return;
    Boundary boundary = {finder->graph, node, other, .raw = raw};
    const BufferAccess *accesses[2] = {0};
    weigh_pair(finder, &boundary, accesses);
    if (!raw && !accesses[0])
        return;
    kernels_explain_pair(finder->context, &boundary, accesses[0], accesses[1]);
    vec_push(&finder->report->boundaries, boundary);
}

/* The first node of the final group of that name. NULL if the group went on to grow, in which case
 * what was said of it no longer holds. */
static const SchedulerNode *final_group(const Finder *finder, const char *name)
{
    int place = inductor_node_place(finder->graph, (Slice){name, strcspn(name, "_")});
    return place >= 0 && node_at(finder, place)->group_name == name ? node_at(finder, place) : NULL;
}

static void find_pairs(Finder *finder)
{
    FOR_EACH (refusal, &finder->graph->refusals) {
        const SchedulerNode *first = final_group(finder, refusal->first);
        const SchedulerNode *second = final_group(finder, refusal->second);
        if (first && second)
            add_pair(finder, first, second, refusal->reason);
    }
    FOR_EACH (buffer, &finder->graph->buffers) {
        for (int i = 0; buffer->writer >= 0 && i < buffer->readers.count; i++)
            add_pair(finder, writer_of(finder, buffer), node_at(finder, buffer->readers.items[i]),
                     NULL);
    }
}

/* The first generated node to read what a call makes, through the nodes that pick its results. */
static const SchedulerNode *find_consumer(const Finder *finder, const SchedulerNode *node,
                                          bool may_pick, double *bytes)
{
    const SchedulerNode *found = NULL;
    FOR_EACH (write, &node->writes) {
        const SchedulerBuffer *buffer = inductor_buffer(finder->graph, write->buffer);
        bool is_counted = false;
        FOR_EACH (place, &buffer->readers) {
            const SchedulerNode *reader = node_at(finder, *place);
            if (reader->kind == SCHEDULED_NOTHING && may_pick) {
                reader = find_consumer(finder, reader, false, bytes);
                found = found ? found : reader;
            } else if (work_is_generated(reader->kind) && !is_counted) {
                *bytes += 2 * buffer->bytes;
                is_counted = true;
                found = found ? found : reader;
            }
        }
    }
    return found;
}

static void print_neighbour(const Finder *finder, const SchedulerNode *node, Buffer *out)
{
    kernels_print_mention(finder->graph, node->group, out);
    if (node->call) {
        buffer_puts(out, " in ");
        kernels_print_call(node->call, out);
    }
}

static void describe_neighbours(const Finder *finder, Boundary *boundary, Buffer *out)
{
    const SchedulerNode *producer = NULL;
    FOR_EACH (read, &boundary->node->reads) {
        const SchedulerBuffer *buffer = inductor_buffer(finder->graph, read->buffer);
        const SchedulerNode *writer = writer_of(finder, buffer);
        if (writer && work_is_generated(writer->kind)) {
            boundary->bytes += 2 * buffer->bytes;
            producer = producer ? producer : writer;
        }
    }
    const SchedulerNode *consumer = find_consumer(finder, boundary->node, true, &boundary->bytes);
    if (producer) {
        buffer_puts(out, "It reads the stored result of ");
        print_neighbour(finder, producer, out);
    }
    if (consumer) {
        buffer_puts(out, producer ? ", and its own is read by " : "Its result is read by ");
        print_neighbour(finder, consumer, out);
        buffer_puts(out, producer ? ", a separate kernel" : "");
    }
    buffer_puts(out, producer || consumer ? "." : "");
}

static void add_call(Finder *finder, const SchedulerNode *node)
{
    Boundary boundary = {finder->graph, node, .reason = REASON_LIBRARY_CALL};
    Buffer detail = {0};
    describe_neighbours(finder, &boundary, &detail);
    boundary.detail = detail.length ? context_take(finder->context, &detail) : NULL;
    buffer_free(&detail);
    if (node->kind == SCHEDULED_EXTERN) {
        boundary.message =
            "it is a library call, a fallback or the result of one; the log does not say which";
    } else if (node->kind == SCHEDULED_FALLBACK) {
        boundary.reason = REASON_UNSUPPORTED_OP;
        boundary.message = context_printf(
            finder->context, "it is a fallback: Inductor generated no loop for it, and calls %s",
            node->call);
    } else {
        boundary.message =
            context_printf(finder->context, "it is a library call, %s%s", node->call,
                           strstr(node->call, "addmm") ? ", with an addition folded in" : "");
    }
    vec_push(&finder->report->boundaries, boundary);
}

static void note_missing(KernelReport *report, const InductorGraph *graph)
{
    const char *lack = NULL;
    if (!inductor_is_scheduled(graph))
        lack =
            graph->sections & SECTION_CODE
                ? "The log has output code, but not the scheduler's decisions: those channels were "
                  "off, a cache was warm, or it is a trace."
                : "The log has a graph, but not its kernels.";
    else if (!(graph->sections & SECTION_FUSION))
        lack =
            "The fusion channel was off, so Inductor's reasons and the nodes' operators are missing.";
    else if (!(graph->sections & (SECTION_BEFORE | SECTION_AFTER)))
        lack = "Without ir_post_fusion the log shows no sizes or indices, nor boundaries that "
               "Inductor is silent on.";
    if (lack && !report->missing.count) {
        vec_push(&report->missing, lack);
        vec_push(&report->missing, "Rerun with " RERUN);
    }
}

bool kernels_report(KernelReport *report, const Log *log, Diagnostic *diagnostic)
{
    bool has_nodes = false;
    *report = (KernelReport){log};
    FOR_EACH (graph, &log->inductor->graphs) {
        Finder finder = {report, log->context, graph};
        FOR_EACH (node, &graph->nodes) {
            if (!work_is_generated(node->kind) && node->kind != SCHEDULED_NOTHING)
                add_call(&finder, node);
        }
        find_pairs(&finder);
        map_free(&finder.pairs);
        note_missing(report, graph);
        has_nodes |= graph->nodes.count || inductor_is_scheduled(graph);
    }
    return has_nodes ||
           diagnose(diagnostic, "%s does not say what Inductor fused: %s. Rerun with " RERUN,
                    log->name,
                    log->inductor->cache_hits
                        ? "its cache was warm"
                        : "the channels were off, a cache was warm, or another backend ran");
}

void kernels_report_free(KernelReport *report)
{
    vec_free(&report->boundaries);
    vec_free(&report->missing);
}
