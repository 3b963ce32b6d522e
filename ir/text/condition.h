/* Deciding a condition on sizes, as torch.export writes one in Python:
 * L['x'].size()[0] == (1 + s77) // 2. */
#pragma once

#include "ir/datum.h"
#include "ir/text/scanner.h"

typedef struct {
    const void *state;
    /* A symbol, or an input under its placeholder's name. Unknown if there is none. */
    Datum (*find)(const void *state, const char *name, bool is_input);
} ConditionNames;

/* An int or a bool; unknown if it takes a name or some Python that is not known. */
Datum condition_evaluate(const char *text, ConditionNames names);
