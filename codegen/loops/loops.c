#include "codegen/loops/loops.h"

void nest_free(Nest *nest)
{
    vec_free(&nest->loops);
    vec_free(&nest->steps);
}

void kernel_free(Kernel *kernel)
{
    FOR_EACH (nest, &kernel->nests)
        nest_free(nest);
    vec_free(&kernel->nests);
    vec_free(&kernel->buffers);
    vec_free(&kernel->parameters);
    vec_free(&kernel->faults);
    vec_free(&kernel->made);
    size_scope_free(&kernel->sizes);
    arena_free(&kernel->arena);
}

typedef struct {
    Kernel *kernel;
    bool all_sizes;
    Map numbers; /* one more than the parameter of each value of the graph */
} Binder;

static void bind_size(Binder *binder, Size *size)
{
    Kernel *kernel = binder->kernel;
    if (binder->all_sizes && !size->expr && size->value > 1)
        size->expr = size_intern(&kernel->sizes, *size);
    if (size->expr && kernel_parameter(kernel, *size) < 0)
        vec_push(&kernel->parameters, (KernelParameter){size->expr, datum_int(size->value)});
}

static void bind_step(Binder *binder, Step *step)
{
    for (int i = 0; i < step->index.count; i++)
        bind_size(binder, &step->index.terms[i].stride);
    bind_size(binder, &step->index.offset);
    if (step->kind != STEP_PARAMETER)
        return;
    MapEntry *entry = map_insert(&binder->numbers, &step->slot, sizeof step->slot);
    if (!entry->number) {
        vec_push(&binder->kernel->parameters, (KernelParameter){NULL, step->number});
        entry->number = binder->kernel->parameters.count;
    }
    step->slot = (int)entry->number - 1;
}

void kernel_bind(Kernel *kernel, bool all_sizes)
{
    Binder binder = {kernel, all_sizes};
    FOR_EACH (nest, &kernel->nests) {
        FOR_EACH (loop, &nest->loops)
            bind_size(&binder, &loop->extent);
        FOR_EACH (step, &nest->steps)
            bind_step(&binder, step);
    }
    map_free(&binder.numbers);
}
