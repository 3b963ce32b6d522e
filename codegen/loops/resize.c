#include "codegen/loops/resize.h"

/* The one that the call gives for a spatial dimension, or 0 if the sizes are to decide. */
static double given_factor(const Member *member, int axis)
{
    static const char *const names[][3] = {
        {"scales"}, {"scales_h", "scales_w"}, {"scales_d", "scales_h", "scales_w"}};
    int rank = member->overload->row->rank; /* which only __interpolate leaves open */
    if (!rank && member_int(member, "recompute_scale_factor", true))
        return 0;
    Datum factor = member_argument(member, rank ? "scale_factors" : "scale_factor");
    if (datum_has_items(factor) && factor.list->count)
        factor = factor.list->items[MIN(axis, factor.list->count - 1)];
    return datum_is_number(factor) ? datum_real(factor)
           : rank                  ? member_real(member, names[rank - 1][axis], 0)
                                   : 0;
}

bool resize_read(const Member *member, int dim, Resize *resize)
{
    static const char *const words[] = {"nearest", "exact", "linear", "cubic"};
    int method = RESIZE_CUBIC;
    while (method >= 0 && !strstr(member_argument(member, "mode").text, words[method]))
        method--;
    if (method < 0)
        return false;
    bool is_gradient = overload_find(member->overload, "input_size") >= 0;
    const Tensor *given = member->arguments[0].tensor, *made = member->results[0].tensor;
    const Tensor *image = is_gradient ? made : given;
    Size from = image->sizes[dim], to = (is_gradient ? given : made)->sizes[dim], one = size_of(1);
    *resize = (Resize){(ResizeMethod)method,
                       member_int(member, "align_corners", false),
                       member_int(member, "antialias", false),
                       from,
                       to,
                       .old_span = from,
                       .new_span = to,
                       .factor = 1,
                       .is_gradient = is_gradient};
    int first = image->rank - overload_spatial_rank(member->overload, image->rank);
    double factor = given_factor(member, dim - first);
    if (resize->aligns_corners) {
        resize->old_span = size_sub(from, one);
        resize->new_span = size_exceeds(to, 1) ? size_sub(to, one) : one;
    } else if (factor > 0) {
        resize->old_span = resize->new_span = one;
        resize->factor = factor;
    }
    return true;
}

double resize_scale(const Resize *resize)
{
    return (double)size_fix(resize->old_span) /
           ((double)size_fix(resize->new_span) * resize->factor);
}

int resize_radius(const Resize *resize)
{
    if (resize->method == RESIZE_CUBIC)
        return 2;
    return resize->method == RESIZE_LINEAR && !size_eq(resize->from, resize->to);
}
