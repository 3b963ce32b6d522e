/* The scheduler's tools: Python's sort, and sets of ancestors. */
#include "tests/unit/support.h"

#include "analysis/inductor/schedule/ancestry.h"
#include "analysis/inductor/schedule/timsort.h"

typedef struct {
    int kind, weight;
} Ranked;

/* As Inductor ranks: the kind decides, unless one weighs far more. So it is not transitive. */
static bool ranks_lower(const void *left, const void *right)
{
    const Ranked *a = left, *b = right;
    if (a->kind == b->kind || MAX(a->weight, b->weight) > 16 * MIN(a->weight, b->weight))
        return a->weight < b->weight;
    return a->kind < b->kind;
}

/* A checksum of the order that pseudo-random items are sorted into. */
static uint32_t sorted_checksum(int count)
{
    Ranked *items = NEW(Ranked, count + 1);
    const void **order = NEW(const void *, count + 1);
    uint32_t random = 1, checksum = 0;
    for (int i = 0; i < count; i++) {
        random = random * 1103515245 + 12345;
        items[i] = (Ranked){(int)(random >> 30 & 1), 1 << (random >> 16) % 12};
        order[i] = &items[i];
    }
    timsort_descending(order, count, ranks_lower);
    for (int i = 0; i < count; i++)
        checksum = checksum * 31 + (uint32_t)((const Ranked *)order[i] - items);
    free((void *)order);
    free(items);
    return checksum;
}

/* The checksums are of sorted(reverse=True) under Python 3.12. */
static void test_an_order_that_is_not_transitive_comes_out_as_in_python(void **state)
{
    (void)state;
    assert_int_equal(sorted_checksum(0), 0U);
    assert_int_equal(sorted_checksum(40), 290290638U);
    assert_int_equal(sorted_checksum(64), 3060106046U);
    assert_int_equal(sorted_checksum(333), 1931931126U);
    assert_int_equal(sorted_checksum(5000), 1041832160U);
}

static Ancestry every_nth(Arena *arena, int step, int end)
{
    AncestryBuilder builder = {arena};
    for (int place = 0; place < end; place += step)
        ancestry_add(&builder, place);
    return ancestry_finish(&builder);
}

static void test_a_union_leaves_its_parts_as_they_were(void **state)
{
    (void)state;
    enum { END = 3 * ANCESTRY_PAGE_BITS };
    Arena arena = {0};
    Ancestry twos = every_nth(&arena, 2, END / 2), threes = every_nth(&arena, 3, END);
    AncestryBuilder builder = {&arena};
    ancestry_add_all(&builder, twos);
    ancestry_add_all(&builder, threes);
    ancestry_add(&builder, END - 1);
    Ancestry both = ancestry_finish(&builder);
    for (int place = 0; place < END; place++) {
        bool is_two = place % 2 == 0 && place < END / 2, is_three = place % 3 == 0;
        assert_int_equal(ancestry_has(twos, place), is_two);
        assert_int_equal(ancestry_has(threes, place), is_three);
        assert_int_equal(ancestry_has(both, place), is_two || is_three || place == END - 1);
    }
    assert_false(ancestry_has(both, END));
    arena_free(&arena);
}

static void test_a_set_shares_the_pages_that_it_does_not_change(void **state)
{
    (void)state;
    Arena arena = {0};
    Ancestry earlier = every_nth(&arena, 1, ANCESTRY_PAGE_BITS + 5);
    AncestryBuilder builder = {&arena};
    ancestry_add_all(&builder, earlier);
    ancestry_add(&builder, ANCESTRY_PAGE_BITS + 5);
    Ancestry later = ancestry_finish(&builder);
    assert_ptr_equal(later.pages[0], earlier.pages[0]);
    assert_ptr_not_equal(later.pages[1], earlier.pages[1]);
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_order_that_is_not_transitive_comes_out_as_in_python),
        cmocka_unit_test(test_a_union_leaves_its_parts_as_they_were),
        cmocka_unit_test(test_a_set_shares_the_pages_that_it_does_not_change),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
