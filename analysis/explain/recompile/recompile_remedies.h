/* The changes that a user could make to stop recompiling. */
#pragma once

#include "analysis/explain/recompile/recompile_report.h"

/* A job that is being changed, with what the changes are in words and in Python. */
typedef struct {
    Job job;
    Call *calls; /* the job's, once it has a copy of its own */
    Graph *graph;
    Arena arena;
    Buffer advice, python;
} Variant;

void variant_free(Variant *variant);
/* A copy of a call that may be changed. */
Call variant_copy_call(Variant *variant, const Call *call);
/* Gives the cause's sizes or numbers another value in such a copy. */
void variant_set(Variant *variant, Call *call, const RecompileCause *cause, int64_t value);

/* False if it has no bearing on the report's causes, and then the variant is as it was. */
typedef bool Remedy(const RecompileReport *report, Variant *variant);

extern Remedy *const remedies[];
extern const int remedy_count;
