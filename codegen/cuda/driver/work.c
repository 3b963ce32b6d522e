/* What a Gpu does. Those that give something back have nobody to tell of a failure, and an error
 * that harms the context is reported by the next call too. */
#include "codegen/cuda/driver/driver.h"

static CUdeviceptr address_of(const void *pointer)
{
    return (uintptr_t)pointer;
}

/* Pushing fails only once the driver has, and then so does the next call. */
static void enter(Gpu *gpu)
{
    Card *card = card_of(gpu);
    if (!card->depth++)
        card->has_pushed = card->driver.cuCtxPushCurrent(card->context) == CUDA_SUCCESS;
}

static void leave(Gpu *gpu)
{
    Card *card = card_of(gpu);
    if (!--card->depth && card->has_pushed)
        card->driver.cuCtxPopCurrent(&(CUcontext){NULL});
}

/* It waits even on the same handle, which may be a new stream's or stand for another thread's. A
 * capture cannot wait for an event from outside, and its graph runs whenever its owner likes. */
static bool borrow_stream(Gpu *gpu, void *stream, Diagnostic *diagnostic)
{
    Card *card = card_of(gpu);
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (!DRIVE(card, diagnostic, cuStreamIsCapturing, stream, &status))
        return false;
    gpu->is_captured = status != CU_STREAM_CAPTURE_STATUS_NONE;
    gpu->stream = card->in_use = stream;
    return gpu->is_captured ||
           DRIVE(card, diagnostic, cuStreamWaitEvent, stream, card->returned, 0);
}

/* Only the event is kept, since the stream may be destroyed before the next run. */
static bool return_stream(Gpu *gpu, Diagnostic *diagnostic)
{
    Card *card = card_of(gpu);
    CUstream used = gpu->stream;
    bool was_captured = gpu->is_captured;
    gpu->is_captured = false;
    gpu->stream = card->in_use = card->own;
    return was_captured ||
           (DRIVE(card, diagnostic, cuEventRecord, card->returned, used) &&
            DRIVE(card, diagnostic, cuStreamWaitEvent, card->own, card->returned, 0));
}

/* The driver would refuse too, but would also spoil the caller's capture. */
static bool may_wait(const Gpu *gpu, Diagnostic *diagnostic)
{
    return !gpu->is_captured || diagnose(diagnostic, "the stream is being captured, and this call "
                                                     "must allocate or wait for the GPU");
}

static bool wait_for(Gpu *gpu, bool is_for_all, Diagnostic *diagnostic)
{
    Card *card = card_of(gpu);
    return may_wait(gpu, diagnostic) &&
           (is_for_all ? driver_check(&card->driver, card->driver.cuCtxSynchronize(),
                                      "cuCtxSynchronize", diagnostic)
                       : DRIVE(card, diagnostic, cuStreamSynchronize, gpu->stream));
}

static void *allocate(Gpu *gpu, size_t size, Diagnostic *diagnostic)
{
    Card *card = card_of(gpu);
    if (!may_wait(gpu, diagnostic))
        return NULL;
    CUdeviceptr block = 0;
    CUresult status = card->driver.cuMemAlloc(&block, MAX(size, 1));
    Buffer amount = {0};
    buffer_byte_count(&amount, (double)size);
    const char *call = status == CUDA_ERROR_OUT_OF_MEMORY ? amount.data : "cuMemAlloc";
    bool is_granted = driver_check(&card->driver, status, call, diagnostic);
    buffer_free(&amount);
    if (!is_granted)
        return NULL;
    vec_push(&card->blocks, block);
    return (void *)(uintptr_t)block; /* NOLINT(performance-no-int-to-ptr) */
}

static void release(Gpu *gpu, void *block)
{
    Card *card = card_of(gpu);
    for (int i = card->blocks.count - 1; i >= 0 && !gpu->is_captured; i--) {
        if (card->blocks.items[i] != address_of(block))
            continue;
        CUdeviceptr last = vec_pop(&card->blocks);
        card->blocks.items[i] = last;
        card->driver.cuStreamSynchronize(gpu->stream);
        card->driver.cuMemFree(address_of(block));
        return;
    }
}

static bool upload(Gpu *gpu, void *to, const void *from, size_t size, Diagnostic *diagnostic)
{
    Card *card = card_of(gpu);
    return may_wait(gpu, diagnostic) &&
           (!size ||
            DRIVE(card, diagnostic, cuMemcpyHtoDAsync, address_of(to), from, size, gpu->stream)) &&
           DRIVE(card, diagnostic, cuStreamSynchronize, gpu->stream);
}

static bool download(Gpu *gpu, void *to, const void *from, size_t size, Diagnostic *diagnostic)
{
    Card *card = card_of(gpu);
    return may_wait(gpu, diagnostic) &&
           (!size ||
            DRIVE(card, diagnostic, cuMemcpyDtoHAsync, to, address_of(from), size, gpu->stream)) &&
           DRIVE(card, diagnostic, cuStreamSynchronize, gpu->stream);
}

static bool copy(Gpu *gpu, void *to, const void *from, size_t size, Diagnostic *diagnostic)
{
    return !size || DRIVE(card_of(gpu), diagnostic, cuMemcpyDtoDAsync, address_of(to),
                          address_of(from), size, gpu->stream);
}

static bool fill(Gpu *gpu, void *to, uint32_t word, size_t count, Diagnostic *diagnostic)
{
    return DRIVE(card_of(gpu), diagnostic, cuMemsetD32Async, address_of(to), word, count,
                 gpu->stream);
}

static GpuProgram *compile(Gpu *gpu, const char *source, Diagnostic *diagnostic)
{
    Card *card = card_of(gpu);
    Buffer cubin = {0};
    CUmodule module = NULL;
    bool is_loaded = nvrtc_compile(source, card->architecture, &cubin, NULL, diagnostic) &&
                     DRIVE(card, diagnostic, cuModuleLoadData, &module, cubin.data);
    buffer_free(&cubin);
    if (!is_loaded)
        return NULL;
    vec_push(&card->modules, module);
    return (GpuProgram *)module;
}

static GpuFunction *find(Gpu *gpu, GpuProgram *program, const char *name, Diagnostic *diagnostic)
{
    CUfunction function = NULL;
    return DRIVE(card_of(gpu), diagnostic, cuModuleGetFunction, &function, (CUmodule)program, name)
               ? (GpuFunction *)function
               : NULL;
}

static bool launch(Gpu *gpu, GpuFunction *function, const GpuShape *shape, void **arguments,
                   Diagnostic *diagnostic)
{
    const unsigned *blocks = shape->blocks, *threads = shape->threads;
    return DRIVE(card_of(gpu), diagnostic, cuLaunchKernel, (CUfunction)function, blocks[0],
                 blocks[1], blocks[2], threads[0], threads[1], threads[2], shape->shared_size,
                 gpu->stream, arguments, NULL);
}

static bool start_timer(Gpu *gpu, Diagnostic *diagnostic)
{
    Card *card = card_of(gpu);
    return DRIVE(card, diagnostic, cuEventRecord, card->started, gpu->stream);
}

static bool stop_timer(Gpu *gpu, double *ms, Diagnostic *diagnostic)
{
    Card *card = card_of(gpu);
    float elapsed = 0;
    bool is_timed =
        DRIVE(card, diagnostic, cuEventRecord, card->stopped, gpu->stream) &&
        DRIVE(card, diagnostic, cuEventSynchronize, card->stopped) &&
        DRIVE(card, diagnostic, cuEventElapsedTime, &elapsed, card->started, card->stopped);
    *ms = elapsed;
    return is_timed;
}

static bool begin_capture(Gpu *gpu, Diagnostic *diagnostic)
{
    Card *card = card_of(gpu);
    if (!DRIVE(card, diagnostic, cuStreamBeginCapture, card->own,
               CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
        return false;
    gpu->stream = card->own;
    return true;
}

static GpuReplay *end_capture(Gpu *gpu, Diagnostic *diagnostic)
{
    Card *card = card_of(gpu);
    CUgraph graph = NULL;
    CUgraphExec ready = NULL;
    gpu->stream = card->in_use;
    if (!DRIVE(card, diagnostic, cuStreamEndCapture, card->own, &graph))
        return NULL;
    bool is_ready = DRIVE(card, diagnostic, cuGraphInstantiateWithFlags, &ready, graph, 0);
    card->driver.cuGraphDestroy(graph);
    return is_ready ? (GpuReplay *)ready : NULL;
}

static bool replay(Gpu *gpu, GpuReplay *ready, Diagnostic *diagnostic)
{
    return DRIVE(card_of(gpu), diagnostic, cuGraphLaunch, (CUgraphExec)ready, gpu->stream);
}

static void drop_replay(Gpu *gpu, GpuReplay *ready)
{
    if (ready)
        card_of(gpu)->driver.cuGraphExecDestroy((CUgraphExec)ready);
}

Gpu gpu_functions(void)
{
    return (Gpu){.enter = enter,
                 .leave = leave,
                 .borrow_stream = borrow_stream,
                 .return_stream = return_stream,
                 .wait = wait_for,
                 .allocate = allocate,
                 .release = release,
                 .upload = upload,
                 .download = download,
                 .copy = copy,
                 .fill = fill,
                 .compile = compile,
                 .find = find,
                 .launch = launch,
                 .start_timer = start_timer,
                 .stop_timer = stop_timer,
                 .begin_capture = begin_capture,
                 .end_capture = end_capture,
                 .replay = replay,
                 .drop_replay = drop_replay};
}
