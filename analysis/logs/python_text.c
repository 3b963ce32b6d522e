#include "analysis/logs/python_text.h"

enum { KEPT_LIMIT = 4000 };

bool text_take_line(Slice *text, Slice *line)
{
    if (!text->length)
        return false;
    const char *end = memchr(text->start, '\n', text->length);
    *line = end ? slice_between(text->start, end) : *text;
    *text = slice_between(slice_end(*line) + (end != NULL), slice_end(*text));
    return true;
}

bool text_take(Slice *text, const char *start)
{
    size_t length = strlen(start);
    if (text->length < length || memcmp(text->start, start, length) != 0)
        return false;
    *text = (Slice){text->start + length, text->length - length};
    return true;
}

int text_take_number(Slice *text)
{
    int number = -1;
    for (; text->length && is_digit(*text->start); text->start++, text->length--)
        number = MAX(number, 0) % 100000000 * 10 + (*text->start - '0');
    return number;
}

Slice text_between(Slice text, const char *open, const char *close)
{
    const char *start = text.length && *open ? slice_find(text, open) : text.start;
    if (!start || !text.length)
        return (Slice){0};
    text = slice_between(start + strlen(open), slice_end(text));
    const char *end = slice_find(text, close);
    return end ? slice_between(text.start, end) : text;
}

Slice text_without_margin(Slice text, Slice margin)
{
    for (size_t i = 0; i < margin.length; i++) {
        if (i == text.length)
            return (Slice){slice_end(text), 0};
        if (text.start[i] != margin.start[i] &&
            !(is_digit(text.start[i]) && is_digit(margin.start[i])))
            return text;
    }
    return (Slice){text.start + margin.length, text.length - margin.length};
}

const char *text_keep(Context *context, Slice text)
{
    if (!text.length || !(text = slice_trim(text)).length)
        return NULL;
    const unsigned char *bytes = (const unsigned char *)text.start;
    size_t length = MIN(text.length, KEPT_LIMIT), plain = 0;
    while (plain < length && bytes[plain] >= ' ' && bytes[plain] < 0x7f)
        plain++;
    if (plain == text.length)
        return context_intern(context, text.start, length);
    Buffer kept = {0};
    buffer_append(&kept, text.start, plain);
    for (size_t at = plain, width = 0; at < length; at += MAX(width, 1)) {
        width = utf8_width(text.start + at, text.length - at);
        if (bytes[at] == '\n')
            buffer_putc(&kept, '\n');
        else if (width)
            buffer_printable(&kept, text.start + at, width);
        else
            buffer_printf(&kept, "\\x%02x", bytes[at]);
    }
    buffer_puts(&kept, length < text.length ? "..." : "");
    return context_take(context, &kept);
}

const char *python_keep_source(Context *context, Slice source)
{
    if (!source.length || !slice_find(source, "L['"))
        return text_keep(context, source);
    Buffer bare = {0};
    while (source.length) {
        bool in_word = bare.length && is_word_character(bare.data[bare.length - 1]);
        Slice rest = source;
        const char *close = !in_word && text_take(&rest, "L['") ? slice_find(rest, "']") : NULL;
        Slice piece = close ? slice_between(rest.start, close) : (Slice){source.start, 1};
        buffer_append(&bare, piece.start, piece.length);
        source = slice_between(close ? close + 2 : source.start + 1, slice_end(source));
    }
    const char *kept = text_keep(context, (Slice){bare.data, bare.length});
    buffer_free(&bare);
    return kept;
}

const char *python_find_outside(Slice text, const char *mark)
{
    char quote = 0;
    int depth = 0;
    for (size_t i = 0; i < text.length; i++) {
        char character = text.start[i];
        Slice rest = {text.start + i, text.length - i};
        if (quote && character == '\\')
            i++;
        else if (quote)
            quote = (char)(character == quote ? 0 : quote);
        else if (depth == 0 && character == *mark && text_take(&rest, mark))
            return text.start + i;
        else if (character == '\'' || character == '"')
            quote = character;
        else if (character == '(' || character == '[' || character == '{')
            depth++;
        else if (character == ')' || character == ']' || character == '}')
            depth -= depth > 0;
    }
    return NULL;
}

bool python_is_library(Slice path)
{
    static const char *const anywhere[] = {
        "site-packages", "dist-packages", "/lib/python3",    "/torch/_",        "/torch/nn/",
        "/torch/optim/", "\\Lib\\",       "/torchinductor_", "/irscope_probe/", "/python/irscope/"};
    /* A guard's comment gives PyTorch's files from inside its folder. */
    static const char *const first[] = {
        "torch/", "<frozen ", "<string>", "nn/modules/", "nn/functional.py", "optim/", "_dynamo/",
        "_subclasses/", "_refs/", "_prims", "_decomp/", "_functorch/", "_inductor/",
        "fx/experimental/", "utils/_", "_tensor.py", "_ops.py", "_meta_registrations.py",
        /* and those of its neighbours from the folder above. */
        "transformers/", "diffusers/", "timm/", "torchvision/", "accelerate/", "peft/"};
    for (int i = 0; i < COUNT_OF(anywhere); i++) {
        if (slice_find(path, anywhere[i]))
            return true;
    }
    for (int i = 0; i < COUNT_OF(first); i++) {
        if (text_take(&path, first[i]))
            return true;
    }
    return false;
}

const char *python_restore_path(Context *context, const char *path, const char *whole)
{
    const char *name = whole ? strrchr(whole, '/') : NULL;
    if (!path || *path == '/' || !name || *whole != '/' || python_is_library(slice_of(path)))
        return path;
    size_t folder = (size_t)(name + 1 - whole), shared = 0;
    for (const char *slash = path; (slash = strchr(slash, '/'));) {
        size_t length = (size_t)(++slash - path);
        shared = length < folder && memcmp(name + 1 - length, path, length) == 0 ? length : shared;
    }
    bool is_same_file = strncmp(path, name + 1, strcspn(name + 1, ":") + 1) == 0;
    return shared || is_same_file
               ? context_printf(context, "%.*s%s", (int)(folder - shared), whole, path)
               : path;
}

StackFrame python_read_comment(Context *context, Slice comment)
{
    /* The code may hold a comment of its own, so the place is known by its form. */
    for (const char *at = comment.start; at && at < slice_end(comment); at++) {
        Slice rest = slice_between(at, slice_end(comment));
        if (!text_take(&rest, "# "))
            continue;
        Slice place = text_between(text_between(rest, "", "# "), "", " in ");
        size_t digits = place.length;
        while (digits && is_digit(place.start[digits - 1]))
            digits--;
        rest = place.start ? slice_between(slice_end(place), slice_end(rest)) : rest;
        if (!digits || digits == place.length || place.start[digits - 1] != ':' ||
            !text_take(&rest, " in "))
            continue;
        Slice code = slice_between(comment.start, at);
        text_take(&code, "#");
        return (StackFrame){text_keep(context, place),
                            text_keep(context, text_between(rest, "", " ")),
                            text_keep(context, code)};
    }
    return (StackFrame){0};
}
