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

static bool is_stored(const RuleCall *call, const Tensor *tensor)
{
    return call->evaluator->exact && tensor->storage->bytes && element_is_supported(tensor->dtype);
}

static void assume(RuleCall *call, const char *assumption)
{
    call->guessed = true;
    if (!eval_note(call->evaluator, assumption, "the size that %s gives depends on data",
                   node_op_name(call->evaluator->graph, call->evaluator->node)))
        call_refuse(call, "the size of its result depends on data");
}

/* How many elements a mask picks. Without its data, all of them are assumed. */
static Size count_picked(RuleCall *call, const Tensor *mask)
{
    if (is_stored(call, mask))
        return size_of(sum_stored(mask, DTYPE_BOOL, 0, mask->offset.value));
    int count = mask->elements ? elements_count(mask) : -1, picked = 0;
    for (int i = 0; i < count; i++) {
        Datum truth = datum_convert(mask->elements[i], DTYPE_BOOL);
        count = truth.kind ? count : -1;
        picked += truth.kind && truth.integer.value;
    }
    if (count >= 0)
        return size_of(picked);
    assume(call, "every element is taken to be picked");
    return tensor_numel(mask);
}

typedef struct {
    uint64_t dims;                         /* of self, that are indexed */
    Shape shape;                           /* that the indices broadcast to */
    const Tensor *tensors[RANK_LIMIT + 1]; /* the first is left for self */
    int count;
} Indexing;

static bool read_indices(RuleCall *call, const DatumList *indices, Indexing *indexing)
{
    const Tensor *self = call->self;
    for (int i = 0, dim = 0; i < indices->count; i++) {
        Datum item = indices->items[i];
        if (item.kind != DATUM_TENSOR && item.kind != DATUM_NONE)
            return call_give_up(call);
        const Tensor *index = item.kind == DATUM_TENSOR ? item.tensor : NULL;
        bool is_mask = index && (index->dtype == DTYPE_BOOL || index->dtype == DTYPE_BYTE);
        int covered = is_mask ? index->rank : 1;
        if (covered == 0)
            return call_give_up(call);
        if (dim + covered > self->rank)
            return call_refuse(call, "there are too many indices");
        for (int d = 0; index && d < covered; d++) {
            indexing->dims |= UINT64_C(1) << (dim + d);
            if (is_mask && !call_match(call, index->sizes[d], self->sizes[dim + d], "masked sizes"))
                return false;
        }
        dim += covered;
        if (is_mask)
            index = call_tensor(call, DTYPE_LONG, (Size[]){count_picked(call, index)}, 1);
        if (index && !shape_broadcast(call, &indexing->shape, index->sizes, index->rank))
            return false;
        if (index)
            indexing->tensors[indexing->count++] = index;
    }
    return indexing->dims || call_give_up(call);
}

/* The indices' dimensions take the place of those indexed if these are adjacent, else go first. */
bool rule_index(RuleCall *call)
{
    Datum indices = call_argument(call, "indices");
    Indexing indexing = {.count = 1};
    if (indices.kind != DATUM_LIST)
        return call_give_up(call);
    if (!read_indices(call, indices.list, &indexing))
        return false;
    int first = __builtin_ctzll(indexing.dims);
    uint64_t run = indexing.dims >> first;
    int place = run & (run + 1) ? 0 : first;

    Tensor *source = view_without(call->arena, call->self, indexing.dims);
    int after = source->rank - place;
    if (source->rank + indexing.shape.rank > RANK_LIMIT)
        return call_give_up(call);
    for (int d = 0; d < indexing.shape.rank; d++) {
        source = view_unsqueeze(call->arena, source, place + d);
        source->sizes[place + d] = indexing.shape.sizes[d];
        source->strides[place + d] = size_of(0);
    }
    indexing.tensors[0] = source;
    for (int i = 1; i < indexing.count; i++) {
        for (int d = 0; d < after; d++)
            indexing.tensors[i] =
                view_unsqueeze(call->arena, indexing.tensors[i], indexing.tensors[i]->rank);
        while (indexing.tensors[i]->rank < source->rank)
            indexing.tensors[i] = view_unsqueeze(call->arena, indexing.tensors[i], 0);
    }
    Tensor *result = call_tensor(call, source->dtype, source->sizes, source->rank);
    layout_elementwise(result, indexing.tensors, indexing.count);
    return call_return_tensor(call, result);
}

const Tensor *eval_indexed(Evaluator *evaluator, const char **refusal)
{
    Tensor *self = evaluator->arguments[0].tensor;
    RuleCall call = {evaluator, &evaluator->arena, evaluator->overload, evaluator->arguments,
                     self,      self->device};
    bool ok = rule_index(&call);
    *refusal = call.refusal ? call.refusal : "irscope cannot run it with these indices";
    return ok ? call.results[0].tensor : NULL;
}

bool rule_repeat_interleave(RuleCall *call)
{
    Shape shape =
        call_has(call, "dim") ? shape_of(call->self) : (Shape){1, {tensor_numel(call->self)}};
    int dim = call_dim(call, "dim", shape.rank);
    if (dim < 0)
        return false;
    const Tensor *counts = call_tensor_argument(call, "repeats");
    if (call_has(call, "output_size")) {
        shape.sizes[dim] = call_size(call, "output_size", size_of(0));
    } else if (counts && is_stored(call, counts)) {
        Size sum = size_of(sum_stored(counts, DTYPE_LONG, 0, counts->offset.value));
        shape.sizes[dim] =
            size_is(tensor_numel(counts), 1) ? size_scale(shape.sizes[dim], sum) : sum;
    } else if (counts) {
        assume(call, "each slice is taken to come once");
    } else {
        shape.sizes[dim] = size_scale(shape.sizes[dim], call_size(call, "repeats", size_of(1)));
    }
    return call_return_tensor(call, call_tensor(call, call->self->dtype, shape.sizes, shape.rank));
}

static bool select_by_mask(RuleCall *call, const Tensor *mask)
{
    Shape both = shape_of(call->self);
    if (!shape_broadcast(call, &both, mask->sizes, mask->rank))
        return false;
    Size count = count_picked(call, mask);
    for (int d = 0, own = mask->rank - both.rank; d < both.rank; d++, own++) {
        if (own < 0 || size_is(mask->sizes[own], 1))
            count = size_mul(count, both.sizes[d]);
    }
    return call_return_tensor(call, call_tensor(call, call->self->dtype, &count, 1));
}

/* These three are spelled out before they run, so their rules never see data. */
static bool guess_unique(RuleCall *call)
{
    const Tensor *self = call->self;
    bool is_flat = !call_has(call, "dim");
    int dim = is_flat ? 0 : call_dim(call, "dim", self->rank);
    if (dim < 0)
        return false;
    assume(call, "no two elements are taken to be equal");
    Shape shape = is_flat ? (Shape){1, {tensor_numel(self)}} : shape_of(self), none = {1};
    Shape counts = {1, {shape.sizes[dim]}}, inverse = counts;
    if (is_flat) {
        inverse = call_int(call, "return_inverse", false) ? shape_of(self) : none;
        counts = call_int(call, "return_counts", false) ? counts : none;
    }
    call->results[1] = datum_tensor(call_tensor(call, DTYPE_LONG, inverse.sizes, inverse.rank));
    call->results[2] = datum_tensor(call_tensor(call, DTYPE_LONG, counts.sizes, 1));
    return call_return_tensor(call, call_tensor(call, self->dtype, shape.sizes, shape.rank));
}

static bool guess_bins(RuleCall *call)
{
    const Tensor *weights = call_tensor_argument(call, "weights");
    Dtype dtype = !weights                        ? DTYPE_LONG
                  : weights->dtype == DTYPE_FLOAT ? DTYPE_FLOAT
                                                  : DTYPE_DOUBLE;
    Size count = size_max(call_size(call, "minlength", size_of(0)), size_of(1));
    assume(call, "it is taken to need no more bins than it is asked for");
    return call_return_tensor(call, call_tensor(call, dtype, &count, 1));
}

static bool guess_boxes(RuleCall *call)
{
    Size count = tensor_numel(call_tensor_argument(call, "scores"));
    assume(call, "every box is taken to be kept");
    return call_return_tensor(call, call_tensor(call, DTYPE_LONG, &count, 1));
}

bool rule_data_dependent(RuleCall *call)
{
    const Tensor *self = call->self, *mask = call_tensor_argument(call, "mask");
    if (mask)
        return select_by_mask(call, mask);
    if (call_takes(call, "return_inverse"))
        return guess_unique(call);
    if (call_takes(call, "minlength"))
        return guess_bins(call);
    if (call_takes(call, "scores"))
        return guess_boxes(call);
    bool is_static = call_takes(call, "size");
    Shape shape = {1, {is_static ? call_size(call, "size", size_of(0)) : count_picked(call, self)}};
    shape_push(&shape, size_of(self->rank));
    Tensor *places = call_tensor(call, DTYPE_LONG, shape.sizes, 2);
    if (!is_static)
        tensor_set_layout(places, (const int[]){0, 1});
    if (!call->overload->results[0].element_accepts)
        return call_return_tensor(call, places);
    Datum columns = datum_new_list(call->arena, DATUM_LIST, MAX(self->rank, 1));
    for (int d = 0; d < columns.list->count; d++)
        columns.list->items[d] = datum_tensor(call_tensor(call, DTYPE_LONG, shape.sizes, 1));
    return call_return(call, columns);
}

/* roi_align and its gradient. Data may decide how many samples they take, but not their sizes. */
bool rule_boxes(RuleCall *call)
{
    const Tensor *self = call->self, *boxes = call_tensor_argument(call, "rois");
    if (self->rank != 4 || boxes->rank != 2)
        return call_refuse(call, "it needs a batch of images, and a matrix of boxes");
    bool is_gradient = call_takes(call, "batch_size");
    Size sizes[] = {call_size(call, "batch_size", boxes->sizes[0]), self->sizes[1],
                    call_size(call, is_gradient ? "height" : "pooled_height", size_of(0)),
                    call_size(call, is_gradient ? "width" : "pooled_width", size_of(0))};
    return call_return_tensor(call, call_tensor(call, self->dtype, sizes, 4));
}
