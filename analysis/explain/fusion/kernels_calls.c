/* The boundaries at Inductor's calls: why each is no generated kernel, and what that costs. */
#include "analysis/explain/fusion/kernels.h"

enum { VIEW_LIMIT = 8 }; /* of views and tuples between two nodes that work */

/* The node that computed a buffer, behind any views of it; or NULL. */
static const SchedulerNode *find_producer(const InductorGraph *graph, const SchedulerBuffer *buffer)
{
    for (int i = 0; i < VIEW_LIMIT && buffer->writer >= 0; i++) {
        const SchedulerNode *writer = &graph->nodes.items[buffer->writer];
        if (!node_moves_nothing(writer))
            return writer;
        if (!writer->reads.count)
            break;
        buffer = inductor_buffer(graph, writer->reads.items[0].buffer);
    }
    return NULL;
}

/* The first generated node to read what a node makes, through views. Adds the store and the load of
 * each result that one reads. */
static const SchedulerNode *find_consumer(const InductorGraph *graph, const SchedulerNode *node,
                                          int *budget, double *bytes)
{
    const SchedulerNode *found = NULL;
    FOR_EACH (write, &node->writes) {
        const SchedulerBuffer *buffer = inductor_buffer(graph, write->buffer);
        bool is_counted = false;
        FOR_EACH (place, &buffer->readers) {
            const SchedulerNode *reader = &graph->nodes.items[*place];
            if (node_moves_nothing(reader) && (*budget)-- > 0) {
                reader = find_consumer(graph, reader, budget, bytes);
                found = found ? found : reader;
            } else if (work_is_generated(reader->kind) && !is_counted) {
                *bytes += 2 * buffer->tensor.bytes;
                is_counted = true;
                found = found ? found : reader;
            }
        }
    }
    return found;
}

static bool is_notable(const SchedulerNode *node)
{
    return node && node->kind == SCHEDULED_FALLBACK &&
           call_rule(node->call_kind)->concern == CONCERN_NOTABLE;
}

static bool feeds_fallback(const InductorGraph *graph, const SchedulerNode *node, int *budget)
{
    FOR_EACH (write, &node->writes) {
        FOR_EACH (place, &inductor_buffer(graph, write->buffer)->readers) {
            const SchedulerNode *reader = &graph->nodes.items[*place];
            if (is_notable(reader) || (node_moves_nothing(reader) && (*budget)-- > 0 &&
                                       feeds_fallback(graph, reader, budget)))
                return true;
        }
    }
    return false;
}

bool kernels_borders_fallback(const InductorGraph *graph, const SchedulerNode *node)
{
    FOR_EACH (read, &node->reads) {
        if (is_notable(find_producer(graph, inductor_buffer(graph, read->buffer))))
            return true;
    }
    return feeds_fallback(graph, node, &(int){VIEW_LIMIT});
}

static void print_neighbour(const InductorGraph *graph, const SchedulerNode *node, Buffer *out)
{
    kernels_print_mention(graph, node->group, out);
    if (node->call && inductor_is_scheduled(graph)) {
        buffer_puts(out, " in ");
        kernels_print_call(node->call, out);
    }
}

/* Sets the bytes that pass through memory only because the call stands apart. */
static void weigh_neighbours(Context *context, Boundary *boundary)
{
    const InductorGraph *graph = boundary->graph;
    const SchedulerNode *producer = NULL;
    FOR_EACH (read, &boundary->node->reads) {
        const SchedulerBuffer *buffer = inductor_buffer(graph, read->buffer);
        const SchedulerNode *writer = find_producer(graph, buffer);
        bool is_generated = writer && work_is_generated(writer->kind);
        bool are_both_eager = writer && writer->kind == SCHEDULED_FALLBACK &&
                              boundary->node->kind == SCHEDULED_FALLBACK;
        if (is_generated || are_both_eager) {
            boundary->bytes += 2 * buffer->tensor.bytes;
        }
        producer = is_generated && !producer ? writer : producer;
    }
    const SchedulerNode *consumer =
        find_consumer(graph, boundary->node, &(int){VIEW_LIMIT}, &boundary->bytes);
    Buffer text = {0};
    if (producer) {
        buffer_puts(&text, "It reads the stored result of ");
        print_neighbour(graph, producer, &text);
    }
    if (consumer) {
        buffer_puts(&text, producer ? ", and its own is read by " : "Its result is read by ");
        print_neighbour(graph, consumer, &text);
        buffer_puts(&text, producer ? ", a separate kernel" : "");
    }
    if (producer || consumer)
        boundary->detail = context_printf(context, "%s.", text.data);
    buffer_free(&text);
}

Boundary kernels_explain_call(Context *context, const InductorGraph *graph,
                              const SchedulerNode *node)
{
    Boundary boundary = {graph, node, .reason = REASON_LIBRARY_CALL, .concern = CONCERN_ROUTINE};
    if (!node_moves_nothing(node))
        weigh_neighbours(context, &boundary);
    if (node->kind == SCHEDULED_EXTERN) {
        boundary.message =
            "it is a library call, a fallback or the result of one; the log does not say which";
        return boundary;
    }
    const CallRule *rule = call_rule(node->call_kind);
    boundary.cause = rule->key;
    boundary.concern = rule->concern;
    boundary.fix = rule->fix;
    if (node->kind == SCHEDULED_LIBRARY) {
        boundary.message =
            context_printf(context, "%s, %s%s", rule->message, node->call,
                           strstr(node->call, "addmm") ? ", with an addition folded in" : "");
    } else if (rule->concern == CONCERN_ROUTINE) {
        boundary.message = rule->message;
    } else if (node->call_kind == CALL_DEVICE_COPY) {
        boundary.reason = REASON_DEVICE;
        boundary.message = rule->message;
    } else {
        boundary.reason =
            rule->needs_complex || rule->needs_float8 ? REASON_DTYPE : REASON_UNSUPPORTED_OP;
        boundary.message =
            context_printf(context, "it falls back to an eager kernel, since %s", rule->message);
    }
    return boundary;
}
