/* From a group to loop nests.
 *
 * Outputs of one shape share a nest, with a loop for each dimension. A walk backwards finds which
 * elements of each value an iteration needs, and a walk forwards makes their steps. So a value
 * that is needed at two places, as after a chunk, is computed at both, and nothing is kept in
 * memory. Where a loop would cross a seam of a cat, the nest is cut in two there and each part is
 * lowered anew, which leaves no branch inside any loop. */
#include "codegen/group.h"
#include "codegen/steps.h"

/* Repeated chunks and cats multiply the work. Past this, interpreting is the better deal. */
enum { NEED_LIMIT = 10000, NO_LOOP = -1 };

/* A place along one dimension: `offset`, plus a loop's counter unless it is NO_LOOP. */
typedef struct {
    int64_t loop, offset;
} Index;

/* An element of a value that each iteration needs. */
typedef struct Need {
    ValueId value;
    const Index *indices;
    struct Need **sources; /* by the member's sources; NULL for those that it does not read */
    struct Need *next;     /* of the same value */
    StepId step;
} Need;

/* The part of the outputs that one nest fills. */
typedef struct {
    int64_t starts[RANK_LIMIT], extents[RANK_LIMIT];
} Box;

typedef struct {
    const Graph *graph;
    Group group;
    Kernel *kernel;
    int output_count, need_count;
    /* Of the nest at hand. */
    Box box;
    int rank;
    Arena arena;
    Map needs, first_needs; /* by value and indices; by value */
    struct {
        int64_t loop, at;
    } seam; /* where the box must be cut, if `at` is not zero */
    StepBuilder builder;
} Lowering;

static Need *first_need(const Lowering *lowering, ValueId value)
{
    const MapEntry *entry = map_find(&lowering->first_needs, &value, sizeof value);
    return entry ? (Need *)entry->pointer : NULL;
}

static Need *need_element(Lowering *lowering, ValueId value, const Index *indices)
{
    size_t size = sizeof(Index) * (size_t)group_tensor(&lowering->group, value)->rank;
    Index key[RANK_LIMIT + 1] = {{.offset = value}};
    memcpy(key + 1, indices, size);
    MapEntry *entry = map_insert(&lowering->needs, key, sizeof(Index) + size);
    if (!entry->pointer) {
        Need *need = ARENA_NEW(&lowering->arena, Need, 1);
        *need = (Need){value, arena_copy(&lowering->arena, key + 1, size + !size),
                       .next = first_need(lowering, value)};
        entry->pointer = need;
        map_insert(&lowering->first_needs, &value, sizeof value)->pointer = need;
        lowering->need_count++;
    }
    return (Need *)entry->pointer;
}

static Need *need_broadcast(Lowering *lowering, ValueId source, const Need *of)
{
    const Tensor *tensor = group_tensor(&lowering->group, source);
    int added = group_tensor(&lowering->group, of->value)->rank - tensor->rank;
    Index indices[RANK_LIMIT];
    for (int d = 0; d < tensor->rank; d++)
        indices[d] = tensor->sizes[d].value == 1 ? (Index){NO_LOOP, 0} : of->indices[d + added];
    return need_element(lowering, source, indices);
}

/* Moves `index` into the piece of a cat that it starts in, and gives that piece. */
static int enter_piece(Lowering *lowering, const Member *cat, int rank, Index *index)
{
    for (int i = 0;; i++) {
        const Tensor *piece = group_tensor(&lowering->group, cat->sources[i]);
        /* A cat passes over an empty vector, whatever the rank of the rest. */
        int64_t length = piece->rank == rank ? piece->sizes[cat->dimension].value : 0;
        if (index->offset < length) {
            int64_t left = length - index->offset;
            if (index->loop != NO_LOOP && lowering->box.extents[index->loop] > left) {
                lowering->seam.loop = index->loop;
                lowering->seam.at = left;
            }
            return i;
        }
        index->offset -= length;
    }
}

static void need_sources(Lowering *lowering, const Member *member, Need *need)
{
    need->sources = ARENA_NEW(&lowering->arena, Need *, member->source_count);
    if (member->kind == MEMBER_FORMULA || member->kind == MEMBER_EXPAND) {
        for (int i = 0; i < member->source_count; i++) {
            if (member->sources[i])
                need->sources[i] = need_broadcast(lowering, member->sources[i], need);
        }
        return;
    }
    int rank = group_tensor(&lowering->group, need->value)->rank, source = 0;
    Index indices[RANK_LIMIT], *along = &indices[member->dimension];
    memcpy(indices, need->indices, sizeof(Index) * (size_t)rank);
    if (member->kind == MEMBER_UNSQUEEZE) {
        memmove(along, along + 1, sizeof(Index) * (size_t)(rank - member->dimension - 1));
    } else if (member->kind == MEMBER_CHUNK) {
        const Tensor *first =
            group_tensor(&lowering->group, node_output(lowering->graph, member->node, 0));
        along->offset += graph_value(lowering->graph, need->value)->index *
                         first->sizes[member->dimension].value;
    } else {
        source = enter_piece(lowering, member, rank, along);
    }
    need->sources[source] = need_element(lowering, member->sources[source], indices);
}

/* False if it had to stop, at a seam or at the limit. */
static bool find_needs(Lowering *lowering)
{
    for (int m = lowering->group.members.count - 1; m >= 0; m--) {
        const Member *member = &lowering->group.members.items[m];
        for (int i = 0; i < node_output_count(lowering->graph, member->node); i++) {
            ValueId value = node_output(lowering->graph, member->node, i);
            for (Need *need = first_need(lowering, value); need; need = need->next)
                need_sources(lowering, member, need);
        }
        if (lowering->seam.at || lowering->need_count > NEED_LIMIT)
            return false;
    }
    return true;
}

static Step access_step(Lowering *lowering, StepKind kind, int buffer, const Need *need)
{
    const Tensor *layout = lowering->kernel->buffers.items[buffer].layout;
    int loop_count = lowering->builder.nest->loop_count;
    Access access = {buffer, 0, ARENA_NEW(&lowering->kernel->arena, int64_t, loop_count)};
    for (int d = 0; d < layout->rank; d++) {
        access.offset += need->indices[d].offset * layout->strides[d].value;
        if (need->indices[d].loop != NO_LOOP)
            access.strides[need->indices[d].loop] += layout->strides[d].value;
    }
    return (Step){kind, .dtype = layout->dtype, .access = access};
}

static StepId make_element(Lowering *lowering, const Member *member, const Need *need)
{
    StepBuilder *builder = &lowering->builder;
    if (member->kind != MEMBER_FORMULA) {
        int source = 0;
        while (!need->sources[source])
            source++;
        return need->sources[source]->step;
    }
    StepId operands[PARAMETER_LIMIT] = {0};
    for (int i = 0; i < member->source_count; i++) {
        if (need->sources[i])
            operands[i] = need->sources[i]->step;
        else if (member->recipe.dtypes[i])
            operands[i] = step_constant(builder, member->arguments[i], member->recipe.dtypes[i]);
    }
    return step_formula(builder, &member->recipe, member->arguments, operands);
}

static void make_steps(Lowering *lowering)
{
    StepBuilder *builder = &lowering->builder;
    const Kernel *kernel = lowering->kernel;
    builder->node = kernel->group;
    for (int buffer = lowering->output_count; buffer < kernel->buffers.count; buffer++) {
        ValueId value = kernel->buffers.items[buffer].value;
        for (Need *need = first_need(lowering, value); need; need = need->next)
            need->step = step_add(builder, access_step(lowering, STEP_LOAD, buffer, need));
    }
    FOR_EACH (member, &lowering->group.members) {
        builder->node = member->node;
        for (int i = 0; i < node_output_count(lowering->graph, member->node); i++) {
            ValueId value = node_output(lowering->graph, member->node, i);
            Dtype dtype = group_tensor(&lowering->group, value)->dtype;
            for (Need *need = first_need(lowering, value); need; need = need->next)
                need->step = step_cast(builder, make_element(lowering, member, need), dtype);
        }
    }
}

static void make_nest(Lowering *lowering, const IdList *outputs, const Index *indices)
{
    Kernel *kernel = lowering->kernel;
    int loop_count = MAX(lowering->rank, 1);
    vec_push(&kernel->nests, (Nest){loop_count, arena_copy(&kernel->arena, lowering->box.extents,
                                                           sizeof(int64_t) * (size_t)loop_count)});
    lowering->builder = (StepBuilder){&vec_last(&kernel->nests)};
    make_steps(lowering);
    FOR_EACH (output, outputs) {
        const Need *need = need_element(lowering, kernel->buffers.items[*output].value, indices);
        Step store = access_step(lowering, STEP_STORE, *output, need);
        store.operands[store.operand_count++] = need->step;
        lowering->builder.node = value_node(lowering->graph, need->value);
        step_add(&lowering->builder, store);
    }
    step_builder_free(&lowering->builder);
}

static void lower_box(Lowering *lowering, const IdList *outputs)
{
    Index indices[RANK_LIMIT];
    for (int d = 0; d < lowering->rank; d++)
        indices[d] = (Index){lowering->box.extents[d] > 1 ? d : NO_LOOP, lowering->box.starts[d]};
    lowering->seam.at = 0;
    FOR_EACH (output, outputs)
        need_element(lowering, lowering->kernel->buffers.items[*output].value, indices);
    if (find_needs(lowering))
        make_nest(lowering, outputs, indices);
    map_free(&lowering->needs);
    map_free(&lowering->first_needs);
    arena_free(&lowering->arena);
}

/* `outputs` are buffers that all have the sizes of `shape`. */
static void lower_outputs(Lowering *lowering, const IdList *outputs, const Tensor *shape)
{
    VEC(Box) boxes = {0};
    vec_push(&boxes, (Box){.extents = {1}});
    lowering->rank = shape->rank;
    for (int d = 0; d < shape->rank; d++)
        boxes.items[0].extents[d] = shape->sizes[d].value;
    while (boxes.count && lowering->need_count <= NEED_LIMIT) {
        lowering->box = vec_pop(&boxes);
        lower_box(lowering, outputs);
        if (lowering->seam.at) {
            Box before = lowering->box, after = lowering->box;
            before.extents[lowering->seam.loop] = lowering->seam.at;
            after.starts[lowering->seam.loop] += lowering->seam.at;
            after.extents[lowering->seam.loop] -= lowering->seam.at;
            vec_push(&boxes, after);
            vec_push(&boxes, before);
        }
    }
    vec_free(&boxes);
}

static void lower_each_shape(Lowering *lowering)
{
    const KernelBuffer *buffers = lowering->kernel->buffers.items;
    bool *is_done = NEW(bool, lowering->output_count);
    for (int first = 0; first < lowering->output_count; first++) {
        const Tensor *shape = buffers[first].layout;
        if (is_done[first] || tensor_numel(shape).value == 0)
            continue;
        IdList outputs = {0};
        for (int i = first; i < lowering->output_count; i++) {
            if (tensor_same_sizes(shape, buffers[i].layout)) {
                vec_push(&outputs, i);
                is_done[i] = true;
            }
        }
        lower_outputs(lowering, &outputs, shape);
        vec_free(&outputs);
    }
    free(is_done);
}

static void add_buffer(Lowering *lowering, ValueId value, bool is_output)
{
    const Tensor *tensor = group_tensor(&lowering->group, value);
    Tensor *layout = tensor_new_like(&lowering->kernel->arena, tensor);
    vec_push(&lowering->kernel->buffers, (KernelBuffer){value, layout, is_output});
}

static void add_buffers(Lowering *lowering, BlockId body)
{
    lowering->output_count = block_result_count(lowering->graph, body);
    for (int i = 0; i < lowering->output_count; i++)
        add_buffer(lowering, block_result(lowering->graph, body, i), true);
    for (int i = 0; i < block_parameter_count(lowering->graph, body); i++)
        add_buffer(lowering, block_parameter(lowering->graph, body, i), false);
    FOR_EACH (constant, &lowering->group.constants)
        add_buffer(lowering, *constant, false);
}

/* A kernel cannot report a division by zero, and has no loop for a power. */
static bool check_steps(const Graph *graph, const Nest *nest, Diagnostic *reason)
{
    FOR_EACH (step, &nest->steps) {
        if (step->kind == STEP_APPLY && dtype_is_floating(step->dtype) &&
            formula_op_is_bitwise(step->op))
            return diagnose_at(reason, node_position(graph, step->node), "%s is given reals",
                               node_op_name(graph, step->node));
        if (step->kind != STEP_APPLY || step->dtype != DTYPE_LONG || step->op < FORMULA_FLOOR_DIV)
            continue;
        const Step *right = &nest->steps.items[step->operands[1]];
        int64_t number = right->kind == STEP_CONSTANT ? right->number.integer.value : -1;
        if (step->op == FORMULA_POW ? number < 0 : number == 0 || number == -1)
            return diagnose_at(reason, node_position(graph, step->node),
                               "%s of integers needs a positive constant on its right",
                               node_op_name(graph, step->node));
    }
    return true;
}

bool kernel_lower(const Graph *graph, NodeId group, const Datum *inputs, const Map *tensors,
                  Kernel *kernel, Diagnostic *reason)
{
    *kernel = (Kernel){.group = group};
    Lowering lowering = {graph, .kernel = kernel};
    bool ok = group_read(graph, group, inputs, tensors, &lowering.group, reason);
    if (ok) {
        add_buffers(&lowering, node_subgraph(graph, group));
        lower_each_shape(&lowering);
    }
    group_free(&lowering.group);
    if (lowering.need_count > NEED_LIMIT)
        ok = diagnose_at(reason, node_position(graph, group),
                         "the loops would hold more than %d values", NEED_LIMIT);
    FOR_EACH (nest, &kernel->nests)
        ok = ok && check_steps(graph, nest, reason);
    if (ok)
        kernel_schedule(kernel);
    else
        kernel_free(kernel);
    return ok;
}

void kernel_signature(NodeId group, const Datum *inputs, int count, Buffer *out)
{
    buffer_append(out, &group, sizeof group);
    for (int i = 0; i < count; i++) {
        buffer_putc(out, (char)inputs[i].kind);
        if (inputs[i].kind != DATUM_TENSOR)
            continue;
        const Tensor *tensor = inputs[i].tensor;
        buffer_putc(out, (char)tensor->dtype);
        buffer_putc(out, (char)tensor->rank);
        buffer_putc(out, (char)tensor->wrapped);
        for (int d = 0; d < tensor->rank; d++) {
            int64_t dimension[] = {tensor->sizes[d].value, tensor->strides[d].value};
            buffer_append(out, dimension, sizeof dimension);
        }
    }
}
