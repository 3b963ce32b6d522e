/* A right factor that is packed for ProductLoops.multiply: cut into panels of a few vectors' width,
 * each with its rows one after another, so that a tile reads it straight through. */
#pragma once

#include "codegen/library/session.h"

typedef struct {
    int64_t depth, columns;
    int64_t lanes, vectors; /* the panels share the vectors out evenly */
    int64_t count;
    const Micro *micro;
    Dtype dtype; /* that it is packed from: Float, unless the caller changes it */
} Panels;

typedef struct {
    int64_t first, end; /* its columns */
    int64_t pitch;
    int64_t offset; /* in the packed factor */
} Panel;

Panels panels_plan(const PreparedRoutine *prepared, int64_t depth, int64_t columns);
Panel panels_at(const Panels *panels, int64_t index);

static inline int64_t panels_size(const Panels *panels)
{
    return panels->depth * panels->vectors * panels->lanes;
}

/* The largest pitch. */
static inline int64_t panels_widest(const Panels *panels)
{
    return divide_up(panels->vectors, panels->count) * panels->lanes;
}

/* For `count` lines of memory, spread over products with that many multiply-adds in all. */
Lookahead panels_look_ahead(const Panels *panels, const void *start, int64_t count, int64_t length,
                            int64_t pitch, int64_t work);
/* The first dimension of `source` is the panel's columns, and the others count its rows. */
void panel_fill(const Micro *micro, float *panel, int64_t pitch, const RoutineOperand *source,
                const void *start);
/* From a matrix with those strides, on the calling thread. */
void panel_pack(const Panels *panels, Panel panel, float *packed, const void *matrix,
                int64_t row_stride, int64_t column_stride);
/* Points a strip for all columns at one panel of `packed`, from its row `first_term` on. */
Strip panel_strip(Strip strip, Panel panel, const float *packed, int64_t first_term);
