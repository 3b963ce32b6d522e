/* Input files, and errors that point into them. */
#pragma once

#include <stdio.h>

#include "ir/context.h"

enum { LINE_SIZE_LIMIT = 4 << 20 }; /* in bytes, of any text that is read */
enum { SOURCE_LIMIT = 1 << 30 };    /* and of one that is read whole */

/* A text and the name to report it by. It lives as long as its Context. */
typedef struct {
    const char *name;
    const char *text; /* terminated */
    size_t length;
    int64_t lines_before; /* in the file that it was cut from */
    int columns_before;
} Source;

/* Lines and columns count from 1, columns in bytes. Zero, or no source, means "not known". */
typedef struct {
    const Source *source;
    int line, column;
} Position;

/* A function that can fail returns false or NULL and fills one of these. */
typedef struct {
    Position position;
    char message[1024];
} Diagnostic;

/* Both return false, so that a failure is one statement: `return diagnose(...)`. */
bool diagnose(Diagnostic *diagnostic, const char *format, ...) PRINTF_LIKE(2);
bool diagnose_at(Diagnostic *diagnostic, Position position, const char *format, ...) PRINTF_LIKE(3);

/* "unknown KIND 'NAME'", with the nearest valid name; if that is far, with all of a few. */
bool diagnose_unknown(Diagnostic *diagnostic, const char *kind, const char *name,
                      const StringList *valid);

/* FILE:LINE:COLUMN: error: MESSAGE, then the line and a caret. With no file, `tool` leads. */
void diagnostic_render(const Diagnostic *diagnostic, const char *tool, Buffer *out);

const Source *source_from_text(Context *context, const char *name, const char *text, size_t length);
/* A part of a file, whose errors are reported at the file's own lines and columns. */
const Source *source_excerpt(Context *context, const char *name, const Buffer *text,
                             int64_t first_line, int first_column);
/* Refuses a saved model, UTF-16 and the like, as the next two do. */
bool source_check_kind(const Source *source, Diagnostic *diagnostic);
/* The path "-" is standard input. */
const Source *source_read(Context *context, const char *path, Diagnostic *diagnostic);
/* The same for an open file, whose first bytes have been read. */
const Source *source_read_rest(Context *context, const char *path, FILE *file, const char *start,
                               size_t length, Diagnostic *diagnostic);
/* A line without its ending, or NULL past the last. */
const char *source_line(const Source *source, int line, size_t *length);
/* Of a pointer into the source's text. It counts lines from the top, so it is for errors only. */
Position source_position(const Source *source, const char *at);
