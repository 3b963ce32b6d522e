#include "analysis/explain/cache/tally.h"

#include "ir/file.h"

enum { FUNCTIONS_NAMED = 3 };

static CacheShare *share_of(CacheTally *tally, int writer)
{
    for (int i = tally->shares.count - 1; i >= 0; i--) {
        if (tally->shares.items[i].writer == writer)
            return &tally->shares.items[i];
    }
    vec_push(&tally->shares, (CacheShare){writer});
    return &vec_last(&tally->shares);
}

void cache_tally_add(CacheTally *tally, const CachedCompile *compile, const char *function,
                     const CacheLookup *lookup)
{
    CacheShare *share = share_of(tally, compile->writer);
    share->compiles += share->latest != compile;
    share->latest = compile;
    share->seconds += lookup->seconds;
    if (compile->is_traced && compile->id && !path_ends_with(compile->id, "/0") && !lookup->is_late)
        share->recompiling += lookup->seconds;
    *(lookup->work == CACHED_AUTOGRAD ? &tally->has_autograd : &tally->has_fx) = true;
    FOR_EACH (known, &tally->functions) {
        if (*known == function)
            return;
    }
    if (tally->functions.count <= FUNCTIONS_NAMED)
        vec_push(&tally->functions, function);
}

CacheShare cache_tally_total(const CacheTally *tally)
{
    CacheShare most = {0};
    FOR_EACH (share, &tally->shares) {
        if (share->seconds != most.seconds ? share->seconds > most.seconds
                                           : share->compiles > most.compiles)
            most = *share;
    }
    return most;
}

void cache_tally_free(CacheTally *tally)
{
    vec_free(&tally->functions);
    vec_free(&tally->shares);
}

const char *cache_tally_functions(Context *context, const CacheTally *tally)
{
    Buffer text = {0};
    for (int i = 0; i < tally->functions.count; i++)
        buffer_printf(&text, "%s%s",
                      !i                               ? ""
                      : i + 1 < tally->functions.count ? ", "
                                                       : " and ",
                      i < FUNCTIONS_NAMED ? tally->functions.items[i] : "others");
    return context_take(context, &text);
}

const char *cache_tally_caches(const CacheTally *tally)
{
    return !tally->has_autograd ? "the FX graph cache"
           : tally->has_fx      ? "both caches"
                                : "AOTAutograd's cache";
}
