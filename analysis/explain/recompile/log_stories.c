/* Which story a failed guard belongs to, and what every story is told with. */
#include "analysis/explain/recompile/log_teller.h"

enum { SHOWN_VALUES = 4, LONGEST_VALUE = 32, DEFAULT_LIMIT = 8, FIRST_DEFAULT_LIMIT = 64 };

static bool is_word(const char *text, const char *word)
{
    return text && strcmp(text, word) == 0;
}

static RecompileKind story_of_value(const FailedGuard *guard)
{
    const char *value = guard->expected ? guard->expected : "";
    char *end = NULL;
    if (is_word(value, "None") || is_word(value, "not None"))
        return RECOMPILE_NONE;
    if (is_word(value, "True") || is_word(value, "False"))
        return RECOMPILE_FLAG;
    (void)strtoll(value, &end, 10);
    if (end != value && !*end)
        return RECOMPILE_COUNTER;
    (void)strtod(value, &end);
    return end != value && !*end ? RECOMPILE_FLOAT : RECOMPILE_CONSTANT;
}

static RecompileKind story_of_identity(const FailedGuard *guard)
{
    if (guard->expected) /* flag is True */
        return story_of_value(guard);
    return is_word(guard->input, "self") || has(guard->raw, "<class 'torch.nn.modules")
               ? RECOMPILE_INSTANCE
               : RECOMPILE_OBJECT;
}

GuardModes guard_modes(const FailedGuard *guard)
{
    const char *names = guard->kind == GUARD_GLOBAL_STATE ? guard->input : NULL;
    return (has(names, "grad_mode") || has(names, "inference_mode") ? MODE_GRADIENTS : 0) |
           (has(names, "autocast") ? MODE_AUTOCAST : 0);
}

RecompileKind story_of(const FailedGuard *guard)
{
    static const RecompileKind by_pattern[] = {[PATTERN_EQUAL_BY_CHANCE] =
                                                   RECOMPILE_EQUAL_BY_CHANCE,
                                               [PATTERN_ZERO_OR_ONE] = RECOMPILE_ZERO_OR_ONE,
                                               [PATTERN_KEYS] = RECOMPILE_KEYS,
                                               [PATTERN_ATTRIBUTE] = RECOMPILE_ATTRIBUTE,
                                               [PATTERN_ALIAS] = RECOMPILE_ALIAS,
                                               [PATTERN_FREED] = RECOMPILE_FREED,
                                               [PATTERN_MARKS] = RECOMPILE_MARKS,
                                               [PATTERN_METADATA] = RECOMPILE_OTHER,
                                               [PATTERN_BACKEND] = RECOMPILE_BACKEND,
                                               [PATTERN_UNEXPLAINED] = RECOMPILE_OTHER};
    const char *member = guard->input ? strrchr(guard->input, '.') : NULL;
    if (has(member, "forward_hooks") || has(member, "backward_hooks") || has(member, "_pre_hooks"))
        return RECOMPILE_HOOKS;
    if (by_pattern[guard->pattern])
        return by_pattern[guard->pattern];
    if (has(guard->input, "['lr']") && guard->expected && has(guard->raw, " == "))
        return RECOMPILE_RATE;
    if (is_word(member, ".training"))
        return RECOMPILE_TRAINING;
    switch (guard->kind) {
    case GUARD_VALUE:
        return story_of_value(guard);
    case GUARD_LENGTH:
        return RECOMPILE_LENGTH;
    case GUARD_TYPE:
        return is_word(guard->expected, "NoneType") || is_word(guard->actual, "NoneType")
                   ? RECOMPILE_NONE
                   : RECOMPILE_TYPE;
    case GUARD_IDENTITY:
        return story_of_identity(guard);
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

void tell(Teller *teller, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&teller->text, format, arguments);
    va_end(arguments);
}

void expect(Teller *teller, Course course, const char *format, ...)
{
    Buffer purpose = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&purpose, format, arguments);
    va_end(arguments);
    teller->course = course;
    teller->purpose = context_take(teller->context, &purpose);
}

static void add_value(Map *seen, StringList *values, const char *value)
{
    if (value && !map_insert(seen, value, strlen(value))->number++)
        vec_push(values, value);
}

/* In the order in which they came. */
static StringList list_values(const LogCause *cause, const FailedGuard *model)
{
    Map seen = {0};
    StringList values = {0};
    FOR_EACH (change, &cause->changes) {
        if (change->guard->dimension != model->dimension || change->guard->kind != model->kind)
            continue;
        add_value(&seen, &values, change->guard->expected);
        add_value(&seen, &values, change->guard->actual);
    }
    map_free(&seen);
    return values;
}

const char *values_of(const Teller *teller, const FailedGuard *model)
{
    StringList values = list_values(teller->cause, model);
    Buffer text = {0};
    int count = values.count;
    for (int i = 0; i < count; i++) {
        if (i >= SHOWN_VALUES - 2 && count > SHOWN_VALUES && i < count - 1)
            continue;
        buffer_puts(&text, i == 0                          ? (count > 1 ? " (" : " (it was ")
                           : count > SHOWN_VALUES && i > 1 ? ", ... "
                                                           : ", ");
        const char *value = values.items[i];
        value += starts_with(value, "__main__.") ? strlen("__main__.") : 0;
        size_t length = 0, whole = strlen(value);
        while (length < MIN(whole, LONGEST_VALUE))
            length += MAX(utf8_width(value + length, whole - length), 1);
        buffer_printf(&text, "%.*s%s", (int)length, value, length < whole ? "..." : "");
    }
    buffer_puts(&text, count ? ")" : "");
    vec_free(&values);
    return context_take(teller->context, &text);
}

bool code_has(const Teller *teller, const char *before, const char *after)
{
    const char *code = teller->first->code, *name = teller->name;
    code = code ? code : user_source_line(teller->sources, teller->first->location);
    /* The line may be in a submodule's method, where all that comes before the last dot is self. */
    const char *member = strrchr(name, '.');
    const char *spellings[] = {name,
                               member ? context_printf(teller->context, "self%s", member) : name};
    for (int i = 0; code && i < COUNT_OF(spellings); i++) {
        const char *text = context_printf(teller->context, "%s%s%s", before, spellings[i], after);
        for (const char *at = code; *text && (at = strstr(at, text)); at++) {
            if ((*before || at == code || !is_word_character(at[-1])) &&
                (*after || !is_word_character(at[strlen(text)])))
                return true;
        }
    }
    return false;
}

bool is_in_reach(const Teller *teller)
{
    const Plan *plan = teller->plan;
    const char *variable =
        context_intern(teller->context, teller->name, strspn(teller->name, NAME_CHARACTERS));
    return *variable &&
           (!is_in_library(teller->function->location) || has(plan->call_code, variable));
}

/* By how much the values rise each time, with the last that was compiled; or 0. */
static long long steady_step(const Teller *teller, long long *last)
{
    StringList values = list_values(teller->cause, teller->first);
    long long step = 0;
    bool is_steady = values.count >= MANY_REPEATS;
    for (int i = 0; is_steady && i < values.count; i++) {
        char *end = NULL;
        long long value = strtoll(values.items[i], &end, 10);
        is_steady = !*end && value >= 0 && value < INT32_MAX && (i < 2 || value - *last == step);
        step = is_steady ? value - *last : 0;
        *last = is_steady ? value : 0;
    }
    vec_free(&values);
    /* Only a tensor's check says what the new value is. */
    *last += teller->first->actual ? 0 : step;
    return is_steady ? MAX(step, 0) : 0;
}

static int limit_of(const Plan *plan, Releases releases)
{
    return plan->limit ? plan->limit : releases.last < 2 ? FIRST_DEFAULT_LIMIT : DEFAULT_LIMIT;
}

static long compilations_up_to(const Plan *plan)
{
    const char *slash = strrchr(plan->id, '/');
    return slash ? strtol(slash + 1, NULL, 10) % INT32_MAX + 1 : 0;
}

bool frame_is_full(const Plan *latest, Releases releases)
{
    return compilations_up_to(latest) == limit_of(latest, releases);
}

const char *story_forecast(const Teller *teller)
{
    const Plan *latest = teller->cause->latest;
    int limit = limit_of(latest, teller->releases);
    long used = compilations_up_to(latest);
    if (teller->function->limit || used < 1 || used > limit)
        return NULL;
    Buffer text = {0};
    long left = limit - used;
    long long last = 0, step = steady_step(teller, &last);
    buffer_printf(&text, "It has used %ld of its %d compilations%s, so %s will hit the limit", used,
                  limit, latest->limit ? "" : " (by default)",
                  left ? context_printf(teller->context, "%ld more values", left + 1)
                       : "the next new value");
    if (teller->cause->repeats == used - 1) {
        buffer_printf(&text, ": at call %d if each call brings one", limit + 1);
        if (step)
            buffer_printf(&text, " (%lld, at this pace)", last + step * (left + 1));
    }
    buffer_putc(&text, '.');
    return context_take(teller->context, &text);
}

static void tell_other(Teller *teller)
{
    const FailedGuard *first = teller->first;
    bool is_known = first->pattern || first->input;
    tell(teller, "%s%s", is_known ? "" : "a guard failed that irscope cannot put in other words: ",
         plan_source_name(teller->sources, teller->plan, first->message));
    teller->course =
        is_frequent(teller) && first->pattern == PATTERN_METADATA ? COURSE_GROWS : COURSE_UNKNOWN;
}

/* TorchScript has no marks, and its own rule for when a size becomes a symbol. */
static void tell_jit_shape(Teller *teller)
{
    tell(teller, "%s", teller->first->message);
    if (teller->cause->story == RECOMPILE_SIZE)
        vec_push(&teller->finding->fixes,
                 (Fix){"fuse for any size from the start",
                       "torch.jit.set_fusion_strategy([(\"DYNAMIC\", 12)])"});
}

/* The user's own line: where the value was made or used, or else the call that leads to it. */
static void choose_line(Teller *teller)
{
    const Plan *plan = teller->plan;
    Finding *finding = teller->finding;
    const char *inside = teller->first->origin;
    if (source_is_on_stack(teller->first->input) && plan->location)
        finding->line = (UserLine){plan->location, plan_resumed_code(teller->sources, plan)};
    const char *own = finding->line.location;
    inside = is_in_library(own) ? own : inside;
    if ((!own || is_in_library(own)) && plan->call_site)
        finding->line = (UserLine){plan->call_site, plan->call_code};
    /* That one of PyTorch's layers or operators asked is no news. */
    if (is_in_library(inside) && inside != finding->line.location && !has(inside, "nn/modules/") &&
        !has(inside, "nn/functional.py"))
        vec_push(&finding->details,
                 context_printf(teller->context, "It is read in %s, which this line reaches.",
                                words_place(teller->context, inside, "")));
}

void story_tell(Teller *teller)
{
    static Story *const stories[] = {[RECOMPILE_COUNTER] = tell_number,
                                     [RECOMPILE_FLOAT] = tell_number,
                                     [RECOMPILE_RATE] = tell_rate,
                                     [RECOMPILE_FLAG] = tell_flags,
                                     [RECOMPILE_CONSTANT] = tell_constant,
                                     [RECOMPILE_NONE] = tell_none,
                                     [RECOMPILE_TRAINING] = tell_training,
                                     [RECOMPILE_LENGTH] = tell_length,
                                     [RECOMPILE_KEYS] = tell_keys,
                                     [RECOMPILE_ATTRIBUTE] = tell_attribute,
                                     [RECOMPILE_HOOKS] = tell_hooks,
                                     [RECOMPILE_TYPE] = tell_type,
                                     [RECOMPILE_INSTANCE] = tell_instance,
                                     [RECOMPILE_OBJECT] = tell_object,
                                     [RECOMPILE_FREED] = tell_freed,
                                     [RECOMPILE_BACKEND] = tell_backend,
                                     [RECOMPILE_ALIAS] = tell_alias,
                                     [RECOMPILE_MARKS] = tell_marks,
                                     [RECOMPILE_SIZE] = tell_size,
                                     [RECOMPILE_ZERO_OR_ONE] = tell_zero_or_one,
                                     [RECOMPILE_EQUAL_BY_CHANCE] = tell_equal_by_chance,
                                     [RECOMPILE_CONDITION] = tell_condition,
                                     [RECOMPILE_TENSOR] = tell_tensor,
                                     [RECOMPILE_STATE] = tell_state,
                                     [RECOMPILE_OTHER] = tell_other};
    RecompileKind story = teller->cause->story;
    teller->context = teller->log->context;
    teller->plan = teller->cause->changes.items[0].plan;
    teller->first = teller->cause->changes.items[0].guard;
    teller->is_trace = teller->plan->seconds > 0;
    teller->is_jit = !teller->plan->user_function;
    teller->name = plan_source_name(teller->sources, teller->plan, teller->first->input);
    teller->finding->line = (UserLine){teller->first->location, teller->first->code};
    (teller->is_jit && story != RECOMPILE_TENSOR ? tell_jit_shape : stories[story])(teller);
    teller->course = teller->is_jit ? COURSE_UNKNOWN : teller->course;
    choose_line(teller);
    teller->finding->key = guard_kind_key(teller->first->kind);
    teller->finding->raw = teller->first->raw;
    teller->finding->compilation = teller->plan->id;
    teller->finding->message = context_take(teller->context, &teller->text);
}
