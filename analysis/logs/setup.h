/* How a run was set up, as far as its log shows: its versions, its settings and its environment.
 * All its processes are taken together. */
#pragma once

#include "analysis/logs/log.h"

typedef enum {
    FACT_VERSION,
    FACT_CONFIG,
    /* These two come from a list of what was set, so one that is missing from it was not. */
    FACT_OVERRIDE,
    FACT_ENVIRONMENT,
    FACT_KINDS,
} RunFactKind;

typedef struct {
    RunFactKind kind;
    const char *name;  /* torch._dynamo.config.recompile_limit, TORCHINDUCTOR_MAX_AUTOTUNE, CUDA */
    StringList values; /* each that it had in some compilation, as Python has it; interned */
} RunFact;

typedef struct RunSetup {
    VEC(RunFact) facts;
    Map places; /* by name, counting from 1 */
    bool shows[FACT_KINDS];
} RunSetup;

const RunFact *setup_fact(const RunSetup *setup, const char *name); /* or NULL */
void setup_free(RunSetup *setup);
