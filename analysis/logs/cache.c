/* Gathers the caches' lookups into compilations, from a trace or from text. */
#include "analysis/logs/cache_reader.h"

enum { LOOKUPS_KEPT = 20000, SECONDS_IN_DAY = 24 * 60 * 60 };

CacheWriter *cache_writer(CacheReader *reader, int writer)
{
    vec_extend(&reader->writers, writer + 1);
    return &reader->writers.items[writer];
}

static MapEntry *place_of(CacheReader *reader, int writer, const char *id, bool may_add)
{
    const uintptr_t key[] = {(uintptr_t)writer, (uintptr_t)id};
    return may_add ? map_insert(&reader->places, key, sizeof key)
                   : map_find(&reader->places, key, sizeof key);
}

CachedCompile *cache_find_compile(CacheReader *reader, int writer, const char *id)
{
    const MapEntry *place = place_of(reader, writer, id, false);
    return place && place->number ? &reader->found->compiles.items[place->number - 1] : NULL;
}

void cache_forget_id(CacheReader *reader, int writer, const char *id)
{
    MapEntry *place = place_of(reader, writer, id, false);
    if (place)
        place->number = 0;
}

/* AOTAutograd logs a miss before Inductor's lookups, and a hit after them. With no ids, only that
 * shows which belong together. */
static bool goes_with(const CacheLookup *last, const CacheLookup *next)
{
    if (last->key && last->key == next->key)
        return true;
    if (next->work == CACHED_AUTOGRAD)
        return next->result == LOOKUP_HIT && last->work != CACHED_AUTOGRAD;
    return last->work == CACHED_AUTOGRAD && last->result != LOOKUP_HIT;
}

static bool has_asked_inductor(const CachedCompile *compile)
{
    const CacheLookup *last = compile->lookups.count ? &vec_last(&compile->lookups) : NULL;
    return compile->has_ended || (last && last->work != CACHED_AUTOGRAD);
}

CachedCompile *cache_add_lookup(CacheReader *reader, int writer, const char *id, CacheLookup lookup)
{
    Log *log = reader->log;
    if (reader->lookups == LOOKUPS_KEPT) {
        context_note(log->context, &log->notes, "only the first %d lookups in the caches are kept",
                     LOOKUPS_KEPT);
        return NULL;
    }
    CachedCompile *compile = cache_find_compile(reader, writer, id);
    if (!compile || (!id && !goes_with(&vec_last(&compile->lookups), &lookup))) {
        vec_push(&reader->found->compiles, (CachedCompile){id, .writer = writer});
        place_of(reader, writer, id, true)->number = reader->found->compiles.count;
        compile = &vec_last(&reader->found->compiles);
    }
    cache_writer(reader, writer)->latest = (int)(compile - reader->found->compiles.items) + 1;
    /* Two loggers may tell of one lookup, and one that AOTAutograd made in vain is made again. */
    for (int i = compile->lookups.count - 1; lookup.key && i >= compile->timed; i--) {
        CacheLookup *known = &compile->lookups.items[i];
        if (known->key != lookup.key || (known->seconds > 0 && known->result != LOOKUP_HIT))
            continue;
        if (i == compile->lookups.count - 1 && known->result == lookup.result && !lookup.seconds)
            return compile;
        if (known->result != LOOKUP_MISS || known->work == CACHED_AUTOGRAD)
            continue;
        memmove(known, known + 1, (size_t)(--compile->lookups.count - i) * sizeof *known);
    }
    if (lookup.work == CACHED_GRAPH && id)
        lookup.work = has_asked_inductor(compile) ? CACHED_BACKWARD : CACHED_FORWARD;
    lookup.is_late = compile->has_ended;
    vec_push(&compile->lookups, lookup);
    reader->lookups++;
    return compile;
}

void cache_add_loss(CacheReader *reader, int writer, const char *id, CachedWork work,
                    const char *reason)
{
    CachedCompile *compile = cache_find_compile(reader, writer, id);
    for (int i = compile ? compile->lookups.count - 1 : -1; i >= 0; i--) {
        CacheLookup *lookup = &compile->lookups.items[i];
        if ((lookup->work == CACHED_AUTOGRAD) == (work == CACHED_AUTOGRAD) &&
            lookup->result == LOOKUP_MISS && (id || !lookup->reason)) {
            lookup->reason = reason;
            return;
        }
    }
    cache_add_lookup(reader, writer, id, (CacheLookup){work, LOOKUP_MISS, .reason = reason});
}

/* From its lookup until Inductor was done, less Inductor's own time. The backend's time would also
 * count what a hit does not save, such as a first compilation's imports. */
static double time_autograd(const CacheLookup *lookup, const CacheLookup *end, double otherwise)
{
    double until = 0, inductor = 0;
    for (const CacheLookup *next = lookup + 1;
         next < end && next->work != CACHED_AUTOGRAD && !next->is_late; next++) {
        if (next->result != LOOKUP_HIT && next->seconds <= 0)
            return otherwise;
        until = next->time;
        inductor += next->result == LOOKUP_HIT ? 0 : next->seconds;
    }
    if (until <= 0 || lookup->time <= 0)
        return otherwise;
    return MAX(until - lookup->time + (until < lookup->time ? SECONDS_IN_DAY : 0) - inductor, 0);
}

void cache_time_lookups(CachedCompile *compile, double backend, double inductor)
{
    CacheLookup *first = compile->lookups.items + compile->timed;
    CacheLookup *end = compile->lookups.items + compile->lookups.count;
    double unclaimed = inductor;
    int untimed = 0, traced = 0;
    for (const CacheLookup *lookup = first; lookup < end; lookup++) {
        bool is_work = lookup->result != LOOKUP_HIT;
        traced += is_work && lookup->work == CACHED_AUTOGRAD;
        untimed += is_work && lookup->work != CACHED_AUTOGRAD && lookup->seconds <= 0;
        unclaimed -= is_work ? lookup->seconds : 0;
    }
    for (CacheLookup *lookup = first; untimed && lookup < end; lookup++) {
        if (lookup->result != LOOKUP_HIT && lookup->work != CACHED_AUTOGRAD && lookup->seconds <= 0)
            lookup->seconds = MAX(unclaimed, 0) / untimed;
    }
    double rest = MAX(backend - inductor, 0);
    for (CacheLookup *lookup = first; traced && lookup < end; lookup++) {
        if (lookup->result == LOOKUP_HIT || lookup->work != CACHED_AUTOGRAD)
            continue;
        double seconds = time_autograd(lookup, end, rest / traced);
        lookup->seconds = backend > 0 ? MIN(seconds, backend) : seconds;
    }
    compile->timed = compile->lookups.count;
}

/* AOTAutograd stores its entry only once it has the backward graph too. */
static void note_missing_backward(Context *context, CachedCompile *compile)
{
    FOR_EACH (lookup, &compile->lookups) {
        if (lookup->work == CACHED_BACKWARD)
            return;
    }
    FOR_EACH (lookup, &compile->lookups) {
        if (lookup->work == CACHED_AUTOGRAD && lookup->result == LOOKUP_MISS && !lookup->reason)
            lookup->reason = context_string(context, BACKWARD_NEVER_RAN);
    }
}

static void *begin(Log *log)
{
    if (!(log->wanted & LOG_CACHE))
        return NULL;
    CacheReader *reader = NEW(CacheReader, 1);
    reader->log = log;
    reader->found = log->cache = NEW(CacheLog, 1);
    return reader;
}

static void end(void *state)
{
    CacheReader *reader = state;
    CacheLog *found = reader->found;
    FOR_EACH (writer, &reader->writers)
        key_listing_end(reader, &writer->listing);
    bool has_trace = false;
    bool shows_backward = !reader->log->gaps.count && reader->lookups < LOOKUPS_KEPT;
    FOR_EACH (compile, &found->compiles) {
        has_trace |= compile->is_traced;
        /* Compiled autograd takes the backward graphs, under ids of its own. */
        shows_backward &= !compile->is_traced || (compile->id && *compile->id != '!');
    }
    int kept = 0;
    FOR_EACH (compile, &found->compiles) {
        cache_time_lookups(compile, 0, 0);
        if (compile->is_training && compile->has_ended && shows_backward)
            note_missing_backward(reader->log->context, compile);
        /* A folder may hold a run's text beside its trace. */
        if (compile->is_traced == has_trace)
            found->compiles.items[kept++] = *compile;
        else
            vec_free(&compile->lookups);
    }
    found->compiles.count = kept;
    FOR_EACH (compile, &found->compiles)
        found->has_processes |= compile->writer != found->compiles.items[0].writer;
    vec_free(&reader->writers);
    map_free(&reader->places);
    free(reader);
}

bool cache_reason_is_inferred(const char *reason)
{
    static const char *const reasons[] = {CACHES_DISABLED, FX_CACHE_DISABLED,
                                          AUTOGRAD_CACHE_DISABLED, BACKWARD_NEVER_RAN};
    return prefix_length(reason, reasons, COUNT_OF(reasons));
}

void cache_log_free(CacheLog *cache)
{
    if (!cache)
        return;
    FOR_EACH (compile, &cache->compiles)
        vec_free(&compile->lookups);
    FOR_EACH (parts, &cache->keys)
        vec_free(parts);
    vec_free(&cache->compiles);
    vec_free(&cache->keys);
    map_free(&cache->key_places);
    free(cache);
}

static LogMatch recognise(const char *name, Slice start)
{
    static const char *const marks[] = {" cache hit for key ",
                                        " cache miss for key ",
                                        "Bypassing FX Graph Cache ",
                                        "Bypassing autograd cache ",
                                        "FX cache status: ",
                                        " cache unable to serialize ",
                                        NULL};
    (void)name;
    return log_has_mark(start, marks) ? MATCH_LOG : MATCH_NONE;
}

const LogReader cache_reader = {recognise, begin, cache_read_line, end, cache_trace_handlers};
