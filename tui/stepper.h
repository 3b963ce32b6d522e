/* irstep's screens. */
#pragma once

#include "analysis/diff/diff.h"
#include "analysis/view/view_input.h"
#include "tui/terminal.h"

/* Makes an SVG of `diff`, or if that is NULL of the step. */
typedef bool DrawSvg(PassHistory *history, int step, const Diff *diff, Buffer *out,
                     StringList *notes, Diagnostic *diagnostic);

typedef struct {
    const char *stage; /* to begin at, or NULL */
    bool colored;
    DrawSvg *draw_svg;
} StepperOptions;

/* Takes the terminal once there is something to show, and returns when the user quits. `notes`
 * gains what the first compilation assumed. */
bool stepper_run(const ViewInput *viewed, Terminal *terminal, StepperOptions options,
                 StringList *notes, Diagnostic *diagnostic);
