/* Sets of operations, by their places in the order before fusion. In a deep network nearly all
 * that comes before an operation is its ancestor, so sets share the pages in which they agree. */
#pragma once

#include "ir/memory.h"

enum { ANCESTRY_PAGE_WORDS = 32, ANCESTRY_PAGE_BITS = 64 * ANCESTRY_PAGE_WORDS };

/* Not changed once it is made. Zeroed, it is empty. */
typedef struct {
    const uint64_t *const *pages; /* NULL for an empty one */
    int page_count;
} Ancestry;

/* Collects a set. Zeroed but for the arena, it is ready. */
typedef struct {
    Arena *arena;
    VEC(const uint64_t *) pages;
    VEC(bool) is_own; /* the page is shared with no set yet */
} AncestryBuilder;

void ancestry_add(AncestryBuilder *builder, int place);
void ancestry_add_all(AncestryBuilder *builder, Ancestry set);
Ancestry ancestry_finish(AncestryBuilder *builder);

static inline bool ancestry_has(Ancestry set, int place)
{
    int page = place / ANCESTRY_PAGE_BITS, bit = place % ANCESTRY_PAGE_BITS;
    return page < set.page_count && set.pages[page] && set.pages[page][bit / 64] >> bit % 64 & 1;
}
