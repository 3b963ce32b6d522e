/* The common ways to recompile, each told in the user's terms, with the Python that ends it. */

#include "analysis/explain/recompile/log_teller.h"

enum { SHOWN_VALUES = 4, SHOWN_INPUTS = 3 };

static RecompileKind story_of_value(const FailedGuard *guard)
{
    const char *value = guard->expected ? guard->expected : "";
    char *end = NULL;
    if (has(guard->input, ".training"))
        return RECOMPILE_TRAINING;
    (void)strtoll(value, &end, 10);
    if (end != value && !*end)
        return RECOMPILE_COUNTER;
    (void)strtod(value, &end);
    return end != value && !*end ? RECOMPILE_FLOAT : RECOMPILE_FLAG;
}

/* Only a dict's length is reported by what it is not. */
static bool is_about_keys(const FailedGuard *guard)
{
    const char *raw = guard->raw ? guard->raw : "";
    if (guard->kind == GUARD_LENGTH)
        return starts_with(raw, "len(") && has(raw, ") != ") && !has(raw, " # ");
    return guard->kind == GUARD_OTHER && guard->input &&
           starts_with(guard->message, "the keys of ");
}

GuardModes guard_modes(const FailedGuard *guard)
{
    const char *names = guard->kind == GUARD_GLOBAL_STATE ? guard->input : guard->raw;
    return (has(names, "grad_mode") ? MODE_GRADIENTS : 0) |
           (has(names, "utocast") ? MODE_AUTOCAST : 0);
}

RecompileKind story_of(const FailedGuard *guard)
{
    if (guard->pattern == PATTERN_ZERO_OR_ONE || guard->pattern == PATTERN_EQUAL_BY_CHANCE)
        return guard->pattern == PATTERN_ZERO_OR_ONE ? RECOMPILE_ZERO_OR_ONE
                                                     : RECOMPILE_EQUAL_BY_CHANCE;
    if (has(guard->raw, "Autocast"))
        return RECOMPILE_STATE;
    if (is_about_keys(guard))
        return RECOMPILE_KEYS;
    switch (guard->kind) {
    case GUARD_VALUE:
        return story_of_value(guard);
    case GUARD_LENGTH:
        return RECOMPILE_LENGTH;
    case GUARD_TYPE:
        return RECOMPILE_TYPE;
    case GUARD_IDENTITY:
        if (has(guard->input, ".training"))
            return RECOMPILE_TRAINING;
        if (has(guard->raw, "Duplicate tensors") ||
            (guard->expected && strcmp(guard->expected, "True") != 0 &&
             strcmp(guard->expected, "False") != 0))
            return RECOMPILE_ALIAS;
        return (guard->input && strcmp(guard->input, "self") == 0) ||
                       has(guard->raw, "torch.nn.modules")
                   ? RECOMPILE_INSTANCE
                   : RECOMPILE_OBJECT;
    case GUARD_SIZE:
        return RECOMPILE_SIZE;
    case GUARD_SHAPE_RELATION:
        return RECOMPILE_CONDITION;
    case GUARD_GLOBAL_STATE:
        return RECOMPILE_STATE;
    case GUARD_OTHER:
        return RECOMPILE_OTHER;
    default:
        return RECOMPILE_TENSOR;
    }
}

static void add_value(Map *seen, StringList *values, const char *value)
{
    if (value && !map_insert(seen, value, strlen(value))->number++)
        vec_push(values, value);
}

void tell_values(Teller *teller, const FailedGuard *model)
{
    Map seen = {0};
    StringList values = {0};
    FOR_EACH (each, &teller->cause->guards) {
        if ((*each)->dimension != model->dimension || (*each)->kind != model->kind)
            continue;
        add_value(&seen, &values, (*each)->expected);
        add_value(&seen, &values, (*each)->actual);
    }
    int count = values.count;
    for (int i = 0; i < count; i++) {
        if (i < SHOWN_VALUES - 2 || count <= SHOWN_VALUES || i == count - 1)
            buffer_printf(&teller->text, "%s%s",
                          i == 0                          ? (count > 1 ? " (" : " (it was ")
                          : count > SHOWN_VALUES && i > 1 ? ", ... "
                                                          : ", ",
                          values.items[i]);
    }
    buffer_puts(&teller->text, count ? ")" : "");
    map_free(&seen);
    vec_free(&values);
}

/* The Python that keeps a number in a tensor, wherever the number lives. */
static const char *as_tensor(const Teller *teller)
{
    const char *name = teller->name, *dot = strrchr(name, '.');
    if (starts_with(name, "self.") && !strchr(dot, '['))
        return context_printf(teller->context, "%.*s.register_buffer(\"%s\", torch.tensor(%s))",
                              (int)(dot - name), name, dot + 1, teller->first->expected);
    if (starts_with(name, "G['") && strstr(name, "']") && !strstr(name, "']")[2])
        name = context_intern(teller->context, name + 3, strlen(name) - 5);
    return context_printf(teller->context, "%s = torch.tensor(%s)", name, name);
}

static bool tell_if_item(Teller *teller)
{
    if (!starts_with(teller->name, "___stack"))
        return false;
    buffer_puts(
        &teller->text,
        "a number that a graph break left behind, as .item() does, is compiled in as a constant");
    advise(teller, "keep it as a tensor, without .item()", NULL);
    return true;
}

/* A tensor in its place would only break the graph at that line. */
static bool tell_if_fixed(Teller *teller)
{
    FOR_EACH (each, &teller->cause->guards) {
        if ((*each)->pattern != PATTERN_SPECIALISED)
            continue;
        teller->finding->line = (UserLine){(*each)->location, (*each)->code};
        buffer_printf(&teller->text, "%s is a Python %s that changes", teller->name,
                      teller->cause->story == RECOMPILE_FLOAT ? "float" : "int");
        tell_values(teller, teller->first);
        buffer_puts(&teller->text, ": this line needs its value, so each is compiled in");
        advise(teller, "keep to a few values, or move the line out of the compiled function", NULL);
        return true;
    }
    return false;
}

static void tell_counter(Teller *teller)
{
    if (tell_if_item(teller) || tell_if_fixed(teller))
        return;
    buffer_printf(&teller->text, "%s is a Python int that %s", teller->name,
                  teller->cause->guards.count > 2 ? "keeps changing, and each value is compiled in"
                                                  : "changed, and was compiled in");
    tell_values(teller, teller->first);
    advise(teller,
           starts_with(teller->name, "self.")
               ? "keep it in a buffer, in place of the attribute"
               : "make it a tensor, unless it sets a shape or a loop's length",
           as_tensor(teller));
}

static void tell_float(Teller *teller)
{
    if (tell_if_item(teller) || tell_if_fixed(teller))
        return;
    bool is_rate = has(teller->name, "['lr']");
    buffer_printf(&teller->text, "%s is a Python float that changes%s, and was compiled in",
                  teller->name, is_rate ? ", as under a scheduler" : "");
    tell_values(teller, teller->first);
    if (is_rate)
        advise(teller, "give the optimizer its rate as a tensor",
               context_printf(teller->context, "lr=torch.tensor(%s)", teller->first->expected));
    else
        advise(teller, "make it a tensor", as_tensor(teller));
}

static void tell_flag(Teller *teller)
{
    Map seen = {0};
    StringList names = {0};
    FOR_EACH (each, &teller->cause->guards)
        add_value(&seen, &names, python_source_tidy(teller->context, (*each)->input));
    for (int i = 0; i < MIN(names.count, SHOWN_INPUTS); i++)
        buffer_printf(&teller->text, "%s%s",
                      i == 0                 ? ""
                      : i == names.count - 1 ? " and "
                                             : ", ",
                      names.items[i]);
    buffer_puts(
        &teller->text,
        names.count > 1
            ? " are flags or strings, which are constants to Dynamo: each combination compiles"
        : has(teller->first->raw, " None")
            ? " is None in some calls and not in others: each case compiles"
            : " is a flag or a string, which is a constant to Dynamo: each value compiles");
    advise(
        teller,
        "branch outside the compiled function, or pass a bool tensor and choose with torch.where",
        NULL);
    map_free(&seen);
    vec_free(&names);
}

static const char *tensor_trait(const Teller *teller, const FailedGuard *guard, Buffer *python)
{
    Context *context = teller->context;
    const char *actual = guard->actual ? guard->actual : "another";
    Dtype dtype =
        guard->expected ? dtype_from_name(guard->expected, strlen(guard->expected)) : DTYPE_UNKNOWN;
    switch (guard->kind) {
    case GUARD_STRIDE:
        buffer_puts(python, ".contiguous()");
        return "with other strides, as a view or a transpose has";
    case GUARD_DTYPE:
        if (dtype)
            buffer_printf(python, ".to(torch.%s)", dtype_python_name(dtype));
        return context_printf(context, "as %s", actual);
    case GUARD_REQUIRES_GRAD:
        buffer_puts(python, ".detach()");
        return "with and without requires_grad";
    case GUARD_RANK:
        if (guard->expected && strcmp(guard->expected, "2") == 0)
            buffer_printf(python, ".reshape(-1, %s.size(-1))", teller->name);
        return context_printf(context, "with rank %s", actual);
    default:
        return "on another device";
    }
}

static void tell_tensor(Teller *teller)
{
    unsigned told = 0;
    Buffer python = {0};
    buffer_printf(&teller->text, "%s also arrives", teller->name);
    FOR_EACH (each, &teller->cause->guards) {
        if (!(told >> (*each)->kind & 1))
            buffer_printf(&teller->text, "%s %s", told ? ";" : "",
                          tensor_trait(teller, *each, &python));
        told |= 1U << (*each)->kind;
    }
    if (python.length)
        advise(
            teller,
            told >> GUARD_REQUIRES_GRAD & 1 ? "pass it in one form, if it needs no gradient"
                                            : "pass it in one form",
            context_printf(teller->context, "%s = %s%s", teller->name, teller->name, python.data));
    buffer_free(&python);
}

static void tell_state(Teller *teller)
{
    GuardModes modes = guard_modes(teller->first);
    if (modes == (MODE_GRADIENTS | MODE_AUTOCAST)) {
        buffer_puts(
            &teller->text,
            "both grad mode and autocast change between calls, and each combination compiles");
        advise(teller, "keep to one combination for training and one for evaluation", NULL);
    } else if (modes == MODE_GRADIENTS) {
        buffer_puts(
            &teller->text,
            "it is called both with and without no_grad or inference_mode, and each compiles");
        advise(teller, "always evaluate under no_grad", "with torch.no_grad():");
    } else if (modes == MODE_AUTOCAST) {
        buffer_puts(&teller->text,
                    "it is called both with and without autocast, and each compiles");
        advise(teller, "enter autocast for every call, or inside the function", NULL);
    } else {
        buffer_printf(&teller->text, "the global state %s changed between calls", teller->name);
        advise(teller, "set it once, before the first call", NULL);
    }
}

static void tell_training(Teller *teller)
{
    buffer_printf(&teller->text,
                  "%s flips: training and evaluation each have a graph, as they must",
                  teller->name);
}

static void tell_length(Teller *teller)
{
    buffer_printf(&teller->text,
                  "the length of %s changes, and is compiled in even under dynamic=True",
                  teller->name);
    tell_values(teller, teller->first);
    advise(teller, "if it is a list of tensors of one shape, pass one tensor",
           context_printf(teller->context, "%s = torch.stack(%s)", teller->name, teller->name));
}

static void tell_keys(Teller *teller)
{
    buffer_printf(&teller->text,
                  "the dict %s arrives with other keys, and each set of keys compiles",
                  teller->name);
    advise(teller, "always pass the same keys in the same order, or only the values that are used",
           NULL);
}

static void tell_alias(Teller *teller)
{
    const FailedGuard *first = teller->first;
    if (first->expected)
        buffer_printf(&teller->text, "%s and %s were one object when it compiled, and now are two",
                      teller->name, python_source_tidy(teller->context, first->expected));
    else
        buffer_printf(&teller->text, "it was compiled for distinct tensors, and now %s",
                      first->message);
    advise(teller, "never pass one tensor twice: give the second place a clone()", NULL);
}

static void tell_type(Teller *teller)
{
    buffer_printf(&teller->text, "%s changes its type", teller->name);
    tell_values(teller, teller->first);
    advise(teller, "always pass the same type", NULL);
}

static void tell_instance(Teller *teller)
{
    buffer_printf(&teller->text, "%s is another module each time, and each instance compiles",
                  teller->name);
    advise(teller, "have instances share a graph (the default from 2.5), or compile their parent",
           "torch._dynamo.config.inline_inbuilt_nn_modules = True");
}

static void tell_object(Teller *teller)
{
    buffer_printf(&teller->text, "%s is another %s each time, and those are guarded by identity",
                  teller->name, has(teller->first->raw, "function") ? "function" : "object");
    advise(teller, "use it outside the compiled function, or always pass the same one", NULL);
}

static void tell_other(Teller *teller)
{
    buffer_printf(&teller->text, "a guard failed that irscope cannot put in other words: %s",
                  teller->first->message);
}

static void tell(Teller *teller)
{
    static void (*const tellers[])(Teller *) = {
        [RECOMPILE_COUNTER] = tell_counter,   [RECOMPILE_FLOAT] = tell_float,
        [RECOMPILE_FLAG] = tell_flag,         [RECOMPILE_SIZE] = tell_size,
        [RECOMPILE_TENSOR] = tell_tensor,     [RECOMPILE_STATE] = tell_state,
        [RECOMPILE_TRAINING] = tell_training, [RECOMPILE_LENGTH] = tell_length,
        [RECOMPILE_TYPE] = tell_type,         [RECOMPILE_INSTANCE] = tell_instance,
        [RECOMPILE_OBJECT] = tell_object,     [RECOMPILE_OTHER] = tell_other,
        [RECOMPILE_KEYS] = tell_keys,         [RECOMPILE_ALIAS] = tell_alias};
    int story = (int)teller->cause->story;
    (story < COUNT_OF(tellers) && tellers[story] ? tellers[story] : tell_shape)(teller);
}

/* TorchScript has no marks, and its own rule for when a size becomes a symbol. */
static void tell_jit_shape(Teller *teller)
{
    buffer_puts(&teller->text, teller->first->message);
    if (teller->cause->story == RECOMPILE_SIZE)
        advise(teller, "fuse for any size from the start",
               "torch.jit.set_fusion_strategy([(\"DYNAMIC\", 12)])");
}

void story_tell(const Log *log, const LogCause *cause, Finding *finding)
{
    Context *context = log->context;
    const FailedGuard *first = cause->guards.items[0];
    Teller teller = {log,     context, cause,
                     finding, first,   python_source_tidy(context, first->input)};
    finding->line = (UserLine){first->location, first->code};
    if (log_has_channel(log, "jit") && cause->story != RECOMPILE_TENSOR)
        tell_jit_shape(&teller);
    else
        tell(&teller);
    finding->message = context_take(context, &teller.text);
}
