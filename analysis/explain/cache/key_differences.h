/* Which parts of two keys differ, in the user's terms. */
#pragma once

#include "analysis/logs/cache.h"

/* Texts are the context's. */
typedef struct {
    const char *part;           /* PyTorch's name for it */
    const char *before, *after; /* as printed; NULL for the key that lacks it */
    const char *setting;        /* that the user would change; or NULL */
    const char *message;        /* a clause: "input 0 has shape [6, 8], not [4, 8]" */
    bool is_graph;              /* the two values are FX code */
} KeyDifference;

typedef VEC(KeyDifference) KeyDifferences;

int key_count_differences(const KeyParts *before, const KeyParts *after);
/* Causes come before their likely effects, and what only follows from another is left out. */
KeyDifferences key_differences(Context *context, const KeyParts *before, const KeyParts *after);
/* "NEW, not OLD". Of long texts, only the stretch in which they first differ. */
const char *words_contrast(Context *context, const char *before, const char *after);
