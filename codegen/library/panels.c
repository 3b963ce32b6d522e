#include "codegen/library/panels.h"

/* Threads may take panels of a larger factor, so their number had better divide evenly. */
enum { SHARED_ELEMENTS = 1 << 15 };

Panels panels_plan(const PreparedRoutine *prepared, int64_t depth, int64_t columns)
{
    const Micro *micro = prepared->session->micro;
    int width = prepared->routine.tactics.width, threads = prepared->session->thread_count;
    int64_t vectors = divide_up(columns, micro->lanes);
    int64_t count = divide_up(vectors, width ? MIN(width, PANEL_LIMIT) : micro->widest);
    if (depth * columns > SHARED_ELEMENTS && count > threads)
        count = MIN(divide_up(count, threads) * threads, vectors);
    return (Panels){depth, columns, micro->lanes, vectors, count, micro, DTYPE_FLOAT};
}

Panel panels_at(const Panels *panels, int64_t index)
{
    int64_t first = part_start(panels->vectors, index, panels->count) * panels->lanes;
    int64_t end = part_start(panels->vectors, index + 1, panels->count) * panels->lanes;
    return (Panel){first, MIN(end, panels->columns), end - first, first * panels->depth};
}

Lookahead panels_look_ahead(const Panels *panels, const void *start, int64_t count, int64_t length,
                            int64_t pitch, int64_t work)
{
    enum { CACHE_LINE = 64 };
    int64_t steps = divide_up(work, panels->micro->tile_vectors * panels->lanes);
    int64_t step = MIN(count * length / steps + 1, CACHE_LINE);
    uintptr_t at = (uintptr_t)start;
    return length == pitch ? (Lookahead){at, UINTPTR_MAX, step}
                           : (Lookahead){at, at + length, step, length, pitch};
}

void panel_fill(const Micro *micro, float *panel, int64_t pitch, const RoutineOperand *source,
                const void *start)
{
    RoutineOperand target = *source;
    target.dtype = DTYPE_FLOAT;
    target.strides[0] = 1;
    int64_t size = pitch;
    for (int i = target.rank - 1; i > 0; size *= target.sizes[i--])
        target.strides[i] = size;
    if (source->sizes[0] < pitch)
        memset(panel, 0, sizeof(float) * size);
    Copy copy = copy_plan(&target, source);
    copy_alone(micro, &copy, panel, start);
}

void panel_pack(const Panels *panels, Panel panel, float *packed, const void *matrix,
                int64_t row_stride, int64_t column_stride)
{
    RoutineOperand source = {panels->dtype,
                             .rank = 2,
                             {panel.end - panel.first, panels->depth},
                             {column_stride, row_stride}};
    panel_fill(panels->micro, packed + panel.offset, panel.pitch, &source,
               element_at(panels->dtype, matrix, panel.first * column_stride));
}

Strip panel_strip(Strip strip, Panel panel, const float *packed, int64_t first_term)
{
    strip.column_count = panel.end - panel.first;
    strip.result += panel.first;
    strip.bias = strip.bias ? strip.bias + panel.first : NULL;
    strip.panel = packed + panel.offset + first_term * panel.pitch;
    return strip;
}
