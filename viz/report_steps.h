/* The stepper's part of a report: the text, drawing and reasons of every step of a history. */
#pragma once

#include <cjson/cJSON.h>

#include "viz/draw.h"

/* What the histories of one report share. The caller sets the first three. */
typedef struct {
    DrawOptions options;
    StringList *notes;
    cJSON *texts; /* an array, in which each long text is stored once */
    Map places;   /* one more than each text's place there */
    struct {
        int64_t text, drawings, code, reasons;
    } spent;        /* in nodes */
    size_t logged;  /* the bytes of logged steps so far */
    bool holds_all; /* no step of the next logged history loses its drawing */
} ReportSteps;

/* The step `start` is held in full. The others lose parts once the report's budgets are spent. */
cJSON *report_steps_json(ReportSteps *shared, PassHistory *history, int start);
/* Whether another logged history would make the report too large. */
bool report_steps_are_full(const ReportSteps *shared);
