/* grid_sampler: reads an image at the places that a grid gives, each between -1 and 1. */
#include <math.h>

#include "codegen/reference/places.h"
#include "codegen/reference/reals.h"

/* PyTorch's numbers for them. */
typedef enum { SAMPLE_LINEAR, SAMPLE_NEAREST, SAMPLE_CUBIC } Interpolation;
typedef enum { OUTSIDE_ZEROS, OUTSIDE_BORDER, OUTSIDE_REFLECTION } Outside;

enum { AXIS_LIMIT = 3, TAP_LIMIT = 4 };

typedef struct {
    Interpolation interpolation;
    Outside outside;
    bool aligns_corners;
} Sampler;

/* The pixels along one axis that have a share in a sample. */
typedef struct {
    int count;
    int64_t places[TAP_LIMIT];
    double weights[TAP_LIMIT];
} Taps;

static double bring_inside(const Sampler *sampler, double place, double size)
{
    if (sampler->outside == OUTSIDE_REFLECTION) {
        double edge = sampler->aligns_corners ? 0 : -0.5, span = size - 1 - 2 * edge;
        place = span > 0 ? edge + fabs(remainder(place - edge, 2 * span)) : 0;
    }
    return sampler->outside == OUTSIDE_ZEROS ? place : fmin(fmax(place, 0), size - 1);
}

static void add_tap(Taps *taps, double place, double size, double weight)
{
    if (place >= 0 && place < size) {
        taps->places[taps->count] = (int64_t)place;
        taps->weights[taps->count++] = weight;
    }
}

static Taps find_taps(const Sampler *sampler, double coordinate, double size)
{
    double place = sampler->aligns_corners ? (coordinate + 1) / 2 * (size - 1)
                                           : ((coordinate + 1) * size - 1) / 2;
    Taps taps = {0};
    if (sampler->interpolation == SAMPLE_CUBIC) {
        for (int i = -1; i <= 2; i++)
            add_tap(&taps, bring_inside(sampler, floor(place) + i, size), size,
                    reals_cubic(floor(place) + i - place, -0.75));
        return taps;
    }
    place = bring_inside(sampler, place, size);
    if (sampler->interpolation == SAMPLE_NEAREST) {
        add_tap(&taps, rint(place), size, 1);
    } else {
        add_tap(&taps, floor(place), size, 1 - (place - floor(place)));
        add_tap(&taps, floor(place) + 1, size, place - floor(place));
    }
    return taps;
}

/* Sums over the taps of dimension `dim` and of those after it. */
static double blend(const Tensor *image, const Taps *taps, int dim, int64_t *place)
{
    if (dim == image->rank)
        return datum_real(place_load(image, place));
    double sum = 0;
    for (int i = 0; i < taps->count; i++) {
        place[dim] = taps->places[i];
        sum += taps->weights[i] * blend(image, taps + 1, dim + 1, place);
    }
    return sum;
}

bool reference_sampled(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *image = evaluator->arguments[0].tensor, *grid = evaluator->arguments[1].tensor;
    int64_t interpolation = eval_argument(evaluator, "interpolation_mode").integer.value;
    int64_t outside = eval_argument(evaluator, "padding_mode").integer.value;
    int axes = image->rank - 2;
    if (axes > AXIS_LIMIT || grid->sizes[axes + 1].value != axes ||
        grid->sizes[0].value != image->sizes[0].value)
        return reference_fail(evaluator, "its grid does not fit the images");
    if (interpolation < 0 || interpolation > SAMPLE_CUBIC || outside < 0 ||
        outside > OUTSIDE_REFLECTION)
        return reference_fail(evaluator, "it has no such mode");
    Sampler sampler = {(Interpolation)interpolation, (Outside)outside,
                       eval_argument(evaluator, "align_corners").integer.value};
    int64_t channels = image->sizes[1].value, area = reals_count(result, 2, result->rank);
    double *points = reals_read(grid), *out = reals_new(result);
    for (int64_t i = 0; i < image->sizes[0].value * area; i++) {
        Taps taps[AXIS_LIMIT] = {0};
        for (int a = 0; a < axes; a++) /* a point starts with x, the last dimension */
            taps[a] = find_taps(&sampler, points[i * axes + axes - 1 - a],
                                (double)image->sizes[2 + a].value);
        for (int64_t c = 0; c < channels; c++)
            out[(i / area * channels + c) * area + i % area] =
                blend(image, taps, 2, (int64_t[AXIS_LIMIT + 2]){i / area, c});
    }
    reals_write(result, out);
    free(points);
    free(out);
    return true;
}
