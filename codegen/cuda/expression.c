/* Steps as CUDA C expressions. */
#include <inttypes.h>
#include <math.h>

#include "codegen/cuda/grid.h"
#include "codegen/cuda/writer.h"
#include "ir/element.h"

const char *write_working_type(Dtype dtype)
{
    return dtype == DTYPE_BOOL ? "bool" : dtype_name(element_working_dtype(dtype));
}

const char *write_fold_name(FormulaOp op)
{
    static const char *const names[] = {
        [FORMULA_ADD] = "Sum", [FORMULA_MUL] = "Product", [FORMULA_AND] = "All",
        [FORMULA_OR] = "Any",  [FORMULA_MIN] = "Least",   [FORMULA_MAX] = "Largest"};
    return names[op];
}

/* The number in front keeps it apart from every other name, whatever the user's is. */
void write_buffer(SourceWriter *writer, int buffer)
{
    enum { NAME_LIMIT = 24 };
    const char *name = writer->captions ? writer->captions->buffer_names[buffer] : NULL;
    buffer_printf(writer->out, name ? "b%d_" : "b%d", buffer);
    for (int i = 0; name && name[i] && i < NAME_LIMIT; i++) {
        bool is_plain =
            strchr("0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", name[i]);
        buffer_putc(writer->out, (char)(is_plain ? name[i] : '_'));
    }
}

void write_size(SourceWriter *writer, Size size)
{
    int parameter = kernel_parameter(writer->kernel, size);
    if (parameter >= 0)
        buffer_printf(writer->out, "s%d", parameter);
    else
        buffer_int(writer->out, size.value);
}

static void write_real(Buffer *out, double real, bool is_double)
{
    if (!isfinite(real)) {
        const char *name = isnan(real) ? "NOT_A_NUMBER" : real < 0 ? "-INF" : "INF";
        buffer_printf(out, is_double ? "Double(%s)" : "%s", name);
        return;
    }
    size_t start = out->length;
    buffer_shortest_real(out, real, !is_double);
    if (!strpbrk(out->data + start, ".e"))
        buffer_puts(out, ".0");
    buffer_puts(out, is_double ? "" : "f");
}

void write_number(SourceWriter *writer, Datum number, Dtype dtype)
{
    int64_t whole = number.integer.value;
    if (dtype_is_floating(dtype))
        write_real(writer->out, datum_real(number), dtype == DTYPE_DOUBLE);
    else if (dtype == DTYPE_BOOL)
        buffer_puts(writer->out, whole ? "true" : "false");
    else if (whole == INT64_MIN)
        buffer_puts(writer->out, "LEAST_LONG");
    else
        buffer_printf(writer->out, "%" PRId64 "LL", whole);
}

void write_operand(SourceWriter *writer, StepId id)
{
    const Step *step = &writer->nest->steps.items[id];
    if (step->kind == STEP_CONSTANT)
        write_number(writer, step->number, step->dtype);
    else if (step->kind == STEP_PARAMETER)
        buffer_printf(writer->out, "s%d", step->slot);
    else
        buffer_printf(writer->out, step_keeps_lanes(writer->nest, step) ? "t%d[lane]" : "t%d", id);
}

/* Each term is converted to `type` first, unless that is NULL and the term is a counter. */
static void write_sum(SourceWriter *writer, const Index *index, const char *type,
                      bool is_first_lane)
{
    Buffer *out = writer->out;
    for (int i = 0; i < index->count; i++) {
        const Term *term = &index->terms[i];
        bool converts = type || term->loop == NO_LOOP;
        buffer_puts(out, i ? " + " : "");
        if (!size_same(term->stride, size_of(1))) {
            write_size(writer, term->stride);
            buffer_puts(out, " * ");
        }
        if (converts)
            buffer_printf(out, "%s(", type ? type : "Index");
        if (term->loop == NO_LOOP)
            write_operand(writer, term->step);
        else if (is_first_lane && writer->nest->loops.items[term->loop].is_vector)
            buffer_printf(out, "first%d", term->loop);
        else
            buffer_printf(out, "i%d", term->loop);
        buffer_puts(out, converts ? ")" : "");
    }
    if (!index->count || !size_same(index->offset, size_of(0))) {
        buffer_puts(out, index->count ? " + " : "");
        write_size(writer, index->offset);
    }
}

void write_offset(SourceWriter *writer, const Index *index, bool is_first_lane)
{
    write_sum(writer, index, NULL, is_first_lane);
}

/* Each @ in the pattern is the next operand. */
static void write_pattern(SourceWriter *writer, const char *pattern, const Step *step)
{
    for (int next = 0; *pattern; pattern++) {
        if (*pattern == '@')
            write_operand(writer, step->operands[next++]);
        else
            buffer_putc(writer->out, *pattern);
    }
}

static void write_cast(SourceWriter *writer, const Step *step, Dtype from)
{
    Dtype to = step->dtype;
    const char *name = dtype_name(to);
    if (to == DTYPE_BOOL) {
        write_pattern(writer, "@ != 0", step);
        return;
    }
    bool is_narrow_real = dtype_is_narrow(to);
    bool truncates = dtype_is_floating(from) && !dtype_is_floating(to);
    buffer_printf(writer->out, is_narrow_real ? "widen(to_%s(Float(" : "%s(", name);
    write_pattern(writer, truncates ? "truncated(@)" : "@", step);
    buffer_puts(writer->out, is_narrow_real ? ")))" : ")");
}

/* Where C's own operator or function will not do. */
static const char *find_pattern(FormulaOp op, Dtype dtype)
{
    static const char *const of_any[FORMULA_OP_COUNT] = {[FORMULA_SELECT] = "@ ? @ : @",
                                                         [FORMULA_MIN] = "least(@, @)",
                                                         [FORMULA_MAX] = "largest(@, @)"};
    static const char *const of_longs[FORMULA_OP_COUNT] = {
        [FORMULA_NEG] = "Long(0 - Bits(@))",   [FORMULA_ADD] = "Long(Bits(@) + @)",
        [FORMULA_SUB] = "Long(Bits(@) - @)",   [FORMULA_MUL] = "Long(Bits(@) * @)",
        [FORMULA_SHL] = "shift_left(@, @)",    [FORMULA_SHR] = "shift_right(@, @)",
        [FORMULA_ABS] = "magnitude(@)",        [FORMULA_FMOD] = "leftover(@, @)",
        [FORMULA_TRUNC_DIV] = "quotient(@, @)"};
    if (dtype == DTYPE_BOOL && op == FORMULA_NOT)
        return "!@";
    return of_any[op] || dtype != DTYPE_LONG ? of_any[op] : of_longs[op];
}

static void write_application(SourceWriter *writer, const Step *step, Dtype dtype)
{
    const char *pattern = find_pattern(step->op, dtype), *name = formula_op_spelling(step->op);
    if (pattern) {
        write_pattern(writer, pattern, step);
    } else if (step->op >= FORMULA_ABS) {
        bool is_fast = step->is_approximate && step->op == FORMULA_EXP;
        buffer_printf(writer->out, "%s%s%s",
                      is_fast                   ? "__"
                      : step->op == FORMULA_ABS ? "f"
                                                : "",
                      name, dtype == DTYPE_FLOAT ? "f" : "");
        write_pattern(writer, step->operand_count == 1 ? "(@)" : "(@, @)", step);
    } else if (step->operand_count == 1) {
        buffer_puts(writer->out, name);
        write_operand(writer, step->operands[0]);
    } else {
        write_operand(writer, step->operands[0]);
        buffer_printf(writer->out, " %s ", name);
        write_operand(writer, step->operands[1]);
    }
}

void write_value(SourceWriter *writer, const Step *step)
{
    if (step->kind == STEP_INDEX) {
        write_sum(writer, &step->index, "Long", false);
        return;
    }
    Dtype from = element_working_dtype(writer->nest->steps.items[step->operands[0]].dtype);
    (step->kind == STEP_CAST ? write_cast : write_application)(writer, step, from);
}
