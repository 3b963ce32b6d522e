#include "codegen/runtime/supply.h"

#include "codegen/runtime/data.h"

static const Tensor *find_given(const Supply *supply, const char *name)
{
    const MapEntry *entry = supply->given ? map_find(supply->given, name, strlen(name)) : NULL;
    return entry ? entry->pointer : NULL;
}

static Storage *make_storage(Supply *supply, const Tensor *model, const char *name,
                             Diagnostic *diagnostic)
{
    Tensor *tensor = tensor_new_like(&supply->arena, model);
    tensor->offset = model->offset;
    if (!heap_provide(&supply->heap, tensor, diagnostic))
        return NULL;
    memset(tensor->storage->bytes, 0, tensor->storage->size); /* strides may leave gaps */
    if (find_given(supply, name)) {
        data_copy(tensor, find_given(supply, name));
    } else if (model->elements) {
        Cursor writer;
        cursor_start(&writer, tensor, tensor);
        for (int64_t i = 0; i < tensor_numel(tensor).value; i++)
            cursor_write(&writer, model->elements[i]);
    } else {
        data_randomise(tensor, supply->seed, name);
        if (!map_insert(&supply->made, name, strlen(name))->number++)
            vec_push(&supply->made_up, arena_copy(&supply->arena, name, strlen(name) + 1));
    }
    tensor->storage->read_only = true;
    return tensor->storage;
}

static bool check_dtype(const Tensor *tensor, const char *name, Diagnostic *diagnostic)
{
    return element_is_supported(tensor->dtype) ||
           diagnose(diagnostic, "'%s' is %s, a dtype that irscope cannot compute with", name,
                    dtype_name(tensor->dtype));
}

static bool refuse_given(const Tensor *given, const Tensor *wanted, const char *name,
                         Diagnostic *diagnostic)
{
    Buffer types = {0};
    data_print_pair(datum_tensor((Tensor *)given), datum_tensor((Tensor *)wanted), &types);
    diagnose(diagnostic, "the tensor '%s' does not fit the call: it%s", name, types.data);
    buffer_free(&types);
    return false;
}

bool supply_tensor(Supply *supply, Tensor *tensor, const char *name, Diagnostic *diagnostic)
{
    if (!check_dtype(tensor, name, diagnostic))
        return false;
    const Tensor *given = find_given(supply, name);
    if (given && (given->dtype != tensor->dtype || !tensor_same_sizes(given, tensor)))
        return refuse_given(given, tensor, name, diagnostic);
    if (given && memcmp(given->strides, tensor->strides, sizeof(Size) * (size_t)given->rank) == 0) {
        tensor->storage = given->storage;
        tensor->offset = given->offset;
        return true;
    }
    if (!given && !tensor->elements && !supply->has_seed)
        return diagnose(
            diagnostic,
            "there is no data for '%s': give it with --tensors, or make it up with --seed", name);
    /* Each subgraph has names of its own, so a name alone does not tell tensors apart. */
    Buffer key = {0};
    buffer_printf(&key, "%s ", name);
    datum_print(datum_tensor(tensor), &key);
    for (int64_t i = 0; tensor->elements && i < tensor_numel(tensor).value; i++)
        buffer_append(&key, &tensor->elements[i].integer.value, sizeof(int64_t));
    MapEntry *entry = map_insert(&supply->made, key.data, key.length);
    buffer_free(&key);
    if (!entry->pointer)
        entry->pointer = make_storage(supply, tensor, name, diagnostic);
    if (entry->pointer)
        tensor->storage = (Storage *)entry->pointer;
    return entry->pointer != NULL;
}

bool supply_argument(Supply *supply, Datum argument, const char *name, Diagnostic *diagnostic)
{
    if (argument.kind == DATUM_TENSOR)
        return argument.tensor->storage->bytes
                   ? check_dtype(argument.tensor, name, diagnostic)
                   : supply_tensor(supply, argument.tensor, name, diagnostic);
    bool ok = true;
    for (int i = 0; ok && datum_has_items(argument) && i < argument.list->count; i++) {
        Buffer item = {0};
        buffer_printf(&item, "%s.%d", name, i);
        ok = supply_argument(supply, argument.list->items[i], item.data, diagnostic);
        buffer_free(&item);
    }
    return ok;
}

void supply_free(Supply *supply)
{
    heap_free(&supply->heap);
    arena_free(&supply->arena);
    map_free(&supply->made);
    vec_free(&supply->made_up);
}
