/* Usage: in_place
 *
 * Calls the public header with tensors on a GPU, as a program with its own streams would, and
 * fails if a result is wrong. It names each trial on standard error, among the emulator's trace. */
#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/irscope.h"

/* Places in the one block of GPU memory, in floats. */
enum { LENGTH = 64, WEIGHT = 0, STATE = 128, INPUT = 256, OUTPUT = 512, POOL = 1024 };

static void *driver;
static CUcontext context;
static CUdeviceptr pool;
static float expected[POOL]; /* what the pool is to hold once the streams are done */
static int next_output;
static IrscopeError error;

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "in_place: %s does not hold. %s\n", what, error.message);
    exit(EXIT_FAILURE);
}

#define REQUIRE(condition) require(condition, #condition)
#define QUOTE(text) #text
#define FIND(name) ((__typeof__(name) *)dlsym(driver, QUOTE(name)))
#define CALL(name, ...) require(FIND(name)(__VA_ARGS__) == CUDA_SUCCESS, #name)
/* The model is called with no context, and must leave none. */
#define DRIVE(name, ...) \
    (CALL(cuCtxSetCurrent, context), CALL(name, __VA_ARGS__), CALL(cuCtxSetCurrent, NULL))

static const char planned[] = "graph(%w : Tensor, %state : Tensor, %x : Tensor):\n"
                              "  %one : int = prim::Constant[value=1]()\n"
                              "  %h : Tensor = aten::mul(%x, %w)\n"
                              "  %s : Tensor = aten::add_(%state, %h, %one)\n"
                              "  %y : Tensor = aten::neg(%s)\n"
                              "  return (%y, %state)\n";
/* The same, if the first input is not 0. */
static const char branching[] = "graph(%w : Tensor, %state : Tensor, %x : Tensor):\n"
                                "  %zero : int = prim::Constant[value=0]()\n"
                                "  %one : int = prim::Constant[value=1]()\n"
                                "  %first : Tensor = aten::select(%x, %zero, %zero)\n"
                                "  %test : bool = aten::Bool(%first)\n"
                                "  %y : Tensor = prim::If(%test)\n"
                                "    block0():\n"
                                "      %h : Tensor = aten::mul(%x, %w)\n"
                                "      %s : Tensor = aten::add_(%state, %h, %one)\n"
                                "      %n : Tensor = aten::neg(%s)\n"
                                "      -> (%n)\n"
                                "    block1():\n"
                                "      -> (%w)\n"
                                "  return (%y, %state)\n";

static DLTensor tensor_at(int place)
{
    static int64_t shape[] = {LENGTH};
    float *start = (float *)pool; /* NOLINT(performance-no-int-to-ptr) */
    return (DLTensor){start + place, {kDLCUDA}, 1, {kDLFloat, 32, 1}, shape};
}

static void *allocate(void *state, size_t size)
{
    (void)state;
    REQUIRE(size == LENGTH * sizeof(float));
    return tensor_at(next_output).data;
}

static bool call(IrscopeModel *model, DLTensor state, DLTensor x, int output)
{
    IrscopeValue inputs[] = {{IRSCOPE_TENSOR, .tensor = state}, {IRSCOPE_TENSOR, .tensor = x}};
    IrscopeOutputs outputs = {allocate};
    CUcontext current;
    next_output = output;
    bool ran = irscope_run(model, inputs, 2, &outputs, &error);
    CALL(cuCtxGetCurrent, &current);
    REQUIRE(!current);
    REQUIRE(!ran || (outputs.count == 2 && outputs.tensors[0].data == tensor_at(output).data &&
                     outputs.tensors[0].device.device_type == kDLCUDA &&
                     outputs.tensors[1].device.device_type == state.device.device_type));
    return ran;
}

static void expect(int state, const float *x, int output)
{
    float before[LENGTH];
    memcpy(before, x, sizeof before);
    for (int i = 0; i < LENGTH; i++)
        expected[output + i] = -(expected[state + i] += before[i] * expected[WEIGHT + i]);
}

static void step(IrscopeModel *model, int state, int x, int output)
{
    REQUIRE(call(model, tensor_at(state), tensor_at(x), output));
    expect(state, expected + x, output);
}

static void begin(const char *trial)
{
    fprintf(stderr, "trial: %s\n", trial);
}

/* Only that stream is waited for. */
static void check(CUstream stream)
{
    float found[POOL];
    fputs("checked\n", stderr);
    DRIVE(cuMemcpyDtoHAsync, found, pool, sizeof found, stream);
    DRIVE(cuStreamSynchronize, stream);
    for (int i = 0; i < POOL; i++)
        REQUIRE(found[i] == expected[i]);
}

static IrscopeModel *compile(const char *graph, const char *backend)
{
    IrscopeConstant weight = {"w", tensor_at(WEIGHT)};
    return irscope_compile(graph, &(IrscopeOptions){.backend = backend, &weight, 1}, &error);
}

static void *step_in_thread(void *model)
{
    step(model, STATE, INPUT, OUTPUT);
    return NULL;
}

static void try_streams(IrscopeModel *model, CUstream *streams)
{
    begin("the default stream");
    for (int i = 0; i < 3; i++)
        step(model, STATE, INPUT, OUTPUT);
    check(NULL);

    begin("two streams and two sets of addresses, in turn");
    for (int i = 0; i < 6; i++) {
        irscope_use_stream(model, streams[i % 2]);
        step(model, STATE, INPUT + i % 2 * LENGTH, OUTPUT + i % 2 * LENGTH);
    }
    check(streams[1]);

    begin("another thread");
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, step_in_thread, model) && !pthread_join(thread, NULL));
    check(streams[1]);
}

static void try_places(IrscopeModel *model, CUstream stream)
{
    irscope_use_stream(model, stream);
    begin("addresses that never come again");
    for (int i = 1; i <= 3; i++)
        step(model, STATE, INPUT, OUTPUT + 4 * i);
    check(stream);

    begin("misaligned tensors");
    step(model, STATE + 1, INPUT + 2, OUTPUT + 3);
    check(stream);

    begin("one tensor twice");
    step(model, STATE, STATE, OUTPUT);
    check(stream);

    begin("an input on the host");
    DLTensor x = tensor_at(INPUT);
    x.data = expected + INPUT;
    x.device.device_type = kDLCPU;
    REQUIRE(call(model, tensor_at(STATE), x, OUTPUT));
    expect(STATE, x.data, OUTPUT);
    check(stream);

    x = tensor_at(INPUT);
    x.device.device_id = 1;
    REQUIRE(!call(model, tensor_at(STATE), x, OUTPUT));
    puts(error.message);
}

static void try_capture(IrscopeModel *model, IrscopeModel *cold, CUstream stream)
{
    CUgraph graph;
    CUgraphExec ready;
    begin("the caller's capture, launched twice");
    irscope_use_stream(cold, stream);
    DRIVE(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    REQUIRE(!call(cold, tensor_at(STATE), tensor_at(INPUT), OUTPUT));
    puts(error.message);
    step(model, STATE, INPUT, OUTPUT);
    DRIVE(cuStreamEndCapture, stream, &graph);
    DRIVE(cuGraphInstantiateWithFlags, &ready, graph, 0);
    DRIVE(cuGraphLaunch, ready, stream);
    DRIVE(cuGraphLaunch, ready, stream);
    expect(STATE, expected + INPUT, OUTPUT);
    check(stream);
    DRIVE(cuGraphExecDestroy, ready);
    DRIVE(cuGraphDestroy, graph);
}

static void try_branches(IrscopeModel *model, CUstream stream)
{
    step(model, STATE, INPUT + 1, OUTPUT);
    check(stream);
    REQUIRE(!irscope_statistics(model).was_planned && !expected[INPUT + 2]);
    REQUIRE(call(model, tensor_at(STATE), tensor_at(INPUT + 2), OUTPUT));
    memcpy(expected + OUTPUT, expected + WEIGHT, LENGTH * sizeof(float));
    check(stream);
}

int main(void)
{
    CUdevice device;
    CUstream streams[2];
    REQUIRE((driver = dlopen("libcuda.so.1", RTLD_LAZY)));
    CALL(cuInit, 0);
    CALL(cuDeviceGet, &device, 0);
    CALL(cuDevicePrimaryCtxRetain, &context, device);
    for (int i = 0; i < 2; i++)
        DRIVE(cuStreamCreate, &streams[i], CU_STREAM_NON_BLOCKING);
    for (int i = 0; i < POOL; i++)
        expected[i] = (float)((i + 1) % 7);
    DRIVE(cuMemAlloc, &pool, sizeof expected);
    DRIVE(cuMemcpyHtoDAsync, pool, expected, sizeof expected, streams[0]);

    REQUIRE(!compile(planned, "cuda:99"));
    puts(error.message);
    IrscopeModel *model = compile(planned, "cuda"), *unplanned = compile(branching, "cuda:0");
    REQUIRE(model && unplanned);
    try_streams(model, streams);
    try_places(model, streams[0]);
    try_capture(model, unplanned, streams[0]);
    try_branches(unplanned, streams[0]);

    irscope_free(model);
    irscope_free(unplanned);
    DRIVE(cuMemFree, pool);
    for (int i = 0; i < 2; i++)
        DRIVE(cuStreamDestroy, streams[i]);
    CALL(cuDevicePrimaryCtxRelease, device);
    puts("every result is right");
    return EXIT_SUCCESS;
}
