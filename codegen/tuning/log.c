#include "codegen/tuning/log.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <sys/stat.h>

#include "codegen/tuning/host.h"
#include "ir/file.h"
#include "ir/text/json.h"
#include "ir/text/paste.h"

enum { FORMAT_VERSION = 1 };

#define LINE_START "{\"version\":"

const char *workload_key(Context *context, const char *text)
{
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
    return context_printf(context, "%016" PRIx64, hash);
}

TuningLog tuning_log_new(Context *context)
{
    return (TuningLog){context, "the tuning log", host_describe(context)};
}

void tuning_log_free(TuningLog *log)
{
    if (log->file)
        (void)fclose(log->file); /* nothing waits in its buffer */
    FOR_EACH (history, &log->histories)
        vec_free(&history->attempts);
    vec_free(&log->histories);
    vec_free(&log->records);
    map_free(&log->numbers);
}

const History *tuning_log_history(const TuningLog *log, const char *key)
{
    const MapEntry *entry = map_find(&log->numbers, key, strlen(key));
    return entry ? &log->histories.items[entry->number - 1] : NULL;
}

const Record *tuning_log_record(const TuningLog *log, const char *key)
{
    const History *history = tuning_log_history(log, key);
    return history && history->record ? &log->records.items[history->record - 1] : NULL;
}

const Record *tuning_log_foreign_record(const TuningLog *log, const char *key)
{
    const Record *found = NULL;
    FOR_EACH (record, &log->records) {
        if (record->key == key && record->machine != log->machine)
            found = record;
    }
    return found;
}

static History *open_history(TuningLog *log, const char *key)
{
    MapEntry *entry = map_insert(&log->numbers, key, strlen(key));
    if (!entry->number) {
        vec_push(&log->histories, (History){0});
        entry->number = log->histories.count;
    }
    return &log->histories.items[entry->number - 1];
}

static void keep_attempt(TuningLog *log, const char *key, Attempt attempt)
{
    History *history = open_history(log, key);
    vec_push(&history->attempts, attempt);
    history->is_settled = false;
}

static void keep_record(TuningLog *log, Record record)
{
    vec_push(&log->records, record);
    if (record.machine != log->machine)
        return;
    History *history = open_history(log, record.key);
    history->record = log->records.count;
    history->is_settled = true;
}

/* Writing. */

static bool write_text(TuningLog *log, const char *text, Diagnostic *diagnostic)
{
    Buffer line = {0};
    buffer_printf(&line, "%s\n", text);
    bool is_written = !log->file || file_append(fileno(log->file), log->path, &line, diagnostic);
    buffer_free(&line);
    return is_written;
}

static bool write_line(TuningLog *log, cJSON *line, Diagnostic *diagnostic)
{
    char *text = cJSON_PrintUnformatted(line);
    cJSON_Delete(line);
    if (!text)
        memory_exhausted();
    bool is_written = write_text(log, text, diagnostic);
    cJSON_free(text);
    return is_written;
}

static cJSON *start_line(const TuningLog *log, const char *kind, const char *key,
                         const char *scheme)
{
    cJSON *line = json_new_answer();
    json_add_text(line, "kind", kind);
    json_add_text(line, "key", key);
    json_add_text(line, "machine", log->machine);
    json_add_text(line, "tactics", scheme);
    return line;
}

static void add_measure(cJSON *line, const char *key, double measure)
{
    cJSON_AddNumberToObject(line, key, round(measure * 1e6) / 1e6);
}

bool tuning_log_add_attempt(TuningLog *log, const char *key, Attempt attempt,
                            Diagnostic *diagnostic)
{
    keep_attempt(log, key, attempt);
    cJSON *line = start_line(log, attempt.is_wrong ? "wrong" : "attempt", key, attempt.scheme);
    if (!attempt.is_wrong)
        add_measure(line, "ratio", attempt.ratio);
    return write_line(log, line, diagnostic);
}

bool tuning_log_add_record(TuningLog *log, Record record, Diagnostic *diagnostic)
{
    record.machine = log->machine;
    keep_record(log, record);
    cJSON *line = start_line(log, "record", record.key, record.scheme);
    add_measure(line, "default_ms", record.default_ms);
    add_measure(line, "ms", record.ms);
    json_add_text(line, "operators", record.operators);
    json_add_text(line, "kernel", record.text);
    json_add_text(line, "pipeline", record.pipeline);
    cJSON *settings = cJSON_AddObjectToObject(line, "settings");
    for (int i = 0; i < settings_in_force(&record.settings); i++) {
        Buffer value = {0};
        setting_print(&setting_table[i], &record.settings, &value);
        json_add_text(settings, setting_table[i].key, buffer_text(&value));
        buffer_free(&value);
    }
    return write_line(log, line, diagnostic);
}

/* Reading. */

typedef struct {
    TuningLog *log;
    Diagnostic *diagnostic;
    const cJSON *line;
    int number;
} Reader;

static bool read_text(const Reader *reader, const char *key, const char **text)
{
    const char *value = json_string(reader->line, key);
    *text = context_string(reader->log->context, value ? value : "");
    return value || diagnose(reader->diagnostic, "\"%s\" must be a string", key);
}

static bool read_measure(const Reader *reader, const char *key, double *measure)
{
    *measure = cJSON_GetNumberValue(json_member(reader->line, key));
    return (isfinite(*measure) && *measure >= 0) ||
           diagnose(reader->diagnostic, "\"%s\" must be a number, and not negative", key);
}

/* A setting that is newer than the record is taken to have had the value that `native` gives it. */
static bool read_settings(const Reader *reader, Settings *settings)
{
    const cJSON *object = json_member(reader->line, "settings");
    *settings = pipeline_find("native", reader->diagnostic)->settings;
    bool fits =
        cJSON_IsObject(object) || diagnose(reader->diagnostic, "\"settings\" must be an object");
    for (int i = 0; fits && i < setting_count; i++) {
        const char *key = setting_table[i].key, *value = NULL;
        if (json_member(object, key))
            fits =
                read_text(&(Reader){reader->log, reader->diagnostic, object}, key, &value) &&
                settings_assign(settings, context_printf(reader->log->context, "%s=%s", key, value),
                                reader->diagnostic);
    }
    return fits;
}

static bool read_record(const Reader *reader, Record *record)
{
    return read_text(reader, "kernel", &record->text) &&
           read_text(reader, "operators", &record->operators) &&
           read_text(reader, "pipeline", &record->pipeline) &&
           read_measure(reader, "default_ms", &record->default_ms) &&
           read_measure(reader, "ms", &record->ms) && read_settings(reader, &record->settings) &&
           (record->key == workload_key(reader->log->context, record->text) ||
            diagnose(reader->diagnostic, "\"key\" is not that of the text in \"kernel\""));
}

/* Logs may name Winograd's squares of 4x4, which let a pixel spoil other windows. A kernel that
 * they sped up gets those of 2x2. */
static const char *upgrade_scheme(Context *context, const char *scheme)
{
    Buffer copy = {0};
    buffer_printf(&copy, "%s", scheme);
    for (char *at = copy.data; at && (at = strstr(at, "=winograd-4x4"));) {
        at += strlen("=winograd-");
        at[0] = at[2] = '2';
    }
    return context_take(context, &copy);
}

static bool read_line(const Reader *reader)
{
    TuningLog *log = reader->log;
    const char *kinds[] = {"record", "attempt", "wrong"}, *kind = NULL;
    Record record = {.line = reader->number};
    if (cJSON_GetNumberValue(json_member(reader->line, "version")) != FORMAT_VERSION)
        return diagnose(reader->diagnostic, "\"version\" must be 1: is this a newer irtune's log?");
    if (!read_text(reader, "kind", &kind) || !read_text(reader, "key", &record.key) ||
        !read_text(reader, "machine", &record.machine) ||
        !read_text(reader, "tactics", &record.scheme))
        return false;
    record.scheme = upgrade_scheme(log->context, record.scheme);
    if (strcmp(kind, "record") == 0) {
        bool fits = read_record(reader, &record);
        if (fits)
            keep_record(log, record);
        return fits;
    }
    Attempt attempt = {record.scheme, strcmp(kind, "wrong") == 0};
    if (!attempt.is_wrong && strcmp(kind, "attempt") != 0)
        return diagnose_unknown(reader->diagnostic, "kind", kind,
                                &(StringList){kinds, COUNT_OF(kinds)});
    if (!attempt.is_wrong && !read_measure(reader, "ratio", &attempt.ratio))
        return false;
    if (record.machine == log->machine)
        keep_attempt(log, record.key, attempt);
    return true;
}

/* A line that starts as ours do, and does not end as they do, is one whose writing was stopped. */
static bool take_line(Reader *reader, const char *text, StringList *notes)
{
    cJSON *line = cJSON_ParseWithOpts(text, NULL, true);
    bool is_torn = !line && strncmp(text, LINE_START, MIN(strlen(text), strlen(LINE_START))) == 0;
    if (is_torn)
        context_note(reader->log->context, notes, "line %d of %s is incomplete, and is skipped",
                     reader->number, reader->log->path);
    reader->line = line;
    bool fits = is_torn || (cJSON_IsObject(line)
                                ? read_line(reader)
                                : diagnose(reader->diagnostic,
                                           "this is not a tuning log: each line must be a JSON "
                                           "object that irtune wrote"));
    cJSON_Delete(line);
    return fits;
}

static bool read_lines(TuningLog *log, const Source *source, StringList *notes,
                       Diagnostic *diagnostic)
{
    Reader reader = {log, diagnostic};
    Buffer line = {0};
    bool fits = true;
    source = paste_without_prose(log->context, source, paste_opens_object);
    for (const char *at = source->text, *end = at + source->length; fits && at < end; at++) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        size_t length = (size_t)((newline ? newline : end) - at);
        buffer_truncate(&line, 0);
        buffer_append(&line, at, length - (length && at[length - 1] == '\r'));
        reader.number++;
        fits = strspn(buffer_text(&line), " \t") == line.length ||
               take_line(&reader, line.data, notes);
        at += length;
    }
    if (!fits)
        diagnostic->position = (Position){source, reader.number, 1};
    buffer_free(&line);
    return fits;
}

bool tuning_log_read(TuningLog *log, const char *path, StringList *notes, Diagnostic *diagnostic)
{
    const Source *source = source_read(log->context, log->path = path, diagnostic);
    return source && read_lines(log, source, notes, diagnostic);
}

bool tuning_log_resume(TuningLog *log, const char *path, StringList *notes, Diagnostic *diagnostic)
{
    struct stat status;
    bool has_lines = stat(path, &status) == 0 && S_ISREG(status.st_mode);
    const Source *source = has_lines ? source_read(log->context, path, diagnostic) : NULL;
    log->path = path;
    if (has_lines && (!source || !read_lines(log, source, notes, diagnostic)))
        return false;
    if (!(log->file = fopen(path, "a")))
        return diagnose(diagnostic, "cannot write %s: %s", path, strerror(errno));
    bool is_open_ended = source && source->length && source->text[source->length - 1] != '\n';
    return !is_open_ended || write_text(log, "", diagnostic);
}
