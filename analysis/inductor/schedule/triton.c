/* The Triton policy. A kernel runs over rows of some width, which is 1 unless it reduces. Pointwise
 * work joins a reduction if it has an element for each of its inputs, or for each of its rows. */
#include "analysis/inductor/schedule/stages.h"

static GroupSpan all_members(Scheduler *scheduler, const Group *first, const Group *second)
{
    return group_span_join(scheduler, first->members, second->members);
}

static Ruling check_reductions(Scheduler *scheduler, Group *first, Group *second)
{
    if (first->is_split_scan != second->is_split_scan)
        return ruling_refuse(REFUSAL_SPLIT_SCAN);
    bool is_alike = size_same(group_rows(first), group_rows(second)) &&
                    size_same(group_row_width(first), group_row_width(second));
    if (!is_alike && !mix_order_applies(scheduler, first, second) &&
        !nested_applies(scheduler, first, second))
        return ruling_refuse(REFUSAL_REDUCTION_SIZES);
    return ruling_require((first->form != FORM_LANES && second->form != FORM_LANES) ||
                              lanes_apply(scheduler, all_members(scheduler, first, second)),
                          REFUSAL_NESTED_STAGES);
}

/* Either that would be tiled alone must keep its tiles. */
static Ruling check_pointwise(Scheduler *scheduler, Group *first, Group *second)
{
    if (!size_same(group_rows(first), group_rows(second)))
        return ruling_refuse(REFUSAL_POINTWISE_SIZES);
    if (!scheduler->config->triton_tiling_prevents_pointwise_fusion)
        return ruling_allow();
    SizeList ours = tiling_of(scheduler, first), theirs = tiling_of(scheduler, second);
    if (ours.count == 1 && theirs.count == 1)
        return ruling_allow();
    SizeList fused = tiling_choose(scheduler, all_members(scheduler, first, second));
    return ruling_require((ours.count == 1 || size_list_same(ours, fused)) &&
                              (theirs.count == 1 || size_list_same(theirs, fused)),
                          REFUSAL_POINTWISE_TILING);
}

static Ruling check_extent(Scheduler *scheduler, Group *pointwise, const Group *reduction)
{
    SizeList shape = {(Size[]){group_rows(reduction), group_row_width(reduction)}, 2};
    if (!size_same(group_rows(pointwise), group_elements(reduction)))
        return ruling_require(size_same(group_rows(pointwise), group_rows(reduction)),
                              REFUSAL_REDUCTION_EXTENT);
    if (!singles_fit(pointwise->members, shape, size_of(1)))
        return ruling_refuse(REFUSAL_REDUCTION_SPLIT);
    if (!scheduler->config->triton_tiling_prevents_reduction_fusion)
        return ruling_allow();
    SizeList tiling = tiling_of(scheduler, pointwise);
    return ruling_require(tiling.count == 1 || size_list_same(tiling, shape),
                          REFUSAL_REDUCTION_TILING);
}

static Ruling check_mixed(Scheduler *scheduler, Group *pointwise, Group *reduction)
{
    Ruling ruling = check_extent(scheduler, pointwise, reduction);
    if (reduction->form == FORM_LANES)
        return ruling_require(lanes_take(scheduler, reduction, pointwise), REFUSAL_NESTED_STAGES);
    if (ruling.is_refused && group_precedes(reduction, pointwise) &&
        lanes_take(scheduler, reduction, pointwise))
        return ruling_allow();
    return ruling;
}

static Ruling check(Scheduler *scheduler, Group *first, Group *second)
{
    if (first->form == FORM_FOREACH || second->form == FORM_FOREACH)
        return foreach_check(scheduler, first, second);
    if (first->form == FORM_NESTED) /* its plan has had the say */
        return ruling_allow();
    if (first->is_reduction == second->is_reduction)
        return first->is_reduction ? check_reductions(scheduler, first, second)
                                   : check_pointwise(scheduler, first, second);
    return first->is_reduction ? check_mixed(scheduler, second, first)
                               : check_mixed(scheduler, first, second);
}

static Group *fuse(Scheduler *scheduler, Group *first, Group *second)
{
    if (first->form == FORM_FOREACH || second->form == FORM_FOREACH)
        return foreach_fuse(scheduler, first, second);
    if (nested_applies(scheduler, first, second))
        return group_of_two(scheduler, FORM_NESTED, first, second);
    if (mix_order_applies(scheduler, first, second))
        return mix_order_fuse(scheduler, first, second);
    if (first->form == FORM_NESTED)
        return group_of_two(scheduler, FORM_NESTED, first->parts.items[0],
                            fuse(scheduler, first->parts.items[1], second));
    if (first->form == FORM_MIX_ORDER)
        return mix_order_join(scheduler, first, second);
    bool has_lanes = first->form == FORM_LANES || second->form == FORM_LANES ||
                     ((first->is_reduction || second->is_reduction) &&
                      lanes_apply(scheduler, all_members(scheduler, first, second)));
    return group_of_two(scheduler, has_lanes ? FORM_LANES : FORM_PLAIN, first, second);
}

const KernelPolicy triton_policy = {check, check, NULL, fuse};
