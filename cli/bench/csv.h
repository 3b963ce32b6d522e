/* CSV as RFC 4180 has it, and as spreadsheets save it. */
#pragma once

#include "ir/diagnostic.h"

typedef struct {
    const char *text; /* without its quotes, or the spaces around it */
    const char *at;   /* where it starts in the source */
} CsvField;

typedef VEC(CsvField) CsvRow;

typedef struct {
    Context *context;
    const Source *source;
    const char *at;
    char separator;
} CsvReader;

/* Starts at the first line that holds `word` in any case, and takes the separator from that line: a
 * comma, a semicolon or a tab. False if there is no such line. */
bool csv_start_at_header(CsvReader *reader, Context *context, const Source *source,
                         const char *word);
/* The next row that is not blank. At the end it has no fields. */
bool csv_read_row(CsvReader *reader, CsvRow *row, Diagnostic *diagnostic);

/* An apostrophe goes before text that a spreadsheet would take for a formula, number or date. */
void csv_print_text(const char *text, Buffer *out);
/* Takes that apostrophe off again. */
const char *csv_text(const CsvField *field);
