/* Upsampling, which is done one dimension at a time, and pixel shuffles. */
#include <math.h>

#include "codegen/loops/resize.h"
#include "codegen/reference/data.h"
#include "codegen/reference/reals.h"

/* An old pixel's share in a new one. */
typedef struct {
    int64_t place;
    double weight;
} Tap;

typedef VEC(Tap) TapList;

static double filter(const Resize *resize, double distance)
{
    return resize->method == RESIZE_LINEAR
               ? fmax(1 - fabs(distance), 0)
               : reals_cubic(distance, resize->antialiases ? -0.5 : RESIZE_CUBIC_SLOPE);
}

static int64_t clamped(const Resize *resize, double place)
{
    return (int64_t)fmin(fmax(place, 0), (double)(resize->from.value - 1));
}

/* The filter widens as the image shrinks, and is cut off at the edges. */
static void add_antialiased_taps(const Resize *resize, double centre, int radius, TapList *taps)
{
    double width = fmax(resize_scale(resize), 1), total = 0;
    int64_t last = clamped(resize, centre + radius * width - 0.5);
    for (int64_t at = clamped(resize, centre - radius * width + 0.5); at <= last; at++) {
        vec_push(taps, (Tap){at, filter(resize, ((double)at + 0.5 - centre) / width)});
        total += vec_last(taps).weight;
    }
    FOR_EACH (tap, taps)
        tap->weight /= total != 0 ? total : 1;
}

static void find_taps(const Resize *resize, double pixel, TapList *taps)
{
    int radius = resize_radius(resize);
    double centre = resize_scale(resize) * (pixel + 0.5);
    taps->count = 0;
    if (resize->method < RESIZE_LINEAR) { /* in floats, whose rounding decides ties in PyTorch */
        float place = (float)resize_scale(resize) *
                      (float)(resize->method == RESIZE_NEAREST ? pixel : pixel + 0.5);
        vec_push(taps, (Tap){clamped(resize, place), 1});
    } else if (radius == 0) {
        vec_push(taps, (Tap){(int64_t)pixel, 1});
    } else if (resize->antialiases) {
        add_antialiased_taps(resize, centre, radius, taps);
    } else {
        double source = resize->aligns_corners ? resize_scale(resize) * pixel : centre - 0.5;
        for (int i = 1 - radius; i <= radius; i++) {
            double place = floor(source) + i;
            vec_push(taps, (Tap){clamped(resize, place), filter(resize, place - source)});
        }
    }
}

/* `in` is `outer` by `from` by `inner`. A gradient goes the other way, and is `to` long. */
static double *resample(const Resize *resize, const double *in, int64_t outer, int64_t inner)
{
    bool is_gradient = resize->is_gradient;
    int64_t length = is_gradient ? resize->from.value : resize->to.value;
    double *out = NEW(double, (size_t)(outer * length * inner) + 1);
    TapList taps = {0};
    for (int64_t pixel = 0; pixel < resize->to.value; pixel++) {
        find_taps(resize, (double)pixel, &taps);
        for (int64_t block = 0; block < outer; block++) {
            FOR_EACH (tap, &taps) {
                int64_t new = (block * resize->to.value + pixel) * inner,
                        old = (block * resize->from.value + tap->place) * inner;
                for (int64_t i = 0; i < inner; i++)
                    out[(is_gradient ? old : new) + i] +=
                        tap->weight * in[(is_gradient ? new : old) + i];
            }
        }
    }
    vec_free(&taps);
    return out;
}

bool reference_upsampled(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *self = evaluator->arguments[0].tensor;
    Datum output = eval_output(evaluator, evaluator->node, 0);
    Member call = {evaluator->node, evaluator->overload, evaluator->arguments, 1, &output};
    int first = self->rank - overload_spatial_rank(call.overload, self->rank);
    Resize resize;
    if (!resize_read(&call, first, &resize))
        return reference_fail(evaluator, "irscope cannot run it in this mode");
    if (tensor_numel(self).value == 0 || tensor_numel(result).value == 0)
        return tensor_numel(result).value == 0 || reference_fail(evaluator, "its input is empty");
    double *image = reals_read(self);
    for (int d = first; d < self->rank && resize_read(&call, d, &resize); d++) {
        double *next = resample(&resize, image, reals_count(result, 0, d),
                                reals_count(self, d + 1, self->rank));
        free(image);
        image = next;
    }
    reals_write(result, image);
    free(image);
    return true;
}

/* Views the tensor that has more channels so that it runs in the other's row-major order. */
bool reference_shuffled(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *self = evaluator->arguments[0].tensor;
    bool grows = overload_find(evaluator->overload, "upscale_factor") >= 0;
    Size factor = evaluator->arguments[1].integer, sizes[RANK_LIMIT], strides[RANK_LIMIT];
    Tensor deep = grows ? *self : *result;
    int channel = deep.rank - 3;
    if (deep.rank + 2 > RANK_LIMIT)
        return reference_fail(evaluator, "its input has too many dimensions");
    memcpy(sizes, deep.sizes, sizeof(Size) * (size_t)deep.rank);
    memcpy(strides, deep.strides, sizeof(Size) * (size_t)deep.rank);
    sizes[channel] = (grows ? result : self)->sizes[channel];
    sizes[channel + 3] = sizes[channel + 2];
    sizes[channel + 2] = sizes[channel + 4] = factor;
    strides[channel + 4] = strides[channel];
    strides[channel + 3] = strides[channel + 2];
    strides[channel + 2] = size_mul(strides[channel + 4], factor);
    strides[channel] = size_mul(strides[channel + 2], factor);
    deep.rank += 2;
    deep.sizes = sizes;
    deep.strides = strides;
    data_copy(grows ? result : &deep, grows ? &deep : self);
    return true;
}
