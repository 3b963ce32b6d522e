/* The typed settings in which pipelines differ. One table describes them all. */
#pragma once

#include "ir/diagnostic.h"
#include "ir/type.h"

enum { STRATEGY_LIMIT = 8 };

typedef struct {
    int count;
    struct {
        bool dynamic;
        int depth;
    } steps[STRATEGY_LIMIT];
} FusionStrategy;

typedef enum { EXECUTOR_SIMPLE, EXECUTOR_LEGACY, EXECUTOR_PROFILING, EXECUTOR_DYNAMO } Executor;
typedef enum { FUSER_NNC, FUSER_LEGACY, FUSER_NATIVE, FUSER_INDUCTOR, FUSER_COUNT } FuserKind;

enum { MARK_LIMIT = 16, MARK_NAME_LIMIT = 64, ARCHITECTURE_LIMIT = 16 };

/* Dimensions of inputs: x:0,mask:1 */
typedef struct {
    int count;
    struct {
        char input[MARK_NAME_LIMIT]; /* its Python name, or its place in the call */
        int dimension;
    } items[MARK_LIMIT];
} DimensionMarks;

/* The columns of defaults in inductor_config.def. */
typedef enum { RELEASE_2_16, RELEASE_2_13, RELEASE_COUNT } InductorRelease;
typedef struct InductorConfig InductorConfig;

enum { INDUCTOR_SETTING_LIMIT = 160 };

typedef struct {
    Executor executor; /* ask settings_executor, which knows about `profiling` */
    Tristate profiling;
    FuserKind fuser;
    bool cpu_fusion, gpu_fusion;
    bool fuse_reductions;
    bool no_grad;
    bool top_level_only;
    int min_group_size;
    int profiled_runs;
    FusionStrategy fusion_strategy;
    Tristate dynamic;
    bool duck_sizing;
    DimensionMarks mark_dynamic;
    int recompile_limit;
    int opt_level;
    bool batch_only, freezing, winograd, fast_math, deterministic;
    int gpu;                            /* ask settings_gpu */
    char cuda_arch[ARCHITECTURE_LIMIT]; /* ask settings_cuda_arch, which knows the default */
    /* Ask inductor_config. For each of its rows, one more than the value, or 0 for the default. */
    InductorRelease release;
    int inductor[INDUCTOR_SETTING_LIMIT];
} Settings;

typedef enum {
    SETTING_BOOL,
    SETTING_COUNT,
    SETTING_CHOICE,
    SETTING_STRATEGY,
    SETTING_MARKS,
    SETTING_ARCHITECTURE,
    SETTING_INDUCTOR_FLAG,
    SETTING_INDUCTOR_COUNT,
} SettingKind;

typedef struct {
    const char *key;
    SettingKind kind;
    size_t offset, size;
    const char *summary;
    const char *python;  /* what sets it in PyTorch, with %s for the value; or NULL */
    const char *choices; /* "a|b|c": the field is an enum in that order */
    int least, most;
    int defaults[RELEASE_COUNT]; /* of one of Inductor's */
} Setting;

extern const Setting setting_table[];
extern const int setting_count;
/* How many of the table's rows apply. Inductor's come last, and only its model reads them. */
int settings_in_force(const Settings *settings);

/* Takes KEY=VALUE. */
bool settings_assign(Settings *settings, const char *assignment, Diagnostic *diagnostic);
const Setting *setting_find(const char *key, Diagnostic *diagnostic);
void setting_print(const Setting *setting, const Settings *settings, Buffer *out);
void setting_print_values(const Setting *setting, Buffer *out); /* true|false */
void setting_copy(const Setting *setting, const Settings *from, Settings *to);
bool setting_equal(const Setting *setting, const Settings *a, const Settings *b);
/* The Python statement that gives PyTorch this setting's value. False if there is none. */
bool setting_print_python(const Setting *setting, const Settings *settings, Buffer *out);

/* Whether the strategy still fuses `level` fallbacks down, and if so in which way. */
bool strategy_has_level(const FusionStrategy *strategy, int level, bool *dynamic);
/* The simple executor is the profiling one with its profiling turned off. */
Executor settings_executor(const Settings *settings);

/* Inductor's kernels are no groups of the graph: analysis/inductor/predict.h gives them. */
static inline bool settings_use_inductor(const Settings *settings)
{
    return settings->fuser == FUSER_INDUCTOR;
}

const char *settings_cuda_arch(const Settings *settings);

static inline bool settings_freeze(const Settings *settings)
{
    return settings->freezing && settings->opt_level > 0;
}

/* For whoever sees code or results that fast_math has changed. */
#define FAST_MATH_NOTE "fast_math approximates exp, tanh and erf, to a relative error of 1e-4"
