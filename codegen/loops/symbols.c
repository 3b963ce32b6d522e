#include "codegen/loops/symbols.h"

#include "analysis/graph/weights.h"

bool settings_leave_sizes_open(const Settings *settings, int level)
{
    bool is_dynamic = false;
    if (settings_executor(settings) != EXECUTOR_PROFILING)
        return settings->dynamic != NO;
    return !strategy_has_level(&settings->fusion_strategy, level, &is_dynamic) || is_dynamic;
}

static Size open_size(SizeScope *scope, int64_t value)
{
    return size_new_symbol(scope, value, value > 1 ? AT_LEAST(2) : ANY_NUMBER);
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
    return stride > 1 ? open_size(scope, stride) : size_of(stride);
}

typedef struct {
    Arena *arena;
    SizeScope *scope;
    bool batch_only;
    int64_t batch; /* the first size of the first tensor that has one; zero until then */
} Opening;

static bool opens(Opening *opening, const Tensor *tensor, int dim)
{
    opening->batch = opening->batch ? opening->batch : tensor->sizes[0].value;
    if (opening->batch_only)
        return dim == 0 && tensor->sizes[0].value == opening->batch;
    /* The channels of images are few and seldom change, and schedules gain by knowing them. */
    return dim != 1 || tensor->rank < 4;
}

static Datum with_symbols(Opening *opening, Datum given)
{
    Arena *arena = opening->arena;
    SizeScope *scope = opening->scope;
    Datum opened = datum_copy(arena, given);
    for (int i = 0; datum_has_items(opened) && i < opened.list->count; i++)
        opened.list->items[i] = with_symbols(opening, opened.list->items[i]);
    if (given.kind == DATUM_INT && !opening->batch_only)
        return datum_size(open_size(scope, given.integer.value));
    if (given.kind != DATUM_TENSOR)
        return opened;
    Tensor *tensor = opened.tensor;
    tensor->sizes = ARENA_NEW(arena, Size, tensor->rank);
    tensor->strides = ARENA_NEW(arena, Size, tensor->rank);
    for (int d = 0; d < tensor->rank; d++)
        tensor->sizes[d] = opens(opening, given.tensor, d)
                               ? open_size(scope, given.tensor->sizes[d].value)
                               : given.tensor->sizes[d];
    for (int d = 0; d < tensor->rank; d++)
        tensor->strides[d] = open_stride(scope, given.tensor, tensor, d);
    return opened;
}

const Datum *call_with_symbols(Arena *arena, SizeScope *scope, const Graph *graph,
                               const Datum *arguments, bool batch_only)
{
    Opening opening = {arena, scope, batch_only};
    int count = block_parameter_count(graph, graph->root);
    Datum *opened = ARENA_NEW(arena, Datum, count);
    for (int i = 0; i < count; i++)
        opened[i] = input_is_weight(graph, block_parameter(graph, graph->root, i))
                        ? arguments[i]
                        : with_symbols(&opening, arguments[i]);
    return opened;
}
