/* A fusion report as an answer. Fixes are tried for the causes that get printed. */
#pragma once

#include <cjson/cJSON.h>

#include "analysis/explain/fusion/fusion_report.h"
#include "ir/style.h"

/* Unless `all` is asked for, it fits one screen. */
void fusion_print(FusionReport *report, bool all, Screen *screen);
void fusion_print_headline(const FusionReport *report, Screen *screen);
/* One operator: its reason, what it parts, and its fixes. */
void fusion_print_entry(FusionReport *report, const Unfused *entry, Screen *screen);
cJSON *fusion_json(FusionReport *report);
