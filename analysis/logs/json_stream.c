#include "analysis/logs/json_stream.h"

/* An escaped character takes up to six bytes, but few of a line's are escaped. */
enum { CHUNK_SIZE = 1 << 17, KEY_LIMIT = 32, VALUE_LIMIT = 2 * LINE_SIZE_LIMIT };

#define WHITE_SPACE " \t\r\n"

/* What is left of the input: a chunk or more, until the file ends. */
static Slice unread(JsonStream *stream)
{
    Buffer *input = &stream->input;
    size_t kept = input->length - stream->next;
    if (kept < CHUNK_SIZE && stream->file && !feof(stream->file) && !ferror(stream->file)) {
        size_t size = (size_t)4 * CHUNK_SIZE;
        if (input->capacity <= size)
            input->data = memory_resize(input->data, input->capacity = size + 1);
        memmove(input->data, input->data + stream->next, kept);
        input->length = kept + fread(input->data + kept, 1, size - kept, stream->file);
        input->data[input->length] = '\0';
        stream->next = 0;
    }
    return (Slice){buffer_text(input) + stream->next, input->length - stream->next};
}

static void advance(JsonStream *stream, size_t length)
{
    if (stream->is_taking && stream->value.length <= VALUE_LIMIT)
        buffer_append(&stream->value, stream->input.data + stream->next, length);
    stream->next += length;
}

static bool opens_document(const char *at)
{
    if (*at == '[')
        at += 1 + strspn(at + 1, WHITE_SPACE);
    return *at == '{' && at[1 + strspn(at + 1, WHITE_SPACE)] == '"';
}

static JsonPiece take_text(JsonStream *stream, Slice rest)
{
    const char *newline = memchr(rest.start, '\n', rest.length);
    Slice text = newline ? slice_between(rest.start, newline + 1) : rest;
    JsonPiece piece = {rest.length ? PIECE_TEXT : PIECE_END, text, .line = stream->lines + 1};
    stream->next += text.length;
    stream->lines += newline != NULL;
    stream->is_mid_line = !newline;
    return piece;
}

/* False if the line or the file ends inside it. */
static bool pass_string(JsonStream *stream)
{
    advance(stream, 1);
    for (Slice rest; (rest = unread(stream)).length;) {
        size_t plain = strcspn(rest.start, "\"\\\n");
        if (plain) {
            advance(stream, plain);
        } else if (*rest.start == '\n') {
            return false;
        } else {
            advance(stream,
                    *rest.start == '\\' && rest.length > 1 && rest.start[1] != '\n' ? 2 : 1);
            if (*rest.start == '"')
                return true;
        }
    }
    return false;
}

static bool is_at_key(const JsonStream *stream)
{
    return stream->depth && stream->depth <= JSON_DEPTH_KEPT && stream->last_mark != ':' &&
           stream->levels[stream->depth - 1].is_object;
}

static void set_key(JsonStream *stream, const char *key)
{
    size_t length = strcspn(key, "\"");
    buffer_truncate(&stream->path, stream->levels[stream->depth - 1].path_length + 1);
    buffer_append(&stream->path, key, MIN(length, KEY_LIMIT));
}

static void begin_value(JsonStream *stream, char opener)
{
    if (stream->depth > JSON_DEPTH_KEPT || !stream->is_wanted(buffer_text(&stream->path), opener))
        return;
    buffer_truncate(&stream->value, 0);
    stream->is_taking = true;
    stream->value_depth = stream->depth;
    stream->piece = (JsonPiece){.is_first = stream->last_mark != ',', .line = stream->lines + 1};
}

static void take_mark(JsonStream *stream, char mark)
{
    if (mark == '{' || mark == '[') {
        begin_value(stream, mark);
        if (stream->depth < JSON_DEPTH_KEPT) {
            stream->levels[stream->depth].path_length = stream->path.length;
            stream->levels[stream->depth].is_object = mark == '{';
            buffer_putc(&stream->path, '/');
        }
        stream->depth += stream->depth < INT32_MAX;
    } else if ((mark == '}' || mark == ']') && --stream->depth < JSON_DEPTH_KEPT) {
        buffer_truncate(&stream->path, stream->levels[stream->depth].path_length);
    }
    stream->last_mark = mark;
    advance(stream, 1);
}

/* The line break after a document belongs to it. */
static void leave_document(JsonStream *stream)
{
    Slice rest = unread(stream);
    size_t spaces = strspn(rest.start, " \r");
    stream->lines += rest.start[spaces] == '\n';
    stream->next += spaces + (rest.start[spaces] == '\n');
    stream->depth = 0;
    buffer_truncate(&stream->path, 0);
}

static JsonPiece finish(JsonStream *stream, PieceKind kind)
{
    JsonPiece piece = stream->piece;
    if (kind == PIECE_BROKEN || !stream->depth)
        leave_document(stream);
    piece.kind = stream->value.length > VALUE_LIMIT ? PIECE_BROKEN : kind;
    piece.text = (Slice){buffer_text(&stream->value), stream->is_taking ? stream->value.length : 0};
    piece.path = buffer_text(&stream->path);
    stream->is_taking = false;
    return piece;
}

/* A record that was cut short must not swallow the lines after it. */
static bool starts_afresh(const JsonStream *stream, const char *line)
{
    return opens_document(line) ? stream->is_taking && !stream->value_depth
                                : !strchr("{}[]\"," WHITE_SPACE, *line);
}

/* Passes a string, a mark, a line break or the like. False if the JSON breaks off. */
static bool step(JsonStream *stream, Slice rest)
{
    char first = *rest.start;
    if (!rest.length)
        return false;
    if (first == '"') {
        if (is_at_key(stream))
            set_key(stream, rest.start + 1);
        else
            begin_value(stream, first);
        return pass_string(stream);
    }
    if (first == '\n' && starts_afresh(stream, rest.start + 1))
        return false;
    stream->lines += first == '\n';
    if (first && strchr("{}[],:", first))
        take_mark(stream, first);
    else
        advance(stream, 1 + strspn(rest.start + 1, " "));
    return true;
}

JsonPiece json_stream_next(JsonStream *stream)
{
    while (true) {
        Slice rest = unread(stream);
        if (!stream->depth && (stream->is_mid_line || !opens_document(rest.start)))
            return take_text(stream, rest);
        if (!step(stream, rest))
            return finish(stream, PIECE_BROKEN);
        if (stream->is_taking && stream->depth == stream->value_depth)
            return finish(stream, PIECE_VALUE);
        if (!stream->depth)
            leave_document(stream);
    }
}

void json_stream_free(JsonStream *stream)
{
    buffer_free(&stream->input);
    buffer_free(&stream->path);
    buffer_free(&stream->value);
}
