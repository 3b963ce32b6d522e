/* What irbench prints, for a run and for a comparison. */
#pragma once

#include "cli/bench/setup.h"
#include "cli/bench/sheet.h"
#include "cli/bench/tally.h"

void answer_run(const Tally *tally, const Setup *setup, Sheet *sheet);
cJSON *answer_run_json(const ResultList *results);

/* `is_whole` lifts the limit on changes, and adds every case. */
void answer_comparison(const Tally *tally, bool is_whole, Sheet *sheet);
cJSON *answer_comparison_json(const Tally *tally);
