/* What only torch.compile's own graphs hold. The strides are those that its fake tensors have. */
#include "analysis/eval/layout.h"
#include "analysis/eval/rule_call.h"

bool rule_strided(RuleCall *call)
{
    Shape shape = call_takes(call, "size") ? call_sizes(call, "size") : shape_of(call->self);
    Shape strides = call_sizes(call, "stride");
    if (strides.rank != shape.rank)
        return call_refuse(call, "it needs a stride for each size");
    call->device = call_device(call, call->device);
    Tensor *result = call_tensor(call, call_dtype(call, call->self ? call->self->dtype : 0),
                                 shape.sizes, shape.rank);
    for (int d = 0; d < shape.rank; d++) {
        if (strides.sizes[d].value < 0)
            return call_refuse(call, "a stride is negative");
        result->strides[d] = strides.sizes[d];
    }
    result->storage->size = tensor_span(result);
    return call_return_tensor(call, result);
}

bool rule_pool_offsets(RuleCall *call)
{
    if (!rule_pool(call))
        return false;
    const Tensor *values = call->results[0].tensor;
    Tensor *offsets = call_tensor(call, DTYPE_CHAR, values->sizes, values->rank);
    layout_preserve(offsets, values);
    call->results[1] = datum_tensor(offsets);
    return true;
}

static bool is_kernel(const RuleCall *call, const char *name)
{
    return strcmp(call_argument(call, "kernel").text, name) == 0;
}

static bool has_heads(RuleCall *call)
{
    const Tensor *query = call_tensor_argument(call, "query"),
                 *key = call_tensor_argument(call, "key");
    if (query->rank != 4 || key->rank != 4 || call_tensor_argument(call, "value")->rank != 4)
        return call_refuse(call, "the query, the key and the value need 4 dimensions");
    /* A fused one counts a causal mask from the start, where the flash kernel counts from the end.
     */
    bool stands_for_flash = call_takes(call, "attn_mask") && is_kernel(call, "flash");
    return !stands_for_flash || !call_int(call, "is_causal", false) ||
           call_match(call, query->sizes[2], key->sizes[2], "lengths");
}

/* Of (batch, head, place, feature), as the model lies or with the heads of a place together. */
static Datum headed(RuleCall *call, const Tensor *model, Size features, bool heads_inside)
{
    Shape shape = shape_of(model);
    shape.sizes[3] = features;
    Tensor *result = call_tensor(call, model->dtype, shape.sizes, 4);
    if (heads_inside)
        tensor_set_layout(result, (const int[]){3, 1, 2, 0});
    else if (size_eq(features, model->sizes[3]))
        layout_preserve(result, model);
    else
        layout_like_part(result, model);
    return datum_tensor(result);
}

/* What the backward pass needs of each row's softmax. */
static Datum row_sums(RuleCall *call, const Tensor *query)
{
    enum { EFFICIENT_BLOCK = 32 };
    Shape shape = {is_kernel(call, "cudnn") ? 4 : 3,
                   {query->sizes[0], query->sizes[1], query->sizes[2], size_of(1)}};
    if (is_kernel(call, "efficient"))
        shape.sizes[2] =
            size_mul(size_ceil_div(shape.sizes[2], size_of(EFFICIENT_BLOCK)),
                     size_of(call_int(call, "compute_log_sumexp", false) ? EFFICIENT_BLOCK : 0));
    Tensor *sums =
        call_tensor(call, dtype_promote(query->dtype, DTYPE_FLOAT), shape.sizes, shape.rank);
    if (is_kernel(call, "cpu"))
        tensor_set_layout(sums, (const int[]){1, 2, 0});
    return datum_tensor(sums);
}

bool rule_attention_kernel(RuleCall *call)
{
    if (!has_heads(call))
        return false;
    const Tensor *query = call->self, *value = call_tensor_argument(call, "value");
    Datum *results = call->results;
    results[0] = headed(call, query, value->sizes[3],
                        is_kernel(call, "efficient") || is_kernel(call, "unpadded"));
    results[1] = row_sums(call, query);
    /* The rest is for batches of ragged sequences, for dropout and for debugging. */
    int seed = 2;
    if (call_takes(call, "return_debug_mask")) {
        results[2] = results[3] = results[8] = datum_none();
        results[4] = datum_size(query->sizes[2]);
        results[5] = datum_size(value->sizes[2]);
        seed = 6;
    }
    for (int i = seed; i < seed + 2; i++)
        results[i] = datum_tensor(call_tensor(call, DTYPE_LONG, query->sizes, 0));
    return true;
}

/* Whether a list of flags, one for each result, asks for that one. */
static bool is_wanted(RuleCall *call, const char *flags, int result)
{
    Shape wanted = call_sizes(call, flags);
    return result < wanted.rank && size_fix(wanted.sizes[result]);
}

bool rule_attention_gradients(RuleCall *call)
{
    if (!has_heads(call))
        return false;
    bool heads_inside = is_kernel(call, "efficient") || is_kernel(call, "cpu");
    for (int i = 0; i < 3; i++) {
        const Tensor *input = call->arguments[1 + i].tensor;
        call->results[i] = headed(call, input, input->sizes[3], heads_inside);
    }
    const Tensor *bias = call_tensor_argument(call, "attn_bias");
    call->results[3] = bias && is_wanted(call, "grad_input_mask", 3)
                           ? datum_tensor(call_tensor(call, bias->dtype, bias->sizes, bias->rank))
                           : datum_none();
    return true;
}
