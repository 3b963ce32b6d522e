#include "analysis/explain/recompile/log_names.h"

#include "analysis/logs/frame_names.h"
#include "analysis/report/report.h"

/* How Dynamo reaches a value, and how its user would. What lies between `open` and `close` stays.
 */
static const struct Spelling {
    const char *open, *close, *before, *after;
} spellings[] = {
    {"._modules['", "']", ".", ""},
    {"._parameters['", "']", ".", ""},
    {"._buffers['", "']", ".", ""},
    {".__dict__['", "']", ".", ""},
    {".size()[", "]", ".size(", ")"},
    {".stride()[", "]", ".stride(", ")"},
    {".__closure__[", "].cell_contents", ".<closure ", ">"},
    {".__code__", "", "", ""},
    {".__func__", "", "", ""},
    {"kwargs['", "']", "", ""},
    {"G['__import_", "']", "", ""},
    {"G['", "']", "", ""},
    {"fn.__self__", "", "self", ""},
    {"___as_tensor(", ").item()", "", ""},
    {"___as_tensor(", ")", "", ""},
    {"__as_tensor(", ")", "", ""},
    {"___from_numpy(", ")", "", ""},
    {"list(dict.keys(", "))", "list(", ")"},
};

enum { NESTING_UNDONE = 3 };

/* Gives what follows the spelling, or NULL if the text does not start with it. */
static const char *respell(const struct Spelling *spelling, const char *text, Buffer *out)
{
    const char *inside = starts_with(text, spelling->open) ? text + strlen(spelling->open) : NULL;
    const char *end = inside ? strstr(inside, spelling->close) : NULL;
    if (!end)
        return NULL;
    bool is_place = strcmp(spelling->before, ".") == 0 && is_digit(*inside);
    buffer_puts(out, is_place ? "[" : spelling->before);
    for (const char *at = inside; at < end; at++) {
        bool is_dot = starts_with(spelling->open, "G['__") && starts_with(at, "_dot_");
        buffer_putc(out, (char)(is_dot ? '.' : *at));
        at += is_dot ? strlen("dot_") : 0;
    }
    buffer_puts(out, is_place ? "]" : spelling->after);
    return end + strlen(spelling->close);
}

static bool starts_name(const char *text, const char *at)
{
    return at == text || (!is_word_character(at[-1]) && at[-1] != '.');
}

static const char *respell_all(Context *context, const char *source)
{
    Buffer text = {0};
    for (const char *at = source; *at;) {
        const char *next = NULL;
        for (int i = 0; !next && i < COUNT_OF(spellings); i++) {
            if (*at == *spellings[i].open && (*at == '.' || starts_name(source, at)))
                next = respell(&spellings[i], at, &text);
        }
        if (!next)
            buffer_putc(&text, *at);
        at = next ? next : at + 1;
    }
    return context_take(context, &text);
}

const char *python_source_tidy(Context *context, const char *source)
{
    const char *before = NULL;
    source = source ? source : "a value";
    for (int i = 0; i < NESTING_UNDONE && source != before; i++)
        source = respell_all(context, before = source);
    return source;
}

bool source_is_on_stack(const char *source)
{
    return source && starts_with(source, "___stack");
}

static const char *line_above(const Source *file, const char *line)
{
    if (line == file->text)
        return NULL;
    for (line--; line > file->text && line[-1] != '\n';)
        line--;
    return line;
}

/* The `def` of that name which a location is in, or whose decorator it is; or NULL. */
static const char *find_def(UserSources *sources, const char *name, const char *location)
{
    SourceEdit place;
    if (!user_source_locate(sources, location, &place))
        return NULL;
    const char *line = source_line(place.file, place.line, &(size_t){0});
    const char *def = context_printf(sources->context, "def %s(", name);
    if (line && line[strspn(line, " \t")] == '@')
        line = strstr(line, def);
    while (line && line > place.file->text && line[-1] != '\n')
        line--;
    while (line && !starts_with(line + strspn(line, " \t"), "def "))
        line = line_above(place.file, line);
    return line && starts_with(line + strspn(line, " \t"), def) ? line : NULL;
}

/* What a wrapper passes on as args[index]. Dynamo's own is given a method that has its object. */
static const char *parameter_name(UserSources *sources, const Plan *plan, int index)
{
    const char *dot = strrchr(plan->user_function, '.');
    const char *def = find_def(sources, dot ? dot + 1 : plan->user_function, plan->user_location);
    bool is_bound = plan->location && strstr(plan->location, "external_utils.py");
    if (plan->owner && !is_bound && index == 0)
        return "self";
    if (!def)
        return NULL;
    Slice rest = slice_of(strchr(def, '(') + 1);
    const char *close = python_find_outside(rest, ")");
    rest = slice_between(rest.start, close ? close : rest.start);
    for (index += is_bound && starts_with(rest.start + strspn(rest.start, " \t\r\n"), "self");;
         index--) {
        const char *name = rest.start + strspn(rest.start, " \t\r\n");
        const char *comma = python_find_outside(rest, ",");
        size_t length = strspn(name, NAME_CHARACTERS);
        if (!length || (index && !comma))
            return NULL;
        if (!index)
            return context_intern(sources->context, name, length);
        rest = slice_between(comma + 1, slice_end(rest));
    }
}

const char *plan_resumed_code(UserSources *sources, const Plan *plan)
{
    if (plan->call_code && plan->call_site == plan->location)
        return plan->call_code;
    return user_source_line(sources, plan->location);
}

/* In `kept = choose(x)` and `peak = x.max().item()`, the call that broke the graph is the last, so
 * its result is the variable. In `y = choose(x).relu()` it has no name. */
static const char *assigned_variable(Context *context, const char *code)
{
    size_t length = code ? strspn(code, NAME_CHARACTERS ".") : 0;
    if (!length || !starts_with(code + length, " = "))
        return NULL;
    Slice value = slice_trim(text_between(slice_of(code + length), " = ", " #"));
    if (!value.length || python_find_outside(value, " "))
        return NULL;
    Slice call =
        slice_between(MIN(value.start + strspn(value.start, NAME_CHARACTERS "."), slice_end(value)),
                      slice_end(value));
    const char *read = slice_find(value, ".item()");
    bool is_last = (read && read + strlen(".item()") == slice_end(value)) ||
                   (text_take(&call, "(") && python_find_outside(call, ")") == slice_end(call) - 1);
    return is_last ? context_intern(context, code, length) : NULL;
}

/* The name for the variable that the text starts with, which is taken off; or NULL. */
static const char *take_hidden(UserSources *sources, const Plan *plan, Slice *text)
{
    Context *context = sources->context;
    Slice rest = *text;
    const char *name = NULL;
    bool is_wrapper = plan->user_function && frame_is_wrapper(plan->function, plan->location);
    if (text_take(&rest, "___stack")) {
        name = text_take_number(&rest)
                   ? NULL
                   : assigned_variable(context, plan_resumed_code(sources, plan));
        const char *place = words_place(context, plan->location, "");
        if (!name)
            name = context_printf(context, "<the value at %s>", *place ? place : "a graph break");
    } else if (is_wrapper && text_take(&rest, "args[")) {
        int index = text_take_number(&rest);
        name = index >= 0 && text_take(&rest, "]") ? parameter_name(sources, plan, index) : NULL;
        name = name || index < 0 ? name : context_printf(context, "<argument %d>", index + 1);
    } else if (is_wrapper && plan->owner && starts_with(rest.start, "fn.")) {
        text_take(&rest, "fn");
        name = "self";
    }
    *text = name ? rest : *text;
    return name;
}

const char *plan_source_name(UserSources *sources, const Plan *plan, const char *source)
{
    source = python_source_tidy(sources->context, source);
    Buffer out = {0};
    for (Slice rest = slice_of(source); rest.length;) {
        const char *name =
            starts_name(source, rest.start) ? take_hidden(sources, plan, &rest) : NULL;
        if (name) {
            buffer_puts(&out, name);
        } else {
            buffer_putc(&out, *rest.start);
            rest = slice_between(rest.start + 1, slice_end(rest));
        }
    }
    return context_take(sources->context, &out);
}
