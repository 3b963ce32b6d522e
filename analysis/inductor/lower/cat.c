/* Concatenation, and padding, which is often one. */
#include "analysis/inductor/lower/cat.h"

#include "analysis/inductor/lower/extern.h"
#include "ir/text/fx.h"

static Lazy *cat_by_choosing(Lowerer *l, const Cat *cat)
{
    SizeList at = loop_variables(l, cat->sizes);
    Size place = at.items[cat->dimension], start = size_of(0);
    const Calc *position = calc_index(l, place, DTYPE_LONG);
    const Calc **masks = ARENA_NEW(l->arena, const Calc *, cat->count),
               **loads = ARENA_NEW(l->arena, const Calc *, cat->count);
    CalcList steps = {0}; /* Inductor makes both bounds of every part, and so counts them */
    for (int i = 0; i < cat->count; i++) {
        const Lazy *x = cat->parts[i].tensor;
        Size end = size_add(start, x->sizes.items[cat->dimension]);
        const Calc *after =
                       CALC(l, "ge", position,
                            i ? calc_index(l, start, DTYPE_LONG) : calc_constant(l, 0, DTYPE_LONG)),
                   *before = CALC(l, "lt", position, calc_index(l, end, DTYPE_LONG));
        masks[i] = i == 0 ? before : i == cat->count - 1 ? after : CALC(l, "and_", after, before);
        Size within = index_identity(size_sub(place, start));
        loads[i] =
            calc_masked(l, masks[i], lazy_read(l, x, sizes_with(l, at, cat->dimension, within)), 0);
        vec_push(&steps, after);
        vec_push(&steps, before);
        vec_push(&steps, loads[i]);
        start = end;
    }
    const Calc *chosen = loads[cat->count - 1];
    for (int i = cat->count - 2; i >= 0; i--)
        chosen = CALC(l, "where", masks[i], loads[i], chosen);
    vec_push(&steps, chosen);
    const Lazy *first = cat->parts[0].tensor;
    Lazy *result = lazy_pointwise(l, first->device, first->dtype, cat->sizes,
                                  calc_tuple(l, steps.items, steps.count));
    vec_free(&steps);
    return result;
}

static bool wants_channels_last(const Lowerer *l, const Cat *cat)
{
    bool any_has_layout = false, any_was = false;
    for (int i = 0; i < cat->count; i++) {
        const Lazy *x = cat->parts[i].tensor;
        Datum eager = value_table_get(l->lowered->values, cat->parts[i].value);
        any_was |= eager.kind == DATUM_TENSOR && tensor_is_channels_last(eager.tensor);
        if (!lazy_has_layout(x))
            continue;
        any_has_layout = true;
        if ((x->strided || lowerer_buffer(l, x->backing->buffer)->layout_kind == LAYOUT_FIXED) &&
            layout_is_channels_last(lazy_layout(l, x)))
            return true;
    }
    return !any_has_layout && any_was && cat->parts[cat->count - 1].value;
}

/* Has the part computed in its place if it may be, else copied there. Gives its buffer. */
static int write_part(Lowerer *l, Lazy *x, const Lazy *place, bool may_move)
{
    bool moves = may_move && !lazy_is_view(x) && buffer_can_move(l, lazy_store(l, x, STORED_CAT));
    int buffer = (moves ? x : lazy_stored_copy(l, x, STORED_CAT))->backing->buffer;
    buffer_place_in(l, buffer, place);
    return buffer;
}

static Lazy *cat_in_place(Lowerer *l, const Cat *cat)
{
    const Lazy *first = cat->parts[0].tensor;
    Tensor *layout = layout_new(l, first->device, first->dtype, cat->sizes);
    if (wants_channels_last(l, cat))
        tensor_set_channels_last(layout);
    else
        layout_pad(l, layout);
    int whole = lowerer_add_buffer(l, -1, LAYOUT_FIXED, layout);
    Lazy *result = lazy_from_buffer(l, whole);

    bool may_move = !l->config.cat_copies_overwritten_inputs || !cat_has_overwritten_input(l, cat);
    IdList buffers = {0}, copies_of_inputs = {0};
    Size start = size_of(0);
    for (int i = 0; i < cat->count; i++) {
        Lazy *x = cat->parts[i].tensor;
        Size end = size_add(start, x->sizes.items[cat->dimension]);
        vec_push(&buffers,
                 write_part(l, x, lazy_slice(l, result, cat->dimension, start, end, size_of(1)),
                            may_move));
        if (lazy_is_stored(x) && lowerer_buffer(l, x->backing->buffer)->kind == BUFFER_INPUT &&
            device_is_cuda(x->device) &&
            (l->config.cat_joins_dynamic_copies || !size_list_product(cat->sizes).expr))
            vec_push(&copies_of_inputs, lowerer_buffer(l, vec_last(&buffers))->operation);
        start = end;
    }
    l->lowered->foreach_group_count += copies_of_inputs.count > 1;
    for (int i = 0; copies_of_inputs.count > 1 && i < copies_of_inputs.count; i++)
        lowerer_operation(l, copies_of_inputs.items[i])->foreach_group =
            l->lowered->foreach_group_count;
    vec_free(&copies_of_inputs);

    int operation = lowerer_add_operation(l, OPERATION_NOTHING, first->device);
    lowerer_operation(l, operation)->inputs = buffers;
    lowerer_adopt_buffer(l, operation, whole);
    lowerer_buffer(l, whole)->reason = STORED_CAT;
    return result;
}

static Lazy *concatenate(Lowerer *l, Cat *cat)
{
    SizeList sizes = cat->parts[0].tensor->sizes;
    Size total = size_of(0);
    for (int i = 0; i < cat->count; i++) {
        SizeList part = cat->parts[i].tensor->sizes;
        if (part.count != sizes.count)
            return NULL;
        total = size_add(total, part.items[cat->dimension]);
    }
    cat->sizes = sizes_with(l, sizes, cat->dimension, total);
    return cat_is_pointwise(l, cat) ? cat_by_choosing(l, cat) : cat_in_place(l, cat);
}

static bool lower_cat(Lowerer *l, const LoweringCall *call)
{
    LazyValue list = call_argument(call, 0);
    NodeId builder = value_node(l->graph, node_input(l->graph, l->node, 0));
    bool is_spelled_out = node_kind(l->graph, builder) == PRIM_LIST_CONSTRUCT &&
                          node_input_count(l->graph, builder) == list.count;
    bool are_cpu_bytes = true;
    Cat cat = {ARENA_NEW(l->arena, CatPart, list.count)};
    Dtype dtype = DTYPE_UNKNOWN;
    for (int i = 0; i < list.count; i++) {
        Lazy *x = list.items[i].tensor;
        are_cpu_bytes &=
            device_is_cpu(x->device) && (x->dtype == DTYPE_BYTE || x->dtype == DTYPE_CHAR);
        if (x->sizes.count == 1 && size_same(x->sizes.items[0], size_of(0)))
            continue; /* torch.tensor([]) joins anything */
        cat.parts[cat.count++] =
            (CatPart){x, is_spelled_out ? node_input(l->graph, builder, i) : 0};
        dtype = dtype_promote(dtype, x->dtype);
    }
    if (are_cpu_bytes)
        return falls_back(l, call, "it joins 8-bit integers on the CPU, which ATen does faster");
    if (cat.count < 2)
        return call_gives(call,
                          lazy_clone(l, cat.count ? cat.parts[0].tensor : list.items[0].tensor));
    cat.dimension = call_dimension(call, 1, cat.parts[0].tensor->sizes.count, 0);
    if (cat.dimension < 0 || !cat.parts[0].tensor->sizes.count)
        return false;
    for (int i = 0; i < cat.count; i++)
        cat.parts[i].tensor = lazy_cast(l, cat.parts[i].tensor, dtype);
    return call_gives(call, concatenate(l, &cat));
}

/* Padding. Its amounts are pairs, from the last dimension back. */

/* The one dimension that grows, and only at its end; or -1. */
static int dimension_extended(SizeList amounts, int rank)
{
    int found = -1;
    for (int i = 0; i < amounts.count; i++) {
        if (size_same(amounts.items[i], size_of(0)))
            continue;
        if (i % 2 == 0 || found >= 0 || amounts.items[i].expr || amounts.items[i].value < 0)
            return -1;
        found = rank - 1 - i / 2;
    }
    return found;
}

/* A matrix that is padded only for a product may have room already, between its aligned rows. */
static Lazy *pad_in_place(Lowerer *l, Lazy *x, SizeList amounts, Datum filling)
{
    NodeId user = value_only_user(l->graph, node_output(l->graph, l->node, 0));
    if (!l->config.inplace_padding || !user || amounts.count != 4 || x->sizes.count != 2 ||
        !fx_is_among(node_op_name(l->graph, user), "aten::mm aten::addmm"))
        return NULL;
    int buffer = lazy_store(l, x, STORED_STRIDES);
    if (lazy_is_view(x) || !l->states.items[buffer].loops)
        return NULL;
    buffer_freeze_layout(l, buffer);
    const Tensor *layout = lazy_layout(l, x);
    Size width = size_add(x->sizes.items[1], amounts.items[1]);
    if (dimension_extended(amounts, 2) != 1 || !size_is_one(layout->strides[1]) ||
        size_hint(layout->strides[0]) < size_hint(width))
        return NULL;
    Lazy *padded = lazy_as_strided(l, x, sizes_with(l, x->sizes, 1, width),
                                   tensor_stride_list(layout), layout->offset),
         *margin = lazy_slice(l, padded, 1, x->sizes.items[1], width, size_of(1));
    lazy_mutate(l, margin, lazy_full(l, x->device, x->dtype, margin->sizes, filling),
                MUTATE_SHARING);
    return padded;
}

static Lazy *pad_by_masking(Lowerer *l, Lazy *x, SizeList amounts, Datum filling)
{
    int rank = x->sizes.count, first = rank - amounts.count / 2;
    SizeList sizes = x->sizes;
    for (int d = first; d < rank; d++) {
        const Size *pair = &amounts.items[2 * (rank - 1 - d)];
        sizes = sizes_with(l, sizes, d, size_add(sizes.items[d], size_add(pair[0], pair[1])));
    }
    SizeList at = loop_variables(l, sizes);
    const Calc *inside = NULL;
    for (int d = first; d < rank; d++) {
        const Size *pair = &amounts.items[2 * (rank - 1 - d)];
        at = sizes_with(l, at, d, size_sub(at.items[d], pair[0]));
        if (!size_same(pair[0], size_of(0)))
            inside = calc_both(l, inside, calc_compare(l, "ge", at.items[d], size_of(0)));
        if (!size_same(pair[1], size_of(0)))
            inside = calc_both(l, inside, calc_compare(l, "lt", at.items[d], x->sizes.items[d]));
    }
    if (!inside)
        return lazy_clone(l, x);
    return lazy_pointwise(l, x->device, x->dtype, sizes,
                          calc_masked(l, inside, lazy_read(l, x, at), datum_real(filling)));
}

static bool lower_pad(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    SizeList amounts = call_integers(l, call, 1);
    Datum filling = datum_is_number(call_datum(call, 2)) ? call_datum(call, 2) : datum_int(0);
    if (amounts.count % 2 || amounts.count > 2 * x->sizes.count || !call->result_count)
        return false;
    Lazy *padded = pad_in_place(l, x, amounts, filling);
    int dimension = dimension_extended(amounts, x->sizes.count);
    if (padded || dimension < 0 || device_is_cpu(x->device))
        return call_gives(call, padded ? padded : pad_by_masking(l, x, amounts, filling));
    Size amount = amounts.items[2 * (x->sizes.count - 1 - dimension) + 1];
    CatPart parts[] = {
        {x, node_input(l->graph, l->node, 0)},
        {lazy_full(l, x->device, x->dtype, sizes_with(l, x->sizes, dimension, amount), filling)}};
    return call_gives(call, concatenate(l, &(Cat){parts, 2, dimension}));
}

/* What Inductor's own patterns leave in a graph for a split and a cat that undo each other. */
static bool lower_cancelled(Lowerer *l, const LoweringCall *call)
{
    (void)l;
    LazyValue input = call_argument(call, 0);
    if (input.tensor)
        return call_gives(call, input.tensor);
    if (call->result_count != 1)
        return false;
    call->results[0] = input;
    return true;
}

/* And for cat(c, c[:, :end]), where c is a cat of the list. */
static bool lower_cat_with_own_slice(Lowerer *l, const LoweringCall *call)
{
    LazyValue list = call_argument(call, 0), one = number_value(datum_int(1));
    const Lazy *first = list.count ? list.items[0].tensor : NULL;
    int64_t end = call_integer(call, 1, -1);
    if (!first || first->sizes.count < 2)
        return false;
    if (end < 0 || (double)end > size_bounds(first->sizes.items[1]).low) {
        LazyValue whole = lazy_value(LAZY_APPLY(l, "aten::cat", list, one));
        list.items = arena_copy(l->arena, &whole, sizeof whole);
        list.count = 1;
    }
    LazyValue *parts = ARENA_NEW(l->arena, LazyValue, list.count + 1);
    memcpy(parts, list.items, sizeof *parts * (size_t)list.count);
    parts[list.count++] = lazy_value(LAZY_APPLY(
        l, "aten::slice", parts[0], one, number_value(datum_int(0)), call_argument(call, 1), one));
    list.items = parts;
    return call_gives(call, LAZY_APPLY(l, "aten::cat", list, one));
}

#define PATTERN(name) "python::torch__inductor_fx_passes_post_grad_" name

const LoweringRow cat_lowerings[] = {
    {PATTERN("splitwithsizes_cat_replace"), lower_cancelled, "T"},
    {PATTERN("cat_splitwithsizes_replace"), lower_cancelled, "L"},
    {PATTERN("cat_slice_cat"), lower_cat_with_own_slice, "Li"},
    {"cat", lower_cat, "L"},
    {"constant_pad_nd", lower_pad, "TI"},
    {0},
};
