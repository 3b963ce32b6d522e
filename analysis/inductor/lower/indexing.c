/* Reading and writing at places that other tensors give. */
#include "analysis/inductor/lower/extern.h"
#include "analysis/inductor/lower/internal.h"

/* What self[indices] selects: its sizes, and where each of its elements is in self. */
typedef struct {
    SizeList sizes, at;
} Selection;

static bool is_mask(const Lazy *x)
{
    return x && (x->dtype == DTYPE_BOOL || x->dtype == DTYPE_BYTE);
}

/* NULL stands for a dimension that is taken whole. */
static Lazy **index_tensors(Lowerer *l, LazyValue list)
{
    Lazy **indices = ARENA_NEW(l->arena, Lazy *, list.count + 1);
    for (int i = 0; i < list.count; i++)
        indices[i] = list.items[i].tensor;
    return indices;
}

/* Why generated code cannot follow the indices; or NULL. */
static const char *obstacle(const Lazy *self, Lazy *const *indices, int count)
{
    for (int i = 0; i < count; i++) {
        if (is_mask(indices[i]))
            return "a mask selects its elements, so their number depends on the data";
        if (indices[i] && !device_equal(indices[i]->device, self->device))
            return "its indices are on another device";
    }
    return NULL;
}

/* The indices' own dimensions stand where the first was, or in front if they are apart. */
static bool select_by(Lowerer *l, SizeList whole, Lazy **indices, int count, Selection *selection)
{
    int first = -1, last = -1, given = 0;
    for (int i = 0; i < count; i++) {
        given += indices[i] != NULL;
        first = indices[i] && first < 0 ? i : first;
        last = indices[i] ? i : last;
    }
    if (!given || count > whole.count || !lazy_broadcast(l, indices, count))
        return false;
    SizeList own = indices[first]->sizes, kept = whole;
    for (int i = last; i >= first; i--)
        kept = indices[i] ? sizes_remove(l, kept, i) : kept;
    int start = last - first + 1 == given ? first : 0;
    selection->sizes =
        size_list_join(l->scope, size_list_join(l->scope, size_list_slice(kept, 0, start), own),
                       size_list_slice(kept, start, kept.count));
    if (selection->sizes.count > LAZY_RANK_LIMIT)
        return false;
    SizeList loops = loop_variables(l, selection->sizes),
             inner = size_list_slice(loops, start, start + own.count);
    SizeList at = size_list_join(l->scope, size_list_slice(loops, 0, start),
                                 size_list_slice(loops, start + own.count, loops.count));
    for (int i = first; i <= last; i++) {
        if (indices[i])
            at = sizes_insert(l, at, i,
                              calc_indirect(l, lazy_read(l, indices[i], inner), whole.items[i]));
    }
    selection->at = at;
    return true;
}

static bool lower_index(Lowerer *l, const LoweringCall *call)
{
    bool is_masked = call->row->variant;
    Lazy *self = call_tensor(call, 0), *mask = is_masked ? call_tensor(call, 1) : NULL;
    LazyValue list = call_argument(call, 1 + is_masked);
    Lazy **indices = index_tensors(l, list);
    const char *why = obstacle(self, indices, list.count);
    if (why)
        return falls_back(l, call, why);
    Selection selection;
    if (!select_by(l, self->sizes, indices, list.count, &selection) ||
        (mask && mask->sizes.count != selection.sizes.count))
        return false;
    const Calc *value = lazy_read(l, self, selection.at);
    if (mask) {
        const Calc *holds = lazy_read(l, mask, loop_variables(l, selection.sizes));
        Datum filling = call_datum(call, 3);
        value = calc_masked(l, mask->dtype == DTYPE_BOOL ? holds : calc_cast(l, holds, DTYPE_BOOL),
                            value, datum_is_number(filling) ? datum_real(filling) : 0);
    }
    return call_gives(call, lazy_pointwise(l, self->device, self->dtype, selection.sizes, value));
}

static bool lower_embedding(Lowerer *l, const LoweringCall *call)
{
    Lazy *weight = call_tensor(call, 0), *indices[] = {call_tensor(call, 1)};
    if (call_integer(call, 4, false))
        return falls_back(l, call, "its gradient is sparse");
    Selection selection;
    return select_by(l, weight->sizes, indices, 1, &selection) &&
           call_gives(call, lazy_pointwise(l, weight->device, weight->dtype, selection.sizes,
                                           lazy_read(l, weight, selection.at)));
}

static Lazy *at_least_1d(Lowerer *l, Lazy *x)
{
    return x->sizes.count ? x : lazy_unsqueeze(l, x, 0);
}

/* Each element of `index` replaces one of its own coordinates. */
static SizeList along(Lowerer *l, const Lazy *self, int dimension, const Lazy *index)
{
    return sizes_with(l, loop_variables(l, index->sizes), dimension,
                      calc_indirect(l, lazy_body(l, index), self->sizes.items[dimension]));
}

static bool lower_gather(Lowerer *l, const LoweringCall *call)
{
    Lazy *self = at_least_1d(l, call_tensor(call, 0)), *index = call_tensor(call, 2),
         *places = at_least_1d(l, index);
    int dimension = call_dimension(call, 1, self->sizes.count, 0);
    return dimension >= 0 && places->sizes.count == self->sizes.count &&
           call_gives(call, lazy_pointwise(l, self->device, self->dtype, index->sizes,
                                           lazy_read(l, self, along(l, self, dimension, places))));
}

/* Only Triton has a binary search. The result is stored, as that is too dear to do twice. */
static bool lower_search(Lowerer *l, const LoweringCall *call)
{
    int sorted = call->row->variant;
    Lazy *values = call_tensor(call, !sorted), *sorter = sorted ? NULL : call_tensor(call, 5);
    if (!device_is_cuda(values->device))
        return falls_back(l, call, "it searches, which Inductor generates only on a GPU");
    const Calc *place = lazy_body(l, values);
    place = calc_search(
        l, lazy_as_input(l, call_tensor(call, sorted), STORED_INDEXED)->backing->buffer, place);
    if (sorter)
        place = calc_search(l, lazy_as_input(l, sorter, STORED_INDEXED)->backing->buffer, place);
    Lazy *result =
        lazy_pointwise(l, values->device, call_integer(call, 2, false) ? DTYPE_INT : DTYPE_LONG,
                       values->sizes, place);
    lazy_store(l, result, STORED_SEARCH);
    return call_gives(call, result);
}

/* Writing. The forms that give a new tensor write into a copy. */

enum { INTO_COPY, IN_PLACE };

static Lazy *write_target(Lowerer *l, const LoweringCall *call)
{
    return call->row->variant == IN_PLACE ? call_tensor(call, 0)
                                          : lazy_clone(l, call_tensor(call, 0));
}

static void scatter(Lowerer *l, Lazy *self, Selection selection, const Calc *value, bool adds)
{
    /* An index is loaded even for a dimension of size 1, where the place does not hang on it. */
    value = calc_after_indirects(l, selection.at, value);
    LazyLoops loops = {OPERATION_SCATTER,
                       self->device,
                       self->dtype,
                       selection.sizes,
                       .body = value,
                       .sizes = self->sizes,
                       .stores_at = selection.at,
                       .mode = adds ? STORE_ATOMIC_ADD : STORE_PLAIN};
    lazy_store_into(l, lazy_from_loops(l, loops), self);
}

static bool lacks_atomic_sum(Dtype dtype)
{
    return dtype == DTYPE_LONG || dtype == DTYPE_BOOL;
}

static const char no_atomic_sum[] = "it would need an atomic sum, which its dtype lacks";

/* x[mask] = number needs no indices. */
static bool fill_where(Lowerer *l, Lazy *self, Lazy *mask, Lazy *value, bool adds)
{
    while (mask->sizes.count < self->sizes.count)
        mask = lazy_unsqueeze(l, mask, mask->sizes.count);
    value = lazy_to_device(l, value, self->device);
    if (adds)
        value = LAZY_APPLY(l, "aten::add", lazy_value(self), lazy_value(value));
    value =
        value ? LAZY_APPLY(l, "aten::where", lazy_value(mask), lazy_value(value), lazy_value(self))
              : NULL;
    if (value)
        lazy_mutate(l, self, value, MUTATE_SHARING);
    return value;
}

static bool put(Lowerer *l, Lazy *self, Lazy **indices, int count, Lazy *values, bool adds)
{
    if (count == 1 && is_mask(indices[0]) && size_is_one(size_list_product(values->sizes)))
        return fill_where(l, self, indices[0], values, adds);
    const char *why = obstacle(self, indices, count);
    if (!why && adds && lacks_atomic_sum(self->dtype) &&
        (device_is_cuda(self->device) || !l->config.integer_index_put_on_cpu))
        why = no_atomic_sum;
    if (why) {
        Lazy **inputs = ARENA_NEW(l->arena, Lazy *, count + 2);
        inputs[0] = self;
        inputs[1] = values;
        memcpy(inputs + 2, indices, sizeof(Lazy *) * (size_t)count);
        extern_overwrite(l, "aten::index_put_", inputs, count + 2, why);
        return true;
    }
    values = lazy_cast(l, values, self->dtype);
    Selection selection;
    if (!select_by(l, self->sizes, indices, count, &selection) ||
        !lazy_expands_to(values, selection.sizes))
        return false;
    lazy_store(l, self, STORED_WRITE_TARGET);
    scatter(l, self, selection, lazy_body(l, lazy_spread(l, values, selection.sizes)), adds);
    return true;
}

static bool is_part_of_permutation(const Lowerer *l, const Lazy *index)
{
    int operation = index && lazy_is_view(index) && lazy_is_stored(index)
                        ? lowerer_buffer(l, index->backing->buffer)->operation
                        : -1;
    const char *callee = operation < 0 ? NULL : lowerer_operation(l, operation)->callee;
    return callee && strcmp(callee, "aten::randperm") == 0;
}

static bool lower_put(Lowerer *l, const LoweringCall *call)
{
    Lazy *self = write_target(l, call), *values = call_tensor(call, 2);
    LazyValue list = call_argument(call, 1);
    Lazy **indices = index_tensors(l, list);
    /* Values that read the target could see the writes, unless no place comes twice. */
    bool may_repeat = false;
    for (int i = 0; i < list.count; i++)
        may_repeat |= !is_part_of_permutation(l, indices[i]);
    if (may_repeat && lazy_is_stored(self) && lazy_reads_buffer(l, values, self->backing->buffer))
        lazy_store(l, values, STORED_BEFORE_WRITE);
    return put(l, self, indices, list.count, values, call_integer(call, 3, false)) &&
           call_gives(call, self);
}

/* Adds zero where the mask is off, at an index that is clamped to be harmless. */
static bool lower_masked_put(Lowerer *l, const LoweringCall *call)
{
    Lazy *self = call_tensor(call, 0), *values = call_tensor(call, 3);
    LazyValue list = call_argument(call, 2);
    values = LAZY_APPLY(
        l, "aten::where", call_argument(call, 1), lazy_value(values),
        lazy_value(lazy_full(l, values->device, values->dtype, values->sizes, datum_int(0))));
    if (!values || list.count > self->sizes.count)
        return false;
    Lazy **indices = index_tensors(l, list);
    for (int i = 0; i < list.count; i++) {
        const Lazy *index = indices[i];
        if (!index)
            continue;
        Size size = self->sizes.items[i];
        const Calc *low = calc_number(l, datum_size(size_sub(size_of(0), size)), index->dtype),
                   *high = calc_number(l, datum_size(size_sub(size, size_of(1))), index->dtype);
        indices[i] =
            lazy_pointwise(l, index->device, index->dtype, index->sizes,
                           CALC(l, "maximum", low, CALC(l, "minimum", high, lazy_body(l, index))));
    }
    self = lazy_clone(l, self);
    return put(l, self, indices, list.count, values, true) && call_gives(call, self);
}

static const char *scatter_obstacle(Lowerer *l, const Lazy *self, const Lazy *source,
                                    const char *reduction, bool adds)
{
    if (reduction && !adds)
        return "it scatters with a reduction that is not a sum";
    if (adds ? lacks_atomic_sum(self->dtype)
             : source && device_is_cuda(source->device) && lacks_atomic_sum(source->dtype))
        return adds ? no_atomic_sum
                    : "it scatters int64 or bool, which Inductor leaves to ATen on a GPU";
    if (!adds || !device_is_cpu(self->device) || !l->config.cpp_fallback_scatter_reduce_sum)
        return NULL;
    if (l->config.cpp_threads != 1)
        return "it scatters a sum, which ATen does faster on several threads";
    lowerer_note(
        l,
        "one CPU thread is assumed. With more (--set cpp.threads=8), a scattered sum falls back");
    return NULL;
}

static bool lower_scatter(Lowerer *l, const LoweringCall *call)
{
    Lazy *result = write_target(l, call), *index = call_tensor(call, 2),
         *source = call_tensor(call, 3);
    if (size_same(size_list_product(index->sizes), size_of(0)))
        return call_gives(call, result);
    const char *reduction =
        call_datum(call, 4).kind == DATUM_STRING ? call_datum(call, 4).text : call->row->detail;
    bool adds = reduction && (strcmp(reduction, "sum") == 0 || strcmp(reduction, "add") == 0);
    const char *why = scatter_obstacle(l, result, source, reduction, adds);
    if (why) {
        extern_overwrite(l, reduction ? "aten::scatter_reduce_" : "aten::scatter_",
                         (Lazy *[]){result, index, source}, 3, why);
        return call_gives(call, result);
    }
    Lazy *self = at_least_1d(l, result);
    index = at_least_1d(l, index);
    source = source ? at_least_1d(l, source) : NULL;
    int rank = self->sizes.count, dimension = call_dimension(call, 1, rank, 0);
    if (dimension < 0 || index->sizes.count != rank || (source && source->sizes.count != rank))
        return false;
    lazy_store(l, self, STORED_WRITE_TARGET);
    Selection selection = {index->sizes, along(l, self, dimension, index)};
    const Calc *value = source ? lazy_read(l, source, loop_variables(l, index->sizes))
                               : calc_number(l, call_datum(call, 3), self->dtype);
    if (!call_integer(call, 5, true))
        scatter(l, self, selection, calc_constant(l, 0, self->dtype), false);
    scatter(l, self, selection, value, adds);
    return call_gives(call, result);
}

const LoweringRow indexing_lowerings[] = {
    {"index _unsafe_index", lower_index, "T."},
    {"_unsafe_masked_index", lower_index, "TT.", .variant = true},
    {"embedding", lower_embedding, "TT"},
    {"gather", lower_gather, "TiT"},
    {"searchsorted", lower_search, "TT", .variant = 0},
    {"bucketize", lower_search, "TT", .variant = 1},
    {"index_put _unsafe_index_put", lower_put, "T.T", .variant = INTO_COPY},
    {"index_put_ _unsafe_index_put_ prims::_unsafe_index_put_", lower_put, "T.T",
     .variant = IN_PLACE},
    {"_unsafe_masked_index_put_accumulate", lower_masked_put, "TT.T"},
    {"scatter scatter_reduce", lower_scatter, "TiTx", .variant = INTO_COPY},
    {"scatter_ scatter_reduce_", lower_scatter, "TiTx", .variant = IN_PLACE},
    {"scatter_add", lower_scatter, "TiTT", .variant = INTO_COPY, .detail = "sum"},
    {"scatter_add_", lower_scatter, "TiTT", .variant = IN_PLACE, .detail = "sum"},
    {0},
};
