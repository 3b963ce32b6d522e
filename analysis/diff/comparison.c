#include "analysis/diff/comparison.h"

void comparison_free(Comparison *comparison)
{
    FOR_EACH (cause, &comparison->causes)
        vec_free(&cause->settings);
    vec_free(&comparison->causes);
    vec_free(&comparison->survey.groups);
    vec_free(&comparison->survey.summary);
    vec_free(&comparison->survey.cause.settings);
    vec_free(&comparison->rewrites[BEFORE]);
    vec_free(&comparison->rewrites[AFTER]);
    vec_free(&comparison->preamble);
    vec_free(&comparison->settings);
    vec_free(&comparison->remarks);
    launch_diff_free(comparison->launches);
    diff_free(&comparison->diff);
}

bool comparison_is_same(const Comparison *comparison)
{
    bool is_alike = comparison->launches ? !comparison->launches->changes.count
                                         : diff_is_empty(&comparison->diff);
    return is_alike && comparison->settings.count == 0 && !comparison->calls_differ;
}
