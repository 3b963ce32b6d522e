/* Pairs the items of two lists in rounds, each with a looser key than the last. */
#pragma once

#include "ir/memory.h"

typedef struct {
    int *partners[2];   /* for each item, the place of its partner in the other list; or -1 */
    StringList keys[2]; /* of this round: one for each item, interned; NULL takes no part */
} Pairing;

Pairing pairing_new(int before, int after);
/* Pairs free items that have equal keys, in their order, and empties the keys. */
void pairing_match(Pairing *pairing);
void pairing_free(Pairing *pairing);
