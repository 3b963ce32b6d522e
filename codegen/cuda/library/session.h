/* What the routines on a GPU share. Preparing one settles where each operand is staged, so a run
 * only puts work on the stream, and can be captured. */
#pragma once

#include <cublas_v2.h>

#include "codegen/library/layout.h"
#include "codegen/modules/gpu.h"
#include "ir/map.h"

typedef enum { KERNEL_COPY, KERNEL_SOFTMAX, KERNEL_CONVOLVE, KERNEL_MERGE, KERNEL_COUNT } OwnKernel;

struct LibrarySession {
    Gpu *gpu;
    Diagnostic *diagnostic; /* of the call at hand, for whatever fails */
    Arena arena;
    Map routines;
    VEC(void *) blocks; /* on the device, where a captured run may still name any of them */
    char *scratch;
    size_t scratch_size;
    cublasHandle_t cublas;
    struct Cudnn *cudnn;
    GpuProgram *program;
    GpuFunction *kernels[KERNEL_COUNT];
};

/* How NVIDIA's libraries see an operand: as it is, or as a copy of Floats in the scratch. */
typedef struct {
    RoutineOperand layout;
    bool is_copied;
    size_t offset;
} DeviceOperand;

typedef struct {
    RoutineOperand layout;
    float *data;
} DeviceView;

typedef struct {
    DeviceView result, left, right, values, bias;
} Views;

struct PreparedRoutine {
    LibrarySession *session;
    Routine routine;
    DeviceOperand result, left, right, values, bias;
    /* A product or a convolution with a bias adds to the result, which starts as that. */
    bool (*run)(const PreparedRoutine *prepared, const Views *at);
    const void *plan;
    char *scratch;
    size_t scratch_size, work_offset;
};

/* module.c */
void *session_allocate(LibrarySession *session, size_t size);
size_t session_reserve(PreparedRoutine *prepared, size_t size); /* gives an offset in the scratch */
/* `wanted` has the sizes of `given`. */
DeviceOperand session_stage(PreparedRoutine *prepared, const RoutineOperand *given,
                            RoutineOperand wanted);

/* kernels.c */
bool kernel_load(LibrarySession *session, OwnKernel kernel);
/* Where `to` has a stride of 0, one element stands for all. */
bool kernel_copy(LibrarySession *session, DeviceView to, DeviceView from);
bool kernel_softmax(const PreparedRoutine *prepared, DeviceView scores, DeviceView bias);
bool kernel_convolve(const PreparedRoutine *prepared, const Views *at);
bool order_prepare(PreparedRoutine *prepared);

/* product.c */
bool product_prepare(PreparedRoutine *prepared);
bool attention_prepare(PreparedRoutine *prepared);

/* cublas.c. The operands are batches of matrices. */
bool cublas_open(LibrarySession *session);
void cublas_close(LibrarySession *session);
bool cublas_takes(const RoutineOperand *matrices);
DeviceView view_transposed(DeviceView matrices);
bool cublas_multiply(LibrarySession *session, DeviceView result, DeviceView left, DeviceView right,
                     bool adds);

/* cudnn.c, or no_cudnn.c. A convolution that cuDNN does not take is left without a `run`. */
bool cudnn_prepare(PreparedRoutine *prepared);
void cudnn_close(LibrarySession *session);
