/* Looking for a call of a domain that none of some sizings admits.
 *
 * It takes a box of the symbols' values, and the sizing that admits its lowest corner. If the
 * algebra shows that each guard holds throughout the box, that is covered. If not, the guard says
 * where to cut it. So to find no gap is a proof that there is none. */
#pragma once

#include "codegen/export/domain.h"

enum { GAP_SYMBOL_LIMIT = 64 }; /* with more, it is unsure */

typedef enum {
    GAP_NONE,
    GAP_FILLED,  /* a sizing has been added for it */
    GAP_CHANGED, /* the domain has, and the search must start again */
    GAP_UNSURE,
} GapOutcome;

typedef struct {
    const Domain *domain;
    VEC(Sizing *) sizings;
    bool is_usual; /* each symbol starts at symbol_usual_low */
    int budget;    /* the boxes that it may yet look at */

    /* Is given the symbols' values in a gap. GAP_NONE says that no call from there up matters. */
    GapOutcome (*fill)(void *state, const Size *point);
    void *state;
} GapSearch;

/* Of the calls in which no symbol is over the cap, unless all its range is. Never GAP_FILLED. */
GapOutcome gaps_search(GapSearch *search, int64_t cap);
/* The start of a sizing's table, given the numbers of a call, which may have symbols. */
void gaps_replay(const Sizing *sizing, const SizeArray *numbers, int count, SizeArray *table);
/* In the same way, what each of its guards compares with 0. */
void gaps_of_guards(const Sizing *sizing, const SizeArray *numbers, SizeArray *gaps);
