#include "analysis/logs/unwrap.h"

#include <cjson/cJSON.h>

#include "analysis/logs/collected.h"
#include "analysis/logs/json_stream.h"
#include "analysis/logs/python_text.h"

enum { UNFINISHED_LIMIT = 16 };

#define OUTPUT "/cells//outputs//"

struct Unwrapper {
    JsonStream stream;
    bool keeps_breaks, has_lost, has_ended;
    Collected record;
    VEC(Collected) unfinished; /* the start of a line, for each sender and stream that has one */
    FILE *stack;               /* of records that came newest first: each text, then its length */
    Buffer out;
    size_t next;   /* in `out` */
    int64_t lines; /* of a notebook's outputs so far */
    bool is_mid_line;
};

/* A record stands alone, in a list, or in the list that a cloud's API answers with. A notebook's
 * output may be of any length, so it is taken a string at a time. */
static bool is_wanted(const char *path, char opener)
{
    if (opener == '{')
        return !*path || strcmp(path, "/") == 0 || strcmp(path, "/events/") == 0 ||
               strcmp(path, "/entries/") == 0;
    if (opener != '"' || !starts_with(path, OUTPUT))
        return false;
    path += strlen(OUTPUT);
    return starts_with(path, "text") || starts_with(path, "data/text/plain") ||
           starts_with(path, "traceback");
}

static bool is_output(JsonPiece piece)
{
    return piece.kind == PIECE_VALUE && *piece.text.start == '"';
}

static bool read_record(Unwrapper *unwrapper, JsonPiece piece)
{
    return piece.kind == PIECE_TEXT
               ? collected_from_cri(&unwrapper->record, piece.text)
               : collected_from_json(&unwrapper->record, piece.text, unwrapper->keeps_breaks);
}

static void put_record(Unwrapper *unwrapper, const Collected *record)
{
    Buffer *out = &unwrapper->out;
    Slice text = {buffer_text(&record->text), record->text.length}, line = text;
    do {
        text_take_line(&text, &line);
        buffer_puts(out, buffer_text(&record->sender));
        buffer_puts(out, record->sender.length ? " | " : "");
        buffer_append(out, line.start, line.length);
        buffer_putc(out, '\n');
    } while (text.length);
}

static void put_unfinished(Unwrapper *unwrapper, Collected *line)
{
    put_record(unwrapper, line);
    collected_free(line);
    *line = vec_last(&unwrapper->unfinished);
    unwrapper->unfinished.count--;
}

static void take_record(Unwrapper *unwrapper)
{
    Collected *record = &unwrapper->record;
    FOR_EACH (line, &unwrapper->unfinished) {
        if (line->is_error != record->is_error ||
            strcmp(buffer_text(&line->sender), buffer_text(&record->sender)) != 0)
            continue;
        buffer_append(&line->text, buffer_text(&record->text), record->text.length);
        if (!record->is_partial || line->text.length > LINE_SIZE_LIMIT)
            put_unfinished(unwrapper, line);
        return;
    }
    if (record->is_partial && unwrapper->unfinished.count < UNFINISHED_LIMIT) {
        vec_push(&unwrapper->unfinished, *record);
        *record = (Collected){0};
    } else {
        unwrapper->has_lost |= record->is_partial;
        put_record(unwrapper, record);
    }
}

/* Blank lines go before each output, so that a line keeps its number in the notebook's file. */
static void take_output(Unwrapper *unwrapper, JsonPiece piece)
{
    cJSON *string = cJSON_ParseWithLength(piece.text.start, piece.text.length);
    const char *text = string ? string->valuestring : "";
    unwrapper->has_lost |= !string;
    if (piece.is_first || starts_with(piece.path, OUTPUT "traceback")) {
        int64_t breaks = MAX(piece.line - 1 - unwrapper->lines, unwrapper->is_mid_line);
        buffer_repeat(&unwrapper->out, '\n', (int)MIN(breaks, LINE_SIZE_LIMIT));
        unwrapper->lines += breaks;
    }
    buffer_puts(&unwrapper->out, text);
    for (; *text; text++) {
        unwrapper->is_mid_line = *text != '\n';
        unwrapper->lines += *text == '\n';
    }
    cJSON_Delete(string);
}

static bool is_notebook(Slice json)
{
    return slice_find(json, "\"nbformat\"") || slice_find(json, "\"cell_type\"");
}

/* JSON that is no record is the program's own output. */
static void take_piece(Unwrapper *unwrapper, JsonPiece piece)
{
    if (piece.kind == PIECE_END) {
        unwrapper->has_lost |= unwrapper->unfinished.count > 0;
        while (unwrapper->unfinished.count)
            put_unfinished(unwrapper, unwrapper->unfinished.items);
        buffer_puts(&unwrapper->out, unwrapper->is_mid_line ? "\n" : "");
        unwrapper->has_ended = true;
    } else if (is_output(piece)) {
        take_output(unwrapper, piece);
    } else if (read_record(unwrapper, piece)) {
        take_record(unwrapper);
    } else if (piece.kind == PIECE_TEXT) {
        buffer_append(&unwrapper->out, piece.text.start, piece.text.length);
    } else if (piece.kind == PIECE_BROKEN || collected_json_has_text(piece.text)) {
        unwrapper->has_lost = true;
    } else if (!is_notebook(piece.text)) {
        buffer_append(&unwrapper->out, piece.text.start, piece.text.length);
        buffer_putc(&unwrapper->out, '\n');
    }
}

/* Memory must not grow with the log, so it is turned round in a temporary file. */
static void stack_records(Unwrapper *unwrapper)
{
    FILE *stack = unwrapper->stack = tmpfile();
    bool done = stack;
    for (JsonPiece piece; done && (piece = json_stream_next(&unwrapper->stream)).kind;) {
        size_t length = piece.text.length;
        if (piece.kind == PIECE_VALUE)
            done = fwrite(piece.text.start, length, 1, stack) &&
                   fwrite(&length, sizeof length, 1, stack);
        unwrapper->has_lost |= piece.kind == PIECE_BROKEN;
    }
    unwrapper->has_lost |= !done || fflush(stack) != 0;
}

static JsonPiece pop_record(Unwrapper *unwrapper)
{
    FILE *stack = unwrapper->stack;
    Buffer *text = &unwrapper->stream.value; /* which has held it before, and so has the room */
    size_t length = 0;
    off_t end = ftello(stack) - (off_t)sizeof length;
    bool done =
        end > 0 && fseeko(stack, end, SEEK_SET) == 0 && fread(&length, sizeof length, 1, stack) &&
        length < text->capacity && fseeko(stack, end - (off_t)length, SEEK_SET) == 0 &&
        fread(text->data, length, 1, stack) && fseeko(stack, end - (off_t)length, SEEK_SET) == 0;
    unwrapper->has_lost |= end > 0 && !done;
    return done ? (JsonPiece){PIECE_VALUE, {text->data, length}, ""} : (JsonPiece){PIECE_END};
}

static JsonStream stream_of(FILE *file, Slice start)
{
    JsonStream stream = {file, .is_wanted = is_wanted};
    buffer_append(&stream.input, start.start, start.length);
    return stream;
}

typedef enum { WRAPPING_NONE, WRAPPING_IN_ORDER, WRAPPING_NEWEST_FIRST } Wrapping;

static Wrapping survey(Unwrapper *unwrapper, Slice start)
{
    JsonStream stream = stream_of(NULL, start);
    bool is_wrapped = false, has_text = false;
    int64_t rises = 0, falls = 0;
    double latest = 0;
    for (JsonPiece piece; (piece = json_stream_next(&stream)).kind;) {
        if (read_record(unwrapper, piece)) {
            double time = unwrapper->record.time;
            rises += latest > 0 && time > latest;
            falls += time > 0 && time < latest;
            latest = time;
            is_wrapped = true;
        } else if (piece.kind == PIECE_TEXT) {
            has_text |= *piece.text.start != '\n';
        } else {
            is_wrapped |= is_output(piece) || is_notebook(piece.text);
        }
    }
    json_stream_free(&stream);
    if (!is_wrapped)
        return WRAPPING_NONE;
    return falls > 4 * rises && !has_text ? WRAPPING_NEWEST_FIRST : WRAPPING_IN_ORDER;
}

Unwrapper *unwrap_begin(FILE *file, Slice start)
{
    Unwrapper *unwrapper = NEW(Unwrapper, 1);
    text_take(&start, "\xef\xbb\xbf");
    Wrapping wrapping = survey(unwrapper, start);
    if (wrapping == WRAPPING_NONE) {
        unwrap_free(unwrapper);
        return NULL;
    }
    unwrapper->stream = stream_of(file, start);
    unwrapper->keeps_breaks = slice_find(start, "\\n\",") || slice_find(start, "\\n\"}");
    if (wrapping == WRAPPING_NEWEST_FIRST)
        stack_records(unwrapper);
    return unwrapper;
}

size_t unwrap_read(Unwrapper *unwrapper, char *bytes, size_t size)
{
    Buffer *out = &unwrapper->out;
    size_t got = 0;
    while (got < size && (unwrapper->next < out->length || !unwrapper->has_ended)) {
        if (unwrapper->next == out->length) {
            buffer_truncate(out, unwrapper->next = 0);
            take_piece(unwrapper, unwrapper->stack ? pop_record(unwrapper)
                                                   : json_stream_next(&unwrapper->stream));
        }
        size_t length = MIN(size - got, out->length - unwrapper->next);
        memcpy(bytes + got, buffer_text(out) + unwrapper->next, length);
        unwrapper->next += length;
        got += length;
    }
    return got;
}

bool unwrap_has_lost(const Unwrapper *unwrapper)
{
    return unwrapper && unwrapper->has_lost;
}

void unwrap_free(Unwrapper *unwrapper)
{
    if (!unwrapper)
        return;
    json_stream_free(&unwrapper->stream);
    collected_free(&unwrapper->record);
    FOR_EACH (line, &unwrapper->unfinished)
        collected_free(line);
    vec_free(&unwrapper->unfinished);
    if (unwrapper->stack)
        (void)fclose(unwrapper->stack);
    buffer_free(&unwrapper->out);
    free(unwrapper);
}
