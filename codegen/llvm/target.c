#include "codegen/llvm/target.h"

#include <dlfcn.h>
#include <llvm-c/Analysis.h>
#include <llvm-c/Transforms/PassBuilder.h>

/* The loops are already ordered and vectorised. -O2 takes twice as long, and gains nothing. */
#define PASSES \
    "function(sroa,early-cse,instsimplify,simplifycfg,loop-mssa(loop-rotate,licm),early-cse)"

bool llvm_check(LLVMErrorRef error, Diagnostic *diagnostic)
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

bool target_open(Target *target, const char *cpu, Diagnostic *diagnostic)
{
    char *features = LLVMGetHostCPUFeatures(), *message = NULL;
    *target = (Target){
        {find_vector_bits(cpu, features, diagnostic), dlopen(VECTOR_MATHS, RTLD_LAZY | RTLD_LOCAL)},
        .triple = LLVMGetDefaultTargetTriple(),
        cpu ? LLVMCreateMessage(cpu) : LLVMGetHostCPUName(),
        LLVMCreateMessage(cpu ? "" : features)};
    LLVMDisposeMessage(features);
    return target->host.vector_bits &&
           check_status(LLVMGetTargetFromTriple(target->triple, &target->architecture, &message),
                        &message, diagnostic) &&
           (target->machine = target_new_machine(target));
}

void target_free(Target *target)
{
    if (target->host.vector_maths)
        dlclose(target->host.vector_maths);
    LLVMDisposeTargetMachine(target->machine);
    LLVMDisposeMessage(target->triple);
    LLVMDisposeMessage(target->cpu);
    LLVMDisposeMessage(target->features);
}

LLVMTargetMachineRef target_new_machine(const Target *target)
{
    return LLVMCreateTargetMachine(target->architecture, target->triple, target->cpu,
                                   target->features, LLVMCodeGenLevelDefault, LLVMRelocPIC,
                                   LLVMCodeModelSmall);
}

static void adopt(LLVMTargetMachineRef machine, LLVMModuleRef module)
{
    char *triple = LLVMGetTargetMachineTriple(machine);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    LLVMSetTarget(module, triple);
    LLVMSetModuleDataLayout(module, layout);
    LLVMDisposeTargetData(layout);
    LLVMDisposeMessage(triple);
}

bool target_optimise(LLVMTargetMachineRef machine, LLVMModuleRef module, Diagnostic *diagnostic)
{
    char *message = NULL;
    adopt(machine, module);
    if (!check_status(LLVMVerifyModule(module, LLVMReturnStatusAction, &message), &message,
                      diagnostic))
        return false;
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    bool ok = llvm_check(LLVMRunPasses(module, PASSES, machine, options), diagnostic);
    LLVMDisposePassBuilderOptions(options);
    return ok;
}

LLVMMemoryBufferRef target_generate(LLVMTargetMachineRef machine, LLVMModuleRef module,
                                    LLVMCodeGenFileType type, Diagnostic *diagnostic)
{
    LLVMMemoryBufferRef result = NULL;
    char *message = NULL;
    check_status(LLVMTargetMachineEmitToMemoryBuffer(machine, module, type, &message, &result),
                 &message, diagnostic);
    return result;
}
