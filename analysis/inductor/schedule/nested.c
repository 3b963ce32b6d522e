/* A reduction over short runs of the rows that an earlier one has reduced, such as the greatest
 * magnitude of every 32 elements after a norm. All indices are compared in one frame: the row, the
 * run within it, and the place within the run. */
#include "analysis/inductor/schedule/stages.h"

enum { LONGEST_RUN = 128, LONGEST_CONTIGUOUS_RUN = 512 };

typedef enum {
    ROLE_OUTER, /* the outer reduction, or work before it */
    ROLE_FEEDS, /* at full size, between the two reductions */
    ROLE_INNER, /* the inner reduction */
    ROLE_RUNS,  /* an element for each run */
    ROLE_FULL,  /* at full size, after the inner reduction */
    ROLE_LANES, /* in the epilogue */
    ROLE_MISFIT,
} NestedRole;

typedef struct {
    Scheduler *scheduler;
    StagePlan *plan;
    const Group *outer, *reduction; /* the inner one's single */
    Size frame[3];
    GroupSpan singles;
    NestedRole *roles; /* of each of those */
} Nesting;

static NestedRole outer_role(const Nesting *nesting, const Group *single)
{
    FOR_EACH (member, &nesting->outer->members) {
        if (!single->is_reduction && (*member)->is_reduction && group_precedes(*member, single))
            return single_fits(single, nesting->reduction->now.body.sizes) ? ROLE_FEEDS
                                                                           : ROLE_MISFIT;
    }
    return ROLE_OUTER;
}

static NestedRole inner_role(const Nesting *nesting, Group *single)
{
    const Group *reduction = nesting->reduction;
    bool feeds = group_precedes(single, reduction), follows = group_precedes(reduction, single);
    if (single->is_reduction || feeds == follows)
        return single == reduction ? ROLE_INNER : ROLE_MISFIT;
    bool has_runs = single_fits(single, body_iteration_sizes(&reduction->now.body));
    int64_t run = nesting->frame[2].value;
    int factor, lanes;
    if (follows &&
        lanes_find_rate(group_rows(single), group_elements(reduction), &factor, &lanes) &&
        run % factor == 0) {
        Size axes[] = {nesting->frame[0], nesting->frame[1], size_of(run / factor * lanes)};
        if (single_fits(single, (SizeList){axes, 3}))
            return !has_runs && lanes_add_work(nesting->plan, single, factor, lanes) ? ROLE_LANES
                                                                                     : ROLE_MISFIT;
    }
    if (has_runs)
        return ROLE_RUNS;
    if (feeds)
        return single_fits(single, reduction->now.body.sizes) ? ROLE_FEEDS : ROLE_MISFIT;
    SizeList shape = {(Size[]){nesting->plan->rows, nesting->plan->width}, 2};
    return single_fits(single, shape) ? ROLE_FULL : ROLE_MISFIT;
}

/* The place of a buffer's writer among the singles; or -1. */
static int writer_place(const Nesting *nesting, int buffer)
{
    for (int i = 0; i < nesting->singles.count; i++) {
        if (nesting->singles.items[i] == buffer_facts(nesting->scheduler, buffer)->writer)
            return i;
    }
    return -1;
}

static bool index_in_frame(const Nesting *nesting, int place, Dep dep, Size *index)
{
    Size loops[PIECE_LIMIT];
    int count = 0;
    FOR_EACH (size, &nesting->singles.items[place]->now.body.sizes) {
        if (!size_is_one(*size) && count < PIECE_LIMIT)
            loops[count++] = *size;
    }
    return dep->kind == DEPENDENCY_MEMORY && nesting->roles[place] != ROLE_LANES &&
           index_along_axes(nesting->scheduler->scope, index_without_identities(dep->index),
                            (SizeList){loops, count},
                            (SizeList){nesting->frame, nesting->roles[place] == ROLE_RUNS ? 2 : 3},
                            index);
}

/* It must read what the same point of the frame wrote; or, once a run, a fixed place in the run. */
static bool link_read(const Nesting *nesting, int place, Dep read)
{
    Scheduler *scheduler = nesting->scheduler;
    int writer = writer_place(nesting, read->buffer);
    if (writer < 0)
        return true;
    DepList reads, writes;
    single_accesses(scheduler, nesting->singles.items[writer], false, &reads, &writes);
    Dep write = deps_only_on(writes, read->buffer);
    Size wanted, given, run = nesting->frame[2];
    if (!write || !index_in_frame(nesting, place, read, &wanted) ||
        !index_in_frame(nesting, writer, write, &given))
        return false;
    if (size_same(wanted, given))
        return true;
    Size start = size_sub(given, index_variable(scheduler->scope, 2));
    Size lane = size_sub(wanted, start);
    vec_push(&nesting->plan->inner_links,
             (StageLink){dep_normal(scheduler, write), dep_normal(scheduler, read), true, true});
    return nesting->roles[place] == ROLE_RUNS && write->mode == STORE_PLAIN &&
           (nesting->roles[writer] == ROLE_FEEDS || nesting->roles[writer] == ROLE_FULL) &&
           !index_uses(start, 2) && !lane.expr && lane.value >= 0 && lane.value < run.value &&
           size_known_multiple(start, run) &&
           dep_keeps_rows(scheduler, write, nesting->plan->rows, nesting->plan->width) &&
           dep_keeps_rows(scheduler, read, nesting->frame[0], nesting->frame[1]);
}

static bool link_epilogue(const Nesting *nesting)
{
    StagePlan *plan = nesting->plan;
    VEC(Group *) summaries = {0};
    bool holds = !plan->inner_links.count;
    for (int i = 0; i < nesting->singles.count; i++) {
        Group *const *single = &nesting->singles.items[i];
        if ((*single)->is_reduction || nesting->roles[i] == ROLE_RUNS)
            vec_push(&summaries, *single);
        if (nesting->roles[i] == ROLE_LANES)
            holds &= writes_can_move(nesting->scheduler, (GroupSpan){single, 1}, nesting->singles);
    }
    holds = holds && lanes_link(nesting->scheduler, plan, nesting->singles,
                                (GroupSpan){summaries.items, summaries.count});
    /* What the outer reduction's loop wrote is no longer at hand. */
    FOR_EACH (link, &plan->links) {
        int writer = writer_place(nesting, link->read->buffer);
        holds &= !link->picks_lane || writer < 0 || nesting->roles[writer] != ROLE_OUTER;
    }
    vec_free(&summaries);
    return holds;
}

static bool lay_out(const Nesting *nesting)
{
    GroupSpan singles = nesting->singles;
    int outer_count = nesting->outer->members.count;
    for (int i = 0; i < singles.count; i++) {
        nesting->roles[i] = i < outer_count ? outer_role(nesting, singles.items[i])
                                            : inner_role(nesting, singles.items[i]);
        if (nesting->roles[i] == ROLE_MISFIT)
            return false;
    }
    for (int i = 0; i < singles.count; i++) {
        for (int j = 0; nesting->roles[i] == ROLE_FEEDS && j < outer_count; j++) {
            if (nesting->roles[j] == ROLE_OUTER &&
                group_precedes(singles.items[i], singles.items[j]))
                return false;
        }
        DepList reads = {0}, writes;
        if (i >= outer_count && nesting->roles[i] != ROLE_LANES)
            single_accesses(nesting->scheduler, singles.items[i], false, &reads, &writes);
        FOR_EACH (read, &reads) {
            if (!link_read(nesting, i, *read))
                return false;
        }
    }
    return !nesting->plan->epilogue.count || link_epilogue(nesting);
}

/* `joining`, if not NULL, is a part of `inner` that must come after the inner reduction. */
static bool plan_stages(Scheduler *scheduler, StagePlan *plan, const Group *outer,
                        const Group *inner, const Group *joining)
{
    Size run = group_row_width(inner);
    *plan = (StagePlan){group_rows(outer), group_row_width(outer), .inner = inner};
    Nesting nesting = {scheduler,
                       plan,
                       outer,
                       inner->leader,
                       {plan->rows, index_floor_div(plan->width, run), run},
                       group_span_join(scheduler, outer->members, inner->members)};
    nesting.roles = NEW(NestedRole, nesting.singles.count);
    bool holds = lay_out(&nesting);
    for (int i = 1; joining && i <= joining->members.count; i++)
        holds &= nesting.roles[nesting.singles.count - i] != ROLE_FEEDS;
    free(nesting.roles);
    return holds;
}

static bool reduces_runs_of(const Scheduler *scheduler, const Group *inner, const Group *outer)
{
    const LoopBody *body = group_body(inner);
    ReductionType type = single_operation(scheduler, inner->leader)->reduction;
    Size run = group_row_width(inner);
    if (type < REDUCE_SUM || type > REDUCE_XOR_SUM || run.expr || run.value < 1 ||
        (run.value & (run.value - 1)) || size_same(run, group_row_width(outer)) ||
        !size_same(group_elements(inner), group_elements(outer)))
        return false;
    Size runs[] = {group_rows(outer), index_floor_div(group_row_width(outer), run)};
    int first = size_is_one(runs[0]);
    return body->sizes.count == body->iteration_count + 1 &&
           size_list_same(body_iteration_sizes(body), (SizeList){runs + first, 2 - first});
}

/* A block must hold a whole run, which is only worth it for a plain grid and a short run. */
static bool block_holds_run(Scheduler *scheduler, const Group *outer, int64_t run)
{
    bool is_contiguous = true;
    FOR_EACH (member, &outer->members)
        is_contiguous &= !(*member)->is_reduction || reduces_inner_axis(scheduler, *member);
    return run <= (is_contiguous ? LONGEST_CONTIGUOUS_RUN : LONGEST_RUN) &&
           (!scheduler->config->triton_coalesce_tiling_analysis || outer->form == FORM_LANES ||
            outer->form == FORM_NESTED || !coalescing_choose(scheduler, outer->members).is_tiled);
}

bool nested_plan(Scheduler *scheduler, StagePlan *plan, const Group *outer, const Group *inner)
{
    return scheduler->config->triton_nested_reduction && outer->is_reduction &&
           inner->is_reduction && group_precedes(outer, inner) &&
           reduces_runs_of(scheduler, inner, outer) &&
           block_holds_run(scheduler, outer, group_row_width(inner).value) &&
           plan_stages(scheduler, plan, outer, inner, NULL);
}

bool nested_applies(Scheduler *scheduler, const Group *outer, const Group *inner)
{
    StagePlan plan = {0};
    bool applies = nested_plan(scheduler, &plan, outer, inner);
    stage_plan_free(&plan);
    return applies;
}

bool nested_plan_joining(Scheduler *scheduler, StagePlan *plan, const Group *nested, Group *other)
{
    Group *inner = nested->parts.items[1];
    return !other->is_reduction && other->form != FORM_FOREACH && group_precedes(inner, other) &&
           plan_stages(scheduler, plan, nested->parts.items[0],
                       group_of_two(scheduler, FORM_PLAIN, inner, other), other);
}
