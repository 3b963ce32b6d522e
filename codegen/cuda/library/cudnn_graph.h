/* Graphs of operations for cuDNN to find one fused kernel for, over tensors of rank 4.
 *
 * cuDNN may refuse any step, which is no failure: the graph is then marked, and the steps after it
 * do nothing. */
#pragma once

#include "codegen/cuda/library/cudnn.h"

enum { PORT_LIMIT = 16, OPERATION_LIMIT = 32 };

typedef struct {
    RoutineOperand layout;
    cudnnBackendDescriptor_t descriptor;
} FusedTensor;

/* Where a tensor that is not virtual is. */
typedef struct {
    enum { PORT_OPERAND, PORT_SCRATCH, PORT_NUMBER } kind;
    int role;
    size_t offset;
    float number;
} FusedPort;

/* The caller zeroes it, and sets the first. */
typedef struct {
    LibrarySession *session;
    bool is_refused;
    int64_t tensor_count, port_count, operation_count;
    FusedPort ports[PORT_LIMIT];
    int64_t port_ids[PORT_LIMIT];
    cudnnBackendDescriptor_t operations[OPERATION_LIMIT], plan;
    size_t workspace_size, workspace_offset; /* the caller reserves that */
} FusedGraph;

FusedTensor fused_port(FusedGraph *graph, RoutineOperand layout, FusedPort port);
FusedTensor fused_number(FusedGraph *graph, float number);
/* One that is never in memory. */
FusedTensor fused_virtual(FusedGraph *graph, RoutineOperand layout);

/* Each gives its result, `to`. */
FusedTensor fused_product(FusedGraph *graph, FusedTensor to, FusedTensor left, FusedTensor right);
FusedTensor fused_reduce(FusedGraph *graph, FusedTensor to, cudnnReduceTensorOp_t how,
                         FusedTensor from);
FusedTensor fused_reshape(FusedGraph *graph, FusedTensor to, FusedTensor from);
/* Of up to three inputs. `axis` is that of an index which it generates. */
typedef struct {
    cudnnPointwiseMode_t mode;
    FusedTensor inputs[3];
    int64_t axis;
} FusedFormula;
FusedTensor fused_apply(FusedGraph *graph, FusedTensor to, FusedFormula formula);

/* Whether cuDNN has a kernel for it that needs no more than that workspace. */
bool fused_plan(FusedGraph *graph, size_t workspace_limit);
bool fused_run(const FusedGraph *graph, char *scratch, const DeviceView *at);
