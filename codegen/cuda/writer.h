/* What the files of the source generator share. A step's value is named after its place. */
#pragma once

#include "codegen/cuda/source.h"

typedef struct {
    const Kernel *kernel;
    const Captions *captions; /* or NULL */
    Buffer *out;
    const Nest *nest;
    int depth;
    NodeId node; /* that the lines now come from */
} SourceWriter;

/* statement.c */

void write_line_start(SourceWriter *writer, const char *format, ...) PRINTF_LIKE(2);
void write_line_end(SourceWriter *writer, const char *text);
#define LINE(writer, ...) (write_line_start(writer, __VA_ARGS__), write_line_end(writer, ""))
void write_block_start(SourceWriter *writer); /* at the end of a line that has begun */
void write_block_end(SourceWriter *writer);

/* Steps that run together: first what all lanes of the vector loop share, then the packs, and a
 * loop over their lanes. */
void write_lanes(SourceWriter *writer, Steps steps);

/* expression.c */

const char *write_working_type(Dtype dtype);
/* Of the prelude's struct for a reduction or a scan. */
const char *write_fold_name(FormulaOp op);
void write_buffer(SourceWriter *writer, int buffer);
void write_size(SourceWriter *writer, Size size);
void write_number(SourceWriter *writer, Datum number, Dtype dtype);
void write_operand(SourceWriter *writer, StepId step);
/* The vector loop's counter is that of the first lane if `is_first_lane`. */
void write_offset(SourceWriter *writer, const Index *index, bool is_first_lane);
/* Of a step that is an index, a cast or an application. */
void write_value(SourceWriter *writer, const Step *step);
