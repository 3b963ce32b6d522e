#include "ir/map.h"

#include <string.h>

static uint64_t mix(uint64_t state, uint64_t word)
{
    __uint128_t product = (__uint128_t)(state ^ word) * 0x9e3779b97f4a7c15U;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint64_t load(const char *bytes, size_t size)
{
    uint64_t word = 0;
    memcpy(&word, bytes, size);
    return word;
}

/* The last bytes are taken in loads that may overlap, since a loop over them mispredicts. */
static uint32_t hash_bytes(const char *bytes, size_t length)
{
    uint64_t state = length + 0x2545f4914f6cdd1dU, last = 0;
    for (size_t i = 0; i + 8 < length; i += 8)
        state = mix(state, load(bytes + i, 8));
    if (length >= 8)
        last = load(bytes + length - 8, 8);
    else if (length >= 4)
        last = load(bytes, 4) << 32 | load(bytes + length - 4, 4);
    else if (length > 0)
        last = load(bytes, 1) << 24 | load(bytes + length / 2, 1) << 16 |
               load(bytes + length - 1, 1) << 8;
    return (uint32_t)mix(mix(state, last), 0);
}

static inline MapEntry *probe(const Map *map, const void *key, size_t length, uint32_t hash)
{
    for (uint32_t slot = hash;; slot++) {
        MapEntry *entry = &map->entries[slot & (map->capacity - 1)];
        if (!entry->key || (entry->hash == hash && entry->length == length &&
                            (length == 0 || memcmp(entry->key, key, length) == 0)))
            return entry;
    }
}

static void grow(Map *map)
{
    Map old = *map;
    map->capacity = MAX(old.capacity * 2, 16);
    map->entries = NEW(MapEntry, map->capacity);
    MAP_FOR_EACH (entry, &old)
        *probe(map, entry->key, entry->length, entry->hash) = *entry;
    free(old.entries);
}

MapEntry *map_insert(Map *map, const void *key, size_t length)
{
    if (map->count >= map->capacity / 8 * 5)
        grow(map);
    uint32_t hash = hash_bytes(key, length);
    MapEntry *entry = probe(map, key, length, hash);
    if (!entry->key) {
        *entry = (MapEntry){arena_string(&map->keys, key, length), (uint32_t)length, hash, {0}};
        map->count++;
    }
    return entry;
}

MapEntry *map_find(const Map *map, const void *key, size_t length)
{
    if (map->count == 0)
        return NULL;
    MapEntry *entry = probe(map, key, length, hash_bytes(key, length));
    return entry->key ? entry : NULL;
}

void map_free(Map *map)
{
    free(map->entries);
    arena_free(&map->keys);
    *map = (Map){0};
}
