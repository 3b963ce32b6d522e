/* What an upsampling, or its gradient, asks for. The interpreter and lowering both go by this. */
#pragma once

#include "codegen/loops/kernel_ops.h"

typedef enum { RESIZE_NEAREST, RESIZE_NEAREST_EXACT, RESIZE_LINEAR, RESIZE_CUBIC } ResizeMethod;

/* The slope at 1 of the cubic filter, when it does not antialias. */
#define RESIZE_CUBIC_SLOPE (-0.75)

/* Along one dimension. */
typedef struct {
    ResizeMethod method;
    bool aligns_corners, antialiases;
    Size from, to;
    /* There are old_span / (new_span * factor) old pixels for each new one. */
    Size old_span, new_span;
    double factor;
    bool is_gradient; /* the call is given `to` pixels, and makes `from` */
} Resize;

/* `dim` is a spatial dimension of the image. False for a mode that is none of the methods. */
bool resize_read(const Member *member, int dim, Resize *resize);
double resize_scale(const Resize *resize);
/* How many old pixels on each side have a share in a new one, or 0 if it is a copy of one. */
int resize_radius(const Resize *resize);
