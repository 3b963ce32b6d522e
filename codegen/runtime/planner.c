#include "codegen/runtime/planner.h"

static int find_slot(Planner *planner, const Storage *storage)
{
    LaunchPlan *plan = planner->plan;
    MapEntry *entry = map_insert(&planner->numbers, &storage, sizeof(Storage *));
    if (!entry->number) {
        SlotKind kind = !storage->bytes      ? SLOT_WORKSPACE
                        : storage->read_only ? SLOT_CONSTANT
                                             : SLOT_LENT;
        vec_push(&plan->slots, (PlanSlot){kind, storage->size, .bytes = storage->bytes,
                                          .first_launch = plan->launches.count});
        vec_push(&planner->spans, size_of(-1));
        entry->number = plan->slots.count;
    }
    return (int)entry->number - 1;
}

void planner_add_inputs(Planner *planner, const Arguments *arguments)
{
    for (int i = 0; i < arguments->tensors.count; i++) {
        int number = find_slot(planner, arguments->tensors.items[i]->storage);
        planner->plan->slots.items[number].kind = SLOT_INPUT;
        planner->plan->slots.items[number].start = (size_t)i;
    }
}

static void open_number(Planner *planner, const void *number, Size size)
{
    if (size.expr && size.expr->op != EXPR_CONSTANT)
        map_insert(&planner->open, &number, sizeof number)->pointer = size.expr;
}

static void open_nest(Planner *planner, const Nest *nest, const LaunchNest *launched)
{
    for (int role = 0; nest->routine && role < OPERAND_COUNT; role++) {
        const RoutineOperand *operand = routine_operand(launched->routine, role);
        for (int d = 0; d < operand->rank; d++) {
            open_number(planner, &operand->sizes[d], nest->operands[role].sizes[d]);
            open_number(planner, &operand->strides[d], nest->operands[role].strides[d]);
        }
    }
    if (nest->routine)
        return;
    open_number(planner, &launched->whole.row_end, nest->loops.items[0].extent);
    open_number(planner, &launched->whole.column_end, vec_last(&nest->loops).extent);
    open_number(planner, &launched->work, nest->work);
}

static const Tensor *find_made(const Kernel *kernel, const Storage *storage)
{
    FOR_EACH (made, &kernel->made) {
        if ((*made)->storage == storage)
            return *made;
    }
    return NULL;
}

void planner_add_launch(Planner *planner, const Kernel *kernel, Launch launch)
{
    LaunchPlan *plan = planner->plan;
    for (int i = 0; i < kernel->buffers.count; i++) {
        const KernelBuffer *buffer = &kernel->buffers.items[i];
        const Tensor *made = find_made(kernel, buffer->storage);
        int number = find_slot(planner, buffer->storage);
        PlanSlot *slot = &plan->slots.items[number];
        slot->is_read |= !slot->is_written && !made;
        slot->is_written |= buffer->is_written;
        slot->last_launch = plan->launches.count;
        if (made)
            planner->spans.items[number] = tensor_open_span(made);
        launch.buffers[i] = (SlotOffset){number, buffer->byte_offset.value};
        open_number(planner, &launch.buffers[i].offset, buffer->byte_offset);
    }
    for (int i = 0; i < launch.parameter_count; i++) {
        Datum value = kernel->parameters.items[i].value;
        if (value.kind == DATUM_INT)
            open_number(planner, &launch.arguments.parameters[i], value.integer);
    }
    for (int i = 0; i < launch.nest_count; i++)
        open_nest(planner, &kernel->nests.items[i], &launch.nests[i]);
    vec_push(&plan->launches, launch);
}

void planner_add_numbers(Planner *planner, const Tensor *tensor)
{
    int64_t *numbers = NULL;
    for (int64_t i = 0; i < tensor_numel(tensor).value; i++) {
        Datum element = tensor->elements[i];
        if (element.kind != DATUM_INT || !element.integer.expr)
            continue;
        if (!numbers)
            numbers =
                arena_copy(&planner->plan->arena, tensor->storage->bytes, tensor->storage->size);
        open_number(planner, &numbers[i], element.integer);
    }
    if (numbers) {
        int number = find_slot(planner, tensor->storage);
        planner->plan->slots.items[number].kind = SLOT_SIZES;
        planner->plan->slots.items[number].bytes = (char *)numbers;
    }
}

void planner_add_output(Planner *planner, const Tensor *tensor)
{
    LaunchPlan *plan = planner->plan;
    PlanOutput output = {find_slot(planner, tensor->storage),
                         tensor_to_dlpack(&plan->arena, tensor)};
    PlanSlot *slot = &plan->slots.items[output.slot];
    slot->is_result = true;
    slot->kind = slot->kind == SLOT_WORKSPACE ? SLOT_OUTPUT : slot->kind;
    for (int d = 0; d < tensor->rank; d++) {
        open_number(planner, &output.tensor.shape[d], tensor->sizes[d]);
        open_number(planner, &output.tensor.strides[d], tensor->strides[d]);
    }
    vec_push(&plan->outputs, output);
    vec_push(&planner->byte_offsets, size_mul(tensor->offset, size_of(dtype_size(tensor->dtype))));
}

/* False if the size of a slot cannot be told in other calls, as no kernel is known to make it. */
static bool open_slots_and_outputs(Planner *planner)
{
    LaunchPlan *plan = planner->plan;
    for (int i = 0; i < plan->slots.count; i++) {
        const PlanSlot *slot = &plan->slots.items[i];
        if ((slot->kind != SLOT_WORKSPACE && slot->kind != SLOT_OUTPUT) || !slot->size)
            continue;
        if (planner->spans.items[i].value != (int64_t)slot->size)
            return false;
        open_number(planner, &slot->size, planner->spans.items[i]);
    }
    for (int i = 0; i < plan->outputs.count; i++)
        open_number(planner, &plan->outputs.items[i].tensor.byte_offset,
                    planner->byte_offsets.items[i]);
    return true;
}

static bool build_sizing(Planner *planner, const SizeArray *given, const SizeScope *scope)
{
    LaunchPlan *plan = planner->plan;
    SizingBuilder builder = {&plan->sizing};
    PlanFields fields = {0};
    sizing_free(&plan->sizing);
    plan->patches.count = 0;
    sizing_begin(&builder, given, scope);
    if (scope)
        launch_plan_list_fields(plan, &fields);
    FOR_EACH (field, &fields) {
        const MapEntry *open = map_find(&planner->open, &field->number, sizeof field->number);
        if (open)
            vec_push(&plan->patches,
                     (PlanPatch){*field, sizing_place(&builder, size_of_expr(open->pointer))});
    }
    vec_free(&fields);
    sizing_end(&builder);
    return !builder.lacks_symbol;
}

void planner_guard(Planner *planner, const SizeArray *given, const SizeScope *scope)
{
    planner_spare_copies(planner);
    if (!scope || !open_slots_and_outputs(planner) || !build_sizing(planner, given, scope))
        build_sizing(planner, given, NULL);
    FOR_EACH (size, given)
        vec_push(&planner->plan->fitted, size->value);
}

bool planner_finish(Planner *planner)
{
    map_free(&planner->numbers);
    map_free(&planner->open);
    vec_free(&planner->kernels);
    vec_free(&planner->spans);
    vec_free(&planner->byte_offsets);
    return launch_plan_place(planner->plan);
}
