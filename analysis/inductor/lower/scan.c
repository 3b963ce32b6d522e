/* Scans and sorts. Triton runs them as reductions that store a result for every element. */
#include "analysis/inductor/lower/extern.h"

enum { LONGEST_SORT = 512 };

/* Loops over the other dimensions, and then along this one. */
static LazyLoops loops_along(Lowerer *l, const Lazy *x, int dimension, OperationKind kind)
{
    LazyLoops loops = {kind,
                       x->device,
                       x->dtype,
                       sizes_remove(l, x->sizes, dimension),
                       SIZES(l, x->sizes.items[dimension]),
                       .sizes = x->sizes,
                       .reduction = kind == OPERATION_SCAN ? REDUCE_SCAN : REDUCE_SORT,
                       .source_dtype = x->dtype};
    SizeList at = loop_variables(l, size_list_join(l->scope, loops.ranges, loops.reduction_ranges));
    loops.stores_at =
        sizes_insert(l, size_list_slice(at, 0, at.count - 1), dimension, at.items[at.count - 1]);
    loops.body = lazy_read(l, x, loops.stores_at);
    return loops;
}

/* The values, and if `index_dtype` is given, the places that they came from. */
static bool give_results(Lowerer *l, const LoweringCall *call, LazyLoops loops, int dimension,
                         Dtype index_dtype)
{
    const char *name = loops.kind == OPERATION_SCAN ? "scan" : "sort";
    loops.body = index_dtype ? CALC(l, name, loops.body,
                                    calc_index(l, loops.stores_at.items[dimension], index_dtype))
                             : CALC(l, name, loops.body);
    for (int i = 0; i < call->result_count; i++) {
        loops.result_index = i;
        loops.dtype = i ? index_dtype : loops.dtype;
        Lazy *result = lazy_from_loops(l, loops);
        lazy_store(l, result, STORED_SCAN);
        call->results[i].tensor = i ? lazy_cast(l, result, DTYPE_LONG) : result;
    }
    return true;
}

static bool is_trivial(const Lazy *x, int dimension)
{
    return !x->sizes.count ||
           (device_is_cuda(x->device) && size_known_le(x->sizes.items[dimension], size_of(1)));
}

static bool give_copy(Lowerer *l, const LoweringCall *call, const Lazy *x)
{
    if (call->result_count > 1)
        call->results[1].tensor = lazy_full(l, x->device, DTYPE_LONG, x->sizes, datum_int(0));
    return call_gives(call, lazy_clone(l, x));
}

static bool lower_scan(Lowerer *l, const LoweringCall *call)
{
    const Tensor *expected = call_expected(call, 0);
    Lazy *x = call_tensor(call, 0);
    int dimension = call_dimension(call, 1, x->sizes.count, 0), has_indices = call->row->variant;
    if (!expected || dimension < 0 || call->result_count != 1 + has_indices)
        return false;
    /* Inductor promotes the tensor with the number of the dimension, even for a fallback. */
    LazyValue *arguments;
    LoweringCall promoted = call_copy(l, call, &arguments);
    if (x->dtype == DTYPE_BOOL && !has_indices)
        arguments[0].tensor = x = lazy_cast(l, x, DTYPE_LONG);
    call = &promoted;
    x = lazy_cast(l, x, expected->dtype);
    if (is_trivial(x, dimension))
        return give_copy(l, call, x);
    if (!device_is_cuda(x->device))
        return falls_back(l, call, "it is a scan, which Inductor generates only on a GPU");
    LazyLoops loops = loops_along(l, x, dimension, OPERATION_SCAN);
    loops.is_split_scan = reduction_splits(l, &loops, &loops.hint) > 1;
    if (loops.is_split_scan && has_indices)
        return falls_back(
            l, call,
            "it is long enough to be split, which Inductor cannot do to a scan that gives indices");
    return give_results(l, call, loops, dimension, has_indices ? DTYPE_LONG : DTYPE_UNKNOWN);
}

static bool lower_sort(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    /* One overload has `stable` before the dimension. */
    int dimension = call_dimension(call, call->count > 3 ? 2 : 1, x->sizes.count, -1);
    if (dimension < 0 || call->result_count != 2)
        return false;
    if (is_trivial(x, dimension))
        return give_copy(l, call, x);
    if (!device_is_cuda(x->device))
        return falls_back(l, call, "it sorts, which Inductor generates only on a GPU");
    if (!size_known_le(x->sizes.items[dimension], size_of(LONGEST_SORT)))
        return falls_back(
            l, call, "Inductor generates a sort only if it knows the length to be 512 or less");
    return give_results(l, call, loops_along(l, x, dimension, OPERATION_SORT), dimension,
                        DTYPE_SHORT);
}

const LoweringRow scan_lowerings[] = {
    {"cumsum cumprod logcumsumexp", lower_scan, "Ti"},
    {"cummax cummin", lower_scan, "Ti", .variant = true},
    {"sort", lower_sort, "T"},
    {0},
};
