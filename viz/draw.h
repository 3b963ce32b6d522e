/* Drawings of graphs, laid out by Graphviz. */
#pragma once

#include "analysis/diff/diff.h"
#include "analysis/view/history.h"

typedef enum { DRAW_SVG, DRAW_PNG, DRAW_DOT } DrawFormat;

enum { DRAW_USUAL_BUDGET = 60, DRAW_BUDGET_LIMIT = 500 };

/* By the ending of a file's name. False if that is no drawing's. */
bool draw_format_of(const char *path, DrawFormat *format);

/* Zeroed, it gives the usual drawing. */
typedef struct {
    DrawFormat format;
    const char *title;
    bool shows_guards; /* and fallbacks, which are otherwise left out */
    NodeId focus;      /* if there is one, only the nodes within `depth` edges of it are drawn */
    int focus_output;  /* which of its outputs, where they are drawn apart, as inputs are */
    int depth;
    int budget; /* of boxes, past which scopes and repeated blocks are folded; 0 for the default */
    bool spares_ports; /* many inputs are written as words, as where weights have no names */
} DrawOptions;

/* Draws the graph of one step, with the fuser's reasons on the edges that it refused. In SVG, the
 * element of the box that shows node N has id="nN", or for a logged N to M id="nN_M", and the root
 * has a viewBox. `notes` gains what was folded or left out. */
bool draw_step(PassHistory *history, int step, DrawOptions options, Buffer *out, StringList *notes,
               Diagnostic *diagnostic);
/* Both graphs in one, with what was added, removed and changed. */
bool draw_diff(const Diff *diff, DrawOptions options, Buffer *out, StringList *notes,
               Diagnostic *diagnostic);
/* A row for each compilation, up to the budget. */
bool draw_timeline(const Timeline *timeline, DrawOptions options, Buffer *out, StringList *notes,
                   Diagnostic *diagnostic);
