/* What a log says of the two caches that spare a later start its compiling.
 *
 * AOTAutograd's cache is asked first, with Dynamo's graph. Its entry points into the FX graph
 * cache, which has Inductor's code for each forward and backward graph. Texts are interned. */
#pragma once

#include "analysis/logs/log.h"
#include "ir/hash.h"

/* One of the things that are hashed into a key. Its value is only a print of it, which may hold
 * an address or leave something out, so it is the hash that tells two apart. */
typedef struct {
    const char *name, *value; /* "inductor_config[max_autotune]", "False" */
    Hash hash;
} KeyPart;

typedef VEC(KeyPart) KeyParts;

typedef enum {
    CACHED_AUTOGRAD,
    /* These are the FX graph cache's. */
    CACHED_FORWARD,
    CACHED_BACKWARD,
    CACHED_GRAPH, /* one of those two */
} CachedWork;

typedef enum { LOOKUP_HIT, LOOKUP_MISS, LOOKUP_BYPASS, LOOKUP_UNKNOWN } LookupResult;

typedef struct {
    CachedWork work;
    LookupResult result;
    const char *key;    /* or NULL */
    const char *reason; /* for a bypass, or for not storing what missed; else NULL */
    bool failed_guard;  /* the cache had the key, but for other sizes */
    const char *guard;  /* that it failed, or NULL */
    /* Spent, or by a hit saved; or 0. AOTAutograd's leave out Inductor's, so they can be added. */
    double seconds;
    double time;  /* as a LogLine's */
    bool is_late; /* it came with the first backward pass, so its plan's seconds lack it */
} CacheLookup;

/* A compilation that got as far as the caches. */
typedef struct {
    const char *id, *frame; /* "0/1", and Dynamo's name for it; either may be NULL */
    int writer;
    VEC(CacheLookup) lookups;
    bool is_traced, has_ended;
    bool is_training; /* its forward graph saves values for a backward one */
    int timed;        /* lookups, from the first, that have been given their seconds */
} CachedCompile;

typedef struct CacheLog {
    VEC(CachedCompile) compiles;
    VEC(KeyParts) keys; /* only with LOG_CACHE_KEYS */
    Map key_places;     /* counting from 1 */
    size_t key_bytes;
    bool has_processes; /* more than one */
} CacheLog;

/* Reasons that PyTorch does not log, but that its settings or its silence show. */
#define CACHES_DISABLED "force_disable_caches is set"
#define FX_CACHE_DISABLED "FX graph cache is not enabled"
#define AUTOGRAD_CACHE_DISABLED "enable_autograd_cache is off"
#define BACKWARD_NEVER_RAN "the backward graph was never compiled"

bool cache_reason_is_inferred(const char *reason); /* it is one of those */

void cache_log_free(CacheLog *cache);
/* NULL unless the log lists them. The key may be NULL too. */
const KeyParts *cache_key_parts(const CacheLog *cache, const char *key);
