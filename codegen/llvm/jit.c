#include "codegen/llvm/jit.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/BitWriter.h>
#include <omp.h>

/* A unit that has yet to be linked. */
typedef struct {
    const Unit *unit;
    LLVMMemoryBufferRef object;
    bool is_found;
    Diagnostic diagnostic;
} Task;

static LLVMValueRef find_definition(LLVMModuleRef module)
{
    LLVMValueRef function = LLVMGetFirstFunction(module);
    while (LLVMIsDeclaration(function) || LLVMGetLinkage(function) != LLVMExternalLinkage)
        function = LLVMGetNextFunction(function);
    return function;
}

LLVMModuleRef unit_read(const Unit *unit, LLVMContextRef context, const char *name)
{
    LLVMModuleRef module = NULL;
    (void)LLVMParseBitcodeInContext2(context, unit->bitcode, &module);
    LLVMSetValueName2(find_definition(module), name, strlen(name));
    return module;
}

/* A function starts by loading all of its kernel's buffers and parameters. */
static void drop_unused_loads(LLVMValueRef function)
{
    LLVMValueRef each = LLVMGetLastInstruction(LLVMGetEntryBasicBlock(function));
    for (LLVMValueRef before; each; each = before) {
        before = LLVMGetPreviousInstruction(each);
        if ((LLVMIsALoadInst(each) || LLVMIsAGetElementPtrInst(each)) && !LLVMGetFirstUse(each))
            LLVMInstructionEraseFromParent(each);
    }
}

static LLVMMemoryBufferRef emit_alone(const Host *host, Kernel kernel, int nest)
{
    kernel.number = 0;
    kernel.nests.items += nest;
    kernel.nests.count = 1;
    LLVMContextRef context = LLVMContextCreate();
    LLVMContextSetDiscardValueNames(context, true);
    LLVMModuleRef module = emit_kernel(context, host, &kernel);
    drop_unused_loads(find_definition(module));
    LLVMMemoryBufferRef bitcode = LLVMWriteBitcodeToMemoryBuffer(module);
    LLVMContextDispose(context);
    return bitcode;
}

void jit_submit(Jit *jit, const Kernel *kernel, NestCode *codes)
{
    for (int i = 0; i < kernel->nests.count; i++) {
        if (kernel->nests.items[i].routine)
            continue;
        LLVMMemoryBufferRef bitcode = emit_alone(&jit->target.host, *kernel, i);
        vec_push(&jit->units,
                 (Unit){bitcode, cache_key(&jit->cache, bitcode), kernel->number, i, &codes[i]});
    }
}

static void compile(LLVMTargetMachineRef machine, Task *task)
{
    LLVMContextRef context = LLVMContextCreate();
    LLVMModuleRef module = unit_read(task->unit, context, task->unit->key.digits);
    if (target_optimise(machine, module, &task->diagnostic))
        task->object = target_generate(machine, module, LLVMObjectFile, &task->diagnostic);
    LLVMContextDispose(context);
}

static size_t measure(const Task *task)
{
    return task->is_found ? 0 : LLVMGetBufferSize(task->unit->bitcode);
}

/* The largest go first, so that no thread is left with one of them at the end. */
static int compare_sizes(const void *a, const void *b)
{
    return (measure(a) < measure(b)) - (measure(a) > measure(b));
}

static void compile_all(Jit *jit, Task *tasks, int count, int thread_count)
{
    /* Fewer threads than OpenMP's pool has would make it end the others. */
#pragma omp parallel num_threads(thread_count) if (count > 1)
    {
        LLVMTargetMachineRef machine = omp_get_thread_num() == 0 ? jit->target.machine : NULL;
#pragma omp for schedule(dynamic)
        for (int i = 0; i < count; i++) {
            machine = machine ? machine : target_new_machine(&jit->target);
            compile(machine, &tasks[i]);
        }
        if (machine != jit->target.machine)
            LLVMDisposeTargetMachine(machine);
    }
}

static bool link_against(LLVMOrcLLJITRef linker, const char *library, Diagnostic *diagnostic)
{
    LLVMOrcDefinitionGeneratorRef symbols;
    if (!llvm_check(LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(
                        &symbols, library, LLVMOrcLLJITGetGlobalPrefix(linker), NULL, NULL),
                    diagnostic))
        return false;
    LLVMOrcJITDylibAddGenerator(LLVMOrcLLJITGetMainJITDylib(linker), symbols);
    return true;
}

/* libgcc converts Halfs on the machines that have no instruction for it. */
static bool start_linker(Jit *jit, Diagnostic *diagnostic)
{
    return llvm_check(LLVMOrcCreateLLJIT(&jit->linker, NULL), diagnostic) &&
           link_against(jit->linker, "libm.so.6", diagnostic) &&
           link_against(jit->linker, "libgcc_s.so.1", diagnostic) &&
           (!jit->target.host.vector_maths || link_against(jit->linker, VECTOR_MATHS, diagnostic));
}

static bool add_object(Jit *jit, const Task *task, Diagnostic *diagnostic)
{
    if (!task->object)
        return diagnose(diagnostic, "%s", task->diagnostic.message);
    if (!task->is_found)
        cache_keep(&jit->cache, &task->unit->key, task->object);
    return llvm_check(LLVMOrcLLJITAddObjectFile(
                          jit->linker, LLVMOrcLLJITGetMainJITDylib(jit->linker), task->object),
                      diagnostic);
}

static bool add_objects(Jit *jit, int thread_count, Diagnostic *diagnostic)
{
    VEC(Task) tasks = {0};
    int missing = 0;
    for (int i = jit->finished; i < jit->units.count; i++) {
        const Unit *unit = &jit->units.items[i];
        if (map_insert(&jit->added, &unit->key, sizeof unit->key)->number++)
            continue;
        LLVMMemoryBufferRef object = cache_find(&jit->cache, &unit->key);
        vec_push(&tasks, (Task){unit, object, object});
        missing += !object;
    }
    if (jit->found)
        *jit->found += tasks.count - missing;
    vec_sort(&tasks, compare_sizes);
    compile_all(jit, tasks.items, missing, thread_count);
    bool ok = true;
    FOR_EACH (task, &tasks)
        ok &= add_object(jit, task, diagnostic);
    vec_free(&tasks);
    return ok;
}

static bool find_function(Jit *jit, const Unit *unit, Diagnostic *diagnostic)
{
    LLVMOrcExecutorAddress address = 0;
    bool ok = llvm_check(LLVMOrcLLJITLookup(jit->linker, &address, unit->key.digits), diagnostic);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): ORC gives addresses as integers */
    unit->code->cpu = (NestFunction *)(uintptr_t)address;
    return ok;
}

bool jit_finish(Jit *jit, int thread_count, Diagnostic *diagnostic)
{
    if (jit->finished == jit->units.count)
        return true;
    if (!jit->linker && !start_linker(jit, diagnostic))
        return false;
    bool is_added = add_objects(jit, thread_count, diagnostic), ok = is_added;
    Diagnostic *later = is_added ? diagnostic : &(Diagnostic){0};
    while (jit->finished < jit->units.count)
        ok &= find_function(jit, &jit->units.items[jit->finished++], later);
    return ok;
}

void jit_free(Jit *jit)
{
    if (jit->linker)
        LLVMConsumeError(LLVMOrcDisposeLLJIT(jit->linker));
    FOR_EACH (unit, &jit->units)
        LLVMDisposeMemoryBuffer(unit->bitcode);
    vec_free(&jit->units);
    map_free(&jit->added);
    cache_free(&jit->cache);
    target_free(&jit->target);
}
