/* From LLVM IR to machine code, for one kind of CPU. */
#pragma once

#include <llvm-c/Error.h>
#include <llvm-c/TargetMachine.h>

#include "codegen/llvm/emit.h"

#define VECTOR_MATHS "libmvec.so.1"

typedef struct {
    Host host;
    LLVMTargetRef architecture;
    char *triple, *cpu, *features;
    LLVMTargetMachineRef machine; /* for the thread that has the session */
} Target;

/* `cpu` is a level of x86-64, or NULL for this machine's own. Free it even if this fails. */
bool target_open(Target *target, const char *cpu, Diagnostic *diagnostic);
void target_free(Target *target);
/* For another thread. */
LLVMTargetMachineRef target_new_machine(const Target *target);

bool target_optimise(LLVMTargetMachineRef machine, LLVMModuleRef module, Diagnostic *diagnostic);
/* NULL on failure. */
LLVMMemoryBufferRef target_generate(LLVMTargetMachineRef machine, LLVMModuleRef module,
                                    LLVMCodeGenFileType type, Diagnostic *diagnostic);

bool llvm_check(LLVMErrorRef error, Diagnostic *diagnostic);
