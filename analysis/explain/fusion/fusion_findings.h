/* A fusion report as findings. Fixes are tried for those that get shown. */
#pragma once

#include "analysis/explain/fusion/fusion_report.h"
#include "analysis/report/report.h"

/* `json` is the object to answer in, or NULL for words. */
Section *fusion_findings(FusionReport *fusion, cJSON *json, Report *report);
void fusion_print_headline(const FusionReport *report, Screen *screen);
/* One operator: its reason, what it parts, and its fixes. */
void fusion_print_entry(FusionReport *report, const Unfused *entry, Screen *screen);

/* fusion_json.c */
void fusion_add_facts(const FusionReport *report, cJSON *answer);
void fusion_add_record(const FusionReport *report, const Unfused *entry, cJSON *item);
