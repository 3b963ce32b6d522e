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
    Tasks tasks;         /* the last that were given to it */
    int64_t given, done; /* counts of tasks */
    int64_t serial;
    bool is_blocking; /* it keeps in step with the default stream */
    CUgraph capture;
};

/* A point in a stream's work. The stream may be gone, and its work then done. */
typedef struct {
    int64_t serial, given;
} Mark;

struct CUevent_st {
    Mark mark;
    bool is_timed;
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
    if (!stream || stream == CU_STREAM_LEGACY)
        return &default_stream;
    emulator_require_live(stream, "stream");
    return stream;
}

/* A task that waits for another stream runs that one's, from within. */
static void advance(CUstream stream, int64_t given)
{
    static int depth;
    if (stream->done >= given)
        return;
    if (!depth++)
        emulator_expose_memory(true);
    while (stream->done < given) {
        Task task = stream->tasks.items[stream->tasks.count - (stream->given - stream->done++)];
        task.work(task.state);
    }
    if (!--depth)
        emulator_expose_memory(false);
}

static void reach(void *state)
{
    const Mark *mark = state;
    FOR_EACH (stream, &streams) {
        if ((*stream)->serial == mark->serial)
            advance(*stream, mark->given);
    }
    if (!mark->serial)
        advance(&default_stream, mark->given);
}

static void drain(CUstream stream)
{
    if (stream->capture)
        emulator_fail("a stream was waited for while it was being captured");
    advance(stream, stream->given);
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
    stream->given += !stream->capture;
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
    static int64_t serials;
    emulator_require_context(__func__);
    *stream = emulator_create("stream", sizeof **stream);
    (*stream)->serial = ++serials;
    (*stream)->is_blocking = !(flags & CU_STREAM_NON_BLOCKING);
    vec_push(&streams, *stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    emulator_trace("wait");
    keep_in_step(resolve(stream));
    drain(resolve(stream));
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream)
{
    drain(resolve(stream));
    for (int i = 0; i < streams.count; i++) {
        if (streams.items[i] == stream)
            streams.items[i] = vec_pop(&streams);
    }
    emulator_destroy(stream, "stream");
    return CUDA_SUCCESS;
}

/* An event from outside a capture would spoil it. */
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    emulator_require_live(event, "event");
    REQUIRE(flags == 0 && !emulator_is_capturing(stream));
    emulator_enqueue(stream, reach, &event->mark, sizeof event->mark);
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    *status = emulator_is_capturing(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                            : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
    (void)mode;
    REQUIRE(resolve(stream) != &default_stream && !emulator_is_capturing(stream));
    stream->capture = emulator_create("graph", sizeof *stream->capture);
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    REQUIRE(emulator_is_capturing(stream));
    *graph = stream->capture;
    stream->capture = NULL;
    if (emulator_setting("EMULATOR_CAPTURES", 1))
        return CUDA_SUCCESS;
    cuGraphDestroy(*graph);
    *graph = NULL;
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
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
    *event = emulator_create("event", sizeof **event);
    (*event)->is_timed = !(flags & CU_EVENT_DISABLE_TIMING);
    return CUDA_SUCCESS;
}

static void stamp(void *state)
{
    CUevent event = *(CUevent *)state;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    event->milliseconds = (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* One that is recorded into a graph could be neither waited for nor timed. */
CUresult cuEventRecord(CUevent event, CUstream stream)
{
    emulator_require_live(event, "event");
    REQUIRE(!emulator_is_capturing(stream));
    event->milliseconds = 0;
    if (event->is_timed)
        emulator_enqueue(stream, stamp, &event, sizeof(CUevent));
    event->mark = (Mark){resolve(stream)->serial, resolve(stream)->given};
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event)
{
    emulator_require_live(event, "event");
    emulator_trace("wait");
    reach(&event->mark);
    return CUDA_SUCCESS;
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
    emulator_require_live(event, "event");
    if (event->is_timed)
        reach(&event->mark);
    emulator_destroy(event, "event");
    return CUDA_SUCCESS;
}
