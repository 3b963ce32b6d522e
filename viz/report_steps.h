/* The stepper's part of a report: the text, drawing and reasons of every step of a history. */
#pragma once

#include <cjson/cJSON.h>

#include "viz/draw.h"

/* What the histories of one report share. All but `places` and `spent` are set by the caller. */
typedef struct {
    DrawOptions options;
    StringList *notes;
    cJSON *texts; /* an array, in which each long text is stored once */
    Map places;   /* one more than each text's place there */
    struct {
        int64_t text, drawings, code, reasons;
    } spent; /* in nodes */
} ReportSteps;

/* The step `start` is held in full. The others lose parts once the report's budgets are spent. */
cJSON *report_steps_json(ReportSteps *shared, PassHistory *history, int start);
