#include "codegen/symbols.h"

#include "analysis/weights.h"

bool settings_leave_sizes_open(const Settings *settings, int level)
{
    bool is_dynamic = false;
    if (settings_executor(settings) != EXECUTOR_PROFILING)
        return settings->dynamic != NO;
    return !strategy_has_level(&settings->fusion_strategy, level, &is_dynamic) || is_dynamic;
}

/* A stride that steps over a whole inner dimension stays that product, so that loops still merge.
 */
static Size open_stride(SizeScope *scope, const Tensor *given, const Tensor *opened, int dim)
{
    int64_t stride = given->strides[dim].value;
    for (int d = 0; stride > 1 && d < given->rank; d++) {
        if (given->sizes[d].value > 1 && given->sizes[d].value * given->strides[d].value == stride)
            return size_mul(opened->sizes[d], open_stride(scope, given, opened, d));
    }
    return stride > 1 ? size_new_symbol(scope, stride) : size_of(stride);
}

static Datum with_symbols(Arena *arena, SizeScope *scope, Datum given)
{
    Datum opened = datum_copy(arena, given);
    for (int i = 0; datum_has_items(opened) && i < opened.list->count; i++)
        opened.list->items[i] = with_symbols(arena, scope, opened.list->items[i]);
    if (given.kind == DATUM_INT)
        return datum_size(size_new_symbol(scope, given.integer.value));
    if (given.kind != DATUM_TENSOR)
        return opened;
    Tensor *tensor = opened.tensor;
    tensor->sizes = ARENA_NEW(arena, Size, tensor->rank);
    tensor->strides = ARENA_NEW(arena, Size, tensor->rank);
    for (int d = 0; d < tensor->rank; d++) {
        /* The channels of images are few and seldom change, and schedules gain by knowing them. */
        bool is_channels = d == 1 && tensor->rank >= 4;
        tensor->sizes[d] = is_channels ? given.tensor->sizes[d]
                                       : size_new_symbol(scope, given.tensor->sizes[d].value);
    }
    for (int d = 0; d < tensor->rank; d++)
        tensor->strides[d] = open_stride(scope, given.tensor, tensor, d);
    return opened;
}

const Datum *call_with_symbols(Arena *arena, SizeScope *scope, const Graph *graph,
                               const Datum *arguments)
{
    int count = block_parameter_count(graph, graph->root);
    Datum *opened = ARENA_NEW(arena, Datum, count);
    for (int i = 0; i < count; i++)
        opened[i] = input_is_weight(graph, block_parameter(graph, graph->root, i))
                        ? arguments[i]
                        : with_symbols(arena, scope, arguments[i]);
    return opened;
}
