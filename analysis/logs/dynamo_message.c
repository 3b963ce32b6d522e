#include "analysis/logs/dynamo_message.h"

#include "analysis/logs/break_text.h"
#include "analysis/logs/error_text.h"
#include "analysis/logs/explain_text.h"

static const char recompiling[] = "Recompiling function ";

/* Whether the words at `start` are quoted, in a line of code or in another message. */
static bool is_quoted(Slice line, const char *start)
{
    Slice before = slice_between(line.start, start);
    return slice_find(before, "# ") || slice_find(before, "(\"") || slice_find(before, "Reason: ");
}

MessageKind message_starting(Slice line, const char **start)
{
    if ((*start = slice_find(line, recompiling)) && !is_quoted(line, *start))
        return slice_find(slice_between(line.start, *start), "RecompileError")
                   ? MESSAGE_RECOMPILE_ERROR
                   : MESSAGE_RECOMPILE;
    if ((*start = strstr(line.start, "torch._dynamo hit config.")) && !is_quoted(line, *start))
        return MESSAGE_LIMIT;
    if ((*start = strstr(line.start, "WON'T CONVERT ")) && !is_quoted(line, *start))
        return MESSAGE_SUPPRESSED;
    if (starts_with(*start = line.start, "Skipping frame because there is a graph break"))
        return MESSAGE_LOOP_SKIP;
    if (starts_with(line.start, "skipping: ") && strstr(line.start, " (reason: "))
        return MESSAGE_UNTRACED;
    if ((*start = explain_starting(line)) && !is_quoted(line, *start))
        return MESSAGE_EXPLAIN;
    if (!(*start = slice_find(line, "Graph break")) || is_quoted(line, *start))
        return MESSAGE_NONE;
    const char *rest = *start + strlen("Graph break");
    bool opens = starts_with(rest, ": ") || starts_with(rest, " in user code at ") ||
                 (starts_with(rest, " (") && strstr(rest, " suppressed"));
    return opens ? MESSAGE_BREAK : MESSAGE_NONE;
}

/* Appends the value of the Python string that the text starts with, and takes it off. */
static bool take_python_string(Slice *text, Buffer *out)
{
    if (!text->length || (*text->start != '\'' && *text->start != '"'))
        return false;
    const char *at = text->start + 1, *end = slice_end(*text);
    for (; at < end && *at != *text->start; at++) {
        bool escaped = *at == '\\' && at + 1 < end;
        at += escaped;
        buffer_putc(out, (char)(escaped && *at == 'n' ? ' ' : *at));
    }
    *text = slice_between(at + (at < end), end);
    return true;
}

/* 2.1 prints a tuple: ('Recompiling function mix in net.py:12', "triggered by ...: k == 3") */
static void gather_tuple(Slice line, Buffer *entries)
{
    Slice second = text_between(line, "', ", "\n");
    Buffer words = {0};
    take_python_string(&second, &words);
    Slice reason = text_between(slice_of(buffer_text(&words)), "guard failure: ", "\n");
    buffer_append(entries, reason.start ? reason.start : "", reason.length);
    buffer_putc(entries, '\0');
    buffer_free(&words);
}

/* Each bullet starts an entry, unless it goes on with the one before, as a stack does. */
static void gather_bullets(Slice text, Buffer *entries)
{
    bool has_ids = false;
    ptrdiff_t indent = -1;
    for (Slice line; text_take_line(&text, &line);) {
        Slice rest = slice_trim(line);
        ptrdiff_t column = rest.start - line.start;
        if (!text_take(&rest, "- "))
            continue;
        Slice after_id = rest;
        bool has_id = reason_take_id(&after_id).start;
        if (!has_id && indent >= 0 && column != indent)
            continue;
        bool goes_on = has_ids || *rest.start == ' ' || slice_is(rest, "User stack trace:");
        if (has_id && !has_ids)
            buffer_truncate(entries, 0); /* all entries have ids, so the rest was other output */
        else if (indent >= 0)
            buffer_putc(entries, has_id || !goes_on ? '\0' : '\n');
        buffer_append(entries, rest.start, rest.length);
        has_ids |= has_id;
        indent = column;
    }
}

/* A name may hold an " in " of its own: <resume in mix> in net.py:12 */
static void read_function(Context *context, Slice head, Recompile *recompile)
{
    text_take(&head, recompiling);
    const char *close = head.length && *head.start == '<' ? slice_find(head, "> in ") : NULL;
    const char *in = close ? close + 1 : slice_find(head, " in ");
    recompile->function = text_keep(context, in ? slice_between(head.start, in) : head);
    if (in)
        recompile->location = text_keep(context, slice_between(in + 4, slice_end(head)));
}

static bool was_just_logged(const Process *process, const Recompile *recompile)
{
    const Run *run = &process->found.run;
    return run->plans.count && vec_last(&run->plans).function == recompile->function &&
           vec_last(&run->plans).guard_count == recompile->reasons.count;
}

static void read_recompile(Process *process, Slice id, Slice text, bool raised)
{
    if (!process_charge(process, 0)) {
        process->dropped++;
        return;
    }
    Context *context = process->context;
    Recompile recompile = {text_keep(context, id)};
    Buffer entries = {0}; /* one after another, each ended by a zero byte */
    Slice head = text;
    text_take_line(&text, &head);
    read_function(context, text_between(head, "", "', "), &recompile);
    if (slice_find(head, "', ")) {
        gather_tuple(head, &entries);
        map_insert(&process->all->log->channels, "tuples", strlen("tuples"));
    } else {
        gather_bullets(text, &entries);
    }
    for (size_t at = 0; at < entries.length; at += vec_last(&recompile.reasons).length + 1)
        vec_push(&recompile.reasons, slice_of(entries.data + at));
    process->all->log->shows_every_compile |= !raised;
    if (!raised || !was_just_logged(process, &recompile))
        process_add_recompile(process, &recompile);
    vec_free(&recompile.reasons);
    buffer_free(&entries);
}

/* 2.1 has `reasons: ["L['k'] == 3", ...]`, whose last is the newest. */
static Slice last_listed_reason(Slice list, Buffer *reason)
{
    list = list.start ? slice_trim(list) : list;
    if (!text_take(&list, "["))
        return list;
    do {
        text_take(&list, "GuardFail(reason=");
        buffer_truncate(reason, 0);
    } while (take_python_string(&list, reason) && text_take(&list, ", ") && list.length &&
             !is_word_character(*list.start));
    return (Slice){reason->data, reason->length};
}

static void read_limit(Process *process, Slice id, Slice text)
{
    Context *context = process->context;
    Recompile refused = {text_keep(context, id)};
    Slice function = text_between(text, "function: '", "\n"), limit = text_between(text, " (", ")");
    Slice location = text_between(function, "' (", "\n");
    location = location.length ? slice_trim(location) : location;
    location.length -= location.length && location.start[location.length - 1] == ')';
    refused.function = text_keep(context, text_between(function, "", "'"));
    refused.location = text_keep(context, location);
    refused.setting = text_keep(context, text_between(text, "hit config.", " "));
    Buffer listed = {0};
    Slice reason = text_between(text, "last reason: ", "To log all");
    if (!reason.start)
        reason = last_listed_reason(text_between(text, "reasons: ", "\n"), &listed);
    if (reason.length)
        vec_push(&refused.reasons, reason);
    int number = text_take_number(&limit);
    process_add_limit(process, &refused, MAX(number, 0));
    vec_free(&refused.reasons);
    buffer_free(&listed);
}

void message_read(Process *process, MessageKind kind, Slice id, Slice text)
{
    if (kind == MESSAGE_RECOMPILE || kind == MESSAGE_RECOMPILE_ERROR)
        read_recompile(process, id, text, kind == MESSAGE_RECOMPILE_ERROR);
    else if (kind == MESSAGE_LIMIT)
        read_limit(process, id, text);
    else if (kind == MESSAGE_BREAK || kind == MESSAGE_BREAK_WARNING)
        break_read_message(process, text_keep(process->context, id), text, kind != MESSAGE_BREAK);
    else if (kind == MESSAGE_LOOP_SKIP)
        break_read_loop_skip(process, text_keep(process->context, id), text);
    else if (kind == MESSAGE_UNTRACED)
        break_read_untraced(process, text);
    else if (kind == MESSAGE_SUPPRESSED)
        error_read_suppressed(process, text);
    else if (kind == MESSAGE_EXPLAIN)
        explain_read(process, text);
}
