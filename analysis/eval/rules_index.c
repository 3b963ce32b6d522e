/* Indexing by tensors and masks, and the other operators whose sizes can depend on data. */
#include "analysis/eval/layout.h"
#include "analysis/eval/view.h"
#include "ir/element.h"

/* The sum of a tensor's whole numbers, or of their truths. */
static int64_t sum_stored(const Tensor *tensor, Dtype as, int dim, int64_t at)
{
    if (dim == tensor->rank)
        return element_convert(element_load(tensor->dtype, tensor->storage->bytes, at), as)
            .integer.value;
    uint64_t sum = 0;
    for (int64_t i = 0; i < tensor->sizes[dim].value; i++)
        sum += (uint64_t)sum_stored(tensor, as, dim + 1, at + i * tensor->strides[dim].value);
    return (int64_t)sum;
}

static bool is_stored(const Step *step, const Tensor *tensor)
{
    return step->evaluator->exact && tensor->storage->bytes && element_is_supported(tensor->dtype);
}

/* How many elements a mask picks. Without its data, all of them are assumed. */
static Size count_picked(Step *step, const Tensor *mask)
{
    if (is_stored(step, mask))
        return size_of(sum_stored(mask, DTYPE_BOOL, 0, mask->offset.value));
    int count = mask->elements ? elements_count(mask) : -1, picked = 0;
    for (int i = 0; i < count; i++) {
        Datum truth = datum_convert(mask->elements[i], DTYPE_BOOL);
        count = truth.kind ? count : -1;
        picked += truth.kind && truth.integer.value;
    }
    if (count >= 0)
        return size_of(picked);
    step->guessed = true;
    if (!eval_note(step->evaluator, "every element is taken to be picked",
                   "the size that %s gives depends on data",
                   node_op_name(step->evaluator->graph, step->evaluator->node)))
        step_refuse(step, "the size of its result depends on data");
    return tensor_numel(mask);
}

typedef struct {
    uint64_t dims;                         /* of self, that are indexed */
    Shape shape;                           /* that the indices broadcast to */
    const Tensor *tensors[RANK_LIMIT + 1]; /* the first is left for self */
    int count;
} Indexing;

static bool read_indices(Step *step, const DatumList *indices, Indexing *indexing)
{
    const Tensor *self = step->self;
    for (int i = 0, dim = 0; i < indices->count; i++) {
        Datum item = indices->items[i];
        if (item.kind != DATUM_TENSOR && item.kind != DATUM_NONE)
            return step_give_up(step);
        const Tensor *index = item.kind == DATUM_TENSOR ? item.tensor : NULL;
        bool is_mask = index && (index->dtype == DTYPE_BOOL || index->dtype == DTYPE_BYTE);
        int covered = is_mask ? index->rank : 1;
        if (covered == 0)
            return step_give_up(step);
        if (dim + covered > self->rank)
            return step_refuse(step, "there are too many indices");
        for (int d = 0; index && d < covered; d++) {
            indexing->dims |= UINT64_C(1) << (dim + d);
            if (is_mask && !step_match(step, index->sizes[d], self->sizes[dim + d], "masked sizes"))
                return false;
        }
        dim += covered;
        if (is_mask)
            index = step_tensor(step, DTYPE_LONG, (Size[]){count_picked(step, index)}, 1);
        if (index && !shape_broadcast(step, &indexing->shape, index->sizes, index->rank))
            return false;
        if (index)
            indexing->tensors[indexing->count++] = index;
    }
    return indexing->dims || step_give_up(step);
}

/* The indices' dimensions take the place of those indexed if these are adjacent, else go first. */
bool rule_index(Step *step)
{
    Datum indices = step_argument(step, "indices");
    Indexing indexing = {.count = 1};
    if (indices.kind != DATUM_LIST)
        return step_give_up(step);
    if (!read_indices(step, indices.list, &indexing))
        return false;
    int first = __builtin_ctzll(indexing.dims);
    uint64_t run = indexing.dims >> first;
    int place = run & (run + 1) ? 0 : first;

    Tensor *source = view_without(step->arena, step->self, indexing.dims);
    int after = source->rank - place;
    if (source->rank + indexing.shape.rank > RANK_LIMIT)
        return step_give_up(step);
    for (int d = 0; d < indexing.shape.rank; d++) {
        source = view_unsqueeze(step->arena, source, place + d);
        source->sizes[place + d] = indexing.shape.sizes[d];
        source->strides[place + d] = size_of(0);
    }
    indexing.tensors[0] = source;
    for (int i = 1; i < indexing.count; i++) {
        for (int d = 0; d < after; d++)
            indexing.tensors[i] =
                view_unsqueeze(step->arena, indexing.tensors[i], indexing.tensors[i]->rank);
        while (indexing.tensors[i]->rank < source->rank)
            indexing.tensors[i] = view_unsqueeze(step->arena, indexing.tensors[i], 0);
    }
    Tensor *result = step_tensor(step, source->dtype, source->sizes, source->rank);
    layout_elementwise(result, indexing.tensors, indexing.count);
    return step_return_tensor(step, result);
}

const Tensor *eval_indexed(Evaluator *evaluator, const char **refusal)
{
    Tensor *self = evaluator->arguments[0].tensor;
    Step step = {evaluator, &evaluator->arena, evaluator->overload, evaluator->arguments,
                 self,      self->device};
    bool ok = rule_index(&step);
    *refusal = step.refusal ? step.refusal : "irscope cannot run it with these indices";
    return ok ? step.results[0].tensor : NULL;
}

bool rule_repeat_interleave(Step *step)
{
    Shape shape =
        step_has(step, "dim") ? shape_of(step->self) : (Shape){1, {tensor_numel(step->self)}};
    int dim = step_dim(step, "dim", shape.rank);
    if (dim < 0)
        return false;
    const Tensor *counts = step_tensor_argument(step, "repeats");
    if (step_has(step, "output_size")) {
        shape.sizes[dim] = step_size(step, "output_size", size_of(0));
    } else if (counts && is_stored(step, counts)) {
        Size sum = size_of(sum_stored(counts, DTYPE_LONG, 0, counts->offset.value));
        shape.sizes[dim] =
            size_is(tensor_numel(counts), 1) ? size_scale(shape.sizes[dim], sum) : sum;
    } else {
        shape.sizes[dim] = size_scale(shape.sizes[dim], step_size(step, "repeats", size_of(1)));
    }
    return step_return_tensor(step, step_tensor(step, step->self->dtype, shape.sizes, shape.rank));
}

static bool select_by_mask(Step *step, const Tensor *mask)
{
    Shape both = shape_of(step->self);
    if (!shape_broadcast(step, &both, mask->sizes, mask->rank))
        return false;
    Size count = count_picked(step, mask);
    for (int d = 0, own = mask->rank - both.rank; d < both.rank; d++, own++) {
        if (own < 0 || size_is(mask->sizes[own], 1))
            count = size_mul(count, both.sizes[d]);
    }
    return step_return_tensor(step, step_tensor(step, step->self->dtype, &count, 1));
}

bool rule_data_dependent(Step *step)
{
    const Tensor *self = step->self, *mask = step_tensor_argument(step, "mask");
    if (mask)
        return select_by_mask(step, mask);
    Shape shape = {1, {count_picked(step, self)}};
    shape_push(&shape, size_of(self->rank));
    Tensor *places = step_tensor(step, DTYPE_LONG, shape.sizes, 2);
    tensor_set_layout(places, (const int[]){0, 1});
    if (step_is(step, "nonzero("))
        return step_return_tensor(step, places);
    Datum columns = datum_new_list(step->arena, DATUM_LIST, MAX(self->rank, 1));
    for (int d = 0; d < columns.list->count; d++)
        columns.list->items[d] = datum_tensor(step_tensor(step, DTYPE_LONG, shape.sizes, 1));
    return step_return(step, columns);
}
