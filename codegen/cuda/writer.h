/* What the two halves of the source generator share. A step's value is named after its place. */
#pragma once

#include "codegen/cuda/source.h"

typedef struct {
    const Kernel *kernel;
    const Captions *captions; /* or NULL */
    Buffer *out;
    const Nest *nest;
    int depth;
    NodeId node; /* that the lines now come from */
} Writer;

/* expression.c */

const char *write_working_type(Dtype dtype);
/* Of the prelude's struct for a reduction or a scan. */
const char *write_fold_name(FormulaOp op);
void write_buffer(Writer *writer, int buffer);
void write_size(Writer *writer, Size size);
void write_number(Writer *writer, Datum number, Dtype dtype);
void write_operand(Writer *writer, StepId step);
/* The vector loop's counter is that of the first lane if `is_first_lane`. */
void write_offset(Writer *writer, const Index *index, bool is_first_lane);
/* Of a step that is an index, a cast or an application. */
void write_value(Writer *writer, const Step *step);
