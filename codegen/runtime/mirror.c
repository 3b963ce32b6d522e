#include "codegen/runtime/mirror.h"

#include "codegen/cuda/source.h"

enum { ALIGNMENT = 256 };

static size_t reserve(Mirror *mirror, size_t size)
{
    size_t start = mirror->size;
    mirror->size += (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return start;
}

static bool holds(const Reflection *reflection, const Storage *storage)
{
    return (uintptr_t)storage->bytes - (uintptr_t)reflection->bytes < reflection->size;
}

static Reflection *find_reflection(Mirror *mirror, const Storage *storage)
{
    if (holds(&mirror->workspace, storage))
        return &mirror->workspace;
    FOR_EACH (other, &mirror->others) {
        if (other->bytes == storage->bytes)
            return other;
    }
    return NULL;
}

static char *twin_of(const Mirror *mirror, const Reflection *reflection, const char *bytes)
{
    return mirror->block + reflection->start + (bytes - reflection->bytes);
}

static bool is_made(const Kernel *kernel, const Storage *storage)
{
    FOR_EACH (made, &kernel->made) {
        if ((*made)->storage == storage)
            return true;
    }
    return false;
}

static void reflect_buffers(Mirror *mirror, const Kernel *kernel)
{
    FOR_EACH (buffer, &kernel->buffers) {
        const Storage *storage = buffer->storage;
        if (!storage->bytes || storage->read_only)
            continue;
        if (!find_reflection(mirror, storage))
            vec_push(&mirror->others,
                     (Reflection){storage->bytes, storage->size, reserve(mirror, storage->size),
                                  .is_input = !is_made(kernel, storage)});
        find_reflection(mirror, storage)->is_written |= buffer->is_written;
    }
}

static size_t scratch_size(const Launch *launches, int count)
{
    size_t size = 0;
    for (int i = 0; i < count; i++) {
        FOR_EACH (nest, &launches[i].kernel.nests)
            size = nest->routine ? size : MAX(size, cuda_grid(nest).scratch_size);
    }
    return size;
}

static bool grow_block(Mirror *mirror, Diagnostic *diagnostic)
{
    Gpu *gpu = mirror->gpu;
    if (mirror->block && mirror->size <= mirror->capacity)
        return true;
    gpu->release(gpu, mirror->block);
    mirror->block = gpu->allocate(gpu, mirror->size, diagnostic);
    mirror->capacity = mirror->size;
    return mirror->block;
}

static char *upload_constant(Mirror *mirror, const Storage *storage, Diagnostic *diagnostic)
{
    Gpu *gpu = mirror->gpu;
    uintptr_t key[] = {(uintptr_t)storage->bytes, storage->size};
    MapEntry *entry = map_insert(&mirror->constants, key, sizeof key);
    if (!entry->pointer) {
        char *twin = gpu->allocate(gpu, storage->size, diagnostic);
        if (twin && gpu->upload(gpu, twin, storage->bytes, storage->size, diagnostic))
            entry->pointer = twin;
    }
    return (char *)entry->pointer;
}

static bool bind_buffers(Mirror *mirror, Launch *launch, Diagnostic *diagnostic)
{
    for (int i = 0; i < launch->kernel.buffers.count; i++) {
        const KernelBuffer *buffer = &launch->kernel.buffers.items[i];
        const Storage *storage = buffer->storage;
        if (!storage->bytes)
            continue;
        char *twin = storage->read_only
                         ? upload_constant(mirror, storage, diagnostic)
                         : twin_of(mirror, find_reflection(mirror, storage), storage->bytes);
        if (!twin)
            return false;
        launch->arguments.buffers[i] = twin + buffer->byte_offset.value;
    }
    return true;
}

/* The block starts with the fault of each launch. */
bool mirror_bind(Mirror *mirror, Launch *launches, int count, const Storage *workspace,
                 Diagnostic *diagnostic)
{
    Gpu *gpu = mirror->gpu;
    mirror->size = 0;
    mirror->others.count = 0;
    mirror->workspace = (Reflection){0};
    reserve(mirror, sizeof(int32_t) * (size_t)count);
    size_t scratch = reserve(mirror, scratch_size(launches, count));
    if (workspace)
        mirror->workspace =
            (Reflection){workspace->bytes, workspace->size, reserve(mirror, workspace->size)};
    for (int i = 0; i < count; i++)
        reflect_buffers(mirror, &launches[i].kernel);
    if (!grow_block(mirror, diagnostic))
        return false;
    mirror->scratch = mirror->block + scratch;
    bool ok = true;
    FOR_EACH (other, &mirror->others)
        ok = ok && (!other->is_input || gpu->upload(gpu, twin_of(mirror, other, other->bytes),
                                                    other->bytes, other->size, diagnostic));
    for (int i = 0; ok && i < count; i++) {
        launches[i].gpu_fault = (int32_t *)mirror->block + i;
        ok = bind_buffers(mirror, &launches[i], diagnostic);
    }
    return ok;
}

bool mirror_fetch_written(Mirror *mirror, Diagnostic *diagnostic)
{
    Gpu *gpu = mirror->gpu;
    FOR_EACH (other, &mirror->others) {
        if (other->is_written &&
            !gpu->download(gpu, other->bytes, twin_of(mirror, other, other->bytes), other->size,
                           diagnostic))
            return false;
    }
    return true;
}

bool mirror_fetch(Mirror *mirror, const Storage *storage, Diagnostic *diagnostic)
{
    return !holds(&mirror->workspace, storage) ||
           mirror->gpu->download(mirror->gpu, storage->bytes,
                                 twin_of(mirror, &mirror->workspace, storage->bytes), storage->size,
                                 diagnostic);
}

void mirror_free(Mirror *mirror)
{
    map_free(&mirror->constants);
    vec_free(&mirror->others);
}
