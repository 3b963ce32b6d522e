#include "analysis/logs/label.h"

enum { LABEL_LIMIT = 160 };

#define DIGITS "0123456789"

/* A part of a label. `end` is NULL if the text does not start with one. */
typedef struct {
    const char *kind; /* to go before a name that is only a number */
    Slice name;
    const char *end;
} Part;

static bool is_name_character(char character)
{
    return is_word_character(character) || (character && strchr("-./@", character));
}

static Slice name_at(const char *at)
{
    Slice name = {at, 0};
    while (is_name_character(at[name.length]))
        name.length++;
    return name;
}

static bool holds_any(Slice text, const char *characters)
{
    return strcspn(text.start, characters) < text.length;
}

/* 2025-06-12T09:15:02.114Z, [09:15:02] or syslog's Jun 12. Gives its end, or NULL. */
static const char *pass_time(const char *at)
{
    if (*at >= 'A' && *at <= 'S' && strcspn(at, " ") == 3 && at[3]) {
        const char *day = at + 4 + (at[4] == ' '), *end = day + strspn(day, DIGITS);
        return end > day && *end == ' ' && strspn(end + 1, DIGITS ":") == 8 ? end : NULL;
    }
    const char *start = at + (*at == '[');
    size_t lead = strspn(start, DIGITS);
    bool is_time = (lead == 2 && start[2] == ':' && is_digit(start[3])) ||
                   (lead == 4 && (start[4] == '-' || start[4] == '/') && is_digit(start[5]));
    return is_time ? at + strcspn(at, " \t") : NULL;
}

/* kubectl's [pod/web-7d9/app], torchrun's [default0]:, Open MPI's [1,0]<stderr>:, MPICH's [0] */
static Part bracketed_part(const char *at, bool before_prefix)
{
    Slice name = {at + 1, strcspn(at + 1, "] ")};
    const char *end = slice_end(name);
    if (*end++ != ']' || !name.length)
        return (Part){0};
    if (starts_with(end, "<stderr>:") || starts_with(end, "<stdout>:"))
        return (Part){"task ", name, end + strlen("<stderr>:")};
    if (*end == ':' && is_digit(end[-2]) && !is_digit(*name.start) && !starts_with(at, "[rank"))
        return (Part){"", name, end + 1};
    if (starts_with(name.start, "pod/"))
        return (Part){"", name, end + (*end == ' ')};
    bool is_number = strspn(name.start, DIGITS) == name.length;
    return before_prefix && is_number && *end == ' ' ? (Part){"task ", name, end + 1} : (Part){0};
}

/* Ray's and vLLM's (Worker pid=88, ip=10.0.0.7) */
static Part worker_part(const char *at)
{
    Slice name = {at + 1, strcspn(at + 1, ")")};
    const char *end = slice_end(name);
    return *end && slice_find(name, "pid=") ? (Part){"", name, end + 1 + (end[1] == ' ')}
                                            : (Part){0};
}

/* Compose's "web-1  | ", srun's "3: ", pdsh's "node-1: " and syslog's "python[88]: ". Before a
 * prefix also a bare name, such as a pod's, unless it could be a word of the program's. */
static Part named_part(const char *at, bool before_prefix, bool follows_name)
{
    Slice name = name_at(at);
    const char *end = slice_end(name), *bar = end + strspn(end, " ");
    if (!name.length || *at == '-')
        return (Part){0};
    if (bar > end && *bar == '|' && (bar[1] == ' ' || !bar[1]))
        return (Part){"", name, bar + 1 + (bar[1] == ' ')};
    const char *process_end = *end == '[' ? end + 1 + strspn(end + 1, DIGITS) : end;
    if (process_end > end + 1 && starts_with(process_end, "]: "))
        return (Part){"", slice_between(at, process_end + 1), process_end + strlen("]: ")};
    bool is_number = strspn(at, DIGITS) == name.length;
    bool is_machine = holds_any(name, before_prefix ? "-/" DIGITS : "-") &&
                      strspn(at, DIGITS "-./") < name.length;
    bool is_address = strspn(at, DIGITS ".") == name.length && name.length > strlen("1.1.1.");
    if (*end == ':' && (end[1] == ' ' || !end[1]) && (is_number || is_machine || is_address))
        return (Part){is_number ? "task " : "", name, end + 1 + (end[1] == ' ')};
    return before_prefix && *end == ' ' && (is_machine || follows_name) ? (Part){"", name, end + 1}
                                                                        : (Part){0};
}

static const char *read_parts(Slice text, bool before_prefix, Buffer *label)
{
    const char *own = text.start, *end = slice_end(text);
    bool follows_name = false;
    for (const char *at = own; at < end && label->length < LABEL_LIMIT;) {
        /* srun pads its numbers, but what follows a label keeps its indent. */
        const char *start = at + strspn(at, " "), *time_end = pass_time(start);
        if (start > at && !before_prefix && (at > text.start || !is_digit(*start)))
            break;
        if (time_end) {
            at = time_end + (*time_end == ' ');
            own = label->length ? at : own;
            continue;
        }
        /* stern writes the pod and then the container, which may be any word. */
        bool is_last = follows_name && slice_end(name_at(start)) + 1 == end;
        Part part = *start == '['   ? bracketed_part(start, before_prefix)
                    : *start == '(' ? worker_part(start)
                                    : named_part(start, before_prefix, is_last);
        if (!part.end || part.end > end)
            break;
        follows_name = part.end == slice_end(part.name) + 1;
        buffer_puts(label, label->length ? " " : "");
        buffer_puts(label, part.kind);
        buffer_append(label, part.name.start, MIN(part.name.length, LABEL_LIMIT));
        own = at = part.end;
    }
    return own;
}

void label_read_margin(Slice margin, Buffer *label)
{
    read_parts(margin, true, label);
}

const char *label_read_line(Slice line, Buffer *label)
{
    return read_parts(line, false, label);
}

void label_append(Buffer *label, const char *name)
{
    name += strspn(name, "/-");
    buffer_puts(label, label->length && *name ? "/" : "");
    for (; *name && label->length < LABEL_LIMIT; name++)
        buffer_putc(label, (char)(is_name_character(*name) ? *name : '_'));
}
