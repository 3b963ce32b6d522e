#include "cli/bench/csv.h"

#include <strings.h>

bool csv_start_at_header(CsvReader *reader, Context *context, const Source *source,
                         const char *word)
{
    const char *line = source->text, *at = line;
    for (; *at && strncasecmp(at, word, strlen(word)) != 0; at++) {
        if (*at == '\n' || *at == '\r')
            line = at + 1;
    }
    char separator = line[strcspn(line, ",;\t\r\n")];
    *reader =
        (CsvReader){context, source, line, separator == ';' || separator == '\t' ? separator : ','};
    return *at != '\0';
}

static bool ends_field(const CsvReader *reader)
{
    return *reader->at == reader->separator || strchr("\r\n", *reader->at);
}

static void skip_spaces(CsvReader *reader)
{
    reader->at += strspn(reader->at, " ");
}

static bool read_quoted(CsvReader *reader, Buffer *text, Diagnostic *diagnostic)
{
    const char *start = reader->at++;
    for (; reader->at[0] != '"' || reader->at[1] == '"'; reader->at++) {
        if (!*reader->at)
            return diagnose_at(diagnostic, source_position(reader->source, start),
                               "this quote is never closed");
        reader->at += *reader->at == '"';
        buffer_putc(text, *reader->at);
    }
    reader->at++;
    skip_spaces(reader);
    return ends_field(reader) ||
           diagnose_at(diagnostic, source_position(reader->source, reader->at),
                       "a field must end at its closing quote; write \"\" for a quote inside one");
}

static void read_bare(CsvReader *reader, Buffer *text)
{
    const char *start = reader->at;
    while (!ends_field(reader))
        reader->at++;
    const char *end = reader->at;
    while (end > start && end[-1] == ' ')
        end--;
    buffer_append(text, start, (size_t)(end - start));
}

static bool read_field(CsvReader *reader, CsvField *field, Diagnostic *diagnostic)
{
    Buffer text = {0};
    bool done = true;
    skip_spaces(reader);
    field->at = reader->at;
    if (*reader->at == '"')
        done = read_quoted(reader, &text, diagnostic);
    else
        read_bare(reader, &text);
    field->text = context_take(reader->context, &text);
    return done;
}

bool csv_read_row(CsvReader *reader, CsvRow *row, Diagnostic *diagnostic)
{
    bool is_blank = true;
    for (row->count = 0; *reader->at || row->count;) {
        CsvField field;
        if (!read_field(reader, &field, diagnostic))
            return false;
        vec_push(row, field);
        is_blank &= !*field.text;
        char end = *reader->at;
        reader->at += end != '\0';
        if (end == reader->separator)
            continue;
        if (!is_blank)
            break;
        row->count = 0;
    }
    return true;
}

void csv_print_text(const char *text, Buffer *out)
{
    bool is_guarded = *text && strchr("=+-@'.0123456789 \t\r\n", *text);
    bool is_quoted = is_guarded || strpbrk(text, ",;\" \t\r\n");
    buffer_puts(out, is_guarded ? "\"'" : is_quoted ? "\"" : "");
    for (; *text; text++)
        buffer_repeat(out, *text, *text == '"' ? 2 : 1);
    buffer_puts(out, is_quoted ? "\"" : "");
}

const char *csv_text(const CsvField *field)
{
    return field->text + (field->text[0] == '\'');
}
