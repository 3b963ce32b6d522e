/* Ties each call and each scheduler node to its nodes in the post-grad graph, and so to the user's
 * lines.
 *
 * The fusion channel, provenance tracking and the comment on a Triton kernel state them. Otherwise
 * they are inferred. A call of an operator is matched with a use of that operator, which tells what
 * each buffer that it is given holds, as the graph's outputs do for those returned. A kernel then
 * has what leads up to the buffers that it writes, less what an earlier kernel has. */
#include "analysis/logs/inductor_reader.h"
#include "ir/text/fx.h"

typedef struct {
    Context *context;
    InductorGraph *graph;
    int *callers;   /* by origin: the node that calls it, counting from 1 */
    int *contents;  /* by buffer: the origin whose value it holds, counting from 1 */
    bool *is_taken; /* by origin */
} Linker;

static bool is_call(const SchedulerNode *node)
{
    return node->call && !work_is_generated(node->kind);
}

/* A fallback may run in place what the graph has out of place. */
static Slice stem_of(const char *op)
{
    if (strcmp(op, "aten::bias_addmm") == 0)
        return slice_of("aten::addmm");
    size_t length = strlen(op);
    return (Slice){op, length - (length && op[length - 1] == '_')};
}

static bool is_complex(const LoggedTensor *tensor)
{
    return tensor->dtype && dtype_class(tensor->dtype) == CLASS_COMPLEX;
}

static bool origin_has_complex(const InductorGraph *graph, const Origin *origin)
{
    bool found = is_complex(&origin->result);
    for (int i = 0; i < origin->operand_count; i++) {
        GraphOperand operand = graph->operands.items[origin->first_operand + i];
        found |= is_complex(operand.origin >= 0 ? &graph->origins.items[operand.origin].result
                                                : &graph->buffers.items[operand.buffer].tensor);
    }
    return found;
}

static bool node_has_complex(const InductorGraph *graph, const SchedulerNode *node)
{
    bool found = false;
    FOR_EACH (read, &node->reads)
        found |= inductor_buffer(graph, read->buffer)->is_complex;
    FOR_EACH (write, &node->writes)
        found |= inductor_buffer(graph, write->buffer)->is_complex;
    return found;
}

static double result_bytes(const InductorGraph *graph, const SchedulerNode *node)
{
    double bytes = 0;
    FOR_EACH (write, &node->writes)
        bytes = bytes > 0 ? bytes : inductor_buffer(graph, write->buffer)->tensor.bytes;
    return bytes;
}

static void pair(Linker *linker, int place, int origin)
{
    SchedulerNode *node = &linker->graph->nodes.items[place];
    linker->callers[origin] = place + 1;
    node->origins.count = 0;
    vec_push(&node->origins, linker->graph->origins.items[origin].name);
}

static void pair_by_provenance(Linker *linker, int place)
{
    const InductorGraph *graph = linker->graph;
    const SchedulerNode *node = &graph->nodes.items[place];
    if (!is_call(node) || !node->launch)
        return;
    Slice wanted = stem_of(node->ops.items[0]);
    int found = -1;
    FOR_EACH (origin, &graph->calls.items[node->launch - 1].origins) {
        Slice stem = stem_of(graph->origins.items[*origin].op);
        if (stem.length == wanted.length && memcmp(stem.start, wanted.start, stem.length) == 0)
            found = MAX(found, *origin);
    }
    if (found >= 0)
        pair(linker, place, found);
}

typedef struct {
    int number, place; /* the first is in its name: op7, buf7 */
} NumberedNode;

static int compare_numbers(const void *left, const void *right)
{
    const NumberedNode *a = left, *b = right;
    return a->number != b->number ? a->number - b->number : a->place - b->place;
}

typedef struct {
    VEC(NumberedNode) nodes;
    IdList origins;
} Uses;

/* How finely the calls of one operator are told apart. Some of its uses may have been generated. */
typedef enum { BY_OPERATOR, BY_COMPLEXITY, BY_SIZE, FINENESS_COUNT } Fineness;

static void spell_key(Buffer *key, Fineness fineness, const char *op, bool has_complex,
                      double bytes)
{
    buffer_truncate(key, 0);
    buffer_append(key, stem_of(op).start, stem_of(op).length);
    buffer_putc(key, fineness >= BY_COMPLEXITY && has_complex ? 'c' : ' ');
    buffer_append(key, &bytes, fineness >= BY_SIZE ? sizeof bytes : 0);
}

/* Nodes are numbered in the graph's order, whatever order they run in. So where there are as many
 * calls of an operator as uses of it, they pair off. Failing that, the uses may share a line. */
static void pair_off(Linker *linker, Uses *uses)
{
    InductorGraph *graph = linker->graph;
    bool is_one_line = uses->origins.count > 0;
    vec_sort(&uses->nodes, compare_numbers);
    FOR_EACH (origin, &uses->origins)
        is_one_line &= graph->origins.items[*origin].line.location ==
                       graph->origins.items[uses->origins.items[0]].line.location;
    for (int i = 0; i < uses->nodes.count; i++) {
        if (uses->origins.count == uses->nodes.count)
            pair(linker, uses->nodes.items[i].place, uses->origins.items[i]);
        else if (is_one_line)
            graph->nodes.items[uses->nodes.items[i].place].line =
                graph->origins.items[uses->origins.items[0]].line;
    }
    vec_free(&uses->nodes);
    vec_free(&uses->origins);
}

static void pair_by_order(Linker *linker, Fineness fineness)
{
    const InductorGraph *graph = linker->graph;
    VEC(Uses) all = {0};
    Map places = {0};
    Buffer key = {0};
    FOR_EACH (node, &graph->nodes) {
        if (!is_call(node) || node->origins.count)
            continue;
        spell_key(&key, fineness, node->ops.items[0], node_has_complex(graph, node),
                  result_bytes(graph, node));
        MapEntry *entry = map_insert(&places, key.data, key.length);
        entry->number = entry->number ? entry->number : all.count + 1;
        vec_extend(&all, (int)entry->number);
        Slice digits = slice_of(node->name + strcspn(node->name, "0123456789"));
        vec_push(&all.items[entry->number - 1].nodes,
                 (NumberedNode){text_take_number(&digits), (int)(node - graph->nodes.items)});
    }
    for (int place = 0; all.count && place < graph->origins.count; place++) {
        const Origin *origin = &graph->origins.items[place];
        spell_key(&key, fineness, origin->op, origin_has_complex(graph, origin),
                  origin->result.bytes);
        const MapEntry *entry = map_find(&places, key.data, key.length);
        if (entry && !linker->callers[place])
            vec_push(&all.items[entry->number - 1].origins, place);
    }
    FOR_EACH (uses, &all)
        pair_off(linker, uses);
    vec_free(&all);
    map_free(&places);
    buffer_free(&key);
}

static int *contents_of(const Linker *linker, const char *buffer)
{
    return &linker->contents[inductor_buffer(linker->graph, buffer) - linker->graph->buffers.items];
}

static void note_contents(Linker *linker, const char *buffer, GraphOperand operand)
{
    if (buffer && operand.origin >= 0 && !*contents_of(linker, buffer))
        *contents_of(linker, buffer) = operand.origin + 1;
}

static void find_contents(Linker *linker)
{
    const InductorGraph *graph = linker->graph;
    for (int place = 0; place < graph->origins.count; place++) {
        const Origin *origin = &graph->origins.items[place];
        const GraphOperand *operands =
            origin->operand_count ? &graph->operands.items[origin->first_operand] : NULL;
        int caller = linker->callers[place],
            launch = caller ? graph->nodes.items[caller - 1].launch : 0;
        if (operands && operands->buffer >= 0 && strcmp(origin->op, "aten::copy_") == 0)
            linker->contents[operands->buffer] = place + 1;
        if (!operands || !launch)
            continue;
        int given = 0;
        FOR_EACH (argument, &graph->calls.items[launch - 1].arguments) {
            if (argument->use == USE_READ && given < origin->operand_count)
                note_contents(linker, argument->buffer, operands[given++]);
        }
    }
    for (int i = 0; graph->returned.count == graph->outputs.count && i < graph->outputs.count; i++)
        note_contents(linker, graph->returned.items[i], graph->outputs.items[i]);
}

/* Appends `root` and all that leads up to it, as far as calls and what is taken, and takes them. */
static void take_upstream(Linker *linker, int root, IdList *origins)
{
    const InductorGraph *graph = linker->graph;
    IdList pending = {0};
    vec_push(&pending, root);
    while (pending.count) {
        int place = vec_pop(&pending);
        if (place < 0 || linker->is_taken[place] || linker->callers[place])
            continue;
        linker->is_taken[place] = true;
        vec_push(origins, place);
        const Origin *origin = &graph->origins.items[place];
        for (int i = 0; i < origin->operand_count; i++)
            vec_push(&pending, graph->operands.items[origin->first_operand + i].origin);
    }
    vec_free(&pending);
}

/* The origin whose value a buffer, or the concatenation that it is in, holds; or -1. */
static int held_origin(const Linker *linker, const char *name)
{
    const char *whole = inductor_buffer(linker->graph, name)->whole;
    return (*contents_of(linker, name) || !whole ? *contents_of(linker, name)
                                                 : *contents_of(linker, whole)) -
           1;
}

static void find_kernel_origins(Linker *linker, WrapperCall *call)
{
    InductorGraph *graph = linker->graph;
    int kernel = place_in(&graph->kernel_places, slice_of(call->callee));
    /* A kernel that is launched again has other nodes than those in its comment. */
    if (kernel >= 0) {
        FOR_EACH (origin, &graph->kernels.items[kernel].origins)
            vec_push(&call->origins, *origin);
        graph->kernels.items[kernel].origins.count = 0;
    }
    bool is_stated = call->origins.count;
    FOR_EACH (origin, &call->origins)
        linker->is_taken[*origin] = true;
    FOR_EACH (argument, &call->arguments) {
        if (!is_stated && argument->use == USE_WRITE)
            take_upstream(linker, held_origin(linker, argument->buffer), &call->origins);
    }
    graph->has_inferred_origins |=
        !is_stated && call->origins.count && !(graph->sections & SECTION_FUSION);
    id_list_sort_distinct(&call->origins);
}

static void name_origins(const InductorGraph *graph, SchedulerNode *node, const IdList *origins)
{
    for (int i = origins->count - 1; i >= 0; i--)
        vec_push(&node->origins, graph->origins.items[origins->items[i]].name);
}

/* The first of a kernel's origins that could be what a scheduler node's loop ends with; or -1. */
static int match_result(const Linker *linker, const SchedulerNode *node, const IdList *origins)
{
    static const char reductions[] =
        "sum mean prod amax amin max min argmax argmin any var var_mean "
        "prepare_softmax_online";
    const char *step = node->last_step ? node->last_step : "";
    step = strcmp(step, "truediv") == 0    ? "div"
           : strcmp(step, "to_dtype") == 0 ? "convert_element_type"
                                           : step;
    double bytes = result_bytes(linker->graph, node);
    FOR_EACH (place, origins) {
        const Origin *origin = &linker->graph->origins.items[*place];
        const char *name = past_mark(origin->op, "::");
        if (name && !linker->is_taken[*place] && origin->result.bytes == bytes &&
            (node->kind == SCHEDULED_REDUCTION ? fx_is_among(name, reductions)
                                               : strcmp(name, step) == 0))
            return *place;
    }
    return -1;
}

/* Where only the kernels' origins are known, the scheduler's nodes share them out. */
static void share_origins(Linker *linker, const SchedulerGroup *group)
{
    InductorGraph *graph = linker->graph;
    int launch = 0;
    FOR_EACH (place, &group->nodes)
        launch = MAX(launch, graph->nodes.items[*place].launch);
    FOR_EACH (place, &group->nodes) {
        SchedulerNode *node = &graph->nodes.items[*place];
        if (!launch || !work_is_generated(node->kind) || !node->writes.count)
            continue;
        int result = *contents_of(linker, node->writes.items[0].buffer) - 1;
        IdList origins = {0};
        take_upstream(linker,
                      result >= 0
                          ? result
                          : match_result(linker, node, &graph->calls.items[launch - 1].origins),
                      &origins);
        id_list_sort_distinct(&origins);
        name_origins(graph, node, &origins);
        vec_free(&origins);
    }
}

static bool is_own_line(UserLine line)
{
    return line.location && !python_is_library(slice_of(line.location));
}

/* Inductor counts a fallback among the origins of the kernel that stores its input. */
static void drop_fallbacks(const Linker *linker, SchedulerNode *node)
{
    int kept = 0;
    FOR_EACH (name, &node->origins) {
        int place = place_in(&linker->graph->origin_places, slice_of(*name));
        int caller = place < 0 ? 0 : linker->callers[place];
        if (!caller || linker->graph->nodes.items[caller - 1].kind != SCHEDULED_FALLBACK)
            node->origins.items[kept++] = *name;
    }
    node->origins.count = kept ? kept : node->origins.count;
}

static void describe_node(const Linker *linker, SchedulerNode *node)
{
    const InductorGraph *graph = linker->graph;
    if (work_is_generated(node->kind) && node->origins.count) {
        drop_fallbacks(linker, node);
        node->ops.count = 0;
        FOR_EACH (name, &node->origins) {
            const Origin *origin = inductor_origin(graph, *name);
            vec_push(&node->ops, origin ? origin->op : inductor_op_of_name(linker->context, *name));
        }
    }
    const Origin *result =
        node->origins.count ? inductor_origin(graph, node->origins.items[0]) : NULL;
    if (result && node->kind == SCHEDULED_REDUCTION)
        node->dimensions = result->dimensions;
    if (result && result->line.location && (is_own_line(result->line) || !node->line.location))
        node->line = result->line;
    if (node->launch && !is_own_line(node->line) &&
        graph->calls.items[node->launch - 1].line.location)
        node->line = graph->calls.items[node->launch - 1].line;
}

void inductor_link_origins(Context *context, InductorGraph *graph)
{
    Linker linker = {context, graph, NEW(int, graph->origins.count + 1),
                     NEW(int, graph->buffers.count + 1), NEW(bool, graph->origins.count + 1)};
    for (int place = 0; place < graph->nodes.count; place++)
        pair_by_provenance(&linker, place);
    for (Fineness fineness = 0; fineness < FINENESS_COUNT; fineness++)
        pair_by_order(&linker, fineness);
    find_contents(&linker);
    FOR_EACH (call, &graph->calls) {
        if (call_is_kernel(call->callee))
            find_kernel_origins(&linker, call);
    }
    memset(linker.is_taken, 0, (size_t)graph->origins.count * sizeof(bool));
    FOR_EACH (group, &graph->groups) {
        SchedulerNode *leader = &graph->nodes.items[group->nodes.items[0]];
        if (inductor_is_scheduled(graph) && !(graph->sections & SECTION_FUSION))
            share_origins(&linker, group);
        else if (!inductor_is_scheduled(graph) && work_is_generated(leader->kind))
            name_origins(graph, leader, &graph->calls.items[leader->launch - 1].origins);
    }
    FOR_EACH (node, &graph->nodes)
        describe_node(&linker, node);
    free(linker.callers);
    free(linker.contents);
    free(linker.is_taken);
}
