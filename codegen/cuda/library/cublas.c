/* Batches of products through cuBLAS, whose matrices are column-major. */
#include "codegen/cuda/library/session.h"

/* What NVIDIA advises for Hopper. Without one of its own, cuBLAS allocates inside a capture. */
enum { WORKSPACE_SIZE = 32 << 20 };

static bool check(const LibrarySession *session, cublasStatus_t status)
{
    return status == CUBLAS_STATUS_SUCCESS ||
           diagnose(session->diagnostic, "cuBLAS failed: %s", cublasGetStatusString(status));
}

/* Its default mode multiplies in Float, never TF32. Setting a stream resets the workspace. */
bool cublas_open(LibrarySession *session)
{
    if (session->cublas)
        return true;
    cublasHandle_t handle;
    void *workspace = session_allocate(session, WORKSPACE_SIZE);
    if (!workspace || !check(session, cublasCreate(&handle)))
        return false;
    session->cublas = handle;
    if (check(session, cublasSetStream(handle, session->gpu->stream)) &&
        check(session, cublasSetWorkspace(handle, workspace, WORKSPACE_SIZE)))
        return true;
    cublas_close(session);
    return false;
}

void cublas_close(LibrarySession *session)
{
    if (session->cublas)
        cublasDestroy(session->cublas);
    session->cublas = NULL;
}

DeviceView view_transposed(DeviceView matrices)
{
    DeviceView turned = matrices;
    for (int i = 0, row = matrices.layout.rank - 2; i < 2; i++) {
        turned.layout.sizes[row + i] = matrices.layout.sizes[row + 1 - i];
        turned.layout.strides[row + i] = matrices.layout.strides[row + 1 - i];
    }
    return turned;
}

/* The leading dimension, or 0 unless it is column-major. */
static int64_t pitch(DeviceView matrices)
{
    int row = matrices.layout.rank - 2;
    const int64_t *sizes = matrices.layout.sizes + row, *strides = matrices.layout.strides + row;
    int64_t between = sizes[1] == 1 ? sizes[0] : strides[1];
    return (sizes[0] == 1 || strides[0] == 1) && between >= sizes[0] ? between : 0;
}

bool cublas_takes(const RoutineOperand *matrices)
{
    DeviceView view = {*matrices};
    return pitch(view) || pitch(view_transposed(view));
}

/* Joins each dimension of the batch to the next where all three allow, and gives the longest. */
static int join_batch(RoutineOperand *const layouts[3])
{
    const int64_t *sizes = layouts[0]->sizes;
    int longest = 0;
    for (int d = 1; d < layouts[0]->rank - 2; d++) {
        bool joins = true, is_single = sizes[d] == 1;
        for (int i = 0; i < 3; i++)
            joins &= is_single || layouts[i]->strides[d - 1] == layouts[i]->strides[d] * sizes[d];
        for (int i = 0; joins && i < 3; i++) {
            layouts[i]->strides[d] = layouts[i]->strides[is_single ? d - 1 : d];
            layouts[i]->sizes[d] *= layouts[i]->sizes[d - 1];
            layouts[i]->sizes[d - 1] = 1;
        }
        longest = sizes[d] >= sizes[longest] ? d : longest;
    }
    return longest;
}

typedef struct {
    cublasOperation_t operation;
    int64_t pitch, stride;
} Factor;

/* Takes the dimension `along` out of the batch, for cuBLAS to step through. */
static Factor take_factor(DeviceView *view, int along)
{
    Factor factor = pitch(*view) ? (Factor){CUBLAS_OP_N, pitch(*view)}
                                 : (Factor){CUBLAS_OP_T, pitch(view_transposed(*view))};
    if (along >= 0) {
        factor.stride = view->layout.strides[along];
        view->layout.sizes[along] = 1;
    }
    return factor;
}

static float *matrix_at(const DeviceView *view, int64_t index)
{
    return view->data + layout_offset(&view->layout, view->layout.rank - 2, index);
}

bool cublas_multiply(LibrarySession *session, DeviceView result, DeviceView left, DeviceView right,
                     bool adds)
{
    if (!pitch(result))
        return cublas_multiply(session, view_transposed(result), view_transposed(right),
                               view_transposed(left), adds);
    int row = result.layout.rank - 2;
    int along =
        row ? join_batch((RoutineOperand *[]){&result.layout, &left.layout, &right.layout}) : -1;
    int64_t m = result.layout.sizes[row], n = result.layout.sizes[row + 1],
            k = right.layout.sizes[row], count = row ? result.layout.sizes[along] : 1;
    Factor a = take_factor(&left, along), b = take_factor(&right, along),
           c = take_factor(&result, along);
    const float alpha = 1, beta = adds;
    for (int64_t i = 0; i < operand_count(&result.layout) / (m * n); i++) {
        if (!check(session,
                   cublasSgemmStridedBatched_64(session->cublas, a.operation, b.operation, m, n, k,
                                                &alpha, matrix_at(&left, i), a.pitch, a.stride,
                                                matrix_at(&right, i), b.pitch, b.stride, &beta,
                                                matrix_at(&result, i), c.pitch, c.stride, count)))
            return false;
    }
    return true;
}
