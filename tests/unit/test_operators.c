/* The operator table itself: that its rows parse, and how nodes find theirs. */
#include "ir/build.h"
#include "ir/schema.h"
#include "tests/unit/support.h"

static void every_row_parses(void **state)
{
    for (int i = 0; i < operator_table_count; i++) {
        Overload overload;
        if (!schema_parse(*state, &operator_table[i], &overload))
            fail_msg("malformed: %s", operator_table[i].schema);
        for (int p = 0; p < overload.parameter_count; p++) {
            assert_non_null(overload.parameters[p].name);
            assert_int_equal(overload_find(&overload, overload.parameters[p].name), p);
        }
    }
}

static void argument_types_choose_the_overload(void **state)
{
    const Type *tensor = type_basic(*state, TYPE_TENSOR), *integer = type_basic(*state, TYPE_INT);
    const Operator *max = operator_named(*state, "aten::max");
    assert_int_equal(operator_resolve(max, (const Type *[]){tensor, tensor}, 2)->row->rule,
                     RULE_POINTWISE);
    assert_int_equal(operator_resolve(max, (const Type *[]){tensor, integer}, 2)->result_count, 2);
    assert_null(operator_resolve(max, (const Type *[]){integer}, 1));
}

static void writing_forms_are_derived(void **state)
{
    const Type *tensor = type_basic(*state, TYPE_TENSOR);
    const Operator *relu = operator_named(*state, "aten::relu");
    const Operator *in_place = operator_named(*state, "aten::relu_");
    assert_ptr_equal(in_place->out_of_place, relu);
    assert_int_equal(operator_resolve(in_place, &tensor, 1)->written, 0);
    assert_int_equal(operator_resolve(relu, (const Type *[]){tensor, tensor}, 2)->written, 1);
    assert_ptr_equal(operator_named(*state, "aten::__iand__")->out_of_place,
                     operator_named(*state, "aten::__and__"));
    assert_int_equal(operator_named(*state, "acme::blend")->overload_count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(every_row_parses),
        CONTEXT_TEST(argument_types_choose_the_overload),
        CONTEXT_TEST(writing_forms_are_derived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
