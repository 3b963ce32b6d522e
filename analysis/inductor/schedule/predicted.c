#include "analysis/inductor/schedule/predicted.h"

#include "analysis/inductor/schedule/internal.h"
#include "analysis/logs/inductor_reader.h"

typedef struct {
    const KernelSchedule *schedule;
    const LoweredGraph *lowered;
    const Graph *post_grad;
    Context *context;
    InductorGraph *graph;
    Map code;               /* of the user's lines, by location */
    GraphOperand *operands; /* by ValueId */
    int *origins;           /* by NodeId, counting from 1 */
    Buffer text;
} Describer;

static const char *take_text(Describer *describer)
{
    const char *text = context_string(describer->context, buffer_text(&describer->text));
    buffer_truncate(&describer->text, 0);
    return text;
}

/* FX text quotes the user's lines in its comments, which a graph does not keep. */
static void read_quoted_code(Describer *describer)
{
    const Source *source = describer->post_grad->source;
    InductorGraph comments = {0};
    InductorReader reader = {describer->context, .graph = &comments};
    for (const char *at = source ? source->text : ""; (at = strstr(at, "# File: "));) {
        size_t length = strcspn(at, "\r\n");
        buffer_append(&describer->text, at, length);
        inductor_read_graph(&reader, buffer_text(&describer->text));
        buffer_truncate(&describer->text, 0);
        map_insert(&describer->code, reader.line.location, strlen(reader.line.location))->pointer =
            reader.line.code;
        at += length;
    }
    describer->graph->function = comments.function;
    inductor_graph_free(&comments);
}

static UserLine line_of(Describer *describer, NodeId node)
{
    const char *location = graph_node(describer->post_grad, node)->location;
    const MapEntry *quoted =
        location ? map_find(&describer->code, location, strlen(location)) : NULL;
    if (quoted)
        return (UserLine){context_string(describer->context, location), quoted->pointer};
    return (UserLine){location_print(location, &describer->text) ? take_text(describer) : NULL};
}

static LoggedTensor tensor_of(Describer *describer, const Tensor *tensor)
{
    if (!tensor)
        return (LoggedTensor){0};
    sizes_print((SizeList){tensor->sizes, tensor->rank}, &describer->text);
    return (LoggedTensor){tensor->dtype, take_text(describer),
                          (double)size_hint(tensor_numel(tensor)) * dtype_size(tensor->dtype)};
}

/* The first, if it has several. */
static const Tensor *result_of(const Describer *describer, NodeId node)
{
    for (int i = 0; i < node_output_count(describer->post_grad, node); i++) {
        Datum result =
            value_table_get(describer->lowered->values, node_output(describer->post_grad, node, i));
        if ((result.kind == DATUM_LIST || result.kind == DATUM_TUPLE) && result.list->count)
            result = result.list->items[0];
        if (result.kind == DATUM_TENSOR)
            return result.tensor;
    }
    return NULL;
}

static const char *first_list_of_numbers(Describer *describer, NodeId node)
{
    for (int i = 0; i < node_input_count(describer->post_grad, node); i++) {
        Datum list =
            value_table_get(describer->lowered->values, node_input(describer->post_grad, node, i));
        if (list.kind != DATUM_LIST || !list.list->count || list.list->items[0].kind != DATUM_INT)
            continue;
        for (int j = 0; j < list.list->count; j++) {
            buffer_puts(&describer->text, j ? ", " : "");
            buffer_int(&describer->text, size_hint(list.list->items[j].integer));
        }
        return take_text(describer);
    }
    return NULL;
}

static void add_operand(Describer *describer, ValueId value)
{
    GraphOperand operand = describer->operands[value];
    if (operand.origin >= 0 || operand.buffer >= 0)
        vec_push(&describer->graph->operands, operand);
}

static void add_origin(Describer *describer, NodeId node, const Tensor *result)
{
    const Graph *post_grad = describer->post_grad;
    InductorGraph *graph = describer->graph;
    Origin origin = {context_string(describer->context, fx_node_name(post_grad, node)),
                     context_string(describer->context, node_op_name(post_grad, node)),
                     .first_operand = graph->operands.count, .node = node};
    origin.dimensions = first_list_of_numbers(describer, node);
    origin.line = line_of(describer, node);
    origin.result = tensor_of(describer, result);
    for (int i = 0; i < node_input_count(post_grad, node); i++) {
        ValueId input = node_input(post_grad, node, i);
        NodeId list = value_node(post_grad, input);
        add_operand(describer, input);
        for (int j = 0; node_kind(post_grad, list) == PRIM_LIST_CONSTRUCT &&
                        j < node_input_count(post_grad, list);
             j++)
            add_operand(describer, node_input(post_grad, list, j));
    }
    origin.operand_count = graph->operands.count - origin.first_operand;
    vec_push(&graph->origins, origin);
    map_insert(&graph->origin_places, origin.name, strlen(origin.name))->number =
        graph->origins.count;
}

static void describe_graph_node(Describer *describer, NodeId node)
{
    const Graph *post_grad = describer->post_grad;
    OpKind kind = node_kind(post_grad, node);
    const Tensor *result = result_of(describer, node);
    if (kind == PRIM_LIST_UNPACK || kind == PRIM_TUPLE_UNPACK) {
        describer->origins[node] = describer->operands[node_input(post_grad, node, 0)].origin + 1;
    } else if (result && kind != PRIM_CONSTANT && kind != PRIM_LIST_CONSTRUCT &&
               kind != PRIM_TUPLE_CONSTRUCT && kind != PRIM_GET_ATTR) {
        add_origin(describer, node, result);
        describer->origins[node] = describer->graph->origins.count;
    }
    for (int i = 0; describer->origins[node] && i < node_output_count(post_grad, node); i++)
        describer->operands[node_output(post_grad, node, i)] =
            (GraphOperand){describer->origins[node] - 1, -1};
}

static void describe_post_grad(Describer *describer)
{
    const Graph *post_grad = describer->post_grad;
    for (int value = 0; value < post_grad->values.count; value++)
        describer->operands[value] = (GraphOperand){-1, -1};
    for (int i = 0; i < describer->lowered->buffers.count; i++) {
        const LoweredBuffer *buffer = &describer->lowered->buffers.items[i];
        if (buffer->operation < 0 && buffer->value)
            describer->operands[buffer->value].buffer = i;
    }
    FOR_EACH_NODE (node, post_grad, post_grad->root)
        describe_graph_node(describer, node);
    for (int i = 0; i < block_result_count(post_grad, post_grad->root); i++) {
        ValueId result = block_result(post_grad, post_grad->root, i);
        NodeId tuple = value_node(post_grad, result);
        bool is_tuple = node_kind(post_grad, tuple) == PRIM_TUPLE_CONSTRUCT;
        for (int j = 0; j < (is_tuple ? node_input_count(post_grad, tuple) : 1); j++)
            vec_push(&describer->graph->outputs,
                     describer->operands[is_tuple ? node_input(post_grad, tuple, j) : result]);
    }
}

static void describe_buffer(Describer *describer, const LoweredBuffer *lowered)
{
    InductorGraph *graph = describer->graph;
    SchedulerBuffer buffer = {context_string(describer->context, lowered->name),
                              tensor_of(describer, lowered->layout),
                              .is_output = lowered->is_output, .writer = lowered->operation,
                              .why_stored = stored_rule(lowered->reason)->words};
    buffer.is_complex = lowered->layout && dtype_class(lowered->layout->dtype) == CLASS_COMPLEX;
    vec_push(&graph->buffers, buffer);
    map_insert(&graph->buffer_places, buffer.name, strlen(buffer.name))->number =
        graph->buffers.count;
}

static BufferAccess access_of(Describer *describer, Dep dep)
{
    BufferAccess access = {describer->graph->buffers.items[dep->buffer].name};
    if (dep->kind != DEPENDENCY_MEMORY)
        return access;
    index_print(dep->index, &describer->text);
    access.index = take_text(describer);
    for (int i = 0; i < dep->sizes.count; i++) {
        buffer_printf(&describer->text, "%sd%d: ", i ? ", " : "", i);
        index_print(dep->sizes.items[i], &describer->text);
    }
    access.ranges = take_text(describer);
    return access;
}

static void add_accesses(Describer *describer, SchedulerNode *node, const Group *single)
{
    FOR_EACH (write, &single->now.writes)
        vec_push(&node->writes, access_of(describer, *write));
    FOR_EACH (read, &single->now.reads) {
        IdList *readers = &describer->graph->buffers.items[(*read)->buffer].readers;
        if ((*read)->kind == DEPENDENCY_WEAK)
            continue;
        vec_push(&node->reads, access_of(describer, *read));
        if (!readers->count || vec_last(readers) != single->operation)
            vec_push(readers, single->operation);
    }
}

static void name_origin(const Describer *describer, SchedulerNode *node, NodeId graph_node)
{
    if (!describer->origins[graph_node])
        return;
    const Origin *origin = &describer->graph->origins.items[describer->origins[graph_node] - 1];
    if (node->origins.count && node->origins.items[0] == origin->name)
        return;
    vec_push(&node->origins, origin->name);
    vec_push(&node->ops, origin->op);
    if (node->origins.count == 1 && node->kind == SCHEDULED_REDUCTION)
        node->dimensions = origin->dimensions;
    if (origin->line.location &&
        (!node->line.location || (python_is_library(slice_of(node->line.location)) &&
                                  !python_is_library(slice_of(origin->line.location)))))
        node->line = origin->line;
}

static void describe_loops(Describer *describer, SchedulerNode *node, const Group *single,
                           const LoweredOperation *operation)
{
    body_print_loops(&single->now.body, &describer->text);
    node->loops = take_text(describer);
    const LoweredLoops *loops = &operation->loops;
    const char *last = loops->step_count ? loops->steps[loops->step_count - 1]->name : NULL;
    node->last_step = last ? context_string(describer->context, last) : NULL;
    for (int i = operation->nodes.count - 1; i >= 0; i--)
        name_origin(describer, node, operation->nodes.items[i]);
}

static void describe_call(Describer *describer, SchedulerNode *node, const Group *single,
                          const char *callee)
{
    bool has_complex = false, has_float8 = false;
    for (int side = 0; side < 2; side++) {
        FOR_EACH (dep, side ? &single->now.writes : &single->now.reads) {
            const SchedulerBuffer *buffer = &describer->graph->buffers.items[(*dep)->buffer];
            Dtype dtype = buffer->tensor.dtype;
            has_complex |= buffer->is_complex;
            has_float8 |= dtype && dtype_is_floating(dtype) && dtype_size(dtype) == 1;
        }
    }
    const char *name = past_mark(callee, "::");
    node->call = !name ? context_string(describer->context, callee)
                       : context_printf(describer->context, "torch.ops.%.*s.%s",
                                        (int)(name - 2 - callee), callee, name);
    node->call_kind = node->kind == SCHEDULED_LIBRARY
                          ? CALL_LIBRARY
                          : call_kind_of(callee, has_complex, has_float8);
    node->ops.count = 0;
    vec_push(&node->ops, context_string(describer->context, callee));
}

static void describe_operation(Describer *describer, int place)
{
    const LoweredOperation *operation = &describer->lowered->operations.items[place];
    ScheduledOperation scheduled = describer->schedule->operations.items[place];
    const Group *single = scheduled.alone;
    InductorGraph *graph = describer->graph;
    SchedulerNode node = {context_printf(describer->context, "op%d", place),
                          .kind = SCHEDULED_NOTHING, .group = scheduled.kernel};
    node.group_name = single ? graph->groups.items[scheduled.kernel].name : node.name;
    if (single) {
        node.kind = group_kind(describer->schedule->scheduler, single);
        node.on_cpu = single->on_cpu;
        add_accesses(describer, &node, single);
        name_origin(describer, &node, operation->maker);
        if (single->has_loops)
            describe_loops(describer, &node, single, operation);
        else if (node.kind != SCHEDULED_NOTHING && operation->callee)
            describe_call(describer, &node, single, operation->callee);
    }
    vec_push(&graph->nodes, node);
    map_insert(&graph->node_places, node.name, strlen(node.name))->number = graph->nodes.count;
}

static void describe_kernel(Describer *describer, const ScheduledKernel *kernel)
{
    operations_print_name(kernel->operations.items, kernel->operations.count, &describer->text);
    SchedulerGroup group = {take_text(describer),
                            .shares_outer_loop = kernel->form == FORM_OUTER_LOOP,
                            .bytes = kernel->bytes_read + kernel->bytes_written};
    FOR_EACH (operation, &kernel->operations)
        vec_push(&group.nodes, *operation);
    vec_push(&describer->graph->groups, group);
}

void kernel_schedule_describe(const KernelSchedule *schedule, InductorGraph *graph)
{
    const LoweredGraph *lowered = schedule->lowered;
    const Graph *post_grad = lowered->graph;
    Describer describer = {schedule, lowered, post_grad, post_grad->context, graph};
    describer.operands = NEW(GraphOperand, post_grad->values.count + 1);
    describer.origins = NEW(int, post_grad->nodes.count + 1);
    graph->is_predicted = true;
    graph->is_backward = lowered->is_backward;
    graph->sections = SECTION_GRAPH | SECTION_BEFORE | SECTION_FUSION | SECTION_AFTER;
    read_quoted_code(&describer);
    FOR_EACH (buffer, &lowered->buffers)
        describe_buffer(&describer, buffer);
    describe_post_grad(&describer);
    FOR_EACH (kernel, &schedule->kernels)
        describe_kernel(&describer, kernel);
    for (int place = 0; place < lowered->operations.count; place++)
        describe_operation(&describer, place);
    FOR_EACH (group, &graph->groups)
        group->bytes = node_moves_nothing(group_leader(graph, group)) ? 0 : group->bytes;
    FOR_EACH (refusal, &schedule->refusals)
        vec_push(&graph->refusals,
                 (Refusal){graph->groups.items[refusal->first].name,
                           graph->groups.items[refusal->second].name, refusal->kind,
                           .buffer = graph->buffers.items[refusal->buffer].name});
    free(describer.operands);
    free(describer.origins);
    map_free(&describer.code);
    buffer_free(&describer.text);
}
