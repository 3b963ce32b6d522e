#include "analysis/compile/gpus.h"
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

/* The blocks of 256 threads are those that NVIDIA's cuda_occupancy.h gives. */
static void test_occupancy_is_limited_by_registers_and_shared_memory(void **state)
{
    (void)state;
    static const struct {
        const char *setting;
        int registers, shared_size, blocks;
    } cases[] = {{"gpu=h100", 32, 0, 8},  {"gpu=h100", 33, 0, 6},
                 {"gpu=h100", 255, 0, 1}, {"gpu=a100", 32, 20000, 7},
                 {"gpu=l4", 40, 0, 6},    {"cuda_arch=sm_75", 32, 16384, 4}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Settings settings = {0};
        assert_true(settings_assign(&settings, cases[i].setting, &(Diagnostic){0}));
        const GpuModel *gpu = settings_gpu(&settings);
        double share = gpu_occupancy(gpu, 256, cases[i].registers, cases[i].shared_size);
        assert_float_equal(share * gpu->threads / 256, cases[i].blocks, 1e-6);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(test_every_setting_reads_back_as_it_prints),
        CONTEXT_TEST(test_a_bad_setting_is_refused_with_a_hint),
        CONTEXT_TEST(test_a_strategy_runs_out),
        CONTEXT_TEST(test_a_pass_that_runs_again_has_a_name_of_its_own),
        CONTEXT_TEST(test_occupancy_is_limited_by_registers_and_shared_memory),
    };
    return cmocka_run_group_tests_name("settings", tests, NULL, NULL);
}
