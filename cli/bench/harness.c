#include "cli/bench/harness.h"

#define NOTE(command, ...) context_note((command)->context, &(command)->notes, __VA_ARGS__)

static bool names(const char *backend, const char *name)
{
    return backend && strcmp(backend, name) == 0;
}

static bool is_switched_on(const char *variable)
{
    return names(getenv(variable), "1");
}

/* The dashboard gives these through the environment. */
static void take_inductor(Command *command)
{
    Options *options = &command->options;
    options->max_autotune |= is_switched_on("TORCHINDUCTOR_MAX_AUTOTUNE");
    options->freezing |= is_switched_on("TORCHINDUCTOR_FREEZING");
    options->cpp_wrapper |= is_switched_on("TORCHINDUCTOR_CPP_WRAPPER");
    NOTE(command, "irscope's compiler is measured in Inductor's place");
}

/* It comes first, so that a --set still has the last word. */
static void take_eager(Command *command)
{
    StringList *sets = &command->options.sets;
    vec_push(sets, NULL);
    memmove(sets->items + 1, sets->items, sizeof *sets->items * (size_t)(sets->count - 1));
    sets->items[0] = "opt_level=0";
    NOTE(command, "one operator a kernel is measured in the place of PyTorch's eager mode");
}

bool harness_translate(Command *command)
{
    Options *options = &command->options;
    bool is_inductor = names(options->backend, "inductor");
    bool is_eager = names(options->backend, "eager") || names(options->backend, "aot_eager");
    if (is_inductor || is_eager)
        options->backend = NULL;
    is_inductor |= options->inductor || options->export_aot_inductor;
    is_eager |= options->export;
    if (is_inductor && is_eager)
        return diagnose(&command->diagnostic, "give Inductor or eager mode to measure, not both");
    if (is_inductor)
        take_inductor(command);
    if (is_eager)
        take_eager(command);
    if (options->cpp_wrapper)
        NOTE(command, "a C++ wrapper changes nothing: irscope's launches are native code already");
    return true;
}
