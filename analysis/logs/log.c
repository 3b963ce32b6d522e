#include "analysis/logs/log.h"

#include <dirent.h>
#include <fnmatch.h>
#include <unistd.h>

#include "analysis/logs/damage.h"
#include "analysis/logs/inductor.h"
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

bool log_is_recognised(Slice start)
{
    static const char *const marks[] = {"Recompiling function ",
                                        "torch._dynamo hit config",
                                        "Graph break",
                                        "] [__",
                                        "] [0/0] ",
                                        "torch._dynamo.",
                                        "torch._inductor.scheduler",
                                        "torch/_dynamo/utils.py:",
                                        "\"frame_compile_id\"",
                                        "] {\"str\": [",
                                        "BEFORE FUSION",
                                        "attempting fusion",
                                        "SchedulerNode("};
    for (int i = 0; i < COUNT_OF(marks); i++) {
        if (slice_find(start, marks[i]))
            return true;
    }
    return false;
}

bool log_is_jit(Slice start)
{
    return slice_find(start, "graph_executor_impl.cpp:") ||
           slice_find(start, " graph_executor.cpp:") || slice_find(start, " tensorexpr_fuser.cpp:");
}

bool log_has_channel(const Log *log, const char *channel)
{
    return map_find(&log->channels, channel, strlen(channel));
}

Log *log_add_other(Log *log)
{
    vec_push(&log->others, (Log){log->context, log->wanted, .name = log->name, .file = log->file});
    vec_last(&log->others).run.observed = true;
    return &vec_last(&log->others);
}

static void note_gaps(Log *log, const Damage *damage, const LogLines *lines)
{
    const char *gap = damage_describe_gap(damage, log->context, log->file);
    if (gap)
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

static bool feed(Log *log, void *const *states, LogLines *lines, Diagnostic *diagnostic)
{
    Damage damage = {0};
    for (LogLine line; log_lines_next(lines, &line);) {
        line.writer = writers_of_line(&log->writers, log->context, &line);
        damage_take_line(&damage, &line);
        if (line.level == 'J')
            map_insert(&log->channels, "jit", strlen("jit"));
        else if (line.channel.length && log->channels.count < CHANNEL_LIMIT)
            map_insert(&log->channels, line.channel.start, line.channel.length);
        for (int i = 0; readers[i]; i++) {
            if (states[i])
                readers[i]->line(states[i], &line);
        }
    }
    if (ferror(lines->file))
        return unpack_diagnose(log->file, diagnostic);
    const char *harm = damage_describe(&damage, log->context);
    note_gaps(log, &damage, lines);
    return !harm || diagnose(diagnostic, "%s: %s", log->file, harm);
}

static int is_log_file(const struct dirent *entry)
{
    static const char *const names[] = {"*.log", "*.log.gz", "*.log.zst", "*.log.xz", "*.log.bz2"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        if (fnmatch(names[i], entry->d_name, 0) == 0)
            return true;
    }
    return false;
}

bool log_is_folder(const char *path)
{
    DIR *folder = opendir(path);
    bool found = false;
    if (!folder)
        return false;
    for (const struct dirent *entry; !found && (entry = readdir(folder));)
        found = is_log_file(entry);
    closedir(folder);
    return found;
}

/* zstd leaves NAME.log beside NAME.log.zst, and that is one log. */
static bool has_plain_twin(Context *context, const char *path)
{
    const char *plain = context_intern(context, path, (size_t)(strrchr(path, '.') - path));
    return !path_ends_with(path, ".log") && access(plain, F_OK) == 0;
}

static bool feed_file(Log *log, void *const *states, const char *path, Diagnostic *diagnostic)
{
    LogLines lines = {0};
    FILE *file = unpack_open(log->context, log->file = path, diagnostic);
    writers_begin_file(&log->writers, strrchr(path, '/') + 1);
    bool done = file && log_lines_open(&lines, file, path, diagnostic) &&
                feed(log, states, &lines, diagnostic);
    log_lines_close(&lines);
    return done;
}

static bool feed_folder(Log *log, void *const *states, const char *path, Diagnostic *diagnostic)
{
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_log_file, alphasort);
    bool done =
        count > 0 ||
        diagnose(diagnostic, "%s is a folder, and holds no .log file as a TORCH_TRACE folder does",
                 path);
    for (int i = 0; i < count; i++) {
        const char *file = context_printf(log->context, "%s/%s", path, entries[i]->d_name);
        done = done &&
               (has_plain_twin(log->context, file) || feed_file(log, states, file, diagnostic));
        free(entries[i]);
    }
    free(entries);
    return done;
}

bool log_read(Log *log, const char *path, LogLines *lines, Diagnostic *diagnostic)
{
    void *states[COUNT_OF(readers)] = {0};
    log->name = log->name ? log->name : path_shown(path);
    log->file = log->name;
    log->run.observed = true;
    for (int i = 0; readers[i]; i++)
        states[i] = readers[i]->begin(log);
    bool done =
        lines ? feed(log, states, lines, diagnostic) : feed_folder(log, states, path, diagnostic);
    for (int i = 0; readers[i]; i++) {
        if (states[i])
            readers[i]->end(states[i]);
    }
    return done && (!log->damage || diagnose(diagnostic, "%s: %s", log->name, log->damage));
}

void log_free(Log *log)
{
    run_free(&log->run);
    vec_free(&log->limits);
    vec_free(&log->breaks);
    vec_free(&log->inputs);
    vec_free(&log->conditions);
    vec_free(&log->graphs);
    inductor_log_free(log->inductor);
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
