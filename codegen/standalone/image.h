/* An exported library's interface and plans, as bytes. One walk both writes and reads, so the two
 * cannot differ. The reader is linked into the library, and is as old as the bytes. */
#pragma once

#include "codegen/launch/launch_plan.h"
#include "codegen/standalone/interface.h"
#include "ir/text/scanner.h"

/* Zeroed, it writes. */
typedef struct {
    const char *source, *weights; /* to read, or NULL */
    Arena *arena;                 /* for what is read */

    Buffer bytes;
    /* The constants go apart, since they may be more than code can reach with 32 bits. Each starts
     * at a multiple of IMAGE_ALIGNMENT. */
    VEC(Slice) constants;
    size_t weights_size;
    Map places; /* of those, by their addresses and by samples of their bytes */
} Image;

void image_pass(Image *image, void *data, size_t size);
void image_pass_interface(Image *image, Interface *interface);
/* A plan that is read has no code and no prepared routines. Its constants stay where they lie. */
void image_pass_plan(Image *image, LaunchPlan *plan);
void image_free(Image *image);

/* A GPU's code. The runtime asks for a program by its key, as if that were the source. */
typedef struct {
    const char *key;
    Slice cubin;
    const char *ptx;
} BuiltProgram;

typedef struct {
    const char *key, *name;
} BuiltFunction;

void image_pass_program(Image *image, BuiltProgram *program);
void image_pass_function(Image *image, BuiltFunction *function);

/* The key and the name of the kernel that makes an output dense, and whether a plan needs it. */
#define GATHER "gather"
bool plan_needs_gather(const LaunchPlan *plan);
