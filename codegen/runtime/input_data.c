#include "codegen/runtime/input_data.h"

#include "codegen/reference/data.h"

static const Tensor *find_given(const InputData *data, const char *name)
{
    const MapEntry *entry = data->given ? map_find(data->given, name, strlen(name)) : NULL;
    return entry ? entry->pointer : NULL;
}

static Storage *make_storage(InputData *data, const Tensor *model, const char *name,
                             Diagnostic *diagnostic)
{
    Tensor *tensor = tensor_new_like(&data->arena, model);
    tensor->offset = model->offset;
    if (!heap_provide(&data->heap, tensor, diagnostic))
        return NULL;
    memset(tensor->storage->bytes, 0, tensor->storage->size); /* strides may leave gaps */
    if (find_given(data, name)) {
        data_copy(tensor, find_given(data, name));
    } else if (model->elements) {
        Cursor writer = cursor_over(tensor, tensor);
        for (int64_t i = 0; i < tensor_numel(tensor).value; i++)
            cursor_write(&writer, model->elements[i]);
    } else {
        data_randomise(tensor, data->seed, name);
        if (!map_insert(&data->listed, name, strlen(name))->number++)
            vec_push(&data->made_up, arena_copy(&data->arena, name, strlen(name) + 1));
    }
    tensor->storage->read_only = true;
    return tensor->storage;
}

static bool check_dtype(const Tensor *tensor, const char *name, Diagnostic *diagnostic)
{
    return element_is_storable(tensor->dtype) ||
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

bool input_data_tensor(InputData *data, Tensor *tensor, const char *name, Diagnostic *diagnostic)
{
    if (!check_dtype(tensor, name, diagnostic))
        return false;
    const Tensor *given = find_given(data, name);
    if (given && (given->dtype != tensor->dtype || !tensor_same_sizes(given, tensor)))
        return refuse_given(given, tensor, name, diagnostic);
    if (given && memcmp(given->strides, tensor->strides, sizeof(Size) * (size_t)given->rank) == 0) {
        tensor->storage = given->storage;
        tensor->offset = given->offset;
        return true;
    }
    if (!given && !tensor->elements && !data->has_seed)
        return diagnose(
            diagnostic,
            "there is no data for '%s': give it with --tensors, or make it up with --seed", name);
    /* Each subgraph has names of its own, so a name alone does not tell tensors apart. */
    Buffer key = {0};
    buffer_printf(&key, "%s ", name);
    datum_print(datum_tensor(tensor), &key);
    for (int64_t i = 0; tensor->elements && i < tensor_numel(tensor).value; i++)
        buffer_append(&key, &tensor->elements[i].integer.value, sizeof(int64_t));
    MapEntry *entry = map_insert(&data->made, key.data, key.length);
    buffer_free(&key);
    if (!entry->pointer)
        entry->pointer = make_storage(data, tensor, name, diagnostic);
    if (entry->pointer)
        tensor->storage = (Storage *)entry->pointer;
    return entry->pointer != NULL;
}

bool input_data_argument(InputData *data, Datum argument, const char *name, Diagnostic *diagnostic)
{
    if (argument.kind == DATUM_TENSOR)
        return argument.tensor->storage->bytes
                   ? check_dtype(argument.tensor, name, diagnostic)
                   : input_data_tensor(data, argument.tensor, name, diagnostic);
    bool ok = true;
    for (int i = 0; ok && datum_has_items(argument) && i < argument.list->count; i++) {
        Buffer item = {0};
        buffer_printf(&item, "%s.%d", name, i);
        ok = input_data_argument(data, argument.list->items[i], item.data, diagnostic);
        buffer_free(&item);
    }
    return ok;
}

void input_data_free(InputData *data)
{
    heap_free(&data->heap);
    arena_free(&data->arena);
    map_free(&data->made);
    map_free(&data->listed);
    vec_free(&data->made_up);
}
