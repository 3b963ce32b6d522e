/* Pooling. A small window is unrolled into pointwise work; a large one is a reduction, or falls
 * back. A gradient gathers from each window that covers its element. */
#include "analysis/inductor/lower/pool.h"

static int64_t item_or(SizeList list, int i, int64_t otherwise)
{
    return list.count ? size_hint(list.items[MIN(i, list.count - 1)]) : otherwise;
}

/* Padding follows the strides among the arguments, and dilation, if there is any, follows that. */
static bool read_window(Lowerer *l, const LoweringCall *call, int sizes_at, int strides_at,
                        bool dilates, PoolWindow *window)
{
    SizeList sizes = call_integers(l, call, sizes_at), strides = call_integers(l, call, strides_at),
             paddings = call_integers(l, call, strides_at + 1),
             dilations = dilates ? call_integers(l, call, strides_at + 2) : (SizeList){0};
    window->rank = call->row->variant ? call->row->variant : sizes.count;
    bool is_sane = window->rank >= 1 &&
                   window->rank <= MIN(WINDOW_RANK_LIMIT, call_tensor(call, 0)->sizes.count);
    for (int i = 0; is_sane && i < window->rank; i++) {
        int64_t size = item_or(sizes, i, 0);
        WindowAxis axis = window->axes[i] = (WindowAxis){
            size, item_or(strides, i, size), item_or(paddings, i, 0), item_or(dilations, i, 1)};
        is_sane = MIN(MIN(size, axis.stride), axis.dilation) > 0 && axis.padding >= 0 &&
                  MAX(MAX(size, axis.stride), MAX(axis.dilation, axis.padding)) < EXTENT_LIMIT;
    }
    return is_sane;
}

static SizeList window_sizes(Lowerer *l, const PoolWindow *window)
{
    SizeList sizes = {0};
    for (int i = 0; i < window->rank; i++)
        sizes = sizes_insert(l, sizes, i, size_of(window->axes[i].size));
    return sizes;
}

static Size window_place(WindowAxis axis, Size window, Size offset)
{
    return size_sub(
        size_add(size_mul(window, size_of(axis.stride)), size_mul(offset, size_of(axis.dilation))),
        size_of(axis.padding));
}

/* Whether some window reaches past the input, by padding or by ceil_mode. */
static bool overhangs(const PoolWindow *window, SizeList input, SizeList pooled)
{
    bool does = false;
    for (int i = 0, d = input.count - window->rank; i < window->rank; i++, d++) {
        WindowAxis axis = window->axes[i];
        Size last =
            window_place(axis, size_sub(pooled.items[d], size_of(1)), size_of(axis.size - 1));
        does |= axis.padding || size_hint(last) >= size_hint(input.items[d]);
    }
    return does;
}

/* Reduces each window. What lies outside the input counts as `outside`. */
static Lazy *reduce_windows(Lowerer *l, Lazy *x, const PoolWindow *window, SizeList pooled,
                            ReductionType type, Dtype dtype, int unroll_below)
{
    SizeList extent = window_sizes(l, window),
             loops = loop_variables(l, size_list_join(l->scope, pooled, extent)),
             at = size_list_slice(loops, 0, pooled.count);
    bool checks = overhangs(window, x->sizes, pooled);
    const Calc *inside = NULL;
    for (int i = 0, d = pooled.count - window->rank; i < window->rank; i++, d++) {
        Size place = window_place(window->axes[i], loops.items[d], loops.items[pooled.count + i]);
        at = sizes_with(l, at, d, place);
        checks |= window->axes[i].dilation > 1;
        inside = calc_both(l, inside,
                           CALC(l, "and_", calc_compare(l, "ge", place, size_of(0)),
                                calc_compare(l, "lt", place, x->sizes.items[d])));
    }
    const Calc *value = lazy_read(l, x, at);
    if (checks)
        value = calc_masked(l, inside, value, type == REDUCE_SUM ? 0 : -INFINITY);

    int usual = l->config.unroll_reductions_threshold;
    l->config.unroll_reductions_threshold = unroll_below ? unroll_below : usual;
    Lazy *result = lazy_reduce(l,
                               (LazyLoops){OPERATION_REDUCTION, x->device, dtype, pooled, extent,
                                           value, .reduction = type, .source_dtype = x->dtype},
                               x);
    l->config.unroll_reductions_threshold = usual;
    return result;
}

static Lazy *stored_if_reduction(Lowerer *l, Lazy *x)
{
    if (!lazy_is_stored(x) && x->backing->loops->kind == OPERATION_REDUCTION)
        lazy_store(l, x, STORED_REDUCTION);
    return x;
}

/* From a place within each window to one within the input's plane. */
static Lazy *offsets_to_indices(Lowerer *l, const Lazy *offsets, const PoolWindow *window,
                                SizeList plane)
{
    SizeList extent = window_sizes(l, window), at = loop_variables(l, offsets->sizes);
    Size offset = calc_indirect(l, lazy_body(l, offsets), size_list_product(extent)),
         index = size_of(0);
    SizeList within = index_unflatten(l->scope, offset, extent);
    for (int i = 0; i < window->rank; i++)
        index = size_add(
            size_mul(index, plane.items[plane.count - window->rank + i]),
            window_place(window->axes[i], at.items[at.count - window->rank + i], within.items[i]));
    return lazy_pointwise(l, offsets->device, DTYPE_LONG, offsets->sizes,
                          calc_index(l, index, DTYPE_LONG));
}

static bool lower_offsets_to_indices(Lowerer *l, const LoweringCall *call)
{
    PoolWindow window;
    SizeList plane = call_integers(l, call, 2);
    return read_window(l, call, 1, 3, true, &window) && plane.count >= window.rank &&
           call_gives(call, offsets_to_indices(l, call_tensor(call, 0), &window, plane));
}

bool pool_read_sizes(const LoweringCall *call, SizeList *sizes)
{
    const Tensor *expected = call_expected(call, 0);
    *sizes = expected ? tensor_size_list(expected) : (SizeList){0};
    return expected && sizes->count == call_tensor(call, 0)->sizes.count &&
           sizes->count + WINDOW_RANK_LIMIT <= LAZY_RANK_LIMIT;
}

static bool lower_max_pool(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    PoolWindow window;
    SizeList pooled;
    if (!read_window(l, call, 1, 2, true, &window) || !pool_read_sizes(call, &pooled) ||
        call->result_count != 2)
        return false;
    bool gives_offsets = !call->row->variant;
    int unroll_below = gives_offsets ? SMALL_WINDOW : 0;
    lazy_store_if_it_gathers(l, x, STORED_WINDOW);
    Lazy *largest = reduce_windows(l, x, &window, pooled, REDUCE_MAX, x->dtype, unroll_below),
         *offsets = reduce_windows(l, x, &window, pooled, REDUCE_ARGMAX, DTYPE_LONG, unroll_below);
    call->results[0].tensor = stored_if_reduction(l, largest);
    stored_if_reduction(l, offsets);
    call->results[1].tensor = gives_offsets ? lazy_cast(l, offsets, DTYPE_CHAR)
                                            : offsets_to_indices(l, offsets, &window, x->sizes);
    return true;
}

/* How many elements each window counts, where that varies. */
static Lazy *window_counts(Lowerer *l, const Lazy *x, const PoolWindow *window, SizeList pooled,
                           bool counts_padding)
{
    SizeList at = loop_variables(l, pooled);
    const Calc *count = NULL;
    for (int i = 0, d = pooled.count - window->rank; i < window->rank; i++, d++) {
        WindowAxis axis = window->axes[i];
        Size start = window_place(axis, at.items[d], size_of(0)),
             end =
                 size_min(size_add(start, size_of(axis.size)),
                          size_add(x->sizes.items[d], size_of(counts_padding ? axis.padding : 0)));
        const Calc *length = calc_index(
            l, size_sub(end, counts_padding ? start : size_max(start, size_of(0))), DTYPE_INT);
        count = count ? CALC(l, "mul", count, length) : length;
    }
    return lazy_pointwise(l, x->device, x->dtype, pooled, count);
}

bool pool_average(Lowerer *l, const LoweringCall *call, const PoolWindow *window, SizeList pooled,
                  bool counts_padding, int64_t divisor)
{
    Lazy *x = call_tensor(call, 0);
    lazy_store_if_it_gathers(l, x, STORED_WINDOW);
    int64_t area = size_hint(size_list_product(window_sizes(l, window)));
    for (int i = 0; i < window->rank && area > SMALL_WINDOW; i++) {
        if (window->axes[i].size != window->axes[i].stride)
            return falls_back(l, call,
                              "its windows hold more than 25 elements, and overlap or leave gaps");
    }
    Dtype dtype = dtype_is_floating(x->dtype) ? dtype_promote(x->dtype, DTYPE_FLOAT) : x->dtype;
    Lazy *sum = stored_if_reduction(l, reduce_windows(l, x, window, pooled, REDUCE_SUM, dtype,
                                                      area <= SMALL_WINDOW ? SMALL_WINDOW : 0));
    LazyValue count = divisor || !overhangs(window, x->sizes, pooled)
                          ? number_value(datum_int(divisor ? divisor : area))
                          : lazy_value(window_counts(l, x, window, pooled, counts_padding));
    Lazy *mean = LAZY_APPLY(l, "aten::div", lazy_value(sum), count);
    return mean && call_gives(call, lazy_cast(l, mean, x->dtype));
}

static bool lower_average_pool(Lowerer *l, const LoweringCall *call)
{
    PoolWindow window;
    SizeList pooled;
    return read_window(l, call, 1, 2, false, &window) && pool_read_sizes(call, &pooled) &&
           pool_average(l, call, &window, pooled, call_integer(call, 5, true),
                        call_integer(call, 6, 0));
}

/* Gradients of fixed windows. */

/* The most windows that Inductor reckons to cover one element. */
static int64_t windows_over(WindowAxis axis)
{
    int64_t most = 1;
    for (int64_t place = 0; place < 2 * axis.size; place++)
        most = MAX(most, place / axis.stride - MAX(place - axis.size, 0) / axis.stride);
    return most;
}

static int64_t all_windows_over(const PoolWindow *window)
{
    int64_t count = 1;
    for (int i = 0; i < window->rank; i++)
        count *= windows_over(window->axes[i]);
    return count;
}

static const Calc *small_int(Lowerer *l, int64_t number)
{
    return calc_constant(l, (double)number, DTYPE_INT);
}

/* One of the windows that may cover an element. */
typedef struct {
    SizeList at;         /* clamped to be among the windows */
    const Calc *covers;  /* whether it does */
    const Calc *counted; /* its elements, padding aside */
} Cover;

static Cover nth_cover(Lowerer *l, const PoolWindow *window, SizeList input, SizeList pooled,
                       int64_t n)
{
    Cover cover = {loop_variables(l, input)};
    int64_t left = all_windows_over(window);
    for (int i = 0, d = input.count - window->rank; i < window->rank; i++, d++) {
        WindowAxis axis = window->axes[i];
        left /= windows_over(axis);
        Size place = size_add(cover.at.items[d], size_of(axis.padding)),
             stride = size_of(axis.stride);
        const Calc *first = calc_index(
                       l,
                       index_floor_div(size_add(place, size_of(axis.stride - axis.size)), stride),
                       DTYPE_INT),
                   *end = calc_index(l, size_add(index_floor_div(place, stride), size_of(1)),
                                     DTYPE_INT),
                   *which = CALC(l, "add", CALC(l, "maximum", first, small_int(l, 0)),
                                 small_int(l, n / left % windows_over(axis)));
        end = CALC(l, "minimum", end, calc_index(l, pooled.items[d], DTYPE_INT));
        cover.covers = calc_both(l, cover.covers, CALC(l, "lt", which, end));
        cover.at = sizes_with(
            l, cover.at, d,
            calc_indirect(l, CALC(l, "minimum", which, CALC(l, "sub", end, small_int(l, 1))),
                          pooled.items[d]));

        const Calc *size = calc_index(l, input.items[d], DTYPE_INT),
                   *padding = small_int(l, axis.padding),
                   *low = CALC(l, "sub", CALC(l, "mul", which, small_int(l, axis.stride)), padding),
                   *high = CALC(l, "minimum", CALC(l, "add", low, small_int(l, axis.size)),
                                CALC(l, "add", size, padding)),
                   *length = CALC(l, "sub", CALC(l, "minimum", high, size),
                                  CALC(l, "maximum", low, small_int(l, 0)));
        cover.counted = i ? CALC(l, "mul", cover.counted, length) : length;
    }
    return cover;
}

static const Calc *add_if(Lowerer *l, const Calc *holds, const Calc *sum, const Calc *item)
{
    return sum ? CALC(l, "where", holds, CALC(l, "add", sum, item), sum)
               : CALC(l, "where", holds, item, calc_constant(l, 0, DTYPE_FLOAT));
}

static bool lower_average_gradient(Lowerer *l, const LoweringCall *call)
{
    Lazy *gradient = call_tensor(call, 0), *x = call_tensor(call, 1);
    PoolWindow window;
    if (!read_window(l, call, 2, 3, false, &window) || gradient->sizes.count != x->sizes.count)
        return false;
    lazy_store_if_it_gathers(l, gradient, STORED_WINDOW);
    int64_t count = all_windows_over(&window);
    if (count > (window.rank == 3 ? SMALL_3D_GRADIENT : SMALL_WINDOW))
        return falls_back(l, call, POOL_TOO_LARGE);
    bool varies = !call_integer(call, 7, 0) && !call_integer(call, 6, true) &&
                  overhangs(&window, x->sizes, gradient->sizes);
    const Calc *sum = NULL;
    for (int n = 0; n < count; n++) {
        Cover cover = nth_cover(l, &window, x->sizes, gradient->sizes, n);
        const Calc *item = lazy_read(l, gradient, cover.at);
        /* A fixed divisor is written into the division, and is no step of its own. */
        sum = add_if(l, cover.covers, sum,
                     varies ? CALC(l, "truediv", item, cover.counted)
                            : CALC(l, "truediv_by_area", item));
    }
    return call_gives(call, lazy_pointwise(l, gradient->device, x->dtype, x->sizes, sum));
}

static bool has_channels_innermost(const Lowerer *l, const Lazy *x)
{
    return lazy_has_layout(x) && size_is_one(lazy_layout(l, x)->strides[1]);
}

static bool lower_max_gradient(Lowerer *l, const LoweringCall *call)
{
    Lazy *gradient = call_tensor(call, 0), *x = call_tensor(call, 1),
         *indices = call_tensor(call, 7);
    PoolWindow window;
    int rank = x->sizes.count;
    if (!read_window(l, call, 2, 3, true, &window) || gradient->sizes.count != rank ||
        indices->sizes.count != rank)
        return false;
    lazy_store_if_it_gathers(l, gradient, STORED_WINDOW);
    if (window.axes[0].dilation > 1 || window.axes[1].dilation > 1)
        return falls_back(l, call, "its window is dilated");
    if (all_windows_over(&window) > SMALL_WINDOW)
        return falls_back(l, call, POOL_TOO_LARGE);
    SizeList at = loop_variables(l, x->sizes);
    const Calc *sum = NULL,
               *here = calc_index(l,
                                  size_add(size_mul(at.items[rank - 2], x->sizes.items[rank - 1]),
                                           at.items[rank - 1]),
                                  DTYPE_INT);
    for (int n = 0; n < all_windows_over(&window); n++) {
        Cover cover = nth_cover(l, &window, x->sizes, gradient->sizes, n);
        const Calc *won = CALC(l, "eq", lazy_read(l, indices, cover.at), here);
        sum = add_if(l, n ? calc_both(l, cover.covers, won) : won, sum,
                     lazy_read(l, gradient, cover.at));
    }
    Lazy *result = lazy_pointwise(l, gradient->device, gradient->dtype, x->sizes, sum);
    if (rank == 4 && (has_channels_innermost(l, x) || has_channels_innermost(l, gradient)))
        result = lazy_require_order(l, result, (int[]){3, 0, 2, 1}, false, STORED_CHANNELS_LAST);
    return call_gives(call, result);
}

const LoweringRow pool_lowerings[] = {
    {"prims::_low_memory_max_pool_with_offsets", lower_max_pool, "TI"},
    {"prims::_low_memory_max_pool_offsets_to_indices", lower_offsets_to_indices, "TII"},
    {"max_pool2d_with_indices", lower_max_pool, "T", WANTS_STORED_INPUTS, 2},
    {"max_pool3d_with_indices", lower_max_pool, "T", WANTS_STORED_INPUTS, 3},
    {"max_pool2d_with_indices_backward", lower_max_gradient, "TT.....T", WANTS_STORED_INPUTS, 2},
    {"avg_pool2d", lower_average_pool, "T", WANTS_STORED_INPUTS, 2},
    {"avg_pool3d", lower_average_pool, "T", .variant = 3},
    {"avg_pool2d_backward", lower_average_gradient, "TT", WANTS_STORED_INPUTS, 2},
    {"avg_pool3d_backward", lower_average_gradient, "TT", .variant = 3},
    {0},
};
