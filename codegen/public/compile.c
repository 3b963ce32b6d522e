/* irscope_compile: a session that owns its program, and is told of no call in advance. */
#include "analysis/compile/baked_sizes.h"
#include "analysis/compile/pipeline_file.h"
#include "analysis/compile/program_device.h"
#include "analysis/compile/rounded.h"
#include "analysis/compile/tensor_keys.h"
#include "analysis/compile/trailer.h"
#include "analysis/graph/weights.h"
#include "codegen/launch/offload.h"
#include "codegen/runtime/session.h"
#include "ir/text/read.h"
#include "ir/verify.h"

typedef struct {
    Session session;
    const char *text; /* these two last only while it is opened */
    const IrscopeOptions *options;

    Context *context;
    Diagnostic diagnostic;
    Dump dump;
    Trailer trailer;
    Program program;
    InputData data;
    VEC(char *) downloads; /* of the constants that are on a GPU */
} Compiler;

/* The tools have all their calls at the start, and check them then. */
static bool take_call(IrscopeModel *model, IrscopeOutputs *outputs)
{
    Compiler *compiler = (Compiler *)session_of(model);
    Program *program = &compiler->program;
    FOR_EACH (tensor, &model->arguments.tensors) {
        if (!(*tensor)->storage->bytes)
            return diagnose(&compiler->diagnostic, "a tensor has no data");
    }
    if (!session_bind(&compiler->session))
        return false;
    vec_push(&program->calls, compiler->session.call);
    program_check_fit(program);
    program->calls.count = 0;
    return program->misfit ? diagnose(&compiler->diagnostic, "%s", program->misfit)
                           : session_take_call(&compiler->session, outputs);
}

static void free_compiler(IrscopeModel *model)
{
    Compiler *compiler = (Compiler *)session_of(model);
    session_free(&compiler->session);
    FOR_EACH (bytes, &compiler->downloads)
        free(*bytes);
    vec_free(&compiler->downloads);
    input_data_free(&compiler->data);
    program_free(&compiler->program);
    trailer_free(&compiler->trailer);
    dump_free(&compiler->dump);
    if (compiler->context)
        context_free(compiler->context);
    free(compiler);
}

static bool read_program(Compiler *compiler)
{
    Diagnostic *diagnostic = &compiler->diagnostic;
    Dump *dump = &compiler->dump;
    const Source *source =
        source_from_text(compiler->context, "graph", compiler->text, strlen(compiler->text));
    if (!graph_read(compiler->context, source, 1, dump, diagnostic) ||
        !trailer_read(dump, &compiler->trailer, diagnostic) ||
        !graph_verify_shape(dump->graph, diagnostic))
        return false;
    compiler->program =
        (Program){dump->graph, .front_end = compiler->trailer.front_end, dump->signature};
    const Graph *graph = dump->graph;
    dump->graph = NULL;
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        if (node_is_frozen(graph, node) || node_int_attribute(graph, node, "packed", 0))
            return diagnose_at(
                diagnostic, node_position(graph, node),
                "this dump has chosen its constants already: give the graph as parsed");
    }
    return true;
}

/* Passes and the interpreter may read any constant, so the host needs its bytes too. */
static bool download_constant(Compiler *compiler, Storage *storage)
{
    IrscopeModel *model = &compiler->session.model;
    model->output_place = OUTPUTS_ON_GPU;
    if (!storage->size)
        return true;
    char *twin = storage->bytes;
    if (!(storage->bytes = memory_allocate_block(storage->size)))
        return diagnose(&compiler->diagnostic,
                        "there is not enough memory for a constant of %zu bytes", storage->size);
    vec_push(&compiler->downloads, storage->bytes);
    return offload_adopt(model->machine.offload, storage->bytes, storage->size, twin,
                         &compiler->diagnostic);
}

static bool offer_constants(Compiler *compiler, Map *offered)
{
    for (int i = 0; i < compiler->options->constant_count; i++) {
        const IrscopeConstant *constant = &compiler->options->constants[i];
        Tensor *tensor =
            tensor_from_anywhere(&compiler->context->arena, &constant->tensor,
                                 compiler->session.model.arguments.gpu, &compiler->diagnostic);
        if (!tensor || !tensor->storage->bytes)
            return tensor && diagnose(&compiler->diagnostic, "'%s' has no data", constant->name);
        if (constant->tensor.device.device_type == kDLCUDA &&
            !download_constant(compiler, tensor->storage))
            return false;
        tensor->storage->read_only = true;
        map_insert(offered, constant->name, strlen(constant->name))->pointer = tensor;
    }
    return true;
}

/* An input is a weight just if the options say so, whatever its name suggests. */
static bool take_constants(Compiler *compiler, Datum *constants)
{
    Program *program = &compiler->program;
    Graph *graph = program->graph;
    Map offered = {0};
    bool ok = offer_constants(compiler, &offered);
    program_take_tensors(program, &offered, KEYS_OF_ANYTHING);
    map_free(&offered);
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root)) {
        Value *value = graph_value(graph, input);
        Datum given = eval_find_tensor(&compiler->context->arena, &program->tensors, value->name);
        value->is_weight = given.kind && value_is_tensor(graph, input);
        constants[value->index] = value->is_weight ? given : (Datum){DATUM_OBJECT, .text = ""};
    }
    Device home = compiler->session.model.arguments.gpu.name;
    program_place(program, home ? home : DEVICE_CPU);
    return ok && program_check_rounded(program, false, &program->notes, &compiler->diagnostic);
}

static bool choose_pipeline(Compiler *compiler, Pipeline *pipeline)
{
    const IrscopeOptions *options = compiler->options;
    bool ok = pipeline_load(
        compiler->context,
        context_string(compiler->context, options->pipeline ? options->pipeline : "native"),
        pipeline, &compiler->diagnostic);
    for (const char *const *setting = options->settings; ok && setting && *setting; setting++)
        ok = settings_assign(&pipeline->settings, context_string(compiler->context, *setting),
                             &compiler->diagnostic);
    if (ok && settings_use_inductor(&pipeline->settings))
        pipeline->settings.fuser = FUSER_NATIVE;
    return ok;
}

static bool choose_backend(Compiler *compiler)
{
    Session *session = &compiler->session;
    HomeGpu *gpu = &session->model.arguments.gpu;
    const char *name = compiler->options->backend;
    int end = 0;
    /* NOLINTNEXTLINE(cert-err34-c): four digits cannot overflow */
    if (name && sscanf(name, "cuda:%4d%n", &gpu->number, &end) == 1 && !name[end] &&
        gpu->number >= 0) {
        gpu->name = context_printf(compiler->context, "cuda:%d", gpu->number);
        name = "cuda";
    }
    return backend_choose(name, &session->backend, &compiler->diagnostic);
}

/* The session would, but constants may be there. */
static bool open_gpu(Compiler *compiler)
{
    Session *session = &compiler->session;
    HomeGpu *gpu = &session->model.arguments.gpu;
    gpu->is_open = backend_is_gpu(session->backend);
    session->model.machine.device = gpu->number;
    return !gpu->is_open || machine_open(&session->model.machine, session->backend,
                                         compiler->options->modules, true, &compiler->diagnostic);
}

static bool use_cache(Compiler *compiler)
{
    Machine *machine = &compiler->session.model.machine;
    if (!machine->backend)
        return true;
    if (!machine_open_backend(machine, &compiler->diagnostic))
        return false;
    machine->backend->use_cache(machine->session, compiler->options->cache,
                                &machine->statistics.cached);
    return true;
}

static bool open_compiler(void *state)
{
    Compiler *compiler = state;
    Session *session = &compiler->session;
    const IrscopeOptions *options = compiler->options;
    Context *context = compiler->context = context_new();
    Program *program = &compiler->program;
    Pipeline pipeline;
    if (!choose_backend(compiler) || !choose_pipeline(compiler, &pipeline) ||
        !read_program(compiler) || !open_gpu(compiler))
        return false;
    Datum *constants = ARENA_NEW(&context->arena, Datum,
                                 block_parameter_count(program->graph, program->graph->root));
    if (!take_constants(compiler, constants))
        return false;
    compiler->data.given = &program->tensors;
    session->job = job_for_program(program, &pipeline, 0);
    session->cpu = options->cpu ? context_string(context, options->cpu) : NULL;
    session->modules = options->modules;
    session_set_constants(session, constants);
    return session_open(session) && use_cache(compiler);
}

IrscopeModel *irscope_compile(const char *graph, const IrscopeOptions *options, IrscopeError *error)
{
    static const ModelOwner owner = {take_call, free_compiler};
    static const IrscopeOptions defaults;
    Compiler *compiler = model_allocate(sizeof *compiler, error);
    if (!compiler)
        return NULL;
    *compiler = (Compiler){{.data = &compiler->data,
                            &compiler->program.notes,
                            &compiler->diagnostic,
                            .model = {&owner, &compiler->diagnostic}},
                           graph,
                           options ? options : &defaults};
    if (model_attempt(&compiler->session.model, open_compiler, compiler, error))
        return &compiler->session.model;
    irscope_free(&compiler->session.model);
    return NULL;
}
