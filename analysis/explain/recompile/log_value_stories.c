/* Recompiling for a Python value that was compiled in, or for a global mode. */
#include "analysis/explain/recompile/log_teller.h"

enum { SHOWN_FLAGS = 3 };

static const char *kind_of_number(const Teller *teller)
{
    return teller->cause->story == RECOMPILE_FLOAT ? "float" : "int";
}

static bool is_of_module(const Teller *teller)
{
    const char *input = teller->first->input;
    if (has(teller->first->raw, "allow_unspec_int_on_nn_module") || has(input, "._modules["))
        return true;
    /* Recent releases say so themselves, of an int. */
    bool would_say = teller->first->entry_function && teller->cause->story == RECOMPILE_COUNTER;
    return !would_say && starts_with(teller->name, "self.") &&
           !strchr(strrchr(teller->name, '.'), '[');
}

static void advise_tensor(Teller *teller)
{
    const char *name = teller->name, *dot = strrchr(name, '.');
    if (!is_in_reach(teller))
        advise(teller, ADVICE_AS_TENSOR, NULL);
    else if (dot && !strchr(dot, '[') && is_of_module(teller))
        advise(teller, ADVICE_BUFFER,
               context_printf(teller->context, "%.*s.register_buffer(\"%s\", torch.tensor(%s))",
                              (int)(dot - name), name, dot + 1, teller->first->expected));
    else
        advise(teller, ADVICE_AS_TENSOR,
               context_printf(teller->context, "%s = torch.tensor(%s)", name, name));
}

/* The result of the call at which the graph broke. */
static void tell_left_behind(Teller *teller)
{
    const char *code = plan_resumed_code(teller->sources, teller->plan);
    bool is_read =
        has(code, ".item()") || has(code, ".tolist()") || has(code, "float(") || has(code, " int(");
    tell(teller, "%s is a Python %s from %s, and the rest of the function has it compiled in%s",
         teller->name, kind_of_number(teller),
         is_read ? "a tensor"
         : code  ? "a call that breaks the graph"
                 : "a call that breaks the graph, as .item() does",
         values_of(teller, teller->first));
    if (is_read || !code)
        advise(teller, ADVICE_WITHOUT_ITEM, NULL);
    if (!is_read)
        advise(teller, ADVICE_READ_OUTSIDE, NULL);
}

static bool has_settled(const Teller *teller)
{
    return teller->plan->has_open_floats && teller->cause->repeats == 1 && !is_frequent(teller);
}

void tell_rate(Teller *teller)
{
    /* As a symbol that was fixed, it is the end of a condition. */
    const char *value = teller->first->expected, *space = value ? strrchr(value, ' ') : NULL;
    tell(teller, "the learning rate is a Python float that changes, as under a scheduler%s",
         space ? "" : values_of(teller, teller->first));
    teller->course = is_frequent(teller) ? COURSE_GROWS : COURSE_UNKNOWN;
    if (has_settled(teller))
        vec_push(&teller->finding->details, "It became a symbol then, so this happens only once.");
    advise(teller, ADVICE_TENSOR_RATE,
           context_printf(teller->context, "lr=torch.tensor(%s)", space ? space + 1 : value));
}

/* Where a line needs the value, a symbol would be fixed again, and a tensor break the graph. */
static bool tell_if_needed(Teller *teller)
{
    bool is_layer = has(teller->name, ".layer_id") || has(teller->name, ".layer_index");
    bool is_index = is_layer || code_has(teller, "[", "]");
    bool is_count = code_has(teller, "range(", "");
    const FailedGuard *fixed = NULL;
    FOR_EACH (change, &teller->cause->changes)
        fixed = !fixed && change->guard->pattern == PATTERN_SPECIALISED ? change->guard : fixed;
    if (!fixed && !is_count && !(is_index && (is_of_module(teller) || teller->cause->repeats > 1)))
        return false;
    if (fixed) {
        teller->finding->line = (UserLine){fixed->location, fixed->code};
        is_count |= has(fixed->code, "range(");
    }
    tell(teller, "%s is a Python %s that differs from %s%s: %s %s, so each is compiled in",
         teller->name, kind_of_number(teller), is_layer ? "layer to layer" : "call to call",
         values_of(teller, teller->first), teller->finding->line.code ? "this line" : "the code",
         is_count   ? "counts a loop by it"
         : is_index ? "picks an entry by it"
                    : "needs its value");
    teller->course = COURSE_GROWS;
    if ((is_index || is_count) &&
        is_in_library(teller->first->origin ? teller->first->origin : teller->function->location))
        return true; /* the user cannot edit that line */
    advise(teller,
           is_count   ? ADVICE_LOOP_OUTSIDE
           : is_index ? ADVICE_INDEX_OUTSIDE
                      : ADVICE_FEW_VALUES,
           NULL);
    return true;
}

void tell_number(Teller *teller)
{
    const char *input = teller->first->input, *values = values_of(teller, teller->first);
    bool is_int = teller->cause->story == RECOMPILE_COUNTER;
    bool never_symbol =
        teller->plan->dynamic == NO || (is_int && (is_of_module(teller) || has(input, "G['")));
    if (is_frequent(teller) || (never_symbol && teller->cause->repeats > 1))
        teller->course = COURSE_GROWS;
    if (source_is_on_stack(input)) {
        tell_left_behind(teller);
    } else if (!tell_if_needed(teller)) {
        tell(teller, "%s is a Python %s that %s%s", teller->name, kind_of_number(teller),
             teller->course == COURSE_GROWS ? "keeps changing, and each value is compiled in"
                                            : "changed, and was compiled in",
             values);
        if (!is_int || !is_of_module(teller) ||
            !advise(teller, ADVICE_MODULE_INTS,
                    "torch._dynamo.config.allow_unspec_int_on_nn_module = True"))
            advise_tensor(teller);
        bool is_symbol =
            is_int ? !never_symbol && teller->cause->repeats == 1 && teller->releases.last > 1
                   : has_settled(teller);
        if (is_symbol)
            expect(teller, COURSE_SEEMS_OVER, "when the %s %s first changed%s",
                   kind_of_number(teller), teller->name, values);
    }
}

void tell_flags(Teller *teller)
{
    Map seen = {0};
    StringList names = {0};
    FOR_EACH (change, &teller->cause->changes) {
        const char *name = plan_source_name(teller->sources, change->plan, change->guard->input);
        if (!map_insert(&seen, name, strlen(name))->number++)
            vec_push(&names, name);
    }
    for (int i = 0; i < MIN(names.count, SHOWN_FLAGS); i++)
        tell(teller, "%s%s", i == 0 ? "" : i == names.count - 1 ? " and " : ", ", names.items[i]);
    if (names.count > SHOWN_FLAGS)
        tell(teller, " and %d more", names.count - SHOWN_FLAGS);
    if (names.count > 1) {
        tell(teller, " are flags, which are constants to Dynamo: each combination compiles");
        if (is_in_reach(teller))
            advise(teller, ADVICE_SELECT, NULL);
    } else {
        tell(teller, " is a flag, which is a constant to Dynamo: each value compiles");
        if (!is_frequent(teller))
            expect(teller, COURSE_OVER, "for the other value of the flag %s", teller->name);
    }
    map_free(&seen);
    vec_free(&names);
}

/* A line that compares it or looks it up tells a few cases apart; any other computes with it. */
static bool chooses_a_case(const Teller *teller)
{
    static const char *const uses[][2] = {{"", " =="}, {"", " !="},    {"", " in "}, {"== ", ""},
                                          {"[", "]"},  {"match ", ""}, {".get(", ""}};
    for (int i = 0; i < COUNT_OF(uses); i++) {
        if (code_has(teller, uses[i][0], uses[i][1]))
            return true;
    }
    return has(teller->first->code, "getattr(");
}

void tell_constant(Teller *teller)
{
    const char *value = teller->first->expected, *values = values_of(teller, teller->first);
    bool is_string = value && (*value == '\'' || *value == '"');
    tell(teller, "%s is %s constant to Dynamo whatever dynamic= is: each value compiles%s",
         teller->name, is_string ? "a string, which is a" : "a", values);
    if (chooses_a_case(teller)) {
        expect(teller, COURSE_BOUNDED, "as each value of %s has a graph%s", teller->name, values);
        teller->course = is_frequent(teller) ? COURSE_GROWS : COURSE_BOUNDED;
    } else {
        teller->course =
            teller->cause->repeats > 1 || is_frequent(teller) ? COURSE_GROWS : COURSE_UNKNOWN;
        advise(teller, ADVICE_CONSTANT_OUTSIDE, NULL);
    }
}

void tell_none(Teller *teller)
{
    tell(teller, "%s is None in some calls and not in others: each case compiles", teller->name);
    if (!is_frequent(teller))
        expect(teller, COURSE_OVER, "as %s is None in some calls and not in others", teller->name);
}

void tell_training(Teller *teller)
{
    tell(teller, "%s flips: training and evaluation each have their graphs", teller->name);
    if (!is_frequent(teller))
        expect(teller, COURSE_OVER, "as training and eval mode each have a graph");
}

static bool flips_training(const LogFunction *function)
{
    FOR_EACH (cause, &function->causes) {
        if (cause->story == RECOMPILE_TRAINING)
            return true;
    }
    return false;
}

void tell_state(Teller *teller)
{
    static const char *const names[] = {[MODE_GRADIENTS] = "gradients",
                                        [MODE_AUTOCAST] = "autocast",
                                        [MODE_GRADIENTS | MODE_AUTOCAST] =
                                            "gradients and autocast"};
    GuardModes modes = guard_modes(teller->first);
    if (!modes && teller->first->input) {
        tell(teller, "the global state %s changed between calls", teller->first->input);
        advise(teller, ADVICE_SET_ONCE, NULL);
        return;
    }
    const char *name = modes ? names[modes] : "a global mode, most likely gradients";
    tell(teller, "it is called both with and without %s, and each compiles", name);
    if (!is_frequent(teller))
        expect(teller, modes == MODE_GRADIENTS ? COURSE_OVER : COURSE_SEEMS_OVER,
               "to run both with and without %s%s", name,
               modes == MODE_GRADIENTS ? ", as training and evaluation do" : "");
    if (modes == MODE_AUTOCAST)
        advise(teller, ADVICE_AUTOCAST, NULL);
    /* Where no_grad and eval mode always come together, only the first shows. */
    if (modes == MODE_GRADIENTS && flips_training(teller->function))
        advise(teller, ADVICE_NO_GRAD, NULL);
}
