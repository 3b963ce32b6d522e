/* What gradients cost: a report, set against that of the same calls under torch.no_grad(). */
#pragma once

#include "analysis/explain/fusion/fusion_report.h"

/* For a report whose operators have the fuser's reasons. Fills in `gradients`, and blames them for
 * each operator that would fuse without. */
void fusion_weigh_gradients(FusionReport *report);
