/* What a training step keeps in memory from its forward pass until its backward pass. */
#pragma once

#include "analysis/compile/program.h"
#include "analysis/graph/training.h"
#include "analysis/logs/log.h"
#include "analysis/report/report.h"

extern const Topic saved_topic;

/* A storage: a view keeps all of its base. */
typedef struct {
    const char *name, *op; /* of what made it; `op` is NULL if that is in another graph */
    const char *location;  /* of its maker, or else of its first reader; or NULL */
    const char *type;      /* Float(512, 64) */
    double bytes;
} SavedTensor;

/* Zeroed, it is ready. Its texts are the context's. */
typedef struct {
    TrainingPart part;
    bool is_paired; /* a forward graph, whose backward one was at hand */
    VEC(SavedTensor) tensors;
    double bytes;
    int input_count; /* of the weights and inputs that are read again, and are no extra cost */
    double input_bytes;
    StringList doubts;
} Saved;

/* Of a bound program. `backward` is the graph that goes with its forward one, or NULL. It finds
 * nothing if the graph is no part of a training step. */
bool saved_find(Saved *saved, const Program *program, const Graph *backward,
                Diagnostic *diagnostic);
void saved_free(Saved *saved);

/* saved_findings.c: a section, with a finding for each line of the source. `title` may be NULL. */
void saved_findings(const Saved *saved, const char *title, Report *report);
/* One sentence, for the answer to another question. */
void saved_print_summary(Context *context, const Saved *saved, Screen *screen);

/* saved_logged.c: the same for each compilation in a log that was read with SAVED_LOG_PARTS. Gives
 * how many train. */
#define SAVED_LOG_PARTS (LOG_COMPILATIONS | LOG_KERNELS | LOG_GRAPHS | LOG_ARTIFACTS)
int saved_findings_of_log(const Log *log, Report *report, StringList *notes);
