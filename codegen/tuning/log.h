/* The tuning log: JSON Lines that are only ever appended. docs/tuning.md has the format.
 * Its texts live as long as the context. */
#pragma once

#include "analysis/compile/pipeline.h"

/* One scheme, timed against the defaults. */
typedef struct {
    const char *scheme;
    bool is_wrong; /* its results were not the defaults' */
    double ratio;  /* its time over theirs */
} Attempt;

/* The verdict on a workload. */
typedef struct {
    const char *key, *machine;
    const char *text, *operators;
    const char *pipeline;
    Settings settings;
    const char *scheme;
    double default_ms, ms; /* of all its launches in one run */
    int line;              /* 0 if it is newer than the file's reading */
} Record;

/* What is known of a workload on this machine. */
typedef struct {
    VEC(Attempt) attempts;
    int record;      /* one more than the place of its last, or 0 */
    bool is_settled; /* that record is newer than every attempt */
} History;

typedef struct {
    Context *context;
    const char *path, *machine;
    VEC(Record) records; /* of every machine, oldest first */
    VEC(History) histories;
    Map numbers; /* one more than a history's place, by key */
    FILE *file;  /* or NULL, if nothing is to be written */
} TuningLog;

/* An empty log that is kept in memory alone. */
TuningLog tuning_log_new(Context *context);
/* These two add a file's lines to a new log. One that was cut short is skipped, with a note. */
bool tuning_log_read(TuningLog *log, const char *path, StringList *notes, Diagnostic *diagnostic);
/* The file is made if it is missing, and gains all that is added from now on. */
bool tuning_log_resume(TuningLog *log, const char *path, StringList *notes, Diagnostic *diagnostic);
void tuning_log_free(TuningLog *log);

/* These last until the log next grows, and are NULL if there is none. */
const History *tuning_log_history(const TuningLog *log, const char *key);
const Record *tuning_log_record(const TuningLog *log, const char *key);
const Record *tuning_log_foreign_record(const TuningLog *log,
                                        const char *key); /* another machine's */

bool tuning_log_add_attempt(TuningLog *log, const char *key, Attempt attempt,
                            Diagnostic *diagnostic);
bool tuning_log_add_record(TuningLog *log, Record record, Diagnostic *diagnostic);

/* Of a kernel's canonical text. */
const char *workload_key(Context *context, const char *text);
