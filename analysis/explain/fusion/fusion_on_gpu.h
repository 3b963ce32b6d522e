/* NNC fuses nothing on the CPU, which leaves little to explain. So the same question is put again,
 * with the program on a GPU. */
#pragma once

#include "analysis/explain/fusion/fusion_report.h"
#include "analysis/report/report.h"

typedef struct {
    bool applies; /* the CPU is why nothing fuses */
    Program program;
    FusionReport report;
    const char *failure; /* why there is no report, or NULL */
} GpuTrial;

/* It is filled in place, since its report points into it. */
void gpu_trial_run(GpuTrial *trial, const FusionReport *on_cpu);
void gpu_trial_free(GpuTrial *trial);

/* The report on a GPU, or NULL. */
static inline FusionReport *gpu_trial_report(GpuTrial *trial)
{
    return trial->applies && !trial->failure ? &trial->report : NULL;
}

/* Why nothing fuses on the CPU, and then all that would on a GPU. */
void gpu_trial_findings(GpuTrial *trial, const FusionReport *on_cpu, Report *report);
