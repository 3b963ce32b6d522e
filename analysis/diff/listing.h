/* The lines in which a diff's two graphs are shown. */
#pragma once

#include "analysis/diff/diff.h"

typedef struct {
    NodeId node;
    const char *text;  /* with its indent */
    const char *place; /* the user's FILE:LINE, if the text leaves it out; or NULL */
} ListedLine;

typedef VEC(ListedLine) LineList;

/* Both graphs as their dumps have them. The texts are the arena's. */
void listing_verbatim(const Diff *diff, Arena *arena, LineList lines[2]);

/* Both graphs for reading side by side. A group's operators stand under its name, where it runs,
 * and its guard and fallback are left out. Constants stand where they are used. Types are brief,
 * unless that would hide a change. A value that both sides have goes by its name on the first. */
void listing_brief(const Diff *diff, Arena *arena, LineList lines[2]);
