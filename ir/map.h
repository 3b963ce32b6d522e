/* A hash table keyed by bytes. A zeroed Map is empty and ready. */
#pragma once

#include "ir/memory.h"

typedef struct {
    const char *key; /* the map's own copy: terminated, and never moved */
    uint32_t length, hash;
    union {
        const void *pointer;
        int64_t number;
    };
} MapEntry;

typedef struct {
    MapEntry *entries;
    uint32_t count, capacity;
    Arena keys;
} Map;

/* An entry is valid until the next insertion. A new one holds zero. */
MapEntry *map_insert(Map *map, const void *key, size_t length);
MapEntry *map_find(const Map *map, const void *key, size_t length);
void map_free(Map *map);

/* In no order that an answer may rely on. Nothing may be inserted meanwhile. */
#define MAP_FOR_EACH(entry, map)                                                              \
    for (MapEntry *entry = (map)->entries; entry && entry < (map)->entries + (map)->capacity; \
         entry++)                                                                             \
        if (entry->key)
