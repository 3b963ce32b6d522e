/* What irbench found for a case, and the CSV files that keep it. docs/benchmarks.md has the format.
 *
 * A file must open in every later release: add columns, and never rename one or change its sense.
 */
#pragma once

#include "ir/text/json.h"

#define MODE_ACCURACY "accuracy"
#define MODE_PERFORMANCE "performance"
#define RESULT_PASS "pass"

/* Figures are above zero, so zero means "not measured". A noise is the standard error of the
 * figure's logarithm. No text is NULL. */
typedef struct {
    const char *suite, *name, *mode;
    const char *status; /* anything but RESULT_PASS is a failure */
    const char *config, *machine;
    const char *reference; /* what judged its accuracy, or the peer whose time it was set against */
    const char *baseline;
    const char *detail;
    double speedup, speedup_noise, ms, baseline_ms;
    double compile_ms, compile_noise, cold_start_ms, tune_ms;
    double memory_ratio, memory_noise, peak_mb, baseline_peak_mb;
    double kernels, rounds;

    double version;       /* of the format that it was read in */
    const Source *source; /* with `at`, the row that it was read from */
    const char *at;
} Result;

typedef VEC(Result) ResultList;

/* With every text empty. */
Result result_new(void);
cJSON *result_json(const Result *result);

static inline bool result_passed(const Result *result)
{
    return strcmp(result->status, RESULT_PASS) == 0;
}

static inline bool result_is_timing(const Result *result)
{
    return strcmp(result->mode, MODE_PERFORMANCE) == 0;
}

/* Appends the source's rows. */
bool results_read(Context *context, const Source *source, ResultList *results,
                  Diagnostic *diagnostic);
/* Adds rows to a file, whole or not at all, in the order of its own header. A new file gets one.
 * Several processes may do so at once. */
bool results_append(Context *context, const char *path, const Result *results, int count,
                    Diagnostic *diagnostic);
