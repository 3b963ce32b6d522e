#include "analysis/inductor/lower/internal.h"

/* What most reductions take: a tensor, dimensions, and whether those are kept. */
typedef struct {
    Lazy *x;
    uint32_t mask;
    bool keeps;
} Reducing;

static bool take_dimensions(Lowerer *l, const LoweringCall *call, int keeps_at, Reducing *how)
{
    Lazy *x = call_tensor(call, 0);
    int rank = x->sizes.count;
    /* An overload without dimensions has at most a dtype after the tensor. */
    bool has_dimensions = call->count > 2 || datum_has_items(call_datum(call, 1)) ||
                          (call->result_count == 2 && call_datum(call, 1).kind == DATUM_INT);
    SizeList dimensions = has_dimensions ? call_integers(l, call, 1) : (SizeList){0};
    *how = (Reducing){x, dimensions.count ? 0 : UINT32_MAX, call_integer(call, keeps_at, false)};
    for (int i = 0; i < dimensions.count; i++) {
        int dimension = dimension_wrap(dimensions.items[i].value, rank);
        if (dimension < 0)
            return false;
        how->mask |= 1U << dimension;
    }
    return true;
}

static Size reduced_length(Reducing how)
{
    Size length = size_of(1);
    for (int d = 0; d < how.x->sizes.count; d++) {
        if (how.mask >> d & 1)
            length = size_mul(length, how.x->sizes.items[d]);
    }
    return length;
}

static Lazy *reduce(Lowerer *l, Reducing how, ReductionType type)
{
    return lazy_reduce_along(l, how.x, type, how.mask, how.keeps);
}

static Dtype result_dtype(const LoweringCall *call, Dtype otherwise)
{
    return call_expected(call, 0) ? call_expected(call, 0)->dtype : otherwise;
}

static Dtype widened(Dtype dtype)
{
    return dtype_is_narrow(dtype) ? DTYPE_FLOAT : dtype;
}

static bool lower_fold(Lowerer *l, const LoweringCall *call)
{
    Reducing how;
    if (!take_dimensions(l, call, 2, &how))
        return false;
    ReductionType type = call->row->variant;
    /* Inductor promotes the tensor with the number of a lone dimension. */
    if (how.x->dtype == DTYPE_BOOL && call_datum(call, 1).kind == DATUM_INT)
        how.x = lazy_cast(l, how.x, DTYPE_LONG);
    if (type == REDUCE_ANY)
        how.x = lazy_cast(l, how.x, DTYPE_BOOL);
    else if (!reduction_has_index(type))
        how.x = lazy_cast(l, how.x, result_dtype(call, how.x->dtype));
    else if (how.x->dtype == DTYPE_BOOL)
        how.x = lazy_cast(l, how.x, DTYPE_INT);
    return call_gives(call, reduce(l, how, type));
}

static bool uses_every_result(const Lowerer *l)
{
    FOR_EACH_OUTPUT (value, l->graph, l->node) {
        if (!value_use_count(l->graph, value))
            return false;
    }
    return true;
}

/* max and min: of all elements, of two tensors, or along a dimension with the index. */
static bool lower_extreme(Lowerer *l, const LoweringCall *call)
{
    bool is_max = call->row->variant == REDUCE_MAX;
    if (call_tensor(call, 1))
        return call_gives(call, lazy_apply(l, is_max ? "aten::maximum" : "aten::minimum",
                                           call->arguments, call->count));
    if (call->result_count != 2)
        return lower_fold(l, call);
    Reducing how;
    if (!take_dimensions(l, call, 2, &how))
        return false;
    bool has_one_pass = !device_is_cpu(how.x->device) && how.x->dtype != DTYPE_BOOL;
    Lazy *results[2];
    if (has_one_pass && uses_every_result(l)) {
        ReductionType type = is_max ? REDUCE_ARGMAX_WITH_VALUE : REDUCE_ARGMIN_WITH_VALUE;
        lazy_reduce_to_several(l, reduction_along(l, how.x, type, how.mask, how.keeps), how.x,
                               results);
    } else {
        ReductionType by_index = is_max ? REDUCE_ARGMAX_VALUE : REDUCE_ARGMIN_VALUE;
        results[0] = reduce(l, how, has_one_pass ? by_index : (ReductionType)call->row->variant);
        results[1] = reduce(l, how, is_max ? REDUCE_ARGMAX : REDUCE_ARGMIN);
    }
    call->results[1].tensor = results[1];
    return call_gives(call, results[0]);
}

static Lazy *divide_by(Lowerer *l, const Lazy *x, const Calc *divisor)
{
    return lazy_pointwise(l, x->device, x->dtype, x->sizes,
                          CALC(l, "truediv", lazy_body(l, x), divisor));
}

static Lazy *mean_of(Lowerer *l, Reducing how)
{
    return divide_by(l, reduce(l, how, REDUCE_SUM),
                     calc_index(l, reduced_length(how), how.x->dtype));
}

static bool lower_mean(Lowerer *l, const LoweringCall *call)
{
    Reducing how;
    if (!take_dimensions(l, call, 2, &how))
        return false;
    Dtype dtype = result_dtype(call, how.x->dtype);
    how.x = lazy_cast(l, lazy_cast(l, how.x, dtype), widened(dtype));
    return call_gives(call, lazy_cast(l, mean_of(l, how), dtype));
}

/* The mean first and then the squares, rather than Welford's single pass. */
static bool takes_two_passes(Lowerer *l, Reducing how, Dtype given)
{
    const InductorConfig *config = &l->config;
    Size length = reduced_length(how);
    if (length.expr || size_same(size_list_product(how.x->sizes), length))
        return false;
    if (device_is_cpu(how.x->device))
        return length.value <= config->cpp_use_two_step_variance_threshold;
    if (length.value <= config->unroll_reductions_threshold)
        return true;
    if (given == widened(given) || length.value < config->triton_use_two_step_variance_min_numel ||
        length.value > config->triton_use_two_step_variance_threshold)
        return false;
    LazyLoops sum = reduction_along(l, how.x, REDUCE_SUM, how.mask, how.keeps);
    return reduction_splits(l, &sum, &sum.hint) <= 1;
}

static void variance_in_two_passes(Lowerer *l, Reducing how, Datum correction, bool gives_mean,
                                   Lazy **results)
{
    Lazy *mean = mean_of(l, (Reducing){how.x, how.mask, true});
    if (gives_mean)
        lazy_store(l, mean, STORED_VARIANCE_MEAN);
    Size count = reduced_length(how);
    count = size_of(MAX(count.value - (int64_t)fmin(fmax(datum_real(correction), 0), 1e18), 0));
    Lazy *spread = lazy_expand(l, mean, how.x->sizes);
    const Calc *value = lazy_body(l, how.x);
    value = CALC(l, "square", CALC(l, "sub", value, lazy_body(l, spread)));
    how.x = lazy_pointwise(l, how.x->device, how.x->dtype, how.x->sizes, value);
    results[0] = divide_by(l, reduce(l, how, REDUCE_SUM), calc_index(l, count, how.x->dtype));
    results[1] = gives_mean ? lazy_reshape(l, mean, results[0]->sizes) : NULL;
}

static void variance_in_one_pass(Lowerer *l, Reducing how, Datum correction, bool gives_mean,
                                 Lazy **results)
{
    Lazy *moments[3];
    lazy_reduce_to_several(l, reduction_along(l, how.x, REDUCE_WELFORD, how.mask, how.keeps), NULL,
                           moments);
    lazy_store(l, moments[1], STORED_REDUCTION);
    Dtype dtype = how.x->dtype;
    Size length = reduced_length(how);
    const Calc *count = length.expr ? calc_cast(l, calc_index(l, length, DTYPE_LONG), dtype)
                                    : calc_number(l, datum_size(length), dtype);
    const Calc *divisor = CALC(l, "maximum", calc_number(l, datum_int(0), dtype),
                               CALC(l, "sub", count, calc_number(l, correction, dtype)));
    results[0] = divide_by(l, moments[1], divisor);
    results[1] = moments[0];
    if (gives_mean)
        lazy_store(l, moments[0], STORED_VARIANCE_MEAN);
}

static bool lower_variance(Lowerer *l, const LoweringCall *call)
{
    Reducing how;
    if (!take_dimensions(l, call, 3, &how) || call->result_count > 2)
        return false;
    Datum correction = call_datum(call, call_datum(call, 1).kind == DATUM_BOOL ? 1 : 2);
    if (!datum_is_number(correction))
        correction = datum_int(1);
    Dtype dtype = how.x->dtype;
    how.x = lazy_cast(l, how.x, widened(dtype));
    Lazy *results[2];
    if (takes_two_passes(l, how, dtype))
        variance_in_two_passes(l, how, correction, call->result_count == 2, results);
    else
        variance_in_one_pass(l, how, correction, call->result_count == 2, results);
    for (int i = 0; i < call->result_count; i++)
        call->results[i].tensor = lazy_cast(l, results[i], dtype);
    return true;
}

/* The maximum, and the sum of exp(x - maximum). */
static bool lower_softmax_terms(Lowerer *l, const LoweringCall *call)
{
    Reducing how;
    if (!take_dimensions(l, call, 2, &how) || call->result_count != 2)
        return false;
    how.keeps = true;
    Lazy *x = how.x, *results[2];
    if (size_known_le(size_of(l->config.unroll_reductions_threshold), reduced_length(how))) {
        lazy_reduce_to_several(l, reduction_along(l, x, REDUCE_ONLINE_SOFTMAX, how.mask, true), x,
                               results);
    } else {
        results[0] = reduce(l, how, REDUCE_MAX);
        Lazy *spread = lazy_expand(l, results[0], x->sizes);
        const Calc *value = lazy_body(l, x);
        value = CALC(l, "exp", CALC(l, "sub", value, lazy_body(l, spread)));
        how.x = lazy_pointwise(l, x->device, x->dtype, x->sizes, value);
        results[1] = reduce(l, how, REDUCE_SUM);
    }
    call->results[1].tensor = results[1];
    return call_gives(call, results[0]);
}

const LoweringRow reduction_lowerings[] = {
    {"sum prims::sum", lower_fold, "T", .variant = REDUCE_SUM},
    {"prod", lower_fold, "T", .variant = REDUCE_PROD},
    {"prims::xor_sum", lower_fold, "T", .variant = REDUCE_XOR_SUM},
    {"any", lower_fold, "T", .variant = REDUCE_ANY},
    {"amax", lower_fold, "T", .variant = REDUCE_MAX},
    {"amin", lower_fold, "T", .variant = REDUCE_MIN},
    {"argmax", lower_fold, "T", .variant = REDUCE_ARGMAX},
    {"argmin", lower_fold, "T", .variant = REDUCE_ARGMIN},
    {"max", lower_extreme, "T", .variant = REDUCE_MAX},
    {"min", lower_extreme, "T", .variant = REDUCE_MIN},
    {"mean", lower_mean, "T"},
    {"var prims::var var_mean", lower_variance, "T"},
    {"prims::prepare_softmax_online", lower_softmax_terms, "Ti"},
    {0},
};
