/* Recompiling for a container's shape, or for an object's type or identity. */
#include "analysis/explain/recompile/log_teller.h"

static void grow_if_repeated(Teller *teller)
{
    if (teller->cause->repeats > 1 || is_frequent(teller))
        teller->course = COURSE_GROWS;
}

static bool was_empty_once(const Teller *teller)
{
    const FailedGuard *first = teller->first;
    return teller->cause->repeats == 1 && ((first->expected && strcmp(first->expected, "0") == 0) ||
                                           starts_with(first->raw, "not ___dict_contains("));
}

void tell_length(Teller *teller)
{
    static const char *const growths[] = {".append(", ".extend(", ".insert(", " += "};
    bool appends = false;
    for (int i = 0; i < COUNT_OF(growths); i++)
        appends |= code_has(teller, "", growths[i]);
    tell(teller,
         appends ? "this line makes %s longer at each call, and its length is compiled in%s"
                 : "the length of %s changes, and is compiled in even under dynamic=True%s",
         teller->name, values_of(teller, teller->first));
    grow_if_repeated(teller);
    if (appends) {
        teller->course = COURSE_GROWS;
        advise(teller, ADVICE_APPEND_OUTSIDE, NULL);
    } else if (was_empty_once(teller)) {
        expect(teller, COURSE_SEEMS_OVER, "as %s is empty at first", teller->name);
    } else if (is_in_reach(teller) && !teller->plan->is_resumed && !strchr(teller->name, '.')) {
        advise(teller, ADVICE_STACK,
               context_printf(teller->context, "%s = torch.stack(%s)", teller->name, teller->name));
    }
}

void tell_keys(Teller *teller)
{
    const char *code = teller->first->code;
    if (teller->cause->repeats > 1 && code && starts_with(code, teller->name) &&
        code[strlen(teller->name)] == '[' && has(code, "] = ")) {
        tell(teller, "this line adds to %s, and each set of keys compiles", teller->name);
        teller->course = COURSE_GROWS;
        advise(teller, ADVICE_APPEND_OUTSIDE, NULL);
        return;
    }
    if (starts_with(teller->first->raw, "KeyError"))
        tell(teller, "%s is missing from some calls, and each set of keys compiles", teller->name);
    else if (strcmp(teller->name, "kwargs") == 0)
        tell(teller, "it is called with other keyword arguments, and each set of them compiles");
    else
        tell(teller, "%s has other keys from call to call, and each set of keys compiles",
             teller->name);
    teller->course = is_frequent(teller) ? COURSE_GROWS : COURSE_UNKNOWN;
    if (was_empty_once(teller))
        expect(teller, COURSE_SEEMS_OVER, "as %s is not yet filled at first", teller->name);
    else
        advise(teller, ADVICE_SAME_KEYS, NULL);
}

void tell_attribute(Teller *teller)
{
    const FailedGuard *first = teller->first;
    if (first->expected)
        tell(teller, "%s has an attribute in some calls and not in others%s", teller->name,
             teller->cause->repeats > 1
                 ? values_of(teller, first)
                 : context_printf(teller->context, " (%s)", first->expected));
    else
        tell(teller, "%s exists in some calls and not in others", teller->name);
    if (teller->cause->repeats == 1 && first->expected && starts_with(first->raw, "not "))
        expect(teller, COURSE_SEEMS_OVER, "as %s lacks the attribute %s at first", teller->name,
               first->expected);
    advise(teller, ADVICE_SET_ATTRIBUTES, NULL);
}

void tell_hooks(Teller *teller)
{
    tell(teller, "a hook was added or removed between calls, in %s", teller->name);
    teller->course = is_frequent(teller) ? COURSE_GROWS : COURSE_UNKNOWN;
    advise(teller, ADVICE_SET_ONCE, NULL);
}

static long long class_id(const FailedGuard *guard)
{
    const char *end = strstr(guard->raw, "), type="), *start = end;
    while (start && start > guard->raw && is_digit(start[-1]))
        start--;
    return start ? strtoll(start, NULL, 10) : 0;
}

/* Whether the cache has classes that differ, and yet have one name. */
static bool has_namesakes(const Teller *teller)
{
    const char *name = teller->first->expected;
    FOR_EACH (change, &teller->cause->changes) {
        const FailedGuard *guard = change->guard;
        if (name && guard->expected == name && class_id(guard) != class_id(teller->first))
            return true;
    }
    return false;
}

void tell_type(Teller *teller)
{
    const char *type = teller->first->expected, *values = values_of(teller, teller->first);
    if (has_namesakes(teller) || (has(type, "<locals>") && teller->cause->changes.count == 1)) {
        Slice name = slice_of(type);
        text_take(&name, "__main__.");
        tell(teller, "%s is of %s class each time, though of one name: %s is defined anew for each",
             teller->name, teller->cause->changes.count > 1 ? "another" : "what may be another",
             name.start);
        teller->course = COURSE_GROWS;
        advise(teller, ADVICE_ONE_CLASS, NULL);
    } else if (strcmp(teller->name, "self") == 0) {
        tell(teller, "several classes share this method, and each compiles%s", values);
        expect(teller, COURSE_BOUNDED, "as each class that shares it has a graph%s", values);
    } else {
        tell(teller, "%s changes its type%s", teller->name, values);
        advise(teller, ADVICE_SAME_TYPE, NULL);
    }
}

void tell_instance(Teller *teller)
{
    tell(teller, "%s is another object each time, and each instance compiles", teller->name);
    if (teller->releases.first < 5)
        tell(teller, "; from PyTorch 2.5, modules that are alike share a graph");
    expect(teller, COURSE_BOUNDED, "as each instance has a graph (%s)", teller->name);
}

void tell_object(Teller *teller)
{
    const FailedGuard *first = teller->first;
    bool is_function = has(first->raw, "function") || has(first->input, ".__code__");
    /* Early releases check a flag or None by its identity too, and do not say which it was. */
    bool may_be_flag = !is_function && !has(first->raw, "type=<") && teller->releases.first < 7;
    tell(teller, "%s is another %s from call to call, and each one compiles", teller->name,
         is_function   ? "function"
         : may_be_flag ? "object (or flag, or None)"
                       : "object");
    teller->course = is_frequent(teller) ? COURSE_GROWS : COURSE_UNKNOWN;
    advise(teller, ADVICE_OBJECT_OUTSIDE, NULL);
}

/* Its entries are dead, and so only the limit on a frame's compilations in all can stop it. */
void tell_freed(Teller *teller)
{
    tell(teller, "%s was freed, and the graph that was compiled for it went with it",
         teller->first->input ? teller->name : "an object");
    advise(teller, ADVICE_MAKE_ONCE, NULL);
}

void tell_backend(Teller *teller)
{
    tell(teller, "torch.compile is given another backend or other options, and each compiles");
    grow_if_repeated(teller);
    advise(teller, ADVICE_COMPILE_ONCE, NULL);
}

void tell_alias(Teller *teller)
{
    const FailedGuard *first = teller->first;
    if (first->expected)
        tell(teller, "%s and %s were one object when it compiled, and now are two", teller->name,
             plan_source_name(teller->sources, teller->plan, first->expected));
    else if (first->input)
        tell(teller, "it was compiled for distinct tensors, and now one is passed twice: %s",
             teller->name);
    else
        tell(teller, "%s", first->message);
    advise(teller, ADVICE_DISTINCT, NULL);
}
