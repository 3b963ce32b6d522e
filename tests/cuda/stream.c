/* Streams, events and graphs. */
#include <string.h>
#include <time.h>

#include "tests/cuda/device.h"

typedef struct {
    Work *work;
    void *state;
    size_t size;
} Task;

typedef VEC(Task) Tasks;

struct CUgraph_st {
    Tasks tasks;
};

struct CUgraphExec_st {
    Tasks tasks;
};

struct CUstream_st {
    Tasks tasks;
    bool is_blocking; /* it keeps in step with the default stream */
    CUgraph capture;
};

struct CUevent_st {
    CUstream stream;
    bool is_pending;
    double milliseconds;
};

static struct CUstream_st default_stream;
static VEC(CUstream) streams;

static void add_task(Tasks *tasks, Work *work, const void *state, size_t size)
{
    vec_push(tasks, (Task){work, memcpy(memory_zeroed(1, size), state, size), size});
}

static void free_tasks(Tasks *tasks)
{
    FOR_EACH (task, tasks)
        free(task->state);
    vec_free(tasks);
}

static CUstream resolve(CUstream stream)
{
    emulator_require_context("a stream");
    if (!stream)
        return &default_stream;
    emulator_require_live(stream, "stream");
    return stream;
}

static void drain(CUstream stream)
{
    if (stream->capture)
        emulator_fail("a stream was waited for while it was being captured");
    if (!stream->tasks.count)
        return;
    emulator_expose_memory(true);
    FOR_EACH (task, &stream->tasks)
        task->work(task->state);
    emulator_expose_memory(false);
    free_tasks(&stream->tasks);
}

static void keep_in_step(CUstream stream)
{
    if (stream->is_blocking)
        drain(&default_stream);
    FOR_EACH (other, &streams) {
        if (stream == &default_stream && (*other)->is_blocking)
            drain(*other);
    }
}

void emulator_enqueue(CUstream stream, Work *work, const void *state, size_t size)
{
    stream = resolve(stream);
    keep_in_step(stream);
    add_task(stream->capture ? &stream->capture->tasks : &stream->tasks, work, state, size);
}

void emulator_finish_all(void)
{
    FOR_EACH (stream, &streams)
        drain(*stream);
    drain(&default_stream);
}

bool emulator_is_capturing(CUstream stream)
{
    return resolve(stream)->capture;
}

void emulator_forbid_capture(const char *caller)
{
    emulator_require_context(caller);
    FOR_EACH (stream, &streams) {
        if ((*stream)->capture)
            emulator_fail("%s was called while a stream was being captured", caller);
    }
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    emulator_require_context(__func__);
    *stream = emulator_create("stream", sizeof **stream);
    (*stream)->is_blocking = !(flags & CU_STREAM_NON_BLOCKING);
    vec_push(&streams, *stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    keep_in_step(resolve(stream));
    drain(resolve(stream));
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream)
{
    cuStreamSynchronize(stream);
    for (int i = 0; i < streams.count; i++) {
        if (streams.items[i] == stream)
            streams.items[i] = vec_pop(&streams);
    }
    emulator_destroy(stream, "stream");
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
    (void)mode;
    REQUIRE(stream && !emulator_is_capturing(stream));
    stream->capture = emulator_create("graph", sizeof *stream->capture);
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    REQUIRE(emulator_is_capturing(stream));
    *graph = stream->capture;
    stream->capture = NULL;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *instance, CUgraph graph, unsigned long long flags)
{
    emulator_require_live(graph, "graph");
    REQUIRE(flags == 0);
    *instance = emulator_create("graph instance", sizeof **instance);
    FOR_EACH (task, &graph->tasks)
        add_task(&(*instance)->tasks, task->work, task->state, task->size);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec instance, CUstream stream)
{
    emulator_trace("replay");
    emulator_require_live(instance, "graph instance");
    REQUIRE(!emulator_is_capturing(stream));
    FOR_EACH (task, &instance->tasks)
        emulator_enqueue(stream, task->work, task->state, task->size);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    emulator_require_live(graph, "graph");
    free_tasks(&graph->tasks);
    emulator_destroy(graph, "graph");
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec instance)
{
    emulator_require_live(instance, "graph instance");
    free_tasks(&instance->tasks);
    emulator_destroy(instance, "graph instance");
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    emulator_require_context(__func__);
    REQUIRE(!(flags & CU_EVENT_DISABLE_TIMING));
    *event = emulator_create("event", sizeof **event);
    return CUDA_SUCCESS;
}

static void stamp(void *state)
{
    CUevent event = *(CUevent *)state;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    event->milliseconds = (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
    event->is_pending = false;
}

/* One that is recorded into a graph could be neither waited for nor timed. */
CUresult cuEventRecord(CUevent event, CUstream stream)
{
    emulator_require_live(event, "event");
    REQUIRE(!emulator_is_capturing(stream));
    *event = (struct CUevent_st){stream, .is_pending = true};
    emulator_enqueue(stream, stamp, &event, sizeof(CUevent));
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event)
{
    emulator_require_live(event, "event");
    return event->is_pending ? cuStreamSynchronize(event->stream) : CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    emulator_require_live(start, "event");
    emulator_require_live(end, "event");
    REQUIRE(start->milliseconds && end->milliseconds);
    *milliseconds = (float)(end->milliseconds - start->milliseconds);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
    cuEventSynchronize(event);
    emulator_destroy(event, "event");
    return CUDA_SUCCESS;
}
