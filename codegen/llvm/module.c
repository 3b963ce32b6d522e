/* The LLVM back end: lists a kernel, links it into this process, or writes it to an object file. */
#include <llvm-c/Linker.h>
#include <omp.h>

#include "codegen/launch/pool.h"
#include "codegen/launch/share.h"
#include "codegen/llvm/jit.h"

struct BackendSession {
    Jit jit;
};

static void close_session(BackendSession *session)
{
    jit_free(&session->jit);
    free(session);
}

static BackendSession *open_session(const char *cpu, Diagnostic *diagnostic)
{
    BackendSession *session = NEW(BackendSession, 1);
    if (target_open(&session->jit.target, cpu, diagnostic))
        return session;
    close_session(session);
    return NULL;
}

static void use_cache(BackendSession *session, const char *folder, int *found)
{
    const Target *target = &session->jit.target;
    Buffer name = {0};
    buffer_printf(&name, "%s %s %s", target->triple, target->cpu, target->features);
    cache_open(&session->jit.cache, folder, name.data);
    session->jit.found = found;
    buffer_free(&name);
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
    const Target *target = &session->jit.target;
    LLVMContextRef context = LLVMContextCreate();
    LLVMModuleRef module = emit_kernel(context, &target->host, kernel);
    bool ok = target_optimise(target->machine, module, diagnostic);
    if (ok && kind == LISTING_SOURCE) {
        char *text = LLVMPrintModuleToString(module);
        buffer_puts(out, text);
        LLVMDisposeMessage(text);
    } else if (ok) {
        ok = take(target_generate(target->machine, module, LLVMAssemblyFile, diagnostic), out);
    }
    LLVMContextDispose(context);
    return ok;
}

static void submit(BackendSession *session, const Kernel *kernel, NestCode *codes)
{
    jit_submit(&session->jit, kernel, codes);
}

static bool finish(BackendSession *session, int thread_count, Diagnostic *diagnostic)
{
    return jit_finish(&session->jit, thread_count, diagnostic);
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
    LLVMTargetMachineRef machine = session->jit.target.machine;
    LLVMContextRef context = LLVMContextCreate();
    LLVMModuleRef whole = LLVMModuleCreateWithNameInContext(name, context);
    Buffer function = {0};
    bool ok = true;
    FOR_EACH (unit, &session->jit.units) {
        kernel_name_nest(&(Kernel){.number = unit->kernel}, unit->nest, &function);
        if (ok && LLVMLinkModules2(whole, unit_read(unit, context, function.data)))
            ok = diagnose(diagnostic, "LLVM failed to join the kernels");
    }
    buffer_free(&function);
    ok = ok && target_optimise(machine, whole, diagnostic);
    if (ok)
        add_table(whole, name, image, functions);
    ok = ok && take(target_generate(machine, whole, LLVMObjectFile, diagnostic), out);
    LLVMContextDispose(context);
    return ok;
}

__attribute__((visibility("default"))) const Backend irscope_backend = {BACKEND_VERSION,
                                                                        open_session,
                                                                        close_session,
                                                                        use_cache,
                                                                        list,

                                                                        submit,
                                                                        finish,
                                                                        write_object,
                                                                        threads_share,
                                                                        pool_count_threads,
                                                                        omp_set_num_threads};
