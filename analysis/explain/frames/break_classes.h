/* The classes of graph break that people meet: what each is, and what to write instead. */
#pragma once

#include "analysis/logs/log.h"
#include "analysis/report/fix.h"

/* A switch of PyTorch's that ends a break. */
typedef struct {
    const char *effect, *python;
    int since; /* the first release that has it: 3 for 2.3 */
} BreakSetting;

typedef struct {
    const char *key;
    /* Phrases that are parted by |. One of `clues` must be in the break's words or its origin, and
     * one of `also`, if there are any, in its heading, its debug context or its line of code. */
    const char *clues, *also;
    const char *cause;  /* a clause, with {} for the function or operator that the break names */
    const char *advice; /* or NULL */
    BreakSetting setting;
    bool is_meant; /* by the user or by PyTorch, and so to be expected */
} BreakClass;

/* The first that fits is taken, and the last has no key. */
extern const BreakClass break_classes[];

typedef struct {
    const char *key, *cause;
    Fix fix;
    bool is_meant;
} BreakStory;

BreakStory break_story(const Log *log, const GraphBreak *graph_break);
/* Whether the text has one of the phrases. Either may be NULL. */
bool has_phrase(const char *text, const char *phrases);
