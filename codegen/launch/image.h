/* Plans as bytes, in an exported model. One walk both writes and reads, so the two cannot differ.
 */
#pragma once

#include "codegen/launch/launch_plan.h"
#include "ir/text/scanner.h"

/* Raise it with any change to the walk, to what it passes whole, or to a call's signature. */
enum { IMAGE_VERSION = 1 };

/* What Backend.write_object defines. */
struct IrscopeExport {
    const char *image;
    NestFunction *functions[]; /* one for each nest that is no routine, in the walk's order */
};

/* Zeroed, it writes. It starts with the version and the number of plans. */
typedef struct {
    const IrscopeExport *source; /* to read, or NULL */
    size_t at;                   /* in that */
    Buffer bytes;
    Map constants; /* where each was written, by its address and size */
} Image;

void image_pass(Image *image, void *data, size_t size);
/* A plan that is read has no code and no prepared routines. Its texts and constants stay in the
 * source. */
void image_pass_plan(Image *image, Slice *signature, LaunchPlan *plan);
