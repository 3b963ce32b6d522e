/* Questions about one or two values. A name may have its %, and may be a Python variable's. */
#pragma once

#include "analysis/explain/fusion/fusion_report.h"
#include "ir/style.h"

/* These print the answer, and give the reason in it, which is none where all is fused, and
 * unknown for a value that no tensor operator makes. */
bool fusion_ask_value(FusionReport *report, const char *name, Screen *screen, Reason *reason,
                      Diagnostic *diagnostic);
bool fusion_ask_between(FusionReport *report, const char *first, const char *second, Screen *screen,
                        Reason *reason, Diagnostic *diagnostic);
