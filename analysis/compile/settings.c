#include "analysis/compile/settings.h"

#include <inttypes.h>

#include "analysis/compile/inductor_config.h"

#define FIELD(name) #name, .offset = offsetof(Settings, name), .size = sizeof((Settings){0}.name)

#define INDUCTOR_FLAG(key) .kind = SETTING_INDUCTOR_FLAG, INDUCTOR_PYTHON(key)
#define INDUCTOR_COUNT(key) .kind = SETTING_INDUCTOR_COUNT, INDUCTOR_PYTHON(key)
#define INDUCTOR_RULE(key) .kind = SETTING_INDUCTOR_FLAG
#define INDUCTOR_PYTHON(key) .python = "torch._inductor.config." key " = %s"

enum { INDUCTOR_ROWS = sizeof(InductorConfig) / sizeof(int) };
_Static_assert((int)INDUCTOR_ROWS <= (int)INDUCTOR_SETTING_LIMIT, "Settings needs more room");

static const char gpu_choices[] = "auto"
#define X(key, ...) "|" key
#include "analysis/compile/gpus.def"
#undef X
    ;

const Setting setting_table[] = {
    {FIELD(executor), .kind = SETTING_CHOICE, .choices = "simple|legacy|profiling|dynamo",
     .summary = "what decides when to compile, and which passes run"},
    {FIELD(profiling), .kind = SETTING_CHOICE, .choices = "auto|false|true",
     .summary = "turns the simple executor into the profiling one, or back",
     .python = "torch._C._jit_set_profiling_mode(%s)"},
    {FIELD(fuser), .kind = SETTING_CHOICE, .choices = "nnc|legacy|native|inductor",
     .summary = "whose rules make the groups"},
    {FIELD(cpu_fusion), .kind = SETTING_BOOL, .summary = "fuse operators on CPU tensors",
     .python = "torch._C._jit_override_can_fuse_on_cpu(%s)"},
    {FIELD(gpu_fusion), .kind = SETTING_BOOL, .summary = "fuse operators on CUDA tensors",
     .python = "torch._C._jit_override_can_fuse_on_gpu(%s)"},
    {FIELD(fuse_reductions), .kind = SETTING_BOOL,
     .summary = "let NNC take sum, softmax and log_softmax",
     .python = "torch._C._jit_set_texpr_reductions_enabled(%s)"},
    {FIELD(no_grad), .kind = SETTING_BOOL, .summary = "the calls are made under torch.no_grad()"},
    {FIELD(top_level_only), .kind = SETTING_BOOL,
     .summary = "the legacy fuser stays out of branches and loops"},
    {FIELD(min_group_size), .kind = SETTING_COUNT, .least = 1, .most = 1000,
     .summary = "the fewest operators that NNC keeps as a group"},
    {FIELD(profiled_runs), .kind = SETTING_COUNT, .least = 1, .most = 1000,
     .summary = "calls that are profiled before a graph is optimised",
     .python = "torch._C._jit_set_num_profiled_runs(%s)"},
    {FIELD(fusion_strategy), .kind = SETTING_STRATEGY,
     .summary = "how often a group is compiled for exact and for symbolic shapes",
     .python = "torch.jit.set_fusion_strategy(%s)"},
    {FIELD(dynamic), .kind = SETTING_CHOICE, .choices = "auto|false|true",
     .summary = "Dynamo: sizes are symbols once they change, never, or from the start",
     .python = "torch.compile(model, dynamic=%s)"},
    {FIELD(duck_sizing), .kind = SETTING_BOOL,
     .summary = "Dynamo: under dynamic=true, equal sizes share a symbol",
     .python = "torch.fx.experimental._config.use_duck_shape = %s"},
    {FIELD(mark_dynamic), .kind = SETTING_MARKS,
     .summary = "Dynamo: dimensions that are symbols from the start, as x:0,y:1"},
    {FIELD(recompile_limit), .kind = SETTING_COUNT, .least = 1, .most = 256,
     .summary = "Dynamo: compilations of a function, after which it runs uncompiled",
     .python = "torch._dynamo.config.recompile_limit = %s"},
    {FIELD(opt_level), .kind = SETTING_COUNT, .least = 0, .most = 3,
     .summary =
         "native: 0 fuses nothing, 1 pointwise work, 2 also reductions and epilogues; 3 also attention and layouts"},
    {FIELD(batch_only), .kind = SETTING_BOOL,
     .summary = "native: kernels take any batch size, and are made for the other sizes"},
    {FIELD(freezing), .kind = SETTING_BOOL,
     .summary = "native: compute what hangs only on weights once, and pack them"},
    {FIELD(winograd), .kind = SETTING_BOOL,
     .summary = "native: 3x3 convolutions may take fewer products, where their data allows"},
    {FIELD(fast_math), .kind = SETTING_BOOL,
     .summary = "native: approximate exp, tanh and erf, to a relative error of 1e-4"},
    {FIELD(gpu), .kind = SETTING_CHOICE, .choices = gpu_choices,
     .summary = "the GPU that estimates are for, which implies cuda_arch"},
    {FIELD(deterministic), .kind = SETTING_BOOL,
     .summary = "on a GPU, a scatter sums reals in order, and not by atomics"},
    {FIELD(cuda_arch), .kind = SETTING_ARCHITECTURE,
     .summary = "the GPU that the ptx stage compiles for; a run compiles for the one at hand"},
#define X(field, key, kind, in_2_16, in_2_13, text)                            \
    {key,                                                                      \
     INDUCTOR_##kind(key),                                                     \
     .defaults = {in_2_16, in_2_13},                                           \
     .summary = "Inductor: " text,                                             \
     .offset = offsetof(Settings, inductor) + offsetof(InductorConfig, field), \
     .size = sizeof(int)},
#include "analysis/compile/inductor_config.def"
#undef X
};
const int setting_count = COUNT_OF(setting_table);

enum { STRATEGY_DEPTH_LIMIT = 1000 };

static void *field_of(const Setting *setting, const Settings *settings)
{
    return (char *)settings + setting->offset;
}

static bool is_inductors(const Setting *setting)
{
    return setting->offset >= offsetof(Settings, inductor);
}

static int inductor_value(const Setting *setting, const Settings *settings)
{
    int stored = *(const int *)field_of(setting, settings);
    return stored ? stored - 1 : setting->defaults[settings->release];
}

InductorConfig inductor_config(const Settings *settings)
{
    const Setting *row = setting_table + setting_count - INDUCTOR_ROWS;
    InductorConfig config;
#define X(field, key, kind, in_2_16, in_2_13, text) config.field = inductor_value(row++, settings);
#include "analysis/compile/inductor_config.def"
#undef X
    return config;
}

int settings_in_force(const Settings *settings)
{
    return setting_count - (settings->fuser == FUSER_INDUCTOR ? 0 : INDUCTOR_ROWS);
}

static bool parse_count(const char **text, int least, int most, int *count)
{
    char *end = NULL;
    intmax_t number = strtoimax(*text, &end, 10);
    if (end == *text || number < least || number > most)
        return false;
    *text = end;
    *count = (int)number;
    return true;
}

static bool take_word(const char **text, const char *word)
{
    bool found = strncasecmp(*text, word, strlen(word)) == 0;
    *text += found ? strlen(word) : 0;
    return found;
}

static bool parse_strategy(const char *text, FusionStrategy *strategy)
{
    FusionStrategy parsed = {0};
    do {
        bool dynamic = take_word(&text, "dynamic:");
        if (parsed.count == STRATEGY_LIMIT || !(dynamic || take_word(&text, "static:")) ||
            !parse_count(&text, 0, STRATEGY_DEPTH_LIMIT, &parsed.steps[parsed.count].depth))
            return false;
        parsed.steps[parsed.count++].dynamic = dynamic;
    } while (take_word(&text, ", ") || take_word(&text, ","));
    if (!*text)
        *strategy = parsed;
    return !*text;
}

static bool parse_marks(const char *text, DimensionMarks *marks)
{
    DimensionMarks parsed = {0};
    for (; *text && strcmp(text, "none") != 0; text += strspn(text, ", ")) {
        text += *text == '%';
        size_t length = strcspn(text, ":, \n");
        if (parsed.count == MARK_LIMIT || length == 0 || length >= MARK_NAME_LIMIT ||
            text[length] != ':')
            return false;
        memcpy(parsed.items[parsed.count].input, text, length);
        text += length + 1;
        if (!parse_count(&text, -RANK_LIMIT, RANK_LIMIT - 1,
                         &parsed.items[parsed.count++].dimension))
            return false;
    }
    *marks = parsed;
    return true;
}

/* Such as sm_90 or sm_90a. It is for NVRTC to say whether there is one. */
static bool parse_architecture(const char *text, char *architecture)
{
    int number = 0;
    if (!take_word(&text, "sm_") || !parse_count(&text, 10, 9999, &number) ||
        (*text && (*text < 'a' || *text > 'z' || text[1])))
        return false;
    snprintf(architecture, ARCHITECTURE_LIMIT, "sm_%d%.1s", number, text);
    return true;
}

/* The choice at `index` among "a|b|c", or NULL past the last. */
static const char *choice_at(const char *choices, int index, size_t *length)
{
    for (; choices && index > 0; index--)
        choices = strchr(choices, '|') ? strchr(choices, '|') + 1 : NULL;
    *length = choices ? strcspn(choices, "|") : 0;
    return choices;
}

static bool parse_choice(const char *choices, const char *text, int *index)
{
    size_t length = 0;
    const char *choice = NULL;
    for (int i = 0; (choice = choice_at(choices, i, &length)); i++) {
        if (strlen(text) == length && strncasecmp(choice, text, length) == 0) {
            *index = i;
            return true;
        }
    }
    return false;
}

static bool parse_value(const Setting *setting, const char *text, void *field)
{
    int number = 0;
    switch (setting->kind) {
    case SETTING_BOOL:
        if (!parse_choice("false|true|0|1", text, &number))
            return false;
        *(bool *)field = number % 2;
        return true;
    case SETTING_COUNT:
        return parse_count(&text, setting->least, setting->most, field) && !*text;
    case SETTING_CHOICE:
        return parse_choice(setting->choices, text, field);
    case SETTING_STRATEGY:
        return parse_strategy(text, field);
    case SETTING_MARKS:
        return parse_marks(text, field);
    case SETTING_ARCHITECTURE:
        return parse_architecture(text, field);
    case SETTING_INDUCTOR_FLAG:
        if (!parse_choice("false|true|0|1", text, &number))
            return false;
        *(int *)field = number % 2 + 1;
        return true;
    case SETTING_INDUCTOR_COUNT:
        number = NO_LIMIT;
        if (!(take_word(&text, "none") || parse_count(&text, 0, NO_LIMIT, &number)) || *text)
            return false;
        *(int *)field = number + 1;
        return true;
    }
    return false;
}

void setting_print_values(const Setting *setting, Buffer *out)
{
    static const char *const forms[] = {
        [SETTING_BOOL] = "true|false",           [SETTING_STRATEGY] = "static:N,dynamic:N,...",
        [SETTING_MARKS] = "INPUT:DIMENSION,...", [SETTING_ARCHITECTURE] = "sm_NN",
        [SETTING_INDUCTOR_FLAG] = "true|false",  [SETTING_INDUCTOR_COUNT] = "N|none"};
    if (setting->kind == SETTING_COUNT)
        buffer_printf(out, "%d..%d", setting->least, setting->most);
    else
        buffer_puts(out, setting->choices ? setting->choices : forms[setting->kind]);
}

const Setting *setting_find(const char *key, Diagnostic *diagnostic)
{
    const char *keys[COUNT_OF(setting_table)];
    for (int i = 0; i < setting_count; i++) {
        if (strcmp(setting_table[i].key, key) == 0)
            return &setting_table[i];
        keys[i] = setting_table[i].key;
    }
    diagnose_unknown(diagnostic, "setting", key, &(StringList){keys, setting_count});
    return NULL;
}

bool settings_assign(Settings *settings, const char *assignment, Diagnostic *diagnostic)
{
    const char *equals = strchr(assignment, '=');
    Buffer text = {0};
    buffer_append(&text, assignment, strcspn(assignment, "="));
    const Setting *setting = setting_find(buffer_text(&text), diagnostic);
    bool done = setting && equals && parse_value(setting, equals + 1, field_of(setting, settings));
    if (setting && !done) {
        buffer_putc(&text, '=');
        setting_print_values(setting, &text);
        diagnose(diagnostic, "cannot set '%s': expected %s", assignment, buffer_text(&text));
    }
    buffer_free(&text);
    return done;
}

static void print_strategy(const FusionStrategy *strategy, bool python, Buffer *out)
{
    for (int i = 0; i < strategy->count; i++) {
        bool dynamic = strategy->steps[i].dynamic;
        if (python)
            buffer_printf(out, "%s(\"%s\", %d)", i ? ", " : "[", dynamic ? "DYNAMIC" : "STATIC",
                          strategy->steps[i].depth);
        else
            buffer_printf(out, "%s%s:%d", i ? "," : "", dynamic ? "dynamic" : "static",
                          strategy->steps[i].depth);
    }
    buffer_puts(out, python ? "]" : "");
}

static void print_marks(const DimensionMarks *marks, Buffer *out)
{
    for (int i = 0; i < marks->count; i++)
        buffer_printf(out, "%s%s:%d", i ? "," : "", marks->items[i].input,
                      marks->items[i].dimension);
    buffer_puts(out, marks->count ? "" : "none");
}

static void print_value(const Setting *setting, const Settings *settings, bool python, Buffer *out)
{
    static const char *const truths[2][2] = {{"false", "true"}, {"False", "True"}};
    const void *field = field_of(setting, settings);
    size_t length = 0;
    switch (setting->kind) {
    case SETTING_BOOL:
        buffer_puts(out, truths[python][*(const bool *)field]);
        break;
    case SETTING_COUNT:
        buffer_int(out, *(const int *)field);
        break;
    case SETTING_CHOICE: {
        const char *choice = choice_at(setting->choices, *(const int *)field, &length);
        if (python)
            buffer_puts(out, *(const Tristate *)field == MAYBE
                                 ? "None"
                                 : truths[1][*(const Tristate *)field == YES]);
        else
            buffer_append(out, choice, length);
        break;
    }
    case SETTING_STRATEGY:
        print_strategy(field, python, out);
        break;
    case SETTING_MARKS:
        print_marks(field, out);
        break;
    case SETTING_ARCHITECTURE:
        buffer_puts(out, settings_cuda_arch(settings));
        break;
    case SETTING_INDUCTOR_FLAG:
        buffer_puts(out, truths[python][inductor_value(setting, settings)]);
        break;
    case SETTING_INDUCTOR_COUNT:
        /* Few of PyTorch's thresholds take None, but all take a number that is never reached. */
        if (inductor_value(setting, settings) == NO_LIMIT && !python)
            buffer_puts(out, "none");
        else
            buffer_int(out, inductor_value(setting, settings));
        break;
    }
}

void setting_print(const Setting *setting, const Settings *settings, Buffer *out)
{
    print_value(setting, settings, false, out);
}

void setting_copy(const Setting *setting, const Settings *from, Settings *to)
{
    if (is_inductors(setting))
        *(int *)field_of(setting, to) = inductor_value(setting, from) + 1;
    else
        memcpy(field_of(setting, to), field_of(setting, from), setting->size);
}

bool setting_equal(const Setting *setting, const Settings *a, const Settings *b)
{
    if (is_inductors(setting))
        return inductor_value(setting, a) == inductor_value(setting, b);
    Buffer first = {0}, second = {0};
    setting_print(setting, a, &first);
    setting_print(setting, b, &second);
    bool equal = strcmp(buffer_text(&first), buffer_text(&second)) == 0;
    buffer_free(&first);
    buffer_free(&second);
    return equal;
}

bool setting_print_python(const Setting *setting, const Settings *settings, Buffer *out)
{
    if (setting->offset == offsetof(Settings, executor) && settings->executor == EXECUTOR_LEGACY) {
        buffer_puts(out, "torch._C._jit_set_profiling_executor(False)");
        return true;
    }
    if (!setting->python)
        return false;
    const char *hole = strstr(setting->python, "%s");
    buffer_append(out, setting->python, (size_t)(hole - setting->python));
    print_value(setting, settings, true, out);
    buffer_puts(out, hole + 2);
    return true;
}

bool strategy_has_level(const FusionStrategy *strategy, int level, bool *dynamic)
{
    for (int i = 0; i < strategy->count; i++) {
        *dynamic = strategy->steps[i].dynamic;
        if ((level -= strategy->steps[i].depth) < 0)
            return true;
    }
    return *dynamic = false;
}

Executor settings_executor(const Settings *settings)
{
    if (settings->executor == EXECUTOR_SIMPLE && settings->profiling == YES)
        return EXECUTOR_PROFILING;
    if (settings->executor == EXECUTOR_PROFILING && settings->profiling == NO)
        return EXECUTOR_SIMPLE;
    return settings->executor;
}
