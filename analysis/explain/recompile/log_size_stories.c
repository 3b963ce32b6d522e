/* Recompiling for a tensor: why a size was a constant, what was asked of it as a symbol, and its
 * other traits. */
#include "analysis/explain/recompile/log_teller.h"

enum { SEARCHED_CHANGES = 8, STRIDES_AFTER_SIZES = 5 };

const char any_size_python[] = "torch.compile(model, dynamic=True)";

static long number_in(const char *text)
{
    return text ? strtol(text, NULL, 10) : -1;
}

/* Whether an entry that was compiled for the size's second value still had it as a constant. */
static bool stayed_constant(const LogCause *cause, const FailedGuard *earlier)
{
    FOR_EACH (change, &cause->changes) {
        const FailedGuard *guard = change->guard;
        if (guard->input == earlier->input && guard->dimension == earlier->dimension &&
            guard->expected == earlier->actual && number_in(earlier->actual) > 1)
            return true;
    }
    return false;
}

/* A trace's record of the line that fixed a size which had become a symbol; or NULL. */
static const LoggedCondition *find_fixing_line(const Teller *teller)
{
    const Log *log = teller->log;
    for (int i = 0; i < MIN(teller->cause->changes.count, SEARCHED_CHANGES); i++) {
        const GuardChange *change = &teller->cause->changes.items[i];
        const FailedGuard *guard = change->guard;
        const char *size = context_printf(teller->context, "%s.size()[%d]",
                                          guard->input ? guard->input : "", guard->dimension);
        const char *entry = guard->plan >= 0 ? log->run.plans.items[guard->plan].id : NULL;
        FOR_EACH (condition, &log->conditions) {
            if (condition->location && condition->text == size &&
                (condition->id == entry || condition->id == change->plan->id))
                return condition;
        }
    }
    return NULL;
}

static bool have_same_sizes(const Tensor *a, const Tensor *b)
{
    for (int i = 0; a->rank == b->rank && i < a->rank; i++) {
        if (a->sizes[i].value != b->sizes[i].value)
            return false;
    }
    return a->rank == b->rank;
}

/* A parameter whose sizes differ between the first change and the entry that it failed; or NULL. */
static const char *find_other_weight(const Teller *teller)
{
    const Log *log = teller->log;
    const char *entry =
        teller->first->plan >= 0 ? log->run.plans.items[teller->first->plan].id : NULL;
    const char *found = has(teller->first->input, "_parameters[") ? teller->first->input : NULL;
    Map before = {0};
    FOR_EACH (input, &log->inputs) {
        if (found || (input->id != entry && input->id != teller->plan->id) ||
            !has(input->source, "_parameters["))
            continue;
        MapEntry *known = map_insert(&before, input->source, strlen(input->source));
        if (known->pointer && !have_same_sizes(known->pointer, input->datum.tensor))
            found = input->source;
        known->pointer = input->datum.tensor;
    }
    map_free(&before);
    return found;
}

/* Blocks of one class share their code, and with it one limit. */
static bool tell_if_widths(Teller *teller)
{
    const char *weight = find_other_weight(teller);
    if (!weight)
        return false;
    weight = plan_source_name(teller->sources, teller->plan, weight);
    tell(teller,
         "its instances have weights of different sizes (%s), and each size needs its own graph",
         weight);
    expect(teller, COURSE_BOUNDED, "as each size of the weight %s has a graph", weight);
    return true;
}

static bool is_module_state(const Teller *teller)
{
    return has(teller->first->input, "_buffers[") ||
           has(teller->first->raw, "force_parameter_static_shapes") ||
           has(teller->first->raw, "force_nn_module_property_static_shapes");
}

static void tell_why_constant(Teller *teller, bool stays_constant, const LoggedCondition *fixing)
{
    teller->course = COURSE_GROWS;
    if (is_module_state(teller)) {
        tell(teller, ": the sizes of a module's tensors are compiled in, even under dynamic=True");
        advise(teller, ADVICE_MODULE_SIZES,
               "torch._dynamo.config.force_parameter_static_shapes = False\n"
               "torch._dynamo.config.force_nn_module_property_static_shapes = False");
    } else if (teller->plan->dynamic == NO) {
        tell(teller, ": under dynamic=False each size is compiled in");
        advise(teller, ADVICE_NOT_STATIC, any_size_python);
    } else if (teller->releases.last == 0) {
        tell(teller, ": PyTorch 2.0 compiles every size in, unless it is told not to");
        advise(teller, ADVICE_DYNAMIC, any_size_python);
    } else if (fixing) {
        teller->finding->line = (UserLine){fixing->location, fixing->code};
        tell(teller, ": this line needs its value, so it is compiled in even under dynamic=True");
        advise(teller, ADVICE_WITHOUT_LOOP, NULL);
    } else {
        tell(teller,
             ": %s compiled in each time. Either dynamic=False is set, or a line needs its value, "
             "as a loop over it or a weight of that size does",
             stays_constant ? "it is" : "it may be");
        if (!teller->is_trace) {
            vec_push(&teller->finding->details,
                     "A trace tells these apart: irwhy -- python your_script.py");
            advise(teller, ADVICE_NOT_STATIC, NULL);
        }
        /* Sizes of weights are few, and for those the limit is to be raised. */
        teller->course = teller->function->limit ? COURSE_UNKNOWN : COURSE_GROWS;
        advise(teller, ADVICE_PAD, NULL);
    }
}

/* It is a constant until it has changed once, and then a symbol for all sizes but 0 and 1. */
static void tell_first_change(Teller *teller, const char *marks)
{
    bool has_small = false;
    FOR_EACH (change, &teller->cause->changes)
        has_small |= number_in(change->guard->expected) < 2 || number_in(change->guard->actual) < 2;
    bool ends_small = number_in(vec_last(&teller->cause->changes).guard->actual) < 2;
    if (teller->cause->repeats < MANY_REPEATS)
        expect(teller,
               ends_small         ? COURSE_BOUNDED
               : teller->is_trace ? COURSE_OVER
                                  : COURSE_SEEMS_OVER,
               "as %s", buffer_text(&teller->text));
    teller->is_warm_up = true;
    tell(teller, ": a size is compiled in until it has changed once");
    if (has_small && teller->cause->repeats < MANY_REPEATS)
        return; /* those sizes have their own graphs whatever is marked */
    bool is_single =
        teller->cause->repeats == 1 && !teller->plan->is_resumed && is_in_reach(teller);
    if (!is_single || !advise(teller, ADVICE_MARK, marks))
        advise(teller, ADVICE_DYNAMIC, any_size_python);
}

void tell_size(Teller *teller)
{
    if (tell_if_widths(teller))
        return;
    uint64_t told = 0;
    bool stays_constant = false;
    FOR_EACH (change, &teller->cause->changes) {
        const FailedGuard *guard = change->guard;
        uint64_t bit = (uint64_t)1 << (guard->dimension & (RANK_LIMIT - 1));
        if (told & bit || guard->input != teller->first->input)
            continue;
        tell(teller, told ? ", and so does %s.size(%d)%s" : "%s.size(%d) changes%s", teller->name,
             guard->dimension, values_of(teller, guard));
        stays_constant |= stayed_constant(teller->cause, guard);
        told |= bit;
    }
    const LoggedCondition *fixing = find_fixing_line(teller);
    /* A bare warning has one reason, however often that recurred. */
    if (stays_constant || fixing || is_module_state(teller) || teller->plan->dynamic == NO ||
        (teller->plan->refused && teller->cause->cost.uncompiled))
        tell_why_constant(teller, stays_constant, fixing);
    else
        tell_first_change(teller,
                          context_printf(teller->context, "torch._dynamo.mark_dynamic(%s, %d)",
                                         teller->name, teller->first->dimension));
}

void tell_zero_or_one(Teller *teller)
{
    const FailedGuard *first = teller->first;
    const char *size = first->dimension < 0 ? teller->name
                                            : context_printf(teller->context, "%s.size(%d)",
                                                             teller->name, first->dimension);
    tell(teller, "%s fell to 0 or 1, which a symbolic size never stands for", size);
    if (!is_frequent(teller))
        expect(teller, COURSE_OVER, "as %s fell to 1 or 0, which has a graph of its own", size);
}

static const char *condition_of(const Teller *teller)
{
    const FailedGuard *first = teller->first;
    return plan_source_name(teller->sources, teller->plan,
                            first->expected ? first->expected : first->message);
}

void tell_equal_by_chance(Teller *teller)
{
    tell(teller, "two sizes were equal by chance, and so shared a symbol: %s",
         condition_of(teller));
    advise(teller, ADVICE_NO_DUCK, "torch.fx.experimental._config.use_duck_shape = False");
}

void tell_condition(Teller *teller)
{
    if (tell_if_widths(teller))
        return;
    const char *condition = condition_of(teller), *equals = strstr(condition, " == ");
    bool is_on_sizes = has(condition, ".size(") || has(condition, ".stride(") ||
                       has(condition, ".storage_offset(");
    /* An inequality or a remainder has two sides. An equation has as many as there are values. */
    bool has_two_sides = !equals || has(condition, " % ");
    if (teller->first->pattern == PATTERN_SPECIALISED)
        tell(teller, "a line needs the value of a symbol, so each value is compiled in: %s",
             condition);
    else
        tell(teller, "a condition on %s no longer holds: %s", is_on_sizes ? "sizes" : teller->name,
             condition);
    if (is_on_sizes && starts_with(condition, "2 <= ") && has(condition, ") <= "))
        tell(teller, ". The size passed the upper bound, unless it fell to 0 or 1");
    if (has_two_sides && !is_frequent(teller)) {
        expect(teller, COURSE_BOUNDED, "as each side of a condition has a graph: %s", condition);
        return;
    }
    teller->course =
        teller->cause->repeats > 1 || is_frequent(teller) ? COURSE_GROWS : COURSE_UNKNOWN;
    if (is_on_sizes && has(teller->first->code, "range("))
        advise(teller, ADVICE_WITHOUT_LOOP, NULL);
    else
        advise(teller, is_on_sizes ? ADVICE_PAD : ADVICE_FEW_VALUES, NULL);
}

void tell_marks(Teller *teller)
{
    tell(teller, "a tensor has other marks than before, such as those of mark_dynamic");
    advise(teller, ADVICE_SAME_MARKS, NULL);
}

/* In a transpose or another memory format, some stride of 1 moves. Otherwise the order of the
 * dimensions is as it was, and some size has changed. */
static bool only_strides_stretch(const LogCause *cause)
{
    FOR_EACH (change, &cause->changes) {
        const FailedGuard *guard = change->guard;
        if (guard->kind != GUARD_STRIDE || number_in(guard->expected) < 2 ||
            number_in(guard->actual) < 2)
            return false;
    }
    return true;
}

static void tell_stretched(Teller *teller)
{
    const char *name = teller->name;
    tell(teller, "%s.stride(%d) changes%s", name, teller->first->dimension,
         values_of(teller, teller->first));
    teller->course = is_frequent(teller) ? COURSE_GROWS : COURSE_UNKNOWN;
    /* Early releases check a dimension's stride before the next dimension's size. */
    if (teller->releases.last < STRIDES_AFTER_SIZES) {
        tell(teller, ": most likely a later size changes, which this release reports as a stride");
        advise(teller, ADVICE_DYNAMIC, any_size_python);
        advise(teller, ADVICE_PAD, NULL);
        return;
    }
    tell(teller, ", as in a slice of a tensor whose size changes, or another memory format");
    if (teller->releases.first < STRIDES_AFTER_SIZES && has(teller->first->raw, "L['")) {
        tell(teller, ". Before PyTorch 2.5, a change in a later size is reported so too");
        advise(teller, ADVICE_DYNAMIC, any_size_python);
    }
    teller->is_warm_up = !is_in_reach(teller);
    if (is_in_reach(teller))
        advise(teller, ADVICE_FRESH_COPY,
               context_printf(teller->context,
                              "%s = %s.clone(memory_format=torch.contiguous_format)", name, name));
    else if (teller->plan->caller && !is_frequent(teller))
        expect(teller, COURSE_BOUNDED, "as the library passes %s in another layout", name);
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

void tell_tensor(Teller *teller)
{
    if (!teller->is_jit && only_strides_stretch(teller->cause)) {
        tell_stretched(teller);
        return;
    }
    unsigned told = 0;
    Buffer calls = {0};
    tell(teller, "%s also arrives", teller->name);
    FOR_EACH (change, &teller->cause->changes) {
        if (!(told >> change->guard->kind & 1))
            tell(teller, "%s %s", told ? ";" : "", tensor_trait(teller, change->guard, &calls));
        told |= 1U << change->guard->kind;
    }
    const char *python =
        calls.length && is_in_reach(teller)
            ? context_printf(teller->context, "%s = %s%s", teller->name, teller->name, calls.data)
            : NULL;
    buffer_free(&calls);
    /* To detach a block's input would stop the layers before it from learning. */
    if (told == 1U << GUARD_REQUIRES_GRAD && !is_frequent(teller))
        expect(teller, COURSE_OVER, "as %s arrives with and without requires_grad", teller->name);
    else if (python || !(teller->is_jit || teller->plan->caller))
        advise(teller, told == 1U << GUARD_STRIDE ? ADVICE_CONTIGUOUS : ADVICE_ONE_FORM, python);
    if (told >> GUARD_REQUIRES_GRAD & 1 && python && teller->finding->fixes.count)
        vec_push(&teller->finding->details,
                 "Leave detach() out if gradients must flow through it.");
}
