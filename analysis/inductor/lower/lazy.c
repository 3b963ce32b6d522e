#include "analysis/inductor/lower/internal.h"

SizeList loop_variables(Lowerer *l, SizeList sizes)
{
    Size *variables = ARENA_NEW(l->arena, Size, sizes.count);
    for (int d = 0; d < sizes.count; d++)
        variables[d] = size_is_one(sizes.items[d]) ? size_of(0) : index_variable(l->scope, d);
    return (SizeList){variables, sizes.count};
}

static SizeList splice(Lowerer *l, SizeList list, int start, int end, const Size *item)
{
    Size *items = ARENA_NEW(l->arena, Size, list.count + 1);
    int count = 0;
    for (int i = 0; i < start; i++)
        items[count++] = list.items[i];
    if (item)
        items[count++] = *item;
    for (int i = end; i < list.count; i++)
        items[count++] = list.items[i];
    return (SizeList){items, count};
}

SizeList sizes_with(Lowerer *l, SizeList list, int place, Size item)
{
    return splice(l, list, place, place + 1, &item);
}

SizeList sizes_insert(Lowerer *l, SizeList list, int place, Size item)
{
    return splice(l, list, place, place, &item);
}

SizeList sizes_remove(Lowerer *l, SizeList list, int place)
{
    return splice(l, list, place, place + 1, NULL);
}

SizeList sizes_substitute(Lowerer *l, SizeList indices, SizeList values)
{
    Size *items = ARENA_NEW(l->arena, Size, indices.count);
    for (int i = 0; i < indices.count; i++)
        items[i] = index_substitute(indices.items[i], values);
    return (SizeList){items, indices.count};
}

Lineage *lineage_new(Lowerer *l, NodeId node, Lineage *first, Lineage *second)
{
    bool is_operator = node && node_previous(l->graph, node) && node_next(l->graph, node);
    Lineage lineage = {is_operator ? node : 0, 0, first, second};
    return arena_copy(l->arena, &lineage, sizeof lineage);
}

typedef struct {
    int64_t order;
    NodeId node;
} PlacedNode;

static int compare_places(const void *a, const void *b)
{
    int64_t first = ((const PlacedNode *)a)->order, second = ((const PlacedNode *)b)->order;
    return (first > second) - (first < second);
}

void lineage_list(Lowerer *l, Lineage *lineage, IdList *nodes)
{
    VEC(Lineage *) pending = {0};
    VEC(PlacedNode) found = {0};
    vec_push(&pending, lineage);
    l->visit++;
    while (pending.count) {
        lineage = vec_pop(&pending);
        if (!lineage || lineage->visit == l->visit)
            continue;
        lineage->visit = l->visit;
        vec_push(&pending, lineage->first);
        vec_push(&pending, lineage->second);
        if (!lineage->node || l->traits[lineage->node].visit == l->visit)
            continue;
        l->traits[lineage->node].visit = l->visit;
        vec_push(&found, (PlacedNode){graph_node(l->graph, lineage->node)->order, lineage->node});
    }
    vec_free(&pending);
    vec_sort(&found, compare_places);
    FOR_EACH (placed, &found)
        vec_push(nodes, placed->node);
    vec_free(&found);
}

static Lazy *lazy_whole(Lowerer *l, Lazy model, Backing backing)
{
    model.backing = arena_copy(l->arena, &backing, sizeof backing);
    return arena_copy(l->arena, &model, sizeof model);
}

Lazy *lazy_from_loops(Lowerer *l, LazyLoops loops)
{
    loops.ranges = size_list_copy(l->scope, loops.ranges.items, loops.ranges.count);
    if (loops.kind == OPERATION_POINTWISE || loops.kind == OPERATION_REDUCTION) {
        loops.sizes = loops.ranges;
        loops.stores_at = loop_variables(l, loops.ranges);
    }
    loops.maker = l->node;
    loops.maker_name = l->node_name;
    loops.lineage = lineage_new(l, l->node, l->lineage, NULL);
    loops.cost = NULL;
    l->lineage = NULL;
    return lazy_whole(l, (Lazy){loops.dtype, loops.device, loops.sizes},
                      (Backing){arena_copy(l->arena, &loops, sizeof loops), -1});
}

Lazy *lazy_pointwise(Lowerer *l, Device device, Dtype dtype, SizeList sizes, const Calc *body)
{
    return lazy_from_loops(l, (LazyLoops){OPERATION_POINTWISE, device, dtype, sizes, .body = body});
}

Lazy *lazy_from_buffer(Lowerer *l, int buffer)
{
    const Tensor *layout = lowerer_buffer(l, buffer)->layout;
    return lazy_whole(l, (Lazy){layout->dtype, layout->device, tensor_size_list(layout)},
                      (Backing){l->states.items[buffer].loops, buffer});
}

static bool has_no_elements(SizeList sizes)
{
    for (int d = 0; d < sizes.count; d++) {
        if (size_same(sizes.items[d], size_of(0)))
            return true;
    }
    return false;
}

bool loops_are_empty(const LazyLoops *loops)
{
    return has_no_elements(loops->ranges);
}

static const Calc *inline_loops(Lowerer *l, const LazyLoops *loops, SizeList at)
{
    if (loops_are_empty(loops))
        return calc_constant(l, 0, loops->dtype);
    l->lineage = lineage_new(l, 0, l->lineage, loops->lineage);
    for (int d = 0; d < at.count; d++) {
        if (!size_is_one(loops->ranges.items[d]) && index_as_variable(at.items[d]) != d)
            return calc_at(l, loops->body, at);
    }
    return loops->body;
}

/* A stored value that reads nothing is cheaper to compute again than to load. */
static bool is_free_to_compute(Lowerer *l, const Backing *backing)
{
    if (!backing->loops || backing->loops->kind != OPERATION_POINTWISE ||
        lowerer_buffer(l, backing->buffer)->is_mutated)
        return false;
    const CalcCost *cost = loops_cost(l, backing->loops);
    return !cost->reads && cost->operations < BODY_LIMIT;
}

static const Calc *read_backing(Lowerer *l, Backing *backing, SizeList at)
{
    if (backing->buffer < 0 && backing->loops->kind != OPERATION_POINTWISE)
        backing_store(l, backing, STORED_REDUCTION);
    if (backing->buffer < 0 || is_free_to_compute(l, backing))
        return inline_loops(l, backing->loops, at);
    const LoweredBuffer *buffer = lowerer_buffer(l, backing->buffer);
    if (has_no_elements(tensor_size_list(buffer->layout)))
        return calc_constant(l, 0, buffer->layout->dtype);
    if (buffer->layout_kind == LAYOUT_FLEXIBLE || buffer->layout_kind == LAYOUT_MUTATION)
        return calc_element(l, backing->buffer, at);
    return calc_load(l, backing->buffer, layout_locate(buffer->layout, at));
}

const Calc *lazy_read(Lowerer *l, const Lazy *x, SizeList at)
{
    Backing *backing = x->backing;
    if (x->lineage)
        l->lineage = lineage_new(l, 0, l->lineage, x->lineage);
    SizeList inner = x->coordinates ? sizes_substitute(l, *x->coordinates, at) : at;
    const Calc *value = x->strided ? calc_load(l, backing->buffer, layout_locate(x->strided, inner))
                                   : read_backing(l, backing, inner);
    Dtype held =
        backing->loops ? backing->loops->dtype : lowerer_buffer(l, backing->buffer)->layout->dtype;
    if (x->dtype != held)
        value = CALC(l, "to_dtype_bitcast", value);
    return calc_after_indirects(l, at, value);
}

const Calc *lazy_body(Lowerer *l, const Lazy *x)
{
    return lazy_read(l, x, loop_variables(l, x->sizes));
}

Size buffer_locate(Lowerer *l, int buffer, SizeList at)
{
    const LoweredBuffer *stored = lowerer_buffer(l, buffer);
    if (stored->layout_kind == LAYOUT_MUTATION)
        return lazy_locate(l, l->states.items[buffer].target, at);
    /* Inductor pads a layout whenever it indexes it, and the padding stays. */
    if (stored->layout_kind == LAYOUT_FLEXIBLE)
        layout_pad(l, stored->layout);
    return layout_locate(stored->layout, at);
}

Size lazy_locate(Lowerer *l, const Lazy *x, SizeList at)
{
    if (x->coordinates)
        at = sizes_substitute(l, *x->coordinates, at);
    return x->strided ? layout_locate(x->strided, at) : buffer_locate(l, x->backing->buffer, at);
}

const int *lazy_read_buffers(Lowerer *l, const Lazy *x, int *count)
{
    if (x->strided || !x->backing->loops) {
        *count = 1;
        return &x->backing->buffer;
    }
    const CalcCost *cost = loops_cost(l, x->backing->loops);
    *count = cost->reads;
    return cost->buffers;
}

bool lazy_reads_buffer(Lowerer *l, const Lazy *x, int buffer)
{
    int count;
    const int *reads = lazy_read_buffers(l, x, &count);
    while (count && reads[count - 1] != buffer)
        count--;
    return count;
}

int lowerer_add_operation(Lowerer *l, OperationKind kind, Device device)
{
    LoweredOperation operation = {kind, device, l->node, l->node_name};
    if (kind >= OPERATION_LIBRARY)
        vec_push(&operation.nodes, l->node);
    vec_push(&l->lowered->operations, operation);
    return l->lowered->operations.count - 1;
}

void lowerer_adopt_buffer(Lowerer *l, int operation, int place)
{
    LoweredBuffer *buffer = lowerer_buffer(l, place);
    buffer->name = context_printf(l->graph->context, "buf%d", l->stored_count++);
    buffer->kind = BUFFER_EXTERN;
    buffer->operation = operation;
    buffer->reason = STORED_CALL_RESULT;
    vec_push(&lowerer_operation(l, operation)->outputs, place);
}

int lowerer_add_buffer(Lowerer *l, int operation, BufferLayoutKind kind, const Tensor *layout)
{
    int place = l->lowered->buffers.count;
    LoweredBuffer buffer = {
        .name = l->node_name,
        .kind = BUFFER_INPUT,
        .layout_kind = kind,
        .layout = layout ? layout_clone(l, layout) : NULL,
        .operation = operation,
        .reason = STORED_GIVEN,
        .stored_at = l->node,
    };
    vec_push(&l->lowered->buffers, buffer);
    vec_push(&l->states, (BufferState){0});
    if (operation >= 0)
        lowerer_adopt_buffer(l, operation, place);
    return place;
}

void lowerer_add_alias(Lowerer *l, int buffer, int aliased)
{
    vec_push(&lowerer_buffer(l, buffer)->aliases, aliased);
    /* What a call writes to is not thereby one memory. */
    if (lowerer_buffer(l, buffer)->layout_kind == LAYOUT_NONE)
        return;
    vec_push(&l->states.items[buffer].alias_group, aliased);
    vec_push(&l->states.items[aliased].alias_group, buffer);
}

void lowerer_note(Lowerer *l, const char *format, ...)
{
    Buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    context_note(l->graph->context, &l->lowered->notes, "%s", buffer_text(&text));
    buffer_free(&text);
}
