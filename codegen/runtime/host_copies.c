#include "codegen/runtime/host_copies.h"

#include "codegen/launch/offload.h"

static bool fetch(HostCopies *copies, IrscopeModel *model, Storage *storage)
{
    size_t size = storage->size;
    HostCopy copy = {storage, storage->bytes, malloc(size)};
    vec_push(copies, copy);
    storage->bytes = memory_allocate_block(size);
    if (!storage->bytes || !copy.before)
        return diagnose(model->diagnostic,
                        "there is not enough memory for a copy of an input of %zu bytes", size);
    if (!offload_copy(&model->machine, copy.before, copy.twin, size, FROM_GPU, model->diagnostic))
        return false;
    memcpy(storage->bytes, copy.before, size);
    return true;
}

bool host_copies_fetch(HostCopies *copies, IrscopeModel *model)
{
    const Arguments *arguments = &model->arguments;
    Map seen = {0};
    bool ok = true;
    for (int i = 0; ok && i < arguments->tensors.count; i++) {
        Storage *storage = arguments->tensors.items[i]->storage;
        if (arguments->are_on_gpu.items[i] && storage->size &&
            !map_insert(&seen, &storage, sizeof(Storage *))->number++)
            ok = fetch(copies, model, storage);
    }
    map_free(&seen);
    return ok;
}

bool host_copies_return(HostCopies *copies, IrscopeModel *model, bool has_run)
{
    bool ok = has_run;
    FOR_EACH (copy, copies) {
        Storage *storage = copy->storage;
        if (ok && memcmp(storage->bytes, copy->before, storage->size) != 0)
            ok = offload_copy(&model->machine, copy->twin, storage->bytes, storage->size, TO_GPU,
                              model->diagnostic);
        free(storage->bytes);
        free(copy->before);
        storage->bytes = copy->twin;
    }
    vec_free(copies);
    return ok;
}
