/* The right factor of a product that has scales. */
#pragma once

#include "codegen/library/micro/quantised.h"
#include "codegen/library/panels.h"

/* For a few rows: the Floats that each thread needs, and what its columns must be a multiple of. */
int64_t quantised_desk_size(const Routine *routine);
int64_t quantised_grain(const Routine *routine);
/* `stream` has the columns from `first_column` on. */
void quantised_stream(const PreparedRoutine *prepared, const Operands *at, Stream stream,
                      int64_t first_column, float *desk);
/* Puts the reals that some terms of a panel stand for in `packed`. */
void quantised_pack(const PreparedRoutine *prepared, const Operands *at, Panel panel, float *packed,
                    int64_t first_term, int64_t term_count);
