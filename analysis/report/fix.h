/* What a fault costs, and what would end it. Texts are the context's. */
#pragma once

#include "ir/diagnostic.h"
#include "ir/style.h"

/* In the order in which they weigh. An analysis fills in those that it can measure. */
typedef struct {
    int failures;   /* that stopped the program */
    int uncompiled; /* calls, or in a log functions, that run without compiled code */
    double seconds;
    int compiles;
    int breaks;
    double bytes; /* of memory traffic in one call */
    int launches;
} Cost;

/* Negative if `a` is the costlier, so that a sort puts it first. */
int cost_compare(Cost a, Cost b);

typedef enum {
    EVIDENCE_NONE,
    EVIDENCE_INEXACT,   /* a changed copy had the effect, but may give other results */
    EVIDENCE_SIMULATED, /* a changed copy had the effect, and means the same */
    EVIDENCE_RAN,       /* the patched program had it, with equal results */
} Evidence;

/* One line of the user's, without its indent. */
typedef struct {
    const char *path; /* from the working folder; absolute if the file is outside that */
    const Source *file;
    int line;
    const char *before;
    const char *after; /* one line or several; NULL removes it */
} SourceEdit;

typedef VEC(SourceEdit) Patch;

typedef struct {
    const char *message; /* what to do, with no full stop; NULL where there is no fix */
    const char *python;  /* lines to paste, or NULL */
    Evidence evidence;
    const char *effect; /* what came of trying it, or NULL */
    Cost before, after;
    int calls;               /* that it was tried on */
    const SourceEdit *edits; /* all that it takes, or none unless each of them is sure */
    int edit_count;
    const char *kernels; /* those that it leaves, as JSON; or NULL */
    const char *advice;  /* its name in a table of advice, by which --try plans; or NULL */
} Fix;

typedef VEC(Fix) FixList;

static inline bool fix_is_verified(const Fix *fix)
{
    return fix->evidence >= EVIDENCE_SIMULATED;
}

void fix_print(const Fix *fix, int indent, Screen *screen);
/* Adds all its edits, or none if one is outside the working folder or at odds with the patch. */
bool patch_add(Patch *patch, const Fix *fix);
/* A unified diff, for `git apply` or `patch -p1` in the working folder. */
void patch_print(Patch *patch, Buffer *out);
/* That of one fix; or NULL. */
const char *fix_diff(Context *context, const Fix *fix);
