/* The built-in pipelines, and the passes that each executor runs. */
#include "analysis/compile/pipeline.h"

#define REQUIRED "remove-expands canonicalize dce "
#define CLEANUP REQUIRED "decompose fold dce cse pool peephole combine-cats lower-tuples dce"
#define OPTIMISE "cse peephole fold pool unroll list-appends peephole fold cse "

typedef const char *PassLists[GRAPH_STAGE_COUNT];

static const PassLists simple_passes = {[STAGE_CLEANUP] = REQUIRED};

static const PassLists profiling_passes = {
    [STAGE_CLEANUP] = CLEANUP,
    [STAGE_PROFILE] = "insert-profiles",
    [STAGE_FUSION] =
        OPTIMISE "lower-tuples autodiff specialize differentiate batch-mm dce nnc cse dce",
    [STAGE_SYMBOLIC] = "size-outputs dce generalise",
    [STAGE_GUARDS] = "restore-groups type-guards erase-types if-then-else cse dce",
};

#define LEGACY_CLEANUP "lower-tuples pool " REQUIRED "fold"
#define LEGACY_PROFILE "argument-spec fold propagate-types"
#define LEGACY_OPTIMISE "dce type-peephole " OPTIMISE "decompose "
#define LEGACY_FUSER "decompose-norms batch-mm dce legacy-fuser size-outputs cse dce"

static const PassLists legacy_passes = {
    [STAGE_CLEANUP] = LEGACY_CLEANUP,
    [STAGE_PROFILE] = LEGACY_PROFILE,
    [STAGE_FUSION] = LEGACY_OPTIMISE "lower-tuples " LEGACY_FUSER,
};

static const PassLists legacy_nnc_passes = {
    [STAGE_CLEANUP] = LEGACY_CLEANUP,
    [STAGE_PROFILE] = LEGACY_PROFILE,
    [STAGE_FUSION] = LEGACY_OPTIMISE "decompose-norms lower-tuples batch-mm dce nnc cse dce",
};

static const PassLists profiling_legacy_passes = {
    [STAGE_CLEANUP] = CLEANUP,
    [STAGE_PROFILE] = "insert-profiles",
    [STAGE_FUSION] = OPTIMISE "lower-tuples specialize " LEGACY_FUSER,
    [STAGE_GUARDS] = "type-guards erase-types cse dce",
};

#define NATIVE_CLEANUP "split-lists canonicalize dce fold dce cse pool lower-tuples dce"

/* Its kernels serve any sizes and strides, so under no executor do they need guards. */
static const PassLists native_passes = {
    [STAGE_CLEANUP] = NATIVE_CLEANUP,
    [STAGE_PROFILE] = "infer-types",
    [STAGE_FUSION] =
        "remove-mutation narrow-weights split-composites fuse-attention fold-batch-norm "
        "channels-last rows-last forward-writes relax-views fold pool cse dce infer-types "
        "split-biases freeze recompute winograd fast-math native-fuser",
};

/* What comes before AOTAutograd, on the user's own operators. */
#define PRE_GRAD "exported-masks sink-cats "

/* What AOTAutograd does as it traces. */
#define FUNCTIONAL "functionalise decompose-for-inductor dce "

/* Inductor's passes over the joint graph, and then over each half. */
#define REWRITES                                                                              \
    "view-to-reshape joint-no-ops uniform-constants view-pairs sfdp-patterns joint-patterns " \
    "scaled-softmax replace-random reorder-for-locality late-no-ops online-softmax addmm "    \
    "late-patterns split-cat reuse-casts move-constructors chunked-fill reinplace"

/* Nothing is folded or merged early: Inductor would not have, and its kernels would differ. */
static const PassLists inductor_passes = {
    [STAGE_CLEANUP] = "seal-regions unroll lower-tuples dce",
    [STAGE_PROFILE] = "take-branches list-appends trace-sizes",
    [STAGE_POST_GRAD] = PRE_GRAD FUNCTIONAL REWRITES,
};

/* By executor, then by fuser. */
static const PassLists *const pass_lists[][FUSER_COUNT] = {
    [EXECUTOR_SIMPLE] = {&simple_passes, &simple_passes, &simple_passes, &simple_passes},
    [EXECUTOR_LEGACY] = {&legacy_nnc_passes, &legacy_passes, &native_passes, &inductor_passes},
    [EXECUTOR_PROFILING] = {&profiling_passes, &profiling_legacy_passes, &native_passes,
                            &inductor_passes},
    [EXECUTOR_DYNAMO] = {&profiling_passes, &profiling_passes, &native_passes, &inductor_passes},
};

#define COMMON                                                                        \
    .gpu_fusion = true, .min_group_size = 2, .profiled_runs = 1, .duck_sizing = true, \
    .recompile_limit = 8, .opt_level = 3, .freezing = true, .winograd = true
#define OLD \
    COMMON, .fuser = FUSER_LEGACY, .top_level_only = true, .fusion_strategy = {1, {{false, 1}}}
#define RECENT COMMON, .fusion_strategy = {2, {{false, 2}, {true, 10}}}
#define COMPILE RECENT, .executor = EXECUTOR_DYNAMO, .fuser = FUSER_INDUCTOR, .cpu_fusion = true

const Pipeline pipeline_table[] = {
    {"v1.4", "PyTorch 1.4: the legacy executor and fuser",
     .settings = {OLD, .executor = EXECUTOR_LEGACY}},
    {"v1.5", "PyTorch 1.5: the simple executor, which runs no fuser",
     .settings = {OLD, .executor = EXECUTOR_SIMPLE}},
    {"v1.6", "PyTorch 1.6: the legacy executor and fuser again",
     .settings = {OLD, .executor = EXECUTOR_LEGACY}},
    {"v2.13", "PyTorch 2.13: the profiling executor and the NNC fuser", .alias = "jit",
     .settings = {RECENT, .executor = EXECUTOR_PROFILING}, .in_version_1 = "cpu_fusion=true"},
    {"pt2.13", "torch.compile in PyTorch 2.13: Dynamo's guards and Inductor's kernels",
     .settings = {COMPILE, .release = RELEASE_2_13}},
    {"pt2.16", "torch.compile in PyTorch 2.16", .alias = "pt2",
     .settings = {COMPILE, .release = RELEASE_2_16}, .in_version_1 = "fuser=native"},
    {"native", "irscope's own: views, reductions and epilogues fuse too, for any sizes",
     .settings = {RECENT, .executor = EXECUTOR_LEGACY, .fuser = FUSER_NATIVE, .cpu_fusion = true}},
};
const int pipeline_count = COUNT_OF(pipeline_table);

const char *pipeline_for_release(Context *context, const char *version, StringList *notes)
{
    if (!version || strncmp(version, "2.", 2) != 0)
        return "pt2";
    long minor = strtol(version + 2, NULL, 10);
    const char *name = minor <= 14 ? "pt2.13" : "pt2.16";
    if (notes && minor != 13 && minor != 16)
        context_note(context, notes, "PyTorch 2.%ld is not modelled, so the nearest stands in: %s",
                     minor, name);
    return name;
}

const char *pipeline_passes(const Pipeline *pipeline, GraphStage stage)
{
    const Settings *settings = &pipeline->settings;
    const char *passes = pipeline->passes[stage]
                             ? pipeline->passes[stage]
                             : (*pass_lists[settings_executor(settings)][settings->fuser])[stage];
    return passes ? passes : "";
}
