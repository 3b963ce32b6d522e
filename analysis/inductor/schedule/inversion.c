/* A copy that reads its input in a shuffled order can instead read it in order, and shuffle its
 * writes. It then follows its producer. That needs an index that only permutes the digits of one
 * flat counter, in some mixed radix. */
#include "analysis/inductor/schedule/tiling.h"

/* The index that undoes `read`, of variable 0 below `count`. */
static bool invert(IndexScope *scope, Size read, Size count, Size *inverse)
{
    SizeList range = {&count, 1};
    Size counter = index_variable(scope, 0);
    IndexDigit digits[DIGIT_LIMIT];
    int digit_count = index_digits(index_simplify(read, range), counter, digits);
    if (digit_count < 1)
        return false;
    for (int i = 0; i < digit_count; i++) {
        if (!digits[i].has_modulus && !size_known_multiple(count, digits[i].divisor))
            return false;
        if (!digits[i].has_modulus)
            digits[i].modulus = index_floor_div(count, digits[i].divisor);
    }
    /* Both the places that the digits come from and those that they go to must leave no gap. */
    Size from = size_of(1), to = size_of(1), rest = counter;
    int order[DIGIT_LIMIT];
    for (int step = 0; step < digit_count; step++) {
        int source = 0, target = 0;
        while (source < digit_count && !size_same(digits[source].divisor, from))
            source++;
        while (target < digit_count && !size_same(size_of(digits[target].coefficient), to))
            target++;
        if (source == digit_count || target == digit_count)
            return false;
        from = size_mul(from, digits[source].modulus);
        to = size_mul(to, digits[target].modulus);
        order[step] = target;
    }
    *inverse = size_of(0);
    for (int step = digit_count - 1; step >= 0; step--) {
        const IndexDigit *digit = &digits[order[step]];
        Size place = size_of(digit->coefficient);
        *inverse = size_add(*inverse, size_mul(index_floor_div(rest, place), digit->divisor));
        rest = index_modular(rest, size_of(1), place);
    }
    *inverse = index_simplify(*inverse, range);
    return size_same(from, count);
}

/* Whether the body has just two indices, one of which all its loads use. */
static bool find_two_indices(const LoopBody *body, Size *load, Size *store)
{
    bool has_load = false;
    *store = body->accesses[body->access_count - 1].index;
    for (int i = 0; i < body->access_count; i++) {
        if (body->accesses[i].kind == ACCESS_LOAD) {
            *load = body->accesses[i].index;
            has_load = true;
        }
    }
    for (int i = 0; has_load && i < body->access_count; i++) {
        const BodyAccess *access = &body->accesses[i];
        if (!size_same(access->index, *load) &&
            (access->kind == ACCESS_LOAD || !size_same(access->index, *store)))
            return false;
    }
    return has_load && !size_same(*load, *store);
}

/* Gives the copy one loop, if that is all that stands in the way. */
static void flatten(Scheduler *scheduler, Group *copy, Dep source)
{
    Dep read = copy->now.reads.items[0], write = copy->now.writes.items[0];
    Size count = size_list_product(source->sizes), load, store, inverse;
    if (copy->is_reduction || copy->now.body.sizes.count == 1 ||
        !size_list_same(read->sizes, write->sizes) || !size_same(group_rows(copy), count) ||
        !size_same(size_list_product(read->sizes), count) ||
        !dependency_is_contiguous(dep_normal(scheduler, write)))
        return;
    LoopBody flat = body_reshape(scheduler->scope, &copy->now.body,
                                 size_list_copy(scheduler->scope, &count, 1));
    if (find_two_indices(&flat, &load, &store) && invert(scheduler->scope, load, count, &inverse))
        group_set_body(scheduler, copy, flat, false);
}

static void move_shuffle(Scheduler *scheduler, Group *copy, Size load, Size store, Size inverse)
{
    LoopBody body = copy->now.body;
    BodyAccess *accesses = ARENA_NEW(&scheduler->arena, BodyAccess, body.access_count);
    for (int i = 0; i < body.access_count; i++) {
        accesses[i] = body.accesses[i];
        accesses[i].index = size_same(accesses[i].index, load) ? store : inverse;
    }
    body.accesses = accesses;
    group_set_body(scheduler, copy, body, true);
}

int64_t invert_indices(Scheduler *scheduler, Group *first, Group *second)
{
    const GroupLoops *copy = &second->now;
    if (!scheduler->config->loop_index_inversion_in_fusion || first->on_cpu ||
        !group_is_single(second) || copy->reads.count != 1 || copy->writes.count != 1 ||
        copy->reads.items[0]->kind != DEPENDENCY_MEMORY)
        return -1;
    Dep source = deps_only_on(first->now.writes, copy->reads.items[0]->buffer);
    Size load, store, inverse;
    if (!source || !source->index.expr || !find_two_indices(&copy->body, &load, &store) ||
        lowered_loops_have(&single_operation(scheduler, second)->loops, "masked"))
        return -1;
    if (scheduler->config->inversion_flattens_loops)
        flatten(scheduler, second, source);

    Dep read = copy->reads.items[0], write = copy->writes.items[0];
    source = dep_normal(scheduler, source);
    if (!dependency_is_contiguous(write) || copy->body.iteration_count != 1 ||
        read->sizes.count != 1 || !size_list_same(read->sizes, write->sizes) ||
        !(deps_have_same_index(source, write) || size_list_same(source->sizes, write->sizes)) ||
        !find_two_indices(&copy->body, &load, &store) ||
        !invert(scheduler->scope, load, read->sizes.items[0], &inverse))
        return -1;
    move_shuffle(scheduler, second, load, store, inverse);
    int64_t worth = fusion_worth(scheduler, first, second);
    return worth ? worth : followed_bytes(scheduler, first, second, NULL);
}
