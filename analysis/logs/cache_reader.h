/* Shared by the parts of the caches' reader. */
#pragma once

#include "analysis/logs/cache.h"

/* The listing of a key's parts, while it is read. */
typedef struct {
    int key;      /* among the log's, counting from 1; or 0 if none is being read */
    Buffer graph; /* the one value that is kept with all its lines */
} KeyListing;

typedef struct {
    int latest; /* of its compilations, counting from 1; or 0 */
    KeyListing listing;
} CacheWriter;

typedef struct {
    Log *log;
    CacheLog *found;
    VEC(CacheWriter) writers;
    Map places; /* by writer and id: the latest compilation, counting from 1 */
    int lookups;
} CacheReader;

CacheWriter *cache_writer(CacheReader *reader, int writer);
/* The latest with that id; or NULL. They move when one is added. */
CachedCompile *cache_find_compile(CacheReader *reader, int writer, const char *id);
void cache_forget_id(CacheReader *reader, int writer, const char *id);
/* A lookup of CACHED_GRAPH is given its direction, where the order shows it. Gives the
 * compilation, whose last lookup it is; or NULL past the bound on memory. */
CachedCompile *cache_add_lookup(CacheReader *reader, int writer, const char *id,
                                CacheLookup lookup);
/* For an entry that could not be stored. */
void cache_add_loss(CacheReader *reader, int writer, const char *id, CachedWork work,
                    const char *reason);
/* Shares out the seconds that the whole backend took, and Inductor within it. Either may be 0. */
void cache_time_lookups(CachedCompile *compile, double backend, double inductor);

/* cache_key.c. Beginning is false if the parts are not wanted, or are known already. */
bool key_listing_begin(CacheReader *reader, KeyListing *listing, const char *key);
void key_listing_take(CacheReader *reader, KeyListing *listing, Slice line);
void key_listing_end(CacheReader *reader, KeyListing *listing);

extern const TraceHandler cache_trace_handlers[];
void cache_read_line(void *state, const LogLine *line);
