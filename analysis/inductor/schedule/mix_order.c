/* Two reductions of one large matrix, along its rows and down its columns, as in the gradient of a
 * layer norm, can be one pass over it. The group keeps them as two parts, that of the rows first,
 * and whatever joins it must join one of them. */
#include "analysis/inductor/schedule/internal.h"

enum { LEAST_ELEMENTS = 5 << 20, LEAST_ROWS = 4096, WIDEST_ROW = 16 << 10 };

typedef struct {
    Size rows, width;
    bool is_split;     /* these are the sizes before the split */
    bool is_ambiguous; /* its reductions were split from different sizes */
} ReductionShape;

static ReductionShape shape_of(const Scheduler *scheduler, const Group *group)
{
    ReductionShape plain = {group_rows(group), group_row_width(group)}, shape = plain;
    FOR_EACH (member, &group->members) {
        const LoweredLoops *unsplit = single_operation(scheduler, *member)->unsplit;
        if (!(*member)->is_reduction)
            continue;
        if (!unsplit)
            return plain;
        Size rows = size_list_product(unsplit->ranges);
        Size width = size_list_product(unsplit->reduction_ranges);
        bool differs = !size_same(rows, shape.rows) || !size_same(width, shape.width);
        shape =
            (ReductionShape){rows, width, true, shape.is_ambiguous || (shape.is_split && differs)};
    }
    return shape;
}

/* Whether each load of the buffer stands still or moves by one in its innermost loop. */
static bool loads_along_rows(const Group *group, int buffer)
{
    FOR_EACH (member, &group->members) {
        const LoopBody *body = &(*member)->now.body;
        for (int i = 0; body->sizes.count && i < body->access_count; i++) {
            if (body->accesses[i].kind != ACCESS_LOAD || body->accesses[i].buffer != buffer)
                continue;
            Size stride = index_stride(body->accesses[i].index, body->sizes.count - 1);
            if (!size_is_one(stride) && !size_same(stride, size_of(0)))
                return false;
        }
    }
    return true;
}

static bool runs_along_rows(const Group *group)
{
    FOR_EACH (read, &group->now.reads) {
        if (!loads_along_rows(group, (*read)->buffer))
            return false;
    }
    return true;
}

/* Whether its first read of the buffer spans all the loops of its first member. */
static bool reads_all_of(const Group *group, int buffer)
{
    const Group *first = group->members.items[0];
    FOR_EACH (read, &group->now.reads) {
        if ((*read)->buffer != buffer || (*read)->kind != DEPENDENCY_MEMORY)
            continue;
        int used = 0;
        while (used < first->now.body.sizes.count && index_uses((*read)->index, used))
            used++;
        return used && used == first->now.body.sizes.count
                   ? true
                   : size_same(size_list_product((*read)->sizes), group_elements(first));
    }
    return false;
}

/* In a square matrix, only the loads show that the two go different ways. */
static bool share_a_matrix(const Group *a, const Group *b, bool is_square)
{
    FOR_EACH (read, &a->now.reads) {
        int buffer = (*read)->buffer;
        if (reads_all_of(a, buffer) && reads_all_of(b, buffer) &&
            (!is_square || loads_along_rows(a, buffer) != loads_along_rows(b, buffer)))
            return true;
    }
    return false;
}

/* The columns are reduced a block of rows at a time, and the partial results combined later. */
static bool can_reduce_columns(const Scheduler *scheduler, const Group *group)
{
    FOR_EACH (member, &group->members) {
        ReductionType type = single_operation(scheduler, *member)->reduction;
        Dtype dtype = buffer_facts(scheduler, single_buffer(scheduler, *member))->dtype;
        bool is_at_most_float = dtype == DTYPE_FLOAT || dtype_is_narrow(dtype);
        if ((*member)->is_reduction &&
            ((type != REDUCE_SUM && type != REDUCE_PROD) ||
             (!is_at_most_float && scheduler->config->mix_order_takes_wide_matrices)))
            return false;
    }
    return true;
}

static bool can_reduce_rows(const Scheduler *scheduler, const Group *group)
{
    ReductionShape shape = shape_of(scheduler, group);
    FOR_EACH (member, &group->members) {
        ReductionHint hint = single_operation(scheduler, *member)->hint;
        if ((*member)->is_reduction && hint != HINT_INNER && hint != HINT_DEFAULT)
            return false;
    }
    int64_t rows = size_hint(shape.rows);
    return !shape.is_split && rows >= LEAST_ROWS &&
           size_known_le(shape.width, size_of(WIDEST_ROW)) &&
           (scheduler->config->mix_order_takes_wide_matrices || rows / 2 >= size_hint(shape.width));
}

int64_t mix_order_elements(const Scheduler *scheduler, const Group *group)
{
    ReductionShape shape = shape_of(scheduler, group);
    return size_compute(EXPR_MUL, size_hint(shape.rows), size_hint(shape.width));
}

bool mix_order_applies(Scheduler *scheduler, const Group *a, const Group *b)
{
    if (!scheduler->config->triton_mix_order_reduction || a->on_cpu || !a->is_reduction ||
        !b->is_reduction || mix_order_elements(scheduler, a) < LEAST_ELEMENTS ||
        group_precedes(a, b) || group_precedes(b, a))
        return false;
    ReductionShape ours = shape_of(scheduler, a), theirs = shape_of(scheduler, b);
    if (ours.is_ambiguous || theirs.is_ambiguous || !size_same(ours.rows, theirs.width) ||
        !size_same(ours.width, theirs.rows) ||
        !share_a_matrix(a, b, size_same(ours.rows, ours.width)))
        return false;
    bool we_take_rows = runs_along_rows(a);
    return (we_take_rows || runs_along_rows(b)) &&
           can_reduce_rows(scheduler, we_take_rows ? a : b) &&
           can_reduce_columns(scheduler, we_take_rows ? b : a);
}

Group *mix_order_fuse(Scheduler *scheduler, Group *a, Group *b)
{
    return runs_along_rows(a) ? group_of_two(scheduler, FORM_MIX_ORDER, a, b)
                              : group_of_two(scheduler, FORM_MIX_ORDER, b, a);
}

/* `apart` lists the groups on the other side, with which the two must have nothing to do. */
static Ruling check_part(Scheduler *scheduler, Group *part, Group *other, GroupSpan apart)
{
    Ruling ruling = check_fusion(scheduler, part, other, CHECK_NO_MIX_ORDER);
    if (ruling.is_refused)
        return ruling;
    bool fits =
        runs_along_rows(part) ? runs_along_rows(other) : can_reduce_columns(scheduler, other);
    FOR_EACH (side, &apart)
        fits = fits && !group_precedes(*side, part) && !group_precedes(*side, other) &&
               !group_precedes(part, *side) && !group_precedes(other, *side);
    if (fits && other->is_reduction) {
        int64_t shared = mix_order_applies(scheduler, part, other)
                             ? mix_order_elements(scheduler, part)
                             : shared_accesses(scheduler, part, other, false);
        fits = shared >= mix_order_elements(scheduler, part);
    }
    return ruling_require(fits, REFUSAL_MIX_ORDER);
}

static Ruling check_side(Scheduler *scheduler, const Group *mixed, int side, Group *other)
{
    return check_part(scheduler, mixed->parts.items[side], other,
                      (GroupSpan){&mixed->parts.items[!side], 1});
}

static int count_loaded_buffers(Scheduler *scheduler, GroupSpan singles)
{
    int64_t mark = ++scheduler->stamp;
    int count = 0;
    FOR_EACH (single, &singles) {
        FOR_EACH (read, &(*single)->now.reads) {
            BufferFacts *buffer = buffer_facts(scheduler, (*read)->buffer);
            if ((*read)->kind == DEPENDENCY_MEMORY && buffer->mark != mark) {
                buffer->mark = mark;
                count++;
            }
        }
    }
    return count;
}

Ruling mix_order_check_joining(Scheduler *scheduler, Group *mixed, Group *other)
{
    int limit = scheduler->config->triton_mix_order_reduction_max_reads;
    if (limit && count_loaded_buffers(
                     scheduler, group_span_join(scheduler, mixed->members, other->members)) > limit)
        return ruling_refuse(REFUSAL_MIX_ORDER_READS);
    Group *const *ours = mixed->parts.items, *const *theirs = other->parts.items;
    if (other->form != FORM_MIX_ORDER) {
        Ruling ruling = check_side(scheduler, mixed, 0, other);
        return ruling.is_refused && check_side(scheduler, mixed, 1, other).is_refused
                   ? ruling
                   : ruling_allow();
    }
    Ruling ruling =
        check_part(scheduler, ours[0], theirs[0], (GroupSpan){(Group *[]){ours[1], theirs[1]}, 2});
    return ruling.is_refused ? ruling : check_part(scheduler, ours[1], theirs[1], (GroupSpan){0});
}

Group *mix_order_join(Scheduler *scheduler, Group *mixed, Group *other)
{
    Group *parts[] = {mixed->parts.items[0], mixed->parts.items[1]};
    if (other->form == FORM_MIX_ORDER) {
        for (int side = 0; side < 2; side++)
            parts[side] = triton_policy.fuse(scheduler, parts[side], other->parts.items[side]);
    } else {
        int side = check_side(scheduler, mixed, 0, other).is_refused;
        parts[side] = triton_policy.fuse(scheduler, parts[side], other);
    }
    return mix_order_fuse(scheduler, parts[0], parts[1]);
}
