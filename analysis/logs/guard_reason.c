#include "analysis/logs/guard_reason.h"

#include "analysis/logs/frame_names.h"

static const char *or_else(const char *text, const char *otherwise)
{
    return text ? text : otherwise;
}

static void say(Reading *reading, const char *before, const char *after)
{
    reading->guard.message = context_printf(reading->context, "%s%s%s", before,
                                            or_else(reading->guard.input, "an input"), after);
}

void reading_describe_change(Reading *reading, const char *before, const char *after)
{
    const char *expected = reading->guard.expected, *actual = reading->guard.actual;
    Context *context = reading->context;
    say(reading, before,
        !expected ? context_printf(context, "%s changed", after)
        : actual  ? context_printf(context, "%s is %s, not %s", after, actual, expected)
                  : context_printf(context, "%s is no longer %s", after, expected));
}

/* Dispatch keys stand for a tensor's device, and for the modes that were on. */
static void read_dispatch_keys(Reading *reading)
{
    static const char *const modes[][2] = {{"Autocast", "autocast"},
                                           {"Autograd", "inference_mode"}};
    FailedGuard *guard = &reading->guard;
    Slice old = text_between(reading->condition, "expected DispatchKeySet(", ")");
    Slice new = text_between(reading->condition, "actual DispatchKeySet(", ")");
    guard->expected = reading_keep(reading, text_between(old, "", ","));
    guard->actual = reading_keep(reading, text_between(new, "", ","));
    if (guard->expected && guard->actual && guard->expected != guard->actual) {
        guard->kind = GUARD_DEVICE;
        reading_describe_change(reading, "", ".device");
        return;
    }
    guard->expected = guard->actual = NULL;
    say(reading, "the dispatch keys of ", " changed");
    for (int i = 0; old.length && new.length &&i < COUNT_OF(modes); i++) {
        if (!slice_find(old, modes[i][0]) != !slice_find(new, modes[i][0])) {
            guard->kind = GUARD_GLOBAL_STATE;
            guard->input = context_string(reading->context, modes[i][1]);
            say(reading, "", " changed");
        }
    }
}

/* tensor 'x' size mismatch at index 1. expected 48, actual 80 */
static bool read_tensor_check(Reading *reading)
{
    static const struct {
        const char *mark, *member;
        GuardKind kind;
    } checks[] = {{"' size mismatch", "size", GUARD_SIZE},
                  {"' stride mismatch", "stride", GUARD_STRIDE},
                  {"' strides mismatch", "stride", GUARD_STRIDE},
                  {"' rank mismatch", "ndim", GUARD_RANK},
                  {"' dtype mismatch", "dtype", GUARD_DTYPE},
                  {"' requires_grad mismatch", "requires_grad", GUARD_REQUIRES_GRAD},
                  {"' Tensor device index mismatch", "device.index", GUARD_DEVICE},
                  {"' dispatch key set mismatch", NULL, GUARD_OTHER}};
    FailedGuard *guard = &reading->guard;
    Slice text = reading->condition;
    int i = text_take(&text, "tensor '") ? 0 : COUNT_OF(checks);
    while (i < COUNT_OF(checks) && !slice_find(text, checks[i].mark))
        i++;
    if (i == COUNT_OF(checks))
        return false;
    guard->kind = checks[i].kind;
    guard->input = reading_keep(reading, text_between(text, "", checks[i].mark));
    if (!checks[i].member) {
        read_dispatch_keys(reading);
        return true;
    }
    text = text_between(text, checks[i].mark, "\n");
    guard->dimension = text_take(&text, " at index ") ? text_take_number(&text) : -1;
    const char *before = guard->kind == GUARD_DEVICE ? "index to be " : "expected ";
    Slice expected = text_between(text, before, ",");
    guard->expected = reading_keep(reading, text_between(expected, "", "."));
    guard->actual =
        reading_keep(reading, text_between(text_between(text, "actual ", "."), "", " "));
    if (text_take(&expected, "requires_grad=") && expected.length) {
        guard->expected = *expected.start == '1' ? "True" : "False";
        guard->actual = *expected.start == '1' ? "False" : "True";
    }
    reading_describe_change(reading, "",
                            context_printf(reading->context,
                                           guard->dimension >= 0 ? ".%s(%d)" : ".%s",
                                           checks[i].member, guard->dimension));
    return true;
}

static bool read_global_state(Reading *reading)
{
    static const char *const states[][2] = {
        {"___check_global_state(", NULL},
        {"___is_grad_enabled(", "grad_mode"},
        {"not ___is_grad_enabled(", "grad_mode"},
        {"___is_torch_function_enabled(", "torch_function"},
        {"___check_torch_function_mode_stack(", "torch_function_mode"},
        {"utils_device.CURRENT_DEVICE", "default_device"},
        {"torch.autograd.forward_ad._current_level", "forward_ad_level"},
        {"torch._functorch.pyfunctorch.compare_functorch_state", "functorch_stack"},
        {"torch._functorch.aot_autograd.utils.top_saved_tensors_hooks", "saved_tensors_hooks"},
        {"GLOBAL_STATE changed:", NULL}};
    Slice text = reading->condition;
    for (int i = 0; i < COUNT_OF(states); i++) {
        if (!text_take(&text, states[i][0]))
            continue;
        const char *name = states[i][1] ? context_string(reading->context, states[i][1]) : NULL;
        reading->guard.kind = GUARD_GLOBAL_STATE;
        reading->guard.input = i == COUNT_OF(states) - 1 ? reading_keep(reading, text) : name;
        reading->guard.message =
            context_printf(reading->context, "%s changed",
                           or_else(reading->guard.input, "a global mode such as grad mode"));
        return true;
    }
    return false;
}

/* Reasons that name their input between fixed words. */
static const struct Form {
    const char *start, *end;
    GuardKind kind;
    const char *before, *after; /* the input, in the message */
} forms[] = {
    {"___check_obj_id(", ", ", GUARD_IDENTITY, "", " is another object"},
    {"__check_obj_id(", ", ", GUARD_IDENTITY, "", " is another object"},
    {"___check_type_id(", ", ", GUARD_TYPE, "the type of ", " changed"},
    {"___check_fake_script_type(", ", ", GUARD_TYPE, "the type of ", " changed"},
    {"expected type of '", "' to be", GUARD_TYPE, "the type of ", " changed"},
    {"Cache line invalidated because ", " got deallocated", GUARD_IDENTITY, "", " was freed"},
    {"CodeGuardAccessor: Not a function on ", ".__code__", GUARD_IDENTITY, "",
     " is no longer a Python function"},
    {"Duplicate tensors found: ", "\n", GUARD_IDENTITY, "one tensor is passed twice: ", ""},
    {"___dict_version(", ") == ", GUARD_OTHER, "the dict ", " was changed"},
    {"list(dict.keys(", "))", GUARD_OTHER, "the keys of ", " changed"},
    {"___tuple_iterator_len(", ") == ", GUARD_LENGTH, "the length of ", " changed"},
    {"(type(", ") is ", GUARD_VALUE, "", " is no longer NaN"},
    {"__math_isnan(", ")", GUARD_VALUE, "", " is no longer NaN"},
    {"hasattr(", ", ", GUARD_OTHER, "the attributes of ", " changed"},
    {"not hasattr(", ", ", GUARD_OTHER, "the attributes of ", " changed"},
    {"getattr failed on source ", "\n", GUARD_OTHER, "", " no longer exists"},
    {"KeyError on ", "\n", GUARD_OTHER, "", " no longer exists"},
    {"IndexError on ", "\n", GUARD_LENGTH, "", " no longer exists"},
};

static bool read_form(Reading *reading)
{
    FailedGuard *guard = &reading->guard;
    Slice text = reading->condition;
    const struct Form *form = forms;
    while (form < forms + COUNT_OF(forms) && !text_take(&text, form->start))
        form++;
    if (form == forms + COUNT_OF(forms))
        return false;
    const char *end = python_find_outside(text, form->end);
    guard->kind = form->kind;
    guard->input = reading_keep(reading, end ? slice_between(text.start, end)
                                             : text_between(text, "", form->end));
    say(reading, form->before, form->after);
    if (form->kind == GUARD_TYPE) {
        guard->expected = reading_keep(reading, text_between(text, "type=<class '", "'"));
        guard->actual = reading_keep(reading, text_between(text, "found <class '", "'"));
        if (guard->actual && !guard->expected)
            guard->expected = "the same kind of tensor";
        reading_describe_change(reading, "type(", ")");
    }
    return true;
}

/* len(xs) == 2, and `not xs` for an empty one. A dict's says len(d) != 2. */
static bool read_length(Reading *reading)
{
    FailedGuard *guard = &reading->guard;
    Slice text = reading->condition;
    const char *close = text_take(&text, "len(") ? python_find_outside(text, ") ") : NULL;
    if (close) {
        guard->expected =
            reading_keep(reading, text_between(slice_between(close, slice_end(text)), "= ", " "));
        text = slice_between(text.start, close);
    } else if (text_take(&text, "not ") && !python_find_outside(text, " ") &&
               !slice_find(text, "_contains")) {
        guard->expected = context_string(reading->context, "0");
    } else {
        return false;
    }
    guard->kind = GUARD_LENGTH;
    guard->input = reading_keep(reading, text);
    reading_describe_change(reading, "len(", ")");
    return true;
}

/* k == 3, mask is None, a is b */
static bool read_comparison(Reading *reading)
{
    FailedGuard *guard = &reading->guard;
    Slice text = reading->condition;
    const char *space = python_find_outside(text, " ");
    Slice right = space ? slice_between(space, slice_end(text)) : (Slice){0};
    bool is = text_take(&right, " is ");
    if (!is && !text_take(&right, " == "))
        return false;
    guard->input = reading_keep(reading, slice_between(text.start, space));
    guard->expected = reading_keep(reading, right);
    guard->kind = is && !slice_is(right, "None") ? GUARD_IDENTITY : GUARD_VALUE;
    if (is && slice_is(right, "not None")) {
        guard->kind = GUARD_VALUE;
        guard->actual = context_string(reading->context, "None");
        say(reading, "", " is now None");
    } else {
        reading_describe_change(reading, "", "");
    }
    return true;
}

static void read_other(Reading *reading)
{
    FailedGuard *guard = &reading->guard;
    Slice text = reading->condition;
    if (!text.length) {
        guard->message = "the log gives no reason";
    } else if (text_take(&text, "BACKEND_MATCH") || slice_find(text, "___check_current_backend(")) {
        guard->kind = GUARD_IDENTITY;
        guard->input = context_string(reading->context, "backend");
        guard->message = "the backend is another object";
    } else if (slice_find(text, "___dict_contains(")) {
        Slice dict = text_between(text, ", ", "\n");
        dict.length -= dict.length > 0;
        guard->input = reading_keep(reading, dict);
        say(reading, "the keys of ", " changed");
    } else {
        guard->message = reading_keep(reading, text_between(text, "", ". "));
    }
}

static const char *find_remarks(Slice line)
{
    static const char *const marks[] = {" # ", " (HINT: ", "; "};
    for (int i = 0; i < COUNT_OF(marks); i++) {
        const char *mark = python_find_outside(line, marks[i]);
        /* PyTorch's own quotes do not always pair. */
        if (!mark && i == 0)
            mark = slice_find(line, "  # ");
        line = mark ? slice_between(line.start, mark) : line;
    }
    return slice_end(line);
}

static void locate(Reading *reading, Slice stack_text)
{
    Stack stack = python_read_stack(reading->context, stack_text);
    StackFrame frame = python_read_comment(reading->context, slice_trim(reading->remarks));
    StackFrame entry = frame_behind_wrappers(reading->context, stack_text);
    reading->guard.entry_function = entry.function;
    reading->guard.entry_location = entry.location;
    reading->guard.origin = stack.innermost.location ? stack.innermost.location : frame.location;
    if (stack.own.location)
        frame = stack.own;
    else if (!frame.location)
        frame = stack.innermost;
    /* A guard that no line of Python asked for names the place in Dynamo that made it. */
    if (frame.location && (frame.code || !strstr(frame.location, "_dynamo/"))) {
        reading->guard.location = frame.location;
        reading->guard.code = frame.code;
    }
}

FailedGuard guard_reason_read(Context *context, Slice text)
{
    Slice line = slice_of("");
    text_take_line(&text, &line);
    line = slice_trim(line);
    Reading reading = {context, {GUARD_OTHER, .plan = -1, .argument = -1, .dimension = -1}};
    reading.guard.raw = or_else(text_keep(context, line), "");
    reading.condition = slice_trim(slice_between(line.start, find_remarks(line)));
    reading.remarks = slice_between(slice_end(reading.condition), slice_end(line));
    if (!read_tensor_check(&reading) && !read_global_state(&reading) && !read_form(&reading) &&
        !read_length(&reading) && !reading_take_condition(&reading) && !read_comparison(&reading))
        read_other(&reading);
    reading.guard.message = or_else(reading.guard.message, reading.guard.raw);
    locate(&reading, text);
    return reading.guard;
}
