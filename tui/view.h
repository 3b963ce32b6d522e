/* What the views share. A view is a table of functions over the one Stepper. */
#pragma once

#include "tui/keys.h"
#include "tui/stepper.h"

typedef struct Stepper Stepper;

typedef struct {
    const char *hints;                          /* for the last line */
    void (*fill)(Stepper *stepper, Page *page); /* whenever it is opened; may be NULL */
    void (*title)(Stepper *stepper, Pen *pen);
    void (*paint)(Stepper *stepper, Area area);        /* NULL for its page alone */
    bool (*answer)(Stepper *stepper, Request request); /* false leaves it to the common ones */
    const char *logged_hints; /* if they differ in a run of torch.compile */
} View;

typedef enum {
    VIEW_PASSES,
    VIEW_CALLS,
    VIEW_FINDINGS,
    VIEW_TIMELINE,
    VIEW_SETTINGS,
    VIEW_DIFFERENCE,
    VIEW_HELP,
    VIEW_COUNT
} ViewId;

extern const View passes_view, calls_view, findings_view, timeline_view, settings_view,
    difference_view;

typedef struct {
    int step;
    NodeId node;
} StepPlace;

typedef enum { PANE_NONE, PANE_WHY, PANE_HISTORY } PaneKind;

/* What the view of the passes keeps about the open history. */
typedef struct {
    int step;
    StepPlace anchor; /* where the user last put the cursor, which later steps follow */
    IdList folded;
    VEC(StepPlace) trail; /* where `b` goes back to */
    IdList targets;       /* rows that `n` goes round, in place of a search */
    int target;
    const char *target_noun;
} Browsing;

struct Stepper {
    const ViewInput *viewed;
    StepperOptions options;
    Settings settings;
    PassHistory *history; /* NULL for a log with no graph */
    int plan;             /* that the history is of, or -1 for what the options ask for */
    Run own_run;
    const Run *run; /* NULL until it is needed */

    Passages passages; /* of a run of torch.compile, as the next two are */
    int lane;
    int run_width; /* that its pages were made for, or 0 */

    VEC(ViewId) views; /* the open ones, the visible last */
    Page pages[VIEW_COUNT];
    Browsing browsing;
    bool side_by_side, full_types;
    PaneKind pane_kind;
    Page pane;

    PassHistory *former; /* under the settings before the last change, or NULL */
    const char *change;  /* that change, in words */

    Buffer message, search;
    bool done;
};

void stepper_open(Stepper *stepper, ViewId view);
void stepper_say(Stepper *stepper, const char *format, ...) PRINTF_LIKE(2);
/* Lets the user edit `text` on the last line. False if they give up. */
bool stepper_ask(Stepper *stepper, const char *question, Buffer *text);
bool stepper_load_run(Stepper *stepper, Diagnostic *diagnostic);
/* These say why when they give NULL. */
const Run *stepper_need_run(Stepper *stepper);
PassHistory *stepper_compile(Stepper *stepper, const Settings *settings, int plan);
void stepper_forget_run(Stepper *stepper);
void stepper_discard(PassHistory *history);
/* Makes it the open history, at the step of the same name if it has one. Gives the one before. */
PassHistory *stepper_adopt(Stepper *stepper, PassHistory *history, int plan);
/* Asks for a file's name, and draws `diff` there, or if that is NULL the step. */
void stepper_export(Stepper *stepper, const char *label, const Diff *diff);

/* rows.c: a step as rows, each with its node and the step that the node belongs to. */
void rows_of_step(Stepper *stepper, Page *page);
void rows_of_diff(Page *page, const Diff *diff, bool full_types, int step);
/* Between two graphs of histories, which may be the same one. */
void rows_diff(Diff *diff, PassHistory *before, int before_step, PassHistory *after,
               int after_step);
int last_graph_step(const PassHistory *history);
/* The node whose block or subgraph it stands in, or none. */
NodeId holder_of(const Graph *graph, NodeId node);

/* browse.c: moving about in the graph. */
void browse_reset(Browsing *browsing);
void browse_refill(Stepper *stepper);
void browse_go_to_step(Stepper *stepper, int step);
void browse_open_at(Stepper *stepper, int step); /* following no node there */
void browse_drop_anchor(Stepper *stepper);
bool browse_answer(Stepper *stepper, Request request);
