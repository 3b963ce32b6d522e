#include "cli/bench/convert.h"

#include "codegen/reference/data.h"
#include "ir/build.h"

typedef struct {
    Graph *graph;
    Dtype dtype;
    Heap *heap;
    Map storages; /* by the old view, since an input is both an argument and a named tensor */
    Diagnostic *diagnostic;
} Conversion;

static bool changes(const Conversion *conversion, Dtype dtype, int rank)
{
    return dtype && dtype != conversion->dtype && dtype_is_floating(dtype) &&
           element_is_supported(dtype) && !(dtype == DTYPE_DOUBLE && rank == 0);
}

static bool convert_bytes(Conversion *conversion, const Tensor *old, Tensor *tensor)
{
    Buffer view = {0};
    buffer_printf(&view, "%p %lld ", (void *)old->storage, (long long)old->offset.value);
    datum_print(datum_tensor((Tensor *)old), &view);
    MapEntry *entry = map_insert(&conversion->storages, view.data, view.length);
    buffer_free(&view);
    if (!entry->pointer) {
        if (!heap_provide(conversion->heap, tensor, conversion->diagnostic))
            return false;
        data_copy(tensor, old);
        tensor->storage->read_only = true;
        entry->pointer = tensor->storage;
    }
    tensor->storage = (Storage *)entry->pointer;
    return true;
}

/* NULL if there is no memory for it. */
static Tensor *convert_tensor(Conversion *conversion, const Tensor *old)
{
    if (!changes(conversion, old->dtype, old->rank))
        return (Tensor *)old;
    Tensor model = *old;
    model.dtype = conversion->dtype;
    Tensor *tensor = tensor_new_like(&conversion->graph->context->arena, &model);
    tensor->requires_grad = old->requires_grad;
    return !old->storage->bytes || convert_bytes(conversion, old, tensor) ? tensor : NULL;
}

static bool convert_data(Conversion *conversion, Datum *data, int count)
{
    for (Datum *datum = data; datum < data + count; datum++) {
        if (datum->kind == DATUM_TENSOR &&
            !(datum->tensor = convert_tensor(conversion, datum->tensor)))
            return false;
        if (datum_has_items(*datum) &&
            !convert_data(conversion, datum->list->items, datum->list->count))
            return false;
    }
    return true;
}

static void convert_types(Conversion *conversion)
{
    FOR_EACH (value, &conversion->graph->values) {
        if (!value->type || value->type->kind != TYPE_TENSOR)
            continue;
        TensorType type = value->type->tensor;
        if (changes(conversion, type.dtype, type.rank)) {
            type.dtype = conversion->dtype;
            value->type = type_tensor(conversion->graph->context, &type);
        }
    }
}

/* A trace records x.to(weight.dtype) as a constant. Its number may serve other nodes as a size. */
static void convert_dtype_argument(Conversion *conversion, NodeId node)
{
    Graph *graph = conversion->graph;
    const Overload *overload = node_overload(graph, node);
    int index = overload ? overload_find(overload, "dtype") : -1;
    int64_t code = 0;
    if (index >= 0 && index < node_input_count(graph, node) &&
        value_constant_int(graph, node_input(graph, node, index), &code) &&
        changes(conversion, dtype_from_code(code), RANK_UNKNOWN))
        node_set_input(graph, node, index,
                       build_int(builder_before(graph, node), dtype_code(conversion->dtype)));
}

bool program_convert(Program *program, Dtype dtype, Heap *heap, Diagnostic *diagnostic)
{
    Conversion conversion = {program->graph, dtype, heap, .diagnostic = diagnostic};
    bool done = true;
    MAP_FOR_EACH (entry, &program->tensors)
        done = done && (entry->pointer = convert_tensor(&conversion, entry->pointer));
    FOR_EACH (call, &program->calls)
        done = done && convert_data(&conversion, (Datum *)call->arguments, call->count);
    convert_types(&conversion);
    FOR_EACH_NODE_DEEP (node, program->graph, program->graph->root, true)
        convert_dtype_argument(&conversion, node);
    graph_name_values(program->graph);
    map_free(&conversion.storages);
    return done;
}
