/* Operators that work on one whole lane at a time: softmax, scans, sorting and differences. */
#include <math.h>

#include "codegen/reference/kernels.h"
#include "codegen/reference/lanes.h"

typedef struct {
    Datum number;
    int64_t index; /* along the lane */
} Entry;

/* A copy of one lane. A Transform changes it in place, and its first entries are the results. */
typedef struct {
    const Evaluator *evaluator;
    Dtype dtype;
    Entry *entries;
    int64_t length;
} Lane;

typedef void Transform(const Lane *lane);

static double real_at(const Lane *lane, int64_t i)
{
    return datum_real(lane->entries[i].number);
}

static void log_softmax(const Lane *lane)
{
    double largest = -INFINITY, total = 0;
    for (int64_t i = 0; i < lane->length; i++)
        largest = fmax(largest, real_at(lane, i));
    for (int64_t i = 0; i < lane->length; i++)
        total += exp(real_at(lane, i) - largest);
    for (int64_t i = 0; i < lane->length; i++)
        lane->entries[i].number = datum_float(real_at(lane, i) - largest - log(total));
}

static void softmax(const Lane *lane)
{
    log_softmax(lane);
    for (int64_t i = 0; i < lane->length; i++)
        lane->entries[i].number = datum_float(exp(real_at(lane, i)));
}

static void scan(const Lane *lane)
{
    FormulaOp op = lane->evaluator->overload->row->op;
    for (Entry *entry = lane->entries + 1; entry < lane->entries + lane->length; entry++)
        entry->number = formula_apply(op, entry[-1].number, entry->number);
}

static void running_log_sum_exp(const Lane *lane)
{
    for (int64_t i = 1; i < lane->length; i++) {
        double a = real_at(lane, i - 1), b = real_at(lane, i);
        double gap = a == b ? 0 : fabs(a - b); /* equal infinities have no difference */
        lane->entries[i].number = datum_float(fmax(a, b) + log1p(exp(-gap)));
    }
}

/* Of equals the last wins, and a NaN beats any number. */
static void running_extreme(const Lane *lane)
{
    FormulaOp beats = lane->evaluator->overload->row->op == FORMULA_MAX ? FORMULA_GE : FORMULA_LE;
    for (Entry *entry = lane->entries + 1; entry < lane->entries + lane->length; entry++) {
        if (!isnan(datum_real(entry->number)) &&
            !formula_apply(beats, entry->number, entry[-1].number).integer.value)
            *entry = entry[-1];
    }
}

static void differences(const Lane *lane)
{
    int64_t rounds = MIN(eval_argument(lane->evaluator, "n").integer.value, lane->length);
    for (int64_t round = 1; round <= rounds; round++) {
        for (Entry *entry = lane->entries; entry < lane->entries + lane->length - round; entry++)
            entry->number = element_convert(
                formula_apply(FORMULA_SUB, entry[1].number, entry->number), lane->dtype);
    }
}

/* A NaN is larger than any number. */
static int compare_numbers(Datum a, Datum b)
{
    if (a.kind != DATUM_FLOAT)
        return (a.integer.value > b.integer.value) - (a.integer.value < b.integer.value);
    if (isnan(a.real) || isnan(b.real))
        return !isnan(b.real) - !isnan(a.real);
    return (a.real > b.real) - (a.real < b.real);
}

/* Equals keep their order, whichever way the sort goes. */
static int break_tie(int order, const Entry *a, const Entry *b)
{
    return order ? order : (a->index > b->index) - (a->index < b->index);
}

static int ascending(const void *a, const void *b)
{
    return break_tie(compare_numbers(((const Entry *)a)->number, ((const Entry *)b)->number), a, b);
}

static int descending(const void *a, const void *b)
{
    return break_tie(compare_numbers(((const Entry *)b)->number, ((const Entry *)a)->number), a, b);
}

static void sort(const Lane *lane)
{
    bool descends = eval_argument(lane->evaluator, "descending").integer.value ||
                    eval_argument(lane->evaluator, "largest").integer.value;
    qsort(lane->entries, (size_t)lane->length, sizeof(Entry), descends ? descending : ascending);
}

static void sort_indices(const Lane *lane)
{
    sort(lane);
    for (int64_t i = 0; i < lane->length; i++)
        lane->entries[i].number = datum_int(lane->entries[i].index);
}

static void kth_smallest(const Lane *lane)
{
    sort(lane);
    lane->entries[0] = lane->entries[eval_argument(lane->evaluator, "k").integer.value - 1];
}

/* The first NaN if there is one that it does not skip, and else the lower of the middle two. */
static void median(const Lane *lane)
{
    sort(lane);
    int64_t numbers = lane->length;
    while (numbers > 0 && isnan(real_at(lane, numbers - 1)))
        numbers--;
    bool skips = eval_argument(lane->evaluator, "skips_nans").integer.value;
    lane->entries[0] =
        lane->entries[numbers < lane->length && !skips ? numbers : (numbers - 1) / 2];
    if (lane->length == 0)
        lane->entries[0].number = datum_float(NAN);
}

typedef struct {
    Transform *transform;
    bool needs_reals;
} TransformRow;

static const TransformRow transforms[] = {
    [REF_SOFTMAX] = {softmax, true},
    [REF_LOG_SOFTMAX] = {log_softmax, true},
    [REF_RUNNING_LOG_SUM_EXP] = {running_log_sum_exp, true},
    [REF_SCAN] = {scan},
    [REF_RUNNING_EXTREME] = {running_extreme},
    [REF_DIFF] = {differences},
    [REF_SORT] = {sort},
    [REF_ARGSORT] = {sort_indices},
    [REF_KTH_VALUE] = {kth_smallest},
    [REF_MEDIAN] = {median},
};

/* diff joins up to three tensors along its dimension. The others read one. */
typedef struct {
    Lanes parts[3];
    int count;
    int64_t length;
} Joined;

static bool start_joined(const Evaluator *evaluator, Joined *joined, uint64_t dims)
{
    const Tensor *self = evaluator->arguments[0].tensor;
    Datum parts[] = {eval_argument(evaluator, "prepend"), evaluator->arguments[0],
                     eval_argument(evaluator, "append")};
    Datum order = eval_argument(evaluator, "n");
    for (int i = 0; i < COUNT_OF(parts); i++) {
        if (parts[i].kind != DATUM_TENSOR || (i != 1 && order.integer.value == 0))
            continue;
        for (int d = 0; d < self->rank; d++) {
            if (!(dims >> d & 1) && parts[i].tensor->sizes[d].value != self->sizes[d].value)
                return reference_fail(evaluator, "what it joins differs in another dimension");
        }
        lanes_start(&joined->parts[joined->count], parts[i].tensor, dims);
        joined->length += joined->parts[joined->count++].length;
    }
    return true;
}

static void read_lane(Joined *joined, const Lane *lane)
{
    int64_t at = 0;
    for (Lanes *part = joined->parts; part < joined->parts + joined->count; part++) {
        for (int64_t i = 0; i < part->length; i++, at++)
            lane->entries[at] =
                (Entry){element_convert(cursor_read(&part->cursor), lane->dtype), at};
    }
}

/* Why PyTorch would refuse the call, or NULL. */
static const char *objection(const TransformRow *row, const Lane *lane)
{
    int64_t k = eval_argument(lane->evaluator, "k").integer.value;
    if (row->needs_reals && !dtype_is_floating(lane->dtype))
        return "it needs a floating-point dtype";
    if (row->transform == kth_smallest && (k < 1 || k > lane->length))
        return "k is out of range";
    if (row->transform == median && lane->length == 0 && reference_output(lane->evaluator, 1))
        return "there are no elements to choose from";
    if (row->transform == differences && eval_argument(lane->evaluator, "n").integer.value < 0)
        return "n may not be negative";
    return NULL;
}

bool reference_along(Evaluator *evaluator, const Tensor *result)
{
    const TransformRow *row = &transforms[evaluator->overload->row->reference];
    const Tensor *self = evaluator->arguments[0].tensor, *indices = reference_output(evaluator, 1);
    bool reduces = evaluator->overload->row->rule == RULE_REDUCE;
    uint64_t dims = reduces ? lanes_reduced(evaluator) : lanes_of_call(evaluator);
    Joined joined = {0};
    if (!start_joined(evaluator, &joined, dims))
        return false;
    Lane lane = {evaluator, row->transform == sort_indices ? self->dtype : result->dtype, NULL,
                 joined.length};
    const char *cause = objection(row, &lane);
    if (cause)
        return reference_fail(evaluator, cause);
    if (tensor_numel(result).value == 0)
        return true;
    if (!(lane.entries = calloc((size_t)lane.length + 1, sizeof(Entry))))
        return reference_fail(evaluator, "there is not enough memory");

    Lanes numbers, places;
    lanes_start(&numbers, result, reduces ? 0 : dims);
    lanes_start(&places, indices ? indices : result, reduces ? 0 : dims);
    for (int64_t left = numbers.count; left > 0; left--) {
        read_lane(&joined, &lane);
        row->transform(&lane);
        for (int64_t i = 0; i < numbers.length; i++) {
            cursor_write(&numbers.cursor, lane.entries[i].number);
            if (indices)
                cursor_write(&places.cursor, datum_int(lane.entries[i].index));
        }
    }
    free(lane.entries);
    return true;
}
