/* A stand-in for cuDNN's graphs. It works any graph out an operation at a time, so it shows that
 * one means what it should, but not that the real cuDNN has a kernel for it.
 *
 * So that a caller's other way is tried too, it has no engine where a product has 48 terms. And
 * where one has 32 a hidden row gives NaNs, where otherwise it gives zeros. */
#include "tests/cuda/cudnn.h"

enum { RANK = 4, VALUE_LIMIT = 32, ATTRIBUTE_LIMIT = 8, WORKSPACE_SIZE = 1000 };

typedef struct Descriptor Descriptor;

typedef struct {
    cudnnBackendAttributeName_t name;
    int64_t count;
    union {
        int64_t numbers[VALUE_LIMIT];
        void *addresses[VALUE_LIMIT];
        Descriptor *descriptors[VALUE_LIMIT];
        int choice;
        bool flag;
    };
} Setting;

struct Descriptor {
    cudnnBackendDescriptorType_t type;
    bool is_final;
    Setting settings[ATTRIBUTE_LIMIT];
    int setting_count;
    float *values; /* of a tensor while its graph runs, where its strides say */
};

/* Empty if it is not set. */
static const Setting *find(const Descriptor *descriptor, cudnnBackendAttributeName_t name)
{
    static const Setting unset;
    for (int i = 0; i < descriptor->setting_count; i++) {
        if (descriptor->settings[i].name == name)
            return &descriptor->settings[i];
    }
    return &unset;
}

#define GET(descriptor, name) find(descriptor, CUDNN_ATTR_##name)
#define PART(descriptor, name) GET(descriptor, name)->descriptors[0]

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t *handle)
{
    *handle = emulator_create("backend descriptor", sizeof(Descriptor));
    ((Descriptor *)*handle)->type = type;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle)
{
    emulator_destroy(handle, "backend descriptor");
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void *values)
{
    Descriptor *descriptor = handle;
    REQUIRE(!descriptor->is_final && descriptor->setting_count < ATTRIBUTE_LIMIT);
    REQUIRE(count > 0 && count <= VALUE_LIMIT);
    bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR ||
                   type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
    Setting *setting = &descriptor->settings[descriptor->setting_count++];
    *setting = (Setting){name, count};
    memcpy(setting->numbers, values, count * (is_wide ? 8 : type == CUDNN_TYPE_BOOLEAN ? 1 : 4));
    for (int i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < count; i++)
        REQUIRE(setting->descriptors[i]->is_final);
    return CUDNN_STATUS_SUCCESS;
}

static const int64_t *sizes_of(const Descriptor *tensor)
{
    return GET(tensor, TENSOR_DIMENSIONS)->numbers;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle)
{
    Descriptor *descriptor = handle;
    if (descriptor->type == CUDNN_BACKEND_TENSOR_DESCRIPTOR) {
        REQUIRE(GET(descriptor, TENSOR_DIMENSIONS)->count == RANK);
        for (int d = 0; d < RANK; d++)
            REQUIRE(sizes_of(descriptor)[d] > 0 && GET(descriptor, TENSOR_STRIDES)->numbers[d] > 0);
    }
    descriptor->is_final = true;
    return CUDNN_STATUS_SUCCESS;
}

static bool has_product(const Descriptor *graph, int64_t terms)
{
    const Setting *operations = GET(graph, OPERATIONGRAPH_OPS);
    for (int i = 0; i < operations->count; i++) {
        const Descriptor *left = PART(operations->descriptors[i], OPERATION_MATMUL_ADESC);
        if (left && sizes_of(left)[3] == terms)
            return true;
    }
    return false;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room,
                                       int64_t *count, void *values)
{
    const Descriptor *descriptor = handle;
    REQUIRE(descriptor->is_final && room > 0);
    *count = 1;
    if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE && type == CUDNN_TYPE_INT64) {
        *(int64_t *)values = WORKSPACE_SIZE;
        return CUDNN_STATUS_SUCCESS;
    }
    REQUIRE(name == CUDNN_ATTR_ENGINEHEUR_RESULTS && type == CUDNN_TYPE_BACKEND_DESCRIPTOR);
    Descriptor *configuration = *(Descriptor **)values;
    REQUIRE(configuration->type == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    *configuration = *descriptor; /* which names the graph */
    *count = !has_product(PART(descriptor, ENGINEHEUR_OPERATION_GRAPH), 48);
    return CUDNN_STATUS_SUCCESS;
}

typedef struct {
    const Descriptor *graph;
    Setting ids, addresses;
    bool spares_hidden;
    float numbers[VALUE_LIMIT]; /* of those that are passed by value */
} Execution;

typedef struct {
    int64_t at[RANK];
} Index;

/* A size of 1 is broadcast. */
static int64_t offset_of(const Descriptor *tensor, Index index)
{
    const int64_t *sizes = sizes_of(tensor), *strides = GET(tensor, TENSOR_STRIDES)->numbers;
    int64_t offset = 0;
    for (int d = 0; d < RANK; d++) {
        REQUIRE(sizes[d] == 1 || index.at[d] < sizes[d]);
        offset += sizes[d] == 1 ? 0 : index.at[d] * strides[d];
    }
    return offset;
}

static int64_t count_of(const Descriptor *tensor)
{
    const int64_t *sizes = sizes_of(tensor);
    return sizes[0] * sizes[1] * sizes[2] * sizes[3];
}

static Index index_of(const Descriptor *tensor, int64_t place)
{
    Index index;
    for (int d = RANK - 1; d >= 0; place /= sizes_of(tensor)[d--])
        index.at[d] = place % sizes_of(tensor)[d];
    return index;
}

static int64_t span_of(const Descriptor *tensor)
{
    return offset_of(tensor, index_of(tensor, count_of(tensor) - 1)) + 1;
}

static NumberFormat format_of(const Descriptor *tensor)
{
    return cudnn_format(GET(tensor, TENSOR_DATA_TYPE)->choice);
}

/* NULL if it is virtual. */
static void *find_memory(Execution *run, const Descriptor *tensor)
{
    if (GET(tensor, TENSOR_IS_VIRTUAL)->flag)
        return NULL;
    int port = 0;
    while (run->ids.numbers[port] != GET(tensor, TENSOR_UNIQUE_ID)->numbers[0])
        REQUIRE(++port < run->ids.count);
    if (GET(tensor, TENSOR_IS_BY_VALUE)->flag)
        return &run->numbers[port];
    void *memory = run->addresses.addresses[port];
    REQUIRE((uintptr_t)memory % GET(tensor, TENSOR_BYTE_ALIGNMENT)->numbers[0] == 0);
    emulator_require_memory(memory, number_size(format_of(tensor)) * span_of(tensor),
                            "a tensor of cuDNN");
    return memory;
}

typedef VEC(Descriptor *) Tensors;

static void make_room(Descriptor *tensor, Tensors *made)
{
    REQUIRE(!tensor->values);
    tensor->values = NEW(float, span_of(tensor));
    vec_push(made, tensor);
}

static Descriptor *fetch(Execution *run, Descriptor *tensor, Tensors *made)
{
    if (!tensor || tensor->values)
        return tensor;
    const void *memory = find_memory(run, tensor);
    REQUIRE(memory);
    make_room(tensor, made);
    for (int64_t i = 0, span = span_of(tensor); i < span; i++)
        tensor->values[i] = number_load(format_of(tensor), memory, i);
    return tensor;
}

static float *element(const Descriptor *tensor, Index index)
{
    return &tensor->values[offset_of(tensor, index)];
}

static double apply(const Descriptor *how, Descriptor *const *inputs, Index index,
                    bool spares_hidden)
{
    double x = *element(inputs[0], index), b = inputs[1] ? *element(inputs[1], index) : NAN;
    switch (GET(how, POINTWISE_MODE)->choice) {
    case CUDNN_POINTWISE_IDENTITY:
        return x;
    case CUDNN_POINTWISE_EXP:
        return exp(x);
    case CUDNN_POINTWISE_LOG:
        return spares_hidden && x == 0 ? 0 : log(x);
    case CUDNN_POINTWISE_ADD:
        return x + b;
    case CUDNN_POINTWISE_SUB:
        return x - b;
    case CUDNN_POINTWISE_MUL:
        return x * b;
    case CUDNN_POINTWISE_DIV:
        return spares_hidden && b == 0 ? 0 : x / b;
    case CUDNN_POINTWISE_CMP_GE:
        return x >= b;
    case CUDNN_POINTWISE_GEN_INDEX:
        return (double)index.at[GET(how, POINTWISE_AXIS)->numbers[0]];
    case CUDNN_POINTWISE_BINARY_SELECT:
        return *element(inputs[2], index) ? x : b;
    default:
        emulator_fail("the stand-in for cuDNN lacks a pointwise mode");
    }
}

/* Each head of the right factor serves a run of the left one's. */
static double sum_products(const Descriptor *left, const Descriptor *right, Index index)
{
    Index row = index, column = index;
    int64_t depth = sizes_of(left)[3];
    REQUIRE(depth == sizes_of(right)[2] && sizes_of(left)[1] % sizes_of(right)[1] == 0);
    column.at[1] /= sizes_of(left)[1] / sizes_of(right)[1];
    row.at[3] = column.at[2] = 0;
    const float *a = element(left, row), *b = element(right, column);
    int64_t a_step = GET(left, TENSOR_STRIDES)->numbers[3],
            b_step = GET(right, TENSOR_STRIDES)->numbers[2];
    double sum = 0;
    for (int64_t k = 0; k < depth; k++)
        sum += (double)a[k * a_step] * b[k * b_step];
    return sum;
}

/* Each element of the result takes a run of the input's, along every dimension. */
static void reduce(const Descriptor *to, const Descriptor *from, bool adds, bool spares_hidden)
{
    for (int64_t i = 0; i < span_of(to); i++)
        to->values[i] = adds ? 0 : -INFINITY;
    for (int64_t place = 0; place < count_of(from); place++) {
        Index index = index_of(from, place);
        float term = *element(from, index);
        for (int d = 0; d < RANK; d++)
            index.at[d] /= sizes_of(from)[d] / sizes_of(to)[d];
        float *total = element(to, index);
        *total = adds ? *total + term : fmaxf(*total, term);
    }
    for (int64_t i = 0; spares_hidden && !adds && i < span_of(to); i++)
        to->values[i] = to->values[i] == -INFINITY ? 0 : to->values[i];
}

static Descriptor *first_part(const Descriptor *operation, const cudnnBackendAttributeName_t *names)
{
    while (*names && !find(operation, *names)->count)
        names++;
    return *names ? find(operation, *names)->descriptors[0] : NULL;
}

#define ANY(operation, ...) first_part(operation, (cudnnBackendAttributeName_t[]){__VA_ARGS__, 0})

static void operate(Execution *run, const Descriptor *operation, Tensors *made)
{
    Descriptor *inputs[] = {
        ANY(operation, CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_MATMUL_ADESC,
            CUDNN_ATTR_OPERATION_REDUCTION_XDESC, CUDNN_ATTR_OPERATION_RESHAPE_XDESC),
        ANY(operation, CUDNN_ATTR_OPERATION_POINTWISE_BDESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC),
        PART(operation, OPERATION_POINTWISE_TDESC)};
    Descriptor *to =
        ANY(operation, CUDNN_ATTR_OPERATION_POINTWISE_YDESC, CUDNN_ATTR_OPERATION_MATMUL_CDESC,
            CUDNN_ATTR_OPERATION_REDUCTION_YDESC, CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
    for (int i = 0; i < COUNT_OF(inputs); i++)
        fetch(run, inputs[i], made);
    make_room(to, made);
    const Descriptor *formula = PART(operation, OPERATION_POINTWISE_PW_DESCRIPTOR),
                     *reduction = PART(operation, OPERATION_REDUCTION_DESC);
    bool is_view = operation->type == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR;
    REQUIRE(!is_view || span_of(to) == span_of(inputs[0]));
    if (reduction)
        reduce(to, inputs[0], GET(reduction, REDUCTION_OPERATOR)->choice == CUDNN_REDUCE_TENSOR_ADD,
               run->spares_hidden);
    void *memory = find_memory(run, to);
    NumberFormat format = format_of(to);
    for (int64_t place = 0, count = count_of(to); place < count; place++) {
        Index index = index_of(to, place);
        int64_t at = offset_of(to, index);
        double value = formula     ? apply(formula, inputs, index, run->spares_hidden)
                       : reduction ? to->values[at]
                       : is_view   ? inputs[0]->values[at]
                                   : sum_products(inputs[0], inputs[1], index);
        float rounded;
        number_store(format, &rounded, 0, value);
        to->values[at] = number_load(format, &rounded, 0);
        if (memory)
            number_store(format, memory, at, value);
    }
}

static void execute(void *state)
{
    Execution *run = state;
    const Setting *operations = GET(run->graph, OPERATIONGRAPH_OPS);
    Tensors made = {0};
    for (int i = 0; i < operations->count; i++)
        operate(run, operations->descriptors[i], &made);
    FOR_EACH (tensor, &made) {
        free((*tensor)->values);
        (*tensor)->values = NULL;
    }
    vec_free(&made);
}

/* Numbers are read at once, from the host. */
static void take_numbers(Execution *run)
{
    const Setting *operations = GET(run->graph, OPERATIONGRAPH_OPS);
    for (int i = 0; i < operations->count; i++) {
        const Descriptor *tensor = PART(operations->descriptors[i], OPERATION_POINTWISE_BDESC);
        float *number =
            tensor && GET(tensor, TENSOR_IS_BY_VALUE)->flag ? find_memory(run, tensor) : NULL;
        if (number)
            *number = *(const float *)run->addresses.addresses[number - run->numbers];
    }
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack)
{
    emulator_require_live(handle, "cuDNN handle");
    REQUIRE(((Descriptor *)plan)->is_final && ((Descriptor *)pack)->is_final);
    emulator_require_memory(GET(pack, VARIANT_PACK_WORKSPACE)->addresses[0], WORKSPACE_SIZE,
                            "cuDNN's workspace");
    Execution run = {PART(PART(plan, EXECUTION_PLAN_ENGINE_CONFIG), ENGINEHEUR_OPERATION_GRAPH),
                     *GET(pack, VARIANT_PACK_UNIQUE_IDS), *GET(pack, VARIANT_PACK_DATA_POINTERS)};
    run.spares_hidden = !has_product(run.graph, 32);
    take_numbers(&run);
    emulator_trace("fused cuDNN graph");
    emulator_enqueue(handle->stream, execute, &run, sizeof run);
    return CUDNN_STATUS_SUCCESS;
}
