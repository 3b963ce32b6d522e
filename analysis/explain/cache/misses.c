#include "analysis/explain/cache/misses.h"

#include "analysis/logs/setup.h"

enum { RIVALS_TRIED = 16, DIFFERENCES_TOLD = 3 };

/* A lookup that a later one may be set beside. */
typedef struct {
    const CachedCompile *compile;
    const CacheLookup *lookup;
    int previous; /* with the same name, counting from 1; or 0 */
} RivalLookup;

typedef struct {
    const Log *log, *earlier;
    Map earlier_keys;
    VEC(RivalLookup) rivals;
    Map latest_rivals; /* by name, counting from 1 */
    MissCauses causes;
    Map cause_places;
} MissFinder;

static void list_keys(const Log *log, Map *keys)
{
    FOR_EACH (compile, &log->cache->compiles) {
        FOR_EACH (lookup, &compile->lookups) {
            if (lookup->key)
                map_insert(keys, lookup->key, strlen(lookup->key));
        }
    }
}

static bool is_unknown(const Map *keys, const CacheLookup *lookup)
{
    return lookup->key && !map_find(keys, lookup->key, strlen(lookup->key));
}

/* Across runs only the function is the same. Within one, so are the process and the frame. */
static MapEntry *latest_rival(MissFinder *finder, const CachedCompile *compile,
                              const char *function, CachedWork work)
{
    const char *id = compile->id && !finder->earlier ? compile->id : "";
    const char *name =
        context_printf(finder->log->context, "%s %d %d %.*s", function, work,
                       finder->earlier ? 0 : compile->writer, (int)strcspn(id, "/"), id);
    return map_insert(&finder->latest_rivals, name, strlen(name));
}

static void add_rivals(MissFinder *finder, const CachedCompile *compile, const char *function,
                       const Map *taken)
{
    FOR_EACH (lookup, &compile->lookups) {
        if (!is_unknown(taken, lookup))
            continue;
        MapEntry *latest = latest_rival(finder, compile, function, lookup->work);
        vec_push(&finder->rivals, (RivalLookup){compile, lookup, (int)latest->number});
        latest->number = finder->rivals.count;
    }
}

/* The first lookup whose key is new, of those with their parts if any has them. AOTAutograd's comes
 * last, since its key holds all that Inductor's does, and prints it worse. */
static const CacheLookup *find_new_key(const MissFinder *finder, const CachedCompile *compile)
{
    const CacheLookup *found = NULL;
    int best = -1;
    FOR_EACH (lookup, &compile->lookups) {
        int merit = 2 * (cache_key_parts(finder->log->cache, lookup->key) != NULL) +
                    (lookup->work != CACHED_AUTOGRAD);
        if (is_unknown(&finder->earlier_keys, lookup) && merit > best) {
            found = lookup;
            best = merit;
        }
    }
    return found;
}

/* Of the rivals, the one that is most like it counts. */
static void compare_keys(MissFinder *finder, const CachedCompile *compile, const char *function,
                         const CacheLookup *lookup, MissCause *cause)
{
    const CacheLog *rivals = (finder->earlier ? finder->earlier : finder->log)->cache;
    const KeyParts *parts = cache_key_parts(finder->log->cache, lookup->key), *nearest = NULL;
    int place = (int)latest_rival(finder, compile, function, lookup->work)->number, fewest = 0;
    for (int tried = 0; place && finder->rivals.items && tried < RIVALS_TRIED; tried++) {
        const RivalLookup *rival = &finder->rivals.items[place - 1];
        const KeyParts *other = parts ? cache_key_parts(rivals, rival->lookup->key) : NULL;
        int count = other ? key_count_differences(other, parts) : 0;
        place = rival->previous;
        if (rival->lookup->key == lookup->key)
            continue;
        cause->kind = MISS_UNLISTED;
        if (other && (!nearest || count < fewest)) {
            nearest = other;
            fewest = count;
            cause->rival = rival->compile->id;
        }
    }
    if (nearest) {
        cause->differences = key_differences(finder->log->context, nearest, parts);
        cause->kind = cause->differences.count ? MISS_OTHER_KEY : MISS_UNEXPLAINED;
    }
}

static MissCause find_cause(MissFinder *finder, const CachedCompile *compile, const char *function)
{
    MissCause cause = {MISS_UNMATCHED, .id = compile->id};
    FOR_EACH (lookup, &compile->lookups) {
        if (lookup->failed_guard)
            return (MissCause){MISS_GUARD, .guard = lookup->guard, compile->id};
    }
    const CacheLookup *fresh = find_new_key(finder, compile);
    if (fresh)
        compare_keys(finder, compile, function, fresh, &cause);
    else if (finder->earlier)
        cause.kind = MISS_SAME_KEY;
    return cause;
}

/* Gives the like of it if there is one, and then frees it. */
static MissCause *keep_cause(MissFinder *finder, MissCause cause, const char *function)
{
    Hash likeness = hash_mix(cause.kind, hash_text(cause.guard));
    FOR_EACH (difference, &cause.differences) {
        bool is_own = difference->is_graph || !finder->earlier;
        likeness = hash_mix(likeness, hash_text(difference->message));
        likeness = hash_mix(likeness, is_own ? hash_text(function) : 0);
    }
    MapEntry *place = map_insert(&finder->cause_places, &likeness, sizeof likeness);
    if (place->number && finder->causes.items) {
        vec_free(&cause.differences);
        return &finder->causes.items[place->number - 1];
    }
    vec_push(&finder->causes, cause);
    place->number = finder->causes.count;
    return &vec_last(&finder->causes);
}

static void explain(MissFinder *finder, const CachedCompile *compile, const char *function)
{
    MissCause *cause = NULL;
    FOR_EACH (lookup, &compile->lookups) {
        bool has_missed = lookup_is_plain_miss(lookup);
        if (!has_missed && !(finder->earlier && lookup->result == LOOKUP_HIT &&
                             is_unknown(&finder->earlier_keys, lookup)))
            continue;
        cause = cause ? cause : keep_cause(finder, find_cause(finder, compile, function), function);
        cache_tally_add(has_missed ? &cause->missed : &cause->found, compile, function, lookup);
    }
}

MissCauses cache_miss_causes(const Log *log, const Log *earlier)
{
    MissFinder finder = {log, earlier};
    Map own_keys = {0};
    if (earlier) {
        FrameIndex frames = frame_index_of(earlier);
        list_keys(earlier, &finder.earlier_keys);
        list_keys(log, &own_keys);
        FOR_EACH (compile, &earlier->cache->compiles)
            add_rivals(&finder, compile, cache_function(&frames, compile), &own_keys);
        frame_index_free(&frames);
    }
    FrameIndex frames = frame_index_of(log);
    FOR_EACH (compile, &log->cache->compiles) {
        const char *function = cache_function(&frames, compile);
        explain(&finder, compile, function);
        if (!earlier && compile->id)
            add_rivals(&finder, compile, function, &own_keys);
    }
    frame_index_free(&frames);
    map_free(&own_keys);
    map_free(&finder.earlier_keys);
    vec_free(&finder.rivals);
    map_free(&finder.latest_rivals);
    map_free(&finder.cause_places);
    return finder.causes;
}

void miss_causes_free(MissCauses *causes)
{
    FOR_EACH (cause, causes) {
        vec_free(&cause->differences);
        cache_tally_free(&cause->missed);
        cache_tally_free(&cause->found);
    }
    vec_free(causes);
}

const char *miss_cause_differences(Context *context, const MissCause *cause)
{
    Buffer text = {0};
    int count = cause->differences.count;
    for (int i = 0; i < MIN(count, DIFFERENCES_TOLD); i++)
        buffer_printf(&text, i ? "; %s" : "%s", cause->differences.items[i].message);
    if (count > DIFFERENCES_TOLD)
        buffer_printf(&text, "; and %d more", count - DIFFERENCES_TOLD);
    return context_take(context, &text);
}

static const char *cache_folder(const Log *log)
{
    const RunFact *fact = log->setup ? setup_fact(log->setup, "TORCHINDUCTOR_CACHE_DIR") : NULL;
    return fact ? fact->values.items[0] : NULL;
}

static const char *tell_same_key(const Log *log, const Log *earlier)
{
    const char *before = cache_folder(earlier), *after = cache_folder(log);
    if (before && after && before != after)
        return context_printf(log->context,
                              "the keys are those of %s, but the cache's folder is %s",
                              earlier->name, words_contrast(log->context, before, after));
    return context_printf(
        log->context,
        "the keys are those of %s, so this run's cache%s%s lacked that one's "
        "entries: another folder or machine, a cleared /tmp, or this one ran first",
        earlier->name, after ? " in " : "", after ? after : "");
}

const char *miss_cause_clause(const MissCause *cause, const Log *log, const Log *earlier)
{
    Context *context = log->context;
    const CacheTally *tally = cause->missed.functions.count ? &cause->missed : &cause->found;
    switch (cause->kind) {
    case MISS_GUARD:
        return cause->guard ? context_printf(context,
                                             "the key was there, but for sizes with %s, where t0, "
                                             "t1... are the graph's dynamic sizes",
                                             python_keep_source(context, slice_of(cause->guard)))
                            : "the key was there, but its entry's guards do not hold";
    case MISS_SAME_KEY:
        return tell_same_key(log, earlier);
    case MISS_OTHER_KEY:
        return context_printf(context, "in the key, %s", miss_cause_differences(context, cause));
    case MISS_UNLISTED:
        return tally->has_fx ? "the keys differ, and it takes a trace of each run to say in what"
                             : "the keys differ, and to say in what, both runs need TORCH_LOGS="
                               "+torch._functorch._aot_autograd.autograd_cache";
    case MISS_UNEXPLAINED:
        return "the keys differ, though none of the parts that PyTorch lists does";
    default:
        return context_printf(context, "%s has no key for the like of it", earlier->name);
    }
}
