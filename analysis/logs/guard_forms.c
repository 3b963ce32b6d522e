/* The reasons that are known by fixed words, from PyTorch 2.0 on. */
#include "analysis/logs/guard_reason.h"

/* What no input is to blame for. The words may stand anywhere in the reason. */
static const struct {
    const char *words, *name;
} states[] = {
    {"___check_global_state(", NULL},
    {"___is_grad_enabled(", "grad_mode"},
    {"___are_deterministic_algorithms_enabled(", "deterministic_algorithms"},
    {"___is_torch_function_enabled(", "torch_function"},
    {"___check_torch_function_mode_stack(", "torch_function_mode"},
    {"utils_device.CURRENT_DEVICE", "default_device"},
    {"forward_ad._current_level", "forward_ad_level"},
    {"compare_functorch_state(", "functorch_stack"},
    {"top_saved_tensors_hooks", "saved_tensors_hooks"},
    {"._get_current_annotation(", "fx_annotation"},
    {"___get_current_stream(", "current_stream"},
    {".raw_repr() == ", "dispatch_keys"},
    {"___compile_config_hash(", "torch._dynamo.config"},
};

/* Those that name no input in a way that can be read. */
static const struct {
    const char *words;
    GuardKind kind;
    GuardPattern pattern;
    const char *message;
} bare_forms[] = {
    {"BACKEND_MATCH", GUARD_IDENTITY, PATTERN_BACKEND, "the backend is another object"},
    {"current_backend(", GUARD_IDENTITY, PATTERN_BACKEND, "the backend is another object"},
    {"___guarded_code.valid", GUARD_IDENTITY, PATTERN_FREED, "an object was freed"},
    {"dynamo_dim_marking", GUARD_VALUE, PATTERN_MARKS, "a tensor's marks changed"},
    {"_dynamo_dynamic_", GUARD_VALUE, PATTERN_MARKS, "a tensor's marks changed"},
    {"_dynamo_weak_dynamic_", GUARD_VALUE, PATTERN_MARKS, "a tensor's marks changed"},
    {"_dynamo_static_indices", GUARD_VALUE, PATTERN_MARKS, "a tensor's marks changed"},
    {"_dynamo_shape_ids", GUARD_VALUE, PATTERN_MARKS, "a tensor's marks changed"},
    {"_dynamo_unbacked_", GUARD_VALUE, PATTERN_MARKS, "a tensor's marks changed"},
    {"_dynamo_strict_unbacked_", GUARD_VALUE, PATTERN_MARKS, "a tensor's marks changed"},
    {"___check_metadata_", GUARD_VALUE, PATTERN_METADATA,
     "the metadata of a tensor subclass changed"},
    {"__dtensor_spec_", GUARD_VALUE, PATTERN_METADATA,
     "a DTensor's mesh, placements or shape changed"},
    {"___check_opaque_guard_fn_", GUARD_VALUE, PATTERN_METADATA,
     "the guarded values of an opaque object changed"},
    {"check_overlapping(", GUARD_IDENTITY, PATTERN_ALIAS, "inputs share memory in another way"},
    {"Unexpected recompilation", GUARD_OTHER, PATTERN_UNEXPLAINED,
     "a guard failed, and passed when PyTorch checked it again"},
    {"Unable to find recompilation reasons", GUARD_OTHER, PATTERN_UNEXPLAINED,
     "the log gives no reason"},
    {"___check_tensors(", GUARD_OTHER, PATTERN_UNEXPLAINED,
     "a tensor changed, and the log does not say which"},
};

/* Those that name their input between fixed words. A "not " may come first. */
static const struct Form {
    const char *start, *end;
    GuardKind kind;
    GuardPattern pattern;
    const char *before, *after; /* the input, in the message */
} forms[] = {
    {"___check_obj_id(", ", ", GUARD_IDENTITY, 0, "", " is another object"},
    {"__check_obj_id(", ", ", GUARD_IDENTITY, 0, "", " is another object"},
    {"___check_function_code(", ", ", GUARD_IDENTITY, 0, "", " is another function"},
    {"___check_native_method(", ", ", GUARD_IDENTITY, 0, "", " is another function"},
    {"CodeGuardAccessor: Not a function on ", ".__code__", GUARD_IDENTITY, 0, "",
     " is no longer a Python function"},
    {"Cache line invalidated because ", " got deallocated", GUARD_IDENTITY, PATTERN_FREED, "",
     " was freed"},
    {"Weakref_GetRef failed ", "\n", GUARD_IDENTITY, PATTERN_FREED, "", " was freed"},
    {"Duplicate tensors found: ", "\n", GUARD_IDENTITY, PATTERN_ALIAS,
     "one tensor is passed twice: ", ""},

    {"___check_type_id(", ", ", GUARD_TYPE},
    {"___check_fake_script_type(", ", ", GUARD_TYPE},
    {"expected type of '", "' to be", GUARD_TYPE},
    {"TYPE_MISMATCH(", ")", GUARD_TYPE},
    {"torch._C._is_fake_tensor(", ")", GUARD_TYPE},
    {"Not a callable obj ", "\n", GUARD_TYPE},
    {"Not a weakref obj ", "\n", GUARD_TYPE},
    {"Not a weakref ", "\n", GUARD_TYPE},
    {"null type dict on ", "\n", GUARD_TYPE},

    {"___tuple_iterator_len(", ") == ", GUARD_LENGTH, 0, "the length of ", " changed"},
    {"___list_reverseiterator_len(", ") == ", GUARD_LENGTH, 0, "the length of ", " changed"},
    {"IndexError on ", "\n", GUARD_LENGTH, 0, "", " no longer exists"},

    {"(type(", ") is ", GUARD_VALUE, PATTERN_METADATA, "", " is no longer NaN"},
    {"__math_isnan(", ")", GUARD_VALUE, PATTERN_METADATA, "", " is no longer NaN"},
    {"math.isnan(", ")", GUARD_VALUE, PATTERN_METADATA, "whether ", " is NaN changed"},
    {"___normalize_range_iter(", ") == ", GUARD_VALUE, PATTERN_METADATA, "the iterator ",
     " is at another place"},
    {"___normalize_count_iter(", ") == ", GUARD_VALUE, PATTERN_METADATA, "the iterator ",
     " is at another place"},
    {"___cow_tensor_matches(", ", ", GUARD_VALUE, PATTERN_METADATA, "whether ",
     " is copied on write changed"},
    {"___has_no_tangent(", ")", GUARD_VALUE, PATTERN_METADATA, "", " now has a forward-AD tangent"},

    {"___dict_version(", ") == ", GUARD_VALUE, PATTERN_KEYS, "the dict ", " was changed"},
    {"list(dict.keys(", "))", GUARD_VALUE, PATTERN_KEYS, "the keys of ", " changed"},
    {"___check_order(", ")", GUARD_VALUE, PATTERN_KEYS, "the keys of ", " changed"},
    {"___ordered_dict_order(", ")", GUARD_VALUE, PATTERN_KEYS, "the keys of ", " changed"},
    {"___key_to_id(", ")", GUARD_VALUE, PATTERN_KEYS, "the keys of ", " changed"},
    {"___dict_param_key_ids(", ")", GUARD_VALUE, PATTERN_KEYS, "the keys of ", " changed"},
    {"___dict_const_keys(", ")", GUARD_VALUE, PATTERN_KEYS, "the keys of ", " changed"},
    {"list(", ".keys())", GUARD_VALUE, PATTERN_KEYS, "the keys of ", " changed"},
    {"set(", ".keys())", GUARD_VALUE, PATTERN_KEYS, "the keys of ", " changed"},
    {"str(", ".keys())", GUARD_VALUE, PATTERN_KEYS, "the keys of ", " changed"},
    {"set.__contains__(", ", ", GUARD_VALUE, PATTERN_KEYS, "the members of ", " changed"},
    {"KeyError on ", "\n", GUARD_VALUE, PATTERN_KEYS, "", " no longer exists"},

    {"hasattr(", ", ", GUARD_VALUE, PATTERN_ATTRIBUTE, "the attributes of ", " changed"},
    {"getattr failed on source ", "\n", GUARD_VALUE, PATTERN_ATTRIBUTE, "", " no longer exists"},
};

/* A string that is being compared may hold any words. */
static bool has_words(Slice text, const char *words)
{
    const char *at = slice_find(text, words), *equals = python_find_outside(text, " == '");
    return at && (!equals || at < equals);
}

static bool read_state(Reading *reading)
{
    FailedGuard *guard = &reading->guard;
    Slice text = reading->condition;
    int i = 0;
    if (text_take(&text, "GLOBAL_STATE changed:")) {
        guard->input = reading_keep(reading, text);
    } else {
        while (i < COUNT_OF(states) && !has_words(text, states[i].words))
            i++;
        if (i == COUNT_OF(states))
            return false;
        guard->input = states[i].name ? context_string(reading->context, states[i].name) : NULL;
    }
    guard->kind = GUARD_GLOBAL_STATE;
    guard->message = context_printf(reading->context, "%s changed",
                                    text_or(guard->input, "a global mode such as grad mode"));
    return true;
}

static bool read_bare_form(Reading *reading)
{
    FailedGuard *guard = &reading->guard;
    if (!reading->condition.length) {
        guard->pattern = PATTERN_UNEXPLAINED;
        guard->message = "the log gives no reason";
        return true;
    }
    for (int i = 0; i < COUNT_OF(bare_forms); i++) {
        if (!has_words(reading->condition, bare_forms[i].words))
            continue;
        guard->kind = bare_forms[i].kind;
        guard->pattern = bare_forms[i].pattern;
        guard->message = bare_forms[i].message;
        if (guard->pattern == PATTERN_BACKEND)
            guard->input = context_string(reading->context, "backend");
        return true;
    }
    return false;
}

/* ___dict_contains('key', d). In an object's own dict, the key is an attribute. */
static bool read_membership(Reading *reading, Slice text)
{
    FailedGuard *guard = &reading->guard;
    const char *comma =
        text_take(&text, "___dict_contains(") ? python_find_outside(text, ", ") : NULL;
    if (!comma)
        return false;
    Slice dict = slice_between(comma + 2, slice_end(text));
    dict.length -= dict.length > 0;
    Slice owner = text_between(dict, "", ".__dict__");
    bool is_attribute = owner.length + strlen(".__dict__") == dict.length;
    guard->kind = GUARD_VALUE;
    guard->pattern = is_attribute ? PATTERN_ATTRIBUTE : PATTERN_KEYS;
    guard->input = reading_keep(reading, is_attribute ? owner : dict);
    guard->expected = reading_keep(reading, slice_between(text.start, comma));
    reading_say(reading, is_attribute ? "the attributes of " : "the keys of ", " changed");
    return true;
}

static void read_types(Reading *reading, Slice text)
{
    FailedGuard *guard = &reading->guard;
    guard->expected = reading_keep(reading, text_between(text, "type=<class '", "'"));
    guard->actual = reading_keep(reading, text_between(text, "found <class '", "'"));
    if (guard->actual && !guard->expected)
        guard->expected =
            text_or(reading_keep(reading, text_between(text, "to be <class '", "'")), "a tensor");
    reading_describe_change(reading, "type(", ")");
}

static bool read_form(Reading *reading, const struct Form *form, Slice text)
{
    FailedGuard *guard = &reading->guard;
    if (!text_take(&text, form->start) ||
        (*form->end == '.' && form->pattern && !slice_find(text, form->end)))
        return false;
    const char *end = python_find_outside(text, form->end);
    Slice input = end ? slice_between(text.start, end) : text_between(text, "", form->end);
    guard->kind = form->kind;
    guard->pattern = form->pattern;
    guard->input = reading_keep(reading, input);
    if (form->kind == GUARD_TYPE)
        read_types(reading, text);
    else
        reading_say(reading, form->before, form->after);
    if (form->pattern == PATTERN_ATTRIBUTE && end)
        guard->expected =
            reading_keep(reading, text_between(slice_between(end, slice_end(text)), ", ", ")"));
    return true;
}

bool reading_take_form(Reading *reading)
{
    Slice text = reading->condition;
    text_take(&text, "not ");
    if (read_state(reading) || read_bare_form(reading) || read_membership(reading, text))
        return true;
    for (int i = 0; i < COUNT_OF(forms); i++) {
        if (read_form(reading, &forms[i], text))
            return true;
    }
    return false;
}
