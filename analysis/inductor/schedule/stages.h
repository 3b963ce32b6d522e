/* Triton kernels that work on a reduction's rows in stages of different sizes, as block-wise
 * quantisation after a norm does:
 *
 *     nested   a second reduction, over short runs of the first one's rows
 *     lanes    pointwise work that takes every second or fourth element of a row, or a fixed one
 *
 * Such work reads at other indices than were written, so each read needs a plan. */
#pragma once

#include "analysis/inductor/schedule/tiling.h"

/* How one stage gets at what another has read or written. */
typedef struct {
    Dep source, read;
    bool picks_lane; /* or else it takes the very element, or its row's */
    bool is_written; /* the source is never in memory */
} StageLink;

typedef VEC(StageLink) StageLinks;

typedef struct {
    Group *single;
    int lanes; /* elements that it makes of each `factor` of the row's */
} LaneWork;

/* Zeroed but for its sizes, it is empty. */
typedef struct {
    Size rows, width;

    VEC(LaneWork) epilogue;
    int factor;
    bool needs_whole_row; /* in one block: the epilogue picks fixed elements of it */
    StageLinks links;

    const Group *inner;     /* of a nested reduction: the second, with its pointwise work */
    StageLinks inner_links; /* normalised */
} StagePlan;

/* stages.c */

typedef struct {
    Group *producer; /* the first group; or the part of it that the second would join */
    bool has_plan;
    ServedReads served;
} Staging;

/* Looks for a plan for the two. Most pairs need none, and are allowed without. */
Ruling stages_check(Scheduler *scheduler, Staging *staging, Group *second);
void stage_plan_free(StagePlan *plan);
/* Whether its loops part between rows and columns, so that a row's elements stay in their row. */
bool dep_keeps_rows(Scheduler *scheduler, Dep dep, Size rows, Size width);

/* lanes.c */

/* Whether work of that size makes `lanes` elements of every `factor`. */
bool lanes_find_rate(Size elements, Size whole, int *factor, int *lanes);
bool lanes_add_work(StagePlan *plan, Group *single, int factor, int lanes);
bool lanes_have_work(const StagePlan *plan, const Group *single);
/* Links the epilogue to the rest of `singles`, of which `summaries` give a value for many elements.
 * False if a read cannot be served, or none picks a lane. */
bool lanes_link(Scheduler *scheduler, StagePlan *plan, GroupSpan singles, GroupSpan summaries);
/* Whether the epilogue's writes in place, if any, concern no other of the singles. */
bool writes_can_move(const Scheduler *scheduler, GroupSpan movers, GroupSpan singles);

/* Fills a plan for singles round a reduction. `has_lanes` says whether their sizes called for one.
 */
bool lanes_plan(Scheduler *scheduler, StagePlan *plan, GroupSpan singles, bool *has_lanes);
bool lanes_apply(Scheduler *scheduler, GroupSpan singles); /* and Triton can carry the plan out */
bool lanes_take(Scheduler *scheduler, const Group *reduction, const Group *pointwise);
/* Whether Triton would take a reduction's loads for contiguous along its rows. */
bool reduces_inner_axis(const Scheduler *scheduler, const Group *single);

/* nested.c */

bool nested_plan(Scheduler *scheduler, StagePlan *plan, const Group *outer, const Group *inner);
bool nested_applies(Scheduler *scheduler, const Group *outer, const Group *inner);
/* For pointwise work that would join a nested reduction. */
bool nested_plan_joining(Scheduler *scheduler, StagePlan *plan, const Group *nested, Group *other);
