#include "analysis/inductor/schedule/ancestry.h"

static uint64_t *own_page(AncestryBuilder *builder, int place)
{
    const uint64_t **page = &builder->pages.items[place];
    if (!builder->is_own.items[place]) {
        *page = *page ? arena_copy(builder->arena, *page, sizeof **page * ANCESTRY_PAGE_WORDS)
                      : ARENA_NEW(builder->arena, uint64_t, ANCESTRY_PAGE_WORDS);
        builder->is_own.items[place] = true;
    }
    return (uint64_t *)*page;
}

static void make_room(AncestryBuilder *builder, int page_count)
{
    vec_extend(&builder->pages, page_count);
    vec_extend(&builder->is_own, page_count);
}

static bool page_covers(const uint64_t *page, const uint64_t *other)
{
    if (page == other || !other || !page)
        return page == other || !other;
    uint64_t missing = 0;
    for (int i = 0; i < ANCESTRY_PAGE_WORDS; i++)
        missing |= other[i] & ~page[i];
    return !missing;
}

void ancestry_add(AncestryBuilder *builder, int place)
{
    int page = place / ANCESTRY_PAGE_BITS, bit = place % ANCESTRY_PAGE_BITS;
    if (ancestry_has((Ancestry){builder->pages.items, builder->pages.count}, place))
        return;
    make_room(builder, page + 1);
    own_page(builder, page)[bit / 64] |= (uint64_t)1 << bit % 64;
}

void ancestry_add_all(AncestryBuilder *builder, Ancestry set)
{
    make_room(builder, set.page_count);
    for (int place = 0; place < set.page_count; place++) {
        if (page_covers(builder->pages.items[place], set.pages[place]))
            continue;
        if (page_covers(set.pages[place], builder->pages.items[place])) {
            builder->pages.items[place] = set.pages[place];
            builder->is_own.items[place] = false;
            continue;
        }
        uint64_t *page = own_page(builder, place);
        for (int i = 0; i < ANCESTRY_PAGE_WORDS; i++)
            page[i] |= set.pages[place][i];
    }
}

Ancestry ancestry_finish(AncestryBuilder *builder)
{
    Ancestry set = {.page_count = builder->pages.count};
    if (set.page_count)
        set.pages = (const uint64_t **)arena_copy(builder->arena, (void *)builder->pages.items,
                                                  sizeof *set.pages * (size_t)set.page_count);
    vec_free(&builder->pages);
    vec_free(&builder->is_own);
    return set;
}
