#include "analysis/logs/log.h"

#include <sys/stat.h>
#include <unistd.h>

#include "analysis/logs/artifacts.h"
#include "analysis/logs/cache.h"
#include "analysis/logs/damage.h"
#include "analysis/logs/inductor.h"
#include "analysis/logs/setup.h"
#include "analysis/logs/timing.h"
#include "ir/file.h"
#include "ir/unpack.h"

#define X(reader) extern const LogReader reader;
#include "analysis/logs/readers.def"
#undef X

enum { CHANNEL_LIMIT = 1024 };

static const LogReader *const readers[] = {
#define X(reader) &(reader),
#include "analysis/logs/readers.def"
#undef X
    NULL};

typedef struct {
    Log *log;
    void *states[COUNT_OF(readers)];
    TraceReader trace;
} Reading;

LogMatch log_recognise(const char *name, Slice start)
{
    LogMatch best = MATCH_NONE;
    for (int i = 0; readers[i]; i++) {
        LogMatch match = readers[i]->recognise ? readers[i]->recognise(name, start) : MATCH_NONE;
        best = MAX(best, match);
    }
    return best;
}

bool log_has_mark(Slice start, const char *const *marks)
{
    while (*marks && !slice_find(start, *marks))
        marks++;
    return *marks;
}

bool log_has_channel(const Log *log, const char *channel)
{
    return map_find(&log->channels, channel, strlen(channel));
}

int log_minor_release(const Log *log)
{
    Slice release = slice_of(log->release ? log->release : "");
    return text_take(&release, "2.") ? text_take_number(&release) : -1;
}

Log *log_add_other(Log *log)
{
    vec_push(&log->others, (Log){log->context, log->wanted, .name = log->name, .file = log->file,
                                 .release = log->release});
    vec_last(&log->others).run.observed = true;
    return &vec_last(&log->others);
}

static void note_gaps(Log *log, const Damage *damage, const LogLines *lines)
{
    const char *gap = damage_describe_gap(damage, log->context, log->file);
    if (gap && !path_ends_with(log->file, "_node_mappings.json")) /* it has no last line break */
        context_note(log->context, &log->gaps, "%s", gap);
    if (unwrap_has_lost(lines->unwrapper))
        context_note(log->context, &log->gaps, "some of the JSON of %s is cut short or damaged",
                     log->file);
    if (!lines->number && strstr(log->file, "dedicated_log_torch_trace"))
        context_note(log->context, &log->gaps, "%s is empty", log->file);
    if (log->writers.overflow)
        context_note(log->context, &log->gaps, "only the first %d processes of %s are told apart",
                     WRITER_LIMIT, log->name);
}

static bool feed(Reading *reading, LogLines *lines, Diagnostic *diagnostic)
{
    Log *log = reading->log;
    Damage damage = {0};
    for (LogLine line; log_lines_next(lines, &line);) {
        line.writer = writers_of_line(&log->writers, log->context, &line);
        damage_take_line(&damage, &line);
        trace_take_line(&reading->trace, &line);
        if (line.is_trace && line.level)
            map_insert(&log->channels, "trace", strlen("trace"));
        else if (line.level == 'J')
            map_insert(&log->channels, "jit", strlen("jit"));
        else if (line.channel.length && log->channels.count < CHANNEL_LIMIT)
            map_insert(&log->channels, line.channel.start, line.channel.length);
        for (int i = 0; readers[i]; i++) {
            if (reading->states[i] && readers[i]->line)
                readers[i]->line(reading->states[i], &line);
        }
    }
    trace_flush(&reading->trace);
    if (ferror(lines->file))
        return unpack_diagnose(log->file, diagnostic);
    const char *harm = damage_describe(&damage, log->context);
    note_gaps(log, &damage, lines);
    return !harm || diagnose(diagnostic, "%s: %s", log->file, harm);
}

/* It is opened under a context of its own, so that a file which is no log is no input either. */
static bool is_recognised(const char *path)
{
    Context *context = context_new();
    Diagnostic ignored;
    LogLines lines = {0};
    FILE *file = unpack_open(context, path, &ignored);
    bool found = file && log_lines_open(&lines, file, path, &ignored) &&
                 log_recognise(path, log_lines_peek(&lines)) >= MATCH_LOG;
    log_lines_close(&lines);
    context_free(context);
    return found;
}

/* A NAME.log is read whatever it starts with, since one that is empty or damaged is a gap. zstd
 * leaves it beside NAME.log.zst, and that is one log. */
static bool is_log_file(Context *context, const char *path)
{
    static const char *const packings[] = {".gz", ".zst", ".xz", ".bz2"};
    const char *plain = path;
    for (int i = 0; i < COUNT_OF(packings); i++)
        plain = path_ends_with(path, packings[i]) ? path_with_ending(context, path, "") : plain;
    if (plain != path && access(plain, F_OK) == 0)
        return false;
    struct stat status;
    return path_ends_with(plain, ".log") ||
           (stat(path, &status) == 0 && S_ISREG(status.st_mode) && is_recognised(path));
}

/* Links to folders are not followed, since they may go round. */
static bool find_logs(Context *context, const char *folder, StringList *logs,
                      Diagnostic *diagnostic)
{
    StringList paths = {0};
    bool done = folder_list(&context->arena, folder, &paths, diagnostic);
    FOR_EACH (path, &paths) {
        struct stat status;
        if (lstat(*path, &status) == 0 && S_ISDIR(status.st_mode))
            done = done && find_logs(context, *path, logs, diagnostic);
        else if (is_log_file(context, *path))
            vec_push(logs, *path);
    }
    vec_free(&paths);
    return done;
}

bool log_is_folder(Context *context, const char *path)
{
    StringList logs = {0};
    bool found = find_logs(context, path, &logs, &(Diagnostic){0}) && logs.count;
    vec_free(&logs);
    return found;
}

static bool feed_folder(Reading *reading, const char *folder, Diagnostic *diagnostic)
{
    Log *log = reading->log;
    StringList logs = {0};
    bool done = find_logs(log->context, folder, &logs, diagnostic) &&
                (logs.count ||
                 diagnose(diagnostic,
                          "%s is a folder, and holds no log as a TORCH_TRACE folder does", folder));
    for (int i = 0; done && i < logs.count; i++) {
        LogLines lines = {0};
        const char *path = log->file = logs.items[i], *within = path + strlen(folder);
        FILE *file = unpack_open(log->context, path, diagnostic);
        writers_begin_file(&log->writers, within + (*within == '/'));
        done = file && log_lines_open(&lines, file, path, diagnostic) &&
               feed(reading, &lines, diagnostic);
        log_lines_close(&lines);
    }
    vec_free(&logs);
    return done;
}

static void read_release(void *state, const TraceRecord *record)
{
    Log *log = state;
    if (!log->release)
        log->release =
            text_keep(log->context, text_between(record->payload, "\"pytorch_version\": \"", "\""));
}

static void subscribe(Reading *reading, const TraceHandler *handlers, void *state)
{
    for (const TraceHandler *handler = handlers; handler && handler->kind; handler++) {
        if (!handler->parts || (handler->parts & reading->log->wanted))
            vec_push(&reading->trace.subscribers, (TraceSubscriber){handler, state});
    }
}

bool log_read(Log *log, const char *path, LogLines *lines, Diagnostic *diagnostic)
{
    static const TraceHandler own_records[] = {{"torch_version", read_release}, {0}};
    Reading reading = {log, .trace = {log->context, &log->writers}};
    log->name = log->name ? log->name : path_shown(path);
    log->file = log->name;
    log->run.observed = true;
    subscribe(&reading, own_records, log);
    for (int i = 0; readers[i]; i++) {
        reading.states[i] = readers[i]->begin(log);
        if (reading.states[i])
            subscribe(&reading, readers[i]->records, reading.states[i]);
    }
    bool done = lines ? feed(&reading, lines, diagnostic) : feed_folder(&reading, path, diagnostic);
    for (int i = 0; readers[i]; i++) {
        if (reading.states[i])
            readers[i]->end(reading.states[i]);
    }
    if (reading.trace.is_mixed)
        log->damage =
            "the traces of several processes are mixed in it; give the files that PyTorch wrote";
    trace_free(&reading.trace);
    return done && (!log->damage || diagnose(diagnostic, "%s: %s", log->name, log->damage));
}

void log_free(Log *log)
{
    run_free(&log->run);
    log_timing_free(log->timing);
    vec_free(&log->limits);
    vec_free(&log->breaks);
    vec_free(&log->skips);
    vec_free(&log->failures);
    vec_free(&log->inputs);
    vec_free(&log->conditions);
    vec_free(&log->graphs);
    inductor_log_free(log->inductor);
    artifacts_free(log->artifacts);
    cache_log_free(log->cache);
    setup_free(log->setup);
    vec_free(&log->members);
    FOR_EACH (steps, &log->steps)
        vec_free(steps);
    vec_free(&log->steps);
    map_free(&log->channels);
    writers_free(&log->writers);
    FOR_EACH (other, &log->others)
        log_free(other);
    vec_free(&log->others);
    vec_free(&log->ranks);
    vec_free(&log->gaps);
    vec_free(&log->notes);
}
