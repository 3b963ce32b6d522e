/* Results side by side, suite by suite, and what changed beyond the noise. A single run is tallied
 * with itself on both sides. */
#pragma once

#include "cli/bench/result.h"

enum { SIDE_BASE, SIDE_NEW, SIDE_COUNT };

typedef enum { MODE_CHECKED, MODE_TIMED, MODE_COUNT } Mode;
typedef enum { METRIC_SPEEDUP, METRIC_COMPILE, METRIC_MEMORY, METRIC_COUNT } Metric;
typedef enum { TREND_SAME, TREND_BETTER, TREND_WORSE } Trend;

typedef struct {
    const char *title, *key, *unit;
    size_t figure, noise; /* offsets in a Result */
    bool is_ratio;        /* to the baseline, so that more is better */
    double least_change;  /* below this fraction nothing counts, however steady the rounds */
} MetricRow;

extern const MetricRow metric_table[METRIC_COUNT];

/* A figure on both sides. They are zero if it cannot be compared. */
typedef struct {
    double figures[SIDE_COUNT];
    double noise; /* the standard error of the change in its logarithm */
    double band;  /* the fraction by which it must change to count */
    Trend trend;
} Shift;

typedef struct {
    const char *suite, *name;
    const Result *results[MODE_COUNT][SIDE_COUNT]; /* or NULL */
    Shift shifts[METRIC_COUNT];
} CaseTally;

typedef struct {
    const char *name;
    const CaseTally *cases;
    int case_count;
    int passed[MODE_COUNT][SIDE_COUNT], tried[MODE_COUNT][SIDE_COUNT];
    Shift means[METRIC_COUNT]; /* geometric, over the cases that compare */
    int compared[METRIC_COUNT];
} SuiteTally;

typedef struct {
    VEC(CaseTally) cases;
    VEC(SuiteTally) suites;
    int regressions, improvements; /* of cases, and of means that no single case explains */
    StringList notes;
} Tally;

/* `threshold` is the least change of a speedup that counts, as a fraction; or negative for the
 * default. The tally must be freed even on failure. */
bool tally_make(Tally *tally, Context *context, const ResultList sides[SIDE_COUNT],
                double threshold, Diagnostic *diagnostic);
void tally_free(Tally *tally);

/* Whether a case began or ceased to pass. One that passed and is now missing is worse. */
Trend status_trend(const Result *const results[SIDE_COUNT]);
/* Whether some case moved beyond its own noise in the way that the suite's mean did. */
bool suite_explains_mean(const SuiteTally *suite, Metric metric);
