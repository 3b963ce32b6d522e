/* The settings of the Inductor model, a field for each row of inductor_config.def. Include this
 * from sources only, so that a new row rebuilds few of them: settings.h declares the type. */
#pragma once

#include "analysis/compile/settings.h"

enum { NO_LIMIT = 1 << 30 };

struct InductorConfig {
#define X(field, key, kind, in_2_16, in_2_13, summary) int field;
#include "analysis/compile/inductor_config.def"
#undef X
};

/* The release's defaults, under whatever has been set. */
InductorConfig inductor_config(const Settings *settings);
