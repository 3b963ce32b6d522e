#include "analysis/compile/pipeline.h"
#include "tests/unit/support.h"

static void test_every_setting_reads_back_as_it_prints(void **state)
{
    Diagnostic diagnostic;
    for (const Pipeline *each = pipeline_table; each < pipeline_table + pipeline_count; each++) {
        for (const Setting *setting = setting_table; setting < setting_table + setting_count;
             setting++) {
            Buffer text = {0};
            buffer_printf(&text, "%s=", setting->key);
            setting_print(setting, &each->settings, &text);
            Settings read = {0};
            assert_true(settings_assign(&read, context_take(*state, &text), &diagnostic));
            assert_true(setting_equal(setting, &read, &each->settings));
        }
    }
}

static void test_a_bad_setting_is_refused_with_a_hint(void **state)
{
    static const char *const cases[][2] = {{"cpu_fuson=true", "cpu_fusion"},
                                           {"cpu_fusion=maybe", "true"},
                                           {"profiled_runs=0", "1..1000"},
                                           {"fusion_strategy=static", "static:"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Settings settings = {0};
        Diagnostic diagnostic;
        assert_false(settings_assign(&settings, cases[i][0], &diagnostic));
        support_assert_contains(support_render(*state, &diagnostic), cases[i][1]);
    }
}

static void test_a_strategy_runs_out(void **state)
{
    (void)state;
    Settings settings = {0};
    Diagnostic diagnostic;
    assert_true(settings_assign(&settings, "fusion_strategy=static:2,dynamic:1", &diagnostic));
    bool dynamic = true;
    assert_true(strategy_has_level(&settings.fusion_strategy, 1, &dynamic) && !dynamic);
    assert_true(strategy_has_level(&settings.fusion_strategy, 2, &dynamic) && dynamic);
    assert_false(strategy_has_level(&settings.fusion_strategy, 3, &dynamic));
}

static void test_a_pass_that_runs_again_has_a_name_of_its_own(void **state)
{
    Diagnostic diagnostic;
    Schedule schedule;
    assert_true(
        pipeline_schedule(*state, pipeline_find("jit", &diagnostic), &schedule, &diagnostic));
    assert_int_equal(schedule_find(&schedule, "parsed"), 0);
    assert_true(schedule_find(&schedule, "dce") < schedule_find(&schedule, "dce.2"));
    assert_int_equal(schedule_find(&schedule, "guards"), schedule.count);
    assert_int_equal(schedule_find(&schedule, "dce.99"), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(test_every_setting_reads_back_as_it_prints),
        CONTEXT_TEST(test_a_bad_setting_is_refused_with_a_hint),
        CONTEXT_TEST(test_a_strategy_runs_out),
        CONTEXT_TEST(test_a_pass_that_runs_again_has_a_name_of_its_own),
    };
    return cmocka_run_group_tests_name("settings", tests, NULL, NULL);
}
