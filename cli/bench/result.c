#include "cli/bench/result.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analysis/compile/pipeline.h"
#include "cli/bench/csv.h"
#include "ir/file.h"
#include "ir/text/paste.h"

enum { FORMAT_VERSION = 2 };

typedef struct {
    const char *name;
    size_t offset;
    enum { COLUMN_VERSION, COLUMN_TEXT, COLUMN_FIGURE } kind;
    bool is_required;
} Column;

#define TEXT(field) #field, offsetof(Result, field), COLUMN_TEXT
#define FIGURE(field) #field, offsetof(Result, field), COLUMN_FIGURE

static const Column columns[] = {
    {"irbench_version", offsetof(Result, version), COLUMN_VERSION, true},
    {TEXT(suite), true},
    {TEXT(name), true},
    {TEXT(mode), true},
    {TEXT(status), true},
    {FIGURE(speedup)},
    {FIGURE(speedup_noise)},
    {FIGURE(ms)},
    {FIGURE(baseline_ms)},
    {FIGURE(compile_ms)},
    {FIGURE(compile_noise)},
    {FIGURE(cold_start_ms)},
    {FIGURE(tune_ms)},
    {FIGURE(memory_ratio)},
    {FIGURE(memory_noise)},
    {FIGURE(peak_mb)},
    {FIGURE(baseline_peak_mb)},
    {FIGURE(kernels)},
    {FIGURE(rounds)},
    {TEXT(config)},
    {TEXT(baseline)},
    {TEXT(reference)},
    {TEXT(machine)},
    {TEXT(detail)},
};

#define FOR_EACH_COLUMN(column) \
    for (const Column *column = columns; column < columns + COUNT_OF(columns); column++)

/* How one file lays its rows out. */
typedef struct {
    VEC(const Column *) order; /* NULL for a column that is not ours */
    char separator;
} Layout;

static const char **text_of(const Result *result, const Column *column)
{
    return (const char **)((const char *)result + column->offset);
}

static double *figure_of(const Result *result, const Column *column)
{
    return (double *)((const char *)result + column->offset);
}

Result result_new(void)
{
    Result result = {0};
    FOR_EACH_COLUMN (column) {
        if (column->kind == COLUMN_TEXT)
            *text_of(&result, column) = "";
    }
    return result;
}

cJSON *result_json(const Result *result)
{
    cJSON *object = cJSON_CreateObject();
    FOR_EACH_COLUMN (column) {
        if (column->kind == COLUMN_TEXT && **text_of(result, column))
            json_add_text(object, column->name, *text_of(result, column));
        else if (column->kind == COLUMN_FIGURE && *figure_of(result, column) > 0)
            cJSON_AddNumberToObject(object, column->name, *figure_of(result, column));
    }
    return object;
}

static const Column *column_named(const char *name)
{
    FOR_EACH_COLUMN (column) {
        if (strcasecmp(column->name, name) == 0)
            return column;
    }
    return NULL;
}

static int layout_count(const Layout *layout, const Column *column)
{
    int count = 0;
    FOR_EACH (each, &layout->order)
        count += *each == column;
    return count;
}

static bool may_be_row(Slice line)
{
    int fields = 1, required = 0;
    for (size_t i = 0; i < line.length; i++)
        fields += strchr(",;\t", line.start[i]) != NULL;
    FOR_EACH_COLUMN (column)
        required += column->is_required;
    return fields >= required;
}

static bool read_header(Context *context, const Source *source, CsvReader *reader, Layout *layout,
                        Diagnostic *diagnostic)
{
    source = paste_without_prose(context, source, may_be_row);
    if (!paste_check_utf8(source, &(bool){false}, diagnostic))
        return false;
    if (!csv_start_at_header(reader, context, source, columns[0].name))
        return diagnose_at(diagnostic, (Position){source},
                           "this is no file of irbench's: no header names the column %s",
                           columns[0].name);
    const char *start = reader->at;
    CsvRow row = {0};
    bool done = csv_read_row(reader, &row, diagnostic);
    layout->separator = reader->separator;
    FOR_EACH (field, &row)
        vec_push(&layout->order, column_named(field->text));
    vec_free(&row);
    FOR_EACH_COLUMN (column) {
        int count = layout_count(layout, column);
        if (done && (count > 1 || count < column->is_required))
            done = diagnose_at(diagnostic, source_position(source, start), "the column %s is %s",
                               column->name, count ? "here twice" : "missing");
    }
    return done;
}

/* Spreadsheets that part fields with semicolons write 1,5 for 1.5. */
static bool parse_figure(const char *text, char separator, double *figure)
{
    char digits[64], *end = NULL;
    if (snprintf(digits, sizeof digits, "%s", text) >= (int)sizeof digits)
        return false;
    if (separator == ';' && strchr(digits, ','))
        *strchr(digits, ',') = '.';
    *figure = strtod(digits, &end);
    return !*end && isfinite(*figure) && *figure >= 0;
}

static bool read_cell(const CsvReader *reader, const CsvField *field, const Column *column,
                      Result *result, Diagnostic *diagnostic)
{
    double *figure = figure_of(result, column);
    const char *wanted = NULL;
    if (column->kind == COLUMN_TEXT)
        *text_of(result, column) = csv_text(field);
    if (column->is_required && !*field->text)
        wanted = "a value";
    else if (column->kind != COLUMN_TEXT && !parse_figure(field->text, reader->separator, figure))
        wanted = "a number such as 1234.5";
    else if (result->version > FORMAT_VERSION)
        wanted = "a version that this release knows";
    else if (text_of(result, column) == &result->mode && !result_is_timing(result) &&
             strcmp(result->mode, MODE_ACCURACY) != 0)
        wanted = MODE_ACCURACY " or " MODE_PERFORMANCE;
    return !wanted || diagnose_at(diagnostic, source_position(reader->source, field->at),
                                  "%s needs %s, not '%s'", column->name, wanted, field->text);
}

/* A config or a baseline starts with a pipeline's name. In version 1, NNC's fused on the CPU
 * without saying so; this gives the setting that would now have to follow the name, or NULL. */
static const char *implied_in_version_1(const Result *result, const char *text)
{
    char name[16];
    Diagnostic unknown;
    (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(text, "+ "), text);
    const Pipeline *pipeline = pipeline_find(name, &unknown);
    return pipeline && pipeline->settings.fuser == FUSER_NNC && !strstr(text, "+cpu_fusion=") &&
                   !strstr(result->config, " cuda ")
               ? pipeline->in_version_1
               : NULL;
}

static void migrate(Context *context, const Result *result, const char **text)
{
    const char *setting = implied_in_version_1(result, *text);
    int length = (int)strcspn(*text, "+ ");
    if (setting)
        *text = context_printf(context, "%.*s+%s%s", length, *text, setting, *text + length);
}

/* The oldest in which the row means what it does, so that older releases read all that they can. */
static int version_needed(const Result *result)
{
    return implied_in_version_1(result, result->config) ||
                   implied_in_version_1(result, result->baseline)
               ? FORMAT_VERSION
               : 1;
}

static bool read_result(const CsvReader *reader, const Layout *layout, const CsvRow *row,
                        ResultList *results, Diagnostic *diagnostic)
{
    Result result = result_new();
    result.source = reader->source;
    result.at = row->items[0].at;
    if (row->count != layout->order.count)
        return diagnose_at(diagnostic, source_position(reader->source, result.at),
                           "the header has %d fields, but this row has %d", layout->order.count,
                           row->count);
    for (int i = 0; i < row->count; i++) {
        const Column *column = layout->order.items[i];
        if (column && !read_cell(reader, &row->items[i], column, &result, diagnostic))
            return false;
    }
    if (result.version < FORMAT_VERSION) {
        migrate(reader->context, &result, &result.config);
        migrate(reader->context, &result, &result.baseline);
    }
    vec_push(results, result);
    return true;
}

/* Files that were joined with cat have one in the middle. */
static bool repeats_header(const Layout *layout, const CsvRow *row)
{
    bool same = row->count == layout->order.count;
    for (int i = 0; same && i < row->count; i++)
        same = column_named(row->items[i].text) == layout->order.items[i];
    return same;
}

bool results_read(Context *context, const Source *source, ResultList *results,
                  Diagnostic *diagnostic)
{
    CsvReader reader;
    Layout layout = {0};
    CsvRow row = {0};
    bool done = read_header(context, source, &reader, &layout, diagnostic);
    while (done && (done = csv_read_row(&reader, &row, diagnostic)) && row.count)
        done = repeats_header(&layout, &row) ||
               read_result(&reader, &layout, &row, results, diagnostic);
    vec_free(&row);
    vec_free(&layout.order);
    return done;
}

/* The header, if there is no result. */
static void print_row(const Layout *layout, const Result *result, Buffer *out)
{
    for (int i = 0; i < layout->order.count; i++) {
        const Column *column = layout->order.items[i];
        buffer_repeat(out, layout->separator, i > 0);
        if (!column)
            continue;
        if (!result)
            buffer_puts(out, column->name);
        else if (column->kind == COLUMN_VERSION)
            buffer_int(out, version_needed(result));
        else if (column->kind == COLUMN_TEXT)
            csv_print_text(*text_of(result, column), out);
        else if (*figure_of(result, column) > 0)
            buffer_printf(out, "%.5g", *figure_of(result, column));
    }
    buffer_putc(out, '\n');
}

static void start_file(Layout *layout, Buffer *out)
{
    layout->separator = ',';
    FOR_EACH_COLUMN (column)
        vec_push(&layout->order, column);
    print_row(layout, NULL, out);
}

static bool continue_file(const char *path, Layout *layout, Buffer *out, Context *context,
                          Diagnostic *diagnostic)
{
    CsvReader reader;
    const Source *source = source_read(context, path, diagnostic);
    if (!source || !read_header(context, source, &reader, layout, diagnostic))
        return false;
    FOR_EACH_COLUMN (column) {
        if (!layout_count(layout, column))
            return diagnose(diagnostic, "%s has no column %s to add to: name a new file", path,
                            column->name);
    }
    buffer_repeat(out, '\n', source->text[source->length - 1] != '\n');
    return true;
}

bool results_append(Context *context, const char *path, const Result *results, int count,
                    Diagnostic *diagnostic)
{
    struct stat status;
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK, 0666);
    if (file < 0)
        return diagnose(diagnostic, "cannot write %s: %s", path, strerror(errno));
    flock(file, LOCK_EX); /* where a file system has no locks, one write is still whole */
    Layout layout = {0};
    Buffer text = {0};
    bool done = (fstat(file, &status) == 0 && S_ISREG(status.st_mode)) ||
                diagnose(diagnostic, "cannot add rows to %s: it is not a regular file", path);
    if (done && status.st_size == 0)
        start_file(&layout, &text);
    else if (done)
        done = continue_file(path, &layout, &text, context, diagnostic);
    for (int i = 0; done && i < count; i++)
        print_row(&layout, &results[i], &text);
    done = done && file_append(file, path, &text, diagnostic);
    if (close(file) != 0 && done) /* a network file system reports a full disk only now */
        done = diagnose(diagnostic, "cannot write %s: %s", path, strerror(errno));
    buffer_free(&text);
    vec_free(&layout.order);
    return done;
}
