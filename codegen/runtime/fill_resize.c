/* Upsampling, which is done one dimension at a time, and pixel shuffles. */
#include <math.h>

#include "codegen/runtime/data.h"
#include "codegen/runtime/reals.h"

typedef enum { NEAREST, NEAREST_EXACT, LINEAR, CUBIC } Method;

typedef struct {
    Method method;
    bool aligns_corners, antialiases;
    int64_t from, to; /* the sizes of the dimension */
    double scale;     /* old pixels for each new one */
} Resize;

/* An old pixel's share in a new one. */
typedef struct {
    int64_t place;
    double weight;
} Tap;

typedef VEC(Tap) TapList;

static double filter(const Resize *resize, double distance)
{
    return resize->method == LINEAR ? fmax(1 - fabs(distance), 0)
                                    : reals_cubic(distance, resize->antialiases ? -0.5 : -0.75);
}

static int64_t clamped(const Resize *resize, double place)
{
    return (int64_t)fmin(fmax(place, 0), (double)(resize->from - 1));
}

/* The filter widens as the image shrinks, and is cut off at the edges. */
static void add_antialiased_taps(const Resize *resize, double centre, int radius, TapList *taps)
{
    double width = fmax(resize->scale, 1), total = 0;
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
    int radius = resize->method == CUBIC ? 2 : 1;
    double centre = resize->scale * (pixel + 0.5);
    taps->count = 0;
    if (resize->method < LINEAR) { /* in floats, whose rounding decides ties in PyTorch */
        float place =
            (float)resize->scale * (float)(resize->method == NEAREST ? pixel : pixel + 0.5);
        vec_push(taps, (Tap){clamped(resize, place), 1});
    } else if (resize->from == resize->to && resize->method == LINEAR) {
        vec_push(taps, (Tap){(int64_t)pixel, 1});
    } else if (resize->antialiases) {
        add_antialiased_taps(resize, centre, radius, taps);
    } else {
        double source = resize->aligns_corners ? resize->scale * pixel : centre - 0.5;
        for (int i = 1 - radius; i <= radius; i++) {
            double place = floor(source) + i;
            vec_push(taps, (Tap){clamped(resize, place), filter(resize, place - source)});
        }
    }
}

/* `in` is `outer` by `from` by `inner`. */
static double *resample(const Resize *resize, const double *in, int64_t outer, int64_t inner)
{
    double *out = NEW(double, (size_t)(outer * resize->to * inner) + 1);
    TapList taps = {0};
    for (int64_t pixel = 0; pixel < resize->to; pixel++) {
        find_taps(resize, (double)pixel, &taps);
        for (int64_t block = 0; block < outer; block++) {
            double *row = out + (block * resize->to + pixel) * inner;
            FOR_EACH (tap, &taps) {
                for (int64_t i = 0; i < inner; i++)
                    row[i] += tap->weight * in[(block * resize->from + tap->place) * inner + i];
            }
        }
    }
    vec_free(&taps);
    return out;
}

static double find_scale(const Evaluator *evaluator, const Resize *resize, int index)
{
    static const char *const names[] = {"scale0", "scale1", "scale2"};
    if (resize->aligns_corners)
        return (double)(resize->from - 1) / (double)MAX(resize->to - 1, 1);
    double factor = reals_option(evaluator, "scale_factors", index,
                                 reals_option(evaluator, names[MIN(index, 2)], 0, 0));
    if (overload_find(evaluator->overload, "recompute_scale_factor") >= 0 &&
        reals_option(evaluator, "recompute_scale_factor", 0, true) != 0)
        factor = 0;
    return factor > 0 ? 1 / factor : (double)resize->from / (double)resize->to;
}

/* The method is named by the operator, or by the `mode` of __interpolate. */
static bool asks_for(const Evaluator *evaluator, const char *word)
{
    Datum mode = eval_argument(evaluator, "mode");
    return mode.kind == DATUM_STRING ? strstr(mode.text, word) != NULL
                                     : reals_name_has(evaluator->overload, word);
}

static bool fill_upsampled(Evaluator *evaluator, const Tensor *result)
{
    static const char *const words[] = {"nearest", "exact", "linear", "cubic"};
    const Tensor *self = evaluator->arguments[0].tensor;
    int method = CUBIC;
    while (method >= 0 && !asks_for(evaluator, words[method]))
        method--;
    if (method < 0)
        return filler_fail(evaluator, "irscope cannot run it in this mode");
    if (tensor_numel(self).value == 0 || tensor_numel(result).value == 0)
        return tensor_numel(result).value == 0 || filler_fail(evaluator, "its input is empty");
    Resize resize = {
        .method = (Method)method,
        .aligns_corners = reals_option(evaluator, "align_corners", 0, false) != 0,
        .antialiases =
            asks_for(evaluator, "_aa") || reals_option(evaluator, "antialias", 0, false) != 0,
    };
    int first = self->rank - reals_spatial_rank(evaluator->overload, self);
    double *image = reals_read(self);
    for (int d = first; d < self->rank; d++) {
        resize.from = self->sizes[d].value;
        resize.to = result->sizes[d].value;
        resize.scale = find_scale(evaluator, &resize, d - first);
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
static bool fill_shuffled(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *self = evaluator->arguments[0].tensor;
    bool grows = overload_find(evaluator->overload, "upscale_factor") >= 0;
    Size factor = evaluator->arguments[1].integer, sizes[RANK_LIMIT], strides[RANK_LIMIT];
    Tensor deep = grows ? *self : *result;
    int channel = deep.rank - 3;
    if (deep.rank + 2 > RANK_LIMIT)
        return filler_fail(evaluator, "its input has too many dimensions");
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

Filler *filler_find_resize(const Overload *overload)
{
    Rule rule = overload->row->rule;
    if (rule == RULE_RESIZE && !reals_name_has(overload, "adaptive_"))
        return fill_upsampled;
    return rule == RULE_SHUFFLE ? fill_shuffled : NULL;
}
