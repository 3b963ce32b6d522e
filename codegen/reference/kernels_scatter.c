/* Operators that give self with some of its elements replaced or added to. */
#include "codegen/reference/lanes.h"
#include "codegen/reference/places.h"
#include "codegen/reference/reals.h"

/* Each place of `shape` sends an element of `source` to the same place of the result, but for
 * dimension `dim`, where `index` says. */
typedef struct {
    const Tensor *shape, *index;
    Datum source; /* a tensor, or one number for all */
    int dim;
    FormulaOp combine; /* FORMULA_ARGUMENT replaces */
    Datum alpha;       /* scales the source, if it is a number */
    bool averages, includes_self;
} Scatter;

static void divide_by_counts(const Tensor *result, const int64_t *arrivals, bool includes_self)
{
    FormulaOp divide = dtype_is_floating(result->dtype) ? FORMULA_DIV : FORMULA_FLOOR_DIV;
    Cursor reader = cursor_over(result, result);
    Cursor writer = cursor_over(result, result);
    for (int64_t i = 0, total = tensor_numel(result).value; i < total; i++) {
        Datum count = datum_int(MAX(arrivals[i] + includes_self, 1));
        cursor_write(&writer, formula_apply(divide, cursor_read(&reader), count));
    }
}

static void run_scatter(const Scatter *scatter, const Tensor *result)
{
    int64_t *arrivals = NULL; /* at each element, where that matters */
    if (scatter->averages || !scatter->includes_self)
        arrivals = NEW(int64_t, (size_t)tensor_numel(result).value + 1);
    Cursor indices = cursor_over(scatter->index, scatter->shape);
    for (int64_t left = tensor_numel(scatter->shape).value, place[RANK_LIMIT] = {0}; left > 0;
         left--) {
        place[0] = 0;
        memcpy(place, indices.counters, sizeof(int64_t) * (size_t)scatter->shape->rank);
        Datum number = scatter->source.kind == DATUM_TENSOR
                           ? place_load(scatter->source.tensor, place)
                           : scatter->source;
        if (datum_is_number(scatter->alpha))
            number = formula_apply(FORMULA_MUL, scatter->alpha, number);
        place[scatter->dim] =
            place_wrap(cursor_read(&indices).integer.value, place_extent(result, scatter->dim));
        bool is_first = arrivals && arrivals[place_ravel(result, place)]++ == 0;
        if (scatter->combine != FORMULA_ARGUMENT && (scatter->includes_self || !is_first))
            number = formula_apply(scatter->combine, place_load(result, place),
                                   element_convert(number, result->dtype));
        element_store(result->dtype, result->storage->bytes, place_offset(result, place), number);
    }
    if (scatter->averages)
        divide_by_counts(result, arrivals, scatter->includes_self);
    free(arrivals);
}

/* Copies self to the result, and reads the dimension. */
static bool start(const Evaluator *evaluator, const Tensor *result, int *dim)
{
    uint64_t dims = dims_named(eval_argument(evaluator, "dim"), MAX(result->rank, 1));
    *dim = dims ? __builtin_ctzll(dims) : 0;
    data_copy(result, evaluator->arguments[0].tensor);
    return dims || reference_fail(evaluator, "its dimension is out of range");
}

static bool read_reduction(const Evaluator *evaluator, Scatter *scatter)
{
    Datum reduce = eval_argument(evaluator, "reduce");
    scatter->combine = reduce.kind ? reduction_named(reduce.text) : evaluator->overload->row->op;
    scatter->includes_self = reals_option(evaluator, "include_self", 0, true) != 0;
    scatter->averages = reduce.kind && strcmp(reduce.text, "mean") == 0;
    return !reduce.kind || scatter->combine ||
           reference_fail(evaluator, "it has no such reduction");
}

bool reference_scattered(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *index = reals_argument(evaluator, "index"),
                 *source = reals_argument(evaluator, "src");
    Scatter scatter = {index, index, evaluator->arguments[3]};
    if (!start(evaluator, result, &scatter.dim) || !read_reduction(evaluator, &scatter))
        return false;
    if (tensor_numel(index).value == 0)
        return true;
    if (!place_fits_inside(index, result, scatter.dim) ||
        (source && !place_fits_inside(index, source, -1)))
        return reference_fail(evaluator,
                              "its index must have the tensors' rank, and fit inside them");
    if (!place_check_indices(evaluator, index, 0, place_extent(result, scatter.dim)))
        return false;
    run_scatter(&scatter, result);
    return true;
}

static bool reduce_runs(Evaluator *evaluator, const Tensor *result, const Tensor *offsets,
                        const Tensor *source)
{
    Scatter scatter = {0};
    if (!read_reduction(evaluator, &scatter))
        return false;
    if (result->rank != 2 || source->rank != 2 || offsets->rank != 1 ||
        offsets->sizes[0].value < result->sizes[0].value ||
        source->sizes[1].value != result->sizes[1].value)
        return reference_fail(evaluator, "it needs rows of one length, and an offset for each run");
    data_copy(result, evaluator->arguments[0].tensor);
    int64_t length = source->sizes[0].value;
    if (!place_check_indices(evaluator, offsets, 0, length + 1))
        return false;
    for (int64_t run = 0, row = 0; run < result->sizes[0].value; run++) {
        int64_t end = run + 1 < offsets->sizes[0].value
                          ? place_load(offsets, &(int64_t){run + 1}).integer.value
                          : length;
        if (place_load(offsets, &run).integer.value != row || end < row)
            return reference_fail(evaluator, "its offsets must rise from 0");
        for (; row < end; row++) {
            for (int64_t place[] = {run, 0}; place[1] < result->sizes[1].value; place[1]++)
                element_store(result->dtype, result->storage->bytes, place_offset(result, place),
                              formula_apply(scatter.combine, place_load(result, place),
                                            place_load(source, (int64_t[]){row, place[1]})));
        }
    }
    return true;
}

/* index_add and its kin, whose index is a vector that picks whole slices. */
bool reference_slices(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *index = reals_argument(evaluator, "index"),
                 *source = reals_argument(evaluator, "source");
    if (!index)
        return reduce_runs(evaluator, result, reals_argument(evaluator, "offsets"), source);
    Datum value = eval_argument(evaluator, "value"), alpha = eval_argument(evaluator, "alpha");
    Scatter scatter = {.alpha = alpha};
    if (!start(evaluator, result, &scatter.dim) || !read_reduction(evaluator, &scatter))
        return false;
    if (index->rank > 1 || (value.kind == DATUM_TENSOR && value.tensor->rank))
        return reference_fail(evaluator, "its index must be a vector, and a value a single number");
    Tensor *shape = tensor_new_view(&evaluator->arena, index, MAX(result->rank, 1));
    for (int d = 0; d < shape->rank; d++)
        shape->sizes[d] = d == scatter.dim ? tensor_numel(index) : result->sizes[d];
    if (index->rank)
        shape->strides[scatter.dim] = index->strides[0];
    if (source && !(place_fits_inside(shape, source, -1) && place_fits_inside(source, shape, -1)))
        return reference_fail(evaluator, "its source needs a slice of the tensor for each index");
    int64_t size = place_extent(result, scatter.dim);
    if (!place_check_indices(evaluator, index, source ? 0 : -size, size))
        return false;
    scatter.shape = scatter.index = shape;
    scatter.source = source ? eval_argument(evaluator, "source") : data_item(value);
    run_scatter(&scatter, result);
    return true;
}

static int64_t slice_bound(Datum bound, int64_t otherwise, int64_t size)
{
    int64_t at = bound.kind == DATUM_INT ? bound.integer.value : otherwise;
    return at < 0 ? MAX(at + size, 0) : MIN(at, size);
}

/* select_scatter and slice_scatter. */
bool reference_part(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *source = reals_argument(evaluator, "src");
    Datum index = eval_argument(evaluator, "index");
    int dim;
    if (!start(evaluator, result, &dim))
        return false;
    int64_t size = place_extent(result, dim);
    int64_t step = index.kind ? 1 : eval_argument(evaluator, "step").integer.value;
    if (result->rank == 0 || step < 1)
        return reference_fail(evaluator, "it needs a dimension, and a positive step");
    if (index.kind && !place_check_index(evaluator, index.integer.value, -size, size))
        return false;
    int64_t first = slice_bound(index.kind ? index : eval_argument(evaluator, "start"), 0, size);
    int64_t end = slice_bound(eval_argument(evaluator, "end"), size, size);
    Tensor *part = tensor_new_view(&evaluator->arena, result, result->rank);
    part->offset.value += first * result->strides[dim].value;
    part->rank = 0;
    for (int d = 0; d < result->rank; d++) {
        if (d == dim && index.kind)
            continue;
        part->sizes[part->rank] =
            d == dim ? size_of(end > first ? (end - first - 1) / step + 1 : 0) : result->sizes[d];
        part->strides[part->rank++] =
            size_of(result->strides[d].value * (d == dim ? MIN(step, size) : 1));
    }
    if (!tensor_same_sizes(part, source))
        return reference_fail(evaluator,
                              "its source must have the shape of the part that it replaces");
    data_copy(part, source);
    return true;
}
