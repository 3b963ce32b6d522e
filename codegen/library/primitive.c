#include "codegen/library/primitive.h"

#include <string.h>

static const struct {
    int argument;
    dnnl_query_t query;
} roles[ROLE_COUNT] = {
    [ROLE_SOURCE] = {DNNL_ARG_SRC, dnnl_query_src_md},
    [ROLE_WEIGHT] = {DNNL_ARG_WEIGHTS, dnnl_query_weights_md},
    [ROLE_BIAS] = {DNNL_ARG_BIAS, dnnl_query_weights_md}, /* the second of them */
    [ROLE_RESULT] = {DNNL_ARG_DST, dnnl_query_dst_md},
    [ROLE_WEIGHT_GRADIENT] = {DNNL_ARG_DIFF_WEIGHTS, dnnl_query_diff_weights_md},
    [ROLE_RESULT_GRADIENT] = {DNNL_ARG_DIFF_DST, dnnl_query_diff_dst_md},
    [ROLE_SCRATCH] = {DNNL_ARG_SCRATCHPAD, dnnl_query_scratchpad_md},
};

/* What a descriptor is made from. The first failure stays in `status`. */
typedef struct {
    dnnl_status_t status;
    dnnl_primitive_attr_t attributes;
    dnnl_memory_desc_t storage[ROLE_COUNT];
    Format formats[ROLE_COUNT];
    dnnl_dims_t stride, gaps, before, after;
    dnnl_prop_kind_t direction;
    dnnl_primitive_desc_t descriptor;
} Request;

#define ATTEMPT(request, call) \
    ((request)->status = (request)->status == dnnl_success ? (call) : (request)->status)

#if DNNL_VERSION_MAJOR < 3
#define FORMAT_WITH_STRIDES dnnl_memory_desc_init_by_strides
#define FORMAT_WITH_TAG dnnl_memory_desc_init_by_tag
#define FORMAT_IN(storage) (&(storage))
#define FORMAT_FREE(storage) (void)(storage)

static void describe_product(Request *request, dnnl_engine_t engine)
{
    const Format *formats = request->formats;
    dnnl_matmul_desc_t operation;
    ATTEMPT(request, dnnl_matmul_desc_init(&operation, formats[ROLE_SOURCE], formats[ROLE_WEIGHT],
                                           formats[ROLE_BIAS], formats[ROLE_RESULT]));
    ATTEMPT(request, dnnl_primitive_desc_create(&request->descriptor, &operation,
                                                request->attributes, engine, NULL));
}

static void describe_convolution(Request *request, dnnl_engine_t engine, bool is_transposed)
{
    const Format *formats = request->formats;
    dnnl_convolution_desc_t operation;
    ATTEMPT(request, (is_transposed ? dnnl_dilated_deconvolution_forward_desc_init
                                    : dnnl_dilated_convolution_forward_desc_init)(
                         &operation, request->direction,
                         is_transposed ? dnnl_deconvolution_direct : dnnl_convolution_direct,
                         formats[ROLE_SOURCE], formats[ROLE_WEIGHT], formats[ROLE_BIAS],
                         formats[ROLE_RESULT], request->stride, request->gaps, request->before,
                         request->after));
    ATTEMPT(request, dnnl_primitive_desc_create(&request->descriptor, &operation,
                                                request->attributes, engine, NULL));
}

static void describe_weight_gradient(Request *request, dnnl_engine_t engine,
                                     const_dnnl_primitive_desc_t forward)
{
    const Format *formats = request->formats;
    dnnl_convolution_desc_t operation;
    ATTEMPT(request, dnnl_dilated_convolution_backward_weights_desc_init(
                         &operation, dnnl_convolution_direct, formats[ROLE_SOURCE],
                         formats[ROLE_WEIGHT], NULL, formats[ROLE_RESULT], request->stride,
                         request->gaps, request->before, request->after));
    ATTEMPT(request, dnnl_primitive_desc_create(&request->descriptor, &operation,
                                                request->attributes, engine, forward));
}
#else
#define FORMAT_WITH_STRIDES dnnl_memory_desc_create_with_strides
#define FORMAT_WITH_TAG dnnl_memory_desc_create_with_tag
#define FORMAT_IN(storage) (storage)
#define FORMAT_FREE(storage) dnnl_memory_desc_destroy(storage)

static void describe_product(Request *request, dnnl_engine_t engine)
{
    const Format *formats = request->formats;
    ATTEMPT(request, dnnl_matmul_primitive_desc_create(
                         &request->descriptor, engine, formats[ROLE_SOURCE], formats[ROLE_WEIGHT],
                         formats[ROLE_BIAS], formats[ROLE_RESULT], request->attributes));
}

static void describe_convolution(Request *request, dnnl_engine_t engine, bool is_transposed)
{
    const Format *formats = request->formats;
    ATTEMPT(request, (is_transposed ? dnnl_deconvolution_forward_primitive_desc_create
                                    : dnnl_convolution_forward_primitive_desc_create)(
                         &request->descriptor, engine, request->direction,
                         is_transposed ? dnnl_deconvolution_direct : dnnl_convolution_direct,
                         formats[ROLE_SOURCE], formats[ROLE_WEIGHT], formats[ROLE_BIAS],
                         formats[ROLE_RESULT], request->stride, request->gaps, request->before,
                         request->after, request->attributes));
}

static void describe_weight_gradient(Request *request, dnnl_engine_t engine,
                                     const_dnnl_primitive_desc_t forward)
{
    const Format *formats = request->formats;
    ATTEMPT(request,
            dnnl_convolution_backward_weights_primitive_desc_create(
                &request->descriptor, engine, dnnl_convolution_direct, formats[ROLE_SOURCE],
                formats[ROLE_WEIGHT], NULL, formats[ROLE_RESULT], request->stride, request->gaps,
                request->before, request->after, forward, request->attributes));
}
#endif

static Request begin_request(void)
{
    Request request = {dnnl_success, .direction = dnnl_forward_inference};
    ATTEMPT(&request, dnnl_primitive_attr_create(&request.attributes));
    ATTEMPT(&request,
            dnnl_primitive_attr_set_scratchpad_mode(request.attributes, dnnl_scratchpad_mode_user));
    return request;
}

/* With `is_free`, oneDNN chooses the layout. */
static void set_format(Request *request, Role role, const RoutineOperand *operand, bool is_free)
{
    dnnl_dims_t sizes = {0}, strides = {0};
    for (int i = 0; i < operand->rank; i++) {
        sizes[i] = operand->sizes[i];
        strides[i] = MAX(operand->strides[i], 1); /* it is 0 only where the size is 1 */
    }
    dnnl_memory_desc_t *storage = &request->storage[role];
    dnnl_data_type_t type = operand->dtype == DTYPE_BFLOAT16 ? dnnl_bf16 : dnnl_f32;
    if (is_free)
        ATTEMPT(request, FORMAT_WITH_TAG(storage, operand->rank, sizes, type, dnnl_format_tag_any));
    else
        ATTEMPT(request, FORMAT_WITH_STRIDES(storage, operand->rank, sizes, type, strides));
    request->formats[role] = FORMAT_IN(*storage);
}

static void add_memory(Request *request, PreparedRoutine *prepared, Primitive *primitive, Role role)
{
    LibrarySession *session = prepared->session;
    Format format =
        dnnl_primitive_desc_query_md(request->descriptor, roles[role].query, role == ROLE_BIAS);
    size_t size = format ? dnnl_memory_desc_get_size(format) : 0;
    if (size == 0)
        return;
    primitive->formats[role] = format;
    if (role == ROLE_SCRATCH)
        primitive->scratch_offset = session_reserve(prepared, size);
    ATTEMPT(request,
            dnnl_memory_create(&primitive->memories[role], format, session->vendor->engine, NULL));
    if (primitive->memories[role])
        vec_push(&session->vendor->memories, primitive->memories[role]);
}

/* For other instructions the library's own loops are the quicker, and oneDNN may have only its
 * reference loops. */
static dnnl_status_t check_tiles(const Request *request)
{
    const char *name = "";
    dnnl_primitive_desc_query(request->descriptor, dnnl_query_impl_info_str, 0, (void *)&name);
    return strstr(name, "amx") ? dnnl_success : dnnl_unimplemented;
}

static dnnl_status_t end_request(Request *request, PreparedRoutine *prepared, Primitive *primitive)
{
    LibrarySession *session = prepared->session;
    *primitive = (Primitive){0};
    if (request->status == dnnl_success) {
        vec_push(&session->vendor->descriptors, request->descriptor);
        for (Role role = 0; role < ROLE_COUNT; role++)
            add_memory(request, prepared, primitive, role);
    }
    if (prepared->uses_tiles && request->formats[ROLE_WEIGHT])
        ATTEMPT(request, check_tiles(request));
    ATTEMPT(request, dnnl_primitive_create(&primitive->handle, request->descriptor));
    if (primitive->handle)
        vec_push(&session->vendor->primitives, primitive->handle);
    for (Role role = 0; role < ROLE_COUNT; role++)
        FORMAT_FREE(request->storage[role]);
    dnnl_primitive_attr_destroy(request->attributes);
    return request->status;
}

bool primitive_product(PreparedRoutine *prepared, Primitive *primitive)
{
    Request request = begin_request();
    int64_t columns = routine_columns(&prepared->routine);
    set_format(&request, ROLE_SOURCE, &prepared->left.used, false);
    set_format(&request, ROLE_WEIGHT, &prepared->right.used, false);
    set_format(&request, ROLE_RESULT, &prepared->result.used, false);
    if (layout_is_given(&prepared->routine.bias))
        set_format(&request, ROLE_BIAS, &(RoutineOperand){.rank = 2, {1, columns}, {columns, 1}},
                   false);
    describe_product(&request, prepared->session->vendor->engine);
    return onednn_check(prepared->session, end_request(&request, prepared, primitive),
                        "prepare a product");
}

static void set_convolution(Request *request, const Routine *shape, const RoutineOperand *weight)
{
    set_format(request, ROLE_SOURCE, &shape->left, false);
    set_format(request, ROLE_WEIGHT, weight, true);
    set_format(request, ROLE_RESULT, &shape->result, false);
    if (layout_is_given(&shape->bias))
        set_format(request, ROLE_BIAS,
                   &(RoutineOperand){.rank = 1, .sizes = {shape->result.sizes[1]}, .strides = {1}},
                   false);
    for (int i = 0; i < shape->left.rank - 2; i++) {
        request->stride[i] = shape->stride[i];
        request->gaps[i] = shape->dilation[i] - 1;
        request->before[i] = shape->padding_before[i];
        request->after[i] = shape->padding_after[i];
    }
}

bool primitive_convolution(PreparedRoutine *prepared, const Routine *shape,
                           const RoutineOperand *weight, Primitive *primitive)
{
    Request request = begin_request();
    set_convolution(&request, shape, weight);
    describe_convolution(&request, prepared->session->vendor->engine, shape->is_transposed);
    return onednn_check(prepared->session, end_request(&request, prepared, primitive),
                        "prepare a convolution");
}

bool primitive_weight_gradient(PreparedRoutine *prepared, const Routine *shape,
                               const RoutineOperand *weight, Primitive *primitive)
{
    Request request = begin_request();
    request.direction = dnnl_forward_training;
    set_convolution(&request, shape, weight);
    describe_convolution(&request, prepared->session->vendor->engine, false);
    dnnl_primitive_desc_t forward = request.descriptor; /* which oneDNN wants as a hint */
    describe_weight_gradient(&request, prepared->session->vendor->engine, forward);
    dnnl_primitive_desc_destroy(forward);
    return onednn_check(prepared->session, end_request(&request, prepared, primitive),
                        "prepare the gradient of a convolution");
}

bool primitive_reorder(PreparedRoutine *prepared, const RoutineOperand *plain, Format packed,
                       bool packs, Primitive *primitive)
{
    dnnl_engine_t engine = prepared->session->vendor->engine;
    Request request = begin_request();
    set_format(&request, ROLE_SOURCE, plain, false);
    Format own = request.formats[ROLE_SOURCE];
    ATTEMPT(&request,
            dnnl_reorder_primitive_desc_create(&request.descriptor, packs ? own : packed, engine,
                                               packs ? packed : own, engine, request.attributes));
    return onednn_check(prepared->session, end_request(&request, prepared, primitive),
                        "lay out a weight");
}

bool primitive_run(const LibrarySession *session, const Primitive *primitive,
                   float *const *addresses)
{
    dnnl_exec_arg_t arguments[ROLE_COUNT];
    int count = 0;
    dnnl_status_t status = dnnl_success;
    for (Role role = 0; status == dnnl_success && role < ROLE_COUNT; role++) {
        dnnl_memory_t memory = primitive->memories[role];
        if (!memory)
            continue;
        arguments[count++] = (dnnl_exec_arg_t){roles[role].argument, memory};
        status = dnnl_memory_set_data_handle(
            memory, role == ROLE_SCRATCH ? (void *)(session->scratch + primitive->scratch_offset)
                                         : addresses[role]);
    }
    if (status == dnnl_success)
        status =
            dnnl_primitive_execute(primitive->handle, session->vendor->stream, count, arguments);
    if (status == dnnl_success)
        status = dnnl_stream_wait(session->vendor->stream);
    return onednn_check(session, status, "run");
}
