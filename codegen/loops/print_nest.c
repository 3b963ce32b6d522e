/* The loops and steps of a nest as text. */
#include <inttypes.h>

#include "codegen/loops/printer.h"

void print_line_end(Printer *printer, NodeId node)
{
    buffer_putc(printer->out, '\n');
    if (printer->line_nodes)
        vec_push(printer->line_nodes, node);
}

void print_text(Printer *printer, const char *prefix, const char *text)
{
    buffer_puts(printer->out, prefix);
    buffer_printable(printer->out, text, strlen(text));
}

const Owner *printer_owner(const Printer *printer, int buffer)
{
    return printer->names
               ? collector_owner(printer->names, printer->kernel->buffers.items[buffer].storage)
               : NULL;
}

void print_buffer(Printer *printer, int buffer)
{
    const Owner *owner = printer_owner(printer, buffer);
    const char *name = owner && printer->graph ? value_name(printer->graph, owner->value) : NULL;
    int64_t offset = printer->kernel->buffers.items[buffer].byte_offset.value;
    if (name)
        print_text(printer, "%", name);
    else
        buffer_printf(printer->out, "b%d", buffer);
    if (name && offset)
        buffer_printf(printer->out, "+%" PRId64, offset / dtype_size(owner->tensor->dtype));
}

static Size shown_size(const Printer *printer, Size size)
{
    return printer->is_workload ? size_of(size.value) : size;
}

static void print_size(Printer *printer, Size size)
{
    if (shown_size(printer, size).expr)
        buffer_printf(printer->out, "s%d", kernel_parameter(printer->kernel, size));
    else
        buffer_int(printer->out, size.value);
}

void print_number(Printer *printer, Datum number, Dtype dtype)
{
    if (number.kind == DATUM_FLOAT)
        buffer_shortest_real(printer->out, number.real, dtype != DTYPE_DOUBLE);
    else
        datum_print(number, printer->out);
}

static void print_operand(Printer *printer, const char *prefix, StepId operand)
{
    const Step *step = &printer->nest->steps.items[operand];
    bool is_inline = step->kind == STEP_CONSTANT || step->kind == STEP_PARAMETER;
    buffer_puts(printer->out, prefix);
    if (step->kind == STEP_CONSTANT)
        print_number(printer, step->number, step->dtype);
    else if (is_inline && printer->is_workload)
        buffer_puts(printer->out, "number"); /* its slot hangs on which sizes are left open */
    else
        buffer_printf(printer->out, is_inline ? "s%d" : "t%d",
                      is_inline ? step->slot : printer->numbers[operand]);
    if (is_inline && !printer->names && !printer->is_workload)
        print_text(printer, ":", dtype_name(step->dtype));
}

/* One part of a sum, with its sign. A factor of 1 is left out. */
static void print_coefficient(Printer *printer, Size size, bool is_first, bool is_factor)
{
    size = shown_size(printer, size);
    bool subtracts = !size.expr && size.value < 0;
    buffer_puts(printer->out, subtracts ? (is_first ? "-" : " - ") : is_first ? "" : " + ");
    size.value = subtracts ? -size.value : size.value;
    if (is_factor && size_same(size, size_of(1)))
        return;
    print_size(printer, size);
    buffer_puts(printer->out, is_factor ? " * " : "");
}

static void print_index(Printer *printer, const Index *index)
{
    for (int i = 0; i < index->count; i++) {
        const Term *term = &index->terms[i];
        print_coefficient(printer, term->stride, i == 0, true);
        if (term->loop == NO_LOOP)
            print_operand(printer, "", term->step);
        else
            buffer_printf(printer->out, "i%d", term->loop);
    }
    if (!index->count || !size_same(shown_size(printer, index->offset), size_of(0)))
        print_coefficient(printer, index->offset, !index->count, false);
}

static void print_access(Printer *printer, const Step *step)
{
    print_buffer(printer, step->slot);
    buffer_putc(printer->out, '[');
    print_index(printer, &step->index);
    buffer_putc(printer->out, ']');
}

static void print_call(Printer *printer, const char *prefix, const char *name, const Step *step)
{
    print_text(printer, prefix, name);
    for (int i = 0; i < step->operand_count; i++)
        print_operand(printer, i ? ", " : "(", step->operands[i]);
    buffer_putc(printer->out, ')');
}

static void print_application(Printer *printer, const Step *step)
{
    const char *name = formula_op_spelling(step->op);
    if (step->op >= FORMULA_ABS) {
        print_call(printer, step->is_approximate ? "fast_" : "", name, step);
    } else if (step->op == FORMULA_SELECT) {
        for (int i = 0; i < 3; i++)
            print_operand(printer, (const char *[]){"", " ? ", " : "}[i], step->operands[i]);
    } else if (step->operand_count == 1) {
        print_operand(printer, name, step->operands[0]);
    } else {
        print_operand(printer, "", step->operands[0]);
        buffer_printf(printer->out, " %s", name);
        print_operand(printer, " ", step->operands[1]);
    }
}

static void print_value(Printer *printer, const Step *step)
{
    static const char *const folds[] = {
        [FORMULA_ADD] = "sum", [FORMULA_MUL] = "product", [FORMULA_AND] = "all",
        [FORMULA_OR] = "any",  [FORMULA_MIN] = "least",   [FORMULA_MAX] = "largest"};
    if (step->kind == STEP_LOAD)
        print_access(printer, step);
    else if (step->kind == STEP_INDEX)
        print_index(printer, &step->index);
    else if (step->kind == STEP_APPLY)
        print_application(printer, step);
    else if (step->kind == STEP_REDUCE || step->kind == STEP_SCAN)
        print_call(printer, step->kind == STEP_SCAN ? "running_" : "", folds[step->op], step);
    else
        print_call(printer, "",
                   step->kind == STEP_CAST           ? dtype_name(step->dtype)
                   : step->kind == STEP_MULTIPLY_ADD ? "multiply_add"
                                                     : "power_of_two",
                   step);
}

void print_origin(Printer *printer, NodeId node, size_t start)
{
    enum { COMMENT_COLUMN = 48 };
    if (!printer->graph || node == printer->last_named)
        return;
    const char *location = graph_node(printer->graph, node)->location;
    buffer_repeat(printer->out, ' ', MAX(COMMENT_COLUMN - (int)(printer->out->length - start), 1));
    print_text(printer, "# ", node_op_name(printer->graph, node));
    if (location)
        print_text(printer, " at ", location);
    printer->last_named = node;
}

static void print_step(Printer *printer, const Step *step, int number)
{
    Buffer *out = printer->out;
    size_t start = out->length;
    buffer_repeat(out, ' ', 2 * printer->depth);
    if (step->kind == STEP_STORE) {
        print_access(printer, step);
        print_operand(printer, " = ", step->operands[0]);
    } else if (step->kind == STEP_REQUIRE) {
        print_operand(printer, "require ", step->operands[0]);
        buffer_printf(out, ", else fault %d", step->slot);
    } else {
        buffer_printf(out, "t%d : %s = ", number, dtype_name(step->dtype));
        print_value(printer, step);
    }
    if (!step_has_access(step))
        print_origin(printer, step->node, start);
    print_line_end(printer, step->node);
}

static void print_loop(Printer *printer, int index)
{
    const Nest *nest = printer->nest;
    const Loop *loop = &nest->loops.items[index];
    Tactics tactics = printer->is_workload ? (Tactics){0} : nest->tactics;
    buffer_repeat(printer->out, ' ', 2 * printer->depth++);
    if (index == 0 && (nest->is_epilogue || (tactics.is_parallel && printer->names)))
        buffer_puts(printer->out, nest->is_epilogue ? "in each tile, " : "parallel ");
    if (index == 0 && tactics.is_split)
        buffer_puts(printer->out, "split ");
    if (index == 0 && tactics.has_long_indices)
        buffer_puts(printer->out, "64-bit ");
    if (tactics.is_tiled && index >= nest->loops.count - 2)
        buffer_puts(printer->out, "tiled ");
    if (loop->is_vector)
        buffer_printf(printer->out, tactics.width > 1 ? "%d-vector " : "vector ", tactics.width);
    buffer_printf(printer->out, "for i%d < ", index);
    print_size(printer, loop->extent);
    buffer_putc(printer->out, ':');
    print_line_end(printer, printer->kernel->node);
}

void print_nest(Printer *printer, const Nest *nest)
{
    printer->nest = nest;
    printer->numbers = NEW(int, nest->steps.count);
    printer->depth = 1;
    int outer_count = nest_first_loop(nest, 1), opened = 0, sweep = 0;
    for (int i = 0, number = 0; i < nest->steps.count; i++) {
        const Step *step = &nest->steps.items[i];
        while (opened < outer_count &&
               !(nest->loops.items[opened].is_vector && step_precedes_lanes(step)))
            print_loop(printer, opened++);
        if (step->sweep != sweep) {
            printer->depth = 1 + outer_count;
            sweep = step->sweep;
            for (int loop = nest_first_loop(nest, sweep);
                 sweep && loop < nest_first_loop(nest, sweep + 1); loop++)
                print_loop(printer, loop);
        }
        if (step->kind == STEP_CONSTANT || step->kind == STEP_PARAMETER)
            continue;
        print_step(printer, step, printer->numbers[i] = number);
        number += step->kind != STEP_STORE && step->kind != STEP_REQUIRE;
    }
    free(printer->numbers);
}
