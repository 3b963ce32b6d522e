/* Lookups that have one cause, added up. Processes compile side by side, so their seconds are not
 * added: the costliest one's count. */
#pragma once

#include "analysis/logs/cache.h"
#include "analysis/logs/frame_index.h"

typedef struct {
    int writer, compiles;
    double seconds;
    double recompiling; /* of those, the ones that a recompile's finding has too */
    const CachedCompile *latest;
} CacheShare;

/* Zeroed, it is empty and ready. */
typedef struct {
    StringList functions; /* a few more than are ever named, each once */
    VEC(CacheShare) shares;
    bool has_autograd, has_fx;
} CacheTally;

void cache_tally_add(CacheTally *tally, const CachedCompile *compile, const char *function,
                     const CacheLookup *lookup);
CacheShare cache_tally_total(const CacheTally *tally);
void cache_tally_free(CacheTally *tally);

const char *cache_tally_functions(Context *context,
                                  const CacheTally *tally); /* "f, g and others" */
const char *cache_tally_caches(const CacheTally *tally);    /* "both caches" */

static inline const char *cache_function(const FrameIndex *frames, const CachedCompile *compile)
{
    return frame_index_function(frames, compile->writer, compile->id, compile->frame);
}
