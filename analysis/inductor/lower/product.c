/* Matrix products and attention, which a library computes from inputs that lie as it likes. */
#include "analysis/inductor/lower/extern.h"

/* A library takes any matrix that has a stride of 1. */
static Lazy *as_operand(Lowerer *l, Lazy *x)
{
    return demand_unit_stride(l, NULL, 0, lazy_value(lazy_as_input(l, x, STORED_CALL_INPUT)));
}

static bool are_multipliable(const Lazy *a, const Lazy *b, int rank)
{
    return a->sizes.count == rank && b->sizes.count == rank &&
           size_hint(a->sizes.items[rank - 1]) == size_hint(b->sizes.items[rank - 2]);
}

static SizeList product_sizes(Lowerer *l, const Lazy *a, const Lazy *b)
{
    int last = a->sizes.count - 1;
    return sizes_with(l, a->sizes, last, b->sizes.items[last]);
}

static Dtype result_dtype(const LoweringCall *call, const Lazy *a)
{
    return call_expected(call, 0) ? call_expected(call, 0)->dtype : a->dtype;
}

/* A product too thin for a library is a broadcast multiplication and a sum. */
static bool multiply_in_loops(Lowerer *l, const LoweringCall *call, Lazy *a, Lazy *b)
{
    int rank = a->sizes.count;
    Lazy *terms = LAZY_APPLY(l, "aten::mul", lazy_value(lazy_unsqueeze(l, a, rank)),
                             lazy_value(lazy_unsqueeze(l, b, rank - 2)));
    return terms &&
           call_gives(call,
                      lazy_cast(l, lazy_reduce_along(l, terms, REDUCE_SUM, 1U << (rank - 1), false),
                                result_dtype(call, a)));
}

/* Only mm and addmm write into any layout, such as a part of a concatenation. */
static bool multiply_in_library(Lowerer *l, const LoweringCall *call, Lazy *addend, Lazy *a,
                                Lazy *b)
{
    Tensor *layout = layout_new(l, a->device, result_dtype(call, a), product_sizes(l, a, b));
    int operation = extern_add(l, call->op, a->device, (Lazy *[]){addend, a, b}, 3);
    bool is_flexible = strcmp(call->op, "aten::mm") == 0 || strcmp(call->op, "aten::addmm") == 0;
    return call_gives(
        call, extern_result(l, operation, is_flexible ? LAYOUT_FLEXIBLE : LAYOUT_FIXED, layout));
}

static bool lower_mm(Lowerer *l, const LoweringCall *call)
{
    if (!are_multipliable(call_tensor(call, 0), call_tensor(call, 1), 2))
        return false;
    Lazy *a = as_operand(l, call_tensor(call, 0)), *b = as_operand(l, call_tensor(call, 1));
    bool is_thin = size_known_le(size_of(64), a->sizes.items[0]) &&
                   size_known_lt(b->sizes.items[0], size_of(5)) &&
                   size_known_lt(b->sizes.items[1], size_of(5));
    if (is_thin && l->config.thin_products_in_loops && device_is_cuda(a->device) &&
        result_dtype(call, a) == a->dtype)
        return multiply_in_loops(l, call, a, b);
    return multiply_in_library(l, call, NULL, a, b);
}

/* The CPU's library would copy a batch whose matrices are neither rows nor columns in memory. So
 * one whose layout is still open is made contiguous. */
static Lazy *as_cpu_batch(Lowerer *l, LazyValue batch)
{
    Lazy *x = batch.tensor;
    if (batch.datum.kind != DATUM_TENSOR || batch.datum.tensor->rank != 3 ||
        (lazy_has_layout(x) && !lazy_is_flexible(l, x)))
        return x;
    const Size *sizes = batch.datum.tensor->sizes, *strides = batch.datum.tensor->strides;
    for (int inner = 1, outer = 2; inner <= 2; inner++, outer--) {
        if (size_hint(strides[inner]) == 1 &&
            (size_hint(sizes[outer]) == 1 || size_hint(strides[outer]) >= size_hint(sizes[inner])))
            return x;
    }
    return lazy_require_contiguous(l, x, STORED_CALL_STRIDES);
}

static bool lower_bmm(Lowerer *l, const LoweringCall *call)
{
    Lazy *a = call_tensor(call, 0), *b = call_tensor(call, 1);
    if (!are_multipliable(a, b, 3))
        return false;
    Size rows = a->sizes.items[1], depth = a->sizes.items[2], columns = b->sizes.items[2];
    if (device_is_cpu(a->device)) {
        if (size_is_one(rows) || size_is_one(columns))
            return multiply_in_loops(l, call, a, b);
        a = as_cpu_batch(l, call_argument(call, 0));
        b = as_cpu_batch(l, call_argument(call, 1));
    } else if (size_hint(rows) == 1 && size_hint(columns) == 1 && dtype_is_floating(a->dtype) &&
               result_dtype(call, a) == a->dtype && !size_known_lt(size_of(32), depth)) {
        return multiply_in_loops(l, call, a, b);
    }
    a = as_operand(l, a);
    return multiply_in_library(l, call, NULL, a, as_operand(l, b));
}

static bool lower_added_product(Lowerer *l, const LoweringCall *call)
{
    Lazy *addend = call_tensor(call, 0), *a = call_tensor(call, 1), *b = call_tensor(call, 2);
    int rank = call->row->variant;
    if (!are_multipliable(a, b, rank) || !lazy_expands_to(addend, product_sizes(l, a, b)))
        return false;
    a = as_operand(l, a);
    b = as_operand(l, b);
    /* addmm broadcasts for itself, but Inductor prepares the expanded form all the same. */
    Lazy *expanded = as_operand(l, lazy_expand(l, addend, product_sizes(l, a, b)));
    return multiply_in_library(l, call, rank == 2 ? as_operand(l, addend) : expanded, a, b);
}

static bool lower_scaled_mm(Lowerer *l, const LoweringCall *call)
{
    if (!are_multipliable(call_tensor(call, 0), call_tensor(call, 1), 2))
        return false;
    LoweringCall given = call_with_demand(l, call, demand_eager_strides);
    Lazy *inputs[5] = {0}; /* the matrices, their scales and a bias */
    for (int i = 0; i < COUNT_OF(inputs); i++)
        inputs[i] = call_tensor(&given, i) ? as_operand(l, call_tensor(&given, i)) : NULL;
    Lazy *a = inputs[0];
    Tensor *layout =
        layout_new(l, a->device, result_dtype(call, a), product_sizes(l, a, inputs[1]));
    int operation = extern_add(l, call->op, a->device, inputs, COUNT_OF(inputs));
    return call_gives(call, extern_result(l, operation, LAYOUT_FIXED, layout));
}

const LoweringRow product_lowerings[] = {
    {"mm _int_mm", lower_mm, "TT", WANTS_STORED_INPUTS | WANTS_EAGER_ORDER},
    {"bmm", lower_bmm, "TT", WANTS_STORED_INPUTS},
    {"addmm", lower_added_product, "TTT", .variant = 2},
    {"baddbmm", lower_added_product, "TTT", .variant = 3},
    {"_scaled_mm", lower_scaled_mm, "TTTT"},
    {0},
};

/* Attention on a GPU reads rows that start at multiples of this many elements. */
enum { ROW_ALIGNMENT = 8, ADDRESS_ALIGNMENT = 16 };

static bool is_aligned(Size size)
{
    return size_hint(size) % ROW_ALIGNMENT == 0;
}

static bool has_aligned_rows(const Lowerer *l, const Lazy *x)
{
    if (!lazy_has_layout(x) || lazy_is_flexible(l, x))
        return false;
    const Tensor *layout = lazy_layout(l, x);
    int last = layout->rank - 1;
    bool aligned = size_hint(layout->strides[last]) == 1 || size_hint(layout->sizes[last]) <= 1;
    for (int i = 0; i < last; i++)
        aligned &= is_aligned(layout->strides[i]);
    return aligned;
}

static bool is_cut_from_aligned_rows(const Lowerer *l, const Lazy *x)
{
    if (!lazy_is_view(x) || is_aligned(x->sizes.items[x->sizes.count - 1]))
        return false;
    SizeList whole = x->backing->loops
                         ? x->backing->loops->sizes
                         : tensor_size_list(lowerer_buffer(l, x->backing->buffer)->layout);
    return whole.count && is_aligned(whole.items[whole.count - 1]);
}

/* Rows are padded, and a dimension that only repeats the bias still takes no memory. */
static Lazy *as_attention_bias(Lowerer *l, Lazy *x, const Tensor *eager)
{
    const Tensor *present = lazy_has_layout(x) ? lazy_layout(l, x) : eager;
    int last = x->sizes.count - 1;
    Size *strides = ARENA_NEW(l->arena, Size, last + 1), stride = strides[last] = size_of(1);
    for (int i = last - 1; i >= 0; i--) {
        if (size_hint(strides[i + 1]) != 0)
            stride = size_mul(stride, x->sizes.items[i + 1]);
        bool repeats = size_hint(eager->strides[i]) == 0 || size_hint(present->strides[i]) == 0;
        if (repeats && size_known_multiple(strides[i + 1], size_of(ROW_ALIGNMENT)))
            continue;
        if (!size_known_multiple(stride, size_of(ROW_ALIGNMENT)))
            stride =
                size_mul(size_ceil_div(stride, size_of(ROW_ALIGNMENT)), size_of(ROW_ALIGNMENT));
        strides[i] = stride;
    }
    return lazy_require_strides(l, x, (SizeList){strides, last + 1}, false, STORED_CALL_STRIDES);
}

Lazy *demand_for_attention(Lowerer *l, const LoweringCall *call, int place, LazyValue argument)
{
    static const char efficient[] = "aten::_scaled_dot_product_efficient_attention",
                      gradients[] = "aten::_scaled_dot_product_efficient_attention_backward";
    Lazy *x = argument.tensor;
    const Tensor *eager = argument.datum.kind == DATUM_TENSOR ? argument.datum.tensor : NULL;
    int rank = x->sizes.count, order[LAZY_RANK_LIMIT];
    if (!eager || eager->rank != rank || rank > LAZY_RANK_LIMIT)
        return x;
    stride_order(tensor_stride_list(eager), order);
    for (int i = 0, is_strided = rank && order[rank - 1] != 0; is_strided && i < rank; i++)
        order[i] = rank - 1 - i;
    if (!device_is_cuda(x->device))
        return lazy_require_order(l, x, order, false, STORED_CALL_STRIDES);

    if (rank == 4 && (place == 0 || place == 5) && strcmp(call->op, gradients) == 0)
        memcpy(order, (int[]){3, 1, 2, 0}, 4 * sizeof(int)); /* the output and its gradient */
    if (l->config.attention_realigns_inputs && x->strided && !x->coordinates &&
        !size_known_multiple(size_mul(x->strided->offset, size_of(dtype_size(x->dtype))),
                             size_of(ADDRESS_ALIGNMENT)))
        x = lazy_require_order(l, lazy_stored_copy(l, x, STORED_CALL_STRIDES), order, false,
                               STORED_CALL_STRIDES);
    if (rank != 3 && rank != 4)
        return x;
    bool is_bias = place == 3 && strcmp(call->op, efficient) == 0;
    if (has_aligned_rows(l, x) || (!is_bias && is_cut_from_aligned_rows(l, x)))
        return lazy_match_strides(l, lazy_as_input(l, x, STORED_CALL_INPUT),
                                  tensor_stride_list(eager));
    return is_bias ? as_attention_bias(l, x, eager)
                   : lazy_require_order(l, x, order, false, STORED_CALL_STRIDES);
}
