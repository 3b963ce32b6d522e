/* Deciding a condition on sizes, as torch.export writes one in Python:
 * L['x'].size()[0] == (1 + L['n']) // 2. */
#pragma once

#include "ir/datum.h"
#include "ir/text/scanner.h"

typedef struct {
    const void *state;
    /* An input, under its placeholder's name. Unknown if there is none. */
    Datum (*find)(const void *state, const char *name);
} ConditionNames;

/* An int or a bool; unknown if it takes a name or some Python that is not known. */
Datum condition_evaluate(const char *text, ConditionNames names);
