/* Convolutions, patches and pools. All are done in three dimensions, the missing ones being of
 * size 1. */
#include <math.h>

#include "codegen/reference/data.h"
#include "codegen/reference/reals.h"

enum { AXES = 3, OPTION_LIMIT = 1 << 30 };

/* Tap k of window w lies at w * stride - padding + k * dilation, in an image of `size`. */
typedef struct {
    int64_t size, windows, kernel, stride, padding, dilation;
} Axis;

typedef struct {
    int64_t first, end;
} Range;

static int64_t option(const Evaluator *evaluator, const char *name, int index, int64_t otherwise)
{
    double number = reals_option(evaluator, name, index, (double)otherwise);
    return number <= OPTION_LIMIT ? (int64_t)number : -1;
}

/* `windows` has an element for each window over `image`. Only a convolution has a weight. Patches
 * have neither, and their windows are left for the caller to count. */
static bool read_axes(const Evaluator *evaluator, const Tensor *image, const Tensor *windows,
                      const Tensor *weight, Axis axes[AXES])
{
    int count = weight    ? weight->rank - 2
                : windows ? overload_spatial_rank(evaluator->overload, image->rank)
                          : 2;
    Datum mode = eval_argument(evaluator, "padding");
    for (int i = 0; i < AXES; i++)
        axes[i] = (Axis){1, 1, 1, 1, 0, 1};
    if (count > AXES)
        return reference_fail(evaluator, "it works on at most 3 dimensions");
    for (int i = 0; i < count; i++) {
        Axis *axis = &axes[AXES - count + i];
        axis->size = image->sizes[image->rank - count + i].value;
        axis->windows = windows ? windows->sizes[image->rank - count + i].value : 1;
        axis->kernel = weight ? weight->sizes[2 + i].value : option(evaluator, "kernel_size", i, 1);
        axis->stride = option(evaluator, "stride", i, weight ? 1 : axis->kernel);
        axis->padding = option(evaluator, "padding", i, 0);
        axis->dilation = option(evaluator, "dilation", i, 1);
        if (mode.kind == DATUM_STRING && strcmp(mode.text, "same") == 0)
            axis->padding = axis->dilation * (axis->kernel - 1) / 2;
        if (axis->kernel < 1 || axis->stride < 1 || axis->dilation < 1 || axis->padding < 0)
            return reference_fail(evaluator,
                                  "its kernel, stride, dilation or padding is out of range");
    }
    return true;
}

/* The i below `count` for which start + i * step lies in an image of `size`. */
static Range inside(int64_t start, int64_t step, int64_t count, int64_t size)
{
    return (Range){start < 0 ? (step - 1 - start) / step : 0,
                   MIN(count, (size - start + step - 1) / step)};
}

/* One tap of the kernel, as it passes over every window in which it meets the image. */
typedef struct {
    Range windows[AXES];
    int64_t start;       /* in the image, for the first window of all */
    int64_t steps[AXES]; /* in the image, from one window to the next */
} Sweep;

static Sweep sweep_of_tap(const Axis *axes, int64_t tap)
{
    Sweep sweep = {0};
    int64_t pitch = 1;
    for (int i = AXES - 1; i >= 0; i--) {
        int64_t start = tap % axes[i].kernel * axes[i].dilation - axes[i].padding;
        sweep.windows[i] = inside(start, axes[i].stride, axes[i].windows, axes[i].size);
        sweep.start += start * pitch;
        sweep.steps[i] = axes[i].stride * pitch;
        pitch *= axes[i].size;
        tap /= axes[i].kernel;
    }
    return sweep;
}

/* Copies what a tap sees from the image to the windows, or if it `folds`, adds it the other way. */
static void move_sweep(const Axis *axes, const Sweep *sweep, bool folds, double *image,
                       double *windows)
{
    const Range *range = sweep->windows;
    for (int64_t z = range[0].first; z < range[0].end; z++) {
        for (int64_t y = range[1].first; y < range[1].end; y++) {
            double *row = windows + (z * axes[1].windows + y) * axes[2].windows;
            int64_t start = sweep->start + z * sweep->steps[0] + y * sweep->steps[1];
            for (int64_t x = range[2].first; x < range[2].end; x++) {
                double *pixel = &image[start + x * sweep->steps[2]];
                if (folds)
                    *pixel += row[x];
                else
                    row[x] = *pixel;
            }
        }
    }
}

static int64_t count_pixels(const Axis *axes)
{
    return axes[0].size * axes[1].size * axes[2].size;
}

static int64_t count_windows(const Axis *axes)
{
    return axes[0].windows * axes[1].windows * axes[2].windows;
}

/* `patches` has a row for each tap of each channel of the image, and a column for each window. */
static void move_patches(const Axis *axes, int64_t channels, bool folds, double *image,
                         double *patches)
{
    int64_t taps = axes[0].kernel * axes[1].kernel * axes[2].kernel;
    for (int64_t tap = 0; channels && tap < taps; tap++) {
        Sweep sweep = sweep_of_tap(axes, tap);
        for (int64_t channel = 0; channel < channels; channel++)
            move_sweep(axes, &sweep, folds, image + channel * count_pixels(axes),
                       patches + (channel * taps + tap) * count_windows(axes));
    }
}

/* In each group, the windows are the product of the weights and the patches of the image. */
static void convolve(const Axis *axes, const Tensor *weight, int64_t batch, int64_t groups,
                     bool transposed, double *image, double *windows)
{
    int64_t rows = weight->sizes[0].value / groups, channels = weight->sizes[1].value;
    int64_t depth = reals_count(weight, 1, weight->rank), area = count_windows(axes);
    double *weights = reals_read(weight);
    double *patches = memory_zeroed((size_t)depth + 1, sizeof(double) * (size_t)MAX(area, 1));
    for (int64_t i = 0; i < batch * groups; i++) {
        Matrix kernels = matrix_of(weights + i % groups * rows * depth, rows, depth);
        double *pixels = image + i * channels * count_pixels(axes),
               *sums = windows + i * rows * area;
        if (transposed) {
            memset(patches, 0, sizeof(double) * (size_t)(depth * area));
            reals_multiply(patches, matrix_transposed(kernels), matrix_of(sums, rows, area));
        }
        move_patches(axes, channels, transposed, pixels, patches);
        if (!transposed)
            reals_multiply(sums, kernels, matrix_of(patches, depth, area));
    }
    free(weights);
    free(patches);
}

/* im2col, and col2im, which folds. */
bool reference_patches(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *self = evaluator->arguments[0].tensor;
    bool folds = eval_argument(evaluator, "output_size").kind;
    const Tensor *image = folds ? result : self, *patches = folds ? self : result;
    Axis axes[AXES];
    if (!read_axes(evaluator, image, NULL, NULL, axes))
        return false;
    for (Axis *axis = axes + 1; axis < axes + AXES; axis++) {
        int64_t room = axis->size + 2 * axis->padding - axis->dilation * (axis->kernel - 1) - 1;
        axis->windows = room < 0 ? 0 : room / axis->stride + 1;
    }
    if (patches->sizes[patches->rank - 1].value != count_windows(axes) ||
        patches->sizes[patches->rank - 2].value % (axes[1].kernel * axes[2].kernel))
        return reference_fail(evaluator, "its columns are not the windows of such an image");
    double *in = reals_read(self), *out = reals_new(result);
    move_patches(axes, reals_count(image, 0, image->rank - 2), folds, folds ? out : in,
                 folds ? in : out);
    reals_write(result, out);
    free(in);
    free(out);
    return true;
}

bool reference_convolution(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *self = evaluator->arguments[0].tensor, *weight = evaluator->arguments[1].tensor;
    const Tensor *bias = reals_argument(evaluator, "bias");
    bool transposed = option(evaluator, "transposed", 0, false);
    int64_t groups = option(evaluator, "groups", 0, 1);
    int channel = self->rank - weight->rank + 1;
    int64_t channels = result->sizes[channel].value;
    Axis axes[AXES];
    if (!read_axes(evaluator, transposed ? result : self, transposed ? self : result, weight, axes))
        return false;
    if (groups < 1 || weight->sizes[0].value % groups)
        return reference_fail(evaluator, "the groups do not divide its channels");
    if (bias && tensor_numel(bias).value != channels)
        return reference_fail(evaluator, "its bias needs an element for each channel");

    double *in = reals_read(self), *out = reals_new(result);
    convolve(axes, weight, reals_count(self, 0, channel), groups, transposed, transposed ? out : in,
             transposed ? in : out);
    if (bias) {
        double *biases = reals_read(bias);
        int64_t area = reals_count(result, channel + 1, result->rank);
        for (int64_t i = 0, count = tensor_numel(result).value; i < count; i++)
            out[i] += biases[i / area % channels];
        free(biases);
    }
    reals_write(result, out);
    free(in);
    free(out);
    return true;
}

/* In each group, it is the product of the windows' gradients and the patches of the image. */
bool reference_weight_gradient(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *gradient = evaluator->arguments[0].tensor,
                 *image = evaluator->arguments[1].tensor;
    Axis axes[AXES];
    if (!read_axes(evaluator, image, gradient, result, axes))
        return false;
    int64_t groups = option(evaluator, "groups", 0, 1), area = count_windows(axes);
    int64_t rows = result->sizes[0].value / groups, channels = result->sizes[1].value;
    int64_t depth = reals_count(result, 1, result->rank);
    double *sums = reals_read(gradient), *pixels = reals_read(image), *out = reals_new(result);
    double *patches = memory_zeroed((size_t)depth + 1, sizeof(double) * (size_t)MAX(area, 1));
    for (int64_t i = 0; i < image->sizes[0].value * groups; i++) {
        move_patches(axes, channels, false, pixels + i * channels * count_pixels(axes), patches);
        reals_multiply(out + i % groups * rows * depth,
                       matrix_of(sums + i * rows * area, rows, area),
                       matrix_transposed(matrix_of(patches, depth, area)));
    }
    reals_write(result, out);
    free(sums);
    free(pixels);
    free(out);
    free(patches);
    return true;
}

/* The places in the image that one window of a pool covers. */
typedef struct {
    Range places[AXES];
    int64_t count, padded_count;
} Window;

static Window window_at(const Axis *axes, int64_t index, bool adaptive)
{
    Window window = {.count = 1, .padded_count = 1};
    for (int i = AXES - 1; i >= 0; i--) {
        const Axis *axis = &axes[i];
        int64_t own = index % axis->windows, start = own * axis->stride - axis->padding;
        int64_t kernel = axis->kernel;
        if (adaptive) {
            start = own * axis->size / axis->windows;
            kernel = ((own + 1) * axis->size + axis->windows - 1) / axis->windows - start;
        }
        Range taps = inside(start, axis->dilation, kernel, axis->size);
        window.places[i] =
            (Range){start + taps.first * axis->dilation, start + taps.end * axis->dilation};
        window.count *= taps.end - taps.first;
        window.padded_count *= MIN(kernel, axis->size + axis->padding - start);
        index /= axis->windows;
    }
    return window;
}

typedef struct {
    double sum, largest;
    int64_t largest_at; /* the first of equals, but the last NaN */
} Pooled;

static Pooled pool(const Axis *axes, const Window *window, const double *image)
{
    Pooled pooled = {0, -INFINITY, -1};
    const Range *range = window->places;
    for (int64_t z = range[0].first; z < range[0].end; z += axes[0].dilation) {
        for (int64_t y = range[1].first; y < range[1].end; y += axes[1].dilation) {
            for (int64_t x = range[2].first; x < range[2].end; x += axes[2].dilation) {
                int64_t at = (z * axes[1].size + y) * axes[2].size + x;
                pooled.sum += image[at];
                if (pooled.largest_at < 0 || image[at] > pooled.largest || isnan(image[at]))
                    pooled = (Pooled){pooled.sum, image[at], at};
            }
        }
    }
    return pooled;
}

static double pool_divisor(const Evaluator *evaluator, const Window *window)
{
    double given = reals_option(evaluator, "divisor_override", 0, 0);
    return given != 0
               ? given
               : (double)(option(evaluator, "count_include_pad", 0, true) ? window->padded_count
                                                                          : window->count);
}

bool reference_pool(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *self = evaluator->arguments[0].tensor;
    bool averages = evaluator->overload->row->reference == REF_AVERAGE_POOL;
    bool adaptive = evaluator->overload->row->rule == RULE_RESIZE;
    const Tensor *places = reference_output(evaluator, 1);
    Axis axes[AXES];
    if (!read_axes(evaluator, self, result, NULL, axes))
        return false;
    Cursor values = cursor_over(result, result);
    Cursor indices = cursor_over(places ? places : result, result);
    double *in = reals_read(self);
    for (int64_t i = 0, total = tensor_numel(result).value; i < total; i++) {
        Window window = window_at(axes, i, adaptive);
        Pooled pooled = pool(axes, &window, in + i / count_windows(axes) * count_pixels(axes));
        cursor_write(&values, datum_float(averages ? pooled.sum / pool_divisor(evaluator, &window)
                                                   : pooled.largest));
        if (places)
            cursor_write(&indices, datum_int(pooled.largest_at));
    }
    free(in);
    return true;
}

/* Adds `share` to the places of the window: all of them, or only the one at `chosen`. */
static void spread(const Axis *axes, const Window *window, const double *chosen, double share,
                   double *image)
{
    const Range *range = window->places;
    for (int64_t z = range[0].first; z < range[0].end; z += axes[0].dilation) {
        for (int64_t y = range[1].first; y < range[1].end; y += axes[1].dilation) {
            for (int64_t x = range[2].first; x < range[2].end; x += axes[2].dilation) {
                int64_t at = (z * axes[1].size + y) * axes[2].size + x;
                image[at] += !chosen || *chosen == (double)at ? share : 0;
            }
        }
    }
}

bool reference_pool_gradient(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *gradient = evaluator->arguments[0].tensor,
                 *indices = reals_argument(evaluator, "indices");
    bool adaptive = overload_find(evaluator->overload, "kernel_size") < 0;
    Axis axes[AXES];
    if (!read_axes(evaluator, result, gradient, NULL, axes))
        return false;
    double *in = reals_read(gradient), *places = indices ? reals_read(indices) : NULL,
           *out = reals_new(result);
    for (int64_t i = 0, total = tensor_numel(gradient).value; i < total; i++) {
        Window window = window_at(axes, i, adaptive);
        spread(axes, &window, places ? &places[i] : NULL,
               places ? in[i] : in[i] / pool_divisor(evaluator, &window),
               out + i / count_windows(axes) * count_pixels(axes));
    }
    reals_write(result, out);
    free(in);
    free(places);
    free(out);
    return true;
}
