/* The kernels of a library for a GPU, as machine code and PTX. */
#include "codegen/cuda/library/own_source.h"
#include "codegen/cuda/source.h"
#include "codegen/export/absent_gpu.h"
#include "codegen/export/export.h"
#include "codegen/launch/offload.h"

static const unsigned char gather[] = {
#include "codegen/standalone/gpu/gather.cuh.inc"
};

/* Asking for a report first has an architecture that NVRTC does not know refused. */
static bool add_program(Export *export, const CudaModule *module, const char *key,
                        const char *source)
{
    Diagnostic *diagnostic = export->session->diagnostic;
    Buffer ptx = {0}, report = {0}, cubin = {0};
    bool ok = module->translate(source, export->architecture, &ptx, &report, diagnostic) &&
              module->translate(source, export->architecture, &cubin, NULL, diagnostic);
    if (ok)
        image_pass_program(&export->programs,
                           &(BuiltProgram){key, {cubin.data, cubin.length}, ptx.data});
    buffer_free(&ptx);
    buffer_free(&report);
    buffer_free(&cubin);
    return ok;
}

static void name_functions(Export *export, const LaunchPlan *plan, unsigned *own_programs)
{
    FOR_EACH (launch, &plan->launches) {
        for (LaunchNest *nest = launch->nests; nest < launch->nests + launch->nest_count; nest++) {
            export->has_routines |= nest->routine != NULL;
            if (nest->routine) {
                *own_programs |= 1U << own_program_of(nest->routine);
                continue;
            }
            BuiltFunction function = absent_gpu_function(nest->code.gpu);
            image_pass_function(&export->image, &function);
        }
    }
}

/* The routines ask for their own kernels by their source. */
static bool add_routines(Export *export, const CudaModule *module, OwnProgram program)
{
    Buffer source = {0};
    own_program_print(program, &source);
    bool ok = add_program(export, module, source.data, source.data);
    buffer_free(&source);
    return ok;
}

bool export_write_gpu_code(Export *export)
{
    Session *session = export->session;
    const CudaModule *module = cuda_module_load(session->modules, session->diagnostic);
    Gpu *gpu = offload_gpu(session->model.machine.offload);
    const StringList *sources = absent_gpu_sources(gpu);
    bool gathers = false, ok = module;
    unsigned own_programs = 0; /* a bit for each */
    FOR_EACH (offered, &session->model.plans) {
        name_functions(export, offered->plan, &own_programs);
        gathers |= plan_needs_gather(offered->plan);
    }
    int target = architecture_number(export->architecture);
    int count = sources->count + gathers + __builtin_popcount(own_programs);
    image_pass(&export->programs, &target, sizeof target);
    image_pass(&export->programs, &count, sizeof count);
    for (int i = 0; ok && i < sources->count; i++)
        ok = add_program(export, module, absent_gpu_key(gpu, i), sources->items[i]);
    for (OwnProgram program = 0; ok && program < OWN_PROGRAM_COUNT; program++)
        ok = !(own_programs >> program & 1) || add_routines(export, module, program);
    return ok && (!gathers || add_program(export, module, GATHER, (const char *)gather));
}
