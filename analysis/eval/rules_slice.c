/* Views of a part of a tensor. */
#include "analysis/eval/view.h"

static Tensor *view_narrow(Arena *arena, const Tensor *base, int dim, Size start, Size length)
{
    Tensor *view = view_copy(arena, base);
    view->offset = size_add(base->offset, size_mul(start, base->strides[dim]));
    view->sizes[dim] = length;
    return view;
}

static Tensor *view_select(Arena *arena, const Tensor *base, int dim, Size index)
{
    Tensor *view = view_without(arena, base, UINT64_C(1) << dim);
    view->offset = size_add(base->offset, size_mul(index, base->strides[dim]));
    return view;
}

static Size from_the_front(Size index, Size size)
{
    return size_lt(index, size_of(0)) ? size_add(index, size) : index;
}

bool rule_select(RuleCall *call)
{
    const Tensor *self = call->self;
    int dim = call_dim(call, "dim", self->rank);
    if (dim < 0)
        return false;
    /* Which one is taken changes no shape. Only real data needs the true offset. */
    bool any_will_do = !call_argument(call, "index").kind && !call->evaluator->exact;
    Size given = any_will_do ? size_of(0) : call_size(call, "index", size_of(0));
    Size index = from_the_front(given, self->sizes[dim]);
    if (size_lt(index, size_of(0)) || !size_lt(index, self->sizes[dim]))
        return call_refuse(call, "index %lld is out of range in dimension %d",
                           (long long)given.value, dim);
    if (any_will_do)
        call->self = view_copy(call->arena, self); /* which has no elements to pass on */
    return call_return_tensor(call, view_select(call->arena, self, dim, index));
}

static Size clamp_index(Size index, Size size)
{
    if (!index.expr && (index.value == 0 || index.value == INT64_MAX))
        return index.value ? size : index;
    index = from_the_front(index, size);
    return size_lt(index, size_of(0)) ? size_of(0) : size_le(index, size) ? index : size;
}

bool rule_slice(RuleCall *call)
{
    const Tensor *self = call->self;
    int dim = call_dim(call, "dim", self->rank);
    Size stride = call_size(call, "step", size_of(1));
    if (dim < 0 || stride.value <= 0)
        return call_refuse(call, "the step must be positive");
    Size size = self->sizes[dim];
    Size start = clamp_index(call_size(call, "start", size_of(0)), size);
    Size end = clamp_index(call_size(call, "end", size_of(INT64_MAX)), size);
    bool is_empty = start.value != 0 && size_lt(end, start);
    Size length = is_empty ? size_of(0) : size_sub(end, start);
    if (!size_is(stride, 1))
        length = size_add(size_floor_div(size_sub(length, size_of(1)), stride), size_of(1));
    Tensor *view = view_narrow(call->arena, self, dim, start, length);
    view->strides[dim] = size_mul(view->strides[dim], stride);
    return call_return_tensor(call, view);
}

bool rule_narrow(RuleCall *call)
{
    const Tensor *self = call->self;
    int dim = call_dim(call, "dim", self->rank);
    if (dim < 0)
        return false;
    Size start = from_the_front(call_size(call, "start", size_of(0)), self->sizes[dim]);
    Size length = call_size(call, "length", size_of(0));
    if (size_lt(start, size_of(0)) || length.value < 0 ||
        !size_le(start, size_sub(self->sizes[dim], length)))
        return call_refuse(call, "the range does not lie within dimension %d", dim);
    return call_return_tensor(call, view_narrow(call->arena, self, dim, start, length));
}

/* `count` pieces of `length`, the last of which takes what is left. */
static bool return_pieces(RuleCall *call, int dim, Size length, int64_t count)
{
    if (!call_afford(call, count))
        return false;
    Datum pieces = datum_new_list(call->arena, DATUM_LIST, (int)count);
    for (int i = 0; i < count; i++) {
        Size start = size_mul(length, size_of(i));
        Size own = i == count - 1 ? size_sub(call->self->sizes[dim], start) : length;
        pieces.list->items[i] = datum_tensor(view_narrow(call->arena, call->self, dim, start, own));
    }
    return call_return(call, pieces);
}

bool rule_chunk(RuleCall *call)
{
    int dim = call_dim(call, "dim", call->self->rank);
    int64_t chunks = call_int(call, "chunks", 1);
    if (dim < 0 || chunks <= 0)
        return call_refuse(call, "the number of chunks must be positive");
    Size size = call->self->sizes[dim], length = size_ceil_div(size, size_of(chunks));
    return return_pieces(call, dim, length,
                         size.value ? size_fix(size_ceil_div(size, length)) : chunks);
}

static bool split_by_sizes(RuleCall *call, int dim, const DatumList *lengths)
{
    if (!call_afford(call, lengths->count))
        return false;
    Datum pieces = datum_new_list(call->arena, DATUM_LIST, lengths->count);
    Size start = size_of(0);
    for (int i = 0; i < lengths->count; i++) {
        if (lengths->items[i].kind != DATUM_INT)
            return call_give_up(call);
        Size length = lengths->items[i].integer;
        pieces.list->items[i] =
            datum_tensor(view_narrow(call->arena, call->self, dim, start, length));
        start = size_add(start, length);
    }
    return call_match(call, start, call->self->sizes[dim], "sum of the parts and the whole") &&
           call_return(call, pieces);
}

bool rule_split(RuleCall *call)
{
    int dim = call_dim(call, "dim", call->self->rank);
    Datum lengths = call_argument(call, call_name_at(call, 1));
    if (dim < 0)
        return false;
    if (lengths.kind == DATUM_LIST)
        return split_by_sizes(call, dim, lengths.list);
    Size size = call->self->sizes[dim], length = call_size(call, call_name_at(call, 1), size_of(1));
    if (length.value < (size.value > 0))
        return call_refuse(call, "the size of a part must be positive");
    return return_pieces(call, dim, length,
                         size_le(size, length) ? 1 : size_fix(size_ceil_div(size, length)));
}

/* Where piece `index` ends: at a given place, or so that the first pieces share the remainder. */
static Size section_end(RuleCall *call, Datum sections, int index, Size size)
{
    if (sections.kind == DATUM_LIST) {
        Datum end = index < sections.list->count ? sections.list->items[index] : datum_size(size);
        call->blind |= end.kind != DATUM_INT;
        return end.kind == DATUM_INT ? clamp_index(end.integer, size) : size;
    }
    Size done = size_of(index + 1);
    return size_add(size_mul(size_floor_div(size, sections.integer), done),
                    size_min(size_mod(size, sections.integer), done));
}

bool rule_tensor_split(RuleCall *call)
{
    int dim = call_dim(call, "dim", call->self->rank);
    Datum sections = call->arguments[1];
    int64_t count =
        sections.kind == DATUM_LIST ? sections.list->count + 1 : call_int(call, "sections", 1);
    if (dim < 0 || count <= 0 || call->blind || !call_afford(call, count))
        return call_refuse(call, "the number of sections must be positive");
    Datum pieces = datum_new_list(call->arena, DATUM_LIST, (int)count);
    Size start = size_of(0);
    for (int i = 0; i < count; i++) {
        Size end = section_end(call, sections, i, call->self->sizes[dim]);
        Size length = size_lt(end, start) ? size_of(0) : size_sub(end, start);
        pieces.list->items[i] =
            datum_tensor(view_narrow(call->arena, call->self, dim, start, length));
        start = end;
    }
    return call_return(call, pieces);
}

bool rule_unbind(RuleCall *call)
{
    const Tensor *self = call->self;
    int dim = call_dim(call, "dim", self->rank);
    if (dim < 0 || !call_afford(call, size_fix(self->sizes[dim])))
        return false;
    Datum slices = datum_new_list(call->arena, DATUM_LIST, (int)self->sizes[dim].value);
    for (int i = 0; i < slices.list->count; i++)
        slices.list->items[i] = datum_tensor(view_select(call->arena, self, dim, size_of(i)));
    return call_return(call, slices);
}

static Tensor *with_last(Arena *arena, const Tensor *base, Size size, Size stride)
{
    Tensor *view = view_unsqueeze(arena, base, base->rank);
    view->sizes[base->rank] = size;
    view->strides[base->rank] = stride;
    return view;
}

bool rule_unfold(RuleCall *call)
{
    const Tensor *self = call->self;
    int dim = call_dim(call, "dimension", self->rank);
    Size size = call_size(call, "size", size_of(1)), stride = call_size(call, "step", size_of(1));
    if (dim < 0 || stride.value <= 0 || !size_le(size, self->sizes[dim]))
        return call_refuse(call, "the windows do not fit");
    Tensor *view = with_last(call->arena, self, size, self->strides[dim]);
    view->sizes[dim] =
        size_add(size_floor_div(size_sub(self->sizes[dim], size), stride), size_of(1));
    view->strides[dim] = size_mul(self->strides[dim], stride);
    return call_return_tensor(call, view);
}

bool rule_diagonal(RuleCall *call)
{
    const Tensor *self = call->self;
    int a = call_dim(call, "dim1", self->rank), b = call_dim(call, "dim2", self->rank);
    if (a < 0 || b < 0 || a == b)
        return call_refuse(call, "it needs two different dimensions");
    int64_t offset = call_int(call, "offset", 0);
    int shifted = offset >= 0 ? b : a, other = offset >= 0 ? a : b;
    Size shift = offset >= 0 ? size_of(offset) : size_sub(size_of(0), size_of(offset));
    Size length =
        size_max(size_of(0), size_min(self->sizes[other], size_sub(self->sizes[shifted], shift)));
    const Tensor *rest = view_without(call->arena, self, UINT64_C(1) << a | UINT64_C(1) << b);
    Tensor *view =
        with_last(call->arena, rest, length, size_add(self->strides[a], self->strides[b]));
    if (length.value)
        view->offset = size_add(view->offset, size_mul(shift, self->strides[shifted]));
    return call_return_tensor(call, view);
}

bool rule_as_strided(RuleCall *call)
{
    Shape sizes = call_sizes(call, "size"), strides = call_sizes(call, "stride");
    if (!call_match(call, size_of(sizes.rank), size_of(strides.rank),
                    "numbers of sizes and strides"))
        return false;
    Tensor *view = tensor_new_view(call->arena, call->self, sizes.rank);
    memcpy(view->sizes, sizes.sizes, sizeof(Size) * (size_t)sizes.rank);
    memcpy(view->strides, strides.sizes, sizeof(Size) * (size_t)sizes.rank);
    view->offset = call_size(call, "storage_offset", view->offset);
    if (view->offset.value < 0)
        return call_refuse(call, "the offset is negative");
    return call_return_tensor(call, view);
}
