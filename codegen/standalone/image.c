#include "codegen/standalone/image.h"

#define PASS(field) image_pass(image, &(field), sizeof(field))
#define ALLOT(items, count) \
    ((items) =              \
         image->source ? arena_alloc(image->arena, sizeof *(items) * (size_t)(count)) : (items))
#define PASS_ARRAY(items, count) \
    image_pass(image, ALLOT(items, count), sizeof *(items) * (size_t)(count))
#define PASS_LENGTH(vec)          \
    do {                          \
        int count = (vec)->count; \
        PASS(count);              \
        vec_extend(vec, count);   \
    } while (0)
#define PASS_VEC(vec)                                                                \
    do {                                                                             \
        PASS_LENGTH(vec);                                                            \
        image_pass(image, (vec)->items, sizeof *(vec)->items *(size_t)(vec)->count); \
    } while (0)

void image_pass(Image *image, void *data, size_t size)
{
    if (!image->source) {
        buffer_append(&image->bytes, data, size);
        return;
    }
    memcpy(data, image->source, size);
    image->source += size;
}

static void pass_text(Image *image, const char **text)
{
    if (image->source)
        image->source += strlen(*text = image->source) + 1;
    else
        buffer_append(&image->bytes, *text, strlen(*text) + 1);
}

typedef struct Placed {
    const char *bytes;
    size_t start;
    const struct Placed *next;
} Placed;

/* Equal bytes are written once, as those of tied weights are. */
static size_t place_constant(Image *image, const char *bytes, size_t size)
{
    enum { SAMPLE = 64 };
    struct {
        size_t size;
        char middle[SAMPLE];
    } key = {size};
    memcpy(key.middle, bytes + size / 2, MIN(size - size / 2, SAMPLE));
    MapEntry *entry = map_insert(&image->places, &key, sizeof key);
    for (const Placed *known = entry->pointer; known; known = known->next) {
        if (known->bytes == bytes || memcmp(known->bytes, bytes, size) == 0)
            return known->start;
    }
    Placed placed = {bytes, image->weights_size, entry->pointer};
    entry->pointer = arena_copy(&image->places.keys, &placed, sizeof placed);
    vec_push(&image->constants, (Slice){bytes, size});
    image->weights_size += (size + IMAGE_ALIGNMENT - 1) / IMAGE_ALIGNMENT * IMAGE_ALIGNMENT;
    return placed.start;
}

static const char *pass_constant(Image *image, const char *bytes, size_t size)
{
    size_t start = image->source ? 0 : place_constant(image, bytes, size);
    PASS(start);
    return image->source ? image->weights + start : bytes;
}

void image_pass_interface(Image *image, Interface *interface)
{
    PASS(interface->input_count);
    PASS(interface->output_count);
    PASS(interface->kernel_count);
    pass_text(image, &interface->served);
    PASS_LENGTH(&interface->ports);
    FOR_EACH (port, &interface->ports) {
        PASS(port->kind);
        PASS(port->dtype);
        PASS(port->rank);
        PASS(port->is_written);
        PASS(port->ranges);
        pass_text(image, &port->name);
        IrscopeArray example = port_example(port);
        if (port->kind == PORT_STATE)
            port->initial = pass_constant(image, port->initial, array_bytes(&example));
    }
}

static void pass_launch(Image *image, Launch *launch)
{
    PASS(launch->kernel);
    PASS(launch->may_chain);
    PASS(launch->written_buffers);
    PASS(launch->follower_count);
    PASS(launch->nest_count);
    PASS(launch->buffer_count);
    PASS(launch->parameter_count);
    PASS(launch->fault_count);
    PASS_ARRAY(launch->buffers, launch->buffer_count);
    PASS_ARRAY(launch->arguments.parameters, launch->parameter_count);
    ALLOT(launch->arguments.buffers, launch->buffer_count);
    ALLOT(launch->nests, launch->nest_count);
    ALLOT(launch->faults, launch->fault_count);
    for (LaunchNest *nest = launch->nests; nest < launch->nests + launch->nest_count; nest++) {
        bool is_routine = nest->routine;
        PASS(is_routine);
        if (is_routine)
            PASS_ARRAY(nest->routine, 1);
        PASS(nest->whole);
        PASS(nest->work);
        PASS(nest->is_epilogue);
        PASS(nest->has_vector_rows);
        PASS(nest->shape);
        PASS(nest->stage_count);
        PASS(nest->scratch_size);
    }
    for (int i = 0; i < launch->fault_count; i++)
        pass_text(image, &launch->faults[i].message);
}

static void pass_slot(Image *image, PlanSlot *slot)
{
    PASS(slot->kind);
    PASS(slot->size);
    PASS(slot->start);
    PASS(slot->is_read);
    PASS(slot->is_written);
    PASS(slot->first_launch);
    PASS(slot->last_launch);
    if (slot->kind == SLOT_CONSTANT)
        slot->bytes = (char *)pass_constant(image, slot->bytes, slot->size);
    if (slot->kind == SLOT_SIZES)
        PASS_ARRAY(slot->bytes, slot->size);
}

/* Patches are in the order of the fields, and go by their numbers there. */
static void pass_patches(Image *image, LaunchPlan *plan)
{
    PlanFields fields = {0};
    int32_t number = 0;
    launch_plan_list_fields(plan, &fields);
    PASS_LENGTH(&plan->patches);
    FOR_EACH (patch, &plan->patches) {
        while (!image->source && fields.items[number].number != patch->field.number)
            number++;
        PASS(number);
        PASS(patch->place);
        patch->field = fields.items[number];
    }
    vec_free(&fields);
}

void image_pass_plan(Image *image, LaunchPlan *plan)
{
    PASS(plan->workspace_size);
    PASS_LENGTH(&plan->slots);
    FOR_EACH (slot, &plan->slots)
        pass_slot(image, slot);
    PASS_LENGTH(&plan->launches);
    FOR_EACH (launch, &plan->launches)
        pass_launch(image, launch);
    PASS_LENGTH(&plan->outputs);
    FOR_EACH (output, &plan->outputs) {
        PASS(output->slot);
        PASS(output->tensor.ndim);
        PASS(output->tensor.dtype);
        PASS(output->tensor.byte_offset);
        PASS_ARRAY(output->tensor.shape, 2 * output->tensor.ndim);
        output->tensor.strides = output->tensor.shape + output->tensor.ndim;
    }
    PASS(plan->sizing.given_count);
    PASS_VEC(&plan->sizing.table);
    PASS_VEC(&plan->sizing.steps);
    PASS_VEC(&plan->sizing.guards);
    PASS_VEC(&plan->fitted);
    pass_patches(image, plan);
}

void image_pass_program(Image *image, BuiltProgram *program)
{
    pass_text(image, &program->key);
    pass_text(image, &program->ptx);
    PASS(program->cubin.length);
    if (image->source) {
        program->cubin.start = image->source;
        image->source += program->cubin.length;
    } else {
        buffer_append(&image->bytes, program->cubin.start, program->cubin.length);
    }
}

void image_pass_function(Image *image, BuiltFunction *function)
{
    pass_text(image, &function->key);
    pass_text(image, &function->name);
}

bool plan_needs_gather(const LaunchPlan *plan)
{
    FOR_EACH (output, &plan->outputs) {
        if (!is_row_major(&output->tensor))
            return true;
    }
    return false;
}

void image_free(Image *image)
{
    buffer_free(&image->bytes);
    vec_free(&image->constants);
    map_free(&image->places);
}
