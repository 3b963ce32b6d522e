/* Hashes that stand for a thing, where two that are equal may be taken for the same. */
#pragma once

#include <stdint.h>
#include <string.h>

typedef uint64_t Hash;

static inline Hash hash_bytes(const char *bytes, size_t length)
{
    Hash hash = 0xcbf29ce484222325U;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (unsigned char)bytes[i]) * 0x100000001b3U;
    return hash;
}

static inline Hash hash_text(const char *text)
{
    return text ? hash_bytes(text, strlen(text)) : 0;
}

static inline Hash hash_mix(Hash a, Hash b)
{
    Hash mixed = (a ^ a >> 31) * 0x9e3779b97f4a7c15U + b + 1;
    mixed = (mixed ^ mixed >> 29) * 0xd6e8feb86659fd93U;
    return mixed ^ mixed >> 32;
}
