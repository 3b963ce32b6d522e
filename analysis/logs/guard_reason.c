#include "analysis/logs/guard_reason.h"

#include "analysis/logs/frame_names.h"

void reading_say(Reading *reading, const char *before, const char *after)
{
    reading->guard.message = context_printf(reading->context, "%s%s%s", before,
                                            text_or(reading->guard.input, "an input"), after);
}

void reading_describe_change(Reading *reading, const char *before, const char *after)
{
    const char *expected = reading->guard.expected, *actual = reading->guard.actual;
    Context *context = reading->context;
    reading_say(reading, before,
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
    reading_say(reading, "the dispatch keys of ", " changed");
    for (int i = 0; old.length && new.length &&i < COUNT_OF(modes); i++) {
        if (!slice_find(old, modes[i][0]) != !slice_find(new, modes[i][0])) {
            guard->kind = GUARD_GLOBAL_STATE;
            guard->input = context_string(reading->context, modes[i][1]);
            reading_say(reading, "", " changed");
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

/* len(xs) == 2, and `not xs` for an empty one. A dict's says len(d) != 2. */
static bool read_length(Reading *reading)
{
    FailedGuard *guard = &reading->guard;
    Slice text = reading->condition;
    bool is_keyed = text_take(&text, "dict.__len__(") || text_take(&text, "set.__len__(") ||
                    text_take(&text, "frozenset.__len__(");
    const char *close =
        is_keyed || text_take(&text, "len(") ? python_find_outside(text, ") ") : NULL;
    if (close && (is_keyed || (starts_with(close, ") != ") && !reading->remarks.length)))
        guard->pattern = PATTERN_KEYS;
    if (close) {
        guard->expected =
            reading_keep(reading, text_between(slice_between(close, slice_end(text)), "= ", " "));
        text = slice_between(text.start, close);
    } else if (text_take(&text, "not ") && !python_find_outside(text, " ")) {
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
    if (guard->kind == GUARD_IDENTITY && !slice_is(right, "True") && !slice_is(right, "False"))
        guard->pattern = PATTERN_ALIAS;
    if (is && slice_is(right, "not None")) {
        guard->pattern = PATTERN_NONE;
        guard->kind = GUARD_VALUE;
        guard->actual = context_string(reading->context, "None");
        reading_say(reading, "", " is now None");
    } else {
        reading_describe_change(reading, "", "");
    }
    return true;
}

/* A reason with no input that it could be put down to. */
static void read_other(Reading *reading)
{
    reading->guard.message = reading_keep(reading, text_between(reading->condition, "", ". "));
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
    reading.guard.raw = text_or(text_keep(context, line), "");
    reading.condition = slice_trim(slice_between(line.start, find_remarks(line)));
    reading.remarks = slice_between(slice_end(reading.condition), slice_end(line));
    if (!read_tensor_check(&reading) && !reading_take_form(&reading) && !read_length(&reading) &&
        !reading_take_condition(&reading) && !read_comparison(&reading))
        read_other(&reading);
    reading.guard.message = text_or(reading.guard.message, reading.guard.raw);
    locate(&reading, text);
    return reading.guard;
}
