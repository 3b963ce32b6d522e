/* The built-in pipelines, and the passes that each executor runs. */
#include "analysis/pipeline.h"

#define REQUIRED "remove-expands canonicalize dce "
#define OPTIMISE "cse peephole fold pool unroll list-appends peephole fold cse "

static const char *const profiling_passes[GRAPH_STAGE_COUNT] = {
    [STAGE_CLEANUP] = REQUIRED "decompose fold dce cse pool peephole combine-cats lower-tuples dce",
    [STAGE_PROFILE] = "insert-profiles",
    [STAGE_FUSION] = OPTIMISE "lower-tuples specialize batch-mm dce nnc cse dce",
    [STAGE_GUARDS] = "size-outputs type-guards erase-types if-then-else cse dce",
};

const Pipeline pipeline_table[] = {
    {"v2.13", "PyTorch 2.13: the profiling executor and the NNC fuser", .alias = "jit",
     .settings = {.cpu_fusion = true,
                  .gpu_fusion = true,
                  .min_group_size = 2,
                  .profiled_runs = 1,
                  .fusion_strategy = {2, {{false, 2}, {true, 10}}}}},
};
const int pipeline_count = COUNT_OF(pipeline_table);

const char *pipeline_passes(const Pipeline *pipeline, GraphStage stage)
{
    const char *passes =
        pipeline->passes[stage] ? pipeline->passes[stage] : profiling_passes[stage];
    return passes ? passes : "";
}
