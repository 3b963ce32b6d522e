/* Tries idioms and settings on a prediction, by predicting again for a changed copy. Each trial
 * is made once, when it is first asked for, and there is a cap on them. */
#pragma once

#include "analysis/explain/idioms/wording.h"
#include "analysis/inductor/predict.h"

typedef struct {
    const Prediction *prediction;
    Matcher matcher; /* of the job's input */
    Quoter quoter;
    Cost cost;
    Tristate replays; /* a post-grad graph gives the same kernels when it takes every pass again */
    Map tried;        /* Fixes, which have no message where nothing was saved */
    int64_t *budget;  /* of nodes to compile, which advisors may share */
} Advisor;

enum { TRIAL_BUDGET = 60000 };

/* The user's files are looked for beside `dump`, which may be NULL. It must not move. */
void advisor_begin(Advisor *advisor, const Prediction *prediction, const Source *dump,
                   int64_t *budget);
void advisor_free(Advisor *advisor);

/* Both give NULL unless the change saves bytes or launches. A match is tried together with all
 * others that the same piece of code made. */
const Fix *advisor_try_match(Advisor *advisor, const Match *match);
const Fix *advisor_try_setting(Advisor *advisor, const char *key);

/* The bytes that its kernels move, and how many of them are launched. */
Cost prediction_cost(const Prediction *prediction);
