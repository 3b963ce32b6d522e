#include "codegen/export/absent_gpu.h"

typedef struct {
    Gpu gpu; /* first, so that each is the other */
    Arena arena;
    StringList sources, keys;
} AbsentGpu;

static const char *keep(Gpu *gpu, const char *text)
{
    return arena_copy(&((AbsentGpu *)gpu)->arena, text, strlen(text) + 1);
}

static void pass(Gpu *gpu)
{
    (void)gpu;
}

static bool return_stream(Gpu *gpu, Diagnostic *diagnostic)
{
    (void)gpu, (void)diagnostic;
    return true;
}

static bool wait(Gpu *gpu, bool is_for_all, Diagnostic *diagnostic)
{
    (void)gpu, (void)is_for_all, (void)diagnostic;
    return true;
}

static GpuProgram *compile(Gpu *gpu, const char *source, Diagnostic *diagnostic)
{
    (void)diagnostic;
    AbsentGpu *absent = (AbsentGpu *)gpu;
    char key[32];
    (void)snprintf(key, sizeof key, "program %d", absent->sources.count);
    vec_push(&absent->sources, keep(gpu, source));
    vec_push(&absent->keys, keep(gpu, key));
    return (GpuProgram *)vec_last(&absent->keys);
}

static GpuFunction *find(Gpu *gpu, GpuProgram *program, const char *name, Diagnostic *diagnostic)
{
    (void)diagnostic;
    BuiltFunction function = {(const char *)program, keep(gpu, name)};
    return arena_copy(&((AbsentGpu *)gpu)->arena, &function, sizeof function);
}

static void drop_replay(Gpu *gpu, GpuReplay *replay)
{
    (void)gpu, (void)replay;
}

static Gpu *open_gpu(int device, Diagnostic *diagnostic)
{
    (void)device, (void)diagnostic;
    AbsentGpu *absent = NEW(AbsentGpu, 1);
    absent->gpu = (Gpu){.enter = pass,
                        .leave = pass,
                        .return_stream = return_stream,
                        .wait = wait,
                        .compile = compile,
                        .find = find,
                        .drop_replay = drop_replay};
    return &absent->gpu;
}

static void close_gpu(Gpu *gpu)
{
    AbsentGpu *absent = (AbsentGpu *)gpu;
    arena_free(&absent->arena);
    vec_free(&absent->sources);
    vec_free(&absent->keys);
    free(absent);
}

const CudaModule absent_cuda = {CUDA_MODULE_VERSION, NULL, open_gpu, close_gpu};

static LibrarySession *open_session(Gpu *gpu, Diagnostic *diagnostic)
{
    (void)diagnostic;
    return (LibrarySession *)gpu;
}

static void close_session(LibrarySession *session)
{
    (void)session;
}

static PreparedRoutine *prepare(LibrarySession *session, const Routine *routine,
                                Diagnostic *diagnostic)
{
    (void)routine, (void)diagnostic;
    return (PreparedRoutine *)session;
}

const Library absent_library = {LIBRARY_VERSION, open_session, close_session, prepare};

const StringList *absent_gpu_sources(Gpu *gpu)
{
    return &((AbsentGpu *)gpu)->sources;
}

const char *absent_gpu_key(Gpu *gpu, int place)
{
    return ((AbsentGpu *)gpu)->keys.items[place];
}

BuiltFunction absent_gpu_function(const GpuFunction *function)
{
    return *(const BuiltFunction *)function;
}
