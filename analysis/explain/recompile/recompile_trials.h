/* What a run would do with other settings or other calls, found by replaying it. */
#pragma once

#include "analysis/explain/recompile/recompile_report.h"

/* Fills in the outlook of the first causes, and the fixes that lessen the compilations. */
void recompile_try_all(RecompileReport *report);
