/* Why compilations missed the caches, found by setting each key beside an earlier one. */
#pragma once

#include "analysis/explain/cache/key_differences.h"
#include "analysis/explain/cache/tally.h"

typedef enum {
    MISS_UNMATCHED,  /* there is no earlier key to set beside it */
    MISS_GUARD,      /* the cache had the key, but for other sizes */
    MISS_SAME_KEY,   /* the earlier run had that very key */
    MISS_OTHER_KEY,  /* with its differences */
    MISS_UNLISTED,   /* the keys differ, but a log does not list their parts */
    MISS_UNEXPLAINED /* the keys differ, and none of their parts does */
} MissKind;

typedef struct {
    MissKind kind;
    KeyDifferences differences;
    const char *guard;      /* or NULL */
    const char *id, *rival; /* of its first compilation, and of the one set beside that; or NULL */
    CacheTally missed;
    CacheTally found; /* the keys that are new since the earlier run, but hit all the same */
} MissCause;

typedef VEC(MissCause) MissCauses;

/* With no earlier log, each compilation is set beside the last of the same frame. */
MissCauses cache_miss_causes(const Log *log, const Log *earlier);
void miss_causes_free(MissCauses *causes);
/* Its first few differences, in one clause. */
const char *miss_cause_differences(Context *context, const MissCause *cause);
/* What follows "missed the caches: " when two runs are compared. */
const char *miss_cause_clause(const MissCause *cause, const Log *log, const Log *earlier);

/* One with a reason would miss at every start, and counts as a bypass. */
static inline bool lookup_is_plain_miss(const CacheLookup *lookup)
{
    return lookup->result == LOOKUP_MISS && !lookup->reason;
}
