/* The LLVM back end: optimises a kernel for the host, and links it with ORC or into an object file.
 */
#include <dlfcn.h>
#include <llvm-c/Analysis.h>
#include <llvm-c/BitReader.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Linker.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <omp.h>

#include "codegen/launch/threads.h"
#include "codegen/llvm/emit.h"

#define VECTOR_MATHS "libmvec.so.1"
/* The loops are already ordered and vectorised. -O2 takes twice as long, and gains nothing. */
#define PASSES \
    "function(sroa,early-cse,instsimplify,simplifycfg,loop-mssa(loop-rotate,licm),early-cse)"

struct BackendSession {
    Host host;
    LLVMTargetMachineRef machine;
    LLVMOrcLLJITRef jit;               /* made when the first kernel is compiled */
    VEC(LLVMMemoryBufferRef) bitcodes; /* of each of those, for an export */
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

/* Once, as the module is opened, since models may compile on several threads. */
__attribute__((constructor)) static void register_target(void)
{
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
}

static int host_vector_bits(const char *features)
{
    return strstr(features, "+avx512f") ? 512 : strstr(features, "+avx2") ? 256 : 128;
}

/* LLVM aborts on a name that it does not know, so only x86-64's levels are taken. 0 on failure. */
static int find_vector_bits(const char *cpu, const char *features, Diagnostic *diagnostic)
{
    static const char *const levels[] = {"x86-64-v2", "x86-64-v3", "x86-64-v4"};
    for (int i = 0; cpu && strstr(features, "+sse4.2") && i < COUNT_OF(levels); i++) {
        if (strcmp(cpu, levels[i]) == 0 && 128 << i <= host_vector_bits(features))
            return 128 << i;
    }
    return cpu ? diagnose(diagnostic,
                          "cannot compile for '%s': the CPU is x86-64-v2, v3 or v4, "
                          "and no newer than this one",
                          cpu)
               : host_vector_bits(features);
}

static BackendSession *open_session(const char *cpu, Diagnostic *diagnostic)
{
    char *triple = LLVMGetDefaultTargetTriple(), *message = NULL;
    char *own = LLVMGetHostCPUName(), *features = LLVMGetHostCPUFeatures();
    int vector_bits = find_vector_bits(cpu, features, diagnostic);
    LLVMTargetRef target;
    BackendSession *session = NULL;
    if (vector_bits &&
        check_status(LLVMGetTargetFromTriple(triple, &target, &message), &message, diagnostic)) {
        session = NEW(BackendSession, 1);
        session->machine =
            LLVMCreateTargetMachine(target, triple, cpu ? cpu : own, cpu ? "" : features,
                                    LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
        session->host = (Host){vector_bits, dlopen(VECTOR_MATHS, RTLD_LAZY | RTLD_LOCAL)};
    }
    LLVMDisposeMessage(own);
    LLVMDisposeMessage(features);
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
    FOR_EACH (bitcode, &session->bitcodes)
        LLVMDisposeMemoryBuffer(*bitcode);
    vec_free(&session->bitcodes);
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

/* NULL on failure. */
static LLVMMemoryBufferRef generate(BackendSession *session, LLVMModuleRef module, Product product,
                                    Diagnostic *diagnostic)
{
    LLVMMemoryBufferRef result = NULL;
    char *message = NULL;
    LLVMCodeGenFileType type = product == PRODUCT_OBJECT ? LLVMObjectFile : LLVMAssemblyFile;
    LLVMBool failed =
        LLVMTargetMachineEmitToMemoryBuffer(session->machine, module, type, &message, &result);
    check_status(failed, &message, diagnostic);
    return result;
}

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
        if (product == PRODUCT_OBJECT)
            vec_push(&session->bitcodes, LLVMWriteBitcodeToMemoryBuffer(module));
        result = generate(session, module, product, diagnostic);
    }
    LLVMDisposeModule(module);
    LLVMContextDispose(context);
    return result;
}

static bool take(LLVMMemoryBufferRef made, Buffer *out)
{
    if (!made)
        return false;
    buffer_append(out, LLVMGetBufferStart(made), LLVMGetBufferSize(made));
    LLVMDisposeMemoryBuffer(made);
    return true;
}

static bool list(BackendSession *session, const Kernel *kernel, ListingKind kind, Buffer *out,
                 Diagnostic *diagnostic)
{
    Product product = kind == LISTING_SOURCE ? PRODUCT_IR : PRODUCT_ASSEMBLY;
    return take(translate(session, kernel, product, diagnostic), out);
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

static bool find_functions(BackendSession *session, const Kernel *kernel, NestCode *codes,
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
        codes[i].cpu = (NestFunction *)(uintptr_t)address;
    }
    buffer_free(&name);
    return ok;
}

static bool compile(BackendSession *session, const Kernel *kernel, NestCode *codes,
                    Diagnostic *diagnostic)
{
    if (!session->jit && !start_jit(session, diagnostic))
        return false;
    LLVMMemoryBufferRef object = translate(session, kernel, PRODUCT_OBJECT, diagnostic);
    LLVMOrcJITDylibRef library = LLVMOrcLLJITGetMainJITDylib(session->jit);
    return object && check(LLVMOrcLLJITAddObjectFile(session->jit, library, object), diagnostic) &&
           find_functions(session, kernel, codes, diagnostic);
}

static LLVMValueRef add_constant(LLVMModuleRef module, const char *name, LLVMValueRef value)
{
    LLVMValueRef global = LLVMAddGlobal(module, LLVMTypeOf(value), name);
    LLVMSetInitializer(global, value);
    LLVMSetGlobalConstant(global, true);
    LLVMSetAlignment(global, IMAGE_ALIGNMENT);
    return global;
}

/* All else is made private, so that a program can link several models. */
static void add_table(LLVMModuleRef module, const char *name, const Buffer *image,
                      const StringList *functions)
{
    LLVMValueRef *table = NEW(LLVMValueRef, functions->count + 1);
    table[0] = add_constant(module, "",
                            LLVMConstStringInContext(LLVMGetModuleContext(module), image->data,
                                                     (unsigned)image->length, true));
    LLVMSetLinkage(table[0], LLVMPrivateLinkage);
    for (int i = 0; i < functions->count; i++)
        table[i + 1] = LLVMGetNamedFunction(module, functions->items[i]);
    for (LLVMValueRef each = LLVMGetFirstFunction(module); each; each = LLVMGetNextFunction(each)) {
        if (!LLVMIsDeclaration(each))
            LLVMSetLinkage(each, LLVMInternalLinkage);
    }
    add_constant(module, name,
                 LLVMConstArray(LLVMTypeOf(table[0]), table, (unsigned)functions->count + 1));
    free(table);
}

static bool write_object(BackendSession *session, const char *name, const Buffer *image,
                         const StringList *functions, Buffer *out, Diagnostic *diagnostic)
{
    LLVMContextRef context = LLVMContextCreate();
    LLVMModuleRef whole = LLVMModuleCreateWithNameInContext(name, context), part;
    bool ok = optimise(session, whole, diagnostic); /* which gives it the target */
    FOR_EACH (bitcode, &session->bitcodes) {
        if (ok &&
            (LLVMParseBitcodeInContext2(context, *bitcode, &part) || LLVMLinkModules2(whole, part)))
            ok = diagnose(diagnostic, "LLVM failed to join the kernels");
    }
    if (ok)
        add_table(whole, name, image, functions);
    ok = ok && take(generate(session, whole, PRODUCT_OBJECT, diagnostic), out);
    LLVMDisposeModule(whole);
    LLVMContextDispose(context);
    return ok;
}

__attribute__((visibility("default"))) const Backend irscope_backend = {
    BACKEND_VERSION, open_session,        close_session,      list, compile, write_object,
    threads_share,   omp_get_max_threads, omp_set_num_threads};
