/* What the compile caches said to each compilation of a timeline. */
#include <math.h>

#include "analysis/logs/cache.h"
#include "analysis/view/timeline.h"

static const char *word_lookups(const CachedCompile *compile)
{
    int counts[LOOKUP_UNKNOWN + 1] = {0};
    FOR_EACH (lookup, &compile->lookups)
        counts[lookup->result]++;
    if (counts[LOOKUP_HIT])
        return counts[LOOKUP_MISS] || counts[LOOKUP_BYPASS] ? "partial cache hit" : "cache hit";
    return counts[LOOKUP_BYPASS] ? "cache bypassed" : counts[LOOKUP_MISS] ? "cache miss" : NULL;
}

/* An id may come again after a reset, and then the time tells whose lookup it was. */
static bool could_have_asked(const LoggedCompilation *logged, double time)
{
    if (!logged || logged->end <= 0 || time <= 0)
        return true;
    double since = fmod(time - fmod(logged->start, DAY_SECONDS) + DAY_SECONDS, DAY_SECONDS);
    return since <= MAX(logged->end, logged->backward_end) - logged->start;
}

static MapEntry *entry_for(Context *context, Map *map, int writer, const char *id)
{
    const char *key = context_printf(context, "%d %s", writer, id);
    return map_insert(map, key, strlen(key));
}

void timeline_add_caches(Timeline *timeline)
{
    const CacheLog *cache = timeline->log->cache;
    Context *context = timeline->log->context;
    Map latest = {0}; /* by writer and id: the last entry, counting from 1 */
    int *earlier = NEW(int, timeline->entries.count + 1);
    for (int place = 1; cache && place <= timeline->entries.count; place++) {
        const TimelineEntry *entry = &timeline->entries.items[place - 1];
        MapEntry *last =
            entry_for(context, &latest, timeline->lanes.items[entry->lane].writer, entry->id);
        earlier[place] = (int)last->number;
        last->number = place;
    }
    for (int i = 0; cache && i < cache->compiles.count; i++) {
        const CachedCompile *compile = &cache->compiles.items[i];
        if (!compile->id || !compile->lookups.count)
            continue;
        int place = (int)entry_for(context, &latest, compile->writer, compile->id)->number;
        while (place && earlier[place] &&
               !could_have_asked(timeline->entries.items[place - 1].logged,
                                 compile->lookups.items[0].time))
            place = earlier[place];
        if (place)
            timeline->entries.items[place - 1].cache = word_lookups(compile);
    }
    free(earlier);
    map_free(&latest);
}
