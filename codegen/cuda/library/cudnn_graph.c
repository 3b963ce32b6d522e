#include "codegen/cuda/library/cudnn_graph.h"

typedef struct {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count; /* 0 leaves it unset */
    const void *values;
} Attribute;

#define ATTRIBUTE(name, type, count, values)                \
    {                                                       \
        CUDNN_ATTR_##name, CUDNN_TYPE_##type, count, values \
    }
#define REFERENCE(name, descriptor) \
    ATTRIBUTE(name, BACKEND_DESCRIPTOR, !!(descriptor), &(descriptor))
#define LIST(...) (Attribute[]){__VA_ARGS__}, sizeof((Attribute[]){__VA_ARGS__}) / sizeof(Attribute)

static cudnnStatus_t fill(cudnnBackendDescriptor_t descriptor, const Attribute *attributes,
                          size_t count)
{
    cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
    for (const Attribute *each = attributes; !status && each < attributes + count; each++) {
        if (each->count)
            status = cudnnBackendSetAttribute(descriptor, each->name, each->type, each->count,
                                              each->values);
    }
    return status ? status : cudnnBackendFinalize(descriptor);
}

static cudnnBackendDescriptor_t create(FusedGraph *graph, cudnnBackendDescriptorType_t type)
{
    cudnnBackendDescriptor_t descriptor = NULL;
    graph->is_refused = graph->is_refused || cudnnBackendCreateDescriptor(type, &descriptor);
    if (!graph->is_refused)
        vec_push(&graph->session->cudnn->descriptors, descriptor);
    return descriptor;
}

static cudnnBackendDescriptor_t describe(FusedGraph *graph, cudnnBackendDescriptorType_t type,
                                         const Attribute *attributes, size_t count)
{
    cudnnBackendDescriptor_t descriptor = create(graph, type);
    graph->is_refused = graph->is_refused || fill(descriptor, attributes, count);
    return descriptor;
}

#define DESCRIBE(graph, kind, ...) \
    describe(graph, CUDNN_BACKEND_##kind##_DESCRIPTOR, LIST(__VA_ARGS__))

static FusedTensor add_tensor(FusedGraph *graph, RoutineOperand layout, const FusedPort *port)
{
    cudnnDataType_t type = cudnn_type(layout.dtype);
    int64_t id = ++graph->tensor_count, alignment = LIBRARY_ALIGNMENT;
    bool is_virtual = !port, is_number = port && port->kind == PORT_NUMBER;
    graph->is_refused |= port && graph->port_count == PORT_LIMIT;
    if (port && !graph->is_refused) {
        graph->port_ids[graph->port_count] = id;
        graph->ports[graph->port_count++] = *port;
    }
    return (FusedTensor){layout,
                         DESCRIBE(graph, TENSOR, ATTRIBUTE(TENSOR_DATA_TYPE, DATA_TYPE, 1, &type),
                                  ATTRIBUTE(TENSOR_DIMENSIONS, INT64, layout.rank, layout.sizes),
                                  ATTRIBUTE(TENSOR_STRIDES, INT64, layout.rank, layout.strides),
                                  ATTRIBUTE(TENSOR_UNIQUE_ID, INT64, 1, &id),
                                  ATTRIBUTE(TENSOR_BYTE_ALIGNMENT, INT64, 1, &alignment),
                                  ATTRIBUTE(TENSOR_IS_VIRTUAL, BOOLEAN, is_virtual, &is_virtual),
                                  ATTRIBUTE(TENSOR_IS_BY_VALUE, BOOLEAN, is_number, &is_number))};
}

FusedTensor fused_port(FusedGraph *graph, RoutineOperand layout, FusedPort port)
{
    return add_tensor(graph, layout, &port);
}

FusedTensor fused_number(FusedGraph *graph, float number)
{
    return fused_port(graph, (RoutineOperand){DTYPE_FLOAT, .rank = 4, {1, 1, 1, 1}, {1, 1, 1, 1}},
                      (FusedPort){PORT_NUMBER, .number = number});
}

FusedTensor fused_virtual(FusedGraph *graph, RoutineOperand layout)
{
    return add_tensor(graph, layout, NULL);
}

static void add_operation(FusedGraph *graph, cudnnBackendDescriptor_t operation)
{
    graph->is_refused |= graph->operation_count == OPERATION_LIMIT;
    if (!graph->is_refused)
        graph->operations[graph->operation_count++] = operation;
}

static const cudnnDataType_t summed_type = CUDNN_DATA_FLOAT;

FusedTensor fused_product(FusedGraph *graph, FusedTensor to, FusedTensor left, FusedTensor right)
{
    cudnnBackendDescriptor_t how =
        DESCRIBE(graph, MATMUL, ATTRIBUTE(MATMUL_COMP_TYPE, DATA_TYPE, 1, &summed_type));
    add_operation(graph, DESCRIBE(graph, OPERATION_MATMUL,
                                  REFERENCE(OPERATION_MATMUL_ADESC, left.descriptor),
                                  REFERENCE(OPERATION_MATMUL_BDESC, right.descriptor),
                                  REFERENCE(OPERATION_MATMUL_CDESC, to.descriptor),
                                  REFERENCE(OPERATION_MATMUL_DESC, how)));
    return to;
}

FusedTensor fused_reduce(FusedGraph *graph, FusedTensor to, cudnnReduceTensorOp_t how,
                         FusedTensor from)
{
    cudnnBackendDescriptor_t reduction =
        DESCRIBE(graph, REDUCTION, ATTRIBUTE(REDUCTION_COMP_TYPE, DATA_TYPE, 1, &summed_type),
                 ATTRIBUTE(REDUCTION_OPERATOR, REDUCTION_OPERATOR_TYPE, 1, &how));
    add_operation(graph, DESCRIBE(graph, OPERATION_REDUCTION,
                                  REFERENCE(OPERATION_REDUCTION_DESC, reduction),
                                  REFERENCE(OPERATION_REDUCTION_XDESC, from.descriptor),
                                  REFERENCE(OPERATION_REDUCTION_YDESC, to.descriptor)));
    return to;
}

FusedTensor fused_reshape(FusedGraph *graph, FusedTensor to, FusedTensor from)
{
    add_operation(graph, DESCRIBE(graph, OPERATION_RESHAPE,
                                  REFERENCE(OPERATION_RESHAPE_XDESC, from.descriptor),
                                  REFERENCE(OPERATION_RESHAPE_YDESC, to.descriptor)));
    return to;
}

FusedTensor fused_apply(FusedGraph *graph, FusedTensor to, FusedFormula formula)
{
    cudnnDataType_t type = to.layout.dtype == DTYPE_BOOL ? CUDNN_DATA_BOOLEAN : summed_type;
    cudnnBackendDescriptor_t how = DESCRIBE(
        graph, POINTWISE, ATTRIBUTE(POINTWISE_MODE, POINTWISE_MODE, 1, &formula.mode),
        ATTRIBUTE(POINTWISE_MATH_PREC, DATA_TYPE, 1, &type),
        ATTRIBUTE(POINTWISE_AXIS, INT64, formula.mode == CUDNN_POINTWISE_GEN_INDEX, &formula.axis));
    add_operation(graph,
                  DESCRIBE(graph, OPERATION_POINTWISE,
                           REFERENCE(OPERATION_POINTWISE_PW_DESCRIPTOR, how),
                           REFERENCE(OPERATION_POINTWISE_XDESC, formula.inputs[0].descriptor),
                           REFERENCE(OPERATION_POINTWISE_BDESC, formula.inputs[1].descriptor),
                           REFERENCE(OPERATION_POINTWISE_TDESC, formula.inputs[2].descriptor),
                           REFERENCE(OPERATION_POINTWISE_YDESC, to.descriptor)));
    return to;
}

static bool try_configuration(FusedGraph *graph, cudnnBackendDescriptor_t configuration,
                              size_t workspace_limit)
{
    int64_t size = 0, count = 0;
    graph->is_refused = false;
    graph->plan =
        DESCRIBE(graph, EXECUTION_PLAN,
                 ATTRIBUTE(EXECUTION_PLAN_HANDLE, HANDLE, 1, &graph->session->cudnn->handle),
                 REFERENCE(EXECUTION_PLAN_ENGINE_CONFIG, configuration));
    if (graph->is_refused ||
        cudnnBackendGetAttribute(graph->plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                 CUDNN_TYPE_INT64, 1, &count, &size))
        return false;
    graph->workspace_size = (size_t)size;
    return graph->workspace_size <= workspace_limit;
}

bool fused_plan(FusedGraph *graph, size_t workspace_limit)
{
    enum { TRIED = 4 };
    cudnnBackendHeurMode_t mode = CUDNN_HEUR_MODE_A;
    cudnnBackendDescriptor_t whole =
        DESCRIBE(graph, OPERATIONGRAPH,
                 ATTRIBUTE(OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, graph->operation_count,
                           graph->operations),
                 ATTRIBUTE(OPERATIONGRAPH_HANDLE, HANDLE, 1, &graph->session->cudnn->handle));
    cudnnBackendDescriptor_t heuristic =
        DESCRIBE(graph, ENGINEHEUR, REFERENCE(ENGINEHEUR_OPERATION_GRAPH, whole),
                 ATTRIBUTE(ENGINEHEUR_MODE, HEUR_MODE, 1, &mode));
    cudnnBackendDescriptor_t configurations[TRIED];
    for (int i = 0; i < TRIED; i++)
        configurations[i] = create(graph, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    int64_t count = 0;
    if (graph->is_refused ||
        cudnnBackendGetAttribute(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                 CUDNN_TYPE_BACKEND_DESCRIPTOR, TRIED, &count, configurations))
        return false;
    for (int i = 0; i < MIN(count, TRIED); i++) {
        if (try_configuration(graph, configurations[i], workspace_limit))
            return true;
    }
    return false;
}

bool fused_run(const FusedGraph *graph, char *scratch, const DeviceView *at)
{
    LibrarySession *session = graph->session;
    const void *addresses[PORT_LIMIT];
    for (int i = 0; i < graph->port_count; i++) {
        const FusedPort *port = &graph->ports[i];
        addresses[i] = port->kind == PORT_NUMBER    ? (const char *)&port->number
                       : port->kind == PORT_SCRATCH ? scratch + port->offset
                                                    : at[port->role].data;
    }
    void *workspace = graph->workspace_size ? scratch + graph->workspace_offset : NULL;
    cudnnBackendDescriptor_t pack;
    if (!cudnn_open(session) ||
        !cudnn_check(session,
                     cudnnBackendCreateDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &pack)))
        return false;
    cudnnStatus_t status = fill(
        pack, LIST(ATTRIBUTE(VARIANT_PACK_DATA_POINTERS, VOID_PTR, graph->port_count, addresses),
                   ATTRIBUTE(VARIANT_PACK_UNIQUE_IDS, INT64, graph->port_count, graph->port_ids),
                   ATTRIBUTE(VARIANT_PACK_WORKSPACE, VOID_PTR, 1, &workspace)));
    status = status ? status : cudnnBackendExecute(session->cudnn->handle, graph->plan, pack);
    cudnnBackendDestroyDescriptor(pack);
    return cudnn_check(session, status);
}
