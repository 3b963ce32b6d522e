/* A view of a stored tensor has strides, and settles its base's. Any other has coordinates. */
#include "analysis/eval/layout.h"
#include "analysis/inductor/lower/internal.h"

static Lazy *view_of(Lowerer *l, const Lazy *x, SizeList sizes)
{
    Lazy *view = arena_copy(l->arena, x, sizeof *x);
    view->sizes = size_list_copy(l->scope, sizes.items, sizes.count);
    view->lineage = lineage_new(l, l->node, x->lineage, NULL);
    return view;
}

Lazy *lazy_strided(Lowerer *l, const Lazy *stored, const Tensor *layout)
{
    Lazy *view = view_of(l, stored, tensor_size_list(layout));
    view->dtype = layout->dtype;
    view->strided = layout;
    view->coordinates = NULL;
    return view;
}

Lazy *lazy_reindex(Lowerer *l, const Lazy *x, SizeList sizes, SizeList coordinates)
{
    Lazy *view = view_of(l, x, sizes);
    coordinates = x->coordinates ? sizes_substitute(l, *x->coordinates, coordinates)
                                 : size_list_copy(l->scope, coordinates.items, coordinates.count);
    view->coordinates = arena_copy(l->arena, &coordinates, sizeof coordinates);
    return view;
}

/* For a view that moves by a fixed step along each dimension. */
static Lazy *affine_view(Lowerer *l, Lazy *x, SizeList sizes, SizeList coordinates)
{
    if (!lazy_has_layout(x))
        return lazy_reindex(l, x, sizes, coordinates);
    const Tensor *base = lazy_decide_layout(l, x);
    Size index = size_add(base->offset, index_dot(coordinates, tensor_stride_list(base)));
    Tensor *layout = layout_new(l, x->device, x->dtype, sizes);
    layout->offset = index_offset(index);
    for (int d = 0; d < sizes.count; d++)
        layout->strides[d] = index_stride(index, d);
    return lazy_strided(l, x, layout);
}

/* Matches runs of old and new dimensions from the innermost out. False where two runs overlap. */
static bool match_dimensions(SizeList old_sizes, SizeList sizes, SizeList at, Size *coordinates)
{
    int old = old_sizes.count - 1, new = sizes.count - 1;
    while (old >= 0) {
        Size wanted = old_sizes.items[old];
        if (size_is_one(wanted) || new < 0) {
            coordinates[old--] = size_of(0);
            continue;
        }
        Size have = sizes.items[new], index = at.items[new --];
        if (size_is_one(have))
            continue;
        if (have.value <= wanted.value) {
            for (; have.value < wanted.value && new >= 0; new --) {
                index = size_add(size_mul(at.items[new], have), index);
                have = size_mul(have, sizes.items[new]);
            }
            coordinates[old--] = index;
        } else {
            for (wanted = size_of(1); wanted.value < have.value && old >= 0; old--) {
                coordinates[old] = index_modular(index, wanted, old_sizes.items[old]);
                wanted = size_mul(wanted, old_sizes.items[old]);
            }
        }
        if (have.value != wanted.value)
            return false;
    }
    return true;
}

SizeList reshape_coordinates(Lowerer *l, SizeList old_sizes, SizeList sizes, SizeList at)
{
    Size *coordinates = ARENA_NEW(l->arena, Size, old_sizes.count);
    Size numel = size_list_product(old_sizes), flat = size_of(0);
    if (numel.value && !match_dimensions(old_sizes, sizes, at, coordinates)) {
        match_dimensions((SizeList){&numel, 1}, sizes, at, &flat);
        match_dimensions(old_sizes, (SizeList){&numel, 1}, (SizeList){&flat, 1}, coordinates);
    }
    return (SizeList){coordinates, old_sizes.count};
}

Lazy *lazy_reshape(Lowerer *l, Lazy *x, SizeList sizes)
{
    if (size_list_same(x->sizes, sizes))
        return x;
    if (lazy_has_layout(x) && size_list_product(sizes).value) {
        Tensor *layout = layout_new(l, x->device, x->dtype, sizes);
        bool is_contiguous = layout_is_contiguous(lazy_layout(l, x));
        if (is_contiguous)
            x = lazy_require_contiguous(l, x, STORED_STRIDES);
        const Tensor *base = lazy_decide_layout(l, x);
        layout->offset = base->offset;
        if (is_contiguous || layout_as_view(base, layout))
            return lazy_strided(l, x, layout);
    }
    SizeList at = index_variables(l->scope, 0, sizes.count);
    return lazy_reindex(l, x, sizes, reshape_coordinates(l, x->sizes, sizes, at));
}

Lazy *lazy_permute(Lowerer *l, Lazy *x, const int *dimensions)
{
    int rank = x->sizes.count;
    Size sizes[RANK_LIMIT], coordinates[RANK_LIMIT];
    for (int d = 0; d < rank; d++) {
        sizes[d] = x->sizes.items[dimensions[d]];
        coordinates[dimensions[d]] = index_variable(l->scope, d);
    }
    return affine_view(l, x, (SizeList){sizes, rank}, (SizeList){coordinates, rank});
}

Lazy *lazy_expand_as_written(Lowerer *l, Lazy *x, SizeList sizes, SizeList written)
{
    if (size_list_same(x->sizes, written))
        return x;
    int64_t numel = size_hint(size_list_product(x->sizes));
    if (numel > 0)
        lazy_mark_reuse(l, x, size_hint(size_list_product(written)) / numel, true);
    Size coordinates[RANK_LIMIT];
    for (int d = 0; d < x->sizes.count; d++) {
        coordinates[d] = size_is_one(x->sizes.items[d])
                             ? size_of(0)
                             : index_variable(l->scope, d + sizes.count - x->sizes.count);
    }
    return affine_view(l, x, sizes, (SizeList){coordinates, x->sizes.count});
}

Lazy *lazy_expand(Lowerer *l, Lazy *x, SizeList sizes)
{
    return lazy_expand_as_written(l, x, sizes, sizes);
}

Lazy *lazy_spread(Lowerer *l, Lazy *x, SizeList sizes)
{
    int64_t numel = size_hint(size_list_product(x->sizes));
    if (numel > 0 && l->config.scatters_store_their_sources)
        lazy_mark_reuse(l, x, size_hint(size_list_product(sizes)) / numel, false);
    return lazy_expand(l, x, sizes);
}

Lazy *lazy_slice(Lowerer *l, Lazy *x, int dimension, Size start, Size end, Size step)
{
    if (size_same(start, size_of(0)) && size_is_one(step) &&
        size_known_le(x->sizes.items[dimension], end))
        return x;
    Size length = index_floor_div(size_add(size_sub(end, start), size_sub(step, size_of(1))), step);
    SizeList at = index_variables(l->scope, 0, x->sizes.count);
    return affine_view(
        l, x, sizes_with(l, x->sizes, dimension, length),
        sizes_with(l, at, dimension, size_add(size_mul(at.items[dimension], step), start)));
}

Lazy *lazy_select(Lowerer *l, Lazy *x, int dimension, Size index)
{
    Lazy *slice = lazy_slice(l, x, dimension, index, size_add(index, size_of(1)), size_of(1));
    return lazy_reshape(l, slice, sizes_remove(l, x->sizes, dimension));
}

Lazy *lazy_unsqueeze(Lowerer *l, Lazy *x, int dimension)
{
    return lazy_reshape(l, x, sizes_insert(l, x->sizes, dimension, size_of(1)));
}

Lazy *lazy_diagonal(Lowerer *l, Lazy *x, int64_t offset, int first, int second)
{
    int rank = x->sizes.count, kept = 0;
    Size sizes[RANK_LIMIT], coordinates[RANK_LIMIT];
    for (int d = 0; d < rank; d++) {
        if (d != first && d != second) {
            coordinates[d] = index_variable(l->scope, kept);
            sizes[kept++] = x->sizes.items[d];
        }
    }
    Size below = size_sub(size_of(0), size_of(MIN(offset, 0))), above = size_of(MAX(offset, 0));
    Size rows = size_sub(x->sizes.items[first], below);
    Size columns = size_sub(x->sizes.items[second], above);
    sizes[kept] = MIN(rows.value, columns.value) < 0 ? size_of(0)
                  : rows.value <= columns.value      ? rows
                                                     : columns;
    coordinates[first] = size_add(index_variable(l->scope, kept), below);
    coordinates[second] = size_add(index_variable(l->scope, kept), above);
    return lazy_reindex(l, x, (SizeList){sizes, kept + 1}, (SizeList){coordinates, rank});
}

Lazy *lazy_as_strided(Lowerer *l, Lazy *x, SizeList sizes, SizeList strides, Size offset)
{
    buffer_decide_layout(l, lazy_store(l, x, STORED_STRIDES));
    Tensor *layout = layout_new(l, x->device, x->dtype, sizes);
    layout->offset = offset;
    for (int d = 0; d < sizes.count; d++)
        layout->strides[d] = strides.items[d];
    return lazy_strided(l, x, layout);
}

static Size slice_bound(Datum bound, Size size, Size least, Size otherwise)
{
    if (bound.kind != DATUM_INT)
        return otherwise;
    Size place = bound.integer.value < 0 ? size_add(bound.integer, size) : bound.integer;
    return place.value < least.value ? least : place.value > size.value ? size : place;
}

void slice_bounds(Size size, Datum from, Datum to, Size *start, Size *end)
{
    *start = slice_bound(from, size, size_of(0), size_of(0));
    *end = slice_bound(to, size, *start, size);
}

bool lazy_broadcast(Lowerer *l, Lazy **tensors, int count)
{
    int rank = 0;
    for (int i = 0; i < count; i++)
        rank = MAX(rank, tensors[i] ? tensors[i]->sizes.count : 0);
    Size sizes[RANK_LIMIT];
    for (int d = 0; d < rank; d++) {
        sizes[d] = size_of(1);
        for (int i = 0; i < count; i++) {
            int own = tensors[i] ? d - rank + tensors[i]->sizes.count : -1;
            if (own < 0 || size_is_one(tensors[i]->sizes.items[own]))
                continue;
            Size size = tensors[i]->sizes.items[own];
            if (!size_is_one(sizes[d]) && size.value != sizes[d].value)
                return false;
            if (size_is_one(sizes[d]) || !size.expr)
                sizes[d] = size;
        }
    }
    for (int i = 0; i < count; i++) {
        bool grows = tensors[i] && tensors[i]->sizes.count < rank;
        for (int d = 0; tensors[i] && !grows && d < rank; d++)
            grows = size_is_one(tensors[i]->sizes.items[d]) && !size_is_one(sizes[d]);
        if (grows)
            tensors[i] = lazy_expand(l, tensors[i], (SizeList){sizes, rank});
    }
    return true;
}
