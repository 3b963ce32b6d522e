/* The LLVM back end: optimises a kernel for the host, links it with ORC, and runs it on OpenMP. */
#include <dlfcn.h>
#include <llvm-c/Analysis.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <omp.h>

#include "codegen/llvm/emit.h"
#include "codegen/modules/backend.h"

#define VECTOR_MATHS "libmvec.so.1"
/* The loops are already ordered and vectorised. -O2 takes twice as long, and gains nothing. */
#define PASSES \
    "function(sroa,early-cse,instsimplify,simplifycfg,loop-mssa(loop-rotate,licm),early-cse)"

struct BackendSession {
    Arena arena;
    Host host;
    LLVMTargetMachineRef machine;
    LLVMOrcLLJITRef jit; /* made when the first kernel is compiled */
};

typedef void NestFunction(void *const *buffers, const int64_t *parameters, const Tile *tile,
                          int32_t *fault);

struct Executable {
    NestFunction **functions; /* by nest */
};

static bool check(LLVMErrorRef error, Diagnostic *diagnostic)
{
    if (!error)
        return true;
    char *message = LLVMGetErrorMessage(error);
    diagnose(diagnostic, "LLVM failed: %s", message);
    LLVMDisposeErrorMessage(message);
    return false;
}

/* For the calls that report through a status and a string. */
static bool check_status(LLVMBool failed, char *const *message, Diagnostic *diagnostic)
{
    if (failed)
        diagnose(diagnostic, "LLVM failed: %s", *message);
    LLVMDisposeMessage(*message);
    return !failed;
}

static BackendSession *open_session(Diagnostic *diagnostic)
{
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    char *triple = LLVMGetDefaultTargetTriple(), *message = NULL;
    LLVMTargetRef target;
    BackendSession *session = NULL;
    if (check_status(LLVMGetTargetFromTriple(triple, &target, &message), &message, diagnostic)) {
        char *cpu = LLVMGetHostCPUName(), *features = LLVMGetHostCPUFeatures();
        session = NEW(BackendSession, 1);
        session->machine =
            LLVMCreateTargetMachine(target, triple, cpu, features, LLVMCodeGenLevelDefault,
                                    LLVMRelocPIC, LLVMCodeModelSmall);
        session->host.vector_bits = strstr(features, "+avx512f") ? 512
                                    : strstr(features, "+avx2")  ? 256
                                                                 : 128;
        session->host.vector_maths = dlopen(VECTOR_MATHS, RTLD_LAZY | RTLD_LOCAL);
        LLVMDisposeMessage(cpu);
        LLVMDisposeMessage(features);
    }
    LLVMDisposeMessage(triple);
    return session;
}

static void close_session(BackendSession *session)
{
    if (session->jit)
        LLVMConsumeError(LLVMOrcDisposeLLJIT(session->jit));
    if (session->host.vector_maths)
        dlclose(session->host.vector_maths);
    LLVMDisposeTargetMachine(session->machine);
    arena_free(&session->arena);
    free(session);
}

static bool optimise(BackendSession *session, LLVMModuleRef module, Diagnostic *diagnostic)
{
    char *triple = LLVMGetTargetMachineTriple(session->machine), *message = NULL;
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(session->machine);
    LLVMSetTarget(module, triple);
    LLVMSetModuleDataLayout(module, layout);
    LLVMDisposeTargetData(layout);
    LLVMDisposeMessage(triple);
    if (!check_status(LLVMVerifyModule(module, LLVMReturnStatusAction, &message), &message,
                      diagnostic))
        return false;
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    bool ok = check(LLVMRunPasses(module, PASSES, session->machine, options), diagnostic);
    LLVMDisposePassBuilderOptions(options);
    return ok;
}

typedef enum { PRODUCT_IR, PRODUCT_ASSEMBLY, PRODUCT_OBJECT } Product;

/* One way from a kernel to each product, so that what is shown is what runs. NULL on failure. */
static LLVMMemoryBufferRef translate(BackendSession *session, const Kernel *kernel, Product product,
                                     Diagnostic *diagnostic)
{
    LLVMContextRef context = LLVMContextCreate();
    LLVMModuleRef module = emit_kernel(context, &session->host, kernel);
    LLVMMemoryBufferRef result = NULL;
    bool ok = optimise(session, module, diagnostic);
    if (ok && product == PRODUCT_IR) {
        char *text = LLVMPrintModuleToString(module);
        result = LLVMCreateMemoryBufferWithMemoryRangeCopy(text, strlen(text), "");
        LLVMDisposeMessage(text);
    } else if (ok) {
        char *message = NULL;
        LLVMCodeGenFileType type = product == PRODUCT_OBJECT ? LLVMObjectFile : LLVMAssemblyFile;
        LLVMBool failed =
            LLVMTargetMachineEmitToMemoryBuffer(session->machine, module, type, &message, &result);
        check_status(failed, &message, diagnostic);
    }
    LLVMDisposeModule(module);
    LLVMContextDispose(context);
    return result;
}

static bool list(BackendSession *session, const Kernel *kernel, ListingKind kind, Buffer *out,
                 Diagnostic *diagnostic)
{
    Product product = kind == LISTING_SOURCE ? PRODUCT_IR : PRODUCT_ASSEMBLY;
    LLVMMemoryBufferRef text = translate(session, kernel, product, diagnostic);
    if (!text)
        return false;
    buffer_append(out, LLVMGetBufferStart(text), LLVMGetBufferSize(text));
    LLVMDisposeMemoryBuffer(text);
    return true;
}

static bool link_against(LLVMOrcLLJITRef jit, const char *library, Diagnostic *diagnostic)
{
    LLVMOrcDefinitionGeneratorRef symbols;
    if (!check(LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(
                   &symbols, library, LLVMOrcLLJITGetGlobalPrefix(jit), NULL, NULL),
               diagnostic))
        return false;
    LLVMOrcJITDylibAddGenerator(LLVMOrcLLJITGetMainJITDylib(jit), symbols);
    return true;
}

/* libgcc converts Halfs on the machines that have no instruction for it. */
static bool start_jit(BackendSession *session, Diagnostic *diagnostic)
{
    return check(LLVMOrcCreateLLJIT(&session->jit, NULL), diagnostic) &&
           link_against(session->jit, "libm.so.6", diagnostic) &&
           link_against(session->jit, "libgcc_s.so.1", diagnostic) &&
           (!session->host.vector_maths || link_against(session->jit, VECTOR_MATHS, diagnostic));
}

static bool find_functions(BackendSession *session, const Kernel *kernel, NestFunction **functions,
                           Diagnostic *diagnostic)
{
    Buffer name = {0};
    bool ok = true;
    for (int i = 0; ok && i < kernel->nests.count; i++) {
        LLVMOrcExecutorAddress address = 0;
        kernel_name_nest(kernel, i, &name);
        ok = kernel->nests.items[i].routine ||
             check(LLVMOrcLLJITLookup(session->jit, &address, name.data), diagnostic);
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): ORC gives addresses as integers */
        functions[i] = (NestFunction *)(uintptr_t)address;
    }
    buffer_free(&name);
    return ok;
}

static const Executable *compile(BackendSession *session, const Kernel *kernel,
                                 Diagnostic *diagnostic)
{
    if (!session->jit && !start_jit(session, diagnostic))
        return NULL;
    LLVMMemoryBufferRef object = translate(session, kernel, PRODUCT_OBJECT, diagnostic);
    LLVMOrcJITDylibRef library = LLVMOrcLLJITGetMainJITDylib(session->jit);
    if (!object || !check(LLVMOrcLLJITAddObjectFile(session->jit, library, object), diagnostic))
        return NULL;
    Executable *executable = ARENA_NEW(&session->arena, Executable, 1);
    executable->functions = ARENA_NEW(&session->arena, NestFunction *, kernel->nests.count);
    return find_functions(session, kernel, executable->functions, diagnostic) ? executable : NULL;
}

/* Threads take whole vectors of a first loop that has the lanes. */
static void launch_on_threads(NestFunction *function, const Loop *first, KernelArguments *arguments,
                              const Tile *whole)
{
    int64_t grain = first->is_vector ? LANE_LIMIT : 1,
            grains = (whole->row_end + grain - 1) / grain;
#pragma omp parallel
    {
        int64_t thread = omp_get_thread_num(), threads = omp_get_num_threads();
        Tile share = *whole;
        share.row_begin = grains * thread / threads * grain;
        share.row_end = MIN(grains * (thread + 1) / threads * grain, whole->row_end);
        if (share.row_begin < share.row_end)
            function(arguments->buffers, arguments->parameters, &share, &arguments->fault);
    }
}

static void launch_kernel(const Executable *executable, const Kernel *kernel, int index,
                          KernelArguments *arguments, const Tile *tile)
{
    const Nest *nest = &kernel->nests.items[index];
    Tile whole = {0, nest->loops.items[0].extent.value, 0, vec_last(&nest->loops).extent.value};
    if (!tile && nest->tactics.is_parallel && omp_get_max_threads() > 1)
        launch_on_threads(executable->functions[index], nest->loops.items, arguments, &whole);
    else
        executable->functions[index](arguments->buffers, arguments->parameters,
                                     tile ? tile : &whole, &arguments->fault);
}

__attribute__((visibility("default"))) const Backend irscope_backend = {
    BACKEND_VERSION, open_session,  close_session,       list,
    compile,         launch_kernel, omp_get_max_threads, omp_set_num_threads};
