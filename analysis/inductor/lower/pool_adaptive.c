/* Adaptive pools, whose windows differ in size so as to share the input out. */
#include "analysis/inductor/lower/pool.h"

/* Element `place` of `count` covers this part of `whole`. */
static Size share_start(Size place, Size count, Size whole)
{
    return index_floor_div(size_mul(place, whole), count);
}

static Size share_end(Size place, Size count, Size whole)
{
    return index_floor_div(
        size_add(size_mul(size_add(place, size_of(1)), whole), size_sub(count, size_of(1))), count);
}

/* The elements of a plane that each element of another covers, or may: the same number for all. */
typedef struct {
    SizeList from, to; /* the tensors' sizes */
    int64_t spans[2];
} Shares;

static bool read_shares(SizeList from, SizeList to, Shares *shares)
{
    *shares = (Shares){from, to};
    for (int i = 0, d = to.count - 2; i < 2; i++, d++) {
        if (d < 0 || from.count != to.count || size_hint(to.items[d]) <= 0 ||
            size_hint(from.items[d]) <= 0)
            return false;
        int64_t count = size_hint(to.items[d]);
        shares->spans[i] = MIN((size_hint(from.items[d]) + 2 * (count - 1)) / count, EXTENT_LIMIT);
    }
    return true;
}

/* Where the `n`th of them is, and whether this element's share goes that far. */
static const Calc *share_item(Lowerer *l, const Shares *shares, int n, SizeList *at)
{
    const Calc *within = NULL;
    *at = loop_variables(l, shares->to);
    for (int i = 0, d = at->count - 2; i < 2; i++, d++) {
        Size place = at->items[d], count = shares->to.items[d], whole = shares->from.items[d];
        *at = sizes_with(l, *at, d,
                         size_add(share_start(place, count, whole),
                                  size_of(i ? n % shares->spans[1] : n / shares->spans[1])));
        within = calc_both(l, within,
                           calc_compare(l, "lt", at->items[d], share_end(place, count, whole)));
    }
    return within;
}

static bool lower_adaptive_average(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    SizeList pooled, at;
    Shares shares;
    if (!pool_read_sizes(call, &pooled) || !read_shares(x->sizes, pooled, &shares))
        return false;
    lazy_store_if_it_gathers(l, x, STORED_WINDOW);
    PoolWindow even = {0};
    for (int d = pooled.count - 2; d < pooled.count; d++) {
        int64_t whole = size_hint(x->sizes.items[d]), size = whole / size_hint(pooled.items[d]);
        if (size * size_hint(pooled.items[d]) == whole)
            even.axes[even.rank++] = (WindowAxis){size, size, 0, 1};
    }
    if (even.rank == 2 && even.axes[0].size * even.axes[1].size == 1)
        return call_gives(call, lazy_clone(l, x));
    if (even.rank == 2)
        return pool_average(l, call, &even, pooled, true, 0);
    if (shares.spans[0] * shares.spans[1] > SMALL_WINDOW)
        return falls_back(l, call, POOL_TOO_LARGE);
    const Calc *sum = NULL, *count = NULL;
    for (int n = 0; n < shares.spans[0] * shares.spans[1]; n++) {
        const Calc *within = share_item(l, &shares, n, &at),
                   *item = calc_masked(l, within, lazy_read(l, x, at), 0),
                   *one = calc_masked(l, within, calc_constant(l, 1, x->dtype), 0);
        sum = n ? CALC(l, "add", item, sum) : item;
        count = n ? CALC(l, "add", one, count) : one;
    }
    return call_gives(
        call, lazy_pointwise(l, x->device, x->dtype, pooled, CALC(l, "truediv", sum, count)));
}

static bool lower_adaptive_max(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    SizeList pooled, at;
    Shares shares;
    if (!pool_read_sizes(call, &pooled) || !read_shares(x->sizes, pooled, &shares) ||
        call->result_count != 2)
        return false;
    lazy_store_if_it_gathers(l, x, STORED_WINDOW);
    if (shares.spans[0] * shares.spans[1] > SMALL_WINDOW)
        return falls_back(l, call, POOL_TOO_LARGE);
    const Calc *largest = NULL, *index = NULL;
    for (int n = 0, d = pooled.count - 2; n < shares.spans[0] * shares.spans[1]; n++) {
        const Calc *within = share_item(l, &shares, n, &at),
                   *item = calc_masked(l, within, lazy_read(l, x, at), -INFINITY),
                   *place = calc_index(
                       l, size_add(size_mul(at.items[d], x->sizes.items[d + 1]), at.items[d + 1]),
                       DTYPE_LONG);
        index = n ? CALC(l, "where", CALC(l, "gt", item, largest), place, index) : place;
        largest = n ? CALC(l, "maximum", item, largest) : item;
    }
    call->results[1].tensor = lazy_pointwise(l, x->device, DTYPE_LONG, pooled, index);
    return call_gives(call, lazy_pointwise(l, x->device, x->dtype, pooled, largest));
}

static bool lower_adaptive_gradient(Lowerer *l, const LoweringCall *call)
{
    Lazy *gradient = call_tensor(call, 0), *x = call_tensor(call, 1);
    Shares shares;
    if (!l->config.adaptive_pool_gradient_in_loops ||
        !read_shares(gradient->sizes, x->sizes, &shares))
        return falls_back(l, call, NULL);
    lazy_store_if_it_gathers(l, gradient, STORED_WINDOW);
    int first = x->sizes.count - 2;
    for (int i = 0; i < 2; i++) {
        Size whole = x->sizes.items[first + i], pooled = gradient->sizes.items[first + i];
        if (size_known_multiple(whole, pooled) || size_known_multiple(pooled, whole))
            shares.spans[i] = MIN(MAX(size_hint(pooled) / size_hint(whole), 1), EXTENT_LIMIT);
    }
    if (shares.spans[0] * shares.spans[1] > SMALL_WINDOW)
        return falls_back(l, call, POOL_TOO_LARGE);
    const Calc *sum = NULL;
    for (int n = 0; n < shares.spans[0] * shares.spans[1]; n++) {
        SizeList at;
        const Calc *within = share_item(l, &shares, n, &at),
                   *item = calc_masked(l, within, lazy_read(l, gradient, at), 0);
        for (int d = first; d < at.count; d++) {
            Size count = gradient->sizes.items[d], whole = x->sizes.items[d];
            item = CALC(l, "truediv", item,
                        calc_index(l,
                                   size_sub(share_end(at.items[d], count, whole),
                                            share_start(at.items[d], count, whole)),
                                   DTYPE_LONG));
        }
        sum = n ? CALC(l, "add", sum, item) : item;
    }
    return call_gives(call, lazy_pointwise(l, gradient->device, x->dtype, x->sizes, sum));
}

const LoweringRow adaptive_pool_lowerings[] = {
    {"_adaptive_avg_pool2d", lower_adaptive_average, "T"},
    {"_adaptive_avg_pool2d_backward", lower_adaptive_gradient, "TT"},
    {"adaptive_max_pool2d", lower_adaptive_max, "T"},
    {0},
};
