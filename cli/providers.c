#include "cli/providers.h"

#include "codegen/stages/stages.h"

static const StageProvider providers[] = {
    {"loops", "each fused group as loop nests", stage_loops},
    {"codegen", "the code that is generated for each group: LLVM IR, or CUDA C for CUDA tensors",
     stage_codegen},
    {"llvm", "each kernel as optimised LLVM IR", stage_llvm},
    {"asm", "each kernel as assembly for this machine", stage_asm},
    {"cuda", "each kernel as CUDA C", stage_cuda, true},
    {"ptx", "each kernel as PTX for cuda_arch, with its registers and spills", stage_ptx, true},
};

StageProviders providers_all(void)
{
    return (StageProviders){providers, COUNT_OF(providers)};
}

bool providers_have(const char *stage)
{
    return stage && stage_find_provider(providers_all(), stage);
}
