/* The parts of a key, which PyTorch lists a line each: [HASH] NAME: VALUE */
#include "analysis/logs/cache_reader.h"

enum { HASH_LENGTH = 51, GRAPH_BYTES = 1 << 20, KEY_BYTES = 32 << 20 };

const KeyParts *cache_key_parts(const CacheLog *cache, const char *key)
{
    const MapEntry *place = key ? map_find(&cache->key_places, key, strlen(key)) : NULL;
    const KeyParts *parts = place ? &cache->keys.items[place->number - 1] : NULL;
    return parts && parts->count ? parts : NULL;
}

bool key_listing_begin(CacheReader *reader, KeyListing *listing, const char *key)
{
    Log *log = reader->log;
    CacheLog *found = reader->found;
    key_listing_end(reader, listing);
    if (!(log->wanted & LOG_CACHE_KEYS) || !key || cache_key_parts(found, key))
        return false;
    if (found->key_bytes > KEY_BYTES) {
        context_note(log->context, &log->notes,
                     "to bound memory, only the first %d keys of %s are kept with their parts",
                     found->keys.count, log->name);
        return false;
    }
    vec_push(&found->keys, (KeyParts){0});
    listing->key = found->keys.count;
    map_insert(&found->key_places, key, strlen(key))->number = listing->key;
    found->key_bytes += 128;
    return true;
}

static bool is_graph(const KeyPart *part)
{
    return strcmp(part->name, "gm") == 0;
}

static void finish_part(CacheReader *reader, KeyListing *listing, KeyParts *parts)
{
    if (parts->count && is_graph(&vec_last(parts))) {
        reader->found->key_bytes += listing->graph.length;
        vec_last(parts).value = context_take(reader->log->context, &listing->graph);
    }
}

void key_listing_take(CacheReader *reader, KeyListing *listing, Slice line)
{
    Context *context = reader->log->context;
    KeyParts *parts = &reader->found->keys.items[listing->key - 1];
    bool starts_part =
        line.length > HASH_LENGTH + 3 && line.start[0] == '[' && line.start[HASH_LENGTH + 1] == ']';
    Slice rest = starts_part ? slice_between(line.start + HASH_LENGTH + 2, slice_end(line)) : line;
    const char *colon = starts_part ? slice_find(rest, ":") : NULL;
    const char *name = colon ? text_keep(context, slice_between(rest.start, colon)) : NULL;
    if (name && reader->found->key_bytes < 2 * (size_t)KEY_BYTES) {
        finish_part(reader, listing, parts);
        rest = slice_between(colon + 1, slice_end(line));
        uint32_t texts = context->strings.count;
        const char *value = text_keep(context, rest);
        vec_push(parts,
                 (KeyPart){name, value ? value : "''", hash_bytes(line.start + 1, HASH_LENGTH)});
        reader->found->key_bytes +=
            2 * sizeof(KeyPart) +
            (value && context->strings.count > texts ? strlen(value) + 64 : 0);
    }
    if (parts->count && is_graph(&vec_last(parts)) && listing->graph.length < GRAPH_BYTES) {
        buffer_append(&listing->graph, rest.start, rest.length);
        buffer_putc(&listing->graph, '\n');
    }
}

void key_listing_end(CacheReader *reader, KeyListing *listing)
{
    if (listing->key)
        finish_part(reader, listing, &reader->found->keys.items[listing->key - 1]);
    buffer_free(&listing->graph);
    listing->key = 0;
}
