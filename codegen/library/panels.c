#include "codegen/library/panels.h"

/* Threads may take panels of a larger factor, so their number had better divide evenly. */
enum { SHARED_ELEMENTS = 1 << 15 };

Panels panels_plan(const PreparedRoutine *prepared, int64_t depth, int64_t columns)
{
    const Micro *micro = prepared->session->micro;
    int width = prepared->routine.tactics.width, threads = prepared->session->thread_count;
    int64_t vectors = divide_up(columns, micro->lanes);
    int64_t count = divide_up(vectors, width ? MIN(width, micro->widest) : micro->widest);
    if (depth * columns > SHARED_ELEMENTS && count > threads)
        count = MIN(divide_up(count, threads) * threads, vectors);
    return (Panels){depth, columns, micro->lanes, vectors, count};
}

Panel panels_at(const Panels *panels, int64_t index)
{
    int64_t first = part_start(panels->vectors, index, panels->count) * panels->lanes;
    int64_t end = part_start(panels->vectors, index + 1, panels->count) * panels->lanes;
    return (Panel){first, MIN(end, panels->columns), end - first, first * panels->depth};
}

void panel_pack(const Panels *panels, Panel panel, float *packed, const float *matrix,
                int64_t row_stride, int64_t column_stride)
{
    int64_t width = panel.end - panel.first;
    for (int64_t k = 0; k < panels->depth; k++) {
        float *row = packed + panel.offset + k * panel.pitch;
        const float *from = matrix + k * row_stride + panel.first * column_stride;
        if (column_stride == 1)
            memcpy(row, from, sizeof(float) * width);
        for (int64_t j = 0; column_stride != 1 && j < width; j++)
            row[j] = from[j * column_stride];
        if (width < panel.pitch)
            memset(row + width, 0, sizeof(float) * (panel.pitch - width));
    }
}

Strip panel_strip(Strip strip, Panel panel, const float *packed, int64_t first_term)
{
    strip.column_count = panel.end - panel.first;
    strip.result += panel.first;
    strip.bias = strip.bias ? strip.bias + panel.first : NULL;
    strip.panel = packed + panel.offset + first_term * panel.pitch;
    return strip;
}
