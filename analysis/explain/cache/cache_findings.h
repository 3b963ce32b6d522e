/* The caches as findings: what keeps a graph out of them, and what missed. */
#pragma once

#include "analysis/explain/cache/misses.h"
#include "analysis/report/report.h"

extern const Topic cache_topic;

/* The key of the one finding that has all of a single run's misses. */
#define CACHE_MISS_KEY "miss"

/* The overview's: each cause of a bypass, and the misses as one. */
void cache_findings(const Log *log, Report *report);
/* The question's. `earlier` is the log that the causes were found against, or NULL. */
void cache_answer(const Log *log, const Log *earlier, const MissCauses *causes, Report *report);

/* cache_listing.c: every lookup, summed up, as a table, and in JSON. */
void cache_print_summary(const Log *log, Screen *screen);
void cache_print_lookups(const void *analysis, int room, Screen *screen);
void cache_add_lookups(const Log *log, cJSON *answer);
/* The lookups that went that way. A miss that will recur counts as a bypass. */
CacheTally cache_tally_of(const Log *log, LookupResult result);
