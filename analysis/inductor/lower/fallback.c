/* Operators that run as they do in eager mode: what each demands of its inputs, and how its results
 * then lie. */
#include "analysis/eval/layout.h"
#include "analysis/inductor/lower/extern.h"
#include "ir/text/fx.h"

/* Eager kernels follow their inputs, which here may lie otherwise than they did in eager mode. */
typedef enum {
    RESULTS_AS_EAGER,
    RESULTS_LIKE_FIRST,      /* those of the first argument's sizes lie as it does */
    RESULTS_LIKE_QKV,        /* result i lies as argument i + 1 */
    RESULTS_FORMAT_OF_FIRST, /* channels last if the first argument is */
    RESULTS_FORMAT_OF_SECOND,
} ResultLayout;

typedef struct {
    const char *names; /* parted by spaces, without aten:: or prims:: */
    Demand *demand;
    ResultLayout results;
    bool is_implicit; /* Inductor has no entry for it, and so is wary of it in a backward graph */
} FallbackRule;

static const FallbackRule rules[] = {
    {"_scaled_dot_product_cudnn_attention _scaled_dot_product_flash_attention "
     "_scaled_dot_product_flash_attention_for_cpu _flash_attention_forward",
     demand_for_attention, RESULTS_LIKE_FIRST},
    {"_scaled_dot_product_cudnn_attention_backward _scaled_dot_product_flash_attention_backward",
     demand_for_attention, RESULTS_LIKE_QKV},
    {"_scaled_dot_product_efficient_attention _scaled_dot_product_efficient_attention_backward "
     "_scaled_dot_product_flash_attention_for_cpu_backward _flash_attention_backward "
     "_efficient_attention_forward _efficient_attention_backward "
     "_scaled_dot_product_fused_attention_overrideable "
     "_scaled_dot_product_fused_attention_overrideable_backward",
     demand_for_attention},
    {"view_as_complex _embedding_bag _embedding_bag_forward_only _pdist_forward _pdist_backward "
     "upsample_bicubic2d_backward _cudnn_rnn_backward _weight_norm_interface_backward",
     demand_contiguous},
    {"_grouped_mm _cudnn_rnn _thnn_fused_lstm_cell _adaptive_avg_pool2d_backward",
     demand_unit_stride, RESULTS_AS_EAGER},
    {"_scaled_addmm _scaled_addmm_ _scaled_grouped_mm _scaled_grouped_mm_v2", demand_eager_strides},
    {"sort uniform exponential angle gcd rand_like randn_like randint_like", NULL,
     RESULTS_LIKE_FIRST},
    {"avg_pool2d avg_pool3d _adaptive_avg_pool2d adaptive_max_pool2d", NULL,
     RESULTS_FORMAT_OF_FIRST},
    {"avg_pool2d_backward max_pool2d_with_indices_backward max_pool3d_with_indices_backward "
     "adaptive_max_pool2d_backward replication_pad2d_backward",
     NULL, RESULTS_FORMAT_OF_SECOND},
    {"topk kthvalue median nanmedian mode multinomial randperm rand randn randint normal "
     "rrelu_with_noise_functional nonzero nonzero_static bincount _unique2 unique_dim "
     "unique_consecutive unique_dim_consecutive repeat_interleave masked_scatter "
     "masked_scatter_backward index_reduce histc histogram segment_reduce _segment_reduce_backward "
     "_cdist_forward _cdist_backward addbmm _addmm_activation _fused_rms_norm _trilinear "
     "_adaptive_avg_pool3d _adaptive_avg_pool3d_backward adaptive_max_pool3d "
     "adaptive_max_pool3d_backward fractional_max_pool2d_backward fractional_max_pool3d_backward "
     "replication_pad1d_backward upsample_linear1d_backward upsample_trilinear3d_backward "
     "grid_sampler_2d_backward soft_margin_loss_backward _embedding_bag_backward "
     "_embedding_bag_per_sample_weights_backward _fused_moving_avg_obs_fq_helper_functional "
     "_amp_update_scale _amp_update_scale_ resize_ resize_as_ set_ _fft_r2c _local_scalar_dense "
     "_linalg_det _linalg_slogdet _linalg_solve_ex _linalg_svd _linalg_eigh _linalg_check_errors "
     "linalg_inv_ex linalg_cholesky_ex linalg_lu linalg_lu_factor_ex linalg_lu_solve linalg_qr "
     "linalg_ldl_factor_ex linalg_ldl_solve linalg_householder_product linalg_matrix_exp "
     "linalg_solve_triangular linalg_pinv lu_unpack ormqr geqrf triangular_solve cholesky_inverse "
     "cholesky_solve mkldnn_rnn_layer _weight_int8pack_mm"},
    {"_fft_c2r _fft_c2c complex polar view_as_real linalg_eig linalg_lstsq _ctc_loss "
     "_ctc_loss_backward grid_sampler_3d grid_sampler_3d_backward masked_select poisson binomial "
     "_standard_gamma _sample_dirichlet upsample_bilinear2d_backward _upsample_bilinear2d_aa "
     "_upsample_bicubic2d_aa replication_pad3d_backward _thnn_fused_gru_cell put "
     "_weight_int4pack_mm _fused_adam _fused_adamw _fused_sgd",
     .is_implicit = true},
};

static bool is_builtin(const char *op)
{
    return starts_with(op, "aten::") || starts_with(op, "prims::");
}

static const FallbackRule *find_rule(const char *op)
{
    for (int i = 0; is_builtin(op) && i < COUNT_OF(rules); i++) {
        if (fx_is_among(strchr(op, ':') + 2, rules[i].names))
            return &rules[i];
    }
    return NULL;
}

static bool has_no_code(LazyValue value, bool is_moved)
{
    for (int i = 0; i < value.count; i++) {
        if (has_no_code(value.items[i], is_moved))
            return true;
    }
    if (value.datum.kind != DATUM_TENSOR)
        return false;
    Dtype dtype = value.datum.tensor->dtype;
    return dtype_class(dtype) == CLASS_COMPLEX || (dtype == DTYPE_FLOAT8_E8M0FNU && !is_moved);
}

bool fallback_is_forced(Lowerer *l, const LoweringCall *call)
{
    if (!is_builtin(call->op) || strcmp(call->op, "aten::view_as_complex") == 0)
        return false;
    bool is_moved = graph_node(l->graph, l->node)->op->flags & OP_VIEW ||
                    fx_is_among(call->op, "aten::cat aten::clone aten::_scaled_mm "
                                          "prims::convert_element_type");
    bool is_forced = false;
    for (int i = 0; i < call->count; i++)
        is_forced |= has_no_code(call->arguments[i], is_moved);
    for (int i = 0; i < call->result_count; i++)
        is_forced |= has_no_code(call->results[i], is_moved);
    return is_forced;
}

static const Tensor *result_layout(Lowerer *l, const LoweringCall *call, ResultLayout how,
                                   int result)
{
    int place = how == RESULTS_LIKE_QKV ? result + 1 : how == RESULTS_FORMAT_OF_SECOND;
    const Tensor *eager = call_expected(call, result);
    Lazy *model = call_tensor(call, place);
    if (how == RESULTS_AS_EAGER || !eager || !model || !lazy_has_layout(model) ||
        model->sizes.count != eager->rank)
        return NULL;
    Tensor *layout = layout_new(l, eager->device, eager->dtype, tensor_size_list(eager));
    if (how >= RESULTS_FORMAT_OF_FIRST)
        layout_suggest(layout, lazy_decide_layout(l, model));
    else if (size_list_same(model->sizes, tensor_size_list(eager)))
        layout_preserve(layout, lazy_decide_layout(l, model));
    else
        return NULL;
    return layout;
}

static Lazy *demand_memory(Lowerer *l, const LoweringCall *call, int place, LazyValue argument)
{
    (void)call, (void)place;
    return lazy_as_input(l, argument.tensor, STORED_CALL_INPUT);
}

static int call_by_rule(Lowerer *l, const LoweringCall *call, Demand *demand, ResultLayout how)
{
    LoweringCall given = demand ? call_with_demand(l, call, demand) : *call;
    given = call_with_demand(l, &given, demand_memory);
    const Tensor **layouts = ARENA_NEW(l->arena, const Tensor *, call->result_count + 1);
    for (int i = 0; i < call->result_count; i++)
        layouts[i] = result_layout(l, &given, how, i);
    return extern_call(l, &given, layouts);
}

bool falls_back(Lowerer *l, const LoweringCall *call, const char *why)
{
    const FallbackRule *rule = find_rule(call->op);
    int operation =
        call_by_rule(l, call, rule ? rule->demand : NULL, rule ? rule->results : RESULTS_AS_EAGER);
    if (why)
        lowerer_operation(l, operation)->why = why;
    return true;
}

static void guess(Lowerer *l, int operation, const char *format, const char *op)
{
    lowerer_operation(l, operation)->is_guess = true;
    lowerer_note(l, format, op);
}

void fallback_lower(Lowerer *l, const LoweringCall *call)
{
    const FallbackRule *rule = find_rule(call->op);
    bool is_wary = l->lowered->is_backward && (rule ? rule->is_implicit : !call->row);
    if (fallback_is_forced(l, call)) {
        extern_call(l, call, NULL);
    } else if (rule) {
        call_by_rule(l, call, is_wary ? demand_contiguous : rule->demand, rule->results);
    } else if (is_builtin(call->op)) {
        guess(l, call_by_rule(l, call, is_wary ? demand_contiguous : NULL, RESULTS_AS_EAGER),
              "the model has no rule for %s as it is called here, and guesses that it falls back",
              call->op);
    } else if (starts_with(call->op, "higher_order::") || starts_with(call->op, "prim::")) {
        guess(l, extern_call(l, call, NULL),
              "%s is not followed: it counts as one call, and any kernels inside it are missing",
              call->op);
    } else {
        int operation = call_by_rule(l, call, demand_eager_strides, RESULTS_AS_EAGER);
        if (lowerer_operation(l, operation)->has_side_effects)
            guess(l, operation, "%s gives nothing, and the graph does not say what it overwrites",
                  call->op);
    }
}

Lazy *lazy_to_device(Lowerer *l, Lazy *x, Device device)
{
    device = device_resolve(device);
    if (device_equal(x->device, device))
        return x;
    int count;
    const int *reads = lazy_read_buffers(l, x, &count);
    bool is_constant = true;
    for (int i = 0; i < count; i++)
        is_constant &= lowerer_buffer(l, reads[i])->kind == BUFFER_CONSTANT;
    /* Constants are moved when compiling, and what is made from them alone is made again there. */
    if (is_constant)
        return lazy_pointwise(l, device, x->dtype, x->sizes, lazy_body(l, x));
    x = lazy_as_input(l, lazy_require_contiguous(l, x, STORED_DEVICE), STORED_DEVICE);
    int operation = extern_add(l, "prims::device_put", device, &x, 1);
    return extern_result(l, operation, LAYOUT_FIXED, layout_new(l, device, x->dtype, x->sizes));
}

static bool lower_device_put(Lowerer *l, const LoweringCall *call)
{
    const Tensor *expected = call_expected(call, 0);
    Lazy *x = call_tensor(call, 0),
         *moved = expected ? lazy_to_device(l, x, expected->device) : NULL;
    return call_gives(call, moved == x ? lazy_clone(l, x) : moved);
}

/* These are lowerings to Inductor, though they fall back, so their inputs are not stored early. */
static bool lower_as_call(Lowerer *l, const LoweringCall *call)
{
    return falls_back(l, call, call->row->detail);
}

/* A token only says in what order effects happen. */
static bool lower_token(Lowerer *l, const LoweringCall *call)
{
    call_gives(call, lazy_full(l, DEVICE_CPU, DTYPE_FLOAT, SIZES(l, size_of(0)), datum_int(0)));
    return true;
}

/* Its arguments are a token, an operator and that one's arguments; its results, a token first. */
static bool lower_effect(Lowerer *l, const LoweringCall *call)
{
    if (call->result_count != 1 || !call->results[0].count)
        return false;
    LoweringCall inner = {.op = call->op,
                          .arguments = call->arguments + 1,
                          .count = call->count - 1,
                          .results = call->results[0].items + 1,
                          .result_count = call->results[0].count - 1};
    int id = extern_call(l, &inner, NULL);
    LoweredOperation *operation = lowerer_operation(l, id);
    operation->has_side_effects = true;
    operation->why = "it has an effect, such as raising an error or printing";
    if (l->last_effect)
        vec_push(&operation->waits_for, l->last_effect - 1);
    l->last_effect = operation->outputs.items[0] + 1;
    return lower_token(l, &(LoweringCall){.results = call->results[0].items, .result_count = 1});
}

/* The check is generated code, and its own result is never read. */
static bool lower_assertion(Lowerer *l, const LoweringCall *call)
{
    Lazy *condition = call_tensor(call, 0);
    lazy_store(l, condition, STORED_ASSERTION);
    const Calc *holds = lazy_body(l, lazy_cast(l, condition, DTYPE_BOOL));
    Lazy *check = lazy_pointwise(l, condition->device, DTYPE_BOOL, condition->sizes,
                                 CALC(l, "device_assert_async", holds));
    int buffer = lazy_store(l, check, STORED_ASSERTION);
    lowerer_operation(l, lowerer_buffer(l, buffer)->operation)->has_side_effects = true;
    return lower_token(l, call);
}

enum { COLLECTIVE_NEW, COLLECTIVE_IN_PLACE, COLLECTIVE_ON_COPY };

static bool lower_collective(Lowerer *l, const LoweringCall *call)
{
    LoweringCall given = call_with_demand(l, call, demand_eager_order);
    int operation;
    if (call->row->variant == COLLECTIVE_NEW) {
        operation = extern_call(l, &given, NULL);
    } else {
        Lazy *x = call_tensor(&given, 0);
        if (call->row->variant == COLLECTIVE_ON_COPY)
            x = lazy_clone(l, x);
        if (strstr(call->op, "all_reduce"))
            x = lazy_require_contiguous(l, x, STORED_CALL_STRIDES);
        x = lazy_as_input(l, x, STORED_CALL_INPUT);
        lazy_decide_layout(l, x);
        operation = extern_overwrite(l, call->op, &x, 1, NULL);
        call_gives(call, x);
    }
    lowerer_operation(l, operation)->has_side_effects = true;
    return true;
}

#define C10D(name) "_c10d_functional::" name " "

const LoweringRow fallback_lowerings[] = {
    {"prims::device_put", lower_device_put, "T"},
    {"topk kthvalue median mode", lower_as_call, "T",
     .detail = "it selects by rank, which Inductor leaves to ATen unless triton.decompose_sort_ops "
               "is on"},
    {"prims::_make_token prims::_sink_tokens", lower_token, ""},
    {"_assert_async _functional_assert_async", lower_assertion, "T"},
    {"higher_order::with_effects", lower_effect, ".."},
    {C10D("all_reduce") "_c10d_functional::broadcast", lower_collective, "T",
     .variant = COLLECTIVE_ON_COPY},
    {C10D("all_reduce_") C10D("broadcast_") "_c10d_functional::wait_tensor", lower_collective, "T",
     .variant = COLLECTIVE_IN_PLACE},
    {C10D("all_gather_into_tensor") C10D("all_gather_into_tensor_coalesced")
         C10D("reduce_scatter_tensor") C10D("reduce_scatter_tensor_coalesced")
             C10D("all_to_all_single") "_dtensor::shard_dim_alltoall",
     lower_collective, "."},
    {0},
};
