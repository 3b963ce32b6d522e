#include "codegen/library/windows.h"

/* The pixel that a tap falls on, or -1. */
static int64_t find_pixel(const Routine *routine, int axis, int64_t place, int64_t tap)
{
    int64_t stride = routine->stride[axis];
    int64_t shift = tap * routine->dilation[axis] - routine->padding_before[axis];
    if (routine->is_transposed && (place - shift) % stride != 0)
        return -1;
    int64_t pixel = routine->is_transposed ? (place - shift) / stride : place * stride + shift;
    return pixel >= 0 && pixel < routine->left.sizes[2 + axis] ? pixel : -1;
}

AxisWindows window_axis(Arena *arena, const Routine *convolution, int axis)
{
    int64_t size = convolution->result.sizes[2 + axis], dilation = convolution->dilation[axis];
    AxisWindows found = {ARENA_NEW(arena, Reach, size), 1, dilation};
    if (convolution->is_transposed) {
        while (found.tap_step * dilation % convolution->stride[axis] != 0)
            found.tap_step++;
        found.pixel_step = -found.tap_step * dilation / convolution->stride[axis];
    }
    for (int64_t place = 0; place < size; place++) {
        for (int64_t tap = convolution->right.sizes[2 + axis] - 1; tap >= 0; tap--) {
            int64_t pixel = find_pixel(convolution, axis, place, tap);
            if (pixel >= 0)
                found.reaches[place] = (Reach){tap, found.reaches[place].count + 1, pixel};
        }
    }
    return found;
}

/* The places along one axis that have the same taps. */
typedef VEC(int64_t) Band;

typedef struct {
    AxisWindows windows;
    VEC(Band) bands;
} BandedAxis;

static BandedAxis find_bands(Arena *arena, const Routine *routine, int axis)
{
    BandedAxis found = {window_axis(arena, routine, axis)};
    const Reach *reaches = found.windows.reaches;
    for (int64_t place = 0; place < routine->result.sizes[2 + axis]; place++) {
        int band = found.bands.count - 1;
        for (; band >= 0; band--) {
            const Reach *known = &reaches[found.bands.items[band].items[0]];
            if (known->first_tap == reaches[place].first_tap &&
                known->count == reaches[place].count)
                break;
        }
        if (band < 0)
            vec_push(&found.bands, (Band){0});
        vec_push(&found.bands.items[band < 0 ? found.bands.count - 1 : band], place);
    }
    return found;
}

/* Adds an axis, as the innermost. Both lists grow in place, from their ends. */
static void extend_patch(PixelPatch *patch, const Routine *routine, int axis,
                         const AxisWindows *windows, const Band *band, int64_t stride)
{
    Reach reach = windows->reaches[band->items[0]];
    for (int64_t i = patch->row_count - 1, end = patch->row_count *= band->count; i >= 0; i--) {
        RowPlace outer = patch->places[i];
        for (int j = band->count - 1; j >= 0; j--)
            patch->places[--end] =
                (RowPlace){outer.left + windows->reaches[band->items[j]].pixel * stride,
                           outer.row * routine->result.sizes[2 + axis] + band->items[j]};
    }
    for (int64_t i = patch->tap_count - 1, end = patch->tap_count *= reach.count; i >= 0; i--) {
        PatchTap outer = patch->taps[i];
        for (int64_t j = reach.count - 1; j >= 0; j--)
            patch->taps[--end] = (PatchTap){outer.number * routine->right.sizes[2 + axis] +
                                                reach.first_tap + j * windows->tap_step,
                                            outer.offset + j * windows->pixel_step * stride};
    }
}

static PixelPatch make_patch(Arena *arena, const Routine *routine, const RoutineOperand *image,
                             const BandedAxis *axes, int64_t number)
{
    const Band *bands[SPATIAL_LIMIT];
    int count = image->rank - 2;
    int64_t rows = image->sizes[0], taps = 1;
    for (int i = 0; i < count; number /= axes[i++].bands.count) {
        bands[i] = &axes[i].bands.items[number % axes[i].bands.count];
        rows *= bands[i]->count;
        taps *= MAX(axes[i].windows.reaches[bands[i]->items[0]].count, 1);
    }
    PixelPatch patch = {image->sizes[0], 1, ARENA_NEW(arena, RowPlace, rows),
                        ARENA_NEW(arena, PatchTap, taps)};
    for (int64_t i = 0; i < patch.row_count; i++)
        patch.places[i] = (RowPlace){i * image->strides[0], i};
    for (int i = 0; i < count; i++)
        extend_patch(&patch, routine, i, &axes[i].windows, bands[i], image->strides[2 + i]);
    return patch;
}

Patches window_patches(Arena *arena, const Routine *convolution, const RoutineOperand *image)
{
    Arena passing = {0};
    BandedAxis axes[SPATIAL_LIMIT] = {0};
    Patches patches = {1};
    for (int i = 0; i < image->rank - 2; i++) {
        axes[i] = find_bands(&passing, convolution, i);
        patches.count *= axes[i].bands.count;
    }
    patches.items = ARENA_NEW(arena, PixelPatch, patches.count);
    for (int64_t i = 0; i < patches.count; i++)
        patches.items[i] = make_patch(arena, convolution, image, axes, i);
    for (int i = 0; i < SPATIAL_LIMIT; i++) {
        FOR_EACH (band, &axes[i].bands)
            vec_free(band);
        vec_free(&axes[i].bands);
    }
    arena_free(&passing);
    return patches;
}

int64_t patch_rank(const PixelPatch *patch, int64_t row)
{
    int64_t low = 0;
    for (int64_t high = patch->row_count; low < high;) {
        int64_t middle = (low + high) / 2;
        if (patch->places[middle].row < row)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
