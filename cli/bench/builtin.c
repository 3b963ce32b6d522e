/* The built-in suites, whose graphs are in suite/. The build lists the bytes of each. */
#include "cli/bench/cases.h"

static const char scale_add[] = {
#include "cli/bench/suite/scale_add.fx.inc"
};
static const char bias_gelu[] = {
#include "cli/bench/suite/bias_gelu.fx.inc"
};
static const char rms_norm[] = {
#include "cli/bench/suite/rms_norm.fx.inc"
};
static const char masked_softmax[] = {
#include "cli/bench/suite/masked_softmax.fx.inc"
};
static const char transpose_add[] = {
#include "cli/bench/suite/transpose_add.fx.inc"
};
static const char feed_forward[] = {
#include "cli/bench/suite/feed_forward.fx.inc"
};
static const char attention[] = {
#include "cli/bench/suite/attention.fx.inc"
};
static const char residual[] = {
#include "cli/bench/suite/residual.fx.inc"
};
static const char depthwise[] = {
#include "cli/bench/suite/depthwise.fx.inc"
};

void cases_add_builtin(CaseList *cases)
{
    static const Case builtin[] = {
        {"kernels", "scale_add", scale_add},         {"kernels", "bias_gelu", bias_gelu},
        {"kernels", "rms_norm", rms_norm},           {"kernels", "masked_softmax", masked_softmax},
        {"kernels", "transpose_add", transpose_add}, {"blocks", "feed_forward", feed_forward},
        {"blocks", "attention", attention},          {"blocks", "residual", residual},
        {"blocks", "depthwise", depthwise},
    };
    for (int i = 0; i < COUNT_OF(builtin); i++)
        vec_push(cases, builtin[i]);
}
