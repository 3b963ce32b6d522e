/* Guards that are conditions on symbols, such as 2 <= x.size()[0] <= 8. */
#include "analysis/logs/guard_reason.h"

/* Dynamo pads a guard's code to this width before its comment, but not a shape guard's. */
enum { PADDED_WIDTH = 60 };

/* The source that ends at `end`: xs[0].data in `2 <= 3*xs[0].data.size()[1]`. */
static Slice source_before(Slice text, const char *end)
{
    const char *start = end;
    for (int depth = 0; start > text.start; start--) {
        char character = start[-1];
        if (!depth && !is_word_character(character) && character != '.' && character != ']')
            break;
        depth += (character == ']') - (character == '[');
    }
    return slice_between(start, end);
}

/* The first size, stride or offset in the condition. */
static bool find_shape_input(Reading *reading)
{
    static const char *const members[] = {".size()[", ".stride()[", ".storage_offset()"};
    Slice text = reading->condition;
    for (const char *at = text.start; at < slice_end(text); at++) {
        for (int i = 0; *at == '.' && i < COUNT_OF(members); i++) {
            Slice rest = slice_between(at, slice_end(text));
            if (!text_take(&rest, members[i]))
                continue;
            reading->guard.input = reading_keep(reading, source_before(text, at));
            reading->guard.dimension = i == 0 ? text_take_number(&rest) : -1;
            return true;
        }
    }
    return false;
}

/* The first variable of a condition on numbers: n in `(2*n % 3) != 0`. */
static Slice first_variable(Slice text)
{
    for (const char *at = text.start; at < slice_end(text); at++) {
        const char *end = at;
        for (int depth = 0; end < slice_end(text); end++) {
            if (!depth && !is_word_character(*end) && *end != '.' && *end != '[')
                break;
            depth += (*end == '[') - (*end == ']');
        }
        bool is_call = end < slice_end(text) && *end == '(';
        if (end > at && !is_digit(*at) && !is_call && !slice_is(slice_between(at, end), "not"))
            return slice_between(at, end);
        at = MIN(end, slice_end(text) - 1);
    }
    return (Slice){0};
}

/* A condition on a number that became a symbol reads like a guard on its value. */
static bool is_symbolic(const Reading *reading)
{
    static const char *const operators[] = {" <= ", " >= ", " < ", " > ", " != "};
    Slice text = reading->condition, remarks = reading->remarks;
    for (int i = 0; i < COUNT_OF(operators); i++) {
        if (python_find_outside(text, operators[i]))
            return true;
    }
    const char *equals = python_find_outside(text, " == ");
    if (!equals)
        return slice_find(text, " <= ") || slice_find(text, "___as_tensor(");
    if (strchr("'\"[{TF", equals[strlen(" == ")]))
        return false; /* a string, a container or a flag is never a symbol */
    if (*text.start == '(' || is_digit(*text.start) || text_take(&text, "___as_tensor("))
        return true;
    bool unpadded = text.length + strlen("L['']") < PADDED_WIDTH && text_take(&remarks, "  # ");
    return unpadded || slice_find(remarks, "duck sizing") ||
           slice_find(remarks, "(unknown source") || slice_find(remarks, " in evaluate_expr)");
}

/* p == 0.1, of a number that was a symbol until something needed its value. */
static bool read_fixed_number(Reading *reading)
{
    FailedGuard *guard = &reading->guard;
    Slice text = reading->condition;
    const char *equals = python_find_outside(text, " == ");
    if (!equals || first_variable(text).start != text.start ||
        slice_end(first_variable(text)) != equals)
        return false;
    const char *value =
        reading_keep(reading, slice_between(equals + strlen(" == "), slice_end(text)));
    if (!value || value[strspn(value, "0123456789.e+-")])
        return false;
    guard->kind = GUARD_VALUE;
    guard->expected = value;
    if (python_read_comment(reading->context, slice_trim(reading->remarks)).code)
        guard->pattern = PATTERN_SPECIALISED;
    reading_describe_change(reading, "", "");
    return true;
}

/* 2 <= x.size()[0] <= 8 has a remark for each bound, and the user's own code set the second. */
static bool read_range(Reading *reading)
{
    Slice upper = text_between(reading->condition, " <= ", "\n");
    if (!upper.length || !is_digit(*reading->condition.start) ||
        !python_find_outside(upper, " <= "))
        return false;
    Slice later =
        text_between(text_between(reading->remarks, "0/1 specialization", "\n"), ") and ", "\n");
    reading->remarks = later.length ? later : reading->remarks;
    return true;
}

bool reading_take_condition(Reading *reading)
{
    FailedGuard *guard = &reading->guard;
    if (!find_shape_input(reading)) {
        if (!is_symbolic(reading))
            return false;
        guard->input = reading_keep(reading, first_variable(reading->condition));
        if (read_fixed_number(reading))
            return true;
    }
    Slice text = reading->condition, right = text_between(text, " == ", "\n");
    const char *equals = python_find_outside(text, " == ");
    bool fixed = equals && *text.start != '(' && text_take_number(&right) >= 0 && !right.length &&
                 !memchr(text.start, ' ', (size_t)(equals - text.start));
    guard->kind = GUARD_SHAPE_RELATION;
    guard->expected = reading_keep(reading, text);
    guard->message = context_printf(reading->context, "%s no longer holds", guard->expected);
    bool only_lower_bound = text_take(&text, "2 <= ") && !slice_find(text, " ");
    if (read_range(reading))
        guard->pattern = PATTERN_CONDITION;
    else if (slice_find(reading->remarks, "0/1 specialization") || only_lower_bound)
        guard->pattern = PATTERN_ZERO_OR_ONE;
    else if (slice_find(reading->remarks, "duck sizing"))
        guard->pattern = PATTERN_EQUAL_BY_CHANCE;
    else if (fixed)
        guard->pattern = PATTERN_SPECIALISED;
    else if (slice_find(reading->remarks, " in "))
        guard->pattern = PATTERN_CONDITION;
    return true;
}
