#include "codegen/launch/image.h"

#define PASS(field) image_pass(image, &(field), sizeof(field))
#define ALLOT(items, count) \
    ((items) = image->source ? arena_alloc(arena, sizeof *(items) * (size_t)(count)) : (items))
#define PASS_ARRAY(items, count) \
    image_pass(image, ALLOT(items, count), sizeof *(items) * (size_t)(count))
#define PASS_LENGTH(vec)          \
    do {                          \
        int count = (vec)->count; \
        PASS(count);              \
        vec_extend(vec, count);   \
    } while (0)

void image_pass(Image *image, void *data, size_t size)
{
    if (image->source)
        memcpy(data, image->source->image + image->at, size);
    else
        buffer_append(&image->bytes, data, size);
    image->at += size;
}

/* They are read where they lie, and written once however many plans have them. */
static const char *pass_bytes(Image *image, const char *bytes, size_t size)
{
    size_t start = (image->at + sizeof start) / IMAGE_ALIGNMENT * IMAGE_ALIGNMENT + IMAGE_ALIGNMENT;
    if (!image->source) {
        uintptr_t key[] = {(uintptr_t)bytes, size};
        MapEntry *known = map_insert(&image->constants, key, sizeof key);
        start = (size_t)(known->number = known->number ? known->number : (int64_t)start);
    }
    PASS(start);
    if (start > image->at) {
        if (!image->source) {
            buffer_repeat(&image->bytes, '\0', (int)(start - image->at));
            buffer_append(&image->bytes, bytes, size);
        }
        image->at = start + size;
    }
    return image->source ? image->source->image + start : bytes;
}

static void pass_slice(Image *image, Slice *slice)
{
    PASS(slice->length);
    slice->start = pass_bytes(image, slice->start, slice->length);
}

static void pass_launch(Image *image, Arena *arena, Launch *launch)
{
    image_pass(image, launch, offsetof(Launch, fault_count) + sizeof launch->fault_count);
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
        PASS(nest->is_parallel);
        PASS(nest->is_epilogue);
        PASS(nest->has_vector_rows);
    }
    for (LaunchFault *each = launch->faults; each < launch->faults + launch->fault_count; each++) {
        Slice text = {each->message, each->message ? strlen(each->message) + 1 : 0};
        pass_slice(image, &text);
        each->message = text.start;
        PASS(each->position.line);
        PASS(each->position.column);
    }
}

void image_pass_plan(Image *image, Slice *signature, LaunchPlan *plan)
{
    Arena *arena = &plan->arena;
    pass_slice(image, signature);
    PASS(plan->workspace_size);
    PASS_LENGTH(&plan->slots);
    FOR_EACH (slot, &plan->slots) {
        PASS(slot->kind);
        PASS(slot->size);
        PASS(slot->start);
        PASS(slot->is_result);
        if (slot->kind == SLOT_CONSTANT)
            slot->bytes = (char *)pass_bytes(image, slot->bytes, slot->size);
    }
    PASS_LENGTH(&plan->launches);
    FOR_EACH (launch, &plan->launches)
        pass_launch(image, arena, launch);
    PASS_LENGTH(&plan->outputs);
    FOR_EACH (output, &plan->outputs) {
        PASS(output->slot);
        PASS(output->tensor.device);
        PASS(output->tensor.ndim);
        PASS(output->tensor.dtype);
        PASS(output->tensor.byte_offset);
        PASS_ARRAY(output->tensor.shape, 2 * output->tensor.ndim); /* and the strides */
    }
}
